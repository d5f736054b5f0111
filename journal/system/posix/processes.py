"""Processes on Linux and macOS: who they are, whether they live, and signals."""

import contextlib
import errno
import functools
import os
import re
import shlex
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from journal.model.records import Liveness
from journal.system.records import Identity

assert sys.platform != "win32"

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT
"""How a user or a service manager asks this process to stop."""


@functools.cache
def pid_space() -> tuple[str, str]:
    """The boot and the namespace within which this process's pids mean something."""
    if sys.platform == "linux":
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return boot, os.readlink("/proc/self/ns/pid")
    else:
        return _start_of(psutil.Process(1)), ""  # Process 1 starts with the boot.


def is_this_boot(boot: str) -> bool:
    """Whether a process that recorded `boot` is known to have run under this same kernel."""
    return boot == pid_space()[0]


def _start_of(process: Any) -> str:
    """The kernel's own record, by which psutil too tells processes apart.

    `create_time()` adjusts it by however far the clock was set since psutil was imported.
    """
    if (started := process._ident[1]) is None:
        started = process.create_time()  # Raises the reason.
    return repr(started)


def identify(pid: int) -> Identity:
    """Raises `ProcessLookupError` if there is no such process."""
    return process_info(pid).identity


def liveness(identity: Identity) -> Liveness:
    """What the kernel says of a process. A stopped one is alive; a zombie has exited."""
    boot, namespace = pid_space()
    if identity.boot != boot:
        return "exited"
    if identity.namespace != namespace or identity.started is None:
        return "unknown"
    try:
        seen = process_info(identity.pid)
    except ProcessLookupError:
        return "exited"
    except OSError:
        return "unknown"
    return "exited" if seen.has_exited or seen.identity != identity else "alive"


class ProcessInfo(NamedTuple):
    """One line of the process table."""

    identity: Identity
    has_exited: bool
    parent: int
    session: int


def process_info(pid: int) -> ProcessInfo:
    """Raises `ProcessLookupError` if there is no such process, or `OSError` if it is hidden."""
    if sys.platform == "linux":
        # Ticks since boot, because psutil's create_time() moves when the clock is set.
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        except FileNotFoundError:
            os.kill(pid, 0)  # Tells a process that /proc hides from one that is gone.
            raise
        started, parent, session = fields[19].decode(), int(fields[1]), int(fields[3])
        has_exited = fields[0] in (b"Z", b"X") and int(fields[17]) <= 1  # No thread is left.
    else:
        with _as_os_errors():
            process = psutil.Process(pid)
            started, parent = _start_of(process), process.ppid()
            has_exited = process.status() == psutil.STATUS_ZOMBIE
        session = 0 if has_exited else os.getsid(pid)  # A zombie has none to ask for here.
    return ProcessInfo(Identity(pid, *pid_space(), started), has_exited, parent, session)


def process_table() -> list[ProcessInfo]:
    """Every process that this one may see. It is read line by line, and so is no snapshot."""
    table = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            table.append(process_info(pid))
    return table


def arguments_of(pid: int) -> list[str]:
    """Empty for a moment during an exec or an exit. Raises as `process_info` does."""
    with _as_os_errors():
        return psutil.Process(pid).cmdline()


def environment_variable(pid: int, name: str) -> str | None:
    """One variable of the environment that a process began with, if that can be read."""
    with contextlib.suppress(OSError), _as_os_errors():
        return psutil.Process(pid).environ().get(name)
    return None


def send_signal(identity: Identity, number: int) -> bool:
    """Signal a process only if it is verified to be this one, and alive. True if it was sent."""
    if liveness(identity) != "alive":
        return False
    with contextlib.suppress(ProcessLookupError, PermissionError), _pidfd(identity.pid) as pidfd:
        # Verified again now that the pidfd pins one process: the signal can reach no other.
        if liveness(identity) == "alive":
            if sys.platform == "linux" and pidfd is not None:
                signal.pidfd_send_signal(pidfd, number)
            else:
                os.kill(identity.pid, number)
            return True
    return False


def shell_line(variable: str, value: str, command: list[str]) -> str:
    """What a user types to run a command with a variable set."""
    # shlex.quote would make a value with single quotes unreadable.
    quoted = shlex.quote(value) if re.search(r'["$`\\!]', value) else f'"{value}"'
    return f"{variable}={quoted} {shlex.join(command)}"


@contextlib.contextmanager
def _pidfd(pid: int) -> Iterator[int | None]:
    """None on macOS, before Linux 5.3, and in a sandbox that forbids the call."""
    descriptor = None
    if sys.platform == "linux" and hasattr(os, "pidfd_open"):
        try:
            descriptor = os.pidfd_open(pid)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.EPERM, errno.ENODEV):
                raise
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except psutil.NoSuchProcess as error:
        raise ProcessLookupError(error.pid) from error
    except psutil.AccessDenied as error:
        raise PermissionError(error.pid) from error
