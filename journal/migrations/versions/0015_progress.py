"""Statuses, logs and the steps in flight."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

BigId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Time = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, BigId, primary_key=True, autoincrement=False)


def upgrade() -> None:
    op.create_table(
        "journal_statuses",
        _key("intent_id"),
        sa.Column("at", Time, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_table(
        "journal_logs",
        _key("intent_id"),
        _key("fence"),
        _key("number"),
        sa.Column("at", Time, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("level", sa.Text, nullable=False),
        sa.Column("step", sa.Text),
        sa.Column("message", sa.Text, nullable=False),
    )
    op.create_table(
        "journal_steps_in_flight",
        _key("intent_id"),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("fence", BigId, nullable=False),
        sa.Column("started_at", Time, nullable=False),
    )
