"""One run of a handler: the scopes that it is in, and the durable calls that it has in flight.

Two rules of replay live here. Siblings finish: once a body has failed or begun to unwind, no new
call starts in it, and those in flight run to their end. And a wait unwinds the handler only when
every other call waits too.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import Context, ContextVar, copy_context
from typing import Any, Literal, NoReturn, TypeVar

import msgspec

from journal.engine import context, loop_timers, state
from journal.engine.attempt import Attempt, Permit
from journal.engine.context import Task, this_task
from journal.engine.core import Engine
from journal.engine.kind import Kind
from journal.engine.owner import Owner
from journal.engine.replay.history import History
from journal.engine.replay.order import Order
from journal.engine.replay.rehearsal import STOPPED, Rehearsal
from journal.engine.replay.stream import Stream
from journal.engine.runners import Runner
from journal.engine.wakers import Waker
from journal.model import paths
from journal.model.endings import Superseded, Suspended
from journal.model.errors import Cancelled, InvalidInput, JournalError, Unreadable
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.model.transitions import Blocked, Outcome
from journal.store import threads
from journal.store.database import Tx
from journal.store.queries import intents

T = TypeVar("T")
Ending = Literal["failed", "uncertain"] | None

current: ContextVar[Scope | None] = context.current
last_outcome: ContextVar[str | None] = ContextVar("journal_last_outcome", default=None)
"""The call whose outcome this task, or the one that spawned it, got last."""


class Scope(msgspec.Struct, eq=False):
    """The body of a handler or of a step, or with a `home`, a named part of either."""

    execution: Execution
    path: str
    outer: Scope | None
    """What `current` was before it, which may belong to another operation."""
    task: Task
    """The task or thread that entered it. A call from any other is *spawned*."""
    call: Call | None = None
    """The step whose body it is, or is part of."""
    home: Scope | None = None
    # The rest is kept only in a scope that is a whole body.
    body: Body | None = None
    permits: tuple[Permit, ...] = ()
    end: Literal["returned", "raised"] | None = None
    is_unwound: bool = False
    in_transaction: Task | None = None

    def around(self) -> Iterator[Scope]:
        """Its body, that of the step around that, and so on out to the handler's."""
        scope = self.home or self
        yield scope
        while scope.call is not None:
            yield (scope := scope.call.home)

    @property
    def living(self) -> Scope:
        """The body that decides whether a call may start: one that has returned no longer does."""
        scope = self.home or self
        while scope.end == "returned" and scope.call is not None:
            scope = scope.call.home
        return scope

    @property
    def is_outlived(self) -> bool:
        """Whether the calling code was started here, and is on its own by now.

        That is so once no replay can start it again, and so repeat what it does.
        """
        execution = self.execution
        if execution.end == "returned" or (execution.end and execution.kind.is_built_in):
            return execution.is_over or self.living.call is None
        return (self.home or self).end == "returned" and isinstance(this_task(), int)

    @property
    def is_probe(self) -> bool:
        home = self.home or self
        return home.call is None and home.body is not None and home.body.order is None

    def open_body(self) -> Body:
        home = self.home or self
        with self.execution.lock:
            home.body = home.body or Body(home)
            return home.body

    def close(self, end: Literal["returned", "raised"], *, is_judged: bool = True) -> None:
        """Note how a body has ended. `is_judged`: that was its own doing, and can diverge."""
        execution, order = self.execution, self.body and self.body.order
        with execution.lock:
            self.end = end
            if order and order.expected and is_judged and not self.is_unwound:
                if end == "returned":
                    order.finish()
                if order.out_of_step is not None:
                    execution.diverge(order)
            if self.body and self.body.active:
                execution.wake_all()

    def note_thread_left(self) -> None:
        if (body := (self.home or self).body) is not None and body.order is not None:
            with self.execution.lock:
                body.order.note_thread_left(threading.get_ident())

    def count(self, stem: str) -> int:
        counts = self.open_body().counts
        with self.execution.lock:
            counts[stem] = number = counts.get(stem, 0) + 1
            return number


def enclosing(engine: Engine) -> Scope | None:
    """Where in a handler of this journal the current code runs, if in one."""
    scope = current.get()
    while scope is not None and scope.execution.owner is not engine.owner:
        scope = scope.outer
    return None if scope is None or scope.is_outlived else scope


def users_scope() -> Scope | None:
    """Where in a user's handler, of any journal, the current code runs, if in one."""
    scope = current.get()
    while scope is not None and scope.execution.kind.is_built_in and not scope.is_outlived:
        scope = scope.outer
    return None if scope is None or scope.is_outlived else scope


