"""Writing what came of a durable call, and raising a recorded error again."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from journal.engine.replay import strands
from journal.engine.replay.execution import DurableCall, Scope, last_failed_in
from journal.engine.runners import Runner
from journal.model import raised, replay
from journal.model.endings import Superseded
from journal.model.errors import Closed, IntentError, InvalidInput, StorageError, Unsettled, misuse
from journal.model.replay import Entry, Failure, Sort
from journal.model.text import describe
from journal.store.database import Routine, Tx
from journal.store.queries import intents, routine, steps

T = TypeVar("T")
Ending = Literal["failed", "uncertain"] | None


def look_up(call: DurableCall, path: str, sort: Sort, flat: str | None = None) -> Entry:
    """A call's record, or a new one in the state "retry". A recorded error is not yet raised."""
    scope, history = call.scope, call.scope.execution.history
    entry = history.find(path, flat, scope.not_before)
    if entry is None:
        entry = Entry(path, sort, "retry", seq=history.next_seq(), after_child=history.newest_child)
    elif not entry.fence:  # Format 0005 did not say what sort it was.
        entry.sort = sort
        if call.strand == scope.strand:
            scope.not_before = max(scope.not_before, entry.finished_at)
    elif entry.sort != sort:
        why = f"{path!r} was recorded as a {entry.sort} and is now a {sort}; give it another name"
        raise misuse(InvalidInput(why))
    return entry


class Writing:
    """One transaction's records. They count in memory only once it has committed."""

    def __init__(self, call: DurableCall) -> None:
        self._call, self._execution = call, call.scope.execution
        self._carried: list[tuple[Entry, str]] = []
        self._saved: list[tuple[Entry, Entry]] = []

    def begin(self, tx: Tx, *, is_new_call: bool = False) -> intents.Standing:
        """Check that the row is still this attempt's, and carry its pins to disk."""
        execution = self._execution
        if is_new_call:
            execution.stop_if_asked(tx, self._call)
        if (standing := intents.standing(tx, execution.row)) is None:
            raise Superseded
        self._carried, self._saved = execution.history.save(tx), []
        return standing

    def save(self, tx: Tx, entry: Entry, **fields: Any) -> None:
        execution, new = self._execution, self._dated(tx, replace(entry, **fields))
        steps.save(tx, execution.row.id, new)
        self._saved.append((entry, new))
        # A step that an earlier attempt tried has no random name, whichever branch led here.
        was_tried = 0 < entry.fence < execution.row.fence
        is_progress = new.state == "done" and (was_tried or execution.history.is_retracing_steps)
        if is_progress and not execution.has_progressed:
            intents.note_progress(tx, execution.row)

    def save_first_result(self, tx: Tx, entry: Entry, result: str) -> Literal[True] | None:
        """`begin` and `save` in one statement, if there is nothing else to write."""
        execution = self._execution
        if execution.history.has_unsaved:
            return None
        new = self._dated(tx, replace(entry, state="done", result=result))
        self._carried, self._saved = [], [(entry, new)]
        return routine.add_step(tx, execution.row.id, new) or None

    def _dated(self, tx: Tx, new: Entry) -> Entry:
        new.started_at = new.started_at or round(tx.now - (time.monotonic() - self._call.began), 3)
        new.fence, new.finished_at = self._execution.row.fence, tx.now
        return new

    def committed(self, _: object = None) -> None:
        history = self._execution.history
        if self._carried:
            history.saved(self._carried)
        for entry, new in self._saved:
            history.become(entry, new)


async def write(
    call: DurableCall,
    runner: Runner,
    what: str,
    work: Callable[[Tx, Writing], T],
    *,
    is_new_call: bool = False,
    first_result: tuple[Entry, str] | None = None,
) -> T:
    """Commit `work` after what was emitted, even if the caller is cancelled meanwhile."""
    execution, writing = call.scope.execution, Writing(call)

    def with_records(tx: Tx) -> T:
        writing.begin(tx, is_new_call=is_new_call)
        return work(tx, writing)

    whole: Callable[[Tx], Any] = with_records
    if first_result is not None:
        whole = Routine(with_records, _save_first_results, (writing, *first_result))
    cancellation = None
    try:
        while execution.stream is not None:
            try:
                await execution.flush(runner)
                break
            except asyncio.CancelledError as error:
                cancellation = error
        value: T = await runner.write(
            execution.database, whole, what, True, writing.committed, firm=True
        )
    except (StorageError, Unsettled, Closed, Superseded) as error:
        execution.broken = error
        raise
    writing.committed()
    if cancellation is not None:
        raise cancellation
    return value


