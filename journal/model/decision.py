"""What to do with an open row: a pure function of the row, the evidence and the time.

The rules stand in order of precedence. An owner that may be alive beats everything. Only a process
that may run a row decides its fate. Doubt about an earlier attempt beats giving up. Giving up beats
waiting, so that a deadline or a cancellation also ends a row that is not due or stands in a queue.
"""

from typing import Literal, NamedTuple

from journal.model.records import Liveness, Row, State
from journal.model.text import duration

Action = Literal["proceed", "wait", "take over", "mark uncertain", "refuse"]
Phase = Literal["effect", "probe", "undo"]
FlowCause = Literal["pause", "limit", "deferral", "undefined"]
Cause = (
    Literal["time", "queue", "owner", "person", "machine", "code", "caller", "receiver", "gate"]
    | FlowCause
)

# A last probe spends no attempt, so its own crashes need a bound.
_SPARE_CRASHES = 3
_CLOCK_SLACK_S = 0.002


class Decision(NamedTuple):
    action: Action
    reason: str
    phase: Phase = "effect"
    """What `proceed` runs."""
    state: State = "failed"
    """What `refuse` settles the row as."""
    due_in: float | None = None
    """The seconds that a `wait` lasts, if only time is missing."""
    cause: Cause | None = None
    """What a `wait` is for. "time" covers a parked row, which a message or a child can wake."""


def wait(cause: Cause, reason: str, due_in: float | None = None) -> Decision:
    return Decision("wait", reason, due_in=due_in, cause=cause)


_PROCEED = Decision("proceed", "it is due")


def decide(
    row: Row,
    now: float,
    *,
    owner: Liveness = "unknown",
    behind: int | None = None,
    can_probe: bool = False,
    barred: Decision | None = None,
) -> Decision:
    """Decide from the evidence: whether a running row's `owner` lives, which id it is `behind` in
    a subject's queue, and why this process is `barred` from running it, if it is."""
    if row.state == "pending":
        decision = _for_pending(row, now, behind, can_probe)
    elif row.state == "uncertain":
        return wait("person", f"needs proof or a person: {row.error}")
    elif row.state != "running":
        return Decision("refuse", f"it is already {row.state}", state=row.state)
    elif owner != "exited":
        proof = "is alive" if owner == "alive" else "cannot be proven gone"
        return wait("owner", f"owner {row.owner_id} {proof}")
    else:
        decision = Decision("take over", f"owner {row.owner_id} is gone")
    return decision if barred is None or _needs_no_code(row, decision, barred) else barred


def _needs_no_code(row: Row, decision: Decision, barred: Decision) -> bool:
    """Anyone may carry out a cancellation, or put back a row that only its caller runs."""
    if decision.action == "take over":
        return barred.cause == "caller"
    ends = decision.action in ("refuse", "mark uncertain")
    return ends and row.cancel_requested and barred.cause != "machine" and row.ending is None


def _for_pending(row: Row, now: float, behind: int | None, can_probe: bool) -> Decision:
    if row.ending is not None:
        if row.max_attempts is not None and row.undo_attempt >= row.max_attempts:
            why = f"its undo failed {row.undo_attempt} times ({row.error})"
            return Decision("mark uncertain", why)
        return _not_due(row, now) or Decision("proceed", "its undo is due", "undo")

    refusal = _refusal(row, now)
    if row.in_doubt and row.at_most_once and not can_probe:
        why = f"it may have happened and must not be repeated ({row.error})"
        return Decision("mark uncertain", why)
    if row.in_doubt and can_probe and refusal:
        if row.crashes >= row.attempt + _SPARE_CRASHES:
            return Decision("mark uncertain", f"its probe keeps crashing; {refusal.reason}")
        return Decision("proceed", "ask the probe before giving up", "probe")
    if obstacle := refusal or _not_due(row, now):
        return obstacle
    if behind is not None:
        return wait("queue", f"behind intent {behind} on the same subject")
    return _PROCEED


def is_due(row: Row, now: float) -> bool:
    return _not_due(row, now) is None


def is_suspect(row: Row) -> bool:
    """Whether it may be what kills its process, or cannot afford to be killed by what does.

    Suspects run one at a time, so the guilty one is found without costing the others their last
    attempt.
    """
    tries = row.attempt if row.ending is None else row.undo_attempt
    is_last = row.max_attempts is not None and tries + 1 >= row.max_attempts
    return row.crashes > 1 or (row.crashes == 1 and is_last)


def _refusal(row: Row, now: float) -> Decision | None:
    last_error = f"; last error: {row.error}" if row.error else ""
    if row.cancel_requested:
        return Decision("refuse", "cancelled on request", state="cancelled")
    if row.max_attempts is not None and row.attempt >= row.max_attempts:
        attempts = "1 attempt" if row.attempt == 1 else f"{row.attempt} attempts"
        return Decision("refuse", f"gave up after {attempts}{last_error}")
    if row.deadline_at is not None and now >= row.deadline_at:
        return Decision("refuse", f"its deadline passed{last_error}")
    return None


def _not_due(row: Row, now: float) -> Decision | None:
    if row.abandoned:
        return wait("caller", "waiting for its caller to ask again")
    if row.next_attempt_at is None:
        return wait("time", f"waiting for {row.waiting_on}")
    left = row.next_attempt_at - now
    # Unless a delay was asked for, more time left than the backoff means a clock set back.
    no_delay = row.backoff_s or row.in_doubt or row.next_attempt_at <= row.created_at
    if left <= 0 or row.woken or (no_delay and left > row.backoff_s + _CLOCK_SLACK_S):
        return None
    if row.waiting_for is not None:
        return wait("time", f"waiting for a message to {row.waiting_for!r}", left)
    if row.waiting_on is not None:
        return wait("time", f"waiting for {row.waiting_on}", left)
    after = f" after {row.error}" if row.error and row.backoff_s else ""
    return wait("time", f"due in {duration(round(left, 1))}{after}", left)
