"""The file operations behind a write, each flushed before anything relies on it."""

import contextlib
import hashlib
import io
import os
import stat
from collections.abc import Mapping

from journal import system
from journal.files.flushes import Flushes
from journal.model import crash_points

ABSENT = "absent"

Stamp = tuple[int, int, int, int] | None


def digest(content: bytes | None) -> str:
    return ABSENT if content is None else hashlib.sha256(content).hexdigest()


def stamp(path: str) -> Stamp:
    """Something that changes whenever the file is replaced or edited."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{path} is not a regular file")
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read(path: str) -> bytes | None:
    try:
        with system.when_free(io.FileIO, path) as file:
            return file.readall()
    except FileNotFoundError:
        return None


def digest_of_file(path: str) -> str:
    try:
        with system.when_free(io.FileIO, path) as file:
            hasher = hashlib.sha256()
            while block := file.read(1 << 16):
                hasher.update(block)
            return hasher.hexdigest()
    except FileNotFoundError:
        return ABSENT


def write(file: io.FileIO, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[file.write(rest) :]


def temporary(path: str, tag: str) -> str:
    """The same name on every attempt, so that a replay finds what a crash left."""
    directory, name = os.path.split(path)
    return os.path.join(directory, f".journal-{tag}-{digest(os.fsencode(name))[:12]}.tmp")


def replace_all(contents: Mapping[str, bytes | None], tag: str, flushes: Flushes) -> None:
    """Give each path its content, or delete it, and make all the `flushes`.

    Nothing is replaced until every new file is staged and flushed.
    """
    staged = {path: temporary(path, tag) for path in contents}
    try:
        for path, content in contents.items():
            directory = os.path.dirname(path)
            if content is not None:
                _stage(path, staged[path], content, flushes)
            if content is not None or os.path.isdir(directory):
                flushes.directories.add(directory)
        flushes.flush_files()
        # Check every file before replacing any. If another program has one open (on Windows), all
        # of them then keep their old content.
        system.check_replaceable([*contents, *staged.values()])
        for path, content in contents.items():
            name = os.path.basename(path)
            crash_points.reached("before replacing {!r}", name)
            if content is None:
                remove(path)
            else:
                system.replace(staged[path], path)
            crash_points.reached("after replacing {!r}", name)
    except Exception:
        flushes.close_files()  # Windows does not remove an open file.
        with contextlib.suppress(OSError):  # The next attempt, or the undo, tries again.
            remove_temporaries(contents, tag)
        raise
    flushes.flush_directories()


def remove_temporaries(paths: Mapping[str, object], tag: str) -> None:
    for path in paths:
        if os.path.lexists(staged := temporary(path, tag)):
            remove(staged)
            system.flush_directory(os.path.dirname(path))


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        system.when_free(os.unlink, path)


def _stage(path: str, staged: str, content: bytes, flushes: Flushes) -> None:
    directory, name = os.path.split(path)
    crash_points.reached("before staging {!r}", name)
    flushes.make_directories(directory)
    replaces = os.path.exists(path)
    # The old file may be private, so create its replacement private too, and copy the old
    # permissions before writing any content.
    file = flushes.open(lambda: _create(staged, 0o600 if replaces else 0o666))
    if replaces:
        system.copy_access(file.fileno(), staged, path)
    write(file, content)
    crash_points.reached("after staging {!r}, before its flush", name)


def _create(path: str, mode: int) -> io.FileIO:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        return io.FileIO(os.open(path, flags, mode), "w")
    except FileExistsError:
        remove(path)
        return io.FileIO(os.open(path, flags, mode), "w")
