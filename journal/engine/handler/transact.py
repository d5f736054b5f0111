"""A step whose writes to the journal's database commit together with its record."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from journal.engine.context import this_task
from journal.engine.handler.steps import Try
from journal.engine.kind import is_async
from journal.engine.replay.execution import Scope
from journal.engine.replay.recording import Write
from journal.model import crash_points
from journal.model.endings import Superseded
from journal.model.errors import InvalidInput, StorageError, Unsettled
from journal.model.step import Step
from journal.store import transact
from journal.store.database import WORK, Tx


class TransactTry(Try):
    @staticmethod
    def bind(
        step: Step, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[..., Any]:
        if is_async(function):
            raise InvalidInput("transact takes a plain function; atransact runs it in a thread")
        if step.timeout is not None or step.at_most_once:
            raise InvalidInput(
                "transact commits exactly once, and takes no timeout or at_most_once"
            )
        return lambda connection: function(connection, *args, **kwargs)

    async def perform(self, scope: Scope) -> Any:
        await self.call.execution.flush_stream(self.call.runner)
        return await self.call.runner.call(scope, self._transact, scope)

    def _transact(self, scope: Scope) -> Any:
        call, execution = self.call, self.call.execution
        write, results = Write(call, execution, None, call.began), []

        def work(connection: sa.Connection, tx: Tx) -> None:
            scope.in_transaction = this_task()
            text, value = self.codec.encode(self.function(connection), "a transaction's result")
            crash_points.reached("after step {!r} ran, before it was recorded", self.name)
            results.append((value, tx.topics))
            write.begin(tx)  # Only now: it locks the row, which would hold up the other calls.
            call.stage_result(tx, write, text)

        try:
            transact.transact(execution.owner.database, work, f"step {self.name!r}")
        except BaseException as error:
            write.failed(error)
            if isinstance(error, StorageError | Unsettled | Superseded):
                execution.broken = error
            raise
        write.committed()
        [(value, topics)] = results
        execution.owner.notifier.wake([*topics, WORK])
        return value
