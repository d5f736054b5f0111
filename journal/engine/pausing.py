"""Pausing a kind, for programs and operators alike."""

from journal.engine.actions import check_reason
from journal.engine.core import Engine
from journal.engine.kind import BUILT_IN_PREFIXES
from journal.model.errors import InvalidInput
from journal.model.text import check_name
from journal.store.database import Tx
from journal.store.operator import inspection
from journal.store.queries import pauses, workers


def pause(engine: Engine, kind: str, why: str) -> bool:
    """False if it was paused already."""
    _check_kind(kind)
    check_reason(why)
    return engine.write(
        lambda tx: pauses.pause(tx, engine.domain, _meant(engine, tx, kind), why), "a pause"
    )


def resume(engine: Engine, kind: str) -> bool:
    """False if it was not paused."""
    _check_kind(kind)

    def work(tx: Tx) -> bool:
        return any(pauses.resume(tx, engine.domain, each) for each in (kind, kind.strip()))

    return engine.write(work, "the end of a pause")


def kinds_in_use(engine: Engine, tx: Tx) -> set[str]:
    """Those of this process, of the workers and of the open intents."""
    of_rows = (group[0] for group in inspection.open_groups(tx, engine.domain))
    return {*engine.kinds, *workers.limits_named(tx, engine.domain), *of_rows}


def _meant(engine: Engine, tx: Tx, kind: str) -> str:
    """Space around a name is a slip, unless a kind really has it."""
    return kind if kind == kind.strip() or kind in kinds_in_use(engine, tx) else kind.strip()


def _check_kind(kind: str) -> None:
    if check_name(check_name(kind, "kind").strip(), "kind").startswith(BUILT_IN_PREFIXES):
        advice = "pause the kind that a schedule runs, or that calls it"
        raise InvalidInput(f"{kind!r} is the journal's own, and cannot be paused; {advice}")
