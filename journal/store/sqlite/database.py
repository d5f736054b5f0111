"""The journal in a SQLite file under WAL: a connection each to write, read and checkpoint."""

import contextlib
import logging
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from journal import system
from journal.model import crash_points
from journal.model.errors import Closed, InvalidInput, StorageError, Unsettled
from journal.store import threads
from journal.store.callers_connection import CallersConnection
from journal.store.commit_queue import CommitQueue, Job, grouped, run_group
from journal.store.database import Batch, Database, Pending, Tx, caution
from journal.store.schema.core import VERSION_TABLE
from journal.store.sqlite import file as sqlite_file
from journal.store.sqlite.connection import Connection, Displaced
from journal.store.sqlite.file import explain, patiently
from journal.store.sqlite.notifier import Notifier
from journal.store.sqlite.tx import NeedsTransaction, SqliteTx

T = TypeVar("T")

_WAL_GROWTH_PER_RETRY = 128 * 1024
_MEASURE_WAL_EVERY_S = 0.005
_LEAST_COMMIT_S = _MEASURE_WAL_EVERY_S / 32

_FORCE_WRITE = (
    "INSERT INTO journal_receipts (connection, serial, at)"
    " VALUES ('sqlite', 1, strftime('%Y-%m-%d %H:%M:%f', 'now'))"
    " ON CONFLICT (connection) DO UPDATE SET serial = serial + 1, at = excluded.at"
)


