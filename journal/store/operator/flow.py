"""How much work waits behind each limit and each pause."""

from collections import Counter
from typing import Any

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import intents
from journal.store.schema.flow import requests
from journal.store.sql import Statement, param, time_param

_c = intents.c
_paused = sa.table("journal_paused", *map(sa.column, ("domain", "kind", "waiting", "running")))


@Statement
def _UNDER_LIMITS() -> sa.ClauseElement:
    due = sa.func.count(sa.case((_c.next_attempt_at <= time_param("now"), 1)))
    has_requests = sa.and_(requests.c.intent_id == _c.id, _c.awaited_limit != "")
    awaited = sa.func.coalesce(requests.c.name, _c.awaited_limit)
    by_step = (
        sa.select(awaited, due)
        .select_from(intents.outerjoin(requests, has_requests))
        .where(open_in_domain(), _c.awaited_limit != "")
        .where(awaited != sa.func.coalesce(_c.limit_name, ""))
        .group_by(awaited)
    )
    own = sa.select(_c.limit_name, due).where(open_in_domain(), _c.limit_name.is_not(None))
    return sa.union_all(own.group_by(_c.limit_name), by_step)


_PAUSED = Statement(
    lambda: sa.select(*list(_paused.c)[1:]).where(_paused.c.domain == param("domain"))
)


def due_by_limit(tx: Tx, domain: str) -> Counter[str]:
    """Each limit that an open row names, and how many rows are due and need a permit under it."""
    counts = Counter[str]()
    for name, due in tx.all(_UNDER_LIMITS, domain=domain, now=tx.now):
        counts[name] += due
    return counts


def open_by_paused_kind(tx: Tx, domain: str) -> dict[str, tuple[Any, ...]]:
    """How many rows of each paused kind are pending, and how many are running."""
    return {values[0]: values[1:] for values in tx.all(_PAUSED, domain=domain)}
