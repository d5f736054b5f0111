"""An attended row is its caller's code, so it is under its caller's budgets, and waits with it."""

import math

from journal.engine import budgets
from journal.engine.core import Engine
from journal.engine.replay.execution import Call, enclosing
from journal.engine.runners import Runner
from journal.engine.wait_graph import View
from journal.engine.waits import Wait
from journal.model.records import Row
from journal.model.transitions import Blocked
from journal.model.usage import Spent
from journal.store.database import Tx
from journal.store.queries import waits


async def has_waited(engine: Engine, runner: Runner, view: View, call: Call | None) -> bool:
    """Let a caller be parked that would otherwise wait in place for a budget. True if it waited.

    That is a step which runs an attended row, or an attended handler's `call` of its children.
    """
    if call is not None and (row := call.execution.row).attended and row.budgets:
        step = call.home.call
        if row.at_most_once or call.execution.deliveries or (step and step.stays):
            return False
        ids = [each for each in view.topics if isinstance(each, int)]
        stays, waker, call.stays = call.stays, call.waker, False
        try:
            return await _wait(engine, runner, call, row, ids)
        finally:
            call.stays, call.waker = stays, waker
    if view.mine is not None and (row := view.mine.row).attended and row.budgets:
        scope = enclosing(engine)
        if scope is not None and (step := (scope.home or scope).call) is not None:
            return await _wait(engine, runner, step, row, [row.id])
    return False


async def _wait(engine: Engine, runner: Runner, call: Call, row: Row, ids: list[int]) -> bool:
    """For as long as one of these intents waits for one of the row's budgets."""

    def awaited(tx: Tx) -> Spent | None:
        spent = budgets.spent(tx, row)
        topics = {topic for each in ids for topic in waits.topics(tx, each)} if spent else ()
        return next((each for each in spent if each.topic in topics), None)

    def is_idle() -> bool:
        attempts = list(engine.owner.attempts.values())
        return not call.inner and all(each.outer is not call.execution for each in attempts)

    has_waited = False
    with Wait(engine, runner, None, call) as wait:
        while (spent := await wait.look(awaited)) and is_idle():
            blocked, has_waited = Blocked(spent.words, spent.topic), True
            await wait.pause([spent.topic], None, blocked, soon=math.inf)
    return has_waited
