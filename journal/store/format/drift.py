"""How a database's tables and views differ from those that this release expects."""

import contextlib
import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from journal import system
from journal.model.errors import StorageError
from journal.store import queries, schema
from journal.store.database import Database
from journal.store.format import compatibility
from journal.store.schema.core import VERSION_TABLE
from journal.store.sql import metadata

VIEWS = (
    *("journal_open", "journal_stuck", "journal_timeline", "journal_task_tree", "journal_errors"),
    *("journal_scheduled", "journal_limited", "journal_paused", "journal_state", "journal_usage"),
)

_UNEXPECTED = "not expected"

# A table is in `metadata` only once the module that declares it has been imported.
for _package in schema, queries:
    for _module in pkgutil.iter_modules(_package.__path__):
        importlib.import_module(f"{_package.__name__}.{_module.name}")


def all_tables() -> sa.MetaData:
    """Every table of the journal's, with its indexes as both databases have them."""
    with system.no_fork:
        import sqlalchemy.dialects.postgresql  # noqa: F401

    # A partial index is declared for SQLite alone, since naming PostgreSQL's option would load that
    # dialect in every program.
    for index in (index for table in metadata.tables.values() for index in table.indexes):
        where = {"where": index.dialect_options["sqlite"]["where"]}
        index.dialect_options["postgresql"].update(where | index.info.get("postgresql", {}))
    return metadata


@contextlib.contextmanager
def connect(database: Database) -> Iterator[sa.Connection]:
    """A SQLAlchemy connection for inspection, which takes no lock and commits nothing."""
    url = "sqlite://" if database.dialect == "sqlite" else "postgresql+psycopg://"
    engine = sa.create_engine(url, creator=database.connect, poolclass=sa.NullPool)  # type: ignore[attr-defined]
    try:
        with engine.connect() as connection:
            if database.dialect == "sqlite":
                connection.exec_driver_sql("PRAGMA busy_timeout=30000").all()
            yield connection
    except sa.exc.DBAPIError as error:
        raise StorageError(
            f"journal {database.name}: {' '.join(str(error.orig).split())}"
        ) from None


def relations(connection: sa.Connection) -> list[str]:
    """The journal's tables, then its views, as far as this database has them."""
    look = sa.inspect(connection)
    names = (VERSION_TABLE, *all_tables().tables, *VIEWS)
    return [name for name in names if look.has_table(name)]


def comparison() -> dict[str, Any]:
    """Alembic's options for comparing the journal's tables, and none of an application's."""
    tables = all_tables()
    return {
        "target_metadata": tables,
        "include_name": lambda name, type_, _: type_ != "table" or name in tables.tables,
    }


def differences(database: Database) -> list[str]:
    """What is missing or changed. An index that someone added for their own queries is neither."""
    with system.no_fork:
        from alembic.autogenerate import compare_metadata
        from alembic.migration import MigrationContext

    with connect(database) as connection:
        options = {"version_table": VERSION_TABLE, **comparison()}
        changes = compare_metadata(MigrationContext.configure(connection, opts=options), metadata)
        views = sa.inspect(connection).get_view_names()
    found = [f"view {name} is missing" for name in VIEWS if name not in views]
    for change in changes:
        if isinstance(change, list):
            found.append(f"column {change[0][2]}.{change[0][3]} was changed")
        elif change[0] != "remove_index":
            action, _, part = change[0].partition("_")
            name = f"{change[2]}.{change[3].name}" if part == "column" else change[1].name
            found.append(f"{part} {name} is {'missing' if action == 'add' else _UNEXPECTED}")
    return found


def format_faults(database: Database, found: str) -> list[str]:
    if why := compatibility.absence(
        database.read(lambda tx: compatibility.of(database, tx, found))
    ):
        return [why]
    if not compatibility.is_current(found):
        return [f"format {found} is older than {compatibility.HEAD}; run `journal db upgrade`"]
    faults = differences(database)
    if found == compatibility.HEAD:
        return faults
    return [fault for fault in faults if not fault.endswith(_UNEXPECTED)]  # A later format's.
