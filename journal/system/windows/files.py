"""Files on Windows, where one that is open can be neither replaced nor deleted."""

import contextlib
import errno
import functools
import os
import re
import stat
import sys
import winreg
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import portalocker
import psutil
import tenacity

from journal.model.records import Liveness
from journal.system.windows import api

assert sys.platform == "win32"

T = TypeVar("T")

_PATIENCE_S = 0.5

_ADD_FILE, _ADD_SUBDIRECTORY, _DELETE = 0x2, 0x4, 0x10000
_SHARE_NOTHING, _SHARE_ALL, _OPEN_EXISTING, _BACKUP_SEMANTICS = 0, 0x7, 3, 0x2000000
_REPLACE_EXISTING, _WRITE_THROUGH = 0x1, 0x8
_UNSUPPORTED = 1, 50  # ERROR_INVALID_FUNCTION and ERROR_NOT_SUPPORTED.
_DRIVE_REMOTE = 4
_LONGEST_NAME, _LONGEST_SHORT_PATH, _LONGEST_LONG_PATH = 255, 259, 32_000

_VERBATIM = re.compile(r"^\\\\\?\\(?:UNC(?=\\)|(?=[a-z]:))", re.IGNORECASE)
_FAULTS = {
    r'[<>:"|?*\x00-\x1f]': 'holds a control character or one of < > : " | ? *',
    r"[. ]$": "ends with a dot or a space, which Windows would drop",
    r"(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)": "names a device",
}


def needs_full_flush() -> bool:
    return False


def flush(descriptor: int) -> None:
    os.fsync(descriptor)


def flush_directory(path: str | Path) -> None:
    # A flush takes some right to write. In the root of a drive, users may only add directories.
    try:
        directory = _open(path, _ADD_FILE, _SHARE_ALL, _BACKUP_SEMANTICS)
    except PermissionError:
        directory = _open(path, _ADD_SUBDIRECTORY, _SHARE_ALL, _BACKUP_SEMANTICS)
    with directory:
        try:
            api.FlushFileBuffers(directory)
        except OSError as error:
            if error.winerror not in _UNSUPPORTED:  # As on a share, whose server decides.
                error.filename = os.fspath(path)
                raise


def _open(path: str | Path, access: int, sharing: int, flags: int = 0) -> api.Handle:
    try:
        handle = api.CreateFile(os.fspath(path), access, sharing, None, _OPEN_EXISTING, flags, None)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    return api.Handle(handle)


def replace(source: str | Path, target: str | Path) -> None:
    """As `os.replace`, which does not ask for the rename to be written through."""
    source, target = os.fspath(source), os.fspath(target)
    sys.audit("os.rename", source, target, -1, -1)
    try:
        when_free(api.MoveFileEx, source, target, _REPLACE_EXISTING | _WRITE_THROUGH)
    except OSError as error:
        error.filename, error.filename2 = source, target
        raise


def when_free(action: Callable[..., T], *arguments: object) -> T:
    # Any refusal is tried again: a rename over an open file is "access denied", as is a file that
    # is about to be deleted, and `open` does not pass on which it was.
    with contextlib.suppress(PermissionError):
        return action(*arguments)
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PermissionError),
        stop=tenacity.stop_after_delay(_PATIENCE_S),
        wait=tenacity.wait_random_exponential(0.002, max=0.05),
        reraise=True,
    )(action, *arguments)


def check_replaceable(paths: Iterable[str]) -> None:
    existing = [path for path in paths if os.path.lexists(path)]
    for path in existing:
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "It is read-only; clear that attribute", path)

    def open_each_alone() -> None:
        for path in existing:
            with contextlib.suppress(FileNotFoundError), _open(path, _DELETE, _SHARE_NOTHING):
                pass

    when_free(open_each_alone)


def copy_access(descriptor: int, new: str, old: str) -> None:
    """Give a new file the access list of the one that it will replace, not its directory's."""
    if not os.access(old, os.W_OK):  # It cannot be replaced, and nor could its copy be removed.
        raise PermissionError(errno.EACCES, "the file is read-only", old)
    try:
        api.copy_access_list(old, new)
    except OSError as error:
        if error.winerror not in _UNSUPPORTED:  # As on FAT, which has no such lists.
            error.filename = old
            raise


def mode_of(path: str | Path) -> int | None:
    return None


def real_path(path: str) -> str:
    path = _plain(path)
    # Before anything resolves it, which would drop the dots, or open the device.
    drive, rest = os.path.splitdrive(path.replace("/", "\\"))
    if drive.startswith("\\\\.\\"):
        raise ValueError("it names a device")
    for part in rest.split("\\"):
        for form, why in _FAULTS.items():
            if part not in (".", "..") and re.search(form, part):
                raise ValueError(f"{part!r} {why}")
    real = _plain(os.path.realpath(path))
    # Windows calls such a path "not found", so only the rename would fail, in the midst of a write.
    if max(map(_length, real.split("\\"))) > _LONGEST_NAME:
        raise ValueError(f"a name in it is too long; the limit is {_LONGEST_NAME} characters")
    if _length(real) > (limit := _longest_path()):
        advice = ", unless LongPathsEnabled is set" * (limit == _LONGEST_SHORT_PATH)
        raise ValueError(f"it is too long; the limit is {limit:,} characters{advice}")
    return real


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


@functools.cache
def _longest_path() -> int:
    """Windows, too, reads the setting once in each process."""
    name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
    with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
        if winreg.QueryValueEx(key, "LongPathsEnabled")[0] == 1:
            return _LONGEST_LONG_PATH
    return _LONGEST_SHORT_PATH


def _plain(path: str) -> str:
    r"""Without `\\?\`, which is only another spelling."""
    return _VERBATIM.sub(lambda match: "" if match[0].endswith("\\") else "\\", path)


def file_system_of(path: Path) -> str:
    for spelling in path.absolute(), path.resolve():
        root = Path(_plain(str(spelling))).anchor
        if api.GetDriveType(root) == _DRIVE_REMOTE or (root[:2] == "\\\\" and root[2] not in "?."):
            return "network share"
    types = {each.mountpoint.upper(): each.fstype for each in psutil.disk_partitions(all=True)}
    return types.get(root.upper()) or "unknown"


def take_lock(path: str | Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, stat.S_IWRITE)
    try:
        portalocker.lock(descriptor, portalocker.LockFlags.EXCLUSIVE)
    except BaseException as error:
        os.close(descriptor)
        if isinstance(error, portalocker.LockException):
            raise OSError(errno.ENOLCK, f"cannot be locked ({error})", str(path)) from error
        raise
    return descriptor


def lock_holder(path: str | Path) -> Liveness | None:
    """Windows may free a dead holder's lock a little late, which only delays the takeover."""
    try:
        with open(path, "rb", buffering=0) as file:
            flags = portalocker.LockFlags.SHARED | portalocker.LockFlags.NON_BLOCKING
            portalocker.lock(file.fileno(), flags)
    except FileNotFoundError:
        return None
    except portalocker.AlreadyLocked:
        return "alive"
    except (OSError, portalocker.LockException):
        return "unknown"
    return "exited"
