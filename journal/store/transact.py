"""A transaction of the journal's own that the application's code writes in, through SQLAlchemy.

It cannot go through `Database.write`, which shares a transaction between callers and may call a
function twice. So it has a connection to itself, and behaves like any transaction that the
application might begin, except that only the journal can end it (see `transact_guard`).
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import sqlalchemy as sa

from journal.model import crash_points
from journal.model.errors import StorageError, Unsettled
from journal.store import callers_connection
from journal.store.database import Database, Tx
from journal.store.sqlite import transact as sqlite_transact
from journal.store.sqlite.database import Sqlite
from journal.store.transact_guard import ENDED_BY_ERROR, Guard

if TYPE_CHECKING:
    from journal.store.postgres.database import Postgres

# PostgreSQL's codes for a lost connection, an operator's intervention and a failure of the server.
# Any other answer to COMMIT means that the transaction was rolled back.
_IN_DOUBT = ("08", "57", "58", "XX")
_ALREADY_ABORTED = "25P02"


def transact(database: Database, work: Callable[[sa.Connection, Tx], None], what: str) -> None:
    """Commit `work`, or raise what it raised and leave nothing of it.

    `StorageError` means that the journal's own part failed, and `Unsettled` that it cannot be known
    whether the commit took place.
    """
    with _begin(database, what) as guard:
        connection = guard.connection
        transaction = connection.begin()

        def run_sql(sql: str, params: dict[str, Any]) -> Any:
            with _as_storage_error(database, guard, what):
                guard.check()
                return connection.exec_driver_sql(sql, params)

        def refuse(_: sa.Connection) -> None:
            guard.refuse()

        tx = database.join_transaction(callers_connection.of_sqlalchemy(connection, run_sql))
        for event in "commit", "rollback":
            sa.event.listen(connection, event, refuse)
        try:
            work(connection, tx)
        except Exception as error:
            guard.explain(error)
            raise
        finally:
            for event in "commit", "rollback":
                sa.event.remove(connection, event, refuse)
        with _as_storage_error(database, guard, what):
            guard.check()
            guard.allow_commit()
        _commit(transaction, what)
        guard.committed(tx)


def _begin(database: Database, what: str) -> contextlib.AbstractContextManager[Guard]:
    if isinstance(database, Sqlite):
        return sqlite_transact.begin(database, what)
    return cast("Postgres", database).begin_guarded(what)


@contextlib.contextmanager
def _as_storage_error(database: Database, guard: Guard, what: str) -> Iterator[None]:
    """For the journal's own statements, whose failure is not an error of the function's."""
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.PendingRollbackError, sa.exc.ResourceClosedError) as error:
        cause = getattr(error, "orig", error)
        if getattr(cause, "sqlstate", None) == _ALREADY_ABORTED:
            guard.refuse(ENDED_BY_ERROR)
        # The first line only, since PostgreSQL's detail may quote a whole row.
        why = str(cause).partition("\n")[0]
        raise StorageError(f"journal {database.name}: {why}. Not recorded: {what}") from cause


def _commit(transaction: sa.Transaction, what: str) -> None:
    try:
        crash_points.reached("before committing {}", what)
        transaction.commit()
        crash_points.reached("after committing {}", what)
    except (sa.exc.DBAPIError, OSError) as error:
        state = getattr(getattr(error, "orig", None), "sqlstate", None)
        if isinstance(error, sa.exc.IntegrityError) or (state and not state.startswith(_IN_DOUBT)):
            raise  # A deferred constraint or trigger of the application's refused the commit.
        raise Unsettled(f"Cannot tell whether this was recorded: {what} ({error})") from error
