"""What an intent emits, without the fields that it redacts."""

from collections.abc import Iterator
from typing import Any

import msgspec

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.privacy import Veil
from journal.engine.core import Engine
from journal.engine.reads import Reader
from journal.engine.runners import BLOCKING, run_sync
from journal.model import paths
from journal.model.errors import InvalidInput
from journal.store.database import Tx
from journal.store.operator import contents


class Emitted(msgspec.Struct, frozen=True):
    cursor: int
    value: Any
    step: str | None
    reset: bool


def stream(journal: JournalLike, id: int, *, after: int = 0, limit: int = 1000) -> list[Emitted]:
    """What an intent has emitted so far, after the cursor `after`. It does not wait for more."""
    if not all(type(each) is int and 0 <= each < 2**63 for each in (after, limit)):
        raise InvalidInput(f"after and limit must be whole numbers, not {after!r} and {limit!r}")
    return access.look(journal, lambda tx: _page(journal._engine, tx, id, after, limit))


def follow(journal: JournalLike, id: int, *, after: int = 0) -> Iterator[Emitted]:
    """`stream`, waiting for more until the intent has settled."""
    access.look(journal, lambda tx: access.row_of(journal._engine, tx, id))
    engine = journal._engine
    reader = Reader(engine, BLOCKING, id, after)
    while found := run_sync(reader.read()):
        start, count = found[0].cursor - 1, len(found)
        yield from engine.read(lambda tx: _page(engine, tx, id, start, count))  # noqa: B023


def _page(engine: Engine, tx: Tx, intent_id: int, after: int, limit: int) -> list[Emitted]:
    row, veil = access.row_of(engine, tx, intent_id), Veil(engine, tx)
    return [
        Emitted(
            cursor,
            veil.stored(row, value),
            None if scope in ("", paths.UNDO) else veil.text(row, scope),
            bool(reset),
        )
        for cursor, value, scope, reset in contents.emitted(tx, intent_id, after, limit)
    ]
