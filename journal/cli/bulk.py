"""How a command acts on many intents: preview, ask, act, and report."""

import sys
from collections.abc import Callable
from typing import Annotated

import msgspec
import typer

from journal.admin import access
from journal.admin.actions import require_reason
from journal.admin.bulk import Bulk, Refusal, so_far
from journal.admin.filters import Filter
from journal.app import Journal
from journal.cli import common
from journal.cli.common import say
from journal.cli.formatting import counted, with_command
from journal.model.errors import InvalidInput, JournalError
from journal.model.text import printable, quoted

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would be touched.")]
Yes = Annotated[bool, typer.Option("--yes", help="Act on all that match without asking.")]
Preview = Annotated[
    str | None,
    typer.Option(
        metavar="TOKEN",
        help="Act on just what `--dry-run --json` showed: its token, or - for standard input.",
    ),
]

_INTERRUPTED = 130
_MOST_REFUSALS = 20
_PAST = {"retry": "retried", "cancel": "cancelled", "resolve": "resolved", "erase": "erased"}


def run(
    act: Callable[..., Bulk],
    location: tuple[str, str | None, str | None],
    where: Filter,
    reason: str,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    token: str | None = None,
) -> None:
    """`act` is one of `journal.admin`'s bulk calls, and `location` the database, domain and app."""
    journal = common.find_journal(*location)
    if token == "-":
        token = sys.stdin.read().strip()
    if not dry_run and (token is not None or not where.is_empty):
        require_reason(reason)
    for intent_id in where.ids or ():
        _require_known(journal, intent_id)
    refused = []
    if dry_run or not (yes or token is not None):
        with common.progress("searching", after=0.2) as move:
            preview = act(journal, where, dry_run=True, preview=token, progress=move)
        if dry_run:
            return _report(preview, as_json)
        _confirm(preview)
        token, refused = preview.token, preview.refused
    try:
        with common.open_journal(*location) as journal, common.progress("working") as move:
            done = act(journal, where, reason=reason, preview=token, progress=move)
    except (KeyboardInterrupt, JournalError, OSError) as error:
        if (partial := so_far(error)) is not None:
            _print(partial, as_json)
        if not isinstance(error, KeyboardInterrupt):
            raise
        typer.echo(
            "interrupted; what was done stands, and the same command does the rest", err=True
        )
        raise typer.Exit(_INTERRUPTED) from None
    _report(msgspec.structs.replace(done, refused=[*refused, *done.refused]), as_json)


def _require_known(journal: Journal, intent_id: int) -> None:
    """A mistyped id must not pass for an intent that needed nothing."""
    access.read(journal, lambda tx: access.row_of(journal._engine, tx, intent_id))


def _confirm(preview: Bulk) -> None:
    changes = preview.ids or preview.state_erased
    for line in _lines(preview) if changes else ():
        typer.echo(printable(line), err=True)
    if not sys.stdin.isatty():
        raise InvalidInput("there is no terminal to ask on; pass --yes to go ahead, or --dry-run")
    if changes and not typer.confirm("Go ahead?", err=True):
        raise InvalidInput("nothing was changed")


def _report(bulk: Bulk, as_json: bool) -> None:
    _print(bulk, as_json)
    common.finish(bulk.ok)


def _print(bulk: Bulk, as_json: bool) -> None:
    if as_json:
        common.say_json({"ok": bulk.ok, **msgspec.structs.asdict(bulk)})
    else:
        say(*_lines(bulk))


def _lines(bulk: Bulk) -> list[str]:
    verb = f"would {bulk.action}" if bulk.dry_run else _PAST[bulk.action]
    lines = [f"{verb} {counted(len(bulk.ids))}"]
    if bulk.descendants:
        lines[0] += f", and {len(bulk.descendants):,} more in their trees: {bulk.total:,} in all"
    if bulk.dry_run and bulk.named:
        for each in bulk.named:
            key = "" if each.key is None else f" {quoted(each.key)}"
            lines.append(f"  intent {each.id}, {each.state}: {each.kind}{key}")
    else:
        lines += (f"  {each.count:,} {each.state}: {each.kind}" for each in bulk.groups)
    if bulk.state_erased:
        lines.append(f"{verb} state of {_subjects(bulk.state_erased)}")
    if bulk.state_left:
        lines.append(
            f"state stays that other intents wrote for {_subjects(bulk.state_left)}; "
            "--subject alone erases all of a subject's"
        )
    if bulk.left_open:
        some = ", ".join(map(str, bulk.left_open[:_MOST_REFUSALS]))
        lines.append(f"{len(bulk.left_open):,} of them stay open for now, such as {some}")
    lines += _listed("would refuse" if bulk.dry_run else "refused", bulk.refused)
    lines += _listed("would skip" if bulk.dry_run else "skipped", bulk.skipped)
    if bulk.remaining:
        lines.append(f"did not come to {counted(bulk.remaining)}")
    return lines


def _subjects(subjects: list[str]) -> str:
    some, more = subjects[:_MOST_REFUSALS], subjects[_MOST_REFUSALS:]
    return ", ".join(map(quoted, some)) + (f" and {len(more):,} more" if more else "")


def _listed(verb: str, refusals: list[Refusal]) -> list[str]:
    some, more = refusals[:_MOST_REFUSALS], refusals[_MOST_REFUSALS:]
    lines = [f"{verb} {len(refusals):,}"] if refusals else []
    lines += (f"  {with_command(each.why, each.instead, each.instead_id)}" for each in some)
    return [*lines, f"  and {len(more):,} more; --json lists them all"] if more else lines
