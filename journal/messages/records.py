"""A message as it is stored (`Envelope`), and as its receiver sees it (`Message`)."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from journal.model.records import Row

KIND = "messages.deliver"


class Sender(msgspec.Struct, frozen=True):
    """An identity to send messages under.

    Attributes:
        id: Tells it from an earlier or later sender of the same name.
        name: Its name.
    """

    id: int
    name: str


class Envelope(msgspec.Struct, omit_defaults=True):
    """The payload of a message's intent."""

    to: str
    body: Any
    slot: str | None = None
    version: int | None = None
    sender: Sender | None = None


class Message(msgspec.Struct, frozen=True):
    """A message, as its receiver gets it.

    Attributes:
        to: The recipient.
        body: What was sent, as plain JSON values.
        key: The idempotency key that it was sent with.
        slot: The slot that it was sent in.
        sender: The sender that it was sent under.
        sent_at: When it was stored.
    """

    id: int
    """The id of its intent: the same on every delivery, and never reused."""
    to: str
    body: Any
    key: str | None
    slot: str | None
    sender: Sender | None
    attempt: int
    """The deliveries so far, counting the one in hand."""
    sent_at: datetime


_decode = msgspec.json.Decoder(Envelope).decode


def message_of(row: Row) -> Message | None:
    """None if the row was edited into something that is no message."""
    try:
        sent = _decode(str(row.payload))  # `str` raises `Unreadable` if it was not decrypted.
    except (msgspec.DecodeError, RecursionError):
        return None
    at = datetime.fromtimestamp(row.created_at, UTC)
    return Message(row.id, sent.to, sent.body, row.key, sent.slot, sent.sender, row.attempt, at)
