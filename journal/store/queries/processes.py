"""The records of supervised processes: one for each name, from the spawn to the proven exit."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from journal import system
from journal.model.records import Liveness
from journal.store.database import Tx
from journal.store.queries.intents import open_in_domain
from journal.store.schema.core import intents
from journal.store.sql import (
    BigId,
    Private,
    Statement,
    Time,
    assignments,
    metadata,
    param,
    readable,
)

processes = sa.Table(
    "journal_processes",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("command", Private, nullable=False),
    sa.Column("ready", sa.Boolean, nullable=False),
    sa.Column("survivor", sa.Text, nullable=False),
    sa.Column("owner_id", BigId),
    sa.Column("machine", sa.Text),
    sa.Column("started_at", Time, nullable=False),
    sa.Column("terminated_at", Time),
    sa.Column("unconfirmed", Private),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("digest", Private, nullable=False),
    sa.Column("boot", sa.Text, nullable=False),
    sa.Column("namespace", sa.Text, nullable=False),
    sa.Column("start_ticks", sa.Text),
    sa.Column("descendants", sa.Text, nullable=False),
    # To kill(), zero and negative numbers mean whole groups of processes.
    sa.CheckConstraint("pid > 0", name="journal_process_has_pid"),
    sa.CheckConstraint("survivor = 'adopt' OR survivor = 'stop'", name="journal_survivor_is_known"),
)
_c = processes.c


class Entry(NamedTuple):
    domain: str
    name: str
    pid: int
    command: str
    """For people to read. It is never run."""
    ready: bool
    survivor: str
    owner_id: int | None
    """Who started it, or None once recovery has adopted it."""
    machine: str | None
    started_at: float
    token: str
    """Tells this record from any other of the same name, and marks the process's descendants."""
    digest: str
    """A digest of the exact arguments."""
    boot: str
    namespace: str
    start_ticks: str | None
    terminated_at: float | None = None
    unconfirmed: str | None = None
    """Why the last stop could not prove the exit."""
    descendants: str = "[]"
    """The pids and start times of those that a stop has seen, as JSON."""

    @property
    def identity(self) -> system.Identity:
        return system.Identity(self.pid, self.boot, self.namespace, self.start_ticks)

    def liveness(self, machine: str | None) -> Liveness:
        """Whether the process is running, as far as `machine` can tell."""
        return system.liveness(self.identity) if self.machine == machine else "unknown"

    def seen_descendants(self) -> list[system.Identity]:
        pairs = json.loads(self.descendants)
        return [self.identity._replace(pid=pid, started=started) for pid, started in pairs]

    def with_descendants(self, identities: Iterable[system.Identity]) -> "Entry":
        others = {*identities, *self.seen_descendants()} - {self.identity}
        return self._replace(descendants=json.dumps([(it.pid, it.started) for it in others]))


def _select() -> sa.Select[Any]:
    return sa.select(*readable(processes, Entry._fields)).where(_c.domain == param("domain"))


def _very_one() -> sa.ColumnElement[bool]:
    return sa.and_(*(_c[name] == param(name) for name in ("domain", "name", "token")))


_CHANGING = ("ready", "survivor", "owner_id", "terminated_at", "unconfirmed", "descendants")

_ADD = Statement(lambda: processes.insert().values(assignments(processes, Entry._fields)))
_BY_NAME = Statement(lambda: _select().where(_c.name == param("name")))
_LOCK = Statement(lambda: _select().where(_very_one()).with_for_update())
_SAVE = Statement(
    lambda: processes.update().where(_very_one()).values(assignments(processes, _CHANGING))
)
_RETIRE = Statement(lambda: processes.delete().where(_very_one()))
_PAGE = Statement(
    lambda: (
        _select()
        .where(_c.name > param("after"), sa.func.coalesce(_c.machine, "") == param("machine"))
        .order_by(_c.name)
        .limit(500)
    )
)
_OPEN_STOPS = Statement(
    lambda: sa.select(intents.c.id, intents.c.payload).where(
        open_in_domain(), intents.c.kind == "processes.stop"
    )
)


def add(tx: Tx, entry: Entry) -> None:
    tx.execute(_ADD, entry._asdict())


def find(tx: Tx, domain: str, name: str) -> Entry | None:
    values = tx.one(_BY_NAME, domain=domain, name=name)
    return Entry(*values) if values else None


def reload(tx: Tx, entry: Entry) -> Entry | None:
    """Lock and read this very record again. None if it was retired, or replaced."""
    values = tx.one(_LOCK, **entry._asdict())
    return Entry(*values) if values else None


def save(tx: Tx, entry: Entry) -> Entry:
    """Write back a record that `reload` returned in this transaction."""
    tx.execute(_SAVE, entry._asdict())
    return entry


def retire(tx: Tx, domain: str, name: str, token: str) -> bool:
    """Delete the record with this token, and never a newer one of the same name."""
    return bool(tx.run(_RETIRE, domain=domain, name=name, token=token))


def page(tx: Tx, domain: str, machine: str | None, after: str) -> list[Entry]:
    """Some of one machine's records, in the order of their names, from beyond `after`."""
    return [Entry(*row) for row in tx.all(_PAGE, domain=domain, machine=machine or "", after=after)]


def open_stops(tx: Tx, domain: str, token: str) -> list[int]:
    """The open intents to stop the process with this token."""
    return [each for each, payload in tx.all(_OPEN_STOPS, domain=domain) if token in payload]


def liveness(tx: Tx, domain: str, name: str, machine: str | None) -> Liveness:
    """Whether the process of this name is running. With no record, it is not."""
    entry = find(tx, domain, name)
    return "exited" if entry is None else entry.liveness(machine)
