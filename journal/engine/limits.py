"""What holds back rows that are otherwise ready: pauses, shared limits, and a worker's own."""

import math
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from journal.engine.attempt import Attempt
from journal.engine.core import Engine, log
from journal.engine.owner import Owner
from journal.model import flow
from journal.model.decision import Decision
from journal.model.errors import Defer
from journal.model.flow import Limit, Pool, Request, Units
from journal.model.records import Row
from journal.model.text import duration, storable
from journal.store.database import Tx
from journal.store.queries import intents, limits, pauses

_MOST_DEFERRALS_KEPT = 20


class Obstacle(NamedTuple):
    """Why requests cannot be granted now."""

    name: str
    """The limit that is in the way."""
    decision: Decision
    stops_others: bool = True
    """It would stop the same requests of any group."""
    is_groups_own: bool = False
    """The group has used up its share."""
    must_reserve: bool = False
    """A reservation is to be made or renewed, which only a writing transaction can do."""


class _Known(NamedTuple):
    limit: Limit
    in_use: Counter[str]
    pools: dict[str, Pool]


class Limits:
    """Pauses and shared limits, as one transaction sees and changes them.

    It reads each limit once. A writing transaction locks them first, so what it read stays true.
    """

    def __init__(self, engine: Engine, tx: Tx) -> None:
        self._engine, self._tx = engine, tx
        self._known: dict[str, _Known | None] = tx.memo.setdefault(_Known, {})

    def pause(self, kind: str) -> Decision | None:
        paused = paused_kinds(self._engine, self._tx)
        return flow.paused(paused[kind]) if kind in paused else None

    def _load(self, name: str) -> _Known | None:
        engine, tx = self._engine, self._tx

        def is_gone(owner_id: int) -> bool:
            return engine.owner.liveness(tx, owner_id) == "exited"

        if name not in self._known:
            self.lock()
            limit = limits.load(tx, engine.domain, name)
            self._known[name] = limit and _Known(
                limit, limits.in_use(tx, engine.domain, name, is_gone), {}
            )
        return self._known[name]

    def lock(self) -> None:
        if self._tx.writing:
            limits.lock(self._tx, self._engine.domain)

    def limit(self, name: str) -> Limit | None:
        """None if it is not defined."""
        return known.limit if (known := self._load(name)) else None

    def pools(self, name: str, group: str = "") -> list[Pool]:
        """Those that bound a group's work under a limit: its own, if any, then the shared one."""
        if (known := self._load(name)) is None:
            return []
        limit, in_use, pools = known
        groups = (group, "") if group and (limit.per_group or limit.rate_per_group) else ("",)
        for each in groups:
            if each not in pools:
                units = in_use[each] if each else in_use.total()
                pools[each] = limits.pool(self._tx, self._engine.domain, limit, each, units)
        return [pools[each] for each in groups]

    def refusal(self, units: Units, group: str) -> str | None:
        """Why these could never be granted, as the limits stand."""
        found = ((self.limit(name), count) for name, count in units.items())
        return next(filter(None, (each and each.refusal(n, group) for each, n in found)), None)

    def awaited(self, row: Row) -> Units:
        """What a row was parked for. If a limit has been lowered below that, it waits for nothing,
        so that it runs and its step is refused."""
        units = limits.requested(self._tx, row)
        return {} if self.refusal(units, row.group_name) else units

    def to_claim(self, row: Row, own: str | None) -> list[Request]:
        """What a row's claim takes: a unit of its operation's limit, and what a step waits for."""
        awaited, asker = self.awaited(row), (row.id, row.priority, row.next_attempt_at or 0.0)
        units, is_large = {**({own: 1} if own else {}), **awaited}, max([1, *awaited.values()]) > 1
        return [
            Request(name, count, row.group_name, True, *asker, is_large and name == own)
            for name, count in units.items()
        ]

    def obstacle(self, requests: Sequence[Request], *, reserves: bool = False) -> Obstacle | None:
        """Why these cannot all be granted now. With `reserves`, they claim their turn."""
        now, found = self._tx.now, None
        for request in requests:
            if self.limit(request.name) is None:
                return Obstacle(request.name, flow.undefined(request.name))
        pools = [(pool, each) for each in requests for pool in self.pools(each.name, each.group)]
        for pool, request in pools:
            if request.is_start and (deferred := flow.deferral(pool.limit, now)):
                return Obstacle(request.name, deferred)
        # A group that has used up its own share must not keep units from the others. Nor must a
        # row that cannot get its operation's permit, whose holders may be waiting for those units.
        is_own_doing, wanted, needless = False, [], []
        is_shut_out = any(each.is_for_handler and pool.shortage(now, each) for pool, each in pools)
        for pool, request in sorted(pools, key=lambda each: not each[0].group):
            shortage = pool.shortage(now, request)
            if why := shortage or pool.precedence(now, request):
                is_own_doing |= bool(pool.group)
                stops_others = shortage is not None and not is_own_doing
                found = found or Obstacle(request.name, why, stops_others, is_own_doing)
            is_short = bool(why and (pool.group or not is_own_doing))
            if is_shut_out and not request.is_for_handler:
                needless += [pool] if pool.is_reserved_for(request) else []
            elif pool.is_owed_to(now, request, is_short=is_short):
                wanted.append((pool, request))
        if found is None or not (reserves and (wanted or needless)):
            return found
        if not self._tx.writing:
            return found._replace(must_reserve=True)
        for pool, request in wanted:
            limits.reserve(self._tx, self._engine.domain, pool, request)
        for pool in needless:
            limits.end_reservation(self._tx, self._engine.domain, pool)
        return found

    def is_full_for(self, name: str, group: str) -> bool:
        """Whether a group holds all that `per_group` allows."""
        known = self._load(name) if group else None
        return known is not None and known.in_use[group] >= (known.limit.per_group or math.inf)

    def count(self, request: Request) -> None:
        """Note a request's units as in use, for the rest of this transaction."""
        for pool in self.pools(request.name, request.group):
            pool.count(self._tx.now, request)

    def acquire(self, row: Row, key: str, request: Request, further: float = 0.0) -> int | None:
        """Take a permit that `obstacle` has found free. Returns its start, if a rate counted one.

        `further` is the seconds by which that start is dated beyond the usual lead.
        """
        tx, start_id = self._tx, None
        self.count(request)
        for pool in (pools := self.pools(request.name, request.group)):
            if pool.is_reserved_for(request):
                limits.end_reservation(tx, row.domain, pool)
        if request.is_start:
            limit = pools[0].limit
            at = tx.now + limit.lead + further
            start_id = limits.add_start(tx, row, limit, request.units, at)
        limits.add_permit(tx, row, key, request, start_id)
        return start_id

    def correct(self, row: Row, name: str, start_id: int, estimate: int, used: int) -> None:
        """Replace a start's estimate by what it used.

        An excess counts from now: a long call's own start may have left the window already.
        """
        self.lock()
        if used < estimate:
            limits.shrink_start(self._tx, row.domain, name, start_id, used)
            limits.announce_room(self._tx, name)
        elif used > estimate and (limit := limits.load(self._tx, row.domain, name)):
            limits.add_start(self._tx, row, limit, used - estimate, self._tx.now)
        self._known.clear()

    def park(self, row: Row, units: Units | None) -> None:
        """Store what a row waits for as its attempt ends, in place of what it waited for before."""
        if units or row.awaited_limit:
            limits.drop_requests(self._tx, row.id)
            limits.add_requests(self._tx, row.id, units or {})

    def release(self, row: Row, key: str, name: str) -> None:
        limits.release_permit(self._tx, row.id, key, name)
        self._known.clear()

    def release_all(self, row: Row) -> None:
        limits.release_permits(self._tx, row.id)
        self._known.clear()

    def refund(self, row: Row, key: str, name: str) -> None:
        """Take back the start that a permit was counted for."""
        limits.drop_start(self._tx, row, key, name)
        self._known.clear()

    def defer(self, row: Row, defer: Defer, why: str) -> None:
        """Put a `Defer`'s reason in the timeline, and hold back all who share its limit."""
        tx, name, detail = self._tx, defer.limit, f"for {duration(defer.seconds)}"
        if name is not None:
            limit, until = self.limit(name), round(tx.now + defer.seconds, 3)
            detail += f", with all under limit {name!r}"
            if limit is None:
                detail += ", which is not defined"
                log.warning("%s was deferred alone: %s", row.label, flow.undefined(name).reason)
            elif until > (limit.deferred_until or 0):
                limits.defer(tx, row.domain, name, until, storable(why) or None)
                self._known.clear()
        intents.add_event(tx, row, "deferred", f"{detail}: {why}" if why else detail)
        intents.trim_events(tx, row.id, "deferred", _MOST_DEFERRALS_KEPT)


