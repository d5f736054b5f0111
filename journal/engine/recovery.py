"""The recovery pass: every open row goes through the same decisions as a first run."""

import asyncio
import functools
import logging
import time
from collections import deque
from collections.abc import Sequence

from journal.engine import context, lifecycle, loops
from journal.engine.attempt import Attempt
from journal.engine.caller import probe_again
from journal.engine.core import Engine, log
from journal.engine.eligibility import Decided, assess
from journal.engine.kind import BUILT_IN_PREFIXES, Kind
from journal.engine.redactor import Redactor
from journal.engine.runners import Runner
from journal.engine.scheduler import AttemptResult, Claim, Scheduler
from journal.model import flow
from journal.model.decision import Phase, is_suspect
from journal.model.errors import Defer, JournalError, StorageError, Unsettled
from journal.model.records import Row
from journal.model.report import Finding, RecoveryReport, finding
from journal.model.text import describe
from journal.store.database import Tx
from journal.store.queries import due, intents

_BATCH_ROWS = 256
_BATCH_BYTES = 8 * 1024 * 1024
_MOST_ROUNDS = 100
_MOST_STORAGE_ERRORS_IN_A_ROW = 3
# On an event loop, the next attempt starts when the last has ended or has had a moment to.
_MOST_OVERLAP, _MOMENT_S = 64, 0.003
_SETTLING_S = 0.1
"""How long a handler must have only waited before the pass returns and leaves it to rest."""


async def recover(engine: Engine, runner: Runner) -> RecoveryReport:
    recovery = _Recovery(engine, runner)
    try:
        with context.inside(None):
            await runner.offload(engine.open)
            report = await recovery.run()
            await runner.offload(repair, engine, report)
            if any(each.reason for each in (*report.settled, *report.waiting, *report.stuck)):
                await runner.read(engine.database, lambda tx: Redactor(engine, tx).report(report))
    finally:
        recovery.leave()
    if report.settled or not report.ok:
        log.log(logging.INFO if report.ok else logging.WARNING, "recovery: %s", report)
    return report


def repair(engine: Engine, report: RecoveryReport) -> None:
    """Sweep dead owners, and let each built-in kind put its own records right."""
    for step in (lambda _: engine.owner.sweep(), *engine.repairs):
        try:
            step(report)
        except (JournalError, OSError) as error:
            report.problems.append(f"a repair failed, and the next pass will retry it: {error}")


