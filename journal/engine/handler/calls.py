"""What every durable call goes through, whether it is a step, a child, a sleep or a receive.

async with DurableCall(scope, runner, path, "step") as call:   # It begins.
    if call.record.state == "done":
        return the_recorded_result
    await call.ready()                     # The replay has caught up, and the row is wanted.
    await call.keep_outcome("step 'a'", do_the_work())
# Leaving the block hands the outcome over, in its turn.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, Self, TypeVar

from journal.engine.context import this_task
from journal.engine.replay import permits, recording
from journal.engine.replay.changes import Question
from journal.engine.replay.execution import Call, Ending, Failure, Scope, last_outcome
from journal.engine.replay.order import Order, Ticket
from journal.engine.replay.recording import Write
from journal.engine.replay.rehearsal import Rehearsal
from journal.engine.runners import Runner
from journal.engine.waits import Wait
from journal.engine.wakers import loop_turns
from journal.model import credentials, paths, raised
from journal.model.codec import Codec
from journal.model.endings import Suspended
from journal.model.errors import Cancelled, InvalidInput, misuse
from journal.model.history import CallRecord, CallType
from journal.model.text import describe
from journal.model.transitions import Blocked
from journal.store.database import Tx
from journal.store.queries import limits

T = TypeVar("T")

# asyncio has no public way to tell that a reaction has run its course. Each level of `gather`,
# `wait` or `TaskGroup` takes two turns of the loop, so this many are let pass between outcomes.
_TURNS_AMONG_TASKS, _TURNS_ALONE = 16, 4
_REACTION_S = 0.05
_LATE_TASK_S = 2.0
_FRESH_S = 0.00015
"""No other process can commit a cancellation in less time, so a check this recent still holds."""


class DurableCall(Call):
    __slots__ = (
        *("_cancelling", "_failure", "_ticket", "began", "late_result", "on_interruption"),
        *("looks", "order", "record"),
    )

    def __init__(
        self,
        scope: Scope,
        runner: Runner,
        path: str,
        sort: CallType,
        flat_name: str | None = None,
        function: str = "",
        once: bool = False,
    ) -> None:
        self.scope, self.runner, self.task = scope, runner, (task := this_task())
        self.home = home = scope.home or scope
        self.execution = execution = scope.execution
        if home.in_transaction == task:
            raise misuse(InvalidInput("transact's function cannot call the journal; do that after"))
        self.body = body = home.body or scope.open_body()
        # A task that outlives its step is never replayed.
        self.order: Order | None = None if home.end else body.order
        self.spawned, self.began = task != home.task, time.monotonic()
        self.stays = bool(
            execution.row.at_most_once or execution.deliveries or (home.call and home.call.stays)
        )
        self.inner, self.holds, self.is_waiting, self.soon = 0, 1, False, 0.0
        self.blocked = self.needs_limit = self.waker = None
        self.running_since = 0.0
        self._cancelling = 0 if isinstance(task, int) else task.cancelling()
        self._ticket: Ticket | None = None
        self._failure: Failure | None = None
        self.late_result: Callable[[], str | None] | None = None
        self.on_interruption: Callable[[], Awaitable[None]] | None = None
        """Gives back what the call has taken, if its caller will not get it."""
        history = execution.loaded or execution.history
        with execution.lock:
            self.record: CallRecord = history.find(
                path, sort, flat_name, home.path, not self.spawned
            )
        if self.record.sort != sort:
            why = f"{path!r} was recorded as a {self.record.sort} and is now a {sort}"
            raise misuse(InvalidInput(f"{why}; give it another name"))
        record, self.looks = self.record, None
        """What a new call looks like, until it is known to be no skipped one under a new name."""
        is_new = record.function is None and record.state in ("begun", "retry")
        if is_new and history.changes and self.order:
            self.looks = function, once
        else:
            record.function, record.once, record.given = function, once, None

    async def __aenter__(self) -> Self:
        execution, home, body, order = self.execution, self.home, self.body, self.order
        step = home.call
        with execution.lock:
            is_plain = not (home.end or home.is_unwound or execution.broken or execution.is_over)
            is_stopped = execution.divergence or execution.instead or execution.attempt.stopped_by
            if not is_plain or is_stopped or self.began > execution.due_by:
                self.check_wanted()
            if order is not None:
                order.begin(
                    self.record, self.task, last_outcome.get(), self.spawned, not body.active
                )
                if order.out_of_step is not None:
                    execution.diverge(order)
                    raise self.suspended()
            body.active.add(self)
            execution.in_flight.add(self)
            execution.busy += step is None or step.inner > 0 or not step.holds
            if step is not None:
                step.inner += 1
            execution.calls_made += 1
            execution.active_at = self.began
            if (
                self.spawned
                and not isinstance(task := self.task, int)
                and task not in execution.tasks
            ):
                execution.tasks.add(task)
                task.add_done_callback(execution.tasks.discard)
        if self.record.interrupted and order is not None:
            try:
                await self._wait_to_be_cancelled(order)
            except BaseException as error:
                await self.__aexit__(None, error, None)
                raise
        return self

    async def _wait_to_be_cancelled(self, order: Order) -> None:
        """The first run cancelled this call. If no one does now, the cause is gone, and it runs."""
        if await self._take_turn(order, self._enqueue(order, self.record.finished_at)):
            with self.execution.lock:
                order.withdraw(self.record, self._ticket)
                order.unorder_end(self.record)
            self._ticket = None
        else:
            raise self.suspended()

    async def ready(self, scope: Scope | None = None) -> None:
        """Wait until an effect may start, with the permits that work in `scope` needs."""
        execution, order, checks_row = self.execution, self.order, True
        is_behind = order is not None and (order.expected or self.looks or self.record.ended)
        if is_behind or execution.rehearsal or len(self.body.active) > 1:
            await self.catch_up()
        if execution.has_permits or execution.attempt.is_resting:
            checks_row = not await self.regain(scope or self.scope)
        if execution.must_flush > execution.has_flushed:
            await self.write("the order of a handler's calls")
        checked_at, commits = execution.checked
        is_fresh = time.monotonic() - checked_at < _FRESH_S and not execution.is_unwanted
        if checks_row and not (is_fresh and commits == execution.owner.notifier.count):
            database = execution.owner.database
            if database.glance(self.check_row) is None:
                await self.runner.read(database, self.check_row)

    async def catch_up(self) -> None:
        """Wait until every recorded event has happened again.

        That is all that a call needs whose effect is a write: the write itself checks the row,
        and carries what is unsaved.
        """
        execution, order = self.execution, self.order
        if order is None:
            return
        with execution.lock:
            must_queue = order.is_replaying or bool(execution.history.old) or self.record.ended > 0
        if must_queue or (execution.history.read_at and order.has_queue):
            try:
                await self._take_turn(order, self._enqueue(order, math.inf))
            finally:
                with execution.lock:
                    order.withdraw(self.record, self._ticket)
                self._ticket = None
        elif self.runner.is_async and len(self.body.active) > 1:
            await loop_turns(2)  # So that a call which has just been cancelled hears of it.
        if self.looks is not None:
            await self._hold_if_renamed(*self.looks)
        if execution.rehearsal is not None:
            await self._end_rehearsal(execution.rehearsal, order)
        with execution.lock:
            self.check_wanted()
            if self.body.scanned != order.last_began:
                self.body.scanned = order.last_began
                for call in self.body.active:
                    if isinstance(call, DurableCall) and call is not self:
                        call._note_if_cancelled(order)

    async def _hold_if_renamed(self, function: str, once: bool) -> None:
        execution, record, history = self.execution, self.record, self.execution.history
        changes = history.changes
        assert changes is not None

        def lookalike() -> tuple[CallRecord, str] | None:
            with execution.lock:
                self.check_wanted()
                return changes.lookalike(record.name, function, once, record.about, self.is_direct)

        if (found := lookalike()) and found[0].spawned:  # Its task may only be slow.
            await execution.until(self.runner, lambda: not lookalike(), _LATE_TASK_S)
        with execution.lock:
            if (found := lookalike()) is None:
                record.function, record.once, record.given, self.looks = function, once, None, None
                return
            question = Question(record.name, found[0].name)
            history.note(question.path, question.as_json()).fence = execution.row.fence
            new, old = (each.removesuffix(paths.CHILD) for each in (record.name, found[0].name))
            execution.hold(
                f"its new call {new!r} looks like the recorded call {old!r}, which the replay "
                f"skipped ({found[1]}), so it was not started. Roll back, say which it is in the "
                "code, with was= or intent.patched, or use `journal match`"
            )
        raise self.suspended()

    async def _end_rehearsal(self, rehearsal: Rehearsal, order: Order) -> NoReturn:
        """The calls that are ready beside this one get as far first, since one may be held."""
        execution, active = self.execution, self.body.active
        rehearsal.next_calls.append(self.record)

        def is_last() -> bool:
            with execution.lock:
                is_asking = any(isinstance(each, DurableCall) and each.looks for each in active)
                return execution.is_halted or not (is_asking or order.has_queue)

        if isinstance(self.task, int) and execution.has_threads:
            await execution.until(self.runner, lambda: execution.is_halted, _REACTION_S)
        elif order.has_spawned and self.runner.is_async:
            await loop_turns(_TURNS_AMONG_TASKS)
        await execution.until(self.runner, is_last, 2 * _LATE_TASK_S)
        execution.stop_rehearsal()
        raise self.suspended()

    def _note_if_cancelled(self, order: Order) -> None:
        """A cancelled call may take long to stop. That must not keep it off the record."""
        is_cancelled = not isinstance(self.task, int) and self.task.cancelling() > self._cancelling
        if is_cancelled and not self.record.ended and not self.execution.is_halted:
            order.interrupt(self.record)
            self.execution.must_flush += 1

    async def regain(self, scope: Scope) -> bool:
        """Get the slot and the permits that work in `scope` needs. True if that took a write."""
        execution, attempt, has_written = self.execution, self.execution.attempt, False
        if attempt.is_resting:
            await attempt.scheduler.resume(attempt, self.runner)
        if not permits.missing(scope):
            return False
        stays, self.stays = self.stays, self.stays or must_stay(self)
        with Wait(execution.engine, self.runner, None, self) as wait:
            while missing := permits.missing(scope):
                obstacle, has_written = await permits.try_to_acquire(self, missing), True
                while obstacle is not None:
                    await self._wait_for_permits(wait, scope, obstacle.name, obstacle.decision)
                    obstacle = await wait.look(lambda tx: permits.obstacle(self, tx, scope))
                    if obstacle is not None and obstacle.must_reserve:
                        await permits.reserve(self, scope)
                wait.act()
        self.stays = stays
        if attempt.is_resting:
            await attempt.scheduler.resume(attempt, self.runner)
        return has_written

    async def _wait_for_permits(self, wait: Wait, scope: Scope, name: str, why: Any) -> None:
        if why.cause == "undefined" and self.stays:
            raise InvalidInput(why.reason)
        units = dict(sorted((each.limit, each.units) for each in permits.missing(scope)))
        units = units or {name: 1}  # A sibling may have just taken it, and a wait needs a cause.
        self.needs_limit, blocked = name, Blocked(f"a permit under limit {name!r}", limit=units)
        queue = limits.topic(name), self.execution.row.group_name
        await wait.pause((), why.due_in, blocked, soon=why.due_in or 0.0, queue=queue)

    async def write(
        self,
        what: str,
        work: Callable[[Tx, Write], T] | None = None,
        *,
        is_new_call: bool = False,
    ) -> T:
        """Commit `work`, along with all that is unsaved."""
        write = Write(self, self.execution, None, self.began, work, is_new_call)
        value: T = await recording.commit(write, what)
        return value

    def keep_outcome(
        self,
        what: str,
        result: str,
        error: str | None = None,
        also: Callable[[Tx, Write], object] | None = None,
    ) -> Awaitable[None]:
        """Number and record what has come of the call: a result, or with `error`, a frozen one."""
        execution, record = self.execution, self.record
        with execution.lock:
            if error is None and not execution.progress_is_stored:
                self.note_progress()
            record.state = "done" if error is None else "caught"
            record.result, record.error, record.interrupted = result, error, False
            if self.order is not None:
                self._ticket = self.order.reserve(record, self.task)
            execution.loaded.unsaved.pop(record.name, None)  # type: ignore[union-attr]
        return recording.commit(Write(self, execution, record, self.began, also), what)

    def stage_result(self, tx: Tx, write: Write, result: str, **fields: Any) -> None:
        """Like `keep_outcome`, for a result that only this transaction makes true."""
        self.note_progress()
        write.stage(tx, self.record, state="done", result=result, error=None, **fields)

    @property
    def has_outcome(self) -> bool:
        return self.record.state in ("done", "caught")

    def find_part(self, path: str, sort: CallType, flat_name: str | None = None) -> CallRecord:
        """A record that belongs to this call, and has no place in the order itself."""
        with self.execution.lock:
            return self.execution.history.find(path, sort, flat_name, self.home.path)

    def note_progress(self) -> None:
        """The call has finished for the first time, which starts the count of attempts again.

        Not in a run that has missed a recorded call, or a step with a random name would never
        let its operation give up. A call that an earlier attempt made has no random name.
        """
        execution = self.execution
        if self.record.ended_s and self.record.sort != "step":
            return  # As for a receive that is cancelled on each attempt, and puts its message back.
        was_tried = 0 < self.record.fence < execution.row.fence
        if was_tried or not any(each.has_skipped for each in execution.orders):
            execution.made_progress = True

    async def finish_for_first_time(self) -> None:
        """`note_progress` for a call whose outcome needs no write, unless it is replayed."""
        execution = self.execution
        if not self.record.ended and not execution.progress_is_stored:
            self.note_progress()
            if execution.made_progress:
                await self.write("an intent's progress")

    async def keep_error(
        self,
        error: Exception,
        ending: Ending = None,
        *,
        is_replayed: bool = False,
        also: Callable[[Tx, Write], object] | None = None,
    ) -> None:
        """Record an error before the handler sees it."""
        if self.record.error is not None and not is_replayed:
            self.note_failed_again()
        self._note_failure(Failure(self.record, error, is_replayed, ending, self.late_result))
        what = f"the error of {self.record.name!r}"
        await self.keep_outcome(
            what, raised.freeze(error), credentials.scrubber(error)(describe(error)), also
        )

    def note_failed_again(self) -> None:
        for scope in self.scope.around():
            scope.open_body().has_failed_again = True

    def decoded(self, codec: Codec, stored: str, what: str) -> Any:
        """The recorded value. If this code cannot read it, the row is held."""
        try:
            return codec.decode(stored)
        except ValueError as error:
            why = f"the stored {what} {self.record.name!r} does not fit: {error}"
            self.execution.hold(f"{why}. Deploy code that can read it, or fork the intent")
            raise self.suspended() from None

    def replayed_error(self, ending: Ending = None) -> Exception:
        """The recorded error, to be raised again."""
        error = raised.rebuild(self.record.result, self.stop_at_lost)
        self._note_failure(Failure(self.record, error, True, ending))
        return error

    def stop_at_lost(self, name: str) -> None:
        """The handler has read a part of a replayed error that could not be stored."""
        if not self.execution.is_over:
            self.execution.hold(
                f"its replay reads {name}, which was not stored with the error of "
                f"{self.record.name!r}. Catch that error inside the step, or do not read that; "
                "then deploy, and retry the intent"
            )
            raise self.suspended()

    def fail_with(self, failure: Failure) -> None:
        """The call ends in an error that is on record under another name."""
        self._failure = failure

    def _note_failure(self, failure: Failure) -> None:
        self._failure = failure
        self.body.failures.append(failure)

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        execution, order, failure = self.execution, self.order, self._failure
        try:
            if error is None or (failure is not None and error is failure.error):
                if (rehearsal := execution.rehearsal) and rehearsal.has_reached_all(
                    execution.history, execution.root_path
                ):
                    execution.stop_rehearsal()
                    raise self.suspended()
                must_wait = self.runner.is_async or execution.has_permits or error
                is_alone = order and not (order.expected or order.has_spawned)
                if order and is_alone and not (must_wait or execution.attempt.is_resting):
                    with execution.lock:  # Nothing is in flight beside it, or can have been.
                        order.hand_over(self.record, self._ticket, self.task)
                    last_outcome.set(self.record.name)
                    return
                await self._hand_over(error)
            elif isinstance(error, asyncio.CancelledError):
                await self._interrupt()
            else:
                execution.note_if_unreadable(error)
                self._withdraw()
                if isinstance(error, Exception) and not isinstance(error, Cancelled):
                    await self._regain_around()
        except Suspended:
            self._withdraw()
            raise
        finally:
            self.leave()

    def _withdraw(self) -> None:
        if self.order is not None:
            with self.execution.lock:
                self.order.withdraw(self.record, self._ticket)

    async def _regain_around(self) -> None:
        execution = self.execution
        is_needed = execution.has_permits or execution.attempt.is_resting
        if is_needed and not (self.scope.living.end or execution.broken or execution.is_halted):
            await self.regain(self.scope)
            await self.start_on_time(self.scope)

    async def start_on_time(self, scope: Scope) -> None:
        """Call it last before the work, so that no flush comes between."""
        for permit in permits.around(scope):
            if permit.is_dated:
                await permits.start_on_time(self.execution, self.runner, permit)

    async def _hand_over(self, error: BaseException | None) -> None:
        execution, order = self.execution, self.order
        if isinstance(error, Cancelled) and execution.is_unwanted and execution.may_be_stopped:
            with contextlib.suppress(Cancelled):  # It may be its parent's own cancellation.
                await self.runner.read(execution.owner.database, self.check_row)
        try:
            await self._regain_around()
            if order is not None:
                await self._take_turn(order, self._ticket or self._enqueue(order, self.ready_since))
        except asyncio.CancelledError:
            await self._interrupt()
            raise
        except Exception:
            self._withdraw()
            raise
        if execution.divergence is not None:
            raise self.suspended()
        if order is not None:
            with execution.lock:
                # An effect may depend on its coming before the others, so that must be on disk.
                execution.must_flush += not self.record.ended and len(self.body.active) > 1
                order.hand_over(self.record, self._ticket, self.task)
        last_outcome.set(self.record.name)

    @property
    def ready_since(self) -> float:
        """Of outcomes that are found waiting together, the oldest is handed over first."""
        record = self.record
        return float(record.result) if record.sort == "sleep" else record.finished_at

    def _enqueue(self, order: Order, since: float) -> Ticket:
        with self.execution.lock:
            self._ticket = order.enqueue(
                self.record, self.task, is_own=not self.spawned, since=since
            )
            return self._ticket

    async def _take_turn(self, order: Order, ticket: Ticket) -> bool:
        """Wait until it is this ticket's turn. False if its body has ended, so it never will be."""
        execution, home, is_async = self.execution, self.home, self.runner.is_async
        if not is_async and not isinstance(self.task, int):
            # A blocking call on a loop's thread cannot wait for other tasks: they cannot run.
            with execution.lock:
                order.seconds_to_wait(ticket)
            return True
        while True:
            with execution.lock:
                if home.end or home.is_unwound or execution.broken or execution.is_halted:
                    return False
                seconds, events = order.seconds_to_wait(ticket), order.events
                if order.out_of_step is not None:
                    execution.diverge(order)
                    return False
                if seconds:
                    self.waker = ticket.wake = ticket.wake or self.runner.waker()  # type: ignore[assignment]
                elif not is_async or events == order.quiet_since:
                    return True
            if seconds:
                await self.waker.wait(seconds)  # type: ignore[union-attr]
            else:
                await loop_turns(_TURNS_AMONG_TASKS if order.has_spawned else _TURNS_ALONE)
                order.quiet_since = events

    async def _interrupt(self) -> None:
        """The call's task has been cancelled. If the handler did that, it is the call's outcome."""
        execution, order, record, task = self.execution, self.order, self.record, self.task
        if self.on_interruption is not None and not (order and self._was_handed_over_before(order)):
            await self.on_interruption()
        is_by_handler = not isinstance(task, int) and task.cancelling() > self._cancelling
        if order is None or not is_by_handler or self.home.is_unwound or execution.is_halted:
            self._withdraw()
            return
        ticket = self._ticket
        if record.interrupted and ticket is not None and not ticket.is_void:
            ticket.was_cancelled = True  # As in the first run. Now it only waits for its turn.
            await self._take_turn_despite_cancellation(order, ticket)
        elif self._was_handed_over_before(order) and not self.home.end:
            # The step around it may be what was cancelled. That shows if its body ends so.
            order.out_of_step = record
            return
        else:
            if not record.ended and order.is_replaying:  # A new outcome follows the recorded ones.
                self._withdraw()
                ticket = self._enqueue(order, math.inf)
                if not await self._take_turn_despite_cancellation(order, ticket) and (
                    execution.is_halted or self.home.is_unwound
                ):
                    return self._withdraw()
            with execution.lock:
                order.interrupt(record)
                execution.must_flush += 1
        with execution.lock:
            order.hand_over(record, ticket, task)
            self.body.failures.append(Failure(record, None, late_result=self.late_result))
        last_outcome.set(record.name)
        await self._regain_around()

    async def _take_turn_despite_cancellation(self, order: Order, ticket: Ticket) -> bool:
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                return await self._take_turn(order, ticket)

    def _was_handed_over_before(self, order: Order) -> bool:
        """Whether an earlier run got the outcome that this one is being cancelled out of."""
        record = self.record
        if record.interrupted or not order.is_recorded(record):
            return False
        # A crash may have come between the write of a race's loser and the note of its defeat.
        is_reaction = time.monotonic() - order.handed_at < _REACTION_S and not order.can_pace
        return order.is_built_on(record) or not is_reaction


def must_stay(call: Call) -> bool:
    """Whether its handler may not be run a second time just to wait for a child or a permit."""
    return call.stays or call.execution.kind.is_built_in or call.execution.row.attended
