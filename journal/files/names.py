"""How a file is named in the journal, so that a moved or copied directory recovers in place."""

import contextlib
import functools
import os
import re
import sys
import weakref
from urllib.parse import quote, unquote

from journal import system
from journal.engine.extension import Engine
from journal.model.errors import InvalidInput
from journal.store.database import Database

PathLike = str | os.PathLike[str]

_NEEDS_ESCAPE = re.compile("[%\ud800-\udfff]")
_OWN_ENDING = re.compile("|-wal|-shm|-journal|-owners(/.*)?")


class Names:
    """Beside a SQLite journal, names are relative to its directory. Otherwise they are absolute."""

    def __init__(self, engine: Engine) -> None:
        path = engine.database.path
        self._database = system.real_path(str(path)) if path else None
        self.base = os.path.dirname(self._database) if self._database else None
        self._own = _slashed(os.path.normcase(self._database or ""))
        self._prefix = "file:" if engine.machine is None else f"file:{engine.machine}:"

    def of(self, path: PathLike) -> str:
        """Links are followed, so that a write replaces a link's target and leaves the link."""
        try:
            if not os.fsencode(path):
                raise ValueError("it is empty")
            real = system.real_path(os.fsdecode(path))
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{path!r} is not a path: {error}") from error
        if self._is_the_journal(real):
            raise InvalidInput(f"{real} belongs to the journal itself; use another path")
        name = real.removeprefix(f"{self.base}{os.sep}") if self.base else real
        if self.base and name == real:
            with contextlib.suppress(ValueError):  # No relative path leads to another drive.
                name = os.path.relpath(real, self.base)
        return _NEEDS_ESCAPE.sub(lambda match: quote(os.fsencode(match[0])), _slashed(name))

    def path(self, name: str) -> str:
        return _path(self.base or "", name)

    def subject(self, name: str) -> str:
        """A file's subject. It ignores case where the system does: until a file exists, two callers
        may spell its name differently.
        """
        return self._prefix + _slashed(os.path.normcase(name))

    def _is_the_journal(self, real: str) -> bool:
        own = self._database
        if own is None:
            return False
        theirs = _slashed(os.path.normcase(real))
        if theirs.startswith(self._own) and _OWN_ENDING.fullmatch(theirs, len(self._own)):
            return True
        with contextlib.suppress(OSError):  # A hard link, or another spelling.
            found, name = os.stat(real), os.path.basename(real).lower()
            has_similar_name = not name.isascii() or name.startswith(os.path.basename(own).lower())
            # Compare inodes only if the name or the link count makes a match possible, because a
            # stat of the WAL slows the next commit.
            return (has_similar_name or found.st_nlink > 1) and any(
                os.path.samestat(found, os.stat(own + end)) for end in ("", "-shm", "-wal")
            )
        return False


_by_database: weakref.WeakKeyDictionary[Database, Names] = weakref.WeakKeyDictionary()


def names_of(engine: Engine) -> Names:
    """For the database that the journal has now, since it may be opened on another."""
    names = _by_database.get(engine.database)
    return names or _by_database.setdefault(engine.database, Names(engine))


@functools.lru_cache(256)  # One write asks for each of its paths several times.
def _path(base: str, name: str) -> str:
    unquoted = unquote(name, errors=sys.getfilesystemencodeerrors())
    return os.path.normpath(os.path.join(base, unquoted))


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")
