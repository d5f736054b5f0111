"""The parent of every supervised process on Windows. It runs in an interpreter of its own.

It creates the program suspended, and resumes it once the journal says that the pid is on disk.
Then it stays as long as any of the family lives: it keeps their job's name known, and passes a
request to stop on to the console that it shares with them. Whatever it has started ends with it,
so the program never runs without a record, or without a job by which to find its descendants.
"""

import _winapi
import contextlib
import marshal
import os
import signal
import subprocess
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from journal.system.windows import api
else:
    import api  # From beside this file: the package takes a second to import.

assert sys.platform == "win32"

_SUSPENDED = 0x4
_POLL_S = 0.05


def _reply(reply: int | str | None) -> None:
    os.write(1, marshal.dumps(reply))


def main() -> None:
    requests = sys.stdin.buffer
    program, argv, environment, cwd, streams = marshal.load(requests)
    # Joined first, so that there is no moment at which the program exists outside it.
    api.AssignProcessToJobObject(api.new_job(api.KILL_ON_JOB_CLOSE), _winapi.GetCurrentProcess())
    for number in signal.SIGINT, signal.SIGBREAK:
        signal.signal(number, signal.SIG_IGN)
    # If this process inherited "ignore Ctrl-C", the program would inherit it too. Clear it.
    api.SetConsoleCtrlHandler(None, False)
    startup = subprocess.STARTUPINFO(
        dwFlags=subprocess.STARTF_USESTDHANDLES, lpAttributeList={"handle_list": streams}
    )
    startup.hStdInput, startup.hStdOutput, startup.hStdError = streams
    process, thread, pid, _ = _winapi.CreateProcess(
        program,
        subprocess.list2cmdline(argv),
        None,
        None,
        True,
        _SUSPENDED,
        environment,
        cwd,
        startup,
    )
    for stream in streams:
        api.CloseHandle(stream)
    started = api.created_at(process)
    family = api.new_job(name=api.shared_name("job", pid, started))
    api.AssignProcessToJobObject(family, process)
    _reply(pid)
    marshal.load(requests)
    stop = api.CreateEvent(None, False, False, api.shared_name("stop", pid, started))
    api.ResumeThread(thread)
    with contextlib.suppress(OSError):  # The journal's process has died, and this one survives it.
        _reply(pid)
    _forward_stop_requests(process, family, stop)


def _forward_stop_requests(process: int, family: int, stop: int) -> None:
    while _winapi.WaitForMultipleObjects([stop, process], False, _winapi.INFINITE) == 0:
        _interrupt()
    while api.pids_in(family):
        if api.is_signalled(stop, _POLL_S):
            _interrupt()


def _interrupt() -> None:
    with contextlib.suppress(OSError):  # They are killed when their time is up.
        api.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)


if __name__ == "__main__":
    try:
        main()
    except EOFError:
        pass  # The journal's process died, or gave up, before the release.
    except OSError as error:
        _reply(error.strerror)
