"""An operator's say over one intent. Each leaves its reason in the history."""

import abc
import contextlib
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from msgspec.structs import replace

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.decisions import taken_over
from journal.admin.privacy import Veil
from journal.engine import moves
from journal.engine.core import Engine
from journal.engine.eligibility import owner_evidence
from journal.engine.kind import BUILT_IN_PREFIXES
from journal.model.codec import Codec
from journal.model.errors import InvalidInput, JournalError
from journal.model.records import Record, Row
from journal.model.redaction import ERASED
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.operator import contents, inspection, retention, retrying
from journal.store.queries import intents, maps, owners, subject_queues

Resolution = Literal["done", "retry", "failed"]


class Refused(JournalError):
    """An operator's request would not be safe. Nothing was changed."""


def retry(journal: JournalLike, id: int, *, reason: str) -> Record:
    """Make an intent due now, with all its attempts again. A recovery or a worker runs it."""
    return _intervene(journal, id, Retry(), reason)


def cancel(
    journal: JournalLike,
    id: int,
    *,
    reason: str,
    children: bool = False,
    interrupt: bool = False,
    undo: bool = True,
) -> Record:
    """Cancel an intent and the children that it waits for; with `children`, all below it.

    One that a live process is running is refused, unless `children` or `interrupt` is given. It is
    then asked to stop, as by `Journal.cancel`: see the state that is returned.

    One that has started and has an undo stays pending until a worker or a recovery has run that.
    With `undo=False` it is cancelled as it stands, and can be retried later.
    """
    return _intervene(journal, id, Cancel(children, interrupt, undo), reason)


def open_below(journal: JournalLike, id: int) -> list[int]:
    """The ids of an intent's open descendants."""
    return access.look(journal, lambda tx: contents.open_below(tx, id))


def resolve(
    journal: JournalLike, id: int, outcome: Resolution, *, reason: str, result: Any = None
) -> Record:
    """Say what became of an uncertain intent.

    "done": it happened, with `result`. "retry": it did not, so run it. "failed": give it up.
    """
    return _intervene(journal, id, Resolve(outcome, result), reason)


def check_reason(reason: str | None) -> str:
    if not isinstance(reason, str) or not reason.strip():
        raise InvalidInput("give a reason; it is kept in the intent's history")
    return reason


def _intervene(journal: JournalLike, intent_id: int, change: "Change", reason: str) -> Record:
    check_reason(reason)
    engine = access.for_writing(journal)

    def work(tx: Tx) -> Record:
        row = access.row_of(engine, tx, intent_id)
        change.check(engine, tx, row)
        return Veil(engine, tx).record(change.apply(engine, tx, row, reason))

    return engine.write(work, "an operator's change")


class Change(abc.ABC):
    """Every refusal is in `check`, which only reads. So a preview, one intent and ten thousand
    all follow the same rules, and a refusal leaves nothing to roll back."""

    name: ClassVar[str]
    _instead_of_waiting: ClassVar[str] = "stop that process first"

    def check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if why := compatibility.beyond_us(row.needs_format):
            raise Refused(f"{row.label} cannot be changed here: {why}")
        if _is_orphan(engine, tx, row):
            row = taken_over(engine, tx, row)
        elif row.state == "running" and not self._reaches_running():
            owner = owners.load(tx, row.owner_id)
            who = f"pid {owner.pid} on {owner.machine}" if owner else "its owner"
            raise Refused(f"{row.label} is held by {who}; wait, or {self._instead_of_waiting}")
        self._check(engine, tx, row)

    def apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        """Change a locked row that has passed `check` in this transaction."""
        if _is_orphan(engine, tx, row):
            row = moves.take_over(engine, tx, row)
        return self._apply(engine, tx, row, reason)

    def _reaches_running(self) -> bool:
        return False

    @abc.abstractmethod
    def _check(self, engine: Engine, tx: Tx, row: Row) -> None: ...

    @abc.abstractmethod
    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row: ...


