"""`Journal`: puts the parts together."""

import functools
import itertools
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator, Mapping
from types import EllipsisType
from typing import Any, Protocol, Self, TypeVar, Unpack, overload

from journal import system
from journal.engine import closing, forking, moves, pausing, reads, recovery, scheduler
from journal.engine.core import Engine
from journal.engine.intent import Intent
from journal.engine.kind import BUILT_IN_PREFIXES, Kind, stand_in
from journal.engine.operation import Operation, Payload, Result, SubmitOptions
from journal.engine.runners import ASYNCIO, BLOCKING, in_thread, run_sync
from journal.engine.settings import Options, Settings
from journal.engine.worker import serving
from journal.files import Files
from journal.messages import Messages
from journal.model import flow, redaction
from journal.model.annotations import signature
from journal.model.codec import Codec
from journal.model.errors import (
    Closed,
    Duration,
    InvalidInput,
    check_seconds,
    check_seconds_or_none,
)
from journal.model.records import Event, Record, StepRecord, snapshot
from journal.model.report import RecoveryReport
from journal.model.retry import RetryPolicy
from journal.model.step import UNDECLARED
from journal.model.text import check_name
from journal.processes import Processes
from journal.schedules import ScheduleOptions, Schedules
from journal.store.database import Target
from journal.store.opening import open_database
from journal.store.queries import intents, limits
from journal.store.unopened import Unopened

T = TypeVar("T")

_opening = threading.Lock()


class _Decorator(Protocol):
    @overload
    def __call__(
        self, handler: Callable[[Intent, Payload], Coroutine[Any, Any, Result]], /
    ) -> Operation[Payload, Result]: ...
    @overload
    def __call__(
        self, handler: Callable[[Intent, Payload], Result], /
    ) -> Operation[Payload, Result]: ...


