"""How a row changes when it is claimed, and when an attempt ends. Each returns a new row."""

import math
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from journal.model.errors import Unreadable
from journal.model.flow import Units, label
from journal.model.history import CallRecord
from journal.model.records import Row, State
from journal.model.retry import RetryPolicy
from journal.model.text import storable
from journal.model.tracebacks import Trace

Verdict = Literal[
    "done",
    "rejected",
    "cancelled",
    "uncertain",  # the handler says that it cannot go on
    "unproven",  # the probe could not tell, and may be asked again
    "absent",  # the probe says that the effect did not happen
    "error",
    "failed",  # an error that another attempt could not mend
    "deferred",  # it asked to come back later, or was unwound to wait
    "crashed",  # the owner died, or dropped the row
    "stopped",  # the owner was asked to stop in mid-effect
    "unstarted",  # claimed with others, and handed back untouched
    "unreadable",  # this code cannot read its payload, so nothing ran
    "diverged",  # this code cannot replay its history, so nothing new ran
]

MESSAGE_TOPIC = "message:"
UNDO_HELD = "; its undo is held: "
"""In the error of a row that is being undone, this follows the reason for the undo."""
DEFERRAL = "the end of a deferral"


class Blocked(NamedTuple):
    """One thing that a handler is blocked on, as its row stores it when it is parked."""

    words: str
    topic: str | None = None
    """What wakes it: a source and a name, as in `message:approvals`."""
    until: float | None = None
    is_retry: bool = False
    limit: Units | None = None
    """What it waits for of shared limits."""


class Outcome(msgspec.Struct):
    """How an attempt ended."""

    verdict: Verdict
    text: str = ""
    """The result as JSON if `done`; else the reason."""
    value: Any = None
    """The decoded result, or the exception behind the reason."""
    delay: float = 0.0
    blocked: tuple[Blocked, ...] = ()
    records: tuple[CallRecord, ...] = ()
    """Records of durable calls that are to be written with this ending."""
    made_progress: bool = False
    """The count of attempts is to start again, and no earlier write has seen to that."""
    announces_deferral: bool = False
    """`value` is a `Defer` whose limit and reason are still to be stored."""
    timed_out: bool = False
    state: Any = None
    """The `Draft` whose changes to the subject's state commit with a success."""
    trace: Trace | None = None
    progress: Any = None
    """The attempt's `Progress`, whose last status and lines are to be written with this ending."""


def succeeded(row: Row, result: str, now: float) -> Row:
    return replace(
        row,
        state="done",
        result=result,
        settled_at=now,
        error=None,
        in_doubt=False,
        abandoned=False,
    )


def settled(row: Row, state: State, now: float, error: str | None = None) -> Row:
    return replace(
        row,
        state=state,
        error=None if error is None else storable(error),
        settled_at=now,
        next_attempt_at=None,
        waiting_for=None,
        waiting_on=None,
        woken=False,
        abandoned=False,
        interrupt=False,
        awaited_limit="",
        ending=None,
    )


def uncertain(row: Row, why: str, *, ask_again: bool) -> Row:
    return replace(
        row,
        state="uncertain",
        error=storable(why),
        next_attempt_at=None,
        in_doubt=ask_again,
        abandoned=False,
    )


def given_up(row: Row, state: State, why: str, now: float, *, has_undo: bool) -> Row:
    """Settle the row, or first turn it over to its undo if there may be something to undo."""
    if not has_undo or row.started_at is None:
        return settled(row, state, now, why)
    awake = replace(row, abandoned=False, waiting_for=None, waiting_on=None, awaited_limit="")
    return _due(replace(awake, ending=state, error=storable(why), crashes=0, interrupt=False), now)


