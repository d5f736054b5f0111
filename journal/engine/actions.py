"""What an operator's retry, cancellation or resolution means for an intent and its relatives.

Each action has three parts. `check` refuses what is unsafe or would change nothing, and `reach`
names the other rows that would change. Both only read, so a preview, one intent and a million
follow the same rules, and a refusal leaves nothing to roll back. `apply` then writes.
"""

import abc
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from msgspec.structs import replace

from journal.engine import awaited, moves
from journal.engine.core import Engine
from journal.engine.eligibility import assess, owner_evidence
from journal.engine.kind import BUILT_IN_PREFIXES
from journal.model import transitions
from journal.model.codec import Codec
from journal.model.errors import InvalidInput, Refused
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.model.redaction import ERASED
from journal.model.retry import RetryPolicy
from journal.model.text import MAX_ERROR_CHARS
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.operator import inspection, retention, retrying
from journal.store.queries import intents, maps, owners, relatives, steps, subject_queues, waits

Resolution = Literal["done", "retry", "failed"]

_STEP_RESOLVED = "operator resolve: step"


class Action(abc.ABC):
    name: ClassVar[str]

    def check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if why := compatibility.beyond_us(row.needs_format):
            raise Refused(f"{row.label} cannot be changed here: {why}")
        if _is_orphan(engine, tx, row):
            row = taken_over(engine, tx, row)
        elif row.state == "running":
            self._check_running(tx, row)
        self._check(engine, tx, row)

    def reach(self, engine: Engine, tx: Tx, row: Row) -> list[Row]:
        """The other rows that would change with one that has passed `check`. It may refuse too."""
        return []

    def apply(self, engine: Engine, tx: Tx, row: Row, reason: str, reach: Sequence[Row]) -> Row:
        """Change a locked row that has passed `check` and `reach` in this transaction."""
        if _is_orphan(engine, tx, row):
            row = moves.take_over(engine, tx, row)
        return self._apply(engine, tx, row, reason)

    def _check_running(self, tx: Tx, row: Row) -> None:
        raise Refused(f"{row.label} is held by {_holder(tx, row)}; wait, or stop that process")

    @abc.abstractmethod
    def _check(self, engine: Engine, tx: Tx, row: Row) -> None: ...

    @abc.abstractmethod
    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row: ...


