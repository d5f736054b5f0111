"""The moves that happen inside a transaction: record a row, advance it, settle it."""

import json
from datetime import datetime

from msgspec.structs import replace

from journal.engine import family, routine
from journal.engine.assessing import Decided as Decided
from journal.engine.assessing import assess as assess
from journal.engine.assessing import has_probe
from journal.engine.assessing import owner_evidence as owner_evidence
from journal.engine.core import Engine
from journal.engine.flow.gates import gates, needed
from journal.engine.owner.calls import ActiveCall
from journal.engine.replay.holdings import claimed_place
from journal.engine.request import Request
from journal.model import transitions
from journal.model.decision import Decision, is_due
from journal.model.errors import LONGEST_WAIT_S, Defer, InvalidInput, KeyConflict, Unsettled, misuse
from journal.model.records import Row, State
from journal.model.retry import RetryPolicy
from journal.model.tracebacks import Trace
from journal.model.transitions import Outcome
from journal.store.database import Tx
from journal.store.queries import (
    catalog,
    failures,
    intents,
    maps,
    redactions,
    steps,
    subject_queues,
    waits,
)

_KNOWN = Decision("wait", "its key is known")
_LATEST = 253_402_214_400.0  # The last day of the year 9999.
_DROPPED = Outcome("crashed", "its owner dropped it")
_EVENTS = {
    "error": "attempt failed",
    "crashed": "taken over",
    "stopped": "stopped",
    "absent": "probed",
}


def record(
    engine: Engine,
    tx: Tx,
    request: Request,
    call: ActiveCall | None = None,
    *,
    awaited: bool = False,
) -> Decided:
    """Add a row, or find the one with its key. With a `call`, claim it too if nothing is ahead.

    `awaited` says that the enclosing operation, if any, waits for this one.
    """
    kind, now = request.kind, tx.now
    if call and routine.can_start(request):
        if started := routine.start_one(tx, engine, request, call):
            return started
        if request.key and (known := intents.find(tx, engine.domain, kind.name, request.key)):
            return Decided(check_payload(request, known), _KNOWN)
    row = Row(
        0,
        engine.domain,
        kind.name,
        request.key,
        "pending",
        request.payload,
        kind.version,
        kind.retry.attempts,
        kind.at_most_once,
        now,
    )
    if kind.redact:
        redactions.add(tx, engine.domain, kind.name, kind.redact)
    row.nonce = routine.new_nonce()
    row.parent_id = request.submitted_by
    if request.call is not None:
        parent = request.call.scope.execution
        is_linked = parent.stop_if_asked(tx, request.call).linked
        if request.place and request.place.known:
            return _known(engine, tx, request)
        if awaited and not is_linked and not kind.is_built_in:
            intents.link(tx, parent.row.id)
        row.parent_id, row.awaited = parent.row.id, awaited
        if not kind.is_built_in:
            row.priority, row.group_name = parent.row.priority, parent.row.group_name
    replaced = (
        intents.debounced(tx, row.domain, row.kind, request.debounce) if request.debounce else []
    )
    _apply_options(engine, row, request, replaced)
    subject_queues.lock(
        tx, engine.domain, request.subjects
    )  # First, so that ids follow the line's order.
    if (new_id := intents.insert(tx, row)) is None:
        return _known(engine, tx, request)
    row.id = new_id
    if request.attach is not None:
        request.attach(tx, row)
    if request.subjects:
        within = intents.with_waiting_ancestors(tx, row.parent_id or 0) if row.awaited else ()
        subject_queues.join(
            tx, row, within=within, joins_at=row.next_attempt_at if request.delay else None
        )
    for each in replaced:
        conclude(engine, tx, each, "cancelled", f"replaced by intent {row.id}")
    if call is None:
        tx.announce()
        return Decided(row, Decision("wait", "it is recorded"))
    return advance(engine, tx, row, call, asked=True)


