"""Durable calls that involve other intents: run or submit one, run many, or wait for any.

A child's result is stored with the child. Its parent's record holds only the child's id, and the
call's place in the order. An error is copied, though, since an operator may yet retry the child.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self

from msgspec.structs import replace

from journal.engine import caller as callers
from journal.engine import family, lifecycle, moves
from journal.engine.caller import Caller
from journal.engine.eligibility import Decided
from journal.engine.handler import timers
from journal.engine.handler.calls import DurableCall, must_stay
from journal.engine.handler.codecs import codec_for
from journal.engine.replay import permits
from journal.engine.replay.execution import Scope
from journal.engine.replay.recording import Write
from journal.engine.request import Request
from journal.engine.runners import Runner, ignore
from journal.engine.scheduler import AttemptResult
from journal.model import paths
from journal.model.errors import (
    Closed,
    Duration,
    IntentError,
    JournalError,
    StorageError,
    Unsettled,
    check_seconds_or_none,
)
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.model.step import UNDECLARED
from journal.store.database import Tx
from journal.store.queries import intents, steps, waits


class Awaiting:
    """Surrounds a call's wait for other rows, and sees to them if the call stops waiting.

    After the handler's own cancellation, its children are abandoned: none is started again until
    it asks for them. After a `timeout` they go on by themselves.
    """

    __slots__ = ("call", "caller", "ids")

    def __init__(self, call: DurableCall, timeout: float | None = None) -> None:
        self.call, self.ids = call, list[int]()
        call.stays |= timeout is not None or must_stay(call)
        self.caller = caller = Caller(call.execution.engine, call.runner)
        caller.call = call
        if timeout is not None:
            caller.give_up_at, caller.must_return = time.monotonic() + timeout, True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.caller.leave()
        parent = self.call.execution
        if not self.ids or error is None:
            return
        database, what = parent.owner.database, "the end of a wait"
        if isinstance(error, asyncio.CancelledError):
            if not self.call.home.is_unwound and not parent.kind.is_built_in:
                with contextlib.suppress(JournalError):
                    await self.call.runner.write(database, self._abandon, what, on_commit=ignore)
        elif isinstance(error, Unsettled) and error.__cause__ is None:
            await self.call.runner.write(database, self._detach, what)

    def _abandon(self, tx: Tx) -> None:
        self._stop_waiting(tx)
        family.abandon_children(tx, self.call.execution.row.id, self.ids)

    def _detach(self, tx: Tx) -> None:
        self._stop_waiting(tx)
        for row in intents.load_all(tx, self.ids):
            if row.parent_id == self.call.execution.row.id and not row.has_ended:
                intents.save(tx, replace(row, awaited=False))

    def _stop_waiting(self, tx: Tx) -> None:
        if self.call.record.sort != "map":
            for each in self.ids:
                waits.drop(tx, self.call.execution.row.id, family.row_topic(each))

    def insert(self, tx: Tx, write: Write, requests: Sequence[Request]) -> list[Decided]:
        """Record children that the call waits for, or find them by their keys."""
        parent, kind = write.execution.row, requests[0].kind
        for request in requests:
            request.awaited = True
        if not write.is_linked and not kind.is_built_in:
            intents.link(tx, parent.id)
        found = lifecycle.insert(tx, requests)
        self.ids = [each.row.id for each in found]
        for decided in found:
            if decided.decision is lifecycle.KNOWN:
                note_wait(tx, parent, decided.row, is_endless=not self.caller.must_return)
        return found

    async def begin(self, limit: str | None, *, is_built_in: bool = False) -> None:
        """Wait until children may start, and release the permits that they may need."""
        call, execution = self.call, self.call.execution
        call.stays |= is_built_in
        call.needs_limit = limit
        await call.catch_up()
        if execution.attempt.is_resting:
            await execution.attempt.scheduler.resume(execution.attempt, call.runner)
        if execution.has_permits and not is_built_in:
            await permits.release(execution, call.runner, permits.idle_around(call))


def note_wait(tx: Tx, waiter: Row, row: Row, *, is_endless: bool) -> None:
    """Store that one row depends on another which is not its child.

    That keeps the other from being pruned, and lets a wait in the opposite direction be refused.
    """
    if row.parent_id != waiter.id or not row.awaited:
        waits.note_seen(tx, waiter.id, row.id)
        if is_endless and not row.has_ended:
            intents.link(tx, waiter.id)
            waits.add(tx, waiter.domain, waiter.id, family.row_topic(row.id))


async def keeping_errors(call: DurableCall, wait: Awaitable[Any]) -> Any:
    """Make history of how another row let this call down, since that row may yet change."""
    try:
        return await wait
    except IntentError as error:
        is_outage = isinstance(error.__cause__, StorageError | Closed) and type(error) is Unsettled
        if (
            not is_outage
            and call.execution.broken is None
            and not call.execution.attempt.is_cancelled
        ):
            await call.keep_error(error)
        raise


def _refer_to(call: DurableCall, row: Row) -> None:
    """Note the id of a child that is on disk already. The next write carries that."""
    if (record := call.record).state != "done":
        with call.execution.lock:
            record.state, record.result = "done", str(row.id)
            call.execution.history.unsaved[record.name] = record


def _call_of(request: Request, runner: Runner) -> DurableCall:
    scope, child = request.scope, request.child
    assert scope is not None and child is not None
    once = request.kind.at_most_once and bool(child.function)
    return DurableCall(scope, runner, child.path, "child", None, child.function, once)


async def run(request: Request, runner: Runner, timeout: float | None) -> Any:
    async with _call_of(request, runner) as call:
        if call.record.state == "caught":
            raise call.replayed_error()
        running = _run(call, request, timeout)
        if request.kind.is_built_in:
            return await running
        value = await keeping_errors(call, running)
        await call.finish_for_first_time()
        return value


async def _run(call: DurableCall, request: Request, timeout: float | None) -> Any:
    assert request.child is not None
    if (known := request.child.known) is not None:
        _refer_to(call, request.check_payload(known))
        if known.is_settled:
            return callers.result_of(request.engine, AttemptResult(known))
    async with Awaiting(call, timeout) as awaiting:
        caller, kind = awaiting.caller, request.kind
        request.claimant = caller if caller.may_claim(request) else None
        await awaiting.begin(kind.limit, is_built_in=kind.is_built_in)

        def record(tx: Tx, write: Write) -> list[Decided]:
            found = awaiting.insert(tx, write, [request])
            write.stage(tx, call.record, state="done", result=str(found[0].row.id))
            return found

        caller.confirm(found := await call.write(kind.intent_words, record, is_new_call=True))
        return callers.result_of(request.engine, await caller.see_through(found[0]))


async def run_many(requests: Sequence[Request], runner: Runner) -> list[Any]:
    scope, children = requests[0].scope, [each.child for each in requests if each.child]
    assert scope is not None
    path, function = f"{children[0].path}ren", children[0].function
    async with DurableCall(scope, runner, path, "children", None, function) as call:
        known = [child.known for child in children if child.known and child.known.is_settled]
        if len(known) == len(requests):
            rows = map(Request.check_payload, requests, known)
            results = [callers.result_of(scope.execution.engine, AttemptResult(r)) for r in rows]
        else:
            results = await _run_many(call, requests)
        await call.finish_for_first_time()
        return results


async def _run_many(call: DurableCall, requests: Sequence[Request]) -> list[Any]:
    async with Awaiting(call) as awaiting:
        await awaiting.begin(requests[0].kind.limit)

        def record(tx: Tx, write: Write) -> list[Decided]:
            found = awaiting.insert(tx, write, requests)
            for request, decided in zip(requests, found, strict=True):
                assert request.child is not None
                part = call.find_part(request.child.path, "child")
                write.stage(tx, part, state="done", result=str(decided.row.id))
            return found

        return await callers.run_many(
            awaiting.caller, requests, lambda what: call.write(what, record, is_new_call=True)
        )


async def submit(request: Request, runner: Runner, record: Callable[[Tx], Row], what: str) -> Row:
    assert request.child is not None
    async with _call_of(request, runner) as call:
        if (row := request.child.known) is not None:
            _refer_to(call, request.check_payload(row))
            return row

        def record_and_refer(tx: Tx, write: Write) -> Row:
            row = record(tx)
            if row.parent_id != write.execution.row.id:
                waits.note_seen(tx, write.execution.row.id, row.id)
            write.stage(tx, call.record, state="done", result=str(row.id))
            return row

        await call.catch_up()
        return await call.write(what, record_and_refer, is_new_call=True)


def in_callers_transaction(request: Request, record: Callable[[Tx], Row]) -> Callable[[Tx], Row]:
    """A nested submit that the application may yet roll back has no place in the order."""
    assert request.scope is not None and request.child is not None
    execution, child = request.scope.execution, request.child

    def record_and_refer(tx: Tx) -> Row:
        if execution.read_status(tx).cancel_requested and execution.may_be_stopped:
            execution.refuse_as_cancelled()
        if (row := child.known) is None:
            with execution.lock:
                part = replace(execution.history.find(child.path, "child"), state="done")
            part.result = str((row := record(tx)).id)
            steps.save(tx, [(execution.row, part)])
            if row.parent_id != execution.row.id:
                waits.note_seen(tx, execution.row.id, row.id)
        return request.check_payload(row)

    return record_and_refer


async def result(
    scope: Scope, runner: Runner, intent_id: int, wait: Duration | None, returns: Any
) -> Any:
    moves.check_id(intent_id)
    timeout = check_seconds_or_none(wait, "timeout")
    codec = None if returns is UNDECLARED else codec_for(returns, scope.execution.engine.max_bytes)
    stem = paths.join(scope.path, f"result {intent_id}")
    async with DurableCall(scope, runner, f"{stem}#{scope.count(stem)}", "result") as call:
        alarm = call.find_part(f"{call.record.name} timeout", "alarm")
        if call.record.state == "caught":
            raise call.replayed_error()
        if call.record.state != "done":
            row = await keeping_errors(call, _ended(call, intent_id, alarm, timeout))
            stored = json.dumps([row.kind, row.result or "null"])
            await call.keep_outcome(f"the result of {row.label}", stored)
        kind, text = json.loads(call.record.result)
        return callers.decoded(scope.execution.engine, kind, text, f"intent {intent_id}", codec)


async def _ended(
    call: DurableCall, intent_id: int, alarm: CallRecord, timeout: float | None
) -> Row:
    engine = call.execution.engine

    def begin(tx: Tx, write: Write) -> tuple[Row, float | None]:
        row = moves.row_of(engine, tx, intent_id)
        note_wait(tx, write.execution.row, row, is_endless=timeout is None)
        return row, None if timeout is None else timers.set_alarm(tx, write, alarm, timeout)

    async with Awaiting(call) as awaiting:
        await awaiting.begin(None)
        row, until = await call.write(f"a wait for intent {intent_id}", begin, is_new_call=True)
        awaiting.ids, awaiting.caller.needs_handler = [intent_id], False
        ended = (
            AttemptResult(row) if row.has_ended else await awaiting.caller.follow_row(row, until)
        )
    callers.result_of(engine, ended)
    return ended.row
