"""Comparing values part by part, since `==` overlooks a zone, a class or a field."""

import enum
from collections.abc import Iterable
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from journal.model.codec import models, zones
from journal.model.codec.parts import (
    SCALARS,
    SEQUENCES,
    SETS,
    attributes,
    fields,
    in_order,
    parts,
)

_JSON = SCALARS | {list, dict}
_DECLARE = "convert it, or declare its type in the function's annotations"

_Pairs = Iterable[tuple[Any, Any, Any]]
"""Of each part: its name or index, what went in, and what came back."""


class Comparison:
    """What became of a value that was written and read. Lost data raises `ValueError`.

    Each model in `after` is told which of its fields had not been set.
    """

    def __init__(self, before: Any, after: Any) -> None:
        self.changes: dict[str, None] = {}
        """Changes of form, which keep the data."""
        self.other_class: str | None = None
        """Says so if a record came back as a record of another class."""
        self.built_a_record = False
        """Plain JSON was given where a record is declared."""
        self.converted = False
        """Plain JSON was given where some other type is declared."""
        self.attributes: list[tuple[Any, str, Any]] = []
        """Each record in `after` that lacks an attribute, with its name and value."""
        self._has_zone = self._parsed_zone = False
        todo = [(before, after, "", False)]
        while todo:
            before, after, path, is_input = todo.pop()
            # What is given to a model as plain JSON is for its validators to change.
            is_input = type(before) in _JSON and (is_input or models.is_pydantic(type(after)))
            self.converted |= type(before) in _JSON and type(after) not in _JSON
            try:
                todo += [
                    (old, new, f"{path}.{name}", is_input)
                    for name, old, new in self._compare(before, after, is_input)
                    if type(old) not in SCALARS or type(old) is not type(new) or old != new
                ]
            except ValueError as error:
                cls = zones.ZoneLost if isinstance(error, zones.ZoneLost) else ValueError
                raise cls(f"{error} (at ${path:.200})" if path else str(error)) from None
        if self._has_zone and self._parsed_zone:
            raise ValueError("a string that looks like a time with a zone would come back as one")

    def note(self, change: str) -> None:
        self.changes[change] = None

    def _compare(self, before: Any, after: Any, is_input: bool) -> _Pairs:
        if type(before) in SCALARS:
            if isinstance(after, datetime | time) and zones.is_marked(str(before)):
                self._parsed_zone = True
            if type(after) in SCALARS and not is_input and not _equal(before, after):
                raise ValueError(f"{before!r:.60} would come back as {after!r:.60}")
            return ()
        if isinstance(before, dict):
            return self._dicts(before, after, is_input)
        if isinstance(before, SEQUENCES + SETS):
            return self._collections(before, after, is_input)
        if (old := fields(before)) is not None:
            return self._records(before, old, after)
        return self._leaves(before, after)

    def _dicts(self, before: dict[Any, Any], after: Any, is_input: bool) -> _Pairs:
        if (new := fields(after)) is not None:
            self.built_a_record = True
            return [(name, before[name], new[name]) for name in before if name in new]
        if not isinstance(after, dict):
            return () if is_input else self._leaves(before, after)
        self._note_form(before, after)
        if all(type(key) is str and key in after for key in before):
            return [(key, before[key], after[key]) for key in before]
        if is_input:
            return ()
        has_text_keys = all(type(key) is str for key in after)
        if len(before) != len(after) or has_text_keys:
            for lost in (key for key in before if key not in after):
                raise ValueError(f"the key {lost!r:.80} is not a string, or not a declared field")
        pairs = list(zip(before, after, strict=True))
        keys = [("<key>", old, new) for old, new in pairs]
        return keys + [(old, before[old], after[new]) for old, new in pairs]

    def _collections(self, before: Any, after: Any, is_input: bool) -> _Pairs:
        if type(before) is list and fields(after) is not None:
            self.built_a_record = True
            return ()
        if not isinstance(after, SETS if isinstance(before, SETS) else SEQUENCES + SETS):
            return () if is_input else self._leaves(before, after)
        self._note_form(before, after)
        if isinstance(after, SETS):
            if not isinstance(before, SETS) and all(type(each) in _JSON for each in before):
                return ()
            before, after = _matched(before, after)
        # A named tuple may gain its defaults.
        if len(before) > len(after) or (len(before) < len(after) and not hasattr(after, "_fields")):
            if is_input:
                return ()
            raise ValueError(f"its {len(before)} items would come back as {len(after)}")
        return zip(range(len(before)), before, after, strict=False)

    def _records(self, before: Any, old: dict[str, Any], after: Any) -> _Pairs:
        if (new := fields(after)) is None:
            raise ValueError(f"a {_name(before)} is not JSON; {_DECLARE}")
        if lost := old.keys() - new.keys():
            raise ValueError(
                f"a {_name(before)} would come back as a {_name(after)}, "
                f"in which {min(lost)!r} is not a declared field"
            )
        if models.origin(type(before)) is not models.origin(type(after)):
            self.other_class = (
                f"the class {_name(before)} comes back as {_name(after)}; declare the right one, "
                "and in a union give each class a field with a Literal of its own"
            )
        for name, value in attributes(before).items():
            if not _is_made_again(name, value, attributes(after)):
                self.attributes.append((after, name, value))
        if models.is_model(type(before)) and models.is_model(type(after)):
            after.model_fields_set.intersection_update(before.model_fields_set)
        return [(name, old[name], new[name]) for name in old]

    def _leaves(self, before: Any, after: Any) -> _Pairs:
        if isinstance(before, datetime | time) and type(after) in (datetime, time):
            self._times(before, after)
        elif type(before) is not type(after):
            if _equal(before, after):
                self._note_form(before, after)
            elif type(after) in _JSON:
                raise ValueError(f"a {_name(before)} is not JSON; {_DECLARE}")
            else:
                self.other_class = f"the type {_name(before)} comes back as {_name(after)}"
        elif not _equal(before, after):
            if models.is_secret(before):
                raise ValueError(
                    "a secret would be stored as stars; pass its name instead, "
                    "or give the field a serializer that reveals it"
                )
            if _compares_by_identity(before):
                return [("<attributes>", vars(before), vars(after))]
            raise ValueError(f"{before!r:.60} would come back as {after!r:.60}")
        return ()

    def _times(self, before: datetime | time, after: datetime | time) -> None:
        self._has_zone |= zones.spell(before) is not None
        self._note_form(before, after)
        if before.isoformat() != after.isoformat() and before != after:
            raise ValueError(f"{before} would come back as {after}")
        if change := zones.change(before, after):
            self.note(change)
        elif before.fold != after.fold or before.utcoffset() != after.utcoffset():
            self.note("a time comes back with another fold or offset")

    def _note_form(self, before: Any, after: Any) -> None:
        if type(before) is not type(after) and type(before) not in _JSON:
            self.note(f"the type {_name(before)} comes back as {_name(after)}; {_DECLARE}")


