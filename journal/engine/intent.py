"""What a handler gets: its row's identity, and its durable calls."""

import contextlib
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, Concatenate, Literal, NoReturn, ParamSpec, TypeVar, overload

import msgspec
import sqlalchemy as sa

from journal.engine import context
from journal.engine.handler import asking, children, maps, receiving, spending, streams, timers
from journal.engine.handler.state import State
from journal.engine.handler.steps import run_step
from journal.engine.handler.transact import TransactTry
from journal.engine.operation import Operation, kind_of
from journal.engine.progress import reporting
from journal.engine.replay import naming, patches
from journal.engine.replay.execution import Execution, Scope, current, users_scope
from journal.engine.runners import ASYNCIO, BLOCKING, Runner, run_sync
from journal.model import paths
from journal.model.codec import Codec
from journal.model.endings import Suspended
from journal.model.errors import Duration, IntentError
from journal.model.records import Row, as_datetime
from journal.model.step import UNDECLARED, Step, as_step
from journal.model.text import check_name
from journal.model.usage import Amount
from journal.store.queries import intents

T = TypeVar("T")
Payload = TypeVar("Payload")
P = ParamSpec("P")


def current_intent() -> "Intent | None":
    """Find the running intent, from code that was not handed it.

    Returns:
        The `Intent` of the operation that this code runs in, or None outside any.
    """
    intent: Intent | None = None if (scope := users_scope()) is None else scope.execution.intent
    return intent


