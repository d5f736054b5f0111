"""A result that no declared type describes: plain JSON, and a tree of the types that it had.

A type is one of the built-in ones below, or an enum, named tuple or record that the program has
loaded. Nothing is imported, and no constructor or validator runs, whatever the stored tree names.
"""

import collections
import enum
import math
import pathlib
import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from journal.model.codec import models, notes, parts, zones
from journal.model.codec.columns import MAX_DEPTH, TooLarge
from journal.model.loaded import find_class

_SURROGATE = re.compile("[\ud800-\udfff]")
_AS_THEY_ARE = frozenset({int, bool, type(None)})
_SEQUENCES: tuple[Any, ...] = (list, tuple, set, frozenset, collections.deque)
_MAPPINGS: tuple[Any, ...] = (dict, collections.OrderedDict, collections.Counter)
_BY_MSGSPEC = (bytes, bytearray, date, timedelta, Decimal, uuid.UUID)
_BY_TEXT = (float, complex, pathlib.PurePosixPath, pathlib.PureWindowsPath, pathlib.Path)
_BUILT_IN: dict[str, Any] = {
    cls.__name__: cls for cls in (*_SEQUENCES, *_MAPPINGS, *_BY_MSGSPEC, *_BY_TEXT)
}

_Tree = Any
"""0 for plain JSON. Otherwise a list: a type's name, then what that type needs."""


def write(
    value: Any, limit: int, binary: list[bytes] | None = None
) -> tuple[str, list[str], list[type]]:
    """The stored text, the changes of form, and the classes that it names.

    With `binary`, the value's `bytes` are appended to that, and the text has only their sizes.
    """
    writer = _Writer(limit, binary)
    data, tree = writer.write(value, 0)
    text = msgspec.json.encode(data).decode()
    return notes.attach({"types": tree}, text), list(writer.changes), list(writer.classes)


def read(text: str, known: Iterable[Any] = (), binary: Sequence[bytes] = ()) -> Any:
    """The classes in `known` go before others of the same name."""
    noted, own = notes.detach(text)
    return _Reader(known, binary).read(msgspec.json.decode(own), noted["types"])


class _Writer:
    def __init__(self, limit: int, binary: list[bytes] | None) -> None:
        self._binary = binary
        self._limit = self._room = limit
        self.changes: dict[str, None] = {}
        self.classes: dict[type, None] = {}
        self._names: dict[type, list[str]] = {}

    def write(self, value: Any, depth: int) -> tuple[Any, _Tree]:
        cls = type(value)
        data: Any
        self._room -= 1 + (len(value) if cls is str or cls is bytes else 0)
        if self._room < 0:
            raise TooLarge(self._limit)
        if cls is str and not value.isascii() and _SURROGATE.search(value):
            return value.replace("\\", "\\\\").encode(errors="backslashreplace").decode(), ["str"]
        if cls in parts.SCALARS and (cls is not float or math.isfinite(value)):
            return value, 0
        if depth >= MAX_DEPTH:
            raise RecursionError
        if cls is datetime or cls is time:
            if change := zones.change(value, value):
                self.changes[change] = None
            return zones.as_text(value), ["time"]
        if cls in _MAPPINGS:
            data, trees, keys = self._entries(value.items(), depth)
            return data, [cls.__name__, trees, keys] if cls is not dict or trees or keys else 0
        if cls in _SEQUENCES:
            data, trees = self._items(
                parts.in_order(value) if cls in parts.SETS else value, depth + 1
            )
            longest = [value.maxlen] if cls is collections.deque else []
            return data, [cls.__name__, trees, *longest] if cls is not list or trees else 0
        if parts.field_names(cls) is not None:
            return self._record(value, depth)
        if isinstance(value, enum.Enum):
            return self.write(value.value, depth)[0], ["enum", self._name(cls), value.name]
        if isinstance(value, tuple) and hasattr(cls, "_fields") and not parts.attributes(value):
            data, trees = self._items(value, depth + 1)
            return data, ["named tuple", self._name(cls), trees]
        return self._leaf(value, depth)

    def _leaf(self, value: Any, depth: int) -> tuple[Any, _Tree]:
        cls = type(value)
        if cls is bytes and self._binary is not None:
            self._binary.append(value)
            return f"[{len(value):,} bytes]", ["binary", len(self._binary) - 1]
        if cls in _BY_MSGSPEC:
            return msgspec.to_builtins(value), [cls.__name__]
        if cls in _BY_TEXT or cls is type(pathlib.Path()):
            data, tree = self.write(str(value), depth)
            return data, [cls.__name__ if cls in _BY_TEXT else "Path", tree]
        if models.is_url(cls):
            return str(value), ["url", self._name(cls)]
        for base in (dict, list, tuple, set, frozenset, str, int, float, bytes):
            if isinstance(value, base) and not parts.attributes(value):
                self.changes[f"the type {cls.__name__} comes back as {base.__name__}"] = None
                return self.write(str.__str__(value) if base is str else base(value), depth)  # type: ignore[arg-type]
        raise TypeError(f"a {cls.__name__} has no JSON form; return a record or plain data")

    def _record(self, record: Any, depth: int) -> tuple[Any, _Tree]:
        cls = type(record)
        names, more = parts.field_names(cls) or (), parts.attributes(record)
        values = [getattr(record, name) for name in names]
        extras, given = models.state(record) if models.is_model(cls) else (None, None)
        if more or extras:
            entries = [*zip(names, values, strict=True), *more.items(), *(extras or {}).items()]
            data, trees, keys = self._entries(entries, depth)
        else:  # The names of fields need no check.
            self._room -= sum(map(len, names))
            (values, trees), keys = self._items(values, depth + 1), 0
            data = dict(zip(names, values, strict=True))
        size = None if extras is None else len(extras)
        return data, ["record", self._name(cls), trees, keys, size, given]

    def _items(self, items: Iterable[Any], depth: int) -> tuple[list[Any], _Tree]:
        data = list(items)
        trees = [0] * len(data)
        self._room -= len(data)
        for position, each in enumerate(data):
            if (cls := type(each)) is str and each.isascii():
                self._room -= len(each)
            elif cls not in _AS_THEY_ARE:
                self._room += 1  # `write` counts it.
                data[position], trees[position] = self.write(each, depth)
        if self._room < 0:
            raise TooLarge(self._limit)
        return data, trees if any(trees) else 0

    def _entries(self, entries: Any, depth: int) -> tuple[dict[str, Any], _Tree, _Tree]:
        """An object, the types of its values, and its real keys if they are not its names."""
        keys, key_trees = self._items([key for key, _ in entries], depth + 1)
        values, trees = self._items([value for _, value in entries], depth + 1)
        is_plain = not key_trees and {str}.issuperset(map(type, keys))
        if is_plain and len(data := dict(zip(keys, values, strict=True))) == len(keys):
            return data, trees, 0
        names: dict[str, None] = {}
        for number, key in enumerate(keys):
            name = key if type(key) is str else msgspec.json.encode(key).decode()
            while name in names:
                name += f" ({number})"
            names[name] = None
        real = [keys, key_trees] if key_trees or list(names) != keys else 0
        return dict(zip(names, values, strict=True)), trees, real

    def _name(self, cls: type) -> list[str]:
        if cls not in self._names:
            self.classes[origin := models.origin(cls)] = None
            variant = [] if origin is cls else [cls.__name__]
            self._names[cls] = [origin.__module__, origin.__qualname__, *variant]
        return self._names[cls]


