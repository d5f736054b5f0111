"""Putting one thread or task to sleep until any other wakes it."""

import abc
import asyncio
import contextlib
import threading
from collections import deque


class Waker(abc.ABC):
    """Call it, from any thread, to end the next or the current `wait`."""

    __slots__ = ()

    @abc.abstractmethod
    def __call__(self) -> None: ...

    @abc.abstractmethod
    async def wait(self, seconds: float | None) -> bool:
        """True if it was woken, and False if the time ran out."""


class ThreadWaker(Waker):
    __slots__ = ("_asleep",)

    def __init__(self) -> None:
        self._asleep = threading.Lock()
        self._asleep.acquire()

    def __call__(self) -> None:
        if self._asleep.locked():
            with contextlib.suppress(RuntimeError):  # Another thread has just released it.
                self._asleep.release()

    async def wait(self, seconds: float | None) -> bool:
        return self._asleep.acquire(timeout=-1 if seconds is None else max(seconds, 0.0))


class TaskWaker(Waker):
    __slots__ = ("_future", "_is_woken", "_loop", "_thread_id")

    def __init__(self) -> None:
        self._loop, self._thread_id = asyncio.get_running_loop(), threading.get_ident()
        self._future: asyncio.Future[None] | None = None
        self._is_woken = False

    def __call__(self) -> None:
        if self._is_woken:
            return
        self._is_woken = True
        if threading.get_ident() == self._thread_id:
            self.end_wait()
        else:
            with contextlib.suppress(RuntimeError):  # The loop has closed: no one is waiting.
                self._loop.call_soon_threadsafe(self.end_wait)

    def end_wait(self) -> None:
        """On the loop's own thread."""
        if self._future is not None and not self._future.done():
            self._future.set_result(None)

    async def wait(self, seconds: float | None) -> bool:
        if not self._is_woken:
            self._future = self._loop.create_future()
            timer = None if seconds is None else self._loop.call_later(seconds, self.end_wait)
            try:
                await self._future
            finally:
                if timer is not None:
                    timer.cancel()
        was_woken, self._is_woken = self._is_woken, False
        return was_woken


class Mailbox:
    """Completes many futures with one waking of their loop, which is a system call.

    Only for a thread that Ctrl-C cannot interrupt: a post cut short would silence all later ones.
    """

    _latest = threading.local()

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self._is_due = loop, False
        self._futures = deque[asyncio.Future[None]]()

    @classmethod
    def of_running_loop(cls) -> "Mailbox":
        loop = asyncio.get_running_loop()
        mailbox: Mailbox | None = getattr(cls._latest, "mailbox", None)
        if mailbox is None or mailbox.loop is not loop:
            mailbox = cls._latest.mailbox = cls(loop)
        return mailbox

    def post(self, *futures: asyncio.Future[None]) -> None:
        self._futures += futures
        if not self._is_due:
            self._is_due = True
            with contextlib.suppress(RuntimeError):  # The loop has closed: no one is waiting.
                self.loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_due = False  # First, so that a later post wakes the loop again.
        while self._futures:
            if not (future := self._futures.popleft()).done():
                future.set_result(None)


def loop_turns(count: int) -> asyncio.Future[None]:
    """A future that is done once the running loop has gone round `count` times."""
    future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    _count_down(future, count)
    return future


def _count_down(future: asyncio.Future[None], turns: int) -> None:
    if turns > 1:
        future.get_loop().call_soon(_count_down, future, turns - 1)
    elif not future.done():
        future.set_result(None)
