"""What can happen to a message, as functions that run inside a transaction.

A message is an intent in its recipient's subject queue. It is `pending` while it waits, `running`
while a receiver handles it, and `done` once acknowledged. So ordering, the limit on attempts and
takeover after a crash all come from the engine. No handler runs it: a receiver claims it.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from journal.engine import extension
from journal.engine.extension import Caller, Decided, Engine, Intent, Kind, Request, prepare
from journal.messages import senders
from journal.messages.records import KIND, Envelope, Message, Sender, message_of
from journal.model.questions import QuestionClosed, id_of, is_token
from journal.model.records import Row
from journal.model.report import RecoveryReport
from journal.model.transitions import MESSAGE_TOPIC
from journal.store.database import Tx
from journal.store.queries import intents, messages, subject_queues, waits
from journal.store.queries.messages import Label

_SENDER_DELETED = "its sender was deleted"


def install(engine: Engine) -> None:
    engine.register(
        Kind(
            KIND,
            _never_run,
            max_bytes=engine.max_bytes,
            passive=True,
            on_release=_after_release,
            on_settle=_after_settle,
        )
    )
    engine.sources[MESSAGE_TOPIC.removesuffix(":")] = _MessageSource(engine)
    engine.repairs.append(lambda report: _wake_missed_receivers(engine, report))


def _never_run(intent: Intent, envelope: Envelope) -> None:
    raise AssertionError("a message is handled by the receiver that claims it")


def subject(to: str) -> str:
    return f"messages:{to}"


def lock(engine: Engine, tx: Tx, to: str) -> None:
    """Keep out this recipient's other senders and receivers, so that no wake-up is missed."""
    subject_queues.lock(tx, engine.domain, [subject(to)])


def request_for(
    engine: Engine,
    envelope: Envelope,
    *,
    key: str | None,
    attempts: int | None,
    ticket: int | None = None,
    nest: bool = True,
) -> Request:
    """Snapshot a message. Recording the request sends it."""
    to, kind = envelope.to, engine.kinds[KIND]
    request = prepare(
        engine, kind, envelope, key=key, subjects=[subject(to)], nest=nest, label=f"send {to}"
    )

    def attach(tx: Tx, row: Row) -> None:
        if envelope.sender is not None:
            senders.charge(engine, tx, envelope.sender)
        if attempts != row.max_attempts:
            row.max_attempts = attempts
            intents.save(tx, row)
        sender_id = envelope.sender.id if envelope.sender else None
        slot, version, owner_id = envelope.slot, envelope.version, engine.owner.id
        label = Label(row.id, row.domain, to, sender_id, slot, version, None, owner_id, ticket)
        messages.add(tx, label if slot is None else _supersede_in_slot(engine, tx, label))
        extension.wake_one(tx, row.domain, MESSAGE_TOPIC + to)

    request.attach = attach
    return request


def send(engine: Engine, tx: Tx, request: Request) -> Row:
    """Record a request from `request_for`. A message that lost its slot is cancelled at once."""
    row = extension.record(tx, request).row
    if is_token(request.value.to) and row.state == "pending":
        return _answer(engine, tx, request.value, row)
    if (
        request.value.slot is not None
        and row.state == "pending"
        and (why := _why_undeliverable(tx, row))
    ):
        return withdraw(engine, tx, row.id, why) or row
    return row


def _answer(engine: Engine, tx: Tx, envelope: Envelope, row: Row) -> Row:
    """A message to a question's token is its answer, and is cancelled if it comes too late."""
    text = msgspec.json.encode(envelope.body).decode()
    try:
        extension.store_answer(engine, tx, id_of(envelope.to), text)
    except QuestionClosed as closed:
        return withdraw(engine, tx, row.id, str(closed)) or row
    return extension.conclude(engine, tx, row, "done")


def post(engine: Engine, tx: Tx, to: str, body: Any, *, key: str | None = None) -> Row:
    """Send as part of a larger transaction, with no limit on deliveries."""
    request = request_for(engine, Envelope(to, body), key=key, attempts=None, nest=False)
    return send(engine, tx, request)


