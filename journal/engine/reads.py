"""Reading from outside, with no handler: an intent's result, its steps and its stream."""

from collections.abc import Sequence
from typing import Any

from journal.engine import budgets, moves
from journal.engine.caller import decoded, result_of
from journal.engine.core import Engine
from journal.engine.eligibility import Decided, assess
from journal.engine.handler.codecs import codec_for
from journal.engine.progress.reading import steps_in_flight
from journal.engine.replay.execution import enclosing
from journal.engine.runners import Runner
from journal.engine.scheduler import AttemptResult, still_open
from journal.engine.waits import Wait
from journal.model import paths
from journal.model.errors import Closed, Duration, InvalidInput, Unsettled, check_seconds_or_none
from journal.model.records import Event, StepRecord, as_datetime, plain
from journal.model.step import UNDECLARED
from journal.store.database import Tx
from journal.store.queries import chunks, events, steps, waits

_EVENTS_A_READ = 1000


async def result(
    engine: Engine, runner: Runner, intent_id: int, patience: Duration | None, returns: Any
) -> Any:
    moves.check_id(intent_id)
    timeout = check_seconds_or_none(patience, "timeout")
    codec = None if returns is UNDECLARED else codec_for(returns, engine.max_bytes)

    def look(tx: Tx) -> Decided:
        return assess(engine, tx, moves.row_of(engine, tx, intent_id))

    def keep_for_replay(tx: Tx) -> None:
        assert scope is not None
        waits.note_seen(tx, scope.execution.row.id, moves.row_of(engine, tx, intent_id).id)

    with engine.admit(), Wait(engine, runner, timeout) as wait:
        await runner.offload(engine.open)
        if (scope := enclosing(engine)) is not None and (
            scope.home or scope
        ).in_transaction is None:
            await runner.write(engine.database, keep_for_replay, f"a wait for intent {intent_id}")
        while not (decided := await wait.look(look)).row.has_ended:
            if engine.owner.closing and not engine.owner.is_inside_handler():
                raise still_open(intent_id, Closed("the journal is closing"))
            if wait.left <= 0:
                why = f"{decided.row.label} is still open ({decided.decision.reason})"
                late = Unsettled(f"{why}; the timeout passed", intent_id)
                raise await budgets.blame(engine, runner, late, decided)
            await wait.pause([intent_id])
    if (row := decided.row).state == "done":
        return decoded(engine, row.kind, row.result or "null", row.label, codec)
    return result_of(engine, AttemptResult(row))


def recorded_steps(engine: Engine, tx: Tx, intent_id: int) -> list[StepRecord]:
    in_flight = steps_in_flight(engine, tx, moves.row_of(engine, tx, intent_id))
    recorded = [
        StepRecord(
            record.name,
            plain(record.result) if record.state == "done" else None,
            record.error,
            as_datetime(record.started_at),
            None if record.state == "started" else as_datetime(record.finished_at),
        )
        for record in steps.records(tx, intent_id, chunks.get)
        if record.sort == "step" and record.state != "begun" and record.name not in in_flight
    ]
    return recorded + [
        StepRecord(name, None, None, as_datetime(began), None, round(tx.now - began, 3))
        for name, began in in_flight.items()
    ]


class Reader:
    """One reader's position in a stream. Between reads it holds nothing, so it may just leave."""

    def __init__(
        self,
        engine: Engine,
        runner: Runner,
        intent_id: int,
        after: int,
        heartbeat: Duration | None = None,
    ) -> None:
        if type(after) is not int or not 0 <= after < 2**63:
            raise InvalidInput(f"after takes the cursor of an event, or 0, not {after!r}")
        self._heartbeat = check_seconds_or_none(heartbeat, "heartbeat")
        if self._heartbeat == 0:
            raise InvalidInput("heartbeat must be more than 0 seconds")
        self._engine, self._runner = engine, runner
        self._id, self._cursor = moves.check_id(intent_id), after

    async def read(self) -> Sequence[Event | None]:
        """Wait for the next events or heartbeat. There are none once the intent has settled."""
        with Wait(self._engine, self._runner, self._heartbeat) as wait:
            while True:
                with self._engine.admit():
                    await self._runner.offload(self._engine.open)
                    found, is_settled = await wait.look(self._next)
                if found or is_settled:
                    self._cursor = found[-1].cursor if found else self._cursor
                    return found
                if wait.left <= 0:
                    return [None]
                await wait.pause([self._id, events.topic(self._id)])

    def _next(self, tx: Tx) -> tuple[list[Event], bool]:
        found = [
            Event(cursor, plain(value), None if scope in ("", paths.UNDO) else scope, bool(reset))
            for cursor, (scope, value, _, reset) in events.after(
                tx, self._id, self._cursor, _EVENTS_A_READ
            )
        ]
        return found, not found and moves.row_of(self._engine, tx, self._id).is_settled
