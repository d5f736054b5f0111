"""Bringing a database to the current format, while other processes may be using it.

If the revisions only add, the older release can go on working, so writers are just paused for the
one transaction. Otherwise the older release would misread the new format. Then the upgrade refuses
to run while any process that has written is alive, and makes a verified backup first.

Alembic is slow to import, so it is loaded only when there is work for it.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from journal import system
from journal.model import crash_points
from journal.model.errors import SchemaError, StorageError
from journal.store import callers_connection
from journal.store.database import Database
from journal.store.format import backup as backups
from journal.store.format import compatibility, locking
from journal.store.queries import owners
from journal.store.schema import core as schema
from journal.store.schema.core import REVISIONS, VERSION_TABLE

HEAD = compatibility.HEAD
is_current = compatibility.is_current

Progress = Callable[[int, int], None]

_LOCK_PATIENCE = "30s"


def check_known(database: Database, revision: str | None) -> None:
    """Refuse a newer format, unless it only adds to this release's."""
    if revision is not None and revision not in REVISIONS:
        seen = database.read(lambda tx: compatibility.of(database, tx, revision))
        compatibility.check_known(database, seen)


def check_current(database: Database, revision: str) -> None:
    if not is_current(revision):
        raise SchemaError(
            f"journal {database.name} has format {revision}, and this release needs {HEAD}; "
            "run `journal db upgrade` on it"
        )


def make_current(database: Database, *, migrate: bool, machine: str | None = None) -> None:
    """Set up a new journal, and upgrade an older one if `migrate` allows."""
    revision = database.revision()
    if revision is not None:
        database.read(lambda tx: compatibility.check_usable(database, tx, revision))
        if not migrate:
            check_current(database, revision)
    database.prepare()
    if revision is None or not is_current(revision):
        with guarded(database, machine=machine) as upgrade:
            if upgrade.is_needed:
                run_revisions(upgrade.connection)


def stored_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))


def run_revisions(connection: sa.Connection, target: str = HEAD) -> None:
    with system.no_fork:
        from journal.store.format import revisions

    revisions.run(connection, target)


class Upgrade(NamedTuple):
    connection: sa.Connection
    found: str | None
    """The format before the upgrade; None for a new journal."""
    backup: Path | None

    @property
    def is_needed(self) -> bool:
        return self.found is None or not is_current(self.found)


@contextlib.contextmanager
def guarded(
    database: Database,
    backup_to: Path | None = None,
    progress: Progress | None = None,
    machine: str | None = None,
) -> Iterator[Upgrade]:
    """The transaction in which to run revisions, however the upgrade was started."""
    with system.no_fork:
        from journal.store.format import revisions

    backup, found = None, database.revision()
    if backup_to and found and not is_current(found) and revisions.only_add(found):
        # Outside the transaction, which on SQLite would hold up every writer meanwhile.
        backup = _back_up(database, found, backup_to, progress)
    with database.migrating() as connection:
        found = stored_revision(connection)  # Again: another process may have got here first.
        if found is not None:
            compatibility.check_usable(database, connection, found)
        if found is None or is_current(found):
            yield Upgrade(connection, found, backup)
            return
        if revisions.only_add(found):
            _pause_writers(database, connection, found)
            yield Upgrade(connection, found, backup)
            crash_points.reached("before committing an upgrade")
        else:
            with _with_writers_stopped(
                database, connection, found, backup_to, progress, machine
            ) as backup:
                yield Upgrade(connection, found, backup)
                crash_points.reached("before committing an upgrade")
    way_back = backup or "to deploy the previous release again"
    logging.getLogger("journal").warning(
        "journal %s was upgraded from format %s; the way back is %s", database.name, found, way_back
    )


def _pause_writers(database: Database, connection: sa.Connection, found: str) -> None:
    if not locking.lock_everything(connection):
        raise _refusal(database, found, "a long transaction is using it; try again when that ends")


@contextlib.contextmanager
def _with_writers_stopped(
    database: Database,
    connection: sa.Connection,
    found: str,
    backup_to: Path | None,
    progress: Progress | None,
    machine: str | None,
) -> Iterator[Path]:
    """Check that no process is writing, make a verified backup, and yield its path.

    After the block, raise unless every intent is still there.
    """
    if running := live_owners(database, connection, machine):
        why = f"an older release still has it open ({running}); stop that first"
        raise _refusal(database, found, why)
    before = _fingerprint(connection)
    backup = _back_up(database, found, backup_to, progress)
    try:
        if database.dialect == "postgresql":
            # Keep new processes out, which all read this table first. It could not be locked
            # sooner, because the backup reads it too.
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_PATIENCE}'")
            connection.exec_driver_sql(f"LOCK TABLE {VERSION_TABLE} IN ACCESS EXCLUSIVE MODE")
            if _fingerprint(connection) != before:
                raise _refusal(
                    database, found, "it was written to during the backup; stop that process"
                )
        crash_points.reached("after the backup for an upgrade")
        yield backup
        if _fingerprint(connection) != before:
            raise _refusal(database, found, "a revision would lose rows; report this as a bug")
    except BaseException:
        # Otherwise each restart after a failed upgrade would leave another backup.
        backup.unlink(missing_ok=True)
        raise


def _refusal(database: Database, found: str, why: str) -> SchemaError:
    return SchemaError(f"journal {database.name} stays at format {found}: {why}")


def live_owners(database: Database, connection: sa.Connection, machine: str | None = None) -> str:
    """The processes that have written and may still be running, in words. Empty if none."""
    tx = database.join_transaction(callers_connection.of_sqlalchemy(connection))
    return ", ".join(
        f"pid {owner.pid} on {owner.machine}"
        for owner in owners.present(tx)
        if owners.liveness(database, owner, tx.now, _name_for(owner, machine)) != "exited"
    )


def _name_for(owner: owners.Owner, machine: str | None) -> str:
    """The name that this machine has, for comparing with the name that `owner` recorded.

    A program may call its machine anything, and a command does not know what it chose. But an owner
    that recorded this very boot ran here, whatever name it used.
    """
    if system.is_this_boot(owner.boot):
        return owner.machine
    return machine or system.machine_name()


def _fingerprint(connection: sa.Connection) -> list[int | None]:
    """Numbers that change when a process becomes an owner, or when an intent comes or goes."""
    intents = schema.intents.c
    figures = (
        sa.func.max(schema.owners.c.id),
        sa.func.count(intents.id),
        sa.func.count(intents.settled_at),
    )
    return [connection.scalar(sa.select(figure)) for figure in figures]


def _back_up(database: Database, found: str, path: Path | None, progress: Progress | None) -> Path:
    if path is None:
        mark = f"format-{found}.{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        beside = database.path
        path = Path(f"{beside}.{mark}.bak" if beside else f"journal.{mark}.sql").absolute()
    try:
        backups.write(database, path, progress)
    except StorageError as error:
        why = f"{error}. `journal db upgrade --backup FILE` puts the backup elsewhere"
        raise _refusal(database, found, why) from error
    return path