def _apply_options(engine: Engine, row: Row, request: Request, replaced: list[Row]) -> None:
    now, kind = row.created_at, request.kind
    if (deadline := request.deadline) is not None:
        at = deadline.timestamp() if isinstance(deadline, datetime) else now + deadline
        row.deadline_at = round(min(max(at, 0), _LATEST), 3)
    delay = LONGEST_WAIT_S if request.held_for else request.delay
    row.debounce = request.debounce
    if request.max_delay is not None:
        earlier = (each.debounce_until or each.created_at + request.max_delay for each in replaced)
        row.debounce_until = round(min([now + request.max_delay, *earlier]), 3)
    latest = min(row.deadline_at or _LATEST, row.debounce_until or _LATEST)
    row.next_attempt_at = round(min(now + delay, latest), 3)
    row.subjects = json.dumps(request.subjects, ensure_ascii=False) if request.subjects else None
    row.machine = engine.machine if kind.local else None
    row.trace, row.attended = request.trace, kind.attended
    row.waiting_on, row.linked = request.held_for, request.linked
    priorities = request.priority, kind.priority, row.priority
    row.priority = next(each for each in priorities if each is not None)
    row.group_name, row.limit_name = request.group or row.group_name, kind.limit
    row.scheduled_for = request.scheduled_for


def _known(engine: Engine, tx: Tx, request: Request) -> Decided:
    if request.place and request.place.known:
        row = intents.peek(tx, request.place.known.id)
    else:
        row = intents.find(tx, engine.domain, request.kind.name, request.key or "")
    if row is None:
        raise Unsettled(f"the key {request.key!r} was pruned at this very moment; call again")
    return Decided(check_payload(request, row), _KNOWN)


def check_payload(request: Request, row: Row) -> Row:
    """Return the row that a request has found, or raise if it was recorded for something else."""
    if request.kind.has_payload(row, request.payload, request.value):
        return row
    conflict = f"{row.label} was recorded with another payload"
    if request.scope is None:
        raise KeyConflict(f"{conflict}; use another key")
    advice = "a replay must repeat its nested calls; compute what varies in intent.step()"
    if row.kind.startswith("messages."):
        advice += ", and stream what may differ between tries, such as tokens, with intent.emit()"
    raise misuse(KeyConflict(f"{conflict}; {advice}"))


def check_id(intent_id: int) -> int:
    if type(intent_id) is not int or not 0 < intent_id < 2**63:
        raise InvalidInput(f"expected an intent's id, not {intent_id!r:.80}")
    return intent_id


def row_of(engine: Engine, tx: Tx, intent_id: int) -> Row:
    """The row that a caller names; in a writing transaction, locked."""
    row = intents.load(tx, intent_id)
    if row is None or row.domain != engine.domain:
        raise InvalidInput(f"there is no intent {intent_id} in the domain {engine.domain!r}")
    return row


def advance(
    engine: Engine, tx: Tx, row: Row, call: ActiveCall | None, *, asked: bool = False
) -> Decided:
    """Carry out decisions about a loaded row until it waits or is due. A `call` then claims it."""
    state = row.state
    while True:
        if row.subjects and row.state == "pending" and is_due(row, tx.now):
            subject_queues.admit_delayed(tx, row)
        decided = assess(engine, tx, row, asked=asked)
        action, reason = decided.decision[:2]
        if action == "proceed" and call is not None:
            return claim(engine, tx, decided, call)
        if action in ("wait", "proceed"):
            return decided if row.state == state else decided._replace(moved=True)
        if action == "take over":
            row = take_over(engine, tx, row, reason)
        elif action == "contain":
            ask_again = row.ending is None and row.at_most_once and not has_probe(engine, row)
            row = store(engine, tx, transitions.contained(row, reason, ask_again=ask_again), reason)
        else:
            ending, has_undo = decided.decision.state, _has_undo(engine, row)
            row = transitions.given_up(row, ending, reason, tx.now, has_undo=has_undo)
            store(engine, tx, row, reason, event="undoing" if row.ending else None)


def claim(
    engine: Engine, tx: Tx, decided: Decided, call: ActiveCall, later: list[Row] | None = None
) -> Decided:
    """Take a row that `advance` found due, spending an attempt before its effect starts.

    The caller writes the claims that are added to `later`, with `routine.write_claims`.
    """
    kind = engine.kinds[decided.row.kind]
    row = transitions.claimed(decided.row, decided.decision.phase, engine.owner.id, tx.now)
    row.has_probe = kind.probe is not None
    row.timeout_at = round(tx.now + kind.attempt_timeout, 3) if kind.attempt_timeout else None
    row.limit_name = kind.limit
    if later is not None and routine.can_claim(kind, decided):
        later.append(row)
    else:
        intents.save(tx, row)
    for name in needed(kind.limit, row.awaited_limit):
        gates(engine, tx).enter(row, claimed_place(row, name).place, name)
    if kind.redact:
        redactions.add(tx, engine.domain, kind.name, kind.redact)
    call.fences[row.id] = row.fence
    if kind.on_claim is not None:
        kind.on_claim(tx, row)
    return Decided(row, decided.decision)


