"""What an operator's retry asks about a row."""

import sqlalchemy as sa

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.schema.core import history
from journal.store.sql import Statement, param

_h = history.c

_HOLDS = Statement(
    lambda: (
        sa.select(_h.id)
        .where(_h.intent_id == param("id"), _h.detail == param("error"))
        .where(sa.or_(_h.event == "unreadable", _h.event == "diverged"))
        .limit(1)
    )
)


def is_held(tx: Tx, row: Row) -> bool:
    """Whether a process has set the row aside, because its code could not read or replay it."""
    if row.state != "pending" or row.error is None:
        return False
    return tx.one(_HOLDS, id=row.id, error=row.error) is not None
