"""Claim, act, settle: the only place where an attempt begins and ends, however it is run."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from journal.engine import acting, ledger, routine, runners
from journal.engine.acting import STORED
from journal.engine.core import Engine, log
from journal.engine.kind import Kind
from journal.engine.ledger import Decided
from journal.engine.owner.calls import ActiveCall
from journal.engine.replay.execution import Execution, Setting
from journal.engine.request import Request
from journal.engine.runners import ASYNCIO, BLOCKING, Runner
from journal.model import transitions
from journal.model.decision import Decision
from journal.model.errors import Unsettled
from journal.model.records import Row
from journal.model.transitions import Outcome
from journal.store.database import Routine, Tx
from journal.store.format import compatibility
from journal.store.queries import intents

SEVERAL = 0
"""In place of an id: the rows that share a statement."""
UNSTARTED = Outcome("unstarted")
AT_ONCE = Setting(lambda: 0.0)
"""For a pass that never sleeps."""

# Python's stack holds about five times as many levels of nested operations.
_LEVELS_A_THREAD = 12


class Ended(NamedTuple):
    """An attempt whose outcome is still to be written. Its call keeps the row this owner's."""

    row: Row
    outcome: Outcome
    call: ActiveCall


class AttemptResult(NamedTuple):
    """A row as it now stands, and this caller's own attempt at it, if that was the last one."""

    row: Row
    outcome: Outcome | None = None


async def record(
    engine: Engine, runner: Runner, request: Request, call: ActiveCall | None
) -> Decided:
    """Record what a caller will wait for. With a `call`, claim it too if nothing is ahead."""

    def write(tx: Tx) -> Decided:
        return ledger.record(engine, tx, request, call, awaited=True)

    work: Callable[[Tx], Decided] = write
    if call is not None and routine.can_start(request):
        work = Routine(write, routine.start, (engine, request, call))
    if not engine.owner.id:
        await runner.offload(engine.start)
    what = request.kind.intent_words
    decided = await runner.write(engine.database, work, what, True, lambda it: _unheard(engine, it))
    if decided.moved:
        log_ending(decided.row)
    return decided


def _unheard(engine: Engine, *found: Decided) -> None:
    """Claims that no one hears of cost nothing."""
    for row in (each.row for each in found if each.decision.action == "proceed"):
        engine.calls.unsettled[row.id, row.fence] = UNSTARTED


async def claim(
    engine: Engine, runner: Runner, work: Callable[[Tx], list[Decided]], what: str
) -> list[Decided]:
    """Commit `work`, which records or advances rows."""
    if not engine.owner.id:
        await runner.offload(engine.start)
    found = await runner.write(engine.database, work, what, True, lambda it: _unheard(engine, *it))
    for decided in found:
        if decided.moved:
            log_ending(decided.row)
    return found


async def attempt(
    engine: Engine,
    runner: Runner,
    call: ActiveCall,
    decided: Decided,
    setting: Setting,
    payload: Any = STORED,
) -> AttemptResult:
    """Act on a claimed row, and settle it."""
    row, scope = decided.row, engine.enclosing()
    kind, outer = engine.kinds[row.kind], scope.execution if scope else None
    # An attended handler is its caller's code, so what it returns is awaited on the caller's loop.
    if kind.is_async != runner.is_async and not kind.attended:
        return await _elsewhere(engine, runner, call, decided, setting, payload)
    work = _act_and_settle(engine, runner, call, decided, setting, payload, outer)
    if outer and not runner.is_async and outer.depth % _LEVELS_A_THREAD == _LEVELS_A_THREAD - 1:
        return runners.on_other_thread(lambda: runners.run_sync(work))
    return await work


