"""A fork: a new intent that starts with what another had recorded before one of its steps.

It keeps only outcomes that stand whatever becomes of the original. A call that was still waiting
for a child is made again, for a child of the fork's own. Where that would repeat an effect, or
where an undo has taken the kept steps back or yet may, the fork is refused.
"""

import difflib

from msgspec.structs import replace

from journal.engine import awaited, budgets, lifecycle, moves, state
from journal.engine.core import Engine
from journal.engine.eligibility import has_undo
from journal.engine.kind import BUILT_IN_PREFIXES, stand_in
from journal.engine.request import Request
from journal.model import paths, redaction
from journal.model.errors import InvalidInput, Refused
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.model.text import check_name, storable
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.queries import events, intents, relatives, steps, subject_queues, waits

_ALL = 2**62


def check_arguments(from_step: str | None, key: str | None) -> None:
    if key is not None:
        check_name(key, "key")
    if not isinstance(from_step, str | None):
        raise InvalidInput(f"from_step takes the name of a step, not {from_step!r:.80}")


def require_forkable(row: Row) -> None:
    if row.kind.startswith(BUILT_IN_PREFIXES) or row.attended:
        raise Refused(f"{row.label} cannot be forked: only your own operations can")
    is_erased = row.payload == redaction.ERASED
    if why := "it was erased" if is_erased else compatibility.beyond_us(row.needs_format):
        raise Refused(f"{row.label} cannot be forked: {why}")


def key_is_taken(holder: Row) -> Refused:
    return Refused(f"{holder.label} already has that key; give the fork another")


def fork(engine: Engine, tx: Tx, intent_id: int, from_step: str | None, key: str | None) -> Row:
    """Returns the new row, or the one that the same call has made before under this key."""
    require_forkable(original := moves.row_of(engine, tx, intent_id))
    origin = storable(f"from intent {original.id}, at {from_step or 'its start'}")
    if key is not None and (taken := intents.find(tx, original.domain, original.kind, key)):
        if origin not in (detail for _, detail in relatives.events(tx, taken.id, "forked")):
            raise key_is_taken(taken)
        return taken
    kept = [] if from_step is None else _before(tx, original, from_step)
    shares_steps = _could_be_undone(engine, tx, original, kept)

    def attach(tx: Tx, row: Row) -> None:
        steps.save(tx, [(row, record) for record in kept])
        for record in filter(_is_reference, kept):
            waits.note_seen(tx, row.id, int(record.result))
        _copy_events(tx, original.id, row.id, {record.name for record in kept})
        budgets.copy(tx, original, row)
        intents.add_event(tx, row, "forked", origin)
        intents.add_event(tx, original, "fork made", f"as intent {row.id}")
        for one, other in ((row, original), (original, row)) if shares_steps else ():
            intents.add_event(tx, one, moves.SHARES_STEPS, f"with intent {other.id}")

    is_once = bool(original.at_most_once)  # It is read as a number.
    kind = stand_in(original.kind, original.version, original.max_attempts, is_once)
    request = Request(
        engine, kind, original.payload, None, key, subject_queues.subjects_of(original)
    )
    kind.limit, request.priority, request.group = (
        original.limit_name,
        original.priority,
        original.group_name,
    )
    request.attach, request.linked = attach, bool(kept)
    request.scheduled_for = original.scheduled_for
    return lifecycle.insert(tx, [request])[0].row


