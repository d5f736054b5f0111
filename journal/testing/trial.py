"""One trial: run the scenario up to a fault, recover, check, and explain a failure."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from journal import system
from journal.model import clock
from journal.testing import rows
from journal.testing.child import Run, run_in_child
from journal.testing.clock import SharedClock
from journal.testing.faults import Injection, trial_name
from journal.testing.watcher import Function, Job, call, format_error

RERUN_VARIABLE = "JOURNAL_CUT"

# An operation that fails for ever, with no limit on its attempts, is always backing off.
_MOST_BACKOFFS = 20


@dataclass(frozen=True)
class TrialConfig:
    """What is under test, and the settings that every trial shares."""

    scenario: Function
    recover: Function
    check: Function
    setup: Function | None
    where: Callable[[str], object] | None
    timeout: float
    parent: str | os.PathLike[str] | None


class Trial:
    def __init__(self, config: TrialConfig) -> None:
        self._config = config
        self._directory = Path(tempfile.mkdtemp(prefix="crash-", dir=config.parent)).resolve()
        self._clock, self._has_fake_clock = SharedClock(), not clock.is_real()
        self._journals: dict[str, None] = {}
        self._faults: list[str] = []

    @property
    def name(self) -> str:
        return trial_name(self._faults)

    def run(
        self, injection: Injection | None = None, recovery_injection: Injection | None = None
    ) -> tuple[Run, Run]:
        """Return the scenario's run and the first recovery's, or raise `AssertionError`."""
        __tracebackhide__ = True
        config = self._config
        with self._clock.in_use():
            if config.setup is not None:
                self._in_child("setup", config.setup)
            scenario = self._in_child("scenario", config.scenario, injection)
            recovery = self._in_child("recover", config.recover, recovery_injection)
            if recovery.injected:
                self._in_child("recover", config.recover)
            self._recover_after_backoffs()
            self._check()
        shutil.rmtree(self._directory, ignore_errors=True)
        return scenario, recovery

    def _in_child(self, role: str, function: Function, injection: Injection | None = None) -> Run:
        __tracebackhide__ = True
        config = self._config
        run = run_in_child(
            Job(
                function,
                self._directory,
                injection,
                config.where,
                config.timeout,
                self._has_fake_clock,
            )
        )
        self._journals.update(dict.fromkeys(run.journals))
        if run.injected:
            self._faults.append(run.injected)
        if run.problem:
            self._fail(f"{role} {run.problem}")
        return run

    def _recover_after_backoffs(self) -> None:
        """`recover()` never sleeps, so let each backoff pass and call it again."""
        __tracebackhide__ = True
        passed: set[tuple[str, tuple[int, float]]] = set()
        for _ in range(_MOST_BACKOFFS):
            waits = {
                (target, backoff): max(left, 0) + 0.001
                for target in self._journals
                for backoff, left in rows.backoffs(target).items()
                if (target, backoff) not in passed
            }
            if not waits:
                return
            passed.update(waits)
            if any("://" in target for target, _ in waits):  # A server keeps its own time.
                time.sleep(min(max(waits.values()), self._config.timeout))
            self._clock.skip(max(waits.values()))
            self._in_child("recover", self._config.recover)

    def _check(self) -> None:
        __tracebackhide__ = True
        try:
            verdict = call(self._config.check, self._directory)
        except BaseException as error:
            # pytest.fail() and pytest.raises() fail with an error that is not an `Exception`.
            if not isinstance(error, Exception) and type(error).__name__ != "Failed":
                raise
            self._fail(f"check raised:\n{format_error(error)}", error)
        if verdict is False:
            self._fail("check returned False")

    def _fail(self, what: str, cause: BaseException | None = None) -> NoReturn:
        __tracebackhide__ = True
        parts = [
            f"Crash test failed at this cut: {self.name}"
            if self._faults
            else "Crash test failed with no fault at all",
            what,
            *map(rows.describe, self._journals),
            f"Its files are kept in {self._directory}",
        ]
        if self._faults:
            parts.append(f"Rerun this cut alone:\n  {_rerun_line(self.name)}")
        raise AssertionError("\n\n".join(parts)) from cause


def _rerun_line(name: str) -> str:
    command = sys.orig_argv
    if test := os.environ.get("PYTEST_CURRENT_TEST"):
        command = ["pytest", test.rpartition(" ")[0]]
    return system.shell_line(RERUN_VARIABLE, name, command)
