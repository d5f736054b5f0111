\set ON_ERROR_STOP on
BEGIN;
SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO';
SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;

CREATE TABLE journal_version (version_num VARCHAR(32) NOT NULL, CONSTRAINT journal_version_pkc PRIMARY KEY (version_num));

INSERT INTO journal_version VALUES ('0015');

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

CREATE INDEX journal_messages_sender ON journal_messages (sender_id) WHERE sender_id IS NOT NULL;

CREATE UNIQUE INDEX journal_messages_slot ON journal_messages (domain, recipient, slot) WHERE slot IS NOT NULL AND superseded_by IS NULL;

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

CREATE INDEX journal_tasks_parent ON journal_tasks (domain, parent_id);

CREATE UNIQUE INDEX journal_tasks_folded ON journal_tasks (domain, folded_id);

CREATE INDEX journal_tasks_open ON journal_tasks (domain, status) WHERE status <> 'completed' AND status <> 'deleted';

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

-- 0010: The order of durable calls, waits with no due time, undo on cancellation, weights and hooks.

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

ALTER TABLE journal_limits ADD COLUMN rate_per_group INTEGER;

ALTER TABLE journal_limit_places ADD COLUMN units BIGINT DEFAULT 1 NOT NULL;

ALTER TABLE journal_limit_starts ADD COLUMN units BIGINT DEFAULT 1 NOT NULL;

ALTER TABLE journal_limit_starts ADD COLUMN group_name TEXT;

CREATE INDEX journal_limit_starts_group
        ON journal_limit_starts (domain, name, group_name, at) WHERE group_name IS NOT NULL;

CREATE TABLE journal_limit_requests (
    intent_id BIGINT NOT NULL, 
    name TEXT NOT NULL, 
    units BIGINT DEFAULT 1 NOT NULL, 
    PRIMARY KEY (intent_id, name)
);

CREATE TABLE journal_limit_reservations (
    domain TEXT NOT NULL, 
    name TEXT NOT NULL, 
    group_name TEXT NOT NULL, 
    intent_id BIGINT NOT NULL, 
    units BIGINT DEFAULT 1 NOT NULL, 
    priority BIGINT DEFAULT 0 NOT NULL, 
    since TIMESTAMP WITH TIME ZONE NOT NULL, 
    until TIMESTAMP WITH TIME ZONE NOT NULL, 
    state TEXT, 
    PRIMARY KEY (domain, name, group_name)
);