class Failure(msgspec.Struct, eq=False):
    """An error or an interruption that a durable call has handed over in this run."""

    record: CallRecord
    error: Exception | None
    """None for an interruption."""
    is_replayed: bool = False
    ending: Ending = None
    """What it makes of the row if no one catches it, when the call may not be tried again."""
    late_result: Callable[[], str | None] | None = None
    """What its thread returned after the call had stopped waiting for it."""
    part_of: CallRecord | None = None
    """The map, if it is the error of one of its children."""


class Body:
    """What a handler or a step keeps about its durable calls, from the first that it makes."""

    def __init__(self, scope: Scope, *, is_ordered: bool = True) -> None:
        execution, path = scope.execution, scope.path
        history, is_async = execution.history, not isinstance(scope.task, int)
        records = history.bodies.setdefault(path, {})
        paced = execution.paced.get(path, ())
        if execution.row.at_most_once:  # It cannot be started again, more slowly.
            paced = {each.fence for each in records.values()}
        self.order = None
        """None for a probe, and for a step that resumes: neither makes the same calls again."""
        if is_ordered:
            fence, changes = execution.row.fence, history.changes
            self.order = Order(path, records, history.unsaved, fence, paced, is_async, changes)
            execution.orders.append(self.order)
        self.counts: dict[str, int] = {}
        self.used: set[str] = set()
        self.nameless: dict[tuple[str, str], list[object]] = {}
        """Arguments of spawned calls that count only by their class, by the stem and digest."""
        self.active: set[Call] = set()
        self.failures: list[Failure] = []
        self.announced: list[BaseException] = []
        """Each `Defer` that has come out of one of its steps, and so is on record already."""
        self.has_failed_again = False
        """A call was retried in vain. The attempt counts then, even if it ends in a replayed error.
        Otherwise two calls that fail alternately would be retried for ever."""
        self.scanned = 0


class Call:
    """A durable call in flight, as the rest of its handler sees it."""

    __slots__ = (
        *("blocked", "body", "execution", "holds", "home", "inner", "is_waiting", "needs_limit"),
        *("runner", "running_since", "scope", "soon", "spawned", "stays", "task", "waker"),
    )
    scope: Scope
    home: Scope
    body: Body
    execution: Execution
    runner: Runner
    task: Task
    spawned: bool
    inner: int
    """How many calls its own body has in flight."""
    holds: int
    """A thread that outlasts its step's timeout keeps the call in flight."""
    stays: bool
    """Unwinding it would lose something, so it waits in place."""
    is_waiting: bool
    blocked: Blocked | None
    """What it waits for, if its row could be parked on that."""
    running_since: float
    """While a step's function runs: when it started, on the monotonic clock. Otherwise 0."""
    soon: float
    """The seconds before anything can come of its wait."""
    needs_limit: str | None
    """The limit under which its child, or its own work, has to run."""
    waker: Waker | None

    @property
    def is_direct(self) -> bool:
        """Whether it is made by the handler's own task, through any steps around it."""
        call: Call | None = self
        while call is not None and not call.spawned:
            call = call.home.call
        return call is None

    def set_waiting(self, is_waiting: bool) -> None:
        execution = self.execution
        with execution.lock:
            if is_waiting != self.is_waiting:
                self.is_waiting = is_waiting
                execution.busy += -1 if is_waiting else 1
                (execution.waiting.add if is_waiting else execution.waiting.discard)(self)
            if is_waiting:
                execution.last_waiter = self
            else:
                self.blocked = None
                execution.unpolled.discard(self)

    def leave(self) -> None:
        execution, step = self.execution, self.home.call
        with execution.lock:
            if self.is_waiting:
                self.set_waiting(False)
            self.holds -= 1
            if not self.holds:
                self.body.active.discard(self)
                execution.in_flight.discard(self)
                execution.busy -= not self.inner
                if step is not None:
                    step.inner -= 1
                    execution.busy += not step.inner and step.holds > 0
            execution.active_at = time.monotonic()
            if execution.waiting and not execution.busy:
                execution.wake_a_waiter()
        if execution.watchers:
            execution.changed()

    def check_wanted(self) -> None:
        """Raise, if the call may neither start nor go on waiting."""
        execution, living = self.execution, self.scope.living
        is_new = self not in execution.in_flight
        if living.end == "returned" and is_new:
            raise InvalidInput(
                f"the handler of {execution.row.label} has returned; await its calls"
            )
        if execution.broken is not None:
            raise execution.broken
        if living.end or living.is_unwound or execution.is_halted:
            if is_new and execution.blocked:
                execution.note_refusal(self.task)
            if is_new and execution.is_over and isinstance(self.task, int):
                raise InvalidInput(
                    f"this thread belongs to an attempt at {execution.row.label} that has ended. "
                    "Join it in the handler, or start it in a step if it is to outlast that"
                )
            raise self.suspended()

    def check_row(self, tx: Tx) -> intents.Status:
        """Raise, if the row says that no new call may start."""
        execution = self.execution
        if (status := execution.read_status(tx)).cancel_requested and execution.may_be_stopped:
            execution.refuse_as_cancelled()
        if status.abandoned and execution.may_be_stopped and not self.stays:
            raise self.suspended()
        return status

    def suspended(self) -> Suspended:
        """What unwinds the call. Nothing around it can have a result, even if that is swallowed."""
        execution = self.execution
        with execution.lock:
            execution.unwound_tasks.add(self.task)
            for scope in self.scope.around():
                if scope.end == "raised":
                    break
                if scope.end is None:
                    scope.is_unwound = True
                    if self.is_direct:
                        execution.unwound_tasks.add(scope.task)
        if not isinstance(task := self.task, int):  # Or asyncio would log it as never retrieved.
            with contextlib.suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.add_done_callback, _retrieve)
        return Suspended()


