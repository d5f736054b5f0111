"""A graph's values as MessagePack that keeps their types, and names nothing but data classes.

LangGraph's own encoding turns tuples into lists and a model's parts into dicts, and cannot name a
nested, local or generic class. A replay must hand a node's result back as it was, so those types
have codes of their own here. All others are left to LangGraph.
"""

import dataclasses
import enum
import functools
import sys
import typing
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakValueDictionary

import ormsgpack
import pydantic
from langchain_core.runnables import Runnable
from langgraph.types import Send

from journal.model.codec import models

_COLLECTION, _MODEL, _DUMPED_MODEL, _DATACLASS, _NAMED_TUPLE, _ENUM, _SEND = range(64, 71)
_COLLECTIONS: dict[str, type] = {each.__name__: each for each in (tuple, set, frozenset, deque)}
_OPTIONS = (
    ormsgpack.OPT_NON_STR_KEYS
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
    | ormsgpack.OPT_REPLACE_SURROGATES
)
_DATA = (pydantic.BaseModel, pydantic.SecretStr, pydantic.SecretBytes, enum.Enum)

_local_classes = WeakValueDictionary[tuple[str, ...], type]()


def is_data_class(found: object) -> bool:
    if not isinstance(found, type) or issubclass(found, Runnable):
        return False
    return issubclass(found, _DATA) or dataclasses.is_dataclass(found) or _is_named_tuple(found)


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def imported(module: str, qualified_name: str) -> Any:
    """Through `__dict__`, since a module's `__getattr__` may import."""
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found


def pack(value: object, pack_other: Callable[[object], bytes]) -> bytes:
    names: dict[type, list[Any] | None] = {}

    def packed(value: object) -> bytes:
        try:
            return ormsgpack.packb(value, default=extension, option=_OPTIONS)
        except TypeError as error:
            if "Dict key" not in str(error):
                raise
            return pack_other(value)  # It has keys, such as tuples, that only LangGraph's takes.

    def extension(value: Any) -> Any:
        cls = type(value)
        if cls in _COLLECTIONS.values():
            return ormsgpack.Ext(_COLLECTION, packed([cls.__name__, list(value)]))
        if cls is Send:
            return ormsgpack.Ext(_SEND, packed([value.node, value.arg, value.timeout]))
        if cls not in names:
            is_langgraphs = cls.__module__.startswith("langgraph.checkpoint.")
            names[cls] = _name(cls) if is_data_class(cls) and not is_langgraphs else None
        if (name := names[cls]) is not None:
            for code, parts in _forms(value):
                try:
                    return ormsgpack.Ext(code, packed([name, *parts]))
                except TypeError:
                    if code != _MODEL:
                        raise
        return ormsgpack.unpackb(
            pack_other(value), ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS
        )

    return packed(value)


class _Model(typing.NamedTuple):
    fields: frozenset[str]
    excludes_fields: bool
    allows_extras: bool
    is_only_data: bool
    """No code of its own takes part in making an instance from stored values."""


@models.per_class
def _model(cls: Any) -> _Model | None:
    if not issubclass(cls, pydantic.BaseModel):
        return None
    fields, is_root = cls.model_fields, issubclass(cls, pydantic.RootModel)
    return _Model(
        frozenset(fields),
        any(field.exclude for field in fields.values()),
        cls.model_config.get("extra") == "allow",
        not (is_root or cls.__pydantic_post_init__),
    )


def _forms(value: Any) -> Iterator[tuple[int, list[Any]]]:
    """The ways to store an instance of a data class, the most exact first."""
    if (model := _model(type(value))) is not None:
        if not model.excludes_fields:
            values = vars(value)
            if values.keys() != model.fields:
                values = {name: each for name, each in values.items() if name in model.fields}
            yield _MODEL, [values, value.model_extra, sorted(value.model_fields_set)]
        yield _DUMPED_MODEL, [value.model_dump(mode="json", by_alias=True, round_trip=True)]
    elif isinstance(value, enum.Enum):
        yield _ENUM, [value.value]
    elif isinstance(value, tuple):
        yield _NAMED_TUPLE, [dict(zip(value._fields, value, strict=True))]  # type: ignore[attr-defined]
    elif dataclasses.is_dataclass(value):
        yield _DATACLASS, [{f.name: getattr(value, f.name) for f in dataclasses.fields(value)}]