class Retry(Change):
    name = "retry"

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        _require_certainty(row)
        if row.is_settled:
            _require_reopenable(tx, row)
            _require_nothing_newer(tx, row)
        elif row.linked and (member := maps.member(tx, row.id)) and member.held:
            raise Refused(f"{row.label} waits for {row.waiting_on}, and starts by itself")

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        # Without them, its replay would find a cancelled child, and end as cancelled too.
        below = contents.cancelled_with(tx, row) if row.is_settled and row.linked else []
        delay = self._delay(row)
        due = _make_due(engine, tx, row, reason, delay)
        for child in filter(None, (intents.load(tx, each) for each in below)):
            with contextlib.suppress(Refused):
                Retry().check(engine, tx, child)
                _make_due(engine, tx, child, f"with {row.label}: {reason}", delay)
        return due

    def _delay(self, row: Row) -> float:
        return 0.0


def _make_due(engine: Engine, tx: Tx, row: Row, reason: str, delay: float) -> Row:
    if row.is_settled:
        if row.subjects:
            subject_queues.join(tx, row, within=intents.with_waiting_ancestors(tx, row.id)[1:])
        row = replace(row, cancel_requested=False, interrupt=False)
    due = _afresh(row, tx.now, delay)
    if retrying.is_held(tx, row):
        due.error = None  # That tells the process that set it aside to try it again.
    return moves.save(engine, tx, due, reason, event="operator retry", shown=row)


@dataclass
class Cancel(Change):
    name = "cancel"
    _instead_of_waiting = "ask it to stop with --interrupt"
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

    def _reaches_running(self) -> bool:
        return self.children or self.interrupt

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if row.is_settled and self.children and contents.open_below(tx, row.id):
            return
        if row.is_settled:
            raise Refused(f"{row.label} is already {row.state}")
        _require_bookkeeping(engine, row)
        _require_certainty(row)
        kind = engine.kinds.get(row.kind)
        if row.ending is not None or (kind and kind.protected and row.started_at is not None):
            raise Refused(f"{row.label} cannot be cancelled half-way; let recovery finish it")

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        intents.add_event(tx, row, "operator cancel", reason)
        reach = {"children": self.children, "interrupt": self.interrupt}
        return moves.cancel(engine, tx, row.id, reason, undo=self.undo, **reach)


@dataclass
class Resolve(Change):
    name = "resolve"
    outcome: Resolution
    result: Any

    def __post_init__(self) -> None:
        if self.outcome not in ("done", "retry", "failed"):
            raise InvalidInput(
                f"an intent is resolved as done, retry or failed, not {self.outcome!r}"
            )
        if self.result is not None and self.outcome != "done":
            raise InvalidInput("only an intent that is resolved as done has a result")

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        if row.state != "uncertain":
            raise Refused(f"{row.label} is not uncertain; `journal explain` says what it needs")
        if self.outcome != "retry":
            _require_bookkeeping(engine, row)
        if self.outcome == "done":
            self._encoded(engine, row)

    def _apply(self, engine: Engine, tx: Tx, row: Row, reason: str) -> Row:
        kind, event = engine.kinds.get(row.kind), f"operator resolve: {self.outcome}"
        if self.outcome == "retry":
            # What may not be left half done goes forward. Otherwise a stuck undo stays an undo.
            forward = kind is not None and kind.protected and row.ending == "failed"
            cleared = replace(
                row, in_doubt=False, cancel_requested=False, ending=None if forward else row.ending
            )
            due = _afresh(cleared, tx.now)
            return moves.save(engine, tx, due, reason, event=event, shown=row)
        if self.outcome == "failed":
            return moves.conclude(engine, tx, row, "failed", reason, event=event)
        known, text = replace(row, in_doubt=False), self._encoded(engine, row)
        return moves.conclude(engine, tx, known, "done", reason, result=text, event=event)

    def _encoded(self, engine: Engine, row: Row) -> str:
        kind = engine.kinds.get(row.kind)
        return (kind.results if kind else Codec()).encode(self.result, "the result")[0]


def _is_orphan(engine: Engine, tx: Tx, row: Row) -> bool:
    return row.state == "running" and owner_evidence(engine, tx, row) == "exited"


def _require_certainty(row: Row) -> None:
    if row.state == "uncertain":
        raise Refused(f"{row.label} is uncertain; say what happened with `journal resolve`")


def _require_bookkeeping(engine: Engine, row: Row) -> None:
    if row.kind.startswith(BUILT_IN_PREFIXES) and row.kind not in engine.kinds:
        raise Refused(f"ending {row.label} changes other records too; make its `Tasks` first")


def _afresh(row: Row, now: float, delay: float = 0.0) -> Row:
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
