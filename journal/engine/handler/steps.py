"""A step: run a function, record what came of it, and give a replay the same."""

import asyncio
import contextlib
import functools
import inspect
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

from journal.engine import entering
from journal.engine.core import Engine
from journal.engine.flow import resting
from journal.engine.flow.gates import gates
from journal.engine.handler import names, streams, waits
from journal.engine.handler.step_thread import StepThread
from journal.engine.kind import is_async
from journal.engine.replay import recording
from journal.engine.replay.execution import DurableCall, Scope, inside
from journal.engine.replay.holdings import Holding
from journal.engine.runners import BLOCKING, Runner, run_sync
from journal.model import crash_points, redaction, replay
from journal.model.annotations import annotation
from journal.model.codec import Codec
from journal.model.endings import outcome_of
from journal.model.errors import Defer, InvalidInput, Uncertain
from journal.model.replay import Entry
from journal.model.step import UNDECLARED, Step
from journal.model.text import describe
from journal.model.transitions import Wait

_NOTHING: Any = object()


class StepRun:
    """One use of a step in one attempt."""

    def __init__(
        self,
        engine: Engine,
        runner: Runner,
        scope: Scope,
        step: Step,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.engine, self.runner, self.step = engine, runner, step
        self.function = self.bind(function, args, kwargs)
        declared = annotation(function, "return") if step.returns is UNDECLARED else step.returns
        self.codec: Codec = names.codec_for(declared, engine.max_bytes)
        self.call, self.execution = DurableCall(scope), scope.execution
        self._late: Any = _NOTHING
        self._thread: StepThread | None = None
        self._holding: Holding | None = None

    def bind(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[..., Any]:
        # An object whose `__call__` is async would no longer show as such inside a partial.
        is_object = type(function) is not FunctionType and not inspect.iscoroutinefunction(function)
        target = function.__call__ if is_object and is_async(function) else function  # type: ignore[operator]
        return functools.partial(target, *args, **kwargs)

    async def run(self) -> Any:
        if self.step.limit is None:
            return await self._run()
        return await entering.regaining(self.engine, self.runner, self.call.scope, self._run())

    async def _run(self) -> Any:
        call, step = self.call, self.step
        with call:
            path, flat = names.use(call.scope, step)
            entry = recording.look_up(call, path, "step", flat)
            try:
                return await self._replay_or_run(entry)
            except (Exception, asyncio.CancelledError):
                names.free(call.scope, step)
                raise
            finally:
                names.last_call.set(path)

    async def _replay_or_run(self, entry: Entry) -> Any:
        call, step = self.call, self.step
        if entry.state == "done":
            try:
                return self.codec.decode(entry.result)
            except ValueError as error:
                why = f"the stored result of step {entry.name!r} does not fit: {error}"
                raise Uncertain(why) from None
        if entry.state in ("caught", "pinned"):
            spent: recording.Ending = "failed" if entry.tries else None
            raise recording.replayed(call, entry, "uncertain" if step.at_most_once else spent)
        if entry.state == "started":
            doubt = Uncertain(f"step {entry.name!r} was started, and may run only once")
            await recording.keep_error(call, self.runner, entry, doubt, ending="uncertain")
            raise doubt
        while True:
            if entry.result != "null":
                again = Wait(
                    f"the next try of step {entry.name!r}", None, float(entry.result), True
                )
                await waits.until(self.engine, self.runner, call, again)
            limit = step.limit
            trying = self._try(entry) if limit is None else self._try_under(limit, entry)
            if (value := await trying) is not _NOTHING:
                return value

    async def _try_under(self, limit: str, entry: Entry) -> Any:
        engine, execution = self.engine, self.execution
        holding = self._holding = entering.add(self.call, limit, entry.name)

        async def leave(runner: Runner) -> None:
            await resting.give_up(engine, runner, execution, entering.remove(execution, holding))

        try:
            return await self._try(entry)
        finally:
            # A thread that has timed out is still at work.
            if self._thread is None or not self._thread.then(lambda: run_sync(leave(BLOCKING))):
                await leave(self.runner)

    async def _try(self, entry: Entry) -> Any:
        """The result, or `_NOTHING` if it is to be tried again."""
        call, execution = self.call, self.execution
        await self._begin(entry)
        scope = Scope(execution, entry.name, call)
        scope.flat, scope.not_before = (
            f"{execution.root.path}{self.step.name}/",
            call.scope.not_before,
        )
        streams.reset(self.engine, scope)
        try:
            with inside(scope):
                crash_points.reached("before step {!r} ran", self.step.name)
                value = await self.perform(scope, entry)
            if scope.is_unwound:  # It swallowed a wait, so this is not its result.
                raise execution.suspended(call)
        except asyncio.CancelledError:
            scope.end = "raised"
            if (late := self._late_value()) is not _NOTHING and not scope.is_unwound:
                await self.finish(entry, late)
            raise
        except BaseException as error:
            return await self._after_error(entry, scope, error)
        scope.end = "returned"
        return await self.finish(entry, value)

    async def _begin(self, entry: Entry) -> None:
        call, execution = self.call, self.execution
        call.wait = None
        database, check = self.engine.database, lambda tx: execution.stop_if_asked(tx, call)
        if self._holding is None and database.glance(check) is None:  # Taking a place checks too.
            await self.runner.read(database, check)
        started = await entering.enter(self.engine, self.runner, call) if execution.holdings else ()
        if self.step.at_most_once:
            call.stays = True
            await recording.keep(
                call, self.runner, entry, f"the start of {entry.name!r}", state="started"
            )
        for holding in started:  # Last, so that no flush comes between this and the work.
            await entering.start_on_time(self.engine, self.runner, execution, holding)

    async def perform(self, scope: Scope, entry: Entry) -> Any:
        timeout, function = self.step.timeout, self.function
        if timeout is None:
            value = await self.runner.call(
                function, on_start=scope.adopt_strand, on_late=self.keep_late
            )
        else:
            value = await self._within(scope, timeout)
        crash_points.reached("after step {!r} ran, before it was recorded", self.step.name)
        return value

    def keep_late(self, value: Any) -> None:
        self._late = value

    def encode(self, entry: Entry, value: Any) -> tuple[str, Any]:
        try:
            return self.codec.encode(value, "its result")
        except InvalidInput as error:
            raise Uncertain(f"step {entry.name!r} ran, but {error}") from error

    async def finish(self, entry: Entry, value: Any) -> Any:
        try:
            text, value = self.encode(entry, value)
        except Uncertain as error:
            await recording.keep_error(self.call, self.runner, entry, error, ending="uncertain")
            raise
        what, engine, execution = f"step {self.step.name!r}", self.engine, self.execution
        if self._holding is None:
            await recording.keep_result(self.call, self.runner, entry, what, text)
            return value
        # In one commit, since others wait for the place.
        leave = resting.leaving(engine, execution, entering.remove(execution, self._holding))
        try:
            await recording.keep_result(self.call, self.runner, entry, what, text, leave)
        finally:
            engine.signal.fire()
        return value

    async def _after_error(self, entry: Entry, scope: Scope, error: BaseException) -> Any:
        call, execution, step = self.call, self.execution, self.step
        was_unwound, scope.end = scope.is_unwound, "raised"
        if was_unwound and not replay.behind(error, scope.failures):
            raise execution.suspended(call) from None
        if not isinstance(error, Exception) or execution.broken is not None:
            raise error
        if call.inner and call.holds == 1:
            self.engine.signal.fire()
            await execution.until(self.runner, lambda: not call.inner)  # Siblings finish.
        causes, outcome = recording.forget_within(scope, error), outcome_of(error)
        if isinstance(outcome.value, Defer):
            await self._share(outcome.value)
        if step.retry is not None and outcome.verdict == "deferred":
            return await self._try_later(entry, outcome.delay, entry.tries, error)
        if outcome.verdict in ("deferred", "failed"):
            if step.at_most_once and outcome.verdict == "deferred":
                execution.history.change(entry, state="retry")
            with execution.lock:
                call.scope.home.unrecorded += tuple(replay.leaves(error))
            raise error
        is_replayed = bool(causes) and scope.only_replayed(causes)
        may_retry = outcome.verdict == "error" and not any(each.ending for each in causes)
        ending: recording.Ending = "uncertain" if step.at_most_once else None
        if step.retry is not None and may_retry:
            tries = entry.tries + (not is_replayed)
            if step.retry.attempts is None or tries < step.retry.attempts:
                delay = 0.0 if is_replayed else step.retry.backoff(tries)
                return await self._try_later(entry, delay, tries, error)
            entry.tries, ending = tries, "failed"
        else:
            entry.tries = 0
        late = functools.partial(self._late_result, entry)
        await recording.keep_error(
            call,
            self.runner,
            entry,
            error,
            ending=ending,
            is_replayed=is_replayed,
            late_result=late,
        )
        raise error

    async def _share(self, defer: Defer) -> None:
        """Store a `Defer` before this step's place is free for the next."""
        engine, row = self.engine, self.execution.row
        if (defer.limit or defer.why) and not defer._is_recorded:
            why = redaction.scrubber(self.execution.kind.redact, row.payload)(defer.why)
            await recording.write(
                self.call,
                self.runner,
                "a deferral",
                lambda tx, _: gates(engine, tx).defer(row, defer, why),
            )
            defer._is_recorded = True

    async def _try_later(self, entry: Entry, delay: float, tries: int, error: Exception) -> Any:
        call = self.call
        await recording.write(
            call,
            self.runner,
            f"a try of step {self.step.name!r}",
            lambda tx, writing: writing.save(
                tx,
                entry,
                state="retry",
                tries=tries,
                error=describe(error),
                result=repr(round(tx.now + delay, 3)),
            ),
        )
        # The next try must not run beside a thread that has timed out.
        await self.execution.until(self.runner, lambda: call.holds == 1 and not call.inner)
        late, self._thread = self._late_value(), None
        return _NOTHING if late is _NOTHING else await self.finish(entry, late)

    async def _within(self, scope: Scope, seconds: float) -> Any:
        give_up_at, function = time.monotonic() + seconds, self.function
        if not is_async(function):
            value = await self._in_thread(scope, give_up_at)
            if not inspect.isawaitable(value):
                return value
            function = lambda: value  # noqa: E731

        async def bounded() -> Any:
            try:
                async with asyncio.timeout(give_up_at - time.monotonic()) as limit:
                    return await function()
            except TimeoutError:
                if limit.expired():
                    raise self._timed_out() from None
                raise

        return await self.runner.call(bounded, on_start=scope.adopt_strand)

    def _timed_out(self) -> TimeoutError:
        return TimeoutError(f"step {self.step.name!r} took more than {self.step.timeout:g} s")

    async def _in_thread(self, scope: Scope, give_up_at: float) -> Any:
        thread = self._thread = StepThread(self.engine, self.call, scope, self.function)
        if not await thread.ends_by(self.runner, give_up_at):
            raise self._timed_out()
        return thread.result()

    def _late_value(self) -> Any:
        """What a thread has returned after the step stopped waiting for it."""
        if self._thread is not None and self._thread.has_value:
            return self._thread.result()
        return self._late

    def _late_result(self, entry: Entry) -> str | None:
        with contextlib.suppress(Uncertain):
            if (value := self._late_value()) is not _NOTHING:
                return self.encode(entry, value)[0]
        return None
