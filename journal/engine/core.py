"""The state that the parts of one journal share."""

import contextlib
import logging
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from journal import system
from journal.engine import context
from journal.engine.kind import Kind
from journal.engine.owner import Owner
from journal.engine.settings import Settings
from journal.model.decision import Phase
from journal.model.errors import InvalidInput, SchemaError
from journal.model.records import Row
from journal.model.report import RecoveryReport
from journal.model.transitions import Outcome
from journal.store.database import WORK, Database, Tx
from journal.store.format import upgrade
from journal.store.queries import intents

T = TypeVar("T")

log = logging.getLogger("journal")
log.addHandler(logging.NullHandler())

INTERRUPTED = Outcome("stopped", "interrupted on request")


class Observer(Protocol):
    """Where tracing attaches."""

    def trace(self, kind: str) -> str | None:
        """The caller's trace context, to store with an intent that is being recorded."""

    def attempt(self, row: Row, phase: Phase) -> AbstractContextManager[Callable[[Outcome], None]]:
        """Surrounds an attempt. What it yields is told the outcome."""

    async def step(self, scope: Any, running: Awaitable[T]) -> T:
        """Awaits one call of a step's function, whose body is `scope`."""

    def spent(self, row: Row, label: str | None, amounts: Mapping[str, float]) -> None:
        """Told of each spend that counts, as it is reported."""


class Source(Protocol):
    """Something that handlers wait for by name, and that only one of them gets."""

    def has(self, tx: Tx, name: str) -> bool:
        """Whether one is free. If not, none can come until a writing transaction has ended."""

    def take(self, tx: Tx, name: str) -> tuple[int, str] | None:
        """Consume the next, and return its id and its value as JSON. None if none is free."""

    def put_back(self, tx: Tx, name: str, taken_id: int) -> None:
        """Undo a `take`, so that the same one is the next again."""


class Engine:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        *,
        make_intent: Callable[[Any, Any, Row], Any],
        release_dropped: Callable[["Engine"], None],
        record_failure_hooks: Callable[["Engine", Tx, Row], None],
    ) -> None:
        self.kinds: dict[str, Kind] = {}
        self.sources: dict[str, Source] = {}
        """By the prefix of their topics."""
        self.repairs: list[Callable[[RecoveryReport], None]] = []
        """Blocking steps that each recovery pass takes after it has replayed the intents."""
        self.chores: list[Callable[[], bool]] = []
        """Blocking work that only workers do, a little at a time. True means that more is left."""
        self.observer: Observer | None = None
        self.declarations: list[Callable[[Tx, str], None]] = []
        """What this code stores in a domain, before any other write, for processes that lack it."""
        self.record_failure_hooks = record_failure_hooks
        self.make_intent, self._release_dropped = make_intent, release_dropped
        self.use(database, settings)
        engines.add(self)
        context.carry_into_threads()

    def use(self, database: Database, settings: Settings) -> None:
        """Work in this database from now on, as a new owner."""
        for kind in self.kinds.values():
            if not kind.is_built_in or kind.name.startswith("messages."):
                kind.set_max_bytes(settings.max_payload)
        self.settings, self.domain, self.max_bytes = settings, settings.domain, settings.max_payload
        self.become(self.new_owner(database))

    def new_owner(self, database: Database) -> Owner:
        owner = Owner(database, self.domain, self.settings.machine, self.settings.lease, self)
        # Dropped without a close: a free lock shows that it has ended, and a sweep does the rest.
        weakref.finalize(self, owner.unlock, remove=False).atexit = False
        return owner

    def become(self, owner: Owner) -> None:
        """Work as this owner, in its database, from now on."""
        self.owner, self.database = owner, owner.database
        self.machine = None if owner.database.is_local else owner.machine
        """What local intents are bound to. All users of a SQLite file are on one machine."""

    def register(self, kind: Kind) -> Kind:
        if self.kinds.setdefault(kind.name, kind) is not kind:
            raise InvalidInput(f"the kind {kind.name!r} already has a handler; choose another name")
        return kind

    @contextlib.contextmanager
    def admit(self) -> Iterator[None]:
        """Count a call as in progress until its `with` block ends, or raise `Closed`."""
        owner, call = self.owner, object()
        owner.admit(call)
        try:
            yield
        finally:
            owner.dismiss(call)

    def open(self) -> None:
        """Set up or upgrade the database, once."""
        with self.owner.starting:
            if not self.owner.is_open:
                migrate, machine = self.settings.migrate, self.settings.machine
                upgrade.make_current(self.database, migrate=migrate, machine=machine)
                self.owner.is_open = True

    def start(self) -> None:
        """Open, and become an owner. Writes come after this, so an upgrade sees every writer."""
        with self.owner.starting:
            if not self.owner.id:
                self.open()
                for each in self.declarations:
                    self._store(each)
                self.owner.register()
                if self.machine is not None:
                    self.owner.heartbeat.renew_lease()

    def declare(self, work: Callable[[Tx, str], None]) -> None:
        with self.owner.starting:
            self.declarations.append(work)
            if self.owner.id and not self.owner.closing:
                self._store(work)

    def _store(self, declaration: Callable[[Tx, str], None]) -> None:
        self.database.write(lambda tx: declaration(tx, self.domain), "a declaration")

    def read(self, work: Callable[[Tx], T]) -> T:
        """One blocking read."""
        with self.admit():
            self.open()
            return self.database.read(work)

    def write(self, work: Callable[[Tx], T], what: str) -> T:
        """One blocking, flushed transaction, after which this process's workers look again."""
        with self.admit():
            self.start()
            value = self.database.write(work, what)
            self.owner.notifier.wake([WORK])
            return value

    def do_chores(self, *, renew: bool, release: bool, watch: bool) -> bool:
        """The heartbeat's work. Returns whether there are async handlers to watch."""
        owner = self.owner
        try:
            if renew:
                self.database.write(owner.renew, "a lease")
            if release:
                self._release_dropped(self)
        except SchemaError as error:
            log.error("closing: %s", error)
            owner.closing = True
            self.database.close()  # Old code must not write in a newer format.
            owner.notifier.wake_all()
            owner.heartbeat.dismiss()
            return False
        running = [each for each in list(owner.attempts.values()) if each.loop] if watch else []
        if running:
            ids = self.database.read(lambda tx: intents.interrupted(tx, self.domain))
            for attempt in (each for each in running if each.row.id in ids):
                attempt.stop(INTERRUPTED)
        return bool(running)


engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    for engine in engines:
        parent = engine.owner
        parent.unlock(remove=False)
        engine.become(engine.new_owner(parent.database))
        engine.owner.is_open, engine.owner.closing = parent.is_open, parent.closing


system.at_fork(after_in_child=_after_fork_in_child)