def _before(tx: Tx, original: Row, from_step: str) -> list[CallRecord]:
    """The records of the calls that began before a step, other than the steps around it."""
    records = [
        each for each in steps.records(tx, original.id) if not each.name.startswith(paths.UNDO)
    ]
    position = next((n for n, each in enumerate(records) if each.name == from_step), None)
    if position is None:
        names = [each.name for each in records if each.sort != "child" and each.state != "begun"]
        close = difflib.get_close_matches(from_step, names[:1000], cutoff=0.4) or names[:3]
        hint = f"it has {', '.join(map(repr, close))}" if close else "it has recorded none"
        raise InvalidInput(f"{original.label} has no step {from_step!r}; {hint}")
    around, inner = set(paths.surrounding(from_step)), from_step + paths.SEPARATOR
    kept = [
        each
        for each in records[:position]
        if each.state != "retry" and each.name not in around and not each.name.startswith(inner)
    ]
    if records[position].began is None:
        kept = _with_old_children(tx, original, records, kept, records[position].after_child)
    else:
        by_name = {each.name: each for each in records}
        kept = [each for each in kept if _stands(tx, original, each, by_name)]
    prompts = {each.name + paths.PROMPT for each in kept if each.sort == "question"}
    kept += [each for each in records if each.name in prompts]
    children = [child for each in kept for child in awaited.children_of(each)]
    kept += state.notes_for_children(tx, original, children)
    kept += state.notes_for_fork(tx, original, records[:position]) if kept else []
    # No attempt of the fork's own has a fence below 1.
    return [replace(each, fence=-abs(each.fence)) for each in kept]


def _stands(tx: Tx, original: Row, record: CallRecord, records: dict[str, CallRecord]) -> bool:
    """False for a call that is made again: it has no outcome, or waits for unfinished children."""
    if record.state == "begun" and not record.interrupted:
        return False
    ids = awaited.children_of(record) if awaited.is_undecided(record, records) else []
    children = [each for each in intents.load_all(tx, ids) if each.awaited]
    if all(each.state == "done" for each in children):
        return True
    for child in children:
        has_own_key = child.key is not None and not child.key.startswith("intent:")
        if child.state in ("done", "uncertain") or (child.at_most_once and child.started_at):
            why = f"would run {child.label} a second time"
        elif has_own_key and not child.is_settled:
            why = f"would share {child.label}, which is cancelled if the original is"
        else:
            continue
        call = record.name.removesuffix(paths.CHILD)
        raise Refused(
            f"{original.label} has no outcome of its call {call!r} yet, and a fork {why}; "
            "let that call end first"
        )
    return False


def _could_be_undone(engine: Engine, tx: Tx, original: Row, kept: list[CallRecord]) -> bool:
    """Whether an undo of either intent would take back effects that both rely on.

    Such an undo waits for a person. That must not be the fate of an original that is still open.
    """
    if not any(each.sort in ("step", "child", "map") and each.state == "done" for each in kept):
        return False
    if original.ending is not None or relatives.events(tx, original.id, "undoing"):
        raise Refused(
            f"{original.label} was undone, and a fork would skip steps that were taken back; "
            "fork it from its start"
        )
    can_undo = has_undo(engine, original, "failed")
    if can_undo and not original.is_settled:
        raise Refused(
            f"{original.label} is open, and its undo may yet take back the steps that a fork "
            "would keep; let it end, or cancel it without its undo",
            "cancel",
            original.id,
        )
    return can_undo is not False


def _with_old_children(
    tx: Tx, original: Row, records: list[CallRecord], kept: list[CallRecord], newest: int
) -> list[CallRecord]:
    """Formats before 0010 kept no record of a child. Its id tells when it was called."""
    kept = [each for each in kept if not _is_reference(each)]
    kept += [each for each in records if _is_reference(each) and int(each.result) <= newest]
    taken, prefix = {each.name.removesuffix(paths.CHILD) for each in kept}, f"intent:{original.id}/"
    for child in intents.keyed_children(tx, original.id):
        name = (child.key or "").removeprefix(prefix)
        if name != child.key and name not in taken and child.id <= newest:
            reference = CallRecord(name.lstrip("/"), "child", "done", str(child.id), seq=1, fence=1)
            kept.append(replace(reference, began=None, finished_at=child.created_at))
    return kept


def _is_reference(record: CallRecord) -> bool:
    return record.sort == "child" and record.state == "done"


def _copy_events(tx: Tx, source_id: int, fork_id: int, kept: set[str]) -> None:
    """Those of the steps that will not run again, and the handler's own among them."""
    found = [event for _, event in events.after(tx, source_id, 0, _ALL)] if kept else []
    while found and found[-1].scope not in kept:
        found.pop()
    events.append(tx, fork_id, (each for each in found if not each.scope or each.scope in kept))
