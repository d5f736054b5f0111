"""Reporting usage from a handler, and a step's wait for a higher budget."""

import functools
from collections.abc import Mapping
from typing import Any

from journal.engine import budgets, context
from journal.engine.core import log
from journal.engine.handler.calls import DurableCall
from journal.engine.replay import permits
from journal.engine.replay.execution import Execution, Scope
from journal.engine.replay.recording import Write
from journal.engine.waits import Wait
from journal.model.errors import InvalidInput, misuse
from journal.model.flow import Units
from journal.model.history import CallRecord
from journal.model.transitions import Blocked
from journal.model.usage import Meter, Spent, as_numbers, check_label, check_spend
from journal.store.database import Tx
from journal.store.queries import intents, usage, waits

_NOTE = ">spent"


def spend(scope: Scope, label: str | None, given: Mapping[str, Any]) -> None:
    try:
        amounts, name = check_spend(given), "" if label is None else check_label(label)
    except InvalidInput as error:
        raise misuse(error) from None  # Another try would pay again, and fail the same way.
    execution, home = scope.execution, scope.home or scope
    attempt, observer = execution.attempt, execution.engine.observer
    if execution.rehearsal is not None:
        return
    with execution.lock:
        payer = _payer(home) if execution.row.attended else home
        meter = attempt.meter = attempt.meter or Meter(payer.execution.row.id)
        counts, note = _counts(home, meter) if _is_replayable(home) else (True, None)
        if not counts:
            return
        numbers = as_numbers(amounts) if observer or execution.has_permits else {}
        meter.add("" if payer.call is None else payer.path, name, amounts, note)
    if execution.has_permits:
        permits.note_spent(scope, numbers)
    if observer is not None:
        observer.spent(payer.execution.row, label, numbers)
    if execution.is_over or attempt.phase == "probe":  # No write may follow that could carry it.
        _store_alone(execution, meter)


def _payer(home: Scope) -> Scope:
    """An attended handler, such as a graph's node, is the code of whoever runs it now."""
    while (row := home.execution.row).attended and not budgets.has_own(row):
        caller, scope = home.execution.attempt.outer, home.outer
        while scope is not None and scope.execution is not caller:
            scope = scope.outer
        if scope is None:
            break
        home = scope.home or scope
    return home


def _is_replayable(home: Scope) -> bool:
    """Whether a replay of this body would come to the calling code.

    Code that has lost the context, such as a client's callback, is part of any step that runs.
    """
    if home.end == "returned" or (home.body is not None and home.body.order is None):
        return False
    execution = home.execution
    if home.call is not None or not execution.in_flight:
        return True
    return any(each.execution is execution for each in context.scopes())


def _counts(home: Scope, meter: Meter) -> tuple[bool, CallRecord | None]:
    """Whether no earlier run has counted this spend, and the note that tells later ones so.

    A body with no durable calls is never replayed, only tried anew. In any other, spends are
    known by their order, but a step's new try pays anew before its first call and after its last.
    """
    history, step = home.execution.history, home.call
    order = home.body.order if home.body else None
    recorded, last = history.bodies.get(home.path), order and order.last_handed
    if last and last.state == "caught":  # If that call is tried again, what follows it is new.
        name = f"{last.name}{_NOTE} {last.fence} {last.ended}"
    else:
        name = home.path + _NOTE
    is_new_try = isinstance(step, DurableCall) and step.record.state == "retry"
    if step is not None and not (order and order.events):
        # The records of its calls were stored after this spend, so they are proof enough.
        return is_new_try or not recorded, None
    number = home.count(name)
    if recorded and history.inherited and (last or next(iter(recorded.values()))).fence < 0:
        return False, None  # The original of this fork has counted it.
    stored = history.records.get(name)
    if recorded and number <= meter.counted.get(name, int(stored.result) if stored else 0):
        return is_new_try and order is not None and not order.is_replaying, None
    meter.counted[name] = number
    return True, CallRecord(name, "note", result=str(number))


def _store_alone(execution: Execution, meter: Meter) -> None:
    def work(tx: Tx) -> Any:
        return intents.load(tx, execution.row.id) and usage.store(tx, execution.row, meter)

    if last := execution.owner.database.write(work, "a report of usage"):
        meter.forget(last)


async def wait_before_permits(call: DurableCall, units: Units) -> None:
    """So as to waste none. Units that the row's claim took are given back by `has_waited`."""
    await call.catch_up()
    has_units = any(each.limit in units for each in call.execution.attempt.reserved)
    if not has_units and await _is_over_budget(call):
        await _wait_for_budget(call)


async def has_waited(call: DurableCall, scope: Scope) -> bool:
    """The check just before a step starts. After a wait, its try has to begin again."""
    if not await _is_over_budget(call):
        return False
    for permit in scope.permits:
        permit.spent = 0  # Its estimate is given back.
    await permits.end_try(scope, call.runner)
    await _wait_for_budget(call)
    return True


async def _is_over_budget(call: DurableCall) -> bool:
    """Whether a step may not start. One whose inner calls are being replayed has started before."""
    execution, record = call.execution, call.record
    is_in_flight = execution.history.bodies.get(record.name) and record.state != "retry"
    if is_in_flight or not execution.may_be_stopped:
        return False
    if execution.attempt.meter and execution.attempt.meter.unsaved:
        await call.write("a report of usage")
    database, look = execution.owner.database, functools.partial(budgets.spent, row=execution.row)
    found = database.glance(look)
    return bool(await call.runner.read(database, look) if found is None else found)


async def _wait_for_budget(call: DurableCall) -> None:
    execution, row, told = call.execution, call.execution.row, None

    def show(spent: Spent | None, tx: Tx, _: Write) -> None:
        """A handler that waits in place is listed with the parked ones."""
        if told is not None:
            waits.drop(tx, row.id, told.topic)
        if spent is not None:
            intents.link(tx, row.id)
            waits.add(tx, row.domain, row.id, spent.topic)

    with Wait(execution.engine, call.runner, None, call) as wait:
        while True:
            spent = next(iter(await wait.look(lambda tx: budgets.spent(tx, row))), None)
            if call.stays and spent != told:
                await call.write("a wait for a budget", functools.partial(show, spent))
            if spent is None:
                return wait.act()
            if spent != told:
                log.warning("%s waits for %s", row.label, spent.words)
            told, blocked = spent, Blocked(spent.words, spent.topic)
            await wait.pause([spent.topic], None, blocked, soon=float("inf"))
