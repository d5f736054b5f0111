"""Objects of no declared type, such as those in a run's context, as JSON and back.

An object is stored as its class's name and its attributes. Reading one imports nothing and calls
no constructor of the user's: the class must be loaded already.
"""

import dataclasses
import sys
from collections import Counter, OrderedDict, deque
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import MemberDescriptorType, SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

_DEEPEST = 24
_SCALARS = {kind.__name__: kind for kind in (bytes, date, time, timedelta, Decimal, UUID)}
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}
_NOT_DATA = ("close", "aclose", "__enter__", "__aenter__", "__call__", "get_secret_value")
_DATABASE_ROW = ("__mapper__", "refresh_from_db")


class NotData(Exception):
    """A value cannot be stored, or its class is not loaded."""


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def attributes(value: object, own_package: str = "") -> dict[str, Any] | None:
    """An object's state, or None for what is no data: a client, a lock, a function, a secret.

    Of an installed library's objects only records count, as the others may hold credentials.
    `own_package` is the application's, which may be installed too.
    """
    kind = type(value)
    if kind is SimpleNamespace:
        return dict(vars(value))
    packages = {package_of(base) for base in kind.__mro__[:-1]}
    if kind is object or (packages - {"typing", "abc"}) & sys.stdlib_module_names:
        return None
    if any(name in vars(base) for base in kind.__mro__ for name in _NOT_DATA + _DATABASE_ROW):
        return None
    is_record = isinstance(value, msgspec.Struct) or hasattr(kind, "model_fields")
    if not (is_record or dataclasses.is_dataclass(kind) or package_of(kind) == own_package):
        source = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        if "site-packages" in source or "dist-packages" in source:
            return None
    found = dict(getattr(value, "__dict__", ()))
    for base in kind.__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType) and hasattr(value, name):
                found[name] = slot.__get__(value)
    found.pop("__orig_class__", None)
    return found if found or hasattr(value, "__dict__") else None


def hidden(value: object) -> set[str]:
    """The fields with `repr=False`, which is how tokens and caches are marked."""
    if dataclasses.is_dataclass(value):
        return {field.name for field in dataclasses.fields(value) if not field.repr}
    fields = getattr(type(value), "model_fields", None)
    return {name for name, field in fields.items() if not field.repr} if fields else set()


def set_attribute(target: object, name: str, value: object) -> None:
    """Go round validators and setters: the value has been through them once."""
    if isinstance(target, msgspec.Struct):
        msgspec.structs.force_setattr(target, name, value)
    else:
        object.__setattr__(target, name, value)


def dump(value: Any, own_package: str = "", depth: int = _DEEPEST) -> Any:
    def inner(part: object) -> Any:
        return dump(part, own_package, depth - 1)

    kind = type(value)
    if value is None or kind is bool or (kind is int and abs(value) < 2**63):
        return value
    if kind is str:
        return value
    if kind in (int, float):
        return [kind.__name__, repr(value)]
    if kind is datetime:
        return ["datetime", value.isoformat(), getattr(value.tzinfo, "key", None)]
    if kind in _SCALARS.values():
        return [kind.__name__, msgspec.to_builtins(value)]
    if isinstance(value, PurePath):
        return ["path", _name(kind), str(value)]
    if not depth:
        raise NotData(f"a {kind.__name__} that is nested too deeply, or contains itself")
    if isinstance(value, Enum):
        return ["enum", _name(kind), inner(value.value)]
    if kind in _SEQUENCES.values() and getattr(value, "maxlen", None) is None:
        return [kind.__name__, [inner(item) for item in list(value)]]
    if kind in _MAPPINGS.values():
        pairs = list(value.items())
        return [kind.__name__, [[inner(each) for each in pair] for pair in pairs]]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return ["named tuple", _name(kind), [inner(item) for item in value]]
    if (state := attributes(value, own_package)) is None:
        raise NotData(f"a {kind.__name__}")
    return ["object", _name(kind), {name: inner(each) for name, each in state.items()}]


def load(stored: Any) -> Any:
    match stored:
        case ["int", text]:
            return int(text)
        case ["float", text]:
            return float(text)
        case ["datetime", text, zone]:
            moment = datetime.fromisoformat(text)
            return moment.astimezone(ZoneInfo(zone)) if zone else moment
        case ["path", name, text]:
            return _loaded_class(name, PurePath)(text)
        case ["enum", name, value]:
            return _loaded_class(name, Enum)(load(value))
        case ["named tuple", name, items]:
            return tuple.__new__(_loaded_class(name, tuple), map(load, items))
        case ["object", name, state]:
            return _rebuild(_loaded_class(name, object), {n: load(v) for n, v in state.items()})
        case [tag, items] if tag in _SEQUENCES:
            return _SEQUENCES[tag](map(load, items))
        case [tag, pairs] if tag in _MAPPINGS:
            return _MAPPINGS[tag]({load(key): load(value) for key, value in pairs})
        case [tag, value]:
            return msgspec.convert(value, _SCALARS[tag])
    return stored


def _rebuild(kind: Any, state: dict[str, Any]) -> Any:
    if kind is SimpleNamespace or issubclass(kind, msgspec.Struct):
        return kind(**state)
    if package_of(kind) in sys.stdlib_module_names or hasattr(kind, "__del__"):
        raise NotData(f"a {kind.__name__}")
    made = object.__new__(kind)
    for name, value in state.items():
        set_attribute(made, name, value)
    return made


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _loaded_class(name: str, base: type) -> Any:
    module, _, qualified = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, base):
        return found
    waiting, seen = [base], set()  # A class that a function made has no place in its module.
    while waiting:
        if id(kind := waiting.pop()) not in seen:
            seen.add(id(kind))
            if _name(kind) == name:
                return kind
            waiting += type.__subclasses__(kind)
    raise NotData(f"a {qualified}, whose class is no longer in {module}")
