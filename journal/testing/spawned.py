"""Running a job in a new interpreter, where there is no fork.

Closures, and functions of the main script, travel by value. The modules that they use are
imported afresh, from the files that this process has them from.
"""

import contextlib
import faulthandler
import gc
import importlib.machinery
import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import cloudpickle  # type: ignore[import-untyped, import-not-found, unused-ignore]

from journal.model import clock
from journal.model.errors import InvalidInput
from journal.testing.clock import FakeClock, SharedClock
from journal.testing.watcher import (
    ChildExit,
    Job,
    Watcher,
    flush_output,
    format_error,
)

_TIME_TO_START_S = 60.0
# The path is set first, so that the child finds this package wherever the parent did.
# Collecting garbage would take a sixth of the time of the imports, and find none.
_PROGRAM = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[2:]; "
    f"import {__name__} as it; it.main(sys.argv[1])"
)


class _ChildInput(NamedTuple):
    job: bytes
    modules: dict[str, tuple[str | None, list[str] | None]]
    """Each one's file and, for a package, its directories."""
    now: float
    real_now: float


def run(job: Job) -> ChildExit:
    child_input = _ChildInput(_packed(job), _modules(), clock.source.time(), time.time())
    # Files, not pipes: whatever the function starts may outlive it, and would hold a pipe open.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        given, events, stacks = (Path(scratch, name) for name in ("parcel", "events", "stacks"))
        given.write_bytes(pickle.dumps(child_input))
        events.touch()
        stacks.touch()
        flush_output()
        command = [sys.executable, "-c", _PROGRAM, scratch, *map(str, sys.path)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as child:
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_TIME_TO_START_S + job.timeout)
                code = child.returncode
            finally:
                child.kill()
        shown = stacks.read_bytes()
        return ChildExit(events.read_bytes(), None if shown else code, shown)


def _packed(job: Job) -> bytes:
    try:
        return bytes(cloudpickle.dumps(job))
    except (pickle.PicklingError, TypeError) as error:
        raise InvalidInput(
            f"this system cannot fork, and {job.function!r:.80} cannot be sent to a new process "
            f"({error}); make what it uses, such as a Journal, inside the function"
        ) from error


def _modules() -> dict[str, tuple[str | None, list[str] | None]]:
    """A test runner imports tests under names that the path alone would not lead to."""
    return {
        name: (file, None if folders is None else list(folders))
        for name, module in sys.modules.copy().items()
        if type(module) is type(sys) and name != "__main__"
        for file, folders in [(vars(module).get("__file__"), vars(module).get("__path__"))]
        if (file or "").endswith(".py") or (file is None and folders is not None)
    }


class _ParentModuleFinder:
    def __init__(self, child_input: _ChildInput) -> None:
        self._modules = child_input.modules

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in self._modules:
            return None
        file, folders = self._modules[name]
        if file is not None:
            return importlib.util.spec_from_file_location(
                name, file, submodule_search_locations=folders
            )
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = folders
        return spec


class _ReportingClock(SharedClock):
    """It goes on from the parent's time, and tells the parent of each wait that it jumps over."""

    def __init__(self, child_input: _ChildInput, job: Job, watcher: Watcher) -> None:
        if job.has_fake_clock:
            clock.source = FakeClock(datetime.fromtimestamp(child_input.now - 0.0005, UTC))
        super().__init__()
        if not job.has_fake_clock:
            super().skip(child_input.now - child_input.real_now)
        self._watcher = watcher

    def skip(self, seconds: float) -> bool:
        if skipped := super().skip(seconds):
            self._watcher.report("skipped", seconds)
        return skipped


def main(scratch: str) -> None:
    child_input: _ChildInput = pickle.loads(Path(scratch, "parcel").read_bytes())
    sys.meta_path.append(_ParentModuleFinder(child_input))
    with (
        open(Path(scratch, "events"), "ab", 0) as events,
        open(Path(scratch, "stacks"), "wb") as stacks,
    ):
        try:
            job: Job = pickle.loads(child_input.job)
        except Exception as error:
            problem = f"could not be loaded in a new process:\n{format_error(error)}"
            Watcher(events, None, None).report("ended", problem)
            return
        gc.freeze()
        gc.enable()
        try:
            watcher = Watcher(events, job.injection, job.where)
            clock.source = _ReportingClock(child_input, job, watcher)
            faulthandler.dump_traceback_later(job.timeout, file=stacks, exit=True)
            watcher.run(job.function, job.directory)
        finally:
            flush_output()
            os._exit(0)
