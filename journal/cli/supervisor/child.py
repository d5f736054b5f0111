"""One worker process, as the supervisor starts, signals and kills it."""

import contextlib
import threading
import time
from pathlib import Path

import msgspec

from journal import system
from journal.cli.shutdown import Order
from journal.cli.worker_process import Settings

IDLE = 75
"""The exit code of a worker that ran `--until-idle` and found nothing left."""


class Child:
    def __init__(self, settings: Settings, cwd: str) -> None:
        # A `journal.py` in the working directory must not stand in for this package.
        is_here = Path(__file__).parents[3] == Path(cwd)
        self._tethered = system.Tethered([*([] if is_here else ["-P"]), "-m", __package__], cwd)
        self._process, self._lock = self._tethered.process, threading.Lock()
        self._has_exited = self.was_killed = False
        self.identity = system.identify(self._process.pid)
        self.started_at = time.monotonic()
        self.is_replaced = False
        """It holds an overdue attempt, so it starts nothing new and another has replaced it."""
        self._send(msgspec.json.encode(settings))

    def __str__(self) -> str:
        return f"worker {self._process.pid}"

    @property
    def code(self) -> int | None:
        return self._process.returncode

    def tell(self, order: Order) -> None:
        self._send(order.name.encode())

    def _send(self, line: bytes) -> None:
        assert self._process.stdin is not None
        with self._lock, contextlib.suppress(OSError):  # It has died, which `wait` reports.
            if not self._has_exited:
                self._process.stdin.write(line + b"\n")

    def kill(self) -> None:
        with self._lock:
            if not self._has_exited:
                self.was_killed = True
                self._tethered.kill()

    def wait(self) -> "Child":
        assert self._process.stdin is not None
        self._process.wait()
        with self._lock:
            self._has_exited = True
            self._tethered.close()
            self._process.stdin.close()
        return self
