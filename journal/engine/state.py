"""A subject's state, from outside the handlers that use it."""

from typing import Any

from journal.engine.core import Engine
from journal.model import paths
from journal.model.errors import Refused
from journal.model.history import CallRecord
from journal.model.records import Row, plain
from journal.model.text import check_name
from journal.store.database import Tx
from journal.store.queries import chunks, state, subject_queues


def values(engine: Engine, subject: str) -> dict[str, Any]:
    check_name(subject, "subject")

    def read(tx: Tx) -> dict[str, str]:
        stored = state.of_subject(tx, engine.domain, subject)
        return {name: chunks.get(tx, text) for name, text in stored.items()}

    return {name: plain(text) for name, text in engine.read(read).items()}


def notes_for_fork(tx: Tx, original: Row, earlier: list[CallRecord]) -> list[CallRecord]:
    """Of the records before a fork's step, those that say which state the kept steps rest on."""
    notes = [each for each in earlier if each.sort == "note" and paths.state_name(each.name)]
    for note in notes:
        name, [subject] = paths.state_name(note.name), subject_queues.subjects_of(original)
        if state.version(tx, original.domain, subject, name) != int(note.result):
            raise Refused(
                f"{original.label} used the state {name!r} of {subject!r} before that step, and it "
                "has changed since; fork it from its start, which reads the state as it is now"
            )
    return notes
