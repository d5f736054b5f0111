"""A child that begins as a launcher, and becomes the caller's program only when it is released."""

import contextlib
import marshal
import os
import socket
import subprocess
import sys
from typing import BinaryIO

from journal.system.posix import launcher, processes
from journal.system.records import Identity

assert sys.platform != "win32"

_LAUNCHER_TAG = "journal-launcher"


class HeldChild:
    """A child that has a pid, but does not run its program until `release`.

    If it is never released, it exits when this process does, or at `detach`.
    """

    def __init__(
        self, argv: list[str], env: dict[str, str], cwd: str | None, log: BinaryIO | None
    ) -> None:
        self._argv, self._env = argv, env
        self._code: int | None = None
        self.is_reaped = False
        self._channel, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.callback(self._channel.close)
            program = [sys.executable, "-I", "-S", launcher.__file__]
            self._process = subprocess.Popen(
                [*program, str(theirs.fileno()), str(os.getpid()), _LAUNCHER_TAG],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=cwd,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            on_failure.callback(self.kill)
            self.identity = processes.identify(self._process.pid)
            on_failure.pop_all()

    def release(self, timeout: float) -> None:
        """Returns once the program runs, and raises `OSError` if it does not."""
        self._channel.settimeout(timeout)
        self._channel.sendall(marshal.dumps((self._argv, self._env)))
        with self._channel.makefile("rb") as replies:
            reply = replies.read()
        if reply != launcher.GOING:
            why = reply.removeprefix(launcher.GOING).decode() or "its launcher was killed"
            raise OSError(f"{why}: {self._argv[0]!r}")

    def kill(self) -> None:
        """End one that was never released, and wait for that."""
        self._process.kill()
        self._process.wait()
        self.is_reaped = True

    def detach(self) -> None:
        self._channel.close()
        if self._process.returncode is None:
            # Otherwise `subprocess` would reap it at any time, and its pid could be reused.
            self._process.returncode = 0

    def exit_code(self) -> int | None:
        """Reap it if it has exited. Until then its pid can go to no other process."""
        if not self.is_reaped and processes.liveness(self.identity) == "exited":
            with contextlib.suppress(OSError):  # Someone else in this process has reaped it.
                if processes.identify(self.identity.pid) == self.identity:
                    pid, status = os.waitpid(self.identity.pid, os.WNOHANG)
                    if not pid:
                        return None
                    self._code = os.waitstatus_to_exitcode(status)
            self.is_reaped = True
        return self._code


def is_held(identity: Identity) -> bool:
    """Whether a live process may still be the launcher, on its way to an exec or an exit."""
    try:
        arguments = processes.arguments_of(identity.pid)
    except PermissionError:
        return False  # A launcher runs as our own user, and so can be read.
    except OSError:
        return True
    return not arguments or _LAUNCHER_TAG in arguments
