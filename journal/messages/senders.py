"""A sender's life, inside a transaction: created, charged for each send, retired once."""

import msgspec

from journal.engine import extension
from journal.engine.extension import Engine, Kind, Request
from journal.messages.records import Sender
from journal.model.errors import KeyConflict, Rejected
from journal.store.database import Tx
from journal.store.queries import messages
from journal.store.queries.messages import SenderRow


class _Cleanup(msgspec.Struct):
    """Enough of an operation to submit it from a process that does not have its code."""

    kind: str
    version: int
    attempts: int | None
    at_most_once: bool


def create(engine: Engine, tx: Tx, name: str, budget: int | None, cleanup: Kind | None) -> Sender:
    """Add a sender, or find the active one of that name."""
    tx.lock(f"sender {engine.domain} {name}")
    row = messages.active_sender(tx, engine.domain, name)
    if row is None:
        new = SenderRow(
            0, engine.domain, name, "active", budget, 0, _encode_cleanup(cleanup), tx.now, None
        )
        row = messages.add_sender(tx, new)
    elif (row.budget, row.cleanup and _decode_cleanup(row.cleanup).kind) != (
        budget,
        cleanup and cleanup.name,
    ):
        raise KeyConflict(
            f"the sender {name!r} exists with another budget or clean-up; delete it first"
        )
    return Sender(row.id, name)


def load(engine: Engine, tx: Tx, sender: Sender) -> SenderRow | None:
    """Lock and return this sender's row, never that of another sender with the same name."""
    row = messages.sender(tx, engine.domain, sender.id, lock=True)
    return row if row is not None and row.name == sender.name else None


def charge(engine: Engine, tx: Tx, sender: Sender) -> None:
    """Count one send. The one that uses up the budget retires the sender."""
    row = load(engine, tx, sender)
    if row is None or row.state != "active":
        problem = "is not in this domain" if row is None else f"is {row.state}"
        raise Rejected(f"sender {sender.id} ({sender.name!r}) {problem}; nothing was sent")
    row = row._replace(sent=row.sent + 1)
    if row.sent == row.budget:
        retire(engine, tx, row._replace(state="spent"))
    else:
        messages.save_sender(tx, row)


def retire(engine: Engine, tx: Tx, row: SenderRow) -> None:
    """The clean-up is recorded in this transaction, so it can run only after the commit."""
    messages.save_sender(tx, row._replace(retired_at=tx.now))
    if row.cleanup is not None:
        name, version, attempts, at_most_once = msgspec.structs.astuple(
            _decode_cleanup(row.cleanup)
        )
        kind = extension.stand_in(name, version, attempts, at_most_once)
        payload = msgspec.json.encode(Sender(row.id, row.name)).decode()
        extension.record(tx, Request(engine, kind, payload, None))


def _encode_cleanup(kind: Kind | None) -> str | None:
    if kind is None:
        return None
    cleanup = _Cleanup(kind.name, kind.version, kind.retry.attempts, kind.at_most_once)
    return msgspec.json.encode(cleanup).decode()


def _decode_cleanup(text: str) -> _Cleanup:
    return msgspec.json.decode(text, type=_Cleanup)
