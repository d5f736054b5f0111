"""What a declared type is made of, and whether it can be stored."""

import dataclasses
import types
import typing
from typing import Any

import msgspec
import msgspec.inspect as shapes

from journal.model.codec import models
from journal.model.codec.parts import is_record_class

_JSON_CLASSES = (str, int, float, bool, list, dict)
_NO_KEYS = (
    shapes.BoolType,
    shapes.CollectionType,
    shapes.DataclassType,
    shapes.NamedTupleType,
    shapes.StructType,
    shapes.TupleType,
)


def is_union(declared: Any) -> bool:
    return typing.get_origin(declared) in (typing.Union, types.UnionType)


def is_typed_dict(declared: Any) -> bool:
    return isinstance(declared, type) and hasattr(declared, "__required_keys__")


def stands_for(declared: Any) -> Any:
    """The type behind a `NewType` or an alias, or None."""
    if isinstance(declared, typing.NewType):
        return declared.__supertype__
    return declared.__value__ if type(declared).__name__ == "TypeAliasType" else None


def field_types(cls: type) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    if dataclasses.is_dataclass(cls):
        return {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    return {k: v for k, v in hints.items() if typing.get_origin(v) is not typing.ClassVar}


def mentioned(declared: Any) -> list[Any]:
    """The type and all that it names, at any depth, short of the fields of Pydantic's models."""
    found: dict[int, Any] = {}
    todo = [declared]
    while todo:
        if id(each := todo.pop()) in found:
            continue
        found[id(each)] = each
        origin, arguments = typing.get_origin(each), typing.get_args(each)
        if origin is typing.Annotated:
            todo.append(arguments[0])
        elif origin is not None:
            todo += [] if origin is typing.Literal else [origin, *arguments]
        elif (behind := stands_for(each)) is not None:
            todo.append(behind)
        elif has_fields(each) and not models.is_model(each):
            try:
                todo += field_types(each).values()
            except NameError:
                continue  # msgspec, or Pydantic, either knows the name or says so.
    return list(found.values())


def has_fields(declared: Any) -> bool:
    is_named_tuple = isinstance(declared, type) and hasattr(declared, "_fields")
    return is_record_class(declared) or is_typed_dict(declared) or is_named_tuple


@models.per_class
def has_pydantic_json(cls: type) -> bool:
    """Whether Pydantic writes and reads this class's JSON, and not msgspec."""
    if not models.is_pydantic(cls):
        return False
    # Journals hold Pydantic's dataclasses as msgspec wrote them. The two differ on bytes.
    return not (dataclasses.is_dataclass(cls) and bytes in mentioned(cls))


def check_storable(declared: Any, read_elsewhere: type) -> None:
    """Refuse a class that JSON cannot become, which msgspec notices only when it meets a value.

    A field with a default is let through, since it may never be set.
    """
    todo, seen = [shapes.type_info(declared)], set()
    while todo:
        if id(shape := todo.pop()) in seen:
            continue
        seen.add(id(shape))
        if isinstance(shape, shapes.CustomType):
            _check_class(shape.cls, read_elsewhere)
        if isinstance(shape, shapes.DictType) and isinstance(shape.key_type, _NO_KEYS):
            raise TypeError("the keys of a dict must be strings or numbers; use a list of pairs")
        for part in msgspec.structs.astuple(shape):
            for inner in part if isinstance(part, tuple) else [part]:
                if isinstance(inner, shapes.Field) and inner.required:
                    todo.append(inner.type)
                elif isinstance(inner, shapes.Type):
                    todo.append(inner)


def _check_class(cls: type, read_elsewhere: type) -> None:
    if models.is_pydantic(cls):
        models.check_storable(models.adapter_of(cls))
    elif not isinstance(cls, read_elsewhere) and not any(
        isinstance(each(), cls) for each in _JSON_CLASSES
    ):
        raise TypeError(
            f"a {cls.__name__} has no JSON form; declare a dataclass, a Pydantic model or "
            "plain data in its place"
        )
