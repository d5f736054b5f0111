"""Which keys a journal's values are encrypted with. The keys themselves are never stored."""

import sqlalchemy as sa

from journal.store.sql import BigId, Time, metadata

PLAINTEXT = "plaintext"
"""Stands as a key's id until the values from before the journal was encrypted are all gone."""

keys = sa.Table(
    "journal_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("tag", sa.Text, nullable=False),  # The journal's: the same in every row.
    sa.Column("added_at", Time, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
)
"""Empty, unless the journal is encrypted.

Processes may write with an `active` key. Values may still have a `retiring` one. A `retired` one
is remembered, so that a process with an old list of keys cannot bring it back into use.
"""

key_users = sa.Table(
    "journal_key_users",
    metadata,
    sa.Column("owner_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("key_id", sa.Text, nullable=False),
)
"""The key that each owner writes with."""
