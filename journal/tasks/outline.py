"""The whole tree in reading order, with who waits for whom and why."""

from collections import defaultdict

import msgspec

from journal.engine.extension import Engine
from journal.store.database import Tx
from journal.store.queries import intents
from journal.store.queries import tasks as store
from journal.tasks import rules
from journal.tasks.records import Node
from journal.tasks.stored import StoredTree

_MOST_NAMED = 5


class Entry(msgspec.Struct):
    id: str
    depth: int
    status: str
    generation: int
    parent_id: str | None
    awaiting: tuple[str, ...]
    pending_action: str | None
    why: str


def outline(engine: Engine, tx: Tx, *, open_only: bool) -> list[Entry]:
    """Each task follows its parent. One whose parent is not shown stands at the top."""
    rows = (store.open_outlines if open_only else store.all_outlines)(tx, engine.domain)
    nodes = {values["id"]: Node(**values) for values in rows if values["status"] != "deleted"}
    tree = StoredTree(engine, tx)
    tree.before.update(nodes)
    below: defaultdict[str | None, list[Node]] = defaultdict(list)
    for node in nodes.values():
        below[node.parent_id if node.parent_id in nodes else None].append(node)
    entries: dict[str, Entry] = {}
    # Start from the roots. Any node still unvisited after them is in a cycle, or below one.
    for top in (*below[None], *nodes.values()):
        stack = [(top, 0)]
        while stack:
            node, depth = stack.pop()
            if node.id not in entries:
                why = _why(tree, engine.domain, node)
                facts = node.generation, node.parent_id, node.awaiting, node.action_id
                entries[node.id] = Entry(node.id, depth, node.status, *facts, why)
                stack += [(child, depth + 1) for child in reversed(below[node.id])]
    return list(entries.values())


def _why(tree: StoredTree, domain: str, node: Node) -> str:
    match node.status:
        case "delegated":
            named = [_awaited(tree, node, child) for child in node.awaiting[:_MOST_NAMED]]
            more = len(node.awaiting) - len(named)
            return f"waits for {', '.join(named)}" + (f" and {more} more" if more else "")
        case "completed":
            return "" if node.error is None else f"failed: {node.error}"
        case "interrupted":
            return f"{node.reason or 'its run was stopped'}; resume or abandon it"
        case "quarantined":
            return node.reason or ""
    hand_offs = store.handoffs(tree.tx, domain, node.id) if node.handoff else []
    if hand_offs and (row := intents.peek(tree.tx, hand_offs[-1])):
        return f"waits for a host: {row.label} is {row.state}" + f" after {row.error}" * bool(
            row.error
        )
    if node.external or node.owner_id is None:
        return "its owner is external"
    owner = f"owner {node.owner_id}" if node.process is None else f"process {node.process!r}"
    return f"run by {owner}" if tree.may_be_alive(node) else f"{owner} is gone; run recovery"


def _awaited(tree: StoredTree, parent: Node, child_id: str) -> str:
    overdue, child = rules.overdue_report(tree, parent.id, child_id), tree.get(child_id)
    if overdue is not None or child is None:
        return f"{child_id} ({overdue.outcome if overdue else 'missing'}; run recovery)"
    return f"{child_id} ({child.status})"
