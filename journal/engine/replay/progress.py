"""An attempt's progress, on its way to disk."""

import logging
import threading
import time
from collections import deque
from typing import NamedTuple

from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import progress
from journal.store.queries.progress import MOST_LINES, Line

_TRIM_EVERY = 100


class Status(NamedTuple):
    value: str
    at: float


class Written(NamedTuple):
    """How far a transaction has got, for `Progress.committed`."""

    status: Status | None
    line: int


class Progress:
    """Its times are on the monotonic clock, and become the database's as they are written.

    Writing a part twice does no harm. So a part stays here until its commit is known, and
    transactions need not know of each other.
    """

    def __init__(self, row: Row) -> None:
        self.row = row
        self._lock = threading.RLock()
        self.status: Status | None = None
        self._lines: deque[Line] = deque(maxlen=MOST_LINES)
        self._line_count = self._saved_count = 0
        self.in_flight: dict[str, float] | None = None
        """The steps that were last published. None until a publication has been tried."""
        self.held_back: deque[logging.LogRecord] = deque(maxlen=10 * MOST_LINES)
        """Lines for the standard logger, which wait for their secrets to be looked up."""

    @property
    def is_unsaved(self) -> bool:
        return self.status is not None or bool(self._lines)

    def set_status(self, value: str) -> None:
        with self._lock:
            self.status = Status(value, time.monotonic())

    def add_line(self, attempt: int, level: str, step: str | None, message: str) -> None:
        with self._lock:
            self._line_count = number = self._line_count + 1
            self._lines.append(Line(number, time.monotonic(), attempt, level, step, message))

    def write(self, tx: Tx, *, is_last: bool = False) -> Written:
        """Store what is unsaved. The transaction must have locked the row, and found it ours."""
        with self._lock:
            status, lines, count = self.status, list(self._lines), self._line_count
        row, saved, offset = self.row, self._saved_count, tx.now - time.monotonic()
        if status is not None:
            progress.set_status(tx, row.id, status.value, status.at + offset)
        if lines:
            progress.add_lines(tx, row, [line._replace(at=line.at + offset) for line in lines])
        may_have_excess = count > MOST_LINES or (count and row.fence > 1)
        if may_have_excess and (
            is_last or not saved or count // _TRIM_EVERY > saved // _TRIM_EVERY
        ):
            progress.trim_lines(tx, row.id)
        if is_last and self.in_flight is not None:
            progress.set_in_flight(tx, row, {})
        return Written(status, count)

    def committed(self, written: Written) -> None:
        with self._lock:
            if self.status is written.status:
                self.status = None
            while self._lines and self._lines[0].number <= written.line:
                self._lines.popleft()
            self._saved_count = max(self._saved_count, written.line)
