"""Running a job in a fork, which has all that this process has."""

import contextlib
import faulthandler
import os
import signal
import tempfile
import time
import warnings

from journal.testing.watcher import ChildExit, Job, Watcher, flush_output

_SHORTEST_POLL_S, _LONGEST_POLL_S = 0.001, 0.005
_TIME_TO_SHOW_STACKS_S = 0.5


def run(job: Job) -> ChildExit:
    # Files, not pipes: whatever the function starts may outlive it, and would hold a pipe open.
    with tempfile.TemporaryFile(buffering=0) as events, tempfile.TemporaryFile() as stacks:
        flush_output()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # About forking beside threads.
            pid = os.fork()
        if pid == 0:
            try:
                faulthandler.register(signal.SIGUSR2, stacks)
                Watcher(events, job.injection, job.where).run(job.function, job.directory)
            finally:
                flush_output()
                os._exit(0)
        code = _wait(pid, job.timeout)
        events.seek(0)
        stacks.seek(0)
        return ChildExit(events.read(), code, stacks.read())


def _wait(pid: int, timeout: float) -> int | None:
    """The child's exit code, or None if it took too long. Either way it is gone."""
    code = None
    try:
        if (code := _exit_code(pid, timeout)) is not None:
            return code
        os.kill(pid, signal.SIGUSR2)
        code = _exit_code(pid, _TIME_TO_SHOW_STACKS_S)
        return None
    finally:
        if code is None:
            with contextlib.suppress(ChildProcessError):
                # Asked first, so that a pid which was reaped meanwhile is never signalled.
                if os.waitpid(pid, os.WNOHANG)[0] == 0:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)


def _exit_code(pid: int, seconds: float) -> int | None:
    began = time.monotonic()
    while (waited := time.monotonic() - began) < seconds:
        found, status = os.waitpid(pid, os.WNOHANG)
        if found:
            return os.waitstatus_to_exitcode(status)
        time.sleep(min(_SHORTEST_POLL_S + waited / 10, _LONGEST_POLL_S))
    return None
