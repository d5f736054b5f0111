"""What a journal keeps about its encryption."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

BigId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Time = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "journal_keys",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("added_at", Time, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
    )
    op.create_table(
        "journal_key_users",
        sa.Column("owner_id", BigId, primary_key=True, autoincrement=False),
        sa.Column("key_id", sa.Text, nullable=False),
    )
