"""How fast work comes and goes, and how much of it is waiting."""

from typing import Any

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.operator.inspection import DONE_WINDOW, id_range
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import intents
from journal.store.schema.flow import pauses
from journal.store.schema.schedules import schedules
from journal.store.sql import Statement, epoch, param, time_param

_c = intents.c


def is_due() -> sa.ColumnElement[bool]:
    """The row could start at the time `now`, if a worker had room for it."""
    has_come = _c.next_attempt_at <= time_param("now")
    paused = sa.select(pauses.c.kind).where(pauses.c.domain == param("domain"))
    of_paused = schedules.c.domain == param("domain"), schedules.c.kind.in_(paused)
    timers = sa.select(schedules.c.timer_id).where(*of_paused, schedules.c.timer_id.is_not(None))
    # A message waits for its receiver, which no worker can hurry.
    is_free = _c.kind != "messages.deliver", _c.kind.not_in(paused), _c.id.not_in(timers)
    return sa.and_(_c.state == "pending", has_come, *is_free)


@Statement
def _BACKLOG() -> sa.ClauseElement:
    due = is_due()
    conditions = due, _c.state == "running", _c.state == "uncertain"
    counts = (sa.func.count(sa.case((each, 1))) for each in conditions)
    due_since = epoch(sa.func.min(sa.case((due, _c.next_attempt_at))))
    query = sa.select(_c.kind, sa.func.count(), *counts, due_since)
    return query.where(open_in_domain()).group_by(_c.kind)


_LATEST = Statement(
    lambda: sa.select(
        epoch(_c.created_at), sa.case((_c.state == "done", epoch(_c.settled_at)))
    ).where(_c.id > param("after"), _c.domain.concat("") == param("domain"))
)


def backlog(tx: Tx, domain: str) -> list[tuple[Any, ...]]:
    """For each kind: its open, due, running and uncertain rows, and the earliest due time."""
    return sorted(tx.all(_BACKLOG, domain=domain, now=tx.now))


def latest_times(tx: Tx, domain: str) -> tuple[list[tuple[float | None, float | None]], bool]:
    """When each of the latest rows was recorded and done, and whether there are no others."""
    first, last = id_range(tx)
    after = last - DONE_WINDOW
    return tx.all(_LATEST, domain=domain, after=after), first > after
