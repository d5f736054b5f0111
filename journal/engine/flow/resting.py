"""A place is held only while work executes: a call that waits gives up those around it."""

from collections.abc import Callable
from typing import cast

from journal.engine.core import Engine
from journal.engine.flow.gates import gates
from journal.engine.replay.execution import DurableCall, Execution, Scope
from journal.engine.replay.holdings import Call, Holding
from journal.engine.runners import Runner
from journal.model.errors import JournalError
from journal.store.database import Tx


def steps_around(scope: Scope) -> list[DurableCall]:
    return [each.call for each in scope.around() if each.call is not None]


def idle_holdings(execution: Execution) -> list[Holding]:
    """Call it under the execution's lock."""

    def around(call: Call) -> list[DurableCall]:
        return steps_around(cast(DurableCall, call).scope)

    if execution.holdings is None or not any(each.is_held for each in execution.holdings.all):
        return []
    leaves = {each for each in execution.in_flight if not each.inner}
    found = list(execution.holdings.idle(leaves, around))
    if any(each.is_needed for each in found) and execution.has_busy_task():
        return [each for each in found if not each.is_needed]
    return found


async def rest(engine: Engine, runner: Runner, call: DurableCall) -> None:
    """A call has begun to wait. Its handler, and those that wait for that, may now be idle."""
    if (holdings := call.scope.execution.holdings) is not None:
        with call.scope.execution.lock:
            holdings.resting.add(call)
    execution: Execution | None = call.scope.execution
    while execution is not None:
        if execution.holdings is not None:
            with execution.lock:
                idle = idle_holdings(execution)
                places = [each.let_go() for each in idle]
                _look_again(execution, {each.name for each in idle})
            await give_up(engine, runner, execution, places)
        execution = execution.outer


def _look_again(execution: Execution, names: set[str]) -> None:
    """A step may be waiting for its own handler's place. Unwound now, it would wait so again."""
    for call in execution.in_flight if names else ():
        if call.wait is not None and call.wait.limit in names:
            call.wait = None


def leaving(engine: Engine, execution: Execution, places: list[str]) -> Callable[[Tx], None]:
    def leave(tx: Tx) -> None:
        for place in places:
            gates(engine, tx).leave(execution.row, place)

    return leave


async def give_up(engine: Engine, runner: Runner, execution: Execution, places: list[str]) -> None:
    if not places:
        return
    leave = leaving(engine, execution, places)
    try:
        # Unflushed: after a power cut its owner is gone, and so the place is free anyway.
        await runner.write(engine.database, leave, "the return of a place", False, firm=True)
    except JournalError as error:
        execution.broken = execution.broken or error  # The attempt's end will free it.
    finally:
        engine.signal.fire()
