"""Django's tasks as operations: one kind for each task and queue."""

import dataclasses
import functools
import inspect
import secrets
import threading
from datetime import UTC, datetime
from typing import Any

from asgiref.sync import sync_to_async
from django.core.exceptions import ImproperlyConfigured
from django.db import connections
from django.utils import timezone
from django.utils.module_loading import import_string

from journal import Intent, InvalidInput, Journal, Operation, RetryPolicy
from journal.integrations.django import results
from journal.integrations.django.address import address_of
from journal.integrations.django.framework import (
    BaseTaskBackend,
    InvalidTask,
    Task,
    TaskContext,
    TaskError,
    TaskResultDoesNotExist,
    TaskResultStatus,
    normalize_json,
    signals,
    task_backends,
)
from journal.integrations.django.results import Result
from journal.model import redaction, tracebacks
from journal.model.records import Row, plain
from journal.store import callers_transaction
from journal.store.database import Tx
from journal.store.queries import failures, intents

_ONLY_AFTER_A_CRASH = RetryPolicy(retry_if=lambda _: False)
"""As with Django's other backends, a task that raises has failed."""


@dataclasses.dataclass
class _Shared:
    """What the backends of one alias have in common. Django makes one for each thread."""

    journal: Journal
    address: str | None = None
    """Where the backend has opened the journal, unless the application did that itself."""
    tasks: dict[str, Task] = dataclasses.field(default_factory=dict)
    operations: dict[str, Operation[Any, Any]] = dataclasses.field(default_factory=dict)


_shared: dict[str, _Shared] = {}
_lock = threading.RLock()


class JournalBackend(BaseTaskBackend):
    """A backend for Django's `TASKS` setting, which makes it.

    Args:
        alias: Its name in `TASKS`.
        params: Its settings there. Their `OPTIONS` are `DATABASE`, an alias; `RETRY`, a
            `RetryPolicy`; and `JOURNAL`, the dotted path of the application's own `Journal`, if
            tasks and operations are to share a worker.

    Raises:
        ImproperlyConfigured: An option is unknown.
    """

    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - {"DATABASE", "JOURNAL", "RETRY"}:
            raise ImproperlyConfigured(
                f"JournalBackend has no option {min(unknown)!r}; it has DATABASE, JOURNAL and RETRY"
            )

    @property
    def _common(self) -> _Shared:
        if self.alias not in _shared:
            path = self.options.get("JOURNAL")
            journal = import_string(path) if path else Journal(domain=self.alias)
            _shared.setdefault(self.alias, _Shared(journal))
        return _shared[self.alias]

    @property
    def _connection(self) -> Any:
        return connections[self.options.get("DATABASE", "default")]

    @property
    def journal(self) -> Journal:
        """The journal that holds the tasks, open on Django's database."""
        common = self._common
        journal = common.journal
        with _lock:
            if common.address is not None or journal._target is None:
                address = address_of(self._connection)  # Django's test runner changes it.
                if address != common.address or journal._engine.owner.closing:
                    journal.close()
                    journal.open(address)
                    common.address = address
        return journal

    def validate_task(self, task: Task) -> None:
        """Django calls this as a task is defined. Only tasks seen here are ever run."""
        super().validate_task(task)
        for queue in {task.queue_name, *self.queues}:
            self._operation(task, queue)

    def kinds_outside(self, queues: list[str]) -> list[str]:
        """The kinds that a worker for these queues must leave alone."""
        for task in list(self._common.tasks.values()):
            for queue in queues:
                self._operation(task, queue)
        return [kind for kind in self._common.operations if _queue_of(kind) not in queues]

    def _operation(self, task: Task, queue: str) -> Operation[Any, Any]:
        common, kind = self._common, task.module_path + ("" if queue == "default" else f"@{queue}")
        with _lock:
            common.tasks[task.module_path] = task
            if kind not in common.operations:
                run = _arun if inspect.iscoroutinefunction(task.func) else _run
                register = common.journal.operation(
                    kind, retry=self.options.get("RETRY", _ONLY_AFTER_A_CRASH)
                )
                common.operations[kind] = register(functools.partial(run, self.alias))
            return common.operations[kind]

    def enqueue(self, task: Task, args: Any, kwargs: Any) -> Result:
        """Inside `atomic()`, the task commits or rolls back with that transaction."""
        self.validate_task(task)
        at, connection = task.run_after, self._connection
        operation, journal = self._operation(task, task.queue_name), self.journal
        if at is not None and timezone.is_naive(at):
            at = at.replace(tzinfo=timezone.get_default_timezone())
        try:
            call = normalize_json({"args": args, "kwargs": kwargs})
            call["run_after"] = task.run_after and task.run_after.isoformat()
            journal._engine.kinds[operation.kind].payloads.encode(call, "the call")
        except (TypeError, ValueError, InvalidInput) as error:
            raise InvalidTask(
                f"{task.module_path} cannot be stored: {error}. Pass JSON values, such as a "
                "model's primary key in place of the model"
            ) from error
        record = operation.submit(
            call,
            key=secrets.token_hex(16),
            priority=int(task.priority),
            delay=max((at - datetime.now(UTC)).total_seconds(), 0) if at else 0,
            connection=connection if connection.in_atomic_block else None,
        )
        result = Result(
            task=task,
            id=results.result_id(record.id, record.key),
            status=TaskResultStatus.READY,
            enqueued_at=record.created_at,
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=call["args"],
            kwargs=call["kwargs"],
            backend=self.alias,
            errors=[],
            worker_ids=[],
        )
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Result:
        engine, (number, _, key) = self.journal._engine, str(result_id).partition("-")

        def load(tx: Tx) -> tuple[Row, list[tuple[str, str]]] | None:
            row = intents.peek(tx, int(number))
            if row is None or (row.key, row.domain) != (key, engine.domain):
                return None
            return row, failures.types_and_tracebacks(tx, row.id)

        is_id = number.isascii() and number.isdecimal() and len(number) < 19
        if is_id and self._connection.in_atomic_block:  # It may be this very transaction's.
            found = callers_transaction.within(engine.database, self._connection, load)
        else:
            found = engine.read(load) if is_id else None
        if found is None or found[0].payload == redaction.ERASED:
            raise TaskResultDoesNotExist(result_id)
        return self._result_of(*found)

    def _result_of(self, row: Row, errors: list[tuple[str, str]]) -> Result:
        path = row.kind.partition("@")[0]
        if (task := self._common.tasks.get(path)) is None:
            raise InvalidTask(f"the task {path} is not defined here; import its module first")
        at = plain(row.payload)["run_after"]
        as_enqueued = dataclasses.replace(
            task,
            priority=row.priority,
            queue_name=_queue_of(row.kind),
            run_after=at and datetime.fromisoformat(at),
        )
        return results.of_row(as_enqueued, row, errors)


