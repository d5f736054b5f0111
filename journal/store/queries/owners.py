"""The processes that have written to a journal, and the evidence on whether they still live."""

from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal import system
from journal.model.records import Liveness
from journal.store.database import Database, Tx
from journal.store.schema.core import VERSION_TABLE, owners
from journal.store.sql import Statement, assignments, param, readable, time_param
from journal.store.sqlite.file import owners_directory


class Owner(NamedTuple):
    id: int
    domain: str
    token: str
    machine: str
    pid: int
    boot: str
    namespace: str
    start_ticks: str | None
    started_at: float
    lease_until: float | None
    ended_at: float | None
    closed_at: float | None = None
    """When it closed with effects still running, and so fell silent without ending."""

    @property
    def identity(self) -> system.Identity:
        return system.Identity(self.pid, self.boot, self.namespace, self.start_ticks)


def _select() -> sa.Select[Any]:
    return sa.select(*readable(owners, Owner._fields))


def _update() -> sa.Update:
    return owners.update().where(owners.c.id == param("id"))


_ADD = Statement(lambda: owners.insert().values(assignments(owners, Owner._fields[1:])))
_BY_ID = Statement(lambda: _select().where(owners.c.id == param("id")))
_PRESENT = Statement(lambda: _select().where(owners.c.ended_at.is_(None)))
_END = Statement(lambda: _update().values(ended_at=time_param("now")))
_CLOSE = Statement(lambda: _update().values(closed_at=time_param("now")))
_RENEW = Statement(lambda: _update().values(lease_until=time_param("until"), ended_at=sa.null()))
_FORMAT = Statement(lambda: sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))


def add(tx: Tx, owner: Owner) -> Owner:
    return owner._replace(id=tx.insert(_ADD, owner._asdict()) or 0)


def load(tx: Tx, owner_id: int | None) -> Owner | None:
    values = tx.one(_BY_ID, id=owner_id)
    return Owner(*values) if values else None


def present(tx: Tx) -> list[Owner]:
    """The owners, of every domain, that are not yet known to have ended."""
    return [Owner(*values) for values in tx.all(_PRESENT)]


def end(tx: Tx, owner_id: int) -> None:
    tx.run(_END, id=owner_id, now=tx.now)


def close(tx: Tx, owner_id: int) -> None:
    tx.run(_CLOSE, id=owner_id, now=tx.now)


def renew(tx: Tx, owner_id: int, lease: float) -> None:
    tx.run(_RENEW, id=owner_id, until=tx.now + lease)


def stored_format(tx: Tx) -> str | None:
    values = tx.one(_FORMAT)
    return values[0] if values else None


def lock_directory(database: Database) -> Path | None:
    """Where the owners of a SQLite journal keep their lock files."""
    return None if database.path is None else owners_directory(database.path)


def liveness(database: Database, owner: Owner | None, now: float, machine: str) -> Liveness:
    """Whether an owner is still running, as far as a process on `machine` can tell.

    The kernel is asked if it can know, which gives the answer at once. Otherwise the owner counts
    as alive until its lease ends.
    """
    if owner is None or owner.ended_at is not None:
        return "exited"
    if (directory := lock_directory(database)) is not None:
        # A missing lock file proves nothing by itself: someone may have tidied it away.
        held = system.lock_holder(directory / Path(owner.token).name)
        return held or system.liveness(owner.identity)
    if owner.machine == machine and (owner.boot, owner.namespace) == system.pid_space():
        seen = system.liveness(owner.identity)
        if seen == "exited" or (seen == "alive" and owner.closed_at is None):
            return seen
    return "alive" if (owner.lease_until or 0) > now else "exited"
