"""A fork: a new intent that starts with what another had recorded before one of its steps."""

import difflib

from msgspec.structs import replace

from journal.engine import ledger
from journal.engine.core import Engine
from journal.engine.kind import BUILT_IN_PREFIXES, stand_in
from journal.engine.request import Request
from journal.model import redaction, replay
from journal.model.errors import InvalidInput
from journal.model.records import Row
from journal.model.replay import Entry
from journal.store.database import Tx
from journal.store.format import compatibility
from journal.store.queries import events, intents, steps, subject_queues

_ALL = 2**62


def fork(engine: Engine, tx: Tx, intent_id: int, from_step: str | None, key: str | None) -> Row:
    original = ledger.row_of(engine, tx, intent_id)
    if original.kind.startswith(BUILT_IN_PREFIXES) or original.attended:
        raise InvalidInput(f"{original.label} cannot be forked: only your own operations can")
    is_erased = original.payload == redaction.ERASED
    if why := "it was erased" if is_erased else compatibility.beyond_us(original.needs_format):
        raise InvalidInput(f"{original.label} cannot be forked: {why}")
    kept = [] if from_step is None else _before(tx, original, from_step)

    def attach(tx: Tx, row: Row) -> None:
        for entry in kept:
            steps.save(tx, row.id, entry)
        _copy_events(tx, original.id, row.id, {entry.name for entry in kept})
        intents.add_event(
            tx, row, "forked", f"from intent {original.id}, at {from_step or 'its start'}"
        )

    kind = stand_in(original.kind, original.version, original.max_attempts, original.at_most_once)
    request = Request(kind, original.payload, None, key, subject_queues.subjects_of(original))
    kind.limit, request.priority, request.group = (
        original.limit_name,
        original.priority,
        original.group_name,
    )
    request.attach, request.linked = attach, bool(kept)
    request.scheduled_for = original.scheduled_for
    return ledger.record(engine, tx, request).row


def _before(tx: Tx, original: Row, from_step: str) -> list[Entry]:
    """The records of the calls that began before a step, other than the steps around it."""
    entries = [
        each for each in steps.entries(tx, original.id) if not each.name.startswith(replay.UNDO)
    ]
    names = [entry.name for entry in entries]
    if from_step not in names:
        close = difflib.get_close_matches(from_step, names[:1000], cutoff=0.4) or names[:3]
        hint = f"it has {', '.join(map(repr, close))}" if close else "it has recorded none"
        raise InvalidInput(f"{original.label} has no step {from_step!r}; {hint}")
    position, around = names.index(from_step), set(replay.surrounding(from_step))
    inner = from_step + replay.SEPARATOR
    kept = [
        replace(entry, fence=min(entry.fence, 1))
        for entry in entries[:position]
        if entry.state != "retry" and entry.name not in around and not entry.name.startswith(inner)
    ]
    # In a fork of a fork, a child that was kept is placed by its id, as one's own children are.
    newest = entries[position].after_child
    kept = [each for each in kept if not _is_reference(each)]
    kept += [each for each in entries if _is_reference(each) and int(each.result) <= newest]
    taken, prefix = {entry.name for entry in kept}, f"intent:{original.id}/"
    for child in intents.keyed_children(tx, original.id):
        name = (child.key or "").removeprefix(prefix)
        if name != child.key and name not in taken and child.id <= newest:
            reference = Entry(name.lstrip("/"), "child", result=str(child.id), seq=1, fence=1)
            kept.append(replace(reference, finished_at=child.created_at))
    return kept


def _is_reference(entry: Entry) -> bool:
    return entry.sort == "child" and entry.state == "done"


def _copy_events(tx: Tx, source_id: int, fork_id: int, kept: set[str]) -> None:
    """Those of the steps that will not run again, and the handler's own among them."""
    found = [event for _, event in events.after(tx, source_id, 0, _ALL)] if kept else []
    while found and found[-1].scope not in kept:
        found.pop()
    events.append(tx, fork_id, (each for each in found if not each.scope or each.scope in kept))
