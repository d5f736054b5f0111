"""What holds back rows that are otherwise ready: pauses, shared limits, and a worker's own."""

import functools
import threading
from collections.abc import Iterator, Mapping

from journal.engine.attempt import Attempt
from journal.engine.core import Engine, log
from journal.engine.owner import Owner
from journal.model import flow
from journal.model.decision import Decision
from journal.model.errors import Defer
from journal.model.flow import Usage
from journal.model.records import Row
from journal.model.text import duration, storable
from journal.store.database import Tx
from journal.store.queries import intents, limits, pauses

_MOST_DEFERRALS_KEPT = 20


class Limits:
    """Pauses and shared limits, as one transaction sees and changes them.

    It reads each limit once. A writing transaction locks it first, so what it read stays true.
    """

    def __init__(self, engine: Engine, tx: Tx) -> None:
        self._engine, self._tx = engine, tx
        self._usages: dict[str, Usage | None] = tx.memo.setdefault(Usage, {})

    def pause(self, kind: str) -> Decision | None:
        paused = paused_kinds(self._engine, self._tx)
        return flow.paused(paused[kind]) if kind in paused else None

    def usage(self, name: str) -> Usage | None:
        """None if the limit is not defined."""
        engine, tx = self._engine, self._tx

        def is_gone(owner_id: int) -> bool:
            return engine.owner.liveness(tx, owner_id) == "exited"

        if name not in self._usages:
            if tx.writing:
                limits.lock(tx, engine.domain, name)
            self._usages[name] = limits.usage(tx, engine.domain, name, is_gone)
        return self._usages[name]

    def obstacle(self, name: str, group: str = "", *, is_start: bool = True) -> Decision | None:
        """Why this limit has no permit to give."""
        if (usage := self.usage(name)) is None:
            return flow.undefined(name)
        return usage.held_back(self._tx.now, group, is_start=is_start)

    def held_back(self, kind: str, names: tuple[str, ...], group: str = "") -> Decision | None:
        """Why work of this kind, under these limits, may not start."""
        reasons = map(functools.partial(self.obstacle, group=group), names)
        return self.pause(kind) or next(filter(None, reasons), None)

    def count(self, name: str, group: str, *, is_start: bool = True) -> Usage:
        """Note one more permit in use, for the rest of this transaction."""
        usage = self.usage(name)
        assert usage is not None
        usage.count(self._tx.now, group, is_start=is_start)
        return usage

    def acquire(
        self, row: Row, key: str, name: str, *, is_start: bool = True, further: float = 0.0
    ) -> bool:
        """Take a permit that `obstacle` has found free. True if a rate has dated its start.

        `further` is the seconds by which that date is to lie beyond the usual lead.
        """
        limit = self.count(name, row.group_name, is_start=is_start).limit
        at = self._tx.now + limit.lead + further if is_start else None
        limits.take_permit(self._tx, row, key, limit, at)
        return is_start and limit.rate is not None

    def release(self, row: Row, key: str, name: str) -> None:
        limits.release_permit(self._tx, row.id, key, name)
        self._usages.clear()

    def release_all(self, row: Row) -> None:
        limits.release_permits(self._tx, row.id)
        self._usages.clear()

    def refund(self, row: Row, key: str, name: str) -> None:
        """Take back the start that a permit was counted for."""
        limits.drop_start(self._tx, row, key, name)
        self._usages.clear()

    def defer(self, row: Row, defer: Defer, why: str) -> None:
        """Put a `Defer`'s reason in the timeline, and hold back all who share its limit."""
        tx, name, detail = self._tx, defer.limit, f"for {duration(defer.seconds)}"
        if name is not None:
            usage, until = self.usage(name), round(tx.now + defer.seconds, 3)
            detail += f", with all under limit {name!r}"
            if usage is None:
                detail += ", which is not defined"
                log.warning("%s was deferred alone: %s", row.label, flow.undefined(name).reason)
            elif until > (usage.limit.deferred_until or 0):
                limits.defer(tx, row.domain, name, until, storable(why) or None)
                self._usages.clear()
        intents.add_event(tx, row, "deferred", f"{detail}: {why}" if why else detail)
        intents.trim_events(tx, row.id, "deferred", _MOST_DEFERRALS_KEPT)


def paused_kinds(engine: Engine, tx: Tx) -> dict[str, flow.Pause]:
    paused: dict[str, flow.Pause] | None = tx.memo.get(flow.Pause)
    if paused is None:
        paused = tx.memo[flow.Pause] = pauses.by_kind(tx, engine.domain)
    return paused


def needed(own: str | None, awaited: str) -> tuple[str, ...]:
    """The limits that a row needs permits of: its operation's, and one that a step waits for."""
    if not awaited or awaited == own:
        return (own,) if own else ()
    return (own, awaited) if own else (awaited,)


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
