"""Limits, the permits and starts that count against them, pauses, and failure hooks."""

import sqlalchemy as sa

from journal.store.schema.core import count, partial_index
from journal.store.sql import BigId, Private, Time, metadata

_GROUPED = sa.text("group_name IS NOT NULL")


def _units() -> sa.Column[int]:
    return sa.Column("units", BigId, nullable=False, server_default=sa.text("1"))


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
    sa.Column("deferred_why", Private),
    count("starts_kept"),  # The sum of its units in `journal_limit_starts`.
    sa.Column("rate_per_group", sa.Integer),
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
    _units(),
    sa.Index("journal_limit_places_name", "domain", "name", "group_name"),
)

starts = sa.Table(
    "journal_limit_starts",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("at", Time, nullable=False),
    _units(),
    sa.Column("group_name", sa.Text),  # Set if the limit has a rate for each group.
    sa.Index("journal_limit_starts_name", "domain", "name", "at"),
    partial_index("journal_limit_starts_group", _GROUPED, "domain", "name", "group_name", "at"),
    sqlite_autoincrement=True,
)

requests = sa.Table(
    "journal_limit_requests",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Text, primary_key=True),
    _units(),
    sqlite_with_rowid=False,
)
"""What a parked row waits for, unless that is one unit of its `awaited_limit`."""

reservations = sa.Table(
    "journal_limit_reservations",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("group_name", sa.Text, primary_key=True),
    sa.Column("intent_id", BigId, nullable=False),
    _units(),
    count("priority"),
    sa.Column("since", Time, nullable=False),
    sa.Column("until", Time, nullable=False),
    sa.Column("state", sa.Text),  # Its intent's, when it was made.
)

pauses = sa.Table(
    "journal_pauses",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("since", Time, nullable=False),
    sa.Column("why", Private, nullable=False),
)

failure_hooks = sa.Table(
    "journal_failure_hooks",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
)
