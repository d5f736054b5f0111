"""The adapter's way into a journal's database, and all that it uses of the engine."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from journal import Intent, Journal
from journal.engine.context import scopes
from journal.engine.replay.execution import Scope, current
from journal.engine.runners import ASYNCIO, in_thread
from journal.integrations.calls import setting
from journal.model import paths
from journal.model.codec.large import as_json
from journal.model.errors import Unreadable
from journal.model.history import CallRecord
from journal.store.database import Tx
from journal.store.operator import inspection

T = TypeVar("T")
Work = Callable[[Tx], object]

_LINGER_S = 0.002

__all__ = ["Storage", "deferrals", "in_thread", "innermost_step", "intents_around", "result_of"]


def innermost_step() -> object:
    """The step or the handler that the calling code is in, whatever scopes lie between."""
    scope = current.get()
    return scope and (scope.home or scope)


def intents_around() -> set[int]:
    """The intent that the calling code is in, and those in this process that wait for it."""
    return {scope.execution.row.id for scope in scopes()}


def own_records() -> dict[str, CallRecord]:
    """The calls of the intent that the calling code is in, by their paths."""
    scope = current.get()
    assert scope is not None
    return scope.execution.history.records


def result_of(name: str) -> str:
    """The JSON that a step of the current scope has recorded, or "" if it has not."""
    scope = current.get()
    assert scope is not None
    history, path = scope.execution.history, paths.join(scope.path, name)
    record = history.records.get(path) or next((e for e in history.old if e.name == path), None)
    return as_json(record.result) if record else ""


def deferrals(intent: Intent) -> list[str]:
    """The reasons of the intent's latest deferrals."""
    events, _ = Storage(intent.journal).read(lambda tx: inspection.timeline(tx, intent.id, 200))
    return [each[-1] or "" for each in events if "deferred" in each]


def here() -> Scope | None:
    return current.get()


def inside(step: Scope | None) -> contextlib.AbstractContextManager[None]:
    """A node runs inside the step that mirrors it, so that its wait for a budget parks that."""
    return contextlib.nullcontext() if step is None else setting(current, step)


@contextlib.contextmanager
def _holding_if_unreadable() -> Iterator[None]:
    """A handler that catches the error must not go on as if the graph had failed."""
    try:
        yield
    except Unreadable as error:
        if (scope := current.get()) is not None:
            scope.execution.note_if_unreadable(error)
        raise


class Storage:
    """Writes are flushed, and share their flushes with the journal's other writers."""

    def __init__(self, journal: Journal) -> None:
        self._engine = journal._engine
        self._waiting: deque[tuple[Work, Future[bool]]] = deque()

    @property
    def domain(self) -> str:
        return self._engine.domain

    def read(self, work: Callable[[Tx], T]) -> T:
        with _holding_if_unreadable():
            return self._engine.read(work)

    async def aread(self, work: Callable[[Tx], T]) -> T:
        with _holding_if_unreadable():
            return await in_thread(self._engine.read, work)

    def write(self, work: Work, what: str) -> None:
        waiting = self._take_waiting()

        def all_work(tx: Tx) -> None:
            for each, _ in waiting:
                each(tx)
            work(tx)

        engine, is_stored = self._engine, False
        try:
            with engine.admit():  # Not `engine.write`, which would wake workers for nothing.
                if not engine.owner.id:
                    engine.start()
                engine.database.write(all_work, what)
            is_stored = True
        finally:
            for _, done in waiting:
                done.set_result(is_stored)

    def write_with_next(self, work: Work, what: str) -> None:
        """`write`, in the transaction of another thread's if one comes at once. May be done twice.

        LangGraph saves a task's writes in the background, and the next checkpoint a moment later.
        Two threads would flush one after the other, where two coroutines share a flush anyway.
        """
        done = Future[bool]()
        self._waiting.append((work, done))
        with contextlib.suppress(TimeoutError):
            done.result(_LINGER_S)
        if done.cancel() or not done.result():
            self.write(work, what)

    def _take_waiting(self) -> list[tuple[Work, Future[bool]]]:
        taken = []
        with contextlib.suppress(IndexError):
            while True:
                work, done = self._waiting.popleft()
                if done.set_running_or_notify_cancel():
                    taken.append((work, done))
        return taken

    async def awrite(self, work: Work, what: str) -> None:
        engine = self._engine
        with engine.admit():
            if not engine.owner.id:
                await in_thread(engine.start)
            await ASYNCIO.write(engine.database, work, what)
