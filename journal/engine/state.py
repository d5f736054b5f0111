"""A subject's state, from outside the handlers that use it."""

from collections.abc import Container, Iterable
from typing import Any

from journal.engine.core import Engine
from journal.model import paths
from journal.model.errors import Refused
from journal.model.history import CallRecord
from journal.model.records import Row, plain
from journal.model.text import check_name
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


def check_children_for_fork(tx: Tx, original: Row, children: Iterable[int]) -> None:
    """What a kept child has returned may rest on the state too, if it ran on the same subject."""
    if original.subjects:
        below = {each for child in children for each in families.tree(tx, child)}
        for row in intents.load_all(tx, sorted(below)):
            if row.awaited and row.subjects == original.subjects:
                _require_unchanged(tx, original, _notes(steps.records(tx, row.id)), below)


def _notes(records: list[CallRecord]) -> list[CallRecord]:
    return [each for each in records if each.sort == "note" and paths.state_name(each.name)]


def _require_unchanged(
    tx: Tx, original: Row, notes: list[CallRecord], kept_writers: Container[int] = ()
) -> None:
    for note in notes:
        name, [subject] = paths.state_name(note.name), subject_queues.subjects_of(original)
        version = state.version(tx, original.domain, subject, name)
        if version != int(note.result) and version not in kept_writers:
            raise Refused(
                f"{original.label} used the state {name!r} of {subject!r} before that step, and it "
                "has changed since; fork it from its start, which reads the state as it is now"
            )
