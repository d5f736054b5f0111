"""A transaction of the journal's own that the application's code writes in, through SQLAlchemy."""

import contextlib
import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import sqlalchemy as sa

from journal.model import crash_points
from journal.model.errors import InvalidInput, StorageError, Unsettled, misuse
from journal.store import callers_connection
from journal.store.database import Database, Tx

_database: ContextVar[Any] = ContextVar("journal_lending")


@functools.cache
def _engine(dialect: str) -> sa.Engine:
    """One for each dialect, so that the application's statements are compiled once."""
    url = "sqlite://" if dialect == "sqlite" else "postgresql+psycopg://"
    return sa.create_engine(url, creator=_connect, poolclass=sa.NullPool)


def _connect() -> Any:
    database = _database.get()
    raw = database.connect()
    if database.dialect == "postgresql":
        raw.autocommit = False
    return raw


def _refuse(_: sa.Connection) -> None:
    raise misuse(InvalidInput("transact commits for you; return to commit, or raise to roll back"))


def transact(database: Database, work: Callable[[sa.Connection, Tx], None], what: str) -> None:
    """Commit `work`, or raise what it raised. `Unsettled`: the commit's fate is unknown."""
    with contextlib.ExitStack() as stack:
        stack.callback(_database.reset, _database.set(database))
        try:
            connection = stack.enter_context(_engine(database.dialect).connect())
            transaction = connection.begin()
            if database.dialect == "sqlite":
                connection.exec_driver_sql("PRAGMA busy_timeout=30000").all()
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            tx = database.join_transaction(callers_connection.of_sqlalchemy(connection))
        except sa.exc.DBAPIError as error:
            raise StorageError(f"{what} was not begun: {error.orig}") from error
        sa.event.listen(connection, "commit", _refuse)
        try:
            work(connection, _Guarded(tx, transaction))
        finally:
            sa.event.remove(connection, "commit", _refuse)
        try:
            crash_points.reached("before committing {}", what)
            transaction.commit()
            crash_points.reached("after committing {}", what)
        except (sa.exc.DBAPIError, OSError) as error:
            if isinstance(error, sa.exc.IntegrityError):  # A deferred constraint of theirs.
                raise
            raise Unsettled(f"Cannot tell whether this was recorded: {what} ({error})") from error


class _Guarded(Tx):
    """Refuses the journal's statements once the application has ended the transaction."""

    def __init__(self, tx: Tx, transaction: sa.Transaction) -> None:
        self._tx, self._transaction = tx, transaction
        self.dialect, self.writing, self.now = tx.dialect, True, tx.now

    def execute(self, statement: Any, params: dict[str, Any]) -> Any:
        if not self._transaction.is_active:
            _refuse(self._transaction.connection)
        return self._tx.execute(statement, params)

    def insert(self, statement: Any, params: dict[str, Any]) -> int | None:
        return self._tx.insert(statement, params)
