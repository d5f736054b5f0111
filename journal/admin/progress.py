"""What an intent is doing, as operators see it."""

from datetime import datetime
from typing import Any

import msgspec

from journal.engine.core import Engine
from journal.engine.progress.reading import steps_in_flight
from journal.engine.redactor import Redactor
from journal.model.records import Row, as_datetime
from journal.model.text import duration
from journal.store.database import Tx
from journal.store.queries import progress


class RunningStep(msgspec.Struct, frozen=True):
    """A step whose function has been running for half a second or more.

    Attributes:
        name: The step's name.
        started_at: When its function was called.
        running_s: How long it has been running, in seconds.
    """

    name: str
    started_at: datetime | None
    running_s: float

    def __str__(self) -> str:
        return f"{self.name}, for {duration(round(self.running_s, 1))}"


class LogLine(msgspec.Struct, frozen=True):
    """A line that a handler wrote with `intent.log`.

    Attributes:
        at: When it was written.
        attempt: The attempt that wrote it.
        level: The name of its level.
        step: The step that wrote it, if any.
        message: Its text, less what is redacted.
    """

    at: datetime | None
    attempt: int
    level: str
    step: str | None
    message: str


def running_steps(engine: Engine, tx: Tx, row: Row, redactor: Redactor) -> list[RunningStep]:
    return [
        RunningStep(redactor.text(row, name), as_datetime(began), round(max(tx.now - began, 0), 3))
        for name, began in steps_in_flight(engine, tx, row).items()
    ]


def shown_status(tx: Tx, row: Row, redactor: Redactor) -> Any:
    text, _ = progress.status(tx, row)
    return text and redactor.stored(row, text)


def log_lines(
    tx: Tx, row: Row, redactor: Redactor, most: int = progress.MOST_LINES
) -> list[LogLine]:
    scrub = redactor.secrets(row).scrub
    return [
        LogLine(as_datetime(at), attempt, level, step and scrub(step), scrub(message))
        for _, at, attempt, level, step, message in progress.lines(tx, row.id, most)
    ]
