"""All that is known of Pydantic, which is looked up and never imported: the user did, or not."""

import enum
import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import msgspec

P = ParamSpec("P")
T = TypeVar("T")

# Under these, what the user wrote decides how a value is read, or the value may be absent.
_UP_TO_THE_USER = ("default", "function-before", "function-plain", "function-wrap")
_NO_JSON = ("callable", "generator", "is-instance", "is-subclass")
_INNER = ("schema", "json_schema", "lax_schema", "items_schema", "values_schema", "choices")

_set = object.__setattr__


def per_class(function: Callable[P, T]) -> Callable[P, T]:
    """Remember what a function has found out about a class."""
    return cast(Callable[P, T], functools.lru_cache(maxsize=1024)(function))


def is_model(cls: Any) -> bool:
    return isinstance(cls, type) and _is_model(cls)


@per_class
def _is_model(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("pydantic.main"), "BaseModel", ()))


def is_pydantic(cls: Any) -> bool:
    """A model, one of Pydantic's dataclasses, or a type such as `AnyUrl` that only it reads."""
    if "pydantic" not in sys.modules or not isinstance(cls, type):
        return False
    if hasattr(cls, "__dataclass_fields__"):
        return "__pydantic_validator__" in vars(cls)
    return hasattr(cls, "__get_pydantic_core_schema__") and not issubclass(
        cls, enum.Enum | msgspec.Struct
    )


def is_metadata(note: Any) -> bool:
    """Whether this argument of `Annotated` is addressed to Pydantic."""
    return type(note).__module__.partition(".")[0] in ("pydantic", "annotated_types")


def adapter_for(declared: Any) -> Any:
    adapter = sys.modules["pydantic"].TypeAdapter(declared)
    adapter.rebuild()  # Raises for a name that is not defined.
    return adapter


adapter_of = per_class(adapter_for)


def dump(value: Any, adapter: Any = None) -> bytes:
    """By field name, and without computed fields. Reading it back shows what else is missing."""
    data: bytes = (adapter or adapter_of(type(value))).dump_json(
        value, by_alias=False, round_trip=True, warnings=False
    )
    return data


def load(adapter: Any, given: Any, *, as_objects: bool = False) -> Any:
    """Validate JSON text, or with `as_objects` a value of which some parts are built already."""
    try:
        if as_objects:
            return adapter.validate_python(given, strict=False, by_alias=True, by_name=True)
        return adapter.validate_json(given, by_alias=True, by_name=True)
    except sys.modules["pydantic"].ValidationError as error:
        # Its own message quotes the input, which may be huge or secret.
        faults = [
            f"{'.'.join(map(str, [error.title, *fault['loc']]))}: {fault['msg']}"
            for fault in error.errors(include_input=False)[:5]
        ]
        raise ValueError("; ".join(faults)) from None


def origin(cls: type) -> type:
    """`Page` and `Page[int]` are two classes to Pydantic, and one to its user."""
    return getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls


def state(model: Any) -> tuple[Any, list[str]]:
    """Its extra fields, and the names of the fields that were set."""
    for name, field in _excluded(type(model)):
        # Text is usually excluded because it is secret, and an object because it is derived.
        if isinstance(text := getattr(model, name), str | bytes) and text != field.default:
            raise ValueError(f"the field {name!r} is excluded, and differs from its default")
    return model.__pydantic_extra__, sorted(model.__pydantic_fields_set__)


@per_class
def _excluded(cls: Any) -> list[tuple[str, Any]]:
    return [(name, field) for name, field in cls.model_fields.items() if field.exclude]


def blank(cls: Any, extras: Any, given: list[str]) -> Any:
    """A model with no fields yet, made with none of its class's code."""
    model, is_root = object.__new__(cls), cls.__pydantic_root_model__
    _set(model, "__pydantic_fields_set__", set(given))
    if extras is not None or not is_root:  # A root model has no slots for these.
        _set(model, "__pydantic_extra__", extras)
    if (has_private := cls.__private_attributes__) or not is_root:
        _set(model, "__pydantic_private__", {} if has_private else None)
    return model


def is_url(cls: type) -> bool:
    return cls.__module__ == "pydantic.networks" and hasattr(cls, "unicode_string")


def is_secret(value: Any) -> bool:
    return hasattr(type(value), "get_secret_value")


def check_storable(adapter: Any) -> None:
    """Refuse a type of which some required part can never be read back."""
    root = adapter.core_schema
    defined = {each["ref"]: each for each in root.get("definitions", [])}
    todo = [(root, "it")]
    while todo:
        schema, where = todo.pop()
        writer = schema.get("serialization", {}).get("function")
        if getattr(writer, "__name__", "").startswith("_serialize_secret"):
            raise TypeError(
                f"{where} is a secret, which would be stored as stars; pass its name instead, "
                "or give the field a serializer that reveals it"
            )
        if schema["type"] in _NO_JSON:
            raise TypeError(f"{where} has no JSON form; give it a serializer and a validator")
        if writer or schema["type"] in _UP_TO_THE_USER:
            continue
        if schema["type"] == "definition-ref" and schema["schema_ref"] in defined:
            todo.append((defined.pop(schema["schema_ref"]), where))
        todo += [(inner, where) for key in _INNER for inner in _schemas(schema.get(key))]
        found = {} if schema["type"] == "dataclass" else schema.get("fields", {})
        named = found.items() if isinstance(found, dict) else [(f["name"], f) for f in found]
        for name, field in named:
            if field.get("serialization_exclude") and field["schema"]["type"] != "default":
                raise TypeError(f"the field {name!r} is excluded, and has no default")
            if field.get("required", True):
                todo.append((field["schema"], f"the field {name!r}"))


def _schemas(found: Any) -> list[dict[str, Any]]:
    if isinstance(found, dict) and isinstance(found.get("type"), str):
        return [found]
    if isinstance(found, dict | list | tuple):
        inner = found.values() if isinstance(found, dict) else found
        return [schema for each in inner for schema in _schemas(each)]
    return []
