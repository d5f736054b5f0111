"""Changes to one loaded row that may reach others: end its attempt, give it up, cancel it.

`model/transitions.py` says what becomes of the row. This module stores that, along with the row's
history and what follows for its permits, its subjects and its relatives.
"""

import operator
from collections.abc import Sequence

from msgspec.structs import replace

from journal.engine import awaited, family
from journal.engine.attempt import DROPPED
from journal.engine.core import Engine
from journal.engine.eligibility import Decided, assess, has_probe, has_undo
from journal.engine.limits import Limits
from journal.model import transitions
from journal.model.decision import is_due
from journal.model.errors import InvalidInput, Refused
from journal.model.records import Row, State
from journal.model.retry import RetryPolicy
from journal.model.tracebacks import Trace
from journal.model.transitions import Outcome
from journal.store.database import WORK, Tx
from journal.store.queries import (
    failures,
    intents,
    maps,
    progress,
    relatives,
    steps,
    subject_queues,
    usage,
)

_EVENTS = {
    "error": "attempt failed",
    "crashed": "taken over",
    "stopped": "stopped",
    "absent": "probed",
}
_FAULTS = ("error", "failed", "uncertain", "unproven", "crashed")
SHARES_STEPS = "shares steps"
"""The event of a fork that has kept steps which an undo would take back, and of its original."""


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


def admit_if_due(tx: Tx, row: Row) -> None:
    """A delayed row joins its subjects' queues when it falls due."""
    if row.subjects and row.state == "pending" and is_due(row, tx.now):
        subject_queues.admit_delayed(tx, row)


def advance(engine: Engine, tx: Tx, row: Row, *, asked: bool = False) -> Decided:
    """Carry out the decisions about a loaded row, until it must wait or may run."""
    state = row.state
    while True:
        admit_if_due(tx, row)
        decided = assess(engine, tx, row, asked=asked)
        row, (action, reason) = decided.row, decided.decision[:2]
        if action in ("wait", "proceed"):
            decided.moved = row.state != state
            return decided
        if action == "take over":
            row = take_over(engine, tx, row, reason)
        elif action == "mark uncertain":
            ask_again = row.ending is None and row.at_most_once and not has_probe(engine, row)
            row = save(engine, tx, transitions.uncertain(row, reason, ask_again=ask_again), reason)
        else:
            ending = decided.decision.state
            undoes = bool(has_undo(engine, row, ending))
            row = transitions.given_up(row, ending, reason, tx.now, has_undo=undoes)
            row = save(engine, tx, row, reason, event="undoing" if row.ending else None)


def take_over(engine: Engine, tx: Tx, row: Row, reason: str = "") -> Row:
    """End the attempt of a loaded row whose owner is proven gone, or has dropped it."""
    owner, wake = engine.owner, False
    progress.set_in_flight(tx, row, {})
    if row.owner_id == owner.id:
        attempt = owner.attempts.get((row.id, row.fence))
        outcome, wake = (attempt.outcome, attempt.was_cut_short) if attempt else (DROPPED, False)
        if attempt is not None and attempt.meter is not None:
            usage.store(tx, row, attempt.meter)
    elif (evicted_at := owner.evicted_at(tx, row.owner_id)) is None:
        outcome = Outcome("crashed", f"interrupted: {reason or f'owner {row.owner_id} is gone'}")
    elif row.timeout_at is not None and row.timeout_at <= evicted_at:
        why = "TimeoutError: its attempt was overdue, so its worker was ended"
        outcome = Outcome("error", why, timed_out=True)
    else:
        outcome = Outcome("stopped", "its worker was ended, for another intent that was overdue")
    return end_attempt(engine, tx, row, outcome, wake=wake)


def leave_attempt(engine: Engine, tx: Tx, row: Row, outcome: Outcome) -> None:
    """Write an attempt's last records, and release its permits."""
    steps.save(tx, [(row, record) for record in outcome.records])
    if outcome.progress is not None:
        outcome.progress.write(tx, is_last=True)
    if outcome.verdict != "done" or row.limit_name or row.awaited_limit:
        Limits(engine, tx).release_all(row)
        if outcome.verdict != "unstarted":
            Limits(engine, tx).park(row, transitions.awaited_units(outcome.blocked))


