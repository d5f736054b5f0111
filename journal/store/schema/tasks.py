"""The tables of the task tree."""

import sqlalchemy as sa

from journal.store.schema.core import partial_index
from journal.store.sql import BigId, Private, Time, metadata

OPEN = sa.text("status <> 'completed' AND status <> 'deleted'")

tasks = sa.Table(
    "journal_tasks",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("generation", BigId, nullable=False),
    sa.Column("turn", BigId, nullable=False),
    sa.Column("parent_id", sa.Text),
    sa.Column("root_id", sa.Text),
    sa.Column("owner_id", BigId),
    sa.Column("process", sa.Text),
    sa.Column("external", sa.Boolean, nullable=False),
    sa.Column("hosted", sa.Boolean, nullable=False),
    sa.Column("handoff", sa.Text),
    sa.Column("lost", sa.Boolean, nullable=False),
    sa.Column("reason", Private),
    sa.Column("action_id", sa.Text),
    sa.Column("action_kind", sa.Text),
    sa.Column("action_replays", sa.Integer, nullable=False),
    sa.Column("delegated_to", sa.Text),
    sa.Column("completed_by", sa.Text),
    sa.Column("origin", sa.Text),
    sa.Column("folded_id", sa.Text, nullable=False),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("updated_at", Time, nullable=False),
    sa.Column("error", Private),
    sa.Column("awaiting", sa.Text, nullable=False),
    sa.Column("child_ids", sa.Text, nullable=False),
    sa.Column("action_data", Private),
    sa.Column("summary", Private),
    sa.Column("result", Private),
    sa.Column("data", Private, nullable=False),
    sa.CheckConstraint(
        "status = 'active' OR status = 'delegated' OR status = 'interrupted'"
        " OR status = 'completed' OR status = 'deleted' OR status = 'quarantined'",
        name="journal_task_status_is_known",
    ),
    sa.CheckConstraint(
        "(status = 'delegated') = (awaiting <> '[]')", name="journal_delegated_task_awaits"
    ),
    sa.CheckConstraint(
        "handoff IS NULL OR status = 'active'", name="journal_handed_task_is_active"
    ),
    sa.Index("journal_tasks_folded", "domain", "folded_id", unique=True),
    sa.Index("journal_tasks_parent", "domain", "parent_id"),
    partial_index("journal_tasks_open", OPEN, "domain", "status"),
)
"""One row for each task. A deleted one stays, emptied, so that its id never returns."""

task_results = sa.Table(
    "journal_task_results",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("task_id", sa.Text, nullable=False),
    sa.Column("child_id", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("at", Time, nullable=False),
    sa.Column("error", Private),
    sa.Column("result", Private),
    sa.Index("journal_task_results_once", "domain", "task_id", "child_id", unique=True),
)
"""Every completion message that a task was sent. It outlasts the message's own intent."""

task_actions = sa.Table(
    "journal_task_actions",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("task_id", sa.Text, primary_key=True),
    sa.Column("action_id", sa.Text, primary_key=True),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("at", Time, nullable=False),
    sa.Column("why", Private),
)
"""The pending actions that were settled, and how."""

task_handoffs = sa.Table(
    "journal_task_handoffs",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("task_id", sa.Text, nullable=False),
    sa.Index("journal_task_handoffs_task", "domain", "task_id"),
)
"""Which task each open hand-off is about."""

task_directories = sa.Table(
    "journal_task_directories",
    metadata,
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("machine", sa.Text, primary_key=True),
    sa.Column("directory", sa.Text, nullable=False),
)
"""Where each domain keeps its task files. `machine` is empty on SQLite."""
