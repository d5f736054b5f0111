"""What tells one agent run from a look-alike: digests of the parts of its deps, context or agent.

A part that differs on a replay may belong to another run, or may just have changed. The mark
before its digest says what evidence it takes to believe the second.
"""

import contextlib
import dataclasses
import functools
import itertools
import re
import sys
import threading
import time as clock
import types
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Set
from contextvars import ContextVar
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from journal.integrations import calls
from journal.integrations import objects as stored
from journal.model.codec.models import per_class

NAME = "="
"""A name or a number. If it differs, the runs are different, whatever else is known."""
DRAWN = "#"
"""It may be drawn afresh, as an id may."""
INCIDENTAL = "*"
"""A reading of the clock, or part of the only agent of its name. Two such may differ."""
STATE = "~"
"""It has `compare=False`, or has been seen to change in place, as a cache does. It may differ."""

Traits = dict[str, str]

_MOST_PARTS, _MOST_FIELDS, _MOST_WORK, _MOST_SEEN = 150, 50, 1_000_000, 1000
_DEEPEST, _DEEPEST_OBJECT = 12, 4
_ATOMS = (str, bytes, int, float, Decimal, UUID, PurePath, Enum, date, time, timedelta, type(None))
_TEXTS = (str, UUID, Enum, PurePath)
_SHAPES: dict[str, Any] = {
    "atom": _ATOMS,
    "mapping": Mapping,
    "set": Set,
    "sequence": (list, tuple, deque),
}
_DRAWN_TEXT = re.compile(r"[0-9a-f]{8}|(?=[\w-]*\d)[\w-]{20}|\d\d:\d\d", re.IGNORECASE)
_DRAWN_INT = 10**9
_LIBRARIES = re.compile(
    r"journal|pydantic_\w+|agents|openai|lang(chain\w*|graph|smith)|anyio|opentelemetry|sentry_sdk"
)
_ADDRESS = re.compile(
    r"(key|url|host|name|path|client|provider|database|project|organization|(?<![a-z])id)$"
    r"|tenant|user$|account|header"
)
"""The attributes of a library's client that say whom it talks to, and for whom."""


class _Part(NamedTuple):
    path: str
    value: object
    objects: int = 0
    """How many live objects it is inside."""
    is_ignored: bool = False
    owner: object = None


def traits_of(name: str, value: object, since: float) -> Traits:
    """One entry for each field, key or variable, by its path. The handler has run `since` then."""
    found: Traits = {}
    unseen = deque([_Part(name, value)])
    while unseen:
        path, value, objects, is_ignored, owner = unseen.popleft()
        parts, is_object = _parts(value)
        if not parts and isinstance(value, list | tuple) and len(value) <= _MOST_FIELDS:
            parts = {str(n): part for n, part in enumerate(value)}
        has_room = len(found) + len(unseen) + len(parts) <= _MOST_PARTS
        is_shallow = objects < _DEEPEST_OBJECT and path.count(".") < _DEEPEST
        if 0 < len(parts) <= _MOST_FIELDS and has_room and is_shallow:
            uncompared = _uncompared(type(value))
            for field, part in parts.items():
                ignored = is_ignored or field in uncompared
                unseen.append(_Part(f"{path}.{field}", part, objects + is_object, ignored, value))
            # A class may gain a field or another name, but the keys of a dict are data.
            is_container = isinstance(value, Mapping | list) or type(value) is tuple
            digest = digest_of(sorted(parts) if is_container else "fields")
        else:
            digest = digest_of(value, objects)
        own, is_text = _mark(value, since), isinstance(value, _TEXTS)
        field = path.rpartition(".")[2]
        if own == NAME and owner is not None and field in stored.hidden(type(owner)):
            own = DRAWN
        if _has_changed(owner, field, digest, since, is_text) | (
            not isinstance(value, _ATOMS) and _has_changed(value, "", digest, since, False)
        ):
            own = STATE
        found[path] = (STATE if is_ignored else own) + digest
    return found


