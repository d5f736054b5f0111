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
INSERT INTO "journal_checkpoint_writes" VALUES('agency','chat','','1f20675a-d2ac-6ca0-bffe-419a63df63aa','greet',0,'','log','msgpack',X'A568656C6C6F');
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
INSERT INTO "journal_checkpoints" VALUES('agency','chat','','1f20675a-d2ac-6ca0-bffe-419a63df63aa',NULL,NULL,'msgpack',X'82A6736F75726365A5696E707574A473746570FF','msgpack',X'88A17602A26964D92431663230363735612D643261632D366361302D626666652D343139613633646636336161A27473D920323032372D30312D30325430363A32383A30382E3831313035392B30303A3030AE6368616E6E656C5F76616C75657381A36C6F67C40200FFB06368616E6E656C5F76657273696F6E7380AD76657273696F6E735F7365656E80AD70656E64696E675F73656E647390B0757064617465645F6368616E6E656C73C0');
CREATE TABLE journal_events (
	intent_id INTEGER NOT NULL, 
	cursor INTEGER NOT NULL, 
	scope TEXT NOT NULL, 
	in_order BOOLEAN DEFAULT 0 NOT NULL, 
	reset BOOLEAN DEFAULT 0 NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (intent_id, cursor)
);
INSERT INTO "journal_events" VALUES(20,1,'plan > llm',0,0,'"planned"');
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
INSERT INTO "journal_failures" VALUES(3,1,'2020-01-01 06:28:06.195',1,'99e6365ebb','OSError','operating.scenes:78 in handler','OSError: the line is down','Traceback (most recent call last):
  File "tests/operating/scenes.py", line 78, in handler
    raise OSError("the line is down")
OSError: the line is down');
INSERT INTO "journal_failures" VALUES(3,2,'2020-01-01 06:28:06.215',2,'99e6365ebb','OSError','operating.scenes:78 in handler','OSError: the line is down','Traceback (most recent call last):
  File "tests/operating/scenes.py", line 78, in handler
    raise OSError("the line is down")
OSError: the line is down');
INSERT INTO "journal_failures" VALUES(5,1,'2020-01-01 06:28:06.229',1,'d330836fef','OSError','operating.scenes:78 in handler','OSError: the line is down','Traceback (most recent call last):
  File "tests/operating/scenes.py", line 78, in handler
    raise OSError("the line is down")
OSError: the line is down');
INSERT INTO "journal_failures" VALUES(21,1,'2020-01-01 06:28:06.852',1,'80663aab8f','PermissionError','operating.stored.agency:49 in login','PermissionError: locked out','Traceback (most recent call last):
  File "tests/operating/stored/agency.py", line 49, in login
    raise PermissionError("locked out")
PermissionError: locked out');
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
INSERT INTO "journal_handlers" VALUES(1,'export',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'files.read',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'files.write',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'login',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'messages.deliver',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'processes.start',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'processes.stop',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'read',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'research',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'schedules.timer',1,0,NULL);
INSERT INTO "journal_handlers" VALUES(1,'tick',1,0,NULL);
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
INSERT INTO "journal_history" VALUES(1,2,'2020-01-01 06:28:06.186','rejected',1,1,'2020-01-01 06:28:06.180','no such customer');
INSERT INTO "journal_history" VALUES(2,3,'2020-01-01 06:28:06.195','attempt failed',1,1,'2020-01-01 06:28:06.191','OSError: the line is down');
INSERT INTO "journal_history" VALUES(3,3,'2020-01-01 06:28:06.215','attempt failed',2,1,'2020-01-01 06:28:06.206','OSError: the line is down');
INSERT INTO "journal_history" VALUES(4,3,'2020-01-01 06:28:06.215','failed',2,1,'2020-01-01 06:28:06.206','gave up after 2 attempts; last error: OSError: the line is down');
INSERT INTO "journal_history" VALUES(5,4,'2020-01-01 06:28:06.221','cancel requested',0,NULL,NULL,'');
INSERT INTO "journal_history" VALUES(6,4,'2020-01-01 06:28:06.221','cancelled',0,NULL,NULL,'cancelled on request');
INSERT INTO "journal_history" VALUES(7,5,'2020-01-01 06:28:06.229','attempt failed',1,1,'2020-01-01 06:28:06.222','OSError: the line is down');
INSERT INTO "journal_history" VALUES(8,5,'2020-01-01 06:28:06.229','uncertain',1,1,'2020-01-01 06:28:06.222','it may have happened and must not be repeated (OSError: the line is down)');
INSERT INTO "journal_history" VALUES(9,17,'2020-01-01 06:28:06.826','cancelled',0,NULL,NULL,'replaced by intent 18');
INSERT INTO "journal_history" VALUES(10,21,'2020-01-01 06:28:06.852','attempt failed',1,3,'2020-01-01 06:28:06.838','PermissionError: locked out');
INSERT INTO "journal_history" VALUES(11,21,'2020-01-01 06:28:06.852','failed',1,3,'2020-01-01 06:28:06.838','gave up after 1 attempt; last error: PermissionError: locked out');
CREATE TABLE "journal_intents" (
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
	result TEXT, 
	nonce INTEGER, 
	has_probe BOOLEAN, 
	linked BOOLEAN DEFAULT 0 NOT NULL, 
	woken BOOLEAN DEFAULT 0 NOT NULL, 
	abandoned BOOLEAN DEFAULT 0 NOT NULL, 
	interrupt BOOLEAN DEFAULT 0 NOT NULL, 
	timeout_at TEXT, 
	waiting_on TEXT, 
	attended BOOLEAN DEFAULT 0 NOT NULL, 
	needs_format TEXT, 
	priority INTEGER DEFAULT 0 NOT NULL, 
	group_name TEXT DEFAULT '' NOT NULL, 
	limit_name TEXT, 
	awaited_limit TEXT DEFAULT '' NOT NULL, 
	scheduled_for TEXT, 
	debounce TEXT, 
	debounce_until TEXT, 
	has_undo BOOLEAN, 
	skip_undo BOOLEAN DEFAULT 0 NOT NULL, 
	default_retry BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT journal_state_matches_settled_at CHECK (CASE WHEN settled_at IS NULL THEN state = 'running' OR state = 'pending' OR state = 'uncertain' ELSE state = 'done' OR state = 'rejected' OR state = 'failed' OR state = 'cancelled' END), 
	CONSTRAINT journal_running_has_owner CHECK (state <> 'running' OR owner_id IS NOT NULL), 
	CONSTRAINT journal_uncertain_has_reason CHECK (state <> 'uncertain' OR error IS NOT NULL), 
	CONSTRAINT journal_counts_in_range CHECK (attempt >= 0 AND fence >= 0 AND backoff_s >= 0 AND max_attempts >= 1), 
	CONSTRAINT journal_pending_has_due_time CHECK (state <> 'pending' OR next_attempt_at IS NOT NULL OR waiting_on IS NOT NULL), 
	CONSTRAINT journal_ending_is_known CHECK (ending = 'rejected' OR ending = 'failed' OR ending = 'cancelled')
);
INSERT INTO "journal_intents" VALUES(1,'default','job','done','done',1,2,0.0,NULL,NULL,NULL,1,1,'2020-01-01 06:28:06.161','2020-01-01 06:28:06.161','2020-01-01 06:28:06.177',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"ok"','"ran"',7048143272964475105,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(2,'default','job','rejected','rejected',1,2,0.0,NULL,NULL,NULL,1,1,'2020-01-01 06:28:06.180','2020-01-01 06:28:06.180','2020-01-01 06:28:06.186',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,'no such customer','"reject"',NULL,-1192329995877290435,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(3,'default','job','failed','failed',2,2,0.0,NULL,NULL,NULL,1,2,'2020-01-01 06:28:06.191','2020-01-01 06:28:06.206','2020-01-01 06:28:06.215',1,0,0,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'gave up after 2 attempts; last error: OSError: the line is down','"fail"',NULL,-2350957127720469937,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(4,'default','job','cancelled','cancelled',0,2,0.0,NULL,NULL,NULL,NULL,0,'2020-01-01 06:28:06.216',NULL,'2020-01-01 06:28:06.221',1,0,0,0,1,0,NULL,0,NULL,NULL,NULL,NULL,'cancelled on request','"ok"',NULL,-3255137343047912546,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(5,'default','charge','uncertain','uncertain',1,5,2.70343496285822437741e-01,NULL,NULL,NULL,1,1,'2020-01-01 06:28:06.222','2020-01-01 06:28:06.222',NULL,1,1,0,1,0,0,NULL,0,NULL,NULL,NULL,'["account"]','it may have happened and must not be repeated (OSError: the line is down)','"fail"',NULL,4446615450006973690,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(6,'default','job','blocked','pending',0,2,0.0,'2020-01-01 06:28:06.236',NULL,NULL,NULL,0,'2020-01-01 06:28:06.236',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["account"]',NULL,'"ok"',NULL,-8450201409366573087,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(7,'default','job','pending','pending',0,2,0.0,'2020-01-01 06:28:06.239',NULL,NULL,NULL,0,'2020-01-01 06:28:06.239',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"ok"',NULL,-8720278639553823566,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(8,'default','job','running','running',1,2,0.0,NULL,NULL,NULL,1,1,'2020-01-01 06:28:06.241','2020-01-01 06:28:06.241',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"die"',NULL,1492894650577186130,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(9,'default','messages.deliver','message','pending',0,5,0.0,'2020-01-01 06:28:06.342',NULL,NULL,NULL,0,'2020-01-01 06:28:06.342',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:inbox"]',NULL,'{"to":"inbox","body":{"hello":"world"},"slot":"greeting"}',NULL,3858838556816213806,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(10,'default','tasks.create',NULL,'done',1,NULL,0.0,NULL,NULL,NULL,2,1,'2020-01-01 06:28:06.355','2020-01-01 06:28:06.355','2020-01-01 06:28:06.375',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["task:root"]',NULL,'{"tasks":["root"]}','null',7314841093743867166,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(11,'default','tasks.delegate',NULL,'done',1,NULL,0.0,NULL,NULL,NULL,2,1,'2020-01-01 06:28:06.377','2020-01-01 06:28:06.377','2020-01-01 06:28:06.396',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["task:finished", "task:root"]',NULL,'{"tasks":["finished","root"]}','null',5294525095583538750,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(12,'default','messages.deliver',NULL,'done',0,NULL,0.0,NULL,NULL,NULL,NULL,1,'2020-01-01 06:28:06.397',NULL,'2020-01-01 06:28:06.397',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:tasks:root"]',NULL,'{"to":"tasks:root","body":{"child":"finished","outcome":"completed"}}','null',-4825150741734611243,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(13,'default','tasks.complete',NULL,'done',1,NULL,0.0,NULL,NULL,NULL,2,1,'2020-01-01 06:28:06.397','2020-01-01 06:28:06.397','2020-01-01 06:28:06.414',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["task:finished", "task:root"]',NULL,'{"tasks":["finished","root"],"messages":[{"task":"root","child":"finished","start":0}]}','null',8704752100895276986,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(14,'default','tasks.delegate',NULL,'done',1,NULL,0.0,NULL,NULL,NULL,2,1,'2020-01-01 06:28:06.414','2020-01-01 06:28:06.414','2020-01-01 06:28:06.430',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["task:root", "task:working"]',NULL,'{"tasks":["working","root"]}','null',5619508918776974193,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(15,'default','tasks.create',NULL,'done',1,NULL,0.0,NULL,NULL,NULL,2,1,'2020-01-01 06:28:06.431','2020-01-01 06:28:06.431','2020-01-01 06:28:06.438',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["task:deleted"]',NULL,'{"tasks":["deleted"]}','null',2350880307955247491,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(16,'default','tasks.delete',NULL,'done',1,NULL,0.0,NULL,NULL,NULL,2,1,'2020-01-01 06:28:06.438','2020-01-01 06:28:06.438','2020-01-01 06:28:06.446',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["task:deleted"]',NULL,'{"tasks":["deleted"]}','null',-3098261394503437714,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(17,'agency','export',NULL,'cancelled',0,5,0.0,NULL,NULL,NULL,NULL,1,'2020-01-01 06:28:06.816',NULL,'2020-01-01 06:28:06.826',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,'replaced by intent 18','"draft"',NULL,-1911267451299662444,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,'doc',NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(18,'agency','export',NULL,'pending',0,5,0.0,'2020-01-01 06:28:06.826',NULL,NULL,NULL,0,'2020-01-01 06:28:06.826',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"final"',NULL,8510508701789592954,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'tenant',NULL,'',NULL,'doc',NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(19,'agency','export',NULL,'pending',0,5,0.0,'2020-01-01 06:28:06.829',NULL,NULL,NULL,0,'2020-01-01 06:28:06.829',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"urgent"',NULL,-6382686538415489682,NULL,0,0,0,0,NULL,NULL,0,NULL,5,'',NULL,'',NULL,NULL,NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(20,'agency','research','research','pending',0,5,0.0,NULL,NULL,NULL,3,1,'2020-01-01 06:28:06.835','2020-01-01 06:28:06.892',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["topic"]',NULL,'["a","b","c"]',NULL,4303812714813223308,0,1,0,0,0,NULL,'the 3 children of map ''all''',0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(21,'agency','login','login','failed',1,1,0.0,NULL,NULL,NULL,3,1,'2020-01-01 06:28:06.838','2020-01-01 06:28:06.838','2020-01-01 06:28:06.852',1,0,0,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'gave up after 1 attempt; last error: PermissionError: locked out','{"password":"hunter2"}',NULL,-1410909144771056829,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(22,'agency','read',NULL,'pending',0,5,0.0,NULL,NULL,20,3,1,'2020-01-01 06:28:06.949','2020-01-01 06:28:06.969',NULL,1,0,1,0,0,0,NULL,0,'approval of a',NULL,NULL,NULL,NULL,'"a"',NULL,-6711188151839638534,0,1,0,0,0,NULL,'a message to ''approval of a''',0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(23,'agency','read',NULL,'pending',0,5,0.0,NULL,NULL,20,3,1,'2020-01-01 06:28:06.949','2020-01-01 06:28:06.969',NULL,1,0,1,0,0,0,NULL,0,'approval of b',NULL,NULL,NULL,NULL,'"b"',NULL,-6711188151839638534,0,1,0,0,0,NULL,'a message to ''approval of b''',0,NULL,0,'',NULL,'',NULL,NULL,NULL,0,0,0);
INSERT INTO "journal_intents" VALUES(24,'agency','read',NULL,'pending',0,5,0.0,NULL,NULL,20,NULL,0,'2020-01-01 06:28:06.949',NULL,NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"c"',NULL,-6711188151839638534,NULL,1,0,0,0,NULL,'its turn in map ''all''',0,NULL,0,'',NULL,'',NULL,NULL,NULL,NULL,0,0);
INSERT INTO "journal_intents" VALUES(25,'agency','schedules.timer',NULL,'pending',0,NULL,0.0,'2020-01-01 06:28:09.000',NULL,NULL,NULL,0,'2020-01-01 06:28:08.823',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"pulse"',NULL,-804280155942311102,NULL,0,0,0,0,NULL,'the next tick of the schedule ''pulse''',0,NULL,2147483647,'',NULL,'',NULL,NULL,NULL,NULL,0,0);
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
INSERT INTO "journal_limit_starts" VALUES(1,'agency','llm','2020-01-01 06:28:07.980');
INSERT INTO "journal_limit_starts" VALUES(2,'agency','llm','2020-01-01 06:28:07.980');
CREATE TABLE journal_limits (
	domain TEXT NOT NULL, 
	name TEXT NOT NULL, 
	concurrency INTEGER, 
	rate INTEGER, 
	per DOUBLE NOT NULL, 
	per_group INTEGER, 
	deferred_until TEXT, 
	deferred_why TEXT, starts_kept INTEGER DEFAULT 0 NOT NULL, 
	PRIMARY KEY (domain, name)
);
INSERT INTO "journal_limits" VALUES('agency','llm',2,1000,3600.0,NULL,NULL,NULL,2);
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
INSERT INTO "journal_lines" VALUES(20,'topic','agency','000000000001',NULL);
INSERT INTO "journal_lines" VALUES(5,'account','default','000000000001',NULL);
INSERT INTO "journal_lines" VALUES(6,'account','default','000000000002',NULL);
INSERT INTO "journal_lines" VALUES(9,'messages:inbox','default','000000000001',NULL);
CREATE TABLE journal_map_members (
	intent_id INTEGER NOT NULL, 
	parent_id INTEGER NOT NULL, 
	map TEXT NOT NULL, 
	held BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (intent_id)
);
INSERT INTO "journal_map_members" VALUES(22,20,'5ef5ef0364b6939c4ca6',0);
INSERT INTO "journal_map_members" VALUES(23,20,'5ef5ef0364b6939c4ca6',0);
INSERT INTO "journal_map_members" VALUES(24,20,'5ef5ef0364b6939c4ca6',1);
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
INSERT INTO "journal_messages" VALUES(9,'default','inbox',NULL,'greeting',NULL,NULL,2,1);
INSERT INTO "journal_messages" VALUES(12,'default','tasks:root',NULL,NULL,NULL,NULL,2,NULL);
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
INSERT INTO "journal_owners" VALUES(1,'default','owner1','host',100,'boot','namespace','1','2020-01-01 06:28:06.151',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(2,'default','owner2','host',100,'boot','namespace','1','2020-01-01 06:28:06.335',NULL,'2020-01-01 06:28:06.447',NULL,NULL);
INSERT INTO "journal_owners" VALUES(3,'agency','owner3','host',100,'boot','namespace','1','2020-01-01 06:28:06.803',NULL,'2020-01-01 06:28:08.831',NULL,NULL);
CREATE TABLE journal_pauses (
	domain TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	since TEXT NOT NULL, 
	why TEXT NOT NULL, 
	PRIMARY KEY (domain, kind)
);
INSERT INTO "journal_pauses" VALUES('agency','export','2020-01-01 06:28:06.812','the warehouse is down');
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
INSERT INTO "journal_redactions" VALUES('agency','login','password');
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
INSERT INTO "journal_schedules" VALUES('agency','pulse','tick',1,'null',NULL,1.0,'UTC','skip',NULL,'Every second','2020-01-01 06:28:09.000',NULL,NULL,0,25,NULL);
CREATE TABLE journal_seen (
	intent_id INTEGER NOT NULL, 
	seen_id INTEGER NOT NULL, 
	PRIMARY KEY (intent_id, seen_id)
)
 WITHOUT ROWID

;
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
INSERT INTO "journal_standing" VALUES('0010','0010',NULL,NULL,NULL);
CREATE TABLE journal_steps (
	intent_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	finished_at TEXT NOT NULL, 
	result TEXT NOT NULL, sort TEXT DEFAULT 'step' NOT NULL, state TEXT DEFAULT 'done' NOT NULL, error TEXT, started_at TEXT, seq INTEGER DEFAULT 0 NOT NULL, fence INTEGER DEFAULT 0 NOT NULL, tries INTEGER DEFAULT 0 NOT NULL, after_child INTEGER DEFAULT 0 NOT NULL, follows TEXT, body TEXT, began INTEGER, ended INTEGER DEFAULT 0 NOT NULL, began_s DOUBLE DEFAULT 0 NOT NULL, ended_s DOUBLE DEFAULT 0 NOT NULL, prompt BOOLEAN DEFAULT 0 NOT NULL, spawned BOOLEAN DEFAULT 0 NOT NULL, interrupted BOOLEAN DEFAULT 0 NOT NULL, function TEXT, once BOOLEAN DEFAULT 0 NOT NULL, about TEXT, given TEXT, message_id INTEGER, 
	PRIMARY KEY (intent_id, name)
);
INSERT INTO "journal_steps" VALUES(1,'prepare','2020-01-01 06:28:06.170','"ready"','step','done',NULL,'2020-01-01 06:28:06.169',1,1,0,0,NULL,'',1,1048577,1.04455999917263397946e-04,1.27750599995124503038e-03,1,0,0,'str',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(2,'prepare','2020-01-01 06:28:06.181','"ready"','step','done',NULL,'2020-01-01 06:28:06.181',1,1,0,0,NULL,'',1,1048577,4.91129999318218324333e-05,1.7927699991560075432e-04,1,0,0,'str',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(3,'prepare','2020-01-01 06:28:06.192','"ready"','step','done',NULL,'2020-01-01 06:28:06.192',1,1,0,0,NULL,'',1,1048577,4.66290002805180847644e-05,1.59608000103617087006e-04,1,0,0,'str',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(5,'prepare','2020-01-01 06:28:06.228','"ready"','step','done',NULL,'2020-01-01 06:28:06.228',1,1,0,0,NULL,'',1,1048577,4.9544000376045005396e-05,2.33729000228777294978e-04,1,0,0,'str',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(8,'prepare','2020-01-01 06:28:06.242','"ready"','step','done',NULL,'2020-01-01 06:28:06.242',1,1,0,0,NULL,'',1,1048577,4.48269997832539957016e-05,1.3512099985746317543e-04,1,0,0,'str',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(20,'token','2020-01-01 06:28:06.904','"b4d4535b9b6b00bca2bf0b4556be1245"','step','done',NULL,'2020-01-01 06:28:06.903',1,1,0,0,NULL,'',1,1048577,9.37899999371438752859e-05,1.10791399993104278109e-03,1,0,0,'lambda: intent token',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(20,'plan','2020-01-01 06:28:06.936','null','step','done',NULL,'2020-01-01 06:28:06.910',2,1,0,0,NULL,'',1048578,2097154,6.47746599997844896279e-03,3.23442359999717155005e-02,1,0,0,'Intent.step',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(20,'plan > llm','2020-01-01 06:28:06.933','null','step','done',NULL,'2020-01-01 06:28:06.909',3,1,0,0,NULL,'plan',1,1048577,3.3559999792487360537e-05,7.86564000009093433618e-04,1,0,0,'Intent.emit',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(20,'card','2020-01-01 06:28:06.941','{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"card","args":["card"]}','step','caught','ConnectionError: card','2020-01-01 06:28:06.941',4,1,0,0,NULL,'',2097155,3145731,3.76691019996542308945e-02,3.80199459996219957247e-02,1,0,0,'_agency.<locals>.decline',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(20,'invoice','2020-01-01 06:28:06.945','"invoice"','step','done',NULL,'2020-01-01 06:28:06.945',5,1,0,0,NULL,'',3145732,4194308,4.14048009997713961638e-02,0.0415122419999534,1,0,0,'_agency.<locals>.effect',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(20,'all','2020-01-01 06:28:06.949','[20,[22,23,24]]','map','done',NULL,'2020-01-01 06:28:06.933',6,0,0,0,NULL,'',4194309,0,4.56291249997775594238e-02,0.0,1,0,0,'operation read',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(22,'ask','2020-01-01 06:28:06.994','"read a"','step','done',NULL,'2020-01-01 06:28:06.994',1,1,0,0,NULL,'',1,1048577,6.13309998698241543024e-05,1.49138550000316172372e-02,1,0,0,'_agency.<locals>.effect',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(23,'ask','2020-01-01 06:28:07.001','"read b"','step','done',NULL,'2020-01-01 06:28:06.994',1,1,0,0,NULL,'',1,1048577,4.04000002163229510188e-05,1.56593770002473320346e-02,1,0,0,'_agency.<locals>.effect',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(22,'receive approval of a#1','2020-01-01 06:28:07.001','null','receive','begun',NULL,NULL,2,0,0,0,NULL,'',1048578,0,2.2305594999579625437e-02,0.0,1,0,0,'receive approval of a',0,NULL,NULL,NULL);
INSERT INTO "journal_steps" VALUES(23,'receive approval of b#1','2020-01-01 06:28:07.009','null','receive','begun',NULL,NULL,2,0,0,0,NULL,'',1048578,0,0.0304484160001266,0.0,1,0,0,'receive approval of b',0,NULL,NULL,NULL);
CREATE TABLE journal_subjects (
	domain TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	intent_id INTEGER NOT NULL, 
	PRIMARY KEY (domain, subject, intent_id)
)
 WITHOUT ROWID

;
INSERT INTO "journal_subjects" VALUES('agency','topic',20);
INSERT INTO "journal_subjects" VALUES('default','account',5);
INSERT INTO "journal_subjects" VALUES('default','account',6);
INSERT INTO "journal_subjects" VALUES('default','messages:inbox',9);
INSERT INTO "journal_subjects" VALUES('default','messages:tasks:root',12);
INSERT INTO "journal_subjects" VALUES('default','task:deleted',15);
INSERT INTO "journal_subjects" VALUES('default','task:deleted',16);
INSERT INTO "journal_subjects" VALUES('default','task:finished',11);
INSERT INTO "journal_subjects" VALUES('default','task:finished',13);
INSERT INTO "journal_subjects" VALUES('default','task:root',10);
INSERT INTO "journal_subjects" VALUES('default','task:root',11);
INSERT INTO "journal_subjects" VALUES('default','task:root',13);
INSERT INTO "journal_subjects" VALUES('default','task:root',14);
INSERT INTO "journal_subjects" VALUES('default','task:working',14);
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
INSERT INTO "journal_task_directories" VALUES('default','','tasks');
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
INSERT INTO "journal_task_results" VALUES(1,'default','root','finished','completed','2020-01-01 06:28:06.397',NULL,'"all green"');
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
INSERT INTO "journal_tasks" VALUES('default','root','delegated',1,0,NULL,NULL,2,NULL,0,0,NULL,0,NULL,NULL,NULL,0,'working','finished',NULL,'root','2020-01-01 06:28:06.355','2020-01-01 06:28:06.414',NULL,'["working"]','["finished", "working"]',NULL,'"all green"',NULL,'{}');
INSERT INTO "journal_tasks" VALUES('default','finished','completed',1,0,'root','root',2,NULL,0,0,NULL,0,NULL,NULL,NULL,0,NULL,NULL,'35d6cbd33ccf5eb2','finished','2020-01-01 06:28:06.377','2020-01-01 06:28:06.397',NULL,'[]','[]',NULL,'"all green"','"all green"','{}');
INSERT INTO "journal_tasks" VALUES('default','working','active',1,0,'root','root',2,NULL,0,0,NULL,0,NULL,NULL,NULL,0,NULL,NULL,'35d6cbd33ccf5eb2','working','2020-01-01 06:28:06.414','2020-01-01 06:28:06.414',NULL,'[]','[]',NULL,NULL,NULL,'{}');
INSERT INTO "journal_tasks" VALUES('default','deleted','deleted',2,0,NULL,NULL,NULL,NULL,0,0,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,'deleted','2020-01-01 06:28:06.431','2020-01-01 06:28:06.438',NULL,'[]','[]',NULL,NULL,NULL,'{}');
CREATE TABLE journal_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT journal_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "journal_version" VALUES('0010');
CREATE TABLE journal_waits (
	intent_id INTEGER NOT NULL, 
	topic TEXT NOT NULL, 
	domain TEXT NOT NULL, 
	roused BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (intent_id, topic)
)
 WITHOUT ROWID

;
INSERT INTO "journal_waits" VALUES(20,'map:20:5ef5ef0364b6939c4ca6','agency',0);
INSERT INTO "journal_waits" VALUES(22,'message:approval of a','agency',0);
INSERT INTO "journal_waits" VALUES(23,'message:approval of b','agency',0);
CREATE TABLE journal_workers (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	domain TEXT NOT NULL, 
	owner_id INTEGER NOT NULL, 
	concurrency INTEGER NOT NULL, 
	started_at TEXT NOT NULL, 
	stopped_at TEXT
);
INSERT INTO "journal_workers" VALUES(1,'agency',3,8,'2020-01-01 06:28:06.858','2020-01-01 06:28:07.267');
CREATE INDEX journal_lines_order ON journal_lines (domain, subject, place, joins_at);
CREATE INDEX journal_history_intent ON journal_history (intent_id);
CREATE INDEX journal_owners_present ON journal_owners (domain) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX journal_messages_slot ON journal_messages (domain, recipient, slot) WHERE slot IS NOT NULL AND superseded_by IS NULL;
CREATE INDEX journal_messages_sender ON journal_messages (sender_id) WHERE sender_id IS NOT NULL;
CREATE INDEX journal_messages_ticket ON journal_messages (owner_id, ticket) WHERE slot IS NOT NULL;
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
CREATE INDEX journal_waits_topic ON journal_waits (domain, topic, roused, intent_id);
CREATE INDEX journal_map_members_order ON journal_map_members (parent_id, map, held, intent_id);
CREATE INDEX journal_checkpoints_run ON journal_checkpoints (domain, run_id) WHERE run_id IS NOT NULL;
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
CREATE INDEX journal_failures_group ON journal_failures (error_group, intent_id);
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
CREATE INDEX journal_seen_by ON journal_seen (seen_id);
CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, key) WHERE key IS NOT NULL;
CREATE INDEX journal_intents_listening ON journal_intents (domain, waiting_for) WHERE waiting_for IS NOT NULL;
CREATE INDEX journal_intents_open ON journal_intents (domain, state, next_attempt_at) WHERE settled_at IS NULL;
CREATE INDEX journal_intents_unsuccessful ON journal_intents (domain, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';
CREATE INDEX journal_intents_parent ON journal_intents (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX journal_intents_partitions ON journal_intents (domain, kind, version, priority, awaited_limit, group_name, next_attempt_at) WHERE state = 'pending' AND next_attempt_at IS NOT NULL;
CREATE INDEX journal_intents_deadlines ON journal_intents (domain, deadline_at) WHERE deadline_at IS NOT NULL AND state = 'pending';
CREATE INDEX journal_intents_debounced ON journal_intents (domain, kind, debounce) WHERE debounce IS NOT NULL AND settled_at IS NULL;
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
                WHERE s.domain = l.domain AND s.name = l.name AND (julianday('now') - julianday(s.at)) * 86400 < l.per
            ) AS starts
        FROM journal_limits l
    ),
    pressure AS (
        SELECT domain, name, '' AS group_name, CASE
            WHEN NOT julianday(deferred_until) <= julianday('now')
                THEN 'deferred for ' || CASE WHEN (-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) < 120 THEN (-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) || ' s' WHEN (-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) < 7200 THEN ((-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) / 60) || ' min' WHEN (-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) < 172800 THEN ((-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) / 3600) || ' h' ELSE ((-CAST((julianday('now') - julianday(deferred_until)) * 86400 AS integer)) / 86400) || ' days' END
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
            CAST((julianday('now') - julianday(i.created_at)) * 86400 AS integer) AS age_s,
            CAST((julianday('now') - julianday(i.started_at)) * 86400 AS integer) AS running_s,
            CAST((julianday('now') - julianday(i.next_attempt_at)) * 86400 AS integer) AS late_s,
            NOT (coalesce(julianday(i.next_attempt_at) <= julianday('now'), false) OR i.woken) AS early,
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
            WHEN 'diverged' THEN 'deploy code that makes the recorded calls again,'
                || ' then journal retry; or journal match, fork or cancel'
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
            THEN 4611686018427387905 ELSE -1152921504606846976 END
            + CASE WHEN s.seq > 0 THEN s.seq ELSE s.ended END
    FROM journal_steps s JOIN journal_intents i ON i.id = s.intent_id
    WHERE s.sort <> 'alarm' AND s.sort <> 'child' AND s.state <> 'begun'
    UNION ALL
    SELECT id, domain, kind, settled_at, 'done', attempt, owner_id, NULL, 5764607523034234880
    FROM journal_intents WHERE state = 'done';
CREATE VIEW journal_paused AS 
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('journal_intents',25);
INSERT INTO "sqlite_sequence" VALUES('journal_owners',3);
INSERT INTO "sqlite_sequence" VALUES('journal_workers',1);
INSERT INTO "sqlite_sequence" VALUES('journal_limit_starts',2);
COMMIT;
