"""`intent.state`: values that belong to a subject. `replay/draft.py` keeps them right."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from journal.engine.handler.codecs import codec_for
from journal.engine.replay.draft import Draft, Found
from journal.engine.replay.execution import Execution, Scope
from journal.engine.runners import ASYNCIO
from journal.engine.state import conflict
from journal.model import paths
from journal.model.codec import Codec
from journal.model.codec.large import Large
from journal.model.endings import Suspended
from journal.model.errors import InvalidInput, misuse
from journal.model.step import UNDECLARED
from journal.model.text import check_name
from journal.store.queries import subject_queues

T = TypeVar("T")

_MOST_READ_AHEAD = 16


class State:
    """The values of an intent's subject, as `intent.state`.

    Changes commit together with `done`, and with no other ending. The intent sees its own changes
    at once, and each replay starts from the values that it first found.
    """

    def __init__(self, execution: Execution, here: Callable[[], Scope]) -> None:
        if len(subject_queues.subjects_of(execution.row)) != 1:
            why = (
                f"intent.state belongs to one subject, and {execution.row.label} does not have one"
            )
            raise misuse(InvalidInput(f"{why}; pass subject= to run or submit"))
        with execution.lock:
            execution.state = execution.state or Draft(execution)
        self._draft: Draft = execution.state
        self._execution, self._here = execution, here

    @overload
    def get(self, name: str, default: None = None, *, returns: type[T]) -> T | None: ...
    @overload
    def get(self, name: str, default: T, *, returns: type[T]) -> T: ...
    @overload
    def get(self, name: str, default: Any = None, *, returns: Any = ...) -> Any: ...
    def get(self, name: str, default: Any = None, *, returns: Any = Any) -> Any:
        """Read a value. Each call returns a new copy, so only `set` changes the state.

        Args:
            name: The value's name.
            default: What to return if there is no such value.
            returns: The value's type. Without it, the value is plain JSON. If the stored value
                does not fit, the intent is held until code that can read it is deployed.

        Returns:
            The value, or `default`.

        Raises:
            InvalidInput: The intent has no subject.
        """
        draft, execution = self._draft, self._execution
        codec = codec_for(returns, execution.engine.max_bytes)
        found = self._find(name)
        if returns is not Any:
            draft.codecs[name] = codec
        execution.kind.state_read = tuple(draft.found)[:_MOST_READ_AHEAD]
        if (text := draft.changes.get(name, found.text)) is None:
            return default
        try:
            return codec.decode(text)
        except ValueError as error:
            why = f"the state {name!r} of {draft.subject!r} does not fit: {error}"
            execution.hold(f"{why}. Deploy code that can read it, or cancel the intent")
            raise self._unwound() from None

    @overload
    async def aget(self, name: str, default: None = None, *, returns: type[T]) -> T | None: ...
    @overload
    async def aget(self, name: str, default: T, *, returns: type[T]) -> T: ...
    @overload
    async def aget(self, name: str, default: Any = None, *, returns: Any = ...) -> Any: ...
    async def aget(self, name: str, default: Any = None, *, returns: Any = Any) -> Any:
        """`get`, reading and decoding off the event loop."""
        return await ASYNCIO.offload(functools.partial(self.get, name, default, returns=returns))

    def set(self, name: str, value: Any, *, returns: Any = UNDECLARED) -> None:
        """Give a name a value, as it is now. It is stored when the intent is done.

        Args:
            name: The value's name.
            value: Anything that a step can return.
            returns: The value's type, if it is not the one that `get` was given for this name.
                Without it, the intent is held if that type lacks a field of the stored value.

        Raises:
            InvalidInput: The value does not fit its type or cannot be stored; or this is called in
                a step or an undo, or under an intent on the same subject that has used the name.
        """
        self._check_change(name)
        max_bytes, what = self._execution.engine.max_bytes, f"the state {name!r}"
        declared = None if returns is UNDECLARED else codec_for(returns, max_bytes)
        codec, earlier = declared or self._draft.codecs.get(name), self._find(name).text
        try:
            text = _encode(value, codec, max_bytes, what, earlier or True)
        except InvalidInput as error:
            raise misuse(error) from error.__cause__
        if codec and earlier and not declared and name not in self._draft.changes:
            self._hold_if_fields_are_lost(name, codec, earlier, text)
        self._draft.changes[name] = text

    def delete(self, name: str) -> None:
        """Remove a value, if there is one, when the intent is done.

        Args:
            name: The value's name.

        Raises:
            InvalidInput: It is called where `set` would be refused.
        """
        self._check_change(name)
        self._draft.changes[name] = None

    def _hold_if_fields_are_lost(self, name: str, codec: Codec, earlier: str, text: str) -> None:
        """During a deploy, old code must not write back a value without what new code has added."""
        try:
            if not _has_only_grown(earlier, text):
                codec.decode(earlier, whole=True)
        except ValueError as error:
            self._execution.hold(
                f"the state {name!r} of {self._draft.subject!r} would lose data: {error}. "
                "Deploy code that has the field, or pass returns= to set to drop it"
            )
            raise self._unwound() from None

    def _check_change(self, name: str) -> None:
        execution, scope = self._execution, self._here()
        if execution.end is not None:
            why = f"after the handler of {execution.row.label} has ended; await its tasks"
        elif execution.row.ending is not None:
            why = "in an undo, and need not: only an intent that is done changes it"
        elif scope.call is not None:
            why = "in a step, which a replay skips; return the value, and set it in the handler"
        elif (other_id := self._find(name).used_by) is not None:
            why = (
                f"under intent {other_id}, which has used it and is still open; return the value, "
                "and set it there"
            )
        else:
            return
        raise misuse(InvalidInput(f"the state {name!r} cannot change {why}"))

    def _find(self, name: str) -> Found:
        execution, draft = self._execution, self._draft
        if (found := draft.found.get(check_name(name, "the name of a state"))) is not None:
            return found
        if (found := draft.take_read_ahead(name)) is None:
            found = execution.read(lambda tx: draft.read(tx, name))
        history, path = execution.history, paths.state_note(name)
        with execution.lock:
            note = history.records.get(path) or history.note(path, str(found.version))
            if int(note.result) == found.version:
                return draft.found.setdefault(name, found)
            execution.instead = execution.instead or conflict(name, draft.subject)
            execution.wake_all()
        raise self._unwound()

    def _unwound(self) -> Suspended:
        for scope in self._here().around():
            scope.is_unwound = True
        return Suspended()


def _has_only_grown(earlier: str, later: str) -> bool:
    """True if it has the same JSON up to the closing bracket. Notes end at the only line break."""
    old, new = (e.data if isinstance(e, Large) else e.encode() for e in (earlier, later))
    same = memoryview(old)[old.find(b"\n") + 1 : len(old) - 1 - old.endswith(b"]}")]
    return new.startswith(same, new.find(b"\n") + 1)


def _encode(
    value: Any, declared: Codec | None, max_bytes: int, what: str, may_cut: bool | str
) -> str:
    if declared is not None:
        return declared.encode(value, what, may_cut)[0]
    try:  # Records become plain JSON, which any later version of their class can read.
        return Codec.by_example(value, max_bytes).encode(value, what, may_cut)[0]
    except InvalidInput:
        return codec_for(Any, max_bytes).encode(value, what, may_cut)[0]
