"""Running users' code for a claimed row, and turning whatever it does into an `Outcome`."""

import asyncio
import contextlib
import contextvars
import math
import signal
import threading
import time
from typing import Any

from msgspec.structs import replace

from journal.engine import loop_timers, redactor
from journal.engine.attempt import DROPPED, STORED, Attempt
from journal.engine.context import this_task
from journal.engine.core import INTERRUPTED, Engine, log
from journal.engine.progress import reporting
from journal.engine.replay import draft, failures, naming, permits
from journal.engine.replay.execution import Body, Execution, Scope, current
from journal.engine.replay.rehearsal import Rehearsal
from journal.engine.runners import Runner, run_sync
from journal.model import crash_points, credentials, paths, tracebacks
from journal.model.endings import Suspended, leaves, outcome_of
from journal.model.errors import Defer, InvalidInput, JournalError, Uncertain, Unreadable
from journal.model.records import Happened
from journal.model.redaction import Scrub
from journal.model.text import describe
from journal.model.transitions import UNDO_HELD, Outcome

_ABSENT = Outcome("absent", "the probe found that it did not happen")
_CANCELLED = Outcome("cancelled", "cancelled on request")
_MOST_PACED_REPLAYS = 3
"""Two timers that nearly tie can swap, so one failure at the first run's pace proves little."""
_MOST_REASON_CHARS = 1000
_STOP_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGBREAK")


async def run(
    engine: Engine,
    attempt: Attempt,
    runner: Runner,
    *,
    is_observed: bool = False,
    rehearsal: Rehearsal | None = None,
) -> None:
    """Run the phase that a row was claimed for until all of it has ended, and set the outcome.

    Call it in a context of its own, and on an event loop, in a task of its own.
    """
    row, kind = attempt.row, attempt.kind
    if engine.observer is not None and not is_observed:
        with engine.observer.attempt(row, attempt.phase) as observe:
            await run(engine, attempt, runner, is_observed=True)
            return observe(redactor.for_a_trace(attempt))
    if row.crashes and row.in_doubt and row.state == "running":
        log.warning("%s is replayed after %r", row.label, row.error)
    attempt.outcome, failed_at_pace = DROPPED, 0
    if engine.owner.held:  # An operator has released it, so a later error must not hold it again.
        engine.owner.held.pop((row.id, row.ending), None)
    paced: dict[str, set[int]] = {}
    while True:
        root = new_root(engine, attempt, paced)
        execution, timer = root.execution, None
        if rehearsal is not None:
            execution.rehearsal, execution.progress_is_stored = rehearsal, True
            rehearsal.next_calls.clear()
        ran: Outcome | BaseException
        try:
            if runner.is_async:
                timer = await _begin_on_loop(execution, runner)
            execution.intent = engine.make_intent(root, execution, row)
            payload, attempt.payload = attempt.payload, STORED  # The handler may change it.
            try:
                payload = kind.stored_payload(row) if payload is STORED else payload
            except Exception as error:
                attempt.outcome = _unreadable(
                    execution, error, await redactor.scrub_for(attempt, runner)
                )
                return
            if attempt.permit is not None and attempt.permit.is_dated:
                await permits.start_on_time(execution, runner, attempt.permit)
            if row.in_doubt and kind.probe is not None and attempt.phase != "undo":
                ran = await _probe(root, runner, payload)
            else:
                ran = _ABSENT
            if ran is _ABSENT and attempt.phase != "probe":
                function = kind.undo if attempt.phase == "undo" and kind.undo else kind.handler
                value = await runner.call(root, function, execution.intent, payload)
                ran = _returned(root, value)
        except BaseException as error:
            ran = error
        finally:
            if timer is not None:
                timer.cancel()
        stopped_by = attempt.stopped_by
        if (
            root.body is None
            and type(ran) is Outcome
            and not (execution.loaded or execution.broken or stopped_by)
        ):
            root.end = execution.end = "returned"  # It has made no durable call.
            execution.is_over, execution.intent = True, None
            if ran.verdict == "done" and not attempt.is_cancelled:
                attempt.outcome = ran
                if attempt.progress is not None:
                    await reporting.finish(execution, runner)
                return
        else:
            await _wind_down(root, runner, ran)
        if execution.wants_restart and not stopped_by and not execution.broken:
            paced.setdefault(root.path, set())  # So that it reads its history, whatever its fence.
            continue
        if execution.divergence and not stopped_by and not execution.broken:
            # An error of its own explains the cancellation, if it comes at a slow pace too.
            is_explained = bool(paced) and _is_plain_error(ran)
            failed_at_pace += _MOST_PACED_REPLAYS if is_explained else not _slow_down(execution)
            if failed_at_pace < _MOST_PACED_REPLAYS and not row.at_most_once:
                continue
            if is_explained and isinstance(ran, Exception) and failures.causes_of(ran, root):
                execution.divergence = None  # So that the calls behind it are tried again.
        attempt.outcome = await for_the_record(root, runner, _conclude(root, ran, stopped_by))
        if attempt.progress is not None:
            await reporting.finish(execution, runner)
        if rehearsal is None:
            _report(attempt)
        return