@dataclass
class Retry(Action):
    """Make a row due, and reopen the descendants that its replay will wait for.

    Those do not start until the replay asks for them, so whatever limits them does so again.
    """

    name = "retry"
    children: bool = True
    chosen: Collection[int] = ()
    """Rows that the operator has asked to retry in their own right."""
    _maps: awaited.Maps = field(default_factory=awaited.Maps)

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        _require_certainty(row)
        if row.is_settled:
            _require_reopenable(tx, row)
            _require_nothing_newer(tx, row)
        elif not retrying.is_held(tx, row):
            _require_a_wait_to_end(tx, row)

    def reach(self, engine: Engine, tx: Tx, row: Row) -> list[Row]:
        found = [row]
        for parent in found:  # It grows meanwhile.
            if parent.linked and self.children:
                found += self._children(engine, tx, row, parent)
        return found[1:]

    def _children(self, engine: Engine, tx: Tx, root: Row, parent: Row) -> list[Row]:
        reopened, moments = [], None
        for child, is_cause in awaited.unsuccessful(tx, parent):
            is_own = child.parent_id == parent.id and child.awaited
            went_along = False
            if is_own and (child.cancel_requested or child.state == "cancelled"):
                # A child is cancelled in the transaction that cancels or ends its parent.
                moments = moments or {round(parent.settled_at or 0, 3), *_cancellations(tx, parent)}
                went_along = max(_cancellations(tx, child), default=-1) in moments
            if not (went_along and child.state != "uncertain") and not (
                is_cause and child.has_ended
            ):
                continue
            try:
                if not child.has_ended:
                    raise Refused(
                        f"{child.label} is still being cancelled; wait until it has ended"
                    )
                Retry._check(self, engine, tx, child)
                if why := compatibility.beyond_us(child.needs_format):
                    raise Refused(f"{child.label} cannot be changed here: {why}")
                if not is_own or child.id not in self.chosen:
                    _require_no_decision(tx, child, is_own, went_along)
            except Refused as refusal:
                raise Refused(
                    f"{root.label} would stop at the same place again: {refusal}",
                    refusal.instead,
                    refusal.instead_id,
                ) from None
            reopened.append(child)
        return reopened

    def apply(self, engine: Engine, tx: Tx, row: Row, reason: str, reach: Sequence[Row]) -> Row:
        due = super().apply(engine, tx, row, reason, reach)
        paced = set() if due.next_attempt_at is None else {row.id}
        for child in reach:
            delay = self._delay(child) if child.parent_id in paced else 0.0
            why = f"with {row.label}: {reason}"
            again = self._make_due(engine, tx, child, why, delay, on_demand=not delay)
            if delay and again.next_attempt_at is not None:
                paced.add(child.id)
        return due

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        return self._make_due(engine, tx, row, reason, self._delay(row))

    def _delay(self, row: Row) -> float:
        return 0.0

    def _make_due(
        self, engine: Engine, tx: Tx, row: Row, why: str, delay: float, *, on_demand: bool = False
    ) -> Row:
        due = row
        if row.is_settled:
            if row.subjects:
                subject_queues.join(tx, row, within=intents.with_waiting_ancestors(tx, row.id)[1:])
            due = replace(row, cancel_requested=False, interrupt=False)
        elif row.waiting_on is not None and row.backoff_s:
            _end_step_backoffs(tx, row)
        due = transitions.restarted(due, tx.now, delay)
        if retrying.is_held(tx, row):
            due.error = _error_after_release(row)
        if on_demand and not row.subjects:  # A subject's queue must not wait for a caller.
            due = transitions.abandoned(due, tx.now)
        if row.is_settled:
            due = self._maps.rejoin(tx, due)
        return moves.save(engine, tx, due, why, event="operator retry", shown=row)


def _error_after_release(row: Row) -> str | None:
    """Clearing a held row's error tells its process to try again. An undo keeps why it began."""
    return row.ending and (row.error or "").partition(transitions.UNDO_HELD)[0]


def _cancellations(tx: Tx, row: Row) -> list[float]:
    return [at for at, _ in relatives.events(tx, row.id, "cancel requested")]


def _end_step_backoffs(tx: Tx, row: Row) -> None:
    waiting = (e for e in steps.records(tx, row.id) if e.state == "retry" and e.result != "null")
    steps.save(tx, [(row, replace(each, result="null", tries=0)) for each in waiting])


def _require_a_wait_to_end(tx: Tx, row: Row) -> None:
    """A retry ends a backoff, a delay or a deferral. Other waits would only begin again."""
    if row.linked and (member := maps.member(tx, row.id)) and member.held:
        raise Refused(f"{row.label} waits for {row.waiting_on}, and starts by itself")
    if row.abandoned or row.backoff_s or (row.deadline_at or tx.now + 1) <= tx.now:
        return
    is_due = row.woken or (row.next_attempt_at or tx.now + 1) <= tx.now
    if is_due and not row.awaited_limit:
        is_fresh = row.error is None or inspection.has_event(tx, row.id, "operator retry")
        if is_fresh and not (row.attempt or row.undo_attempt or row.crashes):
            raise Refused(f"{row.label} is due already, and has all its attempts")
    elif row.waiting_on is not None and not row.waiting_on.startswith(transitions.DEFERRAL):
        if row.next_attempt_at is None and not waits.topics(tx, row.id):
            return  # Nothing else could wake it.
        why = f"{row.label} waits for {row.waiting_on}, and would do so again after a retry"
        if row.waiting_for is not None:
            raise Refused(f"{why}; answer it, or cancel it", "answer", row.id)
        raise Refused(f"{why}; let it wait, or cancel it", "cancel", row.id)


