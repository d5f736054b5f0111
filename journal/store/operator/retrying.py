"""What an operator's retry or resolution asks about a row."""

import sqlalchemy as sa

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.schema.core import history, intents
from journal.store.sql import Statement, param

_c, _h = intents.c, history.c

_HOLDS = Statement(
    lambda: (
        sa.select(_h.detail)
        .where(_h.intent_id == param("id"))
        .where(sa.or_(_h.event == "unreadable", _h.event == "diverged"))
    )
)


@Statement
def _DOUBTED_CHILD() -> sa.ClauseElement:
    was_uncertain = sa.exists().where(_h.intent_id == _c.id, _h.event == "uncertain")
    is_or_was = sa.or_(_c.state.concat("") == "uncertain", was_uncertain)
    return sa.select(sa.func.min(_c.id)).where(_c.parent_id == param("id"), _c.awaited, is_or_was)


def doubted_child(tx: Tx, intent_id: int) -> int | None:
    """A child that the intent waited for, and that is or has been uncertain."""
    found: int | None = tx.all(_DOUBTED_CHILD, id=intent_id)[0][0]
    return found


def is_held(tx: Tx, row: Row) -> bool:
    """Whether a process has set the row aside, because its code could not read or replay it."""
    if row.state != "pending" or row.error is None:
        return False
    return (row.error,) in tx.all(_HOLDS, id=row.id)
