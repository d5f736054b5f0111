"""Alembic's entry point: for the library, which passes a connection, and for plain `alembic`."""

import contextlib
import os
from typing import Any

from alembic import context
from alembic.migration import MigrationContext
from alembic.util import CommandError

from journal.model.errors import JournalError
from journal.store.database import Database
from journal.store.format import drift, rebuilding, revisions, upgrade
from journal.store.opening import open_database
from journal.store.schema.core import VERSION_TABLE


def after_revision(*, ctx: MigrationContext, step: Any, **_: Any) -> None:
    revisions.record_compatibility(ctx, step.up_revision)


def migrate(**options: Any) -> None:
    options |= {"version_table": VERSION_TABLE, "on_version_apply": after_revision}
    context.configure(transactional_ddl=True, **options)
    with context.begin_transaction():
        context.run_migrations()


def print_statements(database: Database) -> None:
    options = {"dialect_name": database.dialect, "literal_binds": True}
    if database.path is None or not database.path.exists():
        return migrate(**options)
    context.config.print_stdout("%s;", rebuilding.NO_CASCADES)
    with drift.connect(database) as connection:
        migrate(meant_for=connection, **options)


def from_the_command_line(database: Database) -> None:
    command = context.config.cmd_opts.cmd[0].__name__ if context.config.cmd_opts else "upgrade"
    if command in ("downgrade", "stamp"):
        raise CommandError("a journal's format only moves forward; restore a backup to go back")
    if context.is_offline_mode():
        print_statements(database)
    elif command == "upgrade":
        upgrade.check_known(database, database.revision())
        database.prepare()
        with upgrade.guarded(database) as guard:
            if guard.is_needed:
                migrate(connection=guard.connection)
        if guard.backup is not None:
            context.config.print_stdout("backup: %s", guard.backup)
    else:
        with drift.connect(database) as connection:
            migrate(connection=connection, **drift.comparison())


attributes = context.config.attributes
if "connection" in attributes:
    migrate(connection=attributes["connection"])
elif target := context.get_x_argument(as_dictionary=True).get("db", os.environ.get("JOURNAL_DB")):
    try:
        with contextlib.closing(open_database(target)) as named:
            from_the_command_line(named)
    except JournalError as error:
        raise CommandError(str(error)) from None
else:
    raise CommandError("name the journal: set JOURNAL_DB, or pass -x db=PATH_OR_URL")
