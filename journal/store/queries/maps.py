"""The children of each map that have not ended. Those past its concurrency are `held`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal.model.transitions import MESSAGE_TOPIC
from journal.store.database import Tx
from journal.store.schema.core import intents, map_members, waits
from journal.store.sql import Statement, among_ids, as_json, assignments, epoch, param, time_param

_c, _i = map_members.c, intents.c


class Member(NamedTuple):
    intent_id: int
    parent_id: int
    map: str
    held: bool


def _in_map(held: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    return sa.and_(_c.parent_id == param("parent_id"), _c.map == param("map"), _c.held == held)


def _active(*columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
    joined = map_members.join(intents, _i.id == _c.intent_id)
    return sa.select(*columns).select_from(joined).where(_in_map(sa.false()))


@Statement
def _NOTABLE() -> sa.ClauseElement:
    awaits_a_row = sa.exists().where(waits.c.intent_id == _i.id, waits.c.topic < MESSAGE_TOPIC)
    is_due = sa.or_(_i.next_attempt_at <= time_param("now"), _i.woken, _i.abandoned)
    notable = sa.or_(_i.state != "pending", is_due, _i.backoff_s > 0, awaits_a_row)
    later = _c.intent_id > param("after")
    return _active(_c.intent_id).where(notable, later).order_by(_c.intent_id).limit(param("most"))


_ADD = Statement(lambda: map_members.insert().values(assignments(map_members, Member._fields)))
_BY_IDS = Statement(
    lambda: sa.select(*(_c[name] for name in Member._fields)).where(among_ids(_c.intent_id, "ids"))
)
_REMOVE = Statement(lambda: map_members.delete().where(among_ids(_c.intent_id, "ids")))
_FIRST = Statement(
    lambda: (
        sa.select(_c.intent_id)
        .where(_in_map(param("held")))
        .order_by(_c.intent_id)
        .limit(param("most"))
    )
)
_PAST = Statement(
    lambda: sa.select(_c.intent_id).where(_in_map(sa.false())).limit(1).offset(param("others"))
)
_ABANDONED = Statement(lambda: _active(_c.intent_id).where(_i.abandoned))
_LET_IN = Statement(
    lambda: map_members.update().where(among_ids(_c.intent_id, "ids")).values(held=sa.false())
)
_NEXT_TIME = Statement(
    lambda: _active(epoch(sa.func.min(_i.next_attempt_at))).where(
        _i.next_attempt_at > time_param("now")
    )
)


def add(tx: Tx, members: Sequence[Member]) -> None:
    tx.run_each(_ADD, [member._asdict() for member in members])


def members(tx: Tx, ids: Sequence[int]) -> list[Member]:
    return [Member(*values) for values in tx.all(_BY_IDS, ids=as_json(ids))]


def member(tx: Tx, intent_id: int) -> Member | None:
    return next(iter(members(tx, [intent_id])), None)


def remove(tx: Tx, ids: Sequence[int]) -> None:
    tx.run(_REMOVE, ids=as_json(ids))


def has_ended(tx: Tx, parent_id: int, map: str) -> bool:
    return not tx.all(_FIRST, parent_id=parent_id, map=map, held=False, most=1)


def is_full(tx: Tx, parent_id: int, map: str, at_once: int) -> bool:
    return tx.one(_PAST, parent_id=parent_id, map=map, others=at_once - 1) is not None


def abandoned(tx: Tx, parent_id: int, map: str) -> list[int]:
    return [each for (each,) in tx.all(_ABANDONED, parent_id=parent_id, map=map)]


def let_in(tx: Tx, parent_id: int, map: str, most: int) -> list[int]:
    """Let in the next members that are held, and return their ids."""
    ids = [each for (each,) in tx.all(_FIRST, parent_id=parent_id, map=map, held=True, most=most)]
    if ids:
        tx.run(_LET_IN, ids=as_json(ids))
    return ids


def notable(tx: Tx, parent_id: int, map: str, after: int, most: int) -> list[int]:
    """The members that were let in, less those that only a time or a message can wake."""
    found = tx.all(_NOTABLE, parent_id=parent_id, map=map, now=tx.now, after=after, most=most)
    return [each for (each,) in found]


def next_time(tx: Tx, parent_id: int, map: str) -> float | None:
    """When the first of the members that were let in, and are not due yet, will be."""
    [(when,)] = tx.all(_NEXT_TIME, parent_id=parent_id, map=map, now=tx.now)
    return None if when is None else float(when)