def _require_no_decision(tx: Tx, child: Row, is_own: bool, went_along: bool) -> None:
    """Some intents are reopened only if a person names them."""
    if not is_own:
        why = f"is {child.state}, and is not its child"
    elif child.at_most_once and child.started_at is not None:
        why = "has started, and may run only once"
    elif child.state == "cancelled" and not went_along:
        why = "was cancelled on its own"
    elif inspection.has_event(tx, child.id, "operator resolve: failed"):
        why = "was given up, and may have happened"
    else:
        return
    raise Refused(f"{child.label} {why}; retry that one first", "retry", child.id)


def _require_reopenable(tx: Tx, row: Row) -> None:
    if row.state == "done":
        raise Refused(f"{row.label} is done; submit a new intent to do it again")
    if row.payload == ERASED:
        raise Refused(f"{row.label} was erased; submit a new intent")
    if row.kind.startswith(BUILT_IN_PREFIXES) and not row.kind.startswith("messages."):
        raise Refused(f"{row.label} was cleared away when it ended; make that call again")
    if inspection.has_event(tx, row.id, "undoing"):
        raise Refused(f"{row.label} was undone, and a retry would skip its steps; submit a new one")
    # An intent and one that it saw may go in different transactions of one pruning or erasure.
    if (lost := retention.first_lost(tx, row.id)) is not None:
        raise Refused(
            f"{row.label} used the outcome of intent {lost}, which has been pruned or erased; "
            "submit a new intent"
        )
    if any(intents.peek(tx, each) is None for each in json.loads(row.budgets or "[]")):
        raise Refused(
            f"{row.label} was under the budget of an intent that has been pruned; "
            "submit a new intent"
        )


def _require_nothing_newer(tx: Tx, row: Row) -> None:
    if not (subjects := subject_queues.subjects_of(row)):
        return
    if tx.writing:
        subject_queues.lock(tx, row.domain, subjects)
    ancestors = intents.with_waiting_ancestors(tx, row.id)[1:]
    for subject in subjects:
        for other in inspection.later_on_subject(tx, row, subject):
            if other not in ancestors and row.id not in intents.with_waiting_ancestors(tx, other):
                raise Refused(
                    f"{row.label} could overwrite intent {other}, which came after it on the "
                    f"subject {subject!r}; submit a new intent"
                )


@dataclass
class Cancel(Action):
    """`moves.cancel`, which programs call too, but refused where that would quietly do nothing."""

    name = "cancel"
    children: bool = False
    interrupt: bool = False
    undo: bool = True

    def check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if row.ending == "cancelled" and not row.has_ended:
            raise Refused(
                f"{row.label} was cancelled already, and its undo is under way; "
                "a worker or a recovery finishes that"
            )
        super().check(engine, tx, row)

    def _check_running(self, tx: Tx, row: Row) -> None:
        if not (self.children or self.interrupt):
            why = f"{row.label} is held by {_holder(tx, row)}; wait, or interrupt it"
            raise Refused(why, "interrupt", row.id)

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if not row.is_settled:
            _require_bookkeeping(engine, row)
            moves.require_cancellable(engine, row)
        elif not self.children:
            raise Refused(f"{row.label} is already {row.state}")

    def reach(self, engine: Engine, tx: Tx, row: Row) -> list[Row]:
        below = moves.cancelled_with(tx, row, children=self.children)
        rows = below if row.is_settled else [row, *below]
        if not rows:
            raise Refused(
                f"{row.label} is already {row.state}, and nothing below it can be stopped"
            )
        if any(self._changes(engine, tx, each) for each in rows):
            return below
        first = next((each for each in rows if each.state == "running"), rows[0])
        asked = f"{first.label} has been asked to stop already"
        if first.state != "running":
            raise Refused(f"{asked}; a worker or a recovery with its handler ends it")
        if first.interrupt:
            raise Refused(f"{asked}, and interrupted; a plain function cannot be stopped half-way")
        raise Refused(
            f"{asked}, and does so at its next durable call; to stop an async handler where it "
            "waits, interrupt it",
            "interrupt children" if self.children else "interrupt",
            row.id,
        )

    def _changes(self, engine: Engine, tx: Tx, row: Row) -> bool:
        if not row.cancel_requested or not (self.undo or row.skip_undo):
            return True
        if self.interrupt and row.state == "running" and not row.interrupt:
            return True
        return assess(engine, tx, row).decision.action not in ("wait", "proceed")

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        intents.add_event(tx, row, "operator cancel", reason)
        reach = {"children": self.children, "interrupt": self.interrupt}
        return moves.cancel(engine, tx, row.id, reason, undo=self.undo, **reach)


