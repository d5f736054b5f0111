"""Committing on PostgreSQL, and finding out what became of a commit whose reply was lost.

Writes that arrive together first try to share a transaction, which gives up quickly on a lock.
If that fails for any reason, each is tried alone and with patience, on other connections. So one
write's error, or its wait for a lock, is never another's.
"""

import contextlib
import itertools
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import psycopg

from journal.model import crash_points
from journal.model.errors import JournalError, StorageError, Unsettled
from journal.store import threads
from journal.store.commit_queue import CommitQueue, Job, grouped, run_group
from journal.store.database import Database, Pending, Tx
from journal.store.postgres.enrolment import Enrolment
from journal.store.postgres.pool import Connection, Pool, milliseconds
from journal.store.postgres.tx import CHANNEL, NOW, begin

ANNOUNCE_GAP_S = 0.02
"""After announcing work, a process says nothing of its further commits for this long."""

_QUEUES = _LONE_WRITERS = 3
_MOST_SHARING = 64
_SHARED_LOCK_WAIT_S, _FIRST_LOCK_WAIT_S, _LONGEST_LOCK_WAIT_S = 0.02, 0.25, 2.0

FLUSHED = (
    "set_config('synchronous_commit',"
    " replace(current_setting('synchronous_commit'), 'off', 'on'), true)"
)
_UNFLUSHED = "set_config('synchronous_commit', 'off', true)"
_ADD_RECEIPT = "INSERT INTO journal_receipts (connection, serial, at) VALUES"
_FORGET_RECEIPTS = (
    "DELETE FROM journal_receipts WHERE connection IN (SELECT connection FROM journal_receipts"
    " WHERE connection = ANY(%s) OR at < now() - interval '30 days' FOR UPDATE SKIP LOCKED)"
)


class _TryAlone(Exception):
    """Stands as a job's error until it has had a transaction of its own."""


class _Receipt:
    """One for each connection: the row by which its latest commit can be looked up."""

    def __init__(self) -> None:
        self.token = secrets.token_hex(12)
        self.serial = 0


class _Write(Job):
    """Its caller can withdraw it until its commit is about to be sent."""

    is_bound = False

    @property
    def is_withdrawn(self) -> bool:
        return not self.is_bound and self.taken.locked()

    def bind(self) -> bool:
        self.is_bound = self.is_bound or self.take()
        return self.is_bound


