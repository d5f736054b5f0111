"""Every change to the task tree, as a function from a `Tree` to its draft.

Two checks carry the guarantees. `is_current` refuses a run that was interrupted or replaced, so
no stale result is stored. `awaits` lets only the child that a parent is waiting for release it,
so no result arrives twice or from a stranger. A transition that raises must not be committed.

    active --delegate--> delegated --its last child ends--> active
    active --interrupt--> interrupted --resume--> active
    active --complete, fail--> completed
    any --delete--> deleted
"""

import hashlib
import json
from collections.abc import Mapping

from journal.model.codec import same_value
from journal.model.errors import InvalidInput
from journal.tasks.ids import folded
from journal.tasks.records import Node, Report, Run, TransitionRefused, from_json, to_json
from journal.tasks.tree import Acknowledge, ActionOutcome, Call, HandOff, Send, Settle, Tree


def is_current(node: Node, run: Run) -> bool:
    return node.generation == run.generation


def awaits(parent: Node, child_id: str) -> bool:
    return child_id in parent.awaiting


def create(tree: Tree, task_id: str, data: str, *, start: bool, external: bool) -> Node:
    _check_free(tree, task_id)
    node = Node(task_id, owner_id=tree.me, external=external, hosted=tree.has_host, data=data)
    return _launch(tree, node, "start") if start else tree.put(node)


def save(tree: Tree, run: Run, data: str) -> Node:
    return tree.put(_running(tree, run), data=data)


def stage(tree: Tree, run: Run, action_id: str, kind: str, data: str) -> Node:
    node = _running(tree, run)
    outcome = tree.outcome_of(node.id, action_id)
    if outcome == "done":
        return node
    if outcome is not None:
        raise TransitionRefused(f"action {action_id!r} of task {node.id!r} was {outcome} before")
    if node.status == "completed":
        raise _wrong_status(node, "stage an action")
    replays = node.action_replays if node.action_id == action_id else 0
    return tree.put(
        node, action_id=action_id, action_kind=kind, action_data=data, action_replays=replays
    )


def delegate(
    tree: Tree, run: Run, children: Mapping[str, str], action_id: str | None, *, external: bool
) -> list[Node]:
    """`children` holds each new child's data."""
    parent = _running(tree, run)
    origins = {child_id: _delegation_digest(action_id, data) for child_id, data in children.items()}
    existing = [
        child
        for child in filter(None, map(tree.get, children))
        if child.exists and (child.parent_id, child.origin) == (parent.id, origins[child.id])
    ]
    if len(existing) == len(children):
        return existing
    if parent.status not in ("active", "delegated"):
        raise _wrong_status(parent, "delegate")
    _check_pending(parent, action_id)
    if len({folded(child_id) for child_id in children}) < len(children):
        raise InvalidInput("two of the children's ids differ only in case; rename one")
    for child_id in children:
        _check_free(tree, child_id)
    replaced = [
        child
        for child in filter(None, map(tree.get, parent.awaiting))
        if child.parent_id == parent.id and child.status != "deleted"
    ]
    for child in replaced:
        detach(tree, child, f"task {parent.id!r} replaced it")
    hosted = tree.has_host or parent.hosted
    created = []
    for child_id, data in children.items():
        child = Node(
            child_id,
            parent_id=parent.id,
            root_id=parent.root_id or parent.id,
            owner_id=parent.owner_id if hosted and not tree.has_host else tree.me,
            external=external,
            origin=origins[child_id],
            data=data,
        )
        created.append(_launch(tree, child, "start") if hosted else tree.put(child))
    if parent.handoff == "claimed":
        tree.effects.append(Acknowledge(parent.id))
    gone = {child.id for child in replaced}
    tree.put(
        settle(tree, parent, action_id, "done"),
        status="delegated",
        handoff=None,
        awaiting=tuple(children),
        delegated_to=created[-1].id,
        child_ids=(*(each for each in parent.child_ids if each not in gone), *children),
    )
    return created


def finish(
    tree: Tree, run: Run, result: str | None, error: str | None, action_id: str | None
) -> Node:
    """Complete a task with a result, or fail it with an error."""
    node = _running(tree, run)
    if node.status == "completed":
        if node.error == error and same_value(from_json(node.result), from_json(result)):
            return node
        raise TransitionRefused(f"task {node.id!r} has already ended, with another outcome")
    if node.status != "active":
        raise _wrong_status(node, "end")
    _check_pending(node, action_id)
    tree.effects.append(Acknowledge(node.id))
    node = tree.put(
        settle(tree, node, action_id, "done"),
        status="completed",
        handoff=None,
        result=result,
        error=error,
        summary=_summary(result, error),
    )
    release(tree, node.parent_id, node.id, report_of(node), fallback_owner=_fallback_owner(node))
    return node


