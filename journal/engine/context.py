"""Which handler the running code belongs to.

A context variable says so. asyncio hands it on to new tasks by itself, but threads get nothing. A
nested operation in a thread pool would then have no parent, and every replay would run it again.
So the variable is carried across `Thread.start` and `ThreadPoolExecutor.submit`, as Sentry and
OpenTelemetry carry theirs. That is the library's only patch of the standard library, and it does
nothing outside a handler.
"""

import asyncio
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

Task = asyncio.Task[Any] | int
"""An asyncio task, or the id of a thread."""

current: ContextVar[Any] = ContextVar("journal_scope", default=None)
"""The innermost `Scope`. `replay.execution` defines that, and gives this variable its type."""


def this_task() -> Task:
    try:
        return asyncio.current_task(asyncio.get_running_loop()) or threading.get_ident()
    except RuntimeError:  # No event loop runs in this thread.
        return threading.get_ident()


def scopes() -> Iterator[Any]:
    """The scopes around the running code, innermost first."""
    scope = current.get()
    while scope is not None:
        yield scope
        scope = scope.outer


class inside:
    """Run a block in a scope, or with None, as if outside any operation."""

    __slots__ = ("_before", "_scope")

    def __init__(self, scope: Any) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        self._before = current.get()
        current.set(self._scope)

    def __exit__(self, *_: object) -> None:
        current.set(self._before)  # Not by token: a generator may be closed in another context.


def _to_carry() -> Any:
    """The scope for a new thread or job. A task's host launches work that is on its own."""
    scope = current.get()
    return None if scope is None or scope.execution.kind.is_built_in else scope


def _carrying(scope: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    scope.execution.has_threads = True
    if (comparison := scope.execution.comparison) is not None:
        function = comparison.in_thread(scope.execution, function)

    def in_scope(*args: Any, **kwargs: Any) -> Any:
        try:
            with inside(scope):
                return function(*args, **kwargs)
        finally:
            scope.note_thread_left()

    return in_scope


@functools.cache
def carry_into_threads() -> None:
    """Install the patch, once."""
    start: Any = threading.Thread.start
    submit: Any = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_scope(thread: Any, *args: Any, **kwargs: Any) -> None:
        if (scope := _to_carry()) is not None:
            thread.run = _carrying(scope, thread.run)
        start(thread, *args, **kwargs)

    @functools.wraps(submit)
    def submit_in_scope(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := _to_carry()) is None:
            return submit(pool, function, *args, **kwargs)
        # The job belongs to the handler. A thread that the pool starts for it belongs to no one.
        with inside(None):
            return submit(pool, _carrying(scope, function), *args, **kwargs)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign]
