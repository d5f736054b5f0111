"""One attempt's run of a handler: the scopes that it is in, and the durable calls in flight.

Two rules of replay live here. Siblings finish: once a scope has failed or begun to wait, no new
call starts in it, and those in flight run to their end. And a wait unwinds the handler only when
every other call waits too.
"""

import math
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, Self

from journal.engine.kind import Kind
from journal.engine.owner.calls import ActiveCalls, Signal
from journal.engine.owner.places import Places
from journal.engine.replay import strands
from journal.engine.replay.history import History
from journal.engine.replay.holdings import Holdings
from journal.engine.replay.stream import Stream
from journal.engine.runners import Runner
from journal.model import replay
from journal.model.endings import Superseded, Suspended
from journal.model.errors import Cancelled, InvalidInput, misuse
from journal.model.records import Row
from journal.model.replay import Failure
from journal.model.transitions import Wait
from journal.store.database import Database, Tx
from journal.store.queries import intents


class Setting(NamedTuple):
    """What differs between the ways to run a handler. A nested call inherits it."""

    linger: Callable[[], float]
    """The seconds for which a wait may stay in place before it unwinds the handler."""
    has_caller: bool = False
    """Someone waits for the result, so a parent loses nothing by staying with its children."""
    places: Places | None = None
    """A worker's limits. With a worker, a map's children are left to its slots."""
    make_way: Callable[[Runner], Awaitable[None]] | None = None
    """Hands back the rows claimed along with this one, before waiting for any of them."""


class Scope:
    """The handler's body, a step's, or a named part of either."""

    __slots__ = (
        *("call", "counts", "end", "execution", "failures", "flat", "home", "is_unwound"),
        *("has_failed_again", "in_transaction"),
        *("not_before", "outer", "path", "strand", "unrecorded", "used"),
    )

    def __init__(
        self,
        execution: "Execution",
        path: str,
        call: "DurableCall | None" = None,
        home: "Scope | None" = None,
    ) -> None:
        self.execution, self.path, self.call = execution, path, call
        self.outer = current.get()
        self.home: Scope = home or self
        """The step or handler that it is part of, which keeps its names, counts and failures."""
        self.strand: strands.Strand = 0
        self.end: Literal["returned", "raised"] | None = None
        self.is_unwound = False
        self.in_transaction: strands.Strand | None = None
        self.counts: dict[str, int] = {}
        self.used: set[str] = set()
        self.failures: list[Failure] = []
        self.unrecorded: tuple[BaseException, ...] = ()
        """What its steps raised that is no failure, such as `Defer`, and yet is not its own."""
        self.has_failed_again = False
        """A call inside was retried in vain. Two that took turns at this would never be charged."""
        self.flat, self.not_before = path, 0.0
        """For records of format 0005: the path that it had, and when it began at the earliest."""

    def adopt_strand(self) -> None:
        self.strand = strands.this()

    @property
    def is_outlived(self) -> bool:
        """Whether a task that was spawned here is on its own by now."""
        execution = self.execution
        if execution.root.end is None:
            return False
        if execution.root.end == "returned" or execution.kind.is_built_in:
            return execution.is_over or self.living is execution.root
        return False

    @property
    def living(self) -> "Scope":
        """The step that decides whether a call may start: one that has returned no longer does."""
        scope = self.home
        while scope.end == "returned" and scope.call is not None:
            scope = scope.call.scope.home
        return scope

    def around(self) -> Iterator["Scope"]:
        """Its step, that one's, and so on out to the handler."""
        scope = self.home
        yield scope
        while scope.call is not None:
            yield (scope := scope.call.scope.home)

    def only_replayed(self, failures: list[Failure]) -> bool:
        """Whether to end in these failures is an earlier try's doing, and so costs no new one."""
        return not self.has_failed_again and all(each.is_replayed for each in failures)

    def count(self, stem: str) -> int:
        with self.execution.lock:
            counts = self.home.counts
            counts[stem] = number = counts.get(stem, 0) + 1
            return number


current: ContextVar[Scope | None] = ContextVar("journal_scope", default=None)
last_failed_in: ContextVar[strands.Strand] = ContextVar("journal_failed_in", default=0)


