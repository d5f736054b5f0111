"""The file operations behind a write, each flushed before anything relies on it."""

import contextlib
import hashlib
import io
import os
import stat
from collections.abc import Mapping

from journal import system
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


def temporary(path: str, tag: str) -> str:
    """The same name on every attempt, so that a replay finds what a crash left."""
    name = hashlib.sha256(os.fsencode(os.path.basename(path))).hexdigest()[:12]
    return os.path.join(os.path.dirname(path), f".journal-{tag}-{name}.tmp")


def replace_all(contents: Mapping[str, bytes | None], tag: str) -> None:
    """Give each path its content, or delete it. Nothing is replaced until all are staged."""
    staged = {path: temporary(path, tag) for path in contents}
    try:
        for path, content in contents.items():
            if content is not None:
                _stage(path, staged[path], content)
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
        with contextlib.suppress(OSError):  # The next attempt, or the undo, tries again.
            remove_temporaries(contents, tag)
        raise
    for directory in {os.path.dirname(path) for path in contents}:
        if os.path.isdir(directory):
            system.flush_directory(directory)


def remove_temporaries(paths: Mapping[str, object], tag: str) -> None:
    for path in paths:
        if os.path.lexists(staged := temporary(path, tag)):
            remove(staged)
            system.flush_directory(os.path.dirname(path))


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        system.when_free(os.unlink, path)


def _stage(path: str, staged: str, content: bytes) -> None:
    name = os.path.basename(path)
    crash_points.reached("before staging {!r}", name)
    system.make_directories(os.path.dirname(path))
    replaces = os.path.exists(path)
    # The old file may be private, so create its replacement private too, and copy the old
    # permissions before writing any content.
    flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if replaces else 0o666
    try:
        descriptor = os.open(staged, flags, mode)
    except FileExistsError:
        remove(staged)
        descriptor = os.open(staged, flags, mode)
    with open(descriptor, "wb") as file:
        if replaces:
            system.copy_access(descriptor, staged, path)
        file.write(content)
        file.flush()
        crash_points.reached("after staging {!r}, before its flush", name)
        system.flush(descriptor)
