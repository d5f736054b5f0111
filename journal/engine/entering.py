"""Taking places inside a handler: for a step, and again after a wait."""

import time
from collections.abc import Awaitable
from typing import TypeVar

from journal.engine.core import Engine
from journal.engine.flow.gates import gates
from journal.engine.flow.resting import idle_holdings, steps_around
from journal.engine.owner.calls import Signal
from journal.engine.replay.execution import DurableCall, Execution, Scope
from journal.engine.replay.holdings import Holding, Holdings
from journal.engine.runners import Runner
from journal.engine.waiting import Watch, must_stay
from journal.model import clock
from journal.model.decision import Decision
from journal.model.errors import InvalidInput
from journal.model.transitions import Wait
from journal.store.database import Tx
from journal.store.queries import limits

T = TypeVar("T")
_Obstacle = tuple[str, Decision] | None

_MOST_NEW_DATES, _FIRST_FURTHER_S, _FURTHEST_S = 12, 0.02, 30.0


def add(call: DurableCall, name: str, path: str) -> Holding:
    """Say that a step needs a place. `enter` then takes it."""
    execution = call.scope.execution
    with execution.lock:
        holdings = execution.holdings = execution.holdings or Holdings()
        execution.serial += 1
        holding = Holding(name, f"attempt {execution.row.fence}, {path} {execution.serial}", call)
        holdings.all.append(holding)
        return holding


def remove(execution: Execution, holding: Holding) -> list[str]:
    """A step has ended. Returns the places to give up; none, the second time."""
    with execution.lock:
        assert execution.holdings is not None
        if holding not in execution.holdings.all:
            return []
        execution.holdings.all.remove(holding)
        return [holding.let_go()]


async def enter(engine: Engine, runner: Runner, call: DurableCall) -> list[Holding]:
    """Take every place that a call's work needs, all or none. Returns those that a rate counts."""
    entry, stays = _Entry(engine, runner, call), call.stays
    call.stays |= must_stay(call)
    try:
        return await entry.get()
    finally:
        call.stays = stays


async def regaining(engine: Engine, runner: Runner, scope: Scope, wait: Awaitable[T]) -> T:
    """Surrounds a wait, after which the handler goes on only with the places that it gave up."""
    try:
        value = await wait
    except Exception as error:
        if scope.execution.holdings is None:
            raise
        failure: Exception = error
    else:
        if scope.execution.holdings is not None:
            await _regain(engine, runner, scope)
        return value
    await _regain(engine, runner, scope)  # Not in the `except` block, which would pin the error.
    raise failure


async def _regain(engine: Engine, runner: Runner, scope: Scope) -> None:
    holdings = scope.execution.holdings or Holdings()
    if not scope.living.end and not all(e.is_held for e in holdings.around(steps_around(scope))):
        with DurableCall(scope) as call:
            for holding in await enter(engine, runner, call):
                await start_on_time(engine, runner, scope.execution, holding)


