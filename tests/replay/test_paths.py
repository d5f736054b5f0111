"""Each durable call finds its own record: by its path, its position, or what it is."""

import asyncio
import contextvars
import functools
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from replay.tools import AT_ONCE, Flaky, rows

import journal as api
from journal import RetryPolicy


def test_each_sub_agent_has_its_own_step_of_one_name(journal, finish, effects):
    @journal.operation("agents", retry=AT_ONCE)
    def agents(intent, _):
        def agent(n):
            answer = intent.step("llm", effects.do, n)
            effects.do(f"tool {n}", fails=1)
            return answer

        return [intent.step(f"agent{n}", agent, n) for n in range(4)]

    record = finish(agents)
    assert record.result == [0, 1, 2, 3]
    assert [effects[n] for n in range(4)] == [1, 1, 1, 1]
    assert [step.name for step in journal.steps(record.id)][:2] == ["agent0", "agent0 > llm"]


def test_sub_agents_side_by_side_keep_their_steps_apart(journal, finish, effects):
    @journal.operation("agents", retry=AT_ONCE)
    async def agents(intent, _):
        async def agent(n):
            answer = await asyncio.to_thread(intent.step, "llm", effects.do, n)
            effects.do(f"tool {n}", fails=1)
            return answer

        return await asyncio.gather(*(intent.astep(f"agent{n}", agent, n) for n in range(3)))

    assert finish(agents).result == [0, 1, 2]
    assert [effects[n] for n in range(3)] == [1, 1, 1]


@pytest.mark.parametrize("lookalike", ["a > b", "a/b", "undo/b", "a > b#2", "receive m"])
def test_a_name_that_looks_like_a_path_gets_no_other_calls_result(journal, effects, lookalike):
    @journal.operation("tricky", retry=AT_ONCE)
    def tricky(intent, _):
        inner = intent.step("a", lambda: intent.step("b", effects.do, "inner"))
        seen = [inner, intent.receive("m"), intent.step(lookalike, effects.do, "outer")]
        effects.do("end", fails=1)
        return seen

    journal.messages.send("m", "letter")
    assert tricky.run(None) == ["inner", "letter", "outer"]
    assert effects == {"inner": 1, "outer": 1, "end": 2}


def test_steps_nested_so_deep_that_their_path_outgrows_a_name(journal, effects):
    @journal.operation("child")
    def child(intent, n):
        return effects.do(n)

    @journal.operation("deep", retry=AT_ONCE)
    def deep(intent, _):
        def descend(level):
            if level < 12:
                return intent.step(
                    uuid.uuid5(uuid.NAMESPACE_DNS, str(level)).hex * 15, descend, level + 1
                )
            found = [intent.step("x", effects.do, "x"), intent.step("y", effects.do, "y")]
            found += [child.run(1), child.run(2)]
            effects.do("end", fails=1)
            return found

        return descend(0)

    assert deep.run(None) == ["x", "y", 1, 2]
    assert effects == {"x": 1, "y": 1, 1: 1, 2: 1, "end": 2}


def test_a_thread_is_inside_the_step_that_gave_it_work(journal, effects):
    @journal.operation("threads")
    def threads(intent, _):
        def outer():
            with ThreadPoolExecutor() as pool:
                pool.submit(intent.step, "bare", effects.do, 1).result()
                inside = contextvars.copy_context().run
                pool.submit(inside, intent.step, "copied", effects.do, 2).result()

        intent.step("outer", outer)
        return intent.id

    names = [step.name for step in journal.steps(threads.run(None))]
    assert sorted(names) == ["outer", "outer > bare", "outer > copied"]


def test_a_renamed_step_is_found_under_the_name_that_it_was(journal, finish, effects):
    @journal.operation("renamed", retry=AT_ONCE)
    def renamed(intent, _):
        name = "old" if intent.attempt == 1 and not effects else api.Step("new", was="old")
        answer = intent.step(name, effects.do, "paid")
        effects.do("end", fails=1)
        return answer

    assert finish(renamed).result == "paid"
    assert effects["paid"] == 1


