"""Processes on Windows. A handle pins one, so what was checked through it is what it acts on."""

import contextlib
import re
import signal
import sys
from collections.abc import Iterator

import psutil

from journal.model.records import Liveness
from journal.system.records import KILL, Identity
from journal.system.windows import api

assert sys.platform == "win32"

STOP_SIGNALS = signal.SIGINT, signal.SIGBREAK

_TERMINATE_PROCESS, _SET_EVENT = 0x1, 0x2
_NO_SUCH_PID = 87  # ERROR_INVALID_PARAMETER
_SECONDS_FROM_1601_TO_1970 = 11_644_473_600


def pid_space() -> tuple[str, str]:
    """A start time here is a date, so it tells the processes of one boot from the next's."""
    return "windows", ""


def is_this_boot(boot: str) -> bool:
    """Never known: every Windows machine records the same word."""
    return False


def open_process(pid: int, access: int = 0) -> api.Handle:
    try:
        return api.Handle(api.OpenProcess(api.QUERY_PROCESS | access, False, pid))
    except OSError as error:
        if error.winerror == _NO_SUCH_PID:
            raise ProcessLookupError(pid) from error
        raise


def identity_of(pid: int, process: int) -> Identity:
    return Identity(pid, *pid_space(), api.created_at(process))


def identify(pid: int) -> Identity:
    with open_process(pid) as process:
        return identity_of(pid, process)


@contextlib.contextmanager
def _pinned(identity: Identity, access: int = 0) -> Iterator[api.Handle]:
    with open_process(identity.pid, access) as process:
        if identity_of(identity.pid, process) != identity:
            raise ProcessLookupError(identity.pid)
        yield process


def liveness(identity: Identity) -> Liveness:
    """A process that is being ended is alive until a wait on it says otherwise."""
    boot, namespace = pid_space()
    if identity.boot != boot:
        return "exited"
    if identity.namespace != namespace or identity.started is None:
        return "unknown"
    try:
        with _pinned(identity) as process:
            return "exited" if api.is_signalled(process) else "alive"
    except ProcessLookupError:
        return "exited"
    except OSError:
        return _liveness_from_outside(identity.pid, int(identity.started))


def _liveness_from_outside(pid: int, started: int) -> Liveness:
    """For a pid that may not be opened, as when a service has it since the last boot."""
    try:
        seen = psutil.Process(pid).create_time()
    except psutil.NoSuchProcess:
        return "exited"
    except (psutil.Error, OSError):
        return "unknown"
    return "exited" if abs(seen + _SECONDS_FROM_1601_TO_1970 - started / 1e7) > 1 else "unknown"


def stop_event(identity: Identity) -> api.Handle:
    """It exists from the release of a supervised process until the end of its family."""
    name = api.shared_name("stop", identity.pid, identity.started)
    return api.Handle(api.OpenEvent(_SET_EVENT, False, name))


def send_signal(identity: Identity, number: int) -> bool:
    """Only a supervised process can be asked to end: its launcher sends its whole family Ctrl-C."""
    try:
        if number == KILL:
            with _pinned(identity, _TERMINATE_PROCESS) as process:
                api.TerminateProcess(process, api.KILLED)
        else:
            with stop_event(identity) as event:
                api.SetEvent(event)
    except OSError:
        return False
    return True


def shell_line(variable: str, value: str, command: list[str]) -> str:
    """For PowerShell, where a variable stays set unless it is cleared."""
    value, *words = (
        "'" + re.sub("(['\u2018-\u201b])", r"\1\1", each) + "'" for each in (value, *command)
    )
    return f"$env:{variable}={value}; & {' '.join(words)}; $env:{variable}=$null"
