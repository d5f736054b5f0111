"""Calling users' code for a claimed row, and turning whatever it does into an `Outcome`."""

import asyncio
import contextlib
import contextvars
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from journal.engine import entering
from journal.engine.core import Engine, log
from journal.engine.flow.gates import needed
from journal.engine.ledger import Decided
from journal.engine.replay.execution import Execution, Scope, Setting, current, inside
from journal.engine.replay.holdings import Holdings, claimed_place
from journal.engine.runners import ASYNCIO, Runner, despite_cancellation, run_sync
from journal.model import crash_points, redaction, replay, tracebacks
from journal.model.decision import Phase
from journal.model.endings import Superseded, outcome_of
from journal.model.errors import InvalidInput, JournalError
from journal.model.records import Happened, Row
from journal.model.replay import Entry
from journal.model.text import describe
from journal.model.transitions import Outcome
from journal.store.queries import intents

STORED: Any = object()
"""In place of a payload: read it from the row."""

Ran = Outcome | BaseException

_ABSENT = Outcome("absent", "the probe found that it did not happen")
_INTERRUPT_POLL_S = 0.25


async def act(
    engine: Engine,
    runner: Runner,
    decided: Decided,
    setting: Setting,
    payload: Any = STORED,
    outer: Execution | None = None,
) -> Outcome:
    """Run the phase that a row was claimed for, in a context of its own, until all of it ends.

    Raises only what must stop the caller too, and then leaves the outcome for the keeper.
    """
    row, phase = decided.row, decided.decision.phase
    kind = engine.kinds[row.kind]
    execution = Execution(engine.calls, engine.database, kind, row, setting, outer)
    if row.state == "running" and (names := needed(row.limit_name, row.awaited_limit)):
        execution.holdings = Holdings([claimed_place(row, name) for name in names])
    if row.crashes and row.in_doubt and row.state == "running":
        log.warning("%s is replayed after %r", row.label, row.error)
    if engine.observer is None:
        return await _act(engine, runner, execution, phase, payload)
    with engine.observer.attempt(row, phase) as observe:
        outcome = await _act(engine, runner, execution, phase, payload)
        observe(outcome._replace(value=None) if kind.redact else outcome)
        return outcome


async def _act(
    engine: Engine, runner: Runner, execution: Execution, phase: Phase, payload: Any
) -> Outcome:
    row, stop = execution.row, None
    if runner.is_async:
        ran, stop = await _supervised(engine, execution, phase, payload)
    else:
        performing = _perform(engine, runner, execution, phase, payload)
        ran = contextvars.copy_context().run(run_sync, performing)
    if isinstance(ran, BaseException) and _stops_the_caller(ran, execution.setting):
        stop, ran = ran, Outcome("stopped", describe(ran))
    outcome = ran if isinstance(ran, Outcome) else _outcome(execution, ran)
    if outcome.verdict != "done":
        outcome = _for_the_record(execution, outcome)
    if stop is not None:
        engine.calls.unsettled[row.id, row.fence] = outcome
        raise stop
    if outcome.trace is not None and outcome.verdict in ("error", "failed") and not row.attended:
        failed = "%s failed on attempt %d", row.label, row.undo_attempt or row.attempt
        if execution.kind.redact:
            log.warning(f"{failed[0]}\n%s", *failed[1:], outcome.trace.text)
        else:
            log.warning(*failed, exc_info=outcome.value)
    return outcome


def _for_the_record(execution: Execution, outcome: Outcome) -> Outcome:
    """Add the steps that the ending changes, and its traceback. Hide what the kind redacts."""
    row, fields, entries = execution.row, execution.kind.redact, dict[str, Entry]()
    if execution.has_history:
        outcome, entries = (
            outcome._replace(entries=execution.history.unsaved()),
            execution.history.entries,
        )
    results = [entry.result for entry in list(entries.values())] if fields else []
    scrub = redaction.scrubber(fields, row.payload, *results)
    is_fault = outcome.verdict in ("error", "failed", "uncertain", "unproven")
    if is_fault and isinstance(outcome.value, BaseException):
        outcome = outcome._replace(trace=tracebacks.capture(outcome.value, scrub))
    return outcome._replace(text=scrub(outcome.text))


