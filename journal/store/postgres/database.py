"""The journal in PostgreSQL, through psycopg 3.

This class reads, and sets up and migrates the tables. `pool` has the connections, `writes` the
commits, and `listener` the notifications. No setting or lock outlasts a transaction, so that all of
it works behind a pooler such as PgBouncer.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
import sqlalchemy.dialects.postgresql  # Now, while forks wait, and not at the first statement.

from journal import system
from journal.model.errors import InvalidInput, StorageError
from journal.store.callers_connection import CallersConnection
from journal.store.database import Database, Pending, Tx, caution
from journal.store.postgres import transact
from journal.store.postgres.address import Address
from journal.store.postgres.enrolment import Enrolment
from journal.store.postgres.listener import listening
from journal.store.postgres.pool import Connection, Pool
from journal.store.postgres.tx import NOW, CallersTx, begin, lock_key
from journal.store.postgres.writes import FLUSHED, Writes
from journal.store.schema.core import VERSION_TABLE
from journal.store.transact_guard import Guard

T = TypeVar("T")

_SNAPSHOT = "REPEATABLE READ READ ONLY"
_ENCODINGS = "UTF8", "SQL_ASCII"  # The second stores whatever bytes it is given.
_SCHEMAS = (
    "SELECT nspname, quote_literal(quote_ident(nspname)), current_schema()"
    " FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
    f" WHERE pg_class.oid = to_regclass('{VERSION_TABLE}')"
)
# An upgrade may take long, and is idle while its backup is written. The names are looked up in
# pg_settings because older servers have no `transaction_timeout`.
_NO_TIME_LIMITS = (
    "SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN ('statement_timeout',"
    " 'lock_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')"
)
# Tells one journal from another, whatever host names and poolers lead to them.
_IDENTITY = (
    "current_database() || ' ' || date_part('epoch', pg_postmaster_start_time())::bigint,"
    f" to_regclass('{VERSION_TABLE}')::oid::bigint"
)


class Postgres(Database):
    dialect = "postgresql"

    def __init__(self, url: str | sa.URL, busy_timeout: float, read_only: bool) -> None:
        self.pool = Pool(Address(url), busy_timeout, read_only)
        self.url, self.name = url, self.pool.name
        self._schemas: tuple[str, str] | None = None
        """The journal's schema and the first on the search path, if they differ."""
        self._identity: tuple[Any, ...] = ()
        self._reset()
        _databases.add(self)

    def _reset(self) -> None:
        self.pool.reset()
        self._enrolment = Enrolment(self)
        self._writes = Writes(self.pool, self, self._enrolment)

    def connect(self) -> Connection:
        """A new connection in autocommit mode, which the caller closes."""
        return self.pool.connect()

    def read(self, work: Callable[[Tx], T]) -> T:
        return self._in_snapshot(lambda _, tx: work(tx))

    def _ask(self, query: str) -> list[Any]:
        return self._in_snapshot(lambda own, _: own.execute(query.encode()).fetchall())

    def _in_snapshot(self, work: Callable[[Connection, Tx], T]) -> T:
        opening = f"{self.pool.begin(_SNAPSHOT, max(self.pool.busy_timeout, 0.25))} SELECT {NOW}"

        def once() -> T:
            with self.pool.use(reading=True) as (connection, _):
                tx = begin(connection, opening, self._enrolment.keyring_at, writing=False)
                value = work(connection, tx)
                connection.commit()
                return value

        try:
            return self.pool.patiently(once)
        except psycopg.Error as error:
            raise StorageError(self.pool.explain(error)) from None

    def write(self, work: Callable[[Tx], T], what: str, flush: bool = True) -> T:
        value: T = self._writes.run(work, what, flush)
        return value

    def start_write(
        self, work: Callable[[Tx], Any], what: str, flush: bool, done: Callable[[], object]
    ) -> Pending:
        return self._writes.start(work, what, flush, done)

    def begin_guarded(self, what: str) -> AbstractContextManager[Guard]:
        """The transaction for `transact`."""
        return transact.begin(self.pool, what)

    def listening(self, wake: Callable[[], None]) -> AbstractContextManager[None]:
        return listening(self.pool, wake)

    def revision(self) -> str | None:
        if not (found := self._ask(_SCHEMAS)):
            return None
        [(schema, quoted, first)] = found
        if schema != first:
            # Put the journal's schema first in our transactions. Otherwise an upgrade would create
            # its tables in `first`, and this process would switch to a journal made there later.
            path = f"{quoted} || ',' || current_setting('search_path')"
            self.pool.own_schema_first = f"SELECT set_config('search_path', {path}, true);"
            self._schemas = schema, first
        rows = self._ask(f"SELECT version_num FROM {VERSION_TABLE}")
        return str(rows[0][0]) if rows else None

    def prepare(self) -> None:
        [(encoding,)] = self._ask("SHOW server_encoding")
        if encoding not in _ENCODINGS:
            raise StorageError(
                f"journal {self.name}: the database's encoding is {encoding}, which cannot hold "
                "every payload and result; use one that was created with ENCODING 'UTF8', and move "
                "an existing journal there with pg_dump"
            )
        if self._schemas is not None:
            schema, first = self._schemas
            caution(
                f"journal {self.name} uses the tables in schema {schema!r}, because {first!r}, "
                f"which is first on the search path, has none. To share them, put {schema!r} "
                f"first; for a separate journal, open it once with only {first!r} on the path"
            )

    @contextlib.contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        try:
            with contextlib.closing(self.pool.patiently(self.connect)) as raw:
                raw.autocommit = False
                engine = sa.create_engine(
                    "postgresql+psycopg://",
                    creator=lambda: raw,
                    poolclass=sa.NullPool,
                    isolation_level="READ COMMITTED",  # To see an upgrade that we waited for.
                )
                with engine.begin() as connection:
                    connection.exec_driver_sql(_NO_TIME_LIMITS)
                    if pin := self.pool.own_schema_first:
                        raw.execute(pin.encode())
                    key = lock_key("journal migration")
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({key}), {FLUSHED}")
                    yield connection
        except (psycopg.Error, sa.exc.DBAPIError) as error:
            cause = getattr(error, "orig", error)
            known = isinstance(cause, psycopg.Error) and cause.sqlstate is not None
            outcome = "Its format was not changed" if known else "See `journal db current`"
            raise StorageError(self.pool.explain(cause, outcome)) from None

    def join_transaction(self, connection: CallersConnection) -> Tx:
        elsewhere = f"connection= must be a connection to the journal, {self.name}"
        if connection.dialect != "postgresql":
            raise InvalidInput(elsewhere)
        [(server, table, now, isolation, _)] = connection.ask(
            f"SELECT {_IDENTITY}, {NOW}, current_setting('transaction_isolation'), {FLUSHED}"
        )
        if self._identity != (server, table):
            [self._identity] = self._ask(f"SELECT {_IDENTITY}")
            if server != self._identity[0] or table not in (None, self._identity[1]):
                raise InvalidInput(elsewhere)
        keyring = self._enrolment.keyring_for_caller(has_snapshot=isolation != "read committed")
        return CallersTx(connection.run_sql, now, isolation, keyring)

    def close(self) -> None:
        self.pool.close(self._writes.forget_receipts)


_databases: weakref.WeakSet[Postgres] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    for database in _databases:
        database._reset()


system.at_fork(after_in_child=_after_fork_in_child)
