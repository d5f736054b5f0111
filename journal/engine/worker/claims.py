"""Choosing the rows that a worker runs next, so that none that must wait holds up the rest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import get_args

from journal.engine import ledger, routine
from journal.engine.attempt import SEVERAL
from journal.engine.core import Engine
from journal.engine.ledger import Decided
from journal.engine.owner.calls import ActiveCall
from journal.engine.owner.places import Places
from journal.engine.worker.lanes import Lanes
from journal.model.decision import FlowCause, is_suspect
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import due, subject_queues

# Bounds a transaction that meets many rows which it cannot run.
_MOST_PASSED = 1024
# A search itself leaves out rows that wait for these.
_FOUND_AGAIN = ("line", "time", *get_args(FlowCause))


class Capacity:
    """What a worker may still take on. Other threads only remove from `parked`."""

    def __init__(
        self,
        engine: Engine,
        concurrency: int,
        limits: Mapping[str, int],
        warn: Callable[[str], None],
    ) -> None:
        self.engine, self.concurrency, self.places = engine, concurrency, Places(limits)
        self.running = 0
        self.parked: set[int] = set()
        """Due rows that this process cannot run now. Searches skip them until upkeep frees them."""
        self.suspect: int | None = None
        self.next_suspects: set[int] = set()
        self.lanes = Lanes(engine, warn)

    @property
    def free(self) -> int:
        return self.concurrency - self.running

    def take(self, row: Row) -> bool:
        if is_suspect(row) and self.suspect is not None:
            self.next_suspects.add(row.id)
            return False
        if not self.places.take(row.kind, row.id):
            return False
        self.running += 1
        self.suspect = row.id if is_suspect(row) else self.suspect
        return True

    def release(self, row: Row) -> None:
        self.running -= 1
        self.places.give_back(row.kind, row.id)
        if row.id == self.suspect:
            self.suspect, self.next_suspects = None, set()
            self.lanes.start_afresh()

    def kinds_with_room(self) -> list[str]:
        kinds = list(self.engine.kinds.values()) if self.free else []
        return [kind.name for kind in kinds if not kind.passive and self.places.has_room(kind.name)]

    def search(self, tx: Tx, most: int | None = None) -> Iterator[Row]:
        """Rows to consider, each once, for as long as there is room."""
        skipped = self.parked | self.next_suspects
        for row in self.lanes.rows(tx, lambda: most or self.free, self.places.has_room, skipped):
            yield row
            skipped.add(row.id)


class Claims:
    """The claims of one transaction, which may be rolled back and run again."""

    def __init__(self, capacity: Capacity, call: ActiveCall, *, in_bulk: bool) -> None:
        self._in_bulk = in_bulk
        self._capacity, self._engine, self._call = capacity, capacity.engine, call
        self._passed: set[int] = set()
        self._parked: set[int] = set()
        self.claimed: list[Decided] = []
        self.ended: list[Row] = []
        """Rows that have ended without running, so others may be able to go."""
        self.at: int | None = None
        """The row in hand, which is to blame if the transaction raises."""

    def blame(self, intent_id: int) -> None:
        self.at = intent_id

    def undo(self, *, keep_fences: bool = False) -> None:
        """`keep_fences`: it may have committed after all, and the keeper must then release them."""
        for decided in self.claimed:
            self._capacity.release(decided.row)
        if self.claimed or self._passed or self.at is not None:
            self._capacity.lanes.start_afresh()
        if not keep_fences:
            self._call.fences.clear()
        self._passed, self._parked, self.claimed, self.ended, self.at = set(), set(), [], [], None

    def fill(self, tx: Tx, settled: Sequence[Row]) -> None:
        """Claim as many rows as there is room for. `settled` have just left their lines."""
        capacity, later = self._capacity, list[Row]()
        for row in capacity.search(tx) if capacity.free else ():
            self._consider(tx, row, later if self._in_bulk else None)
            if len(self._passed) >= _MOST_PASSED:
                break
        if later:
            self.at = SEVERAL
            routine.write_claims(tx, later)
            self.at = None
        # The next in a long line may lie before where a search reads on from.
        for row in settled if capacity.free and capacity.lanes.rest_left() else ():
            for subject in subject_queues.subjects_of(row):
                head = subject_queues.head(tx, row.domain, subject)
                successor = None if head is None else due.lock_if_free(tx, head)
                if successor is not None and successor.state == "pending":
                    self._consider(tx, successor)

    @property
    def made_progress(self) -> bool:
        return bool(self.claimed or self._passed)

    def keep(self) -> None:
        self._capacity.parked |= self._parked

    def _consider(self, tx: Tx, row: Row, later: list[Row] | None = None) -> None:
        capacity, kind = self._capacity, self._engine.kinds.get(row.kind)
        if not capacity.free or row.id in capacity.parked or kind is None or kind.passive:
            return
        if not capacity.places.has_room(row.kind):
            return
        self.at = row.id
        # A relative's ending, earlier in this transaction, may have changed it.
        fresh = due.lock_if_free(tx, row.id) if row.linked or row.parent_id else row
        decided = ledger.advance(self._engine, tx, fresh or row, None)
        if decided.decision.action == "proceed" and capacity.take(decided.row):
            self.claimed.append(decided)
            self.claimed[-1] = ledger.claim(self._engine, tx, decided, self._call, later)
        else:
            self._pass_over(decided)
        self.at = None

    def _pass_over(self, decided: Decided) -> None:
        row, decision = decided.row, decided.decision
        self._passed.add(row.id)
        if row.state != "pending":
            self.ended += [row] if decided.moved else []
        elif decision.action == "wait" and decision.cause not in _FOUND_AGAIN:
            self._parked.add(row.id)