def test_keyless_calls_in_gather_may_start_in_another_order(journal, database, finish, effects):
    @journal.operation("child")
    async def child(intent, n):
        return effects.do(n) * 10

    @journal.operation("parent", retry=AT_ONCE)
    async def parent(intent, _):
        async def both(n):
            await journal.messages.asend("outbox", n)
            return [n, await child.arun(n)]

        order = [1, 2, 2, 3][:: -1 if effects["end"] else 1]
        results = await asyncio.gather(*map(both, order))
        effects.do("end", fails=1)
        return sorted(results)

    assert finish(parent).result == [[1, 10], [2, 20], [2, 20], [3, 30]]
    assert effects.without("end") == {1: 1, 2: 2, 3: 1}
    assert len(rows(database, "child")) == 4
    assert sorted(m.body for m in journal.messages.undelivered("outbox")) == [1, 2, 2, 3]


@pytest.mark.slow
def test_keyless_calls_in_threads_may_start_in_another_order(journal, finish, effects):
    @journal.operation("child")
    def child(intent, n):
        return effects.do(n) * 10

    @journal.operation("parent", retry=AT_ONCE)
    def parent(intent, _):
        order = [1, 2, 3][:: -1 if effects["end"] else 1]
        with ThreadPoolExecutor(1) as pool:
            calls = {n: pool.submit(contextvars.copy_context().run, child.run, n) for n in order}
        effects.do("end", fails=1)
        return [calls[n].result() for n in (1, 2, 3)] + [child.run(4)]

    assert finish(parent).result == [10, 20, 30, 40]
    assert effects.without("end") == {1: 1, 2: 1, 3: 1, 4: 1}


def test_a_replay_that_makes_another_call_fails_at_once_and_says_why(journal, finish, effects):
    @journal.operation("child")
    def child(intent, n):
        effects.do("child")

    @journal.operation("parent", retry=AT_ONCE)
    def parent(intent, _):
        effects.do("visit")
        child.run(effects["visit"])
        raise Flaky

    record = finish(parent)
    assert (record.state, effects) == ("failed", {"visit": 2, "child": 1})
    assert "child" in record.error
    assert "step" in record.error


@pytest.mark.parametrize("inside_a_step", [False, True])
def test_a_name_used_twice_fails_at_once_and_says_why(journal, finish, effects, inside_a_step):
    @journal.operation("twice", retry=AT_ONCE)
    def twice(intent, _):
        def loop():
            return [intent.step("fetch", effects.do, n) for n in range(2)]

        effects.do("visit")
        return intent.step("outer", loop) if inside_a_step else loop()

    record = finish(twice)
    assert (record.state, effects) == ("failed", {"visit": 1, 0: 1})
    assert "fetch" in record.error
    assert "twice" in record.error


def test_a_name_used_twice_at_once_runs_one_step(journal, finish, effects):
    @journal.operation("twice", retry=AT_ONCE)
    async def twice(intent, _):
        await asyncio.gather(*(intent.astep("fetch", effects.slowly, "fetch") for _ in range(2)))

    assert finish(twice).state == "failed"
    assert effects["fetch"] <= 1


def test_a_step_that_sends_other_tokens_on_its_retry_is_told_to_emit(journal, finish, effects):
    @journal.operation("chat", retry=AT_ONCE)
    def chat(intent, _):
        def reply():
            journal.messages.send("screen", f"token {effects['reply']}")
            effects.do("reply", fails=1)

        intent.step("reply", reply)

    record = finish(chat)
    assert record.state == "failed"
    assert "emit" in record.error


def test_a_step_with_a_random_name_does_not_undo_the_retry_bound(journal, finish, effects):
    @journal.operation("random", retry=RetryPolicy(attempts=3, delay=0))
    def random(intent, _):
        if effects["step"] < 50:
            function = functools.wraps(effects.do)(lambda: effects.do("step"))
            function.__qualname__ = name = uuid.uuid4().hex  # Or the row would be held.
            intent.step(name, function)
            raise Flaky

    assert finish(random).state == "failed"
    assert effects["step"] <= 4
