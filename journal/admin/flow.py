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
    """A schedule, with its next and its last run.

    Attributes:
        name: The schedule's name.
        kind: The operation that it runs.
        runs: When it runs, in plain words.
        cron: Its cron expression, if it has one.
        every_s: Its interval in seconds, if it has one.
        zone: Its time zone.
        overlap: What happens to a tick while an earlier run is open.
        catch_up_s: Its `catch_up`, in seconds.
        next_tick: When it is next due.
        last_run_for: The tick of the latest run. This and the next two are None once that run is
            pruned.
        last_run_id: That run's id.
        last_run_state: That run's state.
        skipped: How many ticks have been skipped.
        paused: True if its operation is paused.
        problem: Why it needs a person, if it does.
    """

    name: str
    kind: str
    runs: str
    cron: str | None
    every_s: float | None
    zone: str
    overlap: str
    catch_up_s: float | None
    next_tick: datetime | None
    last_run_for: datetime | None
    last_run_id: int | None
    last_run_state: State | None
    skipped: int
    paused: bool
    problem: str | None


class Limit(msgspec.Struct, frozen=True):
    """A shared limit, and how much of it is in use. Amounts are in units, like its bounds.

    Attributes:
        name: The limit's name.
        defined: False if something names it and `journal.limit` has not defined it. That work
            cannot start.
        waiting: How many intents are due and need a permit under it.
        in_use: The units that are held now.
        concurrency: The most units that may be held at once.
        per_group: The most that one group may hold at once.
        recent_starts: The units that started in the last `per` seconds. They are counted only if it
            has a rate.
        rate: The most units that may start in `per` seconds.
        per: The rate's window, in seconds.
        deferred_until: If a `Defer` holds back all work under it: until when.
        deferred_why: The reason that this `Defer` gave.
        rate_per_group: The most units that one group may start in `per` seconds.
        reserved: The units that others must leave free for the intent that has waited longest.
        reserved_for: That intent's id.
    """

    name: str
    defined: bool
    waiting: int
    in_use: int = 0
    concurrency: int | None = None
    per_group: int | None = None
    recent_starts: int = 0
    rate: int | None = None
    per: float | None = None
    deferred_until: datetime | None = None
    deferred_why: str | None = None
    rate_per_group: int | None = None
    reserved: int = 0
    reserved_for: int | None = None


class Pause(msgspec.Struct, frozen=True):
    """An operation that is paused.

    Attributes:
        kind: The operation's name.
        since: When it was paused.
        why: The reason that was given.
        waiting: How many of its intents wait for it to be resumed.
        running: How many of its intents are still running.
        warning: Set if nothing has this kind, as after a misspelling.
    """

    kind: str
    since: datetime
    why: str
    waiting: int
    running: int
    warning: str | None = None


def schedules(journal: JournalLike) -> list[Schedule]:
    """List the schedules.

    Args:
        journal: The journal, which need not be open.

    Returns:
        Every schedule, by name, with its next and last runs.
    """
    domain = journal._engine.domain

    def query(tx: Tx) -> list[Schedule]:
        paused = stored_pauses.by_kind(tx, domain)
        found = stored_schedules.in_domain(tx, domain)
        return [_schedule(tx, each, each.kind in paused) for each in found]

    return access.read(journal, query)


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

    def query(tx: Tx) -> list[Limit]:
        due = waiting.due_by_limit(tx, engine.domain)
        in_code = [kind.limit for kind in engine.kinds.values()]
        in_code += workers.limits_named(tx, engine.domain).values()
        names = {*stored_limits.names(tx, engine.domain), *due, *filter(None, in_code)}
        return [one(tx, name, due[name]) for name in sorted(names)]

    return access.read(journal, query)


def pauses(journal: JournalLike) -> list[Pause]:
    """List the kinds that are paused.

    Args:
        journal: The journal, which need not be open.

    Returns:
        Each pause, with how many of its intents are open.
    """
    domain = journal._engine.domain

    def query(tx: Tx) -> list[Pause]:
        counts = waiting.open_by_paused_kind(tx, domain)
        found = sorted(stored_pauses.by_kind(tx, domain).values())
        return [
            Pause(kind, datetime.fromtimestamp(since, UTC), why, *counts[kind])
            for kind, since, why in found
        ]

    return [
        each if each.waiting or each.running else replace(each, warning=_doubt(journal, each.kind))
        for each in access.read(journal, query)
    ]


def _doubt(journal: JournalLike, kind: str) -> str | None:
    engine = journal._engine

    def in_use(tx: Tx) -> set[str]:
        scheduled = (each.kind for each in stored_schedules.in_domain(tx, engine.domain))
        return {*pausing.kinds_in_use(engine, tx), *scheduled}

    if kind in (known := access.read(journal, in_use)) or list_intents(journal, kind=kind, limit=1):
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
