"""A form for the answer to a question, made from the JSON Schema of its type."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from journal.model import shapes
from journal.model.errors import InvalidInput

_LEFT_OUT: Any = object()


@dataclass
class Field:
    """One control. Whatever has none of its own, such as a list, is typed as JSON."""

    key: str | None
    """The field of the answer that it stands for. None if it is the whole answer."""
    control: str
    """"choice", "integer", "number", "date", "text" or "json"."""
    hint: str
    choices: dict[str, str]
    """Each one's label, by its JSON."""
    has_default: bool
    may_be_null: bool

    @property
    def name(self) -> str:
        return "answer" if self.key is None else f"answer.{self.key}"

    @property
    def label(self) -> str:
        return "Answer" if self.key is None else self.key

    @property
    def is_required(self) -> bool:
        return not (self.has_default or self.may_be_null)

    def read(self, form: Mapping[str, str]) -> Any:
        if not (typed := form.get(self.name, "")):
            if self.is_required:
                raise InvalidInput(f"fill in {self.label!r}")
            return _LEFT_OUT if self.has_default else None
        if self.control in ("text", "date"):
            return typed.replace("\r\n", "\n")
        try:
            return _number(typed) if self.control in ("integer", "number") else _json(typed)
        except (ValueError, RecursionError):
            wanted = 'JSON, with text in quotes as in "yes"' if self.control == "json" else None
            raise InvalidInput(f"{self.label!r} must be {wanted or 'a number'}") from None


_json = msgspec.json.decode


def _number(typed: str) -> float:
    try:
        return int(typed)
    except ValueError:
        return float(typed)  # A browser also sends ".5", which is not JSON.


def fields_of(schema: dict[str, Any] | None) -> list[Field]:
    definitions = (schema or {}).get("$defs", {})
    whole = shapes.resolved(schema, definitions)
    if not whole.get("properties"):
        return [_field(None, whole, definitions, has_default=False)]
    return [
        _field(key, each, definitions, has_default=key not in whole.get("required", ()))
        for key, each in whole["properties"].items()
    ]


def _field(key: str | None, schema: Any, definitions: dict[str, Any], has_default: bool) -> Field:
    schema = shapes.resolved(schema, definitions)
    options = [shapes.resolved(each, definitions) for each in schema.get("anyOf", ())]
    others = [each for each in options if each.get("type") != "null"]
    may_be_null = len(others) < len(options)
    if may_be_null and len(others) == 1:
        schema = others[0] | {name: each for name, each in schema.items() if name != "anyOf"}
    control, choices = schema.get("type"), {}
    if control == "boolean":
        control, choices = "choice", {"true": "Yes", "false": "No"}
    elif values := shapes.choices_of(schema):
        control, choices = "choice", {json.dumps(each): str(each) for each in values}
    elif control == "string":
        control = "date" if schema.get("format") == "date" else "text"
    elif control not in ("integer", "number"):
        control = "json"
    hints = [schema.get("description"), schema.get("format") if control == "text" else None]
    if control == "json":
        hints.append(f"{shapes.in_words(schema, definitions)}, as JSON")
    if has_default and "default" in schema:
        hints.append(f"{json.dumps(schema['default'], ensure_ascii=False)} if left empty")
    return Field(key, control, "; ".join(filter(None, hints)), choices, has_default, may_be_null)


def value_of(fields: list[Field], form: Mapping[str, str]) -> Any:
    """The answer that a posted form holds. It has yet to be checked against the schema."""
    values = {each.key: each.read(form) for each in fields}
    if None in values:
        return values[None]
    return {key: each for key, each in values.items() if each is not _LEFT_OUT}
