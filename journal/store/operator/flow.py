"""How much work waits behind each limit and each pause."""

from collections import Counter
from typing import Any

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import intents
from journal.store.sql import Statement, param, time_param

_c = intents.c
_paused = sa.table("journal_paused", *map(sa.column, ("domain", "kind", "waiting", "running")))


@Statement
def _UNDER_LIMITS() -> sa.ClauseElement:
    due = sa.func.count(sa.case((_c.next_attempt_at <= time_param("now"), 1)))
    return (
        sa.select(_c.limit_name, _c.awaited_limit, due)
        .where(open_in_domain(), sa.or_(_c.limit_name.is_not(None), _c.awaited_limit != ""))
        .group_by(_c.limit_name, _c.awaited_limit)
    )


_PAUSED = Statement(
    lambda: sa.select(*list(_paused.c)[1:]).where(_paused.c.domain == param("domain"))
)


def due_by_limit(tx: Tx, domain: str) -> Counter[str]:
    """Each limit that an open row names, and how many rows are due and need a permit under it."""
    counts = Counter[str]()
    for own, awaited, due in tx.all(_UNDER_LIMITS, domain=domain, now=tx.now):
        for name in filter(None, {own, awaited}):
            counts[name] += due
    return counts


def open_by_paused_kind(tx: Tx, domain: str) -> dict[str, tuple[Any, ...]]:
    """How many rows of each paused kind are pending, and how many are running."""
    return {values[0]: values[1:] for values in tx.all(_PAUSED, domain=domain)}
