"""Telling other processes of a commit. Only a hint: polling finds all of it too.

A ring is a new time on the owners' directory. So it needs no file of its own and no list of
listeners, and a crash leaves nothing behind.
"""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator

from journal.system import touches

Wake = Callable[[], None]

_LINGER_S = 1.0
# Rings that come sooner are heard as one, which bounds what a busy writer costs an idle process.
_GAP_S = 0.003


class Notifier:
    """It has a thread only while someone listens."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._lock = threading.Lock()
        self._until: dict[Wake, float] = {}
        self._has_thread = False

    def notify(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._directory)

    def listen(self, wake: Wake, seconds: float = _LINGER_S) -> None:
        with self._lock:
            self._until[wake] = time.monotonic() + seconds
            if not self._has_thread:
                with contextlib.suppress(RuntimeError):  # The system has no thread to give.
                    threading.Thread(
                        target=self._serve, name="journal-notifier", daemon=True
                    ).start()
                    self._has_thread = True

    @contextlib.contextmanager
    def listening(self, wake: Wake) -> Iterator[None]:
        self.listen(wake, math.inf)
        try:
            yield
        finally:
            self.listen(wake, 0.0)

    def _serve(self) -> None:
        with touches.watching(self._directory) as was_touched:
            has_rung = True  # Perhaps, while no one listened.
            while wakes := self._listeners():
                if has_rung:
                    for wake in wakes:
                        wake()
                    time.sleep(_GAP_S)
                has_rung = was_touched(_LINGER_S)

    def _listeners(self) -> list[Wake]:
        with self._lock:
            now = time.monotonic()
            self._until = {wake: until for wake, until in self._until.items() if until > now}
            self._has_thread = bool(self._until)
            return list(self._until)
