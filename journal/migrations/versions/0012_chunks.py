"""Large values, stored once as chunks."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

BigId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "journal_chunk_scopes",
        sa.Column("id", BigId, primary_key=True, autoincrement=False),
        sa.Column("salt", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "journal_chunks",
        sa.Column("id", BigId, primary_key=True),
        sa.Column("scope", BigId, nullable=False),
        sa.Column("key", BigId, nullable=False),
        sa.Column("key_rest", BigId, nullable=False),
        sa.Column("uses", BigId, nullable=False),
        sa.Column("children", sa.Text),
        sa.Index("journal_chunks_key", "scope", "key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "journal_chunk_data",
        sa.Column("id", BigId, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "journal_chunk_holds",
        sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
        sa.Column("holder", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("scope", BigId, nullable=False),
        sa.Column("root", BigId, nullable=False),
        sqlite_with_rowid=False,
    )
