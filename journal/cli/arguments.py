"""Arguments of the commands that name intents, an age or a JSON value."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import typer

from journal.admin.filters import UNIT_SECONDS, Filter
from journal.model.errors import InvalidInput

Id = Annotated[int, typer.Argument(metavar="ID", help="The intent's id.")]
OptionalId = Annotated[
    int | None, typer.Argument(metavar="[ID]", help="One intent. Leave it out to use filters.")
]
Reason = Annotated[str, typer.Option("--reason", help="Why. It is kept in the history.")]


def _option(metavar: str, help: str) -> Any:
    # A list, or the parser would keep only the last of several, and more would match.
    return Annotated[list[str] | None, typer.Option(metavar=metavar, help=help)]


_REPEATABLE = "state", "payload"
_FILTERS = {
    "state": _option("TEXT", "A state, or 'open'. Repeatable."),
    "kind": _option("TEXT", "Only this kind."),
    "key": _option("TEXT", "Only this key."),
    "key_like": _option("PATTERN", "Keys such as 'order-*'; ? is any one character."),
    "subject": _option("TEXT", "Only those on this subject."),
    "group": _option("TEXT", "Only those of this group, such as a tenant."),
    "parent": _option("ID", "Only the children of this intent."),
    "error": _option("GROUP", "Only this group from `journal errors`."),
    "payload": _option("PATH=VALUE", "A payload field, such as customer.id=7. Repeatable."),
    "older_than": _option("AGE", "Recorded at least this long ago, such as 10m or 30d."),
    "newer_than": _option("AGE", "Recorded at most this long ago."),
    "since": _option("AGE", "Still open, or ended at most this long ago."),
}


def _value(name: str, given: list[str] | None) -> list[str] | str | None:
    if not given or name in _REPEATABLE:
        return given
    if len(set(given)) > 1:
        raise InvalidInput(f"--{name.replace('_', '-')} is given twice; keep one")
    return given[0]


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the filters as options, in place of its parameter `where`."""

    @functools.wraps(command)
    def with_filter(**given: Any) -> None:
        where = Filter.parse(**{name: _value(name, given.pop(name)) for name in _FILTERS})
        command(where=where, **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    options = [
        inspect.Parameter(name, keyword, default=None, annotation=annotation)
        for name, annotation in _FILTERS.items()
    ]
    own = [each.replace(kind=keyword) for each in inspect.signature(command).parameters.values()]
    spliced = [new for each in own for new in (options if each.name == "where" else [each])]
    with_filter.__signature__ = inspect.Signature(spliced)  # type: ignore[attr-defined]
    return with_filter


def parse_json(text: str, what: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} must be JSON, with text as in '\"abc\"': {error}") from error


def spell_age(seconds: float | None) -> str:
    if seconds is None:
        return "?"
    unit = next((unit for unit in "dhm" if seconds >= 2 * UNIT_SECONDS[unit]), "s")
    return f"{int(seconds // UNIT_SECONDS[unit])}{unit}"
