"""What a recorded call changed in its run's context, so that a replay can change the same.

A replay skips the call, and starts from a context that the handler has built afresh. So the call's
record lists the paths that differ between its start and its end, with their new values. Other
paths, such as a fresh request id, are left alone.

Calls that run side by side share the context, so one's record may hold another's changes. Making a
change twice does nothing, and that is enough when both are recorded. If the other was cut off, it
runs again, and may repeat a change that was restored. The row is then held.
"""

import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

from journal import Intent, InvalidInput, Uncertain
from journal.integrations import calls, objects

Change = list[Any]
"""A path of keys, a verb, and the verb's arguments."""


class _Part(NamedTuple):
    """A container or object in the context, and a shallow copy of what it held."""

    path: tuple[Any, ...]
    value: Any
    held: Any


@dataclass
class _Shared:
    """What the calls of one attempt know of one context."""

    context: object
    last: dict[int, _Part] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)
    perhaps_made_by: dict[str, list[Change]] = field(default_factory=dict)
    early: dict[tuple[Any, ...], set[int]] = field(default_factory=dict)
    """By a list's path: the positions of items that were restored before those ahead of them."""


_lock = threading.RLock()
_first_user: dict[int, tuple[weakref.ref[Any], weakref.ref[Intent]]] = {}
"""By an object's id, the attempt that saw it first. One that outlives its attempt, such as a
global cache, has kept its changes and may have newer ones: a replay must leave it alone."""


class Watch:
    """The changes of one call. `name` is unique in the operation, and starts with its caller's."""

    def __init__(self, intent: Intent, context: object, name: str) -> None:
        self._intent, self._name = intent, name
        self._start: dict[int, _Part] | None = None
        self._has_run, self._package = False, objects.package_of(type(context))
        with _lock:
            contexts = calls.kept_for_attempt("contexts")
            self._shared: _Shared = contexts.setdefault(id(context), _Shared(context))

    def start(self) -> None:
        """Call this inside the step, before the context is first used. Later calls do nothing."""
        with _lock:
            if self._start is None:
                self._start = self._look()
                if not self._shared.running:
                    self._shared.last = self._start
                self._shared.running.add(self._name)

    def stop(self) -> dict[str, Any]:
        """Call this at the step's end. What it returns is for the step's result."""
        shared, self._has_run = self._shared, True
        with _lock:
            if self._start is None:
                return {}
            now = self._look()
            changes = list(_differences(shared.last, now))
            if self._start is not shared.last:
                own = _differences(self._start, now)
                changes += [each for each in own if each not in changes]
            shared.last = now
            shared.running.discard(self._name)
            if not changes:
                return {}
            beside = sorted(name for name in shared.running if not self._name.startswith(name))
            restored = shared.perhaps_made_by.get(self._name, ())
            twice = [new[0] for new in changes if any(_repeats(new, old) for old in restored)]
        return {"changes": changes, "beside": beside, "twice": twice}

    def restore(self, stored: dict[str, Any]) -> None:
        """Call this after the step, whether it ran or was replayed, with what `stop` returned."""
        with _lock:
            self._shared.running.discard(self._name)
            if not self._has_run:
                for name in stored.get("beside", ()):
                    self._shared.perhaps_made_by.setdefault(name, []).extend(stored["changes"])
                for change in stored.get("changes", ()):
                    self._make(*change)
        for path in stored.get("twice", ()):
            raise Uncertain(
                f"{self._name!r} ran again after it was cut off, and may have changed"
                f" {_shown(path)} twice: a call beside it had recorded a change there"
            )

    def _look(self) -> dict[int, _Part]:
        parts: dict[int, _Part] = {}
        waiting: deque[tuple[tuple[Any, ...], Any]] = deque([((), self._shared.context)])
        while waiting:
            path, value = waiting.popleft()
            if id(value) in parts or (held := _contents(value, self._package)) is None:
                continue
            parts[id(value)] = _Part(path, value, held)
            self._is_ours(value)
            if not isinstance(held, set):
                for key, item in held.items() if isinstance(held, dict) else enumerate(held):
                    if not isinstance(item, str | int | float | None):
                        waiting.append(((*path, key), item))
        return parts

    def _is_ours(self, value: object) -> bool:
        if (key := id(value)) not in _first_user:
            try:
                reference = weakref.ref(value, lambda _: _first_user.pop(key, None))
            except TypeError:
                return True
            _first_user[key] = reference, weakref.ref(self._intent)
        return _first_user[key][1]() is self._intent

    def _make(self, path: list[Any], verb: str, *arguments: Any) -> None:
        target: Any = self._shared.context
        try:
            for key in path:
                if not self._is_ours(target):
                    return
                is_container = isinstance(target, dict | list | tuple | deque)
                target = target[key] if is_container else getattr(target, key)
            if self._is_ours(target):
                early = self._shared.early.setdefault(tuple(map(repr, path)), set())
                _change(target, early, verb, *arguments)
        except (InvalidInput, LookupError, AttributeError, TypeError) as error:
            raise Uncertain(
                f"cannot restore what {self._name!r} changed in {_shown(path)}: {error}. Keep only"
                " data there, or mark the field with repr=False"
            ) from None