class _Reader:
    def __init__(self, known: Iterable[Any], binary: Sequence[bytes]) -> None:
        self._binary = binary
        self._classes: dict[tuple[str, str], Any] = {
            (cls.__module__, cls.__qualname__): cls for cls in known if isinstance(cls, type)
        }

    def read(self, data: Any, tree: _Tree) -> Any:
        match tree:
            case 0:
                return data
            case ["record", name, trees, keys, extras, given]:
                entries, own = self._entries(data, trees, keys), len(data) - (extras or 0)
                more = None if extras is None else dict(entries[own:])
                cls = self._class(name, parts.is_record_class)
                return parts.assemble(cls, dict(entries[:own]), more, given)
            case ["str"]:
                return data.encode("latin-1", "backslashreplace").decode("unicode_escape")
            case ["binary", number]:
                return self._binary[number]
            case ["time"]:
                return zones.parse(data)
            case ["url", name]:
                return self._class(name, models.is_url)(data)
            case ["enum", name, member]:
                cls = self._class(name, lambda cls: issubclass(cls, enum.Enum))
                is_mixed = issubclass(cls, enum.Flag) and member not in cls.__members__
                return cls(data) if is_mixed else cls.__members__[member]
            case ["named tuple", name, trees]:
                cls = self._class(name, lambda cls: len(getattr(cls, "_fields", ())) == len(data))
                return tuple.__new__(cls, self._items(data, trees))
        cls, rest = _BUILT_IN[tree[0]], tree[1:]
        if cls in _MAPPINGS:
            return cls(dict(self._entries(data, *rest)))
        if cls in _SEQUENCES:
            return cls(self._items(data, rest[0]), *rest[1:])
        return cls(self.read(data, *rest)) if cls in _BY_TEXT else msgspec.convert(data, cls)

    def _items(self, data: Iterable[Any], trees: _Tree) -> list[Any]:
        if not trees:
            return list(data)
        return [self.read(e, tree) if tree else e for e, tree in zip(data, trees, strict=True)]

    def _entries(self, data: dict[str, Any], trees: _Tree, keys: _Tree) -> list[tuple[Any, Any]]:
        names = self._items(*keys) if keys else data
        return list(zip(names, self._items(data.values(), trees), strict=True))

    def _class(self, name: list[str], fits: Callable[[Any], bool]) -> Any:
        module, qualified, *variant = name
        if (cls := self._classes.get((module, qualified))) is None:
            cls = self._classes[module, qualified] = find_class(module, qualified)
        if cls is None or not fits(cls):
            raise ValueError(
                f"it holds a {module}.{qualified}, and no such class is loaded, or it has changed; "
                "import it under that name at the top level of a module"
            )
        variants = variant and [each for each in cls.__subclasses__() if [each.__name__] == variant]
        return _check_inert(variants[0] if len(variants) == 1 else cls)


@models.per_class
def _check_inert(cls: Any) -> Any:
    """Making an instance, or dropping it, must run none of the class's code."""
    for method in "__del__", *(["__post_init__"] if issubclass(cls, msgspec.Struct) else []):
        if hasattr(cls, method):
            raise TypeError(f"a {cls.__name__} has {method}, so declare it as the result's type")
    return cls