def _retrieve(task: asyncio.Task[Any]) -> None:
    if not task.cancelled():
        task.exception()


class Execution(msgspec.Struct, eq=False):
    engine: Engine
    owner: Owner
    attempt: Attempt
    row: Row
    kind: Kind
    paced: dict[str, set[int]]
    """For each body, the earlier attempts whose pace this run keeps, by their fences."""
    due_by: float = math.inf
    """When it must stop, on the monotonic clock, for its own timeout or an ancestor's."""
    depth: int = 0
    intent: Any = None
    lock: threading.RLock = msgspec.field(default_factory=threading.RLock)
    loaded: History | None = None
    orders: list[Order] = []
    stream: Stream | None = None
    state: Any = None
    """The `Draft` of its subject's state, once it has used that."""
    rehearsal: Rehearsal | None = None
    # The next four let an agent's adapter match its runs to their records (`integrations/runs.py`).
    start_time: float = msgspec.field(default_factory=time.time)
    start_context: Context = msgspec.field(default_factory=copy_context)
    """The context variables as the handler found them, so that those that it sets stand out."""
    wants_restart: bool = False
    """It was held only to run the handler again in this attempt, and to compare the two runs."""
    comparison: Any = None
    """What that has shown so far. Each run of the attempt passes it on to the next."""

    in_flight: set[Call] = set()
    waiting: set[Call] = set()
    busy: int = 0
    """The calls in flight that neither wait nor have calls of their own in flight."""
    calls_made: int = 0
    active_at: float = 0.0
    last_waiter: Call | None = None
    unpolled: set[Call] = set()
    """Waiting calls that must look again before the handler counts as idle."""
    tasks: set[asyncio.Task[Any]] = set()
    """The spawned tasks that have made a call and are not done."""
    deliveries: set[object] = set()
    """The messages that it holds in `claim` blocks."""
    timers: loop_timers.Noted | None = None
    has_threads: bool = False
    has_permits: bool = False
    watchers: set[Waker] = set()

    end: Literal["returned", "raised"] | None = None
    is_over: bool = False
    blocked: tuple[Blocked, ...] = ()
    """What it has been unwound to wait for."""
    unwound_tasks: set[Task] = set()
    instead: Outcome | None = None
    """It has been unwound in order to end so."""
    divergence: Order | None = None
    """The body in which the replay has left the way that the first run took."""
    broken: BaseException | None = None
    """Why a record could not be written. The handler may not go on as if it had been."""
    kept_errors: list[str] = []
    """Calls whose errors were caught, and are not tried again though their body has failed."""

    checked: tuple[float, int] = (-math.inf, 0)
    """When a write last found the row still wanted, and the notifier's count at that time."""
    is_unwanted: bool = False
    must_flush: int = 0
    has_flushed: int = 0
    """Two counts of outcomes that no effect may get ahead of: those noted, and those on disk."""
    made_progress: bool = False
    progress_is_stored: bool = False

    @property
    def root_path(self) -> str:
        return "" if self.row.ending is None else paths.UNDO

    @property
    def has_past(self) -> bool:
        """A fork has records before its first attempt, and so has a run that begins again."""
        row = self.row
        return row.fence > 1 or (row.linked and row.parent_id is None) or bool(self.paced)

    @property
    def history(self) -> History:
        """Read when first needed. For a handler on an event loop, `load` has done that."""
        if self.loaded is None:
            with self.lock:
                if self.loaded is None and self.has_past:
                    self.read(self.load)
                self.loaded = self.loaded or History(self.row, self.root_path, None)
        return self.loaded

    def load(self, tx: Tx) -> None:
        self.loaded = History(self.row, self.root_path, tx)
        if self.loaded.inherited and self.row.subjects and self.row.ending is None:
            self.instead = self.instead or state.conflict_of_fork(tx, self.row, self.loaded.records)

    def read(self, work: Callable[[Tx], T]) -> T:
        """A blocking read for the handler, outside any durable call."""
        try:
            return self.owner.database.read(work)
        except JournalError as error:
            self.note_if_unreadable(error)
            raise

    def note_if_unreadable(self, error: BaseException) -> None:
        """A handler must not go on without a value that cannot be read, even if it catches that."""
        if isinstance(error, Unreadable):
            self.broken = error

    @property
    def is_halted(self) -> bool:
        """Whether all its calls are to be unwound, in whichever body."""
        is_stopped = self.is_over or self.divergence or self.instead or self.attempt.stopped_by
        return bool(is_stopped) or time.monotonic() > self.due_by

    @property
    def may_be_stopped(self) -> bool:
        """An undo or a built-in kind would be left half done."""
        return self.row.ending is None and not self.kind.is_built_in

    def read_status(self, tx: Tx) -> intents.Status:
        if (status := intents.status(tx, self.row)) is None:
            raise Superseded
        self.is_unwanted = bool(status.cancel_requested or status.abandoned)
        if status.budgets and len(status.budgets) > len(self.row.budgets or ""):
            self.row.budgets = status.budgets  # The list only grows, and a read may be stale.
        return status

    def refuse_as_cancelled(self) -> NoReturn:
        self.attempt.is_cancelled = True
        raise Cancelled("cancelled on request")

    def diverge(self, order: Order) -> None:
        with self.lock:
            self.divergence = self.divergence or order
            self.wake_all()

    def hold(self, why: str) -> None:
        """End this run with nothing new started, and leave the row for other code or a person."""
        with self.lock:
            self.instead = self.instead or Outcome("diverged", why)
            self.wake_all()

    def stop_rehearsal(self) -> None:
        with self.lock:
            self.instead = self.instead or STOPPED
            self.wake_all()

    def unwind(self, call: Call) -> None:
        """Begin to unwind for all that waits, unless something else has started meanwhile."""
        with self.lock:
            if self.busy or not all(each.blocked for each in self.waiting):
                return
            self.blocked += tuple(each.blocked for each in self.waiting if each.blocked)
            for each in self.waiting - {call}:
                each.suspended()
            self.wake_all()
            raise call.suspended()

    def note_refusal(self, task: Task) -> None:
        """A call has come too late, after the handler was unwound to wait.

        Unless it is only cleaning up, its task was still at work, and what the row waits for may
        depend on it. So the row is run again, and this time is given longer to fall quiet.
        """
        is_cancelled = not isinstance(task, int) and task.cancelling()
        is_cleaning_up = not isinstance(sys.exception(), Exception | None)
        row, owner = self.row, self.owner
        if is_cancelled or is_cleaning_up or task in self.unwound_tasks or self.instead:
            return
        if row.id not in owner.stay_longer:
            owner.stay_longer.add(row.id)
            self.attempt.was_cut_short = True
            if self.is_over:  # It may be parked already.
                threads.for_calls.start(self._wake_row)

    def _wake_row(self) -> None:
        def wake(tx: Tx) -> None:
            if (row := intents.load(tx, self.row.id)) and row.fence == self.row.fence:
                intents.unblock(tx, [row.id])

        with context.inside(None), contextlib.suppress(JournalError):
            self.engine.write(wake, "the waking of an intent")

    def wake_a_waiter(self) -> None:
        call = self.last_waiter if self.last_waiter in self.waiting else next(iter(self.waiting))
        if call.waker is not None:
            call.waker()

    def wake_all(self) -> None:
        """Have each call that waits, for anything, check whether it is still wanted."""
        with self.lock:
            for call in self.in_flight:
                if call.waker is not None:
                    call.waker()

    def changed(self) -> None:
        for watcher in list(self.watchers):
            watcher()

    async def until(
        self, runner: Runner, condition: Callable[[], object], seconds: float = math.inf
    ) -> None:
        """Wait for something that a call's end, or a stream's write, brings about."""
        give_up_at = time.monotonic() + seconds
        self.watchers.add(waker := runner.waker())
        try:
            while not condition() and (left := give_up_at - time.monotonic()) > 0:
                await waker.wait(min(left, 1.0))
        finally:
            self.watchers.discard(waker)

    async def flush_stream(self, runner: Runner) -> None:
        """Wait until all that was emitted so far is on disk."""
        if (stream := self.stream) is not None:
            added = stream.added
            await self.until(runner, lambda: stream.error or stream.stored >= added)
            self.broken = self.broken or stream.error
