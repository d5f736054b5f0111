"""An owner's background thread. It exists only while it has something to do.

It renews the lease on PostgreSQL. It stores the outcomes of dropped attempts, since no one else
may take a live owner's rows. While async handlers run, it looks for requests to interrupt them.
And it publishes the progress of handlers that take a while.
"""

import contextlib
import logging
import math
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from journal.model.errors import JournalError
from journal.store import threads

_RETRY_S = 0.25
_WATCH_S = 0.25
_PUBLISH_S = 0.25
_REST = 10
"""With thousands of handlers, publishing slows down so as to take a tenth of a core."""


class Chores(Protocol):
    def do_chores(self, *, renew: bool, release: bool, watch: bool) -> bool:
        """Returns whether there are still async handlers to watch."""


class Heartbeat:
    """It does not keep an unused journal alive."""

    def __init__(self, chores: Chores, renew_every: float | None) -> None:
        self._chores, self._renew_every = weakref.ref(chores), renew_every or math.inf
        self._news = threading.Condition()
        self._with_dropped: Chores | None = None
        """A strong reference, so that no dropped attempt is collected before it is stored."""
        self._renew_at = self._watch_at = self._publish_at = math.inf
        self.publisher: Callable[[Any], bool] | None = None
        """Set while a publication is due. A step checks it, to spare itself a call."""
        self._has_thread = self._is_dismissed = False

    def renew_lease(self) -> None:
        self._renew_at = time.monotonic() + self._renew_every
        self._start()

    def release_dropped(self) -> None:
        self._with_dropped = self._chores()
        self._start()

    def watch_for_interrupts(self) -> None:
        if self._watch_at == math.inf:
            self._watch_at = time.monotonic() + _WATCH_S
            self._start()

    def publish_soon(self, publisher: Callable[[Any], bool], delay: float = _PUBLISH_S) -> None:
        """Call `publisher` with the chores at each beat, for as long as it returns True."""
        if self.publisher is None:
            with self._news, contextlib.suppress(RuntimeError):  # The system has no thread to give.
                self._start()
                self.publisher, self._publish_at = publisher, time.monotonic() + delay

    def dismiss(self) -> None:
        with self._news:
            self._is_dismissed = True
            self._news.notify()

    def _start(self) -> None:
        with self._news:
            if not self._has_thread:
                threads.start_daemon(self._serve, "journal-heartbeat")
                self._has_thread = True
            self._news.notify()

    def _serve(self) -> None:
        while self._wait_for_chore():
            self._beat()
            self._publish()

    def _wait_for_chore(self) -> bool:
        with self._news:
            while not self._is_dismissed and self._chores() is not None:
                left = min(self._renew_at, self._watch_at, self._publish_at) - time.monotonic()
                if self._with_dropped is not None or left <= 0:
                    return True
                if left == math.inf:
                    break
                self._news.wait(left)
            self._has_thread = False
            return False

    def _publish(self) -> None:
        with self._news:
            if time.monotonic() < self._publish_at or self._is_dismissed:
                return
            # Before the look, so that a step which starts later asks again.
            publisher, self.publisher, self._publish_at = self.publisher, None, math.inf
        began = time.thread_time()
        try:
            if publisher and (chores := self._chores()) and publisher(chores):
                self.publish_soon(publisher, max(_PUBLISH_S, (time.thread_time() - began) * _REST))
        except Exception:
            logging.getLogger("journal").exception("progress was not published")

    def _beat(self) -> None:
        chores, now = self._chores(), time.monotonic()
        dropped, self._with_dropped = self._with_dropped, None
        if renew := now >= self._renew_at:
            self._renew_at = now + self._renew_every
        if watch := now >= self._watch_at:
            self._watch_at = math.inf  # Before the look, so that a handler which starts later asks.
        try:
            release = dropped is not None
            if chores and chores.do_chores(renew=renew, release=release, watch=watch) and watch:
                self.watch_for_interrupts()
        except Exception as error:
            level = logging.WARNING if isinstance(error, JournalError) else logging.ERROR
            why = "background upkeep failed, and will be tried again: %s"
            logging.getLogger("journal").log(level, why, error)
            with self._news:
                self._with_dropped = self._with_dropped or dropped
                self._renew_at = now if renew else self._renew_at
                self._watch_at = now if watch else self._watch_at
                self._news.wait(_RETRY_S)
