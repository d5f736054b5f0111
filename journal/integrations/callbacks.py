"""What a hook, a filter or an instructions function did, as data from which a replay does it again.

Such a callback gets the framework's live objects, and changes them or returns some of them. So its
record names each object that was there before by its path, and holds only what is new.
"""

import contextlib
import copy
import dataclasses
import functools
import inspect
import operator
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from journal import InvalidInput, Uncertain
from journal.integrations import objects
from journal.model.codec.models import per_class
from journal.model.errors import misuse

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "journal_is_replayed"
_ATOMS = (type(None), str, int, float, bytes)
_Path = tuple[Any, ...]


def replayed(function: F) -> F:
    """Make a framework's callback part of the handler, which runs again on each replay.

    Use it for one that cannot be a step: it surrounds other calls, follows a stream, or builds a
    model or an agent. Whatever it pays for or changes belongs in a `@step`.

    Args:
        function: A hook, a filter or an instructions function, or such a method.

    Returns:
        The same function.
    """
    setattr(getattr(function, "__func__", function), _MARK, True)
    return function


def is_replayed(function: object) -> bool:
    return getattr(function, _MARK, False) is True


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name: str = getattr(function, "__qualname__", type(function).__name__)
    return name.rpartition("<locals>.")[2].strip("<>")


def refusal(function: object, why: str) -> InvalidInput:
    return misuse(
        InvalidInput(
            f"{name_of(function)} cannot be recorded, as it {why}. Make each of its effects a "
            "@step, and mark it with @replayed, from journal.integrations.callbacks"
        )
    )


class Outcome:
    """What one call of a callback returned and changed.

    Create it before the call, to note the objects as they are. A replay creates it at the same
    point, and restores the record instead of calling.
    """

    def __init__(self, function: Any, given: list[Any], opaque: tuple[type, ...]) -> None:
        """`opaque` are the framework's classes that are not looked into, such as its agents."""
        self._function = function
        self._objects: dict[_Path, Any] = {}
        self._paths: dict[int, _Path] = {}
        self._before: dict[_Path, Any] = {}
        self._live: list[tuple[Any, BaseException | None]] = []
        unseen: deque[tuple[_Path, Any]] = deque([((), given)])
        while unseen:
            path, value = unseen.popleft()
            self._objects[path] = value
            is_first = self._paths.setdefault(id(value), path) is path
            if is_first and not isinstance(value, opaque) and (held := _held(value)) is not None:
                self._before[path] = held
                parts = held.items() if isinstance(held, dict) else enumerate(held)
                unseen += [((*path, k), part) for k, part in parts if not isinstance(part, _ATOMS)]

    async def record(self, call: Callable[[], Any]) -> dict[str, Any]:
        """Make the call, and return the step's result."""
        try:
            result = await result if inspect.isawaitable(result := call()) else result
        except Exception as error:
            if id(error) not in self._paths:
                raise
            # It has passed on the error that it was given, which is not its own failure.
            self._live.append((None, error))
            return {"raised": self._pack(error), "edits": self._edits()}
        return self.record_result(result)

    def record_result(self, result: object) -> dict[str, Any]:
        self._live.append((result, None))
        try:
            return {"result": self._pack(result), "edits": self._edits()}
        except InvalidInput as error:
            why = f"made something that is no data ({error})"
            raise Uncertain(str(refusal(self._function, why))) from error

    def of(self, stored: dict[str, Any]) -> Any:
        """What the callback returned. If it has not run, this makes its changes."""
        result, error = self._live[-1] if self._live else self._restore(stored)
        if error is not None:
            raise error
        return result

    def _restore(self, stored: dict[str, Any]) -> tuple[Any, Any]:
        try:
            for path, edit in stored["edits"]:
                _put(self._objects[tuple(path)], self._unpack(edit))
            result, error = (self._unpack(stored.get(name)) for name in ("result", "raised"))
        except LookupError as missing:
            why = "it is given other objects than the first time"
            raise Uncertain(
                f"cannot restore what {name_of(self._function)} did: {why}"
            ) from missing
        return result, error

    def _edits(self) -> list[Any]:
        edits = []
        for path, old in self._before.items():
            if _is_same(old, new := _held(self._objects[path])):
                continue
            if isinstance(new, list) or isinstance(self._objects[path], dict):
                if len(old) != len(new) or _changed(old, new):
                    edits.append([list(path), self._pack(new)])
            elif changed := _changed(old, new):
                edits.append([list(path), self._pack(changed)])
        return edits

    def _pack(self, value: Any) -> Any:
        if (path := self._paths.get(id(value))) is not None:
            return ["given", list(path)]
        if type(value) is tuple or isinstance(value, list):
            return ["tuple" if type(value) is tuple else "list", list(map(self._pack, value))]
        if type(value) is dict:
            return ["dict", [[self._pack(key), self._pack(part)] for key, part in value.items()]]
        if (held := _held(value)) is not None and not isinstance(value, dict | tuple):
            # Such as a copy that `dataclasses.replace` has made, which may hold live objects.
            alike = (p for p in self._before if type(self._objects[p]) is type(value))
            if (path := next(alike, None)) is not None:
                return ["like", list(path), self._pack(_changed(self._before[path], held))]
        try:
            return ["data", objects.stored_copy(value)]
        except InvalidInput:
            for name, known in self._known.items():
                if known is value:
                    return ["known", name]
            raise

    def _unpack(self, packed: Any) -> Any:
        match packed:
            case "given", path:
                return self._objects[tuple(path)]
            case "list" | "tuple" as kind, items:
                return (list if kind == "list" else tuple)(map(self._unpack, items))
            case "dict", pairs:
                return {self._unpack(key): self._unpack(part) for key, part in pairs}
            case "like", path, fields:
                made = copy.copy(self._objects[tuple(path)])
                return _put(made, self._before[tuple(path)] | self._unpack(fields))
            case "known", name:
                return self._known[name]
            case "data", value:
                return value
        return None

    @functools.cached_property
    def _known(self) -> dict[str, object]:
        """What its own code can name, such as another model that it chooses."""
        function, found = inspect.unwrap(self._function), dict[str, Any]()
        with contextlib.suppress(TypeError, ValueError):
            names = inspect.getclosurevars(function)
            found |= {**names.globals, **names.nonlocals}
        found |= getattr(getattr(function, "__self__", function), "__dict__", {})
        for name, value in list(found.items()):
            if isinstance(value, dict | list | tuple):
                parts = value.items() if isinstance(value, dict) else enumerate(value)
                found |= {f"{name}[{k!r}]": part for k, part in parts if isinstance(k, str | int)}
        return found


