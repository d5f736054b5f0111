"""The transaction behind `transact` on SQLite.

SQLite rolls a whole transaction back by itself on `ON CONFLICT ROLLBACK`, `RAISE(ROLLBACK)` and
some disk errors, and then commits each later statement separately. So every statement is checked
before it runs, in subclasses of the driver's connection and cursor. SQLite's authorizer could do
that too, but the driver discards a `KeyboardInterrupt` that is raised inside such a callback.
"""

import contextlib
import functools
import sqlite3
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.sqlite import file as sqlite_file
from journal.store.sqlite.connection import Connection
from journal.store.sqlite.database import Sqlite
from journal.store.sqlite.notifier import Notifier
from journal.store.sqlite.tx import SqliteTx
from journal.store.transact_guard import ENDED_BY_ERROR, Guard


class _GuardedCursor(sqlite3.Cursor):
    connection: "_GuardedConnection"

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        self.connection.check(sql)
        return super().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        self.connection.check(sql)
        return super().executemany(sql, parameters)

    def executescript(self, script: str, /) -> Any:
        self.connection.check("COMMIT")  # The driver commits before it runs a script.
        return super().executescript(script)


class _GuardedConnection(Connection):
    guard: Guard | None = None

    def check(self, sql: str) -> None:
        if self.guard is not None:
            self.guard.check(sql)

    def cursor(self, factory: Any = _GuardedCursor) -> Any:
        return super().cursor(factory)

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return self.cursor().executemany(sql, parameters)

    def executescript(self, script: str, /) -> Any:
        return self.cursor().executescript(script)

    def commit(self) -> None:
        self.check("COMMIT")
        super().commit()

    def rollback(self) -> None:
        self.check("ROLLBACK")
        super().rollback()

    def __enter__(self) -> Any:
        self.check("COMMIT")  # As the block would when it ends.
        return super().__enter__()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("isolation_level", "autocommit"):  # Setting either may commit.
            self.check("COMMIT")
        super().__setattr__(name, value)


class _SqliteGuard(Guard):
    def __init__(self, database: Sqlite, connection: sa.Connection, raw: _GuardedConnection):
        super().__init__(connection)
        self._database, self._raw = database, raw

    def check_open(self) -> None:
        if self.connection.closed:
            self.refuse()
        if not self._raw.in_transaction:
            self.refuse(ENDED_BY_ERROR)

    def allow_commit(self) -> None:
        self._raw.guard = None

    def committed(self, tx: Tx) -> None:
        if isinstance(tx, SqliteTx) and tx.has_news:
            Notifier(str(sqlite_file.owners_directory(self._database.path))).notify()


_opened: ContextVar[_GuardedConnection] = ContextVar("journal_transact_connection")


@functools.cache
def _engine() -> sa.Engine:
    """One for all journals, so that the application's statements are compiled once."""
    return sa.create_engine(
        "sqlite://", creator=lambda: _opened.get(), poolclass=sa.NullPool, pool_reset_on_return=None
    )


@contextlib.contextmanager
def begin(database: Sqlite, what: str) -> Iterator[Guard]:
    """Take the write lock on a new connection, within the journal's `busy_timeout`."""
    database.read(lambda _: None)  # Raises if the journal is closed, or its files were moved.
    connect = functools.partial(
        sqlite_file.connect, database.path, read_only=False, factory=_GuardedConnection
    )
    with contextlib.ExitStack() as stack:
        try:
            raw = database._patiently(connect)
            stack.callback(raw.close)  # Which rolls back whatever was not committed.
            stack.callback(_opened.reset, _opened.set(raw))
            connection = stack.enter_context(_engine().connect())
            raw.execute("PRAGMA foreign_keys=ON")  # Off by default, and fixed once it has begun.
            database._patiently(lambda: raw.execute("BEGIN IMMEDIATE"))
        except (sqlite3.Error, sa.exc.DBAPIError) as error:
            cause = getattr(error, "orig", error)
            raise sqlite_file.explain(database.path, cause, f"Not begun: {what}") from error
        stack.callback(setattr, raw, "guard", None)
        raw.guard = _SqliteGuard(database, connection, raw)
        yield raw.guard