def end_attempt(engine: Engine, tx: Tx, row: Row, outcome: Outcome, *, wake: bool = False) -> Row:
    """Store what `outcome` makes of a running row. With `wake` it is not parked, but due."""
    if outcome.state is not None and (conflict := outcome.state.commit(tx)):
        outcome = replace(conflict, records=outcome.records)
    kind, verdict = engine.kinds.get(row.kind), outcome.verdict
    leave_attempt(engine, tx, row, outcome)
    if outcome.announces_deferral:
        Limits(engine, tx).defer(row, outcome.value, outcome.text)
    if verdict in _FAULTS and not row.attended:
        error_type = "crash" if verdict == "crashed" else verdict
        failures.add(tx, row, outcome.trace or Trace(outcome.text, error_type))
    if row.linked:
        family.stop_waiting(engine, tx, row)
    if outcome.timed_out:
        family.abandon(tx, family.descendants(tx, row.id))
        if verdict == "deferred" and not row.subjects and family.can_stop(row):
            row = transitions.abandoned(row, tx.now)  # The timeout was its parent's.
    undoes = bool(has_undo(engine, row, "cancelled" if verdict == "cancelled" else "failed"))
    retry = kind.retry if kind else RetryPolicy()
    changed = transitions.after(row, outcome, tx.now, retry, has_undo=undoes)
    if outcome.blocked and not changed.abandoned:
        topics = sorted({each.topic for each in outcome.blocked if each.topic})
        if wake or not family.park(engine, tx, changed, topics):
            changed = transitions.revived(changed, tx.now)
    detail = "" if verdict == "done" else outcome.text
    changed = save(engine, tx, changed, detail, event=_event(row, changed, outcome), shown=row)
    if verdict == "uncertain" and (other_id := awaited.stopped_at(tx, changed)) is not None:
        other = intents.load(tx, other_id)
        if other is not None and other.state != "uncertain":  # Resolved as the handler unwound.
            changed = _resume(engine, tx, changed, other, awaited.Maps())
    if changed.state == "pending" and kind and kind.on_release:
        kind.on_release(tx, changed)
    return changed


def _event(before: Row, after: Row, outcome: Outcome) -> str | None:
    if before.ending is not None and outcome.verdict in ("done", "error"):
        return "undone" if outcome.verdict == "done" else "undo failed"
    if before.ending is None and after.ending is not None:
        return "undoing"
    if outcome.verdict in ("unreadable", "diverged") and after.error != before.error:
        return outcome.verdict
    return _EVENTS.get(outcome.verdict)


def save(
    engine: Engine,
    tx: Tx,
    row: Row,
    detail: str,
    *,
    event: str | None = None,
    shown: Row | None = None,
) -> Row:
    """Save a changed row, with its history. Success and plain waiting leave none by default."""
    if event == "undoing" and (shared := relatives.events(tx, row.id, SHARES_STEPS)):
        intents.add_event(tx, shown or row, event, detail)
        detail = (
            f"it is {row.ending} ({row.error}), and its undo would also take back the steps that "
            f"it shares {shared[0][1]}; resolve it as retry to run the undo, or as failed not to"
        )
        row, event = transitions.uncertain(row, detail, ask_again=False), None
    intents.save(tx, row)
    if event == "probed":
        resume_waiters(engine, tx, row)
    if event is not None or row.state not in ("done", "pending", "running"):
        intents.add_event(tx, shown or row, event or row.state, detail)
    if row.has_ended:
        after_end(engine, tx, [row])
        if row.state in ("failed", "uncertain"):
            engine.record_failure_hooks(engine, tx, row)
        return row
    if event == "undoing" and row.linked:
        family.stop_waiting(engine, tx, row)
        _cancel_unwanted_children(engine, tx, row)
    tx.topics.append(row.id)
    if row.state == "pending":
        tx.announce()
    return row


def resume_waiters(engine: Engine, tx: Tx, row: Row) -> None:
    """A row is no longer uncertain, so neither are those that stopped at it."""
    known_maps, held = awaited.Maps(), set[int]()
    for each in reversed([row, *awaited.held_up_by(tx, row)]):
        due = row if each is row else _resume(engine, tx, each, row, known_maps)
        if due.state == "pending" and due.awaited and due.parent_id in held:
            family.abandon(tx, [due])  # It must not run before its parent has its turn in a map.
        if due.next_attempt_at is None or due.parent_id in held:
            held.add(due.id)


def _resume(engine: Engine, tx: Tx, row: Row, resolved: Row, known_maps: awaited.Maps) -> Row:
    due = known_maps.rejoin(tx, replace(transitions.restarted(row, tx.now), error=None))
    why = f"{resolved.label} is no longer uncertain"
    return save(engine, tx, due, why, event="resumed", shown=row)