def _supersede_in_slot(engine: Engine, tx: Tx, label: Label) -> Label:
    """Supersede the slot's newest message, or be superseded by it."""
    newest = messages.newest_in_slot(tx, label)
    if newest is None:
        return label
    if label.version is None:
        is_late = messages.was_overtaken(tx, label)
        label = label._replace(version=newest.version)
    else:
        is_late = newest.version is not None and label.version < newest.version
    if is_late:
        return label._replace(superseded_by=newest.intent_id)
    messages.supersede(tx, newest.intent_id, label.intent_id)
    withdraw(engine, tx, newest.intent_id, f"superseded by message {label.intent_id}")
    return label


def withdraw(engine: Engine, tx: Tx, message_id: int, why: str) -> Row | None:
    """Cancel a message. One being handled may still be acknowledged, but is not redelivered."""
    row = intents.load(tx, message_id)
    if row is None or row.is_settled:
        return row
    if row.state == "running":
        return extension.cancel(engine, tx, message_id, why)
    return extension.conclude(engine, tx, row, "cancelled", why)


def delete_sender(engine: Engine, tx: Tx, sender: Sender) -> bool:
    """Retire an active sender, and the backlog that it has at this moment."""
    row = senders.load(engine, tx, sender)
    if row is None or row.state != "active":
        return False
    for message_id in messages.backlog(tx, row.id):
        withdraw(engine, tx, message_id, _SENDER_DELETED)
    senders.retire(engine, tx, row._replace(state="deleted"))
    return True


def undelivered(engine: Engine, tx: Tx, to: str) -> list[Message]:
    """The messages to `to` that are not yet acknowledged, oldest first."""
    rows = (
        intents.peek(tx, each) for each in subject_queues.members(tx, engine.domain, subject(to))
    )
    return [message for row in rows if row and row.kind == KIND and (message := message_of(row))]


def acknowledge(engine: Engine, tx: Tx, message_id: int) -> bool:
    """Settle a message as delivered, without a claim. False if it is settled already."""
    row = intents.load(tx, message_id)
    if row is None or row.is_settled or (row.domain, row.kind) != (engine.domain, KIND):
        return False
    extension.conclude(engine, tx, row, "done")
    return True


def look(engine: Engine, tx: Tx, to: str) -> Decided | None:
    """The first row in a recipient's queue, and the decision about it. Changes nothing."""
    head = subject_queues.head(tx, engine.domain, subject(to))
    row = None if head is None else intents.peek(tx, head)
    return None if row is None else extension.assess(engine, tx, row)


def claim(engine: Engine, tx: Tx, to: str, caller: Caller) -> list[Decided]:
    """Take the next message if it is due, spending one of its attempts."""
    decided = _next_deliverable(engine, tx, to)
    if decided is None or decided.decision.cause != "receiver":
        return []
    return [extension.claim(tx, caller, decided.row)]


def claim_again(engine: Engine, tx: Tx, message: Message, caller: Caller) -> list[Decided]:
    """On a replay, claim the same message again, unless it is settled or claimed by another."""
    decided = _next_deliverable(engine, tx, message.to)
    if decided is None or (decided.row.id, decided.row.state) != (message.id, "pending"):
        return []
    return [extension.claim(tx, caller, decided.row)]


def _next_deliverable(engine: Engine, tx: Tx, to: str) -> Decided | None:
    """Lock the queue, settle the undeliverable messages at its head, and return the next one."""
    lock(engine, tx, to)
    while (head := subject_queues.head(tx, engine.domain, subject(to))) is not None:
        if (row := intents.load(tx, head)) is None or row.kind != KIND:
            return None
        decided = extension.advance(engine, tx, row)
        if decided.row.is_settled:
            subject_queues.leave(tx, head)  # It has left already, unless it was settled by hand.
        elif decided.row.state != "pending" or decided.unhandled:
            return decided
        elif why := _why_undeliverable(tx, decided.row):
            extension.conclude(engine, tx, decided.row, "cancelled", why)
        elif message_of(decided.row) is None:
            extension.conclude(engine, tx, decided.row, "failed", "its payload cannot be read")
        else:
            return decided
    return None


