"""LangGraph's checkpoints, and what its tasks have written since each."""

import sqlalchemy as sa

from journal.store.schema.core import partial_index
from journal.store.sql import PrivateBytes, metadata


def _place() -> list[sa.Column[str]]:
    names = ("domain", "thread_id", "namespace", "checkpoint_id")
    return [sa.Column(name, sa.Text, primary_key=True) for name in names]


checkpoints = sa.Table(
    "journal_checkpoints",
    metadata,
    *_place(),
    sa.Column("parent_id", sa.Text),
    sa.Column("run_id", sa.Text),
    sa.Column("metadata_type", sa.Text, nullable=False),
    sa.Column("metadata", PrivateBytes, nullable=False),
    sa.Column("value_type", sa.Text, nullable=False),
    sa.Column("value", PrivateBytes, nullable=False),
    partial_index("journal_checkpoints_run", sa.text("run_id IS NOT NULL"), "domain", "run_id"),
)

checkpoint_writes = sa.Table(
    "journal_checkpoint_writes",
    metadata,
    *_place(),
    sa.Column("task_id", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("task_path", sa.Text, nullable=False),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("value_type", sa.Text, nullable=False),
    sa.Column("value", PrivateBytes, nullable=False),
)