async def run_apart(engine: Engine, attempt: Attempt, runner: Runner) -> Outcome:
    """`run` an attempt that no scheduler has claimed, and wait for its outcome."""
    if runner.is_async:
        await asyncio.create_task(run(engine, attempt, runner))
        if (
            (task := asyncio.current_task())
            and task.cancelling()
            and attempt.outcome.verdict != "done"
        ):
            raise asyncio.CancelledError
    else:
        contextvars.copy_context().run(run_sync, run(engine, attempt, runner))
    if attempt.stops_caller is not None:
        raise attempt.stops_caller
    return attempt.outcome


def new_root(engine: Engine, attempt: Attempt, paced: dict[str, set[int]]) -> Scope:
    """Begin a run of an attempt's handler, and return the scope of its body."""
    row, outer, earlier = attempt.row, attempt.outer, attempt.execution
    execution = attempt.execution = Execution(
        engine, engine.owner, attempt, row, attempt.kind, paced
    )
    execution.progress_is_stored = row.attempt <= 1 and row.undo_attempt <= 1 and not row.crashes
    execution.has_permits = attempt.permit is not None or attempt.reserved != ()
    if earlier is not None:
        execution.due_by, execution.comparison = earlier.due_by, earlier.comparison
    elif attempt.kind.attempt_timeout:
        execution.due_by = time.monotonic() + attempt.kind.attempt_timeout
    if outer is not None:
        execution.depth = outer.depth + 1
        if outer.row.id == row.parent_id and not row.attended:
            execution.due_by = min(execution.due_by, outer.due_by)
        naming.last_named.set(None)
    path = "" if row.ending is None else paths.UNDO
    held = () if attempt.permit is None else (attempt.permit,)
    return Scope(execution, path, current.get(), this_task(), permits=held)


async def _begin_on_loop(execution: Execution, runner: Runner) -> asyncio.TimerHandle | None:
    """Read the history without blocking the loop, and set the timer of `attempt_timeout`."""
    loop_timers.watch(loop := asyncio.get_running_loop())
    if execution.rehearsal is None:
        execution.owner.heartbeat.watch_for_interrupts()
    if execution.has_past:
        await runner.read(execution.owner.database, execution.load)
    if execution.kind.state_read:
        await draft.read_ahead(execution, runner)
    if execution.due_by == math.inf:
        return None
    left, attempt = execution.due_by - time.monotonic(), execution.attempt
    return loop.call_later(left, attempt.stop, _timed_out(execution))


def _returned(root: Scope, value: Any) -> Outcome:
    execution = root.execution
    kind, is_undo = execution.kind, execution.row.ending is not None
    if root.is_unwound:
        return Outcome("deferred")
    if crash_points.watcher:
        what = "the undo of {!r}" if is_undo else "{!r}"
        crash_points.reached(f"after {what} ran, before it was settled", kind.name)
    try:
        return (
            Outcome("done")
            if is_undo
            else Outcome("done", *kind.results.encode(value, "its result"))
        )
    except InvalidInput as error:
        return Outcome("uncertain", f"its effect ran, but {error}", error)