def _held(value: Any) -> Any:
    """A shallow copy of a container's items or of a record's fields. None for anything else."""
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, dict):
        return dict(value)
    if (names := _fields_of(type(value))) is None:
        return None
    held = dict(getattr(value, "__dict__", ()))
    for name in names.difference(held):
        held[name] = getattr(value, name, None)
    return held


@per_class
def _fields_of(cls: type) -> frozenset[str] | None:
    """Those that a record may keep outside its `__dict__`. None if it is no record."""
    if dataclasses.is_dataclass(cls):
        return frozenset(field.name for field in dataclasses.fields(cls))
    return frozenset() if issubclass(cls, BaseModel) else None


def _is_same(old: Any, new: Any) -> bool:
    """Whether two results of `_held` have the very same parts, as nearly all do."""
    if isinstance(old, dict):
        return list(old) == list(new) and all(map(operator.is_, old.values(), new.values()))
    return len(old) == len(new) and all(map(operator.is_, old, new))


def _changed(old: Any, new: Any) -> dict[Any, Any]:
    before = old if isinstance(old, dict) else dict(enumerate(old))
    parts = new.items() if isinstance(new, dict) else enumerate(new)
    return {key: part for key, part in parts if before.get(key, ...) is not part}


def _put(target: Any, held: Any) -> Any:
    if isinstance(target, list):  # A subclass may pass changes on, but those are edits too.
        list.__setitem__(target, slice(None), held)
    elif isinstance(target, dict):
        target.clear()
        target.update(held)
    else:
        for name, value in held.items():
            object.__setattr__(target, name, value)
    return target
