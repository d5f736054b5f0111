"""Moving a journal to the other type of database, so that no row can ever run in both.

There are four commits. The source is locked from before the first until the third.

                                                 source    target
    1. The target gets its tables.               usable    arriving
    2. It gets the rows, verified, and a token.  usable    arriving
    3. The source gets the same token.           moved     arriving
    4. The target is opened.                     moved     usable

A run that is killed before 3 starts again from 1, since the source may have been used meanwhile.
After 3, the matching tokens prove that only 4 is left.
"""

import contextlib
import secrets
import sqlite3
from collections.abc import Callable, Iterator

import psycopg
import sqlalchemy as sa

from journal.model import crash_points
from journal.model.errors import InvalidInput, SchemaError, StorageError
from journal.store.database import Database
from journal.store.format import (
    compatibility,
    drift,
    locking,
    sealing,
    sequences,
    transfer,
    upgrade,
)
from journal.store.format.compatibility import Compatibility
from journal.store.format.upgrade import Progress
from journal.store.schema.compatibility import standing as compatibility_table
from journal.store.schema.core import owners

Adjust = Callable[[sa.Connection], None]


def _tables() -> list[sa.Table]:
    return [each for each in drift.all_tables().sorted_tables if each is not compatibility_table]


class Move:
    def __init__(self, source: Database, target: Database, progress: Progress | None) -> None:
        self._source, self._target = source, target
        self._progress = progress or (lambda done, total: None)
        self._done = self._total = 0

    def run(self, *, keep_source: bool, check: Adjust, adjust: Adjust) -> dict[str, int]:
        """Returns the rows of each table in the target.

        `check` may refuse the locked source. `adjust` may change the target once it is verified.
        """
        with self._transaction(self._source) as source:
            seen = self._compatibility(self._source, source)
            assert seen is not None
            token = seen.copy_token
            if keep_source or seen.copy_state != "moved":
                self._lock_source(source)
                check(source)
                token = secrets.token_hex(16)
                self._fill_target(source, seen, token, adjust)
                if not keep_source:
                    sealing.seal(self._source, source, self._target.name, token)
                    crash_points.reached("before closing the source")
        crash_points.reached("before opening the target")
        return self._open_target(seen, token)

    @contextlib.contextmanager
    def _transaction(self, database: Database) -> Iterator[sa.Connection]:
        with database.migrating() as connection:
            try:
                if database.dialect == "postgresql":  # It waits while the other side works.
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                yield connection
            except (sqlite3.Error, psycopg.Error, sa.exc.DBAPIError) as error:
                raise self._failure(getattr(error, "orig", error)) from None

    def _failure(self, error: Exception, where: str = "") -> StorageError:
        """Either side's error may surface inside the other's transaction."""
        on_sqlite = isinstance(error, sqlite3.Error)
        side = self._source if on_sqlite == (self._source.dialect == "sqlite") else self._target
        # Without the server's detail, which may quote a whole row.
        cause = error.diag.message_primary if isinstance(error, psycopg.Error) else None
        cause = " ".join((cause or str(error)).split())
        return StorageError(
            f"journal {side.name}: {cause}{where}. Nothing is lost; fix that, and copy again"
        )

    def _compatibility(self, database: Database, connection: sa.Connection) -> Compatibility | None:
        found = upgrade.stored_revision(connection)
        return None if found is None else compatibility.of(database, connection, found)

    def _lock_source(self, source: sa.Connection) -> None:
        database, found = self._source, upgrade.stored_revision(source) or ""
        compatibility.check_usable(database, source, found)
        upgrade.check_current(database, found)
        if found != compatibility.HEAD:
            raise SchemaError(f"journal {database.name} has format {found}; use that release")
        self._refuse_owners(source)  # First without the lock, which would hold them up.
        for fault in drift.differences(database):
            if fault.startswith(("table", "column")):
                raise SchemaError(f"journal {database.name} cannot be copied whole: {fault}")
        if not locking.lock_everything(source, "EXCLUSIVE"):
            raise StorageError(f"a long transaction is writing to {database.name}; end it first")
        self._refuse_owners(source)

    def _refuse_owners(self, source: sa.Connection) -> None:
        if running := upgrade.live_owners(self._source, source):
            raise InvalidInput(
                f"journal {self._source.name} is in use ({running}); stop that first"
            )

    def _fill_target(
        self, source: sa.Connection, seen: Compatibility, token: str, adjust: Adjust
    ) -> None:
        self._target.prepare()
        # A commit of its own, or a program that starts too early would set up an empty journal.
        with self._transaction(self._target) as target:
            self._claim(target, seen)
        crash_points.reached("after claiming the target")
        with self._transaction(self._target) as target:
            self._claim(target, seen)
            self._total = 2 * sum(transfer.count(source, table) for table in _tables())
            for table in _tables():
                self._copy(source, target, table)
                # Without fresh statistics, the server would plan its queries for empty tables.
                if self._target.dialect == "postgresql":
                    target.exec_driver_sql(f"ANALYZE {table.name}")
                crash_points.reached("after copying {}", table.name)
            for column in sequences.generated():
                sequences.resume_after(target, column, sequences.last_used(source, column))
            # Mark every owner as ended. They were proven gone, but by lock files or leases, which
            # the other type of database does not go by.
            present = owners.update().where(owners.c.ended_at.is_(None))
            target.execute(present.values(ended_at=sa.func.current_timestamp()))
            adjust(target)
            sealing.mark(target, "arriving", self._source.name, token)
        crash_points.reached("after filling the target")

    def _claim(self, target: sa.Connection, source: Compatibility) -> None:
        """Leave the target with empty tables that nothing else may use, or refuse it."""
        if (seen := self._compatibility(self._target, target)) is not None:
            compatibility.check_known(self._target, seen)
            self._check_free(target, seen, source)  # First without the lock, as for the source.
            if not locking.lock_everything(target):
                raise StorageError(f"a long transaction is using {self._target.name}; end it first")
            self._check_free(target, seen, source)
            if seen.copy_state == "moved":
                sealing.unseal(self._target, target)
        upgrade.run_revisions(target)
        for table in reversed(_tables()):
            target.execute(table.delete())
        sealing.mark(target, "arriving", self._source.name, None)

    def _check_free(
        self, target: sa.Connection, seen: Compatibility, source: Compatibility
    ) -> None:
        if seen.copy_state == "arriving":
            is_free = seen.copy_peer == self._source.name
        elif seen.copy_state == "moved":
            is_free = seen.copy_token == source.copy_token  # It is moving back to where it was.
        else:
            is_free = seen.format == compatibility.HEAD and not any(
                target.scalar(sa.select(sa.exists().select_from(table))) for table in _tables()
            )
        if not is_free:
            holds = compatibility.absence(seen) or "it holds a journal"
            raise InvalidInput(
                f"{self._target.name} is taken ({holds}). Copy into a database that has none"
            )

    def _copy(self, source: sa.Connection, target: sa.Connection, table: sa.Table) -> None:
        try:
            sent = transfer.copy(source, target, table, self._advance)
        except (sqlite3.Error, psycopg.Error) as error:
            raise self._failure(error, f", in {table.name}") from None
        found = transfer.tally(target, table, self._advance)
        if found != sent or sent.rows != transfer.count(source, table):
            raise StorageError(
                f"{table.name} did not arrive as it was ({sent.rows} rows sent, {found.rows} "
                "found); look for a value of the wrong type. The source is unchanged"
            )

    def _advance(self, rows: int) -> None:
        self._done += rows
        self._progress(self._done, self._total)

    def _open_target(self, source: Compatibility, token: str | None) -> dict[str, int]:
        if self._target.revision() is not None:
            with self._transaction(self._target) as target:
                seen = self._compatibility(self._target, target)
                if seen is not None and seen.copy_token == token:
                    sealing.mark(target, None, seen.copy_peer, token)
                    return {table.name: transfer.count(target, table) for table in _tables()}
        why = compatibility.absence(source) or "another copy took its target; run this one again"
        raise InvalidInput(f"journal {self._source.name} was not copied: {why}")
