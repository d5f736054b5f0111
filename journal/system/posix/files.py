"""Files on Linux and macOS: flushes, renames, locks and names."""

import contextlib
import errno
import fcntl
import os
import stat
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import psutil

from journal.model.records import Liveness

assert sys.platform != "win32"

T = TypeVar("T")

_POSIX_ACL, _NFS_ACL = "system.posix_acl_access", "system.nfs4_acl"

_NO_FULL_FLUSH = errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.ENODEV


def needs_full_flush() -> bool:
    """Whether a plain flush stops at the drive's cache, so that SQLite must be asked for more."""
    return sys.platform == "darwin"


def flush(descriptor: int) -> None:
    """Force a file's or a directory's changes onto the disk."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # fsync stops at the drive's cache there.
            return
        except OSError as error:
            if error.errno not in _NO_FULL_FLUSH:  # A flush that failed must not pass on a retry.
                raise
    os.fsync(descriptor)


def flush_directory(path: str | Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def replace(source: str | Path, target: str | Path) -> None:
    """Rename a file over any other. It lasts once the directory is flushed."""
    os.replace(source, target)


def when_free(action: Callable[..., T], *arguments: object) -> T:
    """Make a call on a file, waiting briefly for a program that holds it. Here none can."""
    return action(*arguments)


def check_replaceable(paths: Iterable[str]) -> None:
    """Raise if another program stands in the way of a rename or a deletion. Here none can."""


def copy_access(descriptor: int, new: str, old: str) -> None:
    """Give a new, private file the owner, mode and ACL of the one that it will replace.

    Where the owner or the group cannot be kept, no one gains access by that.
    """
    before, after = os.stat(old), os.fstat(descriptor)
    if (after.st_uid, after.st_gid) != (before.st_uid, before.st_gid):
        for owner, group in (-1, before.st_gid), (before.st_uid, -1):
            with contextlib.suppress(PermissionError):  # Only root may give a file away.
                os.fchown(descriptor, owner, group)
        after = os.fstat(descriptor)
    mode, acls = stat.S_IMODE(before.st_mode), _acls(old, _POSIX_ACL, _NFS_ACL)
    if after.st_uid != before.st_uid:
        mode &= ~stat.S_ISUID
    if after.st_gid != before.st_gid:
        # People have moved between "group" and "others", so both get only what both had.
        shared = 0 if acls else mode & mode >> 3 & 0o7
        mode, acls = mode & ~(stat.S_ISGID | 0o77) | shared << 3 | shared, {}
    if sys.platform == "linux" and _acls(descriptor, _POSIX_ACL):
        os.removexattr(descriptor, _POSIX_ACL)  # The directory has handed it down.
    # With an ACL, the group's bits are its mask. Setting the ACL sets those, and the others'.
    os.fchmod(descriptor, mode & ~0o77 if acls else mode)
    if sys.platform == "linux":
        for name, acl in acls.items():
            os.setxattr(descriptor, name, acl)


def _acls(file: str | int, *names: str) -> dict[str, bytes]:
    found = {}
    if sys.platform == "linux":
        for name in names:
            try:
                found[name] = os.getxattr(file, name)
            except OSError as error:
                if error.errno not in (errno.ENODATA, errno.ENOTSUP):
                    raise
    return found


def mode_of(path: str | Path) -> int | None:
    """A file's permission bits, or None where they do not say who may read it."""
    return os.stat(path).st_mode & 0o777


def real_path(path: str) -> str:
    """The absolute path, with links followed. Raises `ValueError` if no file can have it."""
    return os.path.realpath(path)


def file_system_of(path: Path) -> str:
    """The type of the file system that holds a path, as `mount` names it."""
    path = path.resolve()
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((mounts[each] for each in (path, *path.parents) if each in mounts), "unknown")


def take_lock(path: str | Path) -> int:
    """Create and lock a file. The lock lasts until the descriptor closes or the process dies."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def lock_holder(path: str | Path) -> Liveness | None:
    """Whether whoever took the lock still holds it; None if the file is gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            # Shared, so that two probes do not take each other for the holder.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return None
    except BlockingIOError:
        return "alive"
    except OSError:
        return "unknown"
    return "exited"
