"""Emitting values for readers, such that a replay repeats none and a rerun step takes its back."""

from typing import Any

from journal.engine.context import this_task
from journal.engine.replay.execution import Execution, Scope
from journal.engine.replay.stream import Stream
from journal.engine.runners import Runner
from journal.model import paths
from journal.model.codec import Codec
from journal.model.endings import Suspended
from journal.model.errors import InvalidInput
from journal.store.queries.events import Emitted


async def emit(scope: Scope, runner: Runner, value: Any) -> None:
    execution, home, living = scope.execution, scope.home or scope, scope.living
    codec = Codec.by_example(value, execution.engine.max_bytes)
    text, _ = codec.encode(value, "the emitted value")
    if execution.is_over or living.end == "returned":
        raise InvalidInput(f"the handler of {execution.row.label} has ended, and its stream too")
    order = home.open_body().order if home.call is None else None
    if living.end or living.is_unwound or execution.divergence or (order and order.out_of_step):
        raise Suspended  # A replay would not come this way.
    if execution.rehearsal is not None:
        return
    stream, in_order = _stream(execution), home.call is None and this_task() == home.task
    with execution.lock:
        is_replaying = in_order and order is not None and order.is_replaying
    if home.call is not None or not stream.is_repeat(text, is_replaying=is_replaying):
        execution.history.emitters.add(home.path)
        stream.add(Emitted(home.path, text, in_order))
    if stream.is_full and home.in_transaction is None:  # A writer that outruns the disk waits.
        await execution.flush_stream(runner)


def reset(scope: Scope) -> None:
    """Before a step runs: if it has emitted before, tell readers to drop that."""
    emitters = scope.execution.history.emitters
    stale = [scope.path] if scope.path in emitters else []
    if (before := paths.use_before(scope.path)) is not None:
        # A loop is using its name again, so the steps inside it run again too.
        inside = before + paths.SEPARATOR
        stale += sorted(
            each for each in emitters.copy() if each == before or each.startswith(inside)
        )
    for path in stale:
        _stream(scope.execution).add(Emitted(path, "null", reset=True))


def _stream(execution: Execution) -> Stream:
    with execution.lock:
        if execution.stream is None:
            database, earlier = execution.owner.database, execution.history.emitted
            execution.stream = Stream(database, execution.row, execution.changed, earlier)
        return execution.stream
