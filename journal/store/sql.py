"""Statements written in SQLAlchemy Core, compiled once, and run on the driver's own cursor."""

import functools
import json
from collections.abc import Callable, Iterable
from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

DialectName = Literal["sqlite", "postgresql"]
_Suffix = str | Callable[[sa.ClauseElement], str]

metadata = sa.MetaData()

ENCRYPTED = "enc1:"
"""How an encrypted value begins."""

BigId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Time = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")
"""UTC: a timestamp on PostgreSQL, and text like `2030-01-31 23:59:59.999` on SQLite."""


class Private(sa.Text):
    """The type of a text column that users' data can reach. A journal with keys encrypts it.

    SQL may store, copy and select such a value, and test it for NULL or for ''. It must not
    compare, sort, search or join it to other text.
    """


class PrivateBytes(sa.LargeBinary):
    """`Private`, for bytes."""


class Comparable(Private):
    """`Private`, but under one key equal values stay equal, for SQL and for whoever looks."""


class Quoting(sa.Text):
    """The type of a view's column whose words may have `Private` values among them."""


class Statement:
    """Decorates a function that builds a Core statement. `text[dialect]` is its SQL."""

    def __init__(self, build: Callable[[], sa.ClauseElement], suffix: _Suffix = "") -> None:
        self.build, self.text = build, _Compiled(build, suffix)


def unless_present(build: Callable[[], sa.Insert]) -> Statement:
    """An insert that does nothing if its key is taken, and so does not abort a transaction."""
    return Statement(build, _ignoring_its_key)


def _ignoring_its_key(insert: Any) -> str:
    """A clash on a generated id must raise: it means a stale sequence, not a known key."""
    if insert.table.autoincrement_column is None:
        return " ON CONFLICT DO NOTHING"
    [key] = [index for index in insert.table.indexes if index.unique]
    where = key.dialect_options["sqlite"]["where"]
    partial = "" if where is None else f" WHERE {where}"
    return f" ON CONFLICT ({', '.join(key.columns.keys())}){partial} DO NOTHING"


class _Compiled(dict[DialectName, str]):
    def __init__(self, build: Callable[[], sa.ClauseElement], suffix: _Suffix) -> None:
        self._build, self._suffix = build, suffix

    def __missing__(self, name: DialectName) -> str:
        clause = self._build()
        if isinstance(clause, sa.Insert):
            clause = clause.inline()
        # Constants go into the text, where SQLite can match them to a partial index.
        compiled = clause.compile(dialect=_dialect(name), compile_kwargs={"literal_binds": True})
        suffix = self._suffix(clause) if callable(self._suffix) else self._suffix
        self[name] = text = str(compiled) + suffix
        return text


@functools.cache
def _dialect(name: DialectName) -> sa.Dialect:
    if name == "sqlite":
        return sa.URL.create("sqlite").get_dialect()(paramstyle="named")  # type: ignore[call-arg]
    return sa.URL.create("postgresql+psycopg").get_dialect()(paramstyle="pyformat")  # type: ignore[call-arg]


class _Param(sa.ColumnElement[Any]):
    inherit_cache = False

    def __init__(self, name: str) -> None:
        self.parameter = name


@compiles(_Param)
def _compile_param(element: _Param, compiler: SQLCompiler, **_: Any) -> str:
    name = element.parameter
    return f":{name}" if compiler.dialect.name == "sqlite" else f"%({name})s"


class _PerDialect(FunctionElement[Any]):
    inherit_cache = False

    def __init__(self, argument: sa.ColumnElement[Any], **templates: str) -> None:
        super().__init__(argument)
        self.templates = templates


@compiles(_PerDialect)
def _compile_per_dialect(element: _PerDialect, compiler: SQLCompiler, **options: Any) -> str:
    argument = compiler.process(element.clauses, **options)
    return element.templates[compiler.dialect.name].format(argument)


def param(name: str) -> sa.ColumnElement[Any]:
    """A value given when the statement is run. Users' data reaches SQL in no other way."""
    return _Param(name)


def time_param(name: str) -> sa.ColumnElement[Any]:
    """A parameter given in seconds since the epoch, as a `Time`."""
    return _PerDialect(
        param(name),
        sqlite="strftime('%Y-%m-%d %H:%M:%f', {}, 'unixepoch')",
        postgresql="to_timestamp({})",
    )


def epoch(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """A `Time`, in seconds since the epoch."""
    return _PerDialect(
        column,
        sqlite="round((julianday({}) - 2440587.5) * 86400000) / 1000",
        postgresql="CAST(extract(epoch FROM {}) AS float8)",
    )


def among(column: sa.ColumnElement[Any], name: str) -> sa.ColumnElement[bool]:
    """Whether a text column is in a list parameter; pass that through `text_list`."""
    members = _PerDialect(
        param(name),
        sqlite="(SELECT value FROM json_each({}))",
        postgresql="(SELECT json_array_elements_text(CAST({} AS json)))",
    )
    return column.bool_op("IN")(members)


def may_contain(column: sa.ColumnElement[Any], text: Any) -> sa.ColumnElement[bool]:
    """For narrowing a search: whether a column has this text in it, or is encrypted and may."""
    has_it = sa.func.replace(column, text, "") != column
    if not isinstance(column.type, Private):
        return has_it
    return sa.or_(has_it, sa.func.substr(column, 1, len(ENCRYPTED)) == ENCRYPTED)


def among_ids(column: sa.ColumnElement[Any], name: str) -> sa.ColumnElement[bool]:
    """Whether an id is in a list parameter; pass that through `as_json`."""
    ids = _PerDialect(
        param(name),
        sqlite="IN (SELECT value FROM json_each({}))",
        # An array, since as a join it may be planned as a scan of the table.
        postgresql=(
            "= ANY(ARRAY(SELECT CAST(json_array_elements_text(CAST({} AS json)) AS bigint)))"
        ),
    )
    return column.bool_op("")(ids)


def value_at(column: sa.Column[Any], name: str) -> sa.ColumnElement[Any]:
    """The text that a parameter, which holds a JSON object, has under a row's id."""
    own = f"{column.table.name}.{column.name}"
    return _PerDialect(
        param(name),
        sqlite=f"json_extract({{}}, '$.' || {own})",
        postgresql=f"(SELECT CAST({{}} AS jsonb)) ->> CAST({own} AS text)",
    )


def entries(name: str) -> sa.TableValuedAlias:
    """The `key` and `value` of each entry, in a parameter that holds a JSON object of texts."""
    each = _PerDialect(
        param(name), sqlite="json_each({})", postgresql="json_each_text(CAST({} AS json))"
    )
    return each.table_valued("key", "value")


def as_json(values: object) -> str:
    """Many values as one parameter. A statement for each would cost SQLite's committing thread
    the GIL, and PostgreSQL a round trip."""
    return msgspec.json.encode(values).decode()


def text_list(values: Iterable[str]) -> str:
    return json.dumps(list(values), ensure_ascii=False)


def readable(table: sa.FromClause, names: Iterable[str]) -> list[sa.ColumnElement[Any]]:
    """Columns to select, with times as seconds since the epoch."""
    columns = (table.c[name] for name in names)
    return [epoch(column) if column.type is Time else column for column in columns]


def assignments(table: sa.Table, names: Iterable[str]) -> dict[str, sa.ColumnElement[Any]]:
    """`values()` that set each named column from the parameter of the same name."""
    return {name: (time_param if table.c[name].type is Time else param)(name) for name in names}
