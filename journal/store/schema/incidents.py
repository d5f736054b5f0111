"""What operators need beside the intents: tracebacks, ways to search, and who can run what."""

import sqlalchemy as sa

from journal.store.schema.core import flag, intents
from journal.store.sql import BigId, Private, Time, metadata

_UNSUCCESSFUL = sa.text("settled_at IS NOT NULL AND state <> 'done'")
_c = intents.c

sa.Index("journal_intents_setbacks", _c.domain, _c.state, _c.settled_at, sqlite_where=_UNSUCCESSFUL)
sa.Index(
    "journal_intents_kind",
    *(_c.domain, _c.kind, _c.state, _c.id),
    # Successes would add a page to every operation's commit on SQLite. `kind_blocks` finds them.
    sqlite_where=_UNSUCCESSFUL,
    info={"postgresql": {"where": sa.text("settled_at IS NOT NULL")}},
)
[_by_key] = (index for index in intents.indexes if index.name == "journal_intents_key")
_by_key.info["postgresql"] = {"ops": {"key": "text_pattern_ops"}}

kind_blocks = sa.Table(
    "journal_kind_blocks",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("block", BigId, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

subjects = sa.Table(
    "journal_subjects",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

failures = sa.Table(
    "journal_failures",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("number", BigId, primary_key=True, autoincrement=False),
    sa.Column("at", Time, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("error_group", sa.Text, nullable=False),
    sa.Column("error_type", sa.Text, nullable=False),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("message", Private, nullable=False),
    sa.Column("traceback", Private, nullable=False),
    sa.Index("journal_failures_group", "error_group", "intent_id"),
)

redactions = sa.Table(
    "journal_redactions",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("field", sa.Text, primary_key=True),
    sqlite_with_rowid=False,
)

workers = sa.Table(
    "journal_workers",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("owner_id", BigId, nullable=False),
    sa.Column("concurrency", BigId, nullable=False),
    sa.Column("started_at", Time, nullable=False),
    sa.Column("stopped_at", Time),
    sqlite_autoincrement=True,
)

handlers = sa.Table(
    "journal_handlers",
    metadata,
    sa.Column("worker_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    flag("upgrades"),
    sa.Column("limit_name", sa.Text),
    sqlite_with_rowid=False,
)
