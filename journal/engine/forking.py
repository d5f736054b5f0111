"""A fork: a new intent that starts with what another had recorded before one of its steps."""

import difflib

from msgspec.structs import replace

from journal.engine import lifecycle, moves
from journal.engine.core import Engine
from journal.engine.kind import BUILT_IN_PREFIXES, stand_in
from journal.engine.request import Request
from journal.model import paths, redaction
from journal.model.errors import InvalidInput
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.queries import events, intents, steps, subject_queues, waits

_ALL = 2**62


def fork(engine: Engine, tx: Tx, intent_id: int, from_step: str | None, key: str | None) -> Row:
    original = moves.row_of(engine, tx, intent_id)
    if original.kind.startswith(BUILT_IN_PREFIXES) or original.attended:
        raise InvalidInput(f"{original.label} cannot be forked: only your own operations can")
    is_erased = original.payload == redaction.ERASED
    if why := "it was erased" if is_erased else compatibility.beyond_us(original.needs_format):
        raise InvalidInput(f"{original.label} cannot be forked: {why}")
    kept = [] if from_step is None else _before(tx, original, from_step)

    def attach(tx: Tx, row: Row) -> None:
        steps.save(tx, [(row, record) for record in kept])
        for record in filter(_is_reference, kept):
            waits.note_seen(tx, row.id, int(record.result))
        _copy_events(tx, original.id, row.id, {record.name for record in kept})
        intents.add_event(
            tx, row, "forked", f"from intent {original.id}, at {from_step or 'its start'}"
        )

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
    # No attempt of the fork's own has a fence below 1.
    return [replace(each, fence=-abs(each.fence)) for each in kept]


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
