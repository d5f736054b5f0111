"""Forks workers from one warm process, kills and pauses them, then lets the journal heal."""

import contextlib
import errno
import logging
import os
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from journal import Journal, JournalError
from journal.model import crash_points
from journal.testing.warm import warm_up
from tests.soak import checker
from tests.soak.jobs import INBOXES, Injected, Jobs
from tests.soak.outside import Outside

_LEASE_S = 1.0
_PAUSES_S = (0.02, 0.05, 0.1, 0.3, 1.5 * _LEASE_S)
_KILL_CHANCE, _ERROR_CHANCE = 0.004, 0.01
"""At each cut point."""
_RECORDS_BETWEEN_BLOWS = 60


class Soak:
    def __init__(self, target: str, directory: Path, seed: int, healing_s: int) -> None:
        self._target, self._directory, self._healing_s = target, directory, healing_s
        self._random = random.Random(seed)
        self._outside = Outside(directory)
        self._workers: set[int] = set()
        self._paused: dict[int, float] = {}
        self.kills = 0

    def run(self, kills: int, workers: int, progress: Callable[[int], None]) -> list[str]:
        """Return the breaches that were found."""
        for side in "left", "right":
            (self._directory / "files" / side).mkdir(parents=True)
        self._warm_up()
        try:
            self._torment(kills, workers, progress)
        finally:
            for pid in self._workers:
                self._kill(pid)
                os.waitpid(pid, 0)
        self._finish_in_time(self._heal)
        self._finish_in_time(self._recover_again)  # The healer's own tasks lost their owner.
        healed = checker.gather(self._target, self._directory)
        self._finish_in_time(self._recover_again)
        self._outside.close()
        return checker.check(checker.gather(self._target, self._directory), healed)

    def _warm_up(self) -> None:
        """Load every module and compile the statements once, so that a fork starts at once."""
        warm_up()
        with Journal(self._target) as journal:
            for job in Jobs(journal, self._directory, self._outside).weights:
                with contextlib.suppress(JournalError):
                    job()

    def _torment(self, kills: int, workers: int, progress: Callable[[int], None]) -> None:
        # Paced by the work done, so that a slow machine tests as much as a fast one.
        next_blow, at_the_latest = 0, 0.0
        while self.kills < kills:
            while len(self._workers) < workers:
                self._workers.add(self._fork(self._work))
            time.sleep(0.002)
            if len(self._outside) >= next_blow or time.monotonic() > at_the_latest:
                self._strike(self._random.choice(sorted(self._workers)))
                next_blow = len(self._outside) + self._random.randrange(2, _RECORDS_BETWEEN_BLOWS)
                at_the_latest = time.monotonic() + 5
            for pid in list(self._workers):
                if self._paused.get(pid, float("inf")) < time.monotonic():
                    os.kill(pid, signal.SIGCONT)
                    del self._paused[pid]
                if self._wait_for(pid, os.WNOHANG):
                    progress(self.kills)

    def _strike(self, pid: int) -> None:
        if self._random.random() < 0.8:
            self._kill(pid)
        else:
            self._outside.note("pause", pid=pid)
            os.kill(pid, signal.SIGSTOP)
            [seconds] = self._random.choices(_PAUSES_S, (8, 8, 4, 2, 1))
            self._paused[pid] = time.monotonic() + seconds

    def _kill(self, pid: int) -> None:
        self._outside.note("kill", pid=pid)
        os.kill(pid, signal.SIGKILL)

    def _wait_for(self, pid: int, options: int = 0) -> bool:
        ended, status = os.waitpid(pid, options)
        if ended:
            self._workers.discard(pid)
            self._paused.pop(pid, None)
            code = os.waitstatus_to_exitcode(status)
            self.kills += code == -signal.SIGKILL
            if code == -signal.SIGALRM:
                self._outside.note("kill", pid=pid)
                self._outside.note("bug", f"not healed after {self._healing_s} s", pid=pid)
            elif code not in (0, -signal.SIGKILL):
                self._outside.note("bug", f"exit code {code}", pid=pid)
        return bool(ended)

    def _finish_in_time(self, main: Callable[[], None]) -> None:
        """A broken engine may never finish. The alarm ends the child even in a blocked call."""

        def under_alarm() -> None:
            signal.alarm(self._healing_s)
            main()

        self._wait_for(self._fork(under_alarm))

    def _fork(self, main: Callable[[], None]) -> int:
        seed = self._random.getrandbits(64)
        if pid := os.fork():
            return pid
        try:
            random.seed(seed)
            errors = logging.FileHandler(self._directory / "errors.log", delay=True)
            errors.setLevel(logging.ERROR)
            errors.addFilter(lambda record: "background upkeep" in record.msg)
            logging.getLogger("journal").addHandler(errors)
            self._guarded(main)
        finally:
            os._exit(0)

    def _guarded(self, function: Callable[[], object], *allowed: type[Exception]) -> None:
        """Any other exception is a breach."""
        try:
            function()
        except allowed:
            pass
        except BaseException as error:
            with (self._directory / "errors.log").open("a") as log:
                traceback.print_exception(error, file=log)

    def _work(self) -> None:
        parent, crash_points.watcher = os.getppid(), _Saboteur(self._outside)
        # An impatient worker meets a lock that a paused one holds for too long.
        journal = Journal(self._target, lease=_LEASE_S, busy_timeout=random.choice((0.25, 30)))
        jobs = Jobs(journal, self._directory, self._outside)

        def some_jobs() -> None:
            for _ in range(random.randrange(5, 60)):
                if os.getppid() == parent:
                    jobs.one()

        def start(function: Callable[[], object]) -> threading.Thread:
            thread = threading.Thread(target=self._guarded, args=(function, JournalError))
            thread.start()
            return thread

        if random.random() < 0.2:
            start(lambda: journal.work(concurrency=2))
        elif random.random() < 0.3:
            self._guarded(jobs.recover, JournalError)
        for thread in [start(some_jobs) for _ in range(random.choice((1, 1, 2)))]:
            thread.join()
        journal.close()

    def _heal(self) -> None:
        """With no more faults, one process must be able to finish everything."""
        with Journal(self._target) as journal:
            jobs = Jobs(journal, self._directory, self._outside)
            while True:
                jobs.recover()
                while any(map(journal.messages.undelivered, INBOXES)):
                    jobs.receive()
                report = journal.recover()
                if not (report.waiting or report.settled):
                    return
                time.sleep(0.01)

    def _recover_again(self) -> None:
        with Journal(self._target) as journal:
            Jobs(journal, self._directory, self._outside)
            journal.recover()


class _Saboteur:
    """At a cut point, may kill its own process, or start a short run of I/O errors."""

    def __init__(self, outside: Outside) -> None:
        self._outside, self._errors_left = outside, 0

    def __call__(self, label: str) -> None:
        if random.random() < _KILL_CHANCE:
            self._outside.note("kill")
            os.kill(os.getpid(), signal.SIGKILL)
        if random.random() < _ERROR_CHANCE:
            self._errors_left = random.choice((1, 1, 1, 2, 4))
        if self._errors_left > 0:
            self._errors_left -= 1
            self._outside.note("error", label[:60])
            code = random.choice((errno.EIO, errno.ENOSPC))
            raise Injected(code, os.strerror(code))
