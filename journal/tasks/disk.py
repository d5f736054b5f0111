"""The file operations on one task's directory. Each is safe to repeat."""

import io
import os
import shutil

from journal import system
from journal.files import disk
from journal.files.flushes import Flushes
from journal.model import crash_points
from journal.tasks.formats import RECORD_FILE


def size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0  # Only a hint. Whoever appends meets the error, and is retried.


def append_once(path: str, line: bytes, start: int, flushes: Flushes) -> None:
    """Append a line, unless an earlier attempt did: that would be after the first `start` bytes."""
    crash_points.reached("before appending the message")
    file = flushes.open(lambda: system.when_free(io.FileIO, path, "a+"))
    flushes.directories.add(os.path.dirname(path))
    size = file.seek(0, os.SEEK_END)
    # One byte earlier, to see whether `start` is the start of a line.
    start = file.seek(start - 1 if 0 < start <= size else 0)
    recent = file.readall() if start else b"\n" + file.readall()
    if b"\n" + line[:-1] not in recent:
        _, newline, last = recent.removesuffix(b"\n").rpartition(b"\n")
        is_ended = recent.endswith(b"\n")
        last += b"\n" * is_ended
        if newline and _is_torn(last, line):
            file.truncate(size - len(last))
        elif not is_ended:
            line = b"\n" + line
        if crash_points.watcher:
            disk.write(file, line[: len(line) // 2])
            crash_points.reached("after appending half of the message")
            line = line[len(line) // 2 :]
        disk.write(file, line)
    elif recent.endswith(line[:-1]):
        disk.write(file, b"\n")
    crash_points.reached("after appending the message, before its flush")


def _is_torn(found: bytes, line: bytes) -> bool:
    """A kill leaves the start of a line. A power cut can also leave zeros in it."""
    is_part = len(found) <= len(line) and all(
        a in (0, b) for a, b in zip(found, line, strict=False)
    )
    return is_part and found != b"\n"


def touch(path: str, flushes: Flushes) -> None:
    """Create an empty file, if there is none."""
    flushes.directories.add(os.path.dirname(path))
    if not os.path.lexists(path):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))


def record_path(task_directory: str) -> str:
    """Links are followed, so that a write replaces a link's target and leaves the link."""
    path = os.path.join(task_directory, RECORD_FILE)
    has_link = os.path.islink(task_directory) or os.path.islink(path)
    return os.path.realpath(path) if has_link else path


def differs(path: str, content: bytes) -> bool:
    return disk.read(path) != content


def back_up(path: str, tag: str) -> None:
    """Copy a file beside itself, under a name that only the same content can take."""
    if content := disk.read(path):
        backup = f"{path}.{disk.digest(content)[:8]}.bak"
        mode = os.stat(path).st_mode & 0o777
        if not os.path.lexists(backup):  # Made first, so that the copy is as private as the file.
            os.close(os.open(backup, os.O_WRONLY | os.O_CREAT, mode))
        with Flushes() as flushes:
            disk.replace_all({backup: content}, tag, flushes)


def remove_directory(path: str) -> None:
    """A link is removed, and what it points to is left."""
    name = os.path.basename(path)
    crash_points.reached("before removing {!r}", name)
    if os.path.islink(path):
        os.unlink(path)
    elif os.path.lexists(path):
        system.when_free(shutil.rmtree, path)
    crash_points.reached("after removing {!r}, before its flush", name)
