"""A consistent copy of a journal in use, which gets its name only once it is verified."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from journal import system
from journal.model import crash_points
from journal.model.errors import InvalidInput, StorageError
from journal.store.database import Database
from journal.store.sqlite.database import Sqlite

Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""

_PAGES_PER_STEP = 2048
_DRAFTS = "journal-backup."
_SIDE_FILES = ("-wal", "-shm", "-journal")


def write(database: Database, destination: Path, progress: Progress | None = None) -> None:
    """Copy the journal to a new file that only its owner can read."""
    _check_free(destination)
    progress = progress or (lambda done, total: None)
    with _draft_in(destination.parent) as (draft, file):
        try:
            if isinstance(database, Sqlite):
                _copy_sqlite(database, draft, progress)
            else:
                with system.no_fork:
                    from journal.store.format import backup_script

                backup_script.write(database, draft, progress)
            with file:  # Windows renames no open file.
                system.flush(file.fileno())
            crash_points.reached("before naming the backup")
            _check_free(destination)
            system.replace(draft, destination)
            system.flush_directory(destination.parent)
        except (sqlite3.Error, OSError, StorageError) as error:
            raise StorageError(f"no backup of {database.name} was made: {error}") from error


@contextlib.contextmanager
def _draft_in(directory: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """An empty file, in a folder of its own. If this is killed, the next backup removes that."""
    with contextlib.ExitStack() as cleanup:
        try:
            # A draft is made after its lock is taken, so a free lock proves its writer dead.
            for draft in list(directory.glob(f"{_DRAFTS}*.partial/draft")):
                if system.lock_holder(draft.with_name("lock")) == "exited":
                    shutil.rmtree(draft.parent, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(".partial", _DRAFTS, directory))
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            cleanup.callback(os.close, system.take_lock(folder / "lock"))
            descriptor = os.open(folder / "draft", os.O_RDWR | os.O_CREAT, 0o600)
            file = cleanup.enter_context(open(descriptor, "r+b"))
        except OSError as error:
            raise StorageError(f"cannot write a backup in {directory}: {error.strerror}") from error
        yield folder / "draft", file


def _check_free(destination: Path) -> None:
    try:
        system.real_path(str(destination))
    except ValueError as error:
        raise InvalidInput(f"{destination} cannot name a backup: {error}") from error
    if destination.name.endswith(_SIDE_FILES):
        raise InvalidInput(f"SQLite keeps names like {destination} for itself; choose another")
    # SQLite would apply a leftover WAL to the new file.
    for taken in (f"{destination}{suffix}" for suffix in ("", *_SIDE_FILES)):
        if os.path.lexists(taken):
            raise InvalidInput(f"{taken} already exists; give the backup a new file name")


def _copy_sqlite(database: Sqlite, file: Path, progress: Progress) -> None:
    with (
        contextlib.closing(database.connect()) as source,
        contextlib.closing(sqlite3.connect(file, isolation_level=None)) as copy,
    ):
        # Without one snapshot around it, the copy would start again at each commit of a writer.
        source.executescript("PRAGMA busy_timeout=30000; BEGIN")
        expected = _row_counts(source)
        copy.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        source.backup(
            copy,
            pages=_PAGES_PER_STEP,
            progress=lambda _, left, total: progress(total - left, total),
        )
        source.rollback()
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as copy:
        copy.execute("PRAGMA journal_mode=DELETE")  # One file, readable on read-only media.
        [(verdict,)] = copy.execute("PRAGMA integrity_check(1)").fetchall()
        if verdict != "ok":
            raise StorageError(f"the copy is damaged ({verdict}); run `journal doctor`")
        if _row_counts(copy) != expected:
            raise StorageError("the copy does not hold the same rows")


def _row_counts(connection: sqlite3.Connection) -> dict[str, int]:
    ours = "type = 'table' AND name GLOB 'journal_*' AND name NOT GLOB '*[^a-z_]*'"
    tables = connection.execute(f"SELECT name FROM sqlite_master WHERE {ours}").fetchall()
    return {
        name: connection.execute(f"SELECT count(*) FROM {name}").fetchall()[0][0]
        for (name,) in tables
    }
