"""Schedules: what each runs and when, and how far it has come."""

import sqlalchemy as sa

from journal.store.schema.core import count
from journal.store.sql import BigId, Private, Time, metadata

schedules = sa.Table(
    "journal_schedules",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("payload", Private, nullable=False),
    sa.Column("cron", sa.Text),
    sa.Column("every_s", sa.Double),
    sa.Column("zone", sa.Text, nullable=False),
    sa.Column("overlap", sa.Text, nullable=False),
    sa.Column("catch_up_s", sa.Double),
    sa.Column("words", sa.Text, nullable=False),
    sa.Column("next_tick", Time),
    sa.Column("last_tick", Time),
    sa.Column("last_run_id", BigId),
    count("skipped"),
    sa.Column("timer_id", BigId),
    sa.Column("spent_timer_id", BigId),
)