def reject(tree: Tree, task_id: str, action_id: str, why: str) -> Node:
    """Settles by id, so an action staged in its place survives."""
    return tree.put(settle(tree, _require(tree, task_id), action_id, "rejected", why))


def reject_refused(tree: Tree, run: Run, action_id: str | None, why: str) -> None:
    """Reject the action behind a refused call, unless the call came from a stale run."""
    node = tree.get(run.id)
    if node is not None and is_current(node, run):
        tree.put(settle(tree, node, action_id, "rejected", why))


def interrupt(tree: Tree, task_id: str, why: str, *, lost: bool) -> Node:
    """The one rule for an interrupt, by a caller or by recovery."""
    node = _require(tree, task_id)
    if node.status != "active":
        return node
    _stop(tree, node)
    return tree.put(
        _fail_exhausted_action(tree, node) if tree.has_host else node,
        status="interrupted",
        generation=node.generation + 1,
        handoff=None,
        lost=lost,
        reason=why,
    )


def resume(tree: Tree, task_id: str, *, external: bool) -> Node:
    node = _require(tree, task_id)
    if node.status != "interrupted":
        raise _wrong_status(node, "be resumed")
    node = tree.put(
        node,
        generation=node.generation + 1,
        owner_id=tree.me,
        process=None,
        external=external,
        hosted=tree.has_host,
        lost=False,
        reason=None,
    )
    return reactivate(tree, node, fallback_owner=None)


def abandon(tree: Tree, task_id: str) -> Node:
    node = _require(tree, task_id)
    if node.status == "deleted":
        raise _wrong_status(node, "be abandoned")
    detached = detach(tree, node, "it was abandoned")
    _remove_child(tree, node, None, fallback_owner=tree.me)
    return detached


def delete(tree: Tree, task_id: str) -> None:
    node = _require(tree, task_id)
    if node.status != "deleted":
        delete_subtree(
            tree, node, Report(node.id, "deleted", error="it was deleted"), fallback_owner=tree.me
        )


def delete_subtree(
    tree: Tree, top: Node, report: Report | None, *, fallback_owner: int | None
) -> None:
    """Leave a tombstone for each task of a subtree, and tell a waiting parent."""
    for node in list(tree.subtree(top)):
        if node.status == "active" or (node.status == "delegated" and node.process is not None):
            _stop(tree, node)
        tree.effects.append(Acknowledge(node.id))
        tree.put(Node(node.id, "deleted", node.generation + 1, node.turn, node.parent_id))
    _remove_child(tree, top, report, fallback_owner=fallback_owner)


def detach(tree: Tree, top: Node, why: str) -> Node:
    """Make an idle subtree a tree of its own. Its old parent's side is the caller's to change."""
    for node in list(tree.subtree(top, awaited_only=True)):
        if node.status == "active" and tree.may_be_alive(node):
            raise TransitionRefused(f"task {node.id!r} may still be running; interrupt it first")
        tree.put(interrupt(tree, node.id, why, lost=False), lost=False)
    return make_root(tree, _require(tree, top.id), why)


def make_root(tree: Tree, top: Node, why: str) -> Node:
    if top.parent_id is None:
        return top
    for node in list(tree.subtree(top))[1:]:
        tree.put(node, root_id=top.id)
    if top.action_kind == "finish_subtask":
        top = settle(tree, top, top.action_id, "dropped", why)
    return tree.put(top, parent_id=None, root_id=None)


def release(
    tree: Tree,
    parent_id: str | None,
    child_id: str,
    report: Report | None,
    *,
    fallback_owner: int | None,
) -> None:
    """End a parent's wait for one child.

    If the parent has no host and no live owner, `fallback_owner` becomes its owner.
    """
    parent = tree.get(parent_id)
    if parent is None or not awaits(parent, child_id):
        return
    if report is not None:
        tree.effects.append(Send(parent.id, report))
        if report.outcome in ("completed", "failed"):
            summary = _summary(report.result, report.error)
            parent = tree.put(parent, completed_by=child_id, summary=summary)
    parent = tree.put(parent, awaiting=tuple(each for each in parent.awaiting if each != child_id))
    if not parent.awaiting:
        reactivate(tree, parent, fallback_owner)
    elif not _needs_hand_off(tree, parent):
        tree.effects.append(Acknowledge(parent.id))


def settle(
    tree: Tree, node: Node, action_id: str | None, outcome: ActionOutcome, why: str | None = None
) -> Node:
    """The task without its pending action, if that is the one named."""
    if action_id is None or node.action_id != action_id:
        return node
    tree.effects.append(Settle(node.id, action_id, outcome, why))
    return tree.put(node, action_id=None, action_kind=None, action_data=None, action_replays=0)


