"""What `erase` does to the state of subjects.

A value goes with the intent that wrote it last. If that has been pruned, only a filter that names
the subject and nothing else reaches it. So erasing old turns leaves a live conversation alone.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.bulk import Bulk, Refusal
from journal.admin.filters import Filter
from journal.engine.core import Engine
from journal.engine.redactor import Redactor
from journal.model import paths
from journal.model.errors import Refused
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.operator import erasing
from journal.store.queries import state, subject_queues


class _Part(NamedTuple):
    """An intent's part in its subject's state."""

    subject: str
    shown: str
    names: list[str]
    """The values that it wrote last."""


class StateErasure:
    def __init__(self) -> None:
        self._parts: dict[int, _Part] = {}

    def check(self, engine: Engine, tx: Tx, row: Row) -> None:
        """Refuse if an open intent has used what this one wrote."""
        self._parts.pop(row.id, None)
        if len(subjects := subject_queues.subjects_of(row)) == 1:
            [subject] = subjects
            if writers := _writers(tx, row.domain, subject):
                names = _unused(tx, row.domain, subject, writers, row.id)
                self._parts[row.id] = _Part(subject, Redactor(engine, tx).text(row, subject), names)

    def erase(self, tx: Tx, domain: str, ids: Iterable[int]) -> None:
        """For intents that were checked in this transaction."""
        for part in filter(None, map(self._parts.get, ids)):
            for name in part.names:
                state.delete(tx, domain, part.subject, name)

    def finish(self, journal: JournalLike, where: Filter, done: Bulk) -> Bulk:
        """Erase what is left of a subject that is named alone, and add the state to the report."""
        domain, going = journal._engine.domain, {*done.ids, *done.descendants}
        parts = [part for intent_id, part in self._parts.items() if intent_id in going]
        swept = None
        if (subject := where.subject) is not None and where == Filter(subject=subject):
            try:
                parts.append(_Part(subject, subject, _erase_orphans(journal, subject, done)))
                swept = subject
            except Refused as error:
                parts.append(_Part(subject, subject, []))
                refusal = Refusal(error.instead_id or 0, str(error), "cancel", error.instead_id)
                done = replace(done, refused=[*done.refused, refusal])

        def left(tx: Tx) -> list[str]:
            return [
                shown
                for subject, shown in sorted({part.subject: part.shown for part in parts}.items())
                if any(
                    subject != swept if writer is None else writer not in going
                    for writer in _writers(tx, domain, subject).values()
                )
            ]

        erased = sorted({part.shown for part in parts if part.names})
        return replace(done, state_erased=erased, state_left=access.read(journal, left))


def _erase_orphans(journal: JournalLike, subject: str, done: Bulk) -> list[str]:
    engine = journal._engine

    def work(tx: Tx) -> list[str]:
        names = _unused(tx, engine.domain, subject, _writers(tx, engine.domain, subject), None)
        for name in names if tx.writing else ():
            state.delete(tx, engine.domain, subject, name)
        return names

    return access.read(journal, work) if done.dry_run else engine.write(work, "an erasure of state")


def _writers(tx: Tx, domain: str, subject: str) -> dict[str, int | None]:
    if tx.writing:
        state.lock(tx, domain, subject)
    return erasing.state_writers(tx, domain, subject)


def _unused(
    tx: Tx, domain: str, subject: str, writers: dict[str, int | None], writer: int | None
) -> list[str]:
    """The names of a writer's values, or a refusal if an open intent has used one."""
    names = [name for name, by in writers.items() if by == writer]
    waiting = subject_queues.members(tx, domain, subject) if names else []
    listed = json.dumps([subject], ensure_ascii=False)
    for name in names if waiting else ():
        if user := state.first_with_note(tx, waiting, listed, paths.state_note(name)):
            raise Refused(
                f"the state {name!r} of {subject!r} is still needed by intent {user}, which has "
                "used it and is open; cancel that one, or let it end",
                "cancel",
                user,
            )
    return names
