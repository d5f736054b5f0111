"""A replay is handed its outcomes in the order in which the first run got them."""

import asyncio
import concurrent.futures
import contextlib
import signal
import threading

import pytest
from replay.replaying import CAUSES, PATIENCE_S, first_and_replayed
from replay.tools import AT_ONCE, Flaky, until
from support import die, eventually, in_child, sql

from journal import Journal, Rejected

STARTING_ORDER, FINISHING_ORDER = "abc", "cab"


def racers(call):
    """Three tasks whose calls, when they really run, finish in another order than they start."""
    finished = []

    async def work(name):
        await until(lambda: len(finished) >= FINISHING_ORDER.index(name))

    async def racer(name):
        await call(name, work)
        finished.append(name)
        return name

    return [asyncio.create_task(racer(name)) for name in STARTING_ORDER]


def steps_of(intent):
    return racers(lambda name, work: intent.astep(name, work, name))


async def by_as_completed(tasks):
    return "".join([await each for each in asyncio.as_completed(tasks)])


async def by_wait(tasks):
    order = ""
    while tasks:
        done, tasks = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        order += "+".join(sorted(each.result() for each in done))
    return order


async def by_queue(tasks):
    queue = asyncio.Queue()
    for task in tasks:
        task.add_done_callback(queue.put_nowait)
    return "".join([(await queue.get()).result() for _ in tasks])


async def by_shared_list(tasks):
    order = []

    async def note(task):
        order.append(await task)

    await asyncio.gather(*map(note, tasks))
    return "".join(order)


WATCHERS = (by_as_completed, by_wait, by_queue, by_shared_list)


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("watch", WATCHERS)
def test_racing_steps_finish_in_the_same_order_on_a_replay(journal, watch, cause):
    seen = first_and_replayed(journal, lambda intent: watch(steps_of(intent)), cause)
    assert seen == [FINISHING_ORDER] * 2


@pytest.mark.parametrize("watch", WATCHERS)
def test_the_order_holds_under_uvloop(journal, watch):
    run_loop = pytest.importorskip("uvloop").run
    seen = first_and_replayed(journal, lambda intent: watch(steps_of(intent)), run_loop=run_loop)
    assert seen == [FINISHING_ORDER] * 2


def test_the_order_holds_however_the_handler_is_run(journal, finish, effects):
    @journal.operation("job", retry=AT_ONCE)
    async def job(intent, _):
        seen = await by_as_completed(steps_of(intent))
        effects.do("end", fails=1)
        return seen

    assert (finish(job).result, effects) == (FINISHING_ORDER, {"end": 2})


@pytest.mark.parametrize("call_type", ["failing step", "child", "rejected child", "map"])
def test_every_type_of_outcome_keeps_its_position(journal, call_type):
    works = {}

    @journal.operation("child")
    async def child(intent, name):
        await works[name](name)
        if call_type == "rejected child":
            raise Rejected(name)

    async def fail(work, name):
        await work(name)
        raise Flaky(name)

    async def body(intent):
        async def call(name, work):
            works[name] = work
            with contextlib.suppress(Flaky, Rejected):
                if call_type == "failing step":
                    await intent.astep(name, fail, work, name)
                elif call_type == "map":
                    await intent.amap(name, child, [name])
                else:
                    await child.arun(name)

        return await by_as_completed(racers(call))

    assert first_and_replayed(journal, body) == [FINISHING_ORDER] * 2


def test_a_message_that_lost_a_race_loses_it_again(journal):
    async def body(intent):
        async def listen():
            return await intent.areceive("inbox")

        async def answer():
            return await intent.astep("answer", lambda: "answer")

        message, step = asyncio.create_task(listen()), asyncio.create_task(answer())
        done, _ = await asyncio.wait([message, step], return_when=asyncio.FIRST_COMPLETED)
        await journal.messages.asend("inbox", "message")
        await asyncio.gather(message, step)
        return sorted(each.result() for each in done)

    assert first_and_replayed(journal, body) == [["answer"]] * 2


