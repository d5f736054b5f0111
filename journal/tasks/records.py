"""A task as callers see it (`Task`), and as the transitions hold it (`Node`)."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from journal.model.errors import JournalError

Status = Literal["active", "delegated", "interrupted", "completed", "deleted", "quarantined"]
Outcome = Literal["completed", "failed", "not_started", "deleted", "missing"]


class TransitionRefused(JournalError):
    """The task's state does not allow the call. Not a `Rejected`, so it settles no operation."""


@dataclass(frozen=True)
class Action:
    """Something that a task is about to do, kept until it is done, rejected or replaced.

    Attributes:
        id: The id that it was staged under.
        kind: The type of action.
        data: Your own fields.
    """

    id: str
    kind: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Completion:
    """The message that tells a parent how a child ended.

    Attributes:
        child_id: The child's id.
        outcome: "completed", "failed", "not_started", "deleted" or "missing".
        result: What it completed with.
        error: Why there is no result, unless `outcome` is "completed".
    """

    child_id: str
    outcome: Outcome
    result: Any = None
    error: str | None = None


@dataclass(frozen=True)
class Task:
    """A snapshot of a task. A call that takes one trusts only its `id` and `generation`.

    Attributes:
        id: Its id.
        status: "active", "delegated", "interrupted" or "completed".
        parent_id: The task that delegated to it.
        root_id: The top of its tree.
        child_ids: The tasks that it has delegated to.
        awaiting: Those that it still waits for.
        pending_action: What it has staged, and not yet done.
        result: What it completed with.
        error: Why it failed, if it did.
        data: Your own fields.
    """

    id: str
    status: Status = "active"
    generation: int = 1
    """Rises when the task is interrupted or resumed, which makes the earlier run stale."""
    parent_id: str | None = None
    root_id: str | None = None
    child_ids: tuple[str, ...] = ()
    awaiting: tuple[str, ...] = ()
    pending_action: Action | None = None
    result: Any = None
    error: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    turn: int = 0
    """Rises with each start or resume. A hand-off that is repeated has the same turn."""


class Run(NamedTuple):
    """Who is calling: the part of a `Task` that is trusted."""

    id: str
    generation: int


class Report(NamedTuple):
    """A `Completion` whose result is still JSON text."""

    child_id: str
    outcome: Outcome
    result: str | None = None
    error: str | None = None

    def decoded(self) -> Completion:
        return Completion(self.child_id, self.outcome, from_json(self.result), self.error)


class Node(msgspec.Struct, frozen=True):
    """One row of `journal_tasks`. The last four fields are JSON text."""

    id: str
    status: Status = "active"
    generation: int = 1
    turn: int = 0
    parent_id: str | None = None
    root_id: str | None = None
    child_ids: tuple[str, ...] = ()
    awaiting: tuple[str, ...] = ()
    owner_id: int | None = None
    """The process that runs it, or that launched `process`. None if it was adopted."""
    process: str | None = None
    external: bool = False
    hosted: bool = False
    """Whether a host runs it, so that reactivating it takes a hand-off."""
    handoff: Literal["waiting", "claimed"] | None = None
    """How far this turn's start or resume has come, while it is open."""
    lost: bool = False
    """Interrupted against the orchestrator's will, and not yet resumed or abandoned."""
    reason: str | None = None
    action_id: str | None = None
    action_kind: str | None = None
    action_replays: int = 0
    delegated_to: str | None = None
    completed_by: str | None = None
    origin: str | None = None
    """A digest of the delegation that made it, by which a repeat is known."""
    error: str | None = None
    action_data: str | None = None
    summary: str | None = None
    result: str | None = None
    data: str = "{}"

    @property
    def exists(self) -> bool:
        return self.status not in ("deleted", "quarantined")

    def snapshot(self) -> Task:
        action = None
        if self.action_id is not None:
            action = Action(
                self.action_id, self.action_kind or "", from_json(self.action_data) or {}
            )
        return Task(
            id=self.id,
            status=self.status,
            generation=self.generation,
            parent_id=self.parent_id,
            root_id=self.root_id,
            child_ids=self.child_ids,
            awaiting=self.awaiting,
            pending_action=action,
            result=from_json(self.result),
            error=self.error,
            data=from_json(self.data),
            turn=self.turn,
        )


def to_json(value: Any, indent: int | None = None) -> str:
    """JSON text in which a lone surrogate stays escaped.

    JavaScript leaves one when it truncates a string in the middle of an emoji.
    """
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return text.encode(errors="backslashreplace").decode()


def from_json(text: str | None) -> Any:
    return None if text is None else json.loads(text)
