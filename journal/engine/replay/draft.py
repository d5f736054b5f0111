"""What a run has read of its subject's state, and how its changes commit.

A replay must see each value as the intent first found it. To record a copy would store a whole
conversation again for each turn. But intents on a subject run one at a time, so the stored value
cannot change under an open one. It is enough to note the value's version, and to refuse the few
ways round that queue:

- A nested intent on the same subject may not change a name that an ancestor has used.
- A fork may not keep steps that were built on a value which has changed since, in it or in a
  child that it keeps.
- Whatever else finds another version than it noted fails, and so does its commit.

Changes stay in memory, since a replay makes them again, and are written with `done`.
"""

import contextlib
from typing import NamedTuple

from journal.engine.replay import recent
from journal.engine.replay.execution import Execution
from journal.engine.runners import Runner
from journal.engine.state import conflict
from journal.model import paths
from journal.model.codec import Codec
from journal.model.errors import StorageError
from journal.model.transitions import Outcome
from journal.store.database import Tx
from journal.store.queries import intents, state, subject_queues


class Found(NamedTuple):
    version: int
    text: str | None
    used_by: int | None
    """An intent that this one runs inside of, on the same subject, and that has used the name."""


class Draft:
    """What one run of a handler has read of its subject's state, and what it has changed."""

    def __init__(self, execution: Execution) -> None:
        self._execution, self._row = execution, execution.row
        [self.subject] = subject_queues.subjects_of(execution.row)
        self._recent = recent.of(execution.owner)
        self.found: dict[str, Found] = {}
        self.codecs: dict[str, Codec] = {}
        self.changes: dict[str, str | None] = {}
        """None deletes."""
        self.ahead: dict[str, Found] = {}

    def read(self, tx: Tx, name: str) -> Found:
        row, used_by = self._row, None
        if row.awaited and row.subjects:
            above = intents.with_waiting_ancestors(tx, row.id)[1:]
            used_by = state.first_with_note(tx, above, row.subjects, paths.state_note(name))
        at_hand = self._recent.get(self.subject, name)
        version, text = state.get(tx, row.domain, self.subject, name, at_hand)
        self._recent.note(self.subject, name, text)
        return Found(version, text, used_by)

    def take_read_ahead(self, name: str) -> Found | None:
        """None once it has called another intent, which may have changed the value."""
        if (found := self.ahead.pop(name, None)) is None:
            return None
        records = list(self._execution.history.records.values())
        return None if any(each.sort in ("child", "map") for each in records) else found

    def commit(self, tx: Tx) -> Outcome | None:
        """Store the changes, along with `done`. Or return the outcome to have instead."""
        row, where = self._row, (self._row.domain, self.subject)
        state.lock(tx, *where)
        for name, found in self.found.items():
            if state.version(tx, *where, name) != found.version:
                return conflict(name, self.subject)
        for name, text in self.changes.items():
            if text is None:
                state.delete(tx, *where, name)
            else:
                state.put(tx, *where, name, text, row.id)
            self._recent.note(self.subject, name, text)
        return None


async def read_ahead(execution: Execution, runner: Runner) -> None:
    """`get` is not awaited, so an async handler starts with what its kind last read."""
    if len(subject_queues.subjects_of(execution.row)) == 1:
        draft, names = Draft(execution), execution.kind.state_read
        execution.state = draft
        with contextlib.suppress(StorageError):  # If it asks for that value, `get` will tell.
            draft.ahead = await runner.read(
                execution.owner.database, lambda tx: {name: draft.read(tx, name) for name in names}
            )
