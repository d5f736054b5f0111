"""What is in a journal: its status, and a list of intents."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from journal.admin import access, spending
from journal.admin.access import JournalLike
from journal.admin.explanations import Owner, Stuck, corrected, owner_of, reason_for, troubles
from journal.admin.filters import STATES, Filter
from journal.admin.progress import RunningStep, running_steps, shown_status
from journal.admin.search import search
from journal.engine.core import Engine
from journal.engine.redactor import Redactor
from journal.model import flow
from journal.model.errors import InvalidInput
from journal.model.records import Row
from journal.model.usage import as_numbers
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.format.backup import Progress
from journal.store.operator import error_groups, inspection
from journal.store.queries import intents, limits, owners, pauses, usage, workers

_MOST_SHOWN = 20
_MOST_LISTED = 1_000_000
_NO_WORKER = Stuck("its limit has room, and every worker has gone", "start a worker", "overdue")


class Entry(msgspec.Struct, frozen=True):
    """One intent in a listing.

    Attributes:
        id: The intent's id.
        kind: The operation's name.
        key: Its key, if it has one.
        state: Its state.
        attempt: How many attempts it has spent.
        max_attempts: How many it may spend. None if there is no limit.
        age_s: The seconds since it was recorded.
        reason: Why it is in its state, in words.
        remedy: If it is stuck: what is safe to do.
        trouble: If it is stuck: the word that the view `journal_stuck` has for it.
        parent_id: Its parent's id, if it is a child.
        group: Its group, if it has one.
        status: What its handler last passed to `intent.set_status`.
        in_flight: The steps that are running, oldest first.
        usage: What it and its descendants have spent, by unit.
    """

    id: int
    kind: str
    key: str | None
    state: str
    attempt: int
    max_attempts: int | None
    age_s: float | None
    reason: str
    remedy: str | None = None
    trouble: str | None = None
    parent_id: int | None = None
    group: str | None = None
    status: Any = None
    in_flight: list[RunningStep] = []
    usage: dict[str, float] = {}


class Group(msgspec.Struct, frozen=True):
    """The open intents that share a kind and a state.

    Attributes:
        kind: The operation's name.
        state: Their state.
        count: How many there are.
        oldest_age_s: The age of the oldest, in seconds.
    """

    kind: str
    state: str
    count: int
    oldest_age_s: float | None


class Held(msgspec.Struct, frozen=True):
    """Intents that are due, and that a pause, a limit or a budget holds back.

    Attributes:
        kind: The operation's name.
        by: "pause", "limit NAME" or "budget ID".
        count: How many there are.
        reason: Why they wait, in words.
    """

    kind: str
    by: str
    count: int
    reason: str

    @property
    def is_budget(self) -> bool:
        """True if a budget holds them back."""
        return self.by.startswith("budget")


class Status(msgspec.Struct, frozen=True):
    """An overview of one domain of a journal.

    Attributes:
        database: The journal's name.
        domain: The domain that is counted.
        counts: How many intents are in each state.
        done_is_exact: False in a large journal, where successes are counted among the latest
            intents only.
        open: The open intents, by kind and state.
        stuck_count: How many intents are stuck.
        stuck: The oldest 20 of them.
        owners: The processes that opened the journal and have not closed it.
        open_in_other_domains: How many intents are open in each other domain.
        failed_last_hour: How many intents failed in the last hour.
        held: The intents that are due and held back.
        takes_no_work: Why the journal takes no work, if a copy has moved it away or has not
            finished filling it.
    """

    database: str
    domain: str
    counts: dict[str, int]
    done_is_exact: bool
    open: list[Group]
    stuck_count: int
    stuck: list[Entry]
    owners: list[Owner]
    open_in_other_domains: dict[str, int]
    failed_last_hour: int
    held: list[Held]
    takes_no_work: str | None

    @property
    def ok(self) -> bool:
        """True if nothing is stuck and the journal takes work."""
        return not self.stuck_count and not self.takes_no_work


def status(journal: JournalLike) -> Status:
    """Take an overview of the journal.

    Args:
        journal: The journal, which need not be open.

    Returns:
        What is open, what is stuck and why, and who is working.
    """
    return access.read(journal, lambda tx: _status(journal._engine, tx))


def _status(engine: Engine, tx: Tx) -> Status:
    domain = engine.domain
    groups = [
        Group(kind, state, count, _age(tx, oldest))
        for kind, state, count, oldest in inspection.open_groups(tx, domain)
    ]
    counts = Counter[str](dict.fromkeys(STATES, 0))
    for group in groups:
        counts[group.state] += group.count
    counts.update(inspection.unsuccessful(tx, domain))
    counts["done"], exact = inspection.recently_done(tx, domain)

    stuck, redactor = stuck_rows(engine, tx), Redactor(engine, tx)
    oldest = _rows(tx, sorted(stuck)[:_MOST_SHOWN])
    shown = [_entry(engine, tx, redactor, row, *stuck[row.id]) for row in oldest]

    present = [owner_of(engine, tx, each) for each in owners.present(tx) if each.domain == domain]
    elsewhere = inspection.open_elsewhere(tx, domain)
    return Status(
        engine.database.name,
        domain,
        dict(counts),
        exact,
        groups,
        len(stuck),
        _with_usage(tx, shown),
        present,
        elsewhere,
        error_groups.failed_count(tx, domain, tx.now - 3600),
        _held(tx, domain) + [Held(*each) for each in spending.held(tx, domain)],
        compatibility.absence_of(engine.database, tx),
    )


def _held(tx: Tx, domain: str) -> list[Held]:
    paused = pauses.by_kind(tx, domain)
    if not paused and not limits.names(tx, domain):
        return []
    found = [Held(*values) for values in inspection.held(tx, domain) if values[1] != "budget"]
    idle = paused.keys() - {each.kind for each in found if each.by == "pause"}
    return found + [
        Held(kind, "pause", 0, flow.paused(paused[kind]).reason) for kind in sorted(idle)
    ]


def stuck_rows(engine: Engine, tx: Tx) -> dict[int, Stuck]:
    found = inspection.stuck(tx, engine.domain)
    stuck = {intent_id: Stuck(*values) for intent_id, values in found.items()}
    liveness = functools.cache(lambda owner_id: engine.owner.liveness(tx, owner_id))
    for intent_id, _, owner_id in intents.running(tx, engine.domain):
        if trouble := corrected(stuck.pop(intent_id, None), owner_id, liveness(owner_id)):
            stuck[intent_id] = trouble
    listed = {liveness(worker.owner_id) for worker in workers.at_work(tx, engine.domain)}
    if listed == {"exited"}:
        stuck |= dict.fromkeys(inspection.overdue_under_limits(tx, engine.domain), _NO_WORKER)
    return stuck


def list_intents(
    journal: JournalLike,
    where: Filter | None = None,
    *,
    state: str | Iterable[str] | None = None,
    limit: int = 50,
    progress: Progress | None = None,
    **conditions: Any,
) -> list[Entry]:
    """Search for intents.

    Args:
        journal: The journal, which need not be open.
        where: Which intents.
        state: Instead of `where`: a state, or several.
        limit: The most to return.
        progress: Called now and then. To stop a long search, raise from it.
        **conditions: Instead of `where`: fields of a `Filter`.

    Returns:
        The newest matches; with `older_than`, the oldest.
    """
    if type(limit) is not int or not 1 <= limit <= _MOST_LISTED:
        raise InvalidInput(f"limit must be from 1 to {_MOST_LISTED:,}, not {limit!r}")
    if state is not None:
        conditions["state"] = state if isinstance(state, str) else list(state)
    if where is not None and conditions:
        raise InvalidInput("give a Filter or keywords, not both")
    engine, where = journal._engine, where or Filter(**conditions)
    with access.reading(journal) as database:
        oldest_first = where.older_than is not None
        found = search(database, engine, where, oldest_first=oldest_first, progress=progress)
        ids = [match.id for match in itertools.islice(found, limit)]
        return database.read(lambda tx: entries(engine, tx, ids))


def entries(engine: Engine, tx: Tx, ids: Iterable[int]) -> list[Entry]:
    redactor, rows = Redactor(engine, tx), list(_rows(tx, ids))
    stuck = troubles(engine, tx, rows)

    def entry(row: Row) -> Entry:
        trouble = stuck[row.id]
        reason = reason_for(engine, tx, row, trouble)
        return _entry(engine, tx, redactor, row, reason, *(trouble or ())[1:])

    return _with_usage(tx, [entry(row) for row in rows])


def _with_usage(tx: Tx, found: list[Entry]) -> list[Entry]:
    totals = usage.totals(tx, [entry.id for entry in found]) if found else {}
    return [replace(e, usage=as_numbers(totals[e.id])) if e.id in totals else e for e in found]


def _rows(tx: Tx, ids: Iterable[int]) -> Iterable[Row]:
    return (row for each in ids if (row := intents.peek(tx, each)) is not None)


def _age(tx: Tx, created_at: float | None) -> float | None:
    return None if created_at is None else round(tx.now - created_at, 3)


def _entry(
    engine: Engine,
    tx: Tx,
    redactor: Redactor,
    row: Row,
    reason: str,
    remedy: str | None = None,
    trouble: str | None = None,
) -> Entry:
    counted = row.attempt, row.max_attempts, _age(tx, row.created_at)
    explained = redactor.text(row, reason), remedy, trouble
    return Entry(
        *(row.id, row.kind, row.key, row.state, *counted, *explained, row.parent_id),
        group=row.group_name or None,
        status=shown_status(tx, row, redactor),
        in_flight=running_steps(engine, tx, row, redactor),
    )
