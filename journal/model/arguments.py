"""What tells one call from another on a replay: its function's name, and its arguments' digest."""

import dataclasses
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import FunctionType
from typing import Any
from uuid import UUID

import msgspec

from journal.model import paths

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_TEXT = frozenset({str})
_SHOWN_AS_TEXT = date, time, timedelta, Decimal, Fraction, UUID, PurePath, complex, range
_IDENTIFIERS = "pk", "id", "name"
_NO_DEFAULT = object()
_TAG = msgspec.msgpack.Ext(0, b"")
"""Starts the outline of anything but a scalar, a list or a dict, so that none passes for those."""

_pack = msgspec.msgpack.Encoder(order="sorted").encode


def function_name(function: Any) -> str:
    """The same in every process, and after a move to another module. Empty if there is none."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    if isinstance(function, FunctionType) and function.__name__ == "<lambda>":
        used = function.__code__.co_names + function.__code__.co_freevars
        return f"lambda: {' '.join(sorted(used))}" if used else ""
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def digest(arguments: tuple[Any, ...], nameless: list[object]) -> str:
    """Data counts by its value, and any other object by its class and its `pk`, `id` and `name`.

    `nameless` gets the objects that have only their class to count by.
    """
    if _SCALARS.issuperset(map(type, arguments)):
        return paths.digest(ascii(arguments))
    return hashlib.sha256(_as_bytes(_Outline(nameless).of(arguments))).hexdigest()[:20]


def _as_bytes(outline: Any) -> bytes:
    try:
        return _pack(outline)
    except (UnicodeEncodeError, OverflowError):  # Half of a surrogate pair, or a huge integer.
        return ascii(_sorted(outline)).encode()


def _sorted(outline: Any) -> Any:
    if type(outline) is dict:
        return {key: _sorted(outline[key]) for key in sorted(outline)}
    if isinstance(outline, list | tuple):
        return list(map(_sorted, outline))
    return ... if outline is _TAG else outline


class _Outline:
    def __init__(self, nameless: list[object]) -> None:
        self._nameless, self._around = nameless, set[int]()
        self._records: dict[type, list[tuple[str, Any]]] = {}
        """For a history of thousands of records, their class is examined only once."""

    def of(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if id(value) in self._around:
            return (_TAG,)
        self._around.add(id(value))
        outline: Any
        if (fields := self._records.get(type(value))) is not None:
            outline = _TAG, type(value).__name__, self._of_fields(value, fields)
        elif isinstance(value, (list, tuple)):  # A stored tuple may come back as a list.
            outline = [e if type(e) in _SCALARS else self.of(e) for e in value]
        elif isinstance(value, (dict, Mapping)) and _TEXT.issuperset(map(type, value)):
            outline = {k: e if type(e) in _SCALARS else self.of(e) for k, e in value.items()}
        else:
            outline = _TAG, *self._of_other(value)
        self._around.remove(id(value))
        return outline

    def _of_other(self, value: Any) -> tuple[Any, ...]:
        name = type(value).__name__
        if isinstance(value, Mapping):
            return "map", sorted(_as_bytes((self.of(k), self.of(v))) for k, v in value.items())
        if isinstance(value, Set):
            return "set", sorted(_as_bytes(self.of(each)) for each in value)
        if isinstance(value, Enum):
            return name, self.of(value.value)
        if isinstance(value, (str, int, float, *_SHOWN_AS_TEXT)):
            return name, str(value)
        if isinstance(value, BaseException):
            return name, str(value)  # A replayed error keeps no more for certain.
        if isinstance(value, functools.partial):
            return name, self.of((value.func, value.args, value.keywords))
        if isinstance(value, type) or inspect.isroutine(value):
            return "function", function_name(value)
        if (declared := _fields(value)) is not None:
            fields = [
                (field, usual if usual is _NO_DEFAULT else _Outline([]).of(usual))
                for field, usual in declared
            ]
            if getattr(value, "__pydantic_extra__", None) is None:
                self._records[type(value)] = fields
            return name, self._of_fields(value, fields)
        try:
            with memoryview(value) as view:
                return name, view.shape, paths.digest(view.hex())
        except (TypeError, ValueError):
            pass
        known = [self._identifier(value, each) for each in _IDENTIFIERS]
        if not any(known):
            self._nameless.append(value)
        return name, known

    def _of_fields(self, value: Any, fields: list[tuple[str, Any]]) -> dict[str, Any]:
        """A field that has its default is left out, so that a class may gain one."""
        found = {}
        for field, usual in fields:
            if type(each := getattr(value, field, None)) not in _SCALARS:
                each = self.of(each)
            if each != usual:
                found[field] = each
        return found

    @staticmethod
    def _identifier(value: Any, attribute: str) -> str | None:
        try:
            found = getattr(value, attribute, None)
        except Exception:  # Such as a detached row of an ORM.
            return None
        return str(found) if isinstance(found, str | int | UUID) else None


def _fields(value: Any) -> Iterator[tuple[str, Any]] | None:
    """Each field that a record is compared by, with its default."""
    cls, pydantic = type(value), sys.modules.get("pydantic")
    declared: list[tuple[str, Any, Any]]
    if dataclasses.is_dataclass(cls):
        declared = [
            (f.name, f.default, f.default_factory) for f in dataclasses.fields(cls) if f.compare
        ]
    elif isinstance(value, msgspec.Struct):
        names, defaults = cls.__struct_fields__, cls.__struct_defaults__
        if not cls.__struct_config__.eq:  # An `Intent`, whose id is another in a fork.
            return iter(()) if cls.__module__.startswith("journal.") else None
        padded = (_NO_DEFAULT,) * (len(names) - len(defaults)) + defaults
        declared = [(n, d, getattr(d, "factory", None)) for n, d in zip(names, padded, strict=True)]
    elif pydantic is not None and isinstance(value, pydantic.BaseModel):
        declared = [(n, f.default, f.default_factory) for n, f in cls.model_fields.items()]
        declared += [(n, _NO_DEFAULT, None) for n in value.model_extra or ()]
    else:
        return None
    return ((name, _default(*rest)) for name, *rest in declared)


def _default(default: Any, factory: Any) -> Any:
    if factory in (list, dict, set):
        return factory()
    is_data = type(default) in _SCALARS or isinstance(default, Enum | tuple | list | dict)
    return default if is_data else _NO_DEFAULT
