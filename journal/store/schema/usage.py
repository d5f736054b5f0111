"""What was spent, its running totals, and budgets.

A column `amounts` holds a JSON object: billionths, by unit.
"""

import sqlalchemy as sa

from journal.store.sql import BigId, metadata


def _spend() -> list[sa.Column[str] | sa.Column[int]]:
    return [
        sa.Column("intent_id", BigId, nullable=False),
        sa.Column("mark", BigId, nullable=False),
        sa.Column("step", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("amounts", sa.Text, nullable=False),
    ]


recent = sa.Table(
    "journal_usage_recent",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    *_spend(),
    sa.Column("day", sa.Text, nullable=False),
)
"""The last few spends, which are in none of the next three tables yet."""

spends = sa.Table(
    "journal_usage_steps",
    metadata,
    *_spend(),
    sa.PrimaryKeyConstraint("intent_id", "mark"),
    sqlite_with_rowid=False,
)

trees = sa.Table(
    "journal_usage_trees",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("amounts", sa.Text, nullable=False),
)
"""What each intent has spent, together with its descendants."""

days = sa.Table(
    "journal_usage_days",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("day", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("group_name", sa.Text, primary_key=True),
    sa.Column("label", sa.Text, primary_key=True),
    sa.Column("unit", sa.Text, primary_key=True),
    # In two parts, since billionths alone would soon overflow.
    sa.Column("whole", BigId, nullable=False),
    sa.Column("billionths", BigId, nullable=False),
    sqlite_with_rowid=False,
)
"""It is never pruned."""

budgets = sa.Table(
    "journal_budgets",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("amounts", sa.Text, nullable=False),
)
