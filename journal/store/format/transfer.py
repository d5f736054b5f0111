"""Streaming a table's rows between SQLite and PostgreSQL, in a form that is the same on both.

That form has times as UTC text to the millisecond, and booleans as 0 and 1.
"""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
import sqlalchemy as sa

from journal.store.sql import Time

Values = tuple[Any, ...]

_BATCH_ROWS, _BATCH_BYTES = 5000, 4 * 2**20


class Tally(msgspec.Struct):
    """A count and a checksum that do not depend on the order of the rows."""

    rows: int = 0
    checksum: int = 0

    def add(self, values: Values) -> int:
        """Returns the row's size."""
        data = msgspec.msgpack.encode(values)
        self.rows += 1
        self.checksum += int.from_bytes(hashlib.blake2b(data, digest_size=16).digest())
        return len(data)


def count(connection: sa.Connection, table: sa.Table) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(table)) or 0


def copy(
    source: sa.Connection, target: sa.Connection, table: sa.Table, did: Callable[[int], None]
) -> Tally:
    """Returns the tally of what was read. `did` is told of each batch of rows."""
    sent = Tally()
    with _reading(source, table) as rows:
        for batch in _batches(rows, sent):
            _write(target, table, batch)
            did(len(batch))
    return sent


def tally(connection: sa.Connection, table: sa.Table, did: Callable[[int], None]) -> Tally:
    found = Tally()
    with _reading(connection, table) as rows:
        for batch in _batches(rows, found):
            did(len(batch))
    return found


def _batches(rows: Iterable[Values], tally: Tally) -> Iterator[list[Values]]:
    batch, size = [], 0
    for values in rows:
        batch.append(values)
        size += tally.add(values)
        if len(batch) == _BATCH_ROWS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _cursor(connection: sa.Connection) -> Any:
    driver: Any = connection.connection.driver_connection
    return contextlib.closing(driver.cursor())


@contextlib.contextmanager
def _reading(connection: sa.Connection, table: sa.Table) -> Iterator[Iterable[Values]]:
    """One row at a time, since a single one may take megabytes."""
    sqlite = connection.dialect.name == "sqlite"
    query = f"SELECT {', '.join(_common_form(each, sqlite) for each in table.c)} FROM {table.name}"
    with _cursor(connection) as cursor:
        if sqlite:
            yield cursor.execute(query)
        else:
            with contextlib.closing(cursor.stream(query)) as rows:
                yield rows


def _common_form(column: sa.Column[Any], sqlite: bool) -> str:
    name = f'"{column.name}"'
    if column.type is Time:
        text = f"to_char({name}::timestamptz(3) AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.MS')"
        if sqlite:
            text = f"strftime('%Y-%m-%d %H:%M:%f', {name})"
        # A value that is not a valid time is sent unchanged, for the target to accept or refuse.
        return f"coalesce({text}, CAST({name} AS text))"
    return f"{name}::integer" if isinstance(column.type, sa.Boolean) and not sqlite else name


def _write(connection: sa.Connection, table: sa.Table, batch: list[Values]) -> None:
    names = ", ".join(f'"{column.name}"' for column in table.c)
    with _cursor(connection) as cursor:
        if connection.dialect.name == "sqlite":
            marks = ", ".join("?" * len(table.c))
            cursor.executemany(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", batch)
        else:
            cursor.execute("SET LOCAL TimeZone = 'UTC'")
            with cursor.copy(f"COPY {table.name} ({names}) FROM stdin") as rows:
                for values in batch:
                    rows.write_row(values)
