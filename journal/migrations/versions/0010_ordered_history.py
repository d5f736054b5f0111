"""The order of durable calls, waits with no due time, undo on cancellation, weights and hooks."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from journal.store.format import rebuilding

revision = "0010"
down_revision = "0009"

BigId = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Time = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")

_LAST = 2**62
_ROOM = 2**60  # In the timeline's `seq`, for the steps of one instant.

_CHANGED_CHECKS = {
    "journal_pending_has_due_time": (
        "state <> 'pending' OR next_attempt_at IS NOT NULL OR waiting_on IS NOT NULL"
    ),
    "journal_ending_is_known": "ending = 'rejected' OR ending = 'failed' OR ending = 'cancelled'",
}
_KEPT_CHECKS = {
    "journal_state_matches_settled_at": (
        "CASE WHEN settled_at IS NULL"
        " THEN state = 'running' OR state = 'pending' OR state = 'uncertain'"
        " ELSE state = 'done' OR state = 'rejected' OR state = 'failed' OR state = 'cancelled' END"
    ),
    "journal_running_has_owner": "state <> 'running' OR owner_id IS NOT NULL",
    "journal_uncertain_has_reason": "state <> 'uncertain' OR error IS NOT NULL",
    "journal_counts_in_range": (
        "attempt >= 0 AND fence >= 0 AND backoff_s >= 0 AND max_attempts >= 1"
    ),
}

_UNSUCCESSFUL = "settled_at IS NOT NULL AND state <> 'done'"
# Each index's columns and condition. SQLite decides between equally good ones by this order.
_INDEXES = {
    "journal_intents_key": ("domain, kind, key", "key IS NOT NULL"),
    "journal_intents_listening": ("domain, waiting_for", "waiting_for IS NOT NULL"),
    "journal_intents_open": ("domain, state, next_attempt_at", "settled_at IS NULL"),
    "journal_intents_unsuccessful": ("domain, state, id", _UNSUCCESSFUL),
    "journal_intents_parent": ("parent_id", "parent_id IS NOT NULL"),
    "journal_intents_partitions": (
        "domain, kind, version, priority, awaited_limit, group_name, next_attempt_at",
        "state = 'pending' AND next_attempt_at IS NOT NULL",
    ),
    "journal_intents_deadlines": (
        "domain, deadline_at",
        "deadline_at IS NOT NULL AND state = 'pending'",
    ),
    "journal_intents_debounced": (
        "domain, kind, debounce",
        "debounce IS NOT NULL AND settled_at IS NULL",
    ),
    "journal_intents_setbacks": ("domain, state, settled_at", _UNSUCCESSFUL),
    "journal_intents_kind": ("domain, kind, state, id", _UNSUCCESSFUL),
}
_OLD_INDEX = "journal_intents_lanes"


def upgrade() -> None:
    sqlite = op.get_context().dialect.name == "sqlite"
    views = {
        "journal_open": _open(sqlite),
        "journal_stuck": _STUCK,
        "journal_timeline": _TIMELINE,
        "journal_paused": _PAUSED,
        "journal_limited": _limited(),
    }
    _steps()
    _seen()
    _limits()
    op.create_table("journal_failure_hooks", *_keys("domain", "kind"))
    if sqlite:
        with rebuilding.keeping_additions("journal_intents", *views, ours={*_INDEXES, _OLD_INDEX}):
            _rebuild_intents()
            _clear_far_off_due_times(sqlite)
            for name, query in views.items():
                op.execute(f"DROP VIEW IF EXISTS {name}")
                op.execute(f"CREATE VIEW {name} AS {query}")
    else:
        _alter_intents()
        _clear_far_off_due_times(sqlite)
        # They keep their columns, so grants on them and views over them can stay too.
        for name, query in views.items():
            op.execute(f"CREATE OR REPLACE VIEW {name} AS {query}")
    is_late = "settled_at - created_at >= interval '10 minutes'"
    if sqlite:
        is_late = "substr(settled_at, 1, 15) <> substr(created_at, 1, 15)"
    op.execute(f"""
        CREATE INDEX journal_intents_late ON journal_intents (domain, settled_at)
        WHERE settled_at IS NOT NULL AND {is_late}
    """)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _number(name: str, of_type: Any = BigId, default: int = 0) -> sa.Column[Any]:
    return sa.Column(name, of_type, nullable=False, server_default=sa.text(str(default)))


def _optional(of_type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, of_type) for name in names]


def _keys(*names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.Text, primary_key=True) for name in names]


def _old_columns() -> list[sa.Column[Any]]:
    """Those of `journal_intents` in format 0009, in their order."""
    return [
        sa.Column("id", BigId, primary_key=True),
        sa.Column("domain", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("key", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        _number("attempt", sa.Integer),
        sa.Column("max_attempts", sa.Integer),
        _number("backoff_s", sa.Double),
        *_optional(Time, "next_attempt_at", "deadline_at"),
        *_optional(BigId, "parent_id", "owner_id"),
        _number("fence"),
        sa.Column("created_at", Time, nullable=False),
        *_optional(Time, "started_at", "settled_at"),
        _number("version", sa.Integer, 1),
        *map(_flag, ("at_most_once", "awaited", "in_doubt", "cancel_requested")),
        _number("crashes", sa.Integer),
        sa.Column("ending", sa.Text),
        _number("undo_attempt", sa.Integer),
        *_optional(sa.Text, "waiting_for", "machine", "trace", "subjects", "error"),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("result", sa.Text),
        sa.Column("nonce", BigId),
        sa.Column("has_probe", sa.Boolean),
        *map(_flag, ("linked", "woken", "abandoned", "interrupt")),
        sa.Column("timeout_at", Time),
        sa.Column("waiting_on", sa.Text),
        _flag("attended"),
        sa.Column("needs_format", sa.Text),
        _number("priority"),
        sa.Column("group_name", sa.Text, nullable=False, server_default=""),
        sa.Column("limit_name", sa.Text),
        sa.Column("awaited_limit", sa.Text, nullable=False, server_default=""),
        sa.Column("scheduled_for", Time),
        sa.Column("debounce", sa.Text),
        sa.Column("debounce_until", Time),
    ]


def _new_columns() -> list[sa.Column[bool]]:
    return [sa.Column("has_undo", sa.Boolean), _flag("skip_undo"), _flag("default_retry")]


def _create_index(name: str) -> None:
    columns, where = _INDEXES[name]
    index = "UNIQUE INDEX" if name == "journal_intents_key" else "INDEX"
    op.execute(f"CREATE {index} {name} ON journal_intents ({columns}) WHERE {where}")


def _rebuild_intents() -> None:
    """SQLite cannot change a check, so the rows move to a new table."""
    checks = _KEPT_CHECKS | _CHANGED_CHECKS
    rebuilding.replace_table(
        "journal_intents",
        copied=_old_columns(),
        added=_new_columns(),
        checks=[sa.CheckConstraint(text, name=name) for name, text in checks.items()],
    )
    for name in _INDEXES:
        _create_index(name)


def _alter_intents() -> None:
    for column in _new_columns():
        op.add_column("journal_intents", column)
    changes = (
        f"DROP CONSTRAINT {name}, ADD CONSTRAINT {name} CHECK ({text})"
        for name, text in _CHANGED_CHECKS.items()
    )
    op.execute(f"ALTER TABLE journal_intents {', '.join(changes)}")
    op.execute(f"DROP INDEX IF EXISTS {_OLD_INDEX}")
    _create_index("journal_intents_partitions")


def _clear_far_off_due_times(sqlite: bool) -> None:
    """Until now, a row that no time would make due was due in 100 years.

    A time that a user chose stays: a delay, a timeout of decades, any sleep or deferral.
    """
    far_off = "created_at + interval '99 years'"
    if sqlite:
        far_off = "datetime(created_at, '+99 years')"
    op.execute(f"""
        UPDATE journal_intents SET next_attempt_at = NULL,
            waiting_on = coalesce(waiting_on, CASE WHEN abandoned THEN 'its caller to ask again'
                ELSE 'a message to ' || waiting_for END)
        WHERE settled_at IS NULL AND state = 'pending' AND next_attempt_at > {far_off}
            AND kind <> 'schedules.timer'
            AND (abandoned OR waiting_for IS NOT NULL OR substr(waiting_on, 1, 11) <> 'the end of ')
    """)


def _steps() -> None:
    for column in (
        *_optional(sa.Text, "body"),
        *_optional(BigId, "began"),
        _number("ended"),
        _number("began_s", sa.Double),
        _number("ended_s", sa.Double),
        *map(_flag, ("prompt", "spawned", "interrupted")),
        *_optional(sa.Text, "function"),
        _flag("once"),
        *_optional(sa.Text, "about", "given"),
        *_optional(BigId, "message_id"),
    ):
        op.add_column("journal_steps", column)


def _seen() -> None:
    op.create_table(
        "journal_seen",
        sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
        sa.Column("seen_id", BigId, primary_key=True, autoincrement=False),
        sa.Index("journal_seen_by", "seen_id"),
        sqlite_with_rowid=False,
    )
    # Older formats name the other intent in the topic of a wait, `intent:17`, in the name of a
    # call to `result`, `result 17#1`, and in a fork's record of a child that it shares.
    digits = "'0123456789'"
    stem = f"rtrim(rtrim(name, {digits}), '#')"
    op.execute(f"""
        INSERT INTO journal_seen (intent_id, seen_id)
        SELECT DISTINCT watcher.id, other.id FROM (
            SELECT intent_id, substr(topic, 8) AS other_id
            FROM journal_waits WHERE substr(topic, 1, 7) = 'intent:'
            UNION ALL
            SELECT intent_id, substr({stem}, length(rtrim({stem}, {digits})) + 1)
            FROM journal_steps WHERE sort = 'result'
            UNION ALL
            SELECT intent_id, result FROM journal_steps WHERE sort = 'child' AND state = 'done'
        ) named
        JOIN journal_intents watcher ON watcher.id = named.intent_id
        JOIN journal_intents other ON other.id = CASE
            WHEN length(other_id) BETWEEN 1 AND 18 AND rtrim(other_id, {digits}) = ''
            THEN CAST(other_id AS bigint) END
        WHERE watcher.state <> 'done' AND coalesce(other.parent_id, 0) <> watcher.id
    """)


def _limits() -> None:
    op.add_column("journal_limits", _number("starts_kept"))
    op.execute("""
        UPDATE journal_limits SET starts_kept = (
            SELECT count(*) FROM journal_limit_starts s
            WHERE s.domain = journal_limits.domain AND s.name = journal_limits.name
        )
    """)
    op.add_column("journal_limits", sa.Column("rate_per_group", sa.Integer))
    op.add_column("journal_limit_places", _number("units", default=1))
    op.add_column("journal_limit_starts", _number("units", default=1))
    op.add_column("journal_limit_starts", sa.Column("group_name", sa.Text))
    op.execute("""
        CREATE INDEX journal_limit_starts_group
        ON journal_limit_starts (domain, name, group_name, at) WHERE group_name IS NOT NULL
    """)
    op.create_table(
        "journal_limit_requests",
        sa.Column("intent_id", BigId, primary_key=True, autoincrement=False),
        *_keys("name"),
        _number("units", default=1),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "journal_limit_reservations",
        *_keys("domain", "name", "group_name"),
        sa.Column("intent_id", BigId, nullable=False),
        _number("units", default=1),
        _number("priority"),
        sa.Column("since", Time, nullable=False),
        sa.Column("until", Time, nullable=False),
        sa.Column("state", sa.Text),
    )


def _seconds_since(time: str) -> str:
    if op.get_context().dialect.name == "sqlite":
        return f"CAST((julianday('now') - julianday({time})) * 86400 AS integer)"
    return f"CAST(trunc(extract(epoch FROM statement_timestamp() - {time})) AS bigint)"


def _is_within(time: str, seconds: str) -> str:
    if op.get_context().dialect.name == "sqlite":
        return f"(julianday('now') - julianday({time})) * 86400 < {seconds}"
    return f"extract(epoch FROM statement_timestamp() - {time}) < {seconds}"


def _has_come(time: str) -> str:
    if op.get_context().dialect.name == "sqlite":
        return f"julianday({time}) <= julianday('now')"
    return f"{time} <= statement_timestamp()"


def _in_words(seconds: str) -> str:
    return (
        f"CASE WHEN {seconds} < 120 THEN {seconds} || ' s'"
        f" WHEN {seconds} < 7200 THEN ({seconds} / 60) || ' min'"
        f" WHEN {seconds} < 172800 THEN ({seconds} / 3600) || ' h'"
        f" ELSE ({seconds} / 86400) || ' days' END"
    )


def _crew() -> str:
    """The live workers. With none, the last to leave, which speak for the rows that they left."""
    return f"""
    seen AS (
        SELECT w.id, w.domain, coalesce(w.stopped_at, o.ended_at,
            CASE WHEN {_has_come("o.lease_until")} THEN o.lease_until END) AS left_at
        FROM journal_workers w JOIN journal_owners o ON o.id = w.owner_id
    ),
    crew AS (
        SELECT * FROM seen w WHERE left_at IS NULL
            OR NOT EXISTS (SELECT 1 FROM seen v WHERE v.domain = w.domain AND v.left_at IS NULL)
    ),
    known AS (
        SELECT c.domain, h.kind, h.version, h.upgrades
        FROM crew c JOIN journal_handlers h ON h.worker_id = c.id
    ),
    served AS (
        SELECT c.domain, h.kind, count(*) - count(c.left_at) AS workers,
            CASE WHEN count(h.limit_name) = count(*) THEN min(h.limit_name) END AS limit_name
        FROM crew c JOIN journal_handlers h ON h.worker_id = c.id GROUP BY c.domain, h.kind
    )"""


def _pools() -> str:
    """What is in use of each limit: by all, under the empty group name, and by each group."""
    return f"""
    used AS (
        SELECT p.domain, p.name, p.group_name, sum(p.units) AS in_use, 0 AS started
        FROM journal_limit_places p
        WHERE (SELECT state FROM journal_intents WHERE id = p.intent_id) = 'running'
        GROUP BY p.domain, p.name, p.group_name
        UNION ALL
        SELECT s.domain, s.name, coalesce(s.group_name, ''), 0, sum(s.units)
        FROM journal_limit_starts s JOIN journal_limits l ON l.domain = s.domain AND l.name = s.name
        WHERE {_is_within("s.at", "l.per")} GROUP BY s.domain, s.name, s.group_name
    ),
    pools AS (
        SELECT l.domain, l.name, '' AS group_name, l.concurrency, l.rate, l.per,
            coalesce(sum(u.in_use), 0) AS in_use, coalesce(sum(u.started), 0) AS started,
            CASE WHEN NOT {_has_come("deferred_until")}
                THEN 'deferred for ' || {_in_words(f"(-{_seconds_since('deferred_until')})")}
                    || coalesce(' (' || deferred_why || ')', '')
            END AS deferral
        FROM journal_limits l LEFT JOIN used u ON u.domain = l.domain AND u.name = l.name
        GROUP BY l.domain, l.name
        UNION ALL
        SELECT l.domain, l.name, u.group_name, l.per_group, l.rate_per_group, l.per,
            sum(u.in_use), sum(u.started), NULL
        FROM journal_limits l JOIN used u ON u.domain = l.domain AND u.name = l.name
        WHERE u.group_name <> '' AND coalesce(l.per_group, l.rate_per_group) IS NOT NULL
        GROUP BY l.domain, l.name, u.group_name
    )"""


def _under_limit(name: str, alias: str) -> str:
    return f"""
        LEFT JOIN pools {alias} ON {alias}.domain = i.domain AND {alias}.name = {name}
            AND {alias}.group_name = ''
        LEFT JOIN pools {alias}_share ON {alias}_share.domain = i.domain
            AND {alias}_share.name = {name}
            AND {alias}_share.group_name = nullif(i.group_name, '')"""


def _no_room(alias: str, units: str) -> str:
    """Why a limit that `_under_limit` has joined cannot give so many units now."""

    def shortage(pool: str, whose: str) -> str:
        return f"""CASE
            WHEN {pool}.in_use + {units} > {pool}.concurrency AND {units} <= {pool}.concurrency
                THEN {pool}.in_use || ' of ' || {pool}.concurrency || ' in use' || {whose}
            WHEN {pool}.started + {units} > {pool}.rate AND {units} <= {pool}.rate
                THEN {pool}.started || ' of ' || {pool}.rate || ' used in '
                    || replace({pool}.per || ' s', '.0 s', ' s') || {whose}
        END"""

    in_all = shortage(alias, "''")
    in_group = shortage(f"{alias}_share", "' by group ''' || i.group_name || ''''")
    needs = f"CASE WHEN {units} > 1 THEN ', and it needs ' || {units} ELSE '' END"
    return f"coalesce({alias}.deferral, coalesce({in_group}, {in_all}) || {needs})"


def _wanted() -> str:
    """Of the limits that each parked row has asked for, the one that best explains its wait."""
    return f"""
    wanted AS (
        SELECT r.intent_id, r.name, r.units, row_number() OVER (
            PARTITION BY r.intent_id
            ORDER BY asked.name IS NOT NULL, {_no_room("asked", "r.units")} IS NULL, r.name
        ) AS place
        FROM journal_limit_requests r JOIN journal_intents i ON i.id = r.intent_id
        {_under_limit("r.name", "asked")}
        WHERE i.awaited_limit <> ''
    )"""


def _ahead(sqlite: bool) -> str:
    head = """(
            SELECT min((
                SELECT other.intent_id FROM journal_lines other
                WHERE other.domain = mine.domain AND other.subject = mine.subject
                    AND other.place < mine.place
                    AND substr(mine.place, 1, length(other.place)) <> other.place
                ORDER BY other.place LIMIT 1
            )) FROM journal_lines mine WHERE mine.intent_id = i.id
        )"""
    if sqlite:
        return f"LEFT JOIN journal_intents ahead ON ahead.id = {head}"
    # As a plain join, stale statistics let PostgreSQL compare each open row with every row.
    return f"""LEFT JOIN LATERAL (
            SELECT id, state FROM journal_intents WHERE i.subjects IS NOT NULL AND id = {head}
            OFFSET 0
        ) ahead ON true"""


def _facts(sqlite: bool) -> str:
    # The workers' code names the limit. The row only has what its own code named at the time.
    own = "CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END"
    awaited = "coalesce(wanted.name, nullif(i.awaited_limit, ''))"
    own_is_full, step_is_full = _no_room("own", "1"), _no_room("step", "coalesce(wanted.units, 1)")
    # With ORDER BY id, SQLite would rather walk the whole table than sort the few open rows.
    return f"""
    facts AS (
        SELECT i.id, i.domain, i.kind, i.key, i.state, i.attempt, i.max_attempts, i.undo_attempt,
            i.next_attempt_at, i.created_at, i.waiting_for, i.ending, i.error, i.version,
            i.waiting_on, i.abandoned,
            {_seconds_since("i.created_at")} AS age_s,
            {_seconds_since("i.started_at")} AS running_s,
            {_seconds_since("i.next_attempt_at")} AS late_s,
            NOT (coalesce({_has_come("i.next_attempt_at")}, false) OR i.woken) AS early,
            i.kind = 'messages.deliver' AS is_message,
            CASE WHEN i.state <> 'running' THEN NULL
                WHEN {_has_come("i.timeout_at")} THEN 'timed out'
                WHEN i.ending IS NULL AND {_has_come("i.deadline_at")} THEN 'past deadline'
                WHEN i.cancel_requested AND EXISTS (
                    SELECT 1 FROM journal_history h
                    WHERE h.intent_id = i.id AND h.event = 'cancel requested'
                        AND h.at >= i.started_at AND {_seconds_since("h.at")} >= 60
                ) THEN 'not stopping'
            END AS overrun,
            CASE WHEN i.state <> 'pending' OR i.kind = 'messages.deliver' THEN NULL
                WHEN NOT EXISTS (
                    SELECT 1 FROM crew c
                    WHERE c.domain = i.domain AND (c.left_at IS NULL OR c.left_at > i.created_at)
                ) OR EXISTS (
                    SELECT 1 FROM known k WHERE k.domain = i.domain AND k.kind = i.kind
                        AND (k.version = i.version OR (k.version > i.version AND k.upgrades))
                ) THEN NULL
                ELSE coalesce((
                    SELECT '; the workers have version ' || max(k.version) FROM known k
                    WHERE k.domain = i.domain AND k.kind = i.kind
                ), CASE WHEN {_has_come("i.next_attempt_at")} AND ahead.id IS NULL THEN '' END)
            END AS unhandled,
            CASE WHEN i.state = 'pending' AND i.error IS NOT NULL THEN (
                SELECT min(h.event) FROM journal_history h
                WHERE h.intent_id = i.id AND h.event IN ('unreadable', 'diverged')
                    AND h.detail = i.error
                    AND NOT EXISTS (
                        SELECT 1 FROM journal_steps WHERE intent_id = i.id AND finished_at > h.at
                    )
            ) END AS unfit,
            'paused' || coalesce(': ' || nullif(pause.why, ''), '') AS pause_words,
            pause.kind IS NOT NULL AS paused,
            coalesce(CASE WHEN own.name IS NULL THEN {own} END,
                CASE WHEN step.name IS NULL THEN {awaited} END) AS undefined,
            CASE WHEN {step_is_full} IS NULL AND {own_is_full} IS NOT NULL THEN own.name
                ELSE coalesce(step.name, own.name) END AS limit_name,
            coalesce({step_is_full}, {own_is_full}) AS no_room,
            served.workers > 0 AS is_served,
            o.id AS owner_id, o.pid, o.machine,
            o.id IS NULL OR o.ended_at IS NOT NULL OR {_seconds_since("o.lease_until")} > 0 AS gone,
            ahead.id AS behind, ahead.state AS ahead_state
        FROM journal_intents i {"INDEXED BY journal_intents_open" if sqlite else ""}
        LEFT JOIN journal_owners o ON o.id = i.owner_id AND i.state = 'running'
        LEFT JOIN served ON served.domain = i.domain AND served.kind = i.kind
        LEFT JOIN journal_pauses pause ON pause.domain = i.domain AND pause.kind = CASE
            WHEN i.kind <> 'schedules.timer' THEN i.kind
            ELSE (SELECT s.kind FROM journal_schedules s WHERE s.timer_id = i.id) END
        LEFT JOIN wanted ON wanted.intent_id = i.id AND wanted.place = 1
        {_under_limit(own, "own")} {_under_limit(awaited, "step")}
        {_ahead(sqlite)}
        WHERE i.settled_at IS NULL
    )"""


def _open(sqlite: bool) -> str:
    is_next = "state = 'pending' AND NOT early AND behind IS NULL AND unhandled IS NULL"
    # Between one start and the next a limit has room, though its backlog is still its doing.
    is_limited = "limit_name IS NOT NULL AND (no_room IS NOT NULL OR is_served)"
    due = f"""CASE WHEN late_s < 0 THEN 'due in ' || {_in_words("(-late_s)")}
        ELSE 'due' || coalesce(' for ' || {_in_words("late_s")}, '') END"""
    return f"""
    WITH {_crew()}, {_pools()}, {_wanted()}, {_facts(sqlite)}
    SELECT id, domain, kind, key, state, attempt, max_attempts, {_in_words("age_s")} AS age,
        CASE
            WHEN state = 'uncertain' THEN 'needs proof or a person: ' || error
            WHEN state = 'running' AND gone THEN 'its owner is gone'
            WHEN state = 'running' THEN 'started ' || {_in_words("running_s")}
                || ' ago by pid ' || pid || ' on ' || machine
                || CASE overrun
                    WHEN 'timed out' THEN '; it timed out, and a thread cannot be interrupted'
                    WHEN 'past deadline' THEN '; it is still running past its deadline'
                    WHEN 'not stopping' THEN '; it was cancelled, and has not stopped'
                    ELSE '' END
            WHEN unhandled IS NOT NULL
                THEN 'no worker knows version ' || version || ' of ' || kind || unhandled
            WHEN behind IS NOT NULL THEN 'behind intent ' || behind || ', which is ' || ahead_state
            WHEN is_message THEN 'waiting for its receiver'
            WHEN NOT early AND unfit IS NOT NULL THEN error
            WHEN NOT early AND paused THEN pause_words
            WHEN NOT early AND undefined IS NOT NULL
                THEN 'limit ''' || undefined || ''' is not defined'
            WHEN NOT early AND {is_limited}
                THEN 'waiting: limit ' || limit_name || ', ' || coalesce(no_room, 'for its turn')
            WHEN early AND abandoned
                THEN 'its parent stopped waiting for it; it rests until that asks again, or ends'
            WHEN early AND waiting_on IS NOT NULL THEN 'waiting for ' || waiting_on
            WHEN late_s < 0 AND waiting_for IS NOT NULL
                THEN 'waiting for a message to ' || waiting_for
            WHEN ending = 'cancelled' THEN 'it was cancelled, and its undo is ' || {due}
            WHEN ending IS NOT NULL
                THEN 'its undo is ' || {due} || coalesce(', after ' || error, '')
            ELSE {due} || coalesce(', after ' || error, '')
        END AS reason,
        CASE
            WHEN state = 'uncertain' THEN 'uncertain'
            WHEN state = 'running' THEN CASE WHEN gone THEN 'owner gone'
                WHEN overrun IS NOT NULL THEN overrun WHEN running_s >= 300 THEN 'slow' END
            WHEN unhandled IS NOT NULL THEN 'unhandled'
            WHEN ahead_state = 'uncertain' THEN 'blocked'
            WHEN behind IS NOT NULL OR is_message THEN NULL
            WHEN NOT early AND unfit IS NOT NULL THEN unfit
            WHEN NOT early AND paused THEN NULL
            WHEN NOT early AND undefined IS NOT NULL THEN 'undefined limit'
            WHEN NOT early AND {is_limited} THEN NULL
            WHEN next_attempt_at IS NULL THEN NULL
            WHEN late_s >= 300 OR late_s IS NULL THEN 'overdue'
            WHEN abandoned OR waiting_on IS NOT NULL THEN NULL
            WHEN error IS NOT NULL AND (attempt >= 5 OR undo_attempt >= 5) THEN 'failing'
        END AS trouble,
        age_s, behind, owner_id, pid, machine, next_attempt_at, created_at, error,
        version, waiting_on,
        CASE WHEN state = 'pending' AND early AND waiting_on IS NOT NULL AND EXISTS (
            SELECT 1 FROM journal_waits w
            WHERE w.intent_id = facts.id AND substr(w.topic, 1, 7) = 'budget:'
        ) THEN 'budget'
        WHEN {is_next} THEN CASE WHEN paused THEN 'pause'
            WHEN undefined IS NOT NULL OR {is_limited}
                THEN 'limit ' || coalesce(undefined, limit_name) END
        END AS held_by
    FROM facts
    """


def _limited() -> str:
    is_due = f"CASE WHEN {_has_come('i.next_attempt_at')} THEN 1 ELSE 0 END"
    awaited, is_deferred = "coalesce(r.name, i.awaited_limit)", f"NOT {_has_come('deferred_until')}"
    return f"""
    WITH uses (domain, name, in_use, waiting) AS (
        SELECT domain, name, 0, 0 FROM journal_limits
        UNION ALL
        SELECT p.domain, p.name, p.units, 0 FROM journal_limit_places p
        WHERE (SELECT state FROM journal_intents WHERE id = p.intent_id) = 'running'
        UNION ALL
        SELECT i.domain, i.limit_name, 0, {is_due}
        FROM journal_intents i WHERE i.settled_at IS NULL AND i.limit_name IS NOT NULL
        UNION ALL
        SELECT i.domain, {awaited}, 0, {is_due}
        FROM journal_intents i LEFT JOIN journal_limit_requests r ON r.intent_id = i.id
        WHERE i.settled_at IS NULL AND i.awaited_limit <> ''
            AND {awaited} <> coalesce(i.limit_name, '')
    ), named AS (
        SELECT domain, name, CAST(sum(in_use) AS bigint) AS in_use, sum(waiting) AS waiting
        FROM uses GROUP BY domain, name
    )
    SELECT n.domain, n.name, l.name IS NOT NULL AS defined, n.in_use, l.concurrency, l.per_group,
        (
            SELECT CAST(coalesce(sum(s.units), 0) AS bigint) FROM journal_limit_starts s
            WHERE s.domain = n.domain AND s.name = n.name AND {_is_within("s.at", "l.per")}
        ) AS recent_starts,
        l.rate, l.per, n.waiting,
        CASE WHEN {is_deferred} THEN deferred_until END AS deferred_until,
        CASE WHEN {is_deferred} THEN deferred_why END AS deferred_why,
        l.rate_per_group
    FROM named n LEFT JOIN journal_limits l ON l.domain = n.domain AND l.name = n.name
    """


_STUCK = """
    SELECT id, domain, kind, key, state, attempt, age, trouble, reason,
        CASE trouble
            WHEN 'uncertain' THEN 'find out what happened, then journal resolve'
            WHEN 'owner gone' THEN 'journal recover'
            WHEN 'slow' THEN 'if that process has died, journal recover'
            WHEN 'blocked' THEN 'resolve intent ' || behind
            WHEN 'overdue' THEN 'start a worker that has its handler, or journal recover --app'
            WHEN 'failing' THEN 'fix the cause, then wait or journal retry'
            WHEN 'unhandled' THEN 'start a worker that has that version, or journal cancel'
            WHEN 'unreadable' THEN 'start a worker whose code can read it, or journal cancel'
            WHEN 'diverged' THEN 'deploy code that makes the recorded calls again,'
                || ' then journal retry; or journal match, fork or cancel'
            WHEN 'undefined limit' THEN 'define it with journal.limit(), or correct its name'
            WHEN 'timed out' THEN 'stop pid ' || pid || ', as journal worker --processes would'
            ELSE 'journal cancel --interrupt if its handler is async; else stop pid ' || pid
        END AS remedy,
        age_s
    FROM journal_open WHERE trouble IS NOT NULL
"""

# A success writes no history, so its events are read from the row. `seq` breaks ties in `at`.
_TIMELINE = f"""
    SELECT id AS intent_id, domain, kind, created_at AS at, 'recorded' AS event,
        CAST(NULL AS integer) AS attempt, CAST(NULL AS bigint) AS owner_id,
        CAST(NULL AS text) AS detail, CAST({-2 * _ROOM} AS bigint) AS seq
    FROM journal_intents
    UNION ALL
    SELECT i.id, i.domain, i.kind, h.at, h.event, h.attempt, h.owner_id, h.detail, h.id
    FROM journal_history h JOIN journal_intents i ON i.id = h.intent_id
    UNION ALL
    SELECT id, domain, kind, started_at, 'started', attempt, owner_id, NULL, {_LAST}
    FROM journal_intents WHERE started_at IS NOT NULL AND (state = 'running' OR state = 'done')
    UNION ALL
    SELECT i.id, i.domain, i.kind, s.finished_at,
        CASE WHEN s.state = 'started' THEN 'step started' WHEN s.sort = 'map' THEN 'map started'
            WHEN s.state = 'done' THEN 'step finished' ELSE 'step failed' END,
        NULL, NULL, s.name,
        CASE WHEN s.finished_at >= i.started_at AND (i.state = 'running' OR i.state = 'done')
            THEN {_LAST + 1} ELSE {-_ROOM} END
            + CASE WHEN s.seq > 0 THEN s.seq ELSE s.ended END
    FROM journal_steps s JOIN journal_intents i ON i.id = s.intent_id
    WHERE s.sort <> 'alarm' AND s.sort <> 'child' AND s.state <> 'begun'
    UNION ALL
    SELECT id, domain, kind, settled_at, 'done', attempt, owner_id, NULL, {_LAST + _ROOM}
    FROM journal_intents WHERE state = 'done'
"""

# The rows with a due time are counted in the index of partitions, without being read.
_PAUSED = """
    SELECT p.domain, p.kind, p.since, p.why,
        (
            SELECT count(*) FROM journal_intents i WHERE i.next_attempt_at IS NOT NULL
                AND i.domain = p.domain AND i.kind = p.kind AND i.state = 'pending'
        ) + (
            SELECT count(*) FROM journal_intents i
            WHERE i.settled_at IS NULL AND i.next_attempt_at IS NULL
                AND i.domain = p.domain AND i.state = 'pending' AND i.kind = p.kind
        ) AS waiting,
        (
            SELECT count(*) FROM journal_intents i WHERE i.settled_at IS NULL
                AND i.domain = p.domain AND i.state = 'running' AND i.kind = p.kind
        ) AS running
    FROM journal_pauses p
"""
