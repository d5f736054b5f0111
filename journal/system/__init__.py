"""Every call that differs between systems. `posix` and `windows` define the same names."""

import errno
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


def make_directories(path: str | Path) -> None:
    """Create a directory and its missing parents, so that they outlast a power cut.

    One that exists is flushed too, once in each process: whoever made it may have died first.
    """
    path, unflushed = os.path.abspath(path), []
    while path != os.path.dirname(path) and not (path in _flushed and os.path.isdir(path)):
        _flushed.discard(path)
        unflushed.append(path)
        path = os.path.dirname(path)
    if len(_flushed) > _MOST_REMEMBERED:
        _flushed.clear()
    for directory in reversed(unflushed):
        if not (existed := os.path.isdir(directory)):
            Path(directory).mkdir(exist_ok=True)
        try:
            flush_directory(os.path.dirname(directory))
        except OSError as error:
            # A parent that we may not read, or on a read-only mount, was not ours to change.
            if not existed or error.errno not in (errno.EACCES, errno.EINVAL, errno.EROFS):
                raise
        _flushed.add(directory)
