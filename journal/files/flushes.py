"""Flushing several files or directories at the same time.

A flush is nearly all waiting for the disk, and a disk serves several at once in little more time
than one. So a write collects the flushes whose order does not matter, and makes them from several
threads. Nothing else is written meanwhile, and the write goes on only when all have returned.
"""

import contextlib
import functools
import io
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Self

from journal import system
from journal.store.threads import Threads

_MOST_AT_ONCE = 16
"""Also bounds the files that one write holds open."""

_threads = Threads(_MOST_AT_ONCE)


class Flushes:
    """What one write has yet to flush. Leaving the block closes its files, and flushes nothing."""

    def __init__(self) -> None:
        self._files: list[io.FileIO] = []
        self._new_directories = system.NewDirectories()
        self.directories: set[str] = set()
        """Those whose entries have changed, or will have by `flush_directories`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_files()

    def make_directories(self, path: str) -> None:
        """Create a directory and its missing parents. They are flushed along with the files."""
        self._new_directories.make(path)

    def open(self, opener: Callable[[], io.FileIO]) -> io.FileIO:
        """Open a file, which the caller must finish writing before it opens the next."""
        if len(self._files) == _MOST_AT_ONCE:
            self.flush_files()
        self._files.append(file := opener())
        return file

    def flush_files(self) -> None:
        """Flush the new directories and the open files, and close those."""
        files = [functools.partial(system.flush, file.fileno()) for file in self._files]
        _call_all(files + self._new_directories.flushes())
        self._new_directories.mark_flushed()
        while self._files:
            self._files.pop().close()

    def flush_directories(self) -> None:
        _call_all([functools.partial(system.flush_directory, path) for path in self.directories])

    def close_files(self) -> None:
        while self._files:
            with contextlib.suppress(OSError):  # The write has failed already.
                self._files.pop().close()


def _call_all(calls: Sequence[Callable[[], None]]) -> None:
    """Make the calls at the same time, wait for all, and raise the first error.

    The caller takes calls from the same queue as the threads do, so it never waits for a thread
    to start, and needs none.
    """
    waiting, errors = deque(calls), list[BaseException]()
    busy = [threading.Lock() for _ in calls[1:_MOST_AT_ONCE]]

    def work() -> None:
        while True:
            try:
                call = waiting.popleft()
            except IndexError:
                return
            call()

    def assist(lock: threading.Lock) -> None:
        with lock:
            try:
                work()
            except BaseException as error:
                errors.append(error)

    try:
        if busy:
            with contextlib.suppress(RuntimeError):  # The system has no thread to give.
                _threads.start(*[functools.partial(assist, lock) for lock in busy])
        work()
    finally:
        waiting.clear()
        for lock in busy:  # A thread that takes its lock after this finds nothing to do.
            with lock:
                pass
    if errors:
        raise errors[0]
