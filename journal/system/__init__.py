"""Every call that differs between systems. `posix` and `windows` define the same names."""

import errno
import functools
import logging  # noqa: F401  So that its fork hooks are registered before ours.
import os
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from journal.system.records import KILL, MARK, TERMINATE, Identity, Members

if sys.platform == "win32":
    from journal.system.windows import children, family, files, processes, tethered
else:
    from journal.system.posix import children, family, files, processes, tethered

__all__ = ["KILL", "MARK", "TERMINATE", "Identity", "Members"]

flush = files.flush
flush_directory = files.flush_directory
needs_full_flush = files.needs_full_flush
replace = files.replace
when_free = files.when_free
check_replaceable = files.check_replaceable
copy_access = files.copy_access
mode_of = files.mode_of
real_path = files.real_path
file_system_of = files.file_system_of
take_lock = files.take_lock
lock_holder = files.lock_holder

STOP_SIGNALS = processes.STOP_SIGNALS
pid_space = processes.pid_space
is_this_boot = processes.is_this_boot
identify = processes.identify
liveness = processes.liveness
send_signal = processes.send_signal
shell_line = processes.shell_line

Census = family.Census
HeldChild = children.HeldChild
is_held = children.is_held
Tethered = tethered.Tethered
restore_after_fork = tethered.restore_after_fork

CAN_FORK = sys.platform != "win32"

_MOST_REMEMBERED = 10_000
_flushed: set[str] = set()
"""Directories whose entries, and those of all their parents, this process has flushed."""


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where there are forks."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


no_fork = threading.RLock()
"""A fork waits while another thread holds this. Hold it to load psycopg or Alembic.

They are imported on first use, one being optional and the other slow. A child that was forked in
the middle of such an import would wait for ever for a thread that it does not have.
"""

# Before a fork, the hooks that were registered last run first. So the fork takes the databases'
# locks, then this one, then logging's, in the same order as a thread that upgrades a journal.
at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)


def machine_name() -> str:
    return socket.gethostname()


class NewDirectories:
    """Directories that are to outlast a power cut: `make`, call the `flushes`, `mark_flushed`.

    One that exists is flushed too, once in each process: whoever made it may have died first.
    """

    def __init__(self) -> None:
        self._existed: dict[str, bool] = {}

    def make(self, path: str | Path) -> None:
        """Create a directory and its missing parents."""
        path, unflushed = os.path.abspath(path), []
        while not (path in _flushed and os.path.isdir(path)) and path != os.path.dirname(path):
            _flushed.discard(path)
            unflushed.append(path)
            path = os.path.dirname(path)
        for directory in reversed(unflushed):
            if not (existed := os.path.isdir(directory)):
                Path(directory).mkdir(exist_ok=True)
            self._existed[directory] = existed and self._existed.get(directory, True)

    def flushes(self) -> list[Callable[[], None]]:
        """One for each parent. They may be made in any order, or at the same time."""
        parents: dict[str, bool] = {}
        for directory, existed in self._existed.items():
            parent = os.path.dirname(directory)
            parents[parent] = parents.get(parent, False) or not existed
        return [functools.partial(_flush_parent, *each) for each in parents.items()]

    def mark_flushed(self) -> None:
        if len(_flushed) > _MOST_REMEMBERED:
            _flushed.clear()
        _flushed.update(self._existed)
        self._existed.clear()


def _flush_parent(path: str, was_changed: bool) -> None:
    try:
        flush_directory(path)
    except OSError as error:
        # A parent that we may not read, or on a read-only mount, was not ours to change.
        if was_changed or error.errno not in (errno.EACCES, errno.EINVAL, errno.EROFS):
            raise


def make_directories(path: str | Path) -> None:
    """Create a directory and its missing parents, so that they outlast a power cut."""
    directories = NewDirectories()
    directories.make(path)
    for each in directories.flushes():
        each()
    directories.mark_flushed()
