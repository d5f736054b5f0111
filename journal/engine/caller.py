"""The scheduler of a caller: it records rows, and sees them to their end.

An uncontended `run` makes one turn of the loop, in its own thread. Otherwise the caller follows its
row: it retries it, waits for its owner, or runs the rows that it waits for.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec

from journal.engine import (
    attended,
    budgets,
    family,
    invocation,
    lifecycle,
    loops,
    moves,
    wait_graph,
)
from journal.engine.attempt import Attempt
from journal.engine.core import Engine
from journal.engine.eligibility import Decided
from journal.engine.limits import WorkerLimits
from journal.engine.replay import permits
from journal.engine.replay.execution import Call
from journal.engine.request import Request
from journal.engine.runners import Runner
from journal.engine.scheduler import AttemptResult, Claim, Scheduler, existing, still_open
from journal.engine.wait_graph import MOST_AT_ONCE, Survey, View
from journal.engine.waits import Wait
from journal.model import redaction, transitions
from journal.model.codec import Codec, plain
from journal.model.endings import Suspended
from journal.model.errors import (
    Cancelled,
    Closed,
    Failed,
    JournalError,
    KeyConflict,
    Rejected,
    StorageError,
    Uncertain,
    Unsettled,
)
from journal.model.records import Row
from journal.model.transitions import Blocked
from journal.store.database import Batch, Tx
from journal.store.format import compatibility
from journal.store.queries import intents, limits

_ERRORS = {"rejected": Rejected, "failed": Failed, "cancelled": Cancelled, "uncertain": Uncertain}


class Caller(Scheduler):
    target: Blocked | None = None
    """The row or the map that it is following."""
    is_patient = True
    """If not, it makes one attempt of its own at most, and waits out no backoff or gate."""
    needs_handler = True
    call: Call | None = None
    """The durable call that it serves, inside a handler."""
    give_up_at = math.inf

    _view: View | None = None
    _own_id: int | None = None

    def may_claim(self, request: Request) -> bool:
        """Whether a row can be claimed as it is recorded. A worker's limit must be asked first."""
        return self.worker is None or request.kind.name not in self.worker.by_kind

    async def see_through(self, decided: Decided) -> AttemptResult:
        """Take a row that has just been recorded or found to its end."""
        row = decided.row
        if (
            decided.attempt is not None
            and not self.runner.is_async
            and not decided.attempt.kind.is_async
        ):
            self.start_backlog()
            if self.ended:
                try:
                    await self.turn()
                except JournalError as error:
                    raise still_open(row.id, error) from error
        elif row.state == "uncertain":
            row = await probe_again(self, row)
        result = self.results.get(row.id) or AttemptResult(row)
        if result.row.settled_at is not None or self._is_answer(result):
            return result
        return await self.follow_row(row)

    async def follow_row(self, row: Row, until: float | None = None) -> AttemptResult:
        self._own_id = row.id
        result = await self.follow(Blocked(row.label, family.row_topic(row.id), until), row.id)
        assert result is not None
        return result

    async def follow(self, target: Blocked, blamed_id: int) -> AttemptResult | None:
        """Serve until a row or a map has ended. A row comes back open only if not `is_patient`."""
        self.target, self._view = target, None
        try:
            await self.serve()
        except (Suspended, Cancelled):
            self.target = None
            await self.serve()  # Siblings finish.
            raise
        except (StorageError, Closed) as error:
            raise still_open(blamed_id, error) from error
        finally:
            self.target = None
            if self.wait is not None:
                self.wait.__exit__()
                self.wait = None
            if self.worker is not None:
                self.worker.askers.pop(self, None)
        return None if self._own_id is None else self.results[self._own_id]

    def _is_answer(self, result: AttemptResult) -> bool:
        is_tried = result.outcome is not None and not self.is_patient
        return result.row.has_ended or is_tried or is_for_caller(result)

    async def plan(self) -> Claim | None:
        self._view = None
        if self.ended or self.backlog or self.target is None or self._has_answer():
            return None
        is_own_running = any(each.row.id == self._own_id for each in [*self.running])
        if is_own_running and (not self.runner.is_async or self._seconds_left() > 0):
            return None
        view = self._view = await self._look()
        if view.has_ended:
            if self.running and view.mine is not None and is_own_running:
                return None
            self._finish(view)
            return None
        if self.owner.closing and self.outer is None:
            if self.running or self.resting or self.ended:
                return None
            raise Closed("the journal is closing")
        if self._seconds_left() <= 0 or view.now >= (self.target.until or math.inf):
            raise await budgets.blame(
                self.engine, self.runner, wait_graph.stuck(view, "the timeout passed"), view.mine
            )
        if view.abandoned:
            return await self._claiming(view, view.abandoned)
        if ids := [row.id for row in self._with_room(view.ready)]:
            return await self._claiming(view, ids)
        if not self.is_patient and view.front and view.front.row.state != "running":
            self._finish(view)
        return None

    def _has_answer(self) -> bool:
        if (result := self.results.get(self._own_id or 0)) is not None and self._is_answer(result):
            self.target = None
        return self.target is None

    def _finish(self, view: View) -> None:
        if view.mine is not None:
            self.results[view.mine.row.id] = AttemptResult(view.mine.row)
        self.target = None

    def _seconds_left(self) -> float:
        return self.give_up_at - time.monotonic()

    async def _look(self) -> View:
        assert self.target is not None and self.target.topic is not None
        if self.wait is None:
            left = None if self.give_up_at == math.inf else self._seconds_left()
            self.wait = Wait(self.engine, self.runner, left, self.call, self.waker).__enter__()
            if self.outer is not None:
                await self.outer.attempt.scheduler.hand_back(self.runner)
        engine, topic, busy = self.engine, self.target.topic, [e.row.id for e in [*self.running]]
        self.results = {k: v for k, v in self.results.items() if k == self._own_id or self.is_batch}

        def survey(tx: Tx) -> View:
            view = Survey(engine, tx, busy, deep=self._is_deep).of(topic)
            if not busy:
                caller = self.outer.row if self.outer else None
                wait_graph.refuse_endless_wait(
                    engine, tx, view, caller, needs_handler=self.needs_handler
                )
            return view

        return await self.wait.look(survey)

    @property
    def _clings(self) -> bool:
        """Whether it stays while its children are at work, rather than have its handler parked."""
        call = self.call
        return call is None or call.stays or call.home.call is not None or self.has_caller

    @property
    def _is_deep(self) -> bool:
        """Whether it runs a map's children and what parked rows wait for, or a worker does."""
        return self._clings or self.worker is None

    def _with_room(self, rows: list[Row]) -> list[Row]:
        rows, worker = rows[: max(MOST_AT_ONCE - len(self.running), 0)], self.worker
        if worker is None or not worker.by_kind or self.outer is None:
            return rows
        with_room = [row for row in rows if worker.has_room(row.kind, self.outer.attempt)]
        if len(with_room) < len(rows) and self not in worker.askers:
            worker.askers[self] = self.outer.attempt
            self.owner.notifier.wake([WorkerLimits.TOPIC])
        return with_room

    async def _claiming(self, view: View, ids: list[int]) -> Claim:
        assert self.wait is not None
        self.wait.act()
        if (call := self.call) is not None and call.execution.has_permits:
            await permits.release(call.execution, self.runner, permits.idle_around(call))
        self.runs_inline = view.width == 1 and not self.running
        self.width = math.inf

        def claim(tx: Tx, _: object) -> list[Decided]:
            if view.abandoned:
                family.revive(tx, ids)
                return []
            rows = intents.load_all(tx, ids)
            return lifecycle.claim(self.engine, tx, self, rows, asked=self._own_id)

        return claim

    async def is_finished(self) -> bool:
        if self.target is not None or self.backlog or self.ended:
            return False
        # With its answer, it leaves behind the other rows that it has started.
        return not self.running or (self._own_id in self.results and not self.is_batch)

    async def pause(self) -> None:
        view, wait, target = self._view, self.wait, self.target
        if view is None or wait is None or target is None:
            assert self.waker is not None
            # Each end of an attempt wakes it. Thousands of gathered calls must not poll as well.
            left = self._seconds_left() if self.runner.is_async and target else math.inf
            if self.ended or not self.runner.is_async:
                left = min(left, loops.SIGNAL_CHECK_S)
            await self.waker.wait(None if left == math.inf else max(left, 0.0))
            return
        is_idle = self.give_up_at == math.inf and not (self.running or view.is_moving)
        if is_idle and await attended.has_waited(self.engine, self.runner, view, self.call):
            return
        is_left_to_workers = view.mine is None and not self._is_deep
        soon = 0.0 if view.is_moving else math.inf
        if target.until is not None:
            view.note_time(target.until - view.now)
        soon = math.inf if is_left_to_workers else min(soon, view.due_in or math.inf)
        queue, topics = None, view.topics | {WorkerLimits.TOPIC} if self.worker else view.topics
        if view.full_limit and view.mine and view.width == 1 and target.until is None:
            topics.discard(topic := limits.topic(view.full_limit))
            queue = topic, view.mine.row.group_name
        if self.call is not None:
            self.call.needs_limit = view.full_limit or self.call.needs_limit
        await wait.pause(
            topics,
            view.due_in,
            None if self._clings and view.is_moving else target,
            soon=soon,
            queue=queue,
            is_busy=bool(self.running),
            may_skip=not (self.running or self.resting or view.ready),
        )


