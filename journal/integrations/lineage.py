"""Which task or thread is which, in two runs of a handler: the nth that its parent spawned.

They may reach a call in any order, but the same code spawns them in the same order. They are
numbered only in a run that `runs` has asked for, to look at it again.
"""

import asyncio
import contextlib
import threading
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any

from journal.engine.context import Task, current, this_task
from journal.engine.replay.execution import Execution
from journal.integrations import calls


@dataclass
class _Place:
    execution: Execution
    path: tuple[object, ...]
    task: Task | None = None


_place: ContextVar[_Place | None] = ContextVar("journal_lineage", default=None)


@dataclass
class Numbering:
    """What an attempt carries from one run of its handler to the next."""

    _counts: Counter[object] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def next(self, execution: Execution, *what: object) -> tuple[object, ...]:
        """The place of something that the calling task or thread is about to start."""
        around = _place.get()
        stem = (*(around.path if around and around.execution is execution else ()), *what)
        with self._lock:
            self._counts[execution, stem] += 1
            return *stem, self._counts[execution, stem]

    def in_thread(self, execution: Execution, function: Callable[..., Any]) -> Callable[..., Any]:
        place = _Place(execution, self.next(execution, "thread"))

        def numbered(*args: Any, **kwargs: Any) -> Any:
            place.task = this_task()
            with calls.setting(_place, place):
                return function(*args, **kwargs)

        return numbered


def is_numbered(execution: Execution) -> bool:
    place = _place.get()
    return place is not None and place.execution is execution and place.task == this_task()


def number_tasks() -> None:
    """From now on, on the running loop if there is one. Other tasks are made as before."""
    with contextlib.suppress(RuntimeError):
        loop = asyncio.get_running_loop()
        if not isinstance(before := loop.get_task_factory(), _Factory):
            loop.set_task_factory(_Factory(before))


@dataclass
class _Factory:
    before: Any

    def __call__(self, loop: Any, coroutine: Any, **options: Any) -> Any:
        scope, place = current.get(), None
        numbering = scope and scope.execution.carried
        if numbering is not None and options.get("context") is None:
            name = getattr(coroutine, "__qualname__", "")
            place = _Place(scope.execution, numbering.next(scope.execution, name))
            options["context"] = copy_context()
            options["context"].run(_place.set, place)
        if self.before is None:
            task = asyncio.Task(coroutine, loop=loop, **options)
        else:
            task = self.before(loop, coroutine, **options)
        if place is not None:
            place.task = task
        return task
