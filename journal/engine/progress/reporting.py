"""The handler's part: `intent.replaying`, `intent.set_status` and `intent.log`."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Callable, Mapping
from typing import Any

from journal.engine.progress.publishing import (
    logger,
    progress_of,
    publish,
    release_lines,
)
from journal.engine.progress.secrets import may_hold_secrets
from journal.engine.replay.execution import Execution, Scope
from journal.engine.runners import BLOCKING, Runner, run_sync
from journal.model import credentials, paths, tracebacks
from journal.model.codec import Codec
from journal.model.text import MAX_ERROR_CHARS, describe, storable
from journal.store import threads

MOST_STATUS_BYTES = 32 * 1024

_hide_credentials = credentials.scrubber(Exception())


def is_replaying(scope: Scope) -> bool:
    """Whether the code in `scope` comes before a recorded event, and so has run before."""
    execution, home = scope.execution, scope.home or scope
    if execution.rehearsal is not None:
        return True
    if home.end or not (execution.loaded or execution.has_past):
        return False
    history = execution.history
    with execution.lock:
        if home.body is None:  # Opening it here would change how the body's end is judged.
            return any(each.began for each in history.bodies.get(home.path, {}).values())
        return home.body.order is not None and home.body.order.is_replaying


def set_status(scope: Scope, value: Any) -> None:
    if isinstance(value, str):
        value = storable(value)
    text, _ = Codec.by_example(value, MOST_STATUS_BYTES).encode(value, "the status")
    execution = scope.execution
    if not (execution.is_over or is_replaying(scope)):
        progress_of(execution).set_status(text)
        execution.owner.heartbeat.publish_soon(publish)


async def finish(execution: Execution, runner: Runner) -> None:
    """The attempt has its outcome. Have the settlement store the rest of its progress."""
    attempt = execution.attempt
    attempt.outcome.progress = attempt.progress
    with contextlib.suppress(asyncio.CancelledError):  # The outcome is in hand, and must be stored.
        await release_lines(execution, runner)


class IntentLog(logging.LoggerAdapter[logging.Logger]):
    """Keeps lines with the intent, and passes them on to the logger `journal.intent`."""

    def __init__(self, here: Callable[[], Scope]) -> None:
        super().__init__(logger)
        self._here = here

    def isEnabledFor(self, level: int) -> bool:
        """From `INFO` up, a line is kept however logging is configured."""
        is_wanted = level >= logging.INFO or logger.isEnabledFor(level)
        return is_wanted and not is_replaying(self._here())

    def log(
        self,
        level: int,
        msg: object,
        *args: object,
        exc_info: Any = None,
        stack_info: bool = False,
        stacklevel: int = 1,
        extra: Mapping[str, object] | None = None,
        **_: object,
    ) -> None:
        if not self.isEnabledFor(level):
            return
        scope, error = self._here(), _error_in(exc_info)
        execution, row = scope.execution, scope.execution.row
        hide = _hide_credentials if error is None else credentials.scrubber(error)
        text = hide(_formatted(msg, args))
        trace = None if error is None else tracebacks.capture(error).text.rstrip()
        attempt = row.attempt if row.ending is None else row.undo_attempt
        step = None if scope.path in ("", paths.UNDO) else scope.path
        if not execution.is_over:
            name = storable(logging.getLevelName(level))
            progress_of(execution).add_line(attempt, name, step, _kept(text, trace))
        if logger.isEnabledFor(level):
            path, line, function, stack = logger.findCaller(stack_info, stacklevel + 1)
            fields = {**(extra or {}), "intent_id": row.id, "intent_kind": row.kind}
            fields |= {"intent_attempt": attempt, "intent_step": step}
            record = logger.makeRecord(
                logger.name, level, path, line, text, (), None, function, fields, stack
            )
            record.exc_text = trace
            _pass_on(execution, record, error)
        if not execution.is_over:
            execution.owner.heartbeat.publish_soon(publish)


def _error_in(exc_info: Any) -> BaseException | None:
    if isinstance(exc_info, BaseException):
        return exc_info
    error: BaseException | None = exc_info[1] if isinstance(exc_info, tuple) else sys.exception()
    return error if exc_info else None


def _formatted(msg: object, args: tuple[object, ...]) -> str:
    """As in `logging`, a message that does not fit its arguments is no error of the caller's."""
    is_by_name = len(args) == 1 and isinstance(args[0], Mapping) and args[0]
    try:
        return str(msg) % (args[0] if is_by_name else args) if args else str(msg)
    except Exception as error:
        template = msg if type(msg) is str else type(msg).__name__
        return f"{template} (it could not be formatted: {describe(error)})"


def _kept(text: str, trace: str | None) -> str:
    """Of a long traceback the end is kept, which names the error."""
    if trace is not None:
        text = text[: MAX_ERROR_CHARS // 2]
        text += "\n" + trace[len(text) + 1 - MAX_ERROR_CHARS :]
    return storable(text)


def _pass_on(execution: Execution, record: logging.LogRecord, error: BaseException | None) -> None:
    held_back = progress_of(execution).held_back
    if held_back or may_hold_secrets(execution):
        held_back.append(record)
        if execution.is_over:  # A thread has outlasted its handler.
            with contextlib.suppress(RuntimeError):
                threads.for_reads.start(lambda: run_sync(release_lines(execution, BLOCKING)))
        return
    record.msg = f"intent {execution.row.id}: {record.msg}"
    if error is not None:
        record.exc_info = type(error), error, error.__traceback__
    logger.handle(record)
