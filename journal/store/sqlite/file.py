"""Opening a SQLite file safely, and saying in plain words why it would not open."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import tenacity

from journal import system
from journal.model.errors import StorageError
from journal.store.sqlite.connection import Connection, uri_of

T = TypeVar("T")
C = TypeVar("C", bound=Connection)

# The newest feature in use is `pragma_table_xinfo`, with which an upgrade rebuilds a table.
OLDEST_SQLITE = 3, 26, 0
_JSON_BY_DEFAULT = 3, 38, 0

# A commit changes about three pages; small ones put fewer disk blocks under each flush.
PAGE_BYTES = 1024
WAL_LIMIT_BYTES = 4 * 1024 * 1024

# SQLite's own wait for a lock sleeps ever longer, so a busy writer can starve the others. Instead
# it waits only this long, and `patiently` tries again.
_SLICE_MS = 20

# Closing any descriptor of a file drops all of this process's SQLite locks on it. So no thread may
# connect while another still has the descriptor with which it created the file.
_creating = threading.Lock()


def _after_fork_in_child() -> None:
    global _creating
    _creating = threading.Lock()


system.at_fork(after_in_child=_after_fork_in_child)

_ADVICE = {
    sqlite3.SQLITE_BUSY: "another connection has held the write lock too long; end its "
    "transaction, or raise busy_timeout",
    sqlite3.SQLITE_FULL: "the disk is full; free some space, then recover",
    sqlite3.SQLITE_IOERR: "the disk failed or is full; check it, then recover",
    sqlite3.SQLITE_READONLY: "it is read-only; make the file and its directory writable",
    sqlite3.SQLITE_NOTADB: "it is not a SQLite database; check the path",
    sqlite3.SQLITE_CORRUPT: "it is damaged; restore a backup",
    sqlite3.SQLITE_CANTOPEN: "check that the path is a file, and that you may use its directory",
}


def code_of(error: BaseException) -> int:
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF


def explain(path: Path, error: Exception, consequence: str = "") -> StorageError:
    advice = _ADVICE.get(code_of(error))
    cause = f"{advice} ({error})" if advice else str(error)
    return StorageError(f"journal {path}: {cause}{'. ' if consequence else ''}{consequence}")


def owners_directory(path: Path) -> Path:
    """Where the processes that have a journal open keep their lock files."""
    return Path(f"{os.path.realpath(path)}-owners")


def create(path: Path) -> None:
    """Make an empty file that only its owner can read. SQLite gives the WAL the same mode."""
    system.make_directories(path.parent)
    with _creating:
        try:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            if os.path.getsize(path):
                return
    system.flush_directory(path.parent)


def check_version() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StorageError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and a journal needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later; use a newer Python build, or PostgreSQL"
        )
    if sqlite3.sqlite_version_info < _JSON_BY_DEFAULT:
        with contextlib.closing(sqlite3.connect(":memory:")) as connection:
            try:
                connection.execute("SELECT json_valid('1')")
            except sqlite3.OperationalError:
                raise StorageError(
                    f"this Python's SQLite {sqlite3.sqlite_version} was built without the JSON "
                    "functions that a journal needs; use another Python build, or PostgreSQL"
                ) from None


def connect(named: Path, *, read_only: bool, factory: type[C] = Connection) -> C:  # type: ignore[assignment]
    path = named.resolve()  # The WAL lies beside a link's target.
    if os.path.isfile(path):
        if path.stat().st_size == 1:  # SQLite takes one byte for an empty file, and overwrites it.
            raise StorageError(f"journal {path}: {_ADVICE[sqlite3.SQLITE_NOTADB]}")
        if not read_only and not os.access(path, os.W_OK):
            # SQLite would make a -shm file of the same mode, which outlives the user's chmod.
            raise StorageError(f"journal {path}: {_ADVICE[sqlite3.SQLITE_READONLY]}")
    options = "mode=ro" if read_only else "mode=rw"
    if read_only and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
        # Reading WAL mode needs a file beside the database. With no WAL, no commit can be missed.
        options += "&immutable=1"
    with _creating:
        connection = sqlite3.connect(
            f"{uri_of(path)}?{options}",
            uri=True,
            timeout=_SLICE_MS / 1000,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
            factory=factory,
        )
    try:
        connection.watch(named, path)
        # An automatic checkpoint that races another connection's commit can lose it (the
        # WAL-reset bug, before SQLite 3.51.3), so the journal runs its own under the write lock.
        connection.executescript(
            "PRAGMA wal_autocheckpoint=0; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
            f"PRAGMA temp_store=MEMORY; PRAGMA journal_size_limit={WAL_LIMIT_BYTES};"
        )
        connection.check_in_place()
    except BaseException:
        connection.close()
        raise
    return connection


def take_write_lock(connection: sqlite3.Connection) -> None:
    """Take the write lock. Try each millisecond, to find a gap between another's commits."""
    connection.execute("PRAGMA busy_timeout=1").fetchall()
    try:
        for _ in range(_SLICE_MS - 1):
            with contextlib.suppress(sqlite3.OperationalError):
                connection.execute("BEGIN IMMEDIATE")
                return
        connection.execute("BEGIN IMMEDIATE")
    finally:
        connection.execute(f"PRAGMA busy_timeout={_SLICE_MS}").fetchall()


def restart_wal(connection: sqlite3.Connection) -> None:
    """Shrink the WAL after a checkpoint, by committing a write that changes nothing.

    The first write after a checkpoint shrinks the WAL, but only on a connection with a size limit.
    """
    with connection:
        take_write_lock(connection)
        [(version,)] = connection.execute("PRAGMA user_version").fetchall()
        connection.execute(f"PRAGMA user_version={version:d}")


def patiently(action: Callable[[], T], seconds: float) -> T:
    """Repeat `action` while the database is busy, for up to `seconds`."""
    try:
        return action()
    except sqlite3.OperationalError as error:
        if code_of(error) != sqlite3.SQLITE_BUSY:
            raise
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: code_of(error) == sqlite3.SQLITE_BUSY),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_random(0, 0.002),
        reraise=True,
    )(action)
