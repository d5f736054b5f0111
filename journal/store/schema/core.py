"""The engine's tables. A test holds all tables equal to what the revisions make."""

import sqlalchemy as sa

from journal.store.sql import BigId, Comparable, Private, PrivateBytes, Time, metadata

REVISIONS = tuple(f"{number:04}" for number in range(1, 16))
"""Every revision, oldest first. Listed here so that opening a journal need not load Alembic."""
VERSION_TABLE = "journal_version"

_OPEN = sa.text("settled_at IS NULL")
_KEYED = sa.text("key IS NOT NULL")
_UNSUCCESSFUL = sa.text("settled_at IS NOT NULL AND state <> 'done'")
_LISTENING = sa.text("waiting_for IS NOT NULL")
_NESTED = sa.text("parent_id IS NOT NULL")
_SCHEDULED = sa.text("state = 'pending' AND next_attempt_at IS NOT NULL")
_MORTAL = sa.text("deadline_at IS NOT NULL AND state = 'pending'")
_DEBOUNCED = sa.text("debounce IS NOT NULL AND settled_at IS NULL")
_NOT_ENDED = sa.text("ended_at IS NULL")

PARTITION = ("kind", "version", "priority", "awaited_limit", "group_name")
"""Pending rows that agree in these are held back, or take their turn, together."""


def partial_index(name: str, where: sa.TextClause, *columns: str, unique: bool = False) -> sa.Index:
    # The revisions make it partial on PostgreSQL too; saying so here would load that dialect.
    return sa.Index(name, *columns, unique=unique, sqlite_where=where)


def flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def count(name: str) -> sa.Column[int]:
    return sa.Column(name, BigId, nullable=False, server_default=sa.text("0"))


intents = sa.Table(
    "journal_intents",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("key", sa.Text),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False, server_default=sa.text("0")),
    sa.Column("max_attempts", sa.Integer),
    sa.Column("backoff_s", sa.Double, nullable=False, server_default=sa.text("0")),
    sa.Column("next_attempt_at", Time),
    sa.Column("deadline_at", Time),
    sa.Column("parent_id", BigId),
    sa.Column("owner_id", BigId),
    sa.Column("fence", BigId, nullable=False, server_default=sa.text("0")),
    sa.Column("created_at", Time, nullable=False),
    sa.Column("started_at", Time),
    sa.Column("settled_at", Time),
    sa.Column("version", sa.Integer, nullable=False, server_default=sa.text("1")),
    flag("at_most_once"),
    flag("awaited"),
    flag("in_doubt"),
    flag("cancel_requested"),
    sa.Column("crashes", sa.Integer, nullable=False, server_default=sa.text("0")),
    sa.Column("ending", sa.Text),
    sa.Column("undo_attempt", sa.Integer, nullable=False, server_default=sa.text("0")),
    sa.Column("waiting_for", sa.Text),
    sa.Column("machine", sa.Text),
    sa.Column("trace", sa.Text),
    sa.Column("subjects", sa.Text),
    sa.Column("error", Comparable),
    sa.Column("payload", Private, nullable=False),
    sa.Column("result", Private),
    sa.Column("nonce", BigId),
    sa.Column("has_probe", sa.Boolean),
    flag("linked"),
    flag("woken"),
    flag("abandoned"),
    flag("interrupt"),
    sa.Column("timeout_at", Time),
    sa.Column("waiting_on", Private),
    flag("attended"),
    sa.Column("needs_format", sa.Text),
    count("priority"),
    sa.Column("group_name", sa.Text, nullable=False, server_default=""),
    sa.Column("limit_name", sa.Text),
    sa.Column("awaited_limit", sa.Text, nullable=False, server_default=""),
    sa.Column("scheduled_for", Time),
    sa.Column("debounce", sa.Text),
    sa.Column("debounce_until", Time),
    sa.Column("has_undo", sa.Boolean),  # Whether the code that last claimed it had an undo.
    flag("skip_undo"),  # Its cancellation must not run the undo.
    flag("default_retry"),  # It takes its handler's number of attempts at its first claim.
    sa.Column("budgets", sa.Text),
    # Comparisons, not IN: SQLite builds a table for an IN list each time a row is written.
    sa.CheckConstraint(
        "CASE WHEN settled_at IS NULL"
        " THEN state = 'running' OR state = 'pending' OR state = 'uncertain'"
        " ELSE state = 'done' OR state = 'rejected' OR state = 'failed' OR state = 'cancelled' END",
        name="journal_state_matches_settled_at",
    ),
    sa.CheckConstraint(
        "state <> 'running' OR owner_id IS NOT NULL", name="journal_running_has_owner"
    ),
    sa.CheckConstraint(
        "state <> 'pending' OR next_attempt_at IS NOT NULL OR waiting_on IS NOT NULL",
        name="journal_pending_has_due_time",
    ),
    sa.CheckConstraint(
        "state <> 'uncertain' OR error IS NOT NULL", name="journal_uncertain_has_reason"
    ),
    sa.CheckConstraint(
        "attempt >= 0 AND fence >= 0 AND backoff_s >= 0 AND max_attempts >= 1",
        name="journal_counts_in_range",
    ),
    sa.CheckConstraint(
        "ending = 'rejected' OR ending = 'failed' OR ending = 'cancelled'",
        name="journal_ending_is_known",
    ),
    partial_index("journal_intents_key", _KEYED, "domain", "kind", "key", unique=True),
    partial_index("journal_intents_open", _OPEN, "domain", "state", "next_attempt_at"),
    partial_index("journal_intents_unsuccessful", _UNSUCCESSFUL, "domain", "state", "id"),
    partial_index("journal_intents_listening", _LISTENING, "domain", "waiting_for"),
    partial_index("journal_intents_parent", _NESTED, "parent_id"),
    partial_index(
        "journal_intents_partitions", _SCHEDULED, "domain", *PARTITION, "next_attempt_at"
    ),
    partial_index("journal_intents_deadlines", _MORTAL, "domain", "deadline_at"),
    partial_index("journal_intents_debounced", _DEBOUNCED, "domain", "kind", "debounce"),
    sqlite_autoincrement=True,
)

