"""The part of the task tree that a report shows: the open tasks, with their relatives."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from journal.admin.reporting.timeline import liveness
from journal.engine.core import Engine
from journal.store.database import Tx
from journal.store.operator import report
from journal.store.operator.report import TaskFacts


class Node(NamedTuple):
    task: TaskFacts
    depth: int
    reason: str
    remedy: str | None
    """For a task that nothing will move by itself."""

    @property
    def status(self) -> str:
        """A task that failed is stored as completed, with an error."""
        has_failed = self.task.status == "completed" and self.task.error is not None
        return "failed" if has_failed else self.task.status


class Tree(NamedTuple):
    nodes: list[Node]
    """Each parent comes before its children."""
    is_cut: bool


def task_tree(engine: Engine, tx: Tx, limit: int) -> Tree:
    """Up to `limit` open tasks, and as many again of their ancestors and other children."""
    domain = engine.domain
    seeds = report.open_tasks(tx, domain, limit + 1) or report.root_tasks(tx, domain, limit + 1)
    found = {task.id: task for task in seeds[:limit]}
    most = len(found) + limit + 1  # One too many shows that some were left out.

    newest = list(found.values())
    while newest and len(found) < most:
        parents = {task.parent_id for task in newest if task.parent_id} - found.keys()
        newest = report.named_tasks(tx, domain, parents, most - len(found))
        found |= {task.id: task for task in newest}

    unvisited = deque(found)
    while unvisited and len(found) < most:
        for child in report.child_tasks(tx, domain, unvisited.popleft(), most):
            if child.id not in found and len(found) < most:
                found[child.id] = child
                unvisited.append(child.id)

    if is_full := len(found) == most:
        found.popitem()
    nodes = [Node(task, depth, *_explain(engine, tx, task)) for task, depth in _walk(found)]
    return Tree(nodes, is_full or len(seeds) > limit)


def _walk(tasks: dict[str, TaskFacts]) -> Iterator[tuple[TaskFacts, int]]:
    children = defaultdict(list)
    for task_id in sorted(tasks):
        children[tasks[task_id].parent_id].append(task_id)
    # Roots first. Whatever they do not reach hangs from a cycle.
    starts = sorted(tasks, key=lambda each: (tasks[each].parent_id in tasks, each))
    stack, seen = [(each, 0) for each in reversed(starts)], set()
    while stack:
        task_id, depth = stack.pop()
        if task_id not in seen:
            seen.add(task_id)
            yield tasks[task_id], depth
            stack += [(child, depth + 1) for child in reversed(children[task_id])]


def _explain(engine: Engine, tx: Tx, task: TaskFacts) -> tuple[str, str | None]:
    """Why a task has its status, and the remedy if it needs one."""
    if task.status == "completed":
        return task.error or "", None
    if task.status == "delegated":
        return "waits for " + task.awaiting.strip("[]").replace('"', ""), None
    if task.status == "quarantined":
        return task.reason or "", "repair its file, then adopt it"
    if task.status != "active":
        return task.reason or "", "resume or abandon it" if task.lost else None
    if task.handoff is not None:
        return "being handed to a host", None
    if task.process is not None:
        return f"run by the process {task.process}", None
    if task.external or task.owner_id is None:
        return "run from outside", None
    if liveness(engine, tx, task.owner_id) == "exited":
        return f"its owner {task.owner_id} is gone", "start a worker, or run a recovery"
    return f"run by owner {task.owner_id}", None
