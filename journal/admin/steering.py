"""An operator's part in an orchestration: answer what an intent waits for, or fork one."""

from typing import Any

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.interventions import Refused, check_reason
from journal.admin.privacy import Veil
from journal.engine import forking
from journal.engine.core import Engine
from journal.messages import mailbox
from journal.model.codec import Codec
from journal.model.errors import InvalidInput
from journal.model.records import Record, Row
from journal.model.text import check_name
from journal.model.transitions import MESSAGE_TOPIC
from journal.store.database import Tx
from journal.store.queries import intents, steps, waits


def fork(
    journal: JournalLike,
    id: int,
    *,
    reason: str,
    from_step: str | None = None,
    key: str | None = None,
) -> Record:
    """Submit a copy of an intent that keeps its steps before `from_step`, and return the copy."""
    check_reason(reason)
    if key is not None:
        check_name(key, "key")
    if not isinstance(from_step, str | None):
        raise InvalidInput(f"from_step takes the name of a step, not {from_step!r:.80}")
    engine = access.for_writing(journal)

    def work(tx: Tx) -> Record:
        original = access.row_of(engine, tx, id)
        if key is not None and (taken := intents.find(tx, engine.domain, original.kind, key)):
            raise Refused(f"{taken.label} already has that key; give the fork another")
        veil = Veil(engine, tx)
        try:
            copy = forking.fork(engine, tx, id, _as_stored(veil, tx, original, from_step), key)
        except InvalidInput as error:
            raise InvalidInput(veil.text(original, str(error))) from None
        intents.add_event(tx, original, "operator fork", f"as intent {copy.id}: {reason}")
        intents.add_event(tx, copy, "operator fork", reason)
        return veil.record(copy)

    return engine.write(work, "a fork")


def _as_stored(veil: Veil, tx: Tx, row: Row, shown: str | None) -> str | None:
    """The step that `show` calls by this name, in which a redacted value may be hidden."""
    if shown is None or not veil.fields(row.kind):
        return shown
    entries = steps.records(tx, row.id)
    veil.learn(row, *(entry.result for entry in entries))
    alike = [entry.name for entry in entries if veil.text(row, entry.name) == shown]
    if alike[1:]:
        raise InvalidInput(f"{len(alike)} steps are shown as {shown!r}; give the real name")
    return alike[0] if alike else shown


def answer(
    journal: JournalLike, id: int, body: Any, *, reason: str, name: str | None = None
) -> Record:
    """Send `body` to an intent that waits in `receive`, and return that intent.

    `name` chooses, if it waits on several. It is refused if the message might go to another.
    """
    check_reason(reason)
    if name is not None:
        check_name(name, "name")
    engine = access.for_writing(journal)
    _, value = Codec.by_example(body, engine.max_bytes).encode(body, "the body")
    to = name or engine.read(lambda tx: _only_name(tx, access.row_of(engine, tx, id)))

    def work(tx: Tx) -> Record:
        mailbox.lock(engine, tx, to)  # Before the row, as every sender does.
        row = access.row_of(engine, tx, id)
        _require_sole_listener(engine, tx, row, to)
        message = mailbox.post(engine, tx, to, value)
        intents.add_event(tx, row, "operator answer", f"with message {message.id}: {reason}")
        return Veil(engine, tx).record(access.row_of(engine, tx, id))

    return engine.write(work, "an operator's answer")


def _names(tx: Tx, row: Row) -> list[str]:
    topics = waits.topics(tx, row.id) if row.state == "pending" else ()
    listening = (each for each in topics if each.startswith(MESSAGE_TOPIC))
    return sorted(each.removeprefix(MESSAGE_TOPIC) for each in listening)


def _only_name(tx: Tx, row: Row) -> str:
    if not (names := _names(tx, row)):
        raise Refused(f"{row.label} is not waiting for a message")
    if names[1:]:
        raise InvalidInput(f"{row.label} waits on {', '.join(map(repr, names))}; name one")
    return names[0]


def _require_sole_listener(engine: Engine, tx: Tx, row: Row, to: str) -> None:
    if to not in _names(tx, row):
        raise Refused(f"{row.label} is not waiting for a message to {to!r}")
    listeners = waits.waiters(tx, row.domain, [MESSAGE_TOPIC + to])
    if others := {waiter_id for _, waiter_id in listeners} - {row.id}:
        raise Refused(
            f"intent {min(others)} also waits on {to!r}, and might get this answer; to send it to "
            "whichever is first, use journal.messages.send"
        )
    if (ahead := mailbox.look(engine, tx, to)) is not None:
        raise Refused(f"{row.label} has an answer already, message {ahead.row.id}")