def _stops_the_caller(error: BaseException, setting: Setting) -> bool:
    """Ctrl-C and what a signal's handler raises are meant for the program, not for the row."""
    if isinstance(error, Exception):
        return False
    if isinstance(error, KeyboardInterrupt) and setting.places is None:
        return True
    handlers = {getattr(signal.getsignal(n), "__code__", None) for n in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


async def _perform(
    engine: Engine, runner: Runner, execution: Execution, phase: Phase, payload: Any
) -> Ran:
    """Call the handler, then wait for what it has left in flight."""
    root = execution.root
    ran: Ran
    try:
        if runner.is_async and execution.has_past:
            await runner.read(engine.database, execution.load)
        execution.intent = engine.make_intent(execution)
        ran = await _call(engine, runner, execution, phase, payload)
    except BaseException as error:
        ran = error
    was_unwound = root.is_unwound
    root.end = "raised" if was_unwound or isinstance(ran, BaseException) else "returned"
    if execution.in_flight or execution.stream:
        await _drain(engine, runner, execution)
    execution.is_over, execution.intent, root.is_unwound = True, None, was_unwound
    if isinstance(ran, Outcome) and (was_unwound or execution.broken):
        return execution.broken or Exception("the handler returned as it was being unwound")
    return ran


async def _drain(engine: Engine, runner: Runner, execution: Execution) -> None:
    engine.signal.fire()  # Calls that only wait give up.
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await execution.until(runner, lambda: not execution.in_flight)
            await execution.flush(runner)
            return


async def _call(
    engine: Engine, runner: Runner, execution: Execution, phase: Phase, payload: Any
) -> Outcome:
    kind, row, root = execution.kind, execution.row, execution.root
    if payload is STORED:
        try:
            payload = kind.stored_payload(row)
        except Exception as error:
            cause = redaction.scrubber(kind.redact, row.payload)(describe(error))
            why = engine.unfit[row.id] = f"its payload cannot be read by this code: {cause}"
            log.warning("%s is left for other code: %s", row.label, why)
            return Outcome("unfit", why, error)
    if row.limit_name and execution.holdings is not None:
        await entering.start_on_time(engine, runner, execution, execution.holdings.all[0])
    if row.in_doubt and kind.probe is not None and phase != "undo":
        answer = await _probe(runner, execution, payload)
        if answer.verdict == "unproven" and phase == "effect" and not row.at_most_once:
            return answer._replace(verdict="error")
        if answer.verdict != "absent" or phase == "probe":
            return answer
    current.set(root)
    if phase == "undo" and kind.undo is not None:
        await runner.call(kind.undo, execution.intent, payload, on_start=root.adopt_strand)
        crash_points.reached("after the undo of {!r} ran, before it was settled", kind.name)
        return Outcome("done")
    value = await runner.call(kind.handler, execution.intent, payload, on_start=root.adopt_strand)
    if root.is_unwound:
        return Outcome("deferred")
    if crash_points.watcher:
        crash_points.reached("after {!r} ran, before it was settled", kind.name)
    return _done(execution, value)


def _done(execution: Execution, value: Any) -> Outcome:
    try:
        return Outcome("done", *execution.kind.results.encode(value, "its result"))
    except InvalidInput as error:
        return Outcome("uncertain", f"its effect ran, but {error}", error)


async def _probe(runner: Runner, execution: Execution, payload: Any) -> Outcome:
    assert execution.kind.probe is not None
    scope = Scope(execution, execution.root.path)  # It may use the names of the handler's steps.
    try:
        with inside(scope):
            probe, intent = execution.kind.probe, execution.intent
            answer = await runner.call(probe, intent, payload, on_start=scope.adopt_strand)
    except Exception as error:
        return Outcome("unproven", f"its probe could not tell: {describe(error)}", error)
    finally:
        execution.root.is_unwound |= scope.is_unwound
        for failure in scope.failures:  # The next probe must ask afresh.
            execution.history.forget(failure)
    if answer is False:
        return _ABSENT
    if answer is True or isinstance(answer, Happened):
        return _done(execution, None if answer is True else answer.result)
    return Outcome("unproven", f"its probe returned {answer!r:.80}, not Happened(result) or False")


def _outcome(execution: Execution, error: BaseException) -> Outcome:
    """What an error means, given what the attempt's durable calls had come to."""
    root = execution.root
    causes = replay.behind(error, root.failures)
    if execution.broken is not None:
        return outcome_of(execution.broken if _is_vague(error) else error)
    if root.is_unwound and not causes:
        if execution.waits or time.monotonic() <= execution.due_by:
            return Outcome("deferred", waits=execution.waits)
        return _timed_out(execution)
    outcome, forgotten = outcome_of(error), replay.to_forget(error, root.failures, root.unrecorded)
    endings = {each.ending for each in causes}
    if outcome.verdict == "error" and "uncertain" in endings:
        why = f"a step that may run only once failed, and may have happened ({outcome.text})"
        outcome = Outcome("uncertain", why, error)
    elif outcome.verdict == "error" and "failed" in endings:
        outcome = Outcome("failed", f"a step gave up; last error: {outcome.text}", error)
    elif outcome.verdict == "error" and causes and root.only_replayed(forgotten):
        outcome = Outcome("deferred")  # Nothing was tried: the error was an earlier attempt's.
    for failure in forgotten:
        if failure.ending != "uncertain" or outcome.verdict != "deferred":
            execution.history.forget(failure)
    return outcome


def _is_vague(error: BaseException) -> bool:
    return not isinstance(error, JournalError) or outcome_of(error).verdict != "error"


def _timed_out(execution: Execution) -> Outcome:
    outer = execution.outer
    if outer is not None and execution.due_by == outer.due_by:
        return Outcome("deferred", timed_out=True)
    error = TimeoutError(f"the attempt took more than {execution.kind.attempt_timeout:g} s")
    return Outcome("error", describe(error), error, timed_out=True)


async def _supervised(
    engine: Engine, execution: Execution, phase: Phase, payload: Any
) -> tuple[Ran, BaseException | None]:
    """Run a handler in a task of its own. Also returns the cancellation of the caller, if any."""
    task = asyncio.create_task(_perform(engine, ASYNCIO, execution, phase, payload))
    stop = None
    try:
        if (instead := await _until_unwanted(engine, execution, task)) is None:
            return (Outcome("unstarted") if task.cancelled() else task.result()), None
    except asyncio.CancelledError as cancellation:
        stop, instead = cancellation, Outcome("stopped", describe(cancellation))
    had_ended = task.done() and not task.cancelled()
    task.cancel()
    await _cancel_calls(execution, task)
    if task.cancelled():
        return Outcome("unstarted"), stop
    ran = task.result()
    stands = isinstance(ran, Outcome) or (had_ended and isinstance(ran, Exception))
    return (ran if stands else instead), stop


async def _cancel_calls(execution: Execution, task: asyncio.Task[Ran]) -> None:
    """Once the handler has let go, cancel the calls that it spawned and did not cancel itself."""

    def cancel_the_rest() -> None:
        if task.done():
            return
        if execution.root.end is None:
            loop.call_later(0.005, cancel_the_rest)
            return
        for strand in {each.strand for each in list(execution.in_flight)}:
            if not isinstance(strand, int) and not strand.cancelling():
                with contextlib.suppress(RuntimeError):  # Its loop has closed.
                    strand.get_loop().call_soon_threadsafe(strand.cancel)

    loop = asyncio.get_running_loop()
    loop.call_soon(cancel_the_rest)
    await despite_cancellation(task)


async def _until_unwanted(
    engine: Engine, execution: Execution, task: asyncio.Task[Ran]
) -> Outcome | None:
    """Wait for a handler. If it must be interrupted instead, return the outcome for that."""
    await asyncio.sleep(0)
    if task.done():  # A handler that never waits needs no timer.
        return None
    while True:
        pause = _INTERRUPT_POLL_S + len(engine.calls.active) / 1000
        await asyncio.wait([task], timeout=min(pause, execution.due_by - time.monotonic()))
        if task.done():
            return None
        if (now := time.monotonic()) >= execution.due_by:
            return _timed_out(execution)
        asked_at, ids = engine.interrupts
        if now - asked_at >= _INTERRUPT_POLL_S / 2:  # One read serves every running handler.
            engine.interrupts = now, ids
            with contextlib.suppress(JournalError):
                ids = await ASYNCIO.read(
                    engine.database, lambda tx: intents.interrupted(tx, engine.domain)
                )
                engine.interrupts = now, ids
        if execution.row.id in ids:
            return Outcome("stopped", "interrupted on request")


class Block:
    """A caller's `with` block, acting in place of a handler."""

    def __init__(self, engine: Engine, row: Row) -> None:
        self._engine, self.row = engine, row
        outer, setting = engine.enclosing(), Setting(lambda: 0.0, has_caller=True)
        self._execution = Execution(
            engine.calls,
            engine.database,
            engine.kinds[row.kind],
            row,
            setting,
            outer.execution if outer else None,
        )
        self._outcome: Outcome | None = None

    async def begin(self, runner: Runner) -> None:
        if runner.is_async and self._execution.has_past:
            await runner.read(self._engine.database, self._execution.load)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        row, root, observer = self.row, self._execution.root, self._engine.observer
        observe: Callable[[Outcome], None]
        unobserved = contextlib.nullcontext(lambda outcome: None)
        root.adopt_strand()
        with observer.attempt(row, "effect") if observer else unobserved as observe, inside(root):
            try:
                yield
                self._outcome = Outcome("done", "null")
            except (Exception, Superseded, BaseExceptionGroup) as error:
                outcome = _outcome(self._execution, error)
                # Any other ending would hold up its line, or lose the message.
                if outcome.verdict not in ("rejected", "deferred") and outcome.value is not None:
                    outcome = Outcome("error", describe(error), error)
                self._outcome = outcome
                if outcome.verdict != "deferred" or outcome.value is None:
                    raise
            except BaseException as stop:
                self._engine.calls.unsettled[row.id, row.fence] = Outcome("stopped", describe(stop))
                raise
            finally:
                root.end = "returned"
                if self._outcome is not None:
                    observe(self._outcome)

    async def outcome(self, runner: Runner) -> Outcome | None:
        """None if the block was stopped from outside."""
        execution = self._execution
        execution.is_over = True
        if self._outcome is None or self._outcome.verdict == "done":
            return self._outcome
        return _for_the_record(execution, self._outcome)
