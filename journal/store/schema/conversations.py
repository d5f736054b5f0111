"""The state of subjects, and the questions that handlers ask."""

import sqlalchemy as sa

from journal.store.schema.core import partial_index
from journal.store.sql import BigId, Private, Time, metadata

state_values = sa.Table(
    "journal_state_values",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("intent_id", BigId, nullable=False),  # Its last writer, which is also its version.
    sa.Column("updated_at", Time, nullable=False),
    sa.Column("value", Private, nullable=False),
)

questions = sa.Table(
    "journal_questions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("intent_id", BigId, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("path", sa.Text, nullable=False),
    sa.Column("notify_step", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("asked_at", Time, nullable=False),
    sa.Column("expires_at", Time),
    sa.Column("answered_at", Time),
    sa.Column("shape", Private, nullable=False),
    sa.Column("token", Private, nullable=False),
    sa.Column("prompt", Private, nullable=False),
    sa.Column("answer", Private),
    sa.Column("problem", Private),
    sa.Index("journal_questions_intent", "intent_id", "path"),
    partial_index("journal_questions_unanswered", sa.text("state = 'asked'"), "asked_at"),
)
