"""`Journal`: puts the parts together."""

import functools
import itertools
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator, Mapping
from types import EllipsisType
from typing import Any, Protocol, Self, TypeVar, Unpack, overload

from journal import system
from journal.engine import (
    budgets,
    closing,
    failure_hooks,
    forking,
    moves,
    pausing,
    questions,
    reads,
    recovery,
    scheduler,
    state,
)
from journal.engine.core import Engine
from journal.engine.intent import Intent
from journal.engine.kind import BUILT_IN_PREFIXES, Kind, stand_in
from journal.engine.operation import Operation, Payload, Result, SubmitOptions
from journal.engine.progress.reading import record_of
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
    check_seconds_or_none,
)
from journal.model.questions import Question
from journal.model.records import Event, Record, Row, StepRecord, snapshot
from journal.model.report import RecoveryReport
from journal.model.retry import RetryPolicy
from journal.model.step import UNDECLARED
from journal.model.text import check_name
from journal.model.usage import Budget
from journal.processes import Processes
from journal.schedules import ScheduleOptions, Schedules
from journal.store.database import Target, Tx
from journal.store.opening import open_database
from journal.store.queries import failure_hooks as stored_hooks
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
    """A database of durable operations (workflows), and the handlers that run them.

    Nothing is read or written until first use. One object serves any number of threads and event
    loops, and any number of processes may open the same database.

    Any call may raise `InvalidInput` for a bad argument, `StorageError` if the database fails, and
    `Closed` after `close`. Each call lists only what it raises besides.

    Args:
        target: A SQLite path, or the address of a PostgreSQL database. Leave it out to register
            operations now and call `open` later.
        domain: A namespace. Domains share a database and never see each other's intents.
        **options: Any of those below.

    Keyword Args:
        migrate: Whether opening a journal of an older format upgrades it. True by default.
        max_payload: The most bytes in a payload, a result or a step's result. 16 MiB by default.
        busy_timeout: How long to wait for a lock that someone else holds. 30 seconds by default.
        lease: On PostgreSQL, how long another machine may be silent before its work is taken over.
            30 seconds by default.
        machine: On PostgreSQL, this machine's name. The host name by default.
        keep: Workers delete intents that settled longer ago than this. By default they keep all.
        encryption_keys: Keys of 32 bytes. Stored values are encrypted with the first, and read with
            any. By default nothing is encrypted.

    Attributes:
        files: Writes several files as one.
        messages: Sends and delivers durable messages.
        processes: Starts child processes that recovery can find.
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
            record_failure_hooks=failure_hooks.record,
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
        """Choose the database of a journal that has none, or that was closed.

        Args:
            target: A SQLite path, or the address of a PostgreSQL database.
            domain: The namespace to use, if not the one that it has.
            **options: Those of `Journal`. Any that are left out stay as they were.

        Returns:
            This journal, so that `with journal.open(...):` closes it again.

        Raises:
            InvalidInput: It is already open.
            Closed: It is still closing.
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
            database = open_database(
                target, busy_timeout=settings.busy_timeout, keys=settings.encryption_keys
            )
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
        """Register `handler(intent, payload)`, plain or async, as an operation (a workflow).

        Args:
            kind: The name under which its calls are stored. Keep it while any is open.
            retry: How an error or a crash is retried. The default is `RetryPolicy()`.
            version: The version of the payload's shape. See `Operation.upgrade`.
            at_most_once: Never start the handler a second time, unless a probe says that its effect
                did not happen. An interrupted intent becomes `uncertain` instead.
            flush_result: If false, a success is committed but not flushed. That is faster, and a
                power cut may run the handler again.
            attempt_timeout: End an attempt that runs for longer, and count that as an error.
            attended: Start it only from a `run` of its key, whose caller gets the handler's errors
                and decides whether to try again.
            redact: Names of fields to hide from commands, the console, reports and logs.
            priority: The default for its intents. A higher one starts first.
            limit: The name of a shared limit, under which each attempt needs a permit.

        Returns:
            A decorator that turns the handler into an `Operation`.

        Raises:
            InvalidInput: The options contradict each other, or the handler does not take two
                arguments.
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

    @overload
    def on_failure(self, handler: Callable[[Intent, Record], Any], /) -> Operation[Record, Any]: ...
    @overload
    def on_failure(
        self,
        /,
        *,
        kind: str = ...,
        retry: RetryPolicy | None = None,
        attempt_timeout: Duration | None = None,
        limit: str | None = None,
    ) -> Callable[[Callable[[Intent, Record], Any]], Operation[Record, Any]]: ...
    def on_failure(
        self,
        handler: Any = UNDECLARED,
        /,
        *,
        kind: str = failure_hooks.DEFAULT_KIND,
        retry: RetryPolicy | None = None,
        attempt_timeout: Duration | None = None,
        limit: str | None = None,
    ) -> Any:
        """Decorate `handler(intent, record)` as an operation that is recorded for each failure.

        It is recorded in the transaction that makes another intent `failed` or `uncertain`, by
        any process, and a worker or `recover` runs it. `record` is that intent as it then was,
        without what is redacted. Neither a hook nor its descendants trigger one.

        Args:
            handler: A plain or async function.
            kind: The operation's name. Each further hook needs one of its own.
            retry: As for `operation`.
            attempt_timeout: As for `operation`.
            limit: As for `operation`.

        Returns:
            The operation, or with no handler, a decorator that makes it.
        """
        register = self.operation(kind, retry=retry, attempt_timeout=attempt_timeout, limit=limit)

        def register_hook(handler: Any) -> Operation[Record, Any]:
            return failure_hooks.adopt(self._engine, register(handler).kind)

        return register_hook if handler is UNDECLARED else register_hook(handler)

    def remove_failure_hook(self, kind: str = failure_hooks.DEFAULT_KIND) -> bool:
        """Stop recording a hook that has been taken out of the code. Those recorded stay.

        Args:
            kind: The hook's name.

        Returns:
            Whether the journal had it.
        """
        engine, name = self._engine, check_name(kind, "kind")
        return engine.write(lambda tx: stored_hooks.remove(tx, engine.domain, name), "a hook's end")

    async def aremove_failure_hook(self, kind: str = failure_hooks.DEFAULT_KIND) -> bool:
        """`remove_failure_hook`, for asyncio."""
        return await in_thread(self.remove_failure_hook, kind)

    def schedule(
        self, name: str, op: Operation[Any, Any], **options: Unpack[ScheduleOptions]
    ) -> None:
        """Run an operation by the clock. The schedule is stored; call this at every start.

        Args:
            name: Identifies the schedule. A second call with the same name updates it.
            op: The operation to run.
            **options: Either `cron` or `every`, and any of the others below.

        Keyword Args:
            cron: A line of five fields, or a name such as "@daily".
            every: The time between ticks.
            payload: What each run is given. None by default.
            zone: The time zone of `cron`. UTC by default.
            overlap: What a tick does while the last run is open: "skip" (the default), "queue" or
                "allow".
            catch_up: After downtime, run the missed ticks that are no older than this. By default
                only the latest runs.

        Raises:
            InvalidInput: The line, the zone or the payload is wrong. Nothing was changed.
        """
        self._schedules.put(name, op, **options)

    async def aschedule(
        self, name: str, op: Operation[Any, Any], **options: Unpack[ScheduleOptions]
    ) -> None:
        """`schedule` for asyncio."""
        await in_thread(functools.partial(self.schedule, name, op, **options))

    def unschedule(self, name: str) -> bool:
        """End a schedule. Runs that are already recorded go on.

        Args:
            name: The name that it was given in `schedule`.

        Returns:
            Whether there was such a schedule.
        """
        return self._schedules.remove(name)

    async def aunschedule(self, name: str) -> bool:
        """`unschedule` for asyncio."""
        return await in_thread(self.unschedule, name)

    def recover(self) -> RecoveryReport:
        """Resume what a crash left open, and run what is due, in one pass. Call it at start-up.

        It does not wait for a retry or a timer that is not yet due, as `work` does. A handler's
        error is reported, not raised.

        Returns:
            What it finished, what still waits, and what needs a person.
        """
        return run_sync(recovery.recover(self._engine, BLOCKING))

    async def arecover(self) -> RecoveryReport:
        """`recover` for asyncio. Async handlers run on this loop."""
        return await recovery.recover(self._engine, ASYNCIO)

    def work(
        self,
        *,
        concurrency: int = 8,
        limits: Mapping[str, int] | None = None,
        until_idle: bool = False,
        poll: Duration = 0.5,
    ) -> None:
        """Be a worker: run due intents, and take over from dead processes, until `close`.

        Args:
            concurrency: How many intents run at once.
            limits: The most that run at once in this worker, by kind. 0 leaves a kind to others.
            until_idle: Return once nothing that this worker could run is due, running or waiting
                for a retry.
            poll: The time between checks for work that no notification announced.

        Raises:
            StorageError: Only with `until_idle`. Otherwise it is logged, and the worker goes on.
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
        """Look up an intent, as `get(id)` or as `get(kind, key)`.

        Args:
            kind: The operation's name; or, with no `key`, the intent's id.
            key: The key that it was recorded with.

        Returns:
            A snapshot of the intent, or None if there is none.

        Raises:
            InvalidInput: A kind was given with no key.
        """
        engine = self._engine
        find: Callable[[Tx], Row | None]
        if key is not None:
            names = check_name(kind, "kind"), check_name(key, "key")
            find = lambda tx: intents.find(tx, engine.domain, *names)  # noqa: E731
        elif isinstance(kind, str):
            raise InvalidInput("get takes an id, which is an int, or a kind and a key")
        else:
            find = functools.partial(intents.peek, intent_id=moves.check_id(kind))

        def look(tx: Tx) -> Record | None:
            row = find(tx)
            return record_of(tx, row) if row and row.domain == engine.domain else None

        return engine.read(look)

    @overload
    async def aget(self, id: int, /) -> Record | None: ...
    @overload
    async def aget(self, kind: str, key: str) -> Record | None: ...
    async def aget(self, kind: Any, key: Any = None) -> Record | None:
        """`get` for asyncio."""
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
        """Enqueue an operation by name, from a process that need not have its handler.

        Args:
            kind: The operation's name.
            payload: What its handler is given.
            version: The payload's version, if no handler is registered here.
            retry: If no handler is registered here, a policy whose number of attempts is used
                instead of the handler's.
            at_most_once: If no handler is registered here, never start it twice, even if its
                handler would allow that.
            **options: Those of `Operation.submit`.

        Returns:
            The new intent, or the one that already has this key.

        Raises:
            KeyConflict: The key was recorded with another payload.
        """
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
        """`submit` for asyncio."""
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
        """Wait until an intent has ended, and return its result. Someone else must run it.

        Inside a handler, use `Intent.result`, which holds no thread while it waits.

        Args:
            id: The intent's id.
            timeout: How long to wait. By default, for ever.
            returns: The result's type, which is otherwise what its handler declares.

        Returns:
            What its handler returned.

        Raises:
            Unsettled: The timeout passed, or the journal is closing. The intent goes on.
            Failed: It did not succeed. `Rejected`, `Cancelled` and `Uncertain` are raised likewise,
                as by `Operation.run`.
            InvalidInput: There is no such intent.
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
        """`result` for asyncio."""
        return await reads.result(self._engine, ASYNCIO, id, timeout, returns)

    def steps(self, id: int) -> list[StepRecord]:
        """List an intent's recorded steps, and then those in flight for half a second or more.

        Args:
            id: The intent's id.

        Returns:
            The steps, in the order in which they began.

        Raises:
            InvalidInput: There is no such intent.
        """
        engine = self._engine
        moves.check_id(id)
        return engine.read(lambda tx: reads.recorded_steps(engine, tx, id))

    async def asteps(self, id: int) -> list[StepRecord]:
        """`steps` for asyncio."""
        return await in_thread(self.steps, id)

    @overload
    def follow(self, id: int, after: int = 0, *, heartbeat: None = None) -> Iterator[Event]: ...
    @overload
    def follow(self, id: int, after: int = 0, *, heartbeat: Duration) -> Iterator[Event | None]: ...
    def follow(
        self, id: int, after: int = 0, *, heartbeat: Duration | None = None
    ) -> Iterator[Event | None]:
        """Read what an intent emits, from any process, until it has settled.

        Args:
            id: The intent's id.
            after: The `cursor` of the last event that you have seen. 0 starts from the first.
            heartbeat: Also yield None whenever nothing has come for this long.

        Returns:
            An iterator that waits for each event.

        Raises:
            InvalidInput: There is no such intent.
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
        """`follow` for asyncio, as an async generator."""
        reader = reads.Reader(self._engine, ASYNCIO, id, after, heartbeat)
        while found := await reader.read():
            for event in found:
                yield event

    def usage(self, id: int) -> dict[str, float]:
        """What an intent and its descendants have reported with `intent.spend`.

        Args:
            id: The intent's id.

        Returns:
            The totals by unit, each an `int` if it is whole. Empty if nothing was spent.

        Raises:
            InvalidInput: There is no such intent.
        """
        return budgets.usage_of(self._engine, id)

    async def ausage(self, id: int) -> dict[str, float]:
        """`usage` for async code."""
        return await in_thread(self.usage, id)

    def set_budget(self, id: int, budget: Budget | None) -> None:
        """Give an intent a budget, or replace the one that it has. What waits for it goes on.

        Args:
            id: The intent's id.
            budget: The most that it and its descendants may spend in all, as in
                `{"tokens": 1000}`. None removes the budget.

        Raises:
            InvalidInput: There is no such intent, or the budget has no unit or a bad amount.
        """
        budgets.set_budget(self._engine, id, budget)

    async def aset_budget(self, id: int, budget: Budget | None) -> None:
        """`set_budget` for async code."""
        await in_thread(self.set_budget, id, budget)

    def state(self, subject: str) -> dict[str, Any]:
        """What intents that are done have left in `intent.state`.

        Args:
            subject: The subject that they ran on.

        Returns:
            The values by name, as plain JSON. Empty if there are none.
        """
        return state.values(self._engine, subject)

    async def astate(self, subject: str) -> dict[str, Any]:
        """`state` for async code."""
        return await in_thread(self.state, subject)

    def questions(self, id: int | None = None) -> list[Question]:
        """The questions from `intent.ask` that can be answered now.

        Args:
            id: Only this intent's own.

        Returns:
            The questions with their tokens, oldest first.
        """
        return questions.listing(self._engine, None if id is None else moves.check_id(id))

    async def aquestions(self, id: int | None = None) -> list[Question]:
        """`questions` for async code."""
        return await in_thread(self.questions, id)

    def answer(self, token: str, value: Any) -> None:
        """Answer a question, from any process. The first valid answer wins.

        Args:
            token: What `notify` was given, or `Question.token`.
            value: The answer, as the declared type or as its plain JSON.

        Raises:
            QuestionClosed: It is answered, timed out or cancelled; `reason` says which.
            InvalidInput: There is no such token, or the value does not fit the question's schema.
                The question stays open.
        """
        questions.answer(self._engine, token, value)

    async def aanswer(self, token: str, value: Any) -> None:
        """`answer` for async code."""
        await in_thread(self.answer, token, value)

    def fork(self, id: int, *, from_step: str | None = None, key: str | None = None) -> Record:
        """Submit a copy of an intent, to redo it from one of its steps. The original stays.

        Args:
            id: The original's id.
            from_step: The first step to run again. The results of earlier ones are kept. By
                default, all run again.
            key: A key for the copy, so that repeating this call returns the same one.

        Returns:
            The new intent. A worker or `recover` runs it.

        Raises:
            InvalidInput: There is no such intent or step, or the copy would repeat an effect or
                rely on one that may be undone.
        """
        engine = self._engine
        moves.check_id(id)
        forking.check_arguments(from_step, key)
        return snapshot(
            engine.write(lambda tx: forking.fork(engine, tx, id, from_step, key), "a fork")
        )

    async def afork(
        self, id: int, *, from_step: str | None = None, key: str | None = None
    ) -> Record:
        """`fork` for asyncio."""
        return await in_thread(self.fork, id, from_step=from_step, key=key)

    def cancel(
        self, id: int, *, children: bool = False, interrupt: bool = False, undo: bool = True
    ) -> Record:
        """Cancel an intent, and the children that it waits for.

        Args:
            id: The intent's id.
            children: Also cancel what it submitted and does not wait for, at any depth.
            interrupt: Also cancel a running async handler where it waits. Otherwise it stops at its
                next durable call.
            undo: Whether an intent that has started runs its undo. If not, it can be retried.

        Returns:
            The intent as it is now. It stays open until its handler has stopped and its undo has
            run. One that had already settled is unchanged.

        Raises:
            InvalidInput: There is no such intent, it is `uncertain`, or it cannot be stopped
                half-way.
        """
        engine = self._engine
        moves.check_id(id)
        work = functools.partial(moves.cancel, children=children, interrupt=interrupt, undo=undo)
        return engine.write(lambda tx: record_of(tx, work(engine, tx, id)), "a cancellation")

    async def acancel(
        self, id: int, *, children: bool = False, interrupt: bool = False, undo: bool = True
    ) -> Record:
        """`cancel` for asyncio."""
        return await in_thread(self.cancel, id, children=children, interrupt=interrupt, undo=undo)

    def limit(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: Duration = 1.0,
        per_group: int | None = None,
        rate_per_group: int | None = None,
    ) -> None:
        """Create or change a limit that all processes share. Safe to call at every start.

        A limit counts units. An operation takes one, and so does a step unless it asks for more.
        A bound that is left out does not apply.

        Args:
            name: What steps and operations give as their `limit`.
            concurrency: How many units may be in use at once.
            rate: How many may start in any period of `per`.
            per: The length of that period.
            per_group: Like `concurrency`, for each `group`, such as a tenant.
            rate_per_group: Like `rate`, for each `group`.
        """
        shares = {"per_group": per_group, "rate_per_group": rate_per_group}
        limit = flow.check_limit(name, per, concurrency=concurrency, rate=rate, **shares)
        engine = self._engine
        engine.write(lambda tx: limits.define(tx, engine.domain, limit), f"the limit {name!r}")

    async def alimit(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: Duration = 1.0,
        per_group: int | None = None,
        rate_per_group: int | None = None,
    ) -> None:
        """`limit` for asyncio."""
        shares = {"per_group": per_group, "rate_per_group": rate_per_group}
        await in_thread(self.limit, name, concurrency=concurrency, rate=rate, per=per, **shares)

    def pause(self, kind: str | Operation[Any, Any], *, why: str = "") -> None:
        """Start nothing of one kind, in any process, until `resume`. Running work goes on.

        Args:
            kind: The operation, or its name.
            why: A reason, which is shown wherever the pause is.
        """
        pausing.pause(self._engine, _name(kind), str(why))

    async def apause(self, kind: str | Operation[Any, Any], *, why: str = "") -> None:
        """`pause` for asyncio."""
        await in_thread(self.pause, kind, why=why)

    def resume(self, kind: str | Operation[Any, Any]) -> None:
        """End a pause. It does nothing if there is none.

        Args:
            kind: The operation, or its name.
        """
        pausing.resume(self._engine, _name(kind))

    async def aresume(self, kind: str | Operation[Any, Any]) -> None:
        """`resume` for asyncio."""
        await in_thread(self.resume, kind)

    def close(self, timeout: Duration | None = 30.0) -> RecoveryReport:
        """Refuse new work, wait for running work, and release the database.

        Args:
            timeout: How long to wait for running work. None waits for ever.

        Returns:
            A report that lists, under `waiting`, what was still running. That can be recovered.
        """
        return closing.close(self._engine, check_seconds_or_none(timeout, "timeout"))

    async def aclose(self, timeout: Duration | None = 30.0) -> RecoveryReport:
        """`close` for asyncio."""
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
