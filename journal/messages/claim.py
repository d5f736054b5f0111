"""A receiver's claim: wait for the next message, and hold it while a `with` block runs.

Inside an operation the claim is a durable call, so that a replay gets the same message.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import msgspec

from journal.engine import extension
from journal.engine.extension import Caller, Decided, Delivery, DurableCall, Wait, Write
from journal.messages import mailbox
from journal.messages.records import Message, message_of
from journal.model import crash_points
from journal.model.errors import Closed, Duration, InvalidInput, check_seconds
from journal.model.text import check_name
from journal.model.transitions import MESSAGE_TOPIC
from journal.store.database import Tx

_being_handled: ContextVar[tuple[object, ...]] = ContextVar("journal_held_messages", default=())


class Claim:
    """One call of `Messages.claim`: `begin`, the block inside `handling`, and then `settle`.

    If the caller leaves before `settle`, the message is released for another delivery.
    """

    def __init__(self, caller: Caller, to: str, timeout: Duration | None) -> None:
        self._caller, self._engine, self._to = caller, caller.engine, check_name(to, "to")
        self._timeout = None if timeout is None else check_seconds(timeout, "timeout")
        self._call = extension.durable_call(caller.engine, caller.runner, f"claim {to}")
        self._message: Message | None = None
        self._delivery: Delivery | None = None

    async def begin(self) -> None:
        if (call := self._call) is None:
            await self._caller.runner.offload(self._engine.open)
            await self._wait_for_next()
        else:
            async with call:
                await self._replay_or_wait(call)
        if self._caller.backlog:
            self._delivery = Delivery(self._caller, is_nested=call is None)
            await self._delivery.begin()

    @contextlib.contextmanager
    def handling(self) -> Iterator[Message | None]:
        if self._delivery is None:
            yield self._message
            return
        before, row = _being_handled.get(), self._delivery.row
        _being_handled.set((*before, (self._engine.owner, row.id, row.fence)))
        try:
            with self._delivery.running():
                yield self._message
                label = "after a message to {!r} was handled, unacknowledged"
                crash_points.reached(label, self._to)
        finally:
            _being_handled.set(before)

    async def settle(self) -> None:
        if self._delivery is not None:
            await self._delivery.settle()

    async def _replay_or_wait(self, call: DurableCall) -> None:
        engine, caller, record = self._engine, self._caller, call.record
        if record.state == "done":
            self._message = msgspec.json.decode(record.result, type=Message | None)
            if (message := self._message) is not None:
                await self._commit(lambda tx: mailbox.claim_again(engine, tx, message, caller))
            return

        def clear_result(tx: Tx, write: Write) -> None:
            write.stage(tx, record, state="begun", result="null")

        await call.catch_up()
        call.on_interruption = lambda: call.write(
            f"the return of a message to {self._to!r}", clear_result
        )
        await self._wait_for_next()
        if self._message is None:
            await call.keep_outcome(f"the end of a wait for a message to {self._to!r}", "null")

    async def _wait_for_next(self) -> None:
        engine, caller, to = self._engine, self._caller, self._to
        with Wait(engine, caller.runner, self._timeout, self._call) as wait:
            while True:
                first, due = await wait.look(lambda tx: mailbox.look(engine, tx, to)), None
                if first is not None:
                    self._refuse_nested_claim(first)
                    due = first.decision.due_in
                    if first.decision.cause in (None, "receiver"):
                        wait.act()
                        found = await self._commit(lambda tx: mailbox.claim(engine, tx, to, caller))
                        if found:
                            self._message = message_of(found[0].row)
                            return
                if wait.left <= 0:
                    return
                if engine.owner.closing:
                    raise Closed("the journal is closing; no message was claimed")
                await wait.pause([MESSAGE_TOPIC + to], due if due and due <= wait.left else None)

    def _refuse_nested_claim(self, first: Decided) -> None:
        row = first.row
        if first.unhandled:
            # Raises `Unreadable` if this process cannot decrypt the message.
            message_of(row)
        if (
            row.state == "running"
            and (self._engine.owner, row.id, row.fence) in _being_handled.get()
        ):
            raise InvalidInput(
                f"this caller still holds a message to {self._to!r}; "
                "leave its `with` block before claiming the next"
            )

    async def _commit(self, claim: Callable[[Tx], list[Decided]]) -> list[Decided]:
        caller, call, what = self._caller, self._call, f"the claim of a message to {self._to!r}"

        def claim_and_record(tx: Tx, write: Write) -> list[Decided]:
            found = claim(tx)
            if found and call is not None and call.record.state != "done":
                call.stage_result(tx, write, msgspec.json.encode(message_of(found[0].row)).decode())
            return found

        if call is None:
            await caller.runner.offload(self._engine.start)
            found = await caller.runner.write(self._engine.database, claim, what)
        else:
            found = await call.write(what, claim_and_record, is_new_call=not call.has_outcome)
        caller.confirm(found)
        return found
