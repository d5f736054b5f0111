"""Which ticks get a run: a pure function of the schedule, its earlier runs and the time.

A tick is *missed* if no process saw it in time. `catch_up` says which missed ticks are still
wanted, and then `overlap="skip"` drops those that would have overlapped an earlier run.
"""

from typing import NamedTuple

from journal.model.records import Row
from journal.schedules.timing import MILLISECOND, Timing
from journal.store.queries.schedules import Stored

ON_TIME_S = 5.0
MOST_AT_ONCE = 500
"""How many ticks one transaction deals with."""


class EarlierRuns(NamedTuple):
    last: Row
    busy: list[tuple[float, float]]
    """The intervals in which a run was in progress, or waited for anything but a free worker."""


class Plan(NamedTuple):
    runs: list[float]
    skipped: int
    missed_from: float | None
    """The first of the missed ticks that are too old to run, if any is."""
    last_tick: float
    next_tick: float | None


def plan(
    schedule: Stored, timing: Timing, first: float, now: float, earlier: EarlierRuns | None
) -> Plan:
    """Deal with the ticks from `first`, which is due, up to `now`."""
    latest = timing.latest(first, now)
    is_on_time = now - latest <= ON_TIME_S
    wanted: list[float] = []
    tick: float | None = latest
    if schedule.catch_up_s is not None and not (is_on_time and now - schedule.catch_up_s > latest):
        oldest = now - schedule.catch_up_s
        tick = first if oldest <= first else timing.after(oldest - MILLISECOND)
    while tick is not None and tick <= now and len(wanted) < MOST_AT_ONCE:
        wanted.append(tick)
        tick = timing.after(tick)
    runs = wanted
    if schedule.overlap == "skip" and earlier is not None:
        was_missed = latest != first or not is_on_time
        runs = [each for each in wanted if not _overlaps(earlier, each, was_missed)]
    missed_from = None if wanted[:1] == [first] else first
    return Plan(runs, len(wanted) - len(runs), missed_from, wanted[-1] if wanted else latest, tick)


def _overlaps(earlier: EarlierRuns, tick: float, was_missed: bool) -> bool:
    last = earlier.last
    # The last run was recorded after this tick, so both are part of the same catch-up.
    if tick <= last.created_at:
        return False
    if not was_missed:
        return last.settled_at is None or last.settled_at > tick
    # Skip a missed tick only if a run was really in progress then. One that was merely delayed by
    # the same downtime does not count.
    return any(began <= tick < ended for began, ended in earlier.busy)