_is_linked = operator.attrgetter("linked")


def after_end(engine: Engine, tx: Tx, rows: Sequence[Row]) -> None:
    """What follows for others when rows have settled, or have become uncertain."""
    if linked := list(filter(_is_linked, rows)):
        parents = intents.with_children(tx, [row.id for row in linked])
        for row in linked:
            if row.id in parents and row.state != "uncertain":
                _cancel_unwanted_children(engine, tx, row)
        family.tell_of_ends(engine, tx, linked)
    for row in rows:
        tx.topics.append(row.id)
        if row.state == "uncertain":
            continue
        if row.subjects:
            subject_queues.leave(tx, row.id)
            tx.topics.append(WORK)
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
        Limits(engine, tx).release_all(row)
    row = replace(row, fence=row.fence + 1, result=result if state == "done" else None)
    final = transitions.settled(row, state, tx.now, None if state == "done" else why)
    return save(engine, tx, final, why or "", event=event)


def reject_message(engine: Engine, tx: Tx, receiver: Row, message_id: int, why: str) -> None:
    """A message that a `receive` has just taken is not of its type, so that goes on waiting."""
    if (message := intents.load(tx, message_id)) is not None:
        conclude(engine, tx, message, "rejected", f"it does not fit {receiver.label}: {why}")
    intents.add_event(tx, receiver, "message rejected", f"intent {message_id} does not fit: {why}")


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

    A running one is only asked to stop. One that has settled, or whose cancellation is already
    being undone, stays as it is.
    """
    row = row_of(engine, tx, intent_id)
    require_cancellable(engine, row)
    below = cancelled_with(tx, row, children=children)
    _cancel_all(engine, tx, below, f"with {row.label}", interrupt, undo)
    return _cancel_one(engine, tx, row.id, why, interrupt, undo) or row


def require_cancellable(engine: Engine, row: Row) -> None:
    if row.state == "uncertain":
        raise needs_resolving(row)
    kind = engine.kinds.get(row.kind)
    is_protected = kind and kind.protected and row.started_at is not None
    if not row.is_settled and (row.ending in ("failed", "rejected") or is_protected):
        raise Refused(f"{row.label} cannot be cancelled half-way; let recovery finish it")


def needs_resolving(row: Row) -> Refused:
    why = f"{row.label} is uncertain; find out what happened, and resolve it"
    return Refused(why, "resolve", row.id)


def cancelled_with(tx: Tx, row: Row, *, children: bool) -> list[Row]:
    return family.descendants(tx, row.id, submitted=children) if children or row.linked else []


def _cancel_all(
    engine: Engine, tx: Tx, rows: list[Row], why: str, interrupt: bool, undo: bool
) -> None:
    # Youngest first: no map then lets another in, and no row's end has children left to cancel.
    for row in reversed(rows):
        _cancel_one(engine, tx, row.id, why, interrupt, undo)


def _cancel_one(
    engine: Engine, tx: Tx, intent_id: int, why: str, interrupt: bool, undo: bool
) -> Row | None:
    row = intents.load(tx, intent_id)
    if row is None or row.has_ended or row.ending is not None:
        return row
    asked = replace(
        row,
        cancel_requested=True,
        interrupt=row.interrupt or interrupt,
        skip_undo=row.skip_undo or not undo,
    )
    if asked != row:
        row = replace(asked, next_attempt_at=tx.now if row.state == "pending" else None)
        save(engine, tx, row, why, event="cancel requested")
    return advance(engine, tx, row).row


def unwanted_children(tx: Tx, parent: Row) -> list[Row]:
    """No one will ask for their results. One that a crash interrupted is left to finish."""

    def is_unwanted(child: Row) -> bool:
        was_interrupted = child.state == "running" or child.in_doubt
        let_go = parent.state == "done" or child.abandoned or maps.member(tx, child.id)
        return not child.cancel_requested and bool(let_go or not was_interrupted)

    return family.descendants(tx, parent.id, only=is_unwanted)


def _cancel_unwanted_children(engine: Engine, tx: Tx, parent: Row) -> None:
    unwanted, why = unwanted_children(tx, parent), f"{parent.label} no longer waits for it"
    _cancel_all(engine, tx, unwanted, why, interrupt=False, undo=not parent.skip_undo)
