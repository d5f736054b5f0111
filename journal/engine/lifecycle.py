"""The three writes in a row's life: insert, claim, settle.

Each works on a list of rows inside one transaction, whether the list comes from a worker's batch,
from callers that share a commit, or from one call. Each writes only its own columns. Subjects,
limits and children add statements only for the rows that have them.
"""

import json
import os
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from journal.engine import budgets, moves
from journal.engine.attempt import Attempt, Claimant, Permit
from journal.engine.core import Engine
from journal.engine.eligibility import Decided, assess
from journal.engine.kind import Kind
from journal.engine.limits import Limits
from journal.engine.request import Request
from journal.model import transitions
from journal.model.decision import Decision, Phase
from journal.model.errors import Unsettled
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import catalog, intents, redactions, subject_queues, usage

BLOCK = catalog.BLOCK
KNOWN = Decision("wait", "its key is known")
_RECORDED = Decision("wait", "it is recorded")
_NEW = Decision("proceed", "it is new")
_LATEST = 253_402_214_400.0  # The last day of the year 9999.


def insert(tx: Tx, requests: Sequence[Request]) -> list[Decided]:
    """Add a row for each request, or find the one with its key.

    A request with a `claimant` is claimed too, if nothing holds it back. Where only a pause could,
    which the statement itself checks, its row is stored as running from the start.
    """
    nonce = int.from_bytes(os.urandom(8), signed=True)  # The rows' ids tell their tokens apart.
    rows = []
    for request in requests:
        row, kind = _new_row(tx, request, nonce), request.kind
        needs_evidence = request.subjects or request.attach or kind.limit or kind.gate
        needs_evidence = needs_evidence or row.budgets
        if request.claimant and not needs_evidence and (row.deadline_at or _LATEST) > tx.now:
            row = _claimed(request.engine, tx, row, kind, "effect")
        rows.append(row)
    intents.insert(tx, rows)
    found = []
    for request, row in zip(requests, rows, strict=True):
        if not row.id:
            found.append(_not_inserted(tx, request, row))
        elif row.state == "running" and request.claimant is not None:
            found.append(
                decided := Decided(row, _NEW, request.claimant.accept(row, request.kind, "effect"))
            )
            if decided.attempt is not None:
                decided.attempt.payload = request.value
            if request.kind.on_claim is not None:
                request.kind.on_claim(tx, row)
        else:
            found.append(_after_pending(tx, request, row))
    return found


def _new_row(tx: Tx, request: Request, nonce: int) -> Row:
    engine, kind, now = request.engine, request.kind, tx.now
    row = Row(
        *(0, engine.domain, kind.name, request.key, "pending", request.payload, kind.version),
        *(kind.retry.attempts, kind.at_most_once, now),
        next_attempt_at=round(now + request.delay, 3) if request.delay else now,
        parent_id=request.submitted_by,
        trace=request.trace,
        nonce=nonce,
        linked=request.linked,
        attended=kind.attended,
        limit_name=kind.limit,
        scheduled_for=request.scheduled_for,
        default_retry=kind.default_retry,
    )
    if request.scope is not None:
        parent = request.scope.execution.row
        row.parent_id, row.awaited = parent.id, request.awaited
        if not kind.is_built_in:
            row.priority, row.group_name = parent.priority, parent.group_name
            row.budgets = None if parent.ending and request.awaited else parent.budgets
    elif (caller := request.attended_by) is not None:
        row.parent_id, row.budgets = caller.id, budgets.of_caller(caller)
    if (priority := kind.priority if request.priority is None else request.priority) is not None:
        row.priority = priority
    if request.group:
        row.group_name = request.group
    if request.blocked_on:
        row.next_attempt_at, row.waiting_on = None, request.blocked_on
    if (deadline := request.deadline) is not None:
        at = deadline.timestamp() if isinstance(deadline, datetime) else now + deadline
        row.deadline_at = round(min(max(at, 0), _LATEST), 3)
        row.next_attempt_at = min(row.next_attempt_at or _LATEST, row.deadline_at)
    if request.debounce:
        _debounce(tx, request, row)
    if request.subjects:
        row.subjects = json.dumps(request.subjects, ensure_ascii=False)
        # Before the insert, so that ids follow the order of the queue.
        subject_queues.lock(tx, row.domain, request.subjects)
    if kind.local:
        row.machine = engine.machine
    if kind.redact:
        redactions.add(tx, row.domain, kind.name, kind.redact)
    return row


