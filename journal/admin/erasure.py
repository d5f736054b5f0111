"""Forgetting what settled intents held, while remembering that they ran."""

import functools
from collections.abc import Collection, Iterable, Sequence

from journal.admin.access import JournalLike
from journal.admin.bulk import Bulk, Needless, Run
from journal.admin.filters import STATES, Filter
from journal.admin.state_erasure import StateErasure
from journal.engine.actions import Action
from journal.engine.core import Engine
from journal.model.errors import Refused
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.format.backup import Progress
from journal.store.operator import erasing, pruning, retention
from journal.store.queries import families, intents


def erase(
    journal: JournalLike,
    where: Filter,
    *,
    reason: str = "",
    vacuum: bool = True,
    dry_run: bool = False,
    preview: str | None = None,
    progress: Progress | None = None,
) -> Bulk:
    """Remove the payloads, results, steps, streams and errors of the settled matches.

    Their descendants, the messages that they took and their LangGraph threads go with them, and
    so do the values of a subject's state that they were the last to write. A filter that names only
    a subject reaches all of its state. The keys stay, so nothing runs again.

    Args:
        journal: The journal, which need not be open.
        where: Which intents.
        reason: Why, for the intent's timeline.
        vacuum: Then rewrite a SQLite file, even if nothing matched: an earlier call may have been
            stopped before it came to that.
        dry_run: Change nothing, and only report what would be done.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        What was erased, and what was refused.
    """
    run = Run(journal, where, STATES, reason, dry_run, progress, preview)
    action = _Erase(run.ids)
    erased = action.states.finish(journal, where, run.through(action))
    database = journal._engine.database
    if vacuum and not dry_run and database.is_local:
        erasing.rewrite_file(database)
    return erased


class _Erase(Action):
    name = "erase"

    def __init__(self, matches: Iterable[int]) -> None:
        self._matches = set(matches)
        self.states = StateErasure()

    def check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if not row.is_settled:
            raise Refused(f"{row.label} is {row.state}; cancel or resolve it, or let it end")
        super().check(engine, tx, row)

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        """The rest is judged in `reach`, together with the rows that go along."""

    def reach(self, engine: Engine, tx: Tx, row: Row) -> list[Row]:
        copies = _holders_of_copies(tx, row.id)
        if not (ids := erasing.unerased(tx, copies)):
            raise Needless
        rows, watched = intents.load_all(tx, ids), erasing.watched(tx, ids)
        for each in rows:
            try:
                self.check(engine, tx, each)
                if each.parent_id not in copies or each.id in _in_use(tx, row).by_forks:
                    self._require_unneeded(tx, each)
                if each.id in watched:
                    self._require_unneeded(tx, each)
                    self._require_no_reader(tx, each, copies)
                self.states.check(engine, tx, each)
            except Refused as refusal:
                if each.id == row.id:
                    raise
                raise Refused(f"the data of {row.label} would stay, since {refusal}") from None
        threads = _in_use(tx, row).threads
        for label in threads.of(ids):
            for user in intents.load_all(tx, threads.users.get(label, [])):
                if not self._goes_too(tx, user, copies):
                    raise _needed(row, user, "which runs the same LangGraph thread")
        return [each for each in rows if each.id != row.id]

    def _require_no_reader(self, tx: Tx, row: Row, going: Collection[int]) -> None:
        """Refuse if an intent has seen the row and could replay, unless that is erased as well."""
        reached = {row.id}
        unvisited: list[tuple[int, Row | None]] = [(row.id, None)]
        while unvisited:
            current, direct = unvisited.pop()
            for reader_id in retention.readers(tx, current):
                if reader_id in reached or (reader := intents.peek(tx, reader_id)) is None:
                    continue
                if not self._goes_too(tx, reader, going):
                    raise _needed(row, direct or reader, "which has seen its outcome")
                # This reader can be erased only if the intents that have seen it are erased too.
                reached.add(reader_id)
                unvisited.append((reader_id, direct or reader))

    def _goes_too(self, tx: Tx, row: Row, going: Collection[int]) -> bool:
        if not (row.id in self._matches or row.id in going) or not row.is_settled:
            return False
        try:
            self._require_unneeded(tx, row)
        except Refused:
            return False
        if row.id in going:
            return True
        copies = intents.load_all(tx, sorted(_holders_of_copies(tx, row.id)))
        return all(each.is_settled for each in copies)

    def _require_unneeded(self, tx: Tx, row: Row) -> None:
        parent = None if row.parent_id is None else intents.load(tx, row.parent_id)
        if parent is not None and not parent.is_settled:
            raise Refused(f"{row.label} is still needed by its open parent, intent {parent.id}")
        if row.parent_id is not None and row.id in _in_use(tx, row).by_forks:
            raise Refused(f"{row.label} is still needed by an open fork")
        if pruning.is_wanted(tx, row.id):
            raise Refused(f"{row.label} is still needed by an intent or a task that waits for it")

    def apply(self, engine: Engine, tx: Tx, row: Row, reason: str, reach: Sequence[Row]) -> Row:
        ids, threads = [row.id, *(each.id for each in reach)], _in_use(tx, row).threads
        for label in threads.of(ids):
            threads.delete(label)
        self.states.erase(tx, row.domain, ids)
        erasing.erase(tx, ids)
        for each in reach:
            self._apply(engine, tx, each, reason)
        return self._apply(engine, tx, row, reason)

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        intents.add_event(tx, row, "operator erase", reason)
        return row


class _InUse:
    """What open intents use. That takes long to read, so a transaction does it once at most."""

    def __init__(self, tx: Tx, domain: str) -> None:
        self._tx, self._domain, self.threads = tx, domain, erasing.Threads(tx, domain)

    @functools.cached_property
    def by_forks(self) -> set[int]:
        return pruning.used_by_forks(self._tx, self._domain)


def _in_use(tx: Tx, row: Row) -> _InUse:
    found: _InUse = tx.memo.setdefault(_InUse, _InUse(tx, row.domain))
    return found


def _holders_of_copies(tx: Tx, intent_id: int) -> set[int]:
    """An intent, its descendants, and the messages that any of them took, with theirs."""
    found, roots = set[int](), {intent_id}
    while roots:
        new = {each for root in roots for each in families.tree(tx, root)} - found
        found |= new
        roots = families.messages_taken(tx, new) - found
    return found


def _needed(row: Row, other: Row, why: str) -> Refused:
    needed = f"{row.label} is still needed by {other.label}, {why}"
    if other.is_settled:
        return Refused(f"{needed} and could be retried; erase that one too")
    return Refused(f"{needed} and is {other.state}; cancel that one, or let it end")
