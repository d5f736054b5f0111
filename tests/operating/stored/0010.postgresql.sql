\set ON_ERROR_STOP on
BEGIN;
SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO';
SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;

CREATE TABLE journal_version (version_num VARCHAR(32) NOT NULL, CONSTRAINT journal_version_pkc PRIMARY KEY (version_num));

INSERT INTO journal_version VALUES ('0010');

-- 0001: Intents, with their steps, lines, history, owners and file contents.

CREATE TABLE journal_intents (
    id BIGSERIAL NOT NULL, 
    domain TEXT NOT NULL, 
    kind TEXT NOT NULL, 
    key TEXT, 
    state TEXT NOT NULL, 
    attempt INTEGER DEFAULT 0 NOT NULL, 
    max_attempts INTEGER, 
    backoff_s DOUBLE PRECISION DEFAULT 0 NOT NULL, 
    next_attempt_at TIMESTAMP WITH TIME ZONE, 
    deadline_at TIMESTAMP WITH TIME ZONE, 
    parent_id BIGINT, 
    owner_id BIGINT, 
    fence BIGINT DEFAULT 0 NOT NULL, 
    created_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    started_at TIMESTAMP WITH TIME ZONE, 
    settled_at TIMESTAMP WITH TIME ZONE, 
    version INTEGER DEFAULT 1 NOT NULL, 
    at_most_once BOOLEAN DEFAULT false NOT NULL, 
    awaited BOOLEAN DEFAULT false NOT NULL, 
    in_doubt BOOLEAN DEFAULT false NOT NULL, 
    cancel_requested BOOLEAN DEFAULT false NOT NULL, 
    crashes INTEGER DEFAULT 0 NOT NULL, 
    ending TEXT, 
    undo_attempt INTEGER DEFAULT 0 NOT NULL, 
    waiting_for TEXT, 
    machine TEXT, 
    trace TEXT, 
    subjects TEXT, 
    error TEXT, 
    payload TEXT NOT NULL, 
    result TEXT, 
    PRIMARY KEY (id), 
    CONSTRAINT journal_state_matches_settled_at CHECK (CASE WHEN settled_at IS NULL THEN state = 'running' OR state = 'pending' OR state = 'uncertain' ELSE state = 'done' OR state = 'rejected' OR state = 'failed' OR state = 'cancelled' END), 
    CONSTRAINT journal_running_has_owner CHECK (state <> 'running' OR owner_id IS NOT NULL), 
    CONSTRAINT journal_pending_has_due_time CHECK (state <> 'pending' OR next_attempt_at IS NOT NULL), 
    CONSTRAINT journal_uncertain_has_reason CHECK (state <> 'uncertain' OR error IS NOT NULL), 
    CONSTRAINT journal_counts_in_range CHECK (attempt >= 0 AND fence >= 0 AND backoff_s >= 0 AND max_attempts >= 1), 
    CONSTRAINT journal_ending_is_known CHECK (ending = 'rejected' OR ending = 'failed')
);

CREATE INDEX journal_intents_open ON journal_intents (domain, state, next_attempt_at) WHERE settled_at IS NULL;

CREATE INDEX journal_intents_listening ON journal_intents (domain, waiting_for) WHERE waiting_for IS NOT NULL;

CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, key) WHERE key IS NOT NULL;

CREATE INDEX journal_intents_unsuccessful ON journal_intents (domain, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';

CREATE TABLE journal_steps (
    intent_id BIGINT NOT NULL, 
    name TEXT NOT NULL, 
    finished_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    result TEXT NOT NULL, 
    PRIMARY KEY (intent_id, name)
);

CREATE TABLE journal_lines (
    intent_id BIGINT NOT NULL, 
    subject TEXT NOT NULL, 
    domain TEXT NOT NULL, 
    place TEXT, 
    joins_at TIMESTAMP WITH TIME ZONE, 
    PRIMARY KEY (intent_id, subject), 
    CONSTRAINT journal_placed_or_delayed CHECK ((place IS NULL) <> (joins_at IS NULL))
);

CREATE INDEX journal_lines_order ON journal_lines (domain, subject, place, joins_at);

CREATE TABLE journal_history (
    id BIGSERIAL NOT NULL, 
    intent_id BIGINT NOT NULL, 
    at TIMESTAMP WITH TIME ZONE NOT NULL, 
    event TEXT NOT NULL, 
    attempt INTEGER NOT NULL, 
    owner_id BIGINT, 
    started_at TIMESTAMP WITH TIME ZONE, 
    detail TEXT NOT NULL, 
    PRIMARY KEY (id)
);

CREATE INDEX journal_history_intent ON journal_history (intent_id);

CREATE TABLE journal_owners (
    id BIGSERIAL NOT NULL, 
    domain TEXT NOT NULL, 
    token TEXT NOT NULL, 
    machine TEXT NOT NULL, 
    pid INTEGER NOT NULL, 
    boot TEXT NOT NULL, 
    namespace TEXT NOT NULL, 
    start_ticks TEXT, 
    started_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    lease_until TIMESTAMP WITH TIME ZONE, 
    ended_at TIMESTAMP WITH TIME ZONE, 
    closed_at TIMESTAMP WITH TIME ZONE, 
    PRIMARY KEY (id)
);

CREATE INDEX journal_owners_present ON journal_owners (domain) WHERE ended_at IS NULL;

CREATE TABLE journal_receipts (
    connection TEXT NOT NULL, 
    serial BIGINT NOT NULL, 
    at TIMESTAMP WITH TIME ZONE NOT NULL, 
    PRIMARY KEY (connection)
);

CREATE TABLE journal_file_changes (
    intent_id BIGINT NOT NULL, 
    path TEXT NOT NULL, 
    replaces TEXT NOT NULL, 
    content BYTEA, 
    PRIMARY KEY (intent_id, path)
);

-- 0002: Messages and their senders.

CREATE TABLE journal_messages (
    intent_id BIGINT NOT NULL, 
    domain TEXT NOT NULL, 
    recipient TEXT NOT NULL, 
    sender_id BIGINT, 
    slot TEXT, 
    version BIGINT, 
    superseded_by BIGINT, 
    owner_id BIGINT, 
    ticket BIGINT, 
    PRIMARY KEY (intent_id)
);

CREATE INDEX journal_messages_ticket ON journal_messages (owner_id, ticket) WHERE slot IS NOT NULL;

CREATE INDEX journal_messages_sender ON journal_messages (sender_id) WHERE sender_id IS NOT NULL;

CREATE UNIQUE INDEX journal_messages_slot ON journal_messages (domain, recipient, slot) WHERE slot IS NOT NULL AND superseded_by IS NULL;

CREATE TABLE journal_senders (
    id BIGSERIAL NOT NULL, 
    domain TEXT NOT NULL, 
    name TEXT NOT NULL, 
    state TEXT NOT NULL, 
    budget BIGINT, 
    sent BIGINT NOT NULL, 
    cleanup TEXT, 
    created_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    retired_at TIMESTAMP WITH TIME ZONE, 
    PRIMARY KEY (id), 
    CONSTRAINT journal_sender_state_matches_retired_at CHECK (CASE WHEN retired_at IS NULL THEN state = 'active' ELSE state = 'spent' OR state = 'deleted' END), 
    CONSTRAINT journal_sender_within_budget CHECK (sent >= 0 AND sent <= budget)
);

CREATE UNIQUE INDEX journal_senders_name ON journal_senders (domain, name) WHERE retired_at IS NULL;

-- 0003: Supervised processes.

CREATE TABLE journal_processes (
    domain TEXT NOT NULL, 
    name TEXT NOT NULL, 
    pid INTEGER NOT NULL, 
    command TEXT NOT NULL, 
    ready BOOLEAN NOT NULL, 
    survivor TEXT NOT NULL, 
    owner_id BIGINT, 
    machine TEXT, 
    started_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    terminated_at TIMESTAMP WITH TIME ZONE, 
    unconfirmed TEXT, 
    token TEXT NOT NULL, 
    digest TEXT NOT NULL, 
    boot TEXT NOT NULL, 
    namespace TEXT NOT NULL, 
    start_ticks TEXT, 
    descendants TEXT NOT NULL, 
    PRIMARY KEY (domain, name), 
    CONSTRAINT journal_process_has_pid CHECK (pid > 0), 
    CONSTRAINT journal_survivor_is_known CHECK (survivor = 'adopt' OR survivor = 'stop')
);

-- 0004: Tasks, with their results, settled actions, hand-offs and directories.

CREATE TABLE journal_tasks (
    domain TEXT NOT NULL, 
    id TEXT NOT NULL, 
    status TEXT NOT NULL, 
    generation BIGINT NOT NULL, 
    turn BIGINT NOT NULL, 
    parent_id TEXT, 
    root_id TEXT, 
    owner_id BIGINT, 
    process TEXT, 
    external BOOLEAN NOT NULL, 
    hosted BOOLEAN NOT NULL, 
    handoff TEXT, 
    lost BOOLEAN NOT NULL, 
    reason TEXT, 
    action_id TEXT, 
    action_kind TEXT, 
    action_replays INTEGER NOT NULL, 
    delegated_to TEXT, 
    completed_by TEXT, 
    origin TEXT, 
    folded_id TEXT NOT NULL, 
    created_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    error TEXT, 
    awaiting TEXT NOT NULL, 
    child_ids TEXT NOT NULL, 
    action_data TEXT, 
    summary TEXT, 
    result TEXT, 
    data TEXT NOT NULL, 
    PRIMARY KEY (domain, id), 
    CONSTRAINT journal_task_status_is_known CHECK (status = 'active' OR status = 'delegated' OR status = 'interrupted' OR status = 'completed' OR status = 'deleted' OR status = 'quarantined'), 
    CONSTRAINT journal_delegated_task_awaits CHECK ((status = 'delegated') = (awaiting <> '[]')), 
    CONSTRAINT journal_handed_task_is_active CHECK (handoff IS NULL OR status = 'active')
);

CREATE INDEX journal_tasks_parent ON journal_tasks (domain, parent_id);

CREATE INDEX journal_tasks_open ON journal_tasks (domain, status) WHERE status <> 'completed' AND status <> 'deleted';

CREATE UNIQUE INDEX journal_tasks_folded ON journal_tasks (domain, folded_id);

CREATE TABLE journal_task_results (
    id BIGSERIAL NOT NULL, 
    domain TEXT NOT NULL, 
    task_id TEXT NOT NULL, 
    child_id TEXT NOT NULL, 
    outcome TEXT NOT NULL, 
    at TIMESTAMP WITH TIME ZONE NOT NULL, 
    error TEXT, 
    result TEXT, 
    PRIMARY KEY (id)
);

CREATE UNIQUE INDEX journal_task_results_once ON journal_task_results (domain, task_id, child_id);

CREATE TABLE journal_task_actions (
    domain TEXT NOT NULL, 
    task_id TEXT NOT NULL, 
    action_id TEXT NOT NULL, 
    outcome TEXT NOT NULL, 
    at TIMESTAMP WITH TIME ZONE NOT NULL, 
    why TEXT, 
    PRIMARY KEY (domain, task_id, action_id)
);

CREATE TABLE journal_task_handoffs (
    intent_id BIGINT NOT NULL, 
    domain TEXT NOT NULL, 
    task_id TEXT NOT NULL, 
    PRIMARY KEY (intent_id)
);

CREATE INDEX journal_task_handoffs_task ON journal_task_handoffs (domain, task_id);

CREATE TABLE journal_task_directories (
    domain TEXT NOT NULL, 
    machine TEXT NOT NULL, 
    directory TEXT NOT NULL, 
    PRIMARY KEY (domain, machine)
);

-- 0005: Views for incidents.

CREATE VIEW journal_open AS 
    WITH facts AS (
        SELECT i.id, i.domain, i.kind, i.key, i.state, i.attempt, i.max_attempts, i.undo_attempt,
            i.next_attempt_at, i.created_at, i.waiting_for, i.ending, i.error,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.created_at)) AS bigint) AS age_s,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.started_at)) AS bigint) AS running_s,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.next_attempt_at)) AS bigint) AS late_s,
            i.kind = 'messages.deliver' AS is_message,
            o.id AS owner_id, o.pid, o.machine,
            o.id IS NULL OR o.ended_at IS NOT NULL OR CAST(trunc(extract(epoch FROM statement_timestamp() - o.lease_until)) AS bigint) > 0 AS gone,
            ahead.id AS behind, ahead.state AS ahead_state
        FROM journal_intents i 
        LEFT JOIN journal_owners o ON o.id = i.owner_id AND i.state = 'running'
        LEFT JOIN journal_intents ahead ON ahead.id = (
            SELECT min((
                SELECT other.intent_id FROM journal_lines other
                WHERE other.domain = mine.domain AND other.subject = mine.subject
                    AND other.place < mine.place
                    AND substr(mine.place, 1, length(other.place)) <> other.place
                ORDER BY other.place LIMIT 1
            )) FROM journal_lines mine WHERE mine.intent_id = i.id
        )
        WHERE i.settled_at IS NULL
    )
    SELECT id, domain, kind, key, state, attempt, max_attempts, CASE WHEN age_s < 120 THEN age_s || ' s' WHEN age_s < 7200 THEN (age_s / 60) || ' min' WHEN age_s < 172800 THEN (age_s / 3600) || ' h' ELSE (age_s / 86400) || ' days' END AS age,
        CASE
            WHEN state = 'uncertain' THEN 'needs proof or a person: ' || error
            WHEN state = 'running' AND gone THEN 'its owner is gone'
            WHEN state = 'running' THEN 'started ' || CASE WHEN running_s < 120 THEN running_s || ' s' WHEN running_s < 7200 THEN (running_s / 60) || ' min' WHEN running_s < 172800 THEN (running_s / 3600) || ' h' ELSE (running_s / 86400) || ' days' END
                || ' ago by pid ' || pid || ' on ' || machine
            WHEN behind IS NOT NULL THEN 'behind intent ' || behind || ', which is ' || ahead_state
            WHEN is_message THEN 'waiting for its receiver'
            WHEN late_s < 0 AND waiting_for IS NOT NULL
                THEN 'waiting for a message to ' || waiting_for
            ELSE CASE WHEN ending IS NULL THEN '' ELSE 'its undo is ' END
                || CASE WHEN late_s < 0 THEN 'due in ' || CASE WHEN (-late_s) < 120 THEN (-late_s) || ' s' WHEN (-late_s) < 7200 THEN ((-late_s) / 60) || ' min' WHEN (-late_s) < 172800 THEN ((-late_s) / 3600) || ' h' ELSE ((-late_s) / 86400) || ' days' END
                    ELSE 'due for ' || CASE WHEN late_s < 120 THEN late_s || ' s' WHEN late_s < 7200 THEN (late_s / 60) || ' min' WHEN late_s < 172800 THEN (late_s / 3600) || ' h' ELSE (late_s / 86400) || ' days' END END
                || coalesce(', after ' || error, '')
        END AS reason,
        CASE
            WHEN state = 'uncertain' THEN 'uncertain'
            WHEN state = 'running'
                THEN CASE WHEN gone THEN 'owner gone' WHEN running_s >= 300 THEN 'slow' END
            WHEN ahead_state = 'uncertain' THEN 'blocked'
            WHEN behind IS NOT NULL OR is_message THEN NULL
            WHEN late_s >= 300 OR late_s IS NULL THEN 'overdue'
            WHEN error IS NOT NULL AND (attempt >= 5 OR undo_attempt >= 5) THEN 'failing'
        END AS trouble,
        age_s, behind, owner_id, pid, machine, next_attempt_at, created_at, error
    FROM facts;