def take_over(engine: Engine, tx: Tx, row: Row, reason: str = "") -> Row:
    """End the attempt of a loaded row whose owner is proven gone."""
    why = reason or f"owner {row.owner_id} is gone"
    return _apply(engine, tx, row, last_outcome(engine, tx, row, why))


def last_outcome(engine: Engine, tx: Tx, row: Row, reason: str) -> Outcome:
    """What is known of an attempt whose owner has gone, or has dropped it."""
    if row.owner_id == engine.owner.id:
        return engine.calls.unsettled.get((row.id, row.fence), _DROPPED)
    if (evicted_at := engine.owner.evicted_at(tx, row.owner_id)) is None:
        return Outcome("crashed", f"interrupted: {reason}")
    if row.timeout_at is not None and row.timeout_at <= evicted_at:
        why = "TimeoutError: its attempt was overdue, so its worker was ended"
        return Outcome("error", why, timed_out=True)
    return Outcome("stopped", "its worker was ended, for another intent that was overdue")


def settle(engine: Engine, tx: Tx, row: Row, outcome: Outcome) -> Row | None:
    """Write how an attempt ended. None if the row is no longer this attempt's to write."""
    kind = engine.kinds[row.kind]
    if kind.passive:
        subject_queues.lock(tx, row.domain, subject_queues.subjects_of(row))
    if catalog.begins_block(row.id):
        catalog.note_kinds(tx, row.id)  # A routine start has not.
    is_plain = not row.linked and routine.can_finish(row, outcome)
    if is_plain and (done := routine.finish(tx, [(row, outcome.text)])[0]):
        _after_final_state(engine, tx, done)
        return done
    fresh = intents.load(tx, row.id)
    if fresh is None or (fresh.state, fresh.fence) != ("running", row.fence):
        return None
    row = _apply(engine, tx, fresh, outcome)
    return row if row.has_ended else advance(engine, tx, row, None, asked=True).row


def _apply(engine: Engine, tx: Tx, row: Row, outcome: Outcome) -> Row:
    kind = engine.kinds.get(row.kind)
    retry = kind.retry if kind else RetryPolicy()
    for entry in outcome.entries:
        steps.save(tx, row.id, entry)
    if outcome.verdict != "done" or row.limit_name or row.awaited_limit:
        gates(engine, tx).leave(row)
    if (
        isinstance(defer := outcome.value, Defer)
        and (defer.limit or defer.why)
        and not defer._is_recorded
    ):
        gates(engine, tx).defer(row, defer, outcome.text)
    if (
        outcome.verdict in ("error", "failed", "uncertain", "unproven", "crashed")
        and not row.attended
    ):
        sort = "crash" if outcome.verdict == "crashed" else outcome.verdict
        failures.add(tx, row, outcome.trace or Trace(outcome.text, sort))
    if row.linked:
        family.stop_waiting(engine, tx, row)
    if outcome.timed_out:
        family.put_to_rest(tx, family.descendants(tx, row.id))
        if outcome.verdict == "deferred" and not row.subjects and family.can_stop(row):
            row = transitions.resting(row, tx.now)  # The timeout was its parent's.
    changed = transitions.after(row, outcome, tx.now, retry, has_undo=_has_undo(engine, row))
    if outcome.waits and not changed.abandoned:
        changed = _park(engine, tx, changed, outcome)
    event = _EVENTS.get(outcome.verdict)
    if row.ending is not None and outcome.verdict in ("done", "error"):
        event = "undone" if outcome.verdict == "done" else "undo failed"
    elif row.ending is None and changed.ending is not None:
        event = "undoing"
    elif outcome.verdict == "unfit" and changed.error != row.error:
        event = "unreadable"
    detail = "" if outcome.verdict == "done" else outcome.text
    store(engine, tx, changed, detail, event=event, shown=row)
    if changed.state == "pending" and kind and kind.on_release:
        kind.on_release(tx, changed)
    return changed


def _park(engine: Engine, tx: Tx, row: Row, outcome: Outcome) -> Row:
    topics = sorted({each.topic for each in outcome.waits if each.topic})
    if any(family.has_come(engine, tx, topic) for topic in topics):
        return transitions.revived(row, tx.now)
    for topic in topics:
        waits.add(tx, row.domain, row.id, topic)
    return row


