"""Closing a journal that has moved, and opening it again.

Its standing turns processes away with an explanation. The database itself refuses writes too, for
those that had looked before: a paused owner whose lease ran out, or a transaction under way.
"""

from collections.abc import Iterator

import sqlalchemy as sa

from journal.model.errors import InvalidInput, StorageError
from journal.store.database import Database
from journal.store.format import compatibility, drift, locking, upgrade
from journal.store.schema.compatibility import standing as standing_table
from journal.store.schema.core import VERSION_TABLE, receipts

_BAR = "journal_was_moved_to_another_database"
_WRITES = ("insert", "update")


def mark(connection: sa.Connection, state: str | None, peer: str | None, token: str | None) -> None:
    values = {"copy_state": state, "copy_peer": peer, "copy_token": token}
    connection.execute(standing_table.update().values(values))


def _barred(database: Database, connection: sa.Connection) -> Iterator[str]:
    if not locking.lock_everything(connection):
        raise StorageError(f"a long transaction is using {database.name}; end it, and try again")
    # A receipt comes before the look at the standing that gives the explanation.
    spared = (VERSION_TABLE, standing_table.name, receipts.name, *drift.VIEWS)
    return (name for name in drift.relations(connection) if name not in spared)


def seal(database: Database, connection: sa.Connection, moved_to: str, token: str) -> None:
    run = connection.exec_driver_sql
    for table in _barred(database, connection):
        if database.dialect == "postgresql":
            run(f"ALTER TABLE {table} ADD CONSTRAINT {_BAR} CHECK (false) NOT VALID")
            continue
        for write in _WRITES:
            run(
                f"CREATE TRIGGER {table}_moved_{write} BEFORE {write} ON {table}"
                f" BEGIN SELECT RAISE(ABORT, '{_BAR.replace('_', ' ')}'); END"
            )
    mark(connection, "moved", moved_to, token)


def unseal(database: Database, connection: sa.Connection) -> None:
    run = connection.exec_driver_sql
    for table in _barred(database, connection):
        if database.dialect == "postgresql":
            run(f"ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {_BAR}")
            continue
        for write in _WRITES:
            run(f"DROP TRIGGER IF EXISTS {table}_moved_{write}")
    mark(connection, None, None, None)


def reopen(database: Database) -> str | None:
    """Make a journal that has moved usable again. Returns where it had gone, if it had."""
    with database.migrating() as connection:
        seen = compatibility.of(database, connection, upgrade.stored_revision(connection) or "")
        if seen.copy_state == "arriving":
            raise InvalidInput(f"{database.name} cannot be reopened: {compatibility.absence(seen)}")
        if seen.copy_state is None:
            return None
        if seen.format > compatibility.HEAD:
            raise InvalidInput(
                f"journal {database.name} has format {seen.format}; use that release"
            )
        unseal(database, connection)
        return seen.copy_peer
