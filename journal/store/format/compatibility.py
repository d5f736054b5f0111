"""Whether this release may use a journal, and each of its rows.

Three things forbid it. The journal's format is newer, and does more than add to ours. The journal
has moved to another database, or has not finished arriving from one. Or one row, in a journal that
we may use, was given a meaning by a later release.
"""

from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from journal.model.errors import SchemaError
from journal.store.database import Database, Tx
from journal.store.schema.compatibility import standing
from journal.store.schema.core import REVISIONS, VERSION_TABLE
from journal.store.sql import Statement

HEAD = REVISIONS[-1]
FIRST_WITH_COMPATIBILITY = "0006"

Reader = Tx | sa.Connection


class Compatibility(NamedTuple):
    format: str
    oldest_code: str
    """The oldest format whose release may use the journal."""
    copy_state: Literal["moved", "arriving"] | None = None
    copy_peer: str | None = None
    """Where it moved to, or came from."""
    copy_token: str | None = None
    """The same on both sides of one verified copy."""


_FORMAT = Statement(lambda: sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))
_COMPATIBILITY = Statement(lambda: sa.select(standing))
_HAS_TABLE = {
    "sqlite": Statement(
        lambda: sa.text(f"SELECT count(*) FROM sqlite_master WHERE name = '{standing.name}'")
    ),
    "postgresql": Statement(lambda: sa.text(f"SELECT count(to_regclass('{standing.name}'))")),
}


def _first(database: Database, reader: Reader, statement: Statement) -> Any:
    if isinstance(reader, Tx):
        return reader.one(statement)
    return reader.exec_driver_sql(statement.text[database.dialect]).first()


def of(database: Database, reader: Reader, found: str) -> Compatibility:
    """Which releases may use a journal of format `found`. If it does not say, only its own."""
    if found == HEAD or _first(database, reader, _HAS_TABLE[database.dialect])[0]:
        row = _first(database, reader, _COMPATIBILITY)
        if row is not None and row[0] == found:
            return Compatibility(*row)
    return Compatibility(found, found)


def is_current(found: str) -> bool:
    """Whether a format that `check_known` accepts needs no upgrade."""
    return found not in REVISIONS[:-1]


def check_known(database: Database, seen: Compatibility) -> None:
    if seen.oldest_code not in REVISIONS:
        raise SchemaError(
            f"journal {database.name} has format {seen.format!r}, from a newer release than this "
            f"one (format {HEAD}). It was not touched; upgrade intent-journal, and restart"
        )


def absence(seen: Compatibility) -> str | None:
    """Why no release may write here: the journal has moved away, or is still being copied in."""
    if seen.copy_state == "moved":
        return f"it was moved to {seen.copy_peer}; use it there"
    if seen.copy_state is not None:
        return f"it is an unfinished copy of {seen.copy_peer}; run `journal db copy` again"
    return None


def absence_of(database: Database, tx: Tx) -> str | None:
    return absence(of(database, tx, str(_first(database, tx, _FORMAT)[0])))


def check_usable(database: Database, reader: Reader, found: str) -> None:
    seen = of(database, reader, found)
    check_known(database, seen)
    if why := absence(seen):
        raise SchemaError(f"journal {database.name} takes no work: {why}")


def check_writable(database: Database, tx: Tx) -> None:
    """Raise `SchemaError` if an upgrade, a restore or a copy has shut this process out."""
    found = str(_first(database, tx, _FORMAT)[0])
    if not is_current(found):
        raise SchemaError(
            f"journal {database.name} went back to format {found} after this process opened it; "
            "restart with the release of that format"
        )
    check_usable(database, tx, found)


def beyond_us(needs_format: str | None) -> str | None:
    """Why this release must leave alone a row that needs that format, if it must."""
    if needs_format is None or needs_format <= HEAD:
        return None
    return f"it needs a release of format {needs_format} or later, and this one has {HEAD}"
