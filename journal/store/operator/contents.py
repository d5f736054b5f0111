"""What hangs on one intent: its steps, its stream, its waits and its children."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.schema.core import events, intents, steps, waits
from journal.store.sql import Statement, param, readable

_s, _e, _c = steps.c, events.c, intents.c


class StoredStep(NamedTuple):
    name: str
    sort: str
    state: str
    result: str
    error: str | None
    started_at: float | None
    finished_at: float | None
    tries: int


def is_step() -> sa.ColumnElement[bool]:
    """Leaves out the records that only serve a replay.

    Those are the calls that have begun and have no outcome, and the links to children, which are
    shown as intents of their own.
    """
    return sa.and_(_s.state != "begun", sa.or_(_s.sort != "child", _s.state != "done"))


_STEPS = Statement(
    lambda: (
        sa.select(*readable(steps, StoredStep._fields))
        .where(_s.intent_id == param("id"), is_step())
        .order_by(_s.seq.desc(), _s.finished_at.desc(), _s.name.desc())
        .limit(param("limit"))
        .offset(param("skip"))
    )
)
_STEP_COUNT = Statement(
    lambda: sa.select(sa.func.count()).where(_s.intent_id == param("id"), is_step())
)
_STEP_RESULT = Statement(
    lambda: sa.select(_s.result).where(_s.intent_id == param("id"), _s.name == param("name"))
)
_EMITTED = Statement(
    lambda: (
        sa.select(_e.cursor, _e.value, _e.scope, _e.reset)
        .where(_e.intent_id == param("id"), _e.cursor > param("after"))
        .order_by(_e.cursor)
        .limit(param("limit"))
    )
)
_LAST_CURSOR = Statement(
    lambda: sa.select(sa.func.max(_e.cursor)).where(_e.intent_id == param("id"))
)
_TOPICS = Statement(
    lambda: sa.select(waits.c.topic).where(waits.c.intent_id == param("id")).limit(param("limit"))
)
_CHILDREN = Statement(
    lambda: (
        sa.select(_c.id)
        .where(_c.parent_id == param("id"))
        .order_by(_c.id + 0)
        .limit(param("limit"))
    )
)
_CHILD_COUNTS = Statement(
    lambda: (
        sa.select(_c.state, sa.func.count()).where(_c.parent_id == param("id")).group_by(_c.state)
    )
)


@Statement
def _OPEN_BELOW() -> sa.ClauseElement:
    first = sa.select(_c.id, _c.settled_at).where(_c.parent_id == param("id"))
    below = first.cte("below", recursive=True)
    below = below.union(sa.select(_c.id, _c.settled_at).where(_c.parent_id == below.c.id))
    return sa.select(below.c.id).where(below.c.settled_at.is_(None)).order_by(below.c.id)


def latest_steps(
    tx: Tx, intent_id: int, limit: int, before: int | None = None
) -> tuple[list[StoredStep], int]:
    """The latest of all, or of the first `before`, oldest first; and how many there are in all.

    A large result is still the reference to its chunks.
    """
    [(count,)] = tx.all(_STEP_COUNT, id=intent_id)
    skip = 0 if before is None else max(count - before, 0)
    found = tx.all(_STEPS, id=intent_id, limit=limit, skip=skip)
    return [StoredStep(*values) for values in reversed(found)], count


def step_result(tx: Tx, intent_id: int, name: str) -> str | None:
    found = tx.one(_STEP_RESULT, id=intent_id, name=name)
    return found[0] if found else None


def last_cursor(tx: Tx, intent_id: int) -> int:
    return tx.all(_LAST_CURSOR, id=intent_id)[0][0] or 0


def emitted(tx: Tx, intent_id: int, after: int, limit: int) -> list[tuple[Any, ...]]:
    return tx.all(_EMITTED, id=intent_id, after=after, limit=limit)


def topics(tx: Tx, intent_id: int, limit: int) -> list[str]:
    return sorted(each for (each,) in tx.all(_TOPICS, id=intent_id, limit=limit))


def first_children(tx: Tx, intent_id: int, limit: int) -> list[int]:
    return [each for (each,) in tx.all(_CHILDREN, id=intent_id, limit=limit)]


def child_counts(tx: Tx, intent_id: int) -> dict[str, int]:
    return dict(sorted(tx.all(_CHILD_COUNTS, id=intent_id)))


def open_below(tx: Tx, intent_id: int) -> list[int]:
    return [each for (each,) in tx.all(_OPEN_BELOW, id=intent_id)]
