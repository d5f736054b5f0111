"""Telling other processes of a commit, so that they need not wait for their next poll.

SQLite has no notifications. A socket or a pipe for each listener would need a list of listeners,
and clearing up after crashes. Instead the sender sets the modification time of the owners'
directory, which listeners watch. A lost notification costs only time, as polling finds the work.
"""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator

from journal.system import directory_watch

Wake = Callable[[], None]

_LINGER_S = 1.0
# Notifications closer than this count as one, so a busy writer costs an idle process little.
_GAP_S = 0.003


class Notifier:
    """Sends and receives notifications. It runs a thread only while someone listens."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._lock = threading.Lock()
        self._until: dict[Wake, float] = {}
        self._has_thread = False

    def notify(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._directory)

    def listen(self, wake: Wake, seconds: float = _LINGER_S) -> None:
        """Call `wake`, on another thread, for each notification in the next `seconds`."""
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
        with directory_watch.watching(self._directory) as wait_for_change:
            was_notified = True  # One may have been sent before the watch began.
            while wakes := self._listeners():
                if was_notified:
                    for wake in wakes:
                        wake()
                    time.sleep(_GAP_S)
                was_notified = wait_for_change(_LINGER_S)

    def _listeners(self) -> list[Wake]:
        with self._lock:
            now = time.monotonic()
            self._until = {wake: until for wake, until in self._until.items() if until > now}
            self._has_thread = bool(self._until)
            return list(self._until)
