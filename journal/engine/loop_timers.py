"""The timers that a handler sets on its event loop, as `asyncio.timeout` and `wait_for` do.

They are lost when the handler is unwound, and its replay sets them anew. Under a wait that parks
they would never fire. asyncio cannot list them, so a loop that runs handlers has its public
`call_at` wrapped, which notes a timer that is set in a handler's context.
"""

import asyncio
import math
import time
import weakref
from collections.abc import Callable
from typing import Any

from journal.engine import context

Noted = weakref.WeakKeyDictionary[asyncio.Handle, tuple[Any, float]]
"""For each timer: the body that set it, and when it fires, on the monotonic clock."""

_REACTION_S = 0.05
"""How long a handler stays in memory after its last timer has fired, to react to that."""


def watch(loop: Any) -> None:
    if "journal_watches_timers" not in vars(loop):
        loop.journal_watches_timers = True
        loop.call_at = _noting(loop.call_at, loop.time)
        # asyncio's own `call_later` goes through `call_at`, but uvloop's does not.
        if not isinstance(loop, asyncio.BaseEventLoop):
            loop.call_later = _noting(loop.call_later, lambda: 0.0)


def _noting(set_timer: Callable[..., Any], origin: Callable[[], float]) -> Callable[..., Any]:
    """`origin` gives the present on the scale of `set_timer`'s first argument: 0 for a delay."""

    def set_and_note(when: float, callback: Any, *args: Any, **kwargs: Any) -> Any:
        timer, scope = set_timer(when, callback, *args, **kwargs), context.current.get()
        if scope is None or when == math.inf:
            return timer
        if not str(getattr(callback, "__module__", "")).startswith("journal."):
            execution = scope.execution
            with execution.lock:
                execution.timers = execution.timers or Noted()
                execution.timers[timer] = scope.home or scope, time.monotonic() + when - origin()
        return timer

    return set_and_note


class Pending:
    """The timers that a handler has at one moment. What a finished step has left does not count.

    Nor do later ones, or a task that ticks for ever would keep its handler in memory for ever.
    """

    def __init__(self, execution: Any) -> None:
        with execution.lock:
            self._timers = list(execution.timers.items()) if execution.timers else []
        self._seen_at = -math.inf

    def may_fire(self) -> bool:
        """Whether one is still to fire, or has done so too lately for the handler to react."""
        now, timers = time.monotonic(), self._timers
        while timers:
            timer, (body, fires_at) = timers[-1]
            if not (timer.cancelled() or body.end):
                self._seen_at = now
                if now < fires_at:
                    return True
            timers.pop()
        return now < self._seen_at + _REACTION_S