CREATE VIEW journal_stuck AS 
    SELECT id, domain, kind, key, state, attempt, age, trouble, reason,
        CASE trouble
            WHEN 'uncertain' THEN 'find out what happened, then journal resolve'
            WHEN 'owner gone' THEN 'journal recover'
            WHEN 'slow' THEN 'if that process has died, journal recover'
            WHEN 'blocked' THEN 'resolve intent ' || behind
            WHEN 'overdue' THEN 'start a worker that has its handler, or journal recover --app'
            WHEN 'failing' THEN 'fix the cause, then wait or journal retry'
        END AS remedy,
        age_s
    FROM journal_open WHERE trouble IS NOT NULL;

CREATE VIEW journal_timeline AS 
    SELECT id AS intent_id, domain, kind, created_at AS at, 'recorded' AS event,
        CAST(NULL AS integer) AS attempt, CAST(NULL AS bigint) AS owner_id,
        CAST(NULL AS text) AS detail, CAST(-1 AS bigint) AS seq
    FROM journal_intents
    UNION ALL
    SELECT i.id, i.domain, i.kind, h.at, h.event, h.attempt, h.owner_id, h.detail, h.id
    FROM journal_history h JOIN journal_intents i ON i.id = h.intent_id
    UNION ALL
    SELECT id, domain, kind, started_at, 'started', attempt, owner_id, NULL, 4611686018427387904
    FROM journal_intents WHERE started_at IS NOT NULL AND (state = 'running' OR state = 'done')
    UNION ALL
    SELECT i.id, i.domain, i.kind, s.finished_at, 'step finished', NULL, NULL, s.name,
        CASE WHEN s.finished_at >= i.started_at AND (i.state = 'running' OR i.state = 'done')
            THEN 4611686018427387905 ELSE 0 END
    FROM journal_steps s JOIN journal_intents i ON i.id = s.intent_id
    UNION ALL
    SELECT id, domain, kind, settled_at, 'done', attempt, owner_id, NULL, 4611686018427387906
    FROM journal_intents WHERE state = 'done';

CREATE VIEW journal_task_tree AS 
    WITH RECURSIVE nodes (domain, id, depth, path) AS (
        SELECT t.domain, t.id, 0, t.id FROM journal_tasks t
        WHERE t.status <> 'deleted' AND (t.status = 'quarantined' OR NOT EXISTS (
            SELECT 1 FROM journal_tasks p
            WHERE p.domain = t.domain AND p.id = t.parent_id AND p.status <> 'deleted'
        ))
        UNION ALL
        SELECT t.domain, t.id, n.depth + 1, n.path || ' / ' || t.id
        FROM nodes n JOIN journal_tasks t ON t.domain = n.domain AND t.parent_id = n.id
        WHERE t.status <> 'deleted' AND t.status <> 'quarantined'
    )
    SELECT t.domain, t.id, repeat(' ', 2 * n.depth) || t.id AS tree, t.status, CASE WHEN CAST(trunc(extract(epoch FROM statement_timestamp() - t.updated_at)) AS bigint) < 120 THEN CAST(trunc(extract(epoch FROM statement_timestamp() - t.updated_at)) AS bigint) || ' s' WHEN CAST(trunc(extract(epoch FROM statement_timestamp() - t.updated_at)) AS bigint) < 7200 THEN (CAST(trunc(extract(epoch FROM statement_timestamp() - t.updated_at)) AS bigint) / 60) || ' min' WHEN CAST(trunc(extract(epoch FROM statement_timestamp() - t.updated_at)) AS bigint) < 172800 THEN (CAST(trunc(extract(epoch FROM statement_timestamp() - t.updated_at)) AS bigint) / 3600) || ' h' ELSE (CAST(trunc(extract(epoch FROM statement_timestamp() - t.updated_at)) AS bigint) / 86400) || ' days' END AS age,
        CASE
            WHEN t.status = 'delegated' THEN 'waits for '
                || replace(substr(t.awaiting, 2, length(t.awaiting) - 2), '"', '')
            WHEN t.status = 'completed' THEN coalesce('failed: ' || t.error, 'finished')
            WHEN t.status <> 'active' THEN coalesce(t.reason, t.status)
            WHEN t.handoff IS NOT NULL THEN 'being handed to a host'
            WHEN t.process IS NOT NULL THEN 'run by the process ' || t.process
            WHEN t.external OR t.owner_id IS NULL THEN 'run from outside'
            WHEN o.id IS NULL OR o.ended_at IS NOT NULL THEN 'its owner is gone'
            ELSE 'run by pid ' || o.pid || ' on ' || o.machine
        END AS reason,
        t.action_id AS pending_action, t.parent_id, t.root_id, n.depth, CAST(trunc(extract(epoch FROM statement_timestamp() - t.updated_at)) AS bigint) AS age_s,
        n.path COLLATE "C" AS path
    FROM nodes n JOIN journal_tasks t ON t.domain = n.domain AND t.id = n.id
    LEFT JOIN journal_owners o ON o.id = t.owner_id;

-- 0006: Who may use the journal: the oldest code, and none once it has moved.

CREATE TABLE journal_standing (
    format TEXT NOT NULL, 
    oldest_code TEXT NOT NULL, 
    copy_state TEXT, 
    copy_peer TEXT, 
    copy_token TEXT, 
    PRIMARY KEY (format)
);

INSERT INTO journal_standing (format, oldest_code) VALUES ('0006', '0006');

UPDATE journal_standing SET format = '0006', oldest_code = '0006';

-- 0007: Faithful replay, waits, maps, streams and LangGraph's checkpoints.

ALTER TABLE journal_intents ADD COLUMN nonce BIGINT;

ALTER TABLE journal_intents ADD COLUMN has_probe BOOLEAN;

ALTER TABLE journal_intents ADD COLUMN linked BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_intents ADD COLUMN woken BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_intents ADD COLUMN abandoned BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_intents ADD COLUMN interrupt BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_intents ADD COLUMN timeout_at TIMESTAMP WITH TIME ZONE;

ALTER TABLE journal_intents ADD COLUMN waiting_on TEXT;

ALTER TABLE journal_intents ADD COLUMN attended BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_intents ADD COLUMN needs_format TEXT;

ALTER TABLE journal_owners ADD COLUMN evicted_at TIMESTAMP WITH TIME ZONE;

CREATE INDEX journal_intents_parent ON journal_intents (parent_id) WHERE parent_id IS NOT NULL;

UPDATE journal_intents SET linked = true WHERE settled_at IS NULL AND id IN (SELECT parent_id FROM journal_intents WHERE settled_at IS NULL AND awaited);

UPDATE journal_intents SET linked = true WHERE waiting_for IS NOT NULL;

ALTER TABLE journal_steps ADD COLUMN sort TEXT DEFAULT 'step' NOT NULL;

