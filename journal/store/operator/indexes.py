"""The ids that each index offers to a search. They are candidates: `matching` has the last word."""

import bisect
import functools
from collections.abc import Callable
from typing import Any, Literal

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.operator.inspection import unsuccessful_in_domain
from journal.store.operator.matching import PAGE
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import intents
from journal.store.schema.incidents import failures, subjects
from journal.store.schema.late_rows import IS_LATE, LATE_S
from journal.store.sql import Statement, epoch, param, time_param

Walk = Literal["subject", "error", "unsuccessful", "unsuccessful of a kind", "settled of a kind"]

_MOST_KEYS = 20_000
_MOST_LATE = 5_000
_CLOCK_SLACK_IDS = 2_000
_LAST_CHARACTER = "\U0010ffff"
_c = intents.c


def _is(column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    return column == param(column.name)


_WALKS: dict[Walk, Callable[[], sa.Select[Any]]] = {
    "subject": lambda: sa.select(subjects.c.intent_id).where(
        _is(subjects.c.domain), _is(subjects.c.subject)
    ),
    "error": lambda: (
        sa.select(failures.c.intent_id).distinct().where(failures.c.error_group == param("error"))
    ),
    "unsuccessful": lambda: sa.select(_c.id).where(unsuccessful_in_domain(), _is(_c.state)),
    "unsuccessful of a kind": lambda: sa.select(_c.id).where(
        unsuccessful_in_domain(), _is(_c.kind), _is(_c.state)
    ),
    "settled of a kind": lambda: sa.select(_c.id).where(
        _c.settled_at.is_not(None), _is(_c.domain), _is(_c.kind), _is(_c.state)
    ),
}


@functools.cache
def _walk(name: Walk, oldest_first: bool) -> Statement:
    query = _WALKS[name]()
    [column] = query.selected_columns
    within = query.where(column >= param("start"), column < param("stop"))
    return Statement(lambda: within.order_by(column if oldest_first else column.desc()).limit(PAGE))


def walk(tx: Tx, name: Walk, ids: range, oldest_first: bool, values: dict[str, Any]) -> list[int]:
    """The next page of an index that is in the order of ids."""
    found = tx.all(_walk(name, oldest_first), start=ids.start, stop=ids.stop, **values)
    return [each for (each,) in found]


def _keyed() -> sa.ColumnElement[bool]:
    return sa.and_(_c.key.is_not(None), _is(_c.domain))


def _key_range(at_least: str, below: str) -> Statement:
    ends = _c.key.bool_op(at_least)(param("first")), _c.key.bool_op(below)(param("beyond"))
    return Statement(
        lambda: sa.select(_c.id).where(_keyed(), _is(_c.kind), *ends).limit(_MOST_KEYS)
    )


_KEY_RANGE = {"sqlite": _key_range(">=", "<"), "postgresql": _key_range("~>=~", "~<~")}
_NEXT_KEYED_KIND = Statement(
    lambda: sa.select(_c.kind).where(_keyed(), _c.kind > param("after")).order_by(_c.kind).limit(1)
)
_CHILDREN = Statement(lambda: sa.select(_c.id).where(_c.parent_id == param("id")))
_OPEN = Statement(lambda: sa.select(_c.id).where(open_in_domain(), _is(_c.state)))
_SETTLED_SINCE = Statement(
    lambda: sa.select(_c.id).where(
        unsuccessful_in_domain(), _is(_c.state), _c.settled_at >= time_param("since")
    )
)


def _late(is_late: sa.TextClause) -> Statement:
    recent = _is(_c.domain), _c.settled_at >= time_param("since"), is_late
    return Statement(lambda: sa.select(_c.id).where(*recent).limit(_MOST_LATE))


_LATE = {dialect: _late(is_late) for dialect, is_late in IS_LATE.items()}
_CREATED = Statement(
    lambda: sa.select(epoch(_c.created_at)).where(_c.id >= param("id")).order_by(_c.id).limit(1)
)


def keyed(tx: Tx, domain: str, kind: str | None, start: str, *, whole: bool) -> list[int] | None:
    """The rows whose key is `start`, or begins with it. None if so many do that a scan is quick."""
    beyond = start + ("\x01" if whole else _LAST_CHARACTER)
    found: list[int] = []
    for each in [kind] if kind else _keyed_kinds(tx, domain):
        rows = tx.all(_KEY_RANGE[tx.dialect], domain=domain, kind=each, first=start, beyond=beyond)
        found += (intent_id for (intent_id,) in rows)
        if len(found) >= _MOST_KEYS:
            return None
    return found


def _keyed_kinds(tx: Tx, domain: str) -> list[str]:
    kinds = [""]
    while following := tx.one(_NEXT_KEYED_KIND, domain=domain, after=kinds[-1]):
        kinds.append(following[0])
    return kinds[1:]


def children(tx: Tx, parent_id: int) -> list[int]:
    return [each for (each,) in tx.all(_CHILDREN, id=parent_id)]


def open_in_state(tx: Tx, domain: str, state: str) -> list[int]:
    return [each for (each,) in tx.all(_OPEN, domain=domain, state=state)]


def unsuccessful_since(tx: Tx, domain: str, state: str, since: float) -> list[int]:
    return [each for (each,) in tx.all(_SETTLED_SINCE, domain=domain, state=state, since=since)]


def settled_since(tx: Tx, domain: str, ids: range, since: float) -> tuple[range, list[int]]:
    """Where in `ids` the rows are that have settled since then: a range, and some before it."""
    late = [each for (each,) in tx.all(_LATE[tx.dialect], domain=domain, since=since)]
    if len(late) == _MOST_LATE:  # With so many, a scan soon finds some.
        return ids, []
    recent = recorded_between(tx, ids, max(since - LATE_S, 0), None)
    return recent, [each for each in late if each not in recent]


def recorded_between(tx: Tx, ids: range, since: float | None, before: float | None) -> range:
    """The part of `ids` that holds the rows recorded in that time, and a few on each side."""
    start, stop, slack = ids.start, ids.stop, _CLOCK_SLACK_IDS + len(ids) // 1024
    if since:
        start = max(start, _id_at(tx, ids, since) - slack)
    if before is not None:
        stop = min(stop, _id_at(tx, ids, before) + slack)
    return range(start, stop)


def _id_at(tx: Tx, ids: range, time: float) -> int:
    """About where the rows created from `time` on begin, since ids follow the clock."""

    def is_later(intent_id: int) -> bool:
        found = tx.one(_CREATED, id=intent_id)
        return found is None or (found[0] or 0) >= time

    stride = max(len(ids) // 1024, 1)  # Ten looks, however many rows there are.
    return ids.start + stride * bisect.bisect_left(ids[::stride], True, key=is_later)
