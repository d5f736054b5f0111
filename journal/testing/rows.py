"""Looking at the journals of a trial from the outside, changing nothing."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from journal.model.errors import JournalError
from journal.model.text import printable
from journal.store.database import Tx
from journal.store.opening import open_database
from journal.store.operator import contents, crash_rows

T = TypeVar("T")

_MOST_ROWS = 20
_MOST_EVENTS = 5
_MOST_STEPS = 10_000
_LONGEST_LINE = 200


def _read(target: str, work: Callable[[Tx], T]) -> T:
    with contextlib.closing(open_database(target, read_only=True)) as database:
        return database.read(work)


def backoffs(target: str) -> dict[tuple[int, float], float]:
    """The seconds that are left of each backoff, by its row and its end."""
    try:
        return _read(
            target, lambda tx: {each: each[1] - tx.now for each in crash_rows.backing_off(tx)}
        )
    except JournalError:
        return {}  # The trial may move or damage its journal on purpose; its check decides.


def describe(target: str) -> str:
    try:
        lines = _read(target, _lines) or ["no intents"]
    except JournalError as error:
        lines = [f"cannot be read: {error}"]
    shown = (f"  {printable(line[:_LONGEST_LINE])}" for line in lines)
    return "\n".join([f"Rows of {open_database(target).name}:", *shown])


def _lines(tx: Tx) -> list[str]:
    rows, count = crash_rows.most_telling(tx, _MOST_ROWS)
    lines = []
    for row in rows:
        why = f": {row.error}" if row.error else ""
        lines.append(f"{row.label} {row.state}, attempt {row.attempt}{why}")
        steps, _ = contents.latest_steps(tx, row.id, _MOST_STEPS)
        if names := [name for name, _, state, *_ in steps if state == "done"]:
            lines.append(f"  steps recorded: {', '.join(names)}")
        for event, attempt, detail in crash_rows.events(tx, row.id)[-_MOST_EVENTS:]:
            lines.append(f"  {event} in attempt {attempt}{': ' if detail else ''}{detail}")
    if count > len(rows):
        lines.append(f"and {count - len(rows)} more")
    return lines
