"""The durable wait for a message."""

from typing import Any

from journal.engine import moves
from journal.engine.handler import timers
from journal.engine.handler.calls import DurableCall
from journal.engine.handler.codecs import codec_for
from journal.engine.replay import naming
from journal.engine.replay.execution import Scope
from journal.engine.replay.recording import Write
from journal.engine.runners import Runner
from journal.engine.waits import Wait
from journal.model import shapes
from journal.model.codec import Codec
from journal.model.errors import Duration, Uncertain, check_seconds_or_none
from journal.model.history import CallRecord
from journal.model.text import check_name
from journal.model.transitions import MESSAGE_TOPIC, Blocked
from journal.store.database import Tx
from journal.store.queries import waits


async def receive(
    scope: Scope, runner: Runner, name: str, timeout: Duration | None, returns: Any
) -> Any:
    check_name(name, "name")
    seconds = check_seconds_or_none(timeout, "timeout")
    execution = scope.execution
    codec = codec_for(returns, execution.engine.max_bytes)
    path, flat_name, follows = naming.name_receive(scope, f"receive {name}")
    call = DurableCall(scope, runner, path, "receive", flat_name, f"receive {name}")
    record = call.record
    record.follows = record.follows or follows
    async with call:
        alarm = call.find_part(f"{path} timeout", "alarm", f"{flat_name} timeout")
        if record.state != "done":
            if returns is not Any:
                record.result = shapes.shape_of(returns, or_null=timeout is not None)
            await _Receipt(call, name, alarm, seconds, codec).get()
        try:
            is_nothing = timeout is not None and record.result == "null"
            return None if is_nothing else codec.decode(record.result)
        except ValueError as error:
            raise Uncertain(f"a message to {name!r} does not fit its type: {error}") from None


class _Receipt:
    """Takes one message. The transaction that records it is the acknowledgement."""

    def __init__(
        self, call: DurableCall, name: str, alarm: CallRecord, timeout: float | None, codec: Codec
    ) -> None:
        self._codec = codec
        self._call, self._name, self._alarm, self._timeout = call, name, alarm, timeout
        self._source = call.execution.engine.sources[MESSAGE_TOPIC.removesuffix(":")]
        self._topic, self._taken_id = MESSAGE_TOPIC + name, 0

    async def get(self) -> None:
        name, call = self._name, self._call
        await call.catch_up()
        call.on_interruption = self._put_back
        what = f"the receipt of a message to {name!r}"
        while not await call.write(what, self._take, is_new_call=True):
            blocked = Blocked(f"a message to {name!r}", self._topic, self._ends_at)
            with Wait(call.execution.engine, call.runner, None, call) as wait:
                while (left := await wait.look(self._time_left)) is None or left > 0:
                    await wait.pause([self._topic], left, blocked)
                wait.act()

    @property
    def _ends_at(self) -> float | None:
        return float(self._alarm.result) if self._alarm.state == "done" else None

    def _time_left(self, tx: Tx) -> float | None:
        if self._source.has(tx, self._name):
            return 0.0
        return None if self._ends_at is None else self._ends_at - tx.now

    def _take(self, tx: Tx, write: Write) -> bool:
        if write.is_linked:
            waits.drop(tx, write.execution.row.id, self._topic)
        self._taken_id, body = self._next_that_fits(tx, write)
        if body is None:
            if self._timeout is None:
                return False
            if timers.set_alarm(tx, write, self._alarm, self._timeout) > tx.now:
                return False
        self._call.stage_result(tx, write, body or "null", message_id=self._taken_id or None)
        return True

    def _next_that_fits(self, tx: Tx, write: Write) -> tuple[int, str | None]:
        execution = write.execution
        while (taken := self._source.take(tx, self._name)) is not None:
            try:
                if self._timeout is None or taken[1] != "null":
                    self._codec.decode(taken[1])
                return taken
            except ValueError as error:
                moves.reject_message(execution.engine, tx, execution.row, taken[0], str(error))
        return 0, None

    async def _put_back(self) -> None:
        """The caller was cancelled before it got the message, so the next receive gets it."""
        record = self._call.record

        def put_back(tx: Tx, write: Write) -> None:
            self._source.put_back(tx, self._name, self._taken_id)
            write.stage(tx, record, state="begun", result="null", message_id=None)

        if self._taken_id and record.state == "done":
            await self._call.write(f"the return of a message to {self._name!r}", put_back)
