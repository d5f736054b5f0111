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
INSERT INTO "journal_failures" VALUES(60,1,'2020-01-01 11:39:31.333',1,'03c036e376','ConnectionError','__main__:39 in fail','ConnectionError: old bad I','Traceback (most recent call last):
  File "tests/replay/stored/stories_0009.py", line 45, in doomed
    return world.fail(name) if name.startswith("bad") else world.do(name)
           ^^^^^^^^^^^^^^^^
  File "tests/replay/stored/make.py", line 39, in fail
    raise ConnectionError(f"old {name}")
ConnectionError: old bad I');
INSERT INTO "journal_failures" VALUES(64,1,'2020-01-01 11:39:31.425',1,'03c036e376','ConnectionError','__main__:39 in fail','ConnectionError: old bad J','Traceback (most recent call last):
  File "tests/replay/stored/stories_0009.py", line 45, in doomed
    return world.fail(name) if name.startswith("bad") else world.do(name)
           ^^^^^^^^^^^^^^^^
  File "tests/replay/stored/make.py", line 39, in fail
    raise ConnectionError(f"old {name}")
ConnectionError: old bad J');
INSERT INTO "journal_failures" VALUES(66,1,'2020-01-01 11:39:31.461',1,'6d9af10cb5','ConnectionError','__main__:39 in fail','ConnectionError: old flaky','Traceback (most recent call last):
  File "tests/replay/stored/stories_0009.py", line 110, in error_to_try_again
    return world.end(intent, [before, intent.step("flaky", effect, "flaky")])
                                      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "journal/engine/handler/intent.py", line 101, in step
    value: T = run_sync(self._step(StepRun, BLOCKING, name, function, args, kwargs).run())
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "journal/engine/runners.py", line 209, in run_sync
    coroutine.send(None)
  File "journal/engine/handler/steps.py", line 68, in run
    return await self._run()
           ^^^^^^^^^^^^^^^^^
  File "journal/engine/handler/steps.py", line 77, in _run
    return await self._replay_or_run(entry)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "journal/engine/handler/steps.py", line 107, in _replay_or_run
    if (value := await trying) is not _NOTHING:
                 ^^^^^^^^^^^^
  File "journal/engine/handler/steps.py", line 146, in _try
    return await self._after_error(entry, scope, error)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "journal/engine/handler/steps.py", line 245, in _after_error
    raise error
  File "journal/engine/handler/steps.py", line 137, in _try
    value = await self.perform(scope, entry)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "journal/engine/handler/steps.py", line 168, in perform
    value = await self.runner.call(
            ^^^^^^^^^^^^^^^^^^^^^^^
  File "journal/engine/runners.py", line 118, in call
    value = _started(on_start, function, *args)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "journal/engine/runners.py", line 35, in _started
    return function(*args)
           ^^^^^^^^^^^^^^^
  File "tests/replay/stored/make.py", line 39, in fail
    raise ConnectionError(f"old {name}")
ConnectionError: old flaky');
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
INSERT INTO "journal_history" VALUES(1,52,'2020-01-01 11:39:31.259','undoing',1,10,'2020-01-01 11:39:31.251','declined');
INSERT INTO "journal_history" VALUES(2,60,'2020-01-01 11:39:31.333','attempt failed',1,12,'2020-01-01 11:39:31.330','ConnectionError: old bad I');
INSERT INTO "journal_history" VALUES(3,60,'2020-01-01 11:39:31.333','failed',1,12,'2020-01-01 11:39:31.330','gave up after 1 attempt; last error: ConnectionError: old bad I');
INSERT INTO "journal_history" VALUES(4,64,'2020-01-01 11:39:31.425','attempt failed',1,15,'2020-01-01 11:39:31.423','ConnectionError: old bad J');
INSERT INTO "journal_history" VALUES(5,64,'2020-01-01 11:39:31.425','failed',1,15,'2020-01-01 11:39:31.423','gave up after 1 attempt; last error: ConnectionError: old bad J');
INSERT INTO "journal_history" VALUES(6,66,'2020-01-01 11:39:31.461','attempt failed',1,16,'2020-01-01 11:39:31.451','ConnectionError: old flaky');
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
INSERT INTO "journal_intents" VALUES(1,'default','messages.deliver',NULL,'done',0,5,0.0,NULL,NULL,NULL,NULL,1,'2020-01-01 11:39:30.874',NULL,'2020-01-01 11:39:30.932',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:buyer"]',NULL,'{"to":"buyer","body":"signed early"}','null',5854865256798643039,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(2,'default','member','L?','pending',0,2,0.0,'2126-12-08 11:39:30.905',NULL,NULL,1,1,'2020-01-01 11:39:30.878','2020-01-01 11:39:30.888',NULL,1,0,0,0,0,0,NULL,0,'L?',NULL,NULL,NULL,NULL,'"L?"',NULL,-8925447413088533342,0,1,0,0,0,NULL,'a message to ''L?''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(3,'default','member','M?','pending',0,2,0.0,'2126-12-08 11:39:30.905',NULL,NULL,1,1,'2020-01-01 11:39:30.879','2020-01-01 11:39:30.888',NULL,1,0,0,0,0,0,NULL,0,'M?',NULL,NULL,NULL,NULL,'"M?"',NULL,83259802766740464,0,1,0,0,0,NULL,'a message to ''M?''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(4,'default','messages.deliver',NULL,'done',0,5,0.0,NULL,NULL,NULL,NULL,1,'2020-01-01 11:39:30.880',NULL,'2020-01-01 11:39:30.899',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:answers"]',NULL,'{"to":"answers","body":"first answer"}','null',-3720909854543507911,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(5,'default','messages.deliver',NULL,'done',0,5,0.0,NULL,NULL,NULL,NULL,1,'2020-01-01 11:39:30.880',NULL,'2020-01-01 11:39:30.901',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:votes"]',NULL,'{"to":"votes","body":"first vote"}','null',5335397106709700968,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(6,'default','waits','open','pending',0,5,0.0,'2126-12-08 11:39:30.905',NULL,NULL,1,1,'2020-01-01 11:39:30.881','2020-01-01 11:39:30.888',NULL,1,0,0,0,0,0,NULL,0,'answers',NULL,NULL,NULL,NULL,'null',NULL,-5646748949914589860,0,1,0,0,0,NULL,'a message to ''answers''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(7,'default','wait inside a step','open','pending',0,5,0.0,'2126-12-08 11:39:30.905',NULL,NULL,1,1,'2020-01-01 11:39:30.882','2020-01-01 11:39:30.888',NULL,1,0,0,0,0,0,NULL,0,'votes',NULL,NULL,NULL,NULL,'null',NULL,8316012521287760154,0,1,0,0,0,NULL,'a message to ''votes''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(8,'default','sleep','open','pending',0,5,0.0,'2020-01-01 11:39:30.903',NULL,NULL,1,1,'2020-01-01 11:39:30.882','2020-01-01 11:39:30.888',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-5603330101957982007,0,0,0,0,0,NULL,'the end of sleep ''rest > night''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(9,'default','parked map','open','pending',0,5,0.0,'2126-12-08 11:39:30.924',NULL,NULL,1,1,'2020-01-01 11:39:30.883','2020-01-01 11:39:30.888',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,2330137170875573211,0,1,0,0,0,NULL,'the 4 children of map ''all''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(10,'default','receive in time','open','pending',0,5,0.0,'2066-12-22 11:39:30.928',NULL,NULL,1,2,'2020-01-01 11:39:30.883','2020-01-01 11:39:30.926',NULL,1,0,0,0,0,0,NULL,0,'bid',NULL,NULL,NULL,NULL,'null',NULL,275226623499696546,0,1,0,0,0,NULL,'a message to ''bid''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(11,'default','receive too late','open','pending',0,5,0.0,'2020-01-01 11:40:30.928',NULL,NULL,1,2,'2020-01-01 11:39:30.884','2020-01-01 11:39:30.926',NULL,1,0,0,0,0,0,NULL,0,'silence',NULL,NULL,NULL,NULL,'null',NULL,-6064817990283716007,0,1,0,0,0,NULL,'a message to ''silence''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(12,'default','receives in gather','open','pending',0,5,0.0,'2126-12-08 11:39:30.933',NULL,NULL,1,2,'2020-01-01 11:39:30.884','2020-01-01 11:39:30.926',NULL,1,0,0,0,0,0,NULL,0,'seller',NULL,NULL,NULL,NULL,'null',NULL,452347544883454481,0,1,0,0,0,NULL,'a message to ''seller''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(13,'default','result','open','pending',0,5,0.0,'2126-12-08 11:39:30.937',NULL,NULL,1,2,'2020-01-01 11:39:30.885','2020-01-01 11:39:30.926',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-5585389037897663624,0,1,0,0,0,NULL,'intent 2 (member ''L?'')',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(14,'default','result in time','open','pending',0,5,0.0,'2066-12-22 11:39:30.939',NULL,NULL,1,3,'2020-01-01 11:39:30.886','2020-01-01 11:39:30.938',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-4188256289607588438,0,1,0,0,0,NULL,'intent 3 (member ''M?'')',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(15,'default','limited steps','open','pending',0,5,0.0,'2020-01-01 11:39:30.951',NULL,NULL,1,4,'2020-01-01 11:39:30.886','2020-01-01 11:39:30.941',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-2111206705305469137,0,0,0,0,0,NULL,'a place under limit ''hourly''',0,NULL,0,'',NULL,'hourly',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(16,'default','caught before a wait','open','pending',0,5,0.0,'2126-12-08 11:39:30.951',NULL,NULL,1,4,'2020-01-01 11:39:30.887','2020-01-01 11:39:30.941',NULL,1,0,0,0,0,0,NULL,0,'human',NULL,NULL,NULL,NULL,'null',NULL,2207580350059040123,0,1,0,0,0,NULL,'a message to ''human''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(17,'default','waiting child','open','pending',0,5,0.0,'2126-12-08 11:39:30.952',NULL,NULL,1,4,'2020-01-01 11:39:30.887','2020-01-01 11:39:30.941',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-6130081958112681798,0,1,0,0,0,NULL,'intent 22 (asker ''intent:17/asker#1'')',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(18,'default','member',NULL,'done',1,2,0.0,NULL,NULL,9,1,1,'2020-01-01 11:39:30.904','2020-01-01 11:39:30.911','2020-01-01 11:39:30.918',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"D"','["old D.1","old D.2"]',-8858165856515886193,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(19,'default','member',NULL,'pending',0,2,0.0,'2126-12-08 11:39:30.921',NULL,9,1,1,'2020-01-01 11:39:30.904','2020-01-01 11:39:30.912',NULL,1,0,1,0,0,0,NULL,0,'E?',NULL,NULL,NULL,NULL,'"E?"',NULL,-1375168985099023778,0,1,0,0,0,NULL,'a message to ''E?''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(20,'default','member',NULL,'pending',0,2,0.0,'2126-12-08 11:39:30.923',NULL,9,1,1,'2020-01-01 11:39:30.904','2020-01-01 11:39:30.922',NULL,1,0,1,0,0,0,NULL,0,'F?',NULL,NULL,NULL,NULL,'"F?"',NULL,-8599161914135899747,0,1,0,0,0,NULL,'a message to ''F?''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(21,'default','member',NULL,'pending',0,2,0.0,'2126-12-08 11:39:30.904',NULL,9,NULL,0,'2020-01-01 11:39:30.904',NULL,NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"G"',NULL,-1517520174745454141,NULL,1,0,0,0,NULL,'its turn in map ''all''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(22,'default','asker','intent:17/asker#1','pending',0,5,0.0,'2126-12-08 11:39:30.950',NULL,17,1,1,'2020-01-01 11:39:30.949','2020-01-01 11:39:30.949',NULL,1,0,1,0,0,0,NULL,0,'to the child',NULL,NULL,NULL,NULL,'"to the child"',NULL,2067833696550839724,0,1,0,0,0,NULL,'a message to ''to the child''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(23,'default','messages.deliver',NULL,'pending',0,5,0.0,'2020-01-01 11:39:30.954',NULL,NULL,NULL,0,'2020-01-01 11:39:30.954',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:late"]',NULL,'{"to":"late","body":"too late"}',NULL,1462415843977198247,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(24,'default','nested steps','open','running',1,5,0.0,NULL,NULL,NULL,2,1,'2020-01-01 11:39:30.977','2020-01-01 11:39:30.977',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,1496747610404324452,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(25,'default','children in order','open','running',1,5,0.0,NULL,NULL,NULL,3,1,'2020-01-01 11:39:31.006','2020-01-01 11:39:31.006',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,2276162328862411357,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(26,'default','child','intent:25/child#1','done',1,5,0.0,NULL,NULL,25,3,1,'2020-01-01 11:39:31.013','2020-01-01 11:39:31.013','2020-01-01 11:39:31.015',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"p"','["old p.1","old p.2"]',3011621990042850039,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(27,'default','child','intent:25/child#2','done',1,5,0.0,NULL,NULL,25,3,1,'2020-01-01 11:39:31.017','2020-01-01 11:39:31.017','2020-01-01 11:39:31.018',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"p"','["old p.1","old p.2"]',-4114512371490489356,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(28,'default','child','intent:25/child#3','running',1,5,0.0,NULL,NULL,25,3,1,'2020-01-01 11:39:31.018','2020-01-01 11:39:31.018',NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"q!"',NULL,-2728079274225626519,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(29,'default','children inside steps','open','running',1,5,0.0,NULL,NULL,NULL,4,1,'2020-01-01 11:39:31.040','2020-01-01 11:39:31.040',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-4916007473368619432,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(30,'default','child','intent:29/child#1','done',1,5,0.0,NULL,NULL,29,4,1,'2020-01-01 11:39:31.049','2020-01-01 11:39:31.049','2020-01-01 11:39:31.051',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"s"','["old s.1","old s.2"]',-772481692547405881,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(31,'default','child','intent:29/outer > child#1','done',1,5,0.0,NULL,NULL,29,4,1,'2020-01-01 11:39:31.053','2020-01-01 11:39:31.053','2020-01-01 11:39:31.054',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"t"','["old t.1","old t.2"]',5130771766887114068,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(32,'default','child','intent:29/outer > deeper > child#1','running',1,5,0.0,NULL,NULL,29,4,1,'2020-01-01 11:39:31.054','2020-01-01 11:39:31.054',NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"u!"',NULL,-3682534361655229577,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(33,'default','children in gather','open','running',1,5,0.0,NULL,NULL,NULL,5,1,'2020-01-01 11:39:31.075','2020-01-01 11:39:31.075',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,7430276211727271650,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(34,'default','child','intent:33/child@e6c67f7247161354cd7e#1','done',1,5,0.0,NULL,NULL,33,5,1,'2020-01-01 11:39:31.084','2020-01-01 11:39:31.084','2020-01-01 11:39:31.091',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"g"','["old g.1","old g.2"]',5637290462912639896,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(35,'default','child','intent:33/child@71e0bdc1413ca781ffeb#1','done',1,5,0.0,NULL,NULL,33,5,1,'2020-01-01 11:39:31.086','2020-01-01 11:39:31.086','2020-01-01 11:39:31.093',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"h"','["old h.1","old h.2"]',7370742915438795264,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(36,'default','child','intent:33/child@71e0bdc1413ca781ffeb#2','done',1,5,0.0,NULL,NULL,33,5,1,'2020-01-01 11:39:31.086','2020-01-01 11:39:31.086','2020-01-01 11:39:31.094',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"h"','["old h.1","old h.2"]',-3280859615794452014,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(37,'default','children in another order','open','running',1,5,0.0,NULL,NULL,NULL,6,1,'2020-01-01 11:39:31.115','2020-01-01 11:39:31.115',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,6928680389982898240,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(38,'default','child','intent:37/child@a05447c5b6502c5938db#1','done',1,5,0.0,NULL,NULL,37,6,1,'2020-01-01 11:39:31.124','2020-01-01 11:39:31.124','2020-01-01 11:39:31.130',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"i"','["old i.1","old i.2"]',-1860035929585968794,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(39,'default','child','intent:37/child@f24246db819f400c5420#1','done',1,5,0.0,NULL,NULL,37,6,1,'2020-01-01 11:39:31.125','2020-01-01 11:39:31.125','2020-01-01 11:39:31.132',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"j"','["old j.1","old j.2"]',-2025401530325373204,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(40,'default','child','intent:37/child@37664d5895f78758ec8e#1','done',1,5,0.0,NULL,NULL,37,6,1,'2020-01-01 11:39:31.125','2020-01-01 11:39:31.125','2020-01-01 11:39:31.133',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"k"','["old k.1","old k.2"]',-8705107645972305735,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(41,'default','half of a gather','open','running',1,5,0.0,NULL,NULL,NULL,7,1,'2020-01-01 11:39:31.153','2020-01-01 11:39:31.153',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-3719794665797329007,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(42,'default','child','intent:41/child@fbdc9072aa3d1b97bdde#1','done',1,5,0.0,NULL,NULL,41,7,1,'2020-01-01 11:39:31.162','2020-01-01 11:39:31.162','2020-01-01 11:39:31.164',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"l"','["old l.1","old l.2"]',1890311967494085899,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(43,'default','child','intent:41/child@2996ee0595c609c78737#1','running',1,5,0.0,NULL,NULL,41,7,1,'2020-01-01 11:39:31.166','2020-01-01 11:39:31.166',NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"m!"',NULL,-7667036102463318051,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(44,'default','sends','open','running',1,5,0.0,NULL,NULL,NULL,8,1,'2020-01-01 11:39:31.188','2020-01-01 11:39:31.188',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,3666475275848597304,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(45,'default','messages.deliver','intent:44/send outbox#1','pending',0,5,0.0,'2020-01-01 11:39:31.197',NULL,44,NULL,0,'2020-01-01 11:39:31.197',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"first"}',NULL,-6879271075135371101,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(46,'default','messages.deliver','intent:44/send outbox@1cd65ea8bede3506fad4#1','pending',0,5,0.0,'2020-01-01 11:39:31.199',NULL,44,NULL,0,'2020-01-01 11:39:31.199',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"x"}',NULL,1637826810528955385,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(47,'default','messages.deliver','intent:44/send outbox@59ce0927c57e94b50dab#1','pending',0,5,0.0,'2020-01-01 11:39:31.199',NULL,44,NULL,0,'2020-01-01 11:39:31.199',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"y"}',NULL,6137815500413223516,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(48,'default','messages.deliver','intent:44/send outbox@59ce0927c57e94b50dab#2','pending',0,5,0.0,'2020-01-01 11:39:31.199',NULL,44,NULL,0,'2020-01-01 11:39:31.199',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"y"}',NULL,1616432173225225335,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(49,'default','messages.deliver','intent:44/send outbox#2','pending',0,5,0.0,'2020-01-01 11:39:31.200',NULL,44,NULL,0,'2020-01-01 11:39:31.200',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"after the gather"}',NULL,-7502561670989175326,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(50,'default','messages.deliver','intent:44/notify > send outbox#1','pending',0,5,0.0,'2020-01-01 11:39:31.201',NULL,44,NULL,0,'2020-01-01 11:39:31.201',NULL,NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,'["messages:outbox"]',NULL,'{"to":"outbox","body":"in a step"}',NULL,-4377021172533324486,NULL,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(51,'default','threads','open','running',1,5,0.0,NULL,NULL,NULL,9,1,'2020-01-01 11:39:31.222','2020-01-01 11:39:31.222',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-5155140922665700764,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(52,'default','undone','open','running',1,5,0.0,NULL,NULL,NULL,10,2,'2020-01-01 11:39:31.251','2020-01-01 11:39:31.261',NULL,1,0,0,0,0,0,'rejected',1,NULL,NULL,NULL,NULL,'declined','null',NULL,-8609314547802356696,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(53,'default','child','intent:52/undo/seat > child#1','done',1,5,0.0,NULL,NULL,52,10,1,'2020-01-01 11:39:31.262','2020-01-01 11:39:31.262','2020-01-01 11:39:31.264',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"w"','["old w.1","old w.2"]',-4082592867689579877,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(54,'default','half of a map','open','running',1,5,0.0,NULL,NULL,NULL,11,1,'2020-01-01 11:39:31.286','2020-01-01 11:39:31.286',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-6749897706517553053,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(55,'default','member',NULL,'done',1,2,0.0,NULL,NULL,54,11,1,'2020-01-01 11:39:31.293','2020-01-01 11:39:31.295','2020-01-01 11:39:31.297',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"A"','["old A.1","old A.2"]',-1045056948196034961,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(56,'default','member',NULL,'running',1,2,0.0,NULL,NULL,54,11,1,'2020-01-01 11:39:31.293','2020-01-01 11:39:31.298',NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"B!"',NULL,4282078731386730692,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(57,'default','member',NULL,'pending',0,2,0.0,'2126-12-08 11:39:31.293',NULL,54,NULL,0,'2020-01-01 11:39:31.293',NULL,NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"C"',NULL,7797018145460801779,NULL,1,0,0,0,NULL,'its turn in map ''all''',0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(58,'default','map with a failure','open','running',1,5,0.0,NULL,NULL,NULL,12,1,'2020-01-01 11:39:31.319','2020-01-01 11:39:31.319',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,3722188406750829144,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(59,'default','doomed',NULL,'done',1,1,0.0,NULL,NULL,58,12,1,'2020-01-01 11:39:31.327','2020-01-01 11:39:31.329','2020-01-01 11:39:31.330',1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"good H"','"old good H"',4257013895164524249,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(60,'default','doomed',NULL,'failed',1,1,0.0,NULL,NULL,58,12,1,'2020-01-01 11:39:31.327','2020-01-01 11:39:31.330','2020-01-01 11:39:31.333',1,0,1,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'gave up after 1 attempt; last error: ConnectionError: old bad I','"bad I"',NULL,1602248719173549769,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(61,'default','fallback','open','running',1,5,0.0,NULL,NULL,NULL,13,1,'2020-01-01 11:39:31.360','2020-01-01 11:39:31.360',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-692426154781402871,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(62,'default','fallback after the except block','open','running',1,5,0.0,NULL,NULL,NULL,14,1,'2020-01-01 11:39:31.388','2020-01-01 11:39:31.388',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-8843949705358910774,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(63,'default','caught child','open','running',1,5,0.0,NULL,NULL,NULL,15,1,'2020-01-01 11:39:31.416','2020-01-01 11:39:31.416',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,3663957690987591509,0,1,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(64,'default','doomed','intent:63/doomed#1','failed',1,1,0.0,NULL,NULL,63,15,1,'2020-01-01 11:39:31.423','2020-01-01 11:39:31.423','2020-01-01 11:39:31.425',1,0,1,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'gave up after 1 attempt; last error: ConnectionError: old bad J','"bad J"',NULL,-8769241152270517421,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(65,'default','member','intent:63/member#1','running',1,2,0.0,NULL,NULL,63,15,1,'2020-01-01 11:39:31.430','2020-01-01 11:39:31.430',NULL,1,0,1,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'"K!"',NULL,-7413004263852556858,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(66,'default','error to try again','open','running',2,5,0.0,NULL,NULL,NULL,16,2,'2020-01-01 11:39:31.451','2020-01-01 11:39:31.471',NULL,1,0,0,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'ConnectionError: old flaky','null',NULL,4771464224954309446,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(67,'default','parallel steps','open','running',1,5,0.0,NULL,NULL,NULL,17,1,'2020-01-01 11:39:31.493','2020-01-01 11:39:31.493',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'null',NULL,-1533627997862256851,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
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
INSERT INTO "journal_limit_starts" VALUES(1,'default','hourly','2020-01-01 11:39:31.942');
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
INSERT INTO "journal_limits" VALUES('default','hourly',NULL,1,3600.0,NULL,NULL,NULL);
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
INSERT INTO "journal_lines" VALUES(23,'messages:late','default','000000000001',NULL);
INSERT INTO "journal_lines" VALUES(45,'messages:outbox','default','000000000001',NULL);
INSERT INTO "journal_lines" VALUES(46,'messages:outbox','default','000000000002',NULL);
INSERT INTO "journal_lines" VALUES(47,'messages:outbox','default','000000000003',NULL);
INSERT INTO "journal_lines" VALUES(48,'messages:outbox','default','000000000004',NULL);
INSERT INTO "journal_lines" VALUES(49,'messages:outbox','default','000000000005',NULL);
INSERT INTO "journal_lines" VALUES(50,'messages:outbox','default','000000000006',NULL);
CREATE TABLE journal_map_members (
	intent_id INTEGER NOT NULL, 
	parent_id INTEGER NOT NULL, 
	map TEXT NOT NULL, 
	held BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (intent_id)
);
INSERT INTO "journal_map_members" VALUES(19,9,'5ef5ef0364b6939c4ca6',0);
INSERT INTO "journal_map_members" VALUES(20,9,'5ef5ef0364b6939c4ca6',0);
INSERT INTO "journal_map_members" VALUES(21,9,'5ef5ef0364b6939c4ca6',1);
INSERT INTO "journal_map_members" VALUES(56,54,'5ef5ef0364b6939c4ca6',0);
INSERT INTO "journal_map_members" VALUES(57,54,'5ef5ef0364b6939c4ca6',1);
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
INSERT INTO "journal_messages" VALUES(1,'default','buyer',NULL,NULL,NULL,NULL,1,1);
INSERT INTO "journal_messages" VALUES(4,'default','answers',NULL,NULL,NULL,NULL,1,2);
INSERT INTO "journal_messages" VALUES(5,'default','votes',NULL,NULL,NULL,NULL,1,3);
INSERT INTO "journal_messages" VALUES(23,'default','late',NULL,NULL,NULL,NULL,1,4);
INSERT INTO "journal_messages" VALUES(45,'default','outbox',NULL,NULL,NULL,NULL,8,1);
INSERT INTO "journal_messages" VALUES(46,'default','outbox',NULL,NULL,NULL,NULL,8,2);
INSERT INTO "journal_messages" VALUES(47,'default','outbox',NULL,NULL,NULL,NULL,8,3);
INSERT INTO "journal_messages" VALUES(48,'default','outbox',NULL,NULL,NULL,NULL,8,4);
INSERT INTO "journal_messages" VALUES(49,'default','outbox',NULL,NULL,NULL,NULL,8,5);
INSERT INTO "journal_messages" VALUES(50,'default','outbox',NULL,NULL,NULL,NULL,8,6);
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
INSERT INTO "journal_owners" VALUES(1,'default','owner1','host',100,'boot','namespace','1','2020-01-01 11:39:30.870',NULL,'2020-01-01 11:39:30.955',NULL,NULL);
INSERT INTO "journal_owners" VALUES(2,'default','owner2','host',100,'boot','namespace','1','2020-01-01 11:39:30.975',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(3,'default','owner3','host',100,'boot','namespace','1','2020-01-01 11:39:31.005',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(4,'default','owner4','host',100,'boot','namespace','1','2020-01-01 11:39:31.039',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(5,'default','owner5','host',100,'boot','namespace','1','2020-01-01 11:39:31.074',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(6,'default','owner6','host',100,'boot','namespace','1','2020-01-01 11:39:31.114',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(7,'default','owner7','host',100,'boot','namespace','1','2020-01-01 11:39:31.152',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(8,'default','owner8','host',100,'boot','namespace','1','2020-01-01 11:39:31.187',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(9,'default','owner9','host',100,'boot','namespace','1','2020-01-01 11:39:31.221',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(10,'default','owner10','host',100,'boot','namespace','1','2020-01-01 11:39:31.250',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(11,'default','owner11','host',100,'boot','namespace','1','2020-01-01 11:39:31.284',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(12,'default','owner12','host',100,'boot','namespace','1','2020-01-01 11:39:31.318',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(13,'default','owner13','host',100,'boot','namespace','1','2020-01-01 11:39:31.359',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(14,'default','owner14','host',100,'boot','namespace','1','2020-01-01 11:39:31.387',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(15,'default','owner15','host',100,'boot','namespace','1','2020-01-01 11:39:31.415',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(16,'default','owner16','host',100,'boot','namespace','1','2020-01-01 11:39:31.450',NULL,NULL,NULL,NULL);
INSERT INTO "journal_owners" VALUES(17,'default','owner17','host',100,'boot','namespace','1','2020-01-01 11:39:31.492',NULL,NULL,NULL,NULL);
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
INSERT INTO "journal_steps" VALUES(2,'first','2020-01-01 11:39:30.894','"old L?.1"','step','done',NULL,'2020-01-01 11:39:30.893',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(3,'first','2020-01-01 11:39:30.897','"old M?.1"','step','done',NULL,'2020-01-01 11:39:30.897',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(6,'receive late#1 timeout','2020-01-01 11:39:30.898','1798803570.898','alarm','done',NULL,'2020-01-01 11:39:30.898',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(6,'receive late#1','2020-01-01 11:39:30.898','null','receive','done',NULL,'2020-01-01 11:39:30.898',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(6,'receive answers#1','2020-01-01 11:39:30.899','"first answer"','receive','done',NULL,'2020-01-01 11:39:30.898',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(6,'between','2020-01-01 11:39:30.901','"old between"','step','done',NULL,'2020-01-01 11:39:30.901',5,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(7,'approve > receive votes#1','2020-01-01 11:39:30.901','"first vote"','receive','done',NULL,'2020-01-01 11:39:30.901',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(7,'approve > count','2020-01-01 11:39:30.902','"old count"','step','done',NULL,'2020-01-01 11:39:30.902',4,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(8,'evening','2020-01-01 11:39:30.903','"old evening"','step','done',NULL,'2020-01-01 11:39:30.903',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(8,'rest > night','2020-01-01 11:39:30.903','1577836800.0','sleep','done',NULL,'2020-01-01 11:39:30.903',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(9,'all','2020-01-01 11:39:30.904','[9,[18,19,20,21]]','map','done',NULL,'2020-01-01 11:39:30.903',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(18,'first','2020-01-01 11:39:30.916','"old D.1"','step','done',NULL,'2020-01-01 11:39:30.912',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(19,'first','2020-01-01 11:39:30.916','"old E?.1"','step','done',NULL,'2020-01-01 11:39:30.914',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(18,'second','2020-01-01 11:39:30.917','"old D.2"','step','done',NULL,'2020-01-01 11:39:30.916',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(20,'first','2020-01-01 11:39:30.923','"old F?.1"','step','done',NULL,'2020-01-01 11:39:30.923',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(10,'offer','2020-01-01 11:39:30.927','"old offer"','step','done',NULL,'2020-01-01 11:39:30.927',1,2,0,0,NULL);
INSERT INTO "journal_steps" VALUES(10,'receive bid#1 timeout','2020-01-01 11:39:30.928','3060243570.928','alarm','done',NULL,'2020-01-01 11:39:30.928',3,2,0,0,NULL);
INSERT INTO "journal_steps" VALUES(11,'receive silence#1 timeout','2020-01-01 11:39:30.928','1577836800.0','alarm','done',NULL,'2020-01-01 11:39:30.928',2,2,0,0,NULL);
INSERT INTO "journal_steps" VALUES(12,'ask buyer','2020-01-01 11:39:30.931','"old ask buyer"','step','done',NULL,'2020-01-01 11:39:30.931',1,2,0,0,NULL);
INSERT INTO "journal_steps" VALUES(12,'ask seller','2020-01-01 11:39:30.931','"old ask seller"','step','done',NULL,'2020-01-01 11:39:30.930',2,2,0,0,NULL);
INSERT INTO "journal_steps" VALUES(12,'receive buyer#1','2020-01-01 11:39:30.932','"signed early"','receive','done',NULL,'2020-01-01 11:39:30.931',3,2,0,0,'ask buyer');
INSERT INTO "journal_steps" VALUES(13,'find','2020-01-01 11:39:30.935','2','step','done',NULL,'2020-01-01 11:39:30.934',1,2,0,0,NULL);
INSERT INTO "journal_steps" VALUES(14,'find','2020-01-01 11:39:30.939','3','step','done',NULL,'2020-01-01 11:39:30.938',1,3,0,0,NULL);
INSERT INTO "journal_steps" VALUES(14,'result 3#1 timeout','2020-01-01 11:39:30.939','3060243570.939','alarm','done',NULL,'2020-01-01 11:39:30.939',3,3,0,0,NULL);
INSERT INTO "journal_steps" VALUES(15,'first call','2020-01-01 11:39:30.946','"old first call"','step','done',NULL,'2020-01-01 11:39:30.942',1,4,0,0,NULL);
INSERT INTO "journal_steps" VALUES(16,'robot','2020-01-01 11:39:30.947','{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"old robot","args":["old robot"]}','step','pinned','ConnectionError: old robot','2020-01-01 11:39:30.947',1,4,0,0,NULL);
INSERT INTO "journal_steps" VALUES(16,'page','2020-01-01 11:39:30.947','"old page"','step','done',NULL,'2020-01-01 11:39:30.947',2,4,0,0,NULL);
INSERT INTO "journal_steps" VALUES(17,'before the child','2020-01-01 11:39:30.948','"old before the child"','step','done',NULL,'2020-01-01 11:39:30.948',1,4,0,0,NULL);
INSERT INTO "journal_steps" VALUES(22,'ask','2020-01-01 11:39:30.949','"old ask"','step','done',NULL,'2020-01-01 11:39:30.949',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(24,'one > a','2020-01-01 11:39:30.985','"old a"','step','done',NULL,'2020-01-01 11:39:30.985',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(24,'one > b','2020-01-01 11:39:30.985','"old b"','step','done',NULL,'2020-01-01 11:39:30.985',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(24,'one','2020-01-01 11:39:30.986','["old a","old b"]','step','done',NULL,'2020-01-01 11:39:30.985',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(24,'two > three > c','2020-01-01 11:39:30.986','"old c"','step','done',NULL,'2020-01-01 11:39:30.986',6,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(26,'first','2020-01-01 11:39:31.014','"old p.1"','step','done',NULL,'2020-01-01 11:39:31.014',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(26,'second','2020-01-01 11:39:31.015','"old p.2"','step','done',NULL,'2020-01-01 11:39:31.015',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(27,'first','2020-01-01 11:39:31.017','"old p.1"','step','done',NULL,'2020-01-01 11:39:31.017',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(27,'second','2020-01-01 11:39:31.018','"old p.2"','step','done',NULL,'2020-01-01 11:39:31.018',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(28,'first','2020-01-01 11:39:31.019','"old q!.1"','step','done',NULL,'2020-01-01 11:39:31.019',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(30,'first','2020-01-01 11:39:31.050','"old s.1"','step','done',NULL,'2020-01-01 11:39:31.050',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(30,'second','2020-01-01 11:39:31.051','"old s.2"','step','done',NULL,'2020-01-01 11:39:31.051',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(31,'first','2020-01-01 11:39:31.053','"old t.1"','step','done',NULL,'2020-01-01 11:39:31.053',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(31,'second','2020-01-01 11:39:31.054','"old t.2"','step','done',NULL,'2020-01-01 11:39:31.054',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(32,'first','2020-01-01 11:39:31.055','"old u!.1"','step','done',NULL,'2020-01-01 11:39:31.055',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(34,'first','2020-01-01 11:39:31.087','"old g.1"','step','done',NULL,'2020-01-01 11:39:31.086',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(35,'first','2020-01-01 11:39:31.088','"old h.1"','step','done',NULL,'2020-01-01 11:39:31.087',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(36,'first','2020-01-01 11:39:31.089','"old h.1"','step','done',NULL,'2020-01-01 11:39:31.088',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(34,'second','2020-01-01 11:39:31.089','"old g.2"','step','done',NULL,'2020-01-01 11:39:31.088',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(35,'second','2020-01-01 11:39:31.090','"old h.2"','step','done',NULL,'2020-01-01 11:39:31.089',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(36,'second','2020-01-01 11:39:31.091','"old h.2"','step','done',NULL,'2020-01-01 11:39:31.089',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(38,'first','2020-01-01 11:39:31.127','"old i.1"','step','done',NULL,'2020-01-01 11:39:31.126',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(39,'first','2020-01-01 11:39:31.128','"old j.1"','step','done',NULL,'2020-01-01 11:39:31.127',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(40,'first','2020-01-01 11:39:31.129','"old k.1"','step','done',NULL,'2020-01-01 11:39:31.128',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(38,'second','2020-01-01 11:39:31.129','"old i.2"','step','done',NULL,'2020-01-01 11:39:31.128',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(39,'second','2020-01-01 11:39:31.130','"old j.2"','step','done',NULL,'2020-01-01 11:39:31.129',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(40,'second','2020-01-01 11:39:31.130','"old k.2"','step','done',NULL,'2020-01-01 11:39:31.128',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(42,'first','2020-01-01 11:39:31.163','"old l.1"','step','done',NULL,'2020-01-01 11:39:31.163',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(42,'second','2020-01-01 11:39:31.164','"old l.2"','step','done',NULL,'2020-01-01 11:39:31.164',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(43,'first','2020-01-01 11:39:31.167','"old m!.1"','step','done',NULL,'2020-01-01 11:39:31.167',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(51,'e','2020-01-01 11:39:31.230','"old e"','step','done',NULL,'2020-01-01 11:39:31.229',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(51,'f','2020-01-01 11:39:31.231','"old f"','step','done',NULL,'2020-01-01 11:39:31.230',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(52,'seat','2020-01-01 11:39:31.258','"old hold"','step','done',NULL,'2020-01-01 11:39:31.258',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(52,'undo/seat > refund','2020-01-01 11:39:31.262','"old refund"','step','done',NULL,'2020-01-01 11:39:31.262',3,2,0,0,NULL);
INSERT INTO "journal_steps" VALUES(53,'first','2020-01-01 11:39:31.263','"old w.1"','step','done',NULL,'2020-01-01 11:39:31.263',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(53,'second','2020-01-01 11:39:31.263','"old w.2"','step','done',NULL,'2020-01-01 11:39:31.263',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(54,'all','2020-01-01 11:39:31.293','[54,[55,56,57]]','map','done',NULL,'2020-01-01 11:39:31.292',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(55,'first','2020-01-01 11:39:31.296','"old A.1"','step','done',NULL,'2020-01-01 11:39:31.296',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(55,'second','2020-01-01 11:39:31.296','"old A.2"','step','done',NULL,'2020-01-01 11:39:31.296',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(56,'first','2020-01-01 11:39:31.299','"old B!.1"','step','done',NULL,'2020-01-01 11:39:31.299',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(58,'check > all','2020-01-01 11:39:31.327','[58,[59,60]]','map','done',NULL,'2020-01-01 11:39:31.326',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(58,'check > all>[1]','2020-01-01 11:39:31.338','{"classes":[["journal.model.errors","Failed"],["journal.model.errors","IntentError"],["journal.model.errors","JournalError"]],"message":"intent 60 (doomed) is failed: gave up after 1 attempt; last error: ConnectionError: old bad I","args":["intent 60 (doomed) is failed: gave up after 1 attempt; last error: ConnectionError: old bad I"],"attributes":{"why":"intent 60 (doomed) is failed: gave up after 1 attempt; last error: ConnectionError: old bad I","intent_id":60}}','child','caught','Failed: intent 60 (doomed) is failed: gave up after 1 attempt; last error: ConnectionError: old bad I','2020-01-01 11:39:31.326',4,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(58,'check > note the failure','2020-01-01 11:39:31.339','"old note the failure"','step','done',NULL,'2020-01-01 11:39:31.339',5,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(61,'card','2020-01-01 11:39:31.367','{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"old card","args":["old card"]}','step','pinned','ConnectionError: old card','2020-01-01 11:39:31.366',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(61,'invoice','2020-01-01 11:39:31.367','"old invoice"','step','done',NULL,'2020-01-01 11:39:31.367',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(62,'ask > bad large','2020-01-01 11:39:31.395','{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"old bad large","args":["old bad large"]}','step','caught','ConnectionError: old bad large','2020-01-01 11:39:31.395',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(62,'ask > small','2020-01-01 11:39:31.396','"old small"','step','done',NULL,'2020-01-01 11:39:31.396',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(63,'doomed#1','2020-01-01 11:39:31.429','{"classes":[["journal.model.errors","Failed"],["journal.model.errors","IntentError"],["journal.model.errors","JournalError"]],"message":"intent 64 (doomed ''intent:63/doomed#1'') is failed: gave up after 1 attempt; last error: ConnectionError: old bad J","args":["intent 64 (doomed ''intent:63/doomed#1'') is failed: gave up after 1 attempt; last error: ConnectionError: old bad J"],"attributes":{"why":"intent 64 (doomed ''intent:63/doomed#1'') is failed: gave up after 1 attempt; last error: ConnectionError: old bad J","intent_id":64},"cause":{"classes":[["builtins","ConnectionError"],["builtins","OSError"]],"message":"old bad J","args":["old bad J"]}}','child','caught','Failed: intent 64 (doomed ''intent:63/doomed#1'') is failed: gave up after 1 attempt; last error: ConnectionError: old bad J','2020-01-01 11:39:31.423',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(65,'first','2020-01-01 11:39:31.431','"old K!.1"','step','done',NULL,'2020-01-01 11:39:31.431',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(66,'before the error','2020-01-01 11:39:31.458','"old before the error"','step','done',NULL,'2020-01-01 11:39:31.458',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(66,'flaky','2020-01-01 11:39:31.459','null','step','retry','ConnectionError: old flaky','2020-01-01 11:39:31.459',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(67,'left','2020-01-01 11:39:31.502','"old left"','step','done',NULL,'2020-01-01 11:39:31.500',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(67,'right','2020-01-01 11:39:31.503','"old right"','step','done',NULL,'2020-01-01 11:39:31.501',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(67,'slow > inside','2020-01-01 11:39:31.503','"old inside"','step','done',NULL,'2020-01-01 11:39:31.501',4,1,0,0,NULL);
CREATE TABLE journal_subjects (
	domain TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	intent_id INTEGER NOT NULL, 
	PRIMARY KEY (domain, subject, intent_id)
)
 WITHOUT ROWID

;
INSERT INTO "journal_subjects" VALUES('default','messages:answers',4);
INSERT INTO "journal_subjects" VALUES('default','messages:buyer',1);
INSERT INTO "journal_subjects" VALUES('default','messages:late',23);
INSERT INTO "journal_subjects" VALUES('default','messages:outbox',45);
INSERT INTO "journal_subjects" VALUES('default','messages:outbox',46);
INSERT INTO "journal_subjects" VALUES('default','messages:outbox',47);
INSERT INTO "journal_subjects" VALUES('default','messages:outbox',48);
INSERT INTO "journal_subjects" VALUES('default','messages:outbox',49);
INSERT INTO "journal_subjects" VALUES('default','messages:outbox',50);
INSERT INTO "journal_subjects" VALUES('default','messages:votes',5);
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
INSERT INTO "journal_waits" VALUES(13,'intent:2','default',0);
INSERT INTO "journal_waits" VALUES(17,'intent:22','default',0);
INSERT INTO "journal_waits" VALUES(14,'intent:3','default',0);
INSERT INTO "journal_waits" VALUES(9,'map:9:5ef5ef0364b6939c4ca6','default',0);
INSERT INTO "journal_waits" VALUES(19,'message:E?','default',0);
INSERT INTO "journal_waits" VALUES(20,'message:F?','default',0);
INSERT INTO "journal_waits" VALUES(2,'message:L?','default',0);
INSERT INTO "journal_waits" VALUES(3,'message:M?','default',0);
INSERT INTO "journal_waits" VALUES(6,'message:answers','default',0);
INSERT INTO "journal_waits" VALUES(10,'message:bid','default',0);
INSERT INTO "journal_waits" VALUES(16,'message:human','default',0);
INSERT INTO "journal_waits" VALUES(12,'message:seller','default',0);
INSERT INTO "journal_waits" VALUES(11,'message:silence','default',0);
INSERT INTO "journal_waits" VALUES(22,'message:to the child','default',0);
INSERT INTO "journal_waits" VALUES(7,'message:votes','default',0);
CREATE TABLE journal_workers (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	domain TEXT NOT NULL, 
	owner_id INTEGER NOT NULL, 
	concurrency INTEGER NOT NULL, 
	started_at TEXT NOT NULL, 
	stopped_at TEXT
);
CREATE INDEX journal_intents_listening ON journal_intents (domain, waiting_for) WHERE waiting_for IS NOT NULL;
CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, "key") WHERE key IS NOT NULL;
CREATE INDEX journal_intents_unsuccessful ON journal_intents (domain, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';
CREATE INDEX journal_intents_open ON journal_intents (domain, state, next_attempt_at) WHERE settled_at IS NULL;
CREATE INDEX journal_lines_order ON journal_lines (domain, subject, place, joins_at);
CREATE INDEX journal_history_intent ON journal_history (intent_id);
CREATE INDEX journal_owners_present ON journal_owners (domain) WHERE ended_at IS NULL;
CREATE INDEX journal_messages_ticket ON journal_messages (owner_id, ticket) WHERE slot IS NOT NULL;
CREATE UNIQUE INDEX journal_messages_slot ON journal_messages (domain, recipient, slot) WHERE slot IS NOT NULL AND superseded_by IS NULL;
CREATE INDEX journal_messages_sender ON journal_messages (sender_id) WHERE sender_id IS NOT NULL;
CREATE UNIQUE INDEX journal_senders_name ON journal_senders (domain, name) WHERE retired_at IS NULL;
CREATE UNIQUE INDEX journal_tasks_folded ON journal_tasks (domain, folded_id);
CREATE INDEX journal_tasks_open ON journal_tasks (domain, status) WHERE status <> 'completed' AND status <> 'deleted';
CREATE INDEX journal_tasks_parent ON journal_tasks (domain, parent_id);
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
INSERT INTO "sqlite_sequence" VALUES('journal_owners',17);
INSERT INTO "sqlite_sequence" VALUES('journal_intents',67);
INSERT INTO "sqlite_sequence" VALUES('journal_limit_starts',1);
COMMIT;
