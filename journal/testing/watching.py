"""In a child: calling one function, with a fault waiting at one of its cut points."""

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
from journal.testing.faults import Aim, Injected, Striker

Function = Callable[[Path], object]


class Job(NamedTuple):
    function: Function
    directory: Path
    aim: Aim | None
    where: Callable[[str], object] | None
    timeout: float
    stands_still: bool
    """Whether the test has a `FakeClock`."""


class Ending(NamedTuple):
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
        self, events: IO[bytes], aim: Aim | None, where: Callable[[str], object] | None
    ) -> None:
        self._events, self._striker = events, Striker(aim, where)
        self._pid, self._lock = os.getpid(), threading.Lock()
        self._journals: set[str] = set()

    def run(self, function: Function, directory: Path) -> None:
        gc.freeze()  # The parent's garbage is not this process's to finalise.
        crash_points.watcher = self._reached
        problem = None
        try:
            call(function, directory)
        except BaseException as error:
            if not (self._striker.fault and _follows_from_fault(error)):
                problem = f"raised:\n{format_error(error)}"
        if os.getpid() == self._pid:
            self._lock.acquire()  # Kept: a thread that is still at work passes no more cut points.
            self.tell("ended", problem)

    def _reached(self, label: str) -> None:
        if os.getpid() != self._pid:
            return
        striker = self._striker
        with self._lock:
            self._tell_of_new_journals()
            name, strikes = striker.passing(label) or (None, False)
            if name is not None:
                self.tell("passed", name, strikes)
            if striker.fault == "kill":
                os.kill(self._pid, system.KILL)
            if strikes or striker.fault == "full":
                raise striker.error()

    def _tell_of_new_journals(self) -> None:
        for engine in list(core.engines):
            if engine.owner.id:
                where = getattr(engine.database, "url", engine.database.path)
                target = where.render_as_string(False) if isinstance(where, URL) else str(where)
                if target not in self._journals:
                    self._journals.add(target)
                    self.tell("journal", target)

    def tell(self, *event: Any) -> None:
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
