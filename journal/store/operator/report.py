"""What reports and gauges read. No query walks the settled rows, and none loads a payload."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.operator.contents import is_step
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import events, history, intents, steps
from journal.store.schema.tasks import OPEN, tasks
from journal.store.sql import Statement, among, epoch, param, readable, text_list

_WINDOW = 50_000
"""How many of the latest rows of a table are searched for those of one domain."""
_STEP_EVENTS = {"done": "step finished", "started": "step started"}


class IntentFacts(NamedTuple):
    id: int
    kind: str
    key: str | None
    state: str
    attempt: int
    owner_id: int | None
    created_at: float | None
    started_at: float | None
    settled_at: float | None


class Event(NamedTuple):
    at: float | None
    event: str
    detail: str = ""
    attempt: int | None = None
    owner_id: int | None = None
    started_at: float | None = None


class TaskFacts(NamedTuple):
    id: str
    parent_id: str | None
    status: str
    lost: bool
    reason: str | None
    error: str | None
    awaiting: str
    handoff: str | None
    process: str | None
    external: bool
    owner_id: int | None
    action_id: str | None
    updated_at: float | None


_c, _t = intents.c, tasks.c


def _latest_first(table: sa.Table, intent_id: str) -> sa.Select[Any]:
    """The ids of this domain's intents that the latest rows of a table name."""
    columns = table.c.id.label("position"), table.c[intent_id].label("intent_id")
    window = sa.select(*columns).order_by(table.c.id.desc()).limit(_WINDOW).subquery()
    domain = sa.select(_c.domain).where(_c.id == window.c.intent_id).scalar_subquery()
    return (
        sa.select(window.c.intent_id)
        .where(domain == param("domain"))
        .group_by(window.c.intent_id)
        .order_by(sa.func.max(window.c.position).desc())
        .limit(param("limit"))
    )


def _select_tasks(*conditions: sa.ColumnElement[bool] | sa.TextClause) -> sa.Select[Any]:
    query = sa.select(*readable(tasks, TaskFacts._fields)).limit(param("limit"))
    return query.where(_t.domain == param("domain"), _t.status != "deleted", *conditions)


_BACKLOG = Statement(
    lambda: (
        sa.select(_c.state, sa.func.count(), epoch(sa.func.min(_c.next_attempt_at)))
        .where(open_in_domain())
        .group_by(_c.state)
    )
)
_TROUBLED = Statement(lambda: _latest_first(history, "intent_id"))
_LATEST = Statement(lambda: _latest_first(intents, "id"))
_INTENT = Statement(
    lambda: sa.select(*readable(intents, IntentFacts._fields)).where(_c.id == param("id"))
)
_CHILDREN = Statement(
    lambda: (
        sa.select(_c.id).where(_c.parent_id == param("id")).order_by(_c.id).limit(param("limit"))
    )
)
_LAST_CURSOR = Statement(
    lambda: sa.select(sa.func.max(events.c.cursor)).where(events.c.intent_id == param("id"))
)
_EVENTS = Statement(
    lambda: (
        sa.select(*readable(history, Event._fields))
        .where(history.c.intent_id == param("id"))
        .order_by((history.c.id + 0).desc())  # So that no planner walks the whole primary key.
        .limit(param("limit"))
    )
)
_STEPS = Statement(
    lambda: (
        sa.select(*readable(steps, ("name", "sort", "state", "started_at", "finished_at")))
        .where(steps.c.intent_id == param("id"), steps.c.sort != "alarm", is_step())
        .order_by(steps.c.finished_at.desc(), steps.c.seq.desc())  # Many share a millisecond.
        .limit(param("limit"))
    )
)
_STEP_NAMES = Statement(
    lambda: (
        sa.select(steps.c.name)
        .where(steps.c.intent_id == param("id"), is_step())
        .where(steps.c.sort != "alarm", steps.c.sort != "child")
        .order_by(steps.c.seq, steps.c.finished_at, steps.c.name)
    )
)
_OPEN_TASKS = Statement(
    lambda: _select_tasks(OPEN).order_by(
        sa.or_(_t.lost, _t.status == "quarantined").desc(), _t.updated_at.desc()
    )
)
_ROOT_TASKS = Statement(lambda: _select_tasks(_t.parent_id.is_(None)))
_NAMED_TASKS = Statement(lambda: _select_tasks(among(_t.id, "ids")))
_CHILD_TASKS = Statement(lambda: _select_tasks(_t.parent_id == param("id")))


def backlog(tx: Tx, domain: str) -> tuple[dict[str, int], float]:
    """The open rows by state, and the seconds for which the longest due one has been due."""
    groups = tx.all(_BACKLOG, domain=domain)
    late = [tx.now - due for state, _, due in groups if state == "pending" and due is not None]
    return {state: count for state, count, _ in groups}, max([0.0, *late])


def troubled(tx: Tx, domain: str, limit: int) -> list[int]:
    """The intents that most recently left a history row."""
    return [each for (each,) in tx.all(_TROUBLED, domain=domain, limit=limit)]


def latest(tx: Tx, domain: str, limit: int) -> list[int]:
    return [each for (each,) in tx.all(_LATEST, domain=domain, limit=limit)]


def intent(tx: Tx, intent_id: int) -> IntentFacts | None:
    values = tx.one(_INTENT, id=intent_id)
    return IntentFacts(*values) if values else None


def children(tx: Tx, intent_id: int, limit: int) -> list[int]:
    return [each for (each,) in tx.all(_CHILDREN, id=intent_id, limit=limit)]


def last_cursor(tx: Tx, intent_id: int) -> int:
    [(cursor,)] = tx.all(_LAST_CURSOR, id=intent_id)
    return cursor or 0


def last_events(tx: Tx, intent_id: int, limit: int) -> list[Event]:
    """Oldest first."""
    return [Event(*values) for values in reversed(tx.all(_EVENTS, id=intent_id, limit=limit))]


def last_steps(tx: Tx, intent_id: int, limit: int) -> list[Event]:
    """Oldest first. Only those that ran code have a start."""
    recorded = reversed(tx.all(_STEPS, id=intent_id, limit=limit))
    return [
        Event(end, _STEP_EVENTS.get(state, "step failed"), name)._replace(
            started_at=start if sort == "step" else None
        )
        for name, sort, state, start, end in recorded
    ]


def step_names(tx: Tx, intent_id: int) -> list[str]:
    return [each for (each,) in tx.all(_STEP_NAMES, id=intent_id)]


def open_tasks(tx: Tx, domain: str, limit: int) -> list[TaskFacts]:
    """Those that need a person first, then the most recently changed."""
    return _tasks(tx, _OPEN_TASKS, domain=domain, limit=limit)


def root_tasks(tx: Tx, domain: str, limit: int) -> list[TaskFacts]:
    return _tasks(tx, _ROOT_TASKS, domain=domain, limit=limit)


def named_tasks(tx: Tx, domain: str, ids: Iterable[str], limit: int) -> list[TaskFacts]:
    return _tasks(tx, _NAMED_TASKS, domain=domain, ids=text_list(ids), limit=limit)


def child_tasks(tx: Tx, domain: str, parent_id: str, limit: int) -> list[TaskFacts]:
    return _tasks(tx, _CHILD_TASKS, domain=domain, id=parent_id, limit=limit)


def _tasks(tx: Tx, query: Statement, **params: Any) -> list[TaskFacts]:
    return [TaskFacts(*values) for values in tx.all(query, **params)]
