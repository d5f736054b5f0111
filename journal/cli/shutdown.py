"""How a worker's main thread hears that it must stop.

That thread only waits on its inbox, so that it can leave on time whatever a handler or the database
does.
"""

import contextlib
import enum
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue
from typing import Any

from journal import system
from journal.engine.loops import SIGNAL_CHECK_S

LAST_WRITE_S = 4.0
"""How long a worker waits for the database once its grace is over."""

_replaced: dict[int, Any] = {}

# Or a handler's `multiprocessing.Pool` could not terminate its children.
system.restore_after_fork(lambda: _replaced)


class Order(enum.Enum):
    DRAIN = "start nothing new, and let what runs take as long as it does"
    STOP = "start nothing new, and leave within the grace"
    HURRY = "leave now"


class Inbox:
    def __init__(self) -> None:
        self._items: SimpleQueue[object] = SimpleQueue()
        self.put = self._items.put

    def report_on(self, call: Callable[[], object]) -> None:
        """Make a call on a thread. What it returns or raises is put in the inbox."""

        def run() -> None:
            try:
                self.put(call())
            except BaseException as error:
                self.put(error)

        threading.Thread(target=run, daemon=True).start()

    def next(self, give_up_at: float = math.inf) -> object:
        """The next item, or None once the time is up."""
        while True:
            left = max(give_up_at - time.monotonic(), 0)
            with contextlib.suppress(Empty):
                return self._items.get(timeout=min(left, SIGNAL_CHECK_S))
            if not left:
                return None

    @contextlib.contextmanager
    def of_signals(self, then: Order = Order.HURRY) -> Iterator[None]:
        """The first SIGTERM or Ctrl-C is an order to stop. `then` is what later ones mean."""
        first = iter([Order.STOP])
        _replaced.update({each: signal.getsignal(each) for each in system.STOP_SIGNALS})
        try:
            for each in system.STOP_SIGNALS:
                signal.signal(each, lambda *_: self.put(next(first, then)))
            yield
        finally:
            while _replaced:
                signal.signal(*_replaced.popitem())
