"""Statuses, log lines and the steps in flight."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.schema.core import intents, steps
from journal.store.schema.progress import logs, statuses, steps_in_flight
from journal.store.sql import (
    Statement,
    among_ids,
    as_json,
    assignments,
    epoch,
    param,
    readable,
    unless_present,
)

MOST_LINES = 1000

_l, _f, _c = logs.c, steps_in_flight.c, intents.c


class Line(NamedTuple):
    number: int
    at: float
    attempt: int
    level: str
    step: str | None
    message: str


def _insert(table: sa.Table) -> sa.Insert:
    return table.insert().values(assignments(table, table.c.keys()))


def _latest_lines(*columns: sa.ColumnElement[object]) -> sa.Select[*tuple[object, ...]]:
    of_intent = sa.select(*columns).where(_l.intent_id == param("id"))
    return of_intent.order_by(_l.fence.desc(), _l.number.desc())


_LOCK_RUNNING = Statement(
    lambda: (
        sa.select(_c.id, _c.fence)
        .where(among_ids(_c.id, "ids"), sa.func.coalesce(_c.state, "") == "running")
        .with_for_update(skip_locked=True)
    )
)
_SET_STATUS = Statement(
    lambda: _insert(statuses),
    " ON CONFLICT (intent_id) DO UPDATE SET at = excluded.at, value = excluded.value",
)
_STATUS = Statement(
    lambda: sa.select(statuses.c.value, epoch(statuses.c.at)).where(
        statuses.c.intent_id == param("id")
    )
)
_ADD_LINE = unless_present(lambda: _insert(logs))
_LINES = Statement(lambda: _latest_lines(*readable(logs, Line._fields)).limit(param("limit")))
_NEWEST_EXCESS = Statement(lambda: _latest_lines(_l.fence, _l.number).limit(1).offset(MOST_LINES))
_DROP_LINES = Statement(
    lambda: logs.delete().where(
        _l.intent_id == param("id"),
        sa.tuple_(_l.fence, _l.number) <= sa.tuple_(param("fence"), param("number")),
    )
)
_ADD_IN_FLIGHT = Statement(lambda: _insert(steps_in_flight))
_DROP_IN_FLIGHT = Statement(lambda: steps_in_flight.delete().where(_f.intent_id == param("id")))


@Statement
def _IN_FLIGHT() -> sa.ClauseElement:
    """A step's row stays until the next publication, so its outcome may be there before that."""
    same_step = steps.c.intent_id == _f.intent_id, steps.c.name == _f.name
    has_outcome = sa.exists().where(*same_step, steps.c.state.in_(("done", "caught")))
    return (
        sa.select(_f.name, epoch(_f.started_at))
        .where(_f.intent_id == param("id"), _f.fence == param("fence"), ~has_outcome)
        .order_by(_f.started_at, _f.name)
    )


def lock_running(tx: Tx, ids: Iterable[int]) -> set[tuple[int, ...]]:
    """The id and fence of those that are running. One that is locked already is left out, so that
    a publication never waits for a handler, nor deadlocks with one."""
    return set(tx.all(_LOCK_RUNNING, ids=as_json(list(ids))))


def set_status(tx: Tx, intent_id: int, value: str, at: float) -> None:
    tx.run(_SET_STATUS, intent_id=intent_id, value=value, at=at)


def status(tx: Tx, row: Row) -> tuple[str | None, float | None]:
    """The latest status as JSON, and when it was set."""
    found = tx.one(_STATUS, id=row.id) if row.fence else None
    return (found[0], found[1]) if found else (None, None)


def add_lines(tx: Tx, row: Row, lines: Sequence[Line]) -> None:
    """Those that are stored already are skipped."""
    attempt = {"intent_id": row.id, "fence": row.fence}
    tx.run_each(_ADD_LINE, [line._asdict() | attempt for line in lines])


def trim_lines(tx: Tx, intent_id: int) -> None:
    if (excess := tx.one(_NEWEST_EXCESS, id=intent_id)) is not None:
        tx.run(_DROP_LINES, id=intent_id, fence=excess[0], number=excess[1])


def lines(tx: Tx, intent_id: int, most: int) -> list[Line]:
    """The latest, oldest first."""
    return [Line(*each) for each in reversed(tx.all(_LINES, id=intent_id, limit=most))]


def set_in_flight(tx: Tx, row: Row, started_at: Mapping[str, float]) -> None:
    """Replace the row's steps in flight."""
    tx.run(_DROP_IN_FLIGHT, id=row.id)
    attempt = {"intent_id": row.id, "fence": row.fence}
    if each := [attempt | {"name": name, "started_at": at} for name, at in started_at.items()]:
        tx.run_each(_ADD_IN_FLIGHT, each)


def in_flight(tx: Tx, row: Row) -> dict[str, float]:
    """When each step that the row's current attempt has published began, oldest first."""
    return dict(tx.all(_IN_FLIGHT, id=row.id, fence=row.fence))
