"""The permits that one attempt holds under shared limits.

A permit is held only while work executes. A call that waits releases those of the bodies around
it, and acquires them again before they go on. If another task of such a body may still be at work,
its permit is kept.
"""

import time

from journal.engine.attempt import Permit
from journal.engine.limits import Limits
from journal.engine.replay.execution import Call, Execution, Scope
from journal.engine.runners import Runner, ignore
from journal.model import clock
from journal.model.decision import Decision
from journal.model.errors import JournalError
from journal.store.database import Tx
from journal.store.queries import limits

Obstacle = tuple[str, Decision] | None
"""The limit that has no permit to give, and why."""

_MOST_NEW_DATES, _FIRST_FURTHER_S, _FURTHEST_S = 12, 0.02, 30.0


def missing(scope: Scope) -> list[Permit]:
    """What work in `scope` needs and lacks. Of several under one limit, the innermost is enough."""
    needed: dict[str, Permit] = {}
    for each in scope.around():
        if each.permit is not None and not each.end:
            needed.setdefault(each.permit.limit, each.permit)
    return [permit for permit in needed.values() if not permit.is_held]


def idle_around(call: Call, *, is_quiet: bool = False) -> list[Permit]:
    """The permits that no work uses while `call` waits.

    `is_quiet`: the handler has done nothing for so long that its other tasks count as idle too.
    """
    execution, found = call.execution, []
    inner: Call | None = call
    with execution.lock:
        while inner is not None:
            is_alone = not inner.spawned and len(inner.body.active) == 1
            if not (is_quiet or (is_alone and not execution.tasks - _tasks_around(call))):
                break
            found.append(inner.home.permit)
            inner = inner.home.call
    if (reserved := execution.attempt.reserved) is not execution.attempt.permit:
        found.append(reserved)
    return [permit for permit in found if permit is not None and permit.is_held]


def _tasks_around(call: Call) -> set[object]:
    return {call.task, *(scope.task for scope in call.scope.around())}


def is_held_around(call: Call, limit: str | None) -> bool:
    permits = (scope.permit for scope in call.scope.around())
    return any(each and each.is_held and each.limit == limit for each in permits)


async def release(execution: Execution, runner: Runner, permits: list[Permit]) -> None:
    with execution.lock:
        released = [permit.give_up() for permit in permits if permit.is_held]

    def work(tx: Tx) -> None:
        for key, name in released:
            Limits(execution.engine, tx).release(execution.row, key, name)

    try:
        if released:  # Unflushed: after a power cut its owner is gone, and so it is free anyway.
            what = "the release of a permit"
            await runner.write(execution.owner.database, work, what, False, on_commit=ignore)
    except JournalError as error:
        execution.broken = execution.broken or error  # The attempt's end will release it.


def obstacle(call: Call, tx: Tx, permits: list[Permit]) -> Obstacle:
    execution = call.execution
    for permit in permits:
        if not _is_taken_by_sibling(call, tx, permit):
            group, is_start = execution.row.group_name, permit.is_start
            held = Limits(execution.engine, tx).obstacle(permit.limit, group, is_start=is_start)
            if held is not None:
                return permit.limit, held
    return None


def _is_taken_by_sibling(call: Call, tx: Tx, permit: Permit) -> bool:
    is_shared = any(scope.permit is permit for scope in call.scope.around())
    return is_shared and limits.has_permit(tx, call.execution.row.id, permit.key)


async def try_to_acquire(call: Call, permits: list[Permit]) -> Obstacle:
    """Take all these permits, or none.

    An idle permit under one of their limits is released in the same transaction, so that no one
    else can come between.
    """
    execution, attempt, row = call.execution, call.execution.attempt, call.execution.row
    names = {permit.limit for permit in permits}
    with execution.lock:
        # The claim has counted a start for the step that the row was parked for.
        reserved = (
            attempt.reserved if attempt.reserved and attempt.reserved.limit in names else None
        )
        refunded = [(reserved.key, reserved.limit)] if reserved and reserved.is_held else []
        swapped = [each.give_up() for each in idle_around(call) if each.limit in names]
        attempt.reserved = None if reserved else attempt.reserved
        keys = [permit.key for permit in permits]
    dated: set[Permit] = set()

    def acquire(tx: Tx) -> Obstacle:
        call.check_row(tx)
        limits.lock(tx, row.domain, *names)
        shared = Limits(execution.engine, tx)
        for key, name in refunded:
            shared.refund(row, key, name)
        for key, name in swapped:
            shared.release(row, key, name)
        if (found := obstacle(call, tx, permits)) is None:
            for permit, key in zip(permits, keys, strict=True):
                if _is_taken_by_sibling(call, tx, permit) or permit.key != key:
                    continue
                if shared.acquire(row, key, permit.limit, is_start=permit.is_start):
                    dated.add(permit)
        return found

    def note(found: Obstacle) -> Obstacle:
        with execution.lock:
            for permit, key in zip(permits, keys, strict=True):
                if found is None and permit.key == key:
                    permit.is_held, permit.is_start, permit.is_dated = True, False, permit in dated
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
        limits.lock(tx, row.domain, name)
        shared = Limits(engine, tx)
        shared.refund(row, key, name)
        if (usage := shared.usage(name)) is None:
            return None
        if usage.limit.rate is not None and usage.starts >= usage.limit.rate:
            return max((usage.oldest_start or 0.0) + usage.limit.per - tx.now, 0.001)
        shared.acquire(row, key, name, further=further)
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