def _why_undeliverable(tx: Tx, row: Row) -> str | None:
    """Why a message may no longer be delivered. Even an operator's retry has to pass this."""
    label = messages.label_of(tx, row.id)
    if label is None:
        return None
    if label.superseded_by is not None:
        return f"superseded by message {label.superseded_by}"
    return _SENDER_DELETED if _sender_is_deleted(tx, label) else None


def _sender_is_deleted(tx: Tx, label: Label) -> bool:
    if label.sender_id is None:
        return False
    sender = messages.sender(tx, label.domain, label.sender_id)
    return sender is None or sender.state == "deleted"


def _after_settle(tx: Tx, row: Row) -> None:
    if (label := messages.label_of(tx, row.id)) is None:
        return
    if row.state == "done" and _sender_is_deleted(tx, label):
        intents.add_event(tx, row, "sender deleted", "while its receiver was handling it")
    _wake(tx, row.domain, label.recipient)


def _after_release(tx: Tx, row: Row) -> None:
    if (label := messages.label_of(tx, row.id)) is not None:
        _wake(tx, row.domain, label.recipient)


def _wake(tx: Tx, domain: str, to: str) -> None:
    """If `to` has a pending message, wake one waiting operation, unless one is awake already."""
    tx.topics.append(MESSAGE_TOPIC + to)
    if _has_pending_message(tx, domain, to):
        extension.wake_one(tx, domain, MESSAGE_TOPIC + to, unless_any=True)


def _has_pending_message(tx: Tx, domain: str, to: str) -> bool:
    head = subject_queues.head(tx, domain, subject(to))
    row = None if head is None else intents.peek(tx, head)
    return row is not None and (row.kind, row.state, row.needs_format) == (KIND, "pending", None)


def _wake_missed_receivers(engine: Engine, report: RecoveryReport) -> None:
    """In recovery, wake another waiting operation for each message that is still pending.

    The operation that was first woken for it may be one that no worker here can run.
    """
    domain, database = engine.domain, engine.database

    def missed(tx: Tx) -> list[str]:
        awaited = messages.awaited_recipients(tx, domain)
        asleep = (to for to in awaited if waits.first(tx, domain, MESSAGE_TOPIC + to, woken=False))
        return [to for to in asleep if _has_pending_message(tx, domain, to)]

    def wake_all(tx: Tx) -> None:
        for to in missed(tx):
            extension.wake_one(tx, domain, MESSAGE_TOPIC + to)

    if names := database.read(missed):
        engine.write(wake_all, "the waking of operations that wait for a message")
        report.notes += [f"woke an operation that waits for a message to {to!r}" for to in names]


class _MessageSource:
    """Hands a message to `Intent.receive`, whose own transaction is the acknowledgement."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def has(self, tx: Tx, name: str) -> bool:
        if tx.writing:
            lock(self._engine, tx, name)
        return _has_pending_message(tx, self._engine.domain, name)

    def take(self, tx: Tx, name: str) -> tuple[int, str] | None:
        decided = _next_deliverable(self._engine, tx, name)
        if decided is None or decided.row.state != "pending":
            return None
        if not (message := message_of(decided.row)) or decided.unhandled:
            return None
        extension.conclude(self._engine, tx, decided.row, "done")
        return message.id, msgspec.json.encode(message.body).decode()

    def put_back(self, tx: Tx, name: str, taken_id: int) -> None:
        lock(self._engine, tx, name)
        if (row := intents.load(tx, taken_id)) is not None and row.state == "done":
            row = replace(
                row, state="pending", result=None, settled_at=None, next_attempt_at=tx.now
            )
            subject_queues.rejoin_at_front(tx, row)
            extension.save(self._engine, tx, row, "")
            _wake(tx, row.domain, name)
