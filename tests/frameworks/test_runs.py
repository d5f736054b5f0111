"""Which run is which, with an agent that is no more than a run and one paid step."""

import asyncio
import contextvars
import dataclasses
import gc
import secrets
import threading
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from journal import RetryPolicy, Unsettled, admin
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
    pytest.param(lambda who: Plain({"who": who, "trace": uuid.uuid4().hex}), id="a fresh id"),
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
            with intent.scope(Run(intent, "clerk").begin("Summarise", deps=Fresh(who))):
                return intent.step("model", lambda: paid.append(who) or who)

        with ThreadPoolExecutor(2) as pool:
            answers = list(pool.map(one, ["ann", "bob"] if intent.attempt == 1 else ["bob", "ann"]))
        if intent.attempt == 1:
            raise OSError
        return answers

    assert digest.run(None) == ["bob", "ann"]
    assert sorted(paid) == ["ann", "bob"]


@dataclasses.dataclass
class Signed:
    token: str = dataclasses.field(compare=False)


CACHE = []
CHANGING = [
    pytest.param(lambda _: Plain(uuid.uuid4()), id="a fresh id"),
    pytest.param(lambda _: {"trace": [secrets.token_hex()]}, id="a fresh id in a list"),
    pytest.param(lambda _: Plain(datetime.now(UTC)), id="the time"),
    pytest.param(lambda attempt: Signed(f"token {attempt}"), id="what is not compared"),
    pytest.param(lambda _: CACHE.append(1) or Plain(CACHE), id="a cache"),
]


@pytest.mark.parametrize("deps_of", CHANGING)
def test_a_run_in_the_handlers_own_task_is_the_same_though_its_deps_change(
    local, ask, paid, deps_of
):
    @local.operation("chat", retry=AT_ONCE)
    async def chat(intent, _: None) -> list[int]:
        answers = [await ask(intent, n, deps_of(intent.attempt)) for n in range(3)]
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


IDS = {who: uuid.uuid4() for who in ("ann", "bob", "cy")}
ROWS = {who: [who] for who in IDS}
ONLY_IN = [
    pytest.param(Plain, id="a name"),
    pytest.param(lambda who: Plain(IDS[who]), id="an id"),
    pytest.param(lambda who: Fresh(IDS[who]), id="an id beside a fresh id"),
    pytest.param(lambda who: Fresh(None, IDS[who]), id="an id that could have been drawn"),
    pytest.param(lambda who: Plain(ROWS[who]), id="a list"),
    pytest.param(lambda who: {who: 1}, id="a key"),
    pytest.param(lambda who: Plain(ord(who[0]) / 2), id="a float"),
    pytest.param(Slotted, id="a private slot"),
]


@pytest.mark.parametrize("deps_of", ONLY_IN)
def test_a_look_alike_that_never_began_waits_for_the_one_that_did(local, ask, paid, deps_of):
    @local.operation("digest", retry=AT_ONCE)
    async def digest(intent, _: None) -> list[str]:
        others_came = asyncio.Event()

        async def one(who):
            if who == "ann" and intent.attempt > 1:
                await others_came.wait()
            others_came.set()
            return await ask(intent, who, deps_of(who))

        answers = await asyncio.gather(*map(one, ["ann"] if intent.attempt == 1 else IDS))
        if intent.attempt == 1:
            raise OSError
        return answers

    assert digest.run(None) == sorted(paid) == list(IDS)


@pytest.mark.slow
def test_a_look_alike_gets_nothing_however_late_the_recorded_run_is(local, ask, paid):
    @local.operation("digest", retry=AT_ONCE)
    async def digest(intent, _: None) -> str:
        who = "ann" if intent.attempt == 1 else "bob"
        answer = await asyncio.create_task(ask(intent, who, Fresh(IDS[who])))
        if intent.attempt == 1:
            raise OSError
        return answer

    with pytest.raises(Unsettled, match="look-alike"):
        digest.run(None)
    assert paid == ["ann"]


@pytest.mark.parametrize("deps_of", ONLY_IN)
@pytest.mark.parametrize(
    ("answer", "tenants", "expected"),
    [("new", ["cy", "ann"], ["ann", "cy"]), ("same", ["cy"], ["ann"])],
)
def test_a_tenant_that_a_deploy_adds_is_held_until_someone_says_who_it_is(
    local, ask, paid, deps_of, answer, tenants, expected
):
    @local.operation("digest", retry=AT_ONCE)
    async def digest(intent, _: None) -> list[str]:
        deployed = tenants if intent.fence > 1 else ["ann"]
        answers = [await ask(intent, who, deps_of(who)) for who in deployed]
        if intent.fence == 1:
            raise OSError
        return answers

    with pytest.raises(Unsettled, match="look-alike"):
        digest.run(None, key="k")
    assert paid == ["ann"]
    admin.match(local, local.get("digest", "k").id, answer, reason="checked")
    assert digest.run(None, key="k") == expected[::-1]
    assert paid == expected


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
