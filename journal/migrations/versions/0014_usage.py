"""Usage and budgets."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

BigId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _spend() -> list[sa.Column[str] | sa.Column[int]]:
    return [
        sa.Column("intent_id", BigId, nullable=False),
        sa.Column("mark", BigId, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("step", "label", "amounts")),
    ]


def upgrade() -> None:
    op.add_column("journal_intents", sa.Column("budgets", sa.Text))
    op.create_table(
        "journal_usage_recent",
        sa.Column("id", BigId, primary_key=True),
        *_spend(),
        sa.Column("day", sa.Text, nullable=False),
    )
    op.create_table(
        "journal_usage_steps",
        *_spend(),
        sa.PrimaryKeyConstraint("intent_id", "mark"),
        sqlite_with_rowid=False,
    )
    for name in ("journal_usage_trees", "journal_budgets"):
        op.create_table(
            name,
            sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
            sa.Column("amounts", sa.Text, nullable=False),
        )
    key = "domain", "day", "kind", "group_name", "label", "unit"
    op.create_table(
        "journal_usage_days",
        *(sa.Column(name, sa.Text, primary_key=True) for name in key),
        sa.Column("whole", BigId, nullable=False),
        sa.Column("billionths", BigId, nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute(f"CREATE VIEW journal_usage AS {_usage(op.get_context().dialect.name == 'sqlite')}")


def _usage(sqlite: bool) -> str:
    entries = "json_each(r.amounts)" if sqlite else "json_each_text(CAST(r.amounts AS json))"
    total = "round(sum(amount), 9)"
    if not sqlite:  # Without its trailing zeros. `trim_scale` came only with PostgreSQL 13.
        total = f"CAST(rtrim(rtrim(CAST({total} AS text), '0'), '.') AS numeric)"
    return f"""
    SELECT domain, {"day" if sqlite else "CAST(day AS date) AS day"}, kind, group_name, label, unit,
        {total} AS amount
    FROM (
        SELECT domain, day, kind, group_name, label, unit,
            whole + billionths * 0.000000001 AS amount
        FROM journal_usage_days
        UNION ALL
        SELECT i.domain, r.day, i.kind, i.group_name, r.label, e.key,
            CAST(e.value AS numeric) {"/ 1e9" if sqlite else "* 0.000000001"}
        FROM journal_usage_recent r JOIN journal_intents i ON i.id = r.intent_id, {entries} e
    ) AS parts
    GROUP BY domain, parts.day, kind, group_name, label, unit
    """
