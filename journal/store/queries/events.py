"""The streams that handlers emit."""

import itertools
import operator
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.schema.core import events
from journal.store.sql import Statement, assignments, entries, param

_c = events.c
_all_but_value = operator.attrgetter("scope", "in_order", "reset")


class Emitted(NamedTuple):
    scope: str
    """The path of the step that emitted it, or of the handler or its undo."""
    value: str
    in_order: bool = False
    """Emitted by the handler's own task or thread."""
    reset: bool = False


def _of_intent() -> sa.ColumnElement[bool]:
    return _c.intent_id == param("intent_id")


@Statement
def _ADD() -> sa.ClauseElement:
    each = entries("values")
    values = assignments(events, ("intent_id", "scope", "in_order", "reset"))
    values |= {"cursor": sa.cast(each.c.key, sa.BigInteger), "value": each.c.value}
    return events.insert().from_select(list(values), sa.select(*values.values()))


_LAST = Statement(lambda: sa.select(sa.func.max(_c.cursor)).where(_of_intent()))
_AFTER = Statement(
    lambda: (
        sa.select(_c.cursor, *(_c[name] for name in Emitted._fields))
        .where(_of_intent(), _c.cursor > param("after"))
        .order_by(_c.cursor)
        .limit(param("most"))
    )
)
_SCOPES = Statement(lambda: sa.select(_c.scope).where(_of_intent()).distinct())
_IN_SCOPE = Statement(lambda: sa.select(_c.value).where(_of_intent(), _c.scope == param("scope")))


def topic(intent_id: int) -> str:
    return f"stream:{intent_id}"


def last_cursor(tx: Tx, intent_id: int) -> int:
    return tx.all(_LAST, intent_id=intent_id)[0][0] or 0


def append(tx: Tx, intent_id: int, emitted: Iterable[Emitted], last: int = 0) -> None:
    """Add events after the cursor `last`. Lock the intent's row, to keep other writers out."""
    tx.announce_progress()
    tx.topics.append(topic(intent_id))
    cursors = itertools.count(last + 1)
    # Insert many rows with one statement, since each statement releases the GIL and waits for it.
    for (scope, in_order, reset), alike in itertools.groupby(emitted, _all_but_value):
        values = msgspec.json.encode({next(cursors): each.value for each in alike}).decode()
        tx.run(
            _ADD, intent_id=intent_id, scope=scope, in_order=in_order, reset=reset, values=values
        )


def after(tx: Tx, intent_id: int, cursor: int, most: int) -> list[tuple[int, Emitted]]:
    found = tx.all(_AFTER, intent_id=intent_id, after=cursor, most=most)
    return [(values[0], Emitted(*values[1:])) for values in found]


def scopes(tx: Tx, intent_id: int) -> set[str]:
    return {each for (each,) in tx.all(_SCOPES, intent_id=intent_id)}


def in_scope(tx: Tx, intent_id: int, scope: str) -> list[str]:
    return [each for (each,) in tx.all(_IN_SCOPE, intent_id=intent_id, scope=scope)]
