"""The one loop: claim, run, settle.

`run`, `run_many`, `recover` and `work` are all this loop. They differ in which rows they claim, in
how many run at once, and in when they are finished. Each turn is one transaction, which settles
the attempts that have ended and claims more.

An attempt moves through four lists:

    unconfirmed -> backlog -> running (or resting) -> ended

Whatever is left in them when a scheduler leaves is dropped, and the heartbeat stores its outcome.
An attempt that still runs goes on by itself, and is dropped when it ends.
"""

import asyncio
import contextlib
import contextvars
import functools
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from journal.engine import django_connections, invocation, lifecycle, loops, moves
from journal.engine.attempt import UNSTARTED, Attempt
from journal.engine.core import Engine, log
from journal.engine.eligibility import Decided
from journal.engine.kind import Kind
from journal.engine.limits import WorkerLimits
from journal.engine.replay.execution import current, enclosing
from journal.engine.runners import ASYNCIO, BLOCKING, Runner
from journal.engine.waits import Wait
from journal.engine.wakers import Waker
from journal.model.decision import Phase
from journal.model.errors import Unsettled
from journal.model.records import Row
from journal.model.redaction import Scrub
from journal.model.text import describe, quoted
from journal.model.transitions import Outcome
from journal.store import threads
from journal.store.database import Batch, Tx
from journal.store.queries import intents

Claim = Callable[[Tx, Sequence[Row | None]], list[Decided]]
"""Claims rows in a turn's transaction. It is told what has just been settled in it."""

_LONGEST_UNSETTLED_S = 0.05
"""Bounds the finished work of a batch that a crash can make recovery repeat."""
_LEVELS_A_THREAD = 12
"""Python's stack holds about five times as many levels of nested operations."""


class AttemptResult(msgspec.Struct):
    """A row as it now stands, and the outcome of this scheduler's attempt at it, if it made one."""

    row: Row
    outcome: Outcome | None = None


