"""This process as an owner: its row, the lock that dies with it, and the sweep of dead owners."""

import contextlib
import os
from pathlib import Path

from journal import system
from journal.model.records import Liveness
from journal.store.database import Database, Tx
from journal.store.format import compatibility
from journal.store.queries import evictions, owners


class Owner:
    def __init__(self, database: Database, domain: str, machine: str, lease: float) -> None:
        self._database, self._domain = database, domain
        self.machine, self.lease = machine, lease
        self.id = 0
        """This process's owner id; 0 until its first write."""
        self._evictions: dict[int | None, float | None] = {}
        self._lock: tuple[int, Path] | None = None

    def register(self) -> None:
        directory = owners.lock_directory(self._database)
        token = os.urandom(12).hex()

        def add(tx: Tx) -> owners.Owner:
            compatibility.check_writable(self._database, tx)
            if directory is not None and self._lock is None:
                # Under the write lock, so that a sweep never meets a lock file without its row.
                directory.mkdir(exist_ok=True)
                self._lock = system.take_lock(directory / token), directory / token
            lease_until = None if directory else tx.now + self.lease
            identity = system.identify(os.getpid())
            owner = owners.Owner(
                0, self._domain, token, self.machine, *identity, tx.now, lease_until, None
            )
            return owners.add(tx, owner)

        try:
            self.id = self._database.write(add, "this process as an owner").id
        except BaseException:
            self.unlock(remove=True)
            raise

    def renew(self, tx: Tx) -> None:
        """Extend the lease. An upgrade may have taken place while it had lapsed."""
        compatibility.check_writable(self._database, tx)
        owners.renew(tx, self.id, self.lease)

    def liveness(self, tx: Tx, owner_id: int | None) -> Liveness:
        if owner_id == self.id:
            return "alive"
        if owner_id in tx.exited_owners:
            return "exited"
        seen = owners.liveness(self._database, owners.load(tx, owner_id), tx.now, self.machine)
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
        directory = owners.lock_directory(self._database)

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

        if any(self._database.read(leftovers)):
            # Removed only after the commit: until then a free lock is the proof of death.
            for file in self._database.write(clear, "the end of dead owners"):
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
