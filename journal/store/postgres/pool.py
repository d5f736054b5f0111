"""Connections to PostgreSQL: opening and pooling them, and retrying when they are lost.

A server has few connections and a deployment has many processes, so each process is held to a fixed
number. Reads and writes have separate allowances: a write that waits for a lock must not keep reads
waiting, and a `transact` function that submits work reads while it holds its own connection.
SQLAlchemy's pool only keeps the idle connections, which all uses share.
"""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import psycopg
import sqlalchemy as sa
import tenacity

from journal import system
from journal.model.errors import Closed, StorageError
from journal.store.postgres.address import Address

T = TypeVar("T")
Connection = psycopg.Connection[Any]

OLDEST_SERVER = 11
_LONGEST_SETTING_MS = 2**31 - 1

_READERS, _WRITERS = 3, 6
# Of the writers. The rest stay free for the journal, which must renew its lease meanwhile.
_TRANSACTS = 3

# A lost connection, a deadlock, a server that is restarting, a lock that was held too long, and
# a transaction that the server ended because this process was paused in it.
_TRANSIENT_STATES = ("08", "40", "57P", "55P03", "25P03")

# Force index scans: every statement has an index made for it. A queue's statistics are always
# stale, and a plan cached while a table was small would otherwise read all of it for each row.
# Lift the role's statement timeout too, which could end a wait sooner than `busy_timeout` allows.
_SETTINGS = (
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;"
    " SET LOCAL statement_timeout = 0;"
)


class PooledConnection(NamedTuple):
    connection: Connection
    notes: dict[str, Any]
    """Kept for as long as the connection lasts."""