ALTER TABLE journal_steps ADD COLUMN state TEXT DEFAULT 'done' NOT NULL;

ALTER TABLE journal_steps ADD COLUMN error TEXT;

ALTER TABLE journal_steps ADD COLUMN started_at TIMESTAMP WITH TIME ZONE;

ALTER TABLE journal_steps ADD COLUMN seq BIGINT DEFAULT 0 NOT NULL;

ALTER TABLE journal_steps ADD COLUMN fence BIGINT DEFAULT 0 NOT NULL;

ALTER TABLE journal_steps ADD COLUMN tries BIGINT DEFAULT 0 NOT NULL;

ALTER TABLE journal_steps ADD COLUMN after_child BIGINT DEFAULT 0 NOT NULL;

ALTER TABLE journal_steps ADD COLUMN follows TEXT;

CREATE TABLE journal_waits (
    intent_id BIGINT NOT NULL, 
    topic TEXT NOT NULL, 
    domain TEXT NOT NULL, 
    roused BOOLEAN DEFAULT false NOT NULL, 
    PRIMARY KEY (intent_id, topic)
);

CREATE INDEX journal_waits_topic ON journal_waits (domain, topic, roused, intent_id);

INSERT INTO journal_waits (intent_id, topic, domain) SELECT id, 'message:' || waiting_for, domain FROM journal_intents WHERE waiting_for IS NOT NULL AND state = 'pending';

CREATE TABLE journal_map_members (
    intent_id BIGINT NOT NULL, 
    parent_id BIGINT NOT NULL, 
    map TEXT NOT NULL, 
    held BOOLEAN DEFAULT false NOT NULL, 
    PRIMARY KEY (intent_id)
);

CREATE INDEX journal_map_members_order ON journal_map_members (parent_id, map, held, intent_id);

CREATE TABLE journal_events (
    intent_id BIGINT NOT NULL, 
    cursor BIGINT NOT NULL, 
    scope TEXT NOT NULL, 
    in_order BOOLEAN DEFAULT false NOT NULL, 
    reset BOOLEAN DEFAULT false NOT NULL, 
    value TEXT NOT NULL, 
    PRIMARY KEY (intent_id, cursor)
);

CREATE TABLE journal_checkpoints (
    domain TEXT NOT NULL, 
    thread_id TEXT NOT NULL, 
    namespace TEXT NOT NULL, 
    checkpoint_id TEXT NOT NULL, 
    parent_id TEXT, 
    run_id TEXT, 
    metadata_type TEXT NOT NULL, 
    metadata BYTEA NOT NULL, 
    value_type TEXT NOT NULL, 
    value BYTEA NOT NULL, 
    PRIMARY KEY (domain, thread_id, namespace, checkpoint_id)
);

CREATE INDEX journal_checkpoints_run ON journal_checkpoints (domain, run_id) WHERE run_id IS NOT NULL;

CREATE TABLE journal_checkpoint_writes (
    domain TEXT NOT NULL, 
    thread_id TEXT NOT NULL, 
    namespace TEXT NOT NULL, 
    checkpoint_id TEXT NOT NULL, 
    task_id TEXT NOT NULL, 
    position INTEGER NOT NULL, 
    task_path TEXT NOT NULL, 
    channel TEXT NOT NULL, 
    value_type TEXT NOT NULL, 
    value BYTEA NOT NULL, 
    PRIMARY KEY (domain, thread_id, namespace, checkpoint_id, task_id, position)
);

UPDATE journal_standing SET format = '0007', oldest_code = '0007';

-- 0008: Priorities, groups, limits, pauses and schedules, with their views.

ALTER TABLE journal_intents ADD COLUMN priority BIGINT DEFAULT 0 NOT NULL;

ALTER TABLE journal_intents ADD COLUMN group_name TEXT DEFAULT '' NOT NULL;

ALTER TABLE journal_intents ADD COLUMN limit_name TEXT;

ALTER TABLE journal_intents ADD COLUMN awaited_limit TEXT DEFAULT '' NOT NULL;

ALTER TABLE journal_intents ADD COLUMN scheduled_for TIMESTAMP WITH TIME ZONE;

ALTER TABLE journal_intents ADD COLUMN debounce TEXT;

ALTER TABLE journal_intents ADD COLUMN debounce_until TIMESTAMP WITH TIME ZONE;

CREATE INDEX journal_intents_lanes ON journal_intents (domain, kind, version, priority, awaited_limit, group_name, next_attempt_at) WHERE state = 'pending';

CREATE INDEX journal_intents_deadlines ON journal_intents (domain, deadline_at) WHERE deadline_at IS NOT NULL AND state = 'pending';

CREATE INDEX journal_intents_debounced ON journal_intents (domain, kind, debounce) WHERE debounce IS NOT NULL AND settled_at IS NULL;

CREATE TABLE journal_limits (
    domain TEXT NOT NULL, 
    name TEXT NOT NULL, 
    concurrency INTEGER, 
    rate INTEGER, 
    per DOUBLE PRECISION NOT NULL, 
    per_group INTEGER, 
    deferred_until TIMESTAMP WITH TIME ZONE, 
    deferred_why TEXT, 
    PRIMARY KEY (domain, name)
);

CREATE TABLE journal_limit_places (
    intent_id BIGINT NOT NULL, 
    path TEXT NOT NULL, 
    domain TEXT NOT NULL, 
    name TEXT NOT NULL, 
    group_name TEXT NOT NULL, 
    start_id BIGINT, 
    PRIMARY KEY (intent_id, path)
);

CREATE INDEX journal_limit_places_name ON journal_limit_places (domain, name, group_name);

CREATE TABLE journal_limit_starts (
    id BIGSERIAL NOT NULL, 
    domain TEXT NOT NULL, 
    name TEXT NOT NULL, 
    at TIMESTAMP WITH TIME ZONE NOT NULL, 
    PRIMARY KEY (id)
);

CREATE INDEX journal_limit_starts_name ON journal_limit_starts (domain, name, at);

CREATE TABLE journal_pauses (
    domain TEXT NOT NULL, 
    kind TEXT NOT NULL, 
    since TIMESTAMP WITH TIME ZONE NOT NULL, 
    why TEXT NOT NULL, 
    PRIMARY KEY (domain, kind)
);

CREATE TABLE journal_schedules (
    domain TEXT NOT NULL, 
    name TEXT NOT NULL, 
    kind TEXT NOT NULL, 
    version INTEGER NOT NULL, 
    payload TEXT NOT NULL, 
    cron TEXT, 
    every_s DOUBLE PRECISION, 
    zone TEXT NOT NULL, 
    overlap TEXT NOT NULL, 
    catch_up_s DOUBLE PRECISION, 
    words TEXT NOT NULL, 
    next_tick TIMESTAMP WITH TIME ZONE, 
    last_tick TIMESTAMP WITH TIME ZONE, 
    last_run_id BIGINT, 
    skipped BIGINT DEFAULT 0 NOT NULL, 
    timer_id BIGINT, 
    spent_timer_id BIGINT, 
    PRIMARY KEY (domain, name)
);

CREATE VIEW journal_scheduled AS 
    SELECT s.domain, s.name, s.kind, s.words AS runs, s.next_tick,
        i.scheduled_for AS last_run_for, i.id AS last_run_id, i.state AS last_run_state,
        s.skipped, p.kind IS NOT NULL AS paused, s.overlap, s.catch_up_s, s.cron, s.every_s, s.zone
    FROM journal_schedules s
    LEFT JOIN journal_intents i ON i.id = s.last_run_id
    LEFT JOIN journal_pauses p ON p.domain = s.domain AND p.kind = s.kind;

CREATE VIEW journal_limited AS 
    WITH uses (domain, name, in_use, waiting) AS (
        SELECT domain, name, 0, 0 FROM journal_limits
        UNION ALL
        SELECT p.domain, p.name, 1, 0 FROM journal_limit_places p
        WHERE (SELECT state FROM journal_intents WHERE id = p.intent_id) = 'running'
        UNION ALL
        SELECT domain, limit_name, 0, CASE WHEN next_attempt_at <= statement_timestamp() THEN 1 ELSE 0 END
        FROM journal_intents WHERE settled_at IS NULL AND limit_name IS NOT NULL
        UNION ALL
        SELECT domain, awaited_limit, 0, CASE WHEN next_attempt_at <= statement_timestamp() THEN 1 ELSE 0 END
        FROM journal_intents
        WHERE settled_at IS NULL AND awaited_limit NOT IN ('', coalesce(limit_name, ''))
    ), named AS (
        SELECT domain, name, sum(in_use) AS in_use, sum(waiting) AS waiting
        FROM uses GROUP BY domain, name
    )
    SELECT n.domain, n.name, l.name IS NOT NULL AS defined, n.in_use, l.concurrency, l.per_group,
        (
            SELECT count(*) FROM journal_limit_starts s
            WHERE s.domain = n.domain AND s.name = n.name AND s.at > statement_timestamp() - l.per * interval '1 second'
        ) AS recent_starts,
        l.rate, l.per, n.waiting,
        CASE WHEN l.deferred_until > statement_timestamp() THEN l.deferred_until END AS deferred_until,
        CASE WHEN l.deferred_until > statement_timestamp() THEN l.deferred_why END AS deferred_why
    FROM named n LEFT JOIN journal_limits l ON l.domain = n.domain AND l.name = n.name;

CREATE VIEW journal_paused AS 
    SELECT p.domain, p.kind, p.since, p.why,
        (
            SELECT count(*) FROM journal_intents i
            WHERE i.domain = p.domain AND i.kind = p.kind AND i.state = 'pending'
        ) AS waiting,
        (
            SELECT count(*) FROM journal_intents i WHERE i.settled_at IS NULL
                AND i.domain = p.domain AND i.state = 'running' AND i.kind = p.kind
        ) AS running
    FROM journal_pauses p;

UPDATE journal_standing SET format = '0008', oldest_code = '0008';

-- 0009: Tracebacks, searches and the views for incidents.

CREATE TABLE journal_failures (
    intent_id BIGINT NOT NULL, 
    number BIGINT NOT NULL, 
    at TIMESTAMP WITH TIME ZONE NOT NULL, 
    attempt INTEGER NOT NULL, 
    error_group TEXT NOT NULL, 
    error_type TEXT NOT NULL, 
    site TEXT NOT NULL, 
    message TEXT NOT NULL, 
    traceback TEXT NOT NULL, 
    PRIMARY KEY (intent_id, number)
);

CREATE INDEX journal_failures_group ON journal_failures (error_group, intent_id);

CREATE TABLE journal_redactions (
    domain TEXT NOT NULL, 
    kind TEXT NOT NULL, 
    field TEXT NOT NULL, 
    PRIMARY KEY (domain, kind, field)
);

CREATE TABLE journal_workers (
    id BIGSERIAL NOT NULL, 
    domain TEXT NOT NULL, 
    owner_id BIGINT NOT NULL, 
    concurrency BIGINT NOT NULL, 
    started_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    stopped_at TIMESTAMP WITH TIME ZONE, 
    PRIMARY KEY (id)
);

CREATE TABLE journal_handlers (
    worker_id BIGINT NOT NULL, 
    kind TEXT NOT NULL, 
    version INTEGER NOT NULL, 
    upgrades BOOLEAN DEFAULT false NOT NULL, 
    limit_name TEXT, 
    PRIMARY KEY (worker_id, kind)
);

