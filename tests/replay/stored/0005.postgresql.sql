\set ON_ERROR_STOP on
BEGIN;
SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO';

CREATE TABLE journal_version (
    version_num VARCHAR(32) NOT NULL, 
    CONSTRAINT journal_version_pkc PRIMARY KEY (version_num)
);

-- Running upgrade  -> 0001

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

CREATE INDEX journal_intents_unsuccessful ON journal_intents (domain, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';

CREATE INDEX journal_intents_listening ON journal_intents (domain, waiting_for) WHERE waiting_for IS NOT NULL;

CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, key) WHERE key IS NOT NULL;

CREATE INDEX journal_intents_open ON journal_intents (domain, state, next_attempt_at) WHERE settled_at IS NULL;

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

INSERT INTO journal_version (version_num) VALUES ('0001') RETURNING journal_version.version_num;

-- Running upgrade 0001 -> 0002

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

UPDATE journal_version SET version_num='0002' WHERE journal_version.version_num = '0001';

-- Running upgrade 0002 -> 0003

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

UPDATE journal_version SET version_num='0003' WHERE journal_version.version_num = '0002';

-- Running upgrade 0003 -> 0004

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

UPDATE journal_version SET version_num='0004' WHERE journal_version.version_num = '0003';

-- Running upgrade 0004 -> 0005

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

UPDATE journal_version SET version_num='0005' WHERE journal_version.version_num = '0004';

