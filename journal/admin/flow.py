"""What starts work and what holds it back: schedules, limits and pauses."""

import difflib
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.overview import list_intents
from journal.engine import pausing
from journal.engine.limits import Limits
from journal.model.records import State, as_datetime
from journal.store.database import Tx
from journal.store.operator import flow as waiting
from journal.store.queries import intents, subject_queues, workers
from journal.store.queries import limits as stored_limits
from journal.store.queries import pauses as stored_pauses
from journal.store.queries import schedules as stored_schedules
from journal.store.queries.schedules import Stored

_LATE_S = 300  # When `status` too calls a row overdue.


class Schedule(msgspec.Struct, frozen=True):
    name: str
    kind: str
    runs: str
    """When, in plain words."""
    cron: str | None
    every_s: float | None
    zone: str
    overlap: str
    catch_up_s: float | None
    next_tick: datetime | None
    last_run_for: datetime | None
    """The tick of the latest run. It and the next two are None once that run is pruned."""
    last_run_id: int | None
    last_run_state: State | None
    skipped: int
    paused: bool
    problem: str | None
    """Why it needs a person."""


class Limit(msgspec.Struct, frozen=True):
    name: str
    defined: bool
    """If not, what names it cannot start."""
    waiting: int
    """The intents that are due, and need a permit under it."""
    in_use: int = 0
    """In units, like the bounds."""
    concurrency: int | None = None
    per_group: int | None = None
    recent_starts: int = 0
    """The units of the last `per` seconds. They are counted only if it has a rate."""
    rate: int | None = None
    per: float | None = None
    deferred_until: datetime | None = None
    deferred_why: str | None = None
    rate_per_group: int | None = None
    reserved: int = 0
    """The units that others must leave free for the intent that has waited longest."""
    reserved_for: int | None = None
    """That intent's id."""


class Pause(msgspec.Struct, frozen=True):
    kind: str
    since: datetime
    why: str
    waiting: int
    running: int
    warning: str | None = None
    """Set if nothing has this kind, as after a misspelling."""


def schedules(journal: JournalLike) -> list[Schedule]:
    """List the schedules.

    Args:
        journal: The journal, which need not be open.

    Returns:
        Every schedule, by name, with its next and last runs.
    """
    domain = journal._engine.domain

    def look(tx: Tx) -> list[Schedule]:
        paused = stored_pauses.by_kind(tx, domain)
        found = stored_schedules.in_domain(tx, domain)
        return [_schedule(tx, each, each.kind in paused) for each in found]

    return access.look(journal, look)


def _schedule(tx: Tx, stored: Stored, paused: bool) -> Schedule:
    last = intents.peek(tx, stored.last_run_id or 0)
    return Schedule(
        name=stored.name,
        kind=stored.kind,
        runs=stored.words,
        cron=stored.cron,
        every_s=stored.every_s,
        zone=stored.zone,
        overlap=stored.overlap,
        catch_up_s=stored.catch_up_s,
        next_tick=as_datetime(stored.next_tick),
        last_run_for=as_datetime(last.scheduled_for) if last else None,
        last_run_id=last.id if last else None,
        last_run_state=last.state if last else None,
        skipped=stored.skipped,
        paused=paused,
        problem=_problem(tx, stored, paused),
    )


def _problem(tx: Tx, stored: Stored, paused: bool) -> str | None:
    first = intents.peek(tx, subject_queues.head(tx, stored.domain, stored.subject) or 0)
    if first is not None and first.state == "uncertain" and stored.overlap != "allow":
        return f"no run starts while intent {first.id} is uncertain; resolve it"
    if not paused and stored.next_tick is not None and tx.now - stored.next_tick >= _LATE_S:
        return f"its tick is overdue; start a worker that has the handler of {stored.kind!r}"
    return None


def limits(journal: JournalLike) -> list[Limit]:
    """List the shared limits, with how much of each is in use.

    Args:
        journal: The journal, which need not be open.

    Returns:
        Every limit that is defined, or that an open intent or a worker's operation names.
    """
    engine = journal._engine

    def one(tx: Tx, name: str, due: int) -> Limit:
        if not (pools := Limits(engine, tx).pools(name)):
            return Limit(name, False, due)
        usage, limit, first = pools[0], pools[0].limit, pools[0].reservation
        is_deferred = (limit.deferred_until or 0) > tx.now
        return Limit(
            name=name,
            defined=True,
            waiting=due,
            in_use=usage.in_use,
            concurrency=limit.concurrency,
            per_group=limit.per_group,
            recent_starts=usage.started,
            rate=limit.rate,
            per=limit.per,
            deferred_until=as_datetime(limit.deferred_until) if is_deferred else None,
            deferred_why=limit.deferred_why if is_deferred else None,
            rate_per_group=limit.rate_per_group,
            reserved=first.units if first else 0,
            reserved_for=first.intent_id if first else None,
        )

    def look(tx: Tx) -> list[Limit]:
        due = waiting.due_by_limit(tx, engine.domain)
        in_code = [kind.limit for kind in engine.kinds.values()]
        in_code += workers.limits_named(tx, engine.domain).values()
        names = {*stored_limits.names(tx, engine.domain), *due, *filter(None, in_code)}
        return [one(tx, name, due[name]) for name in sorted(names)]

    return access.look(journal, look)


def pauses(journal: JournalLike) -> list[Pause]:
    """List the kinds that are paused.

    Args:
        journal: The journal, which need not be open.

    Returns:
        Each pause, with how many of its intents are open.
    """
    domain = journal._engine.domain

    def look(tx: Tx) -> list[Pause]:
        counts = waiting.open_by_paused_kind(tx, domain)
        found = sorted(stored_pauses.by_kind(tx, domain).values())
        return [
            Pause(kind, datetime.fromtimestamp(since, UTC), why, *counts[kind])
            for kind, since, why in found
        ]

    return [
        each if each.waiting or each.running else replace(each, warning=_doubt(journal, each.kind))
        for each in access.look(journal, look)
    ]


def _doubt(journal: JournalLike, kind: str) -> str | None:
    engine = journal._engine

    def in_use(tx: Tx) -> set[str]:
        scheduled = (each.kind for each in stored_schedules.in_domain(tx, engine.domain))
        return {*pausing.kinds_in_use(engine, tx), *scheduled}

    if kind in (known := access.look(journal, in_use)) or list_intents(journal, kind=kind, limit=1):
        return None
    nearest = difflib.get_close_matches(kind, known, 1)
    advice = f"did you mean {nearest[0]!r}?" if nearest else "check its spelling"
    return f"no intent, worker or schedule has this kind; {advice}"


def pause(journal: JournalLike, kind: str, *, reason: str = "") -> bool:
    """Start nothing of one kind until `resume`.

    Args:
        journal: The journal, which need not be open.
        kind: The operation's name.
        reason: Why, which is shown wherever the pause is.

    Returns:
        False if it was paused already.
    """
    return pausing.pause(access.for_writing(journal), kind, reason)


def resume(journal: JournalLike, kind: str) -> bool:
    """End a pause.

    Args:
        journal: The journal, which need not be open.
        kind: The operation's name.

    Returns:
        False if there was none.
    """
    return pausing.resume(access.for_writing(journal), kind)
