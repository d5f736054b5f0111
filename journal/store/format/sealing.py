"""Closing a journal that has moved, and opening it again.

Its compatibility row turns processes away with an explanation. But a process may have read that row
earlier: a paused owner whose lease ran out, or a transaction under way. So constraints or triggers
make the database itself refuse writes too.
"""

from collections.abc import Iterator

import sqlalchemy as sa

from journal.model.errors import InvalidInput, StorageError
from journal.store.database import Database
from journal.store.format import compatibility, drift, locking, upgrade
from journal.store.schema.compatibility import standing as compatibility_table
from journal.store.schema.core import VERSION_TABLE, receipts

_CONSTRAINT = "journal_was_moved_to_another_database"
_WRITES = ("insert", "update")


def mark(connection: sa.Connection, state: str | None, peer: str | None, token: str | None) -> None:
    values = {"copy_state": state, "copy_peer": peer, "copy_token": token}
    connection.execute(compatibility_table.update().values(values))


def _tables_to_seal(database: Database, connection: sa.Connection) -> Iterator[str]:
    if not locking.lock_everything(connection):
        raise StorageError(f"a long transaction is using {database.name}; end it, and try again")
    # Receipts stay writable. Each write begins with one, and has to get as far as reading the
    # compatibility row, or its error would not say where the journal went.
    spared = (VERSION_TABLE, compatibility_table.name, receipts.name, *drift.VIEWS)
    return (name for name in drift.relations(connection) if name not in spared)


def seal(database: Database, connection: sa.Connection, moved_to: str, token: str) -> None:
    run = connection.exec_driver_sql
    for table in _tables_to_seal(database, connection):
        if database.dialect == "postgresql":
            run(f"ALTER TABLE {table} ADD CONSTRAINT {_CONSTRAINT} CHECK (false) NOT VALID")
            continue
        for write in _WRITES:
            run(
                f"CREATE TRIGGER {table}_moved_{write} BEFORE {write} ON {table}"
                f" BEGIN SELECT RAISE(ABORT, '{_CONSTRAINT.replace('_', ' ')}'); END"
            )
    mark(connection, "moved", moved_to, token)


def unseal(database: Database, connection: sa.Connection) -> None:
    run = connection.exec_driver_sql
    for table in _tables_to_seal(database, connection):
        if database.dialect == "postgresql":
            run(f"ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {_CONSTRAINT}")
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
