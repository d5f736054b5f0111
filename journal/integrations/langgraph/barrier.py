"""Waiting until the checkpoints that a task was made from are on disk.

LangGraph derives a task's id from its checkpoint's, which is random, and by default starts the
task while that checkpoint is still being written. After a crash in between, the same work would
come back under another id, and find none of its steps.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from langchain_core.runnables import RunnableConfig

from journal import StorageError
from journal.integrations.langgraph import private
from journal.integrations.langgraph.storage import Storage
from journal.model.text import describe
from journal.store.database import Tx
from journal.store.queries import checkpoints
from journal.store.queries.checkpoints import Address

_TIMEOUT_S = 120

# A subgraph compiled with `checkpointer=False` hands its tasks the parent's checkpointer all the
# same. Only a subgraph that saves asks for its checkpoint first, in the context that they inherit.
_saving: ContextVar[frozenset[str]] = ContextVar("saving", default=frozenset({""}))


class CheckpointBarrier:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._changed = threading.Condition()
        self._count = 0
        self._failures: dict[str, str] = {}
        """By thread. After one, LangGraph writes no further checkpoint in that run."""

    def expect(self, config: RunnableConfig) -> None:
        """Note that a graph may be about to run from the checkpoint that `config` names."""
        given = config.get("configurable", {})
        if not given.get("checkpoint_ns"):
            self._failures.pop(str(given.get("thread_id")), None)
        elif private.checkpointer(config):
            _saving.set(_saving.get() | {given["checkpoint_ns"]})

    def are_expected(self, by_namespace: Mapping[str, str]) -> bool:
        return by_namespace.keys() <= _saving.get()

    @contextlib.contextmanager
    def writing(self, address: Address) -> Iterator[None]:
        """Wrap each write of the saver in this: it wakes `wait`, and tells it of a failure."""
        try:
            yield
        except Exception as error:
            self._failures[address.thread_id] = describe(error)
            raise
        finally:
            with self._changed:
                self._count += 1
                self._changed.notify_all()

    def wait(self, thread_id: str, by_namespace: Mapping[str, str]) -> list[str | None]:
        """Block until these checkpoints are stored, and return the id of each one's newest child.

        A checkpoint has a child only if an earlier run went past it.
        """
        storage = self._storage
        addresses = [Address(storage.domain, thread_id, *each) for each in by_namespace.items()]

        def children(tx: Tx) -> list[str | None] | None:
            are_stored = all(checkpoints.exists(tx, each) for each in addresses)
            return [checkpoints.child(tx, each) for each in addresses] if are_stored else None

        while True:
            seen = self._count
            if (found := storage.read(children)) is not None:
                return found
            with self._changed:
                why = self._failures.get(thread_id)
                if not why and self._count == seen and not self._changed.wait(_TIMEOUT_S):
                    why = f"nothing was written for {_TIMEOUT_S} seconds"
            if why:
                raise StorageError(f"the node did not start, as its checkpoint is not saved: {why}")
