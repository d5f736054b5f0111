"""A transaction on PostgreSQL: the journal's own, or one borrowed from the caller."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from journal.model.errors import InvalidInput
from journal.store.callers_connection import RunSql
from journal.store.database import Tx
from journal.store.encryption.keyring import Keyring
from journal.store.postgres.pool import Connection
from journal.store.sql import Statement

CHANNEL = "journal_work"
NOW = "floor(date_part('epoch', clock_timestamp()) * 1000) / 1000"

# The server's table of locks is small. A transaction with more names than this locks them all,
# by taking alone the one lock that every other shares.
_MOST_NAMES = 128
_LOCK_NAMES = (
    "SELECT pg_advisory_xact_lock_shared(%(all)s), pg_advisory_xact_lock(name)"
    " FROM unnest(CAST(CAST(%(names)s AS text) AS bigint[])) AS name"
)
_LOCK_ALL = "SELECT pg_advisory_xact_lock(%(all)s)"


def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)


_ALL_NAMES = lock_key("journal: every name")


class PostgresTx(Tx):
    dialect = "postgresql"

    def __init__(self, run_sql: RunSql, writing: bool, now: float, keyring: Keyring | None) -> None:
        self.run_sql, self.writing, self.now, self.keyring = run_sql, writing, now, keyring
        self._locked: set[int] = set()
        self.topics = []

    def execute(self, statement: Statement, params: dict[str, Any]) -> Any:
        if self.keyring is not None:
            return self.keyring.execute(self, statement, params)
        return self.run_sql(statement.text["postgresql"], params)

    def _stored(self, statement: Statement, params: dict[str, Any]) -> dict[str, Any]:
        return self.keyring.encrypted(self, statement, params) if self.keyring else params

    def insert(self, statement: Statement, params: dict[str, Any]) -> int | None:
        return next(iter(self.insert_all(statement, params)), None)

    def insert_all(self, statement: Statement, params: dict[str, Any]) -> Sequence[int]:
        sql = statement.text["postgresql"] + " RETURNING id"
        rows = self.run_sql(sql, self._stored(statement, params)).fetchall()
        return sorted(row[0] for row in rows)

    def lock(self, *names: str) -> None:
        if len(self._locked) > _MOST_NAMES or not (keys := {*map(lock_key, names)} - self._locked):
            return
        if len(self._locked) + len(keys) > _MOST_NAMES:
            self.run_sql(_LOCK_ALL, {"all": _ALL_NAMES})
        else:
            in_order = ",".join(map(str, sorted(keys)))
            self.run_sql(_LOCK_NAMES, {"all": _ALL_NAMES, "names": f"{{{in_order}}}"})
        self._locked |= keys


class _OwnTx(PostgresTx):
    def __init__(self, cursor: Any, writing: bool, now: float, keyring: Keyring | None) -> None:
        super().__init__(cursor.execute, writing, now, keyring)
        self._cursor = cursor

    def run_each(self, statement: Statement, each: Sequence[dict[str, Any]]) -> int:
        if len(each) < 2:
            return super().run_each(statement, each)
        if self.keyring is not None:
            each = [self._stored(statement, params) for params in each]
        self._cursor.executemany(statement.text["postgresql"], each)  # In one round trip.
        count: int = self._cursor.rowcount
        return count


def begin(
    connection: Connection,
    opening: str,
    keyring_at: Callable[[float], Keyring | None],
    *,
    writing: bool,
) -> PostgresTx:
    """Send `opening`, whose last statement gives the time, in one round trip."""
    cursor = connection.execute(opening.encode(), prepare=False)
    while cursor.nextset():
        pass
    [(now,)] = cursor.fetchall()
    return _OwnTx(cursor, writing, now, keyring_at(now))


class CallersTx(PostgresTx):
    def __init__(
        self, run_sql: RunSql, now: float, isolation: str, keyring: Keyring | None
    ) -> None:
        super().__init__(run_sql, True, now, keyring)
        self._isolation = isolation

    def lock(self, *names: str) -> None:
        if names and self._isolation != "read committed":
            raise InvalidInput(
                f"a {self._isolation.upper()} transaction cannot see who joined a subject's line "
                "since it began; use READ COMMITTED, or submit without connection="
            )
        super().lock(*names)

    def announce(self) -> None:
        if not self.has_news:
            self.run_sql(f"NOTIFY {CHANNEL}", {})
        super().announce()
