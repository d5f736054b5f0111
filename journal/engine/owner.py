"""This process as an owner of rows in one database.

Others judge it by its row in `journal_owners` and by a lock that dies with it. Only the owner
itself knows which of its rows it is really executing, so it keeps the list here.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable
from pathlib import Path

from journal import system
from journal.engine import context
from journal.engine.attempt import Attempt
from journal.engine.heartbeat import Chores, Heartbeat
from journal.engine.notifier import Notifier
from journal.model.errors import Closed
from journal.model.records import Liveness
from journal.store.database import Database, Tx
from journal.store.format import compatibility, enrolment
from journal.store.queries import evictions, owners


class Owner:
    def __init__(
        self, database: Database, domain: str, machine: str, lease: float, chores: Chores
    ) -> None:
        self.database, self._domain = database, domain
        self.machine, self.lease = machine, lease
        self.id = 0
        """This process's owner id; 0 until its first write."""
        self.is_open = False
        self.starting = threading.RLock()
        enrolment.forget(database)  # After a fork, what the parent settled holds only for it.
        self.notifier = Notifier()
        database.on_commit = self.notifier.wake
        self.heartbeat = Heartbeat(chores, None if database.is_local else lease / 4)

        self.attempts: dict[tuple[int, int], Attempt] = {}
        """Those whose outcomes are not stored yet, by the id and fence of their rows."""
        self.handover = threading.RLock()
        """Guards an attempt's moves from one of its scheduler's lists to another."""
        self.held: dict[tuple[int, str | None], str] = {}
        """Why this code has failed to read or to replay a row, by its id and its `ending`."""
        self.stay_longer: set[int] = set()
        """Rows that were once parked while one of their tasks was still at work."""

        self.calls: set[object] = set()
        """All that is in progress, and that `close` waits for."""
        self.closing = False
        self.waits_end_at = math.inf
        """When a closing process stops the handlers that wait in place, on the monotonic clock."""
        self.when_idle: Callable[[], None] | None = None
        """Set once `close` has stopped waiting."""
        self._call_ended = threading.Condition()
        self._evictions: dict[int | None, float | None] = {}
        self._lock: tuple[int, Path] | None = None

    def admit(self, call: object) -> None:
        """Count `call` as in progress until `dismiss`, or raise `Closed`."""
        self.calls.add(call)  # Before the check, so that a close either sees it or refuses it.
        if self.closing:
            self.refuse_if_outside(call)

    def refuse_if_outside(self, call: object) -> None:
        """A closing journal serves only the handlers that are still running."""
        if not self.is_inside_handler():
            self.dismiss(call)
            raise Closed("the journal is closed; open it again to record more work")

    def dismiss(self, call: object) -> None:
        self.calls.discard(call)
        if self.closing:
            with self._call_ended:
                self._call_ended.notify_all()
                if not self.calls and self.when_idle is not None:
                    self.when_idle()

    def is_inside_handler(self) -> bool:
        executions = (scope.execution for scope in context.scopes())
        return any(each.owner is self and not each.is_over for each in executions)

    def drain(self, timeout: float | None) -> bool:
        """Wait for the calls in progress. True if all have ended."""
        with self._call_ended:
            return self._call_ended.wait_for(lambda: not self.calls, timeout)

    def drop(self, attempt: Attempt) -> None:
        """Leave an attempt's outcome for the heartbeat to store."""
        attempt.is_dropped = attempt.has_ended = True
        self.heartbeat.release_dropped()

    def forget(self, attempt: Attempt) -> None:
        """An id is given out again after a rollback, so another attempt may have the same key."""
        if self.attempts.get(key := (attempt.row.id, attempt.row.fence)) is attempt:
            self.attempts.pop(key, None)

    def is_executing(self, intent_id: int, fence: int) -> bool:
        attempt = self.attempts.get((intent_id, fence))
        return attempt is not None and not attempt.is_dropped

    def register(self) -> None:
        directory = owners.lock_directory(self.database)
        token = os.urandom(12).hex()

        def add(tx: Tx) -> owners.Owner:
            compatibility.check_writable(self.database, tx)
            if directory is not None and self._lock is None:
                # Under the write lock, so that a sweep never meets a lock file without its row.
                directory.mkdir(exist_ok=True)
                self._lock = system.take_lock(directory / token), directory / token
            lease_until = None if directory else tx.now + self.lease
            identity = system.identify(os.getpid())
            owner = owners.Owner(
                0, self._domain, token, self.machine, *identity, tx.now, lease_until, None
            )
            owner = owners.add(tx, owner)
            enrolment.enrol(self.database, tx, owner.id, self.machine)
            return owner

        try:
            self.id = self.database.write(add, "this process as an owner").id
        except BaseException:
            enrolment.forget(self.database)
            self.unlock(remove=True)
            raise

    def renew(self, tx: Tx) -> None:
        """Extend the lease. While it had lapsed, the format or the keys may have changed."""
        compatibility.check_writable(self.database, tx)
        owners.renew(tx, self.id, self.lease)
        enrolment.enrol(self.database, tx, self.id, self.machine)

    def liveness(self, tx: Tx, owner_id: int | None) -> Liveness:
        if owner_id == self.id:
            return "alive"
        if owner_id in tx.exited_owners:
            return "exited"
        seen = owners.liveness(self.database, owners.load(tx, owner_id), tx.now, self.machine)
        if seen == "exited":
            tx.exited_owners.add(owner_id)
        return seen

    def evicted_at(self, tx: Tx, dead_owner_id: int | None) -> float | None:
        """When a supervisor ended that owner, if one did."""
        if dead_owner_id not in (known := self._evictions):
            known = self._evictions = {dead_owner_id: evictions.evicted_at(tx, dead_owner_id)}
        return known[dead_owner_id]

    def sweep(self) -> None:
        """Mark this domain's dead owners as ended, and remove lock files that no one holds."""
        directory = owners.lock_directory(self.database)

        def leftovers(tx: Tx) -> tuple[list[int], list[Path]]:
            present = owners.present(tx)
            dead = [
                owner
                for owner in present
                if owner.domain == self._domain and self.liveness(tx, owner.id) == "exited"
            ]
            kept = {owner.token for owner in present} - {owner.token for owner in dead}
            files = directory.glob("*") if directory else ()
            stale = [
                file
                for file in files
                if file.name not in kept and system.lock_holder(file) == "exited"
            ]
            return [owner.id for owner in dead], stale

        def clear(tx: Tx) -> list[Path]:
            dead, stale = leftovers(tx)
            for owner_id in dead:
                owners.end(tx, owner_id)
            return stale

        if any(self.database.read(leftovers)):
            # Removed only after the commit: until then a free lock is the proof of death.
            for file in self.database.write(clear, "the end of dead owners"):
                with contextlib.suppress(OSError):
                    file.unlink()

    def unlock(self, *, remove: bool) -> None:
        """Close the lock's descriptor. After a fork that leaves the parent's lock standing."""
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock[0])
            if remove:
                with contextlib.suppress(OSError):
                    lock[1].unlink()
