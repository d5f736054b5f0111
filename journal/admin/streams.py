"""What an intent emits, without the fields that it redacts."""

from collections.abc import Iterator
from typing import Any

import msgspec

from journal.admin import access
from journal.admin.access import JournalLike
from journal.engine.core import Engine
from journal.engine.reads import Reader
from journal.engine.redactor import Redactor
from journal.engine.runners import BLOCKING, run_sync
from journal.model import paths
from journal.model.errors import InvalidInput
from journal.model.records import plain
from journal.store.database import Tx
from journal.store.operator import contents

_MOST_NEIGHBOURS = 20_000


class Emitted(msgspec.Struct, frozen=True):
    """One entry in a stream, as an operator may see it.

    Attributes:
        cursor: Its position.
        value: What was emitted, less what is redacted.
        step: The step that emitted it, if any.
        reset: If true, `step` was run again, and its earlier values no longer count.
    """

    cursor: int
    value: Any
    step: str | None
    reset: bool


def stream(
    journal: JournalLike, id: int, *, after: int = 0, limit: int = 1000, last: int | None = None
) -> list[Emitted]:
    """Read what an intent has emitted so far. It does not wait for more.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        after: Leave out the entries up to this cursor.
        limit: The most entries to return, from the start.
        last: Return this many from the end instead.

    Returns:
        The entries, oldest first.
    """
    for name, number in ("after", after), ("limit", limit), ("last", last or 0):
        if type(number) is not int or not 0 <= number < 2**62:
            raise InvalidInput(f"{name} must be a whole number, not {number!r}")

    def page(tx: Tx) -> list[Emitted]:
        if last is None:
            return _page(journal._engine, tx, id, after, limit)
        end = contents.last_cursor(tx, access.row_of(journal._engine, tx, id).id)
        return _page(journal._engine, tx, id, max(after, end - last), last)

    return access.read(journal, page)


def follow(journal: JournalLike, id: int, *, after: int = 0) -> Iterator[Emitted]:
    """`stream`, waiting for more until the intent has settled."""
    access.read(journal, lambda tx: access.row_of(journal._engine, tx, id))
    engine = journal._engine
    reader = Reader(engine, BLOCKING, id, after)
    while found := list(filter(None, run_sync(reader.read()))):
        start, count = found[0].cursor - 1, len(found)
        yield from engine.read(lambda tx: _page(engine, tx, id, start, count))  # noqa: B023


def _page(engine: Engine, tx: Tx, intent_id: int, after: int, limit: int) -> list[Emitted]:
    row = access.row_of(engine, tx, intent_id)
    secrets = Redactor(engine, tx).secrets(row)
    # A secret may lie across the page's edges, a character to a value, among other steps' values.
    margin = min(secrets.longest * 16, _MOST_NEIGHBOURS)
    start = max(after - margin, 0)
    found = contents.emitted(tx, intent_id, start, after - start + limit + margin)
    values = [(scope, plain(value)) for _, value, scope, _ in found]
    shown = secrets.hide_in_stream(values, is_open=row.state != "done")
    page = [
        Emitted(
            cursor, value, None if scope in ("", paths.UNDO) else secrets.scrub(scope), bool(reset)
        )
        for (cursor, _, scope, reset), value in zip(found, shown, strict=True)
        if cursor > after
    ]
    return page[:limit]