def _unreadable(execution: Execution, error: Exception, scrub: Scrub) -> Outcome:
    row, execution.is_over, execution.intent = execution.row, True, None
    why = f"its payload cannot be read by this code: {scrub(describe(error))}"
    if execution.rehearsal is None:
        execution.owner.held[row.id, row.ending] = why
        log.warning("%s is left for other code: %s", row.label, execution.attempt.scrub(why))
    return Outcome("unreadable", why, error)


async def _probe(root: Scope, runner: Runner, payload: Any) -> Outcome:
    execution = root.execution
    row, probe = execution.row, execution.kind.probe
    assert probe is not None
    scope = Scope(execution, root.path, root.outer, root.task, permits=root.permits)
    scope.body = Body(scope, is_ordered=False)
    try:
        answer = await runner.call(scope, probe, execution.intent, payload)
    except Exception as error:
        outcome = Outcome("unproven", f"its probe could not tell: {describe(error)}", error)
    else:
        if answer is False:
            execution.state = None  # Only a probe that settles the row changes the state.
            return _ABSENT
        if answer is True or isinstance(answer, Happened):
            return _returned(scope, None if answer is True else answer.result)
        why = f"its probe returned {answer!r:.80}, not Happened(result) or False"
        outcome = Outcome("unproven", why)
    finally:
        root.is_unwound |= scope.is_unwound
        for failure in scope.body.failures:  # The next probe must ask afresh.
            failures.try_again(scope, failure)
    may_repeat = execution.attempt.phase == "effect" and not row.at_most_once
    return replace(outcome, verdict="error") if may_repeat else outcome


