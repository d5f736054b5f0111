BEGIN TRANSACTION;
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
	value BLOB NOT NULL, 
	PRIMARY KEY (domain, thread_id, namespace, checkpoint_id, task_id, position)
);
CREATE TABLE journal_checkpoints (
	domain TEXT NOT NULL, 
	thread_id TEXT NOT NULL, 
	namespace TEXT NOT NULL, 
	checkpoint_id TEXT NOT NULL, 
	parent_id TEXT, 
	run_id TEXT, 
	metadata_type TEXT NOT NULL, 
	metadata BLOB NOT NULL, 
	value_type TEXT NOT NULL, 
	value BLOB NOT NULL, 
	PRIMARY KEY (domain, thread_id, namespace, checkpoint_id)
);
CREATE TABLE journal_events (
	intent_id INTEGER NOT NULL, 
	cursor INTEGER NOT NULL, 
	scope TEXT NOT NULL, 
	in_order BOOLEAN DEFAULT 0 NOT NULL, 
	reset BOOLEAN DEFAULT 0 NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (intent_id, cursor)
);
CREATE TABLE journal_failures (
	intent_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	at TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	error_group TEXT NOT NULL, 
	error_type TEXT NOT NULL, 
	site TEXT NOT NULL, 
	message TEXT NOT NULL, 
	traceback TEXT NOT NULL, 
	PRIMARY KEY (intent_id, number)
);
CREATE TABLE journal_file_changes (
	intent_id INTEGER NOT NULL, 
	path TEXT NOT NULL, 
	replaces TEXT NOT NULL, 
	content BLOB, 
	PRIMARY KEY (intent_id, path)
);
CREATE TABLE journal_handlers (
	worker_id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	upgrades BOOLEAN DEFAULT 0 NOT NULL, 
	limit_name TEXT, 
	PRIMARY KEY (worker_id, kind)
)
 WITHOUT ROWID

