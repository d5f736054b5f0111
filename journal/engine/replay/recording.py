"""Writing a handler's records.

Most changes to a record, such as its numbers, need no write of their own: they wait in
`History.unsaved`, and the attempt's next write carries them. So whatever is on disk, everything
that happened before it is on disk too.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from journal.engine.replay.execution import Call, Execution
from journal.engine.replay.progress import Written
from journal.model.endings import Superseded, Suspended
from journal.model.errors import Closed, StorageError, Unsettled
from journal.model.history import CallRecord
from journal.model.usage import Spend
from journal.store.database import Batch, Tx
from journal.store.queries import intents, steps, usage


class Write(msgspec.Struct, eq=False):
    """One call's part in a transaction, which may be rolled back and run again."""

    call: Call
    execution: Execution
    record: CallRecord | None
    """A record whose outcome is known already, and is in memory."""
    began: float
    work: Callable[[Tx, "Write"], Any] | None = None
    is_new_call: bool = False
    """Refuse it if the row has been told to stop."""
    carried: dict[str, CallRecord] = {}
    staged: dict[CallRecord, dict[str, Any]] = {}
    interruptions: int = 0
    stores_progress: bool = False
    is_linked: bool = False
    written: Written | None = None
    """How much of the status and the log it carries."""
    spent: Spend | None = None
    """The last of the usage that it carries."""

    def begin(self, tx: Tx) -> None:
        """Check that the row is still this attempt's, and write what is unsaved.

        The check locks the row first, so that an attempt's writes reach the disk in the order in
        which they take their records.
        """
        execution, history, row = self.execution, self.execution.history, self.execution.row
        status = self.call.check_row(tx) if self.is_new_call else execution.read_status(tx)
        self.is_linked = status.linked
        with execution.lock:
            self.interruptions = execution.must_flush
            self.carried |= history.take_unsaved()
            records = {n: each for n, each in self.carried.items() if n not in history.staged}
            replaced = list(history.replaced)
        if self.record is not None:
            records[self.record.name] = self.dated(tx, self.record)
        for name in replaced:
            if name not in history.records:
                steps.drop(tx, row.id, name)
        steps.save(tx, [(row, each) for each in records.values()])
        if (unsaved := execution.attempt.progress) is not None:
            self.written = unsaved.write(tx)
        if (meter := execution.attempt.meter) is not None:
            self.spent = usage.store(tx, row, meter)
        self.stores_progress = False
        self.store_progress(tx)

    def store_progress(self, tx: Tx) -> None:
        execution = self.execution
        if execution.made_progress and not (execution.progress_is_stored or self.stores_progress):
            self.stores_progress = True
            intents.note_progress(tx, execution.row)

    def stage(self, tx: Tx, record: CallRecord, **fields: Any) -> None:
        """Write a change that is true only if this transaction commits. Memory follows then."""
        execution = self.execution
        with execution.lock:
            execution.history.staged.add(record.name)
        new = self.dated(tx, msgspec.structs.replace(record, **fields))
        steps.save(tx, [(execution.row, new)])
        self.staged[record] = fields | {"started_at": new.started_at, "finished_at": tx.now}
        self.store_progress(tx)

    def dated(self, tx: Tx, record: CallRecord) -> CallRecord:
        record.started_at = record.started_at or round(tx.now - (time.monotonic() - self.began), 3)
        record.finished_at = tx.now
        return record

    def committed(self, _: object = None) -> None:
        execution = self.execution
        with execution.lock:
            for record, fields in self.staged.items():
                for name, value in fields.items():
                    setattr(record, name, value)
            self.forget_staged()
            execution.has_flushed = max(execution.has_flushed, self.interruptions)
            execution.progress_is_stored |= self.stores_progress
        if self.written is not None:
            execution.attempt.progress.committed(self.written)
        if self.spent is not None and (meter := execution.attempt.meter) is not None:
            meter.forget(self.spent)

    def failed(self, error: BaseException) -> None:
        """What it was to write is unsaved again.

        If it may have committed all the same, the disk may be ahead of memory. The records that it
        has staged then stay so, which keeps this attempt from writing their older form.
        """
        with self.execution.lock:
            if isinstance(error, Exception | Superseded | Suspended) and not isinstance(
                error, Unsettled
            ):
                self.forget_staged()
            self.execution.history.unsaved.update(self.carried)
            if self.record is not None:
                self.execution.history.unsaved[self.record.name] = self.record

    def forget_staged(self) -> None:
        with self.execution.lock:
            self.execution.history.staged.difference_update(each.name for each in self.staged)
        self.staged = {}


def _store(tx: Tx, writes: Sequence[Write]) -> list[Any]:
    """A write that is only one record needs no read of its row: its statement checks that."""
    values, alone, records = [], [], []
    for write in writes:
        execution, record = write.execution, write.record
        progress, stream = execution.attempt.progress, execution.stream
        if (
            record is None
            or write.work
            or write.carried
            or execution.loaded.unsaved  # type: ignore[union-attr]
            or execution.made_progress > execution.progress_is_stored
            or execution.row.budgets
            or (stream is not None and stream.error)
            or (progress is not None and progress.is_unsaved)
        ):
            values.append(_store_with_rest(tx, write))
            continue
        record.started_at = record.started_at or round(tx.now - time.monotonic() + write.began, 3)
        record.finished_at = tx.now
        values.append(None)
        alone.append(write)
        records.append((execution.row, record))
    if alone and steps.save(tx, records, if_wanted=True) < len(alone):
        for write in alone:
            _store_with_rest(tx, write)
        return values
    for write in alone:
        if (meter := write.execution.attempt.meter) is not None:
            write.spent = usage.store(tx, write.execution.row, meter)
    return values


def _store_with_rest(tx: Tx, write: Write) -> Any:
    write.forget_staged()
    write.begin(tx)
    if (stream := write.execution.stream) is not None and stream.error is not None:
        stream.store_waiting(tx)
    return write.work and write.work(tx, write)


async def commit(write: Write, what: str, flush: bool = True) -> Any:
    """Commit after what was emitted, even if the caller is cancelled meanwhile."""
    execution, runner, cancellation = write.execution, write.call.runner, None
    meter = execution.attempt.meter
    has_more = write.work or execution.row.budgets or (meter is not None and meter.unsaved)
    batch = Batch(_store, (write,), is_one_statement=not has_more)
    try:
        while execution.stream is not None:
            try:
                await execution.flush_stream(runner)
                break
            except asyncio.CancelledError as error:
                cancellation = error
        if execution.stream is not None and execution.stream.error is not None:
            batch.is_one_statement = False
        database = execution.owner.database
        [value] = await runner.write(database, batch, what, flush, on_commit=write.committed)
    except BaseException as error:
        if isinstance(error, StorageError | Unsettled | Closed | Superseded):
            execution.broken = error
        write.failed(error)
        raise
    if (
        write.staged
        or write.carried
        or write.interruptions
        or write.stores_progress
        or write.written
        or write.spent
    ):
        write.committed()
    execution.checked = time.monotonic(), execution.owner.notifier.count
    if cancellation is not None:
        raise cancellation
    return value