class Journal:
    """A durable journal of operations in `target`: a SQLite path, or a SQLAlchemy URL.

    Nothing is read or written until first use. With no `target`, register operations now and call
    `open` later. One object serves any number of threads and event loops, and any number of
    processes may open the same database. With `keep`, workers prune what settled longer ago.
    """

    def __init__(
        self,
        target: Target | EllipsisType = ...,
        domain: str = "default",
        **options: Unpack[Options],
    ) -> None:
        self._engine = engine = Engine(
            Unopened(),
            Settings().changed(check_name(domain, "domain"), options),
            make_intent=functools.partial(Intent, self),
            release_dropped=scheduler.release_dropped,
        )
        self._target: Target | None = None
        self._is_redirected = False
        """A test has chosen its database, whatever the application asks for."""
        self.files = Files(engine)
        self.messages = Messages(engine)
        self.processes = Processes(engine)
        self._schedules = Schedules(engine)
        if target is not ...:
            self.open(target)

    def open(self, target: Target, domain: str | None = None, **options: Unpack[Options]) -> Self:
        """Choose the database of a journal that has none, or that was closed. Returns the journal.

        Options that are left out stay as they were.
        """
        with _opening:
            engine, owner = self._engine, self._engine.owner
            settings = engine.settings.changed(domain, options)
            if self._target is not None and not owner.closing:
                if self._is_redirected:
                    return self
                raise InvalidInput(
                    f"this journal is already open on {engine.database.name}; close it first, or "
                    "make another Journal"
                )
            if owner.closing and (owner.calls or owner.when_idle is None):
                raise Closed("the journal is still closing; open it once its handlers have ended")
            if self._is_redirected and self._target is not None:
                target, settings = self._target, engine.settings
            database = open_database(target, busy_timeout=settings.busy_timeout)
            engine.use(database, settings)
            self._target = database.path or target
            keep = settings.keep
            engine.chores = (
                [functools.partial(_prune, engine, keep.total_seconds())] if keep else []
            )
            return self

    def __repr__(self) -> str:
        return f"Journal({self._engine.database.name!r}, domain={self._engine.domain!r})"

    def operation(
        self,
        kind: str,
        *,
        retry: RetryPolicy | None = None,
        version: int = 1,
        at_most_once: bool = False,
        flush_result: bool = True,
        attempt_timeout: Duration | None = None,
        attended: bool = False,
        redact: Iterable[str] = (),
        priority: int | None = None,
        limit: str | None = None,
    ) -> _Decorator:
        """Decorate `handler(intent, payload)`, plain or async, as the operation named `kind`.

        `attempt_timeout` ends an attempt that hangs. An `attended` operation is started only by a
        `run` of its key, whose caller gets the handler's errors and decides whether to try again.
        `redact` names fields to hide from commands, the console, reports and logs.
        A higher `priority` starts first. Each attempt needs a place under `limit`.
        """
        _check_kind(kind, retry, version)
        seconds = check_seconds_or_none(attempt_timeout, "attempt_timeout")
        if seconds == 0:
            raise InvalidInput("attempt_timeout must be more than 0 seconds")
        if priority is not None:
            flow.check_priority(priority)
        if limit is not None:
            check_name(limit, "limit")
        hidden = redaction.check_fields(redact)
        if at_most_once and not flush_result:
            raise InvalidInput("flush_result=False allows a replay, and at_most_once forbids one")

        def register(handler: Callable[[Intent, Any], Any], /) -> Operation[Any, Any]:
            try:
                signature(handler).bind(None, None)
            except TypeError as error:
                raise InvalidInput(f"a handler takes (intent, payload): {error}") from error
            engine, policy = self._engine, retry or RetryPolicy()
            rules = Kind(kind, handler, policy, version, at_most_once, flush_result)
            rules.max_bytes, rules.attempt_timeout = engine.max_bytes, seconds
            rules.attended, rules.redact = attended, hidden
            rules.priority, rules.limit = priority, limit
            return Operation(engine, engine.register(rules))

        return register

    def schedule(
        self, name: str, op: Operation[Any, Any], **options: Unpack[ScheduleOptions]
    ) -> None:
        """Run `op` with `payload` at each tick of `cron` in `zone`, or `every` so many seconds.

        It is stored, and safe to declare at every start. While a run is open, `overlap` says
        whether ticks "skip", "queue" or "allow". Missed ticks no older than `catch_up` run; by
        default only the latest does.
        """
        self._schedules.put(name, op, **options)

    async def aschedule(
        self, name: str, op: Operation[Any, Any], **options: Unpack[ScheduleOptions]
    ) -> None:
        await in_thread(functools.partial(self.schedule, name, op, **options))

    def unschedule(self, name: str) -> bool:
        """End a schedule, and say whether there was one. Runs already recorded go on."""
        return self._schedules.remove(name)

    async def aunschedule(self, name: str) -> bool:
        return await in_thread(self.unschedule, name)

    def recover(self) -> RecoveryReport:
        """Replay or settle what a crash left open, and run what is due. Never sleeps."""
        return run_sync(recovery.recover(self._engine, BLOCKING))

    async def arecover(self) -> RecoveryReport:
        return await recovery.recover(self._engine, ASYNCIO)

    def work(
        self,
        *,
        concurrency: int = 8,
        limits: Mapping[str, int] | None = None,
        until_idle: bool = False,
        poll: Duration = 0.5,
    ) -> None:
        """Run due intents, and take over from dead owners, until the journal is closed.

        At most `concurrency` run at once, and at most `limits[kind]` of one kind. `until_idle`
        returns once nothing that this worker could run is due, running or waiting for a retry.
        `poll` is the seconds between looks for work that no one announced.
        """
        run_sync(serving.work(self._engine, BLOCKING, concurrency, limits, until_idle, poll))

    async def awork(
        self,
        *,
        concurrency: int = 8,
        limits: Mapping[str, int] | None = None,
        until_idle: bool = False,
        poll: Duration = 0.5,
    ) -> None:
        """`work`, with async handlers on this loop. Cancelling it cancels them."""
        await serving.work(self._engine, ASYNCIO, concurrency, limits, until_idle, poll)

    @overload
    def get(self, id: int, /) -> Record | None: ...
    @overload
    def get(self, kind: str, key: str) -> Record | None: ...
    def get(self, kind: Any, key: str | None = None) -> Record | None:
        """The intent with this id, or with this kind and key. None if there is none."""
        engine = self._engine
        if key is not None:
            names = check_name(kind, "kind"), check_name(key, "key")
            row = engine.read(lambda tx: intents.find(tx, engine.domain, *names))
        elif isinstance(kind, str):
            raise InvalidInput("get takes an id, which is an int, or a kind and a key")
        else:
            row = engine.read(functools.partial(intents.peek, intent_id=moves.check_id(kind)))
        return snapshot(row) if row and row.domain == engine.domain else None

    @overload
    async def aget(self, id: int, /) -> Record | None: ...
    @overload
    async def aget(self, kind: str, key: str) -> Record | None: ...
    async def aget(self, kind: Any, key: Any = None) -> Record | None:
        return await in_thread(self.get, kind, key)

    def submit(
        self,
        kind: str,
        payload: Any,
        *,
        version: int = 1,
        retry: RetryPolicy | None = None,
        at_most_once: bool = False,
        **options: Unpack[SubmitOptions],
    ) -> Record:
        """`operation.submit` by name. If no handler is registered here, give the payload's
        `version`. The handler's own rules apply, unless `retry` or `at_most_once` add to them."""
        operation, value = self._by_name(kind, payload, version, retry, at_most_once)
        return operation.submit(value, **options)

    async def asubmit(
        self,
        kind: str,
        payload: Any,
        *,
        version: int = 1,
        retry: RetryPolicy | None = None,
        at_most_once: bool = False,
        **options: Unpack[SubmitOptions],
    ) -> Record:
        operation, value = self._by_name(kind, payload, version, retry, at_most_once)
        return await operation.asubmit(value, **options)

    def _by_name(
        self, name: str, payload: Any, version: int, retry: RetryPolicy | None, at_most_once: bool
    ) -> tuple[Operation[Any, Any], Any]:
        engine = self._engine
        _check_kind(name, retry, version)
        if (kind := engine.kinds.get(name)) is None:
            kind = stand_in(name, version, (retry or RetryPolicy()).attempts, at_most_once)
            kind.max_bytes, kind.default_retry = engine.max_bytes, retry is None
            _, payload = Codec.by_example(payload, engine.max_bytes).encode(payload, "the payload")
        return Operation(engine, kind), payload

    @overload
    def result(self, id: int, *, timeout: Duration | None = None, returns: type[T]) -> T: ...
    @overload
    def result(self, id: int, *, timeout: Duration | None = None, returns: Any = ...) -> Any: ...
    def result(self, id: int, *, timeout: Duration | None = None, returns: Any = UNDECLARED) -> Any:
        """Wait until an intent has ended, then return or raise as `run` does. Runs nothing.

        `returns` is the result's type, which is otherwise what its handler declares.
        """
        return run_sync(reads.result(self._engine, BLOCKING, id, timeout, returns))

    @overload
    async def aresult(self, id: int, *, timeout: Duration | None = None, returns: type[T]) -> T: ...
    @overload
    async def aresult(
        self, id: int, *, timeout: Duration | None = None, returns: Any = ...
    ) -> Any: ...
    async def aresult(
        self, id: int, *, timeout: Duration | None = None, returns: Any = UNDECLARED
    ) -> Any:
        return await reads.result(self._engine, ASYNCIO, id, timeout, returns)

    def steps(self, id: int) -> list[StepRecord]:
        """An intent's recorded steps, in the order in which they began."""
        engine = self._engine
        moves.check_id(id)
        return engine.read(lambda tx: reads.recorded_steps(engine, tx, id))

    async def asteps(self, id: int) -> list[StepRecord]:
        return await in_thread(self.steps, id)

    @overload
    def follow(self, id: int, after: int = 0, *, heartbeat: None = None) -> Iterator[Event]: ...
    @overload
    def follow(self, id: int, after: int = 0, *, heartbeat: Duration) -> Iterator[Event | None]: ...
    def follow(
        self, id: int, after: int = 0, *, heartbeat: Duration | None = None
    ) -> Iterator[Event | None]:
        """What an intent emits, from the cursor `after` on, until it has settled.

        With `heartbeat`, it yields None whenever nothing has come for that long.
        """
        reader = reads.Reader(self._engine, BLOCKING, id, after, heartbeat)
        self._engine.read(lambda tx: moves.row_of(self._engine, tx, id))  # Refused at once.
        return itertools.chain.from_iterable(iter(lambda: run_sync(reader.read()), []))

    @overload
    def afollow(
        self, id: int, after: int = 0, *, heartbeat: None = None
    ) -> AsyncGenerator[Event, None]: ...
    @overload
    def afollow(
        self, id: int, after: int = 0, *, heartbeat: Duration
    ) -> AsyncGenerator[Event | None, None]: ...
    async def afollow(
        self, id: int, after: int = 0, *, heartbeat: Duration | None = None
    ) -> AsyncGenerator[Event | None, None]:
        reader = reads.Reader(self._engine, ASYNCIO, id, after, heartbeat)
        while found := await reader.read():
            for event in found:
                yield event

    def fork(self, id: int, *, from_step: str | None = None, key: str | None = None) -> Record:
        """Submit a copy of an intent that keeps its steps before `from_step`, if given."""
        engine = self._engine
        moves.check_id(id)
        forking.check_arguments(from_step, key)
        return snapshot(
            engine.write(lambda tx: forking.fork(engine, tx, id, from_step, key), "a fork")
        )

    async def afork(
        self, id: int, *, from_step: str | None = None, key: str | None = None
    ) -> Record:
        return await in_thread(self.fork, id, from_step=from_step, key=key)

    def cancel(
        self, id: int, *, children: bool = False, interrupt: bool = False, undo: bool = True
    ) -> Record:
        """Cancel an intent, and the children that it waits for; with `children`, all below it.

        A running one starts no new durable call: see the state that is returned. With `interrupt`,
        an async handler is also cancelled where it waits. One that has started runs its undo,
        unless `undo` is off.
        """
        engine = self._engine
        moves.check_id(id)
        work = functools.partial(moves.cancel, children=children, interrupt=interrupt, undo=undo)
        return snapshot(engine.write(lambda tx: work(engine, tx, id), "a cancellation"))

    async def acancel(
        self, id: int, *, children: bool = False, interrupt: bool = False, undo: bool = True
    ) -> Record:
        return await in_thread(self.cancel, id, children=children, interrupt=interrupt, undo=undo)

    def limit(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: Duration = 1.0,
        per_group: int | None = None,
    ) -> None:
        """Create or change a limit that all processes share. Safe to call at every start.

        It allows `concurrency` at once, `per_group` at once for one group, and `rate` starts in
        any `per` seconds. A bound that is left out does not apply.
        """
        engine, limit = (
            self._engine,
            flow.check_limit(
                flow.Limit(name, concurrency, rate, check_seconds(per, "per"), per_group)
            ),
        )
        engine.write(lambda tx: limits.define(tx, engine.domain, limit), f"the limit {name!r}")

    async def alimit(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: Duration = 1.0,
        per_group: int | None = None,
    ) -> None:
        await in_thread(
            self.limit, name, concurrency=concurrency, rate=rate, per=per, per_group=per_group
        )

    def pause(self, kind: str | Operation[Any, Any], *, why: str = "") -> None:
        """Start nothing of a kind, in any process, until `resume`. What is running ends."""
        pausing.pause(self._engine, _name(kind), str(why))

    async def apause(self, kind: str | Operation[Any, Any], *, why: str = "") -> None:
        await in_thread(self.pause, kind, why=why)

    def resume(self, kind: str | Operation[Any, Any]) -> None:
        pausing.resume(self._engine, _name(kind))

    async def aresume(self, kind: str | Operation[Any, Any]) -> None:
        await in_thread(self.resume, kind)

    def close(self, timeout: Duration | None = 30.0) -> RecoveryReport:
        """Refuse new work, wait up to `timeout` for running work, and report what is left."""
        return closing.close(self._engine, check_seconds_or_none(timeout, "timeout"))

    async def aclose(self, timeout: Duration | None = 30.0) -> RecoveryReport:
        return await in_thread(self.close, timeout)

    def __enter__(self) -> Self:
        """Set up or upgrade the database. A journal that was closed is opened again."""
        if self._engine.owner.closing and self._target is not None:
            self.open(self._target)
        with self._engine.admit():
            self._engine.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await in_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _prune(engine: Engine, keep_s: float) -> bool:
    with system.no_fork:  # The operators' tools are slow to load, and only a worker needs this one.
        from journal.admin.pruning import prune_expired

    return prune_expired(engine, keep_s)


def _name(kind: str | Operation[Any, Any]) -> str:
    return kind.kind if isinstance(kind, Operation) else kind


def _check_kind(kind: str, retry: RetryPolicy | None, version: int) -> None:
    if check_name(kind, "kind").startswith(BUILT_IN_PREFIXES):
        raise InvalidInput(f"kinds that start like {kind!r} are the journal's own; rename it")
    if not isinstance(retry, RetryPolicy | None):
        raise InvalidInput(f"retry must be a RetryPolicy, not {retry!r}")
    if type(version) is not int or not 1 <= version < 2**31:
        raise InvalidInput(f"version must be a whole number from 1, not {version!r}")
