"""The table that says who may use a journal."""

import sqlalchemy as sa

from journal.store.sql import metadata

standing = sa.Table(
    "journal_standing",
    metadata,
    sa.Column("format", sa.Text, primary_key=True),
    sa.Column("oldest_code", sa.Text, nullable=False),
    sa.Column("copy_state", sa.Text),
    sa.Column("copy_peer", sa.Text),
    sa.Column("copy_token", sa.Text),
)
"""One row. Every release reads it from the journals of later ones, so its columns never change."""
