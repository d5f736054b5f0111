"""Which parameters and results of a statement are values of `Private` columns.

Results are known by their types. SQLAlchemy has no public way to ask what an insert or an update
assigns, so that is read from the SQL that it wrote. A form that is not understood is refused, and
is never run with plaintext.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from journal.store.schema.core import intents
from journal.store.schema.flow import limits, pauses
from journal.store.sql import Comparable, Private, PrivateBytes, Quoting, Statement

_LITERAL = re.compile(r"'(?:[^']|'')*'")
_BREAK = re.compile(r"[(),]|\b(?:FROM|WHERE|ON CONFLICT|RETURNING|UNION)\b")
_PARAMETER = re.compile(r"(?<!:):(\w+)")
_CONDITION = re.compile(r"\bWHEN\b.*?\bTHEN\b|\bWHERE\b.*", re.DOTALL)
_BY_ID = re.compile(r"json_extract\(:(\w+), '' \|\| \w+\.\w+\)")
_ENTRY = re.compile(r"\b(\w+)\.value\b")
_COMPUTED = re.compile(r"\|\||\b(?!coalesce|CAST|nullif)\w+\(")

Reading = Literal["needed", "carried", "quoted"]
"""What happens if a result cannot be decrypted: the read raises, the value is `Locked`, or words
stand in for it. Intents' values are carried, since one intent must not hold up the others that are
claimed with it, or the relatives that wake it. Nor must the reason for a pause or a deferral."""


class Plan(msgspec.Struct):
    values: tuple[tuple[str, bool], ...]
    """The parameters that hold a private value, and whether each is `Comparable`."""
    objects: tuple[tuple[str, bool], ...]
    """Likewise, those that hold a JSON object of such values."""
    results: tuple[tuple[int, Reading], ...]
    """The position of each private result."""


def is_private(column_type: object) -> bool:
    return isinstance(column_type, Private | PrivateBytes)


def plan_of(statement: Statement) -> Plan:
    clause: Any = statement.build()
    selects = getattr(clause, "selects", [clause])
    results = {
        position: _reading(column)
        for select in selects
        for position, column in enumerate(getattr(select, "exported_columns", ()))
        if is_private(column.type) or isinstance(column.type, Quoting)
    }
    values: dict[str, bool] = {}
    objects: dict[str, bool] = {}
    if isinstance(clause, sa.Insert | sa.Update):
        types = {each.name: each.type for each in clause.table.c if is_private(each.type)}
        rest = sql = _LITERAL.sub("''", statement.text["sqlite"]).replace('"', "")
        for name, expression in _assignments(sql) if types else ():
            if name not in types:
                continue
            is_comparable = isinstance(types[name], Comparable)
            value = _CONDITION.sub("", expression)
            if found := _BY_ID.fullmatch(value) or _entries_of(value, sql):
                objects[found[1]] = is_comparable
            elif _COMPUTED.search(value):
                raise TypeError(f"SQL cannot compute the private column {name}: {sql}")
            else:
                for parameter in _PARAMETER.findall(value):
                    values[parameter] = is_comparable
                    rest = re.sub(rf":{parameter}\b", "", rest, count=1)
        if shared := values.keys() & set(_PARAMETER.findall(rest)):
            raise TypeError(f"the private parameter {min(shared)} has another use too: {sql}")
    return Plan(tuple(values.items()), tuple(objects.items()), tuple(results.items()))


def _reading(column: sa.ColumnElement[Any]) -> Reading:
    table = getattr(column, "table", None)
    if isinstance(column.type, Quoting) or table is limits or table is pauses:
        return "quoted"
    return "carried" if table is intents else "needed"


def _entries_of(value: str, sql: str) -> re.Match[str] | None:
    alias = _ENTRY.fullmatch(value.partition(" AS ")[0])
    return alias and re.search(rf"json_each\(:(\w+)\) AS {alias[1]}\b", sql)


def _assignments(sql: str) -> Iterator[tuple[str, str]]:
    if insert := re.search(r"INSERT INTO \w+ \(([^)]*)\).*?(?:VALUES \(|SELECT )", sql, re.DOTALL):
        expressions, end = _items(sql, insert.end())
        if sql.startswith(("UNION", "), ("), end) or "WITH " in insert[0]:
            raise TypeError(f"an insert of private values must have one source: {sql}")
        yield from zip(insert[1].split(", "), expressions, strict=True)
    for update in re.finditer(r"\bSET ", sql):
        for item in _items(sql, update.end())[0]:
            name, _, expression = item.partition("=")
            yield name.strip(), expression.strip()


def _items(sql: str, start: int) -> tuple[list[str], int]:
    """The members of the list that begins at `start`, and where it ends."""
    items, depth, end = [], 0, len(sql)
    for found in _BREAK.finditer(sql, start):
        if found[0] == "(" or (depth and found[0] == ")"):
            depth += 1 if found[0] == "(" else -1
        elif not depth and found[0] == ",":
            items.append(sql[start : found.start()].strip())
            start = found.end()
        elif not depth:
            end = found.start()
            break
    return [*items, sql[start:end].strip()], end
