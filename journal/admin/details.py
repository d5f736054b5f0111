"""One intent: its timeline, steps, failures and children."""

from datetime import datetime
from typing import Any

import msgspec

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.costs import Allowance, allowances
from journal.admin.explanations import reason_for, troubles
from journal.admin.large_values import LargeValues
from journal.admin.overview import Entry, entries
from journal.admin.progress import LogLine, RunningStep, log_lines, running_steps
from journal.admin.subject_state import shown_state
from journal.engine.core import Engine
from journal.engine.redactor import Redactor
from journal.model.errors import InvalidInput
from journal.model.records import Record, Row, as_datetime, plain
from journal.model.redaction import ERASED
from journal.model.usage import Amounts, add_to, as_numbers
from journal.store.database import Tx
from journal.store.operator import contents, error_groups, inspection
from journal.store.queries import families, progress, questions, usage

MOST_EVENTS, MOST_STEPS, MOST_FAILURES, MOST_CHILDREN = 1000, 200, 20, 100
MOST_QUESTIONS = 20

_HOLD_IDS_OR_TIMES = "sleep", "alarm", "map", "children"


class Event(msgspec.Struct, frozen=True):
    """One entry in an intent's timeline.

    Attributes:
        at: When it happened.
        event: What happened, such as "attempt failed" or "operator retry".
        attempt: The attempt that it belongs to, if any.
        owner_id: The id of the process that it concerns, if any.
        detail: More about it, such as an error or an operator's reason.
    """

    at: datetime | None
    event: str
    attempt: int | None
    owner_id: int | None
    detail: str | None


class StepEntry(msgspec.Struct, frozen=True):
    """A step, a wait or another call that a handler has recorded.

    Attributes:
        name: Its name within the intent.
        sort: Its type: "step", "sleep", "receive", "claim", "alarm", "result" or "map", or "child"
            for a child that failed.
        state: "done" if it has a result, "caught" or "pinned" if the handler caught its error, and
            "retry" if it will run again.
        result: What it returned, less what is redacted. None unless it is done.
        error: Its latest error, if any.
        started_at: When it started, if that was recorded.
        finished_at: When it ended.
        tries: How many times it was tried.
        timed_out: True for a receive or a claim to which no message came in time.
        usage: What all its tries have spent, by unit, without the steps inside it.
    """

    name: str
    sort: str
    state: str
    result: Any
    error: str | None
    started_at: datetime | None
    finished_at: datetime | None
    tries: int
    timed_out: bool = False
    usage: dict[str, float] = {}


class Failure(msgspec.Struct, frozen=True):
    """A failed attempt.

    Attributes:
        at: When it failed.
        attempt: The attempt's number.
        error_group: The id of its `ErrorGroup`.
        error_type: The name of the exception's class.
        site: Where in the code it was raised.
        message: The exception's text.
        traceback: Empty if nothing was raised, as in a crash.
    """

    at: datetime | None
    attempt: int
    error_group: str
    error_type: str
    site: str
    message: str
    traceback: str


class OpenQuestion(msgspec.Struct, frozen=True):
    """A question that an intent has asked, and that has no answer yet.

    Attributes:
        name: Its name within the intent.
        prompt: What was asked, less what is redacted.
        asked_at: When it was asked.
        expires_at: When it times out, if it does.
    """

    name: str
    prompt: Any
    asked_at: datetime | None
    expires_at: datetime | None


class Details(msgspec.Struct, frozen=True):
    """Everything that `show` reads about one intent, less what is redacted.

    Attributes:
        intent: Its record.
        reason: Why it is in its state, in words.
        timeline: The latest 1,000 events, oldest first.
        waiting_on: If it is pending: what it waits for, in words.
        waits: What would wake it, each as "message:NAME", "intent:ID" or "map:...".
        subjects: Its subjects.
        erased: True if `erase` has removed its data.
        steps: A page of up to 200 steps, oldest first.
        step_count: How many steps it has in all.
        failures: The latest 20 failed attempts, oldest first.
        failure_count: How many failed attempts were recorded in all.
        children: Its first 100 children.
        child_counts: How many children are in each state.
        event_count: How many events its timeline has in all.
        trouble: If it is stuck: the word that the view `journal_stuck` has for it.
        remedy: If it is stuck: what is safe to do.
        steps_skipped: How many steps come before this page.
        forked_from: The id of the original, if it is a fork.
        forks: The ids of its forks.
        in_flight: The steps that are running, oldest first.
        status_at: When its handler last called `intent.set_status`.
        log: The lines of `intent.log` that are kept, oldest first.
        log_is_cut: True if earlier lines may have been dropped.
        group: Its group, if it has one.
        subject_state: The first 50 values of its subject's state, as they are now.
        subject_state_count: How many values that state has in all.
        questions: The first 20 of its questions that have no answer yet.
        usage: What it and its descendants have spent, by unit.
        own_usage: What it has spent itself, in its steps and outside them.
        budgets: Its own budget and those of its ancestors, nearest first.
    """

    intent: Record
    reason: str
    timeline: list[Event]
    waiting_on: str | None
    waits: list[str]
    subjects: list[str]
    erased: bool
    steps: list[StepEntry]
    step_count: int
    failures: list[Failure]
    failure_count: int
    children: list[Entry]
    child_counts: dict[str, int]
    event_count: int
    trouble: str | None
    remedy: str | None
    steps_skipped: int
    forked_from: int | None
    forks: list[int]
    in_flight: list[RunningStep]
    status_at: datetime | None
    log: list[LogLine]
    log_is_cut: bool
    group: str | None
    subject_state: dict[str, Any]
    subject_state_count: int
    questions: list[OpenQuestion]
    usage: dict[str, float]
    own_usage: dict[str, float]
    budgets: list[Allowance]