def _debounce(tx: Tx, request: Request, row: Row) -> None:
    row.debounce = request.debounce
    earlier = intents.debounced(tx, row.domain, row.kind, request.debounce or "")
    if (most := request.max_delay) is not None:
        ends = (each.debounce_until or each.created_at + most for each in earlier)
        row.debounce_until = round(min([tx.now + most, *ends]), 3)
        row.next_attempt_at = min(row.next_attempt_at or _LATEST, row.debounce_until)


def _after_pending(tx: Tx, request: Request, row: Row) -> Decided:
    _enqueue(tx, request, row)
    if request.claimant is None:
        tx.announce()
        return Decided(row, _RECORDED)
    [decided] = claim(request.engine, tx, request.claimant, [row], asked=row.id)
    if decided.attempt is not None:
        decided.attempt.payload = request.value
    return decided


def _enqueue(tx: Tx, request: Request, row: Row) -> None:
    if catalog.begins_block(row.id):
        catalog.note_kinds(tx, row.id)
    if request.attach is not None:
        request.attach(tx, row)
    if request.subjects:
        within = intents.with_waiting_ancestors(tx, row.parent_id or 0) if row.awaited else ()
        joins_at = row.next_attempt_at if request.delay else None
        subject_queues.join(tx, row, within=within, joins_at=joins_at)
    if row.debounce:
        for each in intents.debounced(tx, row.domain, row.kind, row.debounce):
            if each.id != row.id:
                moves.conclude(
                    request.engine, tx, each, "cancelled", f"replaced by intent {row.id}"
                )


def _not_inserted(tx: Tx, request: Request, row: Row) -> Decided:
    if row.key and (known := intents.find(tx, row.domain, row.kind, row.key)):
        if known.attended and request.claimant is not None:
            budgets.follow_caller(tx, known, request.attended_by)
        return Decided(request.check_payload(known), KNOWN)
    if row.state == "pending":
        raise Unsettled(f"the key {row.key!r} was pruned at this very moment; call again")
    intents.insert(tx, [row := _new_row(tx, request, row.nonce or 0)])  # Its kind is paused.
    return _after_pending(tx, request, row) if row.id else _not_inserted(tx, request, row)


def claim(
    engine: Engine, tx: Tx, claimant: Claimant, rows: Iterable[Row], *, asked: int | None = None
) -> list[Decided]:
    """Decide about rows that this transaction has locked, and claim those that may run.

    A claim spends the attempt before its effect starts. `asked` is the id that a caller waits for.
    """
    found, unwritten, has_moved = [], list[Attempt](), False
    for row in rows:
        if has_moved:  # The end of one row can cancel or wake its relatives.
            row = intents.load(tx, row.id) or row
        if row.subjects:
            moves.admit_if_due(tx, row)
        decided = assess(engine, tx, row, asked=row.id == asked)
        if decided.decision.action not in ("proceed", "wait"):
            write_claims(tx, unwritten)
            decided, unwritten = moves.advance(engine, tx, row, asked=row.id == asked), []
            has_moved |= row.linked
        if decided.decision.action == "proceed" and (
            attempt := take(engine, tx, claimant, decided)
        ):
            unwritten.append(attempt)
        found.append(decided)
    write_claims(tx, unwritten)
    return found


