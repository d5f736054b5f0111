"""What tells one agent run from a look-alike: digests of the parts of its deps, context or agent.

A part that differs on a replay may belong to another run, or may just have changed. The mark
before its digest says which is likely.
"""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import re
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from journal.integrations import objects as stored

FIXED, DRAWN, STATE = "=", "#", "~"
"""A name or a number; an id that may be drawn afresh; what changes by itself, such as a cache."""

Traits = dict[str, str]

_MOST_PARTS, _MOST_FIELDS, _MOST_WORK = 150, 50, 20_000
_DEEPEST, _DEEPEST_OBJECT = 12, 3
_ATOMS = (str, bytes, int, float, Decimal, UUID, PurePath, Enum, date, time, timedelta, type(None))
_DRAWN_TEXT = re.compile(r"[0-9a-f]{8}|(?=[\w-]*\d)[\w-]{20}|\d\d:\d\d", re.IGNORECASE)
_DRAWN_INT = 10**9
_LIBRARIES = re.compile(
    r"journal|pydantic_\w+|agents|openai|lang(chain\w*|graph|smith)|anyio|opentelemetry|sentry_sdk"
)


def traits_of(values: Mapping[str, object]) -> Traits:
    """One entry for each field, key or variable in `values`, however deep, by its path."""
    found: Traits = {}
    unseen = deque((name, value, 0, False) for name, value in values.items())
    while unseen:
        path, value, objects, is_private = unseen.popleft()
        parts, is_object = _parts(value)
        has_room = len(found) + len(unseen) + len(parts) <= _MOST_PARTS
        is_shallow = objects < _DEEPEST_OBJECT and path.count(".") < _DEEPEST
        if 0 < len(parts) <= _MOST_FIELDS and has_room and is_shallow:
            unshown = stored.hidden(value)
            for name, part in parts.items():
                is_own = name.startswith("_") or name in unshown
                hidden = is_private or is_own or objects + is_object > 2
                unseen.append((f"{path}.{name}", part, objects + is_object, hidden))
        else:
            found[path] = (STATE if is_private else _mark(value)) + digest_of(value, objects)
    return found


def is_users(value: object) -> bool:
    """Whether a context variable with this value may name a tenant, or is a library's own."""
    if type(value) is dict:
        return all(isinstance(each, _ATOMS) for each in list(value.values()))
    package = type(value).__module__.partition(".")[0]
    is_librarys = package in sys.stdlib_module_names or _LIBRARIES.fullmatch(package)
    return isinstance(value, str | int | UUID) or not is_librarys


def digest_of(value: object, objects: int = 0) -> str:
    text = ascii(_content(value, _DEEPEST, objects, set(), itertools.count()))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _mark(value: object) -> str:
    if isinstance(value, float | datetime | time) or not isinstance(value, _ATOMS):
        return STATE
    is_id = isinstance(value, str) and _DRAWN_TEXT.search(value)
    is_large = isinstance(value, int) and value > _DRAWN_INT
    return DRAWN if is_id or is_large or isinstance(value, UUID | bytes) else FIXED


def _content(value: object, depth: int, objects: int, around: set[int], work: Iterator[int]) -> Any:
    if isinstance(value, _ATOMS):
        return hex(value) if type(value) is int else ascii(value)
    if not depth or id(value) in around or next(work) > _MOST_WORK:
        return type(value).__name__
    around = around | {id(value)}
    if isinstance(value, list | tuple | deque | Set | Mapping):
        items = list(value.items() if isinstance(value, Mapping) else value)
        inner = [_content(item, depth - 1, objects, around, work) for item in items]
        return sorted(inner, key=ascii) if isinstance(value, Set | Mapping) else inner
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
    if isinstance(value, (*_ATOMS, list, deque, Set, type, types.ModuleType)):
        return {}, False
    if isinstance(value, Mapping):
        # A key may be private data, and a path is stored as it is.
        return {digest_of(key)[:8]: part for key, part in list(value.items())}, False
    if isinstance(value, types.MethodType):
        return {"self": value.__self__}, False
    if isinstance(value, functools.partial):
        given = {str(n): part for n, part in enumerate(value.args)}
        return {"function": value.func, **given, **value.keywords}, False
    if isinstance(value, types.FunctionType):
        parts = {str(n): part for n, part in enumerate(value.__defaults__ or ())}
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is not assigned yet.
                parts[name] = cell.cell_contents
        return parts | (value.__kwdefaults__ or {}), True
    if type(value).__module__.partition(".")[0] in ("journal", "asyncio", "threading", "logging"):
        return {}, True
    parts = {str(name): part for name, part in list(getattr(value, "__dict__", {}).items())}
    for each in type(value).__mro__:
        for name, slot in vars(each).items():
            if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__"):
                with contextlib.suppress(AttributeError):
                    parts[name] = slot.__get__(value)
    is_data = isinstance(value, msgspec.Struct) or hasattr(type(value), "model_fields")
    return parts, not (is_data or dataclasses.is_dataclass(value))
