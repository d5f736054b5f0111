"""Telling changed code from new work.

A replay that skips a finished call, and then starts one that looks like it, may be about to repeat
it under another name. Nothing here can know, so the row is held until the code or an operator says.

Unchanged code skips calls too: those that followed an error, once that call is tried again and ends
another way. Their records say so, and are not suspected.
"""

import json
import weakref
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from journal.model import paths
from journal.model.history import CallRecord

declared: weakref.WeakValueDictionary[tuple[str, str], object] = weakref.WeakValueDictionary()
"""The `@step` functions that exist, by qualified name and module."""

_ONCE = "at most once"


class Question(msgspec.Struct):
    """Whether a new call is a recorded one. It is the result of a note."""

    call: str
    recorded: str
    answer: Literal["same", "new", "removed"] | None = None

    @staticmethod
    def of(note: CallRecord) -> "Question":
        return msgspec.json.decode(note.result, type=Question)

    def as_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def branches(self) -> tuple[str, str]:
        """The steps or scopes at which the two paths part, if that is all that they differ in.

        An answer holds for all that is inside those, such as every call of an agent's run.
        """
        pairs = zip(paths.surrounding(self.call), paths.surrounding(self.recorded), strict=False)
        for new, old in pairs:
            if self.call.removeprefix(new) == self.recorded.removeprefix(old):
                return new, old
        return self.call, self.recorded

    @property
    def path(self) -> str:
        return f"{self.call}>{paths.digest(self.recorded)}{paths.HELD}"


class Changes:
    """How far this run has followed the stored records. Guarded by its execution's lock."""

    def __init__(
        self, stored: Iterable[CallRecord], bodies: dict[str | None, dict[str, CallRecord]]
    ) -> None:
        self._stored = {each.name: each for each in stored}
        self._bodies = bodies
        self.unreached = dict(self._stored)
        self.aliases: dict[str, str] = {}
        """Paths that an operator has said are recorded ones."""
        self._distinct: list[tuple[str | None, str]] = []
        self._suspects: dict[str, list[tuple[CallRecord, CallRecord]]] = {}
        """Finished calls, each with the skipped one that it is or is in, by what they look like."""
        for record in self._stored.values():
            if record.name.endswith(paths.HELD):
                self._take_answer(Question.of(record))
            elif record.body is not None and not record.began:
                self.note_skipped(record)

    def _take_answer(self, question: Question) -> None:
        call, recorded = question.branches()
        if question.answer == "same":
            self.aliases[call] = recorded
        elif question.answer is not None:
            self._distinct.append((call if question.answer == "new" else None, recorded))

    def note_skipped(self, skipped: CallRecord) -> None:
        if skipped.function is not None and skipped.name in self.unreached:
            for record in self.finished_in(skipped):
                for look in _looks(record.function, record.once, record.about):
                    self._suspects.setdefault(look, []).append((record, skipped))

    def finished_in(self, record: CallRecord) -> Iterator[CallRecord]:
        """It and the calls inside it, as far as they may have had an effect that stands."""
        if record.state in ("done", "caught", "started"):
            yield record
        for inner in list(self._bodies.get(record.name, {}).values()):
            yield from self.finished_in(inner)

    def lookalike(
        self, path: str, function: str, once: bool, about: str | None, is_direct: bool
    ) -> tuple[CallRecord, str] | None:
        """A skipped call that this new one may be, and why."""
        for look in _looks(function, once, about) if self._suspects else ():
            for record, skipped in self._suspects.get(look, ()):
                if not self._stands(record, skipped, is_direct) or self.differ(path, record.name):
                    continue
                if look == function:
                    is_unnamed = about is not None and record.about is not None
                    more = ", with other arguments" if is_unnamed else ""
                    return record, f"both call {function}{more}"
                if look == _ONCE:
                    return record, "both are at_most_once"
                if (record.function, (record.about or "").partition(" ")[2]) not in declared:
                    return record, f"it has the same arguments, and {record.function} is gone"
        return None

    def _stands(self, record: CallRecord, skipped: CallRecord, is_direct: bool) -> bool:
        """Whether it has still not come, though unchanged code would have made it by now."""
        if record.name not in self.unreached or skipped.name not in self.unreached:
            return False
        if skipped.given is None:
            return True
        errors = ((self._stored.get(n), text) for n, text in json.loads(skipped.given).items())
        return is_direct and all(
            each and each.state == "caught" and paths.digest(each.error or "") == text
            for each, text in errors
        )

    def differ(self, path: str, recorded: str) -> bool:
        """Whether an operator has said that a call is not a recorded one."""
        return any(
            (new is None or paths.is_within(path, new)) and paths.is_within(recorded, old)
            for new, old in self._distinct
        )


def _looks(function: str | None, once: bool, about: str | None) -> Iterator[str]:
    if function:
        yield function
    if once:
        yield _ONCE
    if about is not None:
        yield f"given {about.partition(' ')[0]}"


def depend_on(error: CallRecord | None, later: CallRecord) -> None:
    """`later` began after an outcome that no longer stands, so unchanged code may not come to it.

    If that was an `error`, and no other task has a say, it does come once the error is the same.
    """
    if error is None or error.error is None or error.spawned or later.spawned:
        later.function = None
    else:
        given = json.loads(later.given or "{}") | {error.name: paths.digest(error.error)}
        later.given = json.dumps(given)
