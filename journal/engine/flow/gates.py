"""What pauses and limits say in one transaction, and the changes to them."""

import functools

from journal.engine.core import Engine, log
from journal.model import flow
from journal.model.decision import Decision
from journal.model.errors import Defer
from journal.model.flow import Pause, Usage
from journal.model.records import Row
from journal.model.text import storable
from journal.store.database import Tx
from journal.store.queries import intents, limits, pauses

_MOST_DEFERRALS_KEPT = 20


class Gates:
    """Reads each limit once. A writing transaction locks it first, so what it read stays true."""

    def __init__(self, engine: Engine, tx: Tx, usages: dict[str, Usage | None]) -> None:
        self._engine, self._tx, self._usages = engine, tx, usages

    def pause(self, kind: str) -> Decision | None:
        memo, domain = self._tx.memo, self._engine.domain
        if (paused := memo.get(Pause)) is None:
            paused = memo[Pause] = pauses.by_kind(self._tx, domain)
        return flow.paused(paused[kind]) if kind in paused else None

    def usage(self, name: str) -> Usage | None:
        engine, tx = self._engine, self._tx
        if name not in self._usages:
            if tx.writing:
                limits.lock(tx, engine.domain, name)
            is_gone = lambda owner_id: engine.owner.liveness(tx, owner_id) == "exited"  # noqa: E731
            self._usages[name] = limits.usage(tx, engine.domain, name, is_gone)
        return self._usages[name]

    def has_rate(self, name: str) -> bool:
        return (usage := self.usage(name)) is not None and usage.limit.rate is not None

    def limit(self, name: str, group: str = "", *, is_start: bool = True) -> Decision | None:
        if (usage := self.usage(name)) is None:
            return flow.undefined(name)
        return usage.held_back(self._tx.now, group, is_start=is_start)

    def held_back(self, kind: str, names: tuple[str, ...], group: str = "") -> Decision | None:
        """Why work of this kind, under these limits, may not start."""
        reasons = map(functools.partial(self.limit, group=group), names)
        return self.pause(kind) or next(filter(None, reasons), None)

    def count(self, name: str, group: str, *, is_start: bool = True) -> Usage:
        """Note one more in use, for the rest of this transaction."""
        usage = self.usage(name)
        assert usage is not None
        usage.count(self._tx.now, group, is_start=is_start)
        return usage

    def enter(
        self, row: Row, path: str, name: str, *, is_start: bool = True, further: float = 0.0
    ) -> None:
        """`further` is the seconds by which its start is dated beyond the usual lead."""
        usage = self.count(name, row.group_name, is_start=is_start)
        at = self._tx.now + usage.limit.lead + further if is_start else None
        limits.enter(self._tx, row, path, usage.limit, at)

    def leave(self, row: Row, path: str | None = None, *, refund: bool = False) -> None:
        """Give up one of a row's places, or all. With `refund`, its start does not count."""
        if refund and path is not None:
            self.refund(row, path)
        limits.leave(self._tx, row.id, path)
        self._usages.clear()

    def refund(self, row: Row, path: str) -> None:
        limits.drop_start(self._tx, row.id, path)
        self._usages.clear()

    def defer(self, row: Row, defer: Defer, why: str) -> None:
        """Put a `Defer`'s reason in the timeline, and hold back all who share its limit."""
        tx, name, detail = self._tx, defer.limit, f"for {defer.seconds:g} s"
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


def gates(engine: Engine, tx: Tx) -> Gates:
    return Gates(engine, tx, tx.memo.setdefault(Usage, {}))


def needed(own: str | None, awaited: str) -> tuple[str, ...]:
    """The limits that a row needs room under: its operation's, and one that a step waits for."""
    if not awaited or awaited == own:
        return (own,) if own else ()
    return (own, awaited) if own else (awaited,)
