"""Forgetting what settled intents held, while remembering that they ran."""

import functools
from collections.abc import Iterable

from journal.admin.access import JournalLike
from journal.admin.bulk import Bulk, Needless, Run
from journal.admin.filters import STATES, Filter
from journal.admin.interventions import Change, Refused
from journal.engine.core import Engine
from journal.model.records import Row
from journal.model.redaction import ERASED
from journal.store.database import Tx
from journal.store.format.backup import Progress
from journal.store.operator import erasing, pruning, retention
from journal.store.queries import intents


def erase(
    journal: JournalLike,
    where: Filter,
    *,
    reason: str = "",
    vacuum: bool = True,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Bulk:
    """Remove the payloads, results, steps, streams and errors of the settled matches.

    Their keys stay, so nothing runs again. With `vacuum`, a SQLite file is then rewritten, even if
    nothing matched: an earlier call may have been stopped before it came to that.
    """
    run = Run(journal, where, STATES, reason, dry_run, progress)
    erased = run.through(_Erase(run.ids))
    database = journal._engine.database
    if vacuum and not dry_run and database.is_local:
        erasing.rewrite_file(database)
    return erased


class _Erase(Change):
    name = "erase"

    def __init__(self, matches: Iterable[int]) -> None:
        self._matches = set(matches)
        self._lent = functools.lru_cache(1)(pruning.lent_to_forks)  # Once in a transaction.

    def check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if not row.is_settled:
            raise Refused(f"{row.label} is {row.state}; cancel or resolve it, or let it end")
        super().check(engine, tx, row)

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if row.payload == ERASED:
            raise Needless
        self._require_unneeded(tx, row)
        if (reader := self._lasting_reader(tx, row)) is None:
            return
        needed = f"{row.label} is still needed by {reader.label}, which has seen its outcome"
        if reader.is_settled:
            raise Refused(f"{needed} and could be retried; erase that one too")
        raise Refused(f"{needed} and is {reader.state}; cancel that one, or let it end")

    def _lasting_reader(self, tx: Tx, row: Row) -> Row | None:
        """An intent that has seen the row and could replay, unless this call erases it as well."""
        reached = {row.id}
        unvisited: list[tuple[int, Row | None]] = [(row.id, None)]
        while unvisited:
            current, direct = unvisited.pop()
            for reader_id in retention.readers(tx, current):
                if reader_id in reached or (reader := intents.peek(tx, reader_id)) is None:
                    continue
                if not self._goes_too(tx, reader):
                    return direct or reader
                # It can go only if its own readers do.
                reached.add(reader_id)
                unvisited.append((reader_id, direct or reader))
        return None

    def _goes_too(self, tx: Tx, row: Row) -> bool:
        if row.id not in self._matches or not row.is_settled:
            return False
        try:
            self._require_unneeded(tx, row)
        except Refused:
            return False
        return True

    def _require_unneeded(self, tx: Tx, row: Row) -> None:
        parent = None if row.parent_id is None else intents.load(tx, row.parent_id)
        if parent is not None and not parent.is_settled:
            raise Refused(f"{row.label} is still needed by its open parent, intent {parent.id}")
        if row.parent_id is not None and row.id in self._lent(tx, row.domain):
            raise Refused(f"{row.label} is still needed by an open fork")
        if pruning.is_wanted(tx, row.id):
            raise Refused(f"{row.label} is still needed by an intent or a task that waits for it")

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        erasing.erase(tx, row.id)
        intents.add_event(tx, row, "operator erase", reason)
        return row