class _Recovery(Scheduler):
    """Rows that can afford it are claimed together, to share flushes. The rest come one by one."""

    has_caller, linger_s, must_return, is_batch = False, 0.0, True, True

    def __init__(self, engine: Engine, runner: Runner) -> None:
        super().__init__(engine, runner)
        self._report = RecoveryReport()
        self._unseen = deque[int]()
        self._alone: dict[int, Row | None] = {}
        self._claiming: Sequence[int] = ()
        self._is_shared, self._bytes, self._started_at = False, 0, 0.0

        self._left_open, self._again, self._ran = set[int](), set[int](), set[int]()
        self._put_off: set[int] = set()
        """Rows that have asked to come back later, however soon."""
        self._probed, self._retried = set[int](), set[int]()
        self._errors: dict[int, str] = {}
        self._storage_errors = self._waiting_before = 0
        self._has_moved = self._has_ended_child = False

    async def run(self) -> RecoveryReport:
        """Work in rounds, since ending one row can free, wake or record others."""
        engine, database, rounds = self.engine, self.owner.database, 0
        found = await self.runner.read(
            database, lambda tx: intents.open_with_order(tx, engine.domain)
        )
        ids = flow.in_turn(found)
        while rounds < _MOST_ROUNDS and (self._poll_resting() or ids):
            self._again, self._has_moved, self._has_ended_child = set(), False, False
            self._left_open.update(ids)
            self._unseen += ids
            await self.serve()
            if not self._has_moved:
                break
            # A tree of children ends, unlike rows that record or wake each other.
            rounds += not self._has_ended_child
            related = await self.runner.read(database, lambda tx: due.related(tx, engine.domain))
            ours = {
                each
                for each, parent, is_tick_or_hook in related
                if is_tick_or_hook or each in self._left_open or parent in self._ran
            }
            ids = sorted((self._again & self._left_open) | (ours - self._put_off))
        left_open = sorted(self._left_open)
        for start in range(0, len(left_open), _BATCH_ROWS):
            some = left_open[start : start + _BATCH_ROWS]
            await self.runner.read(database, functools.partial(self._report_open, some))
        return self._report

    def _poll_resting(self) -> bool:
        """Take on the attempts that earlier passes left resting, and have each look again."""
        own_loop = asyncio.get_running_loop() if self.runner.is_async else None
        with self.owner.handover:
            for attempt in list(self.owner.attempts.values()):
                loop = attempt.loop
                can_run = loop is None or loop is own_loop or loops.is_lasting(loop)
                is_ours = isinstance(attempt.scheduler, _Recovery) or attempt.outer is not None
                if is_ours and attempt.scheduler.has_left and not attempt.has_ended and can_run:
                    attempt.scheduler = self
                    (self.resting if attempt.is_resting else self.running).add(attempt)
            own = {*self.resting}
            resting = [each for each in list(self.owner.attempts.values()) if _root(each) in own]
        for attempt in (each for each in resting if each.is_resting and each.execution):
            with attempt.execution.lock:
                attempt.execution.unpolled |= attempt.execution.waiting
                self.wake(attempt)
                attempt.execution.wake_all()
        return bool(self.running)

    # What to claim.

    async def plan(self) -> Claim | None:
        if self.owner.closing or self._storage_errors >= _MOST_STORAGE_ERRORS_IN_A_ROW:
            self._unseen.clear()
            self._alone.clear()
        if self.backlog or self.ended or not self.has_room():
            return None
        if self._alone:
            if (intent_id := self._next_alone()) is None:
                return None
            row, self._claiming, self._is_shared = self._alone.pop(intent_id), [intent_id], False
            if row is not None and row.state == "uncertain":
                await self._probe(row)
        elif self._unseen:
            count = min(_BATCH_ROWS, len(self._unseen))
            self._claiming, self._is_shared = [self._unseen.popleft() for _ in range(count)], True
        else:
            return None
        self.what = "recovery's claims" if self._is_shared else None
        return self._claim

    def _next_alone(self) -> int | None:
        running = [each.row for each in [*self.running]]
        if not running:
            return next(iter(self._alone))
        busy = set(map(_sequence_of, running))
        free = (each for each, row in self._alone.items() if _sequence_of(row) not in {None, *busy})
        return None if None in busy else next(free, None)

    async def _probe(self, row: Row) -> None:
        self._probed.add(row.id)
        try:
            await probe_again(self, row)
        except Exception as error:
            self._errors[row.id] = describe(error)

    def _claim(self, tx: Tx, _: object) -> list[Decided]:
        self._bytes, rows = 0, intents.load_all(tx, self._claiming)
        return lifecycle.claim(self.engine, tx, self, rows)

    def accept(self, row: Row, kind: Kind, phase: Phase) -> Attempt | None:
        if self._is_shared:
            self._bytes += len(row.payload)
            if self._bytes > _BATCH_BYTES or not _may_share_claim(row, kind):
                return None
        return super().accept(row, kind, phase)

    def confirm(self, found: Sequence[Decided]) -> None:
        super().confirm(found)
        self._note_results()
        self._left_open -= set(self._claiming) - {each.row.id for each in found}
        for decided in (each for each in found if each.attempt is None):
            row, kind = decided.row, self.engine.kinds.get(decided.row.kind)
            self._has_moved |= decided.moved and row.has_ended  # Its failure hook may be due.
            is_queued = decided.behind is not None and not (kind and kind.passive)
            may_probe = row.state == "uncertain" and row.in_doubt and row.id not in self._probed
            is_ready = is_queued or decided.decision.action == "proceed"
            if may_probe or (self._is_shared and is_ready):
                self._alone[row.id] = row
            else:
                self._note(AttemptResult(row))
        self._claiming = ()

    async def turn(self, claim: Claim | None = None, runner: Runner | None = None) -> None:
        """One row's fault must not keep the others from being recovered."""
        self.what = self.what if claim else None
        try:
            await super().turn(claim, runner)
            self._note_results()
            self._storage_errors = 0
        except Exception as error:
            ids = [*(self._claiming if claim else ()), *(each.row.id for each in self.ended)]
            while self.ended:
                self.owner.drop(self.ended.popleft())  # Its outcome is kept for the next claim.
            was_shared = len(ids) > 1 or (claim is not None and self._is_shared)
            for intent_id in ids:
                if was_shared or (claim is None and intent_id not in self._retried):
                    self._retried.add(intent_id)
                    self._alone[intent_id] = None
                else:
                    self._storage_errors += isinstance(error, StorageError | Unsettled)
                    self._errors[intent_id] = describe(error)
                    self._put_off.add(intent_id)

    # How fast, and for how long.

    def has_room(self) -> bool:
        if not self.running:
            return True
        if not self.runner.is_async or len(self.running) >= _MOST_OVERLAP:
            return False
        return not self._has_started and time.monotonic() - self._started_at >= _MOMENT_S

    def start_backlog(self) -> None:
        self._waiting_before = len(self.backlog)
        super().start_backlog()
        if self._has_started:
            self._started_at = time.monotonic()
        self._waiting_before = 0

    @property
    def _has_started(self) -> bool:
        """Whether this call of `start_backlog` has started one."""
        return len(self.backlog) < self._waiting_before

    async def is_finished(self) -> bool:
        with self.owner.handover:
            if self.running or self.backlog or self.ended or self._alone or self._unseen:
                return False
            since = max((each.execution.active_at for each in self.resting), default=0.0)
        return time.monotonic() - since >= _SETTLING_S

    async def pause(self) -> None:
        assert self.waker is not None
        has_more = self.backlog or self._alone or self._unseen
        is_prompt = (has_more and self.runner.is_async) or not self.running
        await self.waker.wait(_MOMENT_S if is_prompt else loops.SIGNAL_CHECK_S)

    # The report.

    def _note_results(self) -> None:
        results, self.results = self.results, {}
        for result in results.values():
            self._note(result)

    def _note(self, result: AttemptResult) -> None:
        row, outcome = result.row, result.outcome
        if outcome is not None:
            self._ran.add(row.id)
            self._has_moved = True
        if row.settled_at is not None and row.id in self._left_open:
            self._left_open.discard(row.id)
            self._report.settled.append(finding(row))
            self._has_moved = True
            self._has_ended_child |= row.awaited
        elif outcome is not None and (row.backoff_s or isinstance(outcome.value, Defer)):
            self._put_off.add(row.id)
        elif row.state == "pending" and row.id not in self._put_off:
            self._again.update([row.id] if row.awaited_limit or not row.waiting_on else [])

    def _report_open(self, ids: Sequence[int], tx: Tx) -> None:
        report, found = self._report, []
        for intent_id in ids:
            row = None
            try:
                if (row := intents.peek(tx, intent_id)) is None:
                    continue
                decided = assess(self.engine, tx, row)
            except Exception as error:
                why = f"its row cannot be read: {describe(error)}"
                entry = finding(row, why) if row else Finding(intent_id, "?", None, "open", why)
                found.append((report.stuck, entry))
                continue
            if row.is_settled:
                found.append((report.settled, finding(row)))
            elif row.state == "uncertain" or intent_id in self._errors:
                found.append((report.stuck, finding(row, self._errors.get(intent_id, ""))))
            else:
                group = report.stuck if decided.is_stuck else report.waiting
                found.append((group, finding(row, decided.decision.reason)))
        for group, entry in found:
            group.append(entry)


def _may_share_claim(claimed: Row, kind: Kind) -> bool:
    """Whether a row can afford to be charged for a crash that comes before its start."""
    has_spare_attempt = claimed.max_attempts is None or claimed.attempt < claimed.max_attempts
    is_plain = not (
        claimed.subjects or claimed.at_most_once or claimed.ending or claimed.deadline_at
    )
    # A timeout or a permit counts from the claim, which must then come just before the work.
    is_counted = kind.attempt_timeout or kind.limit or claimed.awaited_limit
    return has_spare_attempt and is_plain and not is_counted and claimed.crashes < 2


def _sequence_of(row: Row | None) -> object:
    """Rows with the same answer run in turn. None stands for those that run with no other."""
    if row is None or is_suspect(row):
        return None
    if row.kind.startswith(BUILT_IN_PREFIXES):
        return BUILT_IN_PREFIXES
    return row.subjects or row.awaited_limit or row.limit_name or row.id


def _root(attempt: Attempt) -> Attempt:
    """The attempt that a scheduler of no handler looks after, out from this one."""
    while attempt.outer is not None and not isinstance(attempt.scheduler, _Recovery):
        attempt = attempt.outer.attempt
    return attempt