@dataclass
class Resolve(Action):
    """End a row's doubt. The rows that were uncertain only because of it go on."""

    name = "resolve"
    outcome: Resolution | None
    """None in a preview that must hold whichever is chosen."""
    result: Any = None
    may_skip_steps: bool = True
    """Whether it may be `done` when only a step was in doubt, so that its later steps never run."""
    _maps: awaited.Maps = field(default_factory=awaited.Maps)

    def __post_init__(self) -> None:
        if self.outcome not in ("done", "retry", "failed", None):
            raise InvalidInput(
                f"an intent is resolved as done, retry or failed, not {self.outcome!r}"
            )
        if self.result is not None and self.outcome != "done":
            raise InvalidInput("only an intent that is resolved as done has a result")

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if row.state != "uncertain":
            raise Refused(f"{row.label} is not uncertain, but {row.state}")
        if self.outcome in ("done", "failed"):
            _require_bookkeeping(engine, row)
        if self.outcome != "failed" and (other_id := awaited.stopped_at(tx, row)) is not None:
            stopped = f"{row.label} stopped half-way, at intent {other_id}"
            if (other := intents.peek(tx, other_id)) is not None and other.state == "uncertain":
                why = f"{stopped}, which is uncertain; resolve that one, and this one goes on"
                raise Refused(why, "resolve", other_id)
            if self.outcome == "done":
                raise Refused(f"{stopped}; resolve it as retry, and it goes on", "resolve", row.id)
        if self.outcome != "done":
            return
        if not self.may_skip_steps and awaited.steps_in_doubt(tx, row):
            raise Refused(
                f"{row.label} stopped half-way, at a step that may run only once. If that step "
                "happened, name it with --step, and the rest runs. To end the whole intent here, "
                "resolve it by its id, with --yes"
            )
        self._encoded(engine, row)

    def reach(self, engine: Engine, tx: Tx, row: Row) -> list[Row]:
        waiters = list(awaited.held_up_by(tx, row))
        if self.outcome == "retry" or not row.linked:
            return waiters
        ended = replace(row, state=self.outcome or "done")
        return [*waiters, *moves.unwanted_children(tx, ended)]

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        kind, event = engine.kinds.get(row.kind), f"operator resolve: {self.outcome}"
        if self.outcome == "retry":
            # What may not be left half done goes forward. Otherwise a stuck undo stays an undo.
            forward = kind is not None and kind.protected and row.ending == "failed"
            cleared = replace(
                row, in_doubt=False, cancel_requested=False, ending=None if forward else row.ending
            )
            due = self._maps.rejoin(tx, transitions.restarted(cleared, tx.now))
            resolved = moves.save(engine, tx, due, reason, event=event, shown=row)
        elif self.outcome == "failed":
            resolved = moves.conclude(engine, tx, row, "failed", reason, event=event)
        elif self.outcome == "done":
            known, text = replace(row, in_doubt=False), self._encoded(engine, row)
            resolved = moves.conclude(engine, tx, known, "done", reason, result=text, event=event)
        else:
            raise InvalidInput("say whether it is resolved as done, retry or failed")
        moves.resume_waiters(engine, tx, resolved)
        return resolved

    def _encoded(self, engine: Engine, row: Row) -> str:
        kind = engine.kinds.get(row.kind)
        return (kind.results if kind else Codec()).encode(self.result, "the result")[0]