CREATE INDEX journal_intents_setbacks ON journal_intents (domain, state, settled_at) WHERE settled_at IS NOT NULL AND state <> 'done';

CREATE INDEX journal_intents_kind ON journal_intents (domain, kind, state, id) WHERE settled_at IS NOT NULL;

DROP INDEX journal_intents_key;

CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, key text_pattern_ops) WHERE key IS NOT NULL;

CREATE TABLE journal_kind_blocks (
    domain TEXT NOT NULL, 
    kind TEXT NOT NULL, 
    block BIGINT NOT NULL, 
    PRIMARY KEY (domain, kind, block)
);

CREATE TABLE journal_subjects (
    domain TEXT NOT NULL, 
    subject TEXT NOT NULL, 
    intent_id BIGINT NOT NULL, 
    PRIMARY KEY (domain, subject, intent_id)
);

INSERT INTO journal_subjects SELECT DISTINCT i.domain, substr(s.value, 1, 200), i.id FROM journal_intents i CROSS JOIN json_array_elements_text(CAST(i.subjects AS json)) s WHERE i.subjects IS NOT NULL AND left(i.subjects, 2) = '["' AND right(i.subjects, 2) = '"]';

DROP VIEW IF EXISTS journal_stuck;

DROP VIEW IF EXISTS journal_open;

DROP VIEW IF EXISTS journal_timeline;