CREATE TABLE journal_failure_hooks (
    domain TEXT NOT NULL, 
    kind TEXT NOT NULL, 
    PRIMARY KEY (domain, kind)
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
    used AS (
        SELECT p.domain, p.name, p.group_name, sum(p.units) AS in_use, 0 AS started
        FROM journal_limit_places p
        WHERE (SELECT state FROM journal_intents WHERE id = p.intent_id) = 'running'
        GROUP BY p.domain, p.name, p.group_name
        UNION ALL
        SELECT s.domain, s.name, coalesce(s.group_name, ''), 0, sum(s.units)
        FROM journal_limit_starts s JOIN journal_limits l ON l.domain = s.domain AND l.name = s.name
        WHERE extract(epoch FROM statement_timestamp() - s.at) < l.per GROUP BY s.domain, s.name, s.group_name
    ),
    pools AS (
        SELECT l.domain, l.name, '' AS group_name, l.concurrency, l.rate, l.per,
            coalesce(sum(u.in_use), 0) AS in_use, coalesce(sum(u.started), 0) AS started,
            CASE WHEN NOT deferred_until <= statement_timestamp()
                THEN 'deferred for ' || CASE WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 120 THEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) || ' s' WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 7200 THEN ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 60) || ' min' WHEN (-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) < 172800 THEN ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 3600) || ' h' ELSE ((-CAST(trunc(extract(epoch FROM statement_timestamp() - deferred_until)) AS bigint)) / 86400) || ' days' END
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
    ), 
    wanted AS (
        SELECT r.intent_id, r.name, r.units, row_number() OVER (
            PARTITION BY r.intent_id
            ORDER BY asked.name IS NOT NULL, coalesce(asked.deferral, coalesce(CASE
            WHEN asked_share.in_use + r.units > asked_share.concurrency AND r.units <= asked_share.concurrency
                THEN asked_share.in_use || ' of ' || asked_share.concurrency || ' in use' || ' by group ''' || i.group_name || ''''
            WHEN asked_share.started + r.units > asked_share.rate AND r.units <= asked_share.rate
                THEN asked_share.started || ' of ' || asked_share.rate || ' used in '
                    || replace(asked_share.per || ' s', '.0 s', ' s') || ' by group ''' || i.group_name || ''''
        END, CASE
            WHEN asked.in_use + r.units > asked.concurrency AND r.units <= asked.concurrency
                THEN asked.in_use || ' of ' || asked.concurrency || ' in use' || ''
            WHEN asked.started + r.units > asked.rate AND r.units <= asked.rate
                THEN asked.started || ' of ' || asked.rate || ' used in '
                    || replace(asked.per || ' s', '.0 s', ' s') || ''
        END) || CASE WHEN r.units > 1 THEN ', and it needs ' || r.units ELSE '' END) IS NULL, r.name
        ) AS place
        FROM journal_limit_requests r JOIN journal_intents i ON i.id = r.intent_id
        
        LEFT JOIN pools asked ON asked.domain = i.domain AND asked.name = r.name
            AND asked.group_name = ''
        LEFT JOIN pools asked_share ON asked_share.domain = i.domain
            AND asked_share.name = r.name
            AND asked_share.group_name = nullif(i.group_name, '')
        WHERE i.awaited_limit <> ''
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
                CASE WHEN step.name IS NULL THEN coalesce(wanted.name, nullif(i.awaited_limit, '')) END) AS undefined,
            CASE WHEN coalesce(step.deferral, coalesce(CASE
            WHEN step_share.in_use + coalesce(wanted.units, 1) > step_share.concurrency AND coalesce(wanted.units, 1) <= step_share.concurrency
                THEN step_share.in_use || ' of ' || step_share.concurrency || ' in use' || ' by group ''' || i.group_name || ''''
            WHEN step_share.started + coalesce(wanted.units, 1) > step_share.rate AND coalesce(wanted.units, 1) <= step_share.rate
                THEN step_share.started || ' of ' || step_share.rate || ' used in '
                    || replace(step_share.per || ' s', '.0 s', ' s') || ' by group ''' || i.group_name || ''''
        END, CASE
            WHEN step.in_use + coalesce(wanted.units, 1) > step.concurrency AND coalesce(wanted.units, 1) <= step.concurrency
                THEN step.in_use || ' of ' || step.concurrency || ' in use' || ''
            WHEN step.started + coalesce(wanted.units, 1) > step.rate AND coalesce(wanted.units, 1) <= step.rate
                THEN step.started || ' of ' || step.rate || ' used in '
                    || replace(step.per || ' s', '.0 s', ' s') || ''
        END) || CASE WHEN coalesce(wanted.units, 1) > 1 THEN ', and it needs ' || coalesce(wanted.units, 1) ELSE '' END) IS NULL AND coalesce(own.deferral, coalesce(CASE
            WHEN own_share.in_use + 1 > own_share.concurrency AND 1 <= own_share.concurrency
                THEN own_share.in_use || ' of ' || own_share.concurrency || ' in use' || ' by group ''' || i.group_name || ''''
            WHEN own_share.started + 1 > own_share.rate AND 1 <= own_share.rate
                THEN own_share.started || ' of ' || own_share.rate || ' used in '
                    || replace(own_share.per || ' s', '.0 s', ' s') || ' by group ''' || i.group_name || ''''
        END, CASE
            WHEN own.in_use + 1 > own.concurrency AND 1 <= own.concurrency
                THEN own.in_use || ' of ' || own.concurrency || ' in use' || ''
            WHEN own.started + 1 > own.rate AND 1 <= own.rate
                THEN own.started || ' of ' || own.rate || ' used in '
                    || replace(own.per || ' s', '.0 s', ' s') || ''
        END) || CASE WHEN 1 > 1 THEN ', and it needs ' || 1 ELSE '' END) IS NOT NULL THEN own.name
                ELSE coalesce(step.name, own.name) END AS limit_name,
            coalesce(coalesce(step.deferral, coalesce(CASE
            WHEN step_share.in_use + coalesce(wanted.units, 1) > step_share.concurrency AND coalesce(wanted.units, 1) <= step_share.concurrency
                THEN step_share.in_use || ' of ' || step_share.concurrency || ' in use' || ' by group ''' || i.group_name || ''''
            WHEN step_share.started + coalesce(wanted.units, 1) > step_share.rate AND coalesce(wanted.units, 1) <= step_share.rate
                THEN step_share.started || ' of ' || step_share.rate || ' used in '
                    || replace(step_share.per || ' s', '.0 s', ' s') || ' by group ''' || i.group_name || ''''
        END, CASE
            WHEN step.in_use + coalesce(wanted.units, 1) > step.concurrency AND coalesce(wanted.units, 1) <= step.concurrency
                THEN step.in_use || ' of ' || step.concurrency || ' in use' || ''
            WHEN step.started + coalesce(wanted.units, 1) > step.rate AND coalesce(wanted.units, 1) <= step.rate
                THEN step.started || ' of ' || step.rate || ' used in '
                    || replace(step.per || ' s', '.0 s', ' s') || ''
        END) || CASE WHEN coalesce(wanted.units, 1) > 1 THEN ', and it needs ' || coalesce(wanted.units, 1) ELSE '' END), coalesce(own.deferral, coalesce(CASE
            WHEN own_share.in_use + 1 > own_share.concurrency AND 1 <= own_share.concurrency
                THEN own_share.in_use || ' of ' || own_share.concurrency || ' in use' || ' by group ''' || i.group_name || ''''
            WHEN own_share.started + 1 > own_share.rate AND 1 <= own_share.rate
                THEN own_share.started || ' of ' || own_share.rate || ' used in '
                    || replace(own_share.per || ' s', '.0 s', ' s') || ' by group ''' || i.group_name || ''''
        END, CASE
            WHEN own.in_use + 1 > own.concurrency AND 1 <= own.concurrency
                THEN own.in_use || ' of ' || own.concurrency || ' in use' || ''
            WHEN own.started + 1 > own.rate AND 1 <= own.rate
                THEN own.started || ' of ' || own.rate || ' used in '
                    || replace(own.per || ' s', '.0 s', ' s') || ''
        END) || CASE WHEN 1 > 1 THEN ', and it needs ' || 1 ELSE '' END)) AS no_room,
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
        LEFT JOIN wanted ON wanted.intent_id = i.id AND wanted.place = 1
        
        LEFT JOIN pools own ON own.domain = i.domain AND own.name = CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END
            AND own.group_name = ''
        LEFT JOIN pools own_share ON own_share.domain = i.domain
            AND own_share.name = CASE WHEN served.kind IS NULL THEN i.limit_name ELSE served.limit_name END
            AND own_share.group_name = nullif(i.group_name, '') 
        LEFT JOIN pools step ON step.domain = i.domain AND step.name = coalesce(wanted.name, nullif(i.awaited_limit, ''))
            AND step.group_name = ''
        LEFT JOIN pools step_share ON step_share.domain = i.domain
            AND step_share.name = coalesce(wanted.name, nullif(i.awaited_limit, ''))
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
        CASE WHEN state = 'pending' AND early AND waiting_on IS NOT NULL AND EXISTS (
            SELECT 1 FROM journal_waits w
            WHERE w.intent_id = facts.id AND substr(w.topic, 1, 7) = 'budget:'
        ) THEN 'budget'
        WHEN state = 'pending' AND NOT early AND behind IS NULL AND unhandled IS NULL THEN CASE WHEN paused THEN 'pause'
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

CREATE OR REPLACE VIEW journal_limited AS 
    WITH uses (domain, name, in_use, waiting) AS (
        SELECT domain, name, 0, 0 FROM journal_limits
        UNION ALL
        SELECT p.domain, p.name, p.units, 0 FROM journal_limit_places p
        WHERE (SELECT state FROM journal_intents WHERE id = p.intent_id) = 'running'
        UNION ALL
        SELECT i.domain, i.limit_name, 0, CASE WHEN i.next_attempt_at <= statement_timestamp() THEN 1 ELSE 0 END
        FROM journal_intents i WHERE i.settled_at IS NULL AND i.limit_name IS NOT NULL
        UNION ALL
        SELECT i.domain, coalesce(r.name, i.awaited_limit), 0, CASE WHEN i.next_attempt_at <= statement_timestamp() THEN 1 ELSE 0 END
        FROM journal_intents i LEFT JOIN journal_limit_requests r ON r.intent_id = i.id
        WHERE i.settled_at IS NULL AND i.awaited_limit <> ''
            AND coalesce(r.name, i.awaited_limit) <> coalesce(i.limit_name, '')
    ), named AS (
        SELECT domain, name, CAST(sum(in_use) AS bigint) AS in_use, sum(waiting) AS waiting
        FROM uses GROUP BY domain, name
    )
    SELECT n.domain, n.name, l.name IS NOT NULL AS defined, n.in_use, l.concurrency, l.per_group,
        (
            SELECT CAST(coalesce(sum(s.units), 0) AS bigint) FROM journal_limit_starts s
            WHERE s.domain = n.domain AND s.name = n.name AND extract(epoch FROM statement_timestamp() - s.at) < l.per
        ) AS recent_starts,
        l.rate, l.per, n.waiting,
        CASE WHEN NOT deferred_until <= statement_timestamp() THEN deferred_until END AS deferred_until,
        CASE WHEN NOT deferred_until <= statement_timestamp() THEN deferred_why END AS deferred_why,
        l.rate_per_group
    FROM named n LEFT JOIN journal_limits l ON l.domain = n.domain AND l.name = n.name;

CREATE INDEX journal_intents_late ON journal_intents (domain, settled_at)
        WHERE settled_at IS NOT NULL AND settled_at - created_at >= interval '10 minutes';

UPDATE journal_standing SET format = '0010', oldest_code = '0010';

-- 0011: State for subjects, and questions.

CREATE TABLE journal_state_values (
    domain TEXT NOT NULL, 
    subject TEXT NOT NULL, 
    name TEXT NOT NULL, 
    intent_id BIGINT NOT NULL, 
    updated_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    value TEXT NOT NULL, 
    PRIMARY KEY (domain, subject, name)
);

CREATE VIEW journal_state AS 
    SELECT s.domain, s.subject, s.name, s.value, s.updated_at, s.intent_id, i.kind
    FROM journal_state_values s LEFT JOIN journal_intents i ON i.id = s.intent_id;

CREATE TABLE journal_questions (
    id TEXT NOT NULL, 
    intent_id BIGINT NOT NULL, 
    name TEXT NOT NULL, 
    path TEXT NOT NULL, 
    notify_step TEXT NOT NULL, 
    state TEXT NOT NULL, 
    asked_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    expires_at TIMESTAMP WITH TIME ZONE, 
    answered_at TIMESTAMP WITH TIME ZONE, 
    shape TEXT NOT NULL, 
    token TEXT NOT NULL, 
    prompt TEXT NOT NULL, 
    answer TEXT, 
    problem TEXT, 
    PRIMARY KEY (id)
);

CREATE INDEX journal_questions_intent ON journal_questions (intent_id, path);

CREATE INDEX journal_questions_unanswered ON journal_questions (asked_at) WHERE state = 'asked';

UPDATE journal_standing SET format = '0011', oldest_code = '0011';

-- 0012: Large values, stored once as chunks.

CREATE TABLE journal_chunk_scopes (
    id BIGINT NOT NULL, 
    salt BYTEA NOT NULL, 
    PRIMARY KEY (id)
);

CREATE TABLE journal_chunks (
    id BIGSERIAL NOT NULL, 
    scope BIGINT NOT NULL, 
    key BIGINT NOT NULL, 
    key_rest BIGINT NOT NULL, 
    uses BIGINT NOT NULL, 
    children TEXT, 
    PRIMARY KEY (id)
);

CREATE INDEX journal_chunks_key ON journal_chunks (scope, key);

CREATE TABLE journal_chunk_data (
    id BIGINT NOT NULL, 
    data BYTEA NOT NULL, 
    PRIMARY KEY (id)
);

CREATE TABLE journal_chunk_holds (
    intent_id BIGINT NOT NULL, 
    holder TEXT NOT NULL, 
    name TEXT NOT NULL, 
    scope BIGINT NOT NULL, 
    root BIGINT NOT NULL, 
    PRIMARY KEY (intent_id, holder, name)
);

UPDATE journal_standing SET format = '0012', oldest_code = '0012';

-- 0013: What a journal keeps about its encryption.

CREATE TABLE journal_keys (
    id TEXT NOT NULL, 
    tag TEXT NOT NULL, 
    added_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    state TEXT NOT NULL, 
    PRIMARY KEY (id)
);

CREATE TABLE journal_key_users (
    owner_id BIGINT NOT NULL, 
    key_id TEXT NOT NULL, 
    PRIMARY KEY (owner_id)
);

UPDATE journal_standing SET format = '0013', oldest_code = '0013';

-- 0014: Usage and budgets.

ALTER TABLE journal_intents ADD COLUMN budgets TEXT;

CREATE TABLE journal_usage_recent (
    id BIGSERIAL NOT NULL, 
    intent_id BIGINT NOT NULL, 
    mark BIGINT NOT NULL, 
    step TEXT NOT NULL, 
    label TEXT NOT NULL, 
    amounts TEXT NOT NULL, 
    day TEXT NOT NULL, 
    PRIMARY KEY (id)
);

CREATE TABLE journal_usage_steps (
    intent_id BIGINT NOT NULL, 
    mark BIGINT NOT NULL, 
    step TEXT NOT NULL, 
    label TEXT NOT NULL, 
    amounts TEXT NOT NULL, 
    PRIMARY KEY (intent_id, mark)
);

CREATE TABLE journal_usage_trees (
    intent_id BIGINT NOT NULL, 
    amounts TEXT NOT NULL, 
    PRIMARY KEY (intent_id)
);

CREATE TABLE journal_budgets (
    intent_id BIGINT NOT NULL, 
    amounts TEXT NOT NULL, 
    PRIMARY KEY (intent_id)
);

CREATE TABLE journal_usage_days (
    domain TEXT NOT NULL, 
    day TEXT NOT NULL, 
    kind TEXT NOT NULL, 
    group_name TEXT NOT NULL, 
    label TEXT NOT NULL, 
    unit TEXT NOT NULL, 
    whole BIGINT NOT NULL, 
    billionths BIGINT NOT NULL, 
    PRIMARY KEY (domain, day, kind, group_name, label, unit)
);

CREATE VIEW journal_usage AS 
    SELECT domain, CAST(day AS date) AS day, kind, group_name, label, unit,
        CAST(rtrim(rtrim(CAST(round(sum(amount), 9) AS text), '0'), '.') AS numeric) AS amount
    FROM (
        SELECT domain, day, kind, group_name, label, unit,
            whole + billionths * 0.000000001 AS amount
        FROM journal_usage_days
        UNION ALL
        SELECT i.domain, r.day, i.kind, i.group_name, r.label, e.key,
            CAST(e.value AS numeric) * 0.000000001
        FROM journal_usage_recent r JOIN journal_intents i ON i.id = r.intent_id, json_each_text(CAST(r.amounts AS json)) e
    ) AS parts
    GROUP BY domain, parts.day, kind, group_name, label, unit;

UPDATE journal_standing SET format = '0014', oldest_code = '0014';

-- 0015: Statuses, logs and the steps in flight.

CREATE TABLE journal_statuses (
    intent_id BIGINT NOT NULL, 
    at TIMESTAMP WITH TIME ZONE NOT NULL, 
    value TEXT NOT NULL, 
    PRIMARY KEY (intent_id)
);

CREATE TABLE journal_logs (
    intent_id BIGINT NOT NULL, 
    fence BIGINT NOT NULL, 
    number BIGINT NOT NULL, 
    at TIMESTAMP WITH TIME ZONE NOT NULL, 
    attempt INTEGER NOT NULL, 
    level TEXT NOT NULL, 
    step TEXT, 
    message TEXT NOT NULL, 
    PRIMARY KEY (intent_id, fence, number)
);

CREATE TABLE journal_steps_in_flight (
    intent_id BIGINT NOT NULL, 
    name TEXT NOT NULL, 
    fence BIGINT NOT NULL, 
    started_at TIMESTAMP WITH TIME ZONE NOT NULL, 
    PRIMARY KEY (intent_id, name)
);

UPDATE journal_standing SET format = '0015', oldest_code = '0015';

TRUNCATE journal_intents, journal_steps, journal_lines, journal_history, journal_owners, journal_receipts, journal_file_changes, journal_messages, journal_senders, journal_processes, journal_tasks, journal_task_results, journal_task_actions, journal_task_handoffs, journal_task_directories, journal_standing, journal_waits, journal_map_members, journal_events, journal_checkpoints, journal_checkpoint_writes, journal_limits, journal_limit_places, journal_limit_starts, journal_pauses, journal_schedules, journal_failures, journal_redactions, journal_workers, journal_handlers, journal_kind_blocks, journal_subjects, journal_seen, journal_limit_requests, journal_limit_reservations, journal_failure_hooks, journal_state_values, journal_questions, journal_chunk_scopes, journal_chunks, journal_chunk_data, journal_chunk_holds, journal_keys, journal_key_users, journal_usage_recent, journal_usage_steps, journal_usage_trees, journal_budgets, journal_usage_days, journal_statuses, journal_logs, journal_steps_in_flight;
COPY journal_intents (id, domain, kind, key, state, attempt, max_attempts, backoff_s, next_attempt_at, deadline_at, parent_id, owner_id, fence, created_at, started_at, settled_at, version, at_most_once, awaited, in_doubt, cancel_requested, crashes, ending, undo_attempt, waiting_for, machine, trace, subjects, error, payload, result, nonce, has_probe, linked, woken, abandoned, interrupt, timeout_at, waiting_on, attended, needs_format, priority, group_name, limit_name, awaited_limit, scheduled_for, debounce, debounce_until, has_undo, skip_undo, default_retry, budgets) FROM stdin;
1	default	job	done	done	1	2	0	\N	\N	\N	1	1	2020-01-01 11:02:39.826+00	2020-01-01 11:02:39.826+00	2020-01-01 11:02:40.373+00	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"ok"	"ran"	-2590767486704692060	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
2	default	job	rejected	rejected	1	2	0	\N	\N	\N	1	1	2020-01-01 11:02:40.388+00	2020-01-01 11:02:40.388+00	2020-01-01 11:02:40.411+00	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	no such customer	"reject"	\N	-631661530723894767	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
3	default	job	failed	failed	2	2	0	\N	\N	\N	1	2	2020-01-01 11:02:40.441+00	2020-01-01 11:02:40.508+00	2020-01-01 11:02:40.544+00	1	f	f	t	f	0	\N	0	\N	\N	\N	\N	gave up after 2 attempts; last error: OSError: the line is down	"fail"	\N	2682918497615023507	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
4	default	job	cancelled	cancelled	0	2	0	\N	\N	\N	\N	0	2020-01-01 11:02:40.569+00	\N	2020-01-01 11:02:40.576+00	1	f	f	f	t	0	\N	0	\N	\N	\N	\N	cancelled on request	"ok"	\N	-2574303095147410768	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f	\N
5	default	charge	uncertain	uncertain	1	5	0.3914974056086783	\N	\N	\N	1	1	2020-01-01 11:02:40.588+00	2020-01-01 11:02:40.588+00	\N	1	t	f	t	f	0	\N	0	\N	\N	\N	["account"]	it may have happened and must not be repeated (OSError: the line is down)	"fail"	\N	7031373475549121275	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
6	default	job	blocked	pending	0	2	0	2020-01-01 11:02:40.64+00	\N	\N	\N	0	2020-01-01 11:02:40.64+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["account"]	\N	"ok"	\N	-8333800382360078537	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f	\N
7	default	job	pending	pending	0	2	0	2020-01-01 11:02:40.657+00	\N	\N	\N	0	2020-01-01 11:02:40.657+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"ok"	\N	3694679641726734725	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f	\N
8	default	job	running	running	1	2	0	\N	\N	\N	1	1	2020-01-01 11:02:40.662+00	2020-01-01 11:02:40.662+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"die"	\N	7889978117528300634	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
9	default	messages.deliver	message	pending	0	5	0	2020-01-01 11:02:40.941+00	\N	\N	\N	0	2020-01-01 11:02:40.941+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:inbox"]	\N	{"to":"inbox","body":{"hello":"world"},"slot":"greeting"}	\N	-3151500290390697666	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f	\N
10	default	tasks.create	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 11:02:40.966+00	2020-01-01 11:02:40.966+00	2020-01-01 11:02:41.012+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:root"]	\N	{"tasks":["root"]}	null	-3946857946597295187	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
11	default	tasks.delegate	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 11:02:41.015+00	2020-01-01 11:02:41.015+00	2020-01-01 11:02:41.036+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:finished", "task:host:root"]	\N	{"tasks":["finished","root"]}	null	3184014006073350473	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
12	default	messages.deliver	\N	done	0	\N	0	\N	\N	\N	\N	1	2020-01-01 11:02:41.041+00	\N	2020-01-01 11:02:41.041+00	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:tasks:root"]	\N	{"to":"tasks:root","body":{"child":"finished","outcome":"completed"}}	null	4740257009452975504	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	\N	f	f	\N
13	default	tasks.complete	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 11:02:41.041+00	2020-01-01 11:02:41.041+00	2020-01-01 11:02:41.098+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:finished", "task:host:root"]	\N	{"tasks":["finished","root"],"messages":[{"task":"root","child":"finished","start":0}]}	null	-7274673537510115408	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
14	default	tasks.delegate	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 11:02:41.102+00	2020-01-01 11:02:41.102+00	2020-01-01 11:02:41.123+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:root", "task:host:working"]	\N	{"tasks":["working","root"]}	null	6657496722289828025	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
15	default	tasks.create	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 11:02:41.127+00	2020-01-01 11:02:41.127+00	2020-01-01 11:02:41.193+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:deleted"]	\N	{"tasks":["deleted"]}	null	-1726546688402401604	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
16	default	tasks.delete	\N	done	1	\N	0	\N	\N	\N	2	1	2020-01-01 11:02:41.211+00	2020-01-01 11:02:41.211+00	2020-01-01 11:02:41.253+00	1	f	f	f	f	0	\N	0	\N	host	\N	["task:host:deleted"]	\N	{"tasks":["deleted"]}	null	-1603737177903252250	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
18	agency	export	\N	pending	0	5	0	2020-01-01 11:02:41.37+00	\N	\N	\N	0	2020-01-01 11:02:41.37+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"final"	\N	-6663397295828743180	\N	f	f	f	f	\N	\N	f	\N	0	tenant	\N		\N	doc	\N	\N	f	f	\N
17	agency	export	\N	cancelled	0	5	0	\N	\N	\N	\N	1	2020-01-01 11:02:41.349+00	\N	2020-01-01 11:02:41.37+00	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	replaced by intent 18	"draft"	\N	-5075755124770632292	\N	f	f	f	f	\N	\N	f	\N	0		\N		\N	doc	\N	\N	f	f	\N
19	agency	export	\N	pending	0	5	0	2020-01-01 11:02:41.393+00	\N	\N	\N	0	2020-01-01 11:02:41.393+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"urgent"	\N	-177361984470099401	\N	f	f	f	f	\N	\N	f	\N	5		\N		\N	\N	\N	\N	f	f	\N
21	agency	login	login	failed	1	1	0	\N	\N	\N	3	1	2020-01-01 11:02:41.413+00	2020-01-01 11:02:41.413+00	2020-01-01 11:02:41.485+00	1	f	f	t	f	0	\N	0	\N	\N	\N	\N	gave up after 1 attempt; last error: PermissionError: locked out	{"password":"hunter2"}	\N	-5893469943209776468	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
26	helpdesk	turn	\N	done	1	5	0	\N	\N	\N	4	1	2020-01-01 11:02:42.315+00	2020-01-01 11:02:42.315+00	2020-01-01 11:02:42.437+00	1	f	f	f	f	0	\N	0	\N	\N	\N	["chat"]	\N	"hello"	[1,true]	-6558988384556184224	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
24	agency	read	\N	pending	0	5	0	\N	\N	20	\N	0	2020-01-01 11:02:41.694+00	\N	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"c"	\N	4394385536417587707	\N	t	f	f	f	\N	its turn in map 'all'	f	\N	0		\N		\N	\N	\N	\N	f	f	\N
20	agency	research	research	pending	0	5	0	\N	\N	\N	3	1	2020-01-01 11:02:41.402+00	2020-01-01 11:02:41.59+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["topic"]	\N	["a","b","c"]	\N	-2240781453677204382	f	t	f	f	f	\N	the 3 children of map 'all'	f	\N	0		\N		\N	\N	\N	f	f	f	\N
22	agency	read	\N	pending	0	5	0	\N	\N	20	3	1	2020-01-01 11:02:41.694+00	2020-01-01 11:02:41.729+00	\N	1	f	t	f	f	0	\N	0	approval of a	\N	\N	\N	\N	"a"	\N	4394385536417587707	f	t	f	f	f	\N	a message to 'approval of a'	f	\N	0		\N		\N	\N	\N	f	f	f	\N
23	agency	read	\N	pending	0	5	0	\N	\N	20	3	1	2020-01-01 11:02:41.694+00	2020-01-01 11:02:41.729+00	\N	1	f	t	f	f	0	\N	0	approval of b	\N	\N	\N	\N	"b"	\N	4394385536417587707	f	t	f	f	f	\N	a message to 'approval of b'	f	\N	0		\N		\N	\N	\N	f	f	f	\N
25	agency	schedules.timer	\N	pending	0	\N	0	2020-01-01 11:02:43+00	\N	\N	\N	0	2020-01-01 11:02:42.214+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	"pulse"	\N	-5954710602384180323	\N	f	f	f	f	\N	the next tick of the schedule 'pulse'	f	\N	2147483647		\N		\N	\N	\N	\N	f	f	\N
28	helpdesk	report	report	pending	0	5	0	\N	\N	\N	4	1	2020-01-01 11:02:42.481+00	2020-01-01 11:02:42.542+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	3	\N	-4575232816635968160	f	t	f	f	f	\N	a higher budget for intent 28, which has spent its 150 tokens	f	\N	0		\N		\N	\N	\N	f	f	f	[28]
27	helpdesk	turn	asks	pending	0	5	0	\N	\N	\N	4	1	2020-01-01 11:02:42.467+00	2020-01-01 11:02:42.542+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["chat"]	\N	"refund"	\N	-4186598570913907242	f	t	f	f	f	\N	an answer to 'send'	f	\N	0	tenant	\N		\N	\N	\N	f	f	f	\N
29	helpdesk	login	ada	failed	1	1	0	\N	\N	\N	4	1	2020-01-01 11:02:42.98+00	2020-01-01 11:02:42.98+00	2020-01-01 11:02:42.989+00	1	f	f	t	f	0	\N	0	\N	\N	\N	\N	gave up after 1 attempt; last error: PermissionError: locked out	null	\N	-5135909441638678295	f	f	f	f	f	\N	\N	f	\N	0		\N		\N	\N	\N	f	f	f	\N
30	helpdesk	on_failure	\N	pending	0	5	0	2020-01-01 11:02:42.989+00	\N	29	\N	0	2020-01-01 11:02:42.989+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	{"id":29,"kind":"login","key":"ada","state":"failed","attempt":1,"max_attempts":1,"backoff_s":0.0,"next_attempt_at":null,"deadline_at":null,"payload":null,"result":null,"error":"gave up after 1 attempt; last error: PermissionError: locked out","parent_id":null,"owner_id":4,"fence":1,"created_at":"2027-01-02T11:02:42.980000Z","settled_at":"2027-01-02T11:02:42.989000Z","status":null}	\N	2824246128970207878	\N	f	f	f	f	\N	\N	f	\N	1		\N		\N	\N	\N	\N	f	f	\N
\.
SELECT setval(pg_get_serial_sequence('journal_intents', 'id'), 30);
COPY journal_steps (intent_id, name, finished_at, result, sort, state, error, started_at, seq, fence, tries, after_child, follows, body, began, ended, began_s, ended_s, prompt, spawned, interrupted, function, once, about, given, message_id) FROM stdin;
1	prepare	2020-01-01 11:02:39.842+00	"ready"	step	done	\N	2020-01-01 11:02:39.837+00	1	1	0	0	\N		1	1048577	9.474200123804621e-05	0.004264193998096744	t	f	f	str	f	\N	\N	\N
2	prepare	2020-01-01 11:02:40.399+00	"ready"	step	done	\N	2020-01-01 11:02:40.392+00	1	1	0	0	\N		1	1048577	3.898800059687346e-05	0.005045278998295544	t	f	f	str	f	\N	\N	\N
3	prepare	2020-01-01 11:02:40.453+00	"ready"	step	done	\N	2020-01-01 11:02:40.446+00	1	1	0	0	\N		1	1048577	4.580799941322766e-05	0.004142351001064526	t	f	f	str	f	\N	\N	\N
5	prepare	2020-01-01 11:02:40.62+00	"ready"	step	done	\N	2020-01-01 11:02:40.613+00	1	1	0	0	\N		1	1048577	3.9218000893015414e-05	0.005646105000778334	t	f	f	str	f	\N	\N	\N
8	prepare	2020-01-01 11:02:40.671+00	"ready"	step	done	\N	2020-01-01 11:02:40.663+00	1	1	0	0	\N		1	1048577	3.357999958097935e-05	0.00207433499963372	t	f	f	str	f	\N	\N	\N
20	token	2020-01-01 11:02:41.619+00	"8d5f99fa8c9b8928402bbbc2556ffd8a"	step	done	\N	2020-01-01 11:02:41.606+00	1	1	0	0	\N		1	1048577	6.80819975968916e-05	0.009845962998952018	t	f	f	lambda: intent token	f	\N	\N	\N
20	plan > llm	2020-01-01 11:02:41.66+00	null	step	done	\N	2020-01-01 11:02:41.637+00	3	1	0	0	\N	plan	1	1048577	5.6363998737651855e-05	0.008990586000436451	t	f	f	Intent.emit	f	\N	\N	\N
20	plan	2020-01-01 11:02:41.67+00	null	step	done	\N	2020-01-01 11:02:41.631+00	2	1	0	0	\N		1048578	2097154	0.02390872799878707	0.061216160996991675	t	f	f	Intent.step	f	\N	\N	\N
20	card	2020-01-01 11:02:41.681+00	{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"card","arguments":[{"text":"{\\"$journal\\": {\\"types\\":0},\\n\\"$value\\":\\"card\\"}"}]}	step	caught	ConnectionError: card	2020-01-01 11:02:41.676+00	4	1	0	0	\N		2097155	3145731	0.06770679599867435	0.07227559399689198	t	f	f	_agency.<locals>.decline	f	\N	\N	\N
20	invoice	2020-01-01 11:02:41.691+00	"invoice"	step	done	\N	2020-01-01 11:02:41.687+00	5	1	0	0	\N		3145732	4194308	0.07805987599931541	0.08158737999838195	t	f	f	_agency.<locals>.effect	f	\N	\N	\N
20	all	2020-01-01 11:02:41.694+00	[20,[22,23,24],2]	map	done	\N	2020-01-01 11:02:41.667+00	6	0	0	0	\N		4194309	0	0.08462332999988575	0	t	f	f	operation read	f	\N	\N	\N
22	ask	2020-01-01 11:02:41.826+00	"read a"	step	done	\N	2020-01-01 11:02:41.819+00	1	1	0	0	\N		1	1048577	3.878799907397479e-05	0.07720087399866316	t	f	f	_agency.<locals>.effect	f	\N	\N	\N
23	ask	2020-01-01 11:02:41.837+00	"read b"	step	done	\N	2020-01-01 11:02:41.836+00	1	1	0	0	\N		1	1048577	4.1611998312873766e-05	0.08490637200156925	t	f	f	_agency.<locals>.effect	f	\N	\N	\N
22	receive approval of a#1	2020-01-01 11:02:41.843+00	null	receive	begun	\N	\N	2	0	0	0	\N		1048578	0	0.09419983100087848	0	t	f	f	receive approval of a	f	\N	\N	\N
23	receive approval of b#1	2020-01-01 11:02:41.853+00	null	receive	begun	\N	\N	2	0	0	0	\N		1048578	0	0.1004759159986861	0	t	f	f	receive approval of b	f	\N	\N	\N
26	>history>state	2020-01-01 11:02:42.373+00	0	note	begun	\N	\N	1	0	0	0	\N	\N	0	0	0	0	f	f	f	\N	f	\N	\N	\N
26	draft	2020-01-01 11:02:42.373+00	{"$chunks": {"form":"str","size":98889,"digest":"c1e1a28cc601f8423c82299fd88be0682bd82aa50e7a16753aed45976e8256d1","root":47}}	step	done	\N	2020-01-01 11:02:42.365+00	2	1	0	0	\N		1	1048577	4.554800034384243e-05	0.026489749001484597	t	f	f	_helpdesk.<locals>.draft	f	\N	\N	\N
26	summarise#1	2020-01-01 11:02:42.428+00	1	step	done	\N	2020-01-01 11:02:42.426+00	3	1	0	0	\N		1048578	2097154	0.08316008100155159	0.08468795099906856	t	f	f	_helpdesk.<locals>.summarise	f	32adfffd920136ae777b operating.stored.helpdesk	\N	\N
28	page 0	2020-01-01 11:02:42.587+00	0	step	done	\N	2020-01-01 11:02:42.562+00	1	1	0	0	\N		1	1048577	3.2659001590218395e-05	0.010960942003293894	t	f	f	_helpdesk.<locals>.draft	f	\N	\N	\N
28	page 1	2020-01-01 11:02:42.616+00	1	step	done	\N	2020-01-01 11:02:42.604+00	2	1	0	0	\N		1048578	2097154	0.03191527600210975	0.038675794003211195	t	f	f	_helpdesk.<locals>.draft	f	\N	\N	\N
27	>history>state	2020-01-01 11:02:42.621+00	26	note	begun	\N	\N	1	0	0	0	\N	\N	0	0	0	0	f	f	f	\N	f	\N	\N	\N
27	draft	2020-01-01 11:02:42.621+00	{"$chunks": {"form":"str","size":98889,"digest":"c1e1a28cc601f8423c82299fd88be0682bd82aa50e7a16753aed45976e8256d1","root":47}}	step	done	\N	2020-01-01 11:02:42.616+00	2	1	0	0	\N		1	1048577	4.5396998757496476e-05	0.043021122000936884	t	f	f	_helpdesk.<locals>.draft	f	\N	\N	\N
28	page 2	2020-01-01 11:02:42.638+00	null	step	begun	\N	\N	3	0	0	0	\N		2097155	0	0.04594980900219525	0	t	f	f	_helpdesk.<locals>.draft	f	\N	\N	\N
27	summarise#1	2020-01-01 11:02:42.649+00	3	step	done	\N	2020-01-01 11:02:42.642+00	3	1	0	0	\N		1048578	2097154	0.06519610900068074	0.07041238300007535	t	f	f	_helpdesk.<locals>.summarise	f	54795f125dd7de7b5114 operating.stored.helpdesk	\N	\N
27	send	2020-01-01 11:02:42.653+00	null	question	begun	\N	2020-01-01 11:02:42.642+00	4	0	0	0	\N		2097155	0	0.07474218399875099	0	t	f	f		f	ce787d9763cdbd7bfc5e84690df8ef8b	\N	\N
\.
COPY journal_lines (intent_id, subject, domain, place, joins_at) FROM stdin;
5	account	default	000000000001	\N
6	account	default	000000000002	\N
9	messages:inbox	default	000000000001	\N
20	topic	agency	000000000001	\N
27	chat	helpdesk	000000000001	\N
\.
COPY journal_history (id, intent_id, at, event, attempt, owner_id, started_at, detail) FROM stdin;
1	2	2020-01-01 11:02:40.411+00	rejected	1	1	2020-01-01 11:02:40.388+00	no such customer
2	3	2020-01-01 11:02:40.47+00	attempt failed	1	1	2020-01-01 11:02:40.441+00	OSError: the line is down
3	3	2020-01-01 11:02:40.544+00	attempt failed	2	1	2020-01-01 11:02:40.508+00	OSError: the line is down
4	3	2020-01-01 11:02:40.544+00	failed	2	1	2020-01-01 11:02:40.508+00	gave up after 2 attempts; last error: OSError: the line is down
5	4	2020-01-01 11:02:40.576+00	cancel requested	0	\N	\N	
6	4	2020-01-01 11:02:40.576+00	cancelled	0	\N	\N	cancelled on request
7	5	2020-01-01 11:02:40.626+00	attempt failed	1	1	2020-01-01 11:02:40.588+00	OSError: the line is down
8	5	2020-01-01 11:02:40.626+00	uncertain	1	1	2020-01-01 11:02:40.588+00	it may have happened and must not be repeated (OSError: the line is down)
9	17	2020-01-01 11:02:41.37+00	cancelled	0	\N	\N	replaced by intent 18
10	21	2020-01-01 11:02:41.485+00	attempt failed	1	3	2020-01-01 11:02:41.413+00	PermissionError: locked out
11	21	2020-01-01 11:02:41.485+00	failed	1	3	2020-01-01 11:02:41.413+00	gave up after 1 attempt; last error: PermissionError: locked out
12	29	2020-01-01 11:02:42.989+00	attempt failed	1	4	2020-01-01 11:02:42.98+00	PermissionError: locked out
13	29	2020-01-01 11:02:42.989+00	failed	1	4	2020-01-01 11:02:42.98+00	gave up after 1 attempt; last error: PermissionError: locked out
\.
SELECT setval(pg_get_serial_sequence('journal_history', 'id'), 13);
COPY journal_owners (id, domain, token, machine, pid, boot, namespace, start_ticks, started_at, lease_until, ended_at, closed_at, evicted_at) FROM stdin;
1	default	owner1	host	100	boot	namespace	1	2020-01-01 11:02:39.809+00	2020-01-01 11:03:09.809+00	\N	\N	\N
2	default	owner2	host	100	boot	namespace	1	2020-01-01 11:02:40.93+00	2020-01-01 11:03:10.93+00	2020-01-01 11:02:41.266+00	\N	\N
3	agency	owner3	host	100	boot	namespace	1	2020-01-01 11:02:41.319+00	2020-01-01 11:03:11.59+00	2020-01-01 11:02:42.254+00	\N	\N
4	helpdesk	owner4	host	100	boot	namespace	1	2020-01-01 11:02:42.291+00	2020-01-01 11:03:12.542+00	2020-01-01 11:02:43.009+00	\N	\N
\.
SELECT setval(pg_get_serial_sequence('journal_owners', 'id'), 4);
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
default	finished	completed	1	0	root	root	2	\N	f	f	\N	f	\N	\N	\N	0	\N	\N	35d6cbd33ccf5eb2	finished	2020-01-01 11:02:41.015+00	2020-01-01 11:02:41.041+00	\N	[]	[]	\N	"all green"	"all green"	{}
default	working	active	1	0	root	root	2	\N	f	f	\N	f	\N	\N	\N	0	\N	\N	35d6cbd33ccf5eb2	working	2020-01-01 11:02:41.102+00	2020-01-01 11:02:41.102+00	\N	[]	[]	\N	\N	\N	{}
default	root	delegated	1	0	\N	\N	2	\N	f	f	\N	f	\N	\N	\N	0	working	finished	\N	root	2020-01-01 11:02:40.966+00	2020-01-01 11:02:41.102+00	\N	["working"]	["finished", "working"]	\N	"all green"	\N	{}
default	deleted	deleted	2	0	\N	\N	\N	\N	f	f	\N	f	\N	\N	\N	0	\N	\N	\N	deleted	2020-01-01 11:02:41.127+00	2020-01-01 11:02:41.211+00	\N	[]	[]	\N	\N	\N	{}
\.
COPY journal_task_results (id, domain, task_id, child_id, outcome, at, error, result) FROM stdin;
1	default	root	finished	completed	2020-01-01 11:02:41.041+00	\N	"all green"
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
0015	0015	\N	\N	\N
\.
COPY journal_waits (intent_id, topic, domain, roused) FROM stdin;
20	map:20:5ef5ef0364b6939c4ca6	agency	f
22	message:approval of a	agency	f
23	message:approval of b	agency	f
28	budget:28	helpdesk	f
27	question:8e9c69f1ab6633bc266330bc926d6a67	helpdesk	f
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
agency	chat		1f2069c0-810f-674e-bffe-05aac2c0af03	\N	\N	typed-msgpack	\\x82a6736f75726365a5696e707574a473746570ff	typed-msgpack	\\x88a17602a26964d92431663230363963302d383130662d363734652d626666652d303561616332633061663033a27473d920323032372d30312d30325431313a30323a34322e3139303137312b30303a3030ae6368616e6e656c5f76616c75657381a36c6f67c40200ffb06368616e6e656c5f76657273696f6e7380ad76657273696f6e735f7365656e80ad70656e64696e675f73656e647390b0757064617465645f6368616e6e656c73c0
\.
COPY journal_checkpoint_writes (domain, thread_id, namespace, checkpoint_id, task_id, "position", task_path, channel, value_type, value) FROM stdin;
agency	chat		1f2069c0-810f-674e-bffe-05aac2c0af03	greet	0		log	typed-msgpack	\\xa568656c6c6f
\.
COPY journal_limits (domain, name, concurrency, rate, per, per_group, deferred_until, deferred_why, starts_kept, rate_per_group) FROM stdin;
agency	llm	2	1000	3600	\N	\N	\N	2	\N
helpdesk	tokens	\N	10000	3600	\N	\N	\N	200	5000
\.
COPY journal_limit_places (intent_id, path, domain, name, group_name, start_id, units) FROM stdin;
\.
COPY journal_limit_starts (id, domain, name, at, units, group_name) FROM stdin;
1	agency	llm	2020-01-01 11:02:42.749+00	1	\N
2	agency	llm	2020-01-01 11:02:42.753+00	1	\N
3	helpdesk	tokens	2020-01-01 11:02:43.344+00	100	\N
4	helpdesk	tokens	2020-01-01 11:02:43.58+00	100	tenant
\.
SELECT setval(pg_get_serial_sequence('journal_limit_starts', 'id'), 4);
COPY journal_pauses (domain, kind, since, why) FROM stdin;
agency	export	2020-01-01 11:02:41.338+00	the warehouse is down
\.
COPY journal_schedules (domain, name, kind, version, payload, cron, every_s, zone, overlap, catch_up_s, words, next_tick, last_tick, last_run_id, skipped, timer_id, spent_timer_id) FROM stdin;
agency	pulse	tick	1	null	\N	1	UTC	skip	\N	Every second	2020-01-01 11:02:43+00	\N	\N	0	25	\N
\.
COPY journal_failures (intent_id, number, at, attempt, error_group, error_type, site, message, traceback) FROM stdin;
3	1	2020-01-01 11:02:40.47+00	1	99e6365ebb	OSError	operating.scenes:78 in handler	OSError: the line is down	Traceback (most recent call last):\n  File "tests/operating/scenes.py", line 78, in handler\n    raise OSError("the line is down")\nOSError: the line is down
3	2	2020-01-01 11:02:40.544+00	2	99e6365ebb	OSError	operating.scenes:78 in handler	OSError: the line is down	Traceback (most recent call last):\n  File "tests/operating/scenes.py", line 78, in handler\n    raise OSError("the line is down")\nOSError: the line is down
5	1	2020-01-01 11:02:40.626+00	1	d330836fef	OSError	operating.scenes:78 in handler	OSError: the line is down	Traceback (most recent call last):\n  File "tests/operating/scenes.py", line 78, in handler\n    raise OSError("the line is down")\nOSError: the line is down
21	1	2020-01-01 11:02:41.485+00	1	80663aab8f	PermissionError	operating.stored.agency:49 in login	PermissionError: locked out	Traceback (most recent call last):\n  File "tests/operating/stored/agency.py", line 49, in login\n    raise PermissionError("locked out")\nPermissionError: locked out
29	1	2020-01-01 11:02:42.989+00	1	cc83be2142	PermissionError	operating.stored.helpdesk:43 in login	PermissionError: locked out	Traceback (most recent call last):\n  File "tests/operating/stored/helpdesk.py", line 43, in login\n    raise PermissionError("locked out")\nPermissionError: locked out
\.
COPY journal_redactions (domain, kind, field) FROM stdin;
agency	login	password
\.
COPY journal_workers (id, domain, owner_id, concurrency, started_at, stopped_at) FROM stdin;
1	agency	3	8	2020-01-01 11:02:41.511+00	2020-01-01 11:02:42.178+00
2	helpdesk	4	8	2020-01-01 11:02:42.494+00	2020-01-01 11:02:42.976+00
\.
SELECT setval(pg_get_serial_sequence('journal_workers', 'id'), 2);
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
2	files.write	1	f	\N
2	files.read	1	f	\N
2	messages.deliver	1	f	\N
2	processes.stop	1	f	\N
2	processes.start	1	f	\N
2	schedules.timer	1	f	\N
2	turn	1	f	\N
2	report	1	f	\N
2	login	1	f	\N
2	on_failure	1	f	\N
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
helpdesk	chat	26
helpdesk	chat	27
\.
COPY journal_seen (intent_id, seen_id) FROM stdin;
\.
COPY journal_limit_requests (intent_id, name, units) FROM stdin;
\.
COPY journal_limit_reservations (domain, name, group_name, intent_id, units, priority, since, until, state) FROM stdin;
\.
COPY journal_failure_hooks (domain, kind) FROM stdin;
helpdesk	on_failure
\.
COPY journal_state_values (domain, subject, name, intent_id, updated_at, value) FROM stdin;
helpdesk	chat	history	26	2020-01-01 11:02:42.437+00	{"$chunks": {"form":"json","size":98901,"digest":"beb8da50156e57ff1d7acf2aa0268d11aa1e347ae881133bbbfbfd4d8c08cbd9","root":52}}
\.
COPY journal_questions (id, intent_id, name, path, notify_step, state, asked_at, expires_at, answered_at, shape, token, prompt, answer, problem) FROM stdin;
8e9c69f1ab6633bc266330bc926d6a67	27	send	send	notify	asked	2020-01-01 11:02:42.653+00	\N	\N	{"type": "boolean"}	ask_52a3a2cf9d7d69ed51ade31ad464cf0f	"Send it?"	\N	\N
\.
COPY journal_chunk_scopes (id, salt) FROM stdin;
-7257149714788998858	\\x68b648e2e7bb85bcb7f1cae803f73fd2
\.
COPY journal_chunks (id, scope, key, key_rest, uses, children) FROM stdin;
1	-7257149714788998858	5532746475407470375	1345659143876531020	1	\N
18	-7257149714788998858	7864005413963896281	1950631376625403090	1	\N
19	-7257149714788998858	2296368089225589174	-1925173123626874211	1	\N
20	-7257149714788998858	5880767749416877037	-4467679946665967546	1	\N
21	-7257149714788998858	1791302453115612501	349846476963712980	1	\N
22	-7257149714788998858	-2092238996015076784	-4968214090701873555	1	\N
23	-7257149714788998858	7481527863099192038	2227558509462044423	1	\N
24	-7257149714788998858	-9019968865453838799	-4811841130342525403	1	\N
25	-7257149714788998858	3953654517933116027	-2969360550508546090	1	\N
26	-7257149714788998858	7163911692054177017	-6649556138188472088	1	\N
27	-7257149714788998858	-8200733294168348111	-5340782217153372222	1	\N
28	-7257149714788998858	8728014383180413183	5246112773382358470	1	\N
29	-7257149714788998858	-8176338234689122897	7207619520233888156	1	\N
30	-7257149714788998858	7123474510117903549	-4526686659417182737	1	\N
31	-7257149714788998858	-7669478795367964964	8807311075183629350	1	\N
32	-7257149714788998858	3063647593540762647	-2856483638550131567	1	\N
33	-7257149714788998858	8438857468740254665	5392151255540357173	1	\N
34	-7257149714788998858	-119202804534536743	7688707580692564705	1	\N
35	-7257149714788998858	-6934762609556476101	4465775019980165492	1	\N
36	-7257149714788998858	6475806048607514688	2946030768695591357	1	\N
41	-7257149714788998858	221635059420782065	-2121008838049525044	1	\N
42	-7257149714788998858	3812179503510112055	-8960544967168667927	1	[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17]
46	-7257149714788998858	2125038307120416629	-4794996735010007845	1	[37,38,39,40,41]
2	-7257149714788998858	-7647086208233453656	-2430791081798989079	2	\N
3	-7257149714788998858	3792175534757873380	4942546020759749384	2	\N
4	-7257149714788998858	1047760178594163764	3366533036112080764	2	\N
5	-7257149714788998858	-6352947831049697510	3645242545229514196	2	\N
6	-7257149714788998858	-8811702506709704183	-6602592193049111836	2	\N
7	-7257149714788998858	4029025036152329926	4390063754170323338	2	\N
8	-7257149714788998858	7646992609085387169	-7891468171684972819	2	\N
9	-7257149714788998858	5523040528831326898	-6360858235529849281	2	\N
10	-7257149714788998858	-9063589087314748947	5219890398844578015	2	\N
11	-7257149714788998858	-6860708969060815062	631503377293606645	2	\N
12	-7257149714788998858	-8277491182974897973	2041127069610657241	2	\N
13	-7257149714788998858	1660849186009901556	2495195509148026807	2	\N
14	-7257149714788998858	-8555254782814406688	-4737021144871339269	2	\N
15	-7257149714788998858	-3987456898743865393	-2938441907849985609	2	\N
16	-7257149714788998858	4997188599799910874	-4522131302363022069	2	\N
17	-7257149714788998858	-6898667784154600533	-2379904389244898554	2	\N
37	-7257149714788998858	2913952675938265819	7929432497964339056	2	\N
38	-7257149714788998858	3498188646624389262	9179868204654637652	2	\N
39	-7257149714788998858	-2895858030711606779	-474378476516197038	2	\N
40	-7257149714788998858	5872820698356908193	-7120364129769340590	2	\N
43	-7257149714788998858	-264231978263687970	-2606389982599481252	2	[18,19,20,21,22,23,24,25,26,27,28,29]
44	-7257149714788998858	-5738396153580719593	7652442595347598665	2	[30,31,32,33,34]
45	-7257149714788998858	5214118201050494902	-1043700097021594727	2	[35,36]
48	-7257149714788998858	-8442670286343444731	2268107752114117213	1	\N
49	-7257149714788998858	-1167542578742338367	-3002597298417223929	1	\N
50	-7257149714788998858	1435106180877136927	521376982310556412	1	[48,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17]
51	-7257149714788998858	8881161769399161289	-8954597497742104718	1	[37,38,39,40,49]
52	-7257149714788998858	-6978755702911557447	4069225173160767352	1	[50,43,44,45,51]
47	-7257149714788998858	520323340803471449	-9133318388558376634	2	[42,43,44,45,46]
\.
SELECT setval(pg_get_serial_sequence('journal_chunks', 'id'), 52);
COPY journal_chunk_data (id, data) FROM stdin;
1	\\x28b52ffd60a708ad0800d6922711b01524078ee09280429b9292e4e3c28013220023002300b76ddbb6dbb66d5b92244972dbb66d932449924444444424cc5d4e12440030102010244992dbb66d9b24499224222222121111111121218410420821ccccccccccfcffff3f2222a15028140a8542a1500821841042083333333333ffffffbf6ddbb6ddb66ddb9201333333f3ffffffdbb66ddb6ddbb62d499224b96ddbb64992244922222201811ea821f46b06c127d56a11240c971f032dd774d9a6cd3a2dd72caaf83f9feffffb7f934a8b355aa6a9b24c933552a78e4e80cbba65cdad6eabb555d96a6cf5b5ca5aad56536afe6cb3da56b6ad6d9bd956b3cd56abad6655132dd1221aa2796887d6d00c6d5aa852d75aeb5a6b49eb2e20ad02
2	\\x28b52ffd60730b85060076d72712b015241d8ee0928042369129edfd3c9873023000210018001364a3c49626c8a3c4962688a3c49626088d125b9a20334a6c69828451624b13446894d8d20419a3444d00301020102caaaaaaaaaaaaaaaaaaaaaaaaaaaa44444444344a6c6982d428b1a5092246892d05ffffffffffffffffffffffffafaaaaaaaaaaaaaaaaaaaa1ae2b66ddbb66ddbb66ddbb66ddbb66ddbfeffffffffffffffffffffff3f8161a821f0b31df12bbb0111280c3fbeaab24cb34c536df1c34962b20ddb601bb6d1366cc36ed80c11cd17de6a15
3	\\x28b52ffd603c0755050006901e11b015a4c58ee09240919922bbfb1561c00921001e00110011eed68a46227c6b452311bcb5a29108766b452311ead68a46822c001808100802b7563412816ead6824c2dc5ad14804b9b5a29108716b45231182b7563412ffffffbfaaaaaaaaaaaaaaaaaaaaaaaa010201f9ffffffffffffffffffffffffffff1f80e9a820ba7603f095dd1014e203d8dddded7677e10efb6a3a956ea55be9565adb57e9557a955ea5671ca34c01
4	\\x28b52ffd60e7070d0800e6112611b01534078ee09280125a5ada446a24ee04230020001e00537a563412337a563412f39e158dc4647b563412b33d2b1a89793d2b4120bb00180402b76ddbb66ddbb6ed59d1484ceb59d148ccea59d1484cea59d148cce959d14804554444444444333333333322222222221111111111ffff4fce39e79c73ce01300808c2fccf39e79c73ce79dbb66d7b777777776766666666565555551580efa82074ed06e095650d1014623e4f1113323311afd29176a49b6427752a1bab43db501fd147f4897c56fe940539f5e3c48e931ba7669c7a716ac589132746ec70b1a5fbc3b5f166aa4dcca6ab692e18c9a3a6ad60144f4d7681c640f59a0b462ae610ec14
5	\\x28b52ffd60d0070d0500c28f1c11b015a4c58ee092802291dd3b135624f9040241ccffffffffffffffffffffaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa6a382b9a95907056342b1186b3a2598910ce8a66252e9c15cd4a58382b9a95a87056342b41e1ac685662c259d1acc4e1ac6856c270562212000c04080424220180e0a820baf633f095dd1046880fd8dddded76b7d6f5b09a4ea56d7d2bdd4a57d3557a955ea557e9bc55c814
6	\\x28b52ffd601408fd0400b2cf1b11b015a4c58ee0924089ec9d29f21561c009ffffffffffffffffffffffffffffffffffffabaaaaaaaaaaaaaaaaaaaaaa7a56b423113c2bda91087356b42311e4ac684722c459d18e44089e15ed48843b2bda91087656b42311eaac684722d059d18e44f8ac6847048270220018080880e8a820bab603f095dd1046880fe976bbbbdbdd00ad8fd5742add4ab7d2adb4b6afd2abf42abd4acf38572053
7	\\x28b52ffd60f409d5050016932212b015241d8ee092804252927b6ff28a30e00427002200140061c6ae6884043176452324c8d8158d901036764523248cb12b1a21e1b12bb2240018081008c692aa6edbb66ddbb66d1bbba211121cbba211123676452324d4d8158d90406357344202aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa0653ffffffffffffffffffffffffffafaaaaaaaa018117a821f0b39f01f12bbb01118c30fcbeaab24cb328677d93986cc336d8866db40ddbb03544f4711382c26a15
8	\\x28b52ffd603e040d0400d2c915129025690e5695ff7fe514b2b2bbcf8999ac0741b8fefffffffffffff78c4523c17bc6a291a87bc6a291a07bc6a291987bc6a291907bc6a29188ef198b46e27bc6a291e83d63d148dc3d63d148d83d63b11202010041088085a820f86c07f095dd10468c0fed32f3faf0de05b5711fd4c63db8a0e8c35e580f7bc0f4c914
9	\\x28b52ffd603d0a2d0600e6532211b0a558398ee0924011a12642e47824ee042f0023000b00e498322043348c63ca800cd1208e2903324443c7940119a2e1316540866808a163ca800cd1708e80c0985300301010ffff0f8542a15028140a1d5306648806734c1990211aca3165408668181c5306648886ffffffffffffffffffff01a5aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa6a811fa821e80dbb01f12bbb01112808c50f76948a45a351512adadfdbdbdbdbdbdbf7f6af377046aa827913a916ec4d6455c698585b5e57b50a
10	\\x28b52ffd600d09a5050096d12012b015b430068ee0924011112253e81561c009290023000a003aa690d510611c53c86a88208e29643544083aa690d510e11c53c86a88608e29a48c11000c0408040b9224499224493aa690d510a11c53c86a88408e29643544d83185ac86088f2964354408ffffffffffffffff5f0a02c1d0b66ddbb66ddbb66ddbb66ddbfeffffff018100a820baf60cf095dd1046880fd8dddded767777c7b19e57d3a9742bdd4ab7d2d574955ea56bfd2a9db70a9902
11	\\x28b52ffd60290ad5050026932212b015241d8ee0928042644a9becfd8a30e00428001f0014008246c218db12341236b62568243cb625682438b6256824d4d896a09120c6b68440405413000c0404aaaaaaaaaaaaead896a09140635b8246c28c6d091a0932b625682404c7b602ffffffffffffffffffffffabaaaaaaaaaaaaaa06b26ddbb66ddbb6edffffffffffffffffffffffffff0f811da821f0b31df12bbb01118c30fcbeaab24cb3467c3d99dc6cc336d80c11fdb86cc36ed8866d22e0a3805a05
12	\\x28b52ffd600c07a50500c2cf1c12b015b430068ee092804a222224a45461c00942d3344dd3344dd3344dd3344dd3344dd3344dfbffffffffffffffffff3fa6903111141e53c89808d2c7143226823ea6903111741e53c89808328f29644c0495c714322682c8630a191341e331858c89a03da69031112486230280810081e00480cda820b2ed19f095dd1046980fc1cf6ef0b31bfcd90d7e76839fddc8cf667ad4490f3dec68336a3dfbdac1288facf284a7e213ce8a67382d76db729902
13	\\x28b52ffd604f07cd0400828e1a11b015a4c58ee092802291ddbd536a24ee04ffffffffffffffffffabaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa1ace8a46360e6745231b86b3a2918d309c158d6c84705634b271e1ac6864c3c259d1c84685b3a2910d0a6745231b13ce8a4636249c151d12000c0408041380d4a820baf60cf095dd10468c0fb5f7fddef7be1bebb1744ddd554b36ddba53d7ea9e5a57f7d4dad30e9902
14	\\x28b52ffd607208750500e6901f11b0a5d06207a66100442ed9995239927c0222001e001200156847c2ce2ad08e449d55a01d897056817624e8ac02ed487ce6180008100c02e518aaaa7a568176243cab403b127356817624e4ac02ed488467156847e2ce02ffffffffbfaaaaaaaaaaaaaaaaaaaaaaaa01018241c0eaffffffffffffffffffffffffffff3f80f0a820baf633f095dd1046880fd8dddded767717a1f5ad9a4ea55be956dad657d3557a955ea557e928ba650a
15	\\x28b52ffd605a07cd0400120f1b12a015348d01d12300f0b7a425b9db0152958902c1a8ffffffffffffffffffffffbf6ddbb66ddbb6ad0a399a2102a9428e6688b00a399a21c2aa90a31922501572344384a9428e668830aa90a31922882ae46886086155c8d10c11aa0a399a2142a10900060204822234014080d4a821f0b3df01f095dd1046880f6c91884402733d3da1d9b49b76d36eda4edb741b2df65f83525905
16	\\x28b52ffd602b0c8d070086d82912a0a5301d107155f5229308916d16a02a130133001f00190022a86c21632382c816323622686c21632382b6858c8d089a2d646c4490d842c64604852d646c4490ca16323608cc6402000182aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa6e21632382de42c64604b9858c4dffffffffffffffffffffffffffffffffbfaaaaaaaaaaaaaa1a824160a1699aa6699aa6699aa6699aa6699aa6699aa6699aa669ffffffffffffffff078150a81180b7edf12bbb01118c80fc99a2d714bda6e83545af297a4dd16b8a5eabe83545afc9b2689446a9689446a968947a7daaabc273c73bef7ce79defbcf3f44f147501b50a
17	\\x28b52ffd604707cd0400a28e1a11b015a4c58ee092802291ddbd536a24ee040281f3ffffffffffffffffffffaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa86b3a2918dc359d1c886e1ac6864230c6745231b219c158d6c5c382b1ad9b0705634b251e1ac686483c259d1c8c684b3a2910d1008426202808180d3a820bab603f095dd1014427cb8dff7bef77defeb7df59ebab7eed5cad6bd7aafeeabfbeabe556b814c01
18	\\x28b52ffd608d0855050076501e11b015a4c58ee0924089ecde99e47930e70421001e0011004a883b2b9a95107656342b21eaac685642d059d1ac8498b3a25981409603808180aa6745b312e2b3a25909e159d1ac8490b3a2590911ce8a66254478563407ffffffffffabaaaaaaaaaaaaaaaaaaaa1affffffffffffffffffffffffffffffff0780f4a820bab603f095dd1046880fd8dddded767747fafa534da7d2ad742bdd4a6bfb2abd4aafd2abf4c842053205
19	\\x28b52ffd60210ab5050026d32111b0a558398ee092401122b9a9e94b30e7042f0023000a0064304420c7b490c11061704c0b190c11c6312d64304410c7b490c1102194635ac86088708ec9102200180810103424ffff2fa594524a29c7b490c110c11cd3420643848e69218321c2635ac86088508e6909ffffffffffffffffff3f5555555555555555555555555555555555d507811ca821f0b377f12bbb01118c30fcb4a6a92aab6a9df54f62b20ddb601bb6d1366cc36ed80c11cd97de6a15
20	\\x28b52ffd602209d50600b6932412a015a439d12300f0272569a12539f07f17012700220014009b5b813412935b8134128b5b8134125b6f05d248ec5b813412ebad401aa9a20060204020882a0aff7fdbb66ddbb66ddb5b813412ab5b8134120bb7026924c65b813412a35b81341201ffffffffffffffffffffffffffffffffffffff7f9b711cc7711cc7711cc7711cc7711cc7711cc7711cc7711cffffff3f8102a821d46d3f03f12bbb01118ca0fc89fb1cf739ee73dce7b8cf719fe33e97fb1cf739ee1773e6ccac9935336754b41e23d36e3a47647d195ce784e60eacf3186d29b50a
21	\\x28b52ffd6031068d0400e20c1911b01534078ee0924011111122e57824ee0441264992244992ffffffffffffffffffffffffffffff59d14879f4ac68a43c785634521e9f158d94477c5634521e775634521e765634521e755634521e745634521e735634521e72563452de98001804042180b7a820f86c07f095dd10468c0fed7a9ee7e5e6faf3de05b5711f2c58f47017d6c35e580f7b8dd02053
22	\\x28b52ffd603a085d050046d01e11b0a5d06207a6610090c8de995239927c0221001e001100b42351e1ac684782c259d18ec4e1ac6847c27056b42331e1ac022443018000c120aa86b3a21d090967453b1261382bda9108e1ac6847e2c259d18e8485b30aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa06824120e8ffffffffffffffffffffffff57553580eba820bab603f095dd10468c0fb8dff7bef7fdde58d76fe99abaabe9d69db556efd4babaa7d6d5bd1bad9329
23	\\x28b52ffd60270b45060006552510c0a5580d66f1ff78cb9429b2ff5071092d0022001600662b6488208ed90a1922848ed90a19229c63b6428608e698ad9021c2c76c850c113c662b640806015129001010555555555555555555d5315b2143848ed90a19229463b6428608e498ad9021c23801aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa0101824140f8ffffffffffffffffffffffffffffffaaaaaaaa018136a821f0b31df12bbb01112808c30f7dad96d56a55ebf8ae7711912dd8025bb08536c1a83a5eb6608b10782aa05601
24	\\x28b52ffd60fa099d0700d6152812a0a5301d107155f522252511da14f4bf11012e002400170013245e910c3141f38a6488090aaf48869820ed15c91013f42b92212668af488698a0f28a648800c1203016120008ffffffffffb66ddbb66ddbb66ddbb6ed15c91013e42b92212688bc22196282c62b9221024a29ffffffffffffffffffffffffffffffffffffffff0f018241608694524a29a594524a29a594524a29a594524a29a594524a29158118a821cc6d3bf12bbb0111240408cc0fb5fdddfe6e7fb7bfdbdfedeff6f7f677fbbbfdddfe6e7fb7bfdb1bafebbaaeeb7aaeebb9aee7927a3de3d3f329083e9ecf82f02e741ccfa76018fe5240ad02
25	\\x28b52ffd602708150500d20f1c11b015a4c58ee092802291ddbd536a24ee04ffffffffffffffffffffffffffffffffffffffabaaaaaaaaaaaaaaaaaaaaaa1ace8a4636269c158d6c48382b1ad9389c158d6c18ce8a4636c2705634b211c259d1c8c685b3a2910d0b6745231b15ce8a4636289c15cd408040201315000480eaa820bab603f095dd101201213eb8dff7bef7fd5e34d6afea3d756fdd5bf7d63d6d59dd57f7d57d759f38a340a6
26	\\x28b52ffd60090c6d060096562712b0a5900e07a661002064ef94e47e1ecc39012f0021001700a26837411ca26837413644d16e82cc1045bb09128628da4d10d91045bb09328628da4d1031440d050002048340d504aaaaaaaaaaaaaaaaaaba6ddbb66ddbb66d88a2dd04a9218a7613848628da4d9047ffffffffffffffabaaaaaaaaaaaaaaaaaaaaaaaaaaaa6a01824140021111111111fdffffffffffffffffffffffffffffffffff01814ca821f0b377f12bbb01118c30fcbeaab24cb34c536ead27939b6dd806dbb08db6611bb686883e6ecd7553ab
27	\\x28b52ffd60b5102d0a0096213512b025190e8ee092809252da8d10a2359873024d002200220055b58d41410c42846d0c0a621092b631288841c8db1814c420c46d0c0a6210d2360605310819db1814c42064b08d41410c428a6d0c0a6210426c6350108390611b838218060204048230860020aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa5a555555555555555555555555555555555555ffffffffffffffffffffffffffffffffffffffffffffffffabaaaaaaaaaaaaaaaa6aa594524a29a594524a29a594524a29a594524a29a594524a29a594524a29a594524a29a594524a29fd0181c5a821d06d3bf12bbb0111240408cb0f2952918a54a42215a948452a52918aaa48452a52918a54a42215a948452a522315a948452a52918a54a422157e00020004000400040008000800080010001000100020005013eb81fc1dcb9d401b8b53c37b09fc1d51fb88345801b50a
28	\\x28b52ffd607a07ed0400e28e1b13a015348d01d12300f06b64b71b49b6f1ff1401ffffffffffffffffffffb76ddbb66ddbb66ddbb66d85140d116ea890a221c2cd28a4688870230a291a22dc84428a8608370b291a22dcac90a221c2cdac90a221c24d29a4688870430a291a22dc54214583a6028081008140d00480d8a820baf60ef095dd10468c0fb8dff7bef77defebbd744ddd556bebce5aab776a99a657f7d4dad30e9902
29	\\x28b52ffd605e07b50400d2ce1911b015a4d58ee0924089dc8452e42bc28013f7ffffffffffffffffffffff4f444444446735441a09765643a491506735441a09e3ac864823419cd51069243cab21d248a0b31a228d8439ab21d24890b31a228d84406735441a09775643a4b1a90060204020109b80d5a820baf60ef095dd10468c0fb8dff7bef78dd6f551bda3d6d65db5b6eed4b5baa7d6d53d4d8fa0429902
30	\\x28b52ffd60cb10cd0700269e3112b025190e8ee0928022534a9b34f22598730247001f001f00a3181083906ca318108370b6510c884130db2806c420946d1403621046b6510c884128b28d62400cc220db2806c42010d94631200661c8368a013108c2c8964201c04080806004aaaaaaaa56555555555555555555555555555555555555555555555555650bffffffffffffffffffafaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa06030102026124499224499224499224499224499224499224f9ffffffffffffffffffffffffffffff81c6a811e0d39e01f12bbb01118c20fc241212494824a2b1de226de796b9a5dc32b79c5be696b9cbdc32b7f47913b50a
31	\\x28b52ffd609405a5050042ce1b12b015241d8ee09280b2d3269b902d17927c02dbb66ddbb66ddbe6eeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeee358d1141e6d434460499a2a63122c80c358d1141a6d434460499ab698c0832f59ac68820b36a1a2382cc6b1a23824caa698c0832474d634490810081605314000480a8a8206a87ddf095dd101222a03ebf98192119f3ea6864be3a1a99579746e6d5d1c87989767db47938cd73d366b9e83acfa5da7555741b9f8b4bcba297e9b340a6
32	\\x28b52ffd604d040d0400220a1611b0a598030e2e0c594b4b56eed405493e01426000049dffffffffffffffff3f2b9aca0c9e154d65467c56349519775634951976563495197556349519745634951973563495193d2b9aca0c392b9aca8c6981101800c1318086a820f8ec1bf095dd10468c0fed7a67d78ff72e58a8e8c3ae5887bbb01ef6c2fa05bb650a
33	\\x28b52ffd60e908a5050096d12012a015348d01d12300f0d34bda4eb203539589280023001000836e44082b4506dd88504a91413722542932e84604528a0cba1161942283a6028081008180682a08dbb66ddbb65264d08d08548a0cba11612932e846849522836e44985264d08d08a21409ffffffffff7fdbb66ddbb66ddbb66d0b02410522222222faffffffffffff0780fca820baf637f095dd1046880fd8dddded7677770d5aefaae954ba956ea55be96a5aeb57e9557a95ce5b854c01
34	\\x28b52ffd60c305650400528c1711b0a5d06a07a66100a4a42489a47224f904824160ecffffffffffffffff7f3696083422cfc6128146ee6c2c1168c4cec6128146c6d95822d0c8b3b144a0913a1b4b041a116763894023e16c2c116884cec6128146661038290b0004080280aca820f86c07f095dd1014627c95a6d2541a93d7436d4d167ad01952034a980a68425a40133a420a640a
35	\\x28b52ffd608f09a5050016d22011b0a558398ee0928022b9b4b4490b61f4042b0026000a003da690210661f49842861804d1630a196210063da6902106219c1e53c81083508f29640408084453003010ffcf39e79c734e8f29648841d8630a1962104e8f29648841303da6902106a1f4984286180412ffffffffffffffffff0355555555555555555555555555ffff07810ea821f0b31df12bbb01112808c30f7cad96d56af5f8fa2cb9d9822db0055b680bb660176c8251cd20e4026a15
36	\\x28b52ffd60fe045d0500a24d1a11b015a4c58ee092804a422bbbfb2c61c00965444484bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb7fc18a46c2fa82158d84f4052b1a09e70b563412ca17ac68248c2f58d148a87fc18a46c2bf604523e17dc18a46c2f0052b1a09ed0b5634f5050003010281d4178098a8206887bd03f095dd101481f501e9d34e75d249273de9a4934e7ad249279dba647dad6a2d8e1ddccd295bb2896ace2e36e4c1ee9cd8264bb4c2b7cb14
37	\\x28b52ffd60f7071d0500f20f1d13a0a5308d011181aabab7d444884cb3f17f170182800140206cdbb66ddbb66ddbb66ddbb66ddbffffffffffffffffffffff2a6488b034b30a19222c4d55214384a52955c810616948153244589a51850c11964654214384a50955c810616956850c119666153244581aaa42c65005040103804080e4a820bab603f095dd1046880fd8dddded7677e1d6fb6a9ad6b7d2ad742b5d4d57e9557a955ea5f3562153
38	\\x28b52ffd60b6087d050036d11f11b015a4c58ee0924089ec9d49a85461c00923001f0012003b41c2ce8a7682449d15ed04093a2bda09129f15ed0409cf8a662e00180810089eb920aaaa9e15ed0489392bda0912e1ac682748c859d14e9008cf8a7682c49d1505ffffffffbfaaaaaaaaaaaaaaaaaaaaaaaa06c1d8ffffffffffffffffffffffffffffffff0180f7a820baf637f095dd1046880fd8dddded76777746eb7d359d4ab7d2adb4adafa6abf42abd4aafd279ab9029
39	\\x28b52ffd601907bd0400820e1a11b0a5d06a07a66100a4e4ca4d486b30e70401824140eeffffffffffffffffffffff5555555575b668860862678b668820cf16cd1041ea6cd10c1184ce16cd1041e66cd10c11649c2d9a218288b34533449070b66886082275b668860872678b026374018000c12080cea820bab603f095dd10468c0fb8dff7bef7f5bafeaa77d4dabaabd6d69dba56f7d4babaa7e9c1f03a9902
40	\\x28b52ffd601f079d0400920e1911b0a5d06a07a66100a4944422fb1561c0098241e0feffffffffffffffffffffffffd9104523e1b3218a46c23d1ba26824d8b3218a46c2783644d14810cf86281a09f56c88a29140cf86281a09f36c88a29120cf86281a09e19e0d513401824140da004080cfa810f0b41df095dd101201213e4c65ca98d6f5de8c32629fd827f68a3d714fec13fbc43eb16f342d9029
41	\\x006e652039393939
48	\\x28b52ffd60b1081d090076d32a14c025c301cd2ccbe2ef8c9432a59412aedbfdb304280024002300ff6ddbb6edb66ddb96244992dcb66ddb44444444a468ee723288018160a030000c058502416008082d499224b96ddbb689888888444444444448555555551511111111d1ccccccccccffff0fb1582c168bc562b158555555551511111111d1ccccccccccffffff6fdbb66db76ddb064444443433333333f3ffffffdbb66ddb6ddbb62d499224b96ddbb6898888888804811ea821f4eb9f01c127d56a11240c971f032dd774d9a6cd3a2dd72caaf83f9feffffb7f934a8b355aa6a9b24c933552a78e4e80cbba65cdad6eabb555d96a6cf5b5ca5aad56536afe6cb3da56b6ad6d9bd956b3cd56abad6655132dd1221aa2796887d6d00c6d5aa852d75aeb5a6b49eb5e405a05
49	\\x006e652039393939225d
\.
COPY journal_chunk_holds (intent_id, holder, name, scope, root) FROM stdin;
26		draft	-7257149714788998858	47
0	state ["subject","helpdesk","chat"]	history	-7257149714788998858	52
27		draft	-7257149714788998858	47
\.
COPY journal_keys (id, tag, added_at, state) FROM stdin;
\.
COPY journal_key_users (owner_id, key_id) FROM stdin;
\.
COPY journal_usage_recent (id, intent_id, mark, step, label, amounts, day) FROM stdin;
1	26	1120996934928754288	draft	model	{"tokens":100000000000}	2027-01-02
2	28	1991850035201113553	page 0	model	{"tokens":100000000000}	2027-01-02
3	28	1991850035201113554	page 1	model	{"tokens":100000000000}	2027-01-02
4	27	533035838647619623	draft	model	{"tokens":100000000000}	2027-01-02
\.
SELECT setval(pg_get_serial_sequence('journal_usage_recent', 'id'), 4);
COPY journal_usage_steps (intent_id, mark, step, label, amounts) FROM stdin;
\.
COPY journal_usage_trees (intent_id, amounts) FROM stdin;
\.
COPY journal_budgets (intent_id, amounts) FROM stdin;
28	{"tokens":150000000000}
\.
COPY journal_usage_days (domain, day, kind, group_name, label, unit, whole, billionths) FROM stdin;
\.
COPY journal_statuses (intent_id, at, value) FROM stdin;
26	2020-01-01 11:02:42.409943+00	"drafted"
27	2020-01-01 11:02:42.65105+00	"drafted"
\.
COPY journal_logs (intent_id, fence, number, at, attempt, level, step, message) FROM stdin;
26	1	1	2020-01-01 11:02:42.410014+00	1	INFO	\N	drafted a reply to hello
27	1	1	2020-01-01 11:02:42.651257+00	1	INFO	\N	drafted a reply to refund
\.
COPY journal_steps_in_flight (intent_id, name, fence, started_at) FROM stdin;
\.
COMMIT;
