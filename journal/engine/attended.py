"""An attended row is its caller's code, so it is under its caller's budgets, and waits with it."""

import math

from journal.engine import budgets
from journal.engine.core import Engine
from journal.engine.replay.execution import enclosing
from journal.engine.runners import Runner
from journal.engine.waits import Wait
from journal.model.records import Row
from journal.model.transitions import Blocked
from journal.model.usage import Spent
from journal.store.database import Tx
from journal.store.queries import waits


async def wait_for_budget(engine: Engine, runner: Runner, row: Row) -> bool:
    """While a row is parked for a budget, the step that runs it waits, so that it is parked too.

    Returns whether it has waited.
    """
    scope = enclosing(engine)
    if scope is None or (step := (scope.home or scope).call) is None:
        return False

    def awaited(tx: Tx) -> Spent | None:
        topics = waits.topics(tx, row.id)
        return next((each for each in budgets.spent(tx, row) if each.topic in topics), None)

    def is_step_idle() -> bool:
        attempts = list(engine.owner.attempts.values())
        return not step.inner and all(each.outer is not step.execution for each in attempts)

    has_waited = False
    with Wait(engine, runner, None, step) as wait:
        while (spent := await wait.look(awaited)) and is_step_idle():
            blocked, has_waited = Blocked(spent.words, spent.topic), True
            await wait.pause([spent.topic], None, blocked, soon=math.inf)
    return has_waited