class Writes:
    def __init__(self, pool: Pool, database: Database, enrolment: Enrolment) -> None:
        self._pool, self._database, self._enrolment = pool, database, enrolment
        self._queues = [CommitQueue(self._commit_batch) for _ in range(_QUEUES)]
        self._in_turn = itertools.cycle(self._queues)
        self._lone_writers = threading.Semaphore(_LONE_WRITERS)
        self._announced_at = 0.0
        self._receipts: weakref.WeakSet[_Receipt] = weakref.WeakSet()
        self._mode = "READ COMMITTED READ ONLY" if pool.read_only else "READ COMMITTED"
        # A client that is paused inside a transaction must not keep its locks for ever.
        longest_pause = milliseconds(max(pool.busy_timeout / 2, 2))
        self._pause_limit = f"SET LOCAL idle_in_transaction_session_timeout = {longest_pause};"

    def run(self, work: Callable[[Tx], Any], what: str, flush: bool) -> Any:
        job = _Write(work, what, flush)
        with contextlib.suppress(_TryAlone):
            return self._queue().run(job)
        self._alone(job)
        return job.result()

    def start(
        self, work: Callable[[Tx], Any], what: str, flush: bool, done: Callable[[], object]
    ) -> Pending:
        def alone() -> None:
            self._alone(job)
            done()

        def after_first_try() -> None:
            if not isinstance(job.error, _TryAlone):
                done()
                return
            try:
                threads.for_calls.start(alone)
            except RuntimeError:  # The system has no thread to give.
                alone()

        job = _Write(work, what, flush, after_first_try)
        self._queue().put(job)
        return job

    def _queue(self) -> CommitQueue:
        for queue in self._queues:
            if not queue.turn.locked():
                return queue
        return next(self._in_turn)

    def _commit_batch(self, batch: list[Any]) -> None:
        for start in range(0, len(batch), _MOST_SHARING):
            jobs = [job for job in batch[start : start + _MOST_SHARING] if not job.is_withdrawn]
            shared = len(jobs) > 1
            try:
                self._transact(jobs, _SHARED_LOCK_WAIT_S if shared else _FIRST_LOCK_WAIT_S)
            except BaseException as error:
                in_doubt = isinstance(error, _InDoubt)
                again = not in_doubt and (shared or self._pool.is_transient(error))
                for job in jobs:
                    job.error = _TryAlone() if again else self._error_for(job, error)

    def _alone(self, job: _Write) -> None:
        longest = min(_LONGEST_LOCK_WAIT_S, self._pool.busy_timeout)
        lock_waits = itertools.chain([_FIRST_LOCK_WAIT_S], itertools.repeat(longest))

        def once() -> None:
            with self._lone_writers:
                self._transact([] if job.is_withdrawn else [job], next(lock_waits))

        job.error = None
        try:
            self._pool.patiently(once)
        except BaseException as error:
            job.error = self._error_for(job, error)

    def _error_for(self, job: Job, error: BaseException) -> BaseException:
        explain = self._pool.explain
        if isinstance(error, _InDoubt):
            doubt = f"Cannot tell whether this was recorded: {job.what}"
            return Unsettled(explain(error.args[0], doubt))
        if isinstance(error, psycopg.Error | OSError) and not isinstance(error, JournalError):
            return StorageError(explain(error, f"Not recorded: {job.what}"))
        return error

    def _transact(self, jobs: Sequence[_Write], lock_wait: float) -> None:
        if not jobs:
            return
        with self._pool.use() as pooled:
            if (receipt := pooled.notes.get("receipt")) is None:
                receipt = pooled.notes["receipt"] = _Receipt()
                self._receipts.add(receipt)
            receipt.serial += 1
            opening = self._opening(receipt, lock_wait, any(job.flush for job in jobs))
            tx = begin(pooled.connection, opening, self._enrolment.keyring_at, writing=True)
            for group in grouped(jobs):
                run_group(tx, group)
            if pooled.connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.INERROR:
                # The server would answer COMMIT with a silent rollback.
                raise psycopg.errors.InFailedSqlTransaction("a statement failed")
            crash_points.reached("before committing {}", jobs[0].what)
            if not all(job.bind() for job in jobs):
                raise _TryAlone
            try:
                pooled.connection.commit()
            except psycopg.Error as error:
                pooled.connection.close()
                if not self._was_committed(receipt, error):
                    raise
            self._enrolment.note_commit(tx)
            if tx.topics and self._database.on_commit:
                self._database.on_commit(tx.topics)
            with contextlib.suppress(Exception):  # The commit stands, whatever happens now.
                crash_points.reached("after committing {}", jobs[0].what)
                if tx.has_news:
                    self._announce(pooled.connection)

    def _opening(self, receipt: _Receipt, lock_wait: float, flush: bool) -> str:
        # The receipt is written first, so that whoever looks it up waits for this transaction to
        # end, one way or the other. A transaction id would not do: a crash lets it be used again.
        return (
            f"{self._pool.begin(self._mode, lock_wait)} {self._pause_limit}"
            f"{_ADD_RECEIPT} ('{receipt.token}', {receipt.serial}, now())"
            " ON CONFLICT (connection) DO UPDATE SET serial = excluded.serial, at = excluded.at;"
            f"SELECT {NOW} WHERE {FLUSHED if flush else _UNFLUSHED} IS NOT NULL"
        )

    def _was_committed(self, receipt: _Receipt, cause: psycopg.Error) -> bool:
        def look_up() -> bool:
            with self._pool.connect() as connection:
                wait = f"{self._pool.begin(self._mode, 1)} {self._pause_limit} SELECT {FLUSHED}"
                connection.execute(wait.encode())
                [(stored,)] = connection.execute(
                    f"{_ADD_RECEIPT} (%s, 0, now()) ON CONFLICT (connection)"
                    " DO UPDATE SET at = excluded.at RETURNING serial",
                    (receipt.token,),
                ).fetchall()
                connection.commit()
                return bool(stored == receipt.serial)

        try:
            return self._pool.patiently(look_up)
        except psycopg.Error:
            raise _InDoubt(cause) from None

    def _announce(self, connection: Connection) -> None:
        """After the commit: inside it, NOTIFY would make all commits on the server take turns."""
        if (now := time.monotonic()) - self._announced_at >= ANNOUNCE_GAP_S:
            self._announced_at = now
            connection.execute(f"NOTIFY {CHANNEL}".encode())

    def forget_receipts(self, connection: Connection) -> None:
        """Remove those of our connections, and old ones that crashed processes left."""
        if tokens := [receipt.token for receipt in self._receipts]:
            connection.execute(_FORGET_RECEIPTS, (tokens,))


class _InDoubt(Exception):
    """A commit was sent, and neither its reply nor its receipt can be had."""
