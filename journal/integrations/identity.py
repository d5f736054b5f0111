"""The data in a prompt or a message, less its ids and times.

Rows from before format 0010 have digests of these outlines in the names of their runs.
"""

import dataclasses
from collections.abc import Mapping, Set
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec
from pydantic import BaseModel

from journal import Intent
from journal.integrations import calls

_DEEPEST = 8
_DRAWN_AFRESH = frozenset({"run_id", "conversation_id"})


def outline(value: object, depth: int = _DEEPEST) -> Any:
    """The data in `value`, as JSON that a replay gets again.

    Clients, locks and the like count by their type alone. So does a `datetime`, which is nearly
    always the moment at which a message was made.
    """
    if isinstance(value, str | bytes | int | float | Decimal | UUID | PurePath | Enum | None):
        return ascii(value)
    if isinstance(value, date) and not isinstance(value, datetime):
        return value.isoformat()
    if not depth:
        return type(value).__name__
    if isinstance(value, list | tuple):
        return [outline(item, depth - 1) for item in value]
    if isinstance(value, Set):
        return sorted((outline(item, depth - 1) for item in value), key=str)
    if isinstance(value, Mapping):
        return sorted((outline(pair, depth) for pair in value.items()), key=str)
    fields = [name for name in _shown_fields(value) if name not in _DRAWN_AFRESH]
    return [type(value).__name__, *(outline(getattr(value, n, None), depth - 1) for n in fields)]


def outline_as_first_seen(intent: Intent, value: object) -> Any:
    """`outline`, blind to what tools have changed since: a replay does not run them again."""
    seen = calls.kept_for_attempt("first outlines")
    if id(value) not in seen:
        seen[id(value)] = value, outline(value)  # Holding the value keeps its id from reuse.
    return seen[id(value)][1]


def _shown_fields(value: object) -> list[str]:
    if isinstance(value, BaseModel):
        return [name for name, field in type(value).model_fields.items() if field.repr]
    if isinstance(value, msgspec.Struct):
        return list(value.__struct_fields__)
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.repr]
    return []