class _Entry:
    def __init__(self, engine: Engine, runner: Runner, call: DurableCall) -> None:
        self._engine, self._runner, self._call = engine, runner, call
        self._execution = call.scope.execution
        self._holdings = self._execution.holdings or Holdings()
        self._rated: set[str] = set()
        """The limits among those taken that have a rate."""

    async def get(self) -> list[Holding]:
        engine, runner, call = self._engine, self._runner, self._call
        watch, started = Watch(engine, runner, None, call), list[Holding]()
        while missing := self._missing():
            starting = [each for each in missing if each.is_start]
            obstacle = None if await self._inherit(missing) else await self._take(missing)
            started += [each for each in starting if obstacle is None and each.name in self._rated]
            while obstacle is not None:
                name, decision = obstacle
                if decision.cause == "undefined" and call.stays:
                    raise InvalidInput(decision.reason)
                wait = Wait(f"a place under limit {name!r}", limit=name)
                await watch.pause(decision.due_in, wait, decision.due_in or 0.0)
                obstacle = await watch.look(
                    lambda tx: self._obstacle(tx, self._missing(rests=True))
                )
            watch.act()
        return started

    def _missing(self, *, rests: bool = False) -> list[Holding]:
        """Of several under one limit only the innermost is needed, as the others wait for it."""
        call, holdings = self._call, self._holdings
        with self._execution.lock:
            if not rests:
                holdings.resting.discard(call)
            needed = {
                each.name: each for each in holdings.around([call, *steps_around(call.scope)])
            }
            return [each for each in needed.values() if not each.is_held]

    def _obstacle(self, tx: Tx, missing: list[Holding]) -> _Obstacle:
        row, open_gates = self._execution.row, gates(self._engine, tx)
        for each in missing:
            if not self._is_taken(tx, each, each.place):
                held = open_gates.limit(each.name, row.group_name, is_start=each.is_start)
                if held is not None:
                    return each.name, held
        return None

    def _is_taken(self, tx: Tx, holding: Holding, place: str) -> bool:
        """A sibling may have taken a place that is around both."""
        is_shared = holding.step is not self._call
        return is_shared and limits.has_place(tx, self._execution.row.id, place)

    async def _inherit(self, missing: list[Holding]) -> bool:
        """Have the place that the row's claim reserved, with no write: it is idle until then."""
        execution, call, heir = self._execution, self._call, missing[0]

        def is_plain(tx: Tx) -> bool:
            execution.stop_if_asked(tx, call)
            limit = limits.load(tx, execution.row.domain, heir.name)
            return limit is not None and not limit.rate and (limit.deferred_until or 0) <= tx.now

        if len(missing) > 1 or heir.step is not call or not self._holdings.reserved(heir.name):
            return False
        if not await self._runner.read(self._engine.database, is_plain):
            return False
        with execution.lock:
            return self._holdings.hand_reserved_to(heir)

    async def _take(self, missing: list[Holding]) -> _Obstacle:
        engine, execution, row = self._engine, self._execution, self._execution.row
        names = {each.name for each in missing}
        with execution.lock:
            # Swapped in one transaction, so that no one else can come between.
            idle = [each for each in idle_holdings(execution) if each.name in names]
            unused = [(each.let_go(), each.is_spare) for each in idle]
            spare = {each.name for each in idle if each.is_spare}
            places = [each.place for each in missing]
            for each in idle:
                each.is_spare = False

        def take(tx: Tx) -> _Obstacle:
            execution.stop_if_asked(tx, self._call)
            limits.lock(tx, row.domain, *names)
            open_gates = gates(engine, tx)
            for place, is_spare in unused:
                open_gates.leave(row, place, refund=is_spare)
            if (obstacle := self._obstacle(tx, missing)) is None:
                for each, place in zip(missing, places, strict=True):
                    if not self._is_taken(tx, each, place):
                        open_gates.enter(row, place, each.name, is_start=each.is_start)
                self._rated.update(filter(open_gates.has_rate, names))
            return obstacle

        def keep(obstacle: _Obstacle) -> None:
            with execution.lock:
                for each, place in zip(missing, places, strict=True):
                    if obstacle is None and each.place == place:
                        each.is_held, each.is_start = True, False
                        each.is_spare = each.name in spare and each.step is self._call

        what = "a place under a limit"
        keep(
            obstacle := await self._runner.write(engine.database, take, what, True, keep, firm=True)
        )
        return obstacle


async def start_on_time(
    engine: Engine, runner: Runner, execution: Execution, holding: Holding
) -> None:
    """Date a start anew if its work is about to begin late, or the rate could be exceeded."""
    row, place, further = execution.row, holding.place, 0.0

    def seconds_left(tx: Tx) -> float | None:
        if (at := limits.start_time(tx, row.id, place)) is None:
            return None
        limit = limits.load(tx, row.domain, holding.name)
        return None if limit is None else at - limit.lead / 2 - tx.now

    def date_anew(tx: Tx) -> float | None:
        limits.lock(tx, row.domain, holding.name)
        open_gates = gates(engine, tx)
        open_gates.refund(row, place)
        if (usage := open_gates.usage(holding.name)) is None:
            return None
        if usage.limit.rate is not None and usage.starts >= usage.limit.rate:
            return max((usage.oldest_start or 0.0) + usage.limit.per - tx.now, 0.001)
        open_gates.enter(row, place, holding.name, further=further)
        return None

    for _ in range(_MOST_NEW_DATES):
        asked_at = time.monotonic()
        left = await runner.read(engine.database, seconds_left)
        if left is None or time.monotonic() - asked_at <= left or not clock.is_real():
            return
        # The same lead would be too short again, on a busy machine or a distant server.
        further = min(2 * further + _FIRST_FURTHER_S, _FURTHEST_S)
        while pause := await runner.write(engine.database, date_anew, "a late start", False):
            await runner.pause(nothing := Signal(), nothing.count, pause)
