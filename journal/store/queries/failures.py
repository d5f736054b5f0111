"""The traceback of each failed attempt."""

import sqlalchemy as sa

from journal.model.records import Row
from journal.model.text import storable
from journal.model.tracebacks import Trace
from journal.store.database import Tx
from journal.store.schema.incidents import failures
from journal.store.sql import Statement, assignments, param

_c = failures.c


@Statement
def _ADD() -> sa.ClauseElement:
    following = sa.select(sa.func.coalesce(sa.func.max(_c.number), 0) + 1)
    number = following.where(_c.intent_id == param("intent_id")).scalar_subquery()
    return failures.insert().values(assignments(failures, _c.keys()) | {"number": number})


def add(tx: Tx, row: Row, trace: Trace) -> None:
    """Store the failure of the row's current attempt. The caller must have locked the row."""
    tx.run(
        _ADD,
        intent_id=row.id,
        at=tx.now,
        attempt=row.attempt,
        error_group=trace.group(row.kind),
        error_type=trace.error_type,
        site=trace.site,
        message=storable(trace.message),
        traceback=trace.text,
    )


_OF_INTENT = Statement(
    lambda: (
        sa.select(_c.error_type, _c.traceback)
        .where(_c.intent_id == param("id"))
        .order_by(_c.number)
    )
)


def types_and_tracebacks(tx: Tx, intent_id: int) -> list[tuple[str, str]]:
    """Of the failures that are kept for an intent, oldest first."""
    return tx.all(_OF_INTENT, id=intent_id)