async def _wind_down(root: Scope, runner: Runner, ran: Outcome | BaseException) -> None:
    """Wait for what the handler has left in flight, so that no retry runs beside it."""
    execution, attempt, was_unwound = root.execution, root.execution.attempt, root.is_unwound
    execution.end = "raised" if was_unwound or isinstance(ran, BaseException) else "returned"
    is_own_doing = not (attempt.stopped_by or attempt.scheduler.is_being_cancelled())
    root.close(execution.end, is_judged=is_own_doing)
    while execution.in_flight or execution.stream:
        for task in {call.task for call in list(execution.in_flight)} if attempt.stopped_by else ():
            if not isinstance(task, int) and not task.cancelling():
                with contextlib.suppress(RuntimeError):  # Its loop has closed.
                    task.get_loop().call_soon_threadsafe(task.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await execution.until(runner, lambda: not execution.in_flight)
            await execution.flush_stream(runner)
            break
    execution.is_over, root.is_unwound = True, was_unwound
    if execution.end == "returned":  # After a failure, a task left running must still be refused.
        execution.intent = None


def _slow_down(execution: Execution) -> bool:
    """Have the next run keep the first run's pace in more of the history. False if it all does.

    At first that is only the part which one attempt recorded, as that attempt itself replayed the
    parts before it fast.
    """
    order = execution.divergence
    assert order is not None and order.out_of_step is not None
    paced = execution.paced.setdefault(order.path, set())
    more = ({order.out_of_step.fence} - paced) or (order.fences - paced)
    paced |= more
    return bool(more)


def _conclude(root: Scope, ran: Outcome | BaseException, stopped_by: Outcome | None) -> Outcome:
    """The outcome, given how the handler ended and what had happened to it by then."""
    execution, attempt = root.execution, root.execution.attempt
    is_cancellation = isinstance(ran, asyncio.CancelledError)
    if isinstance(ran, BaseException) and _is_meant_for_program(ran, attempt):
        attempt.stops_caller = ran
        is_repeated = isinstance(ran, SystemExit) and execution.row.error == describe(ran)
        stopped_by = None if is_repeated else Outcome("stopped", describe(ran))
    elif stopped_by is None and is_cancellation and attempt.scheduler.is_being_cancelled():
        stopped_by = Outcome("stopped", describe(ran))  # type: ignore[arg-type]
    if isinstance(ran, Outcome) and not (
        root.is_unwound or execution.broken or execution.divergence
    ):
        if stopped_by is INTERRUPTED and execution.may_be_stopped:
            attempt.is_cancelled = True
        outcome = ran
    elif stopped_by := stopped_by or execution.instead:
        failures.forget(root, None)
        # Stopped while it only waited, it has done nothing that a replay would repeat.
        only_waited = attempt.is_resting and stopped_by.verdict == "stopped"
        return Outcome("deferred") if only_waited and not execution.row.at_most_once else stopped_by
    elif execution.divergence and not execution.broken and not _is_plain_error(ran):
        return _diverged(execution)
    else:
        error = Exception("the handler returned as it was being unwound")
        outcome = outcome_of_error(root, ran if isinstance(ran, BaseException) else error)
    if attempt.is_cancelled and outcome.verdict != "uncertain" and not execution.broken:
        is_in_doubt = execution.row.at_most_once and outcome.verdict == "error"
        return outcome if is_in_doubt or outcome.verdict == "cancelled" else _CANCELLED
    return outcome


def _is_meant_for_program(error: BaseException, attempt: Attempt) -> bool:
    """Whether it is Ctrl-C, or may be from a signal's handler. Those run on the main thread.

    A `SystemExit` cannot be told from the handler's own. It is taken for a signal's if the program
    has a handler for one, but spends an attempt if the row has been stopped by the same before.
    """
    is_on_main = threading.current_thread() is threading.main_thread()
    if isinstance(error, KeyboardInterrupt):
        return is_on_main or attempt.scheduler.worker is None
    if not is_on_main or isinstance(error, Exception | asyncio.CancelledError | Suspended):
        return False
    numbers = filter(None, (getattr(signal, name, None) for name in _STOP_SIGNALS))
    handlers = [each for each in map(signal.getsignal, numbers) if callable(each)]
    # asyncio's own for Ctrl-C only cancels a task.
    modules = (getattr(getattr(each, "func", each), "__module__", None) or "" for each in handlers)
    return not isinstance(error, BaseExceptionGroup | GeneratorExit) and any(
        module.partition(".")[0] not in ("_signal", "signal", "asyncio") for module in modules
    )


def _is_plain_error(ran: Outcome | BaseException) -> bool:
    """Whether a handler that cancelled a recorded call did so because its own code failed."""
    if isinstance(ran, Outcome) or outcome_of(ran).verdict != "error":
        return False
    members = [each for leaf in leaves(ran) for each in (leaf, leaf.__context__) if each]
    return all(isinstance(e, Exception) and not isinstance(e, TimeoutError) for e in members)


def _diverged(execution: Execution) -> Outcome:
    order = execution.divergence
    assert order is not None and order.out_of_step is not None
    name = order.out_of_step.name.removesuffix(paths.CHILD)
    why = (
        f"its replay cancels the call {name!r}, which finished the first time, so nothing new "
        "was started. If a timeout around that call was shortened, deploy the earlier code again, "
        "and retry the intent; otherwise fork it or cancel it"
    )
    return Outcome("diverged", why)


def outcome_of_error(root: Scope, error: BaseException) -> Outcome:
    """What an error means, given what the attempt's durable calls had come to."""
    execution = root.execution
    for each in execution.broken, *leaves(error):
        if isinstance(each, Unreadable):
            return Outcome("unreadable", str(each), each)
    if execution.broken is not None:
        is_vague = not isinstance(error, JournalError) or outcome_of(error).verdict != "error"
        return outcome_of(execution.broken if is_vague else error)
    if execution.divergence is not None:
        return outcome_of(error)
    if root.is_unwound and not failures.causes_of(error, root):
        if execution.blocked or time.monotonic() <= execution.due_by:
            return Outcome("deferred", blocked=execution.blocked)
        failures.forget(root, None)
        return _timed_out(execution)
    outcome = outcome_of(error)
    endings = {each.ending for each in failures.causes_of(error, root)}
    if outcome.verdict == "deferred" and root.body is not None:
        # What may run only once does not run again because the handler asks to come back.
        root.body.failures = [each for each in root.body.failures if each.ending != "uncertain"]
    was_only_replayed = failures.forget(root, error).was_only_replayed
    if isinstance(defer := outcome.value, Defer) and (defer.limit or defer.why):
        outcome.announces_deferral = not (root.body and defer in root.body.announced)
    # Such a step's doubt is the row's own, so resolving the child must not let the row go on.
    is_childs = isinstance(outcome.value, Uncertain) and outcome.value.intent_id is not None
    if outcome.verdict != "error" and not (is_childs and "uncertain" in endings):
        return outcome
    if "uncertain" in endings:
        why = f"a step that may run only once failed, and may have happened ({outcome.text})"
        return Outcome("uncertain", why, error)
    if "failed" in endings:
        return Outcome("failed", f"a step gave up; last error: {outcome.text}", error)
    if was_only_replayed:
        return Outcome("deferred")  # Nothing was tried: the error was an earlier attempt's.
    may_be_final = not (
        execution.row.at_most_once or execution.row.attended or execution.row.ending
    )
    if may_be_final and not execution.kind.retry.allows(error):
        return Outcome("failed", f"retry_if ruled out a retry: {outcome.text}", error)
    if execution.kept_errors and execution.row.on_last_attempt:
        outcome.text += (
            f" (the error of {execution.kept_errors[0]!r} was caught, so it was replayed and not "
            "tried again; to retry such calls, raise their errors in an ExceptionGroup or as a "
            "cause, with `from`)"
        )
    return outcome


def _timed_out(execution: Execution) -> Outcome:
    outer = execution.attempt.outer
    if outer is not None and execution.due_by == outer.due_by:
        return Outcome("deferred", timed_out=True)
    error = TimeoutError(f"the attempt took more than {execution.kind.attempt_timeout:g} s")
    return Outcome("error", describe(error), error, timed_out=True)


async def for_the_record(root: Scope, runner: Runner, outcome: Outcome) -> Outcome:
    """Add the records that are unsaved, and the traceback. Hide what is redacted."""
    execution = root.execution
    outcome, history = replace(outcome), execution.loaded
    if history is not None and outcome.verdict == "diverged":
        outcome.records = history.notes_for_hold()
    elif history is not None and execution.divergence is None:
        outcome.records = tuple(e for n, e in history.unsaved.items() if n not in history.staged)
        outcome.made_progress = execution.made_progress and not execution.progress_is_stored
    if outcome.verdict == "done":
        outcome.state = execution.state if execution.state and execution.state.changes else None
        return outcome
    is_fault = outcome.verdict in ("error", "failed", "uncertain", "unproven")
    scrub = await redactor.scrub_for(execution.attempt, runner) if is_fault or outcome.text else str
    if is_fault and isinstance(outcome.value, BaseException):
        outcome.trace = tracebacks.capture(outcome.value, scrub)
    if isinstance(outcome.value, BaseException):
        outcome.text = credentials.scrubber(outcome.value)(outcome.text)
    outcome.text = scrub(outcome.text)
    if outcome.verdict == "diverged" and execution.row.ending is not None:
        reason = (execution.row.error or "").partition(UNDO_HELD)[0]
        outcome.text = f"{reason[:_MOST_REASON_CHARS]}{UNDO_HELD}{outcome.text}"
    return outcome


def _report(attempt: Attempt) -> None:
    row, outcome = attempt.row, attempt.outcome
    if outcome.verdict in ("diverged", "unreadable"):
        attempt.execution.owner.held[row.id, row.ending] = outcome.text
        log.warning("%s is held: %s", row.label, attempt.scrub(outcome.text))
    if outcome.trace is not None and outcome.verdict in ("error", "failed") and not row.attended:
        failed = "%s failed on attempt %d", row.label, row.undo_attempt or row.attempt
        if attempt.scrub is not str:
            log.warning(f"{failed[0]}\n%s", *failed[1:], attempt.scrub(outcome.trace.text))
        else:
            log.warning(*failed, exc_info=outcome.value)
