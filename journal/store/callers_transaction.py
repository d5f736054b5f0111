"""Running the journal's statements in a transaction that belongs to the application.

This is `submit(connection=)`: the intent commits if and only if the application's own writes do.
The journal neither begins nor ends that transaction, so it checks first that there is one, that it
is on the journal's database, and that the journal's tables are there and current.
"""

import asyncio
import contextlib
import sqlite3
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

import sqlalchemy as sa

from journal.model.errors import InvalidInput, SchemaError, StorageError
from journal.store import callers_connection, threads
from journal.store.callers_connection import CallersConnection
from journal.store.database import Database, Tx
from journal.store.format import compatibility, upgrade
from journal.store.schema.core import VERSION_TABLE

T = TypeVar("T")

# These classes are looked up by name among the loaded modules. An application that passes one has
# imported it already, and no other program should have to.
_SESSIONS = ("sqlalchemy.orm.Session", "sqlalchemy.orm.scoped_session")
_DJANGO = (
    "django.db.backends.base.base.BaseDatabaseWrapper",
    "django.utils.connection.ConnectionProxy",
)
_ASYNC_SESSIONS = (
    "sqlalchemy.ext.asyncio.AsyncSession",
    "sqlalchemy.ext.asyncio.async_scoped_session",
)
_ASYNC_CONNECTION = "sqlalchemy.ext.asyncio.AsyncConnection"


def within(database: Database, connection: object, work: Callable[[Tx], T]) -> T:
    """Call `work` in the transaction of the application's `connection`, and leave that open."""
    with _explaining_errors():
        return work(_join(database, _blocking(connection)))


async def awithin(database: Database, connection: object, work: Callable[[Tx], T]) -> T:
    """`within` for an asyncio connection. A cancelled caller waits until `work` has ended.

    `work` runs on a thread, since it may wait for the journal's own connections, and hands each
    of its statements back to the event loop.
    """
    with _explaining_errors():
        wrapped, ended = await _asynchronous(connection), Future[T]()

        def run() -> None:
            try:
                ended.set_result(work(_join(database, wrapped)))
            except BaseException as error:
                ended.set_exception(error)

        threads.for_calls.start(run)
        result = asyncio.wrap_future(ended)
        try:
            return await asyncio.shield(result)
        finally:
            while not result.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([result])


def _loaded(*paths: str) -> tuple[type[Any], ...]:
    parts = (path.rpartition(".") for path in paths)
    found = (getattr(sys.modules.get(module), name, None) for module, _, name in parts)
    return tuple(each for each in found if each)


def _blocking(connection: Any) -> CallersConnection:
    if isinstance(connection, _loaded(*_SESSIONS)):
        connection = connection.connection()
    elif isinstance(connection, _loaded(*_DJANGO)):
        if not connection.in_atomic_block:
            raise InvalidInput(
                "Django commits each statement of connection= by itself here; submit inside "
                "transaction.atomic(), or set ATOMIC_REQUESTS"
            )
        connection.validate_thread_sharing()
        connection.validate_no_broken_transaction()
        connection = connection.connection
    if isinstance(connection, sa.Connection):
        return callers_connection.of_sqlalchemy(connection)
    if isinstance(connection, sqlite3.Connection):
        return callers_connection.of_sqlite3(connection)
    if isinstance(connection, _loaded("psycopg.Connection")):
        return callers_connection.of_psycopg(connection)
    raise _unknown(connection)


async def _asynchronous(connection: Any) -> CallersConnection:
    loop = asyncio.get_running_loop()

    def on_loop(execute: Callable[..., Any]) -> callers_connection.RunSql:
        return lambda *call: asyncio.run_coroutine_threadsafe(execute(*call), loop).result()

    if isinstance(connection, _loaded(*_ASYNC_SESSIONS)):
        connection = await connection.connection()
    if isinstance(connection, _loaded(_ASYNC_CONNECTION)):
        wrapped: CallersConnection = await connection.run_sync(
            callers_connection.of_sqlalchemy, on_loop(connection.exec_driver_sql)
        )
        return wrapped
    if isinstance(connection, _loaded("psycopg.AsyncConnection")):
        return callers_connection.of_async_psycopg(connection, on_loop)
    raise _unknown(connection)


def _unknown(connection: object) -> InvalidInput:
    given = f"{type(connection).__module__}.{type(connection).__name__}"
    return InvalidInput(
        f"connection= cannot be a {given} here. submit takes a SQLAlchemy Connection or Session, a "
        "sqlite3 or psycopg connection, or django.db.connection; asubmit takes a SQLAlchemy "
        "AsyncConnection or AsyncSession, or a psycopg AsyncConnection"
    )


@contextlib.contextmanager
def _explaining_errors() -> Iterator[None]:
    of_drivers: tuple[type[Exception], ...]
    of_drivers = (sa.exc.SQLAlchemyError, sqlite3.Error, *_loaded("psycopg.Error"))
    try:
        yield
    except sa.exc.UnboundExecutionError as error:
        raise InvalidInput(
            "the session in connection= has no default engine; pass its connection to the "
            "journal's database, session.connection(bind_arguments={'bind': engine})"
        ) from error
    except of_drivers as error:
        cause = getattr(error, "orig", error)
        raise StorageError(
            f"the intent was not recorded ({cause}); roll your transaction back"
        ) from error


def _join(database: Database, connection: CallersConnection) -> Tx:
    tx = database.join_transaction(connection)
    found = _format(connection)
    if found is None:
        if database.dialect == "sqlite" and connection.in_transaction():
            # On the caller's connection, since it may hold the write lock that ours would wait for.
            _set_up_within(connection)
        else:
            upgrade.make_current(database, migrate=True)
        found = _format(connection)
    if not connection.in_transaction():
        raise InvalidInput(
            "connection= is in autocommit mode, and commits each statement by itself; turn that "
            "off or begin a transaction on it, or leave connection= out"
        )
    if found is not None:  # A snapshot taken before the set-up does not see the format.
        compatibility.check_usable(database, tx, found)
        if not compatibility.is_current(found):
            raise SchemaError(
                f"journal {database.name} has format {found}, and cannot be upgraded inside your "
                "transaction; run `journal db upgrade` on it, or open the journal first"
            )
    return tx


def _format(connection: CallersConnection) -> str | None:
    """The journal's format as this transaction sees it, or None if it has no tables yet."""
    if connection.dialect == "sqlite":
        # Take the write lock first, with a DELETE that matches nothing. A transaction that begins
        # by reading does not wait for that lock later: it fails if anyone has written meanwhile.
        # Also, only a write shows whether the driver begins transactions at all.
        try:
            connection.run_sql(f"DELETE FROM {VERSION_TABLE} WHERE false", {})
        except (sqlite3.OperationalError, sa.exc.OperationalError) as error:
            if "no such table" not in str(error):
                raise
            return None
    elif not connection.ask(f"SELECT count(to_regclass('{VERSION_TABLE}'))")[0][0]:
        return None
    rows = connection.ask(f"SELECT version_num FROM {VERSION_TABLE}")
    return str(rows[0][0]) if rows else None


def _set_up_within(connection: CallersConnection) -> None:
    """Create the journal's tables in the caller's transaction.

    Alembic needs a SQLAlchemy connection, which this may not be. So the revisions run on a database
    in memory, and its schema and rows are copied.
    """
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).begin() as model:
        upgrade.run_revisions(model)
        raw: Any = model.connection.driver_connection
        for statement in raw.iterdump():
            if statement.startswith(("CREATE", 'INSERT INTO "journal_')):
                connection.run_sql(statement, {})
