"""The chunks of large values."""

import sqlalchemy as sa

from journal.store.sql import BigId, PrivateBytes, metadata

scopes = sa.Table(
    "journal_chunk_scopes",
    metadata,
    sa.Column("id", BigId, primary_key=True, autoincrement=False),
    sa.Column("salt", PrivateBytes, nullable=False),
)
"""A conversation or a tree, within which chunks are shared. Its id is a digest of its name."""

chunks = sa.Table(
    "journal_chunks",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    sa.Column("scope", BigId, nullable=False),
    # The two halves of a digest of the content and the salt.
    sa.Column("key", BigId, nullable=False),
    sa.Column("key_rest", BigId, nullable=False),
    sa.Column("uses", BigId, nullable=False),  # By holds, and in the lists of other chunks.
    sa.Column("children", sa.Text),  # A JSON list of ids, or NULL for a piece of data.
    sa.Index("journal_chunks_key", "scope", "key"),
    sqlite_autoincrement=True,
)

chunk_data = sa.Table(
    "journal_chunk_data",
    metadata,
    sa.Column("id", BigId, primary_key=True, autoincrement=False),
    sa.Column("data", PrivateBytes, nullable=False),
)
"""Apart from `chunks`, so that counting a use does not write the data again."""

holds = sa.Table(
    "journal_chunk_holds",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),  # Or 0.
    sa.Column("holder", sa.Text, primary_key=True),  # Empty for an intent.
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("scope", BigId, nullable=False),
    sa.Column("root", BigId, nullable=False),
    sqlite_with_rowid=False,
)
"""One for each large value. It is readable where the value's reference may be encrypted."""
