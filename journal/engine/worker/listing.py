"""A worker's entry in the journal, which tells operators what it can run."""

import contextlib

from journal.engine.core import Engine
from journal.model.errors import JournalError, StorageError
from journal.store.database import Tx
from journal.store.queries import redactions, workers


class Listing:
    def __init__(self, engine: Engine, concurrency: int) -> None:
        self._engine, self._concurrency = engine, concurrency
        self._id: int | None = None
        self._listed: list[workers.Handler] = []

    def update(self) -> None:
        """Write it, unless nothing has changed. If that fails, the next update tries again."""
        engine, kinds = self._engine, list(self._engine.kinds.values())
        known = [
            workers.Handler(each.name, each.version, bool(each.upgrade), each.limit)
            for each in kinds
        ]

        def write(tx: Tx) -> int:
            for kind in (each for each in kinds if each.redact):
                redactions.add(tx, engine.domain, kind.name, kind.redact)
            if self._id is None:
                return workers.enlist(tx, engine.domain, engine.owner.id, self._concurrency, known)
            workers.set_handlers(tx, self._id, known)
            return self._id

        if known != self._listed:
            with contextlib.suppress(StorageError):
                self._id = engine.database.write(write, "the list of a worker's handlers")
                self._listed = known

    def withdraw(self) -> None:
        """A close ends the owner, and so needs none of this."""
        if (worker_id := self._id) is not None and not self._engine.owner.closing:
            with contextlib.suppress(JournalError):
                self._engine.database.write(
                    lambda tx: workers.retire(tx, worker_id), "a worker's end"
                )
