"""The transaction behind `transact` on PostgreSQL.

One string may hold many statements, so looking at the SQL cannot find every COMMIT. Instead the
server is made to refuse it. The transaction declares a cursor WITH HOLD, which the server has to
run to its end when it commits, and whose query always fails. The journal closes that cursor just
before its own commit. That works only in the transaction which declared it, and so also proves
that the function has not rolled back and begun another.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.pq import TransactionStatus

from journal.model.errors import StorageError
from journal.store.postgres.pool import Connection, Pool, PooledConnection, milliseconds
from journal.store.transact_guard import Guard

_NO_SUCH_SETTING = "journal.transact_commits_for_you"
_FORBID_COMMIT = (
    f"DECLARE journal_guard CURSOR WITH HOLD FOR SELECT current_setting('{_NO_SUCH_SETTING}')"
)
_ALLOW_COMMIT = "CLOSE journal_guard"
# DISCARD ALL, except that the journal's prepared statements are kept.
_RESET_SESSION = (
    "CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; UNLISTEN *;"
    " SELECT pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES"
)


class _PostgresGuard(Guard):
    def __init__(self, connection: sa.Connection, raw: Connection) -> None:
        super().__init__(connection)
        self._raw = raw
        sa.event.listen(connection, "before_cursor_execute", self._before_statement)

    def _before_statement(self, _connection: object, _cursor: object, sql: str, *_: Any) -> None:
        self.check(sql)

    def check_open(self) -> None:
        # A transaction in error counts as open, since ROLLBACK TO can still save it.
        if self.connection.closed or self._raw.info.transaction_status == TransactionStatus.IDLE:
            self.refuse()

    def allow_commit(self) -> None:
        try:
            self.connection.exec_driver_sql(_ALLOW_COMMIT)
        except sa.exc.DBAPIError as error:
            if isinstance(error.orig, psycopg.errors.InvalidCursorName):
                self.refuse()
            raise

    def explain(self, error: Exception) -> None:
        cause = getattr(error, "orig", error)
        if isinstance(cause, psycopg.errors.UndefinedObject) and _NO_SUCH_SETTING in str(cause):
            self.refuse()


@contextlib.contextmanager
def begin(pool: Pool, what: str) -> Iterator[Guard]:
    """Begin on one of the pool's connections, at the isolation level that the server sets."""
    with contextlib.ExitStack() as stack:
        try:
            # Tried again, because an idle connection may have died since it was last used.
            guard = pool.patiently(lambda: stack.enter_context(_begin_once(pool)))
        except psycopg.Error as error:
            raise StorageError(pool.explain(error, f"Not begun: {what}")) from None
        yield guard


@contextlib.contextmanager
def _begin_once(pool: Pool) -> Iterator[Guard]:
    with (
        pool.use_for_transact() as pooled,
        _set_up_for_application(pool, raw := pooled.connection),
        _through_sqlalchemy(pooled) as connection,
    ):
        limit = f"SET LOCAL lock_timeout = {milliseconds(pool.busy_timeout)}"
        raw.execute(f"{limit}; {_FORBID_COMMIT}".encode())
        yield _PostgresGuard(connection, raw)


@contextlib.contextmanager
def _set_up_for_application(pool: Pool, raw: Connection) -> Iterator[None]:
    """Afterwards undo what the function has set, since the journal's own writes come next."""
    before = raw.prepare_threshold, raw.row_factory, raw.cursor_factory
    # A statement that stayed prepared would fail once the application had altered its table.
    raw.autocommit, raw.prepare_threshold = False, None
    try:
        yield
    finally:
        is_clean = False
        try:
            with contextlib.suppress(psycopg.Error):
                raw.prepare_threshold, raw.row_factory, raw.cursor_factory = before
                raw.rollback()
                raw.autocommit = True
                if not pool.has_pooler:  # There the reset would reach some other session.
                    raw.execute(_RESET_SESSION, prepare=False)
                is_clean = True
        finally:
            if not is_clean:
                raw.close()


def _through_sqlalchemy(pooled: PooledConnection) -> sa.Connection:
    """Each connection keeps an engine, because SQLAlchemy sets up every one that is new to it."""
    if (engine := pooled.notes.get("engine")) is None:
        raw = pooled.connection
        engine = pooled.notes["engine"] = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: raw,
            poolclass=sa.StaticPool,
            pool_reset_on_return=None,
        )
    try:
        return engine.connect()
    except sa.exc.DBAPIError as error:
        raise error.orig or error from None
