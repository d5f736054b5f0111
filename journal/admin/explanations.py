"""What recovery would do with a row, and on what evidence. It is `assess` that decides."""

import copy
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.progress import LogLine, RunningStep, log_lines, running_steps, shown_status
from journal.engine.actions import taken_over
from journal.engine.core import Engine
from journal.engine.eligibility import assess
from journal.engine.kind import Kind
from journal.engine.redactor import Redactor
from journal.model.decision import Action
from journal.model.records import Liveness, Row, as_datetime
from journal.model.text import describe
from journal.store.database import Tx
from journal.store.operator import inspection
from journal.store.queries import intents, owners, subject_queues, workers


class Move(msgspec.Struct, frozen=True):
    """A decision of recovery.

    Attributes:
        action: "proceed", "wait", "take over", "mark uncertain" or "refuse".
        reason: Why, in words.
    """

    action: Action
    reason: str

    def __str__(self) -> str:
        return f"{self.action}: {self.reason}"


class Owner(msgspec.Struct, frozen=True):
    """A process that writes to the journal, and the evidence on whether it is alive.

    Attributes:
        id: Its id in the journal.
        pid: Its process id.
        machine: The name of its machine.
        liveness: "alive", "exited" or "unknown".
        started_at: When it opened the journal.
        lease_until: When its lease ends unless it is renewed. None if it has no lease.
    """

    id: int
    pid: int
    machine: str
    liveness: Liveness
    started_at: datetime | None
    lease_until: datetime | None

    def __str__(self) -> str:
        return f"owner {self.id} (pid {self.pid} on {self.machine}): {self.liveness}"


class Explanation(msgspec.Struct, frozen=True):
    """What recovery would do with an intent, and on what evidence.

    Attributes:
        id: The intent's id.
        kind: The operation's name.
        key: Its key, if it has one.
        state: Its state.
        decision: What a recovery would do now, with the handlers that this `Journal` has.
        then: If that is a takeover: what would follow it.
        with_handler: If this `Journal` lacks the handler: what a process that has it would do. That
            process is assumed to have a probe if the intent's last run had one.
        needs_attention: True if a recovery would report it as stuck.
        evidence: The facts that the decision rests on, by name.
        stuck: From `explain` only: why `status` calls it stuck, and the remedy.
        status: From `explain` only: what its handler last passed to `intent.set_status`.
        in_flight: From `explain` only: the steps that are running, oldest first.
        log: From `explain` only: the last five lines of its log.
    """

    id: int
    kind: str
    key: str | None
    state: str
    decision: Move
    then: Move | None
    with_handler: Move | None
    needs_attention: bool
    evidence: dict[str, object]
    stuck: str | None = None
    status: Any = None
    in_flight: list[RunningStep] = []
    log: list[LogLine] = []


class Stuck(NamedTuple):
    reason: str
    remedy: str
    trouble: str


_LAST_LINES = 5

# What only the view knows: what other processes can run, and how long an attempt has overrun.
_BEYOND_THE_DECISION = (
    "unhandled",
    "unreadable",
    "diverged",
    "timed out",
    "past deadline",
    "not stopping",
)


def explain(journal: JournalLike, id: int) -> Explanation:
    """Find out why an intent is where it is, and what happens to it next.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.

    Returns:
        The decision, and the evidence for it.
    """
    engine = journal._engine

    def with_trouble(tx: Tx) -> Explanation:
        row = access.row_of(engine, tx, id)
        stuck = troubles(engine, tx, [row])[id]
        redactor = Redactor(engine, tx)
        words = stuck and redactor.text(row, f"{stuck.reason}; next: {stuck.remedy}")
        return replace(
            _explain(engine, tx, row, redactor),
            stuck=words,
            status=shown_status(tx, row, redactor),
            in_flight=running_steps(engine, tx, row, redactor),
            log=log_lines(tx, row, redactor, _LAST_LINES),
        )

    return access.read(journal, with_trouble)


def dry_run(journal: JournalLike) -> list[Explanation]:
    """Find out what a recovery would do. Nothing is run or written.

    Args:
        journal: The journal, which need not be open.

    Returns:
        The next decision for every open intent.
    """
    engine = journal._engine

    def each_open(tx: Tx) -> list[Explanation]:
        rows = (intents.peek(tx, each) for each in intents.open_ids(tx, engine.domain))
        redactor = Redactor(engine, tx)
        return [_explain(engine, tx, row, redactor) for row in rows if row is not None]

    return access.read(journal, each_open)


