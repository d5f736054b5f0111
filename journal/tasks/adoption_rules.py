"""What adoption repairs, beyond the rules of every recovery. Nothing here does I/O.

An editor writes a parent's record and its child's apart, so a crash can leave them at odds.
A record with no status is older than delegation, and nothing is concluded from its links.
"""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from journal.tasks import rules, transitions
from journal.tasks.records import Node, from_json, to_json
from journal.tasks.tree import Tree


class Found(NamedTuple):
    node: Node
    has_status: bool


def in_cycles(tree: Tree, new: Mapping[str, Found]) -> list[str]:
    """The new tasks that are their own ancestors."""
    visited: set[str] = set()
    cyclic: list[str] = []
    for task_id in new:
        path: list[str] = []
        current: Node | None = new[task_id].node
        while current is not None and current.id not in visited:
            visited.add(current.id)
            path.append(current.id)
            parent_id = current.parent_id
            current = new[parent_id].node if parent_id and parent_id in new else tree.get(parent_id)
        if current is not None and current.id in path:
            cyclic += path[path.index(current.id) :]
    return sorted(task_id for task_id in cyclic if task_id in new)


def import_records(tree: Tree, new: Mapping[str, Found]) -> None:
    for node, _ in new.values():
        tree.add_adopted(replace(node, result=_result(node, new)))
    for task_id in new:
        _reconcile_status(tree, tree.changed[task_id])
    for task_id, (_, has_status) in new.items():
        _repair_parent_link(tree, tree.changed[task_id], has_status, new)
    parents = (node.parent_id for node, _ in new.values() if node.parent_id)
    for task_id in dict.fromkeys([*new, *parents]):
        if task_id in new:
            _settle_lost_delegation(tree, tree.changed[task_id])
        rules.repair(tree, task_id)


def _result(node: Node, new: Mapping[str, Found]) -> str | None:
    if node.status != "completed" or node.error is not None:
        return None
    if node.action_kind == "finish_subtask" and "result" in (data := from_json(node.action_data)):
        return to_json(data["result"])
    if node.completed_by is None:
        return node.summary
    # Roo Code keeps a summary on the parent alone, so this one may be its child's result. It is
    # not if a descendant that had no children of its own was given a summary too.
    last, seen = node, {node.id}
    while last.completed_by and last.completed_by in new and last.completed_by not in seen:
        last = new[last.completed_by].node
        seen.add(last.id)
    return node.summary if last.completed_by is None and last.summary is not None else None


def _reconcile_status(tree: Tree, node: Node) -> None:
    if (node.status == "delegated") == bool(node.awaiting):
        return
    if node.status == "delegated":
        transitions.reactivate(tree, node, None)
        tree.notes.append(f"task {node.id!r} is active again: it was delegated to no one")
    elif node.status == "completed":
        tree.put(node, awaiting=())
        tree.notes.append(f"task {node.id!r} no longer awaits a child: it is completed")
    else:
        tree.put(node, status="delegated")
        tree.notes.append(f"task {node.id!r} is delegated again: it awaits {node.awaiting[0]!r}")


def _repair_parent_link(tree: Tree, node: Node, has_status: bool, new: Mapping[str, Found]) -> None:
    if node.parent_id is None or node.status == "completed":
        return
    parent = tree.get(node.parent_id)
    if parent is not None and transitions.awaits(parent, node.id):
        if node.status == "active":
            transitions.interrupt(tree, node.id, "it had no run when it was adopted", lost=True)
            tree.notes.append(f"task {node.id!r} is interrupted: {parent.id!r} awaits it")
        elif node.status == "interrupted":
            tree.put(node, lost=True, reason="it was interrupted when it was adopted")
        return
    if parent is None or parent.status == "deleted":
        why = f"its parent {node.parent_id!r} is gone"
    elif parent.exists and (parent.id not in new or new[parent.id].has_status):
        why = f"its parent {parent.id!r} no longer awaits it"
    else:
        return
    if has_status:
        transitions.make_root(tree, node, why)
        tree.notes.append(f"task {node.id!r} is detached: {why}")


def _settle_lost_delegation(tree: Tree, node: Node) -> None:
    """Mark a pending `create_subtask` done if the child that the task awaits is gone.

    An editor stages nothing while it waits, so this action must have created that child.
    """
    if node.action_kind == "create_subtask" and len(node.awaiting) == 1:
        report = rules.overdue_report(tree, node.id, child_id := node.awaiting[0])
        is_gone = report is not None and report.outcome in ("missing", "deleted")
        if is_gone and from_json(node.action_data).get("childId", child_id) == child_id:
            transitions.settle(tree, node, node.action_id, "done")
            tree.notes.append(f"action {node.action_id!r} of task {node.id!r} is settled")