def take(engine: Engine, tx: Tx, claimant: Claimant, decided: Decided) -> Attempt | None:
    """Begin an attempt at a row that may run, if the claimant has room. `write_claims` follows."""
    if decided.row.budgets and budgets.parks(engine, tx, decided):
        return None
    kind, phase = engine.kinds[decided.row.kind], decided.decision.phase
    row = _claimed(engine, tx, decided.row, kind, phase)
    if (attempt := claimant.accept(row, kind, phase)) is None:
        return None
    decided.row, decided.attempt = row, attempt
    if kind.limit or row.awaited_limit:
        limits = Limits(engine, tx)
        for request in limits.to_claim(row, kind.limit):
            name = request.name
            permit = Permit(name, f"attempt {row.fence}, {name}", is_held=True, is_start=False)
            permit.is_dated = limits.acquire(row, permit.key, request) is not None
            attempt.permit = permit if name == kind.limit else attempt.permit
            if name != kind.limit or name in limits.awaited(row):
                attempt.reserved += (permit,)
    return attempt


def _claimed(engine: Engine, tx: Tx, row: Row, kind: Kind, phase: Phase) -> Row:
    """The row as a claim leaves it, with what commands need to know of the code that runs it."""
    return replace(
        row,
        state="running",
        owner_id=engine.owner.id,
        fence=row.fence + 1,
        attempt=row.attempt + (phase == "effect"),
        undo_attempt=row.undo_attempt + (phase == "undo"),
        started_at=tx.now,
        timeout_at=round(tx.now + kind.attempt_timeout, 3) if kind.attempt_timeout else None,
        next_attempt_at=None,
        waiting_for=None,
        waiting_on=None,
        woken=False,
        has_probe=kind.probe is not None,
        has_undo=kind.undo is not None,
        limit_name=kind.limit,
    )


def write_claims(tx: Tx, attempts: Sequence[Attempt]) -> None:
    intents.save_claims(tx, [attempt.row for attempt in attempts])
    for attempt in attempts:
        kind, row = attempt.kind, attempt.row
        if kind.redact:
            redactions.add(tx, row.domain, kind.name, kind.redact)
        if kind.on_claim is not None:
            kind.on_claim(tx, row)


def settle(tx: Tx, ended: Sequence[tuple[Engine, Attempt]]) -> list[Row | None]:
    """Store how attempts have ended. None stands for a row that is no longer the attempt's.

    A success changes the same few columns whatever else has happened to the row, so it is written
    with no read. Every other outcome depends on the row as it is now.
    """
    engine, successes = ended[0][0], {}
    for _, attempt in ended:
        row, outcome = attempt.row, attempt.outcome
        if attempt.kind.passive:
            subject_queues.lock(tx, row.domain, subject_queues.subjects_of(row))
        if not row.id % catalog.BLOCK:  # A row that was running from the start has not done this.
            catalog.note_kinds(tx, row.id)
        if outcome.verdict == "done" and row.ending is None and outcome.state is None:
            successes[attempt] = transitions.succeeded(row, outcome.text, tx.now)
    written = intents.save_successes(tx, list(successes.values()))
    rows: list[Row | None] = []
    done: list[Row] = []
    for _, attempt in ended:
        if attempt.row.id in written and attempt in successes:
            done.append(row := successes[attempt])
            rows.append(row)
            if attempt.outcome.records or attempt.progress or row.limit_name or row.awaited_limit:
                moves.leave_attempt(engine, tx, row, attempt.outcome)
        else:
            rows.append(_settle_loaded(engine, tx, attempt))
        if attempt.meter is not None:
            usage.store(tx, attempt.row, attempt.meter, is_held=rows[-1] is not None)
    moves.after_end(engine, tx, done)
    return rows


def _settle_loaded(engine: Engine, tx: Tx, attempt: Attempt) -> Row | None:
    row = intents.load(tx, attempt.row.id)
    if row is None or (row.state, row.fence) != ("running", attempt.row.fence):
        return None
    row = moves.end_attempt(engine, tx, row, attempt.outcome, wake=attempt.was_cut_short)
    return row if row.has_ended else moves.advance(engine, tx, row, asked=True).row
