"""What each database provides to `transact`: an open transaction that only the journal can commit.

The application's function gets a real connection, so it can end the transaction in many ways:
through SQLAlchemy, by SQL text, on the driver's connection, or by catching an error after which
the database has rolled back. Noticing that afterwards is too late, since half of the writes may be
committed by then. So a guard refuses the commit itself, and every statement after the end.
"""

import abc
import re
from typing import NoReturn

import sqlalchemy as sa

from journal.model.errors import InvalidInput, misuse
from journal.store.database import Tx

_GAP = r"(?:[\s;\ufeff]|--[^\n]*|/\*.*?\*/)*+"
# ROLLBACK TO leaves the transaction open, so savepoints work as usual.
_ENDS_A_TRANSACTION = re.compile(
    rf"{_GAP}(?:COMMIT|END|ABORT|ROLLBACK(?!{_GAP}(?:TRANSACTION|WORK)?{_GAP}TO\b))\b",
    re.IGNORECASE | re.DOTALL,
)

ENDED_BY_FUNCTION = "transact commits for you; return to commit, or raise to roll back"
ENDED_BY_ERROR = (
    "the database aborted the transaction after an error that the function caught, so nothing was "
    "written; let the error out, or on PostgreSQL catch it outside `with connection.begin_nested()`"
)


class Guard(abc.ABC):
    """One transaction. Whoever made it rolls it back, unless it was committed."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self._refusal: str | None = None

    def refuse(self, why: str = ENDED_BY_FUNCTION) -> NoReturn:
        """Raise, and remember it: a function that catches this must not be committed either."""
        self._refusal = self._refusal or why
        raise misuse(InvalidInput(self._refusal)) from None

    def check(self, sql: str = "") -> None:
        """Raise unless the transaction is still open, and would be after `sql`."""
        if self._refusal is not None or _ENDS_A_TRANSACTION.match(sql):
            self.refuse()
        self.check_open()

    @abc.abstractmethod
    def check_open(self) -> None:
        """Raise if the driver says that the transaction has ended."""

    @abc.abstractmethod
    def allow_commit(self) -> None:
        """Stop guarding. Raises unless this is still the transaction that was begun."""

    def explain(self, error: Exception) -> None:  # noqa: B027
        """Raise the refusal, if `error` is how the database reported a forbidden commit."""

    def committed(self, tx: Tx) -> None:  # noqa: B027
        """Do what has to follow the commit. Never raises."""
