"""One intent: its timeline, steps, failures and children."""

from datetime import datetime
from typing import Any

import msgspec

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.decisions import reason_for, troubles
from journal.admin.overview import Entry, entries
from journal.admin.privacy import Veil
from journal.engine.core import Engine
from journal.model.records import Record, Row, as_datetime
from journal.model.redaction import ERASED
from journal.store.database import Tx
from journal.store.operator import contents, error_groups, inspection

MOST_EVENTS, MOST_STEPS, MOST_FAILURES, MOST_CHILDREN = 1000, 200, 20, 100


class Event(msgspec.Struct, frozen=True):
    at: datetime | None
    event: str
    attempt: int | None
    owner_id: int | None
    detail: str | None


class StepEntry(msgspec.Struct, frozen=True):
    name: str
    sort: str
    """"step"; "sleep", "receive", "claim", "alarm", "result" or "map"; or a "child" that failed."""
    state: str
    """"done"; "caught" or "pinned" if the handler caught its error; "retry" if it runs again."""
    result: Any
    error: str | None
    started_at: datetime | None
    finished_at: datetime | None
    tries: int


class Failure(msgspec.Struct, frozen=True):
    """A failed attempt."""

    at: datetime | None
    attempt: int
    error_group: str
    error_type: str
    site: str
    message: str
    traceback: str
    """Empty if nothing was raised, as in a crash."""


class Details(msgspec.Struct, frozen=True):
    intent: Record
    reason: str
    timeline: list[Event]
    """The latest events, oldest first."""
    waiting_on: str | None
    waits: list[str]
    """What would wake it, each as "message:NAME", "intent:ID" or "map:..."."""
    subjects: list[str]
    erased: bool
    steps: list[StepEntry]
    """The latest of them, oldest first. So are the failures."""
    step_count: int
    failures: list[Failure]
    failure_count: int
    children: list[Entry]
    """The first of them."""
    child_counts: dict[str, int]
    """By state."""
    event_count: int
    trouble: str | None
    """If it is stuck: the word that `journal_stuck` has for it."""
    remedy: str | None


def show(journal: JournalLike, id: int) -> Details:
    """One intent, with everything that has happened to it."""
    engine = journal._engine
    return access.look(journal, lambda tx: _details(engine, tx, access.row_of(engine, tx, id)))


def _details(engine: Engine, tx: Tx, row: Row) -> Details:
    veil = Veil(engine, tx)
    steps, step_count = contents.latest_steps(tx, row.id, MOST_STEPS)
    veil.learn(row, *(step[3] for step in steps))
    failures = error_groups.latest_of(tx, row.id, MOST_FAILURES)
    events, event_count = inspection.timeline(tx, row.id, MOST_EVENTS)
    stuck, is_parked = troubles(engine, tx, [row])[row.id], row.state == "pending"
    return Details(
        intent=veil.record(row),
        reason=veil.text(row, reason_for(engine, tx, row, stuck)),
        timeline=[
            Event(as_datetime(at), event, attempt, owner_id, detail and veil.text(row, detail))
            for at, event, attempt, owner_id, detail in events
        ],
        waiting_on=veil.text(row, row.waiting_on) if is_parked and row.waiting_on else None,
        waits=contents.topics(tx, row.id, MOST_CHILDREN) if is_parked else [],
        subjects=_subjects(row),
        erased=row.payload == ERASED,
        steps=[_step(veil, row, *values) for values in steps],
        step_count=step_count,
        failures=[
            Failure(
                *(as_datetime(each.at), each.attempt, each.error_group, each.error_type),
                *(each.site, veil.text(row, each.message), veil.text(row, each.traceback)),
            )
            for each in failures
        ],
        failure_count=failures[-1].number if failures else 0,
        children=entries(engine, tx, contents.first_children(tx, row.id, MOST_CHILDREN)),
        child_counts=contents.child_counts(tx, row.id),
        event_count=event_count,
        trouble=stuck and stuck.trouble,
        remedy=stuck and stuck.remedy,
    )


def _subjects(row: Row) -> list[str]:
    try:
        return msgspec.json.decode(row.subjects or "[]", type=list[str])
    except msgspec.DecodeError:
        return [str(row.subjects)]


def _step(
    veil: Veil,
    row: Row,
    name: str,
    sort: str,
    state: str,
    result: str,
    error: str | None,
    started_at: float | None,
    finished_at: float | None,
    tries: int,
) -> StepEntry:
    outcome = (
        (veil.stored(row, result) if state == "done" else None),
        error and veil.text(row, error),
    )
    times = as_datetime(started_at), as_datetime(finished_at)
    return StepEntry(veil.text(row, name), sort, state, *outcome, *times, tries)
