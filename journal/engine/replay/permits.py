"""The permits that one attempt holds under shared limits.

A permit is held only while work executes. A call that waits releases those of the bodies around
it, and acquires them again before they go on. If another task of such a body may still be at work,
its permit is kept.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping

from journal.engine.attempt import Permit
from journal.engine.limits import Limits, Obstacle
from journal.engine.replay.execution import Call, Execution, Scope
from journal.engine.runners import Runner, ignore
from journal.model import clock
from journal.model.errors import InvalidInput, JournalError, misuse
from journal.model.flow import LARGEST, Request, Units
from journal.store.database import Tx
from journal.store.queries import limits

_MOST_NEW_DATES, _FIRST_FURTHER_S, _FURTHEST_S = 12, 0.02, 30.0


def around(scope: Scope) -> Iterator[Permit]:
    """The permits of a body and of those around it, innermost first."""
    return (permit for each in scope.around() for permit in each.permits)


def begin_try(scope: Scope, units: Units) -> None:
    """Note what a try of a step needs."""
    label = f"attempt {scope.execution.row.fence}, {scope.path} {time.monotonic_ns()}"
    scope.permits = tuple(
        Permit(name, f"{label} {n}", count) for n, (name, count) in enumerate(units.items())
    )
    scope.execution.has_permits = True


def note_spent(scope: Scope, amounts: Mapping[str, float]) -> None:
    """Each amount corrects the estimate of the innermost step under the limit of its name."""
    if scope.execution.has_permits:
        with scope.execution.lock:
            for name, amount in amounts.items():
                if permit := next((each for each in around(scope) if each.limit == name), None):
                    permit.spent = (permit.spent or 0) + amount


def ending(scope: Scope) -> Callable[..., None] | None:
    """Give up a try's permits. Returns the work that stores that, and corrects their estimates.

    It belongs in the commit that keeps the result, if there is one, since others wait for it.
    """
    execution, row, corrections = scope.execution, scope.execution.row, []
    with execution.lock:
        released = [permit.give_up() for permit in scope.permits if permit.is_held]
        for permit in scope.permits:
            if permit.start_id is not None and permit.spent is not None:
                used = math.ceil(min(permit.spent, LARGEST))
                corrections.append((permit.limit, permit.start_id, permit.units, used))
                permit.start_id = None

    def work(tx: Tx, *_: object) -> None:
        shared = Limits(execution.engine, tx)
        for key, name in released:
            shared.release(row, key, name)
        for each in corrections:
            shared.correct(row, *each)

    return work if released or corrections else None


async def end_try(scope: Scope, runner: Runner) -> None:
    if (work := ending(scope)) is not None:
        await _write_release(scope.execution, runner, work)


def missing(scope: Scope) -> list[Permit]:
    """What work in `scope` needs and lacks. Of several under one limit, the innermost is enough."""
    needed: dict[str, Permit] = {}
    for each in scope.around():
        for permit in () if each.end else each.permits:
            needed.setdefault(permit.limit, permit)
    return [permit for permit in needed.values() if not permit.is_held]


def idle_around(call: Call, *, is_quiet: bool = False) -> list[Permit]:
    """The permits that no work uses while `call` waits.

    `is_quiet`: the handler has done nothing for so long that its other tasks count as idle too.
    """
    execution, found = call.execution, list[Permit]()
    inner: Call | None = call
    with execution.lock:
        while inner is not None:
            is_alone = not inner.spawned and len(inner.body.active) == 1
            if not (is_quiet or (is_alone and not execution.tasks - _tasks_around(call))):
                break
            found += inner.home.permits
            inner = inner.home.call
    found += (each for each in execution.attempt.reserved if each is not execution.attempt.permit)
    return [permit for permit in found if permit.is_held]


def _tasks_around(call: Call) -> set[object]:
    return {call.task, *(scope.task for scope in call.scope.around())}


def is_held_around(call: Call, limit: str | None) -> bool:
    return any(each.is_held and each.limit == limit for each in around(call.scope))


async def release(execution: Execution, runner: Runner, permits: list[Permit]) -> None:
    with execution.lock:
        released = [permit.give_up() for permit in permits if permit.is_held]

    def work(tx: Tx) -> None:
        for key, name in released:
            Limits(execution.engine, tx).release(execution.row, key, name)

    if released:
        await _write_release(execution, runner, work)


async def _write_release(execution: Execution, runner: Runner, work: Callable[[Tx], None]) -> None:
    try:  # Unflushed: after a power cut its owner is gone, and so it is free anyway.
        what = "the release of a permit"
        await runner.write(execution.owner.database, work, what, False, on_commit=ignore)
    except JournalError as error:
        execution.broken = execution.broken or error  # The attempt's end will release it.


def _requests(call: Call, tx: Tx, permits: list[Permit]) -> dict[Permit, Request]:
    """For those that no sibling has just taken. Raises if waiting for them could not help."""
    execution, row = call.execution, call.execution.row
    permits = [each for each in permits if not _is_taken_by_sibling(call, tx, each)]
    units = {each.limit: each.units for each in permits}
    if why := Limits(execution.engine, tx).refusal(units, row.group_name):
        raise misuse(InvalidInput(f"a step cannot start: {why}"))
    since = min((each.since for each in permits if each.since), default=round(tx.now, 3))
    for each in permits:
        each.since = since
    asker = row.id, row.priority, since
    return {e: Request(e.limit, e.units, row.group_name, e.is_start, *asker) for e in permits}


def _is_taken_by_sibling(call: Call, tx: Tx, permit: Permit) -> bool:
    is_shared = permit in around(call.scope)
    return is_shared and limits.permit_units(tx, call.execution.row.id, permit.key) > 0


def obstacle(call: Call, tx: Tx, scope: Scope) -> Obstacle | None:
    """Why work in `scope` cannot have what it lacks. A writing transaction reserves its turn."""
    shared, permits = Limits(call.execution.engine, tx), missing(scope)
    return shared.obstacle(list(_requests(call, tx, permits).values()), reserves=True)


async def reserve(call: Call, scope: Scope) -> None:
    database, what = call.execution.owner.database, "a reservation under a limit"
    await call.runner.write(database, lambda tx: obstacle(call, tx, scope), what, False)


async def try_to_acquire(call: Call, permits: list[Permit]) -> Obstacle | None:
    """Take all these permits, or none.

    An idle permit under one of their limits is released in the same transaction, so that no one
    else can come between.
    """
    execution, attempt, row = call.execution, call.execution.attempt, call.execution.row
    names = {permit.limit for permit in permits}
    with execution.lock:
        # The claim has counted starts for the step that the row was parked for.
        reserved = [each for each in attempt.reserved if each.limit in names]
        refunded = [(each.key, each.limit) for each in reserved if each.is_held]
        swapped = [each.give_up() for each in idle_around(call) if each.limit in names]
        attempt.reserved = tuple(each for each in attempt.reserved if each not in reserved)
        keys = {permit: permit.key for permit in permits}
    starts: dict[Permit, int | None] = {}

    def acquire(tx: Tx) -> Obstacle | None:
        call.check_row(tx)
        starts.clear()
        shared = Limits(execution.engine, tx)
        shared.lock()
        for key, name in refunded:
            shared.refund(row, key, name)
        for key, name in swapped:
            shared.release(row, key, name)
        requests = _requests(call, tx, permits)
        asked = list(requests.values())
        if refunded:  # It has had its turn, whoever has made a reservation since.
            asked = [each._replace(priority=LARGEST, since=0.0) for each in asked]
        if shared.obstacle(asked) is not None:
            return shared.obstacle(list(requests.values()), reserves=True)
        for permit, request in requests.items():
            if permit.key == keys[permit]:
                starts[permit] = shared.acquire(row, keys[permit], request)
        return None

    def note(found: Obstacle | None) -> Obstacle | None:
        with execution.lock:
            for permit, key in keys.items():
                if found is None and permit.key == key:
                    permit.is_held, permit.is_start, permit.since = True, False, None
                    permit.is_dated = starts.get(permit) is not None
                    permit.start_id = starts.get(permit) or permit.start_id
        return found

    what = "a permit under a limit"
    return note(await call.runner.write(execution.owner.database, acquire, what, on_commit=note))


async def start_on_time(execution: Execution, runner: Runner, permit: Permit) -> None:
    """Date a start anew if its work is about to begin late, or the rate could be exceeded."""
    engine, row, key, name, further = execution.engine, execution.row, permit.key, permit.limit, 0.0
    permit.is_dated = False

    def seconds_left(tx: Tx) -> float | None:
        if (at := limits.start_time(tx, row.id, key)) is None:
            return None
        limit = limits.load(tx, row.domain, name)
        return None if limit is None else at - limit.lead / 2 - tx.now

    def date_anew(tx: Tx) -> float | None:
        shared = Limits(engine, tx)
        shared.lock()
        shared.refund(row, key, name)
        request = Request(name, limits.permit_units(tx, row.id, key), row.group_name)
        if not request.units:
            return None
        for pool in shared.pools(name, row.group_name):
            if pool.started and pool.started + request.units > (pool.rate or math.inf):
                return max((pool.oldest_start or 0.0) + pool.limit.per - tx.now, 0.001)
        start_id = shared.acquire(row, key, request, further)
        permit.start_id = permit.start_id and start_id
        return None

    database = execution.owner.database
    for _ in range(_MOST_NEW_DATES):
        asked_at = time.monotonic()
        left = await runner.read(database, seconds_left)
        if left is None or time.monotonic() - asked_at <= left or not clock.is_real():
            return
        # The same lead would be too short again, on a busy machine or a distant server.
        further = min(2 * further + _FIRST_FURTHER_S, _FURTHEST_S)
        while pause := await runner.write(database, date_anew, "a late start", False):
            await runner.waker().wait(pause)
