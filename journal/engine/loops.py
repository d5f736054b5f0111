"""The event loop on which blocking callers run async code.

It lasts as long as the process, because HTTP clients keep connections that belong to a loop. With
a new loop for each attempt, a shared client would send its request on a connection of the last
one, and only then fail.
"""

import asyncio
import contextlib
import contextvars
import itertools
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import TypeVar

from journal import system
from journal.engine import context, loop_timers
from journal.store import threads

T = TypeVar("T")

SIGNAL_CHECK_S = 0.25
"""The longest that a main thread sleeps. The OS may give a signal to any thread, which does not
wake the main one, and only there does Python run the handler."""

_ANSWER_S = 1.0


class _LastingLoop:
    def __init__(self) -> None:
        self.loop, self.thread_id = asyncio.new_event_loop(), 0
        loop_timers.watch(self.loop)
        threads.start_daemon(self._serve, "journal-loop")

    def _serve(self) -> None:
        self.thread_id = threading.get_ident()
        asyncio.set_event_loop(self.loop)
        while not self.loop.is_closed():
            # One task's `sys.exit()` comes out here too. It must not end the other tasks.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def is_waiting_for_caller(self) -> bool:
        """Whether an async handler on this loop has blocked it with a call that led here."""
        if self.thread_id == threading.get_ident():
            return True
        tasks = (scope.task for scope in context.scopes())
        if all(isinstance(task, int) or task.get_loop() is not self.loop for task in tasks):
            return False
        self.loop.call_soon_threadsafe((answered := threading.Event()).set)
        return not answered.wait(_ANSWER_S)


_loops: list[_LastingLoop] = []
"""There is more than one only if a handler blocks the first while it waits for async code."""
_making = threading.Lock()
_inherited: list[_LastingLoop] = []


def lasting_loop() -> asyncio.AbstractEventLoop:
    for level in itertools.count():
        with _making:
            if level == len(_loops):
                _loops.append(_LastingLoop())
        if not _loops[level].is_waiting_for_caller():
            break
    return _loops[level].loop


def is_lasting(loop: asyncio.AbstractEventLoop) -> bool:
    return any(each.loop is loop for each in _loops)


def block_on(awaitable: Awaitable[T]) -> T:
    """Run an awaitable on the lasting loop. Ctrl-C cancels it, and waits until it has stopped."""
    loop, result, ended = lasting_loop(), Future[T](), threading.Event()
    tasks: list[asyncio.Task[None]] = []

    async def main() -> None:
        try:
            result.set_result(await awaitable)
        except BaseException as error:
            result.set_exception(error)

    def start() -> None:
        tasks.append(loop.create_task(main()))
        tasks[0].add_done_callback(lambda _: ended.set())

    loop.call_soon_threadsafe(start, context=contextvars.copy_context())
    try:
        while not ended.wait(SIGNAL_CHECK_S):
            pass
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        ended.wait()
        raise
    if not result.done():
        raise asyncio.CancelledError
    return result.result()


def _after_fork_in_child() -> None:
    global _making
    # Kept, since closing one would take its descriptors out of the selector of the parent's too.
    _inherited.extend(_loops)
    _loops.clear()
    _making = threading.Lock()


system.at_fork(after_in_child=_after_fork_in_child)