def _contents(value: Any, package: str) -> Any:
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, set):
        return set(value)
    if (state := objects.attributes(value, package)) is not None:
        for name in objects.hidden(type(value)):
            state.pop(name, None)
    return state


def _differences(before: dict[int, _Part], after: dict[int, _Part]) -> Iterator[Change]:
    for identity, (path, value, held) in after.items():
        if identity in before:
            for edit in _edits(before[identity].held, held):
                try:
                    yield objects.stored_copy([list(path), *edit])
                except InvalidInput as error:
                    # What an object keeps to itself, such as a client made on demand, is no state.
                    if isinstance(value, dict) or not str(edit[1]).startswith("_"):
                        where = takewhile(lambda key: type(key) in (str, int), path)
                        yield [list(where), "lost", str(error)]


def _edits(old: Any, new: Any) -> Iterator[tuple[Any, ...]]:
    if isinstance(new, set):
        if old != new:
            yield "members", list(new - old), list(old - new)
    elif isinstance(new, dict):
        yield from (("delete", key) for key in old if key not in new)
        for key, item in new.items():
            if key not in old or not _same(old[key], item):
                yield "set", key, item
    else:
        pairs = enumerate(zip(old, new, strict=False))
        kept = next((n for n, pair in pairs if not _same(*pair)), min(len(old), len(new)))
        if kept < max(len(old), len(new)):
            yield "append" if kept == len(old) else "replace", kept, new[kept:]


def _same(old: object, new: object) -> bool:
    return old is new or (type(old) is type(new) and isinstance(old, str | int) and old == new)


def _change(target: Any, early: set[int], verb: str, *stored: Any) -> None:
    # A copy, since the record is still compared with what other calls do.
    edit: Any = verb, *objects.stored_copy(stored)
    match edit:
        case "lost", why:
            raise InvalidInput(why)
        case "members", added, removed:
            target.difference_update(removed)
            target.update(added)
        case "set", key, value if isinstance(target, dict):
            target[key] = value
        case "set", name, value:
            objects.set_attribute(target, name, value)
        case "delete", key if isinstance(target, dict):
            target.pop(key, None)
        case "delete", name:
            with suppress(AttributeError):
                object.__delattr__(target, name)
        case "append", start, items:
            for position, item in enumerate(items, start):
                _put_back(target, early, position, item)
        case "replace", start, items:
            early.clear()
            while len(target) > start:
                target.pop()
            target.extend(items)


def _put_back(target: Any, early: set[int], position: int, item: object) -> None:
    """Calls side by side are not always replayed in the order in which they appended.

    An item that is there already came from the record of a call beside this one.
    """
    in_place = len(target) - len(early)
    if position >= in_place and position not in early:
        target.insert(in_place + sum(each < position for each in early), item)
        early.add(position)
        while in_place in early:
            early.remove(in_place)
            in_place += 1


def _repeats(new: Change, old: Change) -> bool:
    """Whether a call that ran again may have made `new` on top of its own earlier `old`."""
    if new[0] != old[0] or new == old:
        return False
    if new[1] == old[1] == "append":
        return any(item in old[3] for item in new[3])
    return bool(new[2] == old[2] if new[1] == "set" else new[1] == "replace")


def _shown(path: list[Any]) -> str:
    return ".".join(["context", *map(str, path)])
