"""All that a kind of intent may use. The built-in kinds import nothing else of the engine.

To add one, register a `Kind` with a handler, `prepare` a request, and `run` it. To record it along
with other changes, call `record` in your own transaction, and then `complete`. Retries, takeovers
and recovery follow from that.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from journal.engine import caller as _caller
from journal.engine import context as _context
from journal.engine import lifecycle as _lifecycle
from journal.engine.caller import Caller
from journal.engine.core import Engine, Source, log
from journal.engine.delivery import Delivery
from journal.engine.eligibility import Decided, assess
from journal.engine.family import wake_one
from journal.engine.handler import children as _children
from journal.engine.handler.calls import DurableCall
from journal.engine.intent import Intent
from journal.engine.kind import Kind, is_async, stand_in
from journal.engine.loops import block_on
from journal.engine.moves import advance, cancel, conclude, save
from journal.engine.operation import Operation, kind_of, submit
from journal.engine.questions import store_answer
from journal.engine.replay.execution import enclosing as _enclosing
from journal.engine.replay.recording import Write
from journal.engine.request import Request, prepare
from journal.engine.runners import ASYNCIO, BLOCKING, Runner, in_thread, run_sync
from journal.engine.scheduler import AttemptResult as _AttemptResult
from journal.engine.scheduler import existing as _existing
from journal.engine.scheduler import still_open as _still_open
from journal.engine.waits import Wait, looks
from journal.model import paths as _paths
from journal.model.decision import Decision
from journal.model.errors import JournalError
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import intents as _intents

__all__ = [
    "ASYNCIO",
    "BLOCKING",
    "Caller",
    "Decided",
    "Delivery",
    "DurableCall",
    "Engine",
    "Intent",
    "Kind",
    "Operation",
    "Request",
    "Runner",
    "Source",
    "Wait",
    "Write",
    "advance",
    "assess",
    "attempt",
    "block_on",
    "calling",
    "cancel",
    "carry_out",
    "claim",
    "complete",
    "conclude",
    "durable_call",
    "held_rows",
    "in_thread",
    "is_async",
    "kind_of",
    "log",
    "looks",
    "prepare",
    "read_back",
    "record",
    "run",
    "run_sync",
    "save",
    "stand_in",
    "store_answer",
    "submit",
    "wake_one",
]

_T = TypeVar("_T")


def run(request: Request, timeout: float | None = None) -> Any:
    """Record, act and settle in this thread. Return the result, or raise why there is none."""
    to_its_end = _caller.run if request.scope is None else _children.run
    return run_sync(to_its_end(request, BLOCKING, timeout))


def record(tx: Tx, request: Request, caller: Caller | None = None) -> Decided:
    """Add a row, or find the one with its key. A `caller` claims it too, if nothing is ahead."""
    request.claimant = caller
    return _lifecycle.insert(tx, (request,))[0]


def read_back(engine: Engine, work: Callable[[Tx], _T]) -> _T:
    """Read a few rows that were just written, from the writer's cache if the writer is free.

    Unlike in `database.read`, each statement may see a later state than the one before it.
    """
    found = engine.database.glance(work)
    return engine.database.read(work) if found is None else found


def claim(tx: Tx, caller: Caller, row: Row) -> Decided:
    """Claim a loaded row that no handler runs, for a `Delivery`."""
    decided = Decided(row, Decision("proceed", "it is claimed"))
    if (attempt := _lifecycle.take(caller.engine, tx, caller, decided)) is not None:
        _lifecycle.write_claims(tx, [attempt])
    return decided


@contextlib.contextmanager
def calling(engine: Engine, runner: Runner = BLOCKING) -> Iterator[Caller]:
    """A scheduler that can claim rows. Those that it has not settled in the end are released."""
    caller = Caller(engine, runner)
    try:
        yield caller
    finally:
        caller.leave()


def attempt(caller: Caller, decided: Decided) -> _AttemptResult:
    """Make one attempt at a row, if a transaction that has committed claimed it."""
    caller.confirm([decided])
    try:
        run_sync(caller.serve())
    except JournalError as error:
        raise _still_open(decided.row.id, error) from error
    return caller.results.get(decided.row.id) or _AttemptResult(decided.row)


def complete(engine: Engine, intent_id: int, *, patient: bool = True) -> _AttemptResult:
    """See a recorded row to its end. If not `patient`, wait out no backoff and no gate."""
    with calling(engine) as caller:
        engine.start()
        caller.is_patient = patient
        row = _existing(engine.database.read(lambda tx: _intents.peek(tx, intent_id)), intent_id)
        return run_sync(caller.follow_row(row))


def carry_out(
    engine: Engine, ids: Iterable[int], leads_to: Callable[[Tx, Row], list[int]], *, patient: bool
) -> dict[int, Row]:
    """Run those of these rows that are due, and in turn those that each one `leads_to`.

    A chain of any length takes no more stack than one row. A `patient` caller waits out retries.
    """

    def is_due(tx: Tx) -> bool:
        row = _intents.peek(tx, intent_id)
        return row is not None and assess(engine, tx, row).decision.action != "wait"

    def claim(tx: Tx) -> Decided:
        row = _existing(_intents.load(tx, intent_id), intent_id)
        return _lifecycle.claim(engine, tx, caller, [row])[0]

    ran, unseen = dict[int, Row](), deque(ids)
    with _context.inside(None):
        while unseen and not engine.owner.closing:
            if (intent_id := unseen.popleft()) in ran or not engine.database.read(is_due):
                continue
            with calling(engine) as caller:
                result = attempt(caller, engine.database.write(claim, "the claim of an intent"))
            row, outcome = result.row, result.outcome
            if patient and outcome and outcome.verdict == "error" and not row.is_settled:
                row = complete(engine, intent_id).row
            ran[intent_id] = row
            unseen += engine.database.read(lambda tx: leads_to(tx, ran[intent_id]))
    return ran


def held_rows(engine: Engine) -> Iterator[Row]:
    """The rows inside whose attempts the current code runs, innermost first."""
    scope = _enclosing(engine)
    execution = scope and scope.execution
    while execution:
        if not execution.is_over:
            yield execution.row
        execution = execution.attempt.outer


def durable_call(engine: Engine, runner: Runner, label: str) -> DurableCall | None:
    """A call for a replay to find again, if the current code is in a user's operation."""
    scope = _enclosing(engine)
    if scope is None or scope.execution.kind.is_built_in:
        return None
    stem = _paths.join(scope.path, label)
    return DurableCall(scope, runner, f"{stem}#{scope.count(stem)}", "claim")
