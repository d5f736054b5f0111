"""An application's connection, reduced to what the journal needs of it.

`submit(connection=)` takes connections of several drivers, each with its own placeholders, rows and
way of telling whether it is in a transaction. Each is wrapped here, so that the journal's queries
are written once.
"""

import functools
import re
import sqlite3
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal.model.errors import InvalidInput

RunSql = Callable[[str, dict[str, Any]], Any]

_NAMED = re.compile(r"%\((\w+)\)s|%%")
_CASTS = {bool: "::boolean", int: "::bigint", float: "::float8"}


class CallersConnection(NamedTuple):
    dialect: str
    run_sql: RunSql
    """Takes `:name` on SQLite and `%(name)s` on PostgreSQL, and returns a cursor of tuples."""
    in_transaction: Callable[[], bool]
    """On SQLite, whether one has begun. On PostgreSQL, whether a statement would be in one."""

    def ask(self, sql: str) -> list[Any]:
        rows: list[Any] = self.run_sql(sql, {}).fetchall()
        return rows


def of_sqlalchemy(
    connection: sa.Connection, run_sql: Callable[..., Any] | None = None
) -> CallersConnection:
    dialect, pooled = connection.dialect, connection.connection
    run_sql = run_sql or connection.exec_driver_sql
    if dialect.name == "sqlite":
        driver: Any = pooled.driver_connection
        return CallersConnection("sqlite", run_sql, lambda: driver.in_transaction)
    if dialect.driver == "asyncpg":
        run_sql = functools.partial(_with_numbered_parameters, run_sql)
    elif dialect.name == "postgresql" and dialect.paramstyle != "pyformat":
        raise InvalidInput(
            "connection= must use psycopg or asyncpg; start its URL postgresql+psycopg://"
        )
    autocommits = getattr(pooled.dbapi_connection, "autocommit", False)
    return CallersConnection(dialect.name, run_sql, lambda: not autocommits)


def _with_numbered_parameters(run_sql: Callable[..., Any], sql: str, params: dict[str, Any]) -> Any:
    """Run psycopg's SQL on asyncpg, with each parameter typed as psycopg would type it."""
    values: list[Any] = []

    def number(match: re.Match[str]) -> str:
        if match[1] is None:
            return "%"
        if (value := params[match[1]]) is None:
            return "NULL"
        values.append(value)
        return f"${len(values)}{_CASTS.get(type(value), '')}"

    return run_sql(_NAMED.sub(number, sql), tuple(values))


def of_sqlite3(connection: sqlite3.Connection) -> CallersConnection:
    cursor = connection.cursor()
    cursor.row_factory = None
    return CallersConnection("sqlite", cursor.execute, lambda: connection.in_transaction)


def of_psycopg(connection: Any) -> CallersConnection:
    psycopg = sys.modules["psycopg"]  # An optional extra, which the caller has imported.

    # Not `connection.cursor()`: the application may have chosen other rows and placeholders.
    cursor = psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row)
    return CallersConnection(
        "postgresql", cursor.execute, functools.partial(_psycopg_in_transaction, connection)
    )


def of_async_psycopg(
    connection: Any, blocking: Callable[[Callable[..., Any]], RunSql]
) -> CallersConnection:
    psycopg = sys.modules["psycopg"]  # An optional extra, which the caller has imported.

    cursor = psycopg.AsyncCursor(connection, row_factory=psycopg.rows.tuple_row)

    async def execute(sql: Any, params: dict[str, Any]) -> _Fetched:
        await cursor.execute(sql, params)
        return _Fetched(await cursor.fetchall() if cursor.description else [], cursor.rowcount)

    return CallersConnection(
        "postgresql", blocking(execute), functools.partial(_psycopg_in_transaction, connection)
    )


def _psycopg_in_transaction(connection: Any) -> bool:
    # In autocommit mode, `with connection.transaction():` still begins one.
    return not (connection.autocommit and connection.info.transaction_status.name == "IDLE")


class _Fetched(NamedTuple):
    rows: list[Any]
    rowcount: int

    def fetchall(self) -> list[Any]:
        return self.rows

    def fetchone(self) -> Any:
        return self.rows[0] if self.rows else None