class inside:
    """Run a block in a scope, or with None, as if outside any operation."""

    __slots__ = ("_before", "_scope")

    def __init__(self, scope: Scope | None) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        self._before = current.get()
        current.set(self._scope)

    def __exit__(self, *_: object) -> None:
        current.set(self._before)  # Not by token: a generator may be closed in another context.


class DurableCall:
    """A call in flight, from the start of its `with` block to the end."""

    __slots__ = ("began", "holds", "inner", "scope", "soon", "stays", "strand", "wait")

    def __init__(self, scope: Scope, *, is_borrowed: bool = False) -> None:
        """`is_borrowed`: it writes in its caller's transaction, and so may be inside `transact`."""
        if not is_borrowed and scope.home.in_transaction == strands.this():
            raise misuse(InvalidInput("transact's function cannot call the journal; do that after"))
        self.scope, self.strand, self.began = scope, strands.this(), time.monotonic()
        self.inner = 0
        self.holds = 1
        """A thread that outlasts its step's timeout keeps the call in flight."""
        self.stays: bool = scope.call is not None and scope.call.stays
        """Unwinding it would lose something, so it waits in place."""
        self.wait: Wait | None = None
        self.soon = 0.0
        """The seconds before anything can come of its wait."""

    def __enter__(self) -> Self:
        self.scope.execution.admit(self)
        return self

    def __exit__(self, *_: object) -> None:
        execution = self.scope.execution
        with execution.lock:
            self.holds -= 1
            if not self.holds:
                execution.in_flight.discard(self)
                if self.scope.call is not None:
                    self.scope.call.inner -= 1
            execution.active_at = time.monotonic()
        execution.changed.fire()


