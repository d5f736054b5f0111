"""How a journal is doing: its failures by cause, its rates and backlog, its workers, its health."""

import itertools
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from journal.admin import access
from journal.admin.access import Age, JournalLike
from journal.admin.explanations import Owner, owner_of
from journal.admin.overview import stuck_rows
from journal.engine.redactor import Redactor
from journal.model.errors import InvalidInput, check_seconds
from journal.model.records import as_datetime
from journal.model.text import check_name
from journal.schedules import timer
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.operator import error_groups, rates
from journal.store.operator.error_groups import Counted
from journal.store.queries import intents, owners
from journal.store.queries import workers as enlisted

_MOST_BUCKETS = 10_000


class ErrorGroup(msgspec.Struct, frozen=True):
    """The intents of one kind whose latest failures have one type and come from one line of code.

    Attributes:
        id: The group's id, for `Filter(error=)`.
        kind: The operation's name.
        error_type: The name of the exception's class. None for intents with no failed attempt on
            record, as when a deadline passed first.
        site: Where in the code it was raised.
        count: How many intents there are.
        failed: How many of them have failed for good.
        uncertain: How many are uncertain.
        retrying: How many are being retried.
        first_at: The time of the earliest of these failures.
        last_at: The time of the latest.
        example_id: The id of one of the intents.
        message: That intent's error.
    """

    id: str
    kind: str
    error_type: str | None
    site: str | None
    count: int
    failed: int
    uncertain: int
    retrying: int
    first_at: datetime | None
    last_at: datetime | None
    example_id: int
    message: str


class Bucket(msgspec.Struct, frozen=True):
    """One interval of an `Activity`.

    Attributes:
        at: When the interval starts.
        recorded: How many intents were recorded in it.
        done: How many succeeded in it.
        failed: How many failed in it.
    """

    at: datetime
    recorded: int
    done: int
    failed: int


class Backlog(msgspec.Struct, frozen=True):
    """The open intents of one kind.

    Attributes:
        kind: The operation's name.
        due: How many are due and have not started.
        running: How many are running.
        waiting: How many wait for a time, a message, other intents or the end of a pause.
        uncertain: How many are uncertain.
        longest_wait_s: The longest that one of the due intents has waited, in seconds.
    """

    kind: str
    due: int
    running: int
    waiting: int
    uncertain: int
    longest_wait_s: float


class Activity(msgspec.Struct, frozen=True):
    """What a journal has done over time, and what is open now.

    Attributes:
        buckets: The counts for each interval, oldest first.
        exact_since: If set, `recorded` and `done` are too low before this time, because only the
            latest intents are counted.
        backlog: The open intents, by kind.
    """

    buckets: list[Bucket]
    exact_since: datetime | None
    backlog: list[Backlog]


class Worker(msgspec.Struct, frozen=True):
    """A worker that is not known to have stopped.

    Attributes:
        owner: Its process.
        started_at: When it began to work.
        concurrency: How many intents it may run at once.
        running: How many intents its process is running.
        kinds: The version of each handler that it has, by kind.
    """

    owner: Owner
    started_at: datetime | None
    concurrency: int
    running: int
    kinds: dict[str, int]


class Health(msgspec.Struct, frozen=True):
    """What `health` measured.

    Attributes:
        failed: How many intents failed within `since`.
        stuck: How many are stuck.
        longest_wait_s: The longest that an intent has been due without starting, in seconds.
        problems: A sentence for each threshold that is passed, and one if the journal takes no
            work.
    """

    failed: int
    stuck: int
    longest_wait_s: float
    problems: list[str]

    @property
    def ok(self) -> bool:
        """True if there is no problem."""
        return not self.problems


def errors(
    journal: JournalLike, *, since: Age = 86_400, kind: str | None = None
) -> list[ErrorGroup]:
    """Group by cause the intents that have failed, or are open after an error.

    Args:
        journal: The journal, which need not be open.
        since: Leave out those that failed longer ago.
        kind: Only this operation.

    Returns:
        The groups, largest first.
    """
    engine, age = journal._engine, check_seconds(since, "since")
    if kind is not None:
        check_name(kind, "kind")

    def groups(tx: Tx) -> list[ErrorGroup]:
        counts = error_groups.counts(tx, engine.domain, max(tx.now - age, 0))
        chosen = sorted((each for each in counts if kind in (None, each.kind)), key=_group_of)
        redactor = Redactor(engine, tx)
        return [
            _group(tx, redactor, list(parts)) for _, parts in itertools.groupby(chosen, _group_of)
        ]

    return sorted(access.read(journal, groups), key=lambda group: -group.count)


def _group_of(counted: Counted) -> str:
    return counted.group


def _group(tx: Tx, redactor: Redactor, parts: list[Counted]) -> ErrorGroup:
    by_state = Counter({part.state: part.intents for part in parts})
    failed, uncertain, count = by_state["failed"], by_state["uncertain"], by_state.total()
    times = [at for part in parts for at in (part.first_at, part.last_at) if at is not None]
    example = intents.peek(tx, max(part.example_id for part in parts))
    assert example is not None
    messages = [each.message for each in error_groups.latest_of(tx, example.id, 1)]
    return ErrorGroup(
        *parts[0][:4],
        *(count, failed, uncertain, count - failed - uncertain),
        *(as_datetime(min(times, default=None)), as_datetime(max(times, default=None))),
        example.id,
        redactor.text(example, messages[0] if messages else example.error or ""),
    )