def test_the_body_of_an_unfinished_step_keeps_its_own_order(journal, effects):
    seen = []

    @journal.operation("job", retry=AT_ONCE)
    async def job(intent, _):
        async def outer():
            seen.append(await by_as_completed(steps_of(intent)))
            effects.do("outer", fails=1)

        await intent.astep("outer", outer)

    job.run(None, timeout=PATIENCE_S)
    assert seen == [FINISHING_ORDER] * 2


def test_the_order_outlasts_a_kill(database):
    def run(at_the_end):
        with Journal(*database) as journal:

            @journal.operation("job", retry=AT_ONCE)
            async def job(intent, _):
                seen = await by_as_completed(steps_of(intent))
                await intent.astep("end", at_the_end)
                return seen

            return job.run(None, key="job", timeout=PATIENCE_S)

    assert in_child(lambda: run(die)) == -signal.SIGKILL
    assert run(lambda: None) == FINISHING_ORDER


def test_steps_in_threads_finish_in_the_same_order_on_a_replay(journal, effects):
    @journal.operation("job", retry=AT_ONCE)
    def job(intent, _):
        turns = [threading.Event() for _ in range(4)]
        turns[0].set()

        def racer(name):
            intent.step(name, turns[FINISHING_ORDER.index(name)].wait, PATIENCE_S)
            return name

        pairs = []
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            futures = [pool.submit(racer, name) for name in STARTING_ORDER]
            for position, future in enumerate(concurrent.futures.as_completed(futures)):
                pairs.append(future.result() + intent.step(f"use {position}", future.result))
                turns[position + 1].set()
        effects.do("end", fails=1)
        return pairs

    assert job.run(None, timeout=PATIENCE_S) == ["cc", "aa", "bb"]


def test_new_work_starts_only_when_the_replay_has_caught_up(journal, effects):
    @journal.operation("job", retry=AT_ONCE)
    async def job(intent, _):
        notes = []

        async def summarise():
            if not effects["summary"]:
                await until(lambda: len(notes) == 3)
            effects.do("summary", fails=1)
            return list(notes)

        async def take_notes():
            for number in range(3):
                notes.append(await intent.astep(f"note {number}", int, number))
                await asyncio.sleep(0.01)

        return (await asyncio.gather(intent.astep("summary", summarise), take_notes()))[0]

    assert job.run(None, timeout=PATIENCE_S) == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("handler", ["blocking", "async"])
@pytest.mark.parametrize("after", ["ac", "cba", "adc"], ids=["removed", "reordered", "replaced"])
def test_a_replay_goes_on_when_a_deploy_has_changed_its_calls(tmp_path, effects, handler, after):
    # With the same function as the step that it replaces, it would be held as a possible rename.
    work = dict.fromkeys("abc", effects.do) | {"d": lambda name: effects.do(name)}

    def deploy(names):
        def blocking(intent, _):
            results = [intent.step(name, work[name], name) for name in names]
            intent.receive("go on")
            return "".join(results)

        async def asynchronous(intent, _):
            results = [await intent.astep(name, work[name], name) for name in names]
            await intent.areceive("go on")
            return "".join(results)

        journal = Journal(tmp_path / "journal.db")
        return journal, journal.operation("job")(asynchronous if handler == "async" else blocking)

    journal, job = deploy("abc")
    with journal:
        job.submit(None, key="job")
        journal.recover()
    journal, job = deploy(after)
    with journal:
        journal.messages.send("go on", None)
        assert job.run(None, key="job", timeout=PATIENCE_S) == after
    assert effects == dict.fromkeys("abc" + after, 1)


def test_the_order_that_an_effect_depends_on_is_stored_before_it_starts(journal, database):
    child = journal.operation("child")(lambda intent, _: eventually(lambda: seen))
    seen = []

    def stored():
        own = f"SELECT id FROM journal_intents WHERE domain = '{database[1]}'"
        ordered = f"SELECT name FROM journal_steps WHERE ended > 0 AND intent_id IN ({own})"
        return [name for (name,) in sql(database[0], ordered)]

    @journal.operation("race")
    async def race(intent, _):
        slow = asyncio.create_task(child.arun(None))
        await intent.atransact("first", lambda connection: None)
        seen.append("first")
        await slow
        return await intent.astep("effect", stored)

    assert "first" in race.run(None)
