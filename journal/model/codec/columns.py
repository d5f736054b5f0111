"""A value taken apart by column, such as the `id` of every record in a list.

Each column is measured and compared inside the interpreter, with no Python code for each item.
"""

import functools
import operator
from collections.abc import Iterable
from datetime import datetime, time
from typing import Any

from journal.model.codec import models, zones
from journal.model.codec.parts import SCALARS, SEQUENCES, SETS, field_names, in_order

MAX_DEPTH = 100

_dict_of = operator.attrgetter("__dict__")
_extras_of = operator.attrgetter("__pydantic_extra__")
_fields_set_of = operator.attrgetter("__pydantic_fields_set__")


class TooLarge(ValueError):
    def __init__(self, limit: int, size: int | None = None) -> None:
        takes = "it is circular or too large," if size is None else f"it takes {size:,} bytes"
        super().__init__(
            f"{takes} and the limit is {limit:,}; "
            "pass a reference to the data, or raise max_payload"
        )


class Columns:
    """It gives up as soon as the value's JSON is sure to take more than `limit` bytes.

    A value that a library has just read needs no limit, and has scalars of one type where the
    value that was written, `like`, had them.
    """

    def __init__(self, value: Any, limit: int | None = None, like: "Columns | None" = None) -> None:
        self.image: list[Any] = []
        """Equal for two simple values only if they hold the same, in the very same types."""
        self.is_simple = True
        """It has no set, time zone or attribute, of which a library would lose something."""
        self.is_json = True
        self.binary_size = 0
        self.records: dict[str, list[Any]] = {}
        self._of_one_scalar: set[str] = set()
        self._limit, self._size = limit, 0
        level: list[tuple[str, list[Any]]] = [("", [value])]
        for _ in range(MAX_DEPTH + 1):
            self._next: list[tuple[str, list[Any]]] = []
            for path, column in level:
                if like and column and path in like._of_one_scalar:
                    self.image += type(column[0]), column
                elif column:
                    self._split(path, column)
            if not (level := self._next):
                return
        raise RecursionError

    def unset(self) -> list[list[Any]]:
        """Each field of a column of models that was not set: in the rows listed, or else in all."""
        found: list[list[Any]] = []
        for path, column in self.records.items():
            if not models.is_model(cls := type(column[0])):
                continue
            given = list(map(_fields_set_of, column))
            are_alike = given.count(given[0]) == len(given)
            for name in field_names(cls) or ():
                if are_alike:
                    found += [] if name in given[0] else [[path, name]]
                elif rows := [row for row, each in enumerate(given) if name not in each]:
                    found.append([path, name, *rows])
        return found

    def mark_unset(self, unset: list[list[Any]]) -> None:
        for path, name, *rows in unset:
            column = self.records.get(path, [])  # It is missing if the classes have changed since.
            for model in [column[row] for row in rows if row < len(column)] if rows else column:
                model.__pydantic_fields_set__.discard(name)

    def positions(self) -> dict[int, tuple[str, int]]:
        """The column and row of each record, by its identity."""
        columns = self.records.items()
        return {
            id(each): (path, row) for path, column in columns for row, each in enumerate(column)
        }

    def _spend(self, sizes: Iterable[int], times: int = 1) -> None:
        if self._limit is not None:
            self._size += times * sum(sizes)
            if self._size > self._limit:
                raise TooLarge(self._limit)

    def _split(self, path: str, column: list[Any]) -> None:
        types = list(map(type, column))
        if types.count(types[0]) == len(types):
            if types[0] in SCALARS:
                self._of_one_scalar.add(path)
            return self._take(path, types[0], column)
        self.image.append(types)
        if SCALARS.issuperset(types):
            self.image.append(column)
            return self._spend(map(operator.length_hint, column))
        groups: dict[type, list[Any]] = {}
        for cls, each in zip(types, column, strict=True):
            groups.setdefault(cls, []).append(each)
        for number, (cls, group) in enumerate(groups.items()):
            self._take(f"{path}|{number}", cls, group)

    def _take(self, path: str, cls: type, column: list[Any]) -> None:
        self.image.append(cls)
        if cls is str or cls is bytes:
            self._spend(map(len, column))
        if cls is bytes:
            self.binary_size += sum(map(len, column))
        if cls in SCALARS:
            return self.image.append(column)
        self.is_json &= cls is dict or cls is list
        if issubclass(cls, (dict, *SEQUENCES, *SETS)):
            self.image.append(lengths := list(map(len, column)))
            self._spend(lengths, 2)
            if issubclass(cls, dict):
                self._next.append((f"{path}/", _joined(column)))
                column = [each.values() for each in column]
            elif issubclass(cls, SETS):
                self.is_simple, column = False, list(map(in_order, column))
            self._next.append((f"{path}/*", _joined(column)))
        elif (names := field_names(cls)) is not None:
            self._take_records(path, cls, names, column)
        elif cls is datetime and (offsets := zones.fixed_offsets(column)):
            self.image += offsets, list(map(datetime.date, column))
            self.image.append(list(map(datetime.time, column)))
        else:
            self.image.append(column)
            if issubclass(cls, datetime | time):
                self.image.append(offsets := zones.fixed_offsets(column))
                self.is_simple &= bool(offsets)

    def _take_records(self, path: str, cls: Any, names: tuple[str, ...], column: list[Any]) -> None:
        self._spend([len(column)], 1 + len(names))
        self.records[path] = column
        holders, getter = column, operator.attrgetter
        dicts = list(map(_dict_of, column)) if hasattr(column[0], "__dict__") else []
        if models.is_model(cls):
            self.is_simple &= sum(map(len, dicts)) == len(names) * len(dicts)
            if self.is_simple:
                holders, getter = dicts, operator.itemgetter  # type: ignore[assignment]
            if any(map(_extras_of, column)):
                self._next.append((f"{path}/+", list(map(_extras_of, column))))
            self.is_simple &= not cls.__private_attributes__
        else:
            self.is_simple &= set(names).issuperset(_joined(dicts)) and not models.is_pydantic(cls)
        self._next += [(f"{path}/{name}", list(map(getter(name), holders))) for name in names]


def _joined(column: list[Any]) -> list[Any]:
    return functools.reduce(operator.iadd, column, [])
