"""A map: one child for each payload, a bounded number at once, and one wait for them all."""

from collections.abc import Iterable
from typing import Any

import msgspec

from journal.engine import caller as callers
from journal.engine import family
from journal.engine.handler.calls import DurableCall
from journal.engine.handler.children import Awaiting
from journal.engine.kind import Kind
from journal.engine.replay import naming
from journal.engine.replay.execution import Failure, Scope
from journal.engine.replay.recording import Write
from journal.engine.request import Request, check_depth, prepare
from journal.engine.runners import Runner
from journal.engine.scheduler import AttemptResult, existing
from journal.model import paths, raised
from journal.model.errors import IntentError, InvalidInput, KeyConflict, misuse
from journal.model.records import Row
from journal.model.step import Step
from journal.model.text import describe
from journal.model.transitions import Blocked
from journal.store.database import Tx
from journal.store.queries import intents, maps


class _Children(msgspec.Struct, array_like=True):
    """A map's record. In a fork, the parent is the original."""

    parent_id: int
    ids: list[int]
    at_once: int = 0
    """For children that an operator reopens. Formats before 0010 did not keep it."""


async def run_map(
    scope: Scope,
    runner: Runner,
    step: Step,
    kind: Kind,
    payloads: Iterable[Any],
    concurrency: int | None,
    return_exceptions: bool,
) -> list[Any]:
    if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
        raise InvalidInput(f"concurrency must be a whole number from 1, not {concurrency!r}")
    check_depth(scope)
    requests = [_request(scope, step, kind, *each) for each in enumerate(payloads)]
    path, _ = naming.use_name(scope, step.name, step.was)
    async with DurableCall(scope, runner, path, "map", None, f"operation {kind.name}") as call:
        async with Awaiting(call) as awaiting:
            if not call.record.ended:
                await awaiting.begin(kind.limit)
            if call.record.state != "done":
                await _record(awaiting, requests, concurrency or len(requests))
            children = msgspec.json.decode(call.record.result, type=_Children)
            if len(children.ids) != len(requests):
                why = f"map {path!r} was recorded with {len(children.ids)} payloads"
                raise misuse(KeyConflict(f"{why}, not {len(requests)}; compute them in a step"))
            awaiting.ids = children.ids
            rows = await _ended(awaiting, children) if requests else []
        for request, row in zip(requests, rows, strict=True):
            request.check_payload(row)
        results = await _results(call, rows, return_exceptions)
        await call.finish_for_first_time()
        return results


def _request(scope: Scope, step: Step, kind: Kind, number: int, payload: Any) -> Request:
    try:
        request = prepare(scope.execution.engine, kind, payload, nest=False)
    except InvalidInput as error:
        why = f"child {number} of map {step.name!r}: {error}; no child was recorded"
        raise InvalidInput(why) from error
    request.scope, request.linked = scope, True
    return request


async def _record(awaiting: Awaiting, requests: list[Request], at_once: int) -> None:
    call, record = awaiting.call, awaiting.call.record
    parent_id, name = call.execution.row.id, paths.digest(record.name)
    for request in requests[at_once:]:
        request.blocked_on = f"its turn in map {record.name!r}"

    def record_all(tx: Tx, write: Write) -> None:
        ids = [each.row.id for each in awaiting.insert(tx, write, requests)] if requests else []
        maps.add(
            tx, [maps.Member(each, parent_id, name, n >= at_once) for n, each in enumerate(ids)]
        )
        children = msgspec.json.encode(_Children(parent_id, ids, at_once)).decode()
        write.stage(tx, record, state="done", result=children)

    await call.write(f"the children of {record.name!r}", record_all, is_new_call=True)


async def _ended(awaiting: Awaiting, children: _Children) -> list[Row]:
    """Wait until every child has ended."""
    call, caller, ids = awaiting.call, awaiting.caller, children.ids
    path, caller.needs_handler = call.record.name, False

    def load(tx: Tx) -> list[Row]:
        found = {row.id: row for row in intents.load_all(tx, ids)}
        return [existing(found.get(each), each) for each in ids]

    if not call.record.ended:
        count = "1 child" if len(ids) == 1 else f"{len(ids):,} children"
        topic = family.map_topic(children.parent_id, paths.digest(path))
        await caller.follow(Blocked(f"the {count} of map {path!r}", topic), ids[0])
    while True:
        rows = await call.runner.read(caller.owner.database, load)
        # One that an operator has retried is open again, and no longer part of the map.
        reopened = [(n, row) for n, row in enumerate(rows) if not row.has_ended]
        unknown = [row for n, row in reopened if _error_record(call, n).state != "caught"]
        if not unknown:
            return rows
        await awaiting.begin(None)
        await caller.follow_row(unknown[0])


def _error_record(call: DurableCall, number: int) -> Any:
    return call.find_part(f"{call.record.name}>[{number}]", "child")


async def _results(call: DurableCall, rows: list[Row], return_exceptions: bool) -> list[Any]:
    """Errors are copied into the parent's history, since their children may yet be retried."""
    execution, results, failures = call.execution, list[Any](), list[Failure]()
    history, is_new = execution.history, not call.record.ended
    for number, row in enumerate(rows):
        may_have_failed = history.old or f"{call.record.name}>[{number}]" in history.records
        record = _error_record(call, number) if may_have_failed or row.state != "done" else None
        if record is not None and record.state == "caught":
            failure = Failure(
                record, raised.rebuild(record.result, call.stop_at_lost), True, part_of=call.record
            )
        else:
            try:
                results.append(callers.result_of(execution.engine, AttemptResult(row)))
                continue
            except IntentError as error:
                failure = Failure(record, error, part_of=call.record)  # type: ignore[arg-type]
        results.append(failure.error)
        failures.append(failure)
        if not return_exceptions:
            break
    with execution.lock:
        for failure in (each for each in failures if not each.is_replayed):
            record, frozen = failure.record, raised.freeze(failure.error)  # type: ignore[arg-type]
            if record.error is not None:
                call.note_failed_again()
            record.state, record.result, record.error = "caught", frozen, describe(failure.error)  # type: ignore[arg-type]
            history.unsaved[record.name] = record
        call.body.failures += failures
    if failures and is_new:
        # As a new call, since the children may have been cancelled along with their parent.
        await call.write(f"the errors of {call.record.name!r}", is_new_call=True)
    if failures and not return_exceptions:
        call.fail_with(failures[0])
        raise results[-1]
    return results
