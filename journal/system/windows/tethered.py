"""Children that cannot outlive this process: each is in a job that ends when its handle closes."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from journal.system.windows import api, children, processes

assert sys.platform == "win32"

_PUT_IN_JOB = 0x101  # PROCESS_SET_QUOTA and PROCESS_TERMINATE.


class Tethered:
    """The child must start nothing before it has read from its input, and exit if that ends."""

    def __init__(self, arguments: Sequence[str], cwd: str) -> None:
        # Started directly, so that the pid is that of the process which does the work.
        python, env = children.interpreter(), dict(os.environ)
        if python != sys.executable:
            env["__PYVENV_LAUNCHER__"] = sys.executable
        with contextlib.ExitStack() as on_failure:
            # A supervised process breaks away, as it is to survive its owner.
            self._job = on_failure.enter_context(
                api.new_job(api.KILL_ON_JOB_CLOSE | api.BREAKAWAY_OK)
            )
            self.process = subprocess.Popen(
                [python, *arguments],
                stdin=subprocess.PIPE,
                bufsize=0,
                cwd=cwd,
                env=env,
                creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,
            )
            on_failure.enter_context(self.process)
            with processes.open_process(self.process.pid, _PUT_IN_JOB) as process:
                api.AssignProcessToJobObject(self._job, process)
            on_failure.pop_all()

    def kill(self) -> None:
        api.TerminateJobObject(self._job, 9)

    def close(self) -> None:
        api.CloseHandle(self._job)


def restore_after_fork(handlers: Callable[[], Mapping[int, Any]]) -> None:
    """There are no forks."""
