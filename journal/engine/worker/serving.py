"""The worker: the scheduler that claims whatever falls due, for as long as it runs."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import get_args

from journal.engine import context, lifecycle, loops
from journal.engine.attempt import Attempt
from journal.engine.core import Engine, log
from journal.engine.eligibility import Decided
from journal.engine.kind import Kind
from journal.engine.limits import WorkerLimits
from journal.engine.runners import Runner
from journal.engine.scheduler import Claim, Scheduler
from journal.engine.worker.listing import Listing
from journal.engine.worker.partitions import Partitions
from journal.engine.worker.upkeep import Upkeep
from journal.model import clock
from journal.model.decision import FlowCause, Phase, is_suspect
from journal.model.errors import (
    Closed,
    Duration,
    InvalidInput,
    JournalError,
    StorageError,
    check_seconds,
)
from journal.model.records import Row
from journal.store.database import WORK, Tx
from journal.store.queries import due, owners, subject_queues

_MOST_CONCURRENCY = 100_000
_LONGEST_POLL_S = 3600
_SHORT_POLL_S = 0.05
_AFTER_ERROR_S = 0.5
# How long a wait keeps its slot, while another is free and while none is.
_LINGER_S, _LINGER_WHEN_FULL_S = 0.25, 0.02
_MOST_PASSED = 1024
"""Bounds a transaction that meets many rows which it cannot run."""
_FOUND_AGAIN = ("queue", "time", *get_args(FlowCause))
"""A search itself leaves out rows that wait for these."""


async def work(
    engine: Engine,
    runner: Runner,
    concurrency: int,
    limits: Mapping[str, int] | None,
    until_idle: bool,
    poll: Duration,
) -> None:
    check_options(engine, concurrency, limits or {}, poll := check_seconds(poll, "poll"))
    worker = _Worker(engine, runner, concurrency, dict(limits or {}), until_idle, poll)
    try:
        with context.inside(None):
            await worker.run()
    finally:
        worker.leave()


def check_options(engine: Engine, concurrency: int, limits: Mapping[str, int], poll: float) -> None:
    if type(concurrency) is not int or not 1 <= concurrency <= _MOST_CONCURRENCY:
        raise InvalidInput(f"concurrency must be from 1 to {_MOST_CONCURRENCY:,}: {concurrency!r}")
    if not isinstance(limits, Mapping):
        raise InvalidInput(f"limits takes a dict from kinds to numbers, not {limits!r}")
    for kind, limit in limits.items():
        if kind not in engine.kinds:
            known = ", ".join(sorted(engine.kinds))
            raise InvalidInput(f"limits names the unknown kind {kind!r}; the kinds are {known}")
        if type(limit) is not int or limit < 0:
            raise InvalidInput(f"the limit of {kind!r} must be a whole number from 0: {limit!r}")
    if not 0 < check_seconds(poll, "poll") <= _LONGEST_POLL_S:
        raise InvalidInput(f"poll must be more than 0 and at most {_LONGEST_POLL_S} s: {poll!r}")


class _Worker(Scheduler):
    worker: WorkerLimits
    has_caller, runs_inline, width = False, False, math.inf
    what = "the worker's outcomes and claims"

    def __init__(
        self,
        engine: Engine,
        runner: Runner,
        concurrency: int,
        limits: dict[str, int],
        until_idle: bool,
        poll: float,
    ) -> None:
        super().__init__(engine, runner)
        self._concurrency, self._until_idle, self._poll = concurrency, until_idle, poll
        self._wake = self.waker = runner.waker()
        self.worker = WorkerLimits(self.owner, limits)
        self._returning = deque[tuple[Attempt, Callable[[], object]]]()
        """Resting attempts that want a slot again. They come before new rows."""
        self._set_aside: set[int] = set()
        """Due rows that this process cannot run now. Searches skip them until upkeep frees them."""
        self._suspect: Attempt | None = None
        self._next_suspects: set[int] = set()
        self._listing = Listing(engine, concurrency)
        self._upkeep = Upkeep(engine, self._listing, self._set_aside, poll, self._wake)
        self._partitions = Partitions(engine, self._upkeep.warn_once)
        self._look_at, self._renew_at = 0.0, 0.0
        self._is_idle = self._has_caught_up = self._was_fruitless = False
        self._in_hand: list[int] = []
        """The rows that a transaction is working on, which are to blame if it raises."""
        self._careful_turns = 0
        """After a transaction for several rows has failed, so many turns take one row each."""

    async def run(self) -> None:
        engine, runner, notifier = self.engine, self.runner, self.owner.notifier
        notifier.subscribe(self._wake, {WORK, WorkerLimits.TOPIC})
        try:
            await runner.offload(engine.start)
            await runner.offload(self._listing.update)
            self._upkeep.start()
            with engine.database.listening(self._wake):
                while True:
                    try:
                        return await self.serve()
                    except StorageError as error:
                        if self._until_idle or self.owner.closing:
                            raise
                        log.warning("the worker will try again: %s", error)
                        await runner.waker().wait(min(self._poll, _AFTER_ERROR_S))
        except Closed:
            pass
        finally:
            notifier.unsubscribe(self._wake)
            self._upkeep.stop()
            self._concurrency = _MOST_CONCURRENCY
            self._give_slots()
            await runner.offload(self._listing.withdraw)

    @property
    def _free(self) -> int:
        taken = len(self.running) + len(self.backlog) + len(self.unconfirmed) + len(self._returning)
        return max(self._concurrency - taken, 0)

    def _kinds_with_room(self) -> list[str]:
        kinds = list(self.engine.kinds.values()) if self._free else []
        return [kind.name for kind in kinds if not kind.passive and self.worker.has_room(kind.name)]

    # What to claim.

    async def plan(self) -> Claim | None:
        if self._returning:
            self._give_slots()
        if self._next_suspects and not self._is_suspect_at_work():
            self._next_suspects = set()
            self._partitions.start_afresh()
        self.most_to_settle = 1 if self._careful_turns else math.inf
        self._is_idle, self._look_at = False, time.monotonic() + self._poll
        if self.owner.closing or (self.ended and self._careful_turns):
            return None
        if self.ended:
            return self._claim
        if self._was_fruitless:  # The rows are locked by someone, who may yet roll back.
            self._was_fruitless, self._look_at = False, time.monotonic() + _SHORT_POLL_S
            return None
        if not self._kinds_with_room():
            self._is_idle = not (self.running or self.resting)
            return None
        # A read first, so that an idle worker neither writes nor takes the write lock.
        return self._claim if await self.runner.read(self.owner.database, self._survey) else None

    def _survey(self, tx: Tx) -> bool:
        """Whether a row is due. If not, note when to look again, and whether the worker is idle."""
        engine, partitions, rest_left = self.engine, self._partitions, self._partitions.rest_left()
        is_unoccupied = not (self.running or self.resting or self.ended)
        if next(self._search(tx, lambda: 1), None):
            return True
        times = [due.seconds_to_next(tx, engine.domain), rest_left]
        times += [partitions.room_in, partitions.deferral_ends_in]
        seconds = min((each for each in times if each), default=math.inf)
        if is_unoccupied and self._until_idle:
            kinds = self._kinds_with_room()
            has_retry = partitions.room_in or due.has_retry(
                tx, engine.domain, engine.machine, kinds
            )
            self._is_idle = not (has_retry or rest_left)
            if rest_left and not has_retry:
                partitions.start_afresh()
                seconds = 0.0
            elif has_retry and seconds < math.inf and self._skips(seconds):
                seconds = 0.0
        elif is_unoccupied and not clock.is_real():
            kinds = [name for name, kind in list(engine.kinds.items()) if not kind.is_built_in]
            left = due.seconds_to_resumption(tx, engine.domain, engine.machine, kinds)
            left = min(filter(None, (left, *times[2:])), default=math.inf)
            seconds = 0.0 if left < math.inf and self._skips(left) else seconds
        self._look_at = min(self._look_at, time.monotonic() + seconds)
        return False

    def _skips(self, seconds: float) -> bool:
        """A test's clock jumps over a wait. It has no say over a server's clock."""
        return self.owner.database.is_local and clock.source.skip(seconds)

    def _search(self, tx: Tx, wanted: Callable[[], int]) -> Iterator[list[Row]]:
        skipped = self._set_aside | self._next_suspects
        return self._partitions.pages(tx, wanted, self.worker, skipped)

    def settle(self, tx: Tx, ended: list[tuple[Engine, Attempt]]) -> Sequence[Row | None]:
        self._in_hand = [attempt.row.id for _, attempt in ended]
        rows = lifecycle.settle(tx, ended)
        self._in_hand = []
        tx.announce_progress()
        return rows

    def _claim(self, tx: Tx, settled: Sequence[Row | None]) -> list[Decided]:
        """Claim as many rows as there are free slots."""
        found, engine = list[Decided](), self.engine
        most = 1 if self._careful_turns else _MOST_PASSED + self._free

        def wanted() -> int:
            return max(min(self._free, most - len(found)), 0)

        def consider(rows: list[Row]) -> None:
            self._in_hand = [row.id for row in rows]
            found.extend(lifecycle.claim(engine, tx, self, rows))
            self._in_hand = []

        for page in self._search(tx, wanted):
            consider(page)
        # The next in a long queue may lie before where a search reads on from.
        for row in settled if self._partitions.rest_left() else ():
            for subject in (
                subject_queues.subjects_of(row) if row and row.subjects and row.is_settled else ()
            ):
                head = subject_queues.head(tx, engine.domain, subject) if wanted() else None
                successor = None if head is None else due.lock_if_free(tx, head)
                if successor and successor.state == "pending" and head not in self._set_aside:
                    consider([successor])
        if self.unconfirmed and engine.machine and time.monotonic() > self._renew_at:
            # After a long pause, new claims must not start out under a spent lease.
            owners.renew(tx, self.owner.id, self.owner.lease)
            self._renew_at = time.monotonic() + self.owner.lease / 2
        self._was_fruitless = not (found or settled)
        return found

    def accept(self, row: Row, kind: Kind, phase: Phase) -> Attempt | None:
        """Rows that may be what kills the process run one at a time."""
        if not row.crashes or not is_suspect(row):
            return Scheduler.accept(self, row, kind, phase)
        if self._is_suspect_at_work():
            self._next_suspects.add(row.id)
            return None
        self._suspect = Scheduler.accept(self, row, kind, phase)
        return self._suspect

    def _is_suspect_at_work(self) -> bool:
        if (suspect := self._suspect) is None or suspect.has_ended or suspect.is_resting:
            return False
        return self.owner.attempts.get((suspect.row.id, suspect.row.fence)) is suspect

    def forget_unconfirmed(self) -> None:
        if self.unconfirmed or self._in_hand:
            self._partitions.start_afresh()  # The search has moved on past rows that are still due.
        super().forget_unconfirmed()

    def confirm(self, found: Sequence[Decided]) -> None:
        super().confirm(found)
        for decided in found:
            row, decision = decided.row, decided.decision
            if decided.attempt is not None:
                continue
            if row.state != "pending":
                self._has_caught_up = False
            elif decision.action == "wait" and decision.cause not in _FOUND_AGAIN:
                self._set_aside.add(row.id)

    async def turn(self, claim: Claim | None = None, runner: Runner | None = None) -> None:
        """Keep one bad row from failing every transaction after this one."""
        self._in_hand = []
        try:
            await super().turn(claim, runner)
            self._has_caught_up &= not self.results
            self.results = {}
            self._careful_turns -= self._careful_turns > 0
        except Exception as error:
            self._partitions.start_afresh()
            if len(self._in_hand) > 1:
                self._careful_turns = len(self._in_hand) + len(self.ended)
            elif self._in_hand:
                self._blame(self._in_hand[0], error)
            elif isinstance(error, JournalError) and not isinstance(error, Closed | StorageError):
                raise StorageError(str(error)) from error
            else:
                raise

    def _blame(self, intent_id: int, error: Exception) -> None:
        self._upkeep.warn_once(f"intent {intent_id} is set aside for now: {error}", error)
        self._set_aside.add(intent_id)
        for attempt in [each for each in [*self.ended] if each.row.id == intent_id]:
            self.ended.remove(attempt)
            self.owner.drop(attempt)

    # Slots.

    def linger(self) -> float:
        if self.owner.closing:
            return 0.0
        return _LINGER_S if self._free else _LINGER_WHEN_FULL_S

    def rest(self, attempt: Attempt) -> None:
        super().rest(attempt)
        if attempt.kind.name in self.worker.by_kind:
            self.owner.notifier.wake([WorkerLimits.TOPIC])

    async def resume(self, attempt: Attempt, runner: Runner) -> None:
        self._returning.append((attempt, waker := runner.waker()))
        self._wake()
        while attempt.is_resting and not self.has_left and not attempt.has_ended:
            await waker.wait(loops.SIGNAL_CHECK_S)
        self.wake(attempt)

    def _give_slots(self) -> None:
        for _ in range(len(self._returning)):
            attempt, waker = entry = self._returning.popleft()
            has_slot = len(self.running) < self._concurrency
            if not attempt.is_resting or (has_slot and self.worker.has_room(attempt.kind.name)):
                self.wake(attempt)
                waker()
            elif not attempt.has_ended:
                self._returning.append(entry)

    # For how long.

    async def is_finished(self) -> bool:
        with self.owner.handover:
            is_occupied = bool(self.running or self.resting or self.backlog or self.ended)
        if self.owner.closing:
            return not is_occupied or self.owner.when_idle is not None
        if not (self._until_idle and self._is_idle) or is_occupied:
            return False
        # Idle means that a search found nothing straight after a full round of upkeep.
        if not self._has_caught_up:
            await self.runner.offload(self._upkeep.catch_up)
            self._has_caught_up, self._look_at = True, 0.0
            return False
        return True

    async def pause(self) -> None:
        until = time.monotonic() + _SHORT_POLL_S if self.owner.closing else self._look_at
        while not await self._wake.wait(
            max(min(until - time.monotonic(), loops.SIGNAL_CHECK_S), 0)
        ):
            if time.monotonic() >= until:
                return
