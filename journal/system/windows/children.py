"""A child that is created suspended, by a launcher, and runs only when it is released."""

import _winapi
import contextlib
import errno
import marshal
import msvcrt
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, BinaryIO

from journal.system.records import Identity
from journal.system.windows import api, processes

assert sys.platform == "win32"

_APPEND_ONLY = 0x120114  # FILE_GENERIC_WRITE, less the right to write anywhere but at the end.
_DUPLICATE_HANDLE = 0x40
_LAUNCHER_TIMEOUT_S = 30.0
_LONGEST_COMMAND = 32_766


def interpreter() -> str:
    """Python itself. The `python.exe` of a virtual environment only starts that as its child."""
    base: str = getattr(sys, "_base_executable", sys.executable)
    return base


class HeldChild:
    def __init__(
        self, argv: list[str], env: dict[str, str], cwd: str | None, log: BinaryIO | None
    ) -> None:
        self._name, cwd = argv[0], os.path.abspath(cwd or ".")
        self._code: int | None = None
        self.is_reaped = False
        if not os.path.isdir(cwd):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), cwd)
        if len(subprocess.list2cmdline(argv)) > _LONGEST_COMMAND:
            raise OSError(f"the command is too long; the limit is {_LONGEST_COMMAND:,} characters")
        # Names ignore case, and without this one a program cannot even open a socket.
        env = {"SYSTEMROOT": os.environ["SYSTEMROOT"]} | {k.upper(): v for k, v in env.items()}
        program = _find(argv[0], cwd, env.get("PATH", os.environ.get("PATH", "")))
        self._launcher = _start_launcher()
        try:
            streams = _streams_for(self._launcher.pid, log)
            pid = self._request((program, argv, env, cwd, streams), _LAUNCHER_TIMEOUT_S)
            self._process = processes.open_process(pid)
        except BaseException:
            self._launcher.kill()
            self.detach()
            raise
        self.identity = processes.identity_of(pid, self._process)

    def _request(self, message: Any, timeout: float) -> int:
        launcher = self._launcher
        assert launcher.stdin is not None and launcher.stdout is not None
        limit = threading.Timer(timeout, launcher.kill)  # A read from a pipe has no timeout.
        limit.start()
        try:
            launcher.stdin.write(marshal.dumps(message))
            launcher.stdin.flush()
            reply = marshal.load(launcher.stdout)
        except (EOFError, OSError):
            reply = "its launcher was killed"
        finally:
            limit.cancel()
        if not isinstance(reply, int):
            raise OSError(f"{reply}: {self._name!r}")
        return reply

    def release(self, timeout: float) -> None:
        self._request("go", timeout)

    def kill(self) -> None:
        self._launcher.kill()
        api.is_signalled(self._process, _LAUNCHER_TIMEOUT_S)
        self.exit_code()

    def detach(self) -> None:
        for pipe in filter(None, (self._launcher.stdin, self._launcher.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()
        self._launcher.returncode = 0  # It outlives this object, which `subprocess` would warn of.

    def exit_code(self) -> int | None:
        if not self.is_reaped and api.is_signalled(self._process):
            with self._process:
                self._code = signed(_winapi.GetExitCodeProcess(self._process))
            self.is_reaped = True
        return self._code


def signed(code: int) -> int:
    """So that, as elsewhere, the code is negative if the process was killed or crashed."""
    return code - 2**32 if code >= 2**31 else code


def is_held(identity: Identity) -> bool:
    try:
        with processes.stop_event(identity):
            return False
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _find(name: str, cwd: str, search_path: str) -> str:
    """Only on the PATH: Windows by itself would look beside the launcher and in `cwd` first."""
    folders = [""] if os.path.dirname(name) else filter(None, search_path.split(os.pathsep))
    for folder in folders:
        for suffix in [""] * ("." in os.path.basename(name)) + [".exe", ".com", ".bat", ".cmd"]:
            path = os.path.abspath(os.path.join(cwd, folder.strip('"'), name + suffix))
            if not os.path.isfile(path):
                continue
            if path.lower().endswith((".bat", ".cmd")):
                raise OSError(
                    f"{path} is a batch file, whose arguments a shell would read as commands; "
                    "if you trust them, put 'cmd', '/c' before it"
                )
            return path
    raise OSError(f"{os.strerror(errno.ENOENT)}: {name!r}")


def _start_launcher() -> subprocess.Popen[bytes]:
    python = interpreter().replace("pythonw.exe", "python.exe")  # The one that gets a console.
    command = [python, "-E", "-s", "-S", str(Path(__file__).with_name("launcher.py"))]
    options: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
        "cwd": os.environ["SYSTEMROOT"],  # A working directory cannot be deleted.
    }
    # A hidden console of its own, and no part in a job that would end it with this process.
    flags = subprocess.CREATE_NO_WINDOW
    try:
        apart = flags | subprocess.CREATE_BREAKAWAY_FROM_JOB
        return subprocess.Popen(command, creationflags=apart, **options)
    except PermissionError:  # This process's job lets no one out.
        return subprocess.Popen(command, creationflags=flags, **options)


def _streams_for(pid: int, log: BinaryIO | None) -> list[int]:
    """Input, output and errors, as handles of that process which its child can inherit."""
    with (
        processes.open_process(pid, _DUPLICATE_HANDLE) as launcher,
        open(os.devnull, "r+b") as null,
    ):

        def hand_over(descriptor: int, access: int = 0) -> int:
            ours, how = (
                msvcrt.get_osfhandle(descriptor),
                0 if access else _winapi.DUPLICATE_SAME_ACCESS,
            )
            return _winapi.DuplicateHandle(
                _winapi.GetCurrentProcess(), ours, launcher, access, True, how
            )

        def output(descriptor: int) -> int:
            if log is not None:
                return hand_over(log.fileno(), _APPEND_ONLY)
            with contextlib.suppress(OSError):  # A program with windows may have no output.
                if not os.isatty(descriptor):  # Our console cannot be written to from another.
                    return hand_over(descriptor)
            return hand_over(null.fileno())

        return [hand_over(null.fileno()), output(1), output(2)]
