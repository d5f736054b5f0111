"""Limits, the permits and starts that count against them, and pauses."""

import sqlalchemy as sa

from journal.store.schema.core import count
from journal.store.sql import BigId, Time, metadata

limits = sa.Table(
    "journal_limits",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("concurrency", sa.Integer),
    sa.Column("rate", sa.Integer),
    sa.Column("per", sa.Double, nullable=False),
    sa.Column("per_group", sa.Integer),
    sa.Column("deferred_until", Time),
    sa.Column("deferred_why", sa.Text),
    count("starts_kept"),  # How many rows it has in `journal_limit_starts`.
)

places = sa.Table(
    "journal_limit_places",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("group_name", sa.Text, nullable=False),
    sa.Column("start_id", BigId),
    sa.Index("journal_limit_places_name", "domain", "name", "group_name"),
)

starts = sa.Table(
    "journal_limit_starts",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("at", Time, nullable=False),
    sa.Index("journal_limit_starts_name", "domain", "name", "at"),
    sqlite_autoincrement=True,
)

pauses = sa.Table(
    "journal_pauses",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("since", Time, nullable=False),
    sa.Column("why", sa.Text, nullable=False),
)
