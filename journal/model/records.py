"""An intent as the engine holds it (`Row`), and as a caller sees it (`Record`)."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from journal.model.codec import notes
from journal.model.text import quoted

State = Literal["pending", "running", "uncertain", "done", "rejected", "failed", "cancelled"]
OPEN_STATES: tuple[State, ...] = ("pending", "running", "uncertain")
SETTLED_STATES: tuple[State, ...] = ("done", "rejected", "failed", "cancelled")

Liveness = Literal["alive", "exited", "unknown"]


class Row(msgspec.Struct, gc=False):
    """One row of `journal_intents`. Times are seconds since the epoch; values are JSON text."""

    id: int
    domain: str
    kind: str
    key: str | None
    state: State
    payload: str
    version: int
    max_attempts: int | None
    at_most_once: bool
    created_at: float
    attempt: int = 0
    fence: int = 0
    owner_id: int | None = None
    started_at: float | None = None
    next_attempt_at: float | None = None
    backoff_s: float = 0.0
    deadline_at: float | None = None
    settled_at: float | None = None
    result: str | None = None
    error: str | None = None
    subjects: str | None = None
    machine: str | None = None
    parent_id: int | None = None
    awaited: bool = False
    crashes: int = 0
    in_doubt: bool = False
    cancel_requested: bool = False
    ending: State | None = None
    undo_attempt: int = 0
    waiting_for: str | None = None
    trace: str | None = None
    nonce: int | None = None
    """Random, for `Intent.token`. None in rows from format 0005, whose steps have flat names."""
    has_probe: bool | None = None
    """Whether the code that last ran it had a probe, for commands that lack that code."""
    linked: bool = False
    """Its end concerns other rows: it has children, waits or waiters, or is part of a map."""
    woken: bool = False
    """Due now. Workers leave it until `next_attempt_at`, in case more of its children end."""
    abandoned: bool = False
    """Its parent stopped waiting for it. It is not run until the parent asks again, or ends."""
    interrupt: bool = False
    """Its cancellation also cancels an async handler where it waits."""
    timeout_at: float | None = None
    """When the running attempt is overdue."""
    waiting_on: str | None = None
    """What a parked row is blocked on, in words. It has no `next_attempt_at` unless a time would
    end the wait too. The topics that wake it are in `journal_waits`."""
    attended: bool = False
    """Only a caller's `run` may start it."""
    needs_format: str | None = None
    """Set by a release whose use of this row an older one would misread."""
    priority: int = 0
    group_name: str = ""
    limit_name: str | None = None
    """Its operation's limit, as the code that recorded or last ran it had it."""
    awaited_limit: str = ""
    """The limit that it is parked for, or a list of them. Its next claim takes permits there."""
    scheduled_for: float | None = None
    debounce: str | None = None
    debounce_until: float | None = None
    """The latest time to which another submit of its debounce name may put it off."""
    has_undo: bool | None = None
    """Like `has_probe`. None if it has not run since the journal had format 0009."""
    skip_undo: bool = False
    """It was cancelled with `undo=False`, so that it can be retried."""
    default_retry: bool = False
    """It was submitted by name with no `retry=`, so its first claim takes the handler's."""
    budgets: str | None = None
    """JSON: the ids of the intents whose budgets bind it."""

    @property
    def is_settled(self) -> bool:
        return self.state in SETTLED_STATES

    @property
    def has_ended(self) -> bool:
        """Whether a caller has its answer."""
        return self.state not in ("pending", "running")

    @property
    def on_last_attempt(self) -> bool:
        return self.max_attempts is not None and self.attempt >= self.max_attempts

    @property
    def label(self) -> str:
        keyed = "" if self.key is None else f" {quoted(self.key)}"
        return f"intent {self.id} ({self.kind}{keyed})"


def as_datetime(epoch: float | None) -> datetime | None:
    return None if epoch is None else datetime.fromtimestamp(epoch, UTC)


class Record(msgspec.Struct, frozen=True):
    """A snapshot of an intent. It does not change when the intent does.

    Attributes:
        id: Never reused in this journal.
        kind: The operation's name.
        key: The idempotency key that it was recorded with, if any.
        state: "pending", "running" or "uncertain" while it is open; then "done", "rejected",
            "failed" or "cancelled".
        attempt: How many attempts it has spent.
        max_attempts: How many it may spend, or None for no limit.
        backoff_s: The seconds of its latest wait before a retry.
        next_attempt_at: When it is due, if it waits for a time.
        deadline_at: The time after which no attempt starts.
        payload: Its input, as plain JSON values.
        result: What its handler returned, as plain JSON values. `Journal.result` gives the declared
            type.
        error: The text of its latest error.
        parent_id: The intent that started it, if one did.
        owner_id: Identifies the process that claimed it.
        fence: Rises with every claim and takeover.
        created_at: When it was recorded.
        settled_at: When it reached its final state.
    """

    id: int
    kind: str
    key: str | None
    state: State
    attempt: int
    max_attempts: int | None
    backoff_s: float
    next_attempt_at: datetime | None
    deadline_at: datetime | None
    payload: Any
    result: Any
    error: str | None
    parent_id: int | None
    owner_id: int | None
    fence: int
    created_at: datetime | None
    settled_at: datetime | None
    status: Any = None
    """What its handler last passed to `intent.set_status`, as a plain JSON value."""


def plain(text: str | None) -> Any:
    """Decode stored JSON. What was edited into something else is shown as the text it is."""
    try:
        return None if text is None else notes.plain(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def snapshot(row: Row, status: str | None = None) -> Record:
    return Record(
        id=row.id,
        kind=row.kind,
        key=row.key,
        state=row.state,
        attempt=row.attempt,
        max_attempts=row.max_attempts,
        backoff_s=row.backoff_s,
        next_attempt_at=as_datetime(row.next_attempt_at),
        deadline_at=as_datetime(row.deadline_at),
        payload=plain(row.payload),
        result=plain(row.result),
        error=row.error,
        parent_id=row.parent_id,
        owner_id=row.owner_id,
        fence=row.fence,
        created_at=as_datetime(row.created_at),
        settled_at=as_datetime(row.settled_at),
        status=status and plain(status),
    )


class Happened(msgspec.Struct, frozen=True):
    """A probe's answer that the effect took place.

    Attributes:
        result: What to record as the operation's result.
    """

    result: Any = None


class StepRecord(msgspec.Struct, frozen=True):
    """A recorded step, as `Journal.steps` lists it.

    Attributes:
        name: Its path: the steps and scopes around it, then its own name.
        result: What it returned, as plain JSON values.
        error: The text of its error, if it raised one.
        started_at: When it began.
        finished_at: When it ended, if it has.
    """

    name: str
    result: Any
    error: str | None
    started_at: datetime | None
    finished_at: datetime | None
    running_s: float | None = None
    """For a step in flight: for how many seconds its function has been running."""


class Event(msgspec.Struct, frozen=True):
    """One entry in an intent's stream, as `Journal.follow` yields it.

    Attributes:
        cursor: Its position. Pass it as `after` to resume from here.
        value: What was emitted, as plain JSON values.
        step: The step that emitted it, or None for the handler itself.
        reset: If true, there is no value: `step` is being run again, so drop what it has emitted.
    """

    cursor: int
    value: Any
    step: str | None
    reset: bool = False