def unpack(
    data: bytes, unpack_other: Callable[[bytes], Any], allows: Callable[[type], bool]
) -> Any:
    def unpacked(data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=extension, option=ormsgpack.OPT_NON_STR_KEYS)

    def extension(code: int, data: bytes) -> Any:
        try:
            if not _COLLECTION <= code <= _SEND:
                return unpack_other(ormsgpack.packb(ormsgpack.Ext(code, data)))
            name, *parts = unpacked(data)
            if code == _COLLECTION:
                return _COLLECTIONS[name](parts[0])
            if code == _SEND:
                return Send(name, parts[0], timeout=parts[1])
            if (key := ormsgpack.packb(name)) not in classes:
                classes[key] = _allowed_class(name, allows)
            return _build(code, classes[key], *parts)
        except Exception as error:
            errors.append(error)  # The unpacker would replace it with one that names no cause.
            raise

    errors: list[Exception] = []
    classes: dict[bytes, type] = {}
    try:
        return unpacked(data)
    except ValueError as error:
        raise ValueError(str(errors[0] if errors else error)) from error


def _allowed_class(name: Any, allows: Callable[[type], bool]) -> Any:
    cls = _find(*name)
    if not (is_data_class(cls) and allows(cls)):
        raise ValueError(
            f"it names {'.'.join(name[:2])!r:.200}, which is not a data class that this process "
            "has defined and allows; import that first"
        )
    return cls


def _build(code: int, cls: Any, *parts: Any) -> Any:
    if code == _MODEL:  # Its values have been through its validators once.
        (values, extras, given), model = parts, _model(cls)
        is_unchanged = model and (model.fields, model.allows_extras) == (
            values.keys(),
            extras is not None,
        )
        if not (model and is_unchanged and model.is_only_data):
            return cls.model_construct(set(given), **values, **(extras or {}))
        vars(value := models.blank(cls, extras, given)).update(values)
        return value
    if code == _DUMPED_MODEL:
        return cls.model_validate(parts[0], strict=False)
    if code == _ENUM:
        return cls(parts[0])
    if code == _NAMED_TUPLE:
        return cls(**parts[0])
    set_later = {field.name for field in dataclasses.fields(cls) if not field.init}
    value = cls(**{name: each for name, each in parts[0].items() if name not in set_later})
    for field in dataclasses.fields(cls):  # `__post_init__` may have changed them a second time.
        if field.name in parts[0]:
            object.__setattr__(value, field.name, parts[0][field.name])
    return value


def _name(cls: Any) -> list[Any]:
    """Its module, its qualified name, its fields if no module holds it, and its type arguments."""
    generic = getattr(cls, "__pydantic_generic_metadata__", None) or {}
    origin = generic.get("origin") or typing.get_origin(cls) or cls
    arguments = generic.get("args") or typing.get_args(cls)
    module, name = getattr(origin, "__module__", ""), getattr(origin, "__qualname__", "")
    fields = None
    if is_data_class(origin) and imported(module, name) is not origin:
        fields = _fields(origin)
        _local_classes[module, name, *fields] = origin
    return [module, name, fields, [_name(each) for each in arguments]]


def _fields(cls: Any) -> list[str]:
    holders = "model_fields", "__members__", "__dataclass_fields__", "_fields"
    return next((list(getattr(cls, each)) for each in holders if hasattr(cls, each)), [])


def _find(module: str, name: str, fields: list[str] | None, arguments: list[Any]) -> Any:
    found = imported(module, name) if fields is None else _local(module, name, fields)
    if not isinstance(found, type):
        return None
    types = tuple(_find(*each) for each in arguments)
    takes_types = issubclass(found, pydantic.BaseModel) or found in (list, dict, set, tuple)
    # Without its arguments, such as a union, a generic model still compares as equal.
    return _with_types(found, types) if takes_types and types and all(types) else found


@functools.lru_cache(256)
def _with_types(generic: Any, types: tuple[Any, ...]) -> Any:
    return generic[types]


def _local(module: str, name: str, fields: list[str]) -> type | None:
    """A class that a function has defined: the one last stored here, or the newest like it."""
    key, unseen, seen = (module, name, *fields), list[type]([object]), set[int]()
    while key not in _local_classes and unseen:
        cls = unseen.pop()
        if id(cls) not in seen:
            seen.add(id(cls))
            unseen += type.__subclasses__(cls)
            is_alike = cls.__qualname__ == name and cls.__module__ == module
            if is_alike and is_data_class(cls) and _fields(cls) == fields:
                _local_classes[key] = cls
    return _local_classes.get(key)