def differences(ours: Traits, theirs: Traits) -> dict[str, str]:
    """Each path that differs, with the mark that decides what that means."""
    found = {}
    for path in ours.keys() | theirs.keys():
        one, other = ours.get(path, STATE), theirs.get(path, STATE)
        if one[1:] != other[1:]:
            marks = {one[0], other[0]}
            is_excused = STATE in marks or marks == {INCIDENTAL}
            found[path] = STATE if is_excused else min(marks, key=_WEAKNESS)
    return found


def is_users(variable: ContextVar[Any], value: object) -> bool:
    """Whether a context variable may name a tenant, or is a framework's own."""
    if type(value) is dict:
        may_name = all(isinstance(each, _ATOMS) for each in list(value.values()))
    else:
        may_name = isinstance(value, str | int | UUID) or not _is_frameworks(type(value))
    return may_name and not _is_frameworks_variable(variable)


@functools.lru_cache(maxsize=1000)
def _is_frameworks_variable(variable: ContextVar[Any]) -> bool:
    modules = (m for n, m in list(sys.modules.items()) if _LIBRARIES.fullmatch(n.partition(".")[0]))
    return any(
        each is variable for m in modules for each in list(getattr(m, "__dict__", {}).values())
    )


def digest_of(value: object, objects: int = 0) -> str:
    return calls.digest(_content(value, _DEEPEST, objects, set(), itertools.count()))


_WEAKNESS = (NAME + DRAWN + INCIDENTAL + STATE).index