def report_of(node: Node) -> Report:
    return Report(node.id, "completed" if node.error is None else "failed", node.result, node.error)


def _remove_child(
    tree: Tree, child: Node, report: Report | None, *, fallback_owner: int | None
) -> None:
    if (parent := tree.get(child.parent_id)) is not None and parent.exists:
        tree.put(
            parent,
            child_ids=tuple(each for each in parent.child_ids if each != child.id),
            delegated_to=None if parent.delegated_to == child.id else parent.delegated_to,
        )
        release(tree, parent.id, child.id, report, fallback_owner=fallback_owner)


def reactivate(tree: Tree, node: Node, fallback_owner: int | None) -> Node:
    if _needs_hand_off(tree, node):
        return _launch(tree, _fail_exhausted_action(tree, node), "resume")
    tree.effects.append(Acknowledge(node.id))
    owner_id = (
        fallback_owner
        if fallback_owner is not None and not tree.may_be_alive(node)
        else node.owner_id
    )
    return tree.put(node, status="active", owner_id=owner_id)


def _needs_hand_off(tree: Tree, node: Node) -> bool:
    """A task that another live process runs without a host stays that process's to continue."""
    if node.hosted or not tree.has_host:
        return node.hosted
    return node.owner_id in (None, tree.me) or not tree.may_be_alive(node)


def _launch(tree: Tree, node: Node, call: Call) -> Node:
    hand_off = HandOff(call, node.id, node.generation, node.turn + 1, node.owner_id)
    if node.action_id is not None:
        tree.effects.append(hand_off._replace(call="replay", action_id=node.action_id))
    tree.effects.append(hand_off)
    return tree.put(
        node,
        status="active",
        turn=hand_off.turn,
        hosted=True,
        handoff="waiting",
        action_replays=node.action_replays + (node.action_id is not None),
    )


def _stop(tree: Tree, node: Node) -> None:
    if node.hosted and node.handoff != "waiting" and tree.may_be_alive(node):
        # Only its own process can stop a thread; any host can stop a supervised process.
        owner_id = node.owner_id if node.process is None else None
        tree.effects.append(HandOff("stop", node.id, node.generation, node.turn, owner_id))


def _fail_exhausted_action(tree: Tree, node: Node) -> Node:
    if node.action_id is None or node.action_replays < (tree.max_replays or float("inf")):
        return node
    why = f"it was still pending after {node.action_replays} replays"
    tree.notes.append(f"action {node.action_id!r} of task {node.id!r} failed: {why}")
    return settle(tree, node, node.action_id, "failed", why)


def _fallback_owner(child: Node) -> int | None:
    return None if child.external else child.owner_id


def _require(tree: Tree, task_id: str) -> Node:
    if (node := tree.get(task_id)) is None:
        raise TransitionRefused(f"there is no task {task_id!r}")
    return node


def _running(tree: Tree, run: Run) -> Node:
    node = _require(tree, run.id)
    if not node.exists:
        raise _wrong_status(node, "be changed")
    if not is_current(node, run):
        raise TransitionRefused(
            f"this run of task {node.id!r} is stale: it has generation {run.generation}, "
            f"and the task is {node.status} in generation {node.generation}"
        )
    return node


def _check_free(tree: Tree, task_id: str) -> None:
    if (node := tree.get(task_id)) is not None:
        raise TransitionRefused(f"the id {task_id!r} is taken: that task is {node.status}")
    if (twin := tree.twin(task_id)) is not None:
        raise InvalidInput(
            f"the ids {task_id!r} and {twin!r} differ only in case or encoding, and would share "
            "a directory on some disks; choose another"
        )


def _check_pending(node: Node, action_id: str | None) -> None:
    if action_id not in (None, node.action_id):
        raise TransitionRefused(f"{action_id!r} is not the pending action of task {node.id!r}")


def _wrong_status(node: Node, verb: str) -> TransitionRefused:
    return TransitionRefused(f"task {node.id!r} is {node.status}, so it cannot {verb}")


def _delegation_digest(action_id: str | None, data: str) -> str:
    call = json.dumps([action_id, json.loads(data)], sort_keys=True)
    return hashlib.sha256(call.encode()).hexdigest()[:16]


def _summary(result: str | None, error: str | None) -> str | None:
    """The record's `completionResultSummary`, which Zoo Code and Roo Code read as a string."""
    if error is not None:
        return to_json(f"failed: {error}")
    if result in (None, "null"):
        return None
    return result if result.startswith('"') else to_json(result)