async def _act_and_settle(
    engine: Engine,
    runner: Runner,
    call: ActiveCall,
    decided: Decided,
    setting: Setting,
    payload: Any,
    outer: Execution | None,
) -> AttemptResult:
    row, kind = decided.row, engine.kinds[decided.row.kind]
    outcome = await acting.act(engine, runner, decided, setting, payload, outer)
    # An unflushed success may be replayed after a power cut, which must not end in giving up.
    may_replay = not (kind.flush_result or kind.undo or row.on_last_attempt or row.deadline_at)
    flush = outcome.verdict != "done" or not may_replay
    is_progress = outer and outcome.verdict == "done" and _is_progress(kind, outer, row)

    def write(tx: Tx) -> Row | None:
        settled = ledger.settle(engine, tx, row, outcome)
        if outer and is_progress:
            intents.note_progress(tx, outer.row)
        return settled

    work: Callable[[Tx], Row | None] = write
    if not is_progress and routine.only_finishes(kind, row, outcome):
        work = Routine(write, routine.finish, (row, outcome.text))
    try:
        settled = await runner.write(engine.database, work, kind.outcome_words, flush)
    except BaseException as error:
        engine.calls.unsettled[row.id, row.fence] = outcome
        if isinstance(error, Exception):
            raise still_open(row.id, error) from error
        raise
    result = _settled(engine, row, outcome, call, settled)
    engine.signal.fire()
    return result


def _is_progress(kind: Kind, parent: Execution, child: Row) -> bool:
    if kind.is_built_in or parent.has_progressed or child.parent_id != parent.row.id:
        return False
    history = parent.history
    return history.is_retracing_children if child.key else history.is_retracing_steps


async def _elsewhere(
    engine: Engine,
    runner: Runner,
    call: ActiveCall,
    decided: Decided,
    setting: Setting,
    payload: Any,
) -> AttemptResult:
    """An async handler needs a loop. A plain one needs a thread, which cannot be cancelled."""
    if not runner.is_async:
        return runners.on_new_loop(attempt(engine, ASYNCIO, call, decided, setting, payload))
    own = call.hand_over(decided.row)

    def in_thread() -> AttemptResult:
        with own:
            return runners.run_sync(attempt(engine, BLOCKING, own, decided, setting, payload))

    return await runner.offload(in_thread)


async def settle(
    engine: Engine,
    runner: Runner,
    ended: Sequence[Ended],
    what: str,
    flush: bool = True,
    also: Callable[[Tx, list[Row | None]], None] | None = None,
    in_hand: Callable[[int], None] = lambda _: None,
    in_bulk: bool = True,
) -> list[AttemptResult]:
    """Write outcomes in one transaction, with `also` after them. If that fails, they are kept.

    `in_hand` is told of each row before it is written, so that a fault can be laid to one.
    """

    def write(tx: Tx) -> list[Row | None]:
        in_hand(SEVERAL)
        rows, done = [], _finish_routine(engine, tx, ended) if in_bulk else {}
        for place, (row, outcome, _) in enumerate(ended):
            if place not in done:
                in_hand(row.id)
            rows.append(done.get(place) or ledger.settle(engine, tx, row, outcome))
        if also is not None:
            also(tx, rows)
        return rows

    try:
        rows = await runner.write(engine.database, write, what, flush)
    except BaseException:
        engine.calls.unsettled.update({(row.id, row.fence): outcome for row, outcome, _ in ended})
        raise
    results = [_settled(engine, *each, row) for each, row in zip(ended, rows, strict=True)]
    if ended:
        engine.signal.fire()
    return results


def _finish_routine(engine: Engine, tx: Tx, ended: Sequence[Ended]) -> dict[int, Row]:
    """Settle the plain successes together. Returns their rows, by their places in `ended`."""
    plain = {
        place: (row, outcome.text)
        for place, (row, outcome, _) in enumerate(ended)
        if routine.only_finishes(engine.kinds[row.kind], row, outcome)
    }
    rows = routine.finish(tx, list(plain.values()))
    return {place: row for place, row in zip(plain, rows, strict=True) if row is not None}


def _settled(
    engine: Engine, claimed: Row, outcome: Outcome, call: ActiveCall, row: Row | None
) -> AttemptResult:
    call.fences.pop(claimed.id, None)
    if engine.calls.unsettled:
        engine.calls.unsettled.pop((claimed.id, claimed.fence), None)
    if row is None:
        log.warning("%s was taken over, so its outcome was not stored", claimed.label)
        return AttemptResult(claimed)
    if row.state != "done":
        log_ending(row)
    return AttemptResult(row, None if outcome is UNSTARTED else outcome)


