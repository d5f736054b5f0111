"""The counters behind generated ids. No id is used again, even after its row was pruned."""

from collections.abc import Iterator

import sqlalchemy as sa

from journal.store.database import Database
from journal.store.format import drift

_counters = sa.table("sqlite_sequence", sa.column("name"), sa.column("seq"))


def generated() -> Iterator[sa.Column[int]]:
    for table in drift.all_tables().sorted_tables:
        if table.autoincrement_column is not None:
            yield table.autoincrement_column


def _sequence(connection: sa.Connection, column: sa.Column[int]) -> str | None:
    name: str | None = connection.scalar(
        sa.select(sa.func.pg_get_serial_sequence(column.table.name, column.name))
    )
    return name


def _counted(connection: sa.Connection, column: sa.Column[int]) -> int:
    if connection.dialect.name == "sqlite":
        query = sa.select(_counters.c.seq).where(_counters.c.name == column.table.name)
        return connection.scalar(query) or 0
    if (name := _sequence(connection, column)) is None:
        return 0
    # Not `pg_sequence_last_value`: since PostgreSQL 18 it hides a lack of privilege.
    last, is_taken = connection.exec_driver_sql(
        f"SELECT last_value, is_called FROM {name.replace('%', '%%')}"
    ).one()
    return int(last if is_taken else last - 1)


def _highest(connection: sa.Connection, column: sa.Column[int]) -> int:
    return connection.scalar(sa.select(sa.func.max(column))) or 0


def last_used(connection: sa.Connection, column: sa.Column[int]) -> int:
    return max(_highest(connection, column), _counted(connection, column))


def resume_after(connection: sa.Connection, column: sa.Column[int], last: int) -> None:
    table = column.table
    if connection.dialect.name == "postgresql":
        name = _sequence(connection, column)
        connection.execute(sa.select(sa.func.setval(name, max(last, 1), last > 0)))
    elif table.dialect_options["sqlite"]["autoincrement"]:
        connection.execute(_counters.delete().where(_counters.c.name == table.name))
        connection.execute(_counters.insert().values(name=table.name, seq=last))


def stale(database: Database) -> list[str]:
    """Sequences that would give out an id that is taken, as after copying tables by hand."""
    if database.dialect == "sqlite":
        return []  # It never gives out an id below the highest.
    with drift.connect(database) as connection:
        return [fault for column in generated() if (fault := _fault(connection, column))]


def _fault(connection: sa.Connection, column: sa.Column[int]) -> str | None:
    highest = _highest(connection, column)  # First, since a sequence runs ahead of its rows.
    if (name := _sequence(connection, column)) is None:
        return f"{column} has no sequence; make the tables with `journal db copy`"
    may_read = connection.scalar(sa.select(sa.func.has_sequence_privilege(name, "SELECT")))
    if may_read and _counted(connection, column) < highest:
        return f"{column} would repeat an id; run SELECT setval('{name}', {highest})"
    return None
