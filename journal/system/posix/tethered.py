"""Children that cannot outlive this process, and signal handlers that forks do not inherit."""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

assert sys.platform != "win32"


class Tethered:
    """A Python child with a pipe to its input, apart from the terminal's Ctrl-C.

    On Linux the kernel kills it, and what it started, once this process is gone.
    """

    def __init__(self, arguments: Sequence[str], cwd: str) -> None:
        far_end, self._tether = os.pipe()
        try:
            self.process = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.PIPE,
                bufsize=0,
                cwd=cwd,
                pass_fds=[far_end],
                start_new_session=True,
            )
            if sys.platform == "linux":
                # The signal that announces the pipe's end needs no help from the child.
                fcntl.fcntl(far_end, fcntl.F_SETOWN, -self.process.pid)
                fcntl.fcntl(far_end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(far_end, fcntl.F_SETFL, os.O_ASYNC)
        except BaseException:
            os.close(self._tether)
            raise
        finally:
            os.close(far_end)

    def kill(self) -> None:
        """Kill it and what it started, except those that began a session of their own."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        """Call once it has been waited for. Kills what it left behind."""
        self.kill()
        os.close(self._tether)


def restore_after_fork(handlers: Callable[[], Mapping[int, Any]]) -> None:
    """Give each forked child these signal handlers, before any such signal can reach it."""
    forking = threading.local()

    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, handlers())

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def restore() -> None:
        for number, handler in handlers().items():
            signal.signal(number, handler)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore)
