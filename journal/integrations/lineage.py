"""Identifies a task or thread across two runs of a handler, as the nth that its parent spawned.

Tasks may reach a call in any order, but the same code spawns them in the same order. They are
numbered only once `runs` has restarted the handler to compare two of its runs.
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
class _Position:
    execution: Execution
    path: tuple[object, ...]
    task: Task | None = None


_position: ContextVar[_Position | None] = ContextVar("journal_lineage", default=None)


@dataclass
class Numbering:
    """What an attempt carries from one run of its handler to the next."""

    _counts: Counter[object] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def next(self, execution: Execution, *what: object) -> tuple[object, ...]:
        """The position of something that the calling task or thread is about to start."""
        parent = _position.get()
        prefix = (*(parent.path if parent and parent.execution is execution else ()), *what)
        with self._lock:
            self._counts[execution, prefix] += 1
            return *prefix, self._counts[execution, prefix]

    def in_thread(self, execution: Execution, function: Callable[..., Any]) -> Callable[..., Any]:
        position = _Position(execution, self.next(execution, "thread"))

        def numbered(*args: Any, **kwargs: Any) -> Any:
            position.task = this_task()
            with calls.setting(_position, position):
                return function(*args, **kwargs)

        return numbered


def is_numbered(execution: Execution) -> bool:
    position = _position.get()
    return position is not None and position.execution is execution and position.task == this_task()


def number_tasks() -> None:
    """Install the task factory that numbers tasks on the running loop, if there is one.

    Tasks outside a numbered run are made as before.
    """
    with contextlib.suppress(RuntimeError):
        loop = asyncio.get_running_loop()
        if not isinstance(before := loop.get_task_factory(), _TaskFactory):
            loop.set_task_factory(_TaskFactory(before))


@dataclass
class _TaskFactory:
    before: Any

    def __call__(self, loop: Any, coroutine: Any, **options: Any) -> Any:
        scope, position = current.get(), None
        numbering = scope and scope.execution.comparison
        if numbering is not None and options.get("context") is None:
            name = getattr(coroutine, "__qualname__", "")
            position = _Position(scope.execution, numbering.next(scope.execution, name))
            options["context"] = copy_context()
            options["context"].run(_position.set, position)
        if self.before is None:
            task = asyncio.Task(coroutine, loop=loop, **options)
        else:
            task = self.before(loop, coroutine, **options)
        if position is not None:
            position.task = task
        return task
