"""The state that the parts of one open journal share."""

import contextlib
import logging
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from journal import system
from journal.engine.kind import Kind
from journal.engine.owner.calls import ActiveCall, ActiveCalls, Signal
from journal.engine.owner.keeper import Keeper
from journal.engine.owner.presence import Owner
from journal.engine.replay.execution import Execution, Scope, current
from journal.model.decision import Phase
from journal.model.errors import InvalidInput, SchemaError
from journal.model.records import Row
from journal.model.report import RecoveryReport
from journal.model.transitions import Outcome
from journal.store.database import Database, Tx
from journal.store.format import upgrade

T = TypeVar("T")

log = logging.getLogger("journal")
log.addHandler(logging.NullHandler())


class Observer(Protocol):
    """Where tracing attaches."""

    def trace(self, kind: str) -> str | None:
        """The caller's trace context, to store with an intent that is being recorded."""

    def attempt(self, row: Row, phase: Phase) -> AbstractContextManager[Callable[[Outcome], None]]:
        """Surrounds an attempt. What it yields is told the outcome."""


class Source(Protocol):
    """Something that handlers wait for by name, and that only one of them gets."""

    def has(self, tx: Tx, name: str) -> bool:
        """Whether one is free. If not, none can come until a writing transaction has ended."""

    def take(self, tx: Tx, name: str) -> str | None:
        """Consume the next and return it as JSON, or None if none is free."""


class Engine:
    def __init__(
        self,
        database: Database,
        domain: str,
        *,
        machine: str,
        lease: float,
        migrate: bool,
        max_bytes: int,
        make_intent: Callable[[Execution], Any],
        release_dropped: Callable[["Engine"], None],
    ) -> None:
        self.domain, self.max_bytes = domain, max_bytes
        self.kinds: dict[str, Kind] = {}
        self.sources: dict[str, Source] = {}
        """By the prefix of their topics."""
        self.repairs: list[Callable[[RecoveryReport], None]] = []
        """Blocking steps that each recovery pass takes after it has replayed the intents."""
        self.chores: list[Callable[[], bool]] = []
        """Blocking work that only workers do, a little at a time. True means that more is left."""
        self.observer: Observer | None = None
        self.make_intent, self._release_dropped = make_intent, release_dropped
        self._machine, self._lease, self._migrate = machine, lease, migrate
        self._use(database)
        _engines.add(self)

    def _use(self, database: Database) -> None:
        self.database, self._is_open = database, False
        self.machine = None if database.dialect == "sqlite" else self._machine
        """What local intents are bound to. All users of a SQLite file are on one machine."""
        self.unfit: dict[int, str] = {}
        """Rows whose payloads this code has failed to read, and why."""
        self._become_new_owner()

    def _become_new_owner(self) -> None:
        self.owner = Owner(self.database, self.domain, self._machine, self._lease)
        self.keeper = Keeper(self, None if self.machine is None else self._lease / 4)
        self.calls = ActiveCalls(self.keeper.note_drop)
        self.signal = Signal()
        """Fired after this process records or ends an attempt."""
        self.starting = threading.RLock()
        self.interrupts: tuple[float, set[int]] = (0.0, set())
        """When the database was last asked whose handlers to interrupt, and its answer."""
        # Dropped without a close: a free lock shows that it has ended, and a sweep does the rest.
        weakref.finalize(self, self.owner.unlock, remove=False).atexit = False

    @contextlib.contextmanager
    def use_database(self, database: Database) -> Iterator[None]:
        """Be a new owner in another database while the block runs. The block ends by closing."""
        before = dict(vars(self))
        self._use(database)
        try:
            yield
        finally:
            vars(self).update(before | {"observer": self.observer})

    def register(self, kind: Kind) -> Kind:
        if self.kinds.setdefault(kind.name, kind) is not kind:
            raise InvalidInput(f"the kind {kind.name!r} already has a handler; choose another name")
        return kind

    def enclosing(self) -> Scope | None:
        """Where in a handler of this journal the current code runs, if in one."""
        scope = current.get()
        while scope is not None and (scope.execution.calls is not self.calls or scope.is_outlived):
            scope = scope.execution.root.outer if scope.is_outlived else scope.outer
        return scope

    def admit(self) -> ActiveCall:
        """Count a call as in progress until its `with` block ends, or raise `Closed`."""
        calls = self.calls
        return calls.admit(nested=calls.closing and self.is_inside_handler())

    def is_inside_handler(self) -> bool:
        return (scope := self.enclosing()) is not None and not scope.execution.is_over

    def open(self) -> None:
        """Set up or upgrade the database, once."""
        with self.starting:
            if not self._is_open:
                upgrade.make_current(self.database, migrate=self._migrate)
                self._is_open = True

    def start(self) -> None:
        """Open, and become an owner. Writes come after this, so an upgrade sees every writer."""
        with self.starting:
            if not self.owner.id:
                self.open()
                self.owner.register()
                if self.machine is not None:
                    self.keeper.start()

    def read(self, work: Callable[[Tx], T]) -> T:
        """One blocking read."""
        with self.admit():
            self.open()
            return self.database.read(work)

    def write(self, work: Callable[[Tx], T], what: str) -> T:
        """One blocking, flushed transaction."""
        with self.admit():
            self.start()
            value = self.database.write(work, what)
            self.signal.fire()
            return value

    def keep(self, *, has_dropped: bool) -> bool:
        try:
            if self.machine is not None:
                self.database.write(self.owner.renew, "a lease")
            if has_dropped:
                self._release_dropped(self)
        except SchemaError as error:
            log.error("closing: %s", error)
            self.calls.closing = True
            self.database.close()  # Old code must not write in a newer format.
            self.signal.fire()
            return False
        return True


_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    for engine in _engines:
        closing = engine.calls.closing
        engine.owner.unlock(remove=False)
        engine._become_new_owner()
        engine.calls.closing = closing


system.at_fork(after_in_child=_after_fork_in_child)
