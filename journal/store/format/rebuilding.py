"""Replacing a SQLite table in a revision, without harm to an application that shares the file.

SQLite cannot change a check, so the rows have to move to a new table. Dropping the old one also
drops the indexes and triggers that an application put on it, forgets which ids were given out,
and, if foreign keys are enforced, deletes the application's rows that refer to it. Alembic's batch
mode guards against none of that.

The application's views, foreign keys and other triggers name the table in their text. They are
not touched, and find the new table under the old name.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

from journal.model.errors import SchemaError

NO_CASCADES = "PRAGMA foreign_keys = OFF"
"""What a printed script says before its transaction, inside which this would have no effect."""

_ATTACHED = """
    SELECT name, lower(tbl_name), sql FROM sqlite_master
    WHERE type IN ('index', 'trigger') AND sql IS NOT NULL ORDER BY rowid
"""
_REFERRING = """
    SELECT m.name FROM sqlite_master m, pragma_foreign_key_list(m.name) f
    WHERE m.type = 'table' AND lower(f."table") = ?
"""


def _ask(query: str, *params: str) -> Sequence[Any]:
    """Read the database that is being upgraded, or that the printed statements are meant for."""
    context = op.get_context()
    connection = context.opts.get("meant_for") if context.as_sql else context.connection
    return connection.exec_driver_sql(query, params).all() if connection else []


def _execute_verbatim(statement: str) -> None:
    # `op.execute` would take `:name` in a string for a parameter, and turn tabs into spaces.
    context = op.get_context()
    if context.as_sql:
        # On a line of its own, since the statement may end in a comment.
        context.impl.static_output(f"{statement}\n;")
    else:
        op.get_bind().exec_driver_sql(statement)


@contextlib.contextmanager
def keeping_additions(*relations: str, ours: Collection[str]) -> Iterator[None]:
    """Afterwards, make again the indexes and triggers on these tables and views, except `ours`."""
    additions = [sql for name, on, sql in _ask(_ATTACHED) if on in relations and name not in ours]
    yield
    for statement in additions:
        _execute_verbatim(statement)


def replace_table(
    name: str,
    *,
    copied: Sequence[sa.Column[Any]],
    added: Sequence[sa.Column[Any]],
    checks: Sequence[sa.CheckConstraint],
) -> None:
    """Move the rows of a table with AUTOINCREMENT to a new one, which has no indexes yet."""
    names, new = [column.name for column in copied], f"{name}_rebuilt"
    _check_nothing_is_lost(name, names)
    op.create_table(new, *copied, *added, *checks, sqlite_autoincrement=True)
    # The counter may be past the highest id, and the ids of pruned rows must not come back.
    op.execute(
        f"INSERT INTO sqlite_sequence (name, seq) SELECT '{new}', seq FROM sqlite_sequence"
        f" WHERE name = '{name}'"
    )
    op.execute(f"INSERT INTO {new} ({', '.join(names)}) SELECT {', '.join(names)} FROM {name}")
    op.drop_table(name)
    # Otherwise renaming checks every view and trigger, and fails at one that names the old table.
    op.execute("PRAGMA legacy_alter_table = ON")
    op.rename_table(new, name)
    op.execute("PRAGMA legacy_alter_table = OFF")


def _check_nothing_is_lost(table: str, copied: Collection[str]) -> None:
    refusal = f"the journal's format was not changed: the upgrade must rebuild {table}"
    columns = _ask("SELECT name FROM pragma_table_xinfo(?)", table)
    if foreign := [name for (name,) in columns if name not in copied]:
        raise SchemaError(
            f"{refusal}, and would lose columns that were added to it ({', '.join(foreign)}); "
            "move them to a table of your own"
        )
    # Off, unless this SQLite was built otherwise. A printed script turns it off itself.
    is_enforced = not op.get_context().as_sql and _ask("PRAGMA foreign_keys")[0][0]
    if is_enforced and (referring := _ask(_REFERRING, table)):
        raise SchemaError(
            f"{refusal}, and this SQLite enforces the foreign key of {referring[0][0]} meanwhile; "
            "run the statements that `journal db upgrade --sql` prints"
        )
