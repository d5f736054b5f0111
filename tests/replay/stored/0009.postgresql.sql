\set ON_ERROR_STOP on
BEGIN;
SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO';
SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;

CREATE TABLE journal_version (version_num VARCHAR(32) NOT NULL, CONSTRAINT journal_version_pkc PRIMARY KEY (version_num));

INSERT INTO journal_version VALUES ('0009');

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

CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, key) WHERE key IS NOT NULL;

CREATE INDEX journal_intents_unsuccessful ON journal_intents (domain, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';

CREATE INDEX journal_intents_listening ON journal_intents (domain, waiting_for) WHERE waiting_for IS NOT NULL;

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

CREATE UNIQUE INDEX journal_messages_slot ON journal_messages (domain, recipient, slot) WHERE slot IS NOT NULL AND superseded_by IS NULL;

CREATE INDEX journal_messages_sender ON journal_messages (sender_id) WHERE sender_id IS NOT NULL;

CREATE INDEX journal_messages_ticket ON journal_messages (owner_id, ticket) WHERE slot IS NOT NULL;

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

CREATE INDEX journal_tasks_open ON journal_tasks (domain, status) WHERE status <> 'completed' AND status <> 'deleted';

CREATE INDEX journal_tasks_parent ON journal_tasks (domain, parent_id);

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

TRUNCATE journal_intents, journal_steps, journal_lines, journal_history, journal_owners, journal_receipts, journal_file_changes, journal_messages, journal_senders, journal_processes, journal_tasks, journal_task_results, journal_task_actions, journal_task_handoffs, journal_task_directories, journal_standing, journal_waits, journal_map_members, journal_events, journal_checkpoints, journal_checkpoint_writes, journal_limits, journal_limit_places, journal_limit_starts, journal_pauses, journal_schedules, journal_failures, journal_redactions, journal_workers, journal_handlers, journal_kind_blocks, journal_subjects;
COPY journal_intents (id, domain, kind, key, state, attempt, max_attempts, backoff_s, next_attempt_at, deadline_at, parent_id, owner_id, fence, created_at, started_at, settled_at, version, at_most_once, awaited, in_doubt, cancel_requested, crashes, ending, undo_attempt, waiting_for, machine, trace, subjects, error, payload, result, nonce, has_probe, linked, woken, abandoned, interrupt, timeout_at, waiting_on, attended, needs_format, priority, group_name, limit_name, awaited_limit, scheduled_for, debounce, debounce_until) FROM stdin;
4	default	messages.deliver	\N	done	0	5	0	\N	\N	\N	\N	1	2020-01-01 11:39:31.798+00	\N	2020-01-01 11:39:31.842+00	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:answers"]	\N	{"to":"answers","body":"first answer"}	null	-6984399098089636880	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
5	default	messages.deliver	\N	done	0	5	0	\N	\N	\N	\N	1	2020-01-01 11:39:31.801+00	\N	2020-01-01 11:39:31.853+00	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:votes"]	\N	{"to":"votes","body":"first vote"}	null	-3495735161885394163	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
21	default	member	\N	pending	0	2	0	2126-12-08 11:39:31.865+00	\N	9	\N	0	2020-01-01 11:39:31.865+00	\N	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"G"	\N	6522368676931316054	\N	t	f	f	f	\N	its turn in map 'all'	f	\N	0		\N		\N	\N	\N
2	default	member	L?	pending	0	2	0	2126-12-08 11:39:31.871+00	\N	\N	1	1	2020-01-01 11:39:31.795+00	2020-01-01 11:39:31.816+00	\N	1	f	f	f	f	0	\N	0	L?	\N	\N	\N	\N	"L?"	\N	8035638293762783262	f	t	f	f	f	\N	a message to 'L?'	f	\N	0		\N		\N	\N	\N
3	default	member	M?	pending	0	2	0	2126-12-08 11:39:31.871+00	\N	\N	1	1	2020-01-01 11:39:31.797+00	2020-01-01 11:39:31.816+00	\N	1	f	f	f	f	0	\N	0	M?	\N	\N	\N	\N	"M?"	\N	-3971028783725006053	f	t	f	f	f	\N	a message to 'M?'	f	\N	0		\N		\N	\N	\N
6	default	waits	open	pending	0	5	0	2126-12-08 11:39:31.871+00	\N	\N	1	1	2020-01-01 11:39:31.803+00	2020-01-01 11:39:31.816+00	\N	1	f	f	f	f	0	\N	0	answers	\N	\N	\N	\N	null	\N	-5649229684130611601	f	t	f	f	f	\N	a message to 'answers'	f	\N	0		\N		\N	\N	\N
7	default	wait inside a step	open	pending	0	5	0	2126-12-08 11:39:31.871+00	\N	\N	1	1	2020-01-01 11:39:31.805+00	2020-01-01 11:39:31.816+00	\N	1	f	f	f	f	0	\N	0	votes	\N	\N	\N	\N	null	\N	3972726311378104771	f	t	f	f	f	\N	a message to 'votes'	f	\N	0		\N		\N	\N	\N
8	default	sleep	open	pending	0	5	0	2020-01-01 11:39:31.863+00	\N	\N	1	1	2020-01-01 11:39:31.806+00	2020-01-01 11:39:31.816+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	4549809921481109711	f	f	f	f	f	\N	the end of sleep 'rest > night'	f	\N	0		\N		\N	\N	\N
18	default	member	\N	done	1	2	0	\N	\N	9	1	1	2020-01-01 11:39:31.865+00	2020-01-01 11:39:31.891+00	2020-01-01 11:39:31.901+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"D"	["old D.1","old D.2"]	-6860480368982375510	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
19	default	member	\N	pending	0	2	0	2126-12-08 11:39:31.911+00	\N	9	1	1	2020-01-01 11:39:31.865+00	2020-01-01 11:39:31.898+00	\N	1	f	t	f	f	0	\N	0	E?	\N	\N	\N	\N	"E?"	\N	-6395772986431812861	f	t	f	f	f	\N	a message to 'E?'	f	\N	0		\N		\N	\N	\N
20	default	member	\N	pending	0	2	0	2126-12-08 11:39:31.919+00	\N	9	1	1	2020-01-01 11:39:31.865+00	2020-01-01 11:39:31.912+00	\N	1	f	t	f	f	0	\N	0	F?	\N	\N	\N	\N	"F?"	\N	7251437240746838138	f	t	f	f	f	\N	a message to 'F?'	f	\N	0		\N		\N	\N	\N
9	default	parked map	open	pending	0	5	0	2126-12-08 11:39:31.923+00	\N	\N	1	1	2020-01-01 11:39:31.807+00	2020-01-01 11:39:31.816+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	-4595898049783174265	f	t	f	f	f	\N	the 4 children of map 'all'	f	\N	0		\N		\N	\N	\N
1	default	messages.deliver	\N	done	0	5	0	\N	\N	\N	\N	1	2020-01-01 11:39:31.787+00	\N	2020-01-01 11:39:31.946+00	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:buyer"]	\N	{"to":"buyer","body":"signed early"}	null	6741441778481668576	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
12	default	receives in gather	open	pending	0	5	0	2126-12-08 11:39:31.951+00	\N	\N	1	2	2020-01-01 11:39:31.81+00	2020-01-01 11:39:31.927+00	\N	1	f	f	f	f	0	\N	0	seller	\N	\N	\N	\N	null	\N	8345088522793801341	f	t	f	f	f	\N	a message to 'seller'	f	\N	0		\N		\N	\N	\N
10	default	receive in time	open	pending	0	5	0	2066-12-22 11:39:31.933+00	\N	\N	1	2	2020-01-01 11:39:31.808+00	2020-01-01 11:39:31.927+00	\N	1	f	f	f	f	0	\N	0	bid	\N	\N	\N	\N	null	\N	-6585044243458050900	f	t	f	f	f	\N	a message to 'bid'	f	\N	0		\N		\N	\N	\N
11	default	receive too late	open	pending	0	5	0	2020-01-01 11:40:31.937+00	\N	\N	1	2	2020-01-01 11:39:31.809+00	2020-01-01 11:39:31.927+00	\N	1	f	f	f	f	0	\N	0	silence	\N	\N	\N	\N	null	\N	-4250494208775816412	f	t	f	f	f	\N	a message to 'silence'	f	\N	0		\N		\N	\N	\N
13	default	result	open	pending	0	5	0	2126-12-08 11:39:31.963+00	\N	\N	1	2	2020-01-01 11:39:31.811+00	2020-01-01 11:39:31.927+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	-5368236267340408525	f	t	f	f	f	\N	intent 2 (member 'L?')	f	\N	0		\N		\N	\N	\N
14	default	result in time	open	pending	0	5	0	2066-12-22 11:39:31.969+00	\N	\N	1	3	2020-01-01 11:39:31.812+00	2020-01-01 11:39:31.965+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	1388821916330731087	f	t	f	f	f	\N	intent 3 (member 'M?')	f	\N	0		\N		\N	\N	\N
22	default	asker	intent:17/asker#1	pending	0	5	0	2126-12-08 11:39:31.999+00	\N	17	1	1	2020-01-01 11:39:31.994+00	2020-01-01 11:39:31.994+00	\N	1	f	t	f	f	0	\N	0	to the child	\N	\N	\N	\N	"to the child"	\N	3998182068703908463	f	t	f	f	f	\N	a message to 'to the child'	f	\N	0		\N		\N	\N	\N
15	default	limited steps	open	pending	0	5	0	2020-01-01 11:39:32.001+00	\N	\N	1	4	2020-01-01 11:39:31.813+00	2020-01-01 11:39:31.974+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	5605703417072111189	f	f	f	f	f	\N	a place under limit 'hourly'	f	\N	0		\N	hourly	\N	\N	\N
16	default	caught before a wait	open	pending	0	5	0	2126-12-08 11:39:32.001+00	\N	\N	1	4	2020-01-01 11:39:31.814+00	2020-01-01 11:39:31.974+00	\N	1	f	f	f	f	0	\N	0	human	\N	\N	\N	\N	null	\N	2238826205785853349	f	t	f	f	f	\N	a message to 'human'	f	\N	0		\N		\N	\N	\N
17	default	waiting child	open	pending	0	5	0	2126-12-08 11:39:32.006+00	\N	\N	1	4	2020-01-01 11:39:31.815+00	2020-01-01 11:39:31.974+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	-979714107406042376	f	t	f	f	f	\N	intent 22 (asker 'intent:17/asker#1')	f	\N	0		\N		\N	\N	\N
23	default	messages.deliver	\N	pending	0	5	0	2020-01-01 11:39:32.019+00	\N	\N	\N	0	2020-01-01 11:39:32.019+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:late"]	\N	{"to":"late","body":"too late"}	\N	2613280320597615597	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
24	default	nested steps	open	running	1	5	0	\N	\N	\N	2	1	2020-01-01 11:39:32.053+00	2020-01-01 11:39:32.053+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	7388633811688447838	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
25	default	children in order	open	running	1	5	0	\N	\N	\N	3	1	2020-01-01 11:39:32.097+00	2020-01-01 11:39:32.097+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	2239741706740369170	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
26	default	child	intent:25/child#1	done	1	5	0	\N	\N	25	3	1	2020-01-01 11:39:32.104+00	2020-01-01 11:39:32.104+00	2020-01-01 11:39:32.111+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"p"	["old p.1","old p.2"]	3557525564594938481	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
27	default	child	intent:25/child#2	done	1	5	0	\N	\N	25	3	1	2020-01-01 11:39:32.114+00	2020-01-01 11:39:32.114+00	2020-01-01 11:39:32.119+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"p"	["old p.1","old p.2"]	7960819004560063780	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
28	default	child	intent:25/child#3	running	1	5	0	\N	\N	25	3	1	2020-01-01 11:39:32.12+00	2020-01-01 11:39:32.12+00	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"q!"	\N	-8864275522942692457	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
29	default	children inside steps	open	running	1	5	0	\N	\N	\N	4	1	2020-01-01 11:39:32.152+00	2020-01-01 11:39:32.152+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	5760536882209845940	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
30	default	child	intent:29/child#1	done	1	5	0	\N	\N	29	4	1	2020-01-01 11:39:32.158+00	2020-01-01 11:39:32.158+00	2020-01-01 11:39:32.165+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"s"	["old s.1","old s.2"]	3967901846394965501	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
31	default	child	intent:29/outer > child#1	done	1	5	0	\N	\N	29	4	1	2020-01-01 11:39:32.168+00	2020-01-01 11:39:32.168+00	2020-01-01 11:39:32.174+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"t"	["old t.1","old t.2"]	-595383459743259028	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
32	default	child	intent:29/outer > deeper > child#1	running	1	5	0	\N	\N	29	4	1	2020-01-01 11:39:32.176+00	2020-01-01 11:39:32.176+00	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"u!"	\N	-534570437323960410	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
33	default	children in gather	open	running	1	5	0	\N	\N	\N	5	1	2020-01-01 11:39:32.209+00	2020-01-01 11:39:32.209+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	-8314762539936051144	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
34	default	child	intent:33/child@e6c67f7247161354cd7e#1	done	1	5	0	\N	\N	33	5	1	2020-01-01 11:39:32.217+00	2020-01-01 11:39:32.217+00	2020-01-01 11:39:32.313+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"g"	["old g.1","old g.2"]	-7794515649860941952	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
35	default	child	intent:33/child@71e0bdc1413ca781ffeb#1	done	1	5	0	\N	\N	33	5	1	2020-01-01 11:39:32.221+00	2020-01-01 11:39:32.221+00	2020-01-01 11:39:32.312+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"h"	["old h.1","old h.2"]	-5185244048173700041	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
36	default	child	intent:33/child@71e0bdc1413ca781ffeb#2	done	1	5	0	\N	\N	33	5	1	2020-01-01 11:39:32.297+00	2020-01-01 11:39:32.297+00	2020-01-01 11:39:32.313+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"h"	["old h.1","old h.2"]	564942239222026427	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
37	default	children in another order	open	running	1	5	0	\N	\N	\N	6	1	2020-01-01 11:39:32.346+00	2020-01-01 11:39:32.346+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	-7919669834588425106	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
39	default	child	intent:37/child@f24246db819f400c5420#1	done	1	5	0	\N	\N	37	6	1	2020-01-01 11:39:32.36+00	2020-01-01 11:39:32.36+00	2020-01-01 11:39:32.447+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"j"	["old j.1","old j.2"]	8838846189239141447	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
38	default	child	intent:37/child@a05447c5b6502c5938db#1	done	1	5	0	\N	\N	37	6	1	2020-01-01 11:39:32.354+00	2020-01-01 11:39:32.354+00	2020-01-01 11:39:32.452+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"i"	["old i.1","old i.2"]	-50131305348016879	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
40	default	child	intent:37/child@37664d5895f78758ec8e#1	done	1	5	0	\N	\N	37	6	1	2020-01-01 11:39:32.361+00	2020-01-01 11:39:32.361+00	2020-01-01 11:39:32.453+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"k"	["old k.1","old k.2"]	1913018181766335539	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
41	default	half of a gather	open	running	1	5	0	\N	\N	\N	7	1	2020-01-01 11:39:32.487+00	2020-01-01 11:39:32.487+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	8108293576694391958	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
42	default	child	intent:41/child@fbdc9072aa3d1b97bdde#1	done	1	5	0	\N	\N	41	7	1	2020-01-01 11:39:32.495+00	2020-01-01 11:39:32.495+00	2020-01-01 11:39:32.503+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"l"	["old l.1","old l.2"]	-7680092122041947963	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
43	default	child	intent:41/child@2996ee0595c609c78737#1	running	1	5	0	\N	\N	41	7	1	2020-01-01 11:39:32.505+00	2020-01-01 11:39:32.505+00	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"m!"	\N	-147569339114750146	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
44	default	sends	open	running	1	5	0	\N	\N	\N	8	1	2020-01-01 11:39:32.537+00	2020-01-01 11:39:32.537+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	5548493570896944475	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
45	default	messages.deliver	intent:44/send outbox#1	pending	0	5	0	2020-01-01 11:39:32.545+00	\N	44	\N	0	2020-01-01 11:39:32.545+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"first"}	\N	3485512070588150817	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
46	default	messages.deliver	intent:44/send outbox@1cd65ea8bede3506fad4#1	pending	0	5	0	2020-01-01 11:39:32.551+00	\N	44	\N	0	2020-01-01 11:39:32.551+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"x"}	\N	334201690590991096	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
47	default	messages.deliver	intent:44/send outbox@59ce0927c57e94b50dab#1	pending	0	5	0	2020-01-01 11:39:32.551+00	\N	44	\N	0	2020-01-01 11:39:32.551+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"y"}	\N	-6412414621607072610	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
48	default	messages.deliver	intent:44/send outbox@59ce0927c57e94b50dab#2	pending	0	5	0	2020-01-01 11:39:32.551+00	\N	44	\N	0	2020-01-01 11:39:32.551+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"y"}	\N	-9037097857465736246	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
49	default	messages.deliver	intent:44/send outbox#2	pending	0	5	0	2020-01-01 11:39:32.558+00	\N	44	\N	0	2020-01-01 11:39:32.558+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"after the gather"}	\N	-7839496848513838539	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
50	default	messages.deliver	intent:44/notify > send outbox#1	pending	0	5	0	2020-01-01 11:39:32.564+00	\N	44	\N	0	2020-01-01 11:39:32.564+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"in a step"}	\N	-1131164495625186480	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
51	default	threads	open	running	1	5	0	\N	\N	\N	9	1	2020-01-01 11:39:32.595+00	2020-01-01 11:39:32.595+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	5270501437334060630	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
52	default	undone	open	running	1	5	0	\N	\N	\N	10	2	2020-01-01 11:39:32.642+00	2020-01-01 11:39:32.657+00	\N	1	f	f	f	f	0	rejected	1	\N	\N	\N	\N	declined	null	\N	-3560071758212590678	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
53	default	child	intent:52/undo/seat > child#1	done	1	5	0	\N	\N	52	10	1	2020-01-01 11:39:32.663+00	2020-01-01 11:39:32.663+00	2020-01-01 11:39:32.669+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"w"	["old w.1","old w.2"]	4780551285393122706	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
54	default	half of a map	open	running	1	5	0	\N	\N	\N	11	1	2020-01-01 11:39:32.7+00	2020-01-01 11:39:32.7+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	-808270810527021115	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
57	default	member	\N	pending	0	2	0	2126-12-08 11:39:32.706+00	\N	54	\N	0	2020-01-01 11:39:32.706+00	\N	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"C"	\N	-2175645715210779758	\N	t	f	f	f	\N	its turn in map 'all'	f	\N	0		\N		\N	\N	\N
55	default	member	\N	done	1	2	0	\N	\N	54	11	1	2020-01-01 11:39:32.706+00	2020-01-01 11:39:32.715+00	2020-01-01 11:39:32.722+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"A"	["old A.1","old A.2"]	5136579367350238644	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
56	default	member	\N	running	1	2	0	\N	\N	54	11	1	2020-01-01 11:39:32.706+00	2020-01-01 11:39:32.729+00	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"B!"	\N	3910397896172331887	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
58	default	map with a failure	open	running	1	5	0	\N	\N	\N	12	1	2020-01-01 11:39:32.761+00	2020-01-01 11:39:32.761+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	-5565842715876469418	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
59	default	doomed	\N	done	1	1	0	\N	\N	58	12	1	2020-01-01 11:39:32.768+00	2020-01-01 11:39:32.776+00	2020-01-01 11:39:32.779+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"good H"	"old good H"	3007496541570662260	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
60	default	doomed	\N	failed	1	1	0	\N	\N	58	12	1	2020-01-01 11:39:32.768+00	2020-01-01 11:39:32.783+00	2020-01-01 11:39:32.788+00	1	f	t	t	f	0	\N	0	\N	\N	\N	\N	gave up after 1 attempt; last error: ConnectionError: old bad I	"bad I"	\N	-384510696363532334	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
61	default	fallback	open	running	1	5	0	\N	\N	\N	13	1	2020-01-01 11:39:32.909+00	2020-01-01 11:39:32.909+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	7171826738268035846	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
62	default	fallback after the except block	open	running	1	5	0	\N	\N	\N	14	1	2020-01-01 11:39:32.95+00	2020-01-01 11:39:32.95+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	7107606234871287736	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
63	default	caught child	open	running	1	5	0	\N	\N	\N	15	1	2020-01-01 11:39:32.992+00	2020-01-01 11:39:32.992+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	8355448854753272133	f	t	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
64	default	doomed	intent:63/doomed#1	failed	1	1	0	\N	\N	63	15	1	2020-01-01 11:39:32.998+00	2020-01-01 11:39:32.998+00	2020-01-01 11:39:33.003+00	1	f	t	t	f	0	\N	0	\N	\N	\N	\N	gave up after 1 attempt; last error: ConnectionError: old bad J	"bad J"	\N	7707414900081309507	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
65	default	member	intent:63/member#1	running	1	2	0	\N	\N	63	15	1	2020-01-01 11:39:33.011+00	2020-01-01 11:39:33.011+00	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"K!"	\N	-8711581867018728746	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
66	default	error to try again	open	running	2	5	0	\N	\N	\N	16	2	2020-01-01 11:39:33.044+00	2020-01-01 11:39:33.065+00	\N	1	f	f	t	f	0	\N	0	\N	\N	\N	\N	ConnectionError: old flaky	null	\N	1360052949632232892	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
67	default	parallel steps	open	running	1	5	0	\N	\N	\N	17	1	2020-01-01 11:39:33.097+00	2020-01-01 11:39:33.097+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N	7576385543836514211	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N
\.
SELECT setval(pg_get_serial_sequence('journal_intents', 'id'), 67);
COPY journal_steps (intent_id, name, finished_at, result, sort, state, error, started_at, seq, fence, tries, after_child, follows) FROM stdin;
2	first	2020-01-01 11:39:31.83+00	"old L?.1"	step	done	\N	2020-01-01 11:39:31.828+00	1	1	0	0	\N
3	first	2020-01-01 11:39:31.837+00	"old M?.1"	step	done	\N	2020-01-01 11:39:31.836+00	1	1	0	0	\N
6	receive late#1 timeout	2020-01-01 11:39:31.84+00	1798803571.84	alarm	done	\N	2020-01-01 11:39:31.839+00	2	1	0	0	\N
6	receive late#1	2020-01-01 11:39:31.84+00	null	receive	done	\N	2020-01-01 11:39:31.838+00	1	1	0	0	\N
6	receive answers#1	2020-01-01 11:39:31.842+00	"first answer"	receive	done	\N	2020-01-01 11:39:31.837+00	3	1	0	0	\N
6	between	2020-01-01 11:39:31.849+00	"old between"	step	done	\N	2020-01-01 11:39:31.848+00	5	1	0	0	\N
7	approve > receive votes#1	2020-01-01 11:39:31.853+00	"first vote"	receive	done	\N	2020-01-01 11:39:31.85+00	2	1	0	0	\N
7	approve > count	2020-01-01 11:39:31.858+00	"old count"	step	done	\N	2020-01-01 11:39:31.857+00	4	1	0	0	\N
8	evening	2020-01-01 11:39:31.861+00	"old evening"	step	done	\N	2020-01-01 11:39:31.86+00	1	1	0	0	\N
9	all	2020-01-01 11:39:31.865+00	[9,[18,19,20,21]]	map	done	\N	2020-01-01 11:39:31.86+00	1	1	0	0	\N
18	first	2020-01-01 11:39:31.898+00	"old D.1"	step	done	\N	2020-01-01 11:39:31.893+00	1	1	0	0	\N
18	second	2020-01-01 11:39:31.9+00	"old D.2"	step	done	\N	2020-01-01 11:39:31.899+00	2	1	0	0	\N
19	first	2020-01-01 11:39:31.905+00	"old E?.1"	step	done	\N	2020-01-01 11:39:31.901+00	1	1	0	0	\N
20	first	2020-01-01 11:39:31.916+00	"old F?.1"	step	done	\N	2020-01-01 11:39:31.913+00	1	1	0	0	\N
10	offer	2020-01-01 11:39:31.932+00	"old offer"	step	done	\N	2020-01-01 11:39:31.93+00	1	2	0	0	\N
10	receive bid#1 timeout	2020-01-01 11:39:31.933+00	3060243571.933	alarm	done	\N	2020-01-01 11:39:31.932+00	3	2	0	0	\N
12	ask buyer	2020-01-01 11:39:31.943+00	"old ask buyer"	step	done	\N	2020-01-01 11:39:31.94+00	1	2	0	0	\N
12	ask seller	2020-01-01 11:39:31.945+00	"old ask seller"	step	done	\N	2020-01-01 11:39:31.942+00	2	2	0	0	\N
12	receive buyer#1	2020-01-01 11:39:31.946+00	"signed early"	receive	done	\N	2020-01-01 11:39:31.943+00	3	2	0	0	ask buyer
13	find	2020-01-01 11:39:31.957+00	2	step	done	\N	2020-01-01 11:39:31.953+00	1	2	0	0	\N
14	find	2020-01-01 11:39:31.968+00	3	step	done	\N	2020-01-01 11:39:31.966+00	1	3	0	0	\N
14	result 3#1 timeout	2020-01-01 11:39:31.969+00	3060243571.969	alarm	done	\N	2020-01-01 11:39:31.968+00	3	3	0	0	\N
15	first call	2020-01-01 11:39:31.984+00	"old first call"	step	done	\N	2020-01-01 11:39:31.976+00	1	4	0	0	\N
16	robot	2020-01-01 11:39:31.989+00	{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"old robot","args":["old robot"]}	step	pinned	ConnectionError: old robot	2020-01-01 11:39:31.988+00	1	4	0	0	\N
16	page	2020-01-01 11:39:31.99+00	"old page"	step	done	\N	2020-01-01 11:39:31.989+00	2	4	0	0	\N
17	before the child	2020-01-01 11:39:31.993+00	"old before the child"	step	done	\N	2020-01-01 11:39:31.992+00	1	4	0	0	\N
22	ask	2020-01-01 11:39:31.996+00	"old ask"	step	done	\N	2020-01-01 11:39:31.995+00	1	1	0	0	\N
24	one > a	2020-01-01 11:39:32.061+00	"old a"	step	done	\N	2020-01-01 11:39:32.06+00	2	1	0	0	\N
24	one > b	2020-01-01 11:39:32.063+00	"old b"	step	done	\N	2020-01-01 11:39:32.062+00	3	1	0	0	\N
24	one	2020-01-01 11:39:32.065+00	["old a","old b"]	step	done	\N	2020-01-01 11:39:32.059+00	1	1	0	0	\N
24	two > three > c	2020-01-01 11:39:32.068+00	"old c"	step	done	\N	2020-01-01 11:39:32.067+00	6	1	0	0	\N
26	first	2020-01-01 11:39:32.108+00	"old p.1"	step	done	\N	2020-01-01 11:39:32.107+00	1	1	0	0	\N
26	second	2020-01-01 11:39:32.11+00	"old p.2"	step	done	\N	2020-01-01 11:39:32.109+00	2	1	0	0	\N
27	first	2020-01-01 11:39:32.116+00	"old p.1"	step	done	\N	2020-01-01 11:39:32.115+00	1	1	0	0	\N
27	second	2020-01-01 11:39:32.118+00	"old p.2"	step	done	\N	2020-01-01 11:39:32.117+00	2	1	0	0	\N
28	first	2020-01-01 11:39:32.123+00	"old q!.1"	step	done	\N	2020-01-01 11:39:32.122+00	1	1	0	0	\N
30	first	2020-01-01 11:39:32.162+00	"old s.1"	step	done	\N	2020-01-01 11:39:32.161+00	1	1	0	0	\N
30	second	2020-01-01 11:39:32.164+00	"old s.2"	step	done	\N	2020-01-01 11:39:32.163+00	2	1	0	0	\N
31	first	2020-01-01 11:39:32.171+00	"old t.1"	step	done	\N	2020-01-01 11:39:32.17+00	1	1	0	0	\N
31	second	2020-01-01 11:39:32.173+00	"old t.2"	step	done	\N	2020-01-01 11:39:32.172+00	2	1	0	0	\N
32	first	2020-01-01 11:39:32.178+00	"old u!.1"	step	done	\N	2020-01-01 11:39:32.177+00	1	1	0	0	\N
34	first	2020-01-01 11:39:32.305+00	"old g.1"	step	done	\N	2020-01-01 11:39:32.221+00	1	1	0	0	\N
35	first	2020-01-01 11:39:32.305+00	"old h.1"	step	done	\N	2020-01-01 11:39:32.299+00	1	1	0	0	\N
36	first	2020-01-01 11:39:32.307+00	"old h.1"	step	done	\N	2020-01-01 11:39:32.305+00	1	1	0	0	\N
36	second	2020-01-01 11:39:32.31+00	"old h.2"	step	done	\N	2020-01-01 11:39:32.309+00	2	1	0	0	\N
35	second	2020-01-01 11:39:32.31+00	"old h.2"	step	done	\N	2020-01-01 11:39:32.307+00	2	1	0	0	\N
34	second	2020-01-01 11:39:32.311+00	"old g.2"	step	done	\N	2020-01-01 11:39:32.308+00	2	1	0	0	\N
39	first	2020-01-01 11:39:32.441+00	"old j.1"	step	done	\N	2020-01-01 11:39:32.439+00	1	1	0	0	\N
38	first	2020-01-01 11:39:32.441+00	"old i.1"	step	done	\N	2020-01-01 11:39:32.36+00	1	1	0	0	\N
40	first	2020-01-01 11:39:32.443+00	"old k.1"	step	done	\N	2020-01-01 11:39:32.44+00	1	1	0	0	\N
39	second	2020-01-01 11:39:32.445+00	"old j.2"	step	done	\N	2020-01-01 11:39:32.443+00	2	1	0	0	\N
38	second	2020-01-01 11:39:32.45+00	"old i.2"	step	done	\N	2020-01-01 11:39:32.445+00	2	1	0	0	\N
40	second	2020-01-01 11:39:32.451+00	"old k.2"	step	done	\N	2020-01-01 11:39:32.446+00	2	1	0	0	\N
42	first	2020-01-01 11:39:32.499+00	"old l.1"	step	done	\N	2020-01-01 11:39:32.498+00	1	1	0	0	\N
42	second	2020-01-01 11:39:32.502+00	"old l.2"	step	done	\N	2020-01-01 11:39:32.5+00	2	1	0	0	\N
43	first	2020-01-01 11:39:32.508+00	"old m!.1"	step	done	\N	2020-01-01 11:39:32.507+00	1	1	0	0	\N
51	e	2020-01-01 11:39:32.604+00	"old e"	step	done	\N	2020-01-01 11:39:32.596+00	1	1	0	0	\N
51	f	2020-01-01 11:39:32.613+00	"old f"	step	done	\N	2020-01-01 11:39:32.602+00	2	1	0	0	\N
8	rest > night	2020-01-01 11:39:31.863+00	1577836800.0	sleep	done	\N	2020-01-01 11:39:31.862+00	3	1	0	0	\N
11	receive silence#1 timeout	2020-01-01 11:39:31.937+00	1577836800.0	alarm	done	\N	2020-01-01 11:39:31.935+00	2	2	0	0	\N
52	seat	2020-01-01 11:39:32.65+00	"old hold"	step	done	\N	2020-01-01 11:39:32.648+00	1	1	0	0	\N
52	undo/seat > refund	2020-01-01 11:39:32.662+00	"old refund"	step	done	\N	2020-01-01 11:39:32.661+00	3	2	0	0	\N
53	first	2020-01-01 11:39:32.666+00	"old w.1"	step	done	\N	2020-01-01 11:39:32.665+00	1	1	0	0	\N
53	second	2020-01-01 11:39:32.668+00	"old w.2"	step	done	\N	2020-01-01 11:39:32.667+00	2	1	0	0	\N
54	all	2020-01-01 11:39:32.706+00	[54,[55,56,57]]	map	done	\N	2020-01-01 11:39:32.702+00	1	1	0	0	\N
55	first	2020-01-01 11:39:32.719+00	"old A.1"	step	done	\N	2020-01-01 11:39:32.716+00	1	1	0	0	\N
55	second	2020-01-01 11:39:32.721+00	"old A.2"	step	done	\N	2020-01-01 11:39:32.72+00	2	1	0	0	\N
56	first	2020-01-01 11:39:32.733+00	"old B!.1"	step	done	\N	2020-01-01 11:39:32.731+00	1	1	0	0	\N
58	check > all	2020-01-01 11:39:32.768+00	[58,[59,60]]	map	done	\N	2020-01-01 11:39:32.765+00	2	1	0	0	\N
58	check > all>[1]	2020-01-01 11:39:32.873+00	{"classes":[["journal.model.errors","Failed"],["journal.model.errors","IntentError"],["journal.model.errors","JournalError"]],"message":"intent 60 (doomed) is failed: gave up after 1 attempt; last error: ConnectionError: old bad I","args":["intent 60 (doomed) is failed: gave up after 1 attempt; last error: ConnectionError: old bad I"],"attributes":{"why":"intent 60 (doomed) is failed: gave up after 1 attempt; last error: ConnectionError: old bad I","intent_id":60}}	child	caught	Failed: intent 60 (doomed) is failed: gave up after 1 attempt; last error: ConnectionError: old bad I	2020-01-01 11:39:32.767+00	4	1	0	0	\N
58	check > note the failure	2020-01-01 11:39:32.875+00	"old note the failure"	step	done	\N	2020-01-01 11:39:32.874+00	5	1	0	0	\N
61	card	2020-01-01 11:39:32.916+00	{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"old card","args":["old card"]}	step	pinned	ConnectionError: old card	2020-01-01 11:39:32.914+00	1	1	0	0	\N
61	invoice	2020-01-01 11:39:32.918+00	"old invoice"	step	done	\N	2020-01-01 11:39:32.916+00	2	1	0	0	\N
62	ask > bad large	2020-01-01 11:39:32.958+00	{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"old bad large","args":["old bad large"]}	step	caught	ConnectionError: old bad large	2020-01-01 11:39:32.956+00	2	1	0	0	\N
62	ask > small	2020-01-01 11:39:32.96+00	"old small"	step	done	\N	2020-01-01 11:39:32.959+00	3	1	0	0	\N
63	doomed#1	2020-01-01 11:39:33.009+00	{"classes":[["journal.model.errors","Failed"],["journal.model.errors","IntentError"],["journal.model.errors","JournalError"]],"message":"intent 64 (doomed 'intent:63/doomed#1') is failed: gave up after 1 attempt; last error: ConnectionError: old bad J","args":["intent 64 (doomed 'intent:63/doomed#1') is failed: gave up after 1 attempt; last error: ConnectionError: old bad J"],"attributes":{"why":"intent 64 (doomed 'intent:63/doomed#1') is failed: gave up after 1 attempt; last error: ConnectionError: old bad J","intent_id":64},"cause":{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"old bad J","args":["old bad J"]}}	child	caught	Failed: intent 64 (doomed 'intent:63/doomed#1') is failed: gave up after 1 attempt; last error: ConnectionError: old bad J	2020-01-01 11:39:32.997+00	1	1	0	0	\N
65	first	2020-01-01 11:39:33.014+00	"old K!.1"	step	done	\N	2020-01-01 11:39:33.013+00	1	1	0	0	\N
66	before the error	2020-01-01 11:39:33.051+00	"old before the error"	step	done	\N	2020-01-01 11:39:33.049+00	1	1	0	0	\N
66	flaky	2020-01-01 11:39:33.054+00	null	step	retry	ConnectionError: old flaky	2020-01-01 11:39:33.052+00	2	1	0	0	\N
67	left	2020-01-01 11:39:33.11+00	"old left"	step	done	\N	2020-01-01 11:39:33.101+00	1	1	0	0	\N
67	right	2020-01-01 11:39:33.114+00	"old right"	step	done	\N	2020-01-01 11:39:33.103+00	2	1	0	0	\N
67	slow > inside	2020-01-01 11:39:33.115+00	"old inside"	step	done	\N	2020-01-01 11:39:33.111+00	4	1	0	0	\N
\.
COPY journal_lines (intent_id, subject, domain, place, joins_at) FROM stdin;
23	messages:late	default	000000000001	\N
45	messages:outbox	default	000000000001	\N
46	messages:outbox	default	000000000002	\N
47	messages:outbox	default	000000000003	\N
48	messages:outbox	default	000000000004	\N
49	messages:outbox	default	000000000005	\N
50	messages:outbox	default	000000000006	\N
\.
COPY journal_history (id, intent_id, at, event, attempt, owner_id, started_at, detail) FROM stdin;
1	52	2020-01-01 11:39:32.652+00	undoing	1	10	2020-01-01 11:39:32.642+00	declined
2	60	2020-01-01 11:39:32.788+00	attempt failed	1	12	2020-01-01 11:39:32.783+00	ConnectionError: old bad I
3	60	2020-01-01 11:39:32.788+00	failed	1	12	2020-01-01 11:39:32.783+00	gave up after 1 attempt; last error: ConnectionError: old bad I
4	64	2020-01-01 11:39:33.003+00	attempt failed	1	15	2020-01-01 11:39:32.998+00	ConnectionError: old bad J
5	64	2020-01-01 11:39:33.003+00	failed	1	15	2020-01-01 11:39:32.998+00	gave up after 1 attempt; last error: ConnectionError: old bad J
6	66	2020-01-01 11:39:33.057+00	attempt failed	1	16	2020-01-01 11:39:33.044+00	ConnectionError: old flaky
\.
SELECT setval(pg_get_serial_sequence('journal_history', 'id'), 6);
COPY journal_owners (id, domain, token, machine, pid, boot, namespace, start_ticks, started_at, lease_until, ended_at, closed_at, evicted_at) FROM stdin;
1	default	owner1	host	100	boot	namespace	1	2020-01-01 11:39:31.781+00	2020-01-01 11:40:01.781+00	2020-01-01 11:39:32.023+00	\N	\N
2	default	owner2	host	100	boot	namespace	1	2020-01-01 11:39:32.049+00	2020-01-01 11:40:02.049+00	\N	\N	\N
3	default	owner3	host	100	boot	namespace	1	2020-01-01 11:39:32.095+00	2020-01-01 11:40:02.095+00	\N	\N	\N
4	default	owner4	host	100	boot	namespace	1	2020-01-01 11:39:32.15+00	2020-01-01 11:40:02.15+00	\N	\N	\N
5	default	owner5	host	100	boot	namespace	1	2020-01-01 11:39:32.206+00	2020-01-01 11:40:02.206+00	\N	\N	\N
6	default	owner6	host	100	boot	namespace	1	2020-01-01 11:39:32.344+00	2020-01-01 11:40:02.344+00	\N	\N	\N
7	default	owner7	host	100	boot	namespace	1	2020-01-01 11:39:32.484+00	2020-01-01 11:40:02.484+00	\N	\N	\N
8	default	owner8	host	100	boot	namespace	1	2020-01-01 11:39:32.535+00	2020-01-01 11:40:02.535+00	\N	\N	\N
9	default	owner9	host	100	boot	namespace	1	2020-01-01 11:39:32.592+00	2020-01-01 11:40:02.592+00	\N	\N	\N
10	default	owner10	host	100	boot	namespace	1	2020-01-01 11:39:32.64+00	2020-01-01 11:40:02.64+00	\N	\N	\N
11	default	owner11	host	100	boot	namespace	1	2020-01-01 11:39:32.697+00	2020-01-01 11:40:02.697+00	\N	\N	\N
12	default	owner12	host	100	boot	namespace	1	2020-01-01 11:39:32.759+00	2020-01-01 11:40:02.759+00	\N	\N	\N
13	default	owner13	host	100	boot	namespace	1	2020-01-01 11:39:32.906+00	2020-01-01 11:40:02.906+00	\N	\N	\N
14	default	owner14	host	100	boot	namespace	1	2020-01-01 11:39:32.947+00	2020-01-01 11:40:02.947+00	\N	\N	\N
15	default	owner15	host	100	boot	namespace	1	2020-01-01 11:39:32.989+00	2020-01-01 11:40:02.989+00	\N	\N	\N
16	default	owner16	host	100	boot	namespace	1	2020-01-01 11:39:33.042+00	2020-01-01 11:40:03.042+00	\N	\N	\N
17	default	owner17	host	100	boot	namespace	1	2020-01-01 11:39:33.094+00	2020-01-01 11:40:03.094+00	\N	\N	\N
\.
SELECT setval(pg_get_serial_sequence('journal_owners', 'id'), 17);
COPY journal_receipts (connection, serial, at) FROM stdin;
\.
COPY journal_file_changes (intent_id, path, replaces, content) FROM stdin;
\.
COPY journal_messages (intent_id, domain, recipient, sender_id, slot, version, superseded_by, owner_id, ticket) FROM stdin;
1	default	buyer	\N	\N	\N	\N	1	1
4	default	answers	\N	\N	\N	\N	1	2
5	default	votes	\N	\N	\N	\N	1	3
23	default	late	\N	\N	\N	\N	1	4
45	default	outbox	\N	\N	\N	\N	8	1
46	default	outbox	\N	\N	\N	\N	8	2
47	default	outbox	\N	\N	\N	\N	8	3
48	default	outbox	\N	\N	\N	\N	8	4
49	default	outbox	\N	\N	\N	\N	8	5
50	default	outbox	\N	\N	\N	\N	8	6
\.
COPY journal_senders (id, domain, name, state, budget, sent, cleanup, created_at, retired_at) FROM stdin;
\.
COPY journal_processes (domain, name, pid, command, ready, survivor, owner_id, machine, started_at, terminated_at, unconfirmed, token, digest, boot, namespace, start_ticks, descendants) FROM stdin;
\.
COPY journal_tasks (domain, id, status, generation, turn, parent_id, root_id, owner_id, process, external, hosted, handoff, lost, reason, action_id, action_kind, action_replays, delegated_to, completed_by, origin, folded_id, created_at, updated_at, error, awaiting, child_ids, action_data, summary, result, data) FROM stdin;
\.
COPY journal_task_results (id, domain, task_id, child_id, outcome, at, error, result) FROM stdin;
\.
COPY journal_task_actions (domain, task_id, action_id, outcome, at, why) FROM stdin;
\.
COPY journal_task_handoffs (intent_id, domain, task_id) FROM stdin;
\.
COPY journal_task_directories (domain, machine, directory) FROM stdin;
\.
COPY journal_standing (format, oldest_code, copy_state, copy_peer, copy_token) FROM stdin;
0009	0009	\N	\N	\N
\.
COPY journal_waits (intent_id, topic, domain, roused) FROM stdin;
2	message:L?	default	f
3	message:M?	default	f
6	message:answers	default	f
7	message:votes	default	f
19	message:E?	default	f
20	message:F?	default	f
9	map:9:5ef5ef0364b6939c4ca6	default	f
12	message:seller	default	f
10	message:bid	default	f
11	message:silence	default	f
13	intent:2	default	f
14	intent:3	default	f
22	message:to the child	default	f
16	message:human	default	f
17	intent:22	default	f
\.
COPY journal_map_members (intent_id, parent_id, map, held) FROM stdin;
19	9	5ef5ef0364b6939c4ca6	f
21	9	5ef5ef0364b6939c4ca6	t
20	9	5ef5ef0364b6939c4ca6	f
57	54	5ef5ef0364b6939c4ca6	t
56	54	5ef5ef0364b6939c4ca6	f
\.
COPY journal_events (intent_id, cursor, scope, in_order, reset, value) FROM stdin;
\.
COPY journal_checkpoints (domain, thread_id, namespace, checkpoint_id, parent_id, run_id, metadata_type, metadata, value_type, value) FROM stdin;
\.
COPY journal_checkpoint_writes (domain, thread_id, namespace, checkpoint_id, task_id, "position", task_path, channel, value_type, value) FROM stdin;
\.
COPY journal_limits (domain, name, concurrency, rate, per, per_group, deferred_until, deferred_why) FROM stdin;
default	hourly	\N	1	3600	\N	\N	\N
\.
COPY journal_limit_places (intent_id, path, domain, name, group_name, start_id) FROM stdin;
\.
COPY journal_limit_starts (id, domain, name, at) FROM stdin;
1	default	hourly	2020-01-01 11:39:32.976+00
\.
SELECT setval(pg_get_serial_sequence('journal_limit_starts', 'id'), 1);
COPY journal_pauses (domain, kind, since, why) FROM stdin;
\.
COPY journal_schedules (domain, name, kind, version, payload, cron, every_s, zone, overlap, catch_up_s, words, next_tick, last_tick, last_run_id, skipped, timer_id, spent_timer_id) FROM stdin;
\.
COPY journal_failures (intent_id, number, at, attempt, error_group, error_type, site, message, traceback) FROM stdin;
60	1	2020-01-01 11:39:32.788+00	1	03c036e376	ConnectionError	__main__:39 in fail	ConnectionError: old bad I	Traceback (most recent call last):\n  File "tests/replay/stored/stories_0009.py", line 45, in doomed\n    return world.fail(name) if name.startswith("bad") else world.do(name)\n           ^^^^^^^^^^^^^^^^\n  File "tests/replay/stored/make.py", line 39, in fail\n    raise ConnectionError(f"old {name}")\nConnectionError: old bad I
64	1	2020-01-01 11:39:33.003+00	1	03c036e376	ConnectionError	__main__:39 in fail	ConnectionError: old bad J	Traceback (most recent call last):\n  File "tests/replay/stored/stories_0009.py", line 45, in doomed\n    return world.fail(name) if name.startswith("bad") else world.do(name)\n           ^^^^^^^^^^^^^^^^\n  File "tests/replay/stored/make.py", line 39, in fail\n    raise ConnectionError(f"old {name}")\nConnectionError: old bad J
66	1	2020-01-01 11:39:33.057+00	1	6d9af10cb5	ConnectionError	__main__:39 in fail	ConnectionError: old flaky	Traceback (most recent call last):\n  File "tests/replay/stored/stories_0009.py", line 110, in error_to_try_again\n    return world.end(intent, [before, intent.step("flaky", effect, "flaky")])\n                                      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File "journal/engine/handler/intent.py", line 101, in step\n    value: T = run_sync(self._step(StepRun, BLOCKING, name, function, args, kwargs).run())\n               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File "journal/engine/runners.py", line 209, in run_sync\n    coroutine.send(None)\n  File "journal/engine/handler/steps.py", line 68, in run\n    return await self._run()\n           ^^^^^^^^^^^^^^^^^\n  File "journal/engine/handler/steps.py", line 77, in _run\n    return await self._replay_or_run(entry)\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File "journal/engine/handler/steps.py", line 107, in _replay_or_run\n    if (value := await trying) is not _NOTHING:\n                 ^^^^^^^^^^^^\n  File "journal/engine/handler/steps.py", line 146, in _try\n    return await self._after_error(entry, scope, error)\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File "journal/engine/handler/steps.py", line 245, in _after_error\n    raise error\n  File "journal/engine/handler/steps.py", line 137, in _try\n    value = await self.perform(scope, entry)\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File "journal/engine/handler/steps.py", line 168, in perform\n    value = await self.runner.call(\n            ^^^^^^^^^^^^^^^^^^^^^^^\n  File "journal/engine/runners.py", line 118, in call\n    value = _started(on_start, function, *args)\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File "journal/engine/runners.py", line 35, in _started\n    return function(*args)\n           ^^^^^^^^^^^^^^^\n  File "tests/replay/stored/make.py", line 39, in fail\n    raise ConnectionError(f"old {name}")\nConnectionError: old flaky
\.
COPY journal_redactions (domain, kind, field) FROM stdin;
\.
COPY journal_workers (id, domain, owner_id, concurrency, started_at, stopped_at) FROM stdin;
\.
COPY journal_handlers (worker_id, kind, version, upgrades, limit_name) FROM stdin;
\.
COPY journal_kind_blocks (domain, kind, block) FROM stdin;
\.
COPY journal_subjects (domain, subject, intent_id) FROM stdin;
default	messages:buyer	1
default	messages:answers	4
default	messages:votes	5
default	messages:late	23
default	messages:outbox	45
default	messages:outbox	46
default	messages:outbox	47
default	messages:outbox	48
default	messages:outbox	49
default	messages:outbox	50
\.
COMMIT;