class Pool:
    """The connections of one journal."""

    def __init__(self, address: Address, busy_timeout: float, read_only: bool) -> None:
        self._address, self.name = address, address.name
        self.busy_timeout, self.read_only = busy_timeout, read_only
        self.own_schema_first = ""
        """A statement, if the search path does not begin with the journal's schema."""
        self.has_pooler = False
        """Whether a pooler may hand each transaction to another of the server's sessions."""
        self._is_closed = self._was_reached = False
        self.reset()

    def reset(self) -> None:
        """Start with no connections, as a forked child must."""
        creator: Any = self.connect
        self._idle = sa.QueuePool(creator, pool_size=0, use_lifo=True, reset_on_return=None)
        self._readers = threading.Semaphore(_READERS)
        self._writers = threading.Semaphore(_WRITERS)
        self._transacts = threading.Semaphore(_TRANSACTS)
        self._in_use = 0
        self._returned = threading.Condition(threading.Lock())

    def begin(self, mode: str, lock_wait: float) -> str:
        """The start of a transaction. Nothing is set for longer, since a pooler would lose it."""
        return (
            f"BEGIN ISOLATION LEVEL {mode}; {_SETTINGS} {self.own_schema_first}"
            f"SET LOCAL lock_timeout = {milliseconds(lock_wait)};"
        )

    def connect(self) -> Connection:
        """A new connection in autocommit mode, which the caller closes."""
        connection = psycopg.connect(**self._address.parameters(), autocommit=True)
        _connections.add(connection)
        try:
            self._fit_to_server(connection)
        except BaseException:
            connection.close()
            raise
        self._was_reached = True
        return connection

    def _fit_to_server(self, connection: Connection) -> None:
        if (version := connection.info.server_version // 10_000) < OLDEST_SERVER:
            raise StorageError(
                f"journal {self.name}: the server is PostgreSQL {version}, and a journal needs "
                f"{OLDEST_SERVER} or later; upgrade it"
            )
        # A pooler greets its client with a process id of its own making.
        [(pid,)] = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
        self.has_pooler = has_pooler = pid != connection.info.backend_pid
        if has_pooler or not self._address.may_prepare:
            connection.prepare_threshold = None

    @contextlib.contextmanager
    def use(self, *, reading: bool = False) -> Iterator[PooledConnection]:
        """Check out a connection. A transaction that is left open on it is rolled back."""
        with self._returned:
            self._check_open()
            self._in_use += 1
        try:
            with self._readers if reading else self._writers, self._from_pool() as pooled:
                yield pooled
        finally:
            with self._returned:
                self._in_use -= 1
                self._returned.notify_all()

    @contextlib.contextmanager
    def use_for_transact(self) -> Iterator[PooledConnection]:
        """Like `use`, for the application's code, which may never return.

        So the wait for a connection has a limit, and `close` does not wait for this one.
        """
        deadline = time.monotonic() + self.busy_timeout
        with contextlib.ExitStack() as stack:
            for allowance in self._transacts, self._writers:
                if not allowance.acquire(timeout=max(deadline - time.monotonic(), 0)):
                    raise StorageError(
                        f"journal {self.name}: no connection came free for transact in "
                        f"{self.busy_timeout:g} s; shorten the others, or raise busy_timeout"
                    )
                stack.callback(allowance.release)
            self._check_open()
            try:
                with self._from_pool() as pooled:
                    yield pooled
            finally:
                if self._is_closed:
                    self._idle.dispose()

    def _check_open(self) -> None:
        if self._is_closed:
            raise Closed(f"journal {self.name} is closed")

    @contextlib.contextmanager
    def _from_pool(self) -> Iterator[PooledConnection]:
        pooled = self._idle.connect()
        connection: Any = pooled.dbapi_connection
        try:
            yield PooledConnection(connection, pooled.info)
        except Exception as error:
            cause = error if isinstance(error, psycopg.Error) else error.__cause__
            if isinstance(cause, psycopg.Error) and (connection.closed or self._is_demoted(cause)):
                # Drop the idle connections too, since they lead to the same server. This one is
                # closed without a rollback, which makes a pooler drop its own connection as well.
                connection.close()
                self._idle.dispose()
            raise
        finally:
            if _is_reusable(connection):
                pooled.close()
            else:
                pooled.invalidate()

    def _is_demoted(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.ReadOnlySqlTransaction) and not self.read_only

    def is_transient(self, error: BaseException) -> bool:
        """Whether the same request may succeed if it is made again."""
        if not isinstance(error, psycopg.Error):
            return False
        if error.sqlstate is None:
            return isinstance(error, psycopg.OperationalError)
        return error.sqlstate.startswith(_TRANSIENT_STATES) or self._is_demoted(error)

    def patiently(self, action: Callable[[], T]) -> T:
        """Retry through a restart or a failover. A server that was never reached fails at once."""
        began = time.monotonic()
        try:
            return action()
        except psycopg.Error as error:
            if not (self._was_reached and self.is_transient(error)):
                raise
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(self.is_transient),
            stop=tenacity.stop_after_delay(max(began + self.busy_timeout - time.monotonic(), 0.5)),
            wait=tenacity.wait_random_exponential(0.01, max=0.5),
            reraise=True,
        )(action)

    def explain(self, error: BaseException, consequence: str = "") -> str:
        """One line, without the server's detail, which may quote a whole row."""
        primary = error.diag.message_primary if isinstance(error, psycopg.Error) else None
        cause = " ".join((primary or str(error)).split())
        if isinstance(error, psycopg.errors.LockNotAvailable):
            cause = (
                f"another transaction held a lock for over {self.busy_timeout:g} s; "
                "end it, or raise busy_timeout"
            )
        elif self._is_demoted(error):
            cause = f"the server is read-only ({cause}); name the primary, or make it writable"
        elif isinstance(error, psycopg.errors.UniqueViolation) and cause.endswith('_pkey"'):
            cause += "; a sequence may be stale, so run `journal doctor`"
        return f"journal {self.name}: {cause}{'. ' if consequence else ''}{consequence}"

    def close(self, clean_up: Callable[[Connection], object]) -> None:
        """Refuse further use, wait for connections in use, run `clean_up` on one, and close all."""
        with self._returned:
            was_closed, self._is_closed = self._is_closed, True
            self._returned.wait_for(lambda: not self._in_use)
        if self._idle.checkedin() and not was_closed:
            with contextlib.suppress(psycopg.Error), self._from_pool() as pooled:
                clean_up(pooled.connection)
        self._idle.dispose()


def milliseconds(seconds: float) -> int:
    return min(max(round(seconds * 1000), 1), _LONGEST_SETTING_MS)


def _is_reusable(connection: Connection) -> bool:
    states = psycopg.pq.TransactionStatus
    if connection.pgconn.transaction_status in (states.INTRANS, states.INERROR):
        with contextlib.suppress(psycopg.Error):
            connection.rollback()
    return connection.pgconn.transaction_status == states.IDLE


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_inherited: list[Connection] = []


def _after_fork_in_child() -> None:
    """Replace the parent's sockets with /dev/null, without sending anything on them.

    Closing a connection would tell the server to end the parent's session. Keeping its socket open
    would keep that session, and its locks, alive after the parent's death.
    """
    _inherited.extend(_connections)
    for connection in _connections:
        with contextlib.suppress(psycopg.Error, OSError), open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
    _connections.clear()


system.at_fork(after_in_child=_after_fork_in_child)
