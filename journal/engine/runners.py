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
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

from journal.engine.kind import is_async
from journal.engine.owner.calls import Signal
from journal.engine.wakeups import Mailbox, Wakeup
from journal.store import threads
from journal.store.database import Database, Tx

T = TypeVar("T")
P = ParamSpec("P")
Hook = Callable[..., object]


def _ignore(*_: object) -> None:
    pass


def _started(on_start: Hook, function: Callable[..., T], *args: Any) -> T:
    on_start()
    return function(*args)


async def _awaited(on_start: Hook, awaitable: Awaitable[T]) -> T:
    on_start()
    return await awaitable


class Runner(abc.ABC):
    is_async: bool

    @abc.abstractmethod
    async def write(
        self,
        database: Database,
        work: Callable[[Tx], T],
        what: str,
        flush: bool = True,
        if_abandoned: Callable[[T], None] | None = None,
        *,
        firm: bool = False,
    ) -> T:
        """If the caller is cancelled, the transaction has ended or will never commit.

        If it did commit, `if_abandoned` gets the value that the caller will not. A `firm` write
        is not withdrawn.
        """

    @abc.abstractmethod
    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that blocks. A cancelled caller leaves it to finish by itself."""

    @abc.abstractmethod
    async def call(
        self,
        function: Callable[..., Any],
        *args: Any,
        on_start: Hook = _ignore,
        on_late: Hook = _ignore,
    ) -> Any:
        """Call users' code, plain or async. It has really stopped when this returns or raises.

        `on_start` is called in the task or thread where the code goes on. `on_late` gets what a
        thread returned after its caller was cancelled.
        """

    @abc.abstractmethod
    async def pause(self, signal: Signal, seen: int, seconds: float) -> None:
        """Wait for `seconds`, or until the signal's count has moved on from `seen`."""

    @abc.abstractmethod
    async def read(self, database: Database, work: Callable[[Tx], T]) -> T:
        """Call `work` on one snapshot."""


class _Blocking(Runner):
    is_async = False

    async def write(
        self,
        database: Database,
        work: Callable[[Tx], T],
        what: str,
        flush: bool = True,
        if_abandoned: Callable[[T], None] | None = None,
        *,
        firm: bool = False,
    ) -> T:
        return database.write(work, what, flush)

    async def read(self, database: Database, work: Callable[[Tx], T]) -> T:
        return database.read(work)

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        return function(*args)

    async def call(
        self,
        function: Callable[..., Any],
        *args: Any,
        on_start: Hook = _ignore,
        on_late: Hook = _ignore,
    ) -> Any:
        value = _started(on_start, function, *args)
        if value is None or not inspect.isawaitable(value):
            return value
        return on_new_loop(_awaited(on_start, value))

    async def pause(self, signal: Signal, seen: int, seconds: float) -> None:
        changed = threading.Event()
        signal.listeners.add(changed.set)
        try:
            if signal.count == seen:
                changed.wait(seconds)
        finally:
            signal.listeners.discard(changed.set)


class _Asyncio(Runner):
    is_async = True

    async def write(
        self,
        database: Database,
        work: Callable[[Tx], T],
        what: str,
        flush: bool = True,
        if_abandoned: Callable[[T], None] | None = None,
        *,
        firm: bool = False,
    ) -> T:
        ended, mailbox = Wakeup(), Mailbox.of_running_loop()
        pending = database.start_write(work, what, flush, functools.partial(mailbox.post, ended))
        try:
            await ended.future
        except asyncio.CancelledError:
            if firm or not pending.cancel():
                await despite_cancellation(ended.again())
                if if_abandoned is not None:
                    with contextlib.suppress(Exception):
                        if_abandoned(pending.result())
            raise
        value: T = pending.result()
        return value

    async def read(self, database: Database, work: Callable[[Tx], T]) -> T:
        return await start_in_thread(database.read, work, pool=threads.for_reads)

    async def offload(self, function: Callable[..., T], *args: Any) -> T:
        return await start_in_thread(function, *args)

    async def call(
        self,
        function: Callable[..., Any],
        *args: Any,
        on_start: Hook = _ignore,
        on_late: Hook = _ignore,
    ) -> Any:
        if is_async(function):
            return await _started(on_start, function, *args)
        running = start_in_thread(_started, on_start, function, *args)
        try:
            value = await asyncio.shield(running)
        except asyncio.CancelledError:
            await despite_cancellation(running)
            if running.exception() is None:
                if inspect.iscoroutine(late := running.result()):
                    late.close()
                elif not inspect.isawaitable(late):
                    on_late(late)
            raise
        return await _awaited(on_start, value) if inspect.isawaitable(value) else value

    async def pause(self, signal: Signal, seen: int, seconds: float) -> None:
        changed = Wakeup()
        signal.listeners.add(changed)
        try:
            if signal.count == seen:
                await asyncio.wait([changed.future], timeout=seconds)
        finally:
            signal.listeners.discard(changed)


SIGNAL_CHECK_S = 0.25
"""The longest that a worker's main thread sleeps. The OS may give a signal to any thread, which
does not wake the main one, and only there does Python run the handler."""

BLOCKING: Runner = _Blocking()
ASYNCIO: Runner = _Asyncio()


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


def on_new_loop(awaitable: Awaitable[T]) -> T:
    """Block until an awaitable is done, whether or not this thread already runs a loop."""

    async def main() -> T:
        return await awaitable

    def run() -> T:
        # With a factory, the thread's own event loop, if it has set one, stays in place.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(main())

    if not _loop_is_running():
        return run()
    return on_other_thread(run)


def on_other_thread(run: Callable[[], T]) -> T:
    """Block until `run` has returned on a fresh stack, with this thread's context."""
    context, ended = contextvars.copy_context(), Future[T]()

    def run_and_report() -> None:
        try:
            ended.set_result(context.run(run))
        except BaseException as error:
            ended.set_exception(error)

    threads.for_calls.start(run_and_report)
    return ended.result()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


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
