"""A user's operation: a handler registered under a kind, and the calls that record it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypedDict, TypeVar

from journal.engine import batch, running
from journal.engine.core import Engine
from journal.engine.kind import Kind
from journal.engine.request import Deadline, Request, prepare
from journal.engine.runners import ASYNCIO, BLOCKING, Runner, run_sync
from journal.model.errors import InvalidInput, check_seconds
from journal.model.flow import check_priority
from journal.model.records import Record, Row, snapshot
from journal.model.text import check_name
from journal.store import callers_transaction
from journal.store.database import Tx

Payload = TypeVar("Payload")
Result = TypeVar("Result")
F = TypeVar("F", bound=Callable[..., Any])


class SubmitOptions(TypedDict, total=False):
    key: str | None
    subject: str | None
    delay: float
    deadline: Deadline | None
    priority: int | None
    group: str | None
    debounce: str | None
    max_delay: float | None
    connection: object | None


class Operation(Generic[Payload, Result]):
    """What `Journal.operation` makes of a handler."""

    def __init__(self, engine: Engine, kind: Kind) -> None:
        self._engine, self._kind = engine, kind
        functools.update_wrapper(self, kind.handler, updated=())  # type: ignore[arg-type]

    @property
    def kind(self) -> str:
        return self._kind.name

    def probe(self, function: F) -> F:
        """Register `function(intent, payload)`, which asks if an interrupted effect happened.

        It returns `Happened(result)` or `False`, and raises if it cannot tell.
        """
        self._kind.probe = function
        return function

    def undo(self, function: F) -> F:
        """Register `function(intent, payload)`, run after a rejection or a spent budget."""
        self._kind.undo = function
        return function

    def upgrade(self, function: F) -> F:
        """Register `function(payload, version)`, which converts the JSON of an older version."""
        self._kind.upgrade = function
        return function

    def run(
        self,
        payload: Payload,
        *,
        key: str | None = None,
        subject: str | None = None,
        deadline: Deadline | None = None,
        timeout: float | None = None,
        priority: int | None = None,
        group: str | None = None,
    ) -> Result:
        """Record, act and settle in this thread, retrying in place, and return the result.

        A known `key` runs nothing new. Intents that share a `subject` run one at a time, in order.
        `deadline` is stored and ends the operation; `timeout` only ends this caller's wait.
        A higher `priority` starts first, and `group`s take turns. Children inherit both.
        """
        request = self._request(payload, key, subject, deadline, priority, group, timeout=timeout)
        result: Result = run_sync(running.run(self._engine, BLOCKING, request, timeout))
        return result

    async def arun(
        self,
        payload: Payload,
        *,
        key: str | None = None,
        subject: str | None = None,
        deadline: Deadline | None = None,
        timeout: float | None = None,
        priority: int | None = None,
        group: str | None = None,
    ) -> Result:
        """`run` for asyncio. A plain handler runs in a thread."""
        request = self._request(payload, key, subject, deadline, priority, group, timeout=timeout)
        result: Result = await running.run(self._engine, ASYNCIO, request, timeout)
        return result

    def submit(
        self,
        payload: Payload,
        *,
        key: str | None = None,
        subject: str | None = None,
        delay: float = 0.0,
        deadline: Deadline | None = None,
        priority: int | None = None,
        group: str | None = None,
        debounce: str | None = None,
        max_delay: float | None = None,
        connection: object | None = None,
    ) -> Record:
        """Only record; `recover()` or a worker runs it.

        With `debounce`, it replaces the intent of that name that has not started, and runs at most
        `max_delay` after the first of them was submitted.
        With `connection`, the intent commits or rolls back with the caller's own transaction.
        """
        request = self._request(payload, key, subject, deadline, priority, group, delay)
        _debounce(request, debounce, max_delay)
        return run_sync(self._submit(BLOCKING, request, connection))

    async def asubmit(
        self,
        payload: Payload,
        *,
        key: str | None = None,
        subject: str | None = None,
        delay: float = 0.0,
        deadline: Deadline | None = None,
        priority: int | None = None,
        group: str | None = None,
        debounce: str | None = None,
        max_delay: float | None = None,
        connection: object | None = None,
    ) -> Record:
        request = self._request(payload, key, subject, deadline, priority, group, delay)
        _debounce(request, debounce, max_delay)
        return await self._submit(ASYNCIO, request, connection)

    def run_many(
        self, payloads: Iterable[Payload], *, keys: Iterable[str] | None = None
    ) -> list[Result]:
        """Run each payload in turn, sharing flushes. If any fails, raise after all have ended."""
        return run_sync(batch.run_many(self._engine, BLOCKING, self._requests(payloads, keys)))

    async def arun_many(
        self, payloads: Iterable[Payload], *, keys: Iterable[str] | None = None
    ) -> list[Result]:
        return await batch.run_many(self._engine, ASYNCIO, self._requests(payloads, keys))

    def _request(
        self,
        payload: Payload,
        key: str | None,
        subject: str | None,
        deadline: Deadline | None,
        priority: int | None,
        group: str | None,
        delay: float = 0.0,
        timeout: float | None = None,
    ) -> Request:
        if timeout is not None:
            check_seconds(timeout, "timeout")
        subjects = () if subject is None else (check_name(subject, "subject"),)
        if priority is not None:
            check_priority(priority)
        if group is not None:
            check_name(group, "group")
        request = prepare(
            self._engine,
            self._kind,
            payload,
            key=key,
            subjects=subjects,
            delay=delay,
            deadline=deadline,
        )
        request.priority, request.group = priority, group
        return request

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
        engine = self._engine

        async def in_theirs(work: Callable[[Tx], Row]) -> Row:
            if runner.is_async:
                return await callers_transaction.awithin(engine.database, connection, work)
            return callers_transaction.within(engine.database, connection, work)

        commit = None if connection is None else in_theirs
        return snapshot(await running.submit(engine, runner, request, commit=commit))


def _debounce(request: Request, name: str | None, max_delay: float | None) -> None:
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
