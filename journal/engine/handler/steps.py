"""A step: run a function, record what came of it, and give a replay the same."""

import asyncio
import contextlib
import functools
import inspect
import time
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, cast

import msgspec

from journal.engine import context, redactor
from journal.engine.handler import spending, streams, timers
from journal.engine.handler.calls import DurableCall
from journal.engine.handler.codecs import codec_for
from journal.engine.handler.step_thread import StepThread
from journal.engine.kind import is_async
from journal.engine.limits import Limits
from journal.engine.progress.publishing import publish
from journal.engine.replay import failures, naming, permits
from journal.engine.replay.execution import Body, Ending, Scope, current, last_outcome
from journal.engine.replay.recording import Write
from journal.engine.runners import Runner
from journal.model import crash_points, credentials
from journal.model.arguments import function_name
from journal.model.codec import Codec
from journal.model.codec.large import REFERENCE, Large
from journal.model.endings import outcome_of
from journal.model.errors import Defer, InvalidInput, JournalError, Uncertain
from journal.model.step import Decorated, Step, as_step
from journal.model.text import check_name, describe
from journal.model.transitions import Blocked
from journal.store.database import Tx
from journal.store.queries import chunks

NOTHING: Any = object()

NO_OPTIONS = Step("any")


async def run_step(
    scope: Scope,
    runner: Runner,
    name: str | Step,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    tries: "type[Try] | None" = None,
    unnamed: tuple[str, str] | None = None,
) -> Any:
    """`unnamed` is the name that a `@step` call was given, and what for."""
    if hasattr(function, "_journal_step") and unnamed is None:
        name, function = _undecorated(name, function)
    about = None
    if unnamed is not None:
        step, (name, about) = cast(Step, name), unnamed
    elif type(name) is str:
        step, name = NO_OPTIONS, check_name(name, "a step's name")
    else:
        name = (step := as_step(name)).name
    called = getattr(function, "__qualname__", None)
    if type(called) is not str or called.endswith("<lambda>"):
        called = function_name(function)
    codec = codec_for(step.returns, scope.execution.engine.max_bytes, function, kwargs)
    if tries is not None:
        function = tries.bind(step, function, args, kwargs)
    elif args or kwargs:
        # An object whose `__call__` is async would no longer show as such inside a partial.
        is_object = type(function) is not FunctionType and not inspect.iscoroutinefunction(function)
        target = function.__call__ if is_object and is_async(function) else function  # type: ignore[operator]
        function = functools.partial(target, *args, **kwargs)
    path, flat_name = naming.use_name(scope, name, None if unnamed else step.was)
    named = naming.last_named.get()
    try:
        call = DurableCall(scope, runner, path, "step", flat_name, called, step.at_most_once)
        record = call.record
        if about is not None and record.about is None:
            record.about = about
            if call.order is None or record.state != "begun":
                with scope.execution.lock:
                    scope.execution.history.unsaved[record.name] = record
        async with call:
            is_repeat = path != named or record.fence
            if record.state not in ("begun", "retry") or (is_repeat and _adopts(call)):
                return await _replay(call, step, codec)
            value = NOTHING
            while value is NOTHING:
                value = await (tries or Try)(call, step, name, function, codec).run()
            return value
    except (Exception, asyncio.CancelledError):
        if unnamed is None:
            naming.free_name(scope, name)
        raise
    finally:
        naming.last_named.set(named)


def _undecorated(name: str | Step, function: Any) -> tuple[str | Step, Callable[..., Any]]:
    """A `@step` function that is given a name is that one step, and keeps its options."""
    found = function._journal_step
    if not isinstance(found, Decorated) or found.wrapper is not getattr(
        function, "__func__", function
    ):
        return name, function
    is_bound = isinstance(function, MethodType)
    inner = MethodType(found.function, function.__self__) if is_bound else found.function
    return found.named(as_step(name)), inner


def _adopts(call: DurableCall) -> bool:
    """In a loop that tries a step again, take the result that another turn has paid for."""
    history = call.execution.history
    if (other := history.paid_use(call.record.name)) is None:
        return False
    with call.execution.lock:
        call.record.state, call.record.result = "done", other.result
        history.unsaved[call.record.name] = call.record
    return True


async def _replay(call: DurableCall, step: Step, codec: Codec) -> Any:
    record = call.record
    if record.state == "done":
        if (stored := record.result).startswith(REFERENCE) and type(stored) is not Large:
            stored = await _read_large(call, stored)
        return call.decoded(codec, stored, "result of step")
    if record.state == "caught":
        spent: Ending = "failed" if record.tries else None
        raise call.replayed_error("uncertain" if step.at_most_once else spent)
    await call.catch_up()
    doubt = Uncertain(f"step {record.name!r} was started, and may run only once")
    await call.keep_error(doubt, "uncertain")
    raise doubt