def _is_made_again(name: str, value: Any, others: dict[str, Any]) -> bool:
    """Whether a record's own code gave its copy the same attribute, or a new lock or client."""
    if name not in others or type(value) is not type(others[name]):
        return False
    is_live = parts(value) is None and not _has_eq(value) and not isinstance(value, enum.Enum)
    return is_live or same_value(value, others[name])


def _matched(before: Any, after: Any) -> tuple[list[Any], list[Any]]:
    """The members of a set, lined up with what they became: their equals, or else by order."""
    equals = {member: member for member in after}
    kept = [member for member in before if member in equals]
    changed = [member for member in before if member not in equals]
    return kept + in_order(changed), [*map(equals.get, kept), *in_order(after - set(kept))]


def same_value(first: Any, second: Any) -> bool:
    """Equality of decoded values, in which the order of keys is ignored and `True` is not 1.

    A zone or a subclass that only one of them has is no difference: older rows lack both.
    """
    try:
        todo = [(first, second)]
        while todo:
            first, second = todo.pop()
            if type(first) is not type(second) and not _are_related(first, second):
                return False
            ours, theirs = parts(first), parts(second)
            if ours is None or theirs is None:
                if isinstance(first, SETS):
                    todo.append((in_order(first), in_order(second)))
                elif not _same_leaf(first, second):
                    return False
            elif ours.keys() != theirs.keys():
                return False
            else:
                todo += [(ours[key], theirs[key]) for key in ours if ours[key] is not theirs[key]]
    except Exception:
        return False
    return True


def _are_related(first: Any, second: Any) -> bool:
    is_related = isinstance(first, type(second)) or isinstance(second, type(first))
    return is_related and fields(first) is not None and fields(second) is not None


def _same_leaf(first: Any, second: Any) -> bool:
    if isinstance(first, datetime | time):
        names = {zones.zone_name(first), zones.zone_name(second)} - {None}
        if len(names) > 1:
            return False
        if isinstance(first, datetime) and first.tzinfo and second.tzinfo:
            return bool(first.timestamp() == second.timestamp())  # `==` mistakes repeated hours.
        return bool(first.isoformat() == second.isoformat() or first == second)
    if _compares_by_identity(first):
        return same_value(vars(first), vars(second))
    return _equal(first, second)


def _equal(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if (
        type(first) is type(second)
        and type(first) in (Decimal, float)
        and str(first) == str(second)
    ):
        return True  # A NaN is unequal to itself.
    result = first == second
    return bool(result.all() if hasattr(result, "all") else result)  # Arrays answer item by item.


def _has_eq(value: Any) -> bool:
    return any("__eq__" in vars(cls) for cls in type(value).__mro__[:-1])


def _compares_by_identity(value: Any) -> bool:
    return not _has_eq(value) and not isinstance(value, enum.Enum) and bool(attributes(value))


def _name(value: Any) -> str:
    return type(value).__name__
