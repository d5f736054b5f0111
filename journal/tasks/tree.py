"""What a transition reads, and the draft of what it changes. Nothing here does I/O."""

import abc
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from journal.tasks.records import Node, Report

Call = Literal["start", "resume", "stop", "replay"]
ActionOutcome = Literal["done", "rejected", "failed", "dropped"]


class Send(NamedTuple):
    """Give a task a completion message."""

    task_id: str
    report: Report


class Acknowledge(NamedTuple):
    """A task's messages have reached it, and are not to be handed over again."""

    task_id: str


class Settle(NamedTuple):
    """Remember how a pending action ended."""

    task_id: str
    action_id: str
    outcome: ActionOutcome
    why: str | None


class HandOff(NamedTuple):
    """Make a call to the host, about one turn of a task."""

    call: Call
    task_id: str
    generation: int
    turn: int
    owner_id: int | None
    """The process whose host gets the first chance."""
    action_id: str | None = None


Effect = Send | Acknowledge | Settle | HandOff


class Tree(abc.ABC):
    """The tasks as one process sees them. Whoever made it commits `changed` and `effects`."""

    def __init__(self, me: int, *, has_host: bool, max_replays: int | None) -> None:
        self.me, self.has_host, self.max_replays = me, has_host, max_replays
        self.before: dict[str, Node | None] = {}
        self.changed: dict[str, Node] = {}
        """In the order in which their files are to be written."""
        self.effects: list[Effect] = []
        self.notes: list[str] = []
        self._added: defaultdict[str | None, list[str]] = defaultdict(list)

    @abc.abstractmethod
    def load(self, task_id: str) -> Node | None: ...

    @abc.abstractmethod
    def load_children(self, task_id: str) -> list[str]: ...

    @abc.abstractmethod
    def twin(self, task_id: str) -> str | None:
        """The stored id that would share this one's directory."""

    @abc.abstractmethod
    def outcome_of(self, task_id: str, action_id: str) -> str | None:
        """How an action was settled, if it was."""

    @abc.abstractmethod
    def owner_is_gone(self, owner_id: int) -> bool: ...

    @abc.abstractmethod
    def process_is_gone(self, name: str) -> bool: ...

    def get(self, task_id: str | None) -> Node | None:
        if task_id is None:
            return None
        if task_id not in self.before:
            self.before[task_id] = self.load(task_id)
        return self.changed.get(task_id) or self.before[task_id]

    def put(self, node: Node, **changes: Any) -> Node:
        node = replace(node, **changes)
        if node != self.get(node.id):
            self.changed[node.id] = node
        return node

    def add_adopted(self, node: Node) -> None:
        """Add a task whose files are already as it describes them."""
        self.before[node.id] = self.changed[node.id] = node
        self._added[node.parent_id].append(node.id)

    def may_be_alive(self, node: Node) -> bool:
        """Whether anything may be running the task, or launching it."""
        if node.external or node.owner_id is None:
            return True
        if node.process is not None and not self.process_is_gone(node.process):
            return True
        depends_on_owner = node.process is None or node.handoff is not None
        return depends_on_owner and not self.owner_is_gone(node.owner_id)

    def subtree(self, top: Node, *, awaited_only: bool = False) -> Iterator[Node]:
        """A task and its descendants, each before its children."""
        stack, seen = [top], {top.id}
        while stack:
            yield (node := stack.pop())
            below = node.awaiting if awaited_only else self._children(node.id)
            for child in filter(None, map(self.get, below)):
                is_new = child.id not in seen and child.status != "deleted"
                if is_new and child.parent_id == node.id:
                    seen.add(child.id)
                    stack.append(child)

    def _children(self, task_id: str) -> tuple[str, ...]:
        return (*self.load_children(task_id), *self._added.get(task_id, ()))
