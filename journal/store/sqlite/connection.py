"""A connection that notices when the journal's path no longer leads to the files it has open.

SQLite goes on committing to files that were deleted or renamed, where no one will find the
commits. And once the `-shm` is replaced, two processes each believe that they hold the write lock.
So each connection remembers the inodes that it opened, and compares them with what the names lead
to now, before it reads or writes.
"""

import atexit
import contextlib
import operator
import os
import sqlite3
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from journal.model.errors import StorageError, Unsettled

Inode = tuple[int, int] | None

_identity: Callable[[os.stat_result], Inode] = operator.attrgetter("st_dev", "st_ino")
_open: dict[int, list[Inode]] = {}
"""The database, WAL and index that each connection has open, by the connection's `id`."""
_watched: "weakref.WeakSet[Connection]" = weakref.WeakSet()


class Displaced(StorageError, Unsettled):
    """The journal's files were moved or deleted, so even earlier commits to them may be lost."""


class Connection(sqlite3.Connection):
    def watch(self, named: Path, real: Path) -> None:
        """Say which files to check. `real` is the path `named` with symbolic links resolved."""
        self._names = str(named), f"{real}-wal", f"{real}-shm"
        self._uri = uri_of(real)
        self._directories = [str(named.parent)]
        if named.is_symlink():
            self._directories.append(str(real.parent))
        self._unchanged: list[tuple[str, int, int]] = []

    def check_in_place(self) -> None:
        """Raise `Displaced` unless each of the three files is still the one that was opened.

        Any rename or deletion changes its directory, so one `stat` of that is usually enough.
        Windows does not record that change, but nor does it let an open database be moved.
        """
        try:
            for directory, inode, changed_at in self._unchanged:
                seen = os.stat(directory)
                if seen.st_ctime_ns != changed_at or seen.st_ino != inode:
                    break
            else:
                if self._unchanged:
                    return
        except OSError:
            pass
        self._unchanged, stamps, now = [], [], time.time()
        with contextlib.suppress(OSError):
            for directory in self._directories:
                seen = os.stat(directory)
                # Only a change so old that the next is sure to get a different timestamp will do.
                # Some file systems count only whole seconds.
                if now - seen.st_ctime > (0.05 if seen.st_ctime_ns % 10**9 else 2.5):
                    stamps.append((directory, seen.st_ino, seen.st_ctime_ns))
        if id(self) not in _open and not self._note_files():
            return
        with contextlib.suppress(OSError):
            if [*map(_identity, map(os.stat, self._names))] == _open[id(self)]:
                self._unchanged = stamps if len(stamps) == len(self._directories) else []
                return
        self.check_each_file()

    def check_each_file(self) -> None:
        """The slower check, which another thread may make while this connection is in use."""
        if moved := self._moved():
            raise Displaced(
                f"journal {self._names[0]}: {moved[0]} was deleted or moved while in use; "
                "put it back if you can, or stop every process that has the journal open"
            )

    def _note_files(self) -> bool:
        """Remember the inodes of the open files. False if the database is not in WAL mode yet."""
        self.execute("PRAGMA schema_version").fetchall()  # A read, which opens the WAL.
        if self.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
            return False
        found = [*map(_inode, self._names)]
        # The connections of one process share one WAL index for each database. If an older one is
        # open, this one uses its index, even if the name leads to another file by now.
        _open[id(self)] = next((each for each in [*_open.values()] if each[0] == found[0]), found)
        _watched.add(self)
        return True

    def _moved(self) -> list[str]:
        pairs = zip(self._names, _open.get(id(self), ()), strict=False)
        return [name for name, opened in pairs if opened is None or _inode(name) != opened]

    def close(self) -> None:
        with contextlib.ExitStack() as after:
            moved = self._moved() if id(self) in _open else []
            _open.pop(id(self), None)
            if moved and self._names[0] not in moved and os.path.exists(self._names[1]):
                # The last connection to close checkpoints by its own index and deletes the WAL,
                # with what others have added since. One that is read-only cannot, so it goes last.
                with contextlib.suppress(sqlite3.Error):
                    last = sqlite3.connect(f"{self._uri}?mode=ro", uri=True)
                    after.callback(last.close)
                    last.execute("PRAGMA schema_version").fetchall()
            super().close()

    def __del__(self) -> None:
        if id(self) in _open:
            self.close()


@atexit.register
def _close_the_displaced() -> None:
    """Close them now: `__del__` may run too late to keep SQLite from deleting another's WAL."""
    for connection in list(_watched):
        if connection._moved():
            connection.close()


def uri_of(path: Path) -> str:
    """SQLite refuses a URI with a host, so the server of a network share goes in the path."""
    rest = path.as_uri().removeprefix("file:")
    return f"file:{rest}" if rest.startswith("///") else f"file://{rest}"


def _inode(name: str) -> Inode:
    try:
        return _identity(os.stat(name))
    except OSError:
        return None
