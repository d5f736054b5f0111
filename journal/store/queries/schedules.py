"""Reading and changing schedules."""

import msgspec
import sqlalchemy as sa
from msgspec.structs import asdict

from journal.store.database import Tx
from journal.store.schema.core import history, intents
from journal.store.schema.incidents import failures, subjects
from journal.store.schema.schedules import schedules
from journal.store.sql import Statement, assignments, param, readable


class Stored(msgspec.Struct, frozen=True):
    """One row of `journal_schedules`. Times are seconds since the epoch."""

    domain: str
    name: str
    kind: str
    version: int
    payload: str
    cron: str | None
    every_s: float | None
    zone: str
    overlap: str
    catch_up_s: float | None
    words: str
    next_tick: float | None = None
    """The first tick that has not been dealt with. None if there will be no other."""
    last_tick: float | None = None
    """The latest tick that was dealt with. None up to this one is ever looked at again."""
    last_run_id: int | None = None
    skipped: int = 0
    """How many ticks were dropped because an earlier run was open."""
    timer_id: int | None = None
    spent_timer_id: int | None = None

    @property
    def subject(self) -> str:
        """The subject that makes its runs take turns, unless they may overlap."""
        return f"schedule:{self.name}"


_c = schedules.c
_FIELDS = Stored.__struct_fields__
PROGRESS = _FIELDS[_FIELDS.index("next_tick") :]
"""The fields that a schedule's declaration leaves as they are."""


def _named() -> sa.ColumnElement[bool]:
    return sa.and_(_c.domain == param("domain"), _c.name == param("name"))


_ONE = Statement(lambda: sa.select(*readable(schedules, _FIELDS)).where(_named()))
_ALL = Statement(
    lambda: sa.select(*readable(schedules, _FIELDS)).where(_c.domain == param("domain"))
)
_INSERT = Statement(lambda: schedules.insert().values(assignments(schedules, _FIELDS)))
_UPDATE = Statement(
    lambda: schedules.update().where(_named()).values(assignments(schedules, _FIELDS[2:]))
)
_DELETE = Statement(lambda: schedules.delete().where(_named()))
_RUN_BEFORE = Statement(
    lambda: sa.select(sa.func.max(subjects.c.intent_id)).where(
        subjects.c.domain == param("domain"),
        subjects.c.subject == param("subject"),
        subjects.c.intent_id < param("id"),
    )
)
_DELETE_TIMER = [
    Statement(lambda: history.delete().where(history.c.intent_id == param("id"))),
    Statement(lambda: failures.delete().where(failures.c.intent_id == param("id"))),
    Statement(lambda: intents.delete().where(intents.c.id == param("id"))),
]


def peek(tx: Tx, domain: str, name: str) -> Stored | None:
    values = tx.one(_ONE, domain=domain, name=name)
    return Stored(*values) if values else None


def load(tx: Tx, domain: str, name: str) -> Stored | None:
    """Read a schedule, and keep others from changing or creating it until the transaction ends."""
    tx.lock(f"schedule {domain} {name}")
    return peek(tx, domain, name)


def in_domain(tx: Tx, domain: str) -> list[Stored]:
    found = (Stored(*values) for values in tx.all(_ALL, domain=domain))
    return sorted(found, key=lambda schedule: schedule.name)


def save(tx: Tx, schedule: Stored) -> None:
    """Write a schedule whose name `load` has locked."""
    if not tx.execute(_UPDATE, asdict(schedule)).rowcount:
        tx.execute(_INSERT, asdict(schedule))


def delete(tx: Tx, schedule: Stored) -> None:
    tx.run(_DELETE, domain=schedule.domain, name=schedule.name)


def run_before(tx: Tx, schedule: Stored, run_id: int) -> int | None:
    """The run that was ahead of this one in the schedule's subject queue."""
    [(found,)] = tx.all(_RUN_BEFORE, domain=schedule.domain, subject=schedule.subject, id=run_id)
    return int(found) if found else None


def delete_timer(tx: Tx, timer_id: int) -> None:
    for statement in _DELETE_TIMER:
        tx.run(statement, id=timer_id)
