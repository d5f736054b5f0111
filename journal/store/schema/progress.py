"""What handlers say of their progress, and which of their steps are running. No replay reads it."""

import sqlalchemy as sa

from journal.store.sql import BigId, Private, Time, metadata


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, BigId, primary_key=True, autoincrement=False)


# Not a column of the intent: SQLite would write a large payload again with each new status.
statuses = sa.Table(
    "journal_statuses",
    metadata,
    _key("intent_id"),
    sa.Column("at", Time, nullable=False),
    sa.Column("value", Private, nullable=False),
)

logs = sa.Table(
    "journal_logs",
    metadata,
    _key("intent_id"),
    _key("fence"),
    _key("number"),  # Counts from 1 in each attempt.
    sa.Column("at", Time, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("level", sa.Text, nullable=False),
    sa.Column("step", sa.Text),
    sa.Column("message", Private, nullable=False),
)

steps_in_flight = sa.Table(
    "journal_steps_in_flight",
    metadata,
    _key("intent_id"),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("fence", BigId, nullable=False),
    sa.Column("started_at", Time, nullable=False),
)
"""A row counts only while its intent is running under the same fence, and its owner lives."""