@dataclass
class ResolveStep(Action):
    """Record that an `at_most_once` step happened. Once no other is in doubt, its row goes on."""

    name = "resolve"
    step: str
    result: Any = None

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        self._resolved(engine, tx, row)

    def _resolved(self, engine: Engine, tx: Tx, row: Row) -> CallRecord:
        records = awaited.steps_in_doubt(tx, row)
        if retrying.is_held(tx, row) and inspection.has_event(tx, row.id, _STEP_RESOLVED):
            # Only a replay knows the step's type. A result that it could not read may be corrected.
            stored = steps.records(tx, row.id)
            records = [
                each for each in stored if each.once and each.state == "done" and not each.ended
            ]
        for record in records:
            if record.name == self.step:
                text, _ = Codec(Any, engine.max_bytes).encode(self.result, "the result")
                return replace(record, state="done", result=text, error=None, tries=0)
        why = f"{row.label} has no step {self.step!r:.200} that is in doubt"
        raise Refused(f"{why}; `journal show` gives the paths of its steps")

    def reach(self, engine: Engine, tx: Tx, row: Row) -> list[Row]:
        return list(awaited.held_up_by(tx, row))

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        steps.save(tx, [(row, self._resolved(engine, tx, row))])
        why = f"{self.step}: {reason}"
        if awaited.steps_in_doubt(tx, row):
            doubt = "another step that may run only once was started, and may have happened"
            intents.add_event(tx, row, _STEP_RESOLVED, why)
            intents.save(tx, row := replace(row, error=doubt, fence=row.fence + 1))
            return row
        due = transitions.restarted(replace(row, in_doubt=False), tx.now)
        due.error = _error_after_release(row)
        due = awaited.Maps().rejoin(tx, due) if row.state == "uncertain" else due
        resolved = moves.save(engine, tx, due, why, event=_STEP_RESOLVED, shown=row)
        moves.resume_waiters(engine, tx, resolved)
        return resolved


def check_reason(reason: str) -> str:
    if not isinstance(reason, str):
        raise InvalidInput(f"a reason must be a string, not {reason!r:.80}")
    if len(reason) > MAX_ERROR_CHARS:
        raise InvalidInput(f"a reason may have {MAX_ERROR_CHARS:,} characters; shorten it")
    return reason


def taken_over(engine: Engine, tx: Tx, row: Row) -> Row:
    """A running row as it will be once its owner's death is noted."""
    kind = engine.kinds.get(row.kind)
    crash = transitions.Outcome("crashed", f"interrupted: owner {row.owner_id} is gone")
    return transitions.after(
        row, crash, tx.now, kind.retry if kind else RetryPolicy(), has_undo=False
    )


def _is_orphan(engine: Engine, tx: Tx, row: Row) -> bool:
    return row.state == "running" and owner_evidence(engine, tx, row) == "exited"


def _holder(tx: Tx, row: Row) -> str:
    owner = owners.load(tx, row.owner_id)
    return f"pid {owner.pid} on {owner.machine}" if owner else "its owner"


def _require_certainty(row: Row) -> None:
    if row.state == "uncertain":
        raise moves.needs_resolving(row)


def _require_bookkeeping(engine: Engine, row: Row) -> None:
    if row.kind.startswith(BUILT_IN_PREFIXES) and row.kind not in engine.kinds:
        raise Refused(f"ending {row.label} changes other records too; make its `Tasks` first")
