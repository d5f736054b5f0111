"""What a worker does besides running due rows: takeovers, deadlines, probes, repairs, pruning."""

import functools
import math
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from journal.engine import moves, recovery
from journal.engine.caller import Caller, probe_again
from journal.engine.core import Engine, log
from journal.engine.eligibility import Decided, assess
from journal.engine.runners import BLOCKING, run_sync
from journal.engine.scheduler import log_ending
from journal.engine.worker.listing import Listing
from journal.model.decision import is_due
from journal.model.errors import Closed, JournalError, StorageError
from journal.model.report import RecoveryReport
from journal.store import threads
from journal.store.database import WORK, Tx
from journal.store.queries import due, intents, partitions, workers

_ROWS_A_TRANSACTION = 128
_SETBACK_S = 0.5
# Each chore rests this many times as long as it took, so that a big journal does not keep it busy.
_REST_FACTOR = 20
_LONGEST_REST_S = 30.0
_POLLS_A_REPAIR = 10
_POLLS_A_PROBE = 120


class Upkeep:
    def __init__(
        self,
        engine: Engine,
        listing: Listing,
        set_aside: set[int],
        poll: float,
        wake: Callable[[], None],
    ) -> None:
        self._engine, self._set_aside, self._wake = engine, set_aside, wake
        self._listing, self._clock_offset = listing, math.inf
        self._notifier, self._reported = engine.owner.notifier, set[str]()
        self._stopped = threading.Event()
        chores = {self._revisit: 1, self._repair: _POLLS_A_REPAIR, self._probe: _POLLS_A_PROBE}
        if engine.chores:
            chores[self._tidy] = _POLLS_A_REPAIR
        self._intervals = {chore: polls * poll for chore, polls in chores.items()}
        self._turns = {chore: threading.Lock() for chore in chores}
        self._calls = {chore: threading.Event() for chore in chores}

    def start(self) -> None:
        """Each chore has a thread, since a repair or a probe may take any time."""
        self._notifier.subscribe(self._on_change, {WORK})
        for chore, interval in self._intervals.items():
            repeat = functools.partial(self._repeat, chore, interval)
            threads.start_daemon(repeat, "journal-upkeep")

    def stop(self) -> None:
        self._notifier.unsubscribe(self._on_change)
        self._stopped.set()
        for call in self._calls.values():
            call.set()

    def _on_change(self) -> None:
        if self._set_aside:  # What they wait for may have just happened.
            self._calls[self._revisit].set()

    def catch_up(self) -> None:
        """Do every chore now."""
        for chore in self._intervals:
            self._do(chore)

    def _repeat(self, chore: Callable[[], None], interval: float) -> None:
        while not self._stopped.is_set():
            began = time.monotonic()
            self._do(chore)
            rest = min((time.monotonic() - began) * _REST_FACTOR, _LONGEST_REST_S)
            if not self._stopped.wait(rest):
                self._calls[chore].wait(interval - rest)
                self._calls[chore].clear()

    def _do(self, chore: Callable[[], None]) -> None:
        try:
            with self._turns[chore], self._engine.admit():
                chore()
        except Closed:
            pass
        except Exception as error:
            trace = None if isinstance(error, JournalError) else error
            log.warning("the worker's upkeep will be tried again: %s", error, exc_info=trace)

    def _revisit(self) -> None:
        """Move on the rows that no search finds: orphaned, expired, set aside, or timed wrongly."""
        engine = self._engine
        offset, suspects = engine.database.read(self._suspects)
        for start in range(0, len(suspects), _ROWS_A_TRANSACTION):
            if engine.owner.closing:
                return
            some = suspects[start : start + _ROWS_A_TRANSACTION]
            if movable := engine.database.read(functools.partial(self._movable, some)):
                self._move(movable)
                self._set_aside.difference_update(movable)
                self._wake()
        self._clock_offset = offset

    def _suspects(self, tx: Tx) -> tuple[float, list[int]]:
        engine, offset = self._engine, tx.now - time.monotonic()
        claimed = intents.running(tx, engine.domain)
        owners = {owner for _, _, owner in claimed}
        gone = {owner for owner in owners if engine.owner.liveness(tx, owner) == "exited"}
        found = [intent_id for intent_id, _, owner in claimed if owner in gone]
        found += due.expired(tx, engine.domain)
        if offset < self._clock_offset - _SETBACK_S:
            found += due.timed_by_old_clock(tx, engine.domain)
        return offset, list(dict.fromkeys([*found, *self._set_aside.copy()]))

    def _movable(self, ids: list[int], tx: Tx) -> list[int]:
        movable = []
        for intent_id in ids:
            try:
                row = intents.peek(tx, intent_id)
                decided = None if row is None else assess(self._engine, tx, row)
            except Exception as error:
                self.warn_once(f"intent {intent_id} cannot be read, and is kept: {error}")
                continue
            if decided is None or decided.row.is_settled:
                self._set_aside.discard(intent_id)
            elif decided.decision.action != "wait":
                movable.append(intent_id)
        return movable

    def _move(self, ids: list[int]) -> None:
        engine = self._engine

        def advance(tx: Tx) -> list[Decided]:
            found = []
            for row in filter(None, (due.lock_if_free(tx, each) for each in ids)):
                found.append(moves.advance(engine, tx, row))
                row = found[-1].row
                looks_early = row.state == "pending" and (row.next_attempt_at or 0) > tx.now
                if looks_early and is_due(row, tx.now):
                    intents.save(tx, replace(row, next_attempt_at=tx.now))
                tx.announce()
            return found

        try:
            for decided in engine.database.write(advance, "the worker's upkeep"):
                if decided.moved:
                    log_ending(decided.row)
        except Exception as error:
            if len(ids) == 1:
                self.warn_once(f"intent {ids[0]} could not be moved on: {error}")
                return
            if isinstance(error, StorageError):
                engine.database.write(lambda _: None, "the worker's upkeep")  # Raises in an outage.
            for each in ids:  # So that one bad row does not keep the others back.
                self._move([each])

    def _repair(self) -> None:
        self._listing.update()
        report = RecoveryReport()
        recovery.repair(self._engine, report)
        for problem in report.problems:
            self.warn_once(problem)
        for task in report.interrupted:
            self.warn_once(f"task {task!r} is interrupted")
        for note in report.notes:
            log.info("repair: %s", note)

    def _tidy(self) -> None:
        for chore in self._engine.chores:
            began = time.monotonic()
            # It rests as long as it worked, since SQLite's write lock is not fair.
            while chore() and not self._stopped.wait(time.monotonic() - began):
                began = time.monotonic()

    def _probe(self) -> None:
        engine = self._engine
        for why in engine.database.read(self._unhandled):
            self.warn_once(why)
        caller = Caller(engine, BLOCKING)
        try:
            for intent_id in engine.database.read(lambda tx: due.in_doubt(tx, engine.domain)):
                if row := engine.read(functools.partial(intents.peek, intent_id=intent_id)):
                    run_sync(probe_again(caller, row))
        finally:
            caller.leave()

    def _unhandled(self, tx: Tx) -> list[str]:
        """A sentence for each kind and version that no worker can run, from one row of each."""
        engine = self._engine
        reasons = (
            workers.unhandled(tx, engine.domain, intent_id)
            for (name, version), intent_id in partitions.samples(tx, engine.domain).items()
            if name not in engine.kinds or engine.kinds[name].version != version
        )
        return list(filter(None, reasons))

    def warn_once(self, message: str, error: Exception | None = None) -> None:
        if len(self._reported) > 10_000:
            self._reported.clear()
        if message not in self._reported:
            self._reported.add(message)
            log.warning("%s", message, exc_info=None if isinstance(error, JournalError) else error)
