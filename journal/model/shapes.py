"""The shape of a declared type, as JSON Schema, for processes that lack the type itself.

A waiting `receive` or `ask` records one, so that an answer of the wrong type is refused on the
spot. Only what is plainly wrong is found here. The handler's own codec has the last word.
"""

import contextlib
import functools
import json
import operator
from collections.abc import Callable, Iterator
from datetime import date, datetime
from typing import Any
from uuid import UUID

import msgspec

from journal.model.codec import models
from journal.model.codec.declared import mentioned

_MOST_CHARS = 16_000
_TYPES: dict[str, type | tuple[type, ...]] = {
    "null": type(None),
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "string": str,
    "array": list,
    "object": dict,
}
_FORMATS: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "date-time": datetime.fromisoformat,
    "uuid": UUID,
}
_BOUNDS = (
    ("minimum", operator.ge, "at least"),
    ("maximum", operator.le, "at most"),
    ("exclusiveMinimum", operator.gt, "more than"),
    ("exclusiveMaximum", operator.lt, "less than"),
)
_SIZES: dict[type, tuple[str, str]] = {str: ("Length", "characters"), list: ("Items", "items")}


def shape_of(declared: Any, *, or_null: bool = False, by_alias: bool = True) -> str:
    """JSON, which is "null" if the type has no schema. `by_alias` is for Pydantic's fields."""
    with contextlib.suppress(Exception):  # The type may be unhashable, or have a schema hook.
        return _shape(declared, or_null, by_alias)
    return "null"


@functools.lru_cache(maxsize=256)
def _shape(declared: Any, or_null: bool, by_alias: bool) -> str:
    parts = mentioned(declared)
    notes = (note for each in parts for note in getattr(each, "__metadata__", ()))
    if any(map(models.is_pydantic, parts)) or any(map(models.is_metadata, notes)):
        schema = models.adapter_for(declared).json_schema(by_alias=by_alias)
    else:
        schema = msgspec.json.schema(declared)
    if schema and or_null:
        schema = {"$defs": schema.pop("$defs", {}), "anyOf": [schema, {"type": "null"}]}
    return text if schema and len(text := json.dumps(schema)) <= _MOST_CHARS else "null"


def resolved(schema: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    """A schema, with what its `$ref` stands for."""
    if not isinstance(schema, dict):
        return {}
    referred: dict[str, Any] = definitions.get(schema.get("$ref", "").rpartition("/")[2], {})
    return referred | schema


def choices_of(schema: dict[str, Any]) -> list[Any]:
    """All the values that it allows, if it lists them."""
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def in_words(schema: Any, definitions: dict[str, Any] | None = None, depth: int = 3) -> str:
    """For people, as in `{cents: integer, note?: string}`."""
    definitions = schema.get("$defs", {}) if definitions is None else definitions
    schema = resolved(schema, definitions)
    inner = functools.partial(in_words, definitions=definitions, depth=depth - 1)
    if choices := choices_of(schema):
        return " or ".join(json.dumps(each, ensure_ascii=False) for each in choices)
    if depth and (options := schema.get("anyOf") or schema.get("oneOf")):
        return " or ".join(map(inner, options))
    if depth and (fields := schema.get("properties")):
        needed = schema.get("required", ())
        each = (f"{name}{'?' * (name not in needed)}: {inner(fields[name])}" for name in fields)
        return f"{{{', '.join(each)}}}"
    if depth and schema.get("items"):
        return f"[{inner(schema['items'])}]"
    return str(schema.get("format") or schema.get("type", "any"))


def misfit(shape: str, value: Any, *, is_closed: bool = False) -> str | None:
    """Why a plain JSON value cannot have this shape. The value itself is not quoted.

    With `is_closed`, a field that the type lacks is wrong too, since it would be dropped.
    """
    schema = json.loads(shape) or {}
    return next(_Check(schema.get("$defs", {}), is_closed).faults(schema, value, "it"), None)


class _Check:
    def __init__(self, definitions: dict[str, Any], is_closed: bool) -> None:
        self._definitions, self._is_closed = definitions, is_closed

    def faults(self, schema: Any, value: Any, where: str) -> Iterator[str]:
        """Only the first is meaningful."""
        schema = resolved(schema, self._definitions)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            reasons = [next(self.faults(each, value, where), "") for each in options]
            yield from reasons if all(reasons) else ()
            return
        if (choices := choices_of(schema)) and value not in choices:
            yield f"{where} must be one of {json.dumps(choices, ensure_ascii=False)}"
        if isinstance(name := schema.get("type"), str) and not _is_of_type(value, name):
            yield f"{where} must be a JSON {name}"
        yield from _out_of_bounds(schema, value, where)
        if isinstance(value, dict):
            yield from self._of_fields(schema, value, where)
        elif isinstance(value, list):
            first = schema.get("prefixItems", ())
            for position, each in enumerate(value):
                item = first[position] if position < len(first) else schema.get("items")
                yield from self.faults(item, each, f"each item of {where}")

    def _of_fields(
        self, schema: dict[str, Any], value: dict[str, Any], where: str
    ) -> Iterator[str]:
        for name in schema.get("required", ()):
            if name not in value:
                yield f"{where} lacks the field {name!r}"
        fields = schema.get("properties", {})
        others = schema.get("additionalProperties", not (self._is_closed and fields))
        for name, each in value.items():
            if name in fields:
                yield from self.faults(fields[name], each, f"its field {name!r}")
            elif others is False:
                yield f"{where} may have only the fields {', '.join(map(repr, fields))}"
            else:
                yield from self.faults(others, each, f"each value of {where}")


def _is_of_type(value: Any, name: str) -> bool:
    is_number_as_bool = isinstance(value, bool) and name != "boolean"
    return name not in _TYPES or (isinstance(value, _TYPES[name]) and not is_number_as_bool)


def _out_of_bounds(schema: dict[str, Any], value: Any, where: str) -> Iterator[str]:
    if type(value) in (int, float):
        for keyword, holds, words in _BOUNDS:
            if isinstance(bound := schema.get(keyword), int | float) and not holds(value, bound):
                yield f"{where} must be {words} {bound}"
    elif type(value) in _SIZES:
        keyword, units = _SIZES[type(value)]
        if len(value) < (fewest := schema.get(f"min{keyword}", 0)):
            yield f"{where} must have at least {fewest} {units}"
        if len(value) > (most := schema.get(f"max{keyword}", len(value))):
            yield f"{where} must have at most {most} {units}"
    if isinstance(value, str) and (form := schema.get("format")) in _FORMATS:
        try:
            _FORMATS[form](value.partition("[")[0])  # A time may end in the name of its zone.
        except ValueError:
            yield f"{where} must be a {form}"