def _queue_of(kind: str) -> str:
    return kind.partition("@")[2] or "default"


def _run(alias: str, intent: Intent, _: Any) -> Any:
    result = _start(alias, intent)
    try:
        value = normalize_json(result.task.func(*_arguments(result), **result.kwargs))
    except Exception as error:
        _finish(result, error=error)
        raise
    _finish(result, value)
    return value


async def _arun(alias: str, intent: Intent, _: Any) -> Any:
    result = await sync_to_async(_start)(alias, intent)
    try:
        value = normalize_json(await result.task.func(*_arguments(result), **result.kwargs))
    except Exception as error:
        await sync_to_async(_finish)(result, error=error)
        raise
    await sync_to_async(_finish)(result, value)
    return value


def _start(alias: str, intent: Intent) -> Result:
    backend = task_backends[alias]
    result: Result = backend._result_of(intent._row, [])
    signals.task_started.send_robust(type(backend), task_result=result)
    return result


def _arguments(result: Result) -> list[Any]:
    context = [TaskContext(task_result=result)] if result.task.takes_context else []
    return [*context, *result.args]


def _finish(result: Result, value: Any = None, error: Exception | None = None) -> None:
    """A receiver that raises must not turn a task that has succeeded into a failure."""
    status, errors = TaskResultStatus.SUCCESSFUL, []
    if error is not None:
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        status = TaskResultStatus.FAILED
        errors = [TaskError(exception_class_path=path, traceback=tracebacks.capture(error).text)]
    changes: dict[str, Any] = {"status": status, "errors": errors, "finished_at": datetime.now(UTC)}
    ended = dataclasses.replace(result, value=value, **changes)
    signals.task_finished.send_robust(type(result.task.get_backend()), task_result=ended)
