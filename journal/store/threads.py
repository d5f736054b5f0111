"""A pool of threads that never keeps a process from exiting.

The standard executor joins its threads at exit, so one stuck handler would defeat the deadline of
`close()`. It also refuses work once the main thread has ended, and does not survive a fork.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
import threading
from collections import deque
from collections.abc import Callable

from journal import system

_IDLE_S = 10.0


def start_daemon(target: Callable[[], object], name: str) -> threading.Thread:
    """Start a thread of the library's own, which belongs to no handler whoever starts it."""
    thread = threading.Thread(target=target, name=name, daemon=True)
    contextvars.Context().run(thread.start)
    return thread


class Threads:
    """Make one at import time. It has threads only while there is use for them.

    Waking a thread costs more than a short job does. So only one thread is woken at a time, and
    it wakes the next if it leaves jobs behind. Short jobs are then all done by the first thread,
    while jobs that block each get their own.
    """

    def __init__(self, most: float = math.inf) -> None:
        self._most = most
        self._reset()
        system.at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._jobs: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()
        self._idle: list[threading.Lock] = []
        """Each idle thread waits for its own lock to be released."""
        self._count, self._is_waking = 0, False

    def start(self, *jobs: Callable[[], object]) -> None:
        """Call `jobs`, which must not raise, on other threads.

        `RuntimeError` means that the system has no thread to give, and none of them will run.
        """
        with self._lock:
            self._wake_one()
            self._jobs += jobs

    def _wake_one(self) -> None:
        if self._is_waking:
            return
        if self._idle:
            self._idle.pop().release()
        elif self._count < self._most:
            start_daemon(self._serve, "journal")
            self._count += 1
        else:
            return
        self._is_waking = True

    def _serve(self) -> None:
        own, was_woken = threading.Lock(), True
        own.acquire()
        while True:
            with self._lock:
                self._is_waking &= not was_woken
                job = self._jobs.popleft() if self._jobs else None
                if job is None:
                    self._idle.append(own)
                elif self._jobs and not self._is_waking:
                    with contextlib.suppress(RuntimeError):  # The rest wait for a running thread.
                        self._wake_one()
            if job is not None:
                job()
                job, was_woken = None, False
            elif not (was_woken := own.acquire(timeout=_IDLE_S) or self._is_needed(own)):
                return

    def _is_needed(self, own: threading.Lock) -> bool:
        """Leave the pool, unless this thread was woken just as its wait ran out."""
        with self._lock:
            if own not in self._idle:
                own.acquire(blocking=False)
                return True
            self._idle.remove(own)
            self._count -= 1
            return False


# Not bounded: calls wait for each other, and whoever starts them bounds how many there are.
for_calls = Threads()
for_reads = Threads(16)
