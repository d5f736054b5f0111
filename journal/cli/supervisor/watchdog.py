"""Ending the workers that hold an overdue attempt, since nothing less can end a thread.

Such a worker first stops taking work, so that its other attempts can finish. It is killed when
they have, or when the grace is over. Its eviction is recorded first: by that, whoever takes over
charges the overdue rows a timeout, and the others nothing.
"""

import functools
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from journal.cli.supervisor.child import Child
from journal.engine.core import Engine, log
from journal.model.errors import JournalError
from journal.store.database import Tx
from journal.store.queries import evictions, intents, owners
from journal.store.queries.evictions import Attempt

_LOOK_S = 0.25
# Time for a cancelled async handler to let go, and for a worker to record that.
_SLACK_S = 2.0
_PROMPT_WRITE_S = 0.5
_LEAST_LOCK_PATIENCE_S = 3.0


class Overdue(NamedTuple):
    child: Child


class Watchdog:
    def __init__(
        self, engine: Engine, grace: float, children: list[Child], tell: Callable[[Overdue], None]
    ) -> None:
        self._engine, self._grace, self._children, self._tell = engine, grace, children, tell
        self._dismissed = threading.Event()
        self._first_seen: dict[Attempt, float] = {}
        self._kill_at: dict[Child, float] = {}
        self._excused: set[int] = set()
        self._last_error = ""

    def dismiss(self) -> None:
        self._dismissed.set()

    def watch(self) -> None:
        while not self._dismissed.wait(_LOOK_S):
            try:
                self._look()
                self._last_error = ""
            except JournalError as error:
                self._first_seen.clear()  # The workers could record no ending meanwhile.
                if str(error) != self._last_error and not self._dismissed.is_set():
                    log.warning("the look for overdue attempts will be tried again: %s", error)
                self._last_error = str(error)

    def _look(self) -> None:
        database, domain = self._engine.database, self._engine.domain
        overdue = database.read(lambda tx: evictions.overdue(tx, domain))
        now = time.monotonic()
        self._first_seen = {each: self._first_seen.get(each, now) for each in overdue}
        self._kill_at = {child: at for child, at in self._kill_at.items() if child.code is None}
        hung = [each for each, since in self._first_seen.items() if now - since >= _SLACK_S]
        for owner_id, attempt in {each.owner_id: each for each in hung}.items():
            if (child := database.read(functools.partial(self._child, owner_id))) is None:
                continue
            if child not in self._kill_at:
                log.warning("%s is replaced: intent %d is overdue in it", child, attempt.intent_id)
                self._kill_at[child] = now + self._grace
                self._tell(Overdue(child))
            elif now >= self._kill_at[child] or not database.read(
                functools.partial(self._has_other_work, owner_id, overdue)
            ):
                self._evict(child, owner_id)

    def _child(self, owner_id: int, tx: Tx) -> Child | None:
        owner = owners.load(tx, owner_id)
        if owner is None or owner.machine != self._engine.owner.machine:
            return None
        ours = (each for each in self._children.copy() if each.identity == owner.identity)
        return next((each for each in ours if each.code is None), None)

    def _has_other_work(self, owner_id: int, overdue: list[Attempt], tx: Tx) -> bool:
        """Whether an attempt of this owner's may yet end by itself."""
        held_up = {
            intent_id
            for each in overdue
            if each.owner_id == owner_id
            for intent_id in intents.with_waiting_ancestors(tx, each.intent_id)
        }
        running = intents.running(tx, self._engine.domain)
        return any(owner == owner_id and each not in held_up for each, _, owner in running)

    def _evict(self, child: Child, owner_id: int) -> None:
        database, domain, asked_at = self._engine.database, self._engine.domain, time.monotonic()

        def evict(tx: Tx) -> bool:
            was_kept_out = time.monotonic() - asked_at > _PROMPT_WRITE_S
            if was_kept_out and not child.was_killed and owner_id not in self._excused:
                # So was the worker, whose attempt may have ended long ago.
                self._excused.add(owner_id)
                self._first_seen.clear()
                return False
            if all(each.owner_id != owner_id for each in evictions.overdue(tx, domain)):
                return False
            evictions.evict(tx, owner_id)
            return True

        # SQLite's one write lock may be in the hands of the very attempt that hangs.
        kill_at = max(self._kill_at[child], asked_at + _LEAST_LOCK_PATIENCE_S)
        regardless = threading.Timer(kill_at - asked_at, child.kill)
        regardless.daemon = True
        if database.is_local:
            regardless.start()
        try:
            is_evicted = database.write(evict, "an eviction")
        except JournalError:
            if database.is_local and time.monotonic() >= self._kill_at[child]:
                child.kill()
            raise
        finally:
            regardless.cancel()
        if is_evicted:
            child.kill()
