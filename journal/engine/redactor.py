"""The boundary between what is stored and what people read: commands, pages, reports, logs, traces.

A value does not stay in the field that `redact=` names. It goes down to a child under another
name, comes back in an error, and is quoted by a sibling. Nothing tracks those moves, so that a
handler pays nothing for them. Instead, whoever shows an intent's text first reads its *family*:
the tree that it is part of, and the trees from which any of those took an outcome or a message.
What the family's redacted fields hold anywhere in it is then hidden everywhere in it.
"""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from journal.engine.attempt import Attempt
from journal.engine.core import Engine
from journal.engine.runners import Runner
from journal.model.codec import notes
from journal.model.errors import JournalError
from journal.model.records import Record, Row, snapshot
from journal.model.redaction import HIDDEN, Scrub, Secrets, scrubber, values_of
from journal.model.report import RecoveryReport
from journal.model.transitions import Outcome
from journal.store.database import Tx
from journal.store.queries import chunks, families, intents, progress, redactions, state

_NONE = Secrets()
_MOST_HOPS = 8
"""From tree to tree. Without a bound, jobs that each await the one before would be one family."""
_MOST_FOR_A_LOG = 300
_MOST_TURNS = 300


class Redactor:
    """Good for one transaction. In a journal that redacts nothing, it costs one small read."""

    def __init__(self, engine: Engine, tx: Tx) -> None:
        self._engine, self._tx = engine, tx
        self._roots: dict[int, int] = {}
        self._carried: dict[str, tuple[set[str], set[str]]] = {}
        self._secrets: dict[tuple[int, bool], Secrets] = {}

    @functools.cached_property
    def _by_kind(self) -> dict[str, set[str]]:
        found = redactions.by_kind(self._tx, self._engine.domain)
        for kind in list(self._engine.kinds.values()):
            if kind.redact:
                found.setdefault(kind.name, set()).update(kind.redact)
        return found

    def fields(self, kind: str) -> set[str]:
        """A message may be taken by any kind, so it has the fields of all."""
        return self.all_fields if _is_message(kind) else self._by_kind.get(kind, set())

    @functools.cached_property
    def all_fields(self) -> set[str]:
        return set().union(*self._by_kind.values())

    @property
    def redacting_kinds(self) -> list[str]:
        return list(self._by_kind)

    def secrets(self, row: Row) -> Secrets:
        """Those of the row's family. False if it redacts nothing."""
        if not self._by_kind:
            return _NONE
        root = self._root(row.parent_id) if row.parent_id else row.id
        if (key := (root, _is_message(row.kind))) not in self._secrets:
            fields, values, _ = self._read(row, {root}, {})
            self._secrets[key] = Secrets(fields, values) if fields else _NONE
        return self._secrets[key]

    def text(self, row: Row, text: str) -> str:
        """An error, a reason or a name, without the family's secrets."""
        return text and self.secrets(row).scrub(text)

    def stored(self, row: Row, text: str) -> Any:
        """Decode the row's JSON, without the family's secrets. What cannot be read is text."""
        secrets = self.secrets(row)
        try:
            return secrets.hide(notes.plain(text))
        except (msgspec.DecodeError, RecursionError):
            return HIDDEN if secrets else text

    def record(self, row: Row) -> Record:
        status, _ = progress.status(self._tx, row)
        if not self.secrets(row):
            return snapshot(row, status)
        return replace(
            snapshot(row),
            payload=self.stored(row, row.payload),
            result=row.result and self.stored(row, row.result),
            error=row.error and self.text(row, row.error),
            status=status and self.stored(row, status),
        )

    def report(self, report: RecoveryReport) -> None:
        """Redact a report's reasons, in place."""
        for group in (report.settled, report.waiting, report.stuck) if self._by_kind else ():
            for position, entry in enumerate(group):
                row = intents.peek(self._tx, entry.id) if entry.reason else None
                if row is not None and (row.error or row.waiting_on or group is report.stuck):
                    group[position] = replace(entry, reason=self.text(row, entry.reason))

    def scrubs(self, row: Row, unsaved: list[str]) -> tuple[Scrub, Scrub]:
        """For the text of a failed attempt: one for storing it, and one for logging it.

        Each of 100,000 siblings cannot read all the others. So in a large family only the row's
        ancestors, its descendants and a few others are read. Any other secret has come in by the
        row's payload, or by what it waited for, so the log goes without all values of those.
        """
        if not self._by_kind:
            return str, str
        tx, most = self._tx, _MOST_FOR_A_LOG
        above = families.ancestors(tx, row.id, most)
        near = above | families.tree(tx, row.id)
        for source in families.sources(tx, [row.id]):
            near |= families.tree(tx, source, 1)
        fields, values, is_whole = self._read(row, {min(above, default=row.id)}, near, most)
        values = [*values, *values_of(fields, unsaved)]
        scrub = Secrets((), values).scrub if fields else str
        if is_whole and len(above) < most:
            return scrub, scrub
        inputs = values_of(None, [row.payload, *families.inputs(tx, row.id)])
        return scrub, Secrets((), [*values, *inputs]).scrub

    def _root(self, intent_id: int) -> int:
        if intent_id not in self._roots:
            above = families.ancestors(self._tx, intent_id) or {intent_id: ""}
            self._roots |= dict.fromkeys(above, min(above))  # A parent is older than its child.
        return self._roots[intent_id]

    def _read(
        self, row: Row, roots: set[int], near: dict[int, str], most: int = families.ALL
    ) -> tuple[set[str], Iterable[str], bool]:
        """A family's fields, their values, and whether it was read whole.

        That is `near`, the trees under `roots`, and those that they lead to, up to `most` rows.
        """
        tx, members = self._tx, {row.id: row.kind, **near}
        covered, traced = set[int](), set[int]()
        for _ in range(_MOST_HOPS):
            for root in roots:
                members |= (tree := families.tree(tx, root, most))
                most -= 0 if most == families.ALL else len(tree)
                covered.update(tree)
            sources = families.sources(tx, members.keys() - traced) - covered
            traced.update(members)
            if not sources or len(sources) > most:
                break
            roots = set(map(self._root, sources))
        kinds = {kind for kind in members.values() if not _is_message(kind)} | {row.kind}
        fields = set().union(*map(self.fields, kinds))
        carried = [self._carried_by(each) for each in state.subjects_of(tx, members)]
        fields = fields.union(*(its_fields for its_fields, _ in carried))
        documents = families.documents(tx, members) if fields else ()
        own = row.payload, row.result, progress.status(tx, row)[0]
        values = values_of(fields, itertools.chain(own, documents))
        values = itertools.chain(values, *(its_values for _, its_values in carried))
        return fields, values, most > 0 and not sources

    def _carried_by(self, subject: str) -> tuple[set[str], set[str]]:
        """The fields and values that a subject's state may carry from one intent to the next."""
        tx, domain, kinds = self._tx, self._engine.domain, self.redacting_kinds
        if subject not in self._carried:
            stored = state.of_subject(tx, domain, subject)
            turns = state.latest_of_kinds(tx, domain, subject, kinds, _MOST_TURNS) if stored else {}
            fields = set().union(*map(self.fields, set(turns.values())))
            shown = (chunks.shown(tx, each) for each in stored.values())
            documents = itertools.chain(shown, families.documents(tx, turns)) if fields else ()
            self._carried[subject] = fields, set(values_of(fields, documents))
        return self._carried[subject]


