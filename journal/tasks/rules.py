"""The transitions that no caller asks for: a hand-off's claim and end, and repair."""

from journal.model.records import State
from journal.tasks import transitions
from journal.tasks.records import Node, Report
from journal.tasks.tree import Acknowledge, HandOff, Tree


def subject_of(tree: Tree, hand_off: HandOff) -> Node | None:
    """The task that a hand-off is about, or None if it has moved on. A stop is never too late."""
    node = tree.get(hand_off.task_id)
    if node is None or hand_off.call == "stop":
        return node
    if (node.status, node.generation, node.turn) != ("active", hand_off.generation, hand_off.turn):
        return None
    if hand_off.call == "replay":
        has_run = node.handoff is not None or tree.may_be_alive(node)
        return node if has_run and node.action_id == hand_off.action_id else None
    return node if node.handoff is not None else None


def claim(tree: Tree, hand_off: HandOff, process: str | None) -> None:
    """Whoever takes a start or a resume owns the task, itself or through a supervised `process`."""
    if hand_off.call in ("start", "resume") and (node := subject_of(tree, hand_off)):
        tree.put(node, owner_id=tree.me, process=process, handoff="claimed")


def end(tree: Tree, hand_off: HandOff, state: State, why: str, *, caller_hears: bool) -> None:
    """`caller_hears` says that the call which asked for a start is there to raise its failure."""
    node = subject_of(tree, hand_off)
    if node is None or hand_off.call == "stop":
        return
    parent = tree.get(node.parent_id)
    if hand_off.call == "replay":
        if state in ("rejected", "failed"):
            transitions.settle(tree, node, hand_off.action_id, state, why)
    elif state == "done":
        tree.effects.append(Acknowledge(node.id))
        tree.put(node, handoff=None)
    elif hand_off.call == "start" and parent is not None and transitions.awaits(parent, node.id):
        if state == "rejected":
            node = tree.put(node, handoff="waiting")  # Nothing was launched, so nothing is stopped.
        if caller_hears and parent.awaiting == (node.id,):
            # The caller gets the error and keeps running the parent. Messages that the parent has
            # not received yet wait for its next resume.
            owner_id = parent.owner_id if tree.may_be_alive(parent) else tree.me
            tree.put(parent, status="active", awaiting=(), owner_id=owner_id)
        transitions.delete_subtree(
            tree, node, Report(node.id, "not_started", error=why), fallback_owner=None
        )
    else:
        reason = f"its {hand_off.call} was not carried out: {why}"
        transitions.interrupt(tree, node.id, reason, lost=True)


def repair(tree: Tree, task_id: str) -> None:
    """Stop awaiting children that will never report, and interrupt a task whose owner died."""
    node = tree.get(task_id)
    for child_id in node.awaiting if node else ():
        if (report := overdue_report(tree, task_id, child_id)) is not None:
            has_ended = report.outcome in ("completed", "failed")
            if (
                has_ended
                and (child := tree.get(child_id))
                and child.action_kind == "finish_subtask"
            ):
                transitions.settle(tree, child, child.action_id, "done")
            transitions.release(tree, task_id, child_id, report, fallback_owner=None)
            why = "it had ended" if has_ended else report.error
            tree.notes.append(f"task {task_id!r} no longer awaits {child_id!r}: {why}")
    node = tree.get(task_id)
    if node and node.status == "active" and node.handoff is None and not tree.may_be_alive(node):
        owner = f"owner {node.owner_id}" if node.process is None else f"process {node.process!r}"
        transitions.interrupt(tree, task_id, f"its {owner} is gone", lost=True)


def overdue_report(tree: Tree, parent_id: str, child_id: str) -> Report | None:
    """What a parent should have been told by now about a child that it awaits."""
    child = tree.get(child_id)
    if child is None:
        return Report(child_id, "missing", error="there is no such task")
    if child.status == "deleted":
        return Report(child_id, "deleted", error="it was deleted")
    if child.status == "quarantined":
        return None
    if child.parent_id != parent_id:
        return Report(child_id, "missing", error="it is not this task's child")
    return transitions.report_of(child) if child.status == "completed" else None