steps = sa.Table(
    "journal_steps",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("finished_at", Time, nullable=False),
    sa.Column("result", Private, nullable=False),
    sa.Column("sort", sa.Text, nullable=False, server_default="step"),
    sa.Column("state", sa.Text, nullable=False, server_default="done"),
    sa.Column("error", Private),
    sa.Column("started_at", Time),
    count("seq"),
    count("fence"),
    count("tries"),
    count("after_child"),
    sa.Column("follows", sa.Text),
    # The order in which calls began and their outcomes were handed over.
    sa.Column("body", sa.Text),
    sa.Column("began", BigId),  # NULL in a record from before format 0010.
    count("ended"),
    sa.Column("began_s", sa.Double, nullable=False, server_default=sa.text("0")),
    sa.Column("ended_s", sa.Double, nullable=False, server_default=sa.text("0")),
    flag("prompt"),
    flag("spawned"),
    flag("interrupted"),
    # What tells a renamed call from a new one.
    sa.Column("function", sa.Text),
    flag("once"),
    sa.Column("about", Private),
    sa.Column("given", Private),
    sa.Column("message_id", BigId),
)

seen = sa.Table(
    "journal_seen",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("seen_id", BigId, primary_key=True, autoincrement=False),
    sa.Index("journal_seen_by", "seen_id"),
    sqlite_with_rowid=False,
)
"""An intent has seen, or waits for, the outcome of another that is not its own child."""

waits = sa.Table(
    "journal_waits",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    flag("roused"),
    sa.Index("journal_waits_topic", "domain", "topic", "roused", "intent_id"),
    sqlite_with_rowid=False,
)

map_members = sa.Table(
    "journal_map_members",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("parent_id", BigId, nullable=False),
    sa.Column("map", sa.Text, nullable=False),
    flag("held"),
    sa.Index("journal_map_members_order", "parent_id", "map", "held", "intent_id"),
)

events = sa.Table(
    "journal_events",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("cursor", BigId, primary_key=True, autoincrement=False),
    sa.Column("scope", sa.Text, nullable=False),
    flag("in_order"),
    flag("reset"),
    sa.Column("value", Private, nullable=False),
)

lines = sa.Table(
    "journal_lines",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("place", sa.Text),
    sa.Column("joins_at", Time),
    sa.CheckConstraint("(place IS NULL) <> (joins_at IS NULL)", name="journal_placed_or_delayed"),
    sa.Index("journal_lines_order", "domain", "subject", "place", "joins_at"),
    sqlite_with_rowid=False,
)

history = sa.Table(
    "journal_history",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    sa.Column("intent_id", BigId, nullable=False),
    sa.Column("at", Time, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("owner_id", BigId),
    sa.Column("started_at", Time),
    sa.Column("detail", Comparable, nullable=False),
    sa.Index("journal_history_intent", "intent_id"),
)

owners = sa.Table(
    "journal_owners",
    metadata,
    sa.Column("id", BigId, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("machine", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("boot", sa.Text, nullable=False),
    sa.Column("namespace", sa.Text, nullable=False),
    sa.Column("start_ticks", sa.Text),
    sa.Column("started_at", Time, nullable=False),
    sa.Column("lease_until", Time),
    sa.Column("ended_at", Time),
    sa.Column("closed_at", Time),
    sa.Column("evicted_at", Time),
    partial_index("journal_owners_present", _NOT_ENDED, "domain"),
    sqlite_autoincrement=True,
)

receipts = sa.Table(
    "journal_receipts",
    metadata,
    sa.Column("connection", sa.Text, primary_key=True),
    sa.Column("serial", BigId, nullable=False),
    sa.Column("at", Time, nullable=False),
)

file_changes = sa.Table(
    "journal_file_changes",
    metadata,
    sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("replaces", Private, nullable=False),
    sa.Column("content", PrivateBytes),
)
