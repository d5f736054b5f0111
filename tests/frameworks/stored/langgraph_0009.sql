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
INSERT INTO "journal_checkpoint_writes" VALUES('default','1','','1f2067ad-a0cc-6da8-bfff-50202162eccc','a134c211-b873-c4ff-f9b1-9d75b3056cb1',0,'~__pregel_pull, __start__','log','msgpack',X'91A6746872656164');
INSERT INTO "journal_checkpoint_writes" VALUES('default','1','','1f2067ad-a0cc-6da8-bfff-50202162eccc','a134c211-b873-c4ff-f9b1-9d75b3056cb1',1,'~__pregel_pull, __start__','branch:to:first','null',X'');
INSERT INTO "journal_checkpoint_writes" VALUES('default','1','','1f2067ad-a0d4-638d-8000-25973f9aa244','d104eb2d-18c0-1436-fd3f-631dd0f8fd87',0,'~__pregel_pull, first','log','msgpack',X'91A56669727374');
INSERT INTO "journal_checkpoint_writes" VALUES('default','1','','1f2067ad-a0d4-638d-8000-25973f9aa244','d104eb2d-18c0-1436-fd3f-631dd0f8fd87',1,'~__pregel_pull, first','branch:to:last','null',X'');
INSERT INTO "journal_checkpoint_writes" VALUES('default','1','','1f2067ad-a0f4-68a3-8001-f351c9d4f008','a00eec94-62fe-8ed1-681e-8f9d16eba668',-1,'~__pregel_pull, last','__error__','msgpack',X'D9255A65726F4469766973696F6E4572726F7228276469766973696F6E206279207A65726F2729');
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
INSERT INTO "journal_checkpoints" VALUES('default','1','','1f2067ad-a0cc-6da8-bfff-50202162eccc',NULL,NULL,'msgpack',X'83A6736F75726365A5696E707574A473746570FFA7706172656E747380','msgpack',X'87A17604A27473D920323032372D30312D30325430373A30353A31312E3539353535352B30303A3030A26964D92431663230363761642D613063632D366461382D626666662D353032303231363265636363AE6368616E6E656C5F76616C75657381A95F5F73746172745F5F81A36C6F6791A6746872656164B06368616E6E656C5F76657273696F6E7381A95F5F73746172745F5F01AD76657273696F6E735F7365656E81A95F5F696E7075745F5F80B0757064617465645F6368616E6E656C7391A95F5F73746172745F5F');
INSERT INTO "journal_checkpoints" VALUES('default','1','','1f2067ad-a0d4-638d-8000-25973f9aa244','1f2067ad-a0cc-6da8-bfff-50202162eccc',NULL,'msgpack',X'83A6736F75726365A46C6F6F70A47374657000A7706172656E747380','msgpack',X'87A17604A27473D920323032372D30312D30325430373A30353A31312E3539383536342B30303A3030A26964D92431663230363761642D613064342D363338642D383030302D323539373366396161323434AE6368616E6E656C5F76616C75657382A36C6F6791A6746872656164AF6272616E63683A746F3A6669727374C0B06368616E6E656C5F76657273696F6E7383A95F5F73746172745F5F02A36C6F6702AF6272616E63683A746F3A666972737402AD76657273696F6E735F7365656E82A95F5F696E7075745F5F80A95F5F73746172745F5F81A95F5F73746172745F5F01B0757064617465645F6368616E6E656C7392AF6272616E63683A746F3A6669727374A36C6F67');
INSERT INTO "journal_checkpoints" VALUES('default','1','','1f2067ad-a0f4-68a3-8001-f351c9d4f008','1f2067ad-a0d4-638d-8000-25973f9aa244',NULL,'msgpack',X'83A6736F75726365A46C6F6F70A47374657001A7706172656E747380','msgpack',X'87A17604A27473D920323032372D30312D30325430373A30353A31312E3631313739372B30303A3030A26964D92431663230363761642D613066342D363861332D383030312D663335316339643466303038AE6368616E6E656C5F76616C75657382A36C6F6792A6746872656164A56669727374AE6272616E63683A746F3A6C617374C0B06368616E6E656C5F76657273696F6E7384A95F5F73746172745F5F02A36C6F6703AF6272616E63683A746F3A666972737403AE6272616E63683A746F3A6C61737403AD76657273696F6E735F7365656E83A95F5F696E7075745F5F80A95F5F73746172745F5F81A95F5F73746172745F5F01A5666972737481AF6272616E63683A746F3A666972737402B0757064617465645F6368616E6E656C7392AE6272616E63683A746F3A6C617374A36C6F67');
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
INSERT INTO "journal_failures" VALUES(1,1,'2020-01-01 07:05:11.645',1,'25dd269b7e','ZeroDivisionError','__main__:89 in <lambda>','ZeroDivisionError: division by zero','Traceback (most recent call last):
  File "steps.py", line 245, in _after_error
    raise error
  File "steps.py", line 137, in _try
    value = await self.perform(scope, entry)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 168, in perform
    value = await self.runner.call(
            ^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 118, in call
    value = _started(on_start, function, *args)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 35, in _started
    return function(*args)
           ^^^^^^^^^^^^^^^
  File "graphs.py", line 98, in finish
    return outcome.record(invoke(*left, **options))
                          ^^^^^^^^^^^^^^^^^^^^^^^^
  File "main.py", line 4078, in invoke
    for chunk in self.stream(
  File "main.py", line 3126, in stream
    for _ in runner.tick(
  File "_runner.py", line 215, in tick
    run_with_retry(
  File "_retry.py", line 626, in run_with_retry
    return task.proc.invoke(task.input, config)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_runnable.py", line 788, in invoke
    input = context.run(step.invoke, input, config, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "wrapping.py", line 122, in invoke
    return run.run(lambda: self._node.invoke(input, config, **options))
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "node_runs.py", line 122, in run
    invocation.context.copy().run(
  File "intent.py", line 101, in step
    value: T = run_sync(self._step(StepRun, BLOCKING, name, function, args, kwargs).run())
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 209, in run_sync
    coroutine.send(None)
  File "steps.py", line 68, in run
    return await self._run()
           ^^^^^^^^^^^^^^^^^
  File "steps.py", line 77, in _run
    return await self._replay_or_run(entry)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 107, in _replay_or_run
    if (value := await trying) is not _NOTHING:
                 ^^^^^^^^^^^^
  File "steps.py", line 146, in _try
    return await self._after_error(entry, scope, error)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 245, in _after_error
    raise error
  File "steps.py", line 137, in _try
    value = await self.perform(scope, entry)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 168, in perform
    value = await self.runner.call(
            ^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 118, in call
    value = _started(on_start, function, *args)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 35, in _started
    return function(*args)
           ^^^^^^^^^^^^^^^
  File "node_runs.py", line 117, in mirrored
    ended.append(here.run(own_intent))
                 ^^^^^^^^^^^^^^^^^^^^
  File "node_runs.py", line 109, in own_intent
    return operation.run(payload, key=key)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "operation.py", line 83, in run
    result: Result = run_sync(running.run(self._engine, BLOCKING, request, timeout))
                     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 209, in run_sync
    coroutine.send(None)
  File "running.py", line 98, in _run
    return result_of(engine, result)
           ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "running.py", line 223, in result_of
    raise outcome.value
  File "acting.py", line 127, in _perform
    ran = await _call(engine, runner, execution, phase, payload)
          ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "acting.py", line 174, in _call
    value = await runner.call(kind.handler, execution.intent, payload, on_start=root.adopt_strand)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 118, in call
    value = _started(on_start, function, *args)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 35, in _started
    return function(*args)
           ^^^^^^^^^^^^^^^
  File "node_runs.py", line 45, in <lambda>
    known[kind] = register(lambda intent, payload: _handler.get()())
                                                   ^^^^^^^^^^^^^^^^
  File "node_runs.py", line 98, in recorded
    returned.append(body())
                    ^^^^^^
  File "wrapping.py", line 122, in <lambda>
    return run.run(lambda: self._node.invoke(input, config, **options))
                           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_runnable.py", line 476, in invoke
    ret = self.func(*args, **kwargs)
          ^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "test_langgraph_released.py", line 43, in last
    return {"log": [finish()]}
                    ^^^^^^^^
  File "test_langgraph_released.py", line 89, in <lambda>
    for operation in register(release, [], lambda: 1 / 0).values():
                                                   ~~^~~
ZeroDivisionError: division by zero
During task with name ''last'' and id ''a00eec94-62fe-8ed1-681e-8f9d16eba668''');
INSERT INTO "journal_failures" VALUES(2,1,'2020-01-01 07:05:11.645',1,'35a54dd970','ZeroDivisionError','__main__:89 in <lambda>','ZeroDivisionError: division by zero','Traceback (most recent call last):
  File "test_langgraph_released.py", line 60, in <lambda>
    "invoke": lambda *_: graph().invoke({"log": ["in"]}),
                         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "graphs.py", line 89, in invoke
    return invoke(input, config, **options)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "main.py", line 4078, in invoke
    for chunk in self.stream(
  File "main.py", line 3126, in stream
    for _ in runner.tick(
  File "_runner.py", line 215, in tick
    run_with_retry(
  File "_retry.py", line 626, in run_with_retry
    return task.proc.invoke(task.input, config)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_runnable.py", line 788, in invoke
    input = context.run(step.invoke, input, config, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "wrapping.py", line 122, in invoke
    return run.run(lambda: self._node.invoke(input, config, **options))
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "node_runs.py", line 104, in run
    return self._outcome.of(self._intent.step(self._step(self._intent), recorded))
                            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "intent.py", line 101, in step
    value: T = run_sync(self._step(StepRun, BLOCKING, name, function, args, kwargs).run())
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 209, in run_sync
    coroutine.send(None)
  File "steps.py", line 68, in run
    return await self._run()
           ^^^^^^^^^^^^^^^^^
  File "steps.py", line 77, in _run
    return await self._replay_or_run(entry)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 107, in _replay_or_run
    if (value := await trying) is not _NOTHING:
                 ^^^^^^^^^^^^
  File "steps.py", line 146, in _try
    return await self._after_error(entry, scope, error)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 245, in _after_error
    raise error
  File "steps.py", line 137, in _try
    value = await self.perform(scope, entry)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 168, in perform
    value = await self.runner.call(
            ^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 118, in call
    value = _started(on_start, function, *args)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 35, in _started
    return function(*args)
           ^^^^^^^^^^^^^^^
  File "node_runs.py", line 98, in recorded
    returned.append(body())
                    ^^^^^^
  File "wrapping.py", line 122, in <lambda>
    return run.run(lambda: self._node.invoke(input, config, **options))
                           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_runnable.py", line 476, in invoke
    ret = self.func(*args, **kwargs)
          ^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "test_langgraph_released.py", line 43, in last
    return {"log": [finish()]}
                    ^^^^^^^^
  File "test_langgraph_released.py", line 89, in <lambda>
    for operation in register(release, [], lambda: 1 / 0).values():
                                                   ~~^~~
ZeroDivisionError: division by zero
During task with name ''last'' and id ''a74fb472-a341-a96b-ee9f-f1f4b85dac18''');
INSERT INTO "journal_failures" VALUES(4,1,'2020-01-01 07:05:11.680',1,'4996b01a74','ZeroDivisionError','__main__:89 in <lambda>','ExceptionGroup: the runs (2 sub-exceptions)','  + Exception Group Traceback (most recent call last):
  |   File "test_langgraph_released.py", line 53, in side_by_side
  |     raise ExceptionGroup("the runs", errors)
  | ExceptionGroup: the runs (2 sub-exceptions)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "graphs.py", line 109, in ainvoke
    |     return await invoke(input, config, **options)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "main.py", line 4255, in ainvoke
    |     async for chunk in self.astream(
    |   File "main.py", line 3597, in astream
    |     async for _ in runner.atick(
    |   File "_runner.py", line 407, in atick
    |     await arun_with_retry(
    |   File "_retry.py", line 746, in arun_with_retry
    |     return await task.proc.ainvoke(task.input, config)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "_runnable.py", line 829, in ainvoke
    |     input = await asyncio.create_task(
    |             ^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "wrapping.py", line 128, in ainvoke
    |     return await beside_siblings(
    |            ^^^^^^^^^^^^^^^^^^^^^^
    |   File "node_runs.py", line 255, in beside_siblings
    |     return await calls.beside_others(lambda: run, at_once=GraphBubbleUp)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "calls.py", line 64, in beside_others
    |     return await call()
    |            ^^^^^^^^^^^^
    |   File "node_runs.py", line 137, in arun
    |     return self._outcome.of(await self._intent.astep(self._step(self._intent), recorded))
    |                             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "intent.py", line 121, in astep
    |     return await self._step(StepRun, ASYNCIO, name, function, args, kwargs).run()
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 68, in run
    |     return await self._run()
    |            ^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 77, in _run
    |     return await self._replay_or_run(entry)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 107, in _replay_or_run
    |     if (value := await trying) is not _NOTHING:
    |                  ^^^^^^^^^^^^
    |   File "steps.py", line 146, in _try
    |     return await self._after_error(entry, scope, error)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 245, in _after_error
    |     raise error
    |   File "steps.py", line 137, in _try
    |     value = await self.perform(scope, entry)
    |             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 168, in perform
    |     value = await self.runner.call(
    |             ^^^^^^^^^^^^^^^^^^^^^^^
    |   File "runners.py", line 174, in call
    |     return await _started(on_start, function, *args)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "node_runs.py", line 131, in recorded
    |     returned.append(await body())
    |                     ^^^^^^^^^^^^
    |   File "_runnable.py", line 548, in ainvoke
    |     ret = await self.afunc(*args, **kwargs)
    |           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "config.py", line 707, in run_in_executor
    |     return await asyncio.get_running_loop().run_in_executor(
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "thread.py", line 58, in run
    |     result = self.fn(*self.args, **self.kwargs)
    |              ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "config.py", line 698, in wrapper
    |     return func(*args, **kwargs)
    |            ^^^^^^^^^^^^^^^^^^^^^
    |   File "test_langgraph_released.py", line 43, in last
    |     return {"log": [finish()]}
    |                     ^^^^^^^^
    |   File "test_langgraph_released.py", line 89, in <lambda>
    |     for operation in register(release, [], lambda: 1 / 0).values():
    |                                                    ~~^~~
    | ZeroDivisionError: division by zero
    | During task with name ''last'' and id ''e4bf3100-6ff0-358f-6957-7d4c09a40343''
    +---------------- 2 ----------------
    | Traceback (most recent call last):
    |   File "graphs.py", line 109, in ainvoke
    |     return await invoke(input, config, **options)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "main.py", line 4255, in ainvoke
    |     async for chunk in self.astream(
    |   File "main.py", line 3597, in astream
    |     async for _ in runner.atick(
    |   File "_runner.py", line 407, in atick
    |     await arun_with_retry(
    |   File "_retry.py", line 746, in arun_with_retry
    |     return await task.proc.ainvoke(task.input, config)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "_runnable.py", line 829, in ainvoke
    |     input = await asyncio.create_task(
    |             ^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "wrapping.py", line 128, in ainvoke
    |     return await beside_siblings(
    |            ^^^^^^^^^^^^^^^^^^^^^^
    |   File "node_runs.py", line 255, in beside_siblings
    |     return await calls.beside_others(lambda: run, at_once=GraphBubbleUp)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "calls.py", line 64, in beside_others
    |     return await call()
    |            ^^^^^^^^^^^^
    |   File "node_runs.py", line 137, in arun
    |     return self._outcome.of(await self._intent.astep(self._step(self._intent), recorded))
    |                             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "intent.py", line 121, in astep
    |     return await self._step(StepRun, ASYNCIO, name, function, args, kwargs).run()
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 68, in run
    |     return await self._run()
    |            ^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 77, in _run
    |     return await self._replay_or_run(entry)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 107, in _replay_or_run
    |     if (value := await trying) is not _NOTHING:
    |                  ^^^^^^^^^^^^
    |   File "steps.py", line 146, in _try
    |     return await self._after_error(entry, scope, error)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 245, in _after_error
    |     raise error
    |   File "steps.py", line 137, in _try
    |     value = await self.perform(scope, entry)
    |             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "steps.py", line 168, in perform
    |     value = await self.runner.call(
    |             ^^^^^^^^^^^^^^^^^^^^^^^
    |   File "runners.py", line 174, in call
    |     return await _started(on_start, function, *args)
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "node_runs.py", line 131, in recorded
    |     returned.append(await body())
    |                     ^^^^^^^^^^^^
    |   File "_runnable.py", line 548, in ainvoke
    |     ret = await self.afunc(*args, **kwargs)
    |           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "config.py", line 707, in run_in_executor
    |     return await asyncio.get_running_loop().run_in_executor(
    |            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "thread.py", line 58, in run
    |     result = self.fn(*self.args, **self.kwargs)
    |              ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
    |   File "config.py", line 698, in wrapper
    |     return func(*args, **kwargs)
    |            ^^^^^^^^^^^^^^^^^^^^^
    |   File "test_langgraph_released.py", line 43, in last
    |     return {"log": [finish()]}
    |                     ^^^^^^^^
    |   File "test_langgraph_released.py", line 89, in <lambda>
    |     for operation in register(release, [], lambda: 1 / 0).values():
    |                                                    ~~^~~
    | ZeroDivisionError: division by zero
    | During task with name ''last'' and id ''b3798d92-4b48-0d1a-4523-3eaf811cc12a''
    +------------------------------------');
INSERT INTO "journal_failures" VALUES(3,1,'2020-01-01 07:05:11.688',1,'a085529078','ZeroDivisionError','__main__:89 in <lambda>','ZeroDivisionError: division by zero','Traceback (most recent call last):
  File "test_langgraph_released.py", line 61, in <lambda>
    "stream": lambda *_: list(graph().stream({"log": ["in"]}, stream_mode="values"))[-1],
                         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "main.py", line 3126, in stream
    for _ in runner.tick(
  File "_runner.py", line 215, in tick
    run_with_retry(
  File "_retry.py", line 626, in run_with_retry
    return task.proc.invoke(task.input, config)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_runnable.py", line 788, in invoke
    input = context.run(step.invoke, input, config, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "wrapping.py", line 122, in invoke
    return run.run(lambda: self._node.invoke(input, config, **options))
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "node_runs.py", line 104, in run
    return self._outcome.of(self._intent.step(self._step(self._intent), recorded))
                            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "intent.py", line 101, in step
    value: T = run_sync(self._step(StepRun, BLOCKING, name, function, args, kwargs).run())
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 209, in run_sync
    coroutine.send(None)
  File "steps.py", line 68, in run
    return await self._run()
           ^^^^^^^^^^^^^^^^^
  File "steps.py", line 77, in _run
    return await self._replay_or_run(entry)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 107, in _replay_or_run
    if (value := await trying) is not _NOTHING:
                 ^^^^^^^^^^^^
  File "steps.py", line 146, in _try
    return await self._after_error(entry, scope, error)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 245, in _after_error
    raise error
  File "steps.py", line 137, in _try
    value = await self.perform(scope, entry)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "steps.py", line 168, in perform
    value = await self.runner.call(
            ^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 118, in call
    value = _started(on_start, function, *args)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "runners.py", line 35, in _started
    return function(*args)
           ^^^^^^^^^^^^^^^
  File "node_runs.py", line 98, in recorded
    returned.append(body())
                    ^^^^^^
  File "wrapping.py", line 122, in <lambda>
    return run.run(lambda: self._node.invoke(input, config, **options))
                           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_runnable.py", line 476, in invoke
    ret = self.func(*args, **kwargs)
          ^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "test_langgraph_released.py", line 43, in last
    return {"log": [finish()]}
                    ^^^^^^^^
  File "test_langgraph_released.py", line 89, in <lambda>
    for operation in register(release, [], lambda: 1 / 0).values():
                                                   ~~^~~
ZeroDivisionError: division by zero
During task with name ''last'' and id ''cbe31333-2c82-be5a-35da-2e439cc19507''');
INSERT INTO "journal_failures" VALUES(5,1,'2020-01-01 07:05:11.688',1,'de17bc6f9e','ZeroDivisionError','__main__:89 in <lambda>','ZeroDivisionError: division by zero','Traceback (most recent call last):
  File "test_langgraph_released.py", line 63, in <lambda>
    "entrypoint": lambda *_: flow.invoke("task"),
                             ^^^^^^^^^^^^^^^^^^^
  File "graphs.py", line 89, in invoke
    return invoke(input, config, **options)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "main.py", line 4078, in invoke
    for chunk in self.stream(
  File "main.py", line 3126, in stream
    for _ in runner.tick(
  File "_runner.py", line 355, in tick
    _panic_or_proceed(
  File "_runner.py", line 713, in _panic_or_proceed
    raise exc
  File "_executor.py", line 88, in done
    task.result()
  File "_base.py", line 449, in result
    return self.__get_result()
           ^^^^^^^^^^^^^^^^^^^
  File "_base.py", line 401, in __get_result
    raise self._exception
  File "thread.py", line 58, in run
    result = self.fn(*self.args, **self.kwargs)
             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_retry.py", line 626, in run_with_retry
    return task.proc.invoke(task.input, config)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_runnable.py", line 788, in invoke
    input = context.run(step.invoke, input, config, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "_runnable.py", line 476, in invoke
    ret = self.func(*args, **kwargs)
          ^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "test_langgraph_released.py", line 57, in <lambda>
    flow = durable(entrypoint()(lambda what: [pay_task(what).result(), finish()]))
                                                                       ^^^^^^^^
  File "test_langgraph_released.py", line 89, in <lambda>
    for operation in register(release, [], lambda: 1 / 0).values():
                                                   ~~^~~
ZeroDivisionError: division by zero
During task with name ''<lambda>'' and id ''e389b019-28e4-84af-4704-b82f2db3b892''');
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
INSERT INTO "journal_history" VALUES(1,7,'2020-01-01 07:05:11.616','attempt failed',1,1,'2020-01-01 07:05:11.613','ZeroDivisionError: division by zero');
INSERT INTO "journal_history" VALUES(2,1,'2020-01-01 07:05:11.645','attempt failed',1,1,'2020-01-01 07:05:11.582','ZeroDivisionError: division by zero');
INSERT INTO "journal_history" VALUES(3,2,'2020-01-01 07:05:11.645','attempt failed',1,1,'2020-01-01 07:05:11.582','ZeroDivisionError: division by zero');
INSERT INTO "journal_history" VALUES(4,4,'2020-01-01 07:05:11.680','attempt failed',1,1,'2020-01-01 07:05:11.582','ExceptionGroup: the runs (2 sub-exceptions)');
INSERT INTO "journal_history" VALUES(5,3,'2020-01-01 07:05:11.688','attempt failed',1,1,'2020-01-01 07:05:11.582','ZeroDivisionError: division by zero');
INSERT INTO "journal_history" VALUES(6,5,'2020-01-01 07:05:11.688','attempt failed',1,1,'2020-01-01 07:05:11.582','ZeroDivisionError: division by zero');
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
INSERT INTO "journal_intents" VALUES(1,'default','thread','open','pending',1,5,2.14384271474215566395e+01,'2020-01-01 07:05:33.083',NULL,NULL,1,1,'2020-01-01 07:05:11.568','2020-01-01 07:05:11.582',NULL,1,0,0,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'ZeroDivisionError: division by zero','null',NULL,2440098279706014738,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(2,'default','invoke','open','pending',1,5,1.93618635425076917044e+01,'2020-01-01 07:05:31.007',NULL,NULL,1,1,'2020-01-01 07:05:11.571','2020-01-01 07:05:11.582',NULL,1,0,0,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'ZeroDivisionError: division by zero','null',NULL,555342797360020798,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(3,'default','stream','open','pending',1,5,2.49955287671204970942e+01,'2020-01-01 07:05:36.684',NULL,NULL,1,1,'2020-01-01 07:05:11.571','2020-01-01 07:05:11.582',NULL,1,0,0,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'ZeroDivisionError: division by zero','null',NULL,6709134555346559508,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(4,'default','side by side','open','pending',1,5,2.40082741587711936395e+01,'2020-01-01 07:05:35.688',NULL,NULL,1,1,'2020-01-01 07:05:11.575','2020-01-01 07:05:11.582',NULL,1,0,0,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'ExceptionGroup: the runs (2 sub-exceptions)','null',NULL,4188894679276224116,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(5,'default','entrypoint','open','pending',1,5,2.02425019707864883855e+01,'2020-01-01 07:05:31.931',NULL,NULL,1,1,'2020-01-01 07:05:11.576','2020-01-01 07:05:11.582',NULL,1,0,0,1,0,0,NULL,0,NULL,NULL,NULL,NULL,'ZeroDivisionError: division by zero','null',NULL,5675951328933724493,0,0,0,0,0,NULL,NULL,0,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(6,'default','langgraph.node','d104eb2d-18c0-1436-fd3f-631dd0f8fd87/d84960f7b762','done',1,5,0.0,NULL,NULL,NULL,1,1,'2020-01-01 07:05:11.605','2020-01-01 07:05:11.605','2020-01-01 07:05:11.608',1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,NULL,'{"thread_id":"1","node":"first"}','{"langgraph_value":["msgpack","gaNsb2eRpWZpcnN0"]}',-5592449606640051656,0,0,0,0,0,NULL,NULL,1,NULL,0,'',NULL,'',NULL,NULL,NULL);
INSERT INTO "journal_intents" VALUES(7,'default','langgraph.node','a00eec94-62fe-8ed1-681e-8f9d16eba668/d84960f7b762','pending',0,5,0.0,'2126-12-09 07:05:11.616',NULL,NULL,1,1,'2020-01-01 07:05:11.613','2020-01-01 07:05:11.613',NULL,1,0,0,0,0,0,NULL,0,NULL,NULL,NULL,NULL,'ZeroDivisionError: division by zero','{"thread_id":"1","node":"last"}',NULL,1309221079224773651,0,0,0,1,0,NULL,'its caller to ask again',1,NULL,0,'',NULL,'',NULL,NULL,NULL);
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
INSERT INTO "journal_owners" VALUES(1,'default','owner1','host',100,'boot','namespace','1','2020-01-01 07:05:11.565',NULL,'2020-01-01 07:05:11.694',NULL,NULL);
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
INSERT INTO "journal_steps" VALUES(1,'thread 1#1 > start','2020-01-01 07:05:11.592','{"checkpoint_id":null,"writes":0,"interrupts":[]}','step','done',NULL,'2020-01-01 07:05:11.589',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'thread 1#1 > first d104eb2d-18c0 1','2020-01-01 07:05:11.610','null','step','done',NULL,'2020-01-01 07:05:11.605',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(7,'pay','2020-01-01 07:05:11.614','"receipt"','step','done',NULL,'2020-01-01 07:05:11.614',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'thread 1#1 > last a00eec94-62fe 1','2020-01-01 07:05:11.620','null','step','retry','ZeroDivisionError: division by zero','2020-01-01 07:05:11.613',4,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(1,'thread 1#1 > result','2020-01-01 07:05:11.626','null','step','retry','ZeroDivisionError: division by zero','2020-01-01 07:05:11.593',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(2,'LangGraph#1 > first 1','2020-01-01 07:05:11.638','{"langgraph_value":["msgpack","gaNsb2eRpWZpcnN0"]}','step','done',NULL,'2020-01-01 07:05:11.637',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(2,'LangGraph#1 > route','2020-01-01 07:05:11.641','"last"','step','done',NULL,'2020-01-01 07:05:11.641',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(2,'LangGraph#1 > last 2 > pay','2020-01-01 07:05:11.642','"receipt"','step','done',NULL,'2020-01-01 07:05:11.642',4,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(2,'LangGraph#1 > last 2','2020-01-01 07:05:11.643','null','step','retry','ZeroDivisionError: division by zero','2020-01-01 07:05:11.642',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(3,'first 1','2020-01-01 07:05:11.652','{"langgraph_value":["msgpack","gaNsb2eRpWZpcnN0"]}','step','done',NULL,'2020-01-01 07:05:11.652',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(3,'route','2020-01-01 07:05:11.652','"last"','step','done',NULL,'2020-01-01 07:05:11.652',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(3,'last 2 > pay','2020-01-01 07:05:11.653','"receipt"','step','done',NULL,'2020-01-01 07:05:11.653',4,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(3,'last 2','2020-01-01 07:05:11.653','null','step','retry','ZeroDivisionError: division by zero','2020-01-01 07:05:11.652',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(4,'LangGraph@544d480f1dae58e1ea45#1 > first 1','2020-01-01 07:05:11.666','{"langgraph_value":["msgpack","gaNsb2eRpWZpcnN0"]}','step','done',NULL,'2020-01-01 07:05:11.665',1,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(4,'LangGraph@d6253850f4bd60910eb2#1 > first 1','2020-01-01 07:05:11.666','{"langgraph_value":["msgpack","gaNsb2eRpWZpcnN0"]}','step','done',NULL,'2020-01-01 07:05:11.665',2,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(4,'LangGraph@544d480f1dae58e1ea45#1 > route','2020-01-01 07:05:11.668','"last"','step','done',NULL,'2020-01-01 07:05:11.668',3,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(4,'LangGraph@d6253850f4bd60910eb2#1 > route','2020-01-01 07:05:11.669','"last"','step','done',NULL,'2020-01-01 07:05:11.668',4,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(4,'LangGraph@d6253850f4bd60910eb2#1 > last 2 > pay','2020-01-01 07:05:11.671','"receipt"','step','done',NULL,'2020-01-01 07:05:11.671',7,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(4,'LangGraph@544d480f1dae58e1ea45#1 > last 2 > pay','2020-01-01 07:05:11.672','"receipt"','step','done',NULL,'2020-01-01 07:05:11.671',8,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(4,'LangGraph@d6253850f4bd60910eb2#1 > last 2','2020-01-01 07:05:11.672','null','step','retry','ZeroDivisionError: division by zero','2020-01-01 07:05:11.671',6,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(4,'LangGraph@544d480f1dae58e1ea45#1 > last 2','2020-01-01 07:05:11.672','null','step','retry','ZeroDivisionError: division by zero','2020-01-01 07:05:11.669',5,1,0,0,NULL);
INSERT INTO "journal_steps" VALUES(5,'LangGraph#1 > _lambda_.pay 0.0~f1479d18cf7d','2020-01-01 07:05:11.685','{"langgraph_value":["msgpack","pHRhc2s="]}','step','done',NULL,'2020-01-01 07:05:11.685',1,1,0,0,NULL);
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
CREATE TABLE journal_workers (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	domain TEXT NOT NULL, 
	owner_id INTEGER NOT NULL, 
	concurrency INTEGER NOT NULL, 
	started_at TEXT NOT NULL, 
	stopped_at TEXT
);
CREATE INDEX journal_intents_unsuccessful ON journal_intents (domain, state, id) WHERE settled_at IS NOT NULL AND state <> 'done';
CREATE INDEX journal_intents_listening ON journal_intents (domain, waiting_for) WHERE waiting_for IS NOT NULL;
CREATE UNIQUE INDEX journal_intents_key ON journal_intents (domain, kind, "key") WHERE key IS NOT NULL;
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
INSERT INTO "sqlite_sequence" VALUES('journal_owners',1);
INSERT INTO "sqlite_sequence" VALUES('journal_intents',7);
COMMIT;
