"""A PostgreSQL journal as a script for `psql`, verified by loading it into temporary tables.

Not `pg_dump`: an upgrade on opening needs a backup too, and an application's machine seldom has
a `pg_dump` that is as new as the server.
"""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import psycopg

from journal.model.errors import StorageError
from journal.store.database import Database
from journal.store.format import revisions
from journal.store.schema.core import REVISIONS, VERSION_TABLE

_SETTINGS = "SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO';"
_NO_TIME_LIMITS = (
    "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;"
)
_END_OF_ROWS = b"\\.\n"
_ROWS_PER_REPORT = 10_000
_HOME = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(%s)"
_TEMPORARY_TABLES = """
    SELECT relname, string_agg(quote_ident(attname), ', ' ORDER BY attnum)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r' AND relname <> %s
    GROUP BY c.oid, relname ORDER BY c.oid
"""
_SEQUENCES = """
    SELECT attname, pg_get_serial_sequence(%(table)s, attname)
    FROM pg_attribute WHERE attrelid = to_regclass(%(table)s) AND attnum > 0 AND NOT attisdropped
"""


def write(database: Database, path: Path, progress: Callable[[int, int], None]) -> None:
    try:
        with database.connect() as connection, path.open("w+b") as file:  # type: ignore[attr-defined]
            connection.execute(
                f"BEGIN ISOLATION LEVEL REPEATABLE READ READ WRITE; {_SETTINGS} {_NO_TIME_LIMITS}"
            )
            try:
                _Script(connection, file, progress).write_and_verify()
            finally:
                connection.rollback()
    except psycopg.errors.InsufficientPrivilege as error:
        needed = "a backup needs SELECT on the journal's tables and sequences, and TEMPORARY"
        raise StorageError(f"{error.diag.message_primary}; {needed}") from None
    except psycopg.Error as error:
        raise StorageError(" ".join(str(error).split())) from None


class _Script:
    def __init__(
        self,
        connection: psycopg.Connection[Any],
        file: BinaryIO,
        progress: Callable[[int, int], None],
    ) -> None:
        self._cursor, self._file, self._progress = connection.cursor(), file, progress
        self._done = self._total = 0

    def _ask(self, query: str, params: Any = None) -> list[Any]:
        return self._cursor.execute(query.encode(), params).fetchall()

    def write_and_verify(self) -> None:
        [(home,)] = self._ask(_HOME, [VERSION_TABLE])
        [(revision,)] = self._ask(f"SELECT version_num FROM {VERSION_TABLE}")
        if revision not in REVISIONS:
            raise StorageError(f"its format {revision} is newer; back it up with that release")
        schema = revisions.as_sql("postgresql", None, revision)
        self._cursor.execute(f"SET LOCAL search_path = pg_temp; {schema}".encode())
        tables = dict(self._ask(_TEMPORARY_TABLES, [VERSION_TABLE]))
        emptying = f"TRUNCATE {', '.join(tables)};\n"  # Revisions insert a few rows.
        self._cursor.execute(emptying.encode())
        expected = [self._ask(f"SELECT count(*) FROM {home}.{name}")[0][0] for name in tables]
        self._total = 2 * sum(expected)

        self._file.write(
            f"\\set ON_ERROR_STOP on\nBEGIN;\n{_SETTINGS}\n{_NO_TIME_LIMITS}\n\n{schema}".encode()
        )
        self._file.write(emptying.encode())
        for name, columns in tables.items():
            self._dump(home, name, columns)
        self._file.write(b"COMMIT;\n")

        self._file.seek(0)
        if [self._load(line) for line in self._file if line.startswith(b"COPY ")] != expected:
            raise StorageError("the copy does not hold the same rows")

    def _dump(self, home: str, table: str, columns: str) -> None:
        self._file.write(f"COPY {table} ({columns}) FROM stdin;\n".encode())
        with self._cursor.copy(f"COPY {home}.{table} ({columns}) TO stdout".encode()) as rows:
            for row in rows:
                self._file.write(row)
                self._count()
        self._file.write(_END_OF_ROWS)
        # From the sequence, not from the rows: the ids of pruned rows must not come back.
        for column, name in self._ask(_SEQUENCES, {"table": f"{home}.{table}"}):
            # Not `pg_sequence_last_value`: since PostgreSQL 18 it hides a lack of privilege.
            for (last,) in (
                self._ask(f"SELECT last_value FROM {name} WHERE is_called") if name else ()
            ):
                sequence = f"pg_get_serial_sequence('{table}', '{column}')"
                self._file.write(f"SELECT setval({sequence}, {last});\n".encode())

    def _load(self, statement: bytes) -> int:
        with self._cursor.copy(statement.replace(b"COPY ", b"COPY pg_temp.", 1)) as rows:
            for line in itertools.takewhile(_END_OF_ROWS.__ne__, self._file):
                rows.write(line)
                self._count()
        return self._cursor.rowcount

    def _count(self) -> None:
        self._done += 1
        if self._done % _ROWS_PER_REPORT == 0 or self._done == self._total:
            self._progress(self._done, self._total)
