"""The shape of a declared type, as JSON Schema, for processes that lack the type itself.

A waiting `receive` records one, so that an operator's answer of the wrong type is refused on the
spot. Only what is plainly wrong is found here. The handler's own codec has the last word.
"""

import contextlib
import functools
import json
from typing import Any

import msgspec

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


def shape_of(declared: Any, *, or_null: bool) -> str:
    """JSON, which is "null" if the type has no schema."""
    with contextlib.suppress(Exception):  # The type may be unhashable, or have a schema hook.
        return _shape(declared, or_null)
    return "null"


@functools.lru_cache(maxsize=256)
def _shape(declared: Any, or_null: bool) -> str:
    of_model = getattr(declared, "model_json_schema", None)
    schema = of_model() if of_model else msgspec.json.schema(declared)
    if schema and or_null:
        schema = {"$defs": schema.pop("$defs", {}), "anyOf": [schema, {"type": "null"}]}
    return text if schema and len(text := json.dumps(schema)) <= _MOST_CHARS else "null"


def misfit(shape: str, value: Any) -> str | None:
    """Why a plain JSON value cannot have this shape. The value itself is not quoted."""
    schema = json.loads(shape) or {}
    return _misfit(schema, value, "it", schema.get("$defs", {}))


def _misfit(schema: Any, value: Any, where: str, definitions: dict[str, Any]) -> str | None:
    if not isinstance(schema, dict):
        return None
    if "$ref" in schema:
        schema = definitions.get(schema["$ref"].rpartition("/")[2], {})
    if options := schema.get("anyOf"):
        reasons = [_misfit(each, value, where, definitions) for each in options]
        return reasons[0] if all(reasons) else None
    if "enum" in schema and value not in schema["enum"]:
        return f"{where} must be one of {json.dumps(schema['enum'], ensure_ascii=False)}"
    if isinstance(name := schema.get("type"), str) and name in _TYPES:
        is_right = isinstance(value, _TYPES[name]) and isinstance(value, bool) == (
            name == "boolean"
        )
        if not is_right:
            return f"{where} must be a JSON {name}"
    parts: list[tuple[Any, Any, str]] = []
    if isinstance(value, dict):
        if missing := [each for each in schema.get("required", ()) if each not in value]:
            return f"{where} lacks the field {missing[0]!r}"
        fields = schema.get("properties", {})
        parts = [(fields[key], value[key], f"its field {key!r}") for key in fields if key in value]
    elif isinstance(value, list) and "prefixItems" not in schema:
        parts = [(schema.get("items"), each, f"each item of {where}") for each in value]
    return next(filter(None, (_misfit(*part, definitions) for part in parts)), None)
