"""What callers get: a snapshot of a process, or the account of a start that failed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec

from journal.model.errors import Failed, InvalidInput
from journal.model.records import Liveness
from journal.store.queries.processes import Entry

Survivor = Literal["adopt", "stop"]
Reason = Literal["could not spawn", "exited before ready", "ready then exited", "never ready"]


def checked_survivor(survivor: Survivor) -> Survivor:
    if survivor not in ("adopt", "stop"):
        raise InvalidInput(f"survivor must be 'adopt' or 'stop', not {survivor!r:.80}")
    return survivor


class Process(msgspec.Struct, frozen=True):
    """A snapshot of a supervised process.

    Attributes:
        name: The name that it was started under.
        pid: Its process id.
        status: "alive", "exited", or "unknown" if that cannot be verified from here.
        command: Its command line.
        machine: The machine that it runs on, for a journal on PostgreSQL.
        started_at: When it was started.
    """

    name: str
    pid: int
    status: Liveness
    ready: bool
    """Whether a start saw it pass its check, or needed none."""
    exit_code: int | None
    """Negative for a signal. Known only to its parent, and once its descendants are gone too."""
    command: str
    machine: str | None
    started_at: datetime


def snapshot(entry: Entry, status: Liveness, exit_code: int | None = None) -> Process:
    return Process(
        name=entry.name,
        pid=entry.pid,
        status=status,
        ready=bool(entry.ready),
        exit_code=exit_code,
        command=entry.command,
        machine=entry.machine,
        started_at=datetime.fromtimestamp(entry.started_at, UTC),
    )


class StartFailed(Failed):
    """A process could not be started. The arguments are kept as attributes.

    Args:
        why: The message.
        intent_id: The intent of the start.
        reason: "could not spawn", "exited before ready", "ready then exited" or "never ready".
        exit_code: The process's, if it exited.
        rolled_back: What was undone.
        unproven: What could not be confirmed. If it is empty, nothing was left running.
    """

    def __init__(
        self,
        why: str = "",
        intent_id: int | None = None,
        *,
        reason: Reason = "could not spawn",
        exit_code: int | None = None,
        rolled_back: Sequence[str] = (),
        unproven: Sequence[str] = (),
    ) -> None:
        super().__init__(why, intent_id)
        self.reason, self.exit_code = reason, exit_code
        self.rolled_back, self.unproven = tuple(rolled_back), tuple(unproven)