COPY journal_intents (id, domain, kind, key, state, attempt, max_attempts, backoff_s, next_attempt_at, deadline_at, parent_id, owner_id, fence, created_at, started_at, settled_at, version, at_most_once, awaited, in_doubt, cancel_requested, crashes, ending, undo_attempt, waiting_for, machine, trace, subjects, error, payload, result) FROM stdin;
1	default	messages.deliver	\N	done	0	5	0	\N	\N	\N	\N	1	2020-01-01 23:43:04.182+00	\N	2020-01-01 23:43:04.286+00	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:answers"]	\N	{"to":"answers","body":"first answer"}	null
13	default	child	intent:12/child#1	done	1	5	0	\N	\N	12	4	1	2020-01-01 23:43:04.813+00	2020-01-01 23:43:04.813+00	2020-01-01 23:43:04.835+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"s"	["old s.1","old s.2"]
3	default	waits	open	pending	0	5	0	2126-12-02 23:43:04.322+00	\N	\N	1	1	2020-01-01 23:43:04.22+00	2020-01-01 23:43:04.233+00	\N	1	f	f	f	f	0	\N	0	answers	\N	\N	\N	\N	null	\N
2	default	messages.deliver	\N	done	0	5	0	\N	\N	\N	\N	1	2020-01-01 23:43:04.21+00	\N	2020-01-01 23:43:04.333+00	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:votes"]	\N	{"to":"votes","body":"first vote"}	null
14	default	child	intent:12/outer/child#1	done	1	5	0	\N	\N	12	4	1	2020-01-01 23:43:04.848+00	2020-01-01 23:43:04.848+00	2020-01-01 23:43:04.874+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"t"	["old t.1","old t.2"]
4	default	wait inside a step	open	pending	0	5	0	2126-12-02 23:43:04.374+00	\N	\N	1	1	2020-01-01 23:43:04.224+00	2020-01-01 23:43:04.233+00	\N	1	f	f	f	f	0	\N	0	votes	\N	\N	\N	\N	null	\N
5	default	sleep	open	pending	0	5	0	2020-01-01 23:43:04.374+00	\N	\N	1	1	2020-01-01 23:43:04.23+00	2020-01-01 23:43:04.233+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
6	default	messages.deliver	\N	pending	0	5	0	2020-01-01 23:43:04.424+00	\N	\N	\N	0	2020-01-01 23:43:04.424+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:late"]	\N	{"to":"late","body":"too late"}	\N
15	default	child	intent:12/deeper/child#1	running	1	5	0	\N	\N	12	4	1	2020-01-01 23:43:04.89+00	2020-01-01 23:43:04.89+00	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"u!"	\N
7	default	nested steps	open	running	1	5	0	\N	\N	\N	2	1	2020-01-01 23:43:04.512+00	2020-01-01 23:43:04.512+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
8	default	children in order	open	running	1	5	0	\N	\N	\N	3	1	2020-01-01 23:43:04.658+00	2020-01-01 23:43:04.658+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
16	default	children in gather	open	running	1	5	0	\N	\N	\N	5	1	2020-01-01 23:43:05+00	2020-01-01 23:43:05+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
9	default	child	intent:8/child#1	done	1	5	0	\N	\N	8	3	1	2020-01-01 23:43:04.671+00	2020-01-01 23:43:04.671+00	2020-01-01 23:43:04.69+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"p"	["old p.1","old p.2"]
10	default	child	intent:8/child#2	done	1	5	0	\N	\N	8	3	1	2020-01-01 23:43:04.699+00	2020-01-01 23:43:04.699+00	2020-01-01 23:43:04.716+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"p"	["old p.1","old p.2"]
11	default	child	intent:8/child#3	running	1	5	0	\N	\N	8	3	1	2020-01-01 23:43:04.721+00	2020-01-01 23:43:04.721+00	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"q!"	\N
12	default	children inside steps	open	running	1	5	0	\N	\N	\N	4	1	2020-01-01 23:43:04.802+00	2020-01-01 23:43:04.802+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
26	default	child	intent:24/child#2	running	1	5	0	\N	\N	24	7	1	2020-01-01 23:43:05.406+00	2020-01-01 23:43:05.406+00	\N	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"m!"	\N
27	default	sends	open	running	1	5	0	\N	\N	\N	8	1	2020-01-01 23:43:05.478+00	2020-01-01 23:43:05.478+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
28	default	messages.deliver	intent:27/send outbox#1	pending	0	5	0	2020-01-01 23:43:05.499+00	\N	27	\N	0	2020-01-01 23:43:05.499+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"first"}	\N
19	default	child	intent:16/child#3	done	1	5	0	\N	\N	16	5	1	2020-01-01 23:43:05.026+00	2020-01-01 23:43:05.026+00	2020-01-01 23:43:05.09+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"h"	["old h.1","old h.2"]
22	default	child	intent:20/child#2	done	1	5	0	\N	\N	20	6	1	2020-01-01 23:43:05.202+00	2020-01-01 23:43:05.202+00	2020-01-01 23:43:05.235+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"j"	["old j.1","old j.2"]
17	default	child	intent:16/child#1	done	1	5	0	\N	\N	16	5	1	2020-01-01 23:43:05.026+00	2020-01-01 23:43:05.026+00	2020-01-01 23:43:05.101+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"g"	["old g.1","old g.2"]
18	default	child	intent:16/child#2	done	1	5	0	\N	\N	16	5	1	2020-01-01 23:43:05.026+00	2020-01-01 23:43:05.026+00	2020-01-01 23:43:05.103+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"h"	["old h.1","old h.2"]
20	default	children in another order	open	running	1	5	0	\N	\N	\N	6	1	2020-01-01 23:43:05.169+00	2020-01-01 23:43:05.169+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
29	default	messages.deliver	intent:27/send outbox#2	pending	0	5	0	2020-01-01 23:43:05.524+00	\N	27	\N	0	2020-01-01 23:43:05.524+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"x"}	\N
30	default	messages.deliver	intent:27/send outbox#3	pending	0	5	0	2020-01-01 23:43:05.524+00	\N	27	\N	0	2020-01-01 23:43:05.524+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"y"}	\N
23	default	child	intent:20/child#3	done	1	5	0	\N	\N	20	6	1	2020-01-01 23:43:05.203+00	2020-01-01 23:43:05.203+00	2020-01-01 23:43:05.257+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"k"	["old k.1","old k.2"]
21	default	child	intent:20/child#1	done	1	5	0	\N	\N	20	6	1	2020-01-01 23:43:05.186+00	2020-01-01 23:43:05.186+00	2020-01-01 23:43:05.259+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"i"	["old i.1","old i.2"]
24	default	half of a gather	open	running	1	5	0	\N	\N	\N	7	1	2020-01-01 23:43:05.319+00	2020-01-01 23:43:05.319+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
31	default	messages.deliver	intent:27/send outbox#4	pending	0	5	0	2020-01-01 23:43:05.524+00	\N	27	\N	0	2020-01-01 23:43:05.524+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"y"}	\N
32	default	messages.deliver	intent:27/send outbox#5	pending	0	5	0	2020-01-01 23:43:05.558+00	\N	27	\N	0	2020-01-01 23:43:05.558+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"after the gather"}	\N
25	default	child	intent:24/child#1	done	1	5	0	\N	\N	24	7	1	2020-01-01 23:43:05.342+00	2020-01-01 23:43:05.342+00	2020-01-01 23:43:05.382+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"l"	["old l.1","old l.2"]
33	default	messages.deliver	intent:27/notify/send outbox#1	pending	0	5	0	2020-01-01 23:43:05.586+00	\N	27	\N	0	2020-01-01 23:43:05.586+00	\N	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	["messages:outbox"]	\N	{"to":"outbox","body":"in a step"}	\N
34	default	threads	open	running	1	5	0	\N	\N	\N	9	1	2020-01-01 23:43:05.666+00	2020-01-01 23:43:05.666+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
35	default	waiting child	open	running	1	5	0	\N	\N	\N	10	1	2020-01-01 23:43:05.786+00	2020-01-01 23:43:05.786+00	\N	1	f	f	f	f	0	\N	0	\N	\N	\N	\N	\N	null	\N
36	default	asker	intent:35/asker#1	pending	0	5	0	2126-12-02 23:43:05.838+00	\N	35	10	1	2020-01-01 23:43:05.813+00	2020-01-01 23:43:05.813+00	\N	1	f	t	f	f	0	\N	0	to the child	\N	\N	\N	\N	"to the child"	\N
37	default	undone	open	running	1	5	0	\N	\N	\N	11	2	2020-01-01 23:43:06.899+00	2020-01-01 23:43:06.958+00	\N	1	f	f	f	f	0	rejected	1	\N	\N	\N	\N	declined	null	\N
38	default	child	intent:37/undo/seat/child#1	done	1	5	0	\N	\N	37	11	1	2020-01-01 23:43:06.99+00	2020-01-01 23:43:06.99+00	2020-01-01 23:43:07.014+00	1	f	t	f	f	0	\N	0	\N	\N	\N	\N	\N	"w"	["old w.1","old w.2"]
\.
SELECT setval(pg_get_serial_sequence('journal_intents', 'id'), 38);
COPY journal_steps (intent_id, name, finished_at, result) FROM stdin;
3	receive late#1 timeout	2020-01-01 23:43:04.263+00	1798328584.263
3	receive late#1	2020-01-01 23:43:04.263+00	null
3	receive answers#1	2020-01-01 23:43:04.286+00	"first answer"
3	between	2020-01-01 23:43:04.304+00	"old between"
3	receive answers#2 timeout	2020-01-01 23:43:04.31+00	4951928584.31
4	approve/receive votes#1	2020-01-01 23:43:04.333+00	"first vote"
4	count	2020-01-01 23:43:04.347+00	"old count"
4	approve/receive votes#2 timeout	2020-01-01 23:43:04.352+00	4951928584.352
5	evening	2020-01-01 23:43:04.363+00	"old evening"
7	a	2020-01-01 23:43:04.537+00	"old a"
7	b	2020-01-01 23:43:04.548+00	"old b"
7	one	2020-01-01 23:43:04.564+00	["old a","old b"]
7	c	2020-01-01 23:43:04.583+00	"old c"
9	first	2020-01-01 23:43:04.681+00	"old p.1"
9	second	2020-01-01 23:43:04.685+00	"old p.2"
10	first	2020-01-01 23:43:04.703+00	"old p.1"
10	second	2020-01-01 23:43:04.713+00	"old p.2"
11	first	2020-01-01 23:43:04.729+00	"old q!.1"
13	first	2020-01-01 23:43:04.823+00	"old s.1"
13	second	2020-01-01 23:43:04.831+00	"old s.2"
14	first	2020-01-01 23:43:04.858+00	"old t.1"
14	second	2020-01-01 23:43:04.867+00	"old t.2"
15	first	2020-01-01 23:43:04.894+00	"old u!.1"
17	first	2020-01-01 23:43:05.063+00	"old g.1"
19	first	2020-01-01 23:43:05.071+00	"old h.1"
18	first	2020-01-01 23:43:05.075+00	"old h.1"
19	second	2020-01-01 23:43:05.082+00	"old h.2"
17	second	2020-01-01 23:43:05.082+00	"old g.2"
18	second	2020-01-01 23:43:05.09+00	"old h.2"
22	first	2020-01-01 23:43:05.22+00	"old j.1"
22	second	2020-01-01 23:43:05.231+00	"old j.2"
21	first	2020-01-01 23:43:05.223+00	"old i.1"
23	first	2020-01-01 23:43:05.234+00	"old k.1"
23	second	2020-01-01 23:43:05.248+00	"old k.2"
21	second	2020-01-01 23:43:05.247+00	"old i.2"
25	first	2020-01-01 23:43:05.359+00	"old l.1"
25	second	2020-01-01 23:43:05.37+00	"old l.2"
26	first	2020-01-01 23:43:05.414+00	"old m!.1"
34	e	2020-01-01 23:43:05.695+00	"old e"
34	f	2020-01-01 23:43:05.706+00	"old f"
35	before the child	2020-01-01 23:43:05.806+00	"old before the child"
36	ask	2020-01-01 23:43:05.823+00	"old ask"
36	receive to the child#1 timeout	2020-01-01 23:43:05.828+00	4951928585.828
37	seat	2020-01-01 23:43:06.935+00	"old hold"
37	undo/refund	2020-01-01 23:43:06.986+00	"old refund"
38	first	2020-01-01 23:43:06.996+00	"old w.1"
38	second	2020-01-01 23:43:07.007+00	"old w.2"
5	night	2020-01-01 23:43:04.371+00	1577836800.0
\.
COPY journal_lines (intent_id, subject, domain, place, joins_at) FROM stdin;
6	messages:late	default	000000000001	\N
28	messages:outbox	default	000000000001	\N
29	messages:outbox	default	000000000002	\N
30	messages:outbox	default	000000000003	\N
31	messages:outbox	default	000000000004	\N
32	messages:outbox	default	000000000005	\N
33	messages:outbox	default	000000000006	\N
\.
COPY journal_history (id, intent_id, at, event, attempt, owner_id, started_at, detail) FROM stdin;
1	37	2020-01-01 23:43:06.942+00	undoing	1	11	2020-01-01 23:43:06.899+00	declined
\.
SELECT setval(pg_get_serial_sequence('journal_history', 'id'), 1);
COPY journal_owners (id, domain, token, machine, pid, boot, namespace, start_ticks, started_at, lease_until, ended_at, closed_at) FROM stdin;
1	default	owner1	host	100	boot	namespace	1	2020-01-01 23:43:04.163+00	2020-01-01 23:43:34.163+00	2020-01-01 23:43:04.433+00	\N
2	default	owner2	host	100	boot	namespace	1	2020-01-01 23:43:04.494+00	2020-01-01 23:43:34.494+00	\N	\N
3	default	owner3	host	100	boot	namespace	1	2020-01-01 23:43:04.648+00	2020-01-01 23:43:34.648+00	\N	\N
4	default	owner4	host	100	boot	namespace	1	2020-01-01 23:43:04.79+00	2020-01-01 23:43:34.79+00	\N	\N
5	default	owner5	host	100	boot	namespace	1	2020-01-01 23:43:04.983+00	2020-01-01 23:43:34.983+00	\N	\N
6	default	owner6	host	100	boot	namespace	1	2020-01-01 23:43:05.16+00	2020-01-01 23:43:35.16+00	\N	\N
7	default	owner7	host	100	boot	namespace	1	2020-01-01 23:43:05.308+00	2020-01-01 23:43:35.308+00	\N	\N
8	default	owner8	host	100	boot	namespace	1	2020-01-01 23:43:05.467+00	2020-01-01 23:43:35.467+00	\N	\N
9	default	owner9	host	100	boot	namespace	1	2020-01-01 23:43:05.659+00	2020-01-01 23:43:35.659+00	\N	\N
10	default	owner10	host	100	boot	namespace	1	2020-01-01 23:43:05.776+00	2020-01-01 23:43:35.776+00	\N	\N
11	default	owner11	host	100	boot	namespace	1	2020-01-01 23:43:06.89+00	2020-01-01 23:43:36.89+00	\N	\N
\.
SELECT setval(pg_get_serial_sequence('journal_owners', 'id'), 11);
COPY journal_receipts (connection, serial, at) FROM stdin;
\.
COPY journal_file_changes (intent_id, path, replaces, content) FROM stdin;
\.
COPY journal_messages (intent_id, domain, recipient, sender_id, slot, version, superseded_by, owner_id, ticket) FROM stdin;
1	default	answers	\N	\N	\N	\N	1	1
2	default	votes	\N	\N	\N	\N	1	2
6	default	late	\N	\N	\N	\N	1	3
28	default	outbox	\N	\N	\N	\N	8	1
29	default	outbox	\N	\N	\N	\N	8	2
30	default	outbox	\N	\N	\N	\N	8	3
31	default	outbox	\N	\N	\N	\N	8	4
32	default	outbox	\N	\N	\N	\N	8	5
33	default	outbox	\N	\N	\N	\N	8	6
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
COMMIT;