async def keep(call: DurableCall, runner: Runner, entry: Entry, what: str, **fields: Any) -> None:
    await write(call, runner, what, lambda tx, writing: writing.save(tx, entry, **fields))


def keep_result(
    call: DurableCall,
    runner: Runner,
    entry: Entry,
    what: str,
    result: str,
    also: Callable[[Tx], None] | None = None,
) -> Awaitable[None]:
    """Record what a step returned, with `also` in the same transaction."""

    def save(tx: Tx, writing: Writing) -> None:
        writing.save(tx, entry, state="done", result=result, error=None)
        if also is not None:
            also(tx)

    is_first = call.scope.execution.has_progressed and not (entry.fence or entry.tries or also)
    return write(call, runner, what, save, first_result=(entry, result) if is_first else None)


def _save_first_results(
    tx: Tx, items: Sequence[tuple[Writing, Entry, str]]
) -> list[Literal[True] | None]:
    return [writing.save_first_result(tx, entry, result) for writing, entry, result in items]


async def keep_error(
    call: DurableCall,
    runner: Runner,
    entry: Entry,
    error: Exception,
    *,
    ending: Ending = None,
    is_replayed: bool = False,
    late_result: Callable[[], str | None] | None = None,
) -> None:
    """Record an error before the handler sees it. One with an `ending` is history for good."""
    state = "pinned" if ending else "caught"
    fields = {"state": state, "result": raised.freeze(error), "error": describe(error)}
    if entry.fence and not is_replayed:
        for scope in call.scope.around():
            scope.has_failed_again = True
    try:
        await keep(call, runner, entry, f"the error of {entry.name!r}", **fields)
    except asyncio.CancelledError:
        if entry.state == "caught":  # It is on record, though its task will never see it.
            unseen = Failure(entry, error, is_replayed, lambda: True, late_result=late_result)
            call.scope.home.failures.append(unseen)
        raise
    _note(call, entry, error, ending, is_replayed).late_result = late_result


def replayed(call: DurableCall, entry: Entry, ending: Ending = None) -> Exception:
    """A recorded error, to be raised again."""
    return _note(call, entry, raised.rebuild(entry.result), ending, is_replayed=True).error


def _note(
    call: DurableCall, entry: Entry, error: Exception, ending: Ending, is_replayed: bool
) -> Failure:
    scope, execution = call.scope, call.scope.execution
    serial, came_late = execution.serial, scope.home.end is not None

    def went_unseen() -> bool:
        # An earlier attempt may have acted on a replayed error, though this one has not yet.
        is_last = execution.serial == serial and not is_replayed
        return came_late or (is_last and strands.died_of(call.strand, error))

    failure = Failure(entry, error, is_replayed, went_unseen, ending, scope is not scope.home)
    scope.home.failures.append(failure)
    execution.history.add_failure(failure)
    last_failed_in.set(call.strand)
    return failure


async def with_errors_kept(
    call: DurableCall, runner: Runner, entry: Entry, body: Callable[[], Awaitable[T]]
) -> T:
    """Make history of how another row let this call down, since that row may yet change."""
    if entry.state in ("caught", "pinned"):
        raise replayed(call, entry)
    try:
        return await body()
    except IntentError as error:
        is_outage = isinstance(error.__cause__, StorageError | Closed) and type(error) is Unsettled
        if not is_outage and entry.state != "done" and call.scope.execution.broken is None:
            await keep_error(call, runner, entry, error)
        raise


def forget_within(scope: Scope, error: BaseException) -> list[Failure]:
    """A step has ended in `error`. Returns the failures inside it that led to that."""
    history, causes = scope.execution.history, replay.behind(error, scope.failures)
    for failure in replay.to_forget(error, scope.failures, scope.unrecorded):
        if failure.ending is None:
            history.forget(failure)
        elif scope.call is not None:
            scope.call.scope.home.failures.append(failure)  # Only the row's end undoes it.
    return causes