class Sqlite(Database):
    dialect = "sqlite"
    path: Path

    def __init__(self, path: Path, busy_timeout: float, read_only: bool) -> None:
        sqlite_file.check_version()
        self.path, self.name = path, str(path)
        self._busy_timeout, self._read_only = busy_timeout, read_only
        self._writer: Connection | None = None
        self._reader: Connection | None = None
        self._checkpointer: Connection | None = None
        self._closed = False
        self._flushing: bool | None = True
        self._serial = 0
        self._wal, self._wal_last_tried = "", 0
        self._unmeasured_s = _MEASURE_WAL_EVERY_S
        self._make_locks()
        _databases.add(self)

    def _make_locks(self) -> None:
        self._queue = CommitQueue(self._commit)
        self._reading = threading.RLock()
        self._trimming = threading.Lock()
        self._notifier = Notifier(str(sqlite_file.owners_directory(self.path)))

    def connect(self) -> Connection:
        """A new connection with the journal's settings, which the caller closes."""
        if self._closed:
            raise Closed(f"journal {self.path} is closed")
        if (older := self._writer or self._reader) is not None:
            older.check_each_file()  # Or the old WAL could be applied to a file that was restored.
        self._wal = f"{self.path.resolve()}-wal"
        return self._patiently(lambda: sqlite_file.connect(self.path, read_only=self._read_only))

    def _patiently(self, action: Callable[[], T]) -> T:
        return patiently(action, self._busy_timeout)

    def read(self, work: Callable[[Tx], T]) -> T:
        return self._on_reader(lambda reader: work(SqliteTx(reader.execute, False, self.keyring)))

    def glance(self, work: Callable[[Tx], T]) -> T | None:
        return self._queue.if_free(self._glance, work)

    def _glance(self, work: Callable[[Tx], T]) -> T | None:
        """On the writer, since a commit of ours does not empty its cache."""
        if (writer := self._writer) is None:
            return None
        try:
            writer.check_in_place()
            return work(SqliteTx(writer.execute, False, self.keyring))
        except sqlite3.Error:
            return None

    def _on_reader(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def in_snapshot() -> T:
            reader = self._reader = self._reader or self.connect()
            reader.check_in_place()
            try:
                reader.execute("BEGIN")
                return work(reader)
            finally:
                reader.rollback()

        try:
            with self._reading:
                return self._patiently(in_snapshot)
        except sqlite3.Error as error:
            raise explain(self.path, error) from error

    def write(self, work: Callable[[Tx], T], what: str, flush: bool = True) -> T:
        """Work that is one statement is its own transaction, unless others are committing."""
        queue = self._queue
        is_lone = type(work) is Batch and work.is_one_statement
        if is_lone and not (queue.is_draining or queue.turn.locked()):
            with queue.turn:
                began, changes, writer = time.monotonic(), None, self._writer
                try:
                    queue.committer = threading.get_ident()
                    if writer is None:
                        raise NeedsTransaction
                    if flush != self._flushing:
                        self._set_flushing(writer, flush)
                    writer.check_in_place()
                    if crash_points.watcher:
                        crash_points.reached("before committing {}", what)
                    changes = writer.total_changes
                    batch: Any = work
                    tx = SqliteTx(writer.execute, True, self.keyring, 1)
                    value: T = batch.function(tx, batch.items)
                except (Displaced, NeedsTransaction):
                    pass
                except (sqlite3.Error, OSError) as error:
                    self._raise_unless_busy(error, what, changes)
                else:
                    self._unmeasured_s += max(time.monotonic() - began, _LEAST_COMMIT_S)
                    if tx.topics and self.on_commit:
                        self.on_commit(tx.topics)
                    has_sequel = crash_points.watcher or self._unmeasured_s >= _MEASURE_WAL_EVERY_S
                    if has_sequel and (lost := self._after_commit(writer, what)):
                        raise Displaced(f"{lost}. This may be lost: {what}")
                    return value
                finally:
                    queue.committer = None
        return queue.run(Job(work, what, flush))  # type: ignore[no-any-return]

    def _raise_unless_busy(self, error: Exception, what: str, changes: int | None) -> None:
        """A lone statement has failed. `changes` is the writer's count just before it ran."""
        if sqlite_file.code_of(error) != sqlite3.SQLITE_BUSY:
            # SQLite counts a statement's changes only once they are committed.
            is_unchanged = self._writer is not None and changes == self._writer.total_changes
            known = changes is None or (is_unchanged and self._overwrite())
            raise self._failure(what, error, known) from error

    def start_write(
        self, work: Callable[[Tx], Any], what: str, flush: bool, done: Callable[[], object]
    ) -> Pending:
        job = Job(work, what, flush, done)
        self._queue.put(job)
        return job

    def listening(self, wake: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
        return self._notifier.listening(wake)

    def listen_awhile(self, wake: Callable[[], None]) -> None:
        self._notifier.listen(wake)

    def _commit(self, batch: list[Job]) -> None:
        """Commit the batch as one transaction, leaving each job its value or its error."""
        committing, began = False, time.monotonic()
        try:
            writer = self._begin(any([job.flush for job in batch]))  # noqa: C419
            # Taken only now, so that a caller can withdraw while the lock is awaited.
            batch = [job for job in batch if job.take()]
            changes = writer.total_changes
            groups = grouped(batch)
            while not self._run_jobs(
                writer, tx := SqliteTx(writer.execute, True, self.keyring), groups
            ):
                writer.rollback()
                batch = [job for job in batch if job.error is None]
                groups = [[job] for job in batch]  # One job's fault must not be another's.
                self._begin(bool(self._flushing))
            if not batch or writer.total_changes == changes:
                writer.rollback()
                return
            if crash_points.watcher:
                crash_points.reached("before committing {}", batch[0].what)
            self._serial += 1
            writer.execute("UPDATE temp.journal_commit SET serial = ?", (self._serial,))
            committing = True
            writer.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            self._abandon()
            self._account_for(batch, error, committing)
            return
        except Displaced as error:
            self._abandon()
            for job in batch:
                job.error = Displaced(f"{error}. Not recorded: {job.what}")
            return
        except BaseException:
            self._abandon()
            raise
        if tx.topics and self.on_commit:
            self.on_commit(tx.topics)
        if tx.has_news:
            self._notifier.notify()
        self._unmeasured_s += max(time.monotonic() - began, _LEAST_COMMIT_S)
        if lost := self._after_commit(writer, batch[0].what):
            for job in batch:
                job.error = Displaced(f"{lost}. This may be lost: {job.what}")

    def _after_commit(self, writer: Connection, what: str) -> Displaced | None:
        """Keep the WAL small. Returns the error, if the files turn out to be no longer in place."""
        if crash_points.watcher:
            # An error injected here stands for a lost reply, for which the answer is known.
            with contextlib.suppress(OSError):
                crash_points.reached("after committing {}", what)
        # Not after every commit: once a file's times have been read, Linux makes its next write
        # dearer. The time spent writing bounds how far the WAL can have grown meanwhile.
        if self._unmeasured_s < _MEASURE_WAL_EVERY_S:
            return None
        self._unmeasured_s = 0.0
        try:
            writer.check_in_place()  # Again, since a slow commit leaves time for an accident.
        except Displaced as error:
            return error
        if self._wal_needs_trimming():
            with _trying_a_checkpoint():
                self._checkpoint()
        return None

    def _open_writer(self) -> Connection:
        writer = self._writer
        if writer is None:
            writer = self.connect()
            self._patiently(
                lambda: writer.execute(
                    "CREATE TEMP TABLE journal_commit AS SELECT 0 AS serial"  # See `_account_for`.
                )
            )
            self._writer, self._flushing = writer, True
        return writer

    def _set_flushing(self, writer: Connection, flush: bool) -> None:
        self._flushing = None  # An interrupt here must not leave NORMAL passing for FULL.
        writer.execute("PRAGMA synchronous=FULL" if flush else "PRAGMA synchronous=NORMAL")
        self._flushing = flush

    def _begin(self, flush: bool) -> Connection:
        writer = self._writer or self._open_writer()
        if flush != self._flushing:
            self._set_flushing(writer, flush)
        try:
            writer.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            self._patiently(lambda: writer.execute("BEGIN IMMEDIATE"))
        writer.check_in_place()  # Before writing: a stale index would overwrite others' commits.
        return writer

    def _run_jobs(self, writer: sqlite3.Connection, tx: Tx, groups: list[list[Job]]) -> bool:
        """False if something failed that makes the other jobs start afresh."""
        for group in groups:
            changes, job = writer.total_changes, group[0]
            try:
                run_group(tx, group)
            except sqlite3.Error as error:
                # SQLite may have rolled back by itself; going on would commit piecemeal.
                if len(groups) == len(group) == 1 or not writer.in_transaction:
                    raise
                if len(group) == 1:
                    job.error = StorageError(f"{job.what} was not recorded: {error}")
                return False
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # `Superseded` too is this job's alone.
                if len(group) > 1:
                    return False
                job.error = explain(self.path, error) if isinstance(error, OSError) else error
                if writer.total_changes != changes or not writer.in_transaction:
                    return False
        return True

    def _abandon(self) -> None:
        if self._writer is not None:
            try:
                self._writer.rollback()
            except sqlite3.Error:
                self._writer.close()
                self._writer = None

    def _account_for(self, batch: list[Job], error: Exception, committing: bool) -> None:
        """Find out what became of a transaction that raised, and tell its jobs."""
        known = not committing or self._overwrite()
        if committing and known and self._has_stamp():
            return
        for job in batch:
            job.error = self._failure(job.what, error, known)
            job.error.__cause__ = error

    def _overwrite(self) -> bool:
        """After a failed flush a commit is invisible, yet may return after a kill.

        A later flushed write rules that out. True if the same connection has made one.
        """
        committer = self._writer
        try:
            writer = self._begin(flush=True)
            writer.execute(_FORCE_WRITE)
            writer.execute("COMMIT")
        except (sqlite3.Error, Closed, Displaced):
            self._abandon()
            return False
        return writer is committer

    def _has_stamp(self) -> bool:
        """The temporary table shares the fate of each commit."""
        assert self._writer is not None
        stamps = self._writer.execute("SELECT serial FROM temp.journal_commit").fetchall()
        return stamps == [(self._serial,)]

    def _failure(self, what: str, error: Exception, is_known: bool) -> Exception:
        if is_known:
            return explain(self.path, error, f"Not recorded: {what}")
        doubt = f"Cannot tell whether this was recorded: {what}"
        return Unsettled(str(explain(self.path, error, doubt)))

    def _wal_needs_trimming(self) -> bool:
        """True once it is over its limit, and again for each further step by which it grows."""
        try:
            size = os.stat(self._wal).st_size
        except OSError:
            return False
        if size <= sqlite_file.WAL_LIMIT_BYTES:
            self._wal_last_tried = 0
            return False
        if 0 <= size - self._wal_last_tried < _WAL_GROWTH_PER_RETRY:
            return False
        self._wal_last_tried = size
        return True

    def _checkpoint(self) -> None:
        writer = self._open_writer()
        checkpointer = self._checkpointer = self._checkpointer or self.connect()
        try:
            sqlite_file.take_write_lock(writer)  # No commit may race the checkpoint.
            checkpointer.check_in_place()
            checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        finally:
            writer.rollback()
        sqlite_file.restart_wal(writer)

    def _trim_wal_soon(self) -> None:
        """On another thread, since the WAL starts afresh only between the caller's transactions."""

        def in_turn() -> None:
            with self._queue.turn:  # For one short wait at a time, so that `close` need not wait.
                self._checkpoint()

        def trim() -> None:
            with self._trimming, _trying_a_checkpoint():
                self._patiently(in_turn)

        if not self._trimming.locked() and self._wal_needs_trimming():
            with contextlib.suppress(RuntimeError):  # The system has no thread to give.
                threads.for_calls.start(trim)

    def revision(self) -> str | None:
        def stored(reader: sqlite3.Connection) -> str | None:
            listed = "SELECT 1 FROM sqlite_master WHERE name = ?"
            if not reader.execute(listed, (VERSION_TABLE,)).fetchall():
                return None
            rows = reader.execute(f"SELECT version_num FROM {VERSION_TABLE}").fetchall()
            return str(rows[0][0]) if rows else None

        return self._on_reader(stored) if os.path.exists(self.path) else None

    def prepare(self) -> None:
        try:
            sqlite_file.create(self.path.resolve())
            with self._reading:
                reader = self._reader = self._reader or self.connect()
                reader.execute(f"PRAGMA page_size={sqlite_file.PAGE_BYTES}")  # Only if it is new.
                switch = "PRAGMA journal_mode=WAL"
                [(mode,)] = self._patiently(lambda: reader.execute(switch).fetchall())
        except (sqlite3.Error, OSError) as error:
            raise explain(self.path, error) from error
        if mode != "wal":
            raise StorageError(f"journal {self.path}: WAL is not available; use a local disk")

    @contextlib.contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        try:
            with self._queue.turn, contextlib.closing(self.connect()) as raw:
                engine = sa.create_engine("sqlite://", creator=lambda: raw, poolclass=sa.NullPool)
                with engine.begin() as connection:
                    self._patiently(lambda: raw.execute("BEGIN IMMEDIATE"))
                    yield connection
        except (sqlite3.Error, sa.exc.DBAPIError) as error:
            cause = getattr(error, "orig", error)
            raise explain(self.path, cause, "Its format was not changed") from error

    def join_transaction(self, connection: CallersConnection) -> Tx:
        ask = connection.ask
        file = connection.dialect == "sqlite" and ask("PRAGMA database_list")[0][2]
        if not file or Path(file).resolve() != self.path.resolve():
            raise InvalidInput(f"connection= must be a connection to the journal, {self.path}")
        if ask("PRAGMA synchronous")[0][0] < 2:
            raise InvalidInput(
                "connection= does not flush its commits, so a power cut could lose the intent; "
                "run PRAGMA synchronous=FULL on it first"
            )
        if system.needs_full_flush():
            _ask_for_full_flushes(connection)
        if ask("PRAGMA journal_mode")[0][0] == "wal":
            # Before SQLite 3.51.3, an automatic checkpoint can lose another connection's commit.
            ask("PRAGMA wal_autocheckpoint=0")
            self._on_reader(lambda _: None)  # Raises if the files are no longer in place.
            self._trim_wal_soon()
        return SqliteTx(connection.run_sql, True, self.keyring)

    def close(self) -> None:
        self._queue.refuse_reentry()
        self._closed = True
        with self._queue.turn, self._reading:
            self._disconnect()

    def _disconnect(self) -> None:
        for connection in self._checkpointer, self._reader, self._writer:
            if connection is not None:
                connection.close()
        self._checkpointer = self._reader = self._writer = None


@contextlib.contextmanager
def _trying_a_checkpoint() -> Iterator[None]:
    """The commits before it stand whatever happens here, and a later one tries again."""
    try:
        yield
    except (sqlite3.Error, OSError, StorageError, Closed) as error:
        if not isinstance(error, Closed) and sqlite_file.code_of(error) != sqlite3.SQLITE_BUSY:
            logging.getLogger("journal").warning("a checkpoint failed: %s", error)


def _ask_for_full_flushes(connection: CallersConnection) -> None:
    """On macOS a plain flush stops at the drive's cache. SQLite ignores this in a transaction."""
    if not connection.in_transaction():
        connection.run_sql("PRAGMA fullfsync=ON", {})
    elif not connection.ask("PRAGMA fullfsync")[0][0]:
        caution(
            "connection= has PRAGMA fullfsync off, so on macOS a power cut can lose its commit; "
            "run PRAGMA fullfsync=ON on it before its transaction begins"
        )


# A connection that crosses a fork can lose the child's commits, so none is open during one.
_databases: weakref.WeakSet[Sqlite] = weakref.WeakSet()
_paused: list[Sqlite] = []
_forking = threading.Lock()


def _before_fork() -> None:
    _forking.acquire()
    for database in list(_databases):
        database._queue.turn.acquire()
        database._reading.acquire()
        _paused.append(database)
        database._disconnect()


def _after_fork_in_parent() -> None:
    while _paused:
        database = _paused.pop()
        database._reading.release()
        database._queue.turn.release()
    _forking.release()


def _after_fork_in_child() -> None:
    while _paused:
        _paused.pop()._make_locks()
    _forking.release()


system.at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
