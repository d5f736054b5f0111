"""State for subjects, and questions."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

BigId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Time = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")

_STATE = """
    SELECT s.domain, s.subject, s.name, s.value, s.updated_at, s.intent_id, i.kind
    FROM journal_state_values s LEFT JOIN journal_intents i ON i.id = s.intent_id
"""


def upgrade() -> None:
    op.create_table(
        "journal_state_values",
        sa.Column("domain", sa.Text, primary_key=True),
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("intent_id", BigId, nullable=False),
        sa.Column("updated_at", Time, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.execute(f"CREATE VIEW journal_state AS {_STATE}")
    op.create_table(
        "journal_questions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("intent_id", BigId, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("notify_step", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("asked_at", Time, nullable=False),
        sa.Column("expires_at", Time),
        sa.Column("answered_at", Time),
        sa.Column("shape", sa.Text, nullable=False),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("prompt", sa.Text, nullable=False),
        sa.Column("answer", sa.Text),
        sa.Column("problem", sa.Text),
    )
    op.create_index("journal_questions_intent", "journal_questions", ["intent_id", "path"])
    unanswered = sa.text("state = 'asked'")
    op.create_index(
        "journal_questions_unanswered",
        "journal_questions",
        ["asked_at"],
        sqlite_where=unanswered,
        postgresql_where=unanswered,
    )