def show(
    journal: JournalLike, id: int, *, steps_before: int | None = None, most_bytes: int | None = None
) -> Details:
    """Read one intent, with everything that has happened to it.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        steps_before: For the previous page of steps, the `steps_skipped` of this one.
        most_bytes: How much to read of values that are stored in chunks: the subject's state,
            then the latest results. The rest are given by their size, as is any over 16 MiB.

    Returns:
        Its details, with the latest 200 steps.
    """
    if steps_before is not None and (type(steps_before) is not int or steps_before < 0):
        raise InvalidInput(f"steps_before must be a whole number, not {steps_before!r}")
    if most_bytes is not None and (type(most_bytes) is not int or most_bytes < 0):
        raise InvalidInput(f"most_bytes must be a whole number, not {most_bytes!r}")
    engine = journal._engine

    def read(tx: Tx) -> Details:
        row = access.row_of(engine, tx, id)
        return _details(engine, tx, row, steps_before, LargeValues(tx, most_bytes))

    return access.read(journal, read)


def _details(
    engine: Engine, tx: Tx, row: Row, steps_before: int | None, large: LargeValues
) -> Details:
    redactor = Redactor(engine, tx)
    scrub = redactor.secrets(row).scrub
    steps, step_count = contents.latest_steps(tx, row.id, MOST_STEPS, steps_before)
    end = step_count if steps_before is None else min(steps_before, step_count)
    failures = error_groups.latest_of(tx, row.id, MOST_FAILURES)
    events, event_count = inspection.timeline(tx, row.id, MOST_EVENTS)
    stuck, is_parked = troubles(engine, tx, [row])[row.id], row.state == "pending"
    children = contents.first_children(tx, row.id, MOST_CHILDREN)
    log = log_lines(tx, row, redactor)
    subjects, is_erased = _subjects(row), row.payload == ERASED
    has_state = len(subjects) == 1 and not is_erased
    state, state_count = (
        shown_state(tx, row, subjects[0], redactor, large) if has_state else ({}, 0)
    )
    steps = [each._replace(result=large.shown(each.result)) for each in reversed(steps)][::-1]
    by_step, own = usage.by_step(tx, row.id), Amounts()
    for amounts in by_step.values():
        add_to(own, amounts)
    return Details(
        intent=redactor.record(row),
        reason=scrub(reason_for(engine, tx, row, stuck)),
        timeline=[
            Event(as_datetime(at), event, attempt, owner_id, detail and scrub(detail))
            for at, event, attempt, owner_id, detail in events
        ],
        waiting_on=scrub(row.waiting_on) if is_parked and row.waiting_on else None,
        waits=list(map(scrub, contents.topics(tx, row.id, MOST_CHILDREN))) if is_parked else [],
        subjects=subjects,
        erased=is_erased,
        steps=[_step(redactor, tx, row, each, by_step.get(each.name, {})) for each in steps],
        step_count=step_count,
        failures=[
            Failure(
                *(as_datetime(each.at), each.attempt, each.error_group, each.error_type),
                *(each.site, scrub(each.message), scrub(each.traceback)),
            )
            for each in failures
        ],
        failure_count=failures[-1].number if failures else 0,
        children=entries(engine, tx, children),
        child_counts=contents.child_counts(tx, row.id),
        event_count=event_count,
        trouble=stuck and stuck.trouble,
        remedy=stuck and scrub(stuck.remedy),
        steps_skipped=end - len(steps),
        forked_from=min(families.originals(tx, [row.id]), default=None),
        forks=families.forks(tx, row.id),
        in_flight=running_steps(engine, tx, row, redactor),
        status_at=as_datetime(progress.status(tx, row)[1]),
        log=log,
        log_is_cut=len(log) == progress.MOST_LINES,
        group=row.group_name or None,
        subject_state=state,
        subject_state_count=state_count,
        questions=[
            OpenQuestion(
                *(scrub(each.name), redactor.stored(row, each.prompt)),
                *(as_datetime(each.asked_at), as_datetime(each.expires_at)),
            )
            for each in questions.all_open(tx, row.domain, row.id, most=MOST_QUESTIONS)
        ],
        usage=as_numbers(usage.totals(tx, [row.id]).get(row.id, {})),
        own_usage=as_numbers(own),
        budgets=allowances(tx, row),
    )


def _subjects(row: Row) -> list[str]:
    try:
        return msgspec.json.decode(row.subjects or "[]", type=list[str])
    except msgspec.DecodeError:
        return [str(row.subjects)]


def _step(
    redactor: Redactor, tx: Tx, row: Row, step: contents.StoredStep, spent: Amounts
) -> StepEntry:
    result = None
    if step.state == "done":
        is_ours = step.sort in _HOLD_IDS_OR_TIMES
        result = plain(step.result) if is_ours else redactor.stored(row, step.result)
    return StepEntry(
        *(redactor.text(row, step.name), step.sort, step.state, result),
        step.error and redactor.text(row, step.error),
        *(as_datetime(step.started_at), as_datetime(step.finished_at), step.tries),
        _timed_out(tx, row, step),
        as_numbers(spent),
    )


def _timed_out(tx: Tx, row: Row, step: contents.StoredStep) -> bool:
    if step.sort not in ("receive", "claim") or (step.state, step.result) != ("done", "null"):
        return False
    if step.sort == "claim":
        return True
    # A message's body may be None too, but that came before the alarm.
    alarm = plain(contents.step_result(tx, row.id, f"{step.name} timeout"))
    return isinstance(alarm, float) and alarm <= (step.finished_at or 0) + 0.001
