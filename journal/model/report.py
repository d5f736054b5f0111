"""What a recovery pass, or a close, did and left."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec

from journal.model.errors import Unreadable
from journal.model.records import Row
from journal.model.text import printable, quoted

_MOST_LINES = 20


class Finding(msgspec.Struct, frozen=True, gc=False):
    """One intent in a `RecoveryReport`.

    Attributes:
        id: The intent's id.
        kind: Its operation's name.
        key: Its key, if it has one.
        state: The state that it was left in.
        reason: Why it is in that state.
    """

    id: int
    kind: str
    key: str | None
    state: str
    reason: str

    def __str__(self) -> str:
        keyed = "" if self.key is None else f" {quoted(self.key)}"
        why = f": {self.reason}" if self.reason else ""
        return printable(f"intent {self.id} ({self.kind}{keyed}) {self.state}{why}")


def finding(row: Row, reason: str = "") -> Finding:
    try:
        reason = reason or row.error or ""
    except Unreadable as error:
        reason = str(error)
    return Finding(row.id, row.kind, row.key, row.state, reason)


@dataclass
class RecoveryReport:
    """What `recover` or `close` finished, and what it left. Print it, or read its fields."""

    settled: list[Finding] = field(default_factory=list)
    """Rows that reached a final state, whether or not it is `done`."""
    waiting: list[Finding] = field(default_factory=list)
    """Open rows that need only time: not due yet, or being run by a live owner."""
    stuck: list[Finding] = field(default_factory=list)
    """Open rows that need something more: uncertain, unreadable, or without a handler here."""
    interrupted: list[str] = field(default_factory=list)
    """Ids of tasks whose run is gone, for the orchestrator to resume or abandon."""
    notes: list[str] = field(default_factory=list)
    """Other repairs that were made."""
    problems: list[str] = field(default_factory=list)
    """Repairs that could not be made."""

    @property
    def ok(self) -> bool:
        """True if nothing needs a person."""
        return not self.stuck and not self.problems

    def __str__(self) -> str:
        states = Counter(entry.state for entry in self.settled)
        counts = [f"{count} {state}" for state, count in sorted(states.items())]
        others = {"waiting": self.waiting, "stuck": self.stuck}
        counts += [f"{len(entries)} {name}" for name, entries in others.items() if entries]
        lines = [", ".join(counts) or "no open intents"]
        worst_first = sorted(self.settled, key=lambda entry: entry.state == "done")
        interrupted = [f"task {task!r} is interrupted" for task in self.interrupted]
        for group in self.problems, self.stuck, self.waiting, worst_first, interrupted, self.notes:
            lines += [f"  {printable(str(entry))}" for entry in group[:_MOST_LINES]]
            if len(group) > _MOST_LINES:
                lines.append(f"  and {len(group) - _MOST_LINES} more like these")
        return "\n".join(lines)