async def _read_large(call: DurableCall, reference: str) -> str:
    """A failure to read it must not look like an error of the step."""
    execution = call.execution
    try:
        return await call.runner.read(
            execution.owner.database, lambda tx: chunks.get(tx, reference)
        )
    except JournalError as error:
        error.args = (f"the result of step {call.record.name!r} cannot be read: {error}",)
        execution.broken = error
        raise call.suspended() from None


class Try(msgspec.Struct):
    """One try of a step."""

    call: DurableCall
    step: Step
    name: str
    function: Callable[..., Any]
    codec: Codec
    late: Any = NOTHING
    thread: StepThread | None = None

    @staticmethod
    def bind(
        step: Step, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[..., Any]:
        """For subclasses whose functions take more than the caller's arguments."""
        raise NotImplementedError

    async def run(self) -> Any:
        """The result, or `NOTHING` if the step is to be tried again."""
        call, step, record = self.call, self.step, self.call.record
        execution = call.execution
        scope = Scope(execution, record.name, current.get(), call.task, call)
        if step.resumes:
            scope.body = Body(scope, is_ordered=False)
        try:
            if step is not NO_OPTIONS or record.result != "null":
                await self._prepare(scope)
            await call.ready(scope)
            if execution.row.budgets and await spending.has_waited(call, scope):
                return NOTHING
            if step.at_most_once:
                await self._note_start()
            if execution.has_permits:
                await call.start_on_time(scope)
            if step is not NO_OPTIONS or record.started_at:  # Not the waits before this try.
                record.started_at, call.began = None, time.monotonic()
            if execution.loaded.emitters:  # type: ignore[union-attr]
                streams.reset(scope)
            call.running_since = time.monotonic()
            if execution.owner.heartbeat.publisher is None:
                execution.owner.heartbeat.publish_soon(publish)
            try:
                if crash_points.watcher:
                    crash_points.reached("before step {!r} ran", self.name)
                if step.timeout is None and type(self) is Try:
                    keep_late = functools.partial(setattr, self, "late")
                    running = call.runner.call(scope, self.function, on_late=keep_late)
                else:
                    running = self.perform(scope)
                if (observer := execution.engine.observer) is not None:
                    running = observer.step(scope, running)
                value = await running
                if crash_points.watcher and record.state != "done":
                    crash_points.reached("after step {!r} ran, before it was recorded", self.name)
            except asyncio.CancelledError:
                await self._after_cancellation(scope)
                raise
            except BaseException as error:
                return await self._after_error(scope, error)
            if scope.body is None:
                scope.end = "returned"
            else:
                scope.close("returned")
                if scope.is_unwound or execution.divergence is (scope.body.order or NOTHING):
                    raise call.suspended()  # It swallowed a wait, so this is not its result.
            if record.state == "done":  # `transact` has recorded it.
                return value
            try:
                text, value = self.codec.encode(value, "its result", may_cut=True)
            except InvalidInput as error:
                raise await self._refuse_result(error) from error
            also = permits.ending(scope) if scope.permits else None
            await call.keep_outcome(f"step {self.name!r}", text, None, also)
            if type(text) is Large:
                record.result = text.once_committed()
            return value
        finally:
            call.running_since = 0.0
            if scope.permits and not (self.thread and self.thread.is_overdue):
                await permits.end_try(scope, call.runner)

    async def _prepare(self, scope: Scope) -> None:
        """Wait for the time of its next try, and note the permits that it needs."""
        call, step, record = self.call, self.step, self.call.record
        if record.result != "null":
            words = f"the next try of step {record.name!r}"
            await timers.until(call, Blocked(words, None, float(record.result), is_retry=True))
        if step.limit is not None:
            if call.execution.row.budgets:
                await spending.wait_before_permits(call, step.units)
            permits.begin_try(scope, step.units)

    async def _note_start(self) -> None:
        call, record = self.call, self.call.record
        call.stays = True
        await call.write(
            f"the start of {record.name!r}",
            lambda tx, write: write.stage(tx, record, state="started"),
        )

    async def perform(self, scope: Scope) -> Any:
        """Call the function under its timeout."""
        give_up_at, function = time.monotonic() + self.step.seconds, self.function
        if not is_async(function):
            thread = self.thread = StepThread(self.call, scope, function)
            self.call.late_result = self._late_result
            if not await thread.ends_by(give_up_at):
                raise self._timed_out()
            if not inspect.isawaitable(value := thread.result()):
                return value
            function = lambda: value  # noqa: E731

        async def bounded() -> Any:
            try:
                async with asyncio.timeout(None) as limit:
                    # Set outside the handler, or this timer would count as one of the handler's
                    # own, and keep it from being parked (see `loop_timers`).
                    with context.inside(None):
                        now = asyncio.get_running_loop().time()
                        limit.reschedule(now + give_up_at - time.monotonic())
                    return await function()
            except TimeoutError:
                if limit.expired():
                    raise self._timed_out() from None
                raise

        return await self.call.runner.call(scope, bounded)

    def _timed_out(self) -> TimeoutError:
        self.late = TimeoutError(f"step {self.name!r} took more than {self.step.seconds:g} s")
        return self.late  # type: ignore[no-any-return]

    async def _refuse_result(self, error: InvalidInput) -> Uncertain:
        doubt = Uncertain(f"step {self.call.record.name!r} ran, but {error}")
        doubt.__cause__ = error
        await self.call.keep_error(doubt, "uncertain")
        return doubt

    async def _after_cancellation(self, scope: Scope) -> None:
        """A result that has arrived meanwhile is kept, so that it is not paid for again."""
        scope.close("raised", is_judged=False)
        failures.forget(scope, None)
        if not self.call.has_outcome and not scope.is_unwound:
            with contextlib.suppress(Uncertain):
                await self._keep_late_value()

    def _late_value(self) -> Any:
        """What a thread has returned after the step stopped waiting for it."""
        if self.thread is not None and self.thread.has_value:
            return self.thread.result()
        return NOTHING if isinstance(self.late, TimeoutError) else self.late

    def _late_result(self) -> str | None:
        with contextlib.suppress(InvalidInput):
            if (value := self._late_value()) is not NOTHING:
                return self.codec.encode(value, "its result", may_cut=True)[0]
        return None

    async def _keep_late_value(self) -> Any:
        if (value := self._late_value()) is not NOTHING:
            try:
                text, value = self.codec.encode(value, "its result", may_cut=True)
            except InvalidInput as error:
                raise await self._refuse_result(error) from error
            await self.call.keep_outcome(f"step {self.name!r}", text)
        return value

    async def _after_error(self, scope: Scope, error: BaseException) -> Any:
        """Record the error and raise it, or return `NOTHING` to have the step tried again."""
        call, step, record = self.call, self.step, self.call.record
        execution = call.execution
        scope.close("raised", is_judged=error is not self.late)
        has_diverged = scope.body is not None and execution.divergence is (
            scope.body.order or NOTHING
        )
        if has_diverged or (scope.is_unwound and not failures.causes_of(error, scope)):
            raise call.suspended() from None
        execution.note_if_unreadable(error)
        if not isinstance(error, Exception) or execution.broken is not None:
            raise error
        if call.inner and call.holds == 1:
            await execution.until(call.runner, lambda: not call.inner)  # Siblings finish.
        (causes, was_only_replayed), outcome = failures.forget(scope, error), outcome_of(error)
        if isinstance(outcome.value, Defer):
            await self._announce(outcome.value, scope)
        if step.retry is not None and outcome.verdict == "deferred":
            return await self._try_later(outcome.delay, record.tries, error)
        if outcome.verdict in ("deferred", "failed"):
            if record.state == "started" and outcome.verdict == "deferred":
                with execution.lock:  # To defer is to say that nothing has happened.
                    record.state, execution.history.unsaved[record.name] = "retry", record
            raise error
        ending: Ending = "uncertain" if step.at_most_once else None
        tries, record.tries = record.tries + (not was_only_replayed), 0
        if step.retry and outcome.verdict == "error" and not any(each.ending for each in causes):
            has_tries = step.retry.attempts is None or tries < step.retry.attempts
            if has_tries and step.retry.allows(error):
                delay = 0.0 if was_only_replayed else step.retry.backoff(tries)
                return await self._try_later(delay, tries, error)
            record.tries, ending = tries, "failed"
        await call.keep_error(error, ending, is_replayed=was_only_replayed)
        raise error

    async def _announce(self, defer: Defer, scope: Scope) -> None:
        """Store a `Defer` before this step's permit is free, unless an inner step has done so."""
        call, execution = self.call, self.call.execution
        if (defer.limit or defer.why) and not (scope.body and defer in scope.body.announced):
            row = execution.row
            why = defer.why and (await redactor.scrub_for(execution.attempt, call.runner))(
                defer.why
            )
            await call.write(
                "a deferral", lambda tx, _: Limits(execution.engine, tx).defer(row, defer, why)
            )
        if self.step.retry is None:
            call.body.announced.append(defer)

    async def _try_later(self, delay: float, tries: int, error: Exception) -> Any:
        call, failed = self.call, credentials.scrubber(error)(describe(error))

        def note(tx: Tx, write: Write) -> None:
            when = repr(round(tx.now + delay, 3))
            write.stage(tx, call.record, state="retry", tries=tries, error=failed, result=when)

        await call.write(f"a try of step {self.name!r}", note)
        last_outcome.set(None)  # The next try's first call is no reaction to this one's failure.
        # The next try must not run beside a thread that has timed out.
        await call.execution.until(call.runner, lambda: call.holds == 1 and not call.inner)
        return await self._keep_late_value()
