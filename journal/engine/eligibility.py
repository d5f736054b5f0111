"""Whether a row may run now: gathering the evidence that the pure `decide` needs."""

import msgspec

from journal.engine.attempt import Attempt
from journal.engine.core import Engine
from journal.engine.kind import BUILT_IN_PREFIXES, Kind
from journal.engine.limits import Limits, paused_kinds
from journal.model.decision import Decision, decide, wait
from journal.model.flow import Pause
from journal.model.records import Liveness, Row, State
from journal.model.transitions import UNDO_HELD
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.queries import subject_queues


class Decided(msgspec.Struct):
    """A row, and the decision about it."""

    row: Row
    decision: Decision
    attempt: Attempt | None = None
    """Set if the row has been claimed."""
    behind: int | None = None
    """The row ahead of it, if only that keeps it waiting."""
    moved: bool = False
    """Carrying out earlier decisions has changed its state."""

    @property
    def unhandled(self) -> bool:
        """This process has no code that can run it."""
        return self.decision.cause == "code"

    @property
    def is_stuck(self) -> bool:
        """Waiting will not help: it lacks code here, or names a limit that is not defined."""
        return self.decision.cause in ("code", "undefined")


def assess(engine: Engine, tx: Tx, row: Row, *, asked: bool = False) -> Decided:
    """Gather the evidence about a row, and decide. `asked`: by a caller that waits for it."""
    if row.settled_at is not None:
        return Decided(row, Decision("wait", f"it is already {row.state}"))
    if row.needs_format and (why := compatibility.beyond_us(row.needs_format)):
        return Decided(row, wait("code", why))
    if tx.keyring is not None and (why := tx.keyring.why_it_cannot_run(row)):
        return Decided(row, wait("code", why))
    kind, behind = engine.kinds.get(row.kind), None
    if kind is not None and (row.default_retry or kind.at_most_once > row.at_most_once):
        row = _with_rules_of(kind, row)
    if row.subjects and row.state == "pending":
        behind = subject_queues.blocker(tx, row.id)
    decision = decide(
        row,
        tx.now,
        owner=owner_evidence(engine, tx, row) if row.state == "running" else "unknown",
        behind=behind,
        can_probe=row.in_doubt and has_probe(engine, row),
        barred=(barred := _bar(engine, kind, row, asked)),
    )
    if decision.action == "proceed" and kind is not None:
        decision = _gate(engine, tx, kind, row) or decision
    elif barred and decision.action == "refuse" and has_undo(engine, row, "cancelled") is None:
        decision = wait("code", "only its code can tell whether its cancellation needs an undo")
    return Decided(row, decision, None, behind if decision.cause == "queue" else None)


def _with_rules_of(kind: Kind, row: Row) -> Row:
    """The handler's own rules hold, though the row was submitted by a process that lacks it."""
    return msgspec.structs.replace(
        row,
        at_most_once=row.at_most_once or kind.at_most_once,
        max_attempts=kind.retry.attempts if row.default_retry else row.max_attempts,
        default_retry=False,
    )


def _bar(engine: Engine, kind: Kind | None, row: Row, asked: bool) -> Decision | None:
    """Why this process may not run the row, whatever its state."""
    if row.machine is not None and engine.machine not in (None, row.machine):
        return wait("machine", f"only machine {row.machine!r} may run it")
    if not asked and (row.attended or (kind and kind.attended and row.ending is None)):
        return wait("caller", "waiting for its caller to ask again")
    is_usual = kind is not None and row.version == kind.version and row.ending is None
    lack = None if is_usual else missing_code(kind, row)
    if lack is None and row.error is not None:  # Until an operator's retry clears the error.
        lack = engine.owner.held.get((row.id, row.ending))
        lack = None if lack and UNDO_HELD in lack and UNDO_HELD not in row.error else lack
    return None if lack is None else wait("code", lack)


def missing_code(kind: Kind | None, row: Row) -> str | None:
    """What a process with this handler lacks to run the row."""
    if kind is None:
        return "no handler for this kind is registered here"
    if row.version > kind.version:
        return f"its payload has version {row.version}, and the handler here is {kind.version}"
    if row.version < kind.version and kind.upgrade is None:
        return f"its payload has version {row.version}; add an upgrade to version {kind.version}"
    if row.ending is not None and kind.undo is None:
        return "it was being undone, and no undo is registered here"
    return None


def _gate(engine: Engine, tx: Tx, kind: Kind, row: Row) -> Decision | None:
    """What holds back a row that is due: its kind's own conditions, a pause, or a limit."""
    if kind.passive:
        return wait("receiver", "waiting for its receiver")
    if kind.gate and (why := kind.gate(tx, row)) is not None:
        return wait("gate", why)
    if kind.is_built_in:
        return None
    may_be_paused = tx.memo.get(Pause, True) and paused_kinds(engine, tx)
    if kind.limit or row.awaited_limit or may_be_paused:
        limits = Limits(engine, tx)
        if (paused := limits.pause(row.kind)) is not None:
            return paused
        held = limits.obstacle(limits.to_claim(row, kind.limit), reserves=True)
        return held and held.decision
    return None


def owner_evidence(engine: Engine, tx: Tx, row: Row) -> Liveness:
    if row.owner_id == engine.owner.id:
        return "alive" if engine.owner.is_executing(row.id, row.fence) else "exited"
    return engine.owner.liveness(tx, row.owner_id)


def has_probe(engine: Engine, row: Row) -> bool:
    """Without the code, the row knows. One from format 0005 that was interrupted may have one."""
    if (kind := engine.kinds.get(row.kind)) is not None:
        return kind.probe is not None
    return row.crashes > 0 if row.has_probe is None else row.has_probe


def has_undo(engine: Engine, row: Row, ending: State) -> bool | None:
    """Whether an undo must run before the row ends so. None if neither code nor row can tell."""
    if row.started_at is None:
        return False
    if ending == "cancelled" and (row.skip_undo or row.kind.startswith(BUILT_IN_PREFIXES)):
        return False
    kind = engine.kinds.get(row.kind)
    return row.has_undo if kind is None else kind.undo is not None
