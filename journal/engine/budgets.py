"""What a tree has spent, and what a budget does to its rows: bind, park and wake them."""

import json
from collections import defaultdict

from msgspec.structs import replace

from journal.engine import family, moves
from journal.engine.core import Engine, log
from journal.engine.eligibility import Decided, assess
from journal.engine.kind import BUILT_IN_PREFIXES
from journal.engine.runners import Runner
from journal.model import transitions
from journal.model.errors import InvalidInput, Unsettled
from journal.model.records import Row
from journal.model.transitions import Blocked
from journal.model.usage import (
    BUDGET_TOPIC,
    Amounts,
    Budget,
    Spent,
    as_numbers,
    check_budget,
    in_words,
)
from journal.store.database import Tx
from journal.store.queries import budgets, failure_hooks, intents, usage, waits


def spent(tx: Tx, row: Row) -> list[Spent]:
    """The budgets that hold a row back."""
    return budgets.spent(tx, json.loads(row.budgets)) if row.budgets else []


async def blame(
    engine: Engine, runner: Runner, late: Unsettled, decided: Decided | None
) -> Unsettled:
    """Add a spent budget to a timeout's error, which may name only a child or a live owner."""
    if decided is not None and (row := decided.row).budgets:
        found = await runner.read(engine.database, lambda tx: spent(tx, row))
        if found and found[0].words not in str(late):
            return Unsettled(f"{late}, and no step starts without {found[0].words}", row.id)
    return late


def attach(amounts: Amounts, tx: Tx, row: Row) -> None:
    """Give a new row a budget."""
    budgets.save(tx, row.id, amounts)
    row.budgets = budgets.bind(tx, [row.id], row.budgets, row.id)


def has_own(row: Row) -> bool:
    return row.budgets is not None and row.id in json.loads(row.budgets)


def of_caller(caller: Row | None) -> str | None:
    """Those that bind an attended row for its caller's sake. An undo is never held up."""
    return None if caller is None or caller.ending else caller.budgets


def follow_caller(tx: Tx, row: Row, caller: Row | None) -> None:
    """Whoever runs an attended row again pays for it, so it is their budgets that bind it now."""
    bound_by = budgets.joined(of_caller(caller), row.id) if has_own(row) else of_caller(caller)
    if bound_by != row.budgets and row.state == "pending":
        budgets.rebind(tx, [row.id], bound_by)
        row.budgets = bound_by
        if topics := [each for each in waits.topics(tx, row.id) if each.startswith(BUDGET_TOPIC)]:
            waits.drop(tx, row.id, topics[0])
            intents.unblock(tx, [row.id])


def copy(tx: Tx, original: Row, fork: Row) -> None:
    """A fork gets its original's own budget, and has spent none of it."""
    if original.budgets and (amounts := budgets.load(tx, [original.id]).get(original.id)):
        attach(amounts, tx, fork)


def usage_of(engine: Engine, intent_id: int) -> dict[str, float]:
    def read(tx: Tx) -> Amounts:
        return usage.totals(tx, [moves.row_of(engine, tx, intent_id).id]).get(intent_id, {})

    moves.check_id(intent_id)
    return as_numbers(engine.read(read))


def set_budget(engine: Engine, intent_id: int, budget: Budget | None, why: str = "") -> None:
    moves.check_id(intent_id)
    amounts = None if budget is None else check_budget(budget)
    engine.write(lambda tx: _change(engine, tx, intent_id, amounts, why), "a budget")


def _change(engine: Engine, tx: Tx, intent_id: int, amounts: Amounts | None, why: str) -> None:
    """Replace an intent's budget, or with None remove it, and wake the rows that may go on."""
    row = moves.row_of(engine, tx, intent_id)
    if row.kind.startswith(BUILT_IN_PREFIXES):
        raise InvalidInput(f"{row.label} is the journal's own, and has no budget; name its parent")
    if budgets.load(tx, [row.id]).get(row.id) == amounts:
        return
    if not has_own(row):
        _bind_tree(tx, row)
    tx.lock(topic := f"{BUDGET_TOPIC}{row.id}")
    budgets.save(tx, row.id, amounts)
    words = "none" if amounts is None else in_words(amounts)
    intents.add_event(tx, row, "budget set", f"{words}; {why}" if why else words)
    # All look again, since it may now be another unit that holds them back.
    waiters = [waiter_id for _, waiter_id in waits.waiters(tx, row.domain, [topic])]
    for waiter in intents.load_all(tx, waiters):
        waits.drop(tx, waiter.id, topic)
    intents.unblock(tx, waiters)
    tx.topics.append(topic)


def _bind_tree(tx: Tx, root: Row) -> None:
    """Parents first. A child is recorded under its parent's lock, so none is missed."""
    budgets.bind(tx, [root.id], root.budgets, root.id)
    endings, hooks = {root.id: root.ending}, failure_hooks.kinds(tx, root.domain)
    while endings:
        alike, below = defaultdict(list), {}
        for child_id, parent_id, kind, awaited, ending, bound_by in budgets.children(tx, endings):
            # What an undo waits for must not be held up, and nor must an alert.
            if not ((awaited and endings[parent_id]) or kind in hooks):
                alike[bound_by].append(child_id)
                below[child_id] = ending
        for bound_by, ids in alike.items():
            budgets.bind(tx, ids, bound_by, root.id)
        endings = below


def parks(engine: Engine, tx: Tx, decided: Decided) -> bool:
    """Park a row that is about to be claimed, if its budget is spent and it has no replay to make.

    An operation with no steps is its own unit of work. One that has calls on record may need no
    further step to end, so it stops only when it comes to one.
    """
    row, kind = decided.row, engine.kinds[decided.row.kind]
    if decided.decision.phase != "effect" or kind.is_built_in or (row.in_doubt and kind.probe):
        return False
    while (found := spent(tx, row)) and not (row.fence and budgets.has_calls(tx, row.id)):
        if family.park(engine, tx, row, [found[0].topic]):
            blocked = Blocked(found[0].words, found[0].topic)
            row = transitions.parked(replace(row, in_doubt=False, woken=False), (blocked,), tx.now)
            intents.save(tx, row)
            tx.topics.append(row.id)
            log.warning("%s waits for %s", row.label, blocked.words)
            decided.row, decided.decision = row, assess(engine, tx, row, asked=True).decision
            return True
    return False
