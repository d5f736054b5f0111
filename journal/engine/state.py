"""A subject's state, from outside the handlers that use it."""

import json
from collections.abc import Container, Iterable, Mapping
from typing import Any

from journal.engine.core import Engine
from journal.model import paths
from journal.model.errors import Refused
from journal.model.history import CallRecord
from journal.model.records import Row, plain
from journal.model.text import check_name
from journal.model.transitions import Outcome
from journal.store.database import Tx
from journal.store.queries import chunks, families, intents, state, steps, subject_queues


def values(engine: Engine, subject: str) -> dict[str, Any]:
    check_name(subject, "subject")

    def read(tx: Tx) -> dict[str, str]:
        stored = state.of_subject(tx, engine.domain, subject)
        return {name: chunks.get(tx, text) for name, text in stored.items()}

    return {name: plain(text) for name, text in engine.read(read).items()}


def notes_for_fork(tx: Tx, original: Row, earlier: list[CallRecord]) -> list[CallRecord]:
    """Of the records before a fork's step, those that say which state the kept steps rest on."""
    notes = _notes(earlier)
    _require_unchanged(tx, original, notes)
    return notes


def notes_for_children(tx: Tx, original: Row, children: Iterable[int]) -> list[CallRecord]:
    """What a kept child has returned may rest on the state too, if it ran on the same subject."""
    if not original.subjects:
        return []
    below = {each for child in children for each in families.tree(tx, child)}
    versions = _require_unchanged(tx, original, _notes_of(tx, original, below), below)
    return [CallRecord(paths.KEPT_STATE, "note", result=json.dumps(versions))] if versions else []


def conflict_of_fork(tx: Tx, fork: Row, records: Mapping[str, CallRecord]) -> Outcome | None:
    """A value that its kept children rest on may have changed while the fork was queued."""
    if (note := records.get(paths.KEPT_STATE)) is None:
        return None
    [subject] = subject_queues.subjects_of(fork)
    for name, version in json.loads(note.result).items():
        if state.version(tx, fork.domain, subject, name) != version:
            # A child of its own has begun after this check, and may have made the change.
            own = _notes_of(tx, fork, families.tree(tx, fork.id).keys() - {fork.id})
            if all(each.name != paths.state_note(name) for each in own):
                return conflict(name, subject)
    return None


def conflict(name: str, subject: str) -> Outcome:
    why = f"the state {name!r} of {subject!r} has changed since this intent first used it"
    return Outcome("failed", f"{why}, so it cannot go on; submit a new intent")


def _notes_of(tx: Tx, turn: Row, ids: Iterable[int]) -> list[CallRecord]:
    """Of those of these intents that ran inside a turn, on its subject."""
    rows = intents.load_all(tx, sorted(ids))
    inside = (row for row in rows if row.awaited and row.subjects == turn.subjects)
    return [note for row in inside for note in _notes(steps.records(tx, row.id))]


def _notes(records: list[CallRecord]) -> list[CallRecord]:
    return [each for each in records if each.sort == "note" and paths.state_name(each.name)]


def _require_unchanged(
    tx: Tx, original: Row, notes: list[CallRecord], kept_writers: Container[int] = ()
) -> dict[str, int]:
    """Returns each value's version, by its name."""
    versions = {}
    for note in notes:
        name, [subject] = paths.state_name(note.name), subject_queues.subjects_of(original)
        version = versions[name] = state.version(tx, original.domain, subject, name)
        if version != int(note.result) and version not in kept_writers:
            raise Refused(
                f"{original.label} used the state {name!r} of {subject!r} before that step, and it "
                "has changed since; fork it from its start, which reads the state as it is now"
            )
    return versions