class Intent(msgspec.Struct, eq=False, weakref=True):
    """One call of an operation, as its handler sees it: who it is, and its durable calls.

    The journal makes one, and passes it as the handler's first argument. Any durable call may raise
    `Cancelled` once the intent has been cancelled, and `Suspended` to park the handler during a
    long wait. Let both pass.
    """

    journal: Any
    """The `Journal` that it is in."""
    _root: Scope
    _execution: Execution
    _row: Row

    def __repr__(self) -> str:
        return f"<{self._row.label}>"

    @property
    def id(self) -> int:
        """The same on every attempt, and never reused in this journal."""
        return self._row.id

    @property
    def token(self) -> str:
        """For another system's idempotency key: the same on every attempt, and nowhere else."""
        row = self._row
        unique = row.nonce or (round(row.created_at * 1000), row.kind)
        return hashlib.sha256(f"{row.id} {unique}".encode()).hexdigest()[:32]

    @property
    def key(self) -> str | None:
        """The key that it was recorded with, if any."""
        return self._row.key

    @property
    def attempt(self) -> int:
        """Counts from 1. In an undo, it counts the undo's attempts."""
        return self._row.attempt if self._row.ending is None else self._row.undo_attempt

    @property
    def fence(self) -> int:
        """Rises with every claim and takeover, so another system can refuse an older run."""
        return self._row.fence

    @property
    def scheduled_for(self) -> datetime | None:
        """The tick that it was recorded for, if a schedule recorded it."""
        return as_datetime(self._row.scheduled_for)

    @property
    def path(self) -> str:
        """The steps and scopes around the calling code; empty at the top of the handler."""
        return self._here().path

    @property
    def state(self) -> State:
        """The values that belong to its subject. Changes to them commit with `done`.

        Raises:
            InvalidInput: The intent has no subject.
        """
        return State(self._execution, self._here)

    @property
    def replaying(self) -> bool:
        """Whether the calling code has run before, and a replay is passing through it.

        Use it to skip what should not be repeated but need not be a step, such as a metric. Never
        let it decide which durable calls are made.
        """
        return reporting.is_replaying(self._here())

    @property
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        """A logger that is silent while a replay catches up.

        The latest 1,000 lines from `INFO` up are kept with the intent, for `journal show` and the
        console. Lines also go to the standard logger `journal.intent`, with the intent's id.
        """
        return reporting.IntentLog(self._here)

    def spend(self, /, label: str | None = None, **amounts: Amount) -> None:
        """Report usage, as in `spend(tokens=120, usd=0.002)`. It never waits for the disk.

        Inside a step it commits with that try, failed or not. A replay counts nothing twice.

        Args:
            label: What it was spent on, such as a model. Totals can be split by it.
            **amounts: A number from 0 to 10**12 for each unit. Nine decimal places count.

        Raises:
            InvalidInput: There is no amount, or one is negative, NaN or not a number.
        """
        spending.spend(self._here(), label, amounts)

    def set_status(self, value: Any) -> None:
        """Say how far the work has got, for `Record.status`. It never waits for the disk.

        Args:
            value: Any JSON value or record. It replaces the last. A text is cut at 4,000
                characters.

        Raises:
            InvalidInput: The value cannot be stored, or takes more than 32 KiB.
        """
        reporting.set_status(self._here(), value)

    @property
    def cancelled(self) -> bool:
        """Whether this run should stop: cancelled, timed out or taken over. Reads the row.

        Once it has told of a cancellation, the intent ends as cancelled whatever is returned.
        """
        return run_sync(self._should_stop(BLOCKING))

    async def acancelled(self) -> bool:
        """`cancelled` for async handlers, as a method."""
        return await self._should_stop(ASYNCIO)

    def step(
        self, name: str | Step, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a function and record its result. A replay gets that result without the call.

        Args:
            name: Identifies the step, whatever its arguments. Use each name once in a scope. A
                `Step` adds options.
            function: What to call. It may be async.
            *args: Passed to the function.
            **kwargs: Passed to the function.

        Returns:
            What the function returned, as it is read back from storage.

        Raises:
            Exception: Whatever the function raised. If the handler catches it and goes on, a replay
                raises it again.
            TimeoutError: The step's `timeout` passed.
            Uncertain: It is `at_most_once` and was interrupted, or its result cannot be stored.
        """
        if (scope := current.get()) is None or scope.execution is not self._execution:
            scope = self._here()
        value: T = run_sync(run_step(scope, BLOCKING, name, function, args, kwargs))
        return value

    @overload
    async def astep(
        self,
        name: str | Step,
        function: Callable[P, Awaitable[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T: ...
    @overload
    async def astep(
        self, name: str | Step, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    async def astep(
        self, name: str | Step, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """`step` for async handlers. A plain function runs in a thread."""
        return await run_step(self._here(), ASYNCIO, name, function, args, kwargs)

    def transact(
        self,
        name: str | Step,
        function: Callable[Concatenate[sa.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a step that writes to your own tables in the journal's database, exactly once.

        Args:
            name: Identifies the step, as in `step`.
            function: Called with a SQLAlchemy connection, and then the arguments. Its writes commit
                together with the step's record. It must not commit or roll back.
            *args: Passed to the function.
            **kwargs: Passed to the function.

        Returns:
            What the function returned.

        Raises:
            Exception: Whatever the function raised. Its writes are rolled back.
        """
        value: T = run_sync(
            run_step(self._here(), BLOCKING, name, function, args, kwargs, TransactTry)
        )
        return value

    async def atransact(
        self,
        name: str | Step,
        function: Callable[Concatenate[sa.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """`transact` for async handlers. The function is a plain one, and runs in a thread."""
        value: T = await run_step(self._here(), ASYNCIO, name, function, args, kwargs, TransactTry)
        return value

    def sleep(self, name: str | Step, seconds: Duration) -> None:
        """Sleep durably: the wait outlasts a restart, and a long one holds no thread.

        Args:
            name: Identifies the sleep, as a step's name does.
            seconds: How long, counted from when the handler first reached this call.
        """
        run_sync(timers.sleep(self._here(), BLOCKING, as_step(name), seconds))

    async def asleep(self, name: str | Step, seconds: Duration) -> None:
        """`sleep` for async handlers."""
        await timers.sleep(self._here(), ASYNCIO, as_step(name), seconds)

    @overload
    def receive(self, name: str, *, timeout: None = None, returns: type[T]) -> T: ...
    @overload
    def receive(self, name: str, *, timeout: Duration | None, returns: type[T]) -> T | None: ...
    @overload
    def receive(self, name: str, *, timeout: Duration | None = None, returns: Any = Any) -> Any: ...
    def receive(self, name: str, *, timeout: Duration | None = None, returns: Any = Any) -> Any:
        """Wait durably for the next message that `journal.messages.send` sends to a name.

        Args:
            name: The recipient. It is shared by the whole domain, so put `intent.id` or a key in it
                to get only messages for this intent.
            timeout: How long to wait. By default, for ever.
            returns: The body's type. A message that does not fit is rejected, and the wait goes on.

        Returns:
            The message's body, or None if the timeout passed. A replay gets the same.
        """
        return run_sync(receiving.receive(self._here(), BLOCKING, name, timeout, returns))

    @overload
    async def areceive(self, name: str, *, timeout: None = None, returns: type[T]) -> T: ...
    @overload
    async def areceive(
        self, name: str, *, timeout: Duration | None, returns: type[T]
    ) -> T | None: ...
    @overload
    async def areceive(
        self, name: str, *, timeout: Duration | None = None, returns: Any = Any
    ) -> Any: ...
    async def areceive(
        self, name: str, *, timeout: Duration | None = None, returns: Any = Any
    ) -> Any:
        """`receive` for async handlers."""
        return await receiving.receive(self._here(), ASYNCIO, name, timeout, returns)

    @overload
    def ask(
        self,
        name: str,
        prompt: Any,
        *,
        returns: type[T],
        timeout: Duration | None = None,
        notify: asking.Notify | None = None,
    ) -> T: ...
    @overload
    def ask(
        self,
        name: str,
        prompt: Any,
        *,
        returns: Any = ...,
        timeout: Duration | None = None,
        notify: asking.Notify | None = None,
    ) -> Any: ...
    def ask(
        self,
        name: str,
        prompt: Any,
        *,
        returns: Any = Any,
        timeout: Duration | None = None,
        notify: asking.Notify | None = None,
    ) -> Any:
        """Put a question, and wait durably for one answer, which `Journal.answer` gives.

        Args:
            name: What a replay knows the question by. Like a step's, it is used once in its scope.
            prompt: What to show to whoever answers: text, or any JSON value.
            returns: The answer's type. An answer that does not fit leaves the question open.
            timeout: How long the question stays open, from when it was first asked.
            notify: A function, plain or async, that gets the token. It runs as a step.

        Returns:
            The first valid answer.

        Raises:
            TimeoutError: No answer came in time. Uncaught, it fails the intent with no retry.
        """
        return run_sync(asking.ask(self._here(), BLOCKING, name, prompt, returns, timeout, notify))

    @overload
    async def aask(
        self,
        name: str,
        prompt: Any,
        *,
        returns: type[T],
        timeout: Duration | None = None,
        notify: asking.Notify | None = None,
    ) -> T: ...
    @overload
    async def aask(
        self,
        name: str,
        prompt: Any,
        *,
        returns: Any = ...,
        timeout: Duration | None = None,
        notify: asking.Notify | None = None,
    ) -> Any: ...
    async def aask(
        self,
        name: str,
        prompt: Any,
        *,
        returns: Any = Any,
        timeout: Duration | None = None,
        notify: asking.Notify | None = None,
    ) -> Any:
        """`ask` for async handlers."""
        return await asking.ask(self._here(), ASYNCIO, name, prompt, returns, timeout, notify)

    @overload
    def map(
        self,
        name: str | Step,
        operation: Operation[Payload, T],
        payloads: Iterable[Payload],
        *,
        concurrency: int | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[T]: ...
    @overload
    def map(
        self,
        name: str | Step,
        operation: Operation[Payload, T],
        payloads: Iterable[Payload],
        *,
        concurrency: int | None = None,
        return_exceptions: bool,
    ) -> list[T | IntentError]: ...
    def map(
        self,
        name: str | Step,
        operation: Operation[Any, Any],
        payloads: Iterable[Any],
        *,
        concurrency: int | None = None,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """Fan out: run a child operation for each payload, on any worker, and wait for all.

        Args:
            name: Identifies the call, as a step's name does.
            operation: The children's operation.
            payloads: One for each child. All are recorded, or none.
            concurrency: How many run at once. By default there is no bound.
            return_exceptions: Put a child's error in the list, instead of raising it.

        Returns:
            The results, in the order of the payloads.

        Raises:
            Failed: A child did not succeed; or `Rejected`, `Cancelled` or `Uncertain`. The first in
                order is raised, once all have ended.
        """
        return run_sync(
            self._map(BLOCKING, name, operation, payloads, concurrency, return_exceptions)
        )

    @overload
    async def amap(
        self,
        name: str | Step,
        operation: Operation[Payload, T],
        payloads: Iterable[Payload],
        *,
        concurrency: int | None = None,
        return_exceptions: Literal[False] = False,
    ) -> list[T]: ...
    @overload
    async def amap(
        self,
        name: str | Step,
        operation: Operation[Payload, T],
        payloads: Iterable[Payload],
        *,
        concurrency: int | None = None,
        return_exceptions: bool,
    ) -> list[T | IntentError]: ...
    async def amap(
        self,
        name: str | Step,
        operation: Operation[Any, Any],
        payloads: Iterable[Any],
        *,
        concurrency: int | None = None,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """`map` for async handlers."""
        return await self._map(ASYNCIO, name, operation, payloads, concurrency, return_exceptions)

    @overload
    def result(self, id: int, *, timeout: Duration | None = None, returns: type[T]) -> T: ...
    @overload
    def result(self, id: int, *, timeout: Duration | None = None, returns: Any = ...) -> Any: ...
    def result(self, id: int, *, timeout: Duration | None = None, returns: Any = UNDECLARED) -> Any:
        """Wait durably for another intent to end.

        Args:
            id: The other intent's id.
            timeout: How long to wait. By default, for ever.
            returns: The result's type, which is otherwise what its handler declares.

        Returns:
            What its handler returned.

        Raises:
            Unsettled: The timeout passed, or the wait can never end.
            Failed: It did not succeed; or `Rejected`, `Cancelled` or `Uncertain`.
        """
        return run_sync(children.result(self._here(), BLOCKING, id, timeout, returns))

    @overload
    async def aresult(self, id: int, *, timeout: Duration | None = None, returns: type[T]) -> T: ...
    @overload
    async def aresult(
        self, id: int, *, timeout: Duration | None = None, returns: Any = ...
    ) -> Any: ...
    async def aresult(
        self, id: int, *, timeout: Duration | None = None, returns: Any = UNDECLARED
    ) -> Any:
        """`result` for async handlers."""
        return await children.result(self._here(), ASYNCIO, id, timeout, returns)

    def emit(self, value: Any) -> None:
        """Add a value to this intent's stream, for `Journal.follow`. A replay repeats none.

        Args:
            value: Anything that can be stored. The call does not wait for the disk.
        """
        run_sync(streams.emit(self._here(), BLOCKING, value))

    async def aemit(self, value: Any) -> None:
        """`emit` for async handlers."""
        await streams.emit(self._here(), ASYNCIO, value)

    @contextlib.contextmanager
    def scope(self, name: str) -> Iterator[None]:
        """Prefix the names of the calls in a `with` block, so that two blocks can use the same.

        Args:
            name: The prefix. The scope itself records nothing.
        """
        outer = self._here()
        path = paths.join(outer.path, check_name(name, "a scope's name"))
        path = self._execution.history.alias(path)
        task, home = context.this_task(), outer.home or outer
        with context.inside(Scope(self._execution, path, current.get(), task, outer.call, home)):
            yield

    def unique_name(self, label: str, *, about: Any = None) -> str:
        """Make a step's name that is new in this scope, and the same again on a replay.

        Args:
            label: What the name starts with.
            about: A value that identifies the call. A replay then gets the name that was given for
                the same value, in whatever order it asks.

        Returns:
            The name.
        """
        text = None if about is None else Codec.by_example(about, 2**62).encode(about, "about")[0]
        return naming.unique_name(self._here(), check_name(label, "label"), text)

    def patched(self, name: str) -> bool:
        """Choose between new code and old, so that a deploy leaves open intents on their path.

        Args:
            name: Identifies the change.

        Returns:
            True, unless this intent had already gone past this point under older code. The answer
            is recorded, and is the same on every replay.
        """
        return patches.is_patched(self._here(), check_name(name, "a patch's name"))

    def hold(self, why: str) -> NoReturn:
        """Stop, and leave the intent for other code or an operator. It spends no attempt.

        Args:
            why: The reason, which `journal status` shows.

        Raises:
            Suspended: Always, to unwind the handler. Let it pass.
        """
        self._execution.hold(str(why))
        for scope in self._here().around():
            scope.is_unwound = True
        raise Suspended

    def _here(self) -> Scope:
        """Code that has lost the context counts as at the top of the handler."""
        scope = current.get()
        while scope is not None and scope.execution is not self._execution:
            scope = scope.outer
        return scope or self._root

    async def _map(
        self, runner: Runner, name: str | Step, operation: object, *options: Any
    ) -> list[Any]:
        kind = kind_of(self._execution.engine, operation)
        return await maps.run_map(self._here(), runner, as_step(name), kind, *options)

    async def _should_stop(self, runner: Runner) -> bool:
        execution, row = self._execution, self._row
        if time.monotonic() > execution.due_by or execution.rehearsal:
            return not execution.rehearsal
        status = await runner.read(execution.owner.database, lambda tx: intents.status(tx, row))
        if status is None or row.ending is not None:
            return status is None
        if status.cancel_requested and execution.may_be_stopped:
            execution.attempt.is_cancelled = True
        return bool(status.cancel_requested or status.abandoned)
