"""A plain function under a step's timeout.

A thread cannot be interrupted. One that overruns stays in flight, so that nothing is tried again
beside it, and its row shows as stuck until it returns.
"""

import asyncio
import contextlib
import contextvars
import inspect
import time
from collections.abc import Callable
from typing import Any

from journal.engine.replay import permits
from journal.engine.replay.execution import Call, Scope
from journal.engine.runners import BLOCKING, entering, ignore, run_sync
from journal.model.errors import JournalError
from journal.store import threads
from journal.store.database import Tx
from journal.store.queries import intents


class StepThread:
    def __init__(self, call: Call, scope: Scope, function: Callable[[], Any]) -> None:
        self._call, self._scope, self._execution = call, scope, scope.execution
        self._ended: tuple[Any, BaseException | None] | None = None
        self.is_overdue = False
        """The step has stopped waiting for it. The thread then releases the step's permit."""
        context = contextvars.copy_context()
        with self._execution.lock:
            threads.for_calls.start(lambda: context.run(self._work, function))
            call.holds += 1

    def _work(self, function: Callable[[], Any]) -> None:
        execution, ended = self._execution, self._ended
        try:
            ended = entering(self._scope, function), None
        except BaseException as error:
            ended = None, error
        with execution.lock:
            self._ended = ended
        if self.is_overdue:
            with contextlib.suppress(JournalError):
                execution.owner.database.write(self._show, "the end of an overdue step")
            run_sync(permits.end_try(self._scope, BLOCKING))
        self._call.leave()

    def _show(self, tx: Tx) -> None:
        row = self._execution.row
        intents.set_timeout(tx, row, row.timeout_at if self._ended else tx.now)

    async def ends_by(self, give_up_at: float) -> bool:
        """A cancelled caller waits as long, so that what the function returns is not lost."""
        execution, runner, cancellation = self._execution, self._call.runner, None
        while not self._ended and (left := give_up_at - time.monotonic()) > 0:
            try:
                await execution.until(runner, lambda: self._ended, left)
            except asyncio.CancelledError as error:
                cancellation = error
        with execution.lock:
            self.is_overdue = not self._ended
        if self.is_overdue:
            database = execution.owner.database
            await runner.write(database, self._show, "an overdue step", on_commit=ignore)
        if cancellation is not None:
            raise cancellation
        return not self.is_overdue

    @property
    def has_value(self) -> bool:
        value, error = self._ended or (None, TimeoutError())
        return error is None and not inspect.isawaitable(value) and not self._scope.is_unwound

    def result(self) -> Any:
        assert self._ended is not None
        value, error = self._ended
        if error is not None:
            raise error
        return value
