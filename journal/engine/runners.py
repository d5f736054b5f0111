"""The two ways to wait: by blocking a thread, or on an event loop.

The engine is written once, as coroutines that wait only through a `Runner`. Under `BLOCKING`
none of them ever suspends, so `run_sync` runs one to its end with no event loop.
"""

import abc
import asyncio
import contextlib
import contextvars
import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar

from journal.engine import django_connections, loops
from journal.engine.context import Task, current, this_task
from journal.engine.kind import is_async
from journal.engine.wakers import Mailbox, TaskWaker, ThreadWaker, Waker
from journal.store import threads
from journal.store.database import Database, Tx

T = TypeVar("T")
P = ParamSpec("P")


class Entered(Protocol):
    """What a runner needs of a `Scope`."""

    task: Task


class Runner(abc.ABC):
    is_async: bool
    waker: type[Waker]

    @abc.abstractmethod
    async def write(
        self,
        database: Database,
        work: Callable[[Tx], T],
        what: str,
        flush: bool = True,
        *,
        on_commit: Callable[[T], object] | None = None,
    ) -> T:
        """Commit `work`. If the caller is cancelled, the transaction has ended or never will.

        With `on_commit`, the write is not withdrawn for a cancelled caller, and that function
        gets the value which the caller will not.
        """

    @abc.abstractmethod
    async def read(self, database: Database, work: Callable[[Tx], T]) -> T:
        """Call `work` on one snapshot."""

    @abc.abstractmethod
    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that blocks. A cancelled caller leaves it to finish by itself."""

    @abc.abstractmethod
    async def call(
        self,
        scope: Entered,
        function: Callable[..., Any],
        *args: Any,
        on_late: Callable[[Any], object] | None = None,
    ) -> Any:
        """Call users' code, plain or async. It has really stopped when this returns or raises.

        It runs in `scope`, whose `task` is changed if it goes on in another task or thread.
        `on_late` gets what a thread returned after its caller was cancelled.
        """


class _Blocking(Runner):
    is_async, waker = False, ThreadWaker

    async def write(
        self,
        database: Database,
        work: Callable[[Tx], T],
        what: str,
        flush: bool = True,
        *,
        on_commit: Callable[[T], object] | None = None,
    ) -> T:
        return database.write(work, what, flush)

    async def read(self, database: Database, work: Callable[[Tx], T]) -> T:
        return database.read(work)

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def call(
        self,
        scope: Entered,
        function: Callable[..., Any],
        *args: Any,
        on_late: Callable[[Any], object] | None = None,
    ) -> Any:
        before = current.get()
        current.set(scope)
        try:
            value = function(*args)
            if type(value) in _NEVER_AWAITABLE or not inspect.isawaitable(value):
                return value
            return loops.block_on(_awaited(scope, value))
        finally:
            current.set(before)


_NEVER_AWAITABLE = frozenset({type(None), bool, int, float, str, list, dict})


async def _awaited(scope: Entered, awaitable: Awaitable[T]) -> T:
    scope.task = this_task()
    return await awaitable


def entering(scope: Entered, function: Callable[..., T], *args: Any) -> T:
    """Call `function` on a thread of the library's, as the body of `scope`."""
    scope.task = this_task()
    current.set(scope)
    if django_connections.MODULE not in sys.modules:
        return function(*args)
    django_connections.recycle()
    try:
        return function(*args)
    finally:
        django_connections.recycle()


class _Asyncio(Runner):
    is_async, waker = True, TaskWaker

    async def write(
        self,
        database: Database,
        work: Callable[[Tx], T],
        what: str,
        flush: bool = True,
        *,
        on_commit: Callable[[T], object] | None = None,
    ) -> T:
        mailbox = Mailbox.of_running_loop()
        # Two, since a cancellation spoils the one that is awaited.
        ended, spare = mailbox.loop.create_future(), mailbox.loop.create_future()
        done = functools.partial(mailbox.post, ended, spare)
        pending = database.start_write(work, what, flush, done)
        try:
            await ended
        except asyncio.CancelledError:
            if on_commit is not None or not pending.cancel():
                await despite_cancellation(spare)
            if on_commit is not None:
                with contextlib.suppress(Exception):
                    on_commit(pending.result())
            raise
        value: T = pending.result()
        return value

    async def read(self, database: Database, work: Callable[[Tx], T]) -> T:
        return await start_in_thread(database.read, work, pool=threads.for_reads)

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        return await start_in_thread(function, *args)

    async def call(
        self,
        scope: Entered,
        function: Callable[..., Any],
        *args: Any,
        on_late: Callable[[Any], object] | None = None,
    ) -> Any:
        if is_async(function):
            value = None
        else:
            running = start_in_thread(entering, scope, function, *args)
            try:
                value = await asyncio.shield(running)
            except asyncio.CancelledError:
                await despite_cancellation(running)
                if running.exception() is None:
                    if inspect.iscoroutine(late := running.result()):
                        late.close()
                    elif on_late is not None and not inspect.isawaitable(late):
                        on_late(late)
                raise
            if not inspect.isawaitable(value):
                return value
        before, scope.task = current.get(), this_task()
        current.set(scope)
        try:
            return await (function(*args) if value is None else value)
        finally:
            current.set(before)


BLOCKING: Runner = _Blocking()
ASYNCIO: Runner = _Asyncio()


def ignore(_: object) -> None:
    """An `on_commit` for a write that must not be withdrawn, and whose value no one needs."""


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run an engine coroutine that was given the `BLOCKING` runner."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    raise AssertionError("a coroutine suspended under the blocking runner")


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """The asyncio twin of a blocking call. It runs to its end even if its caller is cancelled."""
    return await ASYNCIO.offload(functools.partial(function, *args, **kwargs))


async def despite_cancellation(*futures: asyncio.Future[Any]) -> None:
    """Wait for futures to end, however often this task is cancelled meanwhile."""
    while not all(future.done() for future in futures):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait(futures)


def start_in_thread(
    function: Callable[..., T], *args: Any, pool: threads.Threads = threads.for_calls
) -> asyncio.Future[T]:
    """Cancelling the future leaves the call to finish by itself."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    future: asyncio.Future[T] = loop.create_future()

    def deliver(value: T, error: BaseException | None) -> None:
        if future.done():
            return
        if error is None:
            future.set_result(value)
        else:
            future.set_exception(error)
            future.exception()  # Its caller may have left; that is not worth a warning.

    def run() -> None:
        value: Any = None
        error: BaseException | None = None
        try:
            value = context.run(function, *args)
        except StopIteration as stop:  # A future cannot carry this one.
            error = RuntimeError("StopIteration was raised")
            error.__cause__ = stop
        except BaseException as raised:
            error = raised
        with contextlib.suppress(RuntimeError):  # The loop has closed: no one is waiting.
            loop.call_soon_threadsafe(deliver, value, error)

    pool.start(run)
    return future
