"""Waiting until a directory's modification time is set: by inotify on Linux, else by polling."""

import contextlib
import functools
import os
import select
import sys
import time
from collections.abc import Callable, Iterator

try:
    import ctypes
except ImportError:  # Python can be built without it.
    _HAS_CTYPES = False
else:
    _HAS_CTYPES = True


_IN_ATTRIB = 0x4
_POLL_EVERY_S = 0.02

Wait = Callable[[float], bool]
"""Waits for at most so many seconds. True if the modification time was set since the last call."""


@contextlib.contextmanager
def watching(directory: str) -> Iterator[Wait]:
    """Yield a function that waits for a change. The directory need not exist yet."""
    poll = _by_polling(directory)
    chosen: Wait | None = None

    def wait(seconds: float) -> bool:
        nonlocal chosen
        if chosen is None and os.path.isdir(directory):
            chosen = _with_inotify(directory, stack) or poll
            return True  # It may have changed before the watch began.
        return (chosen or poll)(seconds)

    with contextlib.ExitStack() as stack:
        yield wait


def _with_inotify(directory: str, stack: contextlib.ExitStack) -> Wait | None:
    """None if there is no inotify, or the user has used up the kernel's allowance of watches."""
    if sys.platform != "linux" or not _HAS_CTYPES:
        return None
    libc = ctypes.CDLL(None)
    if (descriptor := libc.inotify_init1(os.O_CLOEXEC)) < 0:
        return None
    stack.callback(os.close, descriptor)
    if libc.inotify_add_watch(descriptor, os.fsencode(directory), _IN_ATTRIB) < 0:
        return None
    events = select.poll()
    events.register(descriptor, select.POLLIN)
    return lambda seconds: bool(events.poll(seconds * 1000) and os.read(descriptor, 65536))


def _by_polling(directory: str) -> Wait:
    modified_at = functools.partial(_modified, directory)
    seen = modified_at()

    def wait(seconds: float) -> bool:
        nonlocal seen
        before, end = seen, time.monotonic() + seconds
        while (seen := modified_at()) == before and time.monotonic() < end:
            time.sleep(_POLL_EVERY_S)
        return seen != before

    return wait


def _modified(directory: str) -> int | None:
    try:
        return os.stat(directory).st_mtime_ns
    except OSError:
        return None