def paused_kinds(engine: Engine, tx: Tx) -> dict[str, flow.Pause]:
    paused: dict[str, flow.Pause] | None = tx.memo.get(flow.Pause)
    if paused is None:
        paused = tx.memo[flow.Pause] = pauses.by_kind(tx, engine.domain)
    return paused


class WorkerLimits:
    """A worker's own limits on kinds, which its claims and its handlers' nested calls share."""

    TOPIC = "worker's limits"

    def __init__(self, owner: Owner, by_kind: Mapping[str, int]) -> None:
        self._owner, self.by_kind = owner, by_kind
        self.lock = threading.RLock()
        """Hold it from `has_room` until the attempt is registered with the owner."""
        self.askers: dict[object, Attempt] = {}
        """For each nested call that waits for room, the attempt that made it."""

    def has_room(self, kind: str, asker: Attempt | None = None) -> bool:
        """A handler that waits for a nested call does not count against it, or none could end."""
        if kind not in self.by_kind:
            return True
        askers = [] if asker is None else [asker, *self.askers.copy().values()]
        lenders = {attempt for each in askers for attempt in _with_outer_ones(each)}
        in_use = sum(
            each.kind.name == kind
            and each.scheduler.worker is self
            and not (each.has_ended or each.is_resting or each in lenders)
            for each in list(self._owner.attempts.values())
        )
        return in_use < self.by_kind[kind]


def _with_outer_ones(attempt: Attempt) -> Iterator[Attempt]:
    yield attempt
    while attempt.outer is not None:
        yield (attempt := attempt.outer.attempt)