async def run(request: Request, runner: Runner, timeout: float | None = None) -> Any:
    """Take a new or known intent to its end, outside any handler. Return its result, or raise."""
    engine, was_cut_short = request.engine, True
    caller = Caller(engine, runner)
    try:
        if timeout is not None:
            caller.give_up_at, caller.must_return = time.monotonic() + timeout, True
        if not engine.owner.id:
            await runner.offload(engine.start)
        kind = request.kind
        request.claimant = caller if caller.worker is None or caller.may_claim(request) else None
        has_more = request.subjects or request.attach or kind.redact or kind.on_claim or kind.limit
        work = Batch(
            lifecycle.insert,
            (request,),
            not (has_more or kind.gate or kind.attended or caller.worker),
        )
        found = await runner.write(engine.database, work, kind.intent_words)
        caller.confirm(found)
        was_cut_short = False
        return result_of(engine, await caller.see_through(found[0]))
    except JournalError as error:
        was_cut_short &= isinstance(error, Unsettled)
        raise
    finally:
        caller.leave(was_cut_short=was_cut_short)


async def run_many(
    caller: Caller,
    requests: Sequence[Request],
    insert: Callable[[str], Awaitable[Sequence[Decided]]],
) -> list[Any]:
    """Record all or none, take each to its end, then return the results or the first error."""
    kind = requests[0].kind
    # A row that is claimed ahead of its turn is charged for a crash that comes before its start.
    can_afford = not (kind.at_most_once or kind.retry.attempts == 1)
    is_counted = kind.attempt_timeout or kind.limit  # Those count from the claim.
    if (scope := requests[0].scope) is not None and scope.execution.row.budgets:
        can_afford = False  # Each must find the budget as those before it have left it.
    for request in requests if can_afford and not is_counted else ():
        request.claimant = caller if caller.may_claim(request) else None
    found = await insert(f"the intents of {kind.name!r}")
    caller.is_batch = True
    caller.confirm(found)
    try:
        await caller.serve()
    except JournalError as error:
        raise still_open(
            caller.ended[0].row.id if caller.ended else found[0].row.id, error
        ) from error
    results = []
    for row in (decided.row for decided in found):
        result = caller.results.get(row.id) or AttemptResult(row)
        is_answer = result.row.has_ended or is_for_caller(result)
        results.append(result if is_answer else await caller.follow_row(row))
    return [result_of(caller.engine, result) for result in results]