def _is_message(kind: str) -> bool:
    return kind.startswith("messages.")


async def scrub_for(attempt: Attempt, runner: Runner) -> Scrub:
    """Read what an attempt's error may quote, and return the function with which to store it.

    The one with which to log it becomes `attempt.scrub`.
    """
    row, execution = attempt.row, attempt.execution
    engine, history = execution.engine, execution.loaded
    declared = declared_fields(engine)
    if not (declared or row.parent_id or history or attempt.kind.passive):
        return str
    with execution.lock:
        unsaved = [each.result for each in history.unsaved.values()] if history else []
    # The outcome is in hand, and must be stored even if this read fails or is cancelled.
    with contextlib.suppress(JournalError, asyncio.CancelledError):
        scrub: Scrub
        scrub, attempt.scrub = await runner.read(
            execution.owner.database, lambda tx: Redactor(engine, tx).scrubs(row, unsaved)
        )
        return scrub
    if declared:
        attempt.scrub = lambda _: HIDDEN
    return scrubber(declared, row.payload, *unsaved)


def for_a_trace(attempt: Attempt) -> Outcome:
    """An attempt's outcome without its exception, if that may hold a secret."""
    outcome, scrub = attempt.outcome, attempt.scrub
    if outcome.verdict == "done":
        return outcome
    if attempt.kind.passive:  # A message's span ends in its receiver's code, which cannot wait.
        scrub = scrubber(declared_fields(attempt.execution.engine), attempt.row.payload)
    return outcome if scrub is str else replace(outcome, text=scrub(outcome.text), value=None)


def declared_fields(engine: Engine) -> list[str]:
    return [field for kind in list(engine.kinds.values()) for field in kind.redact]
