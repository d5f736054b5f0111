"""Stored limits, and the permits and starts that count against them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from journal.model.flow import RESERVED_S, Limit, Pool, Request, Reservation, Units
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.schema.core import intents
from journal.store.schema.flow import limits, places, requests, reservations, starts
from journal.store.sql import Statement, assignments, epoch, param, readable, time_param

_l, _p, _r, _s = limits.c, places.c, reservations.c, starts.c
_BOUNDS = ("concurrency", "rate", "per", "per_group", "rate_per_group")


def _of_limit(table: sa.Table) -> sa.ColumnElement[bool]:
    return sa.and_(table.c.domain == param("domain"), table.c.name == param("name"))


def _permit() -> sa.ColumnElement[bool]:
    return sa.and_(_p.intent_id == param("intent_id"), _p.path == param("path"))


def _of_pool() -> sa.ColumnElement[bool]:
    return sa.and_(_of_limit(reservations), _r.group_name == param("group_name"))


def _sum(units: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    return sa.cast(sa.func.coalesce(sa.func.sum(units), 0), sa.BigInteger)


def _expired() -> sa.ColumnElement[bool]:
    return sa.and_(_of_limit(starts), _s.at <= time_param("since"))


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
        sa.select(intents.c.owner_id, _p.group_name, _sum(_p.units))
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

    expired = among(_sum(_s.units), _s.at <= time_param("since"))
    too_late = among(_sum(_s.units), _s.at > time_param("until"))
    oldest = epoch(among(sa.func.min(_s.at), _in_window()))
    return sa.select(_l.starts_kept - expired - too_late, oldest).where(_of_limit(limits))


_GROUP_WINDOW = Statement(
    lambda: sa.select(_sum(_s.units), epoch(sa.func.min(_s.at))).where(
        _of_limit(starts), _s.group_name == param("group_name"), _in_window()
    )
)
_COUNT_STARTS = Statement(
    lambda: (
        limits.update()
        .where(_of_limit(limits))
        .values(starts_kept=_l.starts_kept + param("change"))
    )
)
_EXPIRED = Statement(lambda: sa.select(_sum(_s.units)).where(_expired()))
_FORGET_STARTS = Statement(lambda: starts.delete().where(_expired()))
_ADD_START = Statement(lambda: starts.insert().values(assignments(starts, _s.keys()[1:])))
_START_OF = Statement(lambda: sa.select(_p.start_id).where(_permit(), _p.start_id.is_not(None)))
_DROP_START = Statement(lambda: starts.delete().where(_s.id == param("id")))
_START_UNITS = Statement(lambda: sa.select(_s.units).where(_s.id == param("id")))
_RESIZE_START = Statement(
    lambda: starts.update().where(_s.id == param("id")).values(units=param("units"))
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
_PERMIT_UNITS = Statement(lambda: sa.select(_p.units).where(_permit()))
_HELD = Statement(lambda: sa.select(_p.name).where(_p.intent_id == param("intent_id")))
_RELEASE = Statement(lambda: places.delete().where(_permit()))
_RELEASE_ALL = Statement(lambda: places.delete().where(_p.intent_id == param("intent_id")))
_REQUESTED = Statement(
    lambda: sa.select(requests.c.name, requests.c.units).where(
        requests.c.intent_id == param("intent_id")
    )
)
_ADD_REQUEST = Statement(lambda: requests.insert().values(assignments(requests, requests.c.keys())))
_DROP_REQUESTS = Statement(
    lambda: requests.delete().where(requests.c.intent_id == param("intent_id"))
)


def _state_of(intent_id: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.select(intents.c.state).where(intents.c.id == intent_id).scalar_subquery()


# It is void once its intent has ended, or has been parked behind others, where none would renew it.
_RESERVATION = Statement(
    lambda: sa.select(*readable(reservations, Reservation._fields)).where(
        _of_pool(), _r.state == _state_of(_r.intent_id)
    )
)
_RESERVE = Statement(
    lambda: reservations.insert().values(
        assignments(reservations, _r.keys()) | {"state": _state_of(param("intent_id"))}
    ),
    " ON CONFLICT (domain, name, group_name) DO UPDATE SET "
    + ", ".join(f"{each} = excluded.{each}" for each in (*Reservation._fields, "state")),
)
_END_RESERVATION = Statement(lambda: reservations.delete().where(_of_pool()))


def lock(tx: Tx, domain: str) -> None:
    """One lock for all of a domain's limits. Writers that share a commit would take a lock for
    each in any order, and deadlock."""
    tx.lock(f"limits {domain}")


def define(tx: Tx, domain: str, limit: Limit) -> None:
    """Create or change a limit. A deferral that it is under stays."""
    tx.execute(_DEFINE, {"domain": domain} | limit._asdict())
    announce_room(tx, limit.name)


def names(tx: Tx, domain: str) -> list[str]:
    return [each for (each,) in tx.all(_NAMES, domain=domain)]


def load(tx: Tx, domain: str, name: str) -> Limit | None:
    values = tx.one(_LOAD, domain=domain, name=name)
    return Limit(*values) if values else None


def defer(tx: Tx, domain: str, name: str, until: float, why: str | None) -> None:
    tx.run(_DEFER, domain=domain, name=name, deferred_until=until, deferred_why=why)


def in_use(tx: Tx, domain: str, name: str, is_gone: Callable[[int], bool]) -> Counter[str]:
    """The units that each group holds. Those of an owner that `is_gone` are free."""
    holders, found = tx.all(_HOLDERS, domain=domain, name=name), Counter[str]()
    gone = set(filter(is_gone, {owner_id for owner_id, _, _ in holders}))
    for owner_id, group, units in holders:
        found[group] += 0 if owner_id in gone else units
    return found


def pool(tx: Tx, domain: str, limit: Limit, group: str, units_in_use: int) -> Pool:
    found = Pool(limit, group, units_in_use)
    which = {"domain": domain, "name": limit.name, "group_name": group}
    # What is dated far ahead was written before the clock was set back.
    if found.rate is not None or (limit.rate_per_group and not group):
        window = {"since": tx.now - limit.per, "until": tx.now + 2 * limit.per + 60}
        [values] = tx.all(_GROUP_WINDOW if group else _WINDOW, **which, **window)
        found.started, found.oldest_start = values
    if stored := tx.one(_RESERVATION, **which):
        held = Reservation(*stored)
        fits = held.units <= min(found.concurrency or held.units, found.rate or held.units)
        found.reservation = held if fits and 0 < held.until - tx.now < 2 * RESERVED_S else None
    return found


def reserve(tx: Tx, domain: str, pool: Pool, request: Request) -> None:
    until = round(tx.now + RESERVED_S, 3)
    held = Reservation(request.intent_id, request.units, request.priority, request.since, until)
    tx.run(_RESERVE, domain=domain, name=request.name, group_name=pool.group, **held._asdict())
    pool.reservation = held


def end_reservation(tx: Tx, domain: str, pool: Pool) -> None:
    tx.run(_END_RESERVATION, domain=domain, name=pool.limit.name, group_name=pool.group)
    pool.reservation = None
    announce_room(tx, pool.limit.name)


def requested(tx: Tx, row: Row) -> Units:
    """What a row was parked for."""
    if not row.awaited_limit:
        return {}
    return dict(sorted(tx.all(_REQUESTED, intent_id=row.id))) or {row.awaited_limit: 1}


def add_requests(tx: Tx, intent_id: int, units: Units) -> None:
    if list(units.values()) != [1]:
        each = [{"intent_id": intent_id, "name": name, "units": n} for name, n in units.items()]
        tx.run_each(_ADD_REQUEST, each)


def drop_requests(tx: Tx, intent_id: int) -> None:
    tx.run(_DROP_REQUESTS, intent_id=intent_id)


def add_start(tx: Tx, row: Row, limit: Limit, units: int, at: float) -> int | None:
    """Count units against a limit's rates, and return the start's id. None if it has no rate."""
    if not limit.has_rate(row.group_name):
        return None
    of_limit = {"domain": row.domain, "name": limit.name}
    [(expired,)] = tx.all(_EXPIRED, since=tx.now - limit.per, **of_limit)
    if expired:
        tx.run(_FORGET_STARTS, since=tx.now - limit.per, **of_limit)
    tx.run(_COUNT_STARTS, change=units - expired, **of_limit)
    group = (limit.rate_per_group and row.group_name) or None
    return tx.insert(_ADD_START, of_limit | {"at": at, "units": units, "group_name": group})


def shrink_start(tx: Tx, domain: str, name: str, start_id: int, units: int) -> None:
    """Give back what a start did not use, unless it is long past."""
    if counted := tx.one(_START_UNITS, id=start_id):
        tx.run(_RESIZE_START if units else _DROP_START, id=start_id, units=units)
        tx.run(_COUNT_STARTS, change=units - counted[0], domain=domain, name=name)


def add_permit(tx: Tx, row: Row, key: str, request: Request, start_id: int | None) -> None:
    """The caller has seen that there is room."""
    permit = {"intent_id": row.id, "path": key, "group_name": row.group_name, "domain": row.domain}
    tx.run(_ADD_PERMIT, start_id=start_id, name=request.name, units=request.units, **permit)


def permit_units(tx: Tx, intent_id: int, key: str) -> int:
    """0 if it is not held."""
    found = tx.one(_PERMIT_UNITS, intent_id=intent_id, path=key)
    return found[0] if found else 0


def start_time(tx: Tx, intent_id: int, key: str) -> float | None:
    """The date of a permit's start; 0 if that is long past, and None if it counted none."""
    found = tx.one(_START_TIME, intent_id=intent_id, path=key)
    return None if found is None else found[0] or 0.0


def drop_start(tx: Tx, row: Row, key: str, name: str) -> None:
    if found := tx.one(_START_OF, intent_id=row.id, path=key):
        shrink_start(tx, row.domain, name, found[0], 0)


def release_permit(tx: Tx, intent_id: int, key: str, name: str) -> None:
    if tx.run(_RELEASE, intent_id=intent_id, path=key):
        announce_room(tx, name)


def release_permits(tx: Tx, intent_id: int) -> None:
    if held := tx.all(_HELD, intent_id=intent_id):
        tx.run(_RELEASE_ALL, intent_id=intent_id)
        for (name,) in held:
            announce_room(tx, name)


def topic(name: str) -> str:
    return f"limit:{name}"


def announce_room(tx: Tx, name: str) -> None:
    tx.topics.append(topic(name))
    tx.announce()