def _explain(engine: Engine, tx: Tx, row: Row, redactor: Redactor) -> Explanation:
    named = row.id, row.kind, row.key, row.state
    error, waiting_on = (text and redactor.text(row, text) for text in (row.error, row.waiting_on))
    row = replace(row, error=error, waiting_on=waiting_on)
    try:
        turn = assess(engine, tx, row)
        then = None
        if turn.decision.action == "take over":
            then = _move(engine, tx, taken_over(engine, tx, row))
        return Explanation(
            *named,
            Move(*turn.decision[:2]),
            then,
            _move(_with_stand_in(engine, tx, row), tx, row) if turn.unhandled else None,
            turn.is_stuck or row.state == "uncertain" or turn.decision.action == "mark uncertain",
            _evidence(engine, tx, row),
        )
    except (TypeError, ValueError) as damage:
        return Explanation(*named, _unreadable(damage), None, None, True, {})


def troubles(engine: Engine, tx: Tx, rows: Sequence[Row]) -> dict[int, Stuck | None]:
    """For each of these rows, why it is stuck."""
    found = inspection.stuck_among(tx, [row.id for row in rows if not row.is_settled])
    stuck = {row.id: Stuck(*found[row.id]) if row.id in found else None for row in rows}
    for row in rows:
        if row.state == "running" and row.owner_id is not None:
            liveness = engine.owner.liveness(tx, row.owner_id)
            stuck[row.id] = corrected(stuck[row.id], row.owner_id, liveness)
    return stuck


def corrected(stuck: Stuck | None, owner_id: int, liveness: Liveness) -> Stuck | None:
    """Replace the view's guess about an owner, from its age and lease, with what the OS knows."""
    if liveness == "exited":
        return Stuck(f"owner {owner_id} is gone", "journal recover", "owner gone")
    is_a_guess = stuck is not None and stuck.trouble in ("slow", "owner gone")
    return None if liveness == "alive" and is_a_guess else stuck


def reason_for(engine: Engine, tx: Tx, row: Row, stuck: Stuck | None = None) -> str:
    """Why a row is in its state, whether or not its handler is here."""
    if row.is_settled:
        return row.error or ""
    if stuck is not None and stuck.trouble in _BEYOND_THE_DECISION:
        return stuck.reason
    try:
        return _move(
            engine if row.kind in engine.kinds else _with_stand_in(engine, tx, row), tx, row
        ).reason
    except (TypeError, ValueError) as error:
        return _unreadable(error).reason


def _unreadable(error: Exception) -> Move:
    return Move("wait", f"its row cannot be read: {describe(error)}")


def _move(engine: Engine, tx: Tx, row: Row) -> Move:
    return Move(*assess(engine, tx, row).decision[:2])


def _with_stand_in(engine: Engine, tx: Tx, row: Row) -> Engine:
    """The engine as if it had code for the row. Only for explaining: that code does nothing."""

    def nothing(*_: object) -> None: ...

    elsewhere = copy.copy(engine)
    kind = Kind(row.kind, nothing, version=row.version)
    kind.undo = nothing if row.has_undo or row.ending else None
    kind.probe = nothing if row.has_probe else None
    kind.limit = workers.limits_named(tx, row.domain).get(row.kind, row.limit_name)
    elsewhere.kinds = {row.kind: kind}
    return elsewhere


def owner_of(engine: Engine, tx: Tx, owner: owners.Owner) -> Owner:
    times = as_datetime(owner.started_at), as_datetime(owner.lease_until)
    return Owner(owner.id, owner.pid, owner.machine, engine.owner.liveness(tx, owner.id), *times)


def _evidence(engine: Engine, tx: Tx, row: Row) -> dict[str, object]:
    owner = owners.load(tx, row.owner_id) if row.state == "running" else None
    kind = engine.kinds.get(row.kind)
    return {
        "now": as_datetime(tx.now),
        "owner": owner and owner_of(engine, tx, owner),
        "attempt": row.attempt,
        "max_attempts": row.max_attempts,
        "crashes": row.crashes,
        "next_attempt_at": as_datetime(row.next_attempt_at),
        "deadline_at": as_datetime(row.deadline_at),
        "timeout_at": as_datetime(row.timeout_at),
        "subjects": subject_queues.subjects_of(row) or None,
        "behind": subject_queues.blocker(tx, row.id),
        "waiting_for": row.waiting_for,
        "waiting_on": row.waiting_on,
        "version": row.version,
        "priority": row.priority or None,
        "group": row.group_name or None,
        "limit": row.awaited_limit or row.limit_name,
        "machine": row.machine,
        "at_most_once": bool(row.at_most_once),
        "may_have_happened": bool(row.in_doubt) or row.state in ("running", "uncertain"),
        "cancel_requested": bool(row.cancel_requested),
        "undoing": row.ending is not None,
        "handler_here": kind is not None,
        "probe_here": kind is not None and kind.probe is not None,
        "has_probe": None if row.has_probe is None else bool(row.has_probe),
        "error": row.error,
    }
