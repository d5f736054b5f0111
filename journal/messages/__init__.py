"""Messages that stay true across a crash: stored, ordered, and delivered until acknowledged."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, overload

from msgspec.structs import replace

from journal.engine import extension
from journal.engine.extension import (
    ASYNCIO,
    BLOCKING,
    Engine,
    Operation,
    Request,
    Runner,
    in_thread,
    run_sync,
)
from journal.messages import mailbox, senders
from journal.messages.claim import Claim
from journal.messages.records import Envelope, Message, Sender
from journal.model.codec import Codec
from journal.model.errors import Duration, InvalidInput
from journal.model.records import Record, snapshot
from journal.model.retry import RetryPolicy
from journal.model.text import check_name
from journal.store.queries import messages

__all__ = ["Message", "Messages", "Sender"]


class Messages:
    """Durable queues with at-least-once delivery, as `journal.messages`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tickets = itertools.count(1)
        mailbox.install(engine)

    def send(
        self,
        to: str,
        body: Any,
        *,
        key: str | None = None,
        slot: str | None = None,
        version: int | None = None,
        sender: Sender | None = None,
        attempts: int | None = 5,
    ) -> Record:
        """Store a message, for `claim` or `Intent.receive` to take.

        Args:
            to: The recipient, which is any name. A message to a question's token answers it.
            body: A JSON value or a model. It is copied now.
            key: An idempotency key. A known one sends nothing new.
            slot: A name. The message replaces the undelivered one with this recipient and slot.
            version: With `slot`: the message is dropped if the slot has had a higher one.
            sender: Who it is from. Deleting that sender cancels the message.
            attempts: The most deliveries before it fails. None is no limit.

        Returns:
            The message's intent. Cancel that to recall it.

        Raises:
            Rejected: The sender has retired.
            KeyConflict: The key was used for another recipient or body.
        """
        request = self._request(Envelope(to, body, slot, version, sender), key, attempts)
        return run_sync(self._send(BLOCKING, request))

    async def asend(
        self,
        to: str,
        body: Any,
        *,
        key: str | None = None,
        slot: str | None = None,
        version: int | None = None,
        sender: Sender | None = None,
        attempts: int | None = 5,
    ) -> Record:
        """`send` for asyncio."""
        request = self._request(Envelope(to, body, slot, version, sender), key, attempts)
        return await self._send(ASYNCIO, request)

    @overload
    def claim(self, to: str, *, timeout: None = None) -> AbstractContextManager[Message]: ...
    @overload
    def claim(self, to: str, *, timeout: Duration) -> AbstractContextManager[Message | None]: ...
    def claim(
        self, to: str, *, timeout: Duration | None = None
    ) -> AbstractContextManager[Message | None]:
        """Take a recipient's next message, for the length of a `with` block.

        Leaving the block acknowledges it. After an exception or a crash it is delivered again.

        Args:
            to: The recipient.
            timeout: How long to wait for one. By default, for ever.

        Returns:
            A context manager that gives the `Message`, or None if the timeout passed.

        Raises:
            Unsettled: The acknowledgement could not be written.
        """
        return self._claim(to, timeout)

    @overload
    def aclaim(self, to: str, *, timeout: None = None) -> AbstractAsyncContextManager[Message]: ...
    @overload
    def aclaim(
        self, to: str, *, timeout: Duration
    ) -> AbstractAsyncContextManager[Message | None]: ...
    def aclaim(
        self, to: str, *, timeout: Duration | None = None
    ) -> AbstractAsyncContextManager[Message | None]:
        """`claim` for asyncio, to use in `async with`."""
        return self._aclaim(to, timeout)

    def undelivered(self, to: str) -> list[Message]:
        """Look at a recipient's queue, without taking anything.

        Args:
            to: The recipient.

        Returns:
            The messages that are not yet acknowledged, oldest first.
        """
        engine, name = self._engine, check_name(to, "to")
        return engine.read(lambda tx: mailbox.undelivered(engine, tx, name))

    async def aundelivered(self, to: str) -> list[Message]:
        """`undelivered` for asyncio."""
        return await in_thread(self.undelivered, to)

    def create_sender(
        self, name: str, *, budget: int | None = None, cleanup: Operation[Any, Any] | None = None
    ) -> Sender:
        """Make a sender: an identity whose messages can be counted, and cancelled together.

        Args:
            name: Its name.
            budget: How many messages it may send before it retires. By default, any number.
            cleanup: An operation that is submitted when it retires, with the `Sender` as payload.

        Returns:
            The new sender, or the active one that already has this name.

        Raises:
            InvalidInput: `cleanup` is not an operation of this journal.
        """
        engine = self._engine
        check_name(name, "name")
        _check_count(budget, "budget", least=1)
        kind = None
        if cleanup is not None:
            kind = engine.kinds.get(cleanup.kind) if isinstance(cleanup, Operation) else None
            if kind is None:
                raise InvalidInput(f"cleanup must be an operation of this journal, not {cleanup!r}")
            kind.payloads.encode(Sender(1, name), "a Sender, as the payload of cleanup,")
        return engine.write(
            lambda tx: senders.create(engine, tx, name, budget, kind), f"the sender {name!r}"
        )

    async def acreate_sender(
        self, name: str, *, budget: int | None = None, cleanup: Operation[Any, Any] | None = None
    ) -> Sender:
        """`create_sender` for asyncio."""
        return await in_thread(self.create_sender, name, budget=budget, cleanup=cleanup)

    def get_sender(self, name: str) -> Sender | None:
        """Look up a sender.

        Args:
            name: Its name.

        Returns:
            The active sender of this name, or None.
        """
        engine = self._engine
        check_name(name, "name")
        row = engine.read(lambda tx: messages.active_sender(tx, engine.domain, name))
        return None if row is None else Sender(row.id, name)

    async def aget_sender(self, name: str) -> Sender | None:
        """`get_sender` for asyncio."""
        return await in_thread(self.get_sender, name)

    def delete_sender(self, sender: Sender) -> bool:
        """Retire a sender, and cancel its undelivered messages.

        Args:
            sender: The sender. A newer one of the same name is not touched.

        Returns:
            False if it had retired already.
        """
        engine = self._engine
        _check_sender(sender)
        return engine.write(
            lambda tx: mailbox.delete_sender(engine, tx, sender),
            f"the deletion of the sender {sender.name!r}",
        )

    async def adelete_sender(self, sender: Sender) -> bool:
        """`delete_sender` for asyncio."""
        return await in_thread(self.delete_sender, sender)

    def _request(self, envelope: Envelope, key: str | None, attempts: int | None) -> Request:
        ticket = next(self._tickets)
        check_name(envelope.to, "to")
        if envelope.slot is not None:
            check_name(envelope.slot, "slot")
        elif envelope.version is not None:
            raise InvalidInput("version orders the messages in one slot; pass slot= too")
        _check_count(envelope.version, "version", least=0)
        if envelope.sender is not None:
            _check_sender(envelope.sender)
        attempts = RetryPolicy(attempts).attempts
        codec = Codec.by_example(envelope.body, self._engine.max_bytes)
        envelope = replace(envelope, body=codec.encode(envelope.body, "the body")[1])
        return mailbox.request_for(
            self._engine, envelope, key=key, attempts=attempts, ticket=ticket
        )

    async def _send(self, runner: Runner, request: Request) -> Record:
        engine, what = self._engine, f"a message to {request.value.to!r}"
        row = await extension.submit(
            request, runner, lambda tx: mailbox.send(engine, tx, request), what
        )
        return snapshot(row)

    @contextlib.contextmanager
    def _claim(self, to: str, timeout: Duration | None) -> Iterator[Message | None]:
        with extension.calling(self._engine, BLOCKING) as caller:
            run_sync((claim := Claim(caller, to, timeout)).begin())
            try:
                with claim.handling() as message:
                    yield message
            finally:
                run_sync(claim.settle())

    @contextlib.asynccontextmanager
    async def _aclaim(self, to: str, timeout: Duration | None) -> AsyncIterator[Message | None]:
        with extension.calling(self._engine, ASYNCIO) as caller:
            await (claim := Claim(caller, to, timeout)).begin()
            try:
                with claim.handling() as message:
                    yield message
            finally:
                await claim.settle()


def _check_count(value: int | None, what: str, *, least: int) -> None:
    if value is not None and not (type(value) is int and least <= value < 2**63):
        raise InvalidInput(
            f"{what} must be a whole number from {least} to 2**63 - 1: {value!r:.80}"
        )


def _check_sender(sender: Sender) -> None:
    if not isinstance(sender, Sender) or type(sender.id) is not int or not 0 < sender.id < 2**63:
        raise InvalidInput(f"expected a Sender from create_sender or get_sender: {sender!r:.80}")
