"""Keeping N workers running. Only the main thread decides, and it never waits for the database."""

import math
import os
import time

from journal.cli import worker_process
from journal.cli.common import NOT_DONE
from journal.cli.shutdown import LAST_WRITE_S, Inbox, Order
from journal.cli.supervisor.child import IDLE, Child
from journal.cli.supervisor.watchdog import Overdue, Watchdog
from journal.engine.core import log
from journal.engine.worker import serving
from journal.model.errors import JournalError
from journal.model.report import RecoveryReport

# A worker that dies younger than this is replaced after a pause, which doubles.
_STEADY_S = 10.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 10.0
_EXIT_S = 1.0


def supervise(settings: worker_process.Settings, processes: int) -> bool:
    """True if every worker stopped with nothing left undone."""
    cwd, inbox = os.getcwd(), Inbox()  # Before the app is loaded, which may change directory.
    journal = worker_process.load(settings)
    engine = journal._engine
    serving.check_options(engine, settings.concurrency, settings.limits, settings.poll)
    engine.open()  # So a mistake is reported, and an upgrade made, only once.
    supervisor = _Supervisor(settings, processes, cwd, inbox)
    watchdog = Watchdog(engine, settings.grace, supervisor.children, inbox.put)
    inbox.report_on(watchdog.watch)
    with inbox.of_signals():
        try:
            order = supervisor.keep_running()
            return order is None or supervisor.stop(order)
        finally:
            watchdog.dismiss()
            for child in supervisor.children:
                child.kill()
            inbox.report_on(lambda: journal.close(0))
            _await_close(inbox)


def _await_close(inbox: Inbox) -> None:
    give_up_at = time.monotonic() + _EXIT_S
    while time.monotonic() < give_up_at:
        if isinstance(inbox.next(give_up_at), RecoveryReport):
            return


class _Supervisor:
    def __init__(
        self, settings: worker_process.Settings, processes: int, cwd: str, inbox: Inbox
    ) -> None:
        self._settings, self._processes, self._cwd, self._inbox = settings, processes, cwd, inbox
        self.children: list[Child] = []
        self._wanted = processes
        self._pause = self._start_at = 0.0
        self._errors_in_a_row = 0

    def keep_running(self) -> Order | None:
        """Returns the order to stop, or None once every worker has run out of work."""
        while self._wanted or self.children:
            while self._has_vacancy and time.monotonic() >= self._start_at:
                self._start()
            match self._inbox.next(self._start_at if self._has_vacancy else math.inf):
                case Order() as order:
                    return order
                case Child() as child:
                    self._after_exit(child)
                case Overdue(child):
                    child.is_replaced = True
                    child.tell(Order.DRAIN)
                case BaseException() as error:
                    raise error
        return None

    @property
    def _has_vacancy(self) -> bool:
        at_work = sum(not child.is_replaced for child in self.children)
        return at_work < self._wanted and len(self.children) < 2 * self._processes

    def _start(self) -> None:
        try:
            child = Child(self._settings, self._cwd)
        except OSError as error:
            if not self.children:
                raise
            log.warning("a worker could not be started, and will be tried again: %s", error)
            self._slow_down()
        else:
            self.children.append(child)
            self._inbox.report_on(child.wait)

    def _slow_down(self) -> None:
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        self._start_at = time.monotonic() + self._pause

    def _after_exit(self, child: Child) -> None:
        self.children.remove(child)
        self._errors_in_a_row = self._errors_in_a_row + 1 if child.code == NOT_DONE else 0
        if child.code == IDLE:
            self._wanted = max(self._wanted - 1, 0)
            return
        self._wanted = self._processes  # Those that ran out of work could not take its rows.
        if child.is_replaced:
            return
        if self._errors_in_a_row >= self._processes and not self.children:
            raise JournalError("no worker can run; see their errors above")
        log.warning("%s %s, and is replaced", child, _how_it_ended(child.code or 0))
        if time.monotonic() - child.started_at >= _STEADY_S:
            self._pause = 0.0
        elif time.monotonic() >= self._start_at:  # Those that die together count once.
            self._slow_down()

    def stop(self, order: Order) -> bool:
        is_clean, kill_at = True, math.inf
        item: object = order
        while self.children:
            if isinstance(item, Order):
                for child in self.children:
                    child.tell(item)
                grace = self._settings.grace if item is Order.STOP else 0.0
                kill_at = min(kill_at, time.monotonic() + grace + LAST_WRITE_S + _EXIT_S)
            if time.monotonic() >= kill_at:
                for child in self.children:
                    log.warning("%s did not stop in time, and is killed", child)
                    child.kill()
                kill_at = math.inf
            if isinstance(item := self._inbox.next(kill_at), Child):
                self.children.remove(item)
                is_clean &= item.code in (0, IDLE)
        return is_clean


def _how_it_ended(code: int) -> str:
    return f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