def _mark(value: object, since: float) -> str:
    if not isinstance(value, _ATOMS):
        return DRAWN
    with contextlib.suppress(ValueError, OverflowError, OSError):
        at = datetime.fromisoformat(value) if isinstance(value, str) and ":" in value else value
        at = at.timestamp() if isinstance(at, datetime) else at
        if isinstance(at, int | float) and (since if at % 1 else since // 1) <= at <= clock.time():
            return INCIDENTAL
    if isinstance(value, str):
        return DRAWN if _DRAWN_TEXT.search(value) else NAME
    if isinstance(value, int):
        return DRAWN if value > _DRAWN_INT else NAME
    return NAME if isinstance(value, Enum | Decimal | None) else DRAWN


@per_class
def _uncompared(cls: Any) -> set[str]:
    if dataclasses.is_dataclass(cls):
        return {field.name for field in dataclasses.fields(cls) if not field.compare}
    fields = getattr(cls, "model_fields", {})
    return {name for name, field in fields.items() if field.exclude}


class _Seen(NamedTuple):
    keep: object
    """The object or a weak reference to it, so that no other gets its id."""
    since: float
    digests: dict[str, str]


_lock = threading.RLock()
_weakly: dict[int, _Seen] = {}
_strongly: dict[int, _Seen] = {}
"""Lists and the like, which allow no weak reference."""


def _has_changed(owner: object, field: str, digest: str, since: float, is_text: bool) -> bool:
    """Whether this process has seen this field of this object hold another value.

    A change of text within one run of a handler does not count: a handler that puts each tenant's
    name in the same field is telling its runs apart.
    """
    if owner is None:
        return False
    with _lock:
        if (seen := _weakly.get(key := id(owner)) or _strongly.get(key)) is None:
            try:
                reference = weakref.ref(owner, lambda _: _weakly.pop(key, None))
                seen = _weakly[key] = _Seen(reference, since, {})
            except TypeError:
                seen = _strongly[key] = _Seen(owner, since, {})
        has_changed = seen.digests.setdefault(field, digest) != digest
    return has_changed and not (is_text and seen.since == since)


def forget_unused() -> None:
    """Let go of the objects that nothing else refers to, and of the oldest if there are many."""
    with _lock:
        _strongly[0] = _Seen([], 0.0, {})
        users = {key: sys.getrefcount(seen.keep) for key, seen in _strongly.items()}
        for number, key in enumerate(reversed(users)):
            if users[key] <= users[0] or number > _MOST_SEEN:
                del _strongly[key]


def _content(value: Any, depth: int, objects: int, around: set[int], work: Iterator[int]) -> Any:
    if (shape := _shape(value.__class__)) == "atom":
        return hex(value) if type(value) is int else ascii(value)
    if not depth or id(value) in around or next(work) > _MOST_WORK:
        return type(value).__name__
    around = around | {id(value)}
    if shape != "object":
        items = list(value.items() if shape == "mapping" else value)
        inner = [_content(item, depth - 1, objects, around, work) for item in items]
        return inner if shape == "sequence" else sorted(inner, key=ascii)
    parts, is_object = _parts(value)
    if is_object and objects >= _DEEPEST_OBJECT:
        parts = {}
    name = value.__name__ if isinstance(value, type) else type(value).__name__
    return name, [
        (k, _content(v, depth - 1, objects + is_object, around, work)) for k, v in parts.items()
    ]


def _parts(value: Any) -> tuple[dict[str, Any], bool]:
    """A value's named parts, and whether it is a live object, as opposed to data."""
    if isinstance(value, tuple):
        return dict(zip(getattr(value, "_fields", ()), value, strict=False)), False
    if (shape := _shape(value.__class__)) == "mapping":
        # A key may be private data, and a path is stored as it is.
        return {digest_of(key)[:8]: part for key, part in list(value.items())}, False
    if shape != "object" or isinstance(value, (type, types.ModuleType)):
        return {}, False
    if isinstance(value, types.MethodType):
        return {"self": value.__self__}, False
    if isinstance(value, functools.partial):
        given = {str(n): part for n, part in enumerate(value.args)}
        return {"function": value.func, **given, **value.keywords}, False
    if isinstance(value, types.FunctionType):
        while hasattr(value, "journal_wrapper"):
            value = value.__wrapped__  # type: ignore[attr-defined]
        if not isinstance(value, types.FunctionType):
            return _parts(value)
        parts = {str(n): part for n, part in enumerate(value.__defaults__ or ())}
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is not assigned yet.
                parts[name] = cell.cell_contents
        return parts | (value.__kwdefaults__ or {}), True
    if (layout := _layout(type(value))) is None:
        return {}, True
    parts = {str(name): part for name, part in list(getattr(value, "__dict__", {}).items())}
    for name, slot in layout.slots:
        with contextlib.suppress(AttributeError):
            parts[name] = slot.__get__(value)
    if layout.is_client:
        return {name: parts[name] for name in _addresses(tuple(parts))}, True
    return parts, not layout.is_data


@per_class
def _shape(cls: Any) -> str:
    return next((shape for shape, bases in _SHAPES.items() if issubclass(cls, bases)), "object")


class _Layout(NamedTuple):
    slots: list[tuple[str, Any]]
    is_data: bool
    is_client: bool
    """It belongs to a library, so only the attributes that say whom it talks to count."""


@per_class
def _layout(cls: Any) -> _Layout | None:
    """None if nothing in its instances says whose run it is."""
    if stored.package_of(cls) in ("journal", "asyncio", "threading", "logging"):
        return None
    slots = [(name, slot) for name, slot in stored.slots(cls) if not name.startswith("__")]
    is_data = stored.is_record(cls) or cls is types.SimpleNamespace
    can_close = any(hasattr(cls, name) for name in ("close", "aclose", "dispose", "__aenter__"))
    is_client = (can_close and stored.is_installed(cls)) or (_is_frameworks(cls) and not is_data)
    return _Layout(slots, is_data, is_client)


@functools.lru_cache(maxsize=1024)
def _addresses(names: tuple[str, ...]) -> list[str]:
    return list(filter(_ADDRESS.search, names))


def _is_frameworks(kind: type) -> bool:
    package = stored.package_of(kind)
    return package in sys.stdlib_module_names or bool(_LIBRARIES.fullmatch(package))
