BEGIN TRANSACTION;
CREATE TABLE journal_file_changes (
	intent_id INTEGER NOT NULL, 
	path TEXT NOT NULL, 
	replaces TEXT NOT NULL, 
	content BLOB, 
	PRIMARY KEY (intent_id, path)
);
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
INSERT INTO "journal_history" VALUES(1,37,'2020-01-01 23:43:03.437','undoing',1,11,'2020-01-01 23:43:03.420','declined');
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
	result TEXT, 
	CONSTRAINT journal_state_matches_settled_at CHECK (CASE WHEN settled_at IS NULL THEN state = 'running' OR state = 'pending' OR state = 'uncertain' ELSE state = 'done' OR state = 'rejected' OR state = 'failed' OR state = 'cancelled' END), 
	CONSTRAINT journal_running_has_owner CHECK (state <> 'running' OR owner_id IS NOT NULL), 
	CONSTRAINT journal_pending_has_due_time CHECK (state <> 'pending' OR next_attempt_at IS NOT NULL), 
	CONSTRAINT journal_uncertain_has_reason CHECK (state <> 'uncertain' OR error IS NOT NULL), 
	CONSTRAINT journal_counts_in_range CHECK (attempt >= 0 AND fence >= 0 AND backoff_s >= 0 AND max_attempts >= 1), 
	CONSTRAINT journal_ending_is_known CHECK (ending = 'rejected' OR ending = 'failed')
);
INSERT INTO "journal_intents" VALUES(1,'default','messages.deliver',NULL,'done',0,5,0.0,NULL,NULL,NULL,NULL,1,'2020-01-01 23:43:01.393',NULL,'2020-01-01 23:43:01.457',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:answers"]',NULL,'{"to":"answers","body":"first answer"}','null');
INSERT INTO "journal_intents" VALUES(2,'default','messages.deliver',NULL,'done',0,5,0.0,NULL,NULL,NULL,NULL,1,'2020-01-01 23:43:01.413',NULL,'2020-01-01 23:43:01.465',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:votes"]',NULL,'{"to":"votes","body":"first vote"}','null');
INSERT INTO "journal_intents" VALUES(3,'default','waits','open','pending',0,5,0.0,'2126-12-02 23:43:01.472',NULL,NULL,1,1,'2020-01-01 23:43:01.417','2020-01-01 23:43:01.428',NULL,1,0,0,0,0,0,NULL,0,'answers',NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(4,'default','wait inside a step','open','pending',0,5,0.0,'2126-12-02 23:43:01.472',NULL,NULL,1,1,'2020-01-01 23:43:01.420','2020-01-01 23:43:01.428',NULL,1,0,0,0,0,0,NULL,0,'votes',NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(5,'default','sleep','open','pending',0,5,0.0,'2020-01-01 23:43:01.472',NULL,NULL,1,1,'2020-01-01 23:43:01.422','2020-01-01 23:43:01.428',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(6,'default','messages.deliver',NULL,'pending',0,5,0.0,'2020-01-01 23:43:01.488',NULL,NULL,NULL,0,'2020-01-01 23:43:01.488',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:late"]',NULL,'{"to":"late","body":"too late"}',NULL);
INSERT INTO "journal_intents" VALUES(7,'default','nested steps','open','running',1,5,0.0,NULL,NULL,NULL,2,1,'2020-01-01 23:43:01.555','2020-01-01 23:43:01.555',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(8,'default','children in order','open','running',1,5,0.0,NULL,NULL,NULL,3,1,'2020-01-01 23:43:01.625','2020-01-01 23:43:01.625',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(9,'default','child','intent:8/child#1','done',1,5,0.0,NULL,NULL,8,3,1,'2020-01-01 23:43:01.638','2020-01-01 23:43:01.638','2020-01-01 23:43:01.643',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"p"','["old p.1","old p.2"]');
INSERT INTO "journal_intents" VALUES(10,'default','child','intent:8/child#2','done',1,5,0.0,NULL,NULL,8,3,1,'2020-01-01 23:43:01.651','2020-01-01 23:43:01.651','2020-01-01 23:43:01.661',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"p"','["old p.1","old p.2"]');
INSERT INTO "journal_intents" VALUES(11,'default','child','intent:8/child#3','running',1,5,0.0,NULL,NULL,8,3,1,'2020-01-01 23:43:01.661','2020-01-01 23:43:01.661',NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"q!"',NULL);
INSERT INTO "journal_intents" VALUES(12,'default','children inside steps','open','running',1,5,0.0,NULL,NULL,NULL,4,1,'2020-01-01 23:43:01.717','2020-01-01 23:43:01.717',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(13,'default','child','intent:12/child#1','done',1,5,0.0,NULL,NULL,12,4,1,'2020-01-01 23:43:01.724','2020-01-01 23:43:01.724','2020-01-01 23:43:01.743',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"s"','["old s.1","old s.2"]');
INSERT INTO "journal_intents" VALUES(14,'default','child','intent:12/outer/child#1','done',1,5,0.0,NULL,NULL,12,4,1,'2020-01-01 23:43:01.762','2020-01-01 23:43:01.762','2020-01-01 23:43:01.772',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"t"','["old t.1","old t.2"]');
INSERT INTO "journal_intents" VALUES(15,'default','child','intent:12/deeper/child#1','running',1,5,0.0,NULL,NULL,12,4,1,'2020-01-01 23:43:01.777','2020-01-01 23:43:01.777',NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"u!"',NULL);
INSERT INTO "journal_intents" VALUES(16,'default','children in gather','open','running',1,5,0.0,NULL,NULL,NULL,5,1,'2020-01-01 23:43:01.841','2020-01-01 23:43:01.841',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(17,'default','child','intent:16/child#1','done',1,5,0.0,NULL,NULL,16,5,1,'2020-01-01 23:43:01.858','2020-01-01 23:43:01.858','2020-01-01 23:43:01.887',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"g"','["old g.1","old g.2"]');
INSERT INTO "journal_intents" VALUES(18,'default','child','intent:16/child#2','done',1,5,0.0,NULL,NULL,16,5,1,'2020-01-01 23:43:01.869','2020-01-01 23:43:01.869','2020-01-01 23:43:01.900',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"h"','["old h.1","old h.2"]');
INSERT INTO "journal_intents" VALUES(19,'default','child','intent:16/child#3','done',1,5,0.0,NULL,NULL,16,5,1,'2020-01-01 23:43:01.869','2020-01-01 23:43:01.869','2020-01-01 23:43:01.899',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"h"','["old h.1","old h.2"]');
INSERT INTO "journal_intents" VALUES(20,'default','children in another order','open','running',1,5,0.0,NULL,NULL,NULL,6,1,'2020-01-01 23:43:01.967','2020-01-01 23:43:01.967',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(21,'default','child','intent:20/child#1','done',1,5,0.0,NULL,NULL,20,6,1,'2020-01-01 23:43:01.986','2020-01-01 23:43:01.986','2020-01-01 23:43:02.009',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"i"','["old i.1","old i.2"]');
INSERT INTO "journal_intents" VALUES(22,'default','child','intent:20/child#2','done',1,5,0.0,NULL,NULL,20,6,1,'2020-01-01 23:43:01.986','2020-01-01 23:43:01.986','2020-01-01 23:43:02.021',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"j"','["old j.1","old j.2"]');
INSERT INTO "journal_intents" VALUES(23,'default','child','intent:20/child#3','done',1,5,0.0,NULL,NULL,20,6,1,'2020-01-01 23:43:01.986','2020-01-01 23:43:01.986','2020-01-01 23:43:02.021',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"k"','["old k.1","old k.2"]');
INSERT INTO "journal_intents" VALUES(24,'default','half of a gather','open','running',1,5,0.0,NULL,NULL,NULL,7,1,'2020-01-01 23:43:02.073','2020-01-01 23:43:02.073',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(25,'default','child','intent:24/child#1','done',1,5,0.0,NULL,NULL,24,7,1,'2020-01-01 23:43:02.087','2020-01-01 23:43:02.087','2020-01-01 23:43:02.101',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"l"','["old l.1","old l.2"]');
INSERT INTO "journal_intents" VALUES(26,'default','child','intent:24/child#2','running',1,5,0.0,NULL,NULL,24,7,1,'2020-01-01 23:43:02.109','2020-01-01 23:43:02.109',NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"m!"',NULL);
INSERT INTO "journal_intents" VALUES(27,'default','sends','open','running',1,5,0.0,NULL,NULL,NULL,8,1,'2020-01-01 23:43:02.174','2020-01-01 23:43:02.174',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(28,'default','messages.deliver','intent:27/send outbox#1','pending',0,5,0.0,'2020-01-01 23:43:02.191',NULL,27,NULL,0,'2020-01-01 23:43:02.191',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"first"}',NULL);
INSERT INTO "journal_intents" VALUES(29,'default','messages.deliver','intent:27/send outbox#2','pending',0,5,0.0,'2020-01-01 23:43:02.203',NULL,27,NULL,0,'2020-01-01 23:43:02.203',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"x"}',NULL);
INSERT INTO "journal_intents" VALUES(30,'default','messages.deliver','intent:27/send outbox#3','pending',0,5,0.0,'2020-01-01 23:43:02.203',NULL,27,NULL,0,'2020-01-01 23:43:02.203',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"y"}',NULL);
INSERT INTO "journal_intents" VALUES(31,'default','messages.deliver','intent:27/send outbox#4','pending',0,5,0.0,'2020-01-01 23:43:02.203',NULL,27,NULL,0,'2020-01-01 23:43:02.203',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"y"}',NULL);
INSERT INTO "journal_intents" VALUES(32,'default','messages.deliver','intent:27/send outbox#5','pending',0,5,0.0,'2020-01-01 23:43:02.214',NULL,27,NULL,0,'2020-01-01 23:43:02.214',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"after the gather"}',NULL);
INSERT INTO "journal_intents" VALUES(33,'default','messages.deliver','intent:27/notify/send outbox#1','pending',0,5,0.0,'2020-01-01 23:43:02.225',NULL,27,NULL,0,'2020-01-01 23:43:02.225',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"in a step"}',NULL);
INSERT INTO "journal_intents" VALUES(34,'default','threads','open','running',1,5,0.0,NULL,NULL,NULL,9,1,'2020-01-01 23:43:02.277','2020-01-01 23:43:02.277',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(35,'default','waiting child','open','running',1,5,0.0,NULL,NULL,NULL,10,1,'2020-01-01 23:43:02.338','2020-01-01 23:43:02.338',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL);
INSERT INTO "journal_intents" VALUES(36,'default','asker','intent:35/asker#1','pending',0,5,0.0,'2126-12-02 23:43:02.359',NULL,35,10,1,'2020-01-01 23:43:02.348','2020-01-01 23:43:02.348',NULL,1,0,1,0,0,0,NULL,0,'to the child',NULL,NULL,NULL,NULL,'"to the child"',NULL);
INSERT INTO "journal_intents" VALUES(37,'default','undone','open','running',1,5,0.0,NULL,NULL,NULL,11,2,'2020-01-01 23:43:03.420','2020-01-01 23:43:03.446',NULL,1,0,0,0,0,0,'rejected',1,NULL,NULL,NULL,NULL,'declined','null',NULL);
INSERT INTO "journal_intents" VALUES(38,'default','child','intent:37/undo/seat/child#1','done',1,5,0.0,NULL,NULL,37,11,1,'2020-01-01 23:43:03.456','2020-01-01 23:43:03.456','2020-01-01 23:43:03.467',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"w"','["old w.1","old w.2"]');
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
INSERT INTO "journal_lines" VALUES(6,'messages:late','default','000000000001',NULL);
INSERT INTO "journal_lines" VALUES(28,'messages:outbox','default','000000000001',NULL);
INSERT INTO "journal_lines" VALUES(29,'messages:outbox','default','000000000002',NULL);
INSERT INTO "journal_lines" VALUES(30,'messages:outbox','default','000000000003',NULL);
INSERT INTO "journal_lines" VALUES(31,'messages:outbox','default','000000000004',NULL);
INSERT INTO "journal_lines" VALUES(32,'messages:outbox','default','000000000005',NULL);
INSERT INTO "journal_lines" VALUES(33,'messages:outbox','default','000000000006',NULL);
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
INSERT INTO "journal_messages" VALUES(1,'default','answers',NULL,NULL,NULL,NULL,1,1);
INSERT INTO "journal_messages" VALUES(2,'default','votes',NULL,NULL,NULL,NULL,1,2);
INSERT INTO "journal_messages" VALUES(6,'default','late',NULL,NULL,NULL,NULL,1,3);
INSERT INTO "journal_messages" VALUES(28,'default','outbox',NULL,NULL,NULL,NULL,8,1);
INSERT INTO "journal_messages" VALUES(29,'default','outbox',NULL,NULL,NULL,NULL,8,2);
INSERT INTO "journal_messages" VALUES(30,'default','outbox',NULL,NULL,NULL,NULL,8,3);
INSERT INTO "journal_messages" VALUES(31,'default','outbox',NULL,NULL,NULL,NULL,8,4);
INSERT INTO "journal_messages" VALUES(32,'default','outbox',NULL,NULL,NULL,NULL,8,5);
INSERT INTO "journal_messages" VALUES(33,'default','outbox',NULL,NULL,NULL,NULL,8,6);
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
);
INSERT INTO "journal_owners" VALUES(1,'default','owner1','host',100,'boot','namespace','1','2020-01-01 23:43:01.383',NULL,'2020-01-01 23:43:01.491',NULL);
INSERT INTO "journal_owners" VALUES(2,'default','owner2','host',100,'boot','namespace','1','2020-01-01 23:43:01.548',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(3,'default','owner3','host',100,'boot','namespace','1','2020-01-01 23:43:01.619',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(4,'default','owner4','host',100,'boot','namespace','1','2020-01-01 23:43:01.710',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(5,'default','owner5','host',100,'boot','namespace','1','2020-01-01 23:43:01.832',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(6,'default','owner6','host',100,'boot','namespace','1','2020-01-01 23:43:01.960',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(7,'default','owner7','host',100,'boot','namespace','1','2020-01-01 23:43:02.064',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(8,'default','owner8','host',100,'boot','namespace','1','2020-01-01 23:43:02.167',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(9,'default','owner9','host',100,'boot','namespace','1','2020-01-01 23:43:02.273',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(10,'default','owner10','host',100,'boot','namespace','1','2020-01-01 23:43:02.333',NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(11,'default','owner11','host',100,'boot','namespace','1','2020-01-01 23:43:03.408',NULL,NULL,NULL);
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
CREATE TABLE journal_steps (
	intent_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	finished_at TEXT NOT NULL, 
	result TEXT NOT NULL, 
	PRIMARY KEY (intent_id, name)
);
INSERT INTO "journal_steps" VALUES(3,'receive late#1 timeout','2020-01-01 23:43:01.444','1798328581.444');
INSERT INTO "journal_steps" VALUES(3,'receive late#1','2020-01-01 23:43:01.444','null');
INSERT INTO "journal_steps" VALUES(3,'receive answers#1','2020-01-01 23:43:01.457','"first answer"');
INSERT INTO "journal_steps" VALUES(3,'between','2020-01-01 23:43:01.461','"old between"');
INSERT INTO "journal_steps" VALUES(3,'receive answers#2 timeout','2020-01-01 23:43:01.462','4951928581.462');
INSERT INTO "journal_steps" VALUES(4,'approve/receive votes#1','2020-01-01 23:43:01.465','"first vote"');
INSERT INTO "journal_steps" VALUES(4,'count','2020-01-01 23:43:01.469','"old count"');
INSERT INTO "journal_steps" VALUES(4,'approve/receive votes#2 timeout','2020-01-01 23:43:01.471','4951928581.471');
INSERT INTO "journal_steps" VALUES(5,'evening','2020-01-01 23:43:01.471','"old evening"');
INSERT INTO "journal_steps" VALUES(5,'night','2020-01-01 23:43:01.472','1577836800.0');
INSERT INTO "journal_steps" VALUES(7,'a','2020-01-01 23:43:01.566','"old a"');
INSERT INTO "journal_steps" VALUES(7,'b','2020-01-01 23:43:01.570','"old b"');
INSERT INTO "journal_steps" VALUES(7,'one','2020-01-01 23:43:01.572','["old a","old b"]');
INSERT INTO "journal_steps" VALUES(7,'c','2020-01-01 23:43:01.573','"old c"');
INSERT INTO "journal_steps" VALUES(9,'first','2020-01-01 23:43:01.641','"old p.1"');
INSERT INTO "journal_steps" VALUES(9,'second','2020-01-01 23:43:01.643','"old p.2"');
INSERT INTO "journal_steps" VALUES(10,'first','2020-01-01 23:43:01.657','"old p.1"');
INSERT INTO "journal_steps" VALUES(10,'second','2020-01-01 23:43:01.660','"old p.2"');
INSERT INTO "journal_steps" VALUES(11,'first','2020-01-01 23:43:01.662','"old q!.1"');
INSERT INTO "journal_steps" VALUES(13,'first','2020-01-01 23:43:01.732','"old s.1"');
INSERT INTO "journal_steps" VALUES(13,'second','2020-01-01 23:43:01.742','"old s.2"');
INSERT INTO "journal_steps" VALUES(14,'first','2020-01-01 23:43:01.765','"old t.1"');
INSERT INTO "journal_steps" VALUES(14,'second','2020-01-01 23:43:01.769','"old t.2"');
INSERT INTO "journal_steps" VALUES(15,'first','2020-01-01 23:43:01.781','"old u!.1"');
INSERT INTO "journal_steps" VALUES(17,'first','2020-01-01 23:43:01.878','"old g.1"');
INSERT INTO "journal_steps" VALUES(17,'second','2020-01-01 23:43:01.882','"old g.2"');
INSERT INTO "journal_steps" VALUES(18,'first','2020-01-01 23:43:01.887','"old h.1"');
INSERT INTO "journal_steps" VALUES(19,'first','2020-01-01 23:43:01.887','"old h.1"');
INSERT INTO "journal_steps" VALUES(19,'second','2020-01-01 23:43:01.898','"old h.2"');
INSERT INTO "journal_steps" VALUES(18,'second','2020-01-01 23:43:01.899','"old h.2"');
INSERT INTO "journal_steps" VALUES(21,'first','2020-01-01 23:43:01.990','"old i.1"');
INSERT INTO "journal_steps" VALUES(22,'first','2020-01-01 23:43:01.998','"old j.1"');
INSERT INTO "journal_steps" VALUES(23,'first','2020-01-01 23:43:01.998','"old k.1"');
INSERT INTO "journal_steps" VALUES(21,'second','2020-01-01 23:43:01.999','"old i.2"');
INSERT INTO "journal_steps" VALUES(22,'second','2020-01-01 23:43:02.005','"old j.2"');
INSERT INTO "journal_steps" VALUES(23,'second','2020-01-01 23:43:02.005','"old k.2"');
INSERT INTO "journal_steps" VALUES(25,'first','2020-01-01 23:43:02.094','"old l.1"');
INSERT INTO "journal_steps" VALUES(25,'second','2020-01-01 23:43:02.097','"old l.2"');
INSERT INTO "journal_steps" VALUES(26,'first','2020-01-01 23:43:02.113','"old m!.1"');
INSERT INTO "journal_steps" VALUES(34,'e','2020-01-01 23:43:02.287','"old e"');
INSERT INTO "journal_steps" VALUES(34,'f','2020-01-01 23:43:02.291','"old f"');
INSERT INTO "journal_steps" VALUES(35,'before the child','2020-01-01 23:43:02.346','"old before the child"');
INSERT INTO "journal_steps" VALUES(36,'ask','2020-01-01 23:43:02.351','"old ask"');
INSERT INTO "journal_steps" VALUES(36,'receive to the child#1 timeout','2020-01-01 23:43:02.351','4951928582.351');
INSERT INTO "journal_steps" VALUES(37,'seat','2020-01-01 23:43:03.434','"old hold"');
INSERT INTO "journal_steps" VALUES(37,'undo/refund','2020-01-01 23:43:03.455','"old refund"');
INSERT INTO "journal_steps" VALUES(38,'first','2020-01-01 23:43:03.462','"old w.1"');
INSERT INTO "journal_steps" VALUES(38,'second','2020-01-01 23:43:03.465','"old w.2"');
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
INSERT INTO "journal_version" VALUES('0005');
CREATE INDEX journal_intents_listening ON journal_intents (domain, waiting_for) WHERE waiting_for IS NOT NULL;
CREATE INDEX journal_intents_open ON journal_intents (domain, state, next_attempt_at) WHERE settled_at IS NULL;
CREATE INDEX journal_intents_unsuccessful ON journal_intents (domain, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';
CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, "key") WHERE key IS NOT NULL;
CREATE INDEX journal_lines_order ON journal_lines (domain, subject, place, joins_at);
CREATE INDEX journal_history_intent ON journal_history (intent_id);
CREATE INDEX journal_owners_present ON journal_owners (domain) WHERE ended_at IS NULL;
CREATE INDEX journal_messages_sender ON journal_messages (sender_id) WHERE sender_id IS NOT NULL;
CREATE INDEX journal_messages_ticket ON journal_messages (owner_id, ticket) WHERE slot IS NOT NULL;
CREATE UNIQUE INDEX journal_messages_slot ON journal_messages (domain, recipient, slot) WHERE slot IS NOT NULL AND superseded_by IS NULL;
CREATE UNIQUE INDEX journal_senders_name ON journal_senders (domain, name) WHERE retired_at IS NULL;
CREATE INDEX journal_tasks_open ON journal_tasks (domain, status) WHERE status <> 'completed' AND status <> 'deleted';
CREATE UNIQUE INDEX journal_tasks_folded ON journal_tasks (domain, folded_id);
CREATE INDEX journal_tasks_parent ON journal_tasks (domain, parent_id);
CREATE UNIQUE INDEX journal_task_results_once ON journal_task_results (domain, task_id, child_id);
CREATE INDEX journal_task_handoffs_task ON journal_task_handoffs (domain, task_id);
CREATE VIEW journal_open AS 
    WITH facts AS (
        SELECT i.id, i.domain, i.kind, i.key, i.state, i.attempt, i.max_attempts, i.undo_attempt,
            i.next_attempt_at, i.created_at, i.waiting_for, i.ending, i.error,
            CAST((julianday('now') - julianday(i.created_at)) * 86400 AS integer) AS age_s,
            CAST((julianday('now') - julianday(i.started_at)) * 86400 AS integer) AS running_s,
            CAST((julianday('now') - julianday(i.next_attempt_at)) * 86400 AS integer) AS late_s,
            i.kind = 'messages.deliver' AS is_message,
            o.id AS owner_id, o.pid, o.machine,
            o.id IS NULL OR o.ended_at IS NOT NULL OR CAST((julianday('now') - julianday(o.lease_until)) * 86400 AS integer) > 0 AS gone,
            ahead.id AS behind, ahead.state AS ahead_state
        FROM journal_intents i INDEXED BY journal_intents_open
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('journal_owners',11);
INSERT INTO "sqlite_sequence" VALUES('journal_intents',38);
COMMIT;
