"""The open rows that a check of a deploy goes through, a page at a time."""

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import intents, steps
from journal.store.sql import Statement, param

_IDS_A_READ = 1000
_c = intents.c

_COUNT = Statement(lambda: sa.select(sa.func.count()).select_from(intents).where(open_in_domain()))
_AFTER = Statement(
    lambda: (
        sa.select(_c.id, sa.select(steps.c.name).where(steps.c.intent_id == _c.id).exists())
        .where(open_in_domain(), _c.id > param("after"))
        .order_by(_c.id)
        .limit(_IDS_A_READ)
    )
)


def count_open(tx: Tx, domain: str) -> int:
    [(count,)] = tx.all(_COUNT, domain=domain)
    return int(count)


def open_after(tx: Tx, domain: str, after: int) -> dict[int, bool]:
    """The ids of the next open rows, each with whether it has recorded a call."""
    return {each: bool(has) for each, has in tx.all(_AFTER, domain=domain, after=after)}
