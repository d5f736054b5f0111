"""Task trees of different sizes as contenders, through the public interface."""

import contextlib
import itertools
import os
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed.arena import one_by_one, seconds_each
from journal import Journal
from journal.tasks import Task, Tasks

_FAN_OUT = 100
_PAIRS_A_TURN = 50
_START_UPS_A_TURN = 20
_LINE = b'{"type": "say", "text": "%s"}\n' % (b"x" * 972)


class Costs(NamedTuple):
    """In seconds."""

    delegation: float
    completion: float
    start_up: float


def _grow(tasks: Tasks, size: int) -> None:
    """One finished tree of at least `size` tasks, in three levels."""
    root = tasks.create("tree")
    for branch in tasks.delegate_many(root, [f"b{n}" for n in range(size // _FAN_OUT)]):
        for leaf in tasks.delegate_many(branch, [f"{branch.id}-{n}" for n in range(_FAN_OUT - 1)]):
            tasks.complete(leaf, 1)
        tasks.complete(branch, 1)
    tasks.complete(root, 1)


def _descend(tasks: Tasks, depth: int) -> Task:
    task = tasks.create("level-0")
    for level in range(1, depth + 1):
        task = tasks.delegate(task, f"level-{level}")
    return task


@contextlib.contextmanager
def tree(directory: Path, finished: int, depth: int, message_bytes: int) -> Any:
    """Times a parent at the end of an open chain of `depth`, beside `finished` other tasks."""
    path, homes, names = directory / "journal.db", directory / "tasks", itertools.count()

    def start_up(_: int) -> None:
        with Journal(path) as other:
            Tasks(other, homes)
            assert other.recover().ok

    with Journal(path) as journal:
        tasks = Tasks(journal, homes)
        if finished:
            _grow(tasks, finished)
        deepest = _descend(tasks, depth)
        start_ups = one_by_one(_START_UPS_A_TURN, start_up)

        def turn() -> Costs:
            parent = tasks.delegate(deepest, f"parent-{next(names)}")
            with open(homes / parent.id / "messages.jsonl", "ab", buffering=0) as messages:
                messages.write(_LINE * (message_bytes // len(_LINE)))
                os.fsync(messages.fileno())
            delegation = completion = 0.0
            for _ in range(_PAIRS_A_TURN):
                child = Task(f"child-{next(names)}")
                delegation += seconds_each(
                    _PAIRS_A_TURN, lambda c=child: tasks.delegate(parent, c.id)
                )
                completion += seconds_each(_PAIRS_A_TURN, lambda c=child: tasks.complete(c, "done"))
            tasks.complete(parent)
            return Costs(delegation, completion, start_ups())

        yield turn
        for level in range(depth, -1, -1):
            assert tasks.complete(Task(f"level-{level}"), level).status == "completed"
