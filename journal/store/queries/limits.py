"""Stored limits, and the permits and starts that count against them."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from journal.model.flow import Limit, Usage
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.schema.core import intents
from journal.store.schema.flow import limits, places, starts
from journal.store.sql import Statement, assignments, epoch, param, readable, time_param

_l, _p, _s = limits.c, places.c, starts.c
_BOUNDS = ("concurrency", "rate", "per", "per_group")


def _of_limit(table: sa.Table) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.domain == param("domain"), table.c.name == param("name"))


def _permit() -> sa.ColumnElement[bool]:
    return sa.and_(_p.intent_id == param("intent_id"), _p.path == param("path"))


def _in_window() -> sa.ColumnElement[bool]:
    return sa.and_(_s.at > time_param("since"), _s.at <= time_param("until"))


_DEFINE = Statement(
    lambda: limits.insert().values(assignments(limits, ("domain", "name", *_BOUNDS))),
    " ON CONFLICT (domain, name) DO UPDATE SET "
    + ", ".join(f"{each} = excluded.{each}" for each in _BOUNDS),
)
_LOAD = Statement(lambda: sa.select(*readable(limits, Limit._fields)).where(_of_limit(limits)))
_NAMES = Statement(lambda: sa.select(_l.name).where(_l.domain == param("domain")).order_by(_l.name))
_DEFER = Statement(
    lambda: (
        limits.update()
        .where(_of_limit(limits))
        .values(assignments(limits, ("deferred_until", "deferred_why")))
    )
)
_HOLDERS = Statement(
    lambda: (
        sa.select(intents.c.owner_id, _p.group_name, sa.func.count())
        .select_from(places.join(intents, intents.c.id == _p.intent_id))
        # Wrapped, so that the planner starts from the few permits.
        .where(_of_limit(places), sa.func.coalesce(intents.c.state, "") == "running")
        .group_by(intents.c.owner_id, _p.group_name)
    )
)


@Statement
def _WINDOW() -> sa.ClauseElement:
    """Counting the starts in the window would cost each start as much as all before it. So the
    limit keeps a total, and only the few outside the window are counted."""

    def among(value: sa.ColumnElement[Any], when: sa.ColumnElement[bool]) -> sa.ColumnElement[Any]:
        return sa.select(value).where(_of_limit(starts), when).scalar_subquery()

    expired = among(sa.func.count(), _s.at <= time_param("since"))
    too_late = among(sa.func.count(), _s.at > time_param("until"))
    oldest = epoch(among(sa.func.min(_s.at), _in_window()))
    return sa.select(_l.starts_kept - expired - too_late, oldest).where(_of_limit(limits))


_COUNT_STARTS = Statement(
    lambda: (
        limits.update()
        .where(_of_limit(limits))
        .values(starts_kept=_l.starts_kept + param("change"))
    )
)
_FORGET_STARTS = Statement(
    lambda: starts.delete().where(_of_limit(starts), _s.at <= time_param("since"))
)
_ADD_START = Statement(lambda: starts.insert().values(assignments(starts, _s.keys()[1:])))
_DROP_START = Statement(
    lambda: starts.delete().where(
        _s.id == sa.select(_p.start_id).where(_permit()).scalar_subquery()
    )
)
_START_TIME = Statement(
    lambda: (
        sa.select(epoch(_s.at))
        .select_from(places.outerjoin(starts, _s.id == _p.start_id))
        .where(_permit(), _p.start_id.is_not(None))
    )
)
_ADD_PERMIT = Statement(
    lambda: places.insert().values(assignments(places, _p.keys())),
    " ON CONFLICT (intent_id, path) DO UPDATE SET start_id = excluded.start_id",
)
_HAS_PERMIT = Statement(lambda: sa.select(_p.name).where(_permit()))
_HELD = Statement(lambda: sa.select(_p.name).where(_p.intent_id == param("intent_id")))
_RELEASE = Statement(lambda: places.delete().where(_permit()))
_RELEASE_ALL = Statement(lambda: places.delete().where(_p.intent_id == param("intent_id")))


def lock(tx: Tx, domain: str, *names: str) -> None:
    tx.lock(*(f"limit {domain} {name}" for name in names))


def define(tx: Tx, domain: str, limit: Limit) -> None:
    """Create or change a limit. A deferral that it is under stays."""
    tx.execute(_DEFINE, {"domain": domain} | limit._asdict())
    _announce_room(tx, limit.name)


def names(tx: Tx, domain: str) -> list[str]:
    return [each for (each,) in tx.all(_NAMES, domain=domain)]


def load(tx: Tx, domain: str, name: str) -> Limit | None:
    values = tx.one(_LOAD, domain=domain, name=name)
    return Limit(*values) if values else None


def defer(tx: Tx, domain: str, name: str, until: float, why: str | None) -> None:
    tx.run(_DEFER, domain=domain, name=name, deferred_until=until, deferred_why=why)


def usage(tx: Tx, domain: str, name: str, is_gone: Callable[[int], bool]) -> Usage | None:
    """None if the limit is not defined. The permits of an owner that `is_gone` are free."""
    if (limit := load(tx, domain, name)) is None:
        return None
    used = Usage(limit)
    holders = tx.all(_HOLDERS, domain=domain, name=name)
    gone = set(filter(is_gone, {owner_id for owner_id, _, _ in holders}))
    for owner_id, group, count in holders:
        used.groups[group] += 0 if owner_id in gone else count
    if limit.rate is not None:
        # A start dated far ahead was made before the clock was set back.
        window = {"since": tx.now - limit.per, "until": tx.now + 2 * limit.per + 60}
        [(used.starts, used.oldest_start)] = tx.all(_WINDOW, domain=domain, name=name, **window)
    return used


def take_permit(tx: Tx, row: Row, key: str, limit: Limit, starts_at: float | None) -> None:
    """Take a permit, and count a start if it is one. The caller has seen that there is room."""
    of_limit, start_id = {"domain": row.domain, "name": limit.name}, None
    if starts_at is not None and limit.rate is not None:
        forgotten = tx.run(_FORGET_STARTS, since=tx.now - limit.per, **of_limit)
        start_id = tx.insert(_ADD_START, of_limit | {"at": starts_at})
        tx.run(_COUNT_STARTS, change=1 - forgotten, **of_limit)
    permit = {"intent_id": row.id, "path": key, "group_name": row.group_name}
    tx.run(_ADD_PERMIT, start_id=start_id, **permit, **of_limit)


def has_permit(tx: Tx, intent_id: int, key: str) -> bool:
    return tx.one(_HAS_PERMIT, intent_id=intent_id, path=key) is not None


def start_time(tx: Tx, intent_id: int, key: str) -> float | None:
    """The date of a permit's start; 0 if that is long past, and None if it counted none."""
    found = tx.one(_START_TIME, intent_id=intent_id, path=key)
    return None if found is None else found[0] or 0.0


def drop_start(tx: Tx, row: Row, key: str, name: str) -> None:
    if tx.run(_DROP_START, intent_id=row.id, path=key):
        tx.run(_COUNT_STARTS, change=-1, domain=row.domain, name=name)


def release_permit(tx: Tx, intent_id: int, key: str, name: str) -> None:
    if tx.run(_RELEASE, intent_id=intent_id, path=key):
        _announce_room(tx, name)


def release_permits(tx: Tx, intent_id: int) -> None:
    if held := tx.all(_HELD, intent_id=intent_id):
        tx.run(_RELEASE_ALL, intent_id=intent_id)
        for (name,) in held:
            _announce_room(tx, name)


def topic(name: str) -> str:
    return f"limit:{name}"


def _announce_room(tx: Tx, name: str) -> None:
    tx.topics.append(topic(name))
    tx.announce()
