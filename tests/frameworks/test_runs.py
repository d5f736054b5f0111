"""Which run is which, with an agent that is no more than a run and one paid step."""

import asyncio
import contextvars
import dataclasses
import gc
import threading
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from journal import RetryPolicy, Unsettled
from journal.integrations.runs import Run

TENANT = contextvars.ContextVar("tenant")
AT_ONCE = RetryPolicy(delay=0)


class Plain:
    def __init__(self, who):
        self.who, self.lock = who, threading.Lock()


class Slotted:
    __slots__ = ("_who",)

    def __init__(self, who):
        self._who = who


@dataclasses.dataclass
class Fresh:
    who: object
    request: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)


TELLING_APART = [
    pytest.param(Plain, id="an attribute"),
    pytest.param(Slotted, id="a private slot"),
    pytest.param(lambda who: lambda: who, id="a closure"),
    pytest.param(lambda who: TENANT.set(who) and None, id="a context variable"),
    pytest.param(lambda who: {"rows": [*range(999), who]}, id="the end of a list"),
    pytest.param(Fresh, id="a name beside a fresh id", marks=pytest.mark.slow),
    pytest.param(
        lambda who: Fresh(uuid.uuid5(uuid.NAMESPACE_OID, who)),
        id="an id beside a fresh id",
        marks=pytest.mark.slow,
    ),
]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def ask(paid):
    async def ask(intent, who, deps, prompt="Summarise"):
        with intent.scope(await Run(intent, "clerk").abegin(prompt, deps=deps)):
            return await intent.astep("model", lambda: paid.append(who) or who)

    return ask


@pytest.mark.parametrize("deps_of", TELLING_APART)
@pytest.mark.parametrize("first", [["ann", "bob"], ["ann"]], ids=["both began", "one began"])
def test_look_alikes_that_come_in_another_order_get_their_own(local, ask, paid, deps_of, first):
    @local.operation("digest", retry=AT_ONCE)
    async def digest(intent, _: None) -> list[str]:
        async def one(who):
            return await ask(intent, who, deps_of(who))

        answers = await asyncio.gather(*map(one, first if intent.attempt == 1 else ["bob", "ann"]))
        if intent.attempt == 1:
            raise OSError
        return answers

    assert digest.run(None) == ["bob", "ann"]
    assert sorted(paid) == ["ann", "bob"]


def test_threads_get_their_own(local, paid):
    @local.operation("digest", retry=AT_ONCE)
    def digest(intent, _: None) -> list[str]:
        def one(who):
            with intent.scope(Run(intent, "clerk").begin("Summarise", deps=Plain(who))):
                return intent.step("model", lambda: paid.append(who) or who)

        with ThreadPoolExecutor(2) as pool:
            answers = list(pool.map(one, ["ann", "bob"] if intent.attempt == 1 else ["bob", "ann"]))
        if intent.attempt == 1:
            raise OSError
        return answers

    assert digest.run(None) == ["bob", "ann"]
    assert sorted(paid) == ["ann", "bob"]


def test_runs_in_the_handlers_own_task_are_the_same_whatever_changed(local, ask, paid):
    @local.operation("chat", retry=AT_ONCE)
    async def chat(intent, _: None) -> list[int]:
        answers = [await ask(intent, n, Fresh(f"token {intent.attempt}")) for n in range(3)]
        if intent.attempt == 1:
            raise OSError
        return answers

    assert chat.run(None) == paid == [0, 1, 2]


def test_a_loop_over_tenants_may_change_its_order(local, ask, paid):
    @local.operation("digest", retry=AT_ONCE)
    async def digest(intent, _: None) -> list[str]:
        tenants = ["ann", "bob", "cy"] if intent.attempt == 1 else ["cy", "ann", "bob"]
        answers = [await ask(intent, who, Fresh(who)) for who in tenants]
        if intent.attempt == 1:
            raise OSError
        return answers

    assert digest.run(None) == ["cy", "ann", "bob"]
    assert paid == ["ann", "bob", "cy"]


@pytest.mark.slow
def test_a_run_that_may_be_another_tenants_holds_the_row(local, ask, paid):
    tenants = ["ann", "bob", "ann"]

    @local.operation("digest", retry=AT_ONCE)
    async def digest(intent, _: None) -> str:
        who = tenants.pop(0)
        answer = await asyncio.create_task(ask(intent, who, Plain(who)))
        if len(tenants) == 2:
            raise OSError
        return answer

    with pytest.raises(Unsettled, match=r"'clerk#1' or a look-alike \(they differ in deps\.who\)"):
        digest.run(None, key="k")
    assert (local.get("digest", "k").state, paid) == ("pending", ["ann"])


def test_nothing_of_a_runs_prompt_or_deps_is_stored(local, ask):
    @local.operation("digest")
    async def digest(intent, _: None) -> str:
        return await ask(intent, "", {"secret key": Plain("secret name")}, "secret prompt")

    digest.run(None, key="k")
    assert "secret" not in repr(local.steps(local.get("digest", "k").id))


def test_in_a_scope_of_its_own_a_task_may_change_anything(local, ask, paid):
    @local.operation("digest", retry=AT_ONCE)
    async def digest(intent, _: None) -> list[str]:
        async def one(who):
            with intent.scope(who):
                return await ask(intent, who, Plain(intent.attempt))

        answers = await asyncio.gather(*map(one, ["ann", "bob"][:: 3 - 2 * intent.attempt]))
        if intent.attempt == 1:
            raise OSError
        return answers

    assert digest.run(None) == ["bob", "ann"]
    assert sorted(paid) == ["ann", "bob"]


@pytest.mark.slow
def test_many_look_alikes_with_fresh_ids_take_turns(local, ask, paid):
    @local.operation("digest", retry=AT_ONCE)
    async def digest(intent, _: None) -> list[int]:
        turns = asyncio.Semaphore(5)

        async def one(who):
            async with turns:
                return await ask(intent, who, Fresh(who))

        answers = await asyncio.gather(*map(one, range(100)))
        if intent.attempt == 1:
            raise OSError
        return answers

    assert digest.run(None) == sorted(paid) == list(range(100))


def test_deps_that_refer_to_their_intent_are_freed(local, ask):
    seen = []

    @local.operation("digest")
    async def digest(intent, _: None) -> str:
        seen.append(weakref.ref(deps := Plain(intent)))
        return await ask(intent, "", deps)

    for _ in range(3):
        digest.run(None)
    gc.collect()
    assert seen[0]() is None
