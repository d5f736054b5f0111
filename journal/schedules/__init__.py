"""Operations that run by the clock. Each tick is an ordinary intent, keyed by schedule and time."""

from datetime import timedelta
from typing import Any, Literal, TypedDict, get_args
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from journal.engine import extension
from journal.engine.extension import Engine, Operation
from journal.model import clock
from journal.model.errors import InvalidInput, check_seconds_or_none
from journal.model.text import check_name
from journal.schedules.timer import Timers
from journal.schedules.timing import MILLISECOND, Timing, timing_of
from journal.store.database import Tx
from journal.store.queries import intents, schedules
from journal.store.queries.schedules import Stored

Overlap = Literal["skip", "queue", "allow"]

# It must fit in the keys of its runs, and in the part of their subject that is indexed.
_LONGEST_NAME_BYTES = 180


class ScheduleOptions(TypedDict, total=False):
    cron: str | None
    every: float | timedelta | None
    payload: Any
    zone: str | ZoneInfo
    overlap: Overlap
    catch_up: float | timedelta | None


class Schedules:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._timers = engine, Timers(engine)

    def put(
        self,
        name: str,
        op: Operation[Any, Any],
        *,
        cron: str | None = None,
        every: float | timedelta | None = None,
        payload: Any = None,
        zone: str | ZoneInfo = "UTC",
        overlap: Overlap = "skip",
        catch_up: float | timedelta | None = None,
    ) -> None:
        """Create or update a schedule. If it is already up to date, nothing is written."""
        engine, kind = self._engine, extension.kind_of(self._engine, op)
        if len(check_name(name, "a schedule's name").encode()) > _LONGEST_NAME_BYTES:
            raise InvalidInput(f"a schedule's name is longer than {_LONGEST_NAME_BYTES} bytes")
        if kind.attended:
            raise InvalidInput(f"{kind.name!r} is attended, so no schedule could start it")
        if overlap not in get_args(Overlap):
            raise InvalidInput(f"overlap must be 'skip', 'queue' or 'allow', not {overlap!r:.80}")
        every_s, catch_up_s = (
            check_seconds_or_none(every, "every"),
            check_seconds_or_none(catch_up, "catch_up"),
        )
        zone = check_name(zone.key if isinstance(zone, ZoneInfo) else zone, "zone")
        timing = _checked_timing(cron, every_s, zone)
        text = extension.prepare(engine, kind, payload, nest=False).payload
        wanted = Stored(
            domain=engine.domain,
            name=name,
            kind=kind.name,
            version=kind.version,
            payload=text,
            cron=cron,
            every_s=every_s,
            zone=zone,
            overlap=overlap,
            catch_up_s=catch_up_s,
            words=timing.words,
        )
        if not engine.read(lambda tx: _is_up_to_date(tx, wanted)):
            engine.write(lambda tx: self._put(tx, wanted, timing), f"the schedule {name!r}")

    def remove(self, name: str) -> bool:
        """End a schedule, and say whether there was one. Runs already recorded go on."""
        check_name(name, "a schedule's name")

        def remove(tx: Tx) -> bool:
            if (stored := _load_and_lock(tx, self._engine.domain, name)) is not None:
                schedules.delete(tx, stored)
                self._timers.stop(tx, stored, "its schedule has ended")
            return stored is not None

        return self._engine.write(remove, f"the end of the schedule {name!r}")

    def _put(self, tx: Tx, wanted: Stored, timing: Timing) -> None:
        if (old := _load_and_lock(tx, wanted.domain, wanted.name)) is None:
            return self._timers.set(tx, replace(wanted, next_tick=timing.after(tx.now)))
        new = _with_progress(wanted, old)
        if (old.cron, old.every_s, old.zone) != (new.cron, new.every_s, new.zone):
            # If the old timing has missed ticks, then so has the new one.
            since = min(tx.now, (old.next_tick or tx.now) - MILLISECOND)
            new = replace(new, next_tick=timing.after(max(since, old.last_tick or 0)))
        if new.next_tick == old.next_tick and _has_timer(tx, old):
            return schedules.save(tx, new)
        self._timers.set(tx, new)
        self._timers.stop(tx, old, "its schedule has changed")


def _checked_timing(cron: str | None, every_s: float | None, zone: str) -> Timing:
    if (cron is None) == (every_s is None):
        raise InvalidInput("a schedule takes either cron='30 2 * * *' or every=seconds")
    if cron is None and zone != "UTC":
        raise InvalidInput("every= takes no zone; for a time of day, pass cron=")
    timing = timing_of(cron if cron is None else check_name(cron, "cron"), every_s, zone)
    if timing.after(clock.now()) is None:
        raise InvalidInput(f"cron {cron!r} never fires in {zone}; check its days and months")
    return timing


def _with_progress(wanted: Stored, old: Stored) -> Stored:
    return replace(wanted, **{name: getattr(old, name) for name in schedules.PROGRESS})


def _is_up_to_date(tx: Tx, wanted: Stored) -> bool:
    old = schedules.peek(tx, wanted.domain, wanted.name)
    return old is not None and old == _with_progress(wanted, old) and _has_timer(tx, old)


def _has_timer(tx: Tx, schedule: Stored) -> bool:
    """Whether the schedule has an open timer, as it does unless someone edited the tables."""
    timer = intents.peek(tx, schedule.timer_id or 0)
    return timer is not None and not timer.has_ended


def _load_and_lock(tx: Tx, domain: str, name: str) -> Stored | None:
    # Lock the timer before the schedule. Settling a timer locks them in that order, so the two
    # cannot deadlock.
    if (seen := schedules.peek(tx, domain, name)) is not None:
        intents.load(tx, seen.timer_id or 0)
    return schedules.load(tx, domain, name)