class Scheduler:
    """Subclasses say what to claim, in `plan`. By itself it only runs what is in its backlog."""

    has_caller = True
    worker: WorkerLimits | None = None
    linger_s = 0.5
    width: float = 1
    """How many attempts run at once."""
    runs_inline = True
    """Whether plain handlers run in the scheduler's own thread, or on a loop, are waited for."""
    must_return = False
    """It cannot wait for as long as a handler may, so it has to be able to leave one behind."""
    is_batch = False
    """It claims rows ahead of their turn, and hands them back if the journal closes."""
    most_to_settle: float = math.inf
    what: str | None = None
    """Names each of its transactions, if they are all alike."""
    has_left = False
    waker: Waker | None = None
    wait: Wait | None = None
    """Where it waits for a row that it cannot claim yet."""

    def __init__(self, engine: Engine, runner: Runner) -> None:
        """Call `leave` when done with it."""
        self.engine, self.owner, self.runner = engine, engine.owner, runner
        scope = enclosing(engine) if self.has_caller and current.get() else None
        self.outer = scope.execution if scope and not scope.execution.is_over else None
        """The handler that it works for, if it serves a nested call."""
        if self.outer is not None:
            around = self.outer.attempt.scheduler
            self.has_caller, self.worker = around.has_caller, around.worker
        self.unconfirmed: list[Attempt] = []
        self.backlog: deque[Attempt] = deque()
        self.running: set[Attempt] = set()
        self.resting: set[Attempt] = set()
        self.ended: deque[Attempt] = deque()
        self.results: dict[int, AttemptResult] = {}
        """What its attempts have come to, by their rows' ids, until a subclass has taken note."""
        self._task = asyncio.current_task() if runner.is_async else None
        self._settle_by = math.inf
        self.owner.calls.add(self)
        if self.owner.closing:
            self.owner.refuse_if_outside(self)

    # What subclasses decide.

    async def plan(self) -> Claim | None:
        """What to claim in the next turn, if anything."""
        return None

    async def is_finished(self) -> bool:
        return not (self.backlog or self.running or self.ended)

    async def pause(self) -> None:
        """Wait for an attempt to end, or for other news."""
        assert self.waker is not None
        await self.waker.wait(loops.SIGNAL_CHECK_S)

    def has_room(self) -> bool:
        return len(self.running) < self.width

    # The loop.

    async def serve(self) -> None:
        self.waker = self.waker or self.runner.waker()
        try:
            while True:
                if self.backlog:
                    self.start_backlog()
                claim = await self.plan()
                is_due = not self.backlog or time.monotonic() >= self._settle_by
                if claim is not None or (self.ended and is_due):
                    await self.turn(claim)
                elif await self.is_finished():
                    return
                elif not (self.backlog and self.has_room()):
                    await self.pause()
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError | KeyboardInterrupt | SystemExit):
                await self._stop_attempts(Outcome("stopped", describe(error)))
            raise

    async def turn(self, claim: Claim | None = None, runner: Runner | None = None) -> None:
        """In one transaction, settle the attempts that have ended, and then `claim`."""
        engine, runner, flush = self.engine, runner or self.runner, claim is not None
        ended: list[tuple[Engine, Attempt]] = []
        while self.ended and len(ended) < self.most_to_settle:
            ended.append((engine, attempt := self.ended.popleft()))
            flush = flush or attempt.kind.flush_result or not _may_be_replayed(attempt)
            if attempt.stops_caller is not None:
                self.ended += [each for _, each in ended]
                stop, attempt.stops_caller = attempt.stops_caller, None
                raise stop
        self._settle_by = math.inf
        work: Callable[[Tx], Sequence[Row | None]]
        found: list[Decided] = []
        if len(ended) == 1 and claim is None and self.what is None:
            row, outcome, kind = attempt.row, attempt.outcome, attempt.kind
            has_sequel = row.linked or row.subjects or row.limit_name or row.awaited_limit
            is_simple = outcome.verdict == "done" and not (
                has_sequel or attempt.meter or outcome.progress or outcome.records
            )
            is_simple = is_simple and not kind.on_settle and bool(row.id % lifecycle.BLOCK)
            work, what = Batch(lifecycle.settle, ended, is_simple), kind.outcome_words
        else:
            work = functools.partial(self._settle_and_claim, ended, claim, found)
            what = "the outcomes of a batch" if ended else "the claim of an intent"
        try:
            if not self.owner.id:
                await runner.offload(engine.start)
            # Under a worker the log is all that tells of an ending, even if it is cancelled now.
            log_all = functools.partial(_log_endings, ended) if self.what and ended else None
            rows = await runner.write(
                self.owner.database, work, self.what or what, flush, on_commit=log_all
            )
        except BaseException:
            self.ended.extendleft(each for _, each in reversed(ended))
            self.drop_unconfirmed()
            raise
        for (_, attempt), stored in zip(ended, rows, strict=True):
            self.owner.attempts.pop((attempt.row.id, attempt.row.fence), None)
            attempt.execution = None
            if stored is None:
                log.warning("%s was taken over, so its outcome was not stored", attempt.row.label)
            elif stored.state != "done":
                log_ending(stored, attempt.scrub)
            counts = stored is not None and attempt.outcome is not UNSTARTED
            self.results[attempt.row.id] = AttemptResult(
                stored or attempt.row, attempt.outcome if counts else None
            )
            if self.worker is not None and attempt.kind.name in self.worker.by_kind:
                self.owner.notifier.wake([WorkerLimits.TOPIC])
        if claim is not None:
            self.confirm(found)
            if self.wait is not None and self.backlog:
                self.wait.leave_queue()

    def _settle_and_claim(
        self, ended: list[tuple[Engine, Attempt]], claim: Claim | None, found: list[Decided], tx: Tx
    ) -> Sequence[Row | None]:
        self.forget_unconfirmed()
        rows = self.settle(tx, ended) if ended else []
        found[:] = claim(tx, rows) if claim else []
        return rows

    def settle(self, tx: Tx, ended: list[tuple[Engine, Attempt]]) -> Sequence[Row | None]:
        return lifecycle.settle(tx, ended)

    # Claims.

    def accept(self, row: Row, kind: Kind, phase: Phase) -> Attempt | None:
        attempt, worker = Attempt(row, kind, phase, self, self.outer), self.worker
        if worker is None or kind.name not in worker.by_kind:
            self.owner.attempts[row.id, row.fence] = attempt
        else:
            with worker.lock:
                if not worker.has_room(kind.name, self.outer.attempt if self.outer else None):
                    return None
                self.owner.attempts[row.id, row.fence] = attempt
        self.unconfirmed.append(attempt)
        return attempt

    def confirm(self, found: Sequence[Decided]) -> None:
        """A transaction has committed these decisions. Its earlier runs were rolled back."""
        count = len(self.backlog)
        for decided in found:
            if decided.attempt is not None:
                self.backlog.append(decided.attempt)
            elif decided.moved:
                log_ending(decided.row)
        if len(self.backlog) - count != len(self.unconfirmed):
            claimed = set(self.backlog)
            self.unconfirmed = [each for each in self.unconfirmed if each not in claimed]
            self.forget_unconfirmed()
        self.unconfirmed = []

    def forget_unconfirmed(self) -> None:
        while self.unconfirmed:
            self.owner.forget(self.unconfirmed.pop())

    def drop_unconfirmed(self) -> None:
        """Their transaction may have committed. They are unstarted, so they spend no attempt."""
        while self.unconfirmed:
            self.owner.drop(self.unconfirmed.pop())

    async def hand_back(self, runner: Runner) -> None:
        if self.is_batch and (self.backlog or self.ended):
            self._give_up_backlog()
            await self.turn(None, runner)
        if self.outer is not None:
            await self.outer.attempt.scheduler.hand_back(runner)

    def _give_up_backlog(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self.ended.append(self.backlog.popleft())

    # Running.

    def start_backlog(self) -> None:
        """Start attempts while there is room. An inline one has ended when this returns."""
        if self.owner.closing and self.outer is None and self.is_batch:
            self._give_up_backlog()
        may_need_thread = self.runner.is_async or self.outer or self.must_return
        on_threads: list[Attempt] = []
        on_loop: list[Attempt] = []
        while self.backlog and (not self.running or self.width == math.inf or self.has_room()):
            attempt = self.backlog.popleft()
            kind = attempt.kind
            self.running.add(attempt)
            # An attended handler is its caller's code, so it runs where its caller does.
            if self.runner.is_async if kind.attended else kind.is_async:
                on_loop.append(attempt)
            elif not kind.attended and (
                not self.runs_inline or (may_need_thread and self._needs_thread(attempt))
            ):
                on_threads.append(attempt)
            else:
                attempt.can_rest = self.has_caller and not self.must_return
                running = invocation.run(self.engine, attempt, BLOCKING).__await__()
                contextvars.copy_context().run(next, running, None)  # It never suspends.
                self.running.discard(attempt)
                self.resting.discard(attempt)
                self.ended.append(attempt)
                attempt.has_ended = True
                if self.backlog:
                    self._settle_by = min(self._settle_by, time.monotonic() + _LONGEST_UNSETTLED_S)
                if (
                    attempt.stops_caller
                    or time.monotonic() >= self._settle_by
                    or self.owner.closing
                ):
                    self._settle_by = 0.0
                    break
        if on_threads:
            self._start_threads(on_threads)
        if on_loop:
            self._start_tasks(on_loop)

    def _needs_thread(self, attempt: Attempt) -> bool:
        row, outer = attempt.row, self.outer
        is_too_deep = outer and outer.depth % _LEVELS_A_THREAD == _LEVELS_A_THREAD - 1
        may_wait_long = row.at_most_once or row.id in self.owner.stay_longer
        cannot_wait = self.must_return or not self.has_caller
        return bool(self.runner.is_async or is_too_deep or (may_wait_long and cannot_wait))

    def _start_threads(self, attempts: list[Attempt]) -> None:
        jobs = []
        for attempt in attempts:
            self.owner.calls.add(attempt)
            jobs.append(functools.partial(contextvars.copy_context().run, self._in_thread, attempt))
        try:
            threads.for_calls.start(*jobs)
        except RuntimeError as error:  # The system has no thread to give.
            for attempt in attempts:
                attempt.outcome = Outcome("error", describe(error), error)
                self.end(attempt)

    def _in_thread(self, attempt: Attempt) -> None:
        if has_django := django_connections.MODULE in sys.modules:
            django_connections.recycle()
        try:
            next(invocation.run(self.engine, attempt, BLOCKING).__await__(), None)
        except BaseException:
            log.exception("%s was dropped", attempt.row.label)
        if has_django:
            django_connections.recycle()
        self.end(attempt)

    def _start_tasks(self, attempts: list[Attempt]) -> None:
        loop = asyncio.get_running_loop() if self.runner.is_async else loops.lasting_loop()

        async def run(attempt: Attempt) -> None:
            if attempt.stopped_by is not None:
                return
            if self.worker is None or self.outer or django_connections.MODULE not in sys.modules:
                return await invocation.run(self.engine, attempt, ASYNCIO)
            async with django_connections.as_async_request():
                await invocation.run(self.engine, attempt, ASYNCIO)

        def start() -> None:
            for attempt in attempts:
                attempt.task = loop.create_task(run(attempt))
                attempt.task.add_done_callback(functools.partial(self._task_done, attempt))

        for attempt in attempts:
            attempt.loop = loop
            self.owner.calls.add(attempt)
        if self.runner.is_async:
            start()
        else:
            loop.call_soon_threadsafe(start, context=contextvars.copy_context())

    def _task_done(self, attempt: Attempt, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) is not None:
            log.error("%s was dropped", attempt.row.label, exc_info=error)
        stop, attempt.task, attempt.loop = attempt.stops_caller, None, None
        self.end(attempt)
        if attempt.is_dropped and stop is not None and not loops.is_lasting(task.get_loop()):
            raise stop  # No scheduler is left to raise it.

    def end(self, attempt: Attempt) -> None:
        """From any thread: an attempt that did not run inline has its outcome."""
        owner = self.owner
        with owner.handover:
            scheduler: Scheduler = attempt.scheduler  # type: ignore[assignment]
            attempt.has_ended = True
            if scheduler.has_left:
                owner.drop(attempt)
            else:
                scheduler.ended.append(attempt)
                scheduler._settle_by = min(
                    scheduler._settle_by, time.monotonic() + _LONGEST_UNSETTLED_S
                )
            scheduler.running.discard(attempt)
            scheduler.resting.discard(attempt)
        owner.calls.discard(attempt)
        if owner.closing:
            owner.dismiss(attempt)
        if scheduler.waker is not None:
            scheduler.waker()

    async def _stop_attempts(self, outcome: Outcome) -> None:
        """This scheduler's caller is stopping. Cancel the async handlers, and wait for them."""
        assert self.waker is not None
        for attempt in [*self.running, *self.resting]:
            attempt.stop(outcome)

        def is_stopping() -> bool:
            with self.owner.handover:
                awaited = self.running if self.runs_inline and self.runner.is_async else ()
                awaited = () if self.owner.when_idle else awaited  # `close` has given up on them.
                return bool(awaited) or any(e.loop for e in (*self.running, *self.resting))

        while is_stopping():
            with contextlib.suppress(asyncio.CancelledError):
                await self.waker.wait(loops.SIGNAL_CHECK_S)

    # What an attempt asks of its scheduler.

    def linger(self) -> float:
        if self.backlog:
            return 0.0  # A row that lingered would hold up the rest.
        return self.linger_s if self.outer is None else self.outer.attempt.scheduler.linger()

    def is_being_cancelled(self) -> bool:
        """Whether an attempt's task was cancelled from outside, as when its loop shuts down."""
        return self.has_left or (self._task is not None and self._task.cancelling() > 0)

    def rest(self, attempt: Attempt) -> None:
        with self.owner.handover:
            if attempt.scheduler is not self:
                return attempt.scheduler.rest(attempt)
            attempt.is_resting = True
            self.resting.add(attempt)
            self.running.discard(attempt)
        if self.waker is not None:
            self.waker()

    async def resume(self, attempt: Attempt, runner: Runner) -> None:
        if (outer := attempt.outer) and outer.attempt.is_resting and not outer.is_over:
            await outer.attempt.scheduler.resume(outer.attempt, runner)
        self.wake(attempt)

    def wake(self, attempt: Attempt) -> None:
        """A resting attempt counts as running again."""
        with self.owner.handover:
            scheduler: Scheduler = attempt.scheduler  # type: ignore[assignment]
            if attempt.is_resting and not attempt.has_ended:
                attempt.is_resting = False
                scheduler.running.add(attempt)
                scheduler.resting.discard(attempt)
        if scheduler.waker is not None:
            scheduler.waker()

    def leave(self, *, was_cut_short: bool = False) -> None:
        """`was_cut_short`: an exception may have come between a commit and its `confirm`."""
        owner = self.owner
        with owner.handover:
            self.has_left = True
            if self.unconfirmed or self.backlog or self.ended or self.running:
                inline = [each for each in self.running if each not in owner.calls]
                for attempt in *self.unconfirmed, *self.backlog, *self.ended, *inline:
                    owner.drop(attempt)
        if was_cut_short and owner.id:
            owner.heartbeat.release_dropped()
        owner.calls.discard(self)
        if owner.closing:
            owner.dismiss(self)


def _may_be_replayed(attempt: Attempt) -> bool:
    """An unflushed success may be replayed after a power cut, which must not end in giving up."""
    row = attempt.row
    cannot_repeat = attempt.kind.undo or row.on_last_attempt or row.deadline_at
    return attempt.outcome.verdict == "done" and not cannot_repeat


def release_dropped(engine: Engine) -> None:
    """Store the outcomes of the rows that this process owns and is no longer executing."""
    owner = engine.owner
    dropped = [each for each in list(owner.attempts.values()) if each.is_dropped]

    def release(tx: Tx) -> list[Decided]:
        mine = (each[:2] for each in intents.running(tx, engine.domain) if each[2] == owner.id)
        rows = (intents.load(tx, each[0]) for each in mine if not owner.is_executing(*each))
        return [moves.advance(engine, tx, row) for row in rows if row is not None]

    if owner.id:
        for decided in owner.database.write(release, "the release of dropped intents"):
            log_ending(decided.row)
    for attempt in dropped:
        owner.forget(attempt)


def log_ending(row: Row, scrub: Scrub = str) -> None:
    """Log the two endings that need a person, since under a worker no caller sees them."""
    if row.state in ("failed", "uncertain"):
        log.error("%s is %s: %s", row.label, row.state, quoted(row.error and scrub(row.error)))


def _log_endings(ended: list[tuple[Engine, Attempt]], rows: Sequence[Row | None]) -> None:
    for (_, attempt), row in zip(ended, rows, strict=True):
        if row is not None:
            log_ending(row, attempt.scrub)


def existing(row: Row | None, intent_id: int) -> Row:
    if row is None:
        raise Unsettled(f"intent {intent_id} was deleted, so its outcome is unknown", intent_id)
    return row


def still_open(intent_id: int, cause: Exception) -> Unsettled:
    return Unsettled(f"intent {intent_id} is left open, for recovery to finish: {cause}", intent_id)
