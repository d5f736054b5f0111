"""JSON with what the libraries leave out: the order of sets, zones, classes, and binary data."""

import base64
import contextlib
import copy
import enum
import math
from collections.abc import Callable, Iterator
from datetime import datetime, time
from typing import Any

import msgspec

from journal.model.codec import models, zones
from journal.model.codec.declared import has_pydantic_json
from journal.model.codec.parts import (
    CLASS_KEY,
    SCALARS,
    SEQUENCES,
    SETS,
    attributes,
    fields,
    in_order,
)

BINARY = "$journal_base64:"
"""Starts the text of bytes that are no UTF-8, which Pydantic does not write."""

_encode = msgspec.json.Encoder().encode


class _InOrder:
    """Makes a set yield the given items, so that it is still a set to whoever writes it."""

    items: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


class _OrderedSet(_InOrder, set[Any]):
    pass


class _OrderedFrozenSet(_InOrder, frozenset[Any]):
    pass


def write(
    value: Any,
    with_zones: bool = True,
    with_binary: bool = True,
    names_class: Callable[[type], bool] | None = None,
) -> bytes:
    """`names_class` picks the records whose JSON gets the name of their class."""

    def ready(part: Any, in_model: bool) -> Any:
        """The part, or a copy of it that is fit to write."""
        cls: Any = type(part)
        if cls in SCALARS:
            if cls is float and not math.isfinite(part) and not in_model:
                raise ValueError(f"JSON has no {part}; use None or a string")
            return part
        if cls is datetime or cls is time:
            return (with_zones and zones.spell(part)) or part
        if cls is bytes and in_model and with_binary and not _is_text(part):
            return BINARY + base64.b64encode(part).decode()
        if isinstance(part, dict):
            items = [(key_of(key), ready(each, in_model)) for key, each in part.items()]
            is_same = all(
                new[0] is old[0] and new[1] is old[1]
                for new, old in zip(items, part.items(), strict=True)
            )
            return part if is_same else dict(items)
        if isinstance(part, SEQUENCES):
            members = [ready(each, in_model) for each in part]
            if all(new is old for new, old in zip(members, part, strict=True)):
                return part
            return tuple.__new__(cls, members) if isinstance(part, tuple) else cls(members)
        if isinstance(part, SETS):
            ordered = _OrderedSet(part) if isinstance(part, set) else _OrderedFrozenSet(part)
            ordered.items = [ready(each, in_model) for each in in_order(part)]
            return ordered
        if isinstance(part, str) and not isinstance(part, enum.Enum) and not attributes(part):
            return str.__str__(part)
        by_pydantic = not in_model and has_pydantic_json(cls)
        if (found := fields(part)) is not None:
            new = {name: ready(each, in_model or by_pydantic) for name, each in found.items()}
            part = _with(
                part, {name: each for name, each in new.items() if each is not found[name]}
            )
        is_named = found is not None and not in_model and names_class and names_class(cls)
        if not by_pydantic and not is_named:
            return part
        data = models.dump(part) if by_pydantic else _encode(part)
        return msgspec.Raw(_with_class_name(data, cls) if is_named else data)

    def key_of(key: Any) -> Any:
        return ready(key, True) if type(key) in (datetime, time) else key

    return _encode(ready(value, False))


def revive(value: Any) -> Any:
    """Parsed JSON, with the times and bytes that `write` spelled out as objects again."""
    if isinstance(value, dict):
        return {revive(key): revive(each) for key, each in value.items()}
    if isinstance(value, list):
        return [revive(each) for each in value]
    if isinstance(value, str) and value.startswith(BINARY):
        with contextlib.suppress(ValueError):
            if not _is_text(data := base64.b64decode(value[len(BINARY) :], validate=True)):
                return data
    return zones.parse(value) if isinstance(value, str) and zones.is_marked(value) else value


def _is_text(data: bytes) -> bool:
    return len(data.decode(errors="ignore").encode()) == len(data)


def _with(record: Any, changes: dict[str, Any]) -> Any:
    if not changes:
        return record
    record = copy.copy(record)
    for name, value in changes.items():
        if isinstance(record, msgspec.Struct):
            msgspec.structs.force_setattr(record, name, value)
        elif models.is_model(type(record)) and name in (record.model_extra or ()):
            record.model_extra[name] = value
        else:
            object.__setattr__(record, name, value)
    return record


def _with_class_name(data: bytes, cls: type) -> bytes:
    if not data.startswith(b"{"):
        return data
    named = _encode({CLASS_KEY: cls.__name__})
    return named if data == b"{}" else named[:-1] + b"," + data[1:]