def activity(journal: JournalLike, *, span: Age = 3600, buckets: int = 60) -> Activity:
    """Count what was recorded, done and failed over time, for a chart.

    Args:
        journal: The journal, which need not be open.
        span: How far back to look.
        buckets: How many equal parts to divide that into.

    Returns:
        The counts in each part, and what is open now.
    """
    domain, length = journal._engine.domain, check_seconds(span, "span")
    if type(buckets) is not int or not 1 <= buckets <= _MOST_BUCKETS or not length:
        raise InvalidInput(f"give a span above 0, and from 1 to {_MOST_BUCKETS:,} buckets")
    width = length / buckets

    def measure(tx: Tx) -> Activity:
        # Aligned to the width, so that the buckets keep their edges from one call to the next.
        start = (tx.now // width + 1) * width - length

        def spread(times: Iterable[float | None]) -> Counter[int]:
            within = (at for at in times if at is not None and at >= start)
            return Counter(min(int((at - start) / width), buckets - 1) for at in within)

        latest, is_whole = rates.latest_times(tx, domain)
        recorded, done = spread(at for at, _ in latest), spread(at for _, at in latest)
        failed = spread(error_groups.failed_times(tx, domain, max(start, 0)))
        earliest = min((at for at, _ in latest if at is not None), default=tx.now)
        return Activity(
            [
                Bucket(
                    datetime.fromtimestamp(start + n * width, UTC), recorded[n], done[n], failed[n]
                )
                for n in range(buckets)
            ],
            None if is_whole or earliest <= start else as_datetime(earliest),
            _backlog(tx, domain),
        )

    return access.read(journal, measure)


def _backlog(tx: Tx, domain: str) -> list[Backlog]:
    return [
        Backlog(
            *(kind, due, running, count - due - running - uncertain, uncertain),
            0.0 if due_since is None else round(tx.now - due_since, 3),
        )
        for kind, count, due, running, uncertain, due_since in rates.backlog(tx, domain)
        if kind != timer.KIND or due  # A schedule that waits for its tick is no backlog.
    ]


def workers(journal: JournalLike) -> list[Worker]:
    """List the workers that are not known to have stopped.

    Args:
        journal: The journal, which need not be open.

    Returns:
        Each worker, with what it is running and can run.
    """
    engine = journal._engine

    def at_work(tx: Tx) -> list[Worker]:
        running = Counter(owner_id for _, _, owner_id in intents.running(tx, engine.domain))
        present = {each.id: each for each in owners.present(tx)}
        found = [
            Worker(
                owner_of(engine, tx, present[each.owner_id]),
                as_datetime(each.started_at),
                each.concurrency,
                running[each.owner_id],
                enlisted.versions_known(tx, each.id),
            )
            for each in enlisted.at_work(tx, engine.domain)
            if each.owner_id in present
        ]
        return [worker for worker in found if worker.owner.liveness != "exited"]

    return access.read(journal, at_work)


def health(
    journal: JournalLike,
    *,
    max_failed: int | None = None,
    max_age: Age | None = None,
    max_stuck: int = 0,
    since: Age = 3600,
) -> Health:
    """Compare the journal with thresholds, for an alert.

    Args:
        journal: The journal, which need not be open.
        max_failed: How many intents may have failed within `since`.
        max_age: How long one may have been due without starting.
        max_stuck: How many may be stuck.
        since: How far back to count failures.

    Returns:
        The figures, and a problem for each threshold that is passed.
    """
    for name, limit in (
        ("max_failed", 0 if max_failed is None else max_failed),
        ("max_stuck", max_stuck),
    ):
        if type(limit) is not int or limit < 0:
            raise InvalidInput(f"{name} must be a whole number from 0, not {limit!r}")
    engine, window = journal._engine, check_seconds(since, "since")
    patience = None if max_age is None else check_seconds(max_age, "max_age")

    def measure(tx: Tx) -> Health:
        failed = error_groups.failed_count(tx, engine.domain, max(tx.now - window, 0))
        stuck = len(stuck_rows(engine, tx))
        wait = max((each.longest_wait_s for each in _backlog(tx, engine.domain)), default=0.0)
        problems = []
        if why := compatibility.absence_of(engine.database, tx):
            problems.append(f"the journal takes no work: {why}")
        if max_failed is not None and failed > max_failed:
            problems.append(f"{failed:,} failed, and the limit is {max_failed:,}")
        if stuck > max_stuck:
            problems.append(f"{stuck:,} stuck, and the limit is {max_stuck:,}")
        if patience is not None and wait > patience:
            problems.append(f"one has been due for {wait:,.0f} s, and the limit is {patience:,g} s")
        return Health(failed, stuck, wait, problems)

    return access.read(journal, measure)