async def take_turn(
    engine: Engine,
    runner: Runner,
    call: ActiveCall,
    intent_id: int,
    setting: Setting,
    *,
    asked: bool = False,
) -> AttemptResult:
    """Advance one row, and make one attempt if it is due."""

    def advance(tx: Tx) -> list[Decided]:
        row = existing(intents.load(tx, intent_id), intent_id)
        return [ledger.advance(engine, tx, row, call, asked=asked)]

    [decided] = await claim(engine, runner, advance, "the claim of an intent")
    if decided.decision.action == "proceed":
        return await attempt(engine, runner, call, decided, setting)
    engine.signal.fire()
    return AttemptResult(decided.row)


class Loan:
    """An attempt that a caller's own `with` block makes, as on a message."""

    def __init__(self, engine: Engine, runner: Runner, call: ActiveCall, row: Row) -> None:
        self._engine, self._runner, self._call = engine, runner, call
        self._block = acting.Block(engine, row)

    async def begin(self) -> None:
        await self._block.begin(self._runner)

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Surround the block. Its calls are nested, so no later attempt doubles them."""
        with self._block.running():
            yield

    async def settle(self) -> None:
        """Write how the block ended. Raises unless that is on disk."""
        row, outcome = self._block.row, await self._block.outcome(self._runner)
        if outcome is None:
            return
        ended = [Ended(row, outcome, self._call)]
        try:
            [result] = await settle(
                self._engine, self._runner, ended, f"the outcome of {row.kind!r}"
            )
        except Exception as error:
            raise still_open(row.id, error) from error
        if result.outcome is None and (outcome.verdict == "done" or outcome.value is None):
            why = f"message {row.id} was taken from this receiver, so it was not acknowledged"
            raise Unsettled(why, row.id) from None


async def probe_again(engine: Engine, runner: Runner, row: Row) -> Row:
    """Ask an uncertain row's probe once more. With no answer, nothing is written."""
    kind = engine.kinds.get(row.kind)
    if not (row.in_doubt and kind and kind.probe) or row.machine not in (None, engine.machine):
        return row
    if compatibility.beyond_us(row.needs_format):
        return row
    asking = Decided(row, Decision("proceed", "it is uncertain", "probe"))
    answer = await acting.act(engine, runner, asking, AT_ONCE)
    if answer.verdict not in ("done", "absent"):
        return row

    def resolve(tx: Tx) -> Row:
        fresh = existing(intents.load(tx, row.id), row.id)
        if (fresh.state, fresh.fence) != ("uncertain", row.fence):
            return fresh
        fresh = replace(fresh, fence=fresh.fence + 1)
        fresh = transitions.after(fresh, answer, tx.now, kind.retry, has_undo=False)
        detail = "the probe found that it happened" if answer.verdict == "done" else answer.text
        return ledger.store(engine, tx, fresh, detail, event="probed")

    return await runner.write(engine.database, resolve, "a probe's answer")


def release_dropped(engine: Engine) -> None:
    """Settle or release the rows that this process owns and is no longer executing."""
    calls, me = engine.calls, engine.owner.id
    written = [key for key in list(calls.unsettled) if not calls.is_executing(*key)]

    def release(tx: Tx) -> list[Decided]:
        mine = (each[:2] for each in intents.running(tx, engine.domain) if each[2] == me)
        rows = (intents.load(tx, each[0]) for each in mine if not calls.is_executing(*each))
        return [ledger.advance(engine, tx, row, None) for row in rows if row is not None]

    if me:
        runners.run_sync(claim(engine, BLOCKING, release, "the release of dropped intents"))
        engine.signal.fire()
    for key in written:
        calls.unsettled.pop(key, None)


def log_ending(row: Row) -> None:
    """Log the two endings that need a person, since under a worker no caller sees them."""
    if row.state in ("failed", "uncertain"):
        log.error("%s is %s: %r", row.label, row.state, row.error)


def existing(row: Row | None, intent_id: int) -> Row:
    if row is None:
        raise Unsettled(f"intent {intent_id} was deleted, so its outcome is unknown", intent_id)
    return row


def still_open(intent_id: int, cause: Exception) -> Unsettled:
    return Unsettled(f"intent {intent_id} is left open, for recovery to finish: {cause}", intent_id)
