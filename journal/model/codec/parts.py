"""What a value is made of: one view of containers and of every type of record."""

import collections
import copy
import dataclasses
import functools
import types
from typing import Any

import msgspec

from journal.model.codec import models

CLASS_KEY = "$journal_class"
"""In a record's JSON, the name of its class, where the declared type alone would not tell."""

SCALARS = frozenset({str, int, float, bool, type(None)})
SEQUENCES = (list, tuple, collections.deque)
SETS = (set, frozenset)


@models.per_class
def field_names(cls: Any) -> tuple[str, ...] | None:
    """The fields of a dataclass, `Struct`, attrs class or model. None for any other class."""
    if issubclass(cls, msgspec.Struct):
        return cls.__struct_fields__  # type: ignore[no-any-return]
    if hasattr(cls, "__dataclass_fields__"):
        return tuple(field.name for field in dataclasses.fields(cls))
    if hasattr(cls, "__attrs_attrs__"):
        return tuple(field.name for field in cls.__attrs_attrs__)
    return tuple(cls.model_fields) if models.is_model(cls) else None


def is_record_class(cls: Any) -> bool:
    return isinstance(cls, type) and field_names(cls) is not None


def is_record(value: Any) -> bool:
    return field_names(type(value)) is not None


def fields(value: Any) -> dict[str, Any] | None:
    """A record's fields by name, or None if it is no record."""
    if (names := field_names(type(value))) is None:
        return None
    found = {name: getattr(value, name) for name in names}
    return found | (value.model_extra or {}) if models.is_model(type(value)) else found


def attributes(value: Any) -> dict[str, Any]:
    """What an object holds beside its fields, short of what it can work out again."""
    names = field_names(cls := type(value)) or ()
    private = value.__pydantic_private__ if models.is_model(cls) else None
    if (held := getattr(value, "__dict__", {}) | (private or {})).keys() <= set(names):
        return {}
    return {
        name: each
        for name, each in held.items()
        if name not in names
        and not name.startswith("__")
        and not isinstance(getattr(cls, name, None), functools.cached_property)
    }


def assemble(cls: Any, found: dict[str, Any], extras: Any, given: Any) -> Any:
    """A record that holds what is given, made with none of its class's code."""
    for name in field_names(cls) or ():
        if name not in found:
            found[name] = _default(cls, name)
    if issubclass(cls, msgspec.Struct):
        return cls(**found)
    record = models.blank(cls, extras, given) if models.is_model(cls) else object.__new__(cls)
    put(record, found)
    return record


def put(holder: Any, values: dict[str, Any]) -> None:
    """Set attributes, past any property or `__setattr__`."""
    cls: Any = type(holder)
    slots, private = _slots(cls), cls.__private_attributes__ if models.is_model(cls) else ()
    if not private and slots.keys().isdisjoint(values) and hasattr(holder, "__dict__"):
        vars(holder).update(values)
        return
    for name, value in values.items():
        if name in slots:
            slots[name].__set__(holder, value)
        else:
            (holder.__pydantic_private__ if name in private else holder.__dict__)[name] = value


@models.per_class
def _slots(cls: Any) -> dict[str, Any]:
    members = {name: each for base in cls.__mro__[::-1] for name, each in vars(base).items()}
    return {k: each for k, each in members.items() if type(each) is types.MemberDescriptorType}


def _default(cls: Any, name: str) -> Any:
    """Of a field that the class has gained since. It must be a constant, or an empty container."""
    field: Any = getattr(cls, "__dataclass_fields__", {}).get(name)
    if issubclass(cls, msgspec.Struct):
        field = next(each for each in msgspec.structs.fields(cls) if each.name == name)
    elif models.is_model(cls):
        field = cls.model_fields[name]
    if field is not None and field.default_factory in (list, dict, set):
        return field.default_factory()
    if field is not None and type(field.default) in (*SCALARS, tuple, list, dict):
        return copy.copy(field.default)
    raise ValueError(f"{cls.__name__} has gained the field {name!r}; give it a constant default")


def parts(value: Any) -> dict[Any, Any] | None:
    """What a sequence, a dict or a record holds, by index, key or name."""
    if type(value) in SCALARS:
        return None
    if isinstance(value, dict):
        return value
    if isinstance(value, SEQUENCES):
        return dict(enumerate(value))
    return fields(value)


def in_order(members: Any) -> list[Any]:
    """A set's members in an order that no hash seed affects."""
    if {type(member) for member in members} in ({int}, {str}):
        return sorted(members)
    return sorted(members, key=_sort_key)


def _sort_key(value: Any) -> str:
    if isinstance(value, SETS):
        return repr(sorted(map(_sort_key, value)))
    if (inner := parts(value)) is not None:
        return repr([_sort_key(each) for each in inner.values()])
    return msgspec.json.encode(value, enc_hook=str).decode()
