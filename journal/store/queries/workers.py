"""The workers at work, and the kinds and versions that each can run."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from journal.store.database import Tx
from journal.store.schema.core import owners
from journal.store.schema.incidents import handlers, workers
from journal.store.sql import Statement, assignments, param, readable, time_param

_w, _h = workers.c, handlers.c
_open = sa.table("journal_open", *map(sa.column, ("id", "domain", "trouble", "reason")))


class Handler(NamedTuple):
    kind: str
    version: int
    upgrades: bool
    """It also runs rows of earlier versions."""
    limit_name: str | None


class Enlisted(NamedTuple):
    id: int
    owner_id: int
    concurrency: int
    started_at: float


def _departed() -> sa.ColumnElement[bool]:
    present = sa.exists().where(owners.c.id == _w.owner_id, owners.c.ended_at.is_(None))
    return sa.and_(_w.domain == param("domain"), sa.or_(_w.stopped_at.is_not(None), ~present))


_FORGET_THEIR_HANDLERS = Statement(
    lambda: handlers.delete().where(_h.worker_id.in_(sa.select(_w.id).where(_departed())))
)
_FORGET_DEPARTED = Statement(lambda: workers.delete().where(_departed()))
_ADD = Statement(lambda: workers.insert().values(assignments(workers, _w.keys()[1:-1])))
_STOP = Statement(
    lambda: workers.update().where(_w.id == param("id")).values(stopped_at=time_param("now"))
)
_CLEAR_HANDLERS = Statement(lambda: handlers.delete().where(_h.worker_id == param("worker_id")))
_ADD_HANDLER = Statement(lambda: handlers.insert().values(assignments(handlers, _h.keys())))
_AT_WORK = Statement(
    lambda: (
        sa.select(*readable(workers, Enlisted._fields))
        .where(_w.domain == param("domain"), _w.stopped_at.is_(None))
        .order_by(_w.id)
    )
)
_HANDLERS = Statement(
    lambda: sa.select(_h.kind, _h.version).where(_h.worker_id == param("id")).order_by(_h.kind)
)
_LIMITS = Statement(
    lambda: (
        sa.select(_h.kind, _h.limit_name)
        .join_from(handlers, workers, _w.id == _h.worker_id)
        .where(_w.domain == param("domain"))
        .order_by(_w.stopped_at.is_(None), _w.id)
    )
)
_UNHANDLED = Statement(
    lambda: sa.select(_open.c.reason).where(
        _open.c.domain == param("domain"), _open.c.id == param("id"), _open.c.trouble == "unhandled"
    )
)


def enlist(tx: Tx, domain: str, owner_id: int, concurrency: int, known: Iterable[Handler]) -> int:
    """Add a worker and return its id. Delete the records of those that have stopped or died."""
    tx.lock(f"workers {domain}")
    tx.run(_FORGET_THEIR_HANDLERS, domain=domain)
    tx.run(_FORGET_DEPARTED, domain=domain)
    values = {"domain": domain, "owner_id": owner_id, "concurrency": min(concurrency, 2**62)}
    worker_id = tx.insert(_ADD, values | {"started_at": tx.now}) or 0
    set_handlers(tx, worker_id, known)
    return worker_id


def set_handlers(tx: Tx, worker_id: int, known: Iterable[Handler]) -> None:
    tx.run(_CLEAR_HANDLERS, worker_id=worker_id)
    for handler in known:
        tx.run(_ADD_HANDLER, worker_id=worker_id, **handler._asdict())


def retire(tx: Tx, worker_id: int) -> None:
    """Mark a worker as stopped. Needed only if its process stays an owner afterwards."""
    tx.run(_STOP, id=worker_id, now=tx.now)


def at_work(tx: Tx, domain: str) -> list[Enlisted]:
    """The workers that are not marked as stopped. Their processes may have died."""
    return [Enlisted(*values) for values in tx.all(_AT_WORK, domain=domain)]


def versions_known(tx: Tx, worker_id: int) -> dict[str, int]:
    return dict(tx.all(_HANDLERS, id=worker_id))


def limits_named(tx: Tx, domain: str) -> dict[str, str | None]:
    """The limit of each kind, in the code of the latest worker that knows it."""
    return dict(tx.all(_LIMITS, domain=domain))


def unhandled(tx: Tx, domain: str, intent_id: int) -> str | None:
    """Why no worker can run this intent, or None if one can."""
    found = tx.one(_UNHANDLED, domain=domain, id=intent_id)
    return found[0] if found else None
