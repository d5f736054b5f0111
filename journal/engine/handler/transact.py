"""A step whose writes to the journal's database commit together with its record."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from journal.engine.handler.steps import StepRun
from journal.engine.kind import is_async
from journal.engine.replay import recording, strands
from journal.engine.replay.execution import Scope
from journal.model import crash_points
from journal.model.endings import Superseded
from journal.model.errors import InvalidInput, StorageError, Unsettled
from journal.model.replay import Entry
from journal.store import transact
from journal.store.database import Tx


class TransactRun(StepRun):
    def bind(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[..., Any]:
        if is_async(function):
            raise InvalidInput("transact takes a plain function; atransact runs it in a thread")
        if self.step.timeout is not None or self.step.at_most_once:
            raise InvalidInput(
                "transact commits exactly once, and takes no timeout or at_most_once"
            )
        return lambda connection: function(connection, *args, **kwargs)

    async def perform(self, scope: Scope, entry: Entry) -> Any:
        await self.execution.flush(self.runner)
        return await self.runner.call(
            self._transact, scope, entry, on_start=scope.adopt_strand, on_late=self.keep_late
        )

    def _transact(self, scope: Scope, entry: Entry) -> Any:
        execution, results = self.execution, []
        writing = recording.Writing(self.call)

        def work(connection: sa.Connection, tx: Tx) -> None:
            writing.begin(tx)
            scope.in_transaction = strands.this()
            text, value = self.codec.encode(self.function(connection), "a transaction's result")
            crash_points.reached("after step {!r} ran, before it was recorded", self.step.name)
            results.append(value)
            writing.save(tx, entry, state="done", result=text, error=None)

        try:
            transact.transact(self.engine.database, work, f"step {self.step.name!r}")
        except (StorageError, Unsettled, Superseded) as error:
            execution.broken = error
            raise
        writing.committed()
        self.engine.signal.fire()
        return results[0]

    async def finish(self, entry: Entry, value: Any) -> Any:
        return value
