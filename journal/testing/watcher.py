"""In a child: calling one function, with a fault waiting at one of its crash points."""

import contextlib
import gc
import inspect
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

from sqlalchemy import URL

from journal import system
from journal.engine import core
from journal.engine.loops import block_on
from journal.model import crash_points
from journal.model.errors import JournalError
from journal.testing.faults import FaultInjector, Injected, Injection

Function = Callable[[Path], object]


class Job(NamedTuple):
    function: Function
    directory: Path
    injection: Injection | None
    where: Callable[[str], object] | None
    timeout: float
    has_fake_clock: bool
    """Whether the test has a `FakeClock`."""


class ChildExit(NamedTuple):
    events: bytes
    code: int | None
    """None if it took too long."""
    stacks: bytes


def call(function: Function, directory: Path) -> object:
    value = function(directory)
    return block_on(value) if inspect.isawaitable(value) else value


def flush_output() -> None:
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(Exception):
            stream.flush()


class Watcher:
    def __init__(
        self, events: IO[bytes], injection: Injection | None, where: Callable[[str], object] | None
    ) -> None:
        self._events, self._injector = events, FaultInjector(injection, where)
        self._pid, self._lock = os.getpid(), threading.Lock()
        self._journals: set[str] = set()

    def run(self, function: Function, directory: Path) -> None:
        gc.freeze()  # The parent's garbage is not this process's to finalise.
        crash_points.watcher = self._reached
        problem = None
        try:
            call(function, directory)
        except BaseException as error:
            if not (self._injector.fault and _follows_from_fault(error)):
                problem = f"raised:\n{format_error(error)}"
        if os.getpid() == self._pid:
            # Never released, so that a thread which is still running passes no more crash points.
            self._lock.acquire()
            self.report("ended", problem)

    def _reached(self, label: str) -> None:
        if os.getpid() != self._pid:
            return
        injector = self._injector
        with self._lock:
            self._report_new_journals()
            name, should_inject = injector.visit(label) or (None, False)
            if name is not None:
                self.report("passed", name, should_inject)
            if injector.fault == "kill":
                os.kill(self._pid, system.KILL)
            if should_inject or injector.fault == "full":
                raise injector.error()

    def _report_new_journals(self) -> None:
        for engine in list(core.engines):
            if engine.owner.id:
                where = getattr(engine.database, "url", engine.database.path)
                target = where.render_as_string(False) if isinstance(where, URL) else str(where)
                if target not in self._journals:
                    self._journals.add(target)
                    self.report("journal", target)

    def report(self, *event: Any) -> None:
        self._events.write(json.dumps(event).encode() + b"\n")


def _follows_from_fault(error: BaseException | None) -> bool:
    """Whether this is how a caller may hear of an I/O error, and not a bug on the way there."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_follows_from_fault, error.exceptions))
    if isinstance(error, JournalError | Injected):
        return True
    cause = error.__cause__ if error else None
    return cause is not None and cause is not error and _follows_from_fault(cause)


def format_error(error: BaseException) -> str:
    """A traceback that starts in the user's code."""
    frame = error.__traceback__
    while frame and frame.tb_frame.f_globals.get("__package__") == __package__:
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frame)).rstrip()
