"""The kind that drives schedules. Each has one open timer: an intent that is due at its next tick.

Whoever runs a timer records, in the transaction that settles it, the runs that are due and the next
timer. So there is no leader and no loop, and a crash leaves either the old timer or the new one.
"""

import dataclasses
import json
import math
from datetime import UTC, datetime

from msgspec.structs import replace

from journal.engine import extension
from journal.engine.extension import Engine, Kind, Request, log
from journal.model.errors import InvalidInput
from journal.model.records import Row
from journal.model.retry import RetryPolicy
from journal.schedules import ticks
from journal.schedules.timing import Timing, timing_of
from journal.store.database import Tx
from journal.store.queries import intents, pauses, schedules, subject_queues
from journal.store.queries.schedules import Stored

KIND = "schedules.timer"

# A backlog must not make ticks late. Their runs wait their turn like any other intent.
_PRIORITY = 2**31 - 1


class Timers:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        retry = RetryPolicy(attempts=None, delay=0)
        self._kind = engine.register(
            Kind(KIND, lambda _, __: None, retry, gate=self._gate, on_settle=self._schedule_next)
        )

    def set(self, tx: Tx, schedule: Stored) -> None:
        """Save a locked schedule, with a new timer for its next tick."""
        timer_id = None
        if (tick := schedule.next_tick) is not None:
            words = f"the next tick of the schedule {schedule.name!r}"
            request = Request(self._engine, self._kind, json.dumps(schedule.name), schedule.name)
            request.priority = _PRIORITY
            # During a long catch-up the next timer is already due. This lets the same recovery pass
            # run it.
            request.scheduled_for = tick if tick <= tx.now else None
            timer = extension.record(tx, request).row
            intents.save(tx, replace(timer, next_attempt_at=tick, waiting_on=words))
            timer_id = timer.id
        schedules.save(tx, replace(schedule, timer_id=timer_id))

    def stop(self, tx: Tx, schedule: Stored, why: str) -> None:
        """End the timer of a schedule that has been deleted, or saved with another."""
        if (timer := intents.load(tx, schedule.timer_id or 0)) and not timer.is_settled:
            extension.conclude(self._engine, tx, timer, "cancelled", why)

    def _why_blocked(self, tx: Tx, schedule: Stored) -> str | None:
        """Why this process may not record the schedule's runs. Ticks are missed meanwhile."""
        if schedule.kind in pauses.by_kind(tx, schedule.domain):
            return f"{schedule.kind!r} is paused"
        if schedule.kind not in self._engine.kinds:
            return f"no handler for {schedule.kind!r} is registered here"
        try:
            _timing(schedule)
        except InvalidInput as error:
            return str(error)
        return None

    def _gate(self, tx: Tx, timer: Row) -> str | None:
        schedule = schedules.peek(tx, timer.domain, json.loads(timer.payload))
        why = schedule and self._why_blocked(tx, schedule)
        return f"the schedule {schedule.name!r} waits: {why}" if schedule and why else None

    def _schedule_next(self, tx: Tx, timer: Row) -> None:
        """However a timer ends, even by a cancellation, its schedule gets another."""
        schedule = schedules.load(tx, timer.domain, json.loads(timer.payload))
        if schedule is None or schedule.timer_id != timer.id:
            return
        first = schedule.next_tick
        may_tick = timer.state == "done" and self._why_blocked(tx, schedule) is None
        if may_tick and first is not None and first <= tx.now:
            schedule = self._tick(tx, schedule, first)
        # Delete the previous timer, so that listings show a schedule's runs without a timer between
        # every two.
        if (spent := intents.load(tx, schedule.spent_timer_id or 0)) and spent.is_settled:
            schedules.delete_timer(tx, spent.id)
        self.set(tx, replace(schedule, spent_timer_id=timer.id))

    def _tick(self, tx: Tx, schedule: Stored, first: float) -> Stored:
        earlier = self._earlier_runs(tx, schedule)
        plan = ticks.plan(schedule, _timing(schedule), first, tx.now, earlier)
        last_run_id = schedule.last_run_id
        for tick in plan.runs:
            last_run_id = self._record_run(tx, schedule, tick)
        if plan.missed_from is not None:
            since = _format_tick(plan.missed_from)
            log.warning("the schedule %r drops ticks missed since %s", schedule.name, since)
        if plan.skipped:
            log.info("the schedule %r skips a tick: its last run was open", schedule.name)
        return replace(
            schedule,
            next_tick=plan.next_tick,
            last_tick=plan.last_tick,
            last_run_id=last_run_id,
            skipped=schedule.skipped + plan.skipped,
        )

    def _earlier_runs(self, tx: Tx, schedule: Stored) -> ticks.EarlierRuns | None:
        if schedule.overlap != "skip" or not (last := intents.peek(tx, schedule.last_run_id or 0)):
            return None
        rows: list[Row | None] = [last]
        # With no `catch_up`, one queued run is enough, and covers all later ticks.
        if schedule.catch_up_s and (
            head := subject_queues.head(tx, schedule.domain, schedule.subject)
        ):
            ids = schedules.run_before(tx, schedule, head), head
            rows = [intents.peek(tx, each or 0) for each in ids]
        busy = [
            (row.started_at or row.created_at, row.settled_at or math.inf)
            for row in filter(None, rows)
            if extension.assess(self._engine, tx, row).decision.action == "wait"
            # A run that was given up after a crash stopped working at the crash, not when it
            # settled.
            and not (row.is_settled and row.crashes and row.in_doubt)
        ]
        return ticks.EarlierRuns(last, busy)

    def _record_run(self, tx: Tx, schedule: Stored, tick: float) -> int:
        key = f"{schedule.name}@{_format_tick(tick)}"
        if known := intents.find(tx, schedule.domain, schedule.kind, key):
            return known.id
        # The payload has the version of the code that stored it, which need not be this code.
        kind = dataclasses.replace(self._engine.kinds[schedule.kind], version=schedule.version)
        subjects = () if schedule.overlap == "allow" else (schedule.subject,)
        request = Request(
            self._engine, kind, schedule.payload, None, key, subjects, scheduled_for=tick
        )
        return extension.record(tx, request).row.id


def _timing(schedule: Stored) -> Timing:
    return timing_of(schedule.cron, schedule.every_s, schedule.zone)


def _format_tick(tick: float) -> str:
    text = datetime.fromtimestamp(tick, UTC).isoformat(timespec="milliseconds")
    return text.removesuffix("+00:00").removesuffix(".000") + "Z"
