"""Waking an event loop from another thread."""

import asyncio
import contextlib
import threading
from collections import deque


class Wakeup:
    """A future of the running loop that any thread can complete by calling this object."""

    __slots__ = ("_fired", "_loop", "future")

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._fired = False
        self.future: asyncio.Future[None] = self._loop.create_future()

    def __call__(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed: no one is waiting.
            self._loop.call_soon_threadsafe(self.complete)

    def complete(self) -> None:
        """On the loop's own thread."""
        self._fired = True
        if not self.future.done():
            self.future.set_result(None)

    def again(self) -> asyncio.Future[None]:
        """A fresh future, in place of one that was cancelled."""
        self.future = self._loop.create_future()
        if self._fired:
            self.future.set_result(None)
        return self.future


class Mailbox:
    """Wakes a loop once for many wake-ups. Each waking is a system call, and gives up the GIL.

    Only for a thread that Ctrl-C cannot interrupt: a post cut short would silence all later ones.
    """

    _latest = threading.local()

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._is_due = loop, False
        self._wakeups = deque[Wakeup]()

    @classmethod
    def of_running_loop(cls) -> "Mailbox":
        loop = asyncio.get_running_loop()
        mailbox: Mailbox | None = getattr(cls._latest, "mailbox", None)
        if mailbox is None or mailbox._loop is not loop:
            mailbox = cls._latest.mailbox = cls(loop)
        return mailbox

    def post(self, wakeup: Wakeup) -> None:
        self._wakeups.append(wakeup)
        if not self._is_due:
            self._is_due = True
            with contextlib.suppress(RuntimeError):  # The loop has closed: no one is waiting.
                self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_due = False  # First, so that a later post wakes the loop again.
        while self._wakeups:
            self._wakeups.popleft().complete()
