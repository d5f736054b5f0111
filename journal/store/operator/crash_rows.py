"""What the crash harness reads of a journal, across its domains."""

import sqlalchemy as sa

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries.intents import select_rows
from journal.store.schema.core import history, intents
from journal.store.sql import Statement, epoch, param

_c = intents.c

_BACKING_OFF = Statement(
    lambda: sa.select(_c.id, epoch(_c.next_attempt_at)).where(
        _c.settled_at.is_(None),
        _c.state == "pending",
        _c.backoff_s > 0,
        _c.next_attempt_at.is_not(None),
    )
)
_TELLING = Statement(
    lambda: select_rows().order_by(_c.state == "done", _c.fence <= 1, _c.id).limit(param("most"))
)
_COUNT = Statement(lambda: sa.select(sa.func.count()).select_from(intents))
_EVENTS = Statement(
    lambda: (
        sa.select(history.c.event, history.c.attempt, history.c.detail)
        .where(history.c.intent_id == param("id"))
        .order_by(history.c.id)
    )
)


def backing_off(tx: Tx) -> list[tuple[int, float]]:
    """The rows that wait out a backoff, each with the time at which it ends."""
    return tx.all(_BACKING_OFF)


def most_telling(tx: Tx, most: int) -> tuple[list[Row], int]:
    """Some rows, by preference those that had trouble, and how many there are in all."""
    rows = [Row(*values) for values in tx.all(_TELLING, most=most)]
    return sorted(rows, key=lambda row: row.id), tx.all(_COUNT)[0][0]


def events(tx: Tx, intent_id: int) -> list[tuple[str, int, str]]:
    return tx.all(_EVENTS, id=intent_id)