class Execution:
    __slots__ = (
        *("_history", "active_at", "broken", "calls", "changed", "database", "depth", "due_by"),
        *("has_progressed", "has_threads", "holdings", "in_flight", "intent", "is_over"),
        *("kind", "lock", "outer", "root", "row", "serial", "setting", "stream"),
        *("unwound_strands", "waits"),
    )

    def __init__(
        self,
        calls: ActiveCalls,
        database: Database,
        kind: Kind,
        row: Row,
        setting: Setting,
        outer: "Execution | None",
    ) -> None:
        self.calls, self.database, self.kind, self.row = calls, database, kind, row
        self.setting, self.outer = setting, outer
        self.depth: int = outer.depth + 1 if outer else 0
        self.active_at = now = time.monotonic()
        self.due_by: float = now + kind.attempt_timeout if kind.attempt_timeout else math.inf
        """When it must stop, on the monotonic clock, for its own timeout or an ancestor's."""
        if outer is not None and outer.row.id == row.parent_id:
            self.due_by = min(self.due_by, outer.due_by)
        self.root = Scope(self, "" if row.ending is None else replay.UNDO)
        self.intent: Any = None
        self.lock, self.changed = threading.RLock(), Signal()
        self.in_flight: set[DurableCall] = set()
        self.serial = 0
        """How many calls have begun."""
        self.waits: tuple[Wait, ...] = ()
        self.unwound_strands: tuple[strands.Strand, ...] = ()
        self.broken: BaseException | None = None
        """Why a record could not be written. The handler may not go on as if it had been."""
        self.stream: Stream | None = None
        self.holdings: Holdings | None = None
        """Its places under limits, if it has needed any."""
        self.has_threads = self.is_over = False
        self.has_progressed = row.attempt <= 1 and row.undo_attempt <= 1 and not row.crashes
        """Whether its count of attempts is already at the start."""
        self._history: History | None = None

    @property
    def has_past(self) -> bool:
        return self.row.fence > 1 or self.row.linked

    @property
    def has_history(self) -> bool:
        return self._history is not None

    @property
    def history(self) -> History:
        """Read when first needed. For a handler on an event loop, `load` has done that."""
        if self._history is None:
            with self.lock:
                if self._history is None and self.has_past:
                    self.database.read(self.load)
                self._history = self._history or History(self.row, self.root.path, None)
        return self._history

    def load(self, tx: Tx) -> None:
        self._history = History(self.row, self.root.path, tx)

    def scope_here(self) -> Scope:
        """A thread that did not inherit the context counts as at the top of the handler."""
        scope = current.get()
        while scope is not None and scope.execution is not self:
            scope = scope.outer
        return scope or self.root

    def admit(self, call: DurableCall) -> None:
        scope = call.scope
        with self.lock:
            self.stop_if_unwanted(call)
            self.in_flight.add(call)
            if scope.call is not None:
                scope.call.inner += 1
            self.serial += 1
            self.active_at = call.began
            self.has_threads |= isinstance(call.strand, int) and call.strand != scope.strand
        if self._history is not None and self._history.failures:
            self._pin_handled(call)

    def stop_if_unwanted(self, call: DurableCall) -> None:
        """Raise, if a call may neither start nor go on waiting."""
        living = call.scope.living
        if living.end == "returned":
            if call not in self.in_flight:
                raise InvalidInput(f"the handler of {self.row.label} has returned; await its calls")
            raise self.suspended(call)
        if self.broken is not None:
            raise self.broken
        # A thread cannot be cancelled, and the handler ends only after it: let it get on.
        is_innocent = isinstance(call.strand, int) and call.strand not in self.unwound_strands
        is_unwound = living.is_unwound and (call.wait is not None or not is_innocent)
        if living.end or is_unwound or self.is_over or time.monotonic() > self.due_by:
            raise self.suspended(call)

    def stop_if_asked(self, tx: Tx, call: DurableCall) -> intents.Standing:
        """Raise, if the row says that no new call may start."""
        standing = intents.standing(tx, self.row)
        if standing is None:
            raise Superseded
        if self.row.ending is None and not self.kind.is_built_in:
            if standing.cancel_requested:
                raise Cancelled("cancelled on request")
            if standing.abandoned and not call.stays:
                raise self.suspended(call)
        return standing

    def _pin_handled(self, call: DurableCall) -> None:
        """A call from an `except` block, or from what that spawned, acts on the error."""
        spawners = {last_failed_in.get(), *(scope.strand for scope in call.scope.around())}
        handled = [strands.handled_in(each) for each in spawners - {0, call.strand}]
        for error in sys.exception(), *handled:
            if error is not None:
                self.history.pin(replay.tree(error, with_context=True))

    def only_waits(self) -> list[DurableCall] | None:
        """The calls that wait, if no other is doing anything."""
        with self.lock:
            if any(each.wait is None and not each.inner for each in self.in_flight):
                return None
            return [each for each in self.in_flight if each.wait is not None]

    def has_busy_task(self) -> bool:
        """Whether a task of the handler's is at work between two durable calls."""
        calling = {each.strand for each in list(self.in_flight) if not each.inner}
        for task, context in strands.tasks_beside():
            scope = context.get(current)
            if scope and scope.execution is self and task not in calling and strands.is_busy(task):
                return True
        return False

    def unwind(self, call: DurableCall) -> None:
        """Begin to unwind for all that waits, unless another call has started meanwhile."""
        with self.lock:
            if (waiting := self.only_waits()) is None:
                return
            self.waits += tuple(each.wait for each in waiting if each.wait)
            for each in waiting:
                self._mark_unwound(each)
        raise self.suspended(call)

    def suspended(self, call: DurableCall) -> Suspended:
        """What unwinds a call. Nothing around it can have a result, even if this is swallowed."""
        with self.lock:
            self._mark_unwound(call)
        if not isinstance(call.strand, int):
            call.strand.add_done_callback(lambda task: task.cancelled() or task.exception())
        return Suspended()

    def _mark_unwound(self, call: DurableCall) -> None:
        marked = {call.strand}
        for scope in call.scope.around():
            if scope.end == "raised":
                break
            if scope.end is None:
                scope.is_unwound = True
                marked.add(scope.strand)
        self.unwound_strands += tuple(marked.difference(self.unwound_strands))

    async def until(self, runner: Runner, condition: Callable[[], object]) -> None:
        """Wait for something that a call's end, or a stream's write, brings about."""
        while True:
            seen = self.changed.count
            if condition():
                return
            await runner.pause(self.changed, seen, 1.0)

    async def flush(self, runner: Runner) -> None:
        """Wait until all that was emitted so far is on disk."""
        if (stream := self.stream) is not None:
            added = stream.added
            await self.until(runner, lambda: stream.error or stream.stored >= added)
            self.broken = self.broken or stream.error
