"""A caller's side of an operation: record it, and for `run`, take it to its end."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import msgspec
from msgspec.structs import replace

from journal.engine import attempt, entering, family, ledger
from journal.engine.attempt import AttemptResult, still_open
from journal.engine.core import Engine
from journal.engine.flow import resting
from journal.engine.following import Follower, is_for_caller
from journal.engine.ledger import Decided
from journal.engine.owner.calls import ActiveCall
from journal.engine.replay import recording
from journal.engine.replay.execution import DurableCall, Setting
from journal.engine.request import Request
from journal.engine.runners import Runner
from journal.engine.waiting import Watch
from journal.engine.waiting import must_stay as must_stay
from journal.model import redaction
from journal.model.errors import (
    Cancelled,
    Closed,
    Failed,
    JournalError,
    KeyConflict,
    Rejected,
    StorageError,
    Uncertain,
    Unsettled,
)
from journal.model.records import Row
from journal.model.transitions import Wait
from journal.store.database import Tx
from journal.store.queries import intents

FOR_A_CALLER = Setting(lambda: 0.5, has_caller=True)

_ERRORS = {"rejected": Rejected, "failed": Failed, "cancelled": Cancelled, "uncertain": Uncertain}


def run(
    engine: Engine, runner: Runner, request: Request, timeout: float | None = None
) -> Coroutine[Any, Any, Any]:
    """Take a new or known intent to its end. Return its result, or raise why there is none."""
    if request.scope is None or request.place is None:
        return _run(engine, runner, request, timeout, FOR_A_CALLER)
    nested = _run_nested(engine, runner, request, timeout)
    return entering.regaining(engine, runner, request.scope, nested)


async def _run_nested(
    engine: Engine, runner: Runner, request: Request, timeout: float | None
) -> Any:
    assert request.scope is not None and request.place is not None
    parent = request.scope.execution
    with DurableCall(request.scope) as call:
        request.call = call
        call.stays |= timeout is not None or request.kind.is_built_in or must_stay(call)
        if (known := request.place.known) is not None:
            parent.history.meet(known)
        body = functools.partial(_run_child, engine, runner, request, timeout)
        if request.kind.is_built_in:
            return await body()
        entry = recording.look_up(call, request.place.name, "child")
        return await recording.with_errors_kept(call, runner, entry, body)


async def _run_child(
    engine: Engine, runner: Runner, request: Request, timeout: float | None
) -> Any:
    assert request.call is not None and request.place is not None
    if (known := request.place.known) is not None and known.is_settled:
        return result_of(engine, AttemptResult(ledger.check_payload(request, known)))
    if not request.kind.is_built_in:
        await resting.rest(engine, runner, request.call)
    return await _run(engine, runner, request, timeout, request.call.scope.execution.setting)


async def _run(
    engine: Engine, runner: Runner, request: Request, timeout: float | None, setting: Setting
) -> Any:
    watch = None if timeout is None else Watch(engine, runner, timeout, request.call)
    with engine.admit() as call:
        needs_place = setting.places is not None and request.kind.name in setting.places.limits
        decided = await attempt.record(engine, runner, request, None if needs_place else call)
        if request.call is None:
            result = await _see_through(engine, runner, call, decided, request, setting, watch)
        else:
            request.call.scope.execution.history.meet(decided.row)
            async with letting_go(engine, runner, request.call, [decided.row.id]):
                result = await _see_through(engine, runner, call, decided, request, setting, watch)
        return result_of(engine, result)


async def _see_through(
    engine: Engine,
    runner: Runner,
    call: ActiveCall,
    decided: Decided,
    request: Request,
    setting: Setting,
    watch: Watch | None,
) -> AttemptResult:
    is_claimed = decided.decision.action == "proceed"
    # On a loop, a caller that may time out leaves the attempt to a task, which then goes on.
    may_leave = runner.is_async and watch is not None
    if is_claimed and not may_leave:
        result = await attempt.attempt(engine, runner, call, decided, setting, request.value)
    elif decided.row.state == "uncertain":
        result = AttemptResult(await attempt.probe_again(engine, runner, decided.row))
    else:
        result = AttemptResult(decided.row)
    if result.row.has_ended or is_for_caller(result):
        return result
    watch = watch or Watch(engine, runner, None, request.call)
    follower = Follower(engine, runner, call, setting, watch, wait_for(decided.row))
    if is_claimed and may_leave:
        follower.crew.start(
            decided.row.id,
            lambda own: attempt.attempt(engine, runner, own, decided, setting, request.value),
            call.hand_over(decided.row),
        )
    return await follow(follower, decided.row.id)


def wait_for(row: Row, until: float | None = None) -> Wait:
    return Wait(row.label, family.row_topic(row.id), until)


async def follow(follower: Follower, intent_id: int) -> AttemptResult:
    try:
        result = await follower.follow()
    except (StorageError, Closed) as error:
        raise still_open(intent_id, error) from error
    assert result is not None
    return result


class letting_go:
    """Surrounds a wait for children, and sees to them if the parent stops waiting.

    After the handler's own cancellation they rest. After a `timeout` they go on by themselves.
    A class, as thousands may be open at once, and the collector searches a generator's many parts.
    """

    __slots__ = ("_call", "_engine", "_ids", "_runner")

    def __init__(
        self, engine: Engine, runner: Runner, call: DurableCall | None, ids: list[int]
    ) -> None:
        self._engine, self._runner, self._call, self._ids = engine, runner, call, ids

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None or self._call is None:
            return
        parent, ids = self._call.scope.execution, self._ids
        database, what = self._engine.database, "the end of a wait"

        def detach(tx: Tx) -> None:
            for row in filter(None, (intents.load(tx, each) for each in ids)):
                if row.parent_id == parent.row.id and not row.has_ended:
                    intents.save(tx, replace(row, awaited=False))

        def abandon(tx: Tx) -> None:
            family.abandon(tx, parent.row.id, ids)

        if isinstance(error, asyncio.CancelledError):
            if not parent.root.is_unwound and not parent.kind.is_built_in:
                with contextlib.suppress(JournalError):
                    await self._runner.write(database, abandon, what, firm=True)
        elif isinstance(error, Unsettled) and error.__cause__ is None:
            await self._runner.write(database, detach, what)


async def submit(
    engine: Engine,
    runner: Runner,
    request: Request,
    what: str | None = None,
    record: Callable[[Tx], Row] | None = None,
    commit: Callable[[Callable[[Tx], Row]], Awaitable[Row]] | None = None,
) -> Row:
    """Only record. `record` stands in for the plain insert, and `commit` for the transaction."""

    async def in_own_transaction(work: Callable[[Tx], Row]) -> Row:
        if not engine.owner.id:
            await runner.offload(engine.start)
        named = what or request.kind.intent_words
        try:
            return await runner.write(engine.database, work, named)
        finally:
            engine.signal.fire()

    work = record or (lambda tx: ledger.record(engine, tx, request).row)
    if request.scope is None or request.place is None:
        with engine.admit():
            return await (commit or in_own_transaction)(work)
    with DurableCall(request.scope, is_borrowed=commit is not None) as call, engine.admit():
        request.call, row = call, request.place.known
        if row is None:
            row = await (commit or in_own_transaction)(work)
        request.scope.execution.history.meet(row)
        return ledger.check_payload(request, row)


def result_of(engine: Engine, result: AttemptResult) -> Any:
    """The result of a row that has ended, or the error that stands for its state."""
    row, outcome = result
    if row.state == "done":
        if outcome is not None and outcome.verdict == "done":
            return outcome.value
        return decoded(engine, row.kind, row.result or "null", row.label)
    if outcome is not None and is_for_caller(result):
        raise outcome.value
    why = row.error or ""
    if row.state in ("failed", "uncertain"):
        why = f"{row.label} is {row.state}: {why}"
    error = _ERRORS.get(row.state, Unsettled)(why, row.id)
    cause = outcome.value if outcome is not None else None
    raise error from (cause if isinstance(cause, BaseException) else None)


def decoded(engine: Engine, kind: str, result: str, label: str) -> Any:
    """A stored result: as its handler declares it, or as plain JSON if that is not here."""
    if result == redaction.ERASED:
        raise KeyConflict(f"{label} was erased, and its result with it")
    with contextlib.suppress(ValueError):
        known = engine.kinds.get(kind)
        return known.results.decode(result) if known else msgspec.json.decode(result)
    raise JournalError(
        f"{label} is done, but its result does not fit the handler's return type; "
        "read it with journal.get()"
    )