;
CREATE TABLE journal_history (
	id INTEGER NOT NULL, 
	intent_id INTEGER NOT NULL, 
	at TEXT NOT NULL, 
	event TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	owner_id INTEGER, 
	started_at TEXT, 
	detail TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE journal_intents (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	domain TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	"key" TEXT, 
	state TEXT NOT NULL, 
	attempt INTEGER DEFAULT 0 NOT NULL, 
	max_attempts INTEGER, 
	backoff_s DOUBLE DEFAULT 0 NOT NULL, 
	next_attempt_at TEXT, 
	deadline_at TEXT, 
	parent_id INTEGER, 
	owner_id INTEGER, 
	fence INTEGER DEFAULT 0 NOT NULL, 
	created_at TEXT NOT NULL, 
	started_at TEXT, 
	settled_at TEXT, 
	version INTEGER DEFAULT 1 NOT NULL, 
	at_most_once BOOLEAN DEFAULT 0 NOT NULL, 
	awaited BOOLEAN DEFAULT 0 NOT NULL, 
	in_doubt BOOLEAN DEFAULT 0 NOT NULL, 
	cancel_requested BOOLEAN DEFAULT 0 NOT NULL, 
	crashes INTEGER DEFAULT 0 NOT NULL, 
	ending TEXT, 
	undo_attempt INTEGER DEFAULT 0 NOT NULL, 
	waiting_for TEXT, 
	machine TEXT, 
	trace TEXT, 
	subjects TEXT, 
	error TEXT, 
	payload TEXT NOT NULL, 
	result TEXT, nonce INTEGER, has_probe BOOLEAN, linked BOOLEAN DEFAULT 0 NOT NULL, woken BOOLEAN DEFAULT 0 NOT NULL, abandoned BOOLEAN DEFAULT 0 NOT NULL, interrupt BOOLEAN DEFAULT 0 NOT NULL, timeout_at TEXT, waiting_on TEXT, attended BOOLEAN DEFAULT 0 NOT NULL, needs_format TEXT, priority INTEGER DEFAULT 0 NOT NULL, group_name TEXT DEFAULT '' NOT NULL, limit_name TEXT, awaited_limit TEXT DEFAULT '' NOT NULL, scheduled_for TEXT, debounce TEXT, debounce_until TEXT, 
	CONSTRAINT journal_state_matches_settled_at CHECK (CASE WHEN settled_at IS NULL THEN state = 'running' OR state = 'pending' OR state = 'uncertain' ELSE state = 'done' OR state = 'rejected' OR state = 'failed' OR state = 'cancelled' END), 
	CONSTRAINT journal_running_has_owner CHECK (state <> 'running' OR owner_id IS NOT NULL), 
	CONSTRAINT journal_pending_has_due_time CHECK (state <> 'pending' OR next_attempt_at IS NOT NULL), 
	CONSTRAINT journal_uncertain_has_reason CHECK (state <> 'uncertain' OR error IS NOT NULL), 
	CONSTRAINT journal_counts_in_range CHECK (attempt >= 0 AND fence >= 0 AND backoff_s >= 0 AND max_attempts >= 1), 
	CONSTRAINT journal_ending_is_known CHECK (ending = 'rejected' OR ending = 'failed')
);
INSERT INTO "journal_intents" VALUES(1,'default','desk','k','pending',0,5,0.0,'2126-12-09 06:30:52.141',NULL,NULL,1,1,'2020-01-01 06:30:52.027','2020-01-01 06:30:52.030',NULL,1,0,0,0,0,0,NULL,0,'answer-5ac8c8e59320b77f7ffc09a40b0983a1',NULL,NULL,NULL,NULL,'"Refund me"',NULL,-2942232728765654152,0,1,0,0,0,NULL,'a message to ''answer-5ac8c8e59320b77f7ffc09a40b0983a1''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
CREATE TABLE journal_kind_blocks (
	domain TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	block INTEGER NOT NULL, 
	PRIMARY KEY (domain, kind, block)
)
 WITHOUT ROWID

;
CREATE TABLE journal_limit_places (
	intent_id INTEGER NOT NULL, 
	path TEXT NOT NULL, 
	domain TEXT NOT NULL, 
	name TEXT NOT NULL, 
	group_name TEXT NOT NULL, 
	start_id INTEGER, 
	PRIMARY KEY (intent_id, path)
);
CREATE TABLE journal_limit_starts (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	domain TEXT NOT NULL, 
	name TEXT NOT NULL, 
	at TEXT NOT NULL
);
CREATE TABLE journal_limits (
	domain TEXT NOT NULL, 
	name TEXT NOT NULL, 
	concurrency INTEGER, 
	rate INTEGER, 
	per DOUBLE NOT NULL, 
	per_group INTEGER, 
	deferred_until TEXT, 
	deferred_why TEXT, 
	PRIMARY KEY (domain, name)
);
CREATE TABLE journal_lines (
	intent_id INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	domain TEXT NOT NULL, 
	place TEXT, 
	joins_at TEXT, 
	PRIMARY KEY (intent_id, subject), 
	CONSTRAINT journal_placed_or_delayed CHECK ((place IS NULL) <> (joins_at IS NULL))
)
 WITHOUT ROWID

;
CREATE TABLE journal_map_members (
	intent_id INTEGER NOT NULL, 
	parent_id INTEGER NOT NULL, 
	map TEXT NOT NULL, 
	held BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (intent_id)
);
CREATE TABLE journal_messages (
	intent_id INTEGER NOT NULL, 
	domain TEXT NOT NULL, 
	recipient TEXT NOT NULL, 
	sender_id INTEGER, 
	slot TEXT, 
	version INTEGER, 
	superseded_by INTEGER, 
	owner_id INTEGER, 
	ticket INTEGER, 
	PRIMARY KEY (intent_id)
);
CREATE TABLE journal_owners (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	domain TEXT NOT NULL, 
	token TEXT NOT NULL, 
	machine TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	boot TEXT NOT NULL, 
	namespace TEXT NOT NULL, 
	start_ticks TEXT, 
	started_at TEXT NOT NULL, 
	lease_until TEXT, 
	ended_at TEXT, 
	closed_at TEXT
, evicted_at TEXT);
INSERT INTO "journal_owners" VALUES(1,'default','969af6e353c4b89428fac670','host',1000,'boot','namespace','315142','2020-01-01 06:30:52.024',NULL,'2020-01-01 06:30:52.161',NULL,NULL);
CREATE TABLE journal_pauses (
	domain TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	since TEXT NOT NULL, 
	why TEXT NOT NULL, 
	PRIMARY KEY (domain, kind)
);
CREATE TABLE journal_processes (
	domain TEXT NOT NULL, 
	name TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	command TEXT NOT NULL, 
	ready BOOLEAN NOT NULL, 
	survivor TEXT NOT NULL, 
	owner_id INTEGER, 
	machine TEXT, 
	started_at TEXT NOT NULL, 
	terminated_at TEXT, 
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
CREATE TABLE journal_receipts (
	connection TEXT NOT NULL, 
	serial INTEGER NOT NULL, 
	at TEXT NOT NULL, 
	PRIMARY KEY (connection)
);
CREATE TABLE journal_redactions (
	domain TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	field TEXT NOT NULL, 
	PRIMARY KEY (domain, kind, field)
)
 WITHOUT ROWID

;
CREATE TABLE journal_schedules (
	domain TEXT NOT NULL, 
	name TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	payload TEXT NOT NULL, 
	cron TEXT, 
	every_s DOUBLE, 
	zone TEXT NOT NULL, 
	overlap TEXT NOT NULL, 
	catch_up_s DOUBLE, 
	words TEXT NOT NULL, 
	next_tick TEXT, 
	last_tick TEXT, 
	last_run_id INTEGER, 
	skipped INTEGER DEFAULT 0 NOT NULL, 
	timer_id INTEGER, 
	spent_timer_id INTEGER, 
	PRIMARY KEY (domain, name)
);
CREATE TABLE journal_senders (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	domain TEXT NOT NULL, 
	name TEXT NOT NULL, 
	state TEXT NOT NULL, 
	budget INTEGER, 
	sent INTEGER NOT NULL, 
	cleanup TEXT, 
	created_at TEXT NOT NULL, 
	retired_at TEXT, 
	CONSTRAINT journal_sender_state_matches_retired_at CHECK (CASE WHEN retired_at IS NULL THEN state = 'active' ELSE state = 'spent' OR state = 'deleted' END), 
	CONSTRAINT journal_sender_within_budget CHECK (sent >= 0 AND sent <= budget)
);
CREATE TABLE journal_standing (
	format TEXT NOT NULL, 
	oldest_code TEXT NOT NULL, 
	copy_state TEXT, 
	copy_peer TEXT, 
	copy_token TEXT, 
	PRIMARY KEY (format)
);
INSERT INTO "journal_standing" VALUES('0009','0009',NULL,NULL,NULL);
CREATE TABLE journal_steps (
	intent_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	finished_at TEXT NOT NULL, 
	result TEXT NOT NULL, sort TEXT DEFAULT 'step' NOT NULL, state TEXT DEFAULT 'done' NOT NULL, error TEXT, started_at TEXT, seq INTEGER DEFAULT 0 NOT NULL, fence INTEGER DEFAULT 0 NOT NULL, tries INTEGER DEFAULT 0 NOT NULL, after_child INTEGER DEFAULT 0 NOT NULL, follows TEXT, 
	PRIMARY KEY (intent_id, name)
);
INSERT INTO "journal_steps" VALUES(1,'session get#1','2020-01-01 06:30:52.041','[]','step','done',NULL,'2020-01-01 06:30:52.038',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'session add#1','2020-01-01 06:30:52.044','null','step','done',NULL,'2020-01-01 06:30:52.043',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'clerk@25837a17143e5bb3424d#1 > model 1#1','2020-01-01 06:30:52.048','{"output":[{"arguments":"{\"input\":\"may we?\"}","call_id":"call0","name":"ask","type":"function_call","id":"call0"}],"usage":{"requests":1,"input_tokens":0,"input_tokens_details":{"cache_write_tokens":0,"cached_tokens":0,"cache_write_tokens_details":null},"output_tokens":0,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":0,"request_usage_entries":[]},"response_id":"resp-789","request_id":null,"raw_usage":null}','step','done',NULL,'2020-01-01 06:30:52.046',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'clerk@25837a17143e5bb3424d#1 > tool ask 1 call0#1 > expert@5e94aa428c1ecfffcda8#1 > model 1#1','2020-01-01 06:30:52.124','{"output":[{"id":"scripted-message","content":[{"annotations":[],"text":"yes","type":"output_text","logprobs":[]}],"role":"assistant","status":"completed","type":"message"}],"usage":{"requests":1,"input_tokens":0,"input_tokens_details":{"cache_write_tokens":0,"cached_tokens":0,"cache_write_tokens_details":null},"output_tokens":0,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":0,"request_usage_entries":[]},"response_id":"resp-789","request_id":null,"raw_usage":null}','step','done',NULL,'2020-01-01 06:30:52.121',4,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'session add#2','2020-01-01 06:30:52.128','null','step','done',NULL,'2020-01-01 06:30:52.127',5,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'clerk@25837a17143e5bb3424d#1 > model 2#1','2020-01-01 06:30:52.130','{"output":[{"arguments":"{}","call_id":"call1","name":"refund","type":"function_call","id":"call1"}],"usage":{"requests":1,"input_tokens":0,"input_tokens_details":{"cache_write_tokens":0,"cached_tokens":0,"cache_write_tokens_details":null},"output_tokens":0,"output_tokens_details":{"reasoning_tokens":0},"total_tokens":0,"request_usage_entries":[]},"response_id":"resp-789","request_id":null,"raw_usage":null}','step','done',NULL,'2020-01-01 06:30:52.130',6,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'session add#3','2020-01-01 06:30:52.135','null','step','done',NULL,'2020-01-01 06:30:52.134',7,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'approval refund call1#1 > token','2020-01-01 06:30:52.137','"answer-5ac8c8e59320b77f7ffc09a40b0983a1"','step','done',NULL,'2020-01-01 06:30:52.137',8,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'approval refund call1#1 > ask','2020-01-01 06:30:52.139','null','step','done',NULL,'2020-01-01 06:30:52.139',9,1,0,0,NULL);
CREATE TABLE journal_subjects (
	domain TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	intent_id INTEGER NOT NULL, 
	PRIMARY KEY (domain, subject, intent_id)
)
 WITHOUT ROWID

;
CREATE TABLE journal_task_actions (
	domain TEXT NOT NULL, 
	task_id TEXT NOT NULL, 
	action_id TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	at TEXT NOT NULL, 
	why TEXT, 
	PRIMARY KEY (domain, task_id, action_id)
);
CREATE TABLE journal_task_directories (
	domain TEXT NOT NULL, 
	machine TEXT NOT NULL, 
	directory TEXT NOT NULL, 
	PRIMARY KEY (domain, machine)
);
CREATE TABLE journal_task_handoffs (
	intent_id INTEGER NOT NULL, 
	domain TEXT NOT NULL, 
	task_id TEXT NOT NULL, 
	PRIMARY KEY (intent_id)
);
CREATE TABLE journal_task_results (
	id INTEGER NOT NULL, 
	domain TEXT NOT NULL, 
	task_id TEXT NOT NULL, 
	child_id TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	at TEXT NOT NULL, 
	error TEXT, 
	result TEXT, 
	PRIMARY KEY (id)
);
CREATE TABLE journal_tasks (
	domain TEXT NOT NULL, 
	id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	generation INTEGER NOT NULL, 
	turn INTEGER NOT NULL, 
	parent_id TEXT, 
	root_id TEXT, 
	owner_id INTEGER, 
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
	created_at TEXT NOT NULL, 
	updated_at TEXT NOT NULL, 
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
CREATE TABLE journal_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT journal_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "journal_version" VALUES('0009');
CREATE TABLE journal_waits (
	intent_id INTEGER NOT NULL, 
	topic TEXT NOT NULL, 
	domain TEXT NOT NULL, 
	roused BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (intent_id, topic)
)
 WITHOUT ROWID

;
INSERT INTO "journal_waits" VALUES(1,'message:answer-5ac8c8e59320b77f7ffc09a40b0983a1','default',0);
CREATE TABLE journal_workers (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	domain TEXT NOT NULL, 
	owner_id INTEGER NOT NULL, 
	concurrency INTEGER NOT NULL, 
	started_at TEXT NOT NULL, 
	stopped_at TEXT
);
CREATE INDEX journal_intents_open ON journal_intents (domain, state, next_attempt_at) WHERE settled_at IS NULL;
CREATE INDEX journal_intents_listening ON journal_intents (domain, waiting_for) WHERE waiting_for IS NOT NULL;
CREATE INDEX journal_intents_unsuccessful ON journal_intents (domain, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';
CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, "key") WHERE key IS NOT NULL;
CREATE INDEX journal_lines_order ON journal_lines (domain, subject, place, joins_at);
CREATE INDEX journal_history_intent ON journal_history (intent_id);
CREATE INDEX journal_owners_present ON journal_owners (domain) WHERE ended_at IS NULL;
CREATE INDEX journal_messages_ticket ON journal_messages (owner_id, ticket) WHERE slot IS NOT NULL;
CREATE INDEX journal_messages_sender ON journal_messages (sender_id) WHERE sender_id IS NOT NULL;
CREATE UNIQUE INDEX journal_messages_slot ON journal_messages (domain, recipient, slot) WHERE slot IS NOT NULL AND superseded_by IS NULL;
CREATE UNIQUE INDEX journal_senders_name ON journal_senders (domain, name) WHERE retired_at IS NULL;
CREATE INDEX journal_tasks_parent ON journal_tasks (domain, parent_id);
CREATE INDEX journal_tasks_open ON journal_tasks (domain, status) WHERE status <> 'completed' AND status <> 'deleted';
CREATE UNIQUE INDEX journal_tasks_folded ON journal_tasks (domain, folded_id);
CREATE UNIQUE INDEX journal_task_results_once ON journal_task_results (domain, task_id, child_id);
CREATE INDEX journal_task_handoffs_task ON journal_task_handoffs (domain, task_id);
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
    SELECT t.domain, t.id, printf('%*s', 2 * n.depth, '') || t.id AS tree, t.status, CASE WHEN CAST((julianday('now') - julianday(t.updated_at)) * 86400 AS integer) < 120 THEN CAST((julianday('now') - julianday(t.updated_at)) * 86400 AS integer) || ' s' WHEN CAST((julianday('now') - julianday(t.updated_at)) * 86400 AS integer) < 7200 THEN (CAST((julianday('now') - julianday(t.updated_at)) * 86400 AS integer) / 60) || ' min' WHEN CAST((julianday('now') - julianday(t.updated_at)) * 86400 AS integer) < 172800 THEN (CAST((julianday('now') - julianday(t.updated_at)) * 86400 AS integer) / 3600) || ' h' ELSE (CAST((julianday('now') - julianday(t.updated_at)) * 86400 AS integer) / 86400) || ' days' END AS age,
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
        t.action_id AS pending_action, t.parent_id, t.root_id, n.depth, CAST((julianday('now') - julianday(t.updated_at)) * 86400 AS integer) AS age_s,
        n.path  AS path
    FROM nodes n JOIN journal_tasks t ON t.domain = n.domain AND t.id = n.id
    LEFT JOIN journal_owners o ON o.id = t.owner_id;
CREATE INDEX journal_intents_parent ON journal_intents (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX journal_waits_topic ON journal_waits (domain, topic, roused, intent_id);
CREATE INDEX journal_map_members_order ON journal_map_members (parent_id, map, held, intent_id);
CREATE INDEX journal_checkpoints_run ON journal_checkpoints (domain, run_id) WHERE run_id IS NOT NULL;
CREATE INDEX journal_intents_lanes ON journal_intents (domain, kind, version, priority, awaited_limit, group_name, next_attempt_at) WHERE state = 'pending';
CREATE INDEX journal_intents_deadlines ON journal_intents (domain, deadline_at) WHERE deadline_at IS NOT NULL AND state = 'pending';
CREATE INDEX journal_intents_debounced ON journal_intents (domain, kind, debounce) WHERE debounce IS NOT NULL AND settled_at IS NULL;
CREATE INDEX journal_limit_places_name ON journal_limit_places (domain, name, group_name);
CREATE INDEX journal_limit_starts_name ON journal_limit_starts (domain, name, at);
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
        SELECT domain, limit_name, 0, CASE WHEN next_attempt_at <= strftime('%Y-%m-%d %H:%M:%f', 'now') THEN 1 ELSE 0 END
        FROM journal_intents WHERE settled_at IS NULL AND limit_name IS NOT NULL
        UNION ALL
        SELECT domain, awaited_limit, 0, CASE WHEN next_attempt_at <= strftime('%Y-%m-%d %H:%M:%f', 'now') THEN 1 ELSE 0 END
        FROM journal_intents
        WHERE settled_at IS NULL AND awaited_limit NOT IN ('', coalesce(limit_name, ''))
    ), named AS (
        SELECT domain, name, sum(in_use) AS in_use, sum(waiting) AS waiting
        FROM uses GROUP BY domain, name
    )
    SELECT n.domain, n.name, l.name IS NOT NULL AS defined, n.in_use, l.concurrency, l.per_group,
        (
            SELECT count(*) FROM journal_limit_starts s
            WHERE s.domain = n.domain AND s.name = n.name AND s.at > strftime('%Y-%m-%d %H:%M:%f', julianday('now') - l.per / 86400)
        ) AS recent_starts,
        l.rate, l.per, n.waiting,
        CASE WHEN l.deferred_until > strftime('%Y-%m-%d %H:%M:%f', 'now') THEN l.deferred_until END AS deferred_until,
        CASE WHEN l.deferred_until > strftime('%Y-%m-%d %H:%M:%f', 'now') THEN l.deferred_why END AS deferred_why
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
CREATE INDEX journal_failures_group ON journal_failures (error_group, intent_id);
CREATE INDEX journal_intents_setbacks ON journal_intents (domain, state, settled_at) WHERE settled_at IS NOT NULL AND state <> 'done';
CREATE INDEX journal_intents_kind ON journal_intents (domain, kind, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';
CREATE VIEW journal_open AS 
    WITH 
    seen AS (
        SELECT w.id, w.domain, coalesce(w.stopped_at, o.ended_at,
            CASE WHEN julianday(o.lease_until) <= julianday('now') THEN o.lease_until END) AS left_at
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
                WHERE s.domain = l.domain AND s.name = l.name AND (julianday('now') - julianday(s.at)) * 86400 < l.per
            ) AS starts
        FROM journal_limits l
    ),
    pressure AS (
        SELECT domain, name, '' AS group_name, CASE
            WHEN NOT julianday(deferred_until) <= julianday('now')
                THEN 'deferred for ' || CASE WHEN (-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) < 120 THEN (-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) || ' s' WHEN (-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) < 7200 THEN ((-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) / 60) || ' min' WHEN (-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) < 172800 THEN ((-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) / 3600) || ' h' ELSE ((-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) / 86400) || ' days' END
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
            CAST((julianday('now') - julianday(i.created_at)) * 86400 AS integer) AS age_s,
            CAST((julianday('now') - julianday(i.started_at)) * 86400 AS integer) AS running_s,
            CAST((julianday('now') - julianday(i.next_attempt_at)) * 86400 AS integer) AS late_s,
            NOT (julianday(i.next_attempt_at) <= julianday('now') OR i.woken) AS early,
            i.kind = 'messages.deliver' AS is_message,
            CASE WHEN i.state <> 'running' THEN NULL
                WHEN julianday(i.timeout_at) <= julianday('now') THEN 'timed out'
                WHEN i.ending IS NULL AND julianday(i.deadline_at) <= julianday('now') THEN 'past deadline'
                WHEN i.cancel_requested AND EXISTS (
                    SELECT 1 FROM journal_history h
                    WHERE h.intent_id = i.id AND h.event = 'cancel requested'
                        AND h.at >= i.started_at AND CAST((julianday('now') - julianday(h.at)) * 86400 AS integer) >= 60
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
                ), CASE WHEN julianday(i.next_attempt_at) <= julianday('now') AND ahead.id IS NULL THEN '' END)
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
            o.id IS NULL OR o.ended_at IS NOT NULL OR CAST((julianday('now') - julianday(o.lease_until)) * 86400 AS integer) > 0 AS gone,
            ahead.id AS behind, ahead.state AS ahead_state
        FROM journal_intents i INDEXED BY journal_intents_open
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('journal_owners',1);
INSERT INTO "sqlite_sequence" VALUES('journal_intents',1);
COMMIT;