async def probe_again(scheduler: Scheduler, row: Row) -> Row:
    """Ask an uncertain row's probe once more. With no answer, nothing is written."""
    engine, runner = scheduler.engine, scheduler.runner
    kind = engine.kinds.get(row.kind)
    if not (row.in_doubt and kind and kind.probe) or row.machine not in (None, engine.machine):
        return row
    if compatibility.beyond_us(row.needs_format):
        return row
    answer = await invocation.run_apart(engine, Attempt(row, kind, "probe", scheduler), runner)
    if answer.verdict not in ("done", "absent"):
        return row

    def resolve(tx: Tx) -> Row:
        fresh = existing(intents.load(tx, row.id), row.id)
        if (fresh.state, fresh.fence) != ("uncertain", row.fence):
            return fresh
        fresh = msgspec.structs.replace(fresh, fence=fresh.fence + 1)
        fresh = transitions.after(fresh, answer, tx.now, kind.retry, has_undo=False)
        detail = "the probe found that it happened" if answer.verdict == "done" else answer.text
        return moves.save(engine, tx, fresh, detail, event="probed")

    await runner.offload(engine.start)
    return await runner.write(engine.database, resolve, "a probe's answer")


def is_for_caller(result: AttemptResult) -> bool:
    """Whether an attempt's error ends the call, though the row may be tried again."""
    row, outcome = result.row, result.outcome
    if outcome is None or outcome.verdict != "error" or outcome.value is None:
        return False
    is_ordinary = isinstance(outcome.value, Exception | asyncio.CancelledError | BaseExceptionGroup)
    return row.attended or not is_ordinary


def result_of(engine: Engine, result: AttemptResult) -> Any:
    """The result of a row that has ended, or the error that stands for its state."""
    row, outcome = result.row, result.outcome
    if row.state == "done":
        if outcome is not None and outcome.verdict == "done":
            return outcome.value
        return decoded(engine, row.kind, row.result or "null", row.label)
    if outcome is not None and is_for_caller(result):
        raise outcome.value
    why = row.error or ""
    if row.state in ("failed", "uncertain"):
        why = f"{row.label} is {row.state}: {why}"
    error = _ERRORS.get(row.state, Unsettled)(why, row.id)
    cause = outcome.value if outcome is not None else None
    raise error from (cause if isinstance(cause, BaseException) else None)


def decoded(engine: Engine, kind: str, result: str, label: str, codec: Codec | None = None) -> Any:
    """A stored result: by `codec`, as its handler declares it, or as plain JSON with neither."""
    if result == redaction.ERASED:
        raise KeyConflict(f"{label} was erased, and its result with it")
    with contextlib.suppress(ValueError):
        known = engine.kinds.get(kind)
        reader = codec or (known and known.results)
        return reader.decode(result) if reader else plain(result)
    declared = "returns=" if codec else "the handler's return type"
    raise JournalError(
        f"{label} is done, but its result does not fit {declared}; read it with journal.get()"
    )
