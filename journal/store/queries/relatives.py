"""The intents whose outcomes another has asked for, and the events that say what became of them."""

import sqlalchemy as sa

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.schema.core import history, intents, seen
from journal.store.sql import Statement, epoch, param

_c, _h = intents.c, history.c


def _state() -> sa.ColumnElement[str]:
    return _c.state.concat("")  # So that no planner starts from an index over states.


def _state_of(intent_id: sa.ColumnElement[int]) -> sa.ColumnElement[str]:
    return sa.select(_c.state).where(_c.id == intent_id).scalar_subquery()


_UNSUCCESSFUL = Statement(
    lambda: sa.union(
        sa.select(_c.id).where(_c.parent_id == param("id"), _c.awaited, _state() != "done"),
        sa.select(seen.c.seen_id).where(
            seen.c.intent_id == param("id"), _state_of(seen.c.seen_id) != "done"
        ),
    )
)
_UNCERTAIN_READERS = Statement(
    lambda: sa.select(seen.c.intent_id).where(
        seen.c.seen_id == param("id"), _state_of(seen.c.intent_id) == "uncertain"
    )
)
_EVENTS = Statement(
    lambda: (
        sa.select(epoch(_h.at), _h.detail)
        .where(_h.intent_id == param("id"), _h.event == param("event"))
        .order_by(_h.id)
    )
)


def unsuccessful(tx: Tx, intent_id: int) -> list[int]:
    """The children that an intent has waited for, and the others that it has seen, unless done."""
    return sorted(each for (each,) in tx.all(_UNSUCCESSFUL, id=intent_id))


def possible_waiters(tx: Tx, row: Row) -> list[int]:
    """A row's parent if that waits for it, and the uncertain intents that have seen it."""
    parent = [row.parent_id] if row.awaited and row.parent_id else []
    return sorted({*parent, *(each for (each,) in tx.all(_UNCERTAIN_READERS, id=row.id))})


def events(tx: Tx, intent_id: int, event: str) -> list[tuple[float, str]]:
    """The time and the detail of each of an intent's events of one type, oldest first."""
    return [(round(at, 3), detail) for at, detail in tx.all(_EVENTS, id=intent_id, event=event)]
