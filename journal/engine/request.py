"""A caller's arguments, checked and encoded before anything is written."""

import functools
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec

from journal.engine import budgets
from journal.engine.attempt import Claimant
from journal.engine.core import Engine
from journal.engine.kind import Kind
from journal.engine.replay import naming
from journal.engine.replay.execution import Scope, current, enclosing
from journal.model.errors import (
    Duration,
    InvalidInput,
    KeyConflict,
    Rejected,
    check_seconds,
    misuse,
)
from journal.model.flow import check_priority
from journal.model.records import Row
from journal.model.text import check_name
from journal.model.usage import Budget, check_budget
from journal.store.database import Tx

Deadline = float | timedelta | datetime

DEEPEST_NESTING = 1000


class Request(msgspec.Struct):
    engine: Engine
    kind: Kind
    payload: str
    value: Any
    """The payload as the handler gets it."""
    key: str | None = None
    subjects: Sequence[str] = ()
    delay: float = 0.0
    deadline: float | datetime | None = None
    timeout: float | None = None
    """How long its caller waits."""
    trace: str | None = None
    priority: int | None = None
    group: str | None = None
    scheduled_for: float | None = None
    debounce: str | None = None
    max_delay: float | None = None
    attach: Callable[[Tx, Row], None] | None = None
    """Stores what else belongs to a new row, in its transaction."""
    claimant: Claimant | None = None
    """Who claims the row at once, if nothing holds it back."""

    scope: Scope | None = None
    """Where in another operation it was called."""
    child: naming.Child | None = None
    """How a replay of that operation knows it."""
    awaited: bool = False
    """That operation waits for it."""
    submitted_by: int | None = None
    """Its parent, if that only caused it: no replay of the parent will look for it."""
    attended_by: Row | None = None
    """The row whose handler calls it, if it is attended and so is no durable call of that."""
    blocked_on: str | None = None
    """What it must wait for, if it is a child that its map has not yet let in."""
    linked: bool = False

    def check_payload(self, row: Row) -> Row:
        """Return the row that has this key, or raise if it was recorded for something else."""
        if self.kind.has_payload(row, self.payload, self.value):
            return row
        inherited = self.scope and self.scope.execution.history.inherited
        if inherited and row.id in inherited.children:
            return row
        conflict = f"{row.label} was recorded with another payload"
        if self.scope is None:
            raise KeyConflict(f"{conflict}; use another key")
        advice = "a replay must repeat its nested calls; compute what varies in intent.step()"
        if row.kind.startswith("messages."):
            advice += (
                ", and stream what may differ between tries, such as tokens, with intent.emit()"
            )
        raise misuse(KeyConflict(f"{conflict}; {advice}"))


def prepare(
    engine: Engine,
    kind: Kind,
    payload: Any,
    *,
    key: str | None = None,
    subject: str | None = None,
    subjects: Sequence[str] = (),
    delay: Duration = 0.0,
    deadline: Deadline | None = None,
    priority: int | None = None,
    group: str | None = None,
    budget: Budget | None = None,
    timeout: Duration | None = None,
    nest: bool = True,
    label: str | None = None,
) -> Request:
    """Inside an operation, unless `nest` is off, a missing key is derived from the caller's path.

    `label` stands for the kind's name in such a key. `subjects` are a built-in kind's own, and
    `subject` is a user's.
    """
    text, value = kind.payloads.encode(payload, "the payload")
    _ = kind.results  # A result type that cannot be stored is refused now, not after the effect.
    request = Request(engine, kind, text, value, key, subjects)
    if key is not None:
        check_name(key, "key")
    if subject is not None:
        request.subjects = (check_name(subject, "subject"),)
    if priority is not None:
        check_priority(priority)
        request.priority = priority
    if group is not None:
        request.group = check_name(group, "group")
    if budget is not None:
        request.attach = functools.partial(budgets.attach, check_budget(budget))
    if timeout is not None:
        request.timeout = check_seconds(timeout, "timeout")
    if delay:
        request.delay = check_seconds(delay, "delay")
    if deadline is not None:
        request.deadline = _checked_deadline(deadline)
    if engine.observer is not None:
        request.trace = engine.observer.trace(kind.name)
    if nest and current.get() and not kind.attended and (scope := enclosing(engine)):
        check_depth(scope)
        child = naming.name_child(scope, kind, label or kind.name, text, key)
        inherited = None if child.known else scope.execution.history.inherited
        if inherited and (kept := inherited.child_for(child.path, text)):
            child = naming.Child(kept[0], kept[1].key or child.key, kept[1])
        request.scope, request.child, request.key = scope, child, child.key
    elif kind.attended and (scope := enclosing(engine)):
        request.attended_by = scope.execution.row
    return request


def check_depth(scope: Scope) -> None:
    if scope.execution.depth + 1 >= DEEPEST_NESTING:
        raise Rejected(f"operations nest at most {DEEPEST_NESTING:,} deep; use a loop, or submit")


def _checked_deadline(deadline: Deadline) -> float | datetime:
    if isinstance(deadline, datetime):
        if deadline.utcoffset() is None:
            raise InvalidInput("a deadline needs a time zone, as in datetime.now(UTC) + ...")
        return deadline
    return check_seconds(deadline, "deadline")
