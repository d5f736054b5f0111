"""Calling one function in a process of its own, and learning what became of it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from journal import system
from journal.model import clock
from journal.testing.faults import Injection
from journal.testing.watcher import ChildExit, Job


@dataclass
class Run:
    """What became of one process."""

    passed: list[str] = field(default_factory=list)
    """The crash points that it reached, up to the fault."""
    injected: str | None = None
    """The fault and its crash point, if the run got that far."""
    journals: list[str] = field(default_factory=list)
    """The paths and URLs of the journals that it wrote to."""
    problem: str | None = None
    """Why it ended in a way that the fault does not explain."""


def run_in_child(job: Job) -> Run:
    events, code, stacks = _runner()(job)
    run, ended = _read(events, job.injection)
    if code is None:
        run.problem = f"did not end within {job.timeout:g} s:\n{stacks.decode(errors='replace')}"
    elif not ended and not (job.injection and job.injection.fault == "kill" and run.injected):
        how = f"signal {-code}" if code < 0 else f"exit status {code}"
        run.problem = f"ended its own process, with {how}"
    return run


def _runner() -> Callable[[Job], ChildExit]:
    if system.CAN_FORK:
        from journal.testing.forked import run
    else:
        from journal.testing.spawned import run
    return run


def _read(events: bytes, injection: Injection | None) -> tuple[Run, bool]:
    run, ended = Run(), False
    for line in events.split(b"\n")[:-1]:
        match json.loads(line):
            case "passed", name, was_injected:
                run.passed.append(name)
                if injection is not None and was_injected:
                    run.injected = f"{injection.fault}: {name}"
            case "journal", target:
                run.journals.append(target)
            case "skipped", seconds:
                clock.source.skip(seconds)
            case "ended", problem:
                run.problem, ended = problem, True
    return run, ended
