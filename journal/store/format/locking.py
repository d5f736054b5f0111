"""Locking a whole PostgreSQL journal without making any other transaction fail.

Locking many tables can deadlock with an application's transaction, and the server might then end
that one. So each try gives up before the server would look for a deadlock, and is repeated.
"""

import sqlalchemy as sa
import tenacity

from journal.store.format import drift

# Under the server's usual `deadlock_timeout` of 1 s. It also bounds how long others are held up.
_ONE_TRY = "400ms"
_PATIENCE_S = 30
_GAVE_WAY = ("57014", "55P03", "40P01")


def _gave_way(error: BaseException) -> bool:
    return getattr(getattr(error, "orig", None), "sqlstate", None) in _GAVE_WAY


def lock_everything(connection: sa.Connection, mode: str = "ACCESS EXCLUSIVE") -> bool:
    """Hold every table until the transaction ends. False if others never let go of them all."""
    if connection.dialect.name == "sqlite":
        return True  # On SQLite the transaction already holds the only write lock.
    # Receipts first: the journal's writes begin there, so new ones wait before they hold any lock.
    names = sorted(drift.relations(connection), key="journal_receipts".__ne__)

    def once() -> bool:
        with connection.begin_nested():
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{_ONE_TRY}'")
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(names)} IN {mode} MODE")
            connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        return True

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_gave_way),
        stop=tenacity.stop_after_delay(_PATIENCE_S),
        wait=tenacity.wait_random(0.1, 0.8),
        retry_error_callback=lambda _: False,
    )(once)
