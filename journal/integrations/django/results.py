"""An intent, as the `TaskResult` that Django's users read."""

import builtins
import dataclasses
from typing import Any

from journal.integrations.django.framework import Task, TaskError, TaskResult, TaskResultStatus
from journal.model import errors
from journal.model.records import Row, as_datetime, plain

_STATUSES = {
    "pending": TaskResultStatus.READY,
    "running": TaskResultStatus.RUNNING,
    "done": TaskResultStatus.SUCCESSFUL,
}


@dataclasses.dataclass(frozen=True, kw_only=True, slots=True)
class Result(TaskResult):
    """Holds the task's value in a field of its own, since Django's is private."""

    value: Any = None

    @property
    def return_value(self) -> Any:
        _ = TaskResult.return_value.fget(self)  # Raises, unless the task has succeeded.
        return self.value

    def refresh(self) -> None:
        self._become(self.task.get_backend().get_result(self.id))

    async def arefresh(self) -> None:
        self._become(await self.task.get_backend().aget_result(self.id))

    def _become(self, newer: "Result") -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, getattr(newer, field.name))


def result_id(row_id: int, key: str | None) -> str:
    """The key is random, so an id cannot be guessed, or be reused after a rollback."""
    return f"{row_id}-{key}"


def of_row(task: Task, row: Row, failures: list[tuple[str, str]]) -> Result:
    call, status = plain(row.payload), _STATUSES.get(row.state, TaskResultStatus.FAILED)
    if status == TaskResultStatus.FAILED and not failures:  # As when it was cancelled.
        failures = [(row.state.capitalize(), row.error or "")]
    return Result(
        task=task,
        id=result_id(row.id, row.key),
        status=status,
        enqueued_at=as_datetime(row.created_at),
        started_at=as_datetime(row.started_at),
        last_attempted_at=as_datetime(row.started_at),
        finished_at=as_datetime(row.settled_at),
        args=call["args"],
        kwargs=call["kwargs"],
        backend=task.backend,
        errors=[TaskError(exception_class_path=_path(n), traceback=text) for n, text in failures],
        worker_ids=[str(row.owner_id)] * max(row.attempt, row.started_at is not None),
        value=plain(row.result),
    )


def _path(error_type: str) -> str:
    """The journal stores the built-in classes, and its own, without their module."""
    if "." in error_type:
        return error_type
    is_ours = hasattr(errors, error_type) and not hasattr(builtins, error_type)
    return f"{'journal' if is_ours else 'builtins'}.{error_type}"
