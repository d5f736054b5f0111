"""Gathering the evidence about a row, for the decision function."""

from typing import NamedTuple

from journal.engine.core import Engine
from journal.engine.flow.gates import gates, needed
from journal.engine.kind import Kind
from journal.model.decision import Decision, decide, wait
from journal.model.records import Liveness, Row
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.queries import subject_queues


class Decided(NamedTuple):
    """A row, and the decision about it. After `advance`, `proceed` means that it is claimed."""

    row: Row
    decision: Decision
    behind: int | None = None
    """The row ahead of it, if only that keeps it waiting."""
    moved: bool = False
    """`advance` changed its state."""

    @property
    def unhandled(self) -> bool:
        """This process has no code for it."""
        return self.decision.cause == "code"

    @property
    def is_stuck(self) -> bool:
        """Waiting will not help: it lacks code here, or names a limit that is not defined."""
        return self.decision.cause in ("code", "undefined")


def owner_evidence(engine: Engine, tx: Tx, row: Row) -> Liveness:
    if row.owner_id == engine.owner.id:
        return "alive" if engine.calls.is_executing(row.id, row.fence) else "exited"
    return engine.owner.liveness(tx, row.owner_id)


def assess(engine: Engine, tx: Tx, row: Row, *, asked: bool = False) -> Decided:
    """Gather the evidence about a row, and decide. `asked`: by a caller that waits for it."""
    if row.is_settled:
        return Decided(row, Decision("wait", f"it is already {row.state}"))
    if why := compatibility.beyond_us(row.needs_format):
        return Decided(row, wait("code", why))
    kind = engine.kinds.get(row.kind)
    behind = subject_queues.blocker(tx, row.id) if row.state == "pending" and row.subjects else None
    decision = decide(
        row,
        tx.now,
        owner=owner_evidence(engine, tx, row) if row.state == "running" else "unknown",
        behind=behind,
        can_probe=has_probe(engine, row),
        barred=_bar(engine, kind, row, asked),
        gate=None if kind is None else lambda: _gate(engine, tx, kind, row),
    )
    return Decided(row, decision, behind if decision.cause == "line" else None)


def _bar(engine: Engine, kind: Kind | None, row: Row, asked: bool) -> Decision | None:
    if row.machine not in (None, engine.machine) and engine.machine is not None:
        return wait("machine", f"only machine {row.machine!r} may run it")
    if row.attended and not asked:
        return wait("caller", "waiting for its caller to ask again")
    lack = _missing_code(kind, row) or engine.unfit.get(row.id)
    return None if lack is None else wait("code", lack)


def _missing_code(kind: Kind | None, row: Row) -> str | None:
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
    if kind.passive:
        return wait("receiver", "waiting for its receiver")
    why = kind.gate(tx, row) if kind.gate else None
    if why is not None:
        return wait("gate", why)
    if kind.is_built_in:
        return None
    names = needed(kind.limit, row.awaited_limit)
    return gates(engine, tx).held_back(row.kind, names, row.group_name)


def has_probe(engine: Engine, row: Row) -> bool:
    """Without the code, the row knows. One from format 0005 that was interrupted may have one."""
    if (kind := engine.kinds.get(row.kind)) is not None:
        return kind.probe is not None
    return row.crashes > 0 if row.has_probe is None else row.has_probe