CREATE VIEW journal_open AS 
    WITH 
    seen AS (
        SELECT w.id, w.domain, coalesce(w.stopped_at, o.ended_at,
            CASE WHEN o.lease_until <= statement_timestamp() THEN o.lease_until END) AS left_at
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
    ), 
    taken AS (
        SELECT p.domain, p.name, p.group_name, count(*) AS places FROM journal_limit_places p
        WHERE (SELECT state FROM journal_intents WHERE id = p.intent_id) = 'running'
        GROUP BY p.domain, p.name, p.group_name
    ),
    used AS (
        SELECT l.*,
            (
                SELECT sum(places) FROM taken t WHERE t.domain = l.domain AND t.name = l.name
            ) AS places,
            (
                SELECT count(*) FROM journal_limit_starts s
                WHERE s.domain = l.domain AND s.name = l.name AND extract(epoch FROM statement_timestamp() - s.at) < l.per
            ) AS starts
        FROM journal_limits l
    ),
    pressure AS (
        SELECT domain, name, '' AS group_name, CASE
            WHEN NOT deferred_until <= statement_timestamp()
                THEN 'deferred for ' || CASE WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 120 THEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) || ' s' WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 7200 THEN ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 60) || ' min' WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 172800 THEN ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 3600) || ' h' ELSE ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 86400) || ' days' END
                    || coalesce(' (' || deferred_why || ')', '')
            WHEN places >= concurrency THEN places || ' of ' || concurrency || ' in use'
            WHEN starts >= rate THEN starts || ' of ' || rate || ' starts in '
                || replace(per || ' s', '.0 s', ' s')
        END AS why FROM used
        UNION
        SELECT t.domain, t.name, t.group_name,
            t.places || ' of ' || l.per_group || ' in use by group ''' || t.group_name || ''''
        FROM taken t JOIN journal_limits l ON l.domain = t.domain AND l.name = t.name
        WHERE t.group_name <> '' AND t.places >= l.per_group
    ), 
    facts AS (
        SELECT i.id, i.domain, i.kind, i.key, i.state, i.attempt, i.max_attempts, i.undo_attempt,
            i.next_attempt_at, i.created_at, i.waiting_for, i.ending, i.error, i.version,
            i.waiting_on, i.abandoned,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.created_at)) AS bigint) AS age_s,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.started_at)) AS bigint) AS running_s,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.next_attempt_at)) AS bigint) AS late_s,
            NOT (i.next_attempt_at <= statement_timestamp() OR i.woken) AS early,
            i.kind = 'messages.deliver' AS is_message,
            CASE WHEN i.state <> 'running' THEN NULL
                WHEN i.timeout_at <= statement_timestamp() THEN 'timed out'
                WHEN i.ending IS NULL AND i.deadline_at <= statement_timestamp() THEN 'past deadline'
                WHEN i.cancel_requested AND EXISTS (
                    SELECT 1 FROM journal_history h
                    WHERE h.intent_id = i.id AND h.event = 'cancel requested'
                        AND h.at >= i.started_at AND CAST(trunc(extract(epoch FROM statement_timestamp() - h.at)) AS bigint) >= 60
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
                ), CASE WHEN i.next_attempt_at <= statement_timestamp() AND ahead.id IS NULL THEN '' END)
            END AS unhandled,
            CASE WHEN i.state = 'pending' AND i.error IS NOT NULL THEN EXISTS (
                SELECT 1 FROM journal_history h
                WHERE h.intent_id = i.id AND h.event = 'unreadable' AND h.detail = i.error
                    AND NOT EXISTS (
                        SELECT 1 FROM journal_steps WHERE intent_id = i.id AND finished_at > h.at
                    )
            ) END AS unreadable,
            'paused' || coalesce(': ' || nullif(pause.why, ''), '') AS pause_words,
            pause.kind IS NOT NULL AS paused,
            coalesce(CASE WHEN own.name IS NULL THEN CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END END,
                CASE WHEN step.name IS NULL THEN nullif(i.awaited_limit, '') END) AS undefined,
            CASE WHEN coalesce(own.why, own_share.why) IS NOT NULL THEN own.name
                ELSE coalesce(step.name, own.name) END AS limit_name,
            coalesce(own.why, own_share.why, step.why, step_share.why) AS no_room,
            served.workers > 0 AS is_served,
            o.id AS owner_id, o.pid, o.machine,
            o.id IS NULL OR o.ended_at IS NOT NULL OR CAST(trunc(extract(epoch FROM statement_timestamp() - o.lease_until)) AS bigint) > 0 AS gone,
            ahead.id AS behind, ahead.state AS ahead_state
        FROM journal_intents i 
        LEFT JOIN journal_owners o ON o.id = i.owner_id AND i.state = 'running'
        LEFT JOIN served ON served.domain = i.domain AND served.kind = i.kind
        LEFT JOIN journal_pauses pause ON pause.domain = i.domain AND pause.kind = CASE
            WHEN i.kind <> 'schedules.timer' THEN i.kind
            ELSE (SELECT s.kind FROM journal_schedules s WHERE s.timer_id = i.id) END
        
        LEFT JOIN pressure own ON own.domain = i.domain AND own.name = CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END
            AND own.group_name = ''
        LEFT JOIN pressure own_share ON own_share.domain = i.domain
            AND own_share.name = CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END
            AND own_share.group_name = nullif(i.group_name, '') 
        LEFT JOIN pressure step ON step.domain = i.domain AND step.name = nullif(i.awaited_limit, '')
            AND step.group_name = ''
        LEFT JOIN pressure step_share ON step_share.domain = i.domain
            AND step_share.name = nullif(i.awaited_limit, '')
            AND step_share.group_name = nullif(i.group_name, '')
        LEFT JOIN LATERAL (
            SELECT id, state FROM journal_intents WHERE i.subjects IS NOT NULL AND id = (
            SELECT min((
                SELECT other.intent_id FROM journal_lines other
                WHERE other.domain = mine.domain AND other.subject = mine.subject
                    AND other.place < mine.place
                    AND substr(mine.place, 1, length(other.place)) <> other.place
                ORDER BY other.place LIMIT 1
            )) FROM journal_lines mine WHERE mine.intent_id = i.id
        )
            OFFSET 0
        ) ahead ON true
        WHERE i.settled_at IS NULL
    )
    SELECT id, domain, kind, key, state, attempt, max_attempts, CASE WHEN age_s < 120 THEN age_s || ' s' WHEN age_s < 7200 THEN (age_s / 60) || ' min' WHEN age_s < 172800 THEN (age_s / 3600) || ' h' ELSE (age_s / 86400) || ' days' END AS age,
        CASE
            WHEN state = 'uncertain' THEN 'needs proof or a person: ' || error
            WHEN state = 'running' AND gone THEN 'its owner is gone'
            WHEN state = 'running' THEN 'started ' || CASE WHEN running_s < 120 THEN running_s || ' s' WHEN running_s < 7200 THEN (running_s / 60) || ' min' WHEN running_s < 172800 THEN (running_s / 3600) || ' h' ELSE (running_s / 86400) || ' days' END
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
            WHEN NOT early AND unreadable THEN error
            WHEN NOT early AND paused THEN pause_words
            WHEN NOT early AND undefined IS NOT NULL
                THEN 'limit ''' || undefined || ''' is not defined'
            WHEN NOT early AND limit_name IS NOT NULL AND (no_room IS NOT NULL OR is_served)
                THEN 'waiting: limit ' || limit_name || ', ' || coalesce(no_room, 'for its turn')
            WHEN early AND abandoned
                THEN 'its parent stopped waiting for it; it rests until that asks again, or ends'
            WHEN early AND waiting_on IS NOT NULL THEN 'waiting for ' || waiting_on
            WHEN late_s < 0 AND waiting_for IS NOT NULL
                THEN 'waiting for a message to ' || waiting_for
            ELSE CASE WHEN ending IS NULL THEN '' ELSE 'its undo is ' END
                || CASE WHEN late_s < 0 THEN 'due in ' || CASE WHEN (-late_s) < 120 THEN (-late_s) || ' s' WHEN (-late_s) < 7200 THEN ((-late_s) / 60) || ' min' WHEN (-late_s) < 172800 THEN ((-late_s) / 3600) || ' h' ELSE ((-late_s) / 86400) || ' days' END
                    ELSE 'due for ' || CASE WHEN late_s < 120 THEN late_s || ' s' WHEN late_s < 7200 THEN (late_s / 60) || ' min' WHEN late_s < 172800 THEN (late_s / 3600) || ' h' ELSE (late_s / 86400) || ' days' END END
                || coalesce(', after ' || error, '')
        END AS reason,
        CASE
            WHEN state = 'uncertain' THEN 'uncertain'
            WHEN state = 'running' THEN CASE WHEN gone THEN 'owner gone'
                WHEN overrun IS NOT NULL THEN overrun WHEN running_s >= 300 THEN 'slow' END
            WHEN unhandled IS NOT NULL THEN 'unhandled'
            WHEN ahead_state = 'uncertain' THEN 'blocked'
            WHEN behind IS NOT NULL OR is_message THEN NULL
            WHEN NOT early AND unreadable THEN 'unreadable'
            WHEN NOT early AND paused THEN NULL
            WHEN NOT early AND undefined IS NOT NULL THEN 'undefined limit'
            WHEN NOT early AND limit_name IS NOT NULL AND (no_room IS NOT NULL OR is_served) THEN NULL
            WHEN late_s >= 300 OR late_s IS NULL THEN 'overdue'
            WHEN abandoned OR waiting_on IS NOT NULL THEN NULL
            WHEN error IS NOT NULL AND (attempt >= 5 OR undo_attempt >= 5) THEN 'failing'
        END AS trouble,
        age_s, behind, owner_id, pid, machine, next_attempt_at, created_at, error,
        version, waiting_on,
        CASE WHEN state = 'pending' AND NOT early AND behind IS NULL AND unhandled IS NULL THEN CASE WHEN paused THEN 'pause'
            WHEN undefined IS NOT NULL OR limit_name IS NOT NULL AND (no_room IS NOT NULL OR is_served)
                THEN 'limit ' || coalesce(undefined, limit_name) END
        END AS held_by
    FROM facts;

CREATE VIEW journal_stuck AS 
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
            WHEN 'undefined limit' THEN 'define it with journal.limit(), or correct its name'
            WHEN 'timed out' THEN 'stop pid ' || pid || ', as journal worker --processes would'
            ELSE 'journal cancel --interrupt if its handler is async; else stop pid ' || pid
        END AS remedy,
        age_s
    FROM journal_open WHERE trouble IS NOT NULL;

CREATE VIEW journal_timeline AS 
    SELECT id AS intent_id, domain, kind, created_at AS at, 'recorded' AS event,
        CAST(NULL AS integer) AS attempt, CAST(NULL AS bigint) AS owner_id,
        CAST(NULL AS text) AS detail, CAST(-2305843009213693952 AS bigint) AS seq
    FROM journal_intents
    UNION ALL
    SELECT i.id, i.domain, i.kind, h.at, h.event, h.attempt, h.owner_id, h.detail, h.id
    FROM journal_history h JOIN journal_intents i ON i.id = h.intent_id
    UNION ALL
    SELECT id, domain, kind, started_at, 'started', attempt, owner_id, NULL, 4611686018427387904
    FROM journal_intents WHERE started_at IS NOT NULL AND (state = 'running' OR state = 'done')
    UNION ALL
    SELECT i.id, i.domain, i.kind, s.finished_at,
        CASE WHEN s.state = 'started' THEN 'step started' WHEN s.sort = 'map' THEN 'map started'
            WHEN s.state = 'done' THEN 'step finished' ELSE 'step failed' END,
        NULL, NULL, s.name,
        CASE WHEN s.finished_at >= i.started_at AND (i.state = 'running' OR i.state = 'done')
            THEN 4611686018427387905 ELSE -1152921504606846976 END + s.seq
    FROM journal_steps s JOIN journal_intents i ON i.id = s.intent_id
    WHERE s.sort <> 'alarm' AND s.sort <> 'child'
    UNION ALL
    SELECT id, domain, kind, settled_at, 'done', attempt, owner_id, NULL, 5764607523034234880
    FROM journal_intents WHERE state = 'done';

CREATE VIEW journal_errors AS 
    WITH troubled AS (
        SELECT id, domain, kind, state, coalesce(settled_at, created_at) AS at
        FROM journal_intents WHERE settled_at IS NOT NULL AND state <> 'done' AND state = 'failed'
        UNION ALL
        SELECT id, domain, kind, state, coalesce(started_at, created_at)
        FROM journal_intents
        WHERE settled_at IS NULL AND error IS NOT NULL AND waiting_on IS NULL
    ),
    groups AS (
        SELECT t.domain, coalesce(f.error_group, 'other:' || t.kind) AS error_group, t.kind,
            f.error_type, f.site, count(*) AS intents,
            sum(CASE WHEN t.state = 'failed' THEN 1 ELSE 0 END) AS failed,
            sum(CASE WHEN t.state = 'uncertain' THEN 1 ELSE 0 END) AS uncertain,
            min(coalesce(f.at, t.at)) AS first_at, max(coalesce(f.at, t.at)) AS last_at,
            max(t.id) AS example_id
        FROM troubled t LEFT JOIN journal_failures f ON f.intent_id = t.id
            AND f.number = (SELECT max(number) FROM journal_failures WHERE intent_id = t.id)
        GROUP BY t.domain, f.error_group, t.kind, f.error_type, f.site
    )
    SELECT domain, error_group, kind, error_type, site, intents, failed, uncertain,
        intents - failed - uncertain AS retrying, first_at, last_at, example_id,
        (SELECT error FROM journal_intents WHERE id = example_id) AS error
    FROM groups;

UPDATE journal_standing SET format = '0009', oldest_code = '0009';

-- 0010: The order of durable calls, waits with no due time, and undo on cancellation.

ALTER TABLE journal_steps ADD COLUMN body TEXT;

ALTER TABLE journal_steps ADD COLUMN began BIGINT;

ALTER TABLE journal_steps ADD COLUMN ended BIGINT DEFAULT 0 NOT NULL;

ALTER TABLE journal_steps ADD COLUMN began_s DOUBLE PRECISION DEFAULT 0 NOT NULL;

ALTER TABLE journal_steps ADD COLUMN ended_s DOUBLE PRECISION DEFAULT 0 NOT NULL;

ALTER TABLE journal_steps ADD COLUMN prompt BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_steps ADD COLUMN spawned BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_steps ADD COLUMN interrupted BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_steps ADD COLUMN function TEXT;

ALTER TABLE journal_steps ADD COLUMN once BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_steps ADD COLUMN about TEXT;

ALTER TABLE journal_steps ADD COLUMN given TEXT;

ALTER TABLE journal_steps ADD COLUMN message_id BIGINT;

CREATE TABLE journal_seen (
    intent_id BIGINT NOT NULL, 
    seen_id BIGINT NOT NULL, 
    PRIMARY KEY (intent_id, seen_id)
);

CREATE INDEX journal_seen_by ON journal_seen (seen_id);

INSERT INTO journal_seen (intent_id, seen_id)
        SELECT DISTINCT watcher.id, other.id FROM (
            SELECT intent_id, substr(topic, 8) AS other_id
            FROM journal_waits WHERE substr(topic, 1, 7) = 'intent:'
            UNION ALL
            SELECT intent_id, substr(rtrim(rtrim(name, '0123456789'), '#'), length(rtrim(rtrim(rtrim(name, '0123456789'), '#'), '0123456789')) + 1)
            FROM journal_steps WHERE sort = 'result'
            UNION ALL
            SELECT intent_id, result FROM journal_steps WHERE sort = 'child' AND state = 'done'
        ) named
        JOIN journal_intents watcher ON watcher.id = named.intent_id
        JOIN journal_intents other ON other.id = CASE
            WHEN length(other_id) BETWEEN 1 AND 18 AND rtrim(other_id, '0123456789') = ''
            THEN CAST(other_id AS bigint) END
        WHERE watcher.state <> 'done' AND coalesce(other.parent_id, 0) <> watcher.id;

ALTER TABLE journal_limits ADD COLUMN starts_kept BIGINT DEFAULT 0 NOT NULL;

UPDATE journal_limits SET starts_kept = (
            SELECT count(*) FROM journal_limit_starts s
            WHERE s.domain = journal_limits.domain AND s.name = journal_limits.name
        );

ALTER TABLE journal_intents ADD COLUMN has_undo BOOLEAN;

ALTER TABLE journal_intents ADD COLUMN skip_undo BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_intents ADD COLUMN default_retry BOOLEAN DEFAULT false NOT NULL;

ALTER TABLE journal_intents DROP CONSTRAINT journal_pending_has_due_time, ADD CONSTRAINT journal_pending_has_due_time CHECK (state <> 'pending' OR next_attempt_at IS NOT NULL OR waiting_on IS NOT NULL), DROP CONSTRAINT journal_ending_is_known, ADD CONSTRAINT journal_ending_is_known CHECK (ending = 'rejected' OR ending = 'failed' OR ending = 'cancelled');

DROP INDEX IF EXISTS journal_intents_lanes;

CREATE INDEX journal_intents_partitions ON journal_intents (domain, kind, version, priority, awaited_limit, group_name, next_attempt_at) WHERE state = 'pending' AND next_attempt_at IS NOT NULL;

UPDATE journal_intents SET next_attempt_at = NULL,
            waiting_on = coalesce(waiting_on, CASE WHEN abandoned THEN 'its caller to ask again'
                ELSE 'a message to ' || waiting_for END)
        WHERE settled_at IS NULL AND state = 'pending' AND next_attempt_at > created_at + interval '99 years'
            AND kind <> 'schedules.timer'
            AND (abandoned OR waiting_for IS NOT NULL OR substr(waiting_on, 1, 11) <> 'the end of ');

CREATE OR REPLACE VIEW journal_open AS 
    WITH 
    seen AS (
        SELECT w.id, w.domain, coalesce(w.stopped_at, o.ended_at,
            CASE WHEN o.lease_until <= statement_timestamp() THEN o.lease_until END) AS left_at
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
    ), 
    taken AS (
        SELECT p.domain, p.name, p.group_name, count(*) AS permits FROM journal_limit_places p
        WHERE (SELECT state FROM journal_intents WHERE id = p.intent_id) = 'running'
        GROUP BY p.domain, p.name, p.group_name
    ),
    used AS (
        SELECT l.*,
            (
                SELECT sum(permits) FROM taken t WHERE t.domain = l.domain AND t.name = l.name
            ) AS permits,
            (
                SELECT count(*) FROM journal_limit_starts s
                WHERE s.domain = l.domain AND s.name = l.name AND extract(epoch FROM statement_timestamp() - s.at) < l.per
            ) AS starts
        FROM journal_limits l
    ),
    pressure AS (
        SELECT domain, name, '' AS group_name, CASE
            WHEN NOT deferred_until <= statement_timestamp()
                THEN 'deferred for ' || CASE WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 120 THEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) || ' s' WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 7200 THEN ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 60) || ' min' WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 172800 THEN ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 3600) || ' h' ELSE ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 86400) || ' days' END
                    || coalesce(' (' || deferred_why || ')', '')
            WHEN permits >= concurrency THEN permits || ' of ' || concurrency || ' in use'
            WHEN starts >= rate THEN starts || ' of ' || rate || ' starts in '
                || replace(per || ' s', '.0 s', ' s')
        END AS why FROM used
        UNION
        SELECT t.domain, t.name, t.group_name,
            t.permits || ' of ' || l.per_group || ' in use by group ''' || t.group_name || ''''
        FROM taken t JOIN journal_limits l ON l.domain = t.domain AND l.name = t.name
        WHERE t.group_name <> '' AND t.permits >= l.per_group
    ), 
    facts AS (
        SELECT i.id, i.domain, i.kind, i.key, i.state, i.attempt, i.max_attempts, i.undo_attempt,
            i.next_attempt_at, i.created_at, i.waiting_for, i.ending, i.error, i.version,
            i.waiting_on, i.abandoned,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.created_at)) AS bigint) AS age_s,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.started_at)) AS bigint) AS running_s,
            CAST(trunc(extract(epoch FROM statement_timestamp() - i.next_attempt_at)) AS bigint) AS late_s,
            NOT (coalesce(i.next_attempt_at <= statement_timestamp(), false) OR i.woken) AS early,
            i.kind = 'messages.deliver' AS is_message,
            CASE WHEN i.state <> 'running' THEN NULL
                WHEN i.timeout_at <= statement_timestamp() THEN 'timed out'
                WHEN i.ending IS NULL AND i.deadline_at <= statement_timestamp() THEN 'past deadline'
                WHEN i.cancel_requested AND EXISTS (
                    SELECT 1 FROM journal_history h
                    WHERE h.intent_id = i.id AND h.event = 'cancel requested'
                        AND h.at >= i.started_at AND CAST(trunc(extract(epoch FROM statement_timestamp() - h.at)) AS bigint) >= 60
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
                ), CASE WHEN i.next_attempt_at <= statement_timestamp() AND ahead.id IS NULL THEN '' END)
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
            coalesce(CASE WHEN own.name IS NULL THEN CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END END,
                CASE WHEN step.name IS NULL THEN nullif(i.awaited_limit, '') END) AS undefined,
            CASE WHEN coalesce(own.why, own_share.why) IS NOT NULL THEN own.name
                ELSE coalesce(step.name, own.name) END AS limit_name,
            coalesce(own.why, own_share.why, step.why, step_share.why) AS no_room,
            served.workers > 0 AS is_served,
            o.id AS owner_id, o.pid, o.machine,
            o.id IS NULL OR o.ended_at IS NOT NULL OR CAST(trunc(extract(epoch FROM statement_timestamp() - o.lease_until)) AS bigint) > 0 AS gone,
            ahead.id AS behind, ahead.state AS ahead_state
        FROM journal_intents i 
        LEFT JOIN journal_owners o ON o.id = i.owner_id AND i.state = 'running'
        LEFT JOIN served ON served.domain = i.domain AND served.kind = i.kind
        LEFT JOIN journal_pauses pause ON pause.domain = i.domain AND pause.kind = CASE
            WHEN i.kind <> 'schedules.timer' THEN i.kind
            ELSE (SELECT s.kind FROM journal_schedules s WHERE s.timer_id = i.id) END
        
        LEFT JOIN pressure own ON own.domain = i.domain AND own.name = CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END
            AND own.group_name = ''
        LEFT JOIN pressure own_share ON own_share.domain = i.domain
            AND own_share.name = CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END
            AND own_share.group_name = nullif(i.group_name, '') 
        LEFT JOIN pressure step ON step.domain = i.domain AND step.name = nullif(i.awaited_limit, '')
            AND step.group_name = ''
        LEFT JOIN pressure step_share ON step_share.domain = i.domain
            AND step_share.name = nullif(i.awaited_limit, '')
            AND step_share.group_name = nullif(i.group_name, '')
        LEFT JOIN LATERAL (
            SELECT id, state FROM journal_intents WHERE i.subjects IS NOT NULL AND id = (
            SELECT min((
                SELECT other.intent_id FROM journal_lines other
                WHERE other.domain = mine.domain AND other.subject = mine.subject
                    AND other.place < mine.place
                    AND substr(mine.place, 1, length(other.place)) <> other.place
                ORDER BY other.place LIMIT 1
            )) FROM journal_lines mine WHERE mine.intent_id = i.id
        )
            OFFSET 0
        ) ahead ON true
        WHERE i.settled_at IS NULL
    )
    SELECT id, domain, kind, key, state, attempt, max_attempts, CASE WHEN age_s < 120 THEN age_s || ' s' WHEN age_s < 7200 THEN (age_s / 60) || ' min' WHEN age_s < 172800 THEN (age_s / 3600) || ' h' ELSE (age_s / 86400) || ' days' END AS age,
        CASE
            WHEN state = 'uncertain' THEN 'needs proof or a person: ' || error
            WHEN state = 'running' AND gone THEN 'its owner is gone'
            WHEN state = 'running' THEN 'started ' || CASE WHEN running_s < 120 THEN running_s || ' s' WHEN running_s < 7200 THEN (running_s / 60) || ' min' WHEN running_s < 172800 THEN (running_s / 3600) || ' h' ELSE (running_s / 86400) || ' days' END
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
            WHEN NOT early AND limit_name IS NOT NULL AND (no_room IS NOT NULL OR is_served)
                THEN 'waiting: limit ' || limit_name || ', ' || coalesce(no_room, 'for its turn')
            WHEN early AND abandoned
                THEN 'its parent stopped waiting for it; it rests until that asks again, or ends'
            WHEN early AND waiting_on IS NOT NULL THEN 'waiting for ' || waiting_on
            WHEN late_s < 0 AND waiting_for IS NOT NULL
                THEN 'waiting for a message to ' || waiting_for
            WHEN ending = 'cancelled' THEN 'it was cancelled, and its undo is ' || CASE WHEN late_s < 0 THEN 'due in ' || CASE WHEN (-late_s) < 120 THEN (-late_s) || ' s' WHEN (-late_s) < 7200 THEN ((-late_s) / 60) || ' min' WHEN (-late_s) < 172800 THEN ((-late_s) / 3600) || ' h' ELSE ((-late_s) / 86400) || ' days' END
        ELSE 'due' || coalesce(' for ' || CASE WHEN late_s < 120 THEN late_s || ' s' WHEN late_s < 7200 THEN (late_s / 60) || ' min' WHEN late_s < 172800 THEN (late_s / 3600) || ' h' ELSE (late_s / 86400) || ' days' END, '') END
            WHEN ending IS NOT NULL
                THEN 'its undo is ' || CASE WHEN late_s < 0 THEN 'due in ' || CASE WHEN (-late_s) < 120 THEN (-late_s) || ' s' WHEN (-late_s) < 7200 THEN ((-late_s) / 60) || ' min' WHEN (-late_s) < 172800 THEN ((-late_s) / 3600) || ' h' ELSE ((-late_s) / 86400) || ' days' END
        ELSE 'due' || coalesce(' for ' || CASE WHEN late_s < 120 THEN late_s || ' s' WHEN late_s < 7200 THEN (late_s / 60) || ' min' WHEN late_s < 172800 THEN (late_s / 3600) || ' h' ELSE (late_s / 86400) || ' days' END, '') END || coalesce(', after ' || error, '')
            ELSE CASE WHEN late_s < 0 THEN 'due in ' || CASE WHEN (-late_s) < 120 THEN (-late_s) || ' s' WHEN (-late_s) < 7200 THEN ((-late_s) / 60) || ' min' WHEN (-late_s) < 172800 THEN ((-late_s) / 3600) || ' h' ELSE ((-late_s) / 86400) || ' days' END
        ELSE 'due' || coalesce(' for ' || CASE WHEN late_s < 120 THEN late_s || ' s' WHEN late_s < 7200 THEN (late_s / 60) || ' min' WHEN late_s < 172800 THEN (late_s / 3600) || ' h' ELSE (late_s / 86400) || ' days' END, '') END || coalesce(', after ' || error, '')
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
            WHEN NOT early AND limit_name IS NOT NULL AND (no_room IS NOT NULL OR is_served) THEN NULL
            WHEN next_attempt_at IS NULL THEN NULL
            WHEN late_s >= 300 OR late_s IS NULL THEN 'overdue'
            WHEN abandoned OR waiting_on IS NOT NULL THEN NULL
            WHEN error IS NOT NULL AND (attempt >= 5 OR undo_attempt >= 5) THEN 'failing'
        END AS trouble,
        age_s, behind, owner_id, pid, machine, next_attempt_at, created_at, error,
        version, waiting_on,
        CASE WHEN state = 'pending' AND NOT early AND behind IS NULL AND unhandled IS NULL THEN CASE WHEN paused THEN 'pause'
            WHEN undefined IS NOT NULL OR limit_name IS NOT NULL AND (no_room IS NOT NULL OR is_served)
                THEN 'limit ' || coalesce(undefined, limit_name) END
        END AS held_by
    FROM facts;

CREATE OR REPLACE VIEW journal_stuck AS 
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
    FROM journal_open WHERE trouble IS NOT NULL;

CREATE OR REPLACE VIEW journal_timeline AS 
    SELECT id AS intent_id, domain, kind, created_at AS at, 'recorded' AS event,
        CAST(NULL AS integer) AS attempt, CAST(NULL AS bigint) AS owner_id,
        CAST(NULL AS text) AS detail, CAST(-2305843009213693952 AS bigint) AS seq
    FROM journal_intents
    UNION ALL
    SELECT i.id, i.domain, i.kind, h.at, h.event, h.attempt, h.owner_id, h.detail, h.id
    FROM journal_history h JOIN journal_intents i ON i.id = h.intent_id
    UNION ALL
    SELECT id, domain, kind, started_at, 'started', attempt, owner_id, NULL, 4611686018427387904
    FROM journal_intents WHERE started_at IS NOT NULL AND (state = 'running' OR state = 'done')
    UNION ALL
    SELECT i.id, i.domain, i.kind, s.finished_at,
        CASE WHEN s.state = 'started' THEN 'step started' WHEN s.sort = 'map' THEN 'map started'
            WHEN s.state = 'done' THEN 'step finished' ELSE 'step failed' END,
        NULL, NULL, s.name,
        CASE WHEN s.finished_at >= i.started_at AND (i.state = 'running' OR i.state = 'done')
            THEN 4611686018427387905 ELSE -1152921504606846976 END
            + CASE WHEN s.seq > 0 THEN s.seq ELSE s.ended END
    FROM journal_steps s JOIN journal_intents i ON i.id = s.intent_id
    WHERE s.sort <> 'alarm' AND s.sort <> 'child' AND s.state <> 'begun'
    UNION ALL
    SELECT id, domain, kind, settled_at, 'done', attempt, owner_id, NULL, 5764607523034234880
    FROM journal_intents WHERE state = 'done';

CREATE OR REPLACE VIEW journal_paused AS 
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
    FROM journal_pauses p;

UPDATE journal_standing SET format = '0010', oldest_code = '0010';

TRUNCATE journal_intents, journal_steps, journal_lines, journal_history, journal_owners, journal_receipts, journal_file_changes, journal_messages, journal_senders, journal_processes, journal_tasks, journal_task_results, journal_task_actions, journal_task_handoffs, journal_task_directories, journal_standing, journal_waits, journal_map_members, journal_events, journal_checkpoints, journal_checkpoint_writes, journal_limits, journal_limit_places, journal_limit_starts, journal_pauses, journal_schedules, journal_failures, journal_redactions, journal_workers, journal_handlers, journal_kind_blocks, journal_subjects, journal_seen;
COPY journal_intents (id, domain, kind, key, state, attempt, max_attempts, backoff_s, next_attempt_at, deadline_at, parent_id, owner_id, fence, created_at, started_at, settled_at, version, at_most_once, awaited, in_doubt, cancel_requested, crashes, ending, undo_attempt, waiting_for, machine, trace, subjects, error, payload, result, nonce, has_probe, linked, woken, abandoned, interrupt, timeout_at, waiting_on, attended, needs_format, priority, group_name, limit_name, awaited_limit, scheduled_for, debounce, debounce_until, has_undo, skip_undo, default_retry) FROM stdin;
1	default	job	done	done	1	2	0	\N	\N	\N	1	1	2020-01-01 06:28:09.885+00	2020-01-01 06:28:09.885+00	2020-01-01 06:28:09.917+00	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"ok"	"ran"	5285456038778110554	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
2	default	job	rejected	rejected	1	2	0	\N	\N	\N	1	1	2020-01-01 06:28:09.922+00	2020-01-01 06:28:09.922+00	2020-01-01 06:28:09.937+00	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	no such customer	"reject"	\N	5276584685977894933	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
3	default	job	failed	failed	2	2	0	\N	\N	\N	1	2	2020-01-01 06:28:09.952+00	2020-01-01 06:28:09.99+00	2020-01-01 06:28:10.019+00	1	f	f	t	f	0	\N	0	\N	\N	\N	\N	gave up after 2 attempts; last error: OSError: the line is down	"fail"	\N	-5307685906623307878	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
4	default	job	cancelled	cancelled	0	2	0	\N	\N	\N	\N	0	2020-01-01 06:28:10.031+00	\N	2020-01-01 06:28:10.035+00	1	f	f	f	t	0	\N	0	\N	\N	\N	\N	cancelled on request	"ok"	\N	-2263967560234913565	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f
5	default	charge	uncertain	uncertain	1	5	0.3479692095654535	\N	\N	\N	1	1	2020-01-01 06:28:10.044+00	2020-01-01 06:28:10.044+00	\N	1	t	f	t	f	0	\N	0	\N	\N	\N	["account"]	it may have happened and must not be repeated (OSError: the line is down)	"fail"	\N	-2880201152547469162	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
6	default	job	blocked	pending	0	2	0	2020-01-01 06:28:10.088+00	\N	\N	\N	0	2020-01-01 06:28:10.088+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["account"]	\N	"ok"	\N	887702087489318659	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f
7	default	job	pending	pending	0	2	0	2020-01-01 06:28:10.099+00	\N	\N	\N	0	2020-01-01 06:28:10.099+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"ok"	\N	986547216039618124	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f
8	default	job	running	running	1	2	0	\N	\N	\N	1	1	2020-01-01 06:28:10.102+00	2020-01-01 06:28:10.102+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"die"	\N	2785014449690704756	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
9	default	messages.deliver	message	pending	0	5	0	2020-01-01 06:28:10.297+00	\N	\N	\N	0	2020-01-01 06:28:10.297+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:inbox"]	\N	{"to":"inbox","body":{"hello":"world"},"slot":"greeting"}	\N	-6429710801085542665	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f
10	default	tasks.create	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 06:28:10.318+00	2020-01-01 06:28:10.318+00	2020-01-01 06:28:10.354+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:root"]	\N	{"tasks":["root"]}	null	4563182910412444522	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
11	default	tasks.delegate	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 06:28:10.364+00	2020-01-01 06:28:10.364+00	2020-01-01 06:28:10.392+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:finished", "task:host:root"]	\N	{"tasks":["finished","root"]}	null	-6012549120096152432	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
12	default	messages.deliver	\N	done	0	\N	0	\N	\N	\N	\N	1	2020-01-01 06:28:10.397+00	\N	2020-01-01 06:28:10.397+00	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:tasks:root"]	\N	{"to":"tasks:root","body":{"child":"finished","outcome":"completed"}}	null	-743548085972623793	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f
13	default	tasks.complete	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 06:28:10.397+00	2020-01-01 06:28:10.397+00	2020-01-01 06:28:10.455+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:finished", "task:host:root"]	\N	{"tasks":["finished","root"],"messages":[{"task":"root","child":"finished","start":0}]}	null	-3222963351625883605	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
14	default	tasks.delegate	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 06:28:10.46+00	2020-01-01 06:28:10.46+00	2020-01-01 06:28:10.486+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:root", "task:host:working"]	\N	{"tasks":["working","root"]}	null	813161271050451526	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
15	default	tasks.create	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 06:28:10.489+00	2020-01-01 06:28:10.489+00	2020-01-01 06:28:10.504+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:deleted"]	\N	{"tasks":["deleted"]}	null	-4565256847879383994	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
16	default	tasks.delete	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 06:28:10.507+00	2020-01-01 06:28:10.507+00	2020-01-01 06:28:10.525+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:deleted"]	\N	{"tasks":["deleted"]}	null	-7489825046698318603	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
18	agency	export	\N	pending	0	5	0	2020-01-01 06:28:10.609+00	\N	\N	\N	0	2020-01-01 06:28:10.609+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"final"	\N	8170050057901322666	\N	f	f	f	f	\N	\N	f	\N	0	tenant	\N		\N	doc	\N	\N	f	f
17	agency	export	\N	cancelled	0	5	0	\N	\N	\N	\N	1	2020-01-01 06:28:10.596+00	\N	2020-01-01 06:28:10.609+00	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	replaced by intent 18	"draft"	\N	-6095801864411674887	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	doc	\N	\N	f	f
19	agency	export	\N	pending	0	5	0	2020-01-01 06:28:10.616+00	\N	\N	\N	0	2020-01-01 06:28:10.616+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"urgent"	\N	-2126862469548419	\N	f	f	f	f	\N	\N	f	\N	5		\N		\N	\N	\N	\N	f	f
21	agency	login	login	failed	1	1	0	\N	\N	\N	3	1	2020-01-01 06:28:10.631+00	2020-01-01 06:28:10.631+00	2020-01-01 06:28:10.68+00	1	f	f	t	f	0	\N	0	\N	\N	\N	\N	gave up after 1 attempt; last error: PermissionError: locked out	{"password":"hunter2"}	\N	4899541258238424941	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f
24	agency	read	\N	pending	0	5	0	\N	\N	20	\N	0	2020-01-01 06:28:10.847+00	\N	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"c"	\N	-5848243862502569956	\N	t	f	f	f	\N	its turn in map 'all'	f	\N	0		\N		\N	\N	\N	\N	f	f
20	agency	research	research	pending	0	5	0	\N	\N	\N	3	1	2020-01-01 06:28:10.619+00	2020-01-01 06:28:10.76+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["topic"]	\N	["a","b","c"]	\N	-5900208954873025417	f	t	f	f	f	\N	the 3 children of map 'all'	f	\N	0		\N		\N	\N	\N	f	f	f
23	agency	read	\N	pending	0	5	0	\N	\N	20	3	1	2020-01-01 06:28:10.847+00	2020-01-01 06:28:10.864+00	\N	1	f	t	f	f	0	\N	0	approval of b	\N	\N	\N	\N	"b"	\N	-5848243862502569956	f	t	f	f	f	\N	a message to 'approval of b'	f	\N	0		\N		\N	\N	\N	f	f	f
22	agency	read	\N	pending	0	5	0	\N	\N	20	3	1	2020-01-01 06:28:10.847+00	2020-01-01 06:28:10.864+00	\N	1	f	t	f	f	0	\N	0	approval of a	\N	\N	\N	\N	"a"	\N	-5848243862502569956	f	t	f	f	f	\N	a message to 'approval of a'	f	\N	0		\N		\N	\N	\N	f	f	f
25	agency	schedules.timer	\N	pending	0	\N	0	2020-01-01 06:28:12+00	\N	\N	\N	0	2020-01-01 06:28:11.244+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"pulse"	\N	-4357361428329935449	\N	f	f	f	f	\N	the next tick of the schedule 'pulse'	f	\N	2147483647		\N		\N	\N	\N	\N	f	f
\.
SELECT setval(pg_get_serial_sequence('journal_intents', 'id'), 25);
COPY journal_steps (intent_id, name, finished_at, result, sort, state, error, started_at, seq, fence, tries, after_child, follows, body, began, ended, began_s, ended_s, prompt, spawned, interrupted, function, once, about, given, message_id) FROM stdin;
1	prepare	2020-01-01 06:28:09.9+00	"ready"	step	done	\N	2020-01-01 06:28:09.892+00	1	1	0	0	\N		1	1048577	0.00010362400007579708	0.0039245259999916016	t	f	f	str	f	\N	\N	\N
2	prepare	2020-01-01 06:28:09.93+00	"ready"	step	done	\N	2020-01-01 06:28:09.925+00	1	1	0	0	\N		1	1048577	3.6454000110097695e-05	0.004637771000034263	t	f	f	str	f	\N	\N	\N
3	prepare	2020-01-01 06:28:09.961+00	"ready"	step	done	\N	2020-01-01 06:28:09.957+00	1	1	0	0	\N		1	1048577	4.8412000069220085e-05	0.0038273119998848415	t	f	f	str	f	\N	\N	\N
5	prepare	2020-01-01 06:28:10.071+00	"ready"	step	done	\N	2020-01-01 06:28:10.068+00	1	1	0	0	\N		1	1048577	3.677499989862554e-05	0.0023856200000409444	t	f	f	str	f	\N	\N	\N
8	prepare	2020-01-01 06:28:10.108+00	"ready"	step	done	\N	2020-01-01 06:28:10.105+00	1	1	0	0	\N		1	1048577	3.907900008925935e-05	0.0026079019999087905	t	f	f	str	f	\N	\N	\N
20	token	2020-01-01 06:28:10.8+00	"e99869ca8cd21fa275aace85e8209396"	step	done	\N	2020-01-01 06:28:10.79+00	1	1	0	0	\N		1	1048577	7.160699988162378e-05	0.007505805999699078	t	f	f	lambda: intent token	f	\N	\N	\N
20	plan > llm	2020-01-01 06:28:10.831+00	null	step	done	\N	2020-01-01 06:28:10.817+00	3	1	0	0	\N	plan	1	1048577	8.000999969226541e-05	0.004236927999954787	t	f	f	Intent.emit	f	\N	\N	\N
20	plan	2020-01-01 06:28:10.836+00	null	step	done	\N	2020-01-01 06:28:10.813+00	2	1	0	0	\N		1048578	2097154	0.02269341000010172	0.04489914099985981	t	f	f	Intent.step	f	\N	\N	\N
20	card	2020-01-01 06:28:10.84+00	{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"card","args":["card"]}	step	caught	ConnectionError: card	2020-01-01 06:28:10.838+00	4	1	0	0	\N		2097155	3145731	0.047224150999682024	0.04857181199986371	t	f	f	_agency.<locals>.decline	f	\N	\N	\N
20	invoice	2020-01-01 06:28:10.845+00	"invoice"	step	done	\N	2020-01-01 06:28:10.843+00	5	1	0	0	\N		3145732	4194308	0.05225133299973095	0.0538125879998006	t	f	f	_agency.<locals>.effect	f	\N	\N	\N
20	all	2020-01-01 06:28:10.847+00	[20,[22,23,24]]	map	done	\N	2020-01-01 06:28:10.839+00	6	0	0	0	\N		4194309	0	0.05598915599966858	0	t	f	f	operation read	f	\N	\N	\N
23	ask	2020-01-01 06:28:10.909+00	"read b"	step	done	\N	2020-01-01 06:28:10.907+00	1	1	0	0	\N		1	1048577	0.00014986400037741987	0.01909440400004314	t	f	f	_agency.<locals>.effect	f	\N	\N	\N
23	receive approval of b#1	2020-01-01 06:28:10.914+00	null	receive	begun	\N	\N	2	0	0	0	\N		1048578	0	0.02486086900034934	0	t	f	f	receive approval of b	f	\N	\N	\N
22	ask	2020-01-01 06:28:10.916+00	"read a"	step	done	\N	2020-01-01 06:28:10.913+00	1	1	0	0	\N		1	1048577	5.043600003773463e-05	0.031017872000120406	t	f	f	_agency.<locals>.effect	f	\N	\N	\N
22	receive approval of a#1	2020-01-01 06:28:10.921+00	null	receive	begun	\N	\N	2	0	0	0	\N		1048578	0	0.03611678100014615	0	t	f	f	receive approval of a	f	\N	\N	\N
\.
COPY journal_lines (intent_id, subject, domain, place, joins_at) FROM stdin;
5	account	default	000000000001	\N
6	account	default	000000000002	\N
9	messages:inbox	default	000000000001	\N
20	topic	agency	000000000001	\N
\.
COPY journal_history (id, intent_id, at, event, attempt, owner_id, started_at, detail) FROM stdin;
1	2	2020-01-01 06:28:09.937+00	rejected	1	1	2020-01-01 06:28:09.922+00	no such customer
2	3	2020-01-01 06:28:09.968+00	attempt failed	1	1	2020-01-01 06:28:09.952+00	OSError: the line is down
3	3	2020-01-01 06:28:10.019+00	attempt failed	2	1	2020-01-01 06:28:09.99+00	OSError: the line is down
4	3	2020-01-01 06:28:10.019+00	failed	2	1	2020-01-01 06:28:09.99+00	gave up after 2 attempts; last error: OSError: the line is down
5	4	2020-01-01 06:28:10.035+00	cancel requested	0	\N	\N	
6	4	2020-01-01 06:28:10.035+00	cancelled	0	\N	\N	cancelled on request
7	5	2020-01-01 06:28:10.077+00	attempt failed	1	1	2020-01-01 06:28:10.044+00	OSError: the line is down
8	5	2020-01-01 06:28:10.077+00	uncertain	1	1	2020-01-01 06:28:10.044+00	it may have happened and must not be repeated (OSError: the line is down)
9	17	2020-01-01 06:28:10.609+00	cancelled	0	\N	\N	replaced by intent 18
10	21	2020-01-01 06:28:10.68+00	attempt failed	1	3	2020-01-01 06:28:10.631+00	PermissionError: locked out
11	21	2020-01-01 06:28:10.68+00	failed	1	3	2020-01-01 06:28:10.631+00	gave up after 1 attempt; last error: PermissionError: locked out
\.
SELECT setval(pg_get_serial_sequence('journal_history', 'id'), 11);
COPY journal_owners (id, domain, token, machine, pid, boot, namespace, start_ticks, started_at, lease_until, ended_at, closed_at, evicted_at) FROM stdin;
1	default	owner1	host	100	boot	namespace	1	2020-01-01 06:28:09.872+00	2020-01-01 06:28:39.872+00	\N	\N	\N
2	default	owner2	host	100	boot	namespace	1	2020-01-01 06:28:10.284+00	2020-01-01 06:28:40.284+00	2020-01-01 06:28:10.534+00	\N	\N
3	agency	owner3	host	100	boot	namespace	1	2020-01-01 06:28:10.572+00	2020-01-01 06:28:40.76+00	2020-01-01 06:28:11.264+00	\N	\N
\.
SELECT setval(pg_get_serial_sequence('journal_owners', 'id'), 3);
COPY journal_receipts (connection, serial, at) FROM stdin;
\.
COPY journal_file_changes (intent_id, path, replaces, content) FROM stdin;
\.
COPY journal_messages (intent_id, domain, recipient, sender_id, slot, version, superseded_by, owner_id, ticket) FROM stdin;
9	default	inbox	\N	greeting	\N	\N	2	1
12	default	tasks:root	\N	\N	\N	\N	2	\N
\.
COPY journal_senders (id, domain, name, state, budget, sent, cleanup, created_at, retired_at) FROM stdin;
\.
COPY journal_processes (domain, name, pid, command, ready, survivor, owner_id, machine, started_at, terminated_at, unconfirmed, token, digest, boot, namespace, start_ticks, descendants) FROM stdin;
\.
COPY journal_tasks (domain, id, status, generation, turn, parent_id, root_id, owner_id, process, external, hosted, handoff, lost, reason, action_id, action_kind, action_replays, delegated_to, completed_by, origin, folded_id, created_at, updated_at, error, awaiting, child_ids, action_data, summary, result, data) FROM stdin;
default	finished	completed	1	0	root	root	2	\N	f	f	\N	f	\N	\N	\N	0	\N	\N	35d6cbd33ccf5eb2	finished	2020-01-01 06:28:10.364+00	2020-01-01 06:28:10.397+00	\N	[]	[]	\N	"all green"	"all green"	{}
default	working	active	1	0	root	root	2	\N	f	f	\N	f	\N	\N	\N	0	\N	\N	35d6cbd33ccf5eb2	working	2020-01-01 06:28:10.46+00	2020-01-01 06:28:10.46+00	\N	[]	[]	\N	\N	\N	{}
default	root	delegated	1	0	\N	\N	2	\N	f	f	\N	f	\N	\N	\N	0	working	finished	\N	root	2020-01-01 06:28:10.318+00	2020-01-01 06:28:10.46+00	\N	["working"]	["finished", "working"]	\N	"all green"	\N	{}
default	deleted	deleted	2	0	\N	\N	\N	\N	f	f	\N	f	\N	\N	\N	0	\N	\N	\N	deleted	2020-01-01 06:28:10.489+00	2020-01-01 06:28:10.507+00	\N	[]	[]	\N	\N	\N	{}
\.
COPY journal_task_results (id, domain, task_id, child_id, outcome, at, error, result) FROM stdin;
1	default	root	finished	completed	2020-01-01 06:28:10.397+00	\N	"all green"
\.
SELECT setval(pg_get_serial_sequence('journal_task_results', 'id'), 1);
COPY journal_task_actions (domain, task_id, action_id, outcome, at, why) FROM stdin;
\.
COPY journal_task_handoffs (intent_id, domain, task_id) FROM stdin;
\.
COPY journal_task_directories (domain, machine, directory) FROM stdin;
default	host	tasks
\.
COPY journal_standing (format, oldest_code, copy_state, copy_peer, copy_token) FROM stdin;
0010	0010	\N	\N	\N
\.
COPY journal_waits (intent_id, topic, domain, roused) FROM stdin;
20	map:20:5ef5ef0364b6939c4ca6	agency	f
23	message:approval of b	agency	f
22	message:approval of a	agency	f
\.
COPY journal_map_members (intent_id, parent_id, map, held) FROM stdin;
22	20	5ef5ef0364b6939c4ca6	f
23	20	5ef5ef0364b6939c4ca6	f
24	20	5ef5ef0364b6939c4ca6	t
\.
COPY journal_events (intent_id, cursor, scope, in_order, reset, value) FROM stdin;
20	1	plan > llm	f	f	"planned"
\.
COPY journal_checkpoints (domain, thread_id, namespace, checkpoint_id, parent_id, run_id, metadata_type, metadata, value_type, value) FROM stdin;
agency	chat		1f20675a-e98b-6647-bffe-eaeffdb6ffab	\N	\N	msgpack	\\x82a6736f75726365a5696e707574a473746570ff	msgpack	\\x88a17602a26964d92431663230363735612d653938622d363634372d626666652d656165666664623666666162a27473d920323032372d30312d30325430363a32383a31312e3230393134372b30303a3030ae6368616e6e656c5f76616c75657381a36c6f67c40200ffb06368616e6e656c5f76657273696f6e7380ad76657273696f6e735f7365656e80ad70656e64696e675f73656e647390b0757064617465645f6368616e6e656c73c0
\.
COPY journal_checkpoint_writes (domain, thread_id, namespace, checkpoint_id, task_id, "position", task_path, channel, value_type, value) FROM stdin;
agency	chat		1f20675a-e98b-6647-bffe-eaeffdb6ffab	greet	0		log	msgpack	\\xa568656c6c6f
\.
COPY journal_limits (domain, name, concurrency, rate, per, per_group, deferred_until, deferred_why, starts_kept) FROM stdin;
agency	llm	2	1000	3600	\N	\N	\N	2
\.
COPY journal_limit_places (intent_id, path, domain, name, group_name, start_id) FROM stdin;
\.
COPY journal_limit_starts (id, domain, name, at) FROM stdin;
1	agency	llm	2020-01-01 06:28:11.889+00
2	agency	llm	2020-01-01 06:28:11.892+00
\.
SELECT setval(pg_get_serial_sequence('journal_limit_starts', 'id'), 2);
COPY journal_pauses (domain, kind, since, why) FROM stdin;
agency	export	2020-01-01 06:28:10.588+00	the warehouse is down
\.
COPY journal_schedules (domain, name, kind, version, payload, cron, every_s, zone, overlap, catch_up_s, words, next_tick, last_tick, last_run_id, skipped, timer_id, spent_timer_id) FROM stdin;
agency	pulse	tick	1	null	\N	1	UTC	skip	\N	Every second	2020-01-01 06:28:12+00	\N	\N	0	25	\N
\.
COPY journal_failures (intent_id, number, at, attempt, error_group, error_type, site, message, traceback) FROM stdin;
3	1	2020-01-01 06:28:09.968+00	1	99e6365ebb	OSError	operating.scenes:78 in handler	OSError: the line is down	Traceback (most recent call last):\n  File "tests/operating/scenes.py", line 78, in handler\n    raise OSError("the line is down")\nOSError: the line is down
3	2	2020-01-01 06:28:10.019+00	2	99e6365ebb	OSError	operating.scenes:78 in handler	OSError: the line is down	Traceback (most recent call last):\n  File "tests/operating/scenes.py", line 78, in handler\n    raise OSError("the line is down")\nOSError: the line is down
5	1	2020-01-01 06:28:10.077+00	1	d330836fef	OSError	operating.scenes:78 in handler	OSError: the line is down	Traceback (most recent call last):\n  File "tests/operating/scenes.py", line 78, in handler\n    raise OSError("the line is down")\nOSError: the line is down
21	1	2020-01-01 06:28:10.68+00	1	80663aab8f	PermissionError	operating.stored.agency:49 in login	PermissionError: locked out	Traceback (most recent call last):\n  File "tests/operating/stored/agency.py", line 49, in login\n    raise PermissionError("locked out")\nPermissionError: locked out
\.
COPY journal_redactions (domain, kind, field) FROM stdin;
agency	login	password
\.
COPY journal_workers (id, domain, owner_id, concurrency, started_at, stopped_at) FROM stdin;
1	agency	3	8	2020-01-01 06:28:10.69+00	2020-01-01 06:28:11.203+00
\.
SELECT setval(pg_get_serial_sequence('journal_workers', 'id'), 1);
COPY journal_handlers (worker_id, kind, version, upgrades, limit_name) FROM stdin;
1	files.write	1	f	\N
1	files.read	1	f	\N
1	messages.deliver	1	f	\N
1	processes.stop	1	f	\N
1	processes.start	1	f	\N
1	schedules.timer	1	f	\N
1	read	1	f	\N
1	research	1	f	\N
1	login	1	f	\N
1	export	1	f	\N
1	tick	1	f	\N
\.
COPY journal_kind_blocks (domain, kind, block) FROM stdin;
\.
COPY journal_subjects (domain, subject, intent_id) FROM stdin;
default	account	5
default	account	6
default	messages:inbox	9
default	task:host:root	10
default	task:host:finished	11
default	task:host:root	11
default	messages:tasks:root	12
default	task:host:finished	13
default	task:host:root	13
default	task:host:root	14
default	task:host:working	14
default	task:host:deleted	15
default	task:host:deleted	16
agency	topic	20
\.
COPY journal_seen (intent_id, seen_id) FROM stdin;
\.
COMMIT;
