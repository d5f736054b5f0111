"""What a generated handler did and saw, in order, in a file that SIGKILL cannot take back."""

import os
import threading
import time
from collections import Counter
from typing import Any

import msgspec


class Entry(msgspec.Struct, omit_defaults=True):
    """One event. A *visit* is one run of a handler or an undo from its top.

    | `what` | Means | `value` |
    |---|---|---|
    | enter, leave | a visit began or ended | "body" or "undo", and the row's id; the result |
    | call | the handler made a durable call | |
    | got, raised | the handler was given that call's outcome | the result |
    | start, end | a step's function really began or ended | the result |
    | saw | the handler learnt of a timeout, a winner or an order | which |
    | unrecordable | a timer fired between calls, where no engine can record it | |
    | reach, emitted | the handler got to a `Raise` or an `Emit` | |
    | cancel | someone outside asked to cancel a row | |
    | post | a message was sent from outside | its inbox |
    | kill | the process was killed | the crash point |
    | unsettled | `run` raised `Unsettled` | the error |
    | retried, held | an operator retried a row that had diverged, or gave up on it | the row |
    | row, stream, unread, outbox, books | what the database held in the end | |
    | finished | all of that has been logged | the crash points that this process passed |
    """

    what: str
    number: int | None = None
    """The shape's."""
    visit: int = 0
    value: Any = None
    errors: list[str] = []
    key: str = ""
    """Names a call or an observation: its shape's number, and its turn if there are several."""
    basis: dict[str, Any] = {}
    """All that this code had seen by now, by key, oldest first."""
    behind: list[str] = []
    """The keys of the calls and timeouts whose errors `errors` are, contain or were raised from."""
    at: float = 0.0
    """For the reader alone. No verdict depends on time."""

    def __str__(self):
        parts = self.what, self.key or self.number, self.value, self.errors or None
        text = " ".join(str(part) for part in parts if part is not None)
        return text + (f" (visit {self.visit})" if self.visit else "")


def read(path):
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [msgspec.json.decode(line, type=Entry) for line in lines]


class Log:
    def __init__(self, path):
        self._counts = Counter((entry.what, entry.number) for entry in read(path))
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self.lock = threading.RLock()

    def write(self, what, number=None, *details, **more):
        """Returns how often `what` has now happened to this shape, in any process."""
        with self.lock:
            entry = Entry(what, number, *details, **more, at=time.monotonic())
            os.write(self._file, msgspec.json.encode(entry) + b"\n")
            self._counts[what, number] += 1
            return self._counts[what, number]

    def count(self, what, number):
        return self._counts[what, number]

    def close(self):
        os.close(self._file)
