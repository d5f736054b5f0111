"""A transaction on SQLite: the journal's own, or the caller's."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from journal.model import clock
from journal.store.database import Topic, Tx
from journal.store.encryption.keyring import Keyring
from journal.store.sql import Statement


class NeedsTransaction(Exception):
    """Work that is usually one statement has more to do this time."""


class SqliteTx(Tx, msgspec.Struct, dict=True):
    run_sql: Callable[[str, dict[str, Any]], Any]
    writing: bool
    keyring: Keyring | None
    statements_left: float = math.inf
    """1 for a statement that is its own transaction."""
    topics: list[Topic] = []
    now: float = msgspec.field(default_factory=clock.now)
    dialect = "sqlite"

    def execute(self, statement: Statement, params: dict[str, Any]) -> Any:
        if not self.statements_left:
            raise NeedsTransaction
        self.statements_left -= 1
        if self.keyring is not None:
            return self.keyring.execute(self, statement, params)
        return self.run_sql(statement.text["sqlite"], params)

    def insert(self, statement: Statement, params: dict[str, Any]) -> int | None:
        cursor = self.execute(statement, params)
        return cursor.lastrowid if cursor.rowcount else None

    def insert_all(self, statement: Statement, params: dict[str, Any]) -> Sequence[int]:
        cursor = self.execute(statement, params)  # With one writer, the ids are consecutive.
        return range(cursor.lastrowid - cursor.rowcount + 1, cursor.lastrowid + 1)

    def announce_progress(self) -> None:
        self.has_news = True
