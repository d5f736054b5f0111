"""A user's operation: a handler registered under a kind, and the calls that record it."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypedDict, TypeVar

from journal.engine import caller, lifecycle
from journal.engine.core import Engine
from journal.engine.eligibility import Decided
from journal.engine.handler import children
from journal.engine.kind import Kind
from journal.engine.progress.reading import record_of
from journal.engine.request import Deadline, Request, prepare
from journal.engine.runners import ASYNCIO, BLOCKING, Runner, run_sync
from journal.model.errors import Duration, InvalidInput, check_seconds
from journal.model.records import Record, Row, snapshot
from journal.model.text import check_name
from journal.model.usage import Budget
from journal.store import callers_transaction
from journal.store.database import Batch, Tx

Payload = TypeVar("Payload")
Result = TypeVar("Result")
F = TypeVar("F", bound=Callable[..., Any])


class SubmitOptions(TypedDict, total=False):
    key: str | None
    subject: str | None
    delay: Duration
    deadline: Deadline | None
    priority: int | None
    group: str | None
    budget: Budget | None
    debounce: str | None
    max_delay: Duration | None
    connection: object | None


class Operation(Generic[Payload, Result]):
    """A registered workflow: what `@journal.operation` turns a handler into.

    Start it with `run` or `submit`. Called from another handler, either makes a child.
    """

    def __init__(self, engine: Engine, kind: Kind) -> None:
        self._engine, self._kind = engine, kind
        functools.update_wrapper(self, kind.handler, updated=())  # type: ignore[arg-type]

    @property
    def kind(self) -> str:
        """The name under which it was registered."""
        return self._kind.name

    def probe(self, function: F) -> F:
        """Register a function that finds out whether an interrupted effect happened.

        It is asked after a crash or an error, before the handler runs again or is given up.

        Args:
            function: Called as `function(intent, payload)`. It returns `Happened(result)` or False,
                raises if it cannot tell, and must change nothing.

        Returns:
            The function, so this works as a decorator.
        """
        self._kind.probe = function
        return function

    def undo(self, function: F) -> F:
        """Register a compensation, run if a started intent is rejected, fails or is cancelled.

        Args:
            function: Called as `function(intent, payload)`. It is durable, and may use steps.

        Returns:
            The function, so this works as a decorator.
        """
        self._kind.undo = function
        return function

    def upgrade(self, function: F) -> F:
        """Register a function that converts payloads which were stored under an older `version`.

        Args:
            function: Called as `function(payload, version)`, with plain JSON values. It returns the
                payload in today's shape.

        Returns:
            The function, so this works as a decorator.
        """
        self._kind.upgrade = function
        return function

    def run(
        self,
        payload: Payload,
        *,
        key: str | None = None,
        subject: str | None = None,
        deadline: Deadline | None = None,
        timeout: Duration | None = None,
        priority: int | None = None,
        group: str | None = None,
        budget: Budget | None = None,
    ) -> Result:
        """Record an intent, run it in this thread, with its retries, and wait for its result.

        Args:
            payload: What the handler is given.
            key: An idempotency key. A known one starts nothing new: the call resumes that intent,
                or returns its stored outcome.
            subject: Intents that share a subject run one at a time, in order.
            deadline: A length of time or an aware datetime, after which no attempt starts.
            timeout: How long this caller waits for a retry or for others. It stops no handler.
            priority: A higher one starts first. Children inherit it.
            group: Groups, such as tenants, take turns. Children inherit it.
            budget: The most that it and its descendants may spend, as in `{"tokens": 1000}`. Then
                no new step starts until `Journal.set_budget` raises it. A known key keeps its own.

        Returns:
            What the handler returned.

        Raises:
            Rejected: The handler raised it.
            Failed: The attempts or the deadline ran out.
            Cancelled: The intent was cancelled.
            Uncertain: An effect that must not repeat may have happened.
            Unsettled: The wait ended, and the intent is still open.
            KeyConflict: The key was recorded with another payload.
        """
        request = prepare(
            self._engine,
            self._kind,
            payload,
            key=key,
            subject=subject,
            deadline=deadline,
            priority=priority,
            group=group,
            budget=budget,
            timeout=timeout,
        )
        run = caller.run if request.scope is None else children.run
        result: Result = run_sync(run(request, BLOCKING, request.timeout))
        return result

    async def arun(
        self,
        payload: Payload,
        *,
        key: str | None = None,
        subject: str | None = None,
        deadline: Deadline | None = None,
        timeout: Duration | None = None,
        priority: int | None = None,
        group: str | None = None,
        budget: Budget | None = None,
    ) -> Result:
        """`run` for asyncio. A plain handler runs in a thread."""
        request = prepare(
            self._engine,
            self._kind,
            payload,
            key=key,
            subject=subject,
            deadline=deadline,
            priority=priority,
            group=group,
            budget=budget,
            timeout=timeout,
        )
        run = caller.run if request.scope is None else children.run
        result: Result = await run(request, ASYNCIO, request.timeout)
        return result

    def submit(
        self,
        payload: Payload,
        *,
        key: str | None = None,
        subject: str | None = None,
        delay: Duration = 0.0,
        deadline: Deadline | None = None,
        priority: int | None = None,
        group: str | None = None,
        budget: Budget | None = None,
        debounce: str | None = None,
        max_delay: Duration | None = None,
        connection: object | None = None,
    ) -> Record:
        """Enqueue: record an intent, and leave it for a worker or `recover` to run.

        Args:
            payload: What the handler is given.
            key: An idempotency key. A known one records nothing new.
            subject: Intents that share a subject run one at a time, in order.
            delay: How long from now it falls due.
            deadline: A length of time or an aware datetime, after which no attempt starts.
            priority: A higher one starts first. Children inherit it.
            group: Groups, such as tenants, take turns. Children inherit it.
            budget: The most that it and its descendants may spend, as in `{"tokens": 1000}`. Then
                no new step starts until `Journal.set_budget` raises it. A known key keeps its own.
            debounce: A name. The intent replaces one of that name that has not started.
            max_delay: With `debounce`, the longest that the first submit may be put off.
            connection: Your own connection or session to the journal's database. The intent then
                commits or rolls back with your transaction.

        Returns:
            The new intent, or the one that already has this key.

        Raises:
            KeyConflict: The key was recorded with another payload.
        """
        request = prepare(
            self._engine,
            self._kind,
            payload,
            key=key,
            subject=subject,
            delay=delay,
            deadline=deadline,
            priority=priority,
            group=group,
            budget=budget,
        )
        _debounce(request, debounce, max_delay)
        return run_sync(self._submit(BLOCKING, request, connection))

    async def asubmit(
        self,
        payload: Payload,
        *,
        key: str | None = None,
        subject: str | None = None,
        delay: Duration = 0.0,
        deadline: Deadline | None = None,
        priority: int | None = None,
        group: str | None = None,
        budget: Budget | None = None,
        debounce: str | None = None,
        max_delay: Duration | None = None,
        connection: object | None = None,
    ) -> Record:
        """`submit` for asyncio."""
        request = prepare(
            self._engine,
            self._kind,
            payload,
            key=key,
            subject=subject,
            delay=delay,
            deadline=deadline,
            priority=priority,
            group=group,
            budget=budget,
        )
        _debounce(request, debounce, max_delay)
        return await self._submit(ASYNCIO, request, connection)

    def run_many(
        self, payloads: Iterable[Payload], *, keys: Iterable[str] | None = None
    ) -> list[Result]:
        """Run a batch, one after another. That is faster than `run`, as they share disk flushes.

        A crash may repeat effects that had finished since the last shared flush.

        Args:
            payloads: One for each intent. All are recorded, or none.
            keys: An idempotency key for each payload.

        Returns:
            The results, in the order of the payloads.

        Raises:
            Failed: Or another error of `run`. The first in order is raised, once all have ended.
        """
        return run_sync(_run_many(self._requests(payloads, keys), BLOCKING))

    async def arun_many(
        self, payloads: Iterable[Payload], *, keys: Iterable[str] | None = None
    ) -> list[Result]:
        """`run_many` for asyncio."""
        return await _run_many(self._requests(payloads, keys), ASYNCIO)

    def _requests(self, payloads: Iterable[Payload], keys: Iterable[str] | None) -> list[Request]:
        values = list(payloads)
        names = [None] * len(values) if keys is None else list(keys)
        if len(names) != len(values):
            raise InvalidInput(f"{len(values)} payloads need as many keys, not {len(names)}")
        engine, kind = self._engine, self._kind
        return [
            prepare(engine, kind, each, key=key) for each, key in zip(values, names, strict=True)
        ]

    async def _submit(self, runner: Runner, request: Request, connection: object | None) -> Record:
        if connection is None:
            if not (
                row := await submit(request, runner)
            ).fence:  # It has not run, so has no status.
                return snapshot(row)
            return await runner.read(self._engine.database, lambda tx: record_of(tx, row))
        engine, work = self._engine, functools.partial(_insert_one, request)
        record = work if request.scope is None else children.in_callers_transaction(request, work)

        def insert(tx: Tx) -> Record:
            return record_of(tx, record(tx))

        with engine.admit():
            if runner.is_async:
                return await callers_transaction.awithin(engine.database, connection, insert)
            return callers_transaction.within(engine.database, connection, insert)


async def submit(
    request: Request,
    runner: Runner,
    record: Callable[[Tx], Row] | None = None,
    what: str | None = None,
) -> Row:
    """Only record. `record` stands in for the plain insert."""
    engine, what = request.engine, what or request.kind.intent_words
    with engine.admit():
        if request.scope is not None:
            record = record or functools.partial(_insert_one, request)
            return await children.submit(request, runner, record, what)
        if not engine.owner.id:
            await runner.offload(engine.start)
        if record is not None or request.debounce:  # These must see each other's rows.
            record = record or functools.partial(_insert_one, request)
            return await runner.write(engine.database, record, what)
        [decided] = await runner.write(engine.database, Batch(lifecycle.insert, (request,)), what)
        return decided.row


def _insert_one(request: Request, tx: Tx) -> Row:
    return lifecycle.insert(tx, (request,))[0].row


async def _run_many(requests: Sequence[Request], runner: Runner) -> list[Any]:
    if not requests:
        return []
    if requests[0].scope is not None:
        return await children.run_many(requests, runner)
    engine = requests[0].engine

    async def insert(what: str) -> Sequence[Decided]:
        await runner.offload(engine.start)
        return await runner.write(engine.database, Batch(lifecycle.insert, requests), what)

    scheduler = caller.Caller(engine, runner)
    try:
        return await caller.run_many(scheduler, requests, insert)
    finally:
        scheduler.leave()


def _debounce(request: Request, name: str | None, max_delay: Duration | None) -> None:
    if name is not None:
        request.debounce = check_name(name, "debounce")
    if max_delay is not None:
        if name is None:
            raise InvalidInput("max_delay bounds how long debounce= puts an intent off; give both")
        request.max_delay = check_seconds(max_delay, "max_delay")


def kind_of(engine: Engine, operation: object) -> Kind:
    if not isinstance(operation, Operation) or operation._engine is not engine:
        raise InvalidInput(f"expected an operation of this journal, not {operation!r:.80}")
    return operation._kind
