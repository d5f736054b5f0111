"""Running Alembic on the revisions that ship in the package. Importing this loads Alembic.

Alembic keeps its context in module globals, so only one thread may run revisions at a time, and a
child must not be forked halfway through. Holding `system.no_fork` sees to both.
"""

import io
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import Script, ScriptDirectory

from journal import system
from journal.store.format.compatibility import FIRST_WITH_COMPATIBILITY
from journal.store.schema.core import VERSION_TABLE
from journal.store.sql import DialectName


def _config(**attributes: Any) -> Config:
    config = Config(attributes=attributes)
    scripts = Path(__file__).parents[2] / "migrations"
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


def _scripts(start: str | None = None, target: str = "head") -> list[Script]:
    """The revisions that lead from `start` (None: an empty database) to `target`, in order."""
    newest_first = ScriptDirectory.from_config(_config()).walk_revisions(start or "base", target)
    return [script for script in reversed(list(newest_first)) if script.revision != start]


def _only_adds(script: Script) -> bool:
    return getattr(script.module, "only_adds", False)


def only_add(start: str) -> bool:
    """Whether the release of format `start` can work on in this release's format."""
    return all(map(_only_adds, _scripts(start)))


def rolling() -> set[str]:
    return {script.revision for script in _scripts() if _only_adds(script)}


def record_compatibility(context: MigrationContext, script: Script) -> None:
    """Store the new format after a revision. Unless that only adds, shut out older releases."""
    if script.revision >= FIRST_WITH_COMPATIBILITY:
        oldest = "oldest_code" if _only_adds(script) else f"'{script.revision}'"
        context.execute(
            f"UPDATE journal_standing SET format = '{script.revision}', oldest_code = {oldest}"
        )


def run(connection: sa.Connection, target: str) -> None:
    """Apply revisions in the connection's transaction, with no backup and no checks."""
    with system.no_fork:
        command.upgrade(_config(connection=connection), target)


def as_sql(
    dialect: DialectName, start: str | None, target: str, meant_for: sa.Connection | None = None
) -> str:
    """The statements that lead from `start` (None: an empty database) to `target`.

    With the database that they are `meant_for`, they keep what an application has added to it.
    """
    # Not through env.py, which cannot be re-entered: plain `alembic` needs this for its backup.
    text = io.StringIO()
    options = {"as_sql": True, "literal_binds": True, "output_buffer": text, "meant_for": meant_for}
    context = MigrationContext.configure(dialect_name=dialect, opts=options)
    if start is None:
        context.execute(
            f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL,"
            f" CONSTRAINT {VERSION_TABLE}_pkc PRIMARY KEY (version_num))"
        )
        context.execute(f"INSERT INTO {VERSION_TABLE} VALUES ('{target}')")
    with system.no_fork, Operations.context(context):
        for script in _scripts(start, target):
            text.write(f"-- {script.revision}: {script.doc}\n\n")
            script.module.upgrade()
            record_compatibility(context, script)
    if start not in (None, target):
        context.execute(f"UPDATE {VERSION_TABLE} SET version_num = '{target}'")
    return text.getvalue()


def summaries() -> dict[str, str]:
    """What each revision brings, oldest first."""
    return {script.revision: script.doc for script in _scripts()}