def after(row: Row, outcome: Outcome, now: float, retry: RetryPolicy, *, has_undo: bool) -> Row:
    """The row once its attempt has ended in `outcome`."""
    if outcome.made_progress:
        first = {"attempt": 1} if row.ending is None else {"undo_attempt": 1}
        row = replace(row, crashes=0, **first)
    undoing = row.ending is not None
    is_left = row.attended and outcome.verdict in ("error", "crashed", "stopped", "unstarted")
    row = replace(row, timeout_at=None, abandoned=row.abandoned or is_left)
    if undoing and row.error is not None:
        row.error = row.error.partition(UNDO_HELD)[0]
    row.awaited_limit = row.awaited_limit if outcome.verdict == "unstarted" else ""
    tries = row.undo_attempt if undoing else row.attempt
    # While undoing, `error` keeps the reason for the undo; its own errors go to the history.
    error = row.error if undoing else storable(outcome.text)
    match outcome.verdict:
        case "done" if row.ending is not None:
            return settled(row, row.ending, now, row.error)
        case "done":
            return succeeded(row, outcome.text, now)
        case "rejected" | "cancelled" if undoing:
            return uncertain(row, f"its undo refused: {outcome.text}", ask_again=False)
        case "rejected" | "cancelled" as state:
            return given_up(
                replace(row, in_doubt=False), state, outcome.text, now, has_undo=has_undo
            )
        case "failed" if undoing:
            return uncertain(row, f"its undo failed: {outcome.text}", ask_again=False)
        case "failed":
            return given_up(row, "failed", outcome.text, now, has_undo=has_undo)
        case "uncertain" | "unproven":
            return uncertain(row, outcome.text, ask_again=outcome.verdict == "unproven")
        case "absent":
            return _due(replace(row, in_doubt=False), now)
        case "error" if row.attended:  # Its caller gets the error, and decides.
            return _due(replace(refunded(row), error=error, in_doubt=False), now)
        case "error":
            row = replace(row, error=error, in_doubt=True)
            backoff = 0.0 if row.on_last_attempt and not undoing else retry.backoff(tries)
            return _due(row, now + backoff, backoff)
        case "crashed":
            backoff = retry.backoff(tries) if row.crashes else 0.0
            row = replace(row, error=error, in_doubt=True, crashes=row.crashes + 1)
            # Counted from the attempt's start: the time spent down is time waited.
            since = min(row.started_at or now, now)
            return _due(replace(row, fence=row.fence + 1), since + backoff, backoff)
        case "deferred":
            row = replace(refunded(row), in_doubt=False)
            if outcome.blocked:
                return parked(row, outcome.blocked, now)
            row.waiting_on = f"{DEFERRAL}: {outcome.text}" if outcome.text else None
            return _due(row, now + outcome.delay)
        case "stopped":
            return _due(
                replace(refunded(row), error=error, in_doubt=True, fence=row.fence + 1), now
            )
        case "unstarted" | "unreadable" | "diverged":
            has_run = row.fence > 1 or isinstance(outcome.value, Unreadable)
            started_at = row.started_at if has_run else None
            error = row.error if outcome.verdict == "unstarted" else error
            error = storable(outcome.text) if outcome.verdict == "diverged" else error
            return _due(replace(refunded(row), started_at=started_at, error=error), now)


def awaited_units(blocked: tuple[Blocked, ...]) -> Units | None:
    """What the next claim of a row that is parked for these must take."""
    return next((each.limit for each in blocked if each.limit), None)


def parked(row: Row, blocked: tuple[Blocked, ...], now: float) -> Row:
    first = min(blocked, key=lambda each: each.until or math.inf)
    topics = [each.topic for each in blocked if each.topic]
    names = [each.removeprefix(MESSAGE_TOPIC) for each in topics if each.startswith(MESSAGE_TOPIC)]
    words = first.words if len(blocked) == 1 else f"{first.words}, and {len(blocked) - 1} more"
    row = replace(
        row,
        linked=row.linked or bool(topics),
        waiting_for=names[0] if names else None,
        waiting_on=storable(words),
    )
    if units := awaited_units(blocked):  # From here the limits hold it back.
        return _due(replace(row, awaited_limit=label(units)), now)
    backoff = max(first.until - now, 0.0) if first.until and first.is_retry else 0.0
    return _due(row, first.until, backoff)


def abandoned(row: Row, now: float) -> Row:
    """An open row whose caller has stopped waiting. It is not started again until that asks."""
    row = replace(row, abandoned=True, woken=False)
    return _due(row, now) if row.state == "pending" else row


def revived(row: Row, now: float) -> Row:
    row = replace(row, abandoned=False, waiting_for=None, waiting_on=None)
    return _due(row, now) if row.state == "pending" else row


def restarted(row: Row, now: float, delay: float = 0.0) -> Row:
    """The row as due, with all its attempts again, and without a deadline that has passed."""
    expired = row.deadline_at is not None and row.deadline_at <= now
    if not expired and row.deadline_at is not None and row.deadline_at <= now + delay:
        delay = 0.0
    return replace(
        row,
        state="pending",
        attempt=0 if row.ending is None else row.attempt,
        undo_attempt=0,
        crashes=0,
        fence=row.fence + 1,
        next_attempt_at=round(now + delay, 3),
        backoff_s=delay,
        deadline_at=None if expired else row.deadline_at,
        settled_at=None,
        waiting_for=None,
        waiting_on=None,
        abandoned=False,
        skip_undo=row.skip_undo and row.cancel_requested,
        awaited_limit="",
    )


def refunded(row: Row) -> Row:
    if row.ending is not None:
        return replace(row, undo_attempt=max(row.undo_attempt - 1, 0))
    return replace(row, attempt=max(row.attempt - 1, 0))


def _due(row: Row, when: float | None, backoff: float = 0.0) -> Row:
    """The row as pending. With no time, only something that it waits for can make it due."""
    if row.abandoned and not row.cancel_requested:
        row = replace(row, waiting_for=None, waiting_on="its caller to ask again")
        when, backoff = None, 0.0
    if row.deadline_at is not None and row.ending is None:
        when = row.deadline_at if when is None else min(when, row.deadline_at)
    return replace(row, state="pending", next_attempt_at=when and round(when, 3), backoff_s=backoff)