def store(
    engine: Engine,
    tx: Tx,
    row: Row,
    detail: str,
    *,
    event: str | None = None,
    shown: Row | None = None,
) -> Row:
    """Save a changed row, with its history. Success and plain waiting leave none by default."""
    intents.save(tx, row)
    if event is not None or row.state not in ("done", "pending", "running"):
        intents.add_event(tx, shown or row, event or row.state, detail)
    if row.linked and (row.has_ended or event == "undoing"):
        family.stop_waiting(engine, tx, row)
        if row.state != "uncertain":
            _cancel_unwanted_children(engine, tx, row)
        if row.has_ended:
            family.tell_of_end(tx, row)
    if row.is_settled:
        _after_final_state(engine, tx, row)
    elif row.state == "pending":
        tx.announce()
    return row


def _after_final_state(engine: Engine, tx: Tx, row: Row) -> None:
    if row.subjects:
        subject_queues.leave(tx, row.id)
    kind = engine.kinds.get(row.kind)
    if kind is not None and kind.on_settle is not None:
        kind.on_settle(tx, row)


def conclude(
    engine: Engine,
    tx: Tx,
    row: Row,
    state: State,
    why: str | None = None,
    *,
    result: str = "null",
    event: str | None = None,
) -> Row:
    """Give a loaded row a final state without running it. Whoever was running it is fenced off."""
    if row.state == "running":
        gates(engine, tx).leave(row)
    row = replace(row, fence=row.fence + 1, result=result if state == "done" else None)
    final = transitions.settled(row, state, tx.now, None if state == "done" else why)
    return store(engine, tx, final, why or "", event=event)


def cancel(
    engine: Engine,
    tx: Tx,
    intent_id: int,
    why: str = "",
    *,
    children: bool = False,
    interrupt: bool = False,
    undo: bool = True,
) -> Row:
    """Cancel a row and those that it waits for; with `children`, all below it.

    A running one is only asked to stop. A settled one stays as it is.
    """
    row = row_of(engine, tx, intent_id)
    kind = engine.kinds.get(row.kind)
    if row.state == "uncertain":
        raise InvalidInput(f"{row.label} is uncertain; say what happened with `journal resolve`")
    is_protected = kind and kind.protected and row.started_at is not None
    if not row.is_settled and (row.ending is not None or is_protected):
        raise InvalidInput(f"{row.label} cannot be cancelled half-way; let recovery finish it")
    below = family.descendants(tx, row.id, submitted=children) if children or row.linked else []
    _cancel_all(engine, tx, below, f"with {row.label}", interrupt)
    return _cancel_one(engine, tx, row.id, why, interrupt) or row


def _cancel_all(engine: Engine, tx: Tx, rows: list[Row], why: str, interrupt: bool) -> None:
    # Youngest first: no map then lets another in, and no row's end has children left to cancel.
    for row in reversed(rows):
        _cancel_one(engine, tx, row.id, why, interrupt)


def _cancel_one(engine: Engine, tx: Tx, intent_id: int, why: str, interrupt: bool) -> Row | None:
    row = intents.load(tx, intent_id)
    if row is None or row.has_ended:
        return row
    if not row.cancel_requested or (interrupt and not row.interrupt):
        due = tx.now if row.state == "pending" else None
        row = replace(row, cancel_requested=True, interrupt=interrupt, next_attempt_at=due)
        store(engine, tx, row, why, event="cancel requested")
    return advance(engine, tx, row, None).row


def _cancel_unwanted_children(engine: Engine, tx: Tx, parent: Row) -> None:
    """No one will ask for their results. One that a crash interrupted is left to finish."""

    def is_unwanted(child: Row) -> bool:
        was_interrupted = child.state == "running" or child.in_doubt
        let_go = parent.state == "done" or child.abandoned or maps.member(tx, child.id)
        return not child.cancel_requested and bool(let_go or not was_interrupted)

    unwanted = family.descendants(tx, parent.id, only=is_unwanted)
    _cancel_all(engine, tx, unwanted, f"{parent.label} no longer waits for it", interrupt=False)


def _has_undo(engine: Engine, row: Row) -> bool:
    return row.kind in engine.kinds and engine.kinds[row.kind].undo is not None
