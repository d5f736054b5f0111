"""Pydantic AI agents inside operations, with the real framework and scripted models."""

import asyncio
import itertools
import json
import threading
import uuid
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from frameworks.combinations import Combinations
from frameworks.helpers import RESOLVED, kill_at_every_commit, pay, resolved_with, texts, twice
from pydantic_ai import (
    Agent,
    FunctionToolset,
    ModelAPIError,
    ModelHTTPError,
    ModelResponse,
    RunContext,
    TextPart,
    Tool,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, ModelFallback
from pydantic_ai.models.function import FunctionModel
from support import throw

from journal import Failed, InvalidInput, RetryPolicy, Uncertain
from journal.integrations.pydantic_ai import JournalDurability
from journal.testing import FakeClock

AT_ONCE = RetryPolicy(attempts=2, delay=0)


def scripted(*turns, bill=lambda turn: None):
    """Makes each turn's tool calls, then answers with the prompt and all that the tools said."""

    async def respond(messages, info):
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        parts = [part for message in messages for part in message.parts]
        prompt = parts[0].content
        mark = bill(f"model {prompt} {turn}")
        if turn < len(turns):
            calls = [
                ToolCallPart(*call, tool_call_id=f"c{turn}{n}")
                for n, call in enumerate(turns[turn])
            ]
            return ModelResponse(calls, provider_response_id=mark)
        said = [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]
        return ModelResponse([TextPart(" ".join([prompt, *said]))], provider_response_id=mark)

    return FunctionModel(respond)


def durable_agent(model, *tools, others=(), **options):
    capabilities = [*others, JournalDurability(**options)]
    return Agent(model, name="clerk", tools=tools, capabilities=capabilities)


def once(journal, agent, retry=AT_ONCE):
    @journal.operation("agent", retry=retry)
    async def operation(intent, prompt):
        return (await agent.run(prompt)).output

    return operation


def shop(directory, ask, durability):
    """Two tools beside a sub-agent that is called three times, then a refund to approve."""

    def bill(call):
        return pay(directory, call)

    def price(item: str) -> str:
        return bill(f"price {item}")

    async def consult(topic: str) -> str:
        return (await expert.run(topic)).output

    async def refund() -> str:
        return bill("refund")

    expert = Agent(scripted(bill=bill), name="expert", capabilities=durability())
    first = [("price", {"item": item}) for item in "ab"]
    first += [("consult", {"topic": topic}) for topic in "xy"]
    return Agent(
        scripted(first, [("consult", {"topic": "z"}), ("refund", {})], bill=bill),
        name="clerk",
        tools=[price, consult, Tool(refund, requires_approval=True)],
        capabilities=[HandleDeferredToolCalls(ask), *durability()],
    )


def test_an_agent_killed_at_every_commit_gives_its_answer_and_repeats_no_finished_call(tmp_path):
    def plain(directory):
        agent = shop(directory, lambda _, asked: asked.build_results(approve_all=True), list)
        return asyncio.run(agent.run("go")).output

    def build(journal, directory):
        async def ask(ctx, requests, token):
            (directory / "asked").write_text(token)

        return once(journal, shop(directory, ask, lambda: [JournalDurability()]), RetryPolicy())

    def approve(journal, token):
        journal.messages.send(token, {"approvals": {"c11": True}}, key=token)

    print(len(kill_at_every_commit(build, approve, plain, tmp_path)), "cuts")


def test_a_replay_calls_nothing_and_has_the_same_ids(journal):
    paid = []

    def look_up(city: str) -> dict:
        paid.append(city)
        return {"sky": "blue", "city": city}

    agent = durable_agent(scripted([("look_up", {"city": "Oslo"})], bill=paid.append), look_up)

    async def run(intent):
        result = await agent.run("go", deps=uuid.uuid4())
        return result.output, result.run_id, result.conversation_id, result.usage.requests

    first, replay = twice(journal, run)
    assert first == replay and first[0] == "go {'sky': 'blue', 'city': 'Oslo'}"
    assert len(paid) == 3
    assert [step.name for step in journal.steps(journal.get("twice", "it").id)] == [
        "clerk#1 > run",
        "clerk#1 > model 1#1",
        "clerk#1 > tool look_up 1 c00#1",
        "clerk#1 > model 2#1",
    ]


def test_outside_an_operation_the_agent_runs_as_usual():
    agent = durable_agent(scripted([("f", {})]), Tool(lambda: "ran", name="f"), stream=True)
    assert asyncio.run(agent.run("go")).output == "go ran"


@dataclass
class Customer:
    name: str
    notes: list = field(default_factory=list)
    lock: object = field(default_factory=threading.Lock)


@pytest.mark.parametrize("prompts", ["ab", "aa"])
def test_concurrent_runs_are_kept_apart_in_any_order(local, prompts):
    paid = []

    async def whoami(ctx: RunContext[Customer]) -> str:
        ctx.deps.notes.append("a replay does not add this")
        return ctx.deps.name

    agent = durable_agent(scripted([("whoami", {})], bill=paid.append), whoami)

    async def run(intent):
        jobs = list(zip(prompts, [Customer("ann"), Customer("bob")], strict=True))
        order = jobs * 2 if intent.attempt == 1 else jobs[::-1] * 2
        said = set()
        for prompt, customer in order:
            result = await asyncio.create_task(agent.run(prompt, deps=customer))
            said.add((customer.name, result.output))
        return said

    expected = {("ann", "a ann"), ("bob", f"{prompts[1]} bob")}
    assert twice(local, run) == [expected, expected]
    assert len(paid) == 8


def test_a_failing_tool_does_not_cut_its_sibling_short(local):
    paid, failed = Counter(), threading.Event()

    async def slow() -> str:
        paid["slow"] += 1
        await asyncio.to_thread(failed.wait, 30)
        await asyncio.sleep(0.1)
        return "slow"

    async def flaky() -> str:
        paid["flaky"] += 1
        if not failed.is_set():
            failed.set()
            raise ConnectionError("down")
        return "flaky"

    agent = durable_agent(scripted([("slow", {}), ("flaky", {})]), slow, flaky)
    assert once(local, agent).run("go") == "go slow flaky"
    assert paid == {"slow": 1, "flaky": 2}


def test_a_tool_marked_at_most_once_is_not_run_again_after_an_interruption(local):
    paid, started = [], asyncio.Event()

    async def wire() -> str:
        paid.append("wire")
        started.set()
        return await asyncio.Future()

    tool = Tool(wire, metadata={"journal": {"at_most_once": True}})
    operation = once(local, durable_agent(scripted([("wire", {})]), tool))

    async def interrupt():
        running = asyncio.create_task(operation.arun("go", key="k"))
        await started.wait()
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(interrupt())
    with pytest.raises(Uncertain, match="wire"):
        operation.run("go", key="k")
    assert paid == ["wire"]


@pytest.mark.parametrize("how", ["stream=True", "run_stream", "handler"])
def test_streamed_text_reaches_follow_once_and_a_broken_stream_is_reset(local, how):
    tries, handled, outputs = itertools.count(), [], []

    async def words(messages, info):
        yield "high "
        if not next(tries):
            raise ConnectionError("cut off")
        yield "tide"

    async def handler(ctx, events):
        handled.extend([event.event_kind async for event in events])

    options = {"stream=True": {"stream": True}, "handler": {"event_stream_handler": handler}}
    agent = durable_agent(FunctionModel(stream_function=words), **options.get(how, {}))

    @local.operation("talk", retry=RetryPolicy(delay=0))
    async def talk(intent, _):
        if how == "run_stream":
            async with agent.run_stream("go") as result:
                output = await result.get_output()
        else:
            output = (await agent.run("go")).output
        outputs.append(output)
        if len(outputs) == 1:
            raise ConnectionError("once more")
        return output

    assert talk.run(None, key="k") == "high tide"
    assert texts(local, local.get("talk", "k").id) == {"clerk#1 > model 1#1": "high tide"}
    assert next(tries) == 2 and ("part_delta" in handled) == (how == "handler")


def rate_limited(times, paid, **options):
    def respond(messages, info):
        paid.append("call")
        if len(paid) <= times:
            raise ModelHTTPError(429, "scripted", headers={"retry-after": "120"})
        return ModelResponse([TextPart("at last")])

    return durable_agent(FunctionModel(respond), **options)


def test_under_a_limit_a_retry_after_holds_back_every_run(local):
    paid = []
    with FakeClock() as clock:
        local.limit("llm", concurrency=5)
        agent = rate_limited(1, paid, model_step={"limit": "llm"})
        operation = once(local, agent, RetryPolicy(attempts=1))
        for key in "ab":
            operation.submit("go", key=key)
            local.recover()
        assert len(paid) == 1
        clock.advance(121)
        local.recover()
    assert [local.get("agent", key).result for key in "ab"] == ["at last"] * 2 and len(paid) == 3


def test_retry_after_parks_the_operation_and_spends_no_attempt(local):
    paid = []
    with FakeClock() as clock:
        once(local, rate_limited(2, paid), RetryPolicy(attempts=1)).submit("go", key="k")
        for seconds, calls in [(0, 1), (119, 1), (2, 2), (121, 3)]:
            assert local.get("agent", "k").state == "pending"
            clock.advance(seconds)
            local.recover()
            assert len(paid) == calls
    assert local.get("agent", "k").result == "at last"


def test_a_provider_that_always_says_retry_after_ends_in_its_error(local):
    paid = []
    with FakeClock(), pytest.raises(Failed, match="429"):
        once(local, rate_limited(99, paid)).run("go")
    assert len(paid) == 5 + AT_ONCE.attempts


def test_the_wait_for_a_providers_background_job_is_a_durable_sleep(local):
    polls = []

    class Background(FunctionModel):
        def continuation_delay(self, response):
            return 600

    def respond(messages, info):
        polls.append("poll")
        if len(polls) == 1:
            return ModelResponse([], state="suspended", provider_response_id="job")
        return ModelResponse([TextPart("ready")], provider_response_id="job")

    with FakeClock() as clock:
        once(local, durable_agent(Background(respond))).submit("go", key="k")
        local.recover()
        assert (local.get("agent", "k").state, len(polls)) == ("pending", 1)
        clock.advance(601)
        local.recover()
    assert (local.get("agent", "k").result, len(polls)) == ("ready", 2)


def test_a_fallback_once_taken_is_taken_again(local):
    paid = []

    def down_at_first(messages, info):
        paid.append("first")
        if len(paid) == 1:
            raise ModelAPIError("first", "down")
        return ModelResponse([TextPart("from the first")])

    spare = scripted(bill=paid.append)
    agent = durable_agent(
        FunctionModel(down_at_first), others=[ModelFallback(spare)], models={"spare": spare}
    )

    async def run(intent):
        return (await agent.run("go")).output

    assert twice(local, run) == ["go", "go"]
    assert paid == ["first", "model go 0"]


@pytest.mark.parametrize(
    ("answer", "said"), [(True, "refunded"), (False, "denied"), (None, "No answer arrived")]
)
def test_an_approval_parks_the_operation_until_its_answer_or_timeout(local, answer, said):
    tokens = []
    asking = HandleDeferredToolCalls(
        lambda ctx, requests, token: tokens.append(token), timeout=timedelta(days=1)
    )
    refund = Tool(lambda: "refunded", name="refund", requires_approval=True)
    with FakeClock() as clock:
        agent = durable_agent(scripted([("refund", {})]), refund, others=[asking])
        once(local, agent).submit("go", key="k")
        local.recover()
        assert local.get("agent", "k").state == "pending"
        if answer is None:
            clock.advance(86_401)
        else:
            local.messages.send(tokens[0], {"approvals": {"c00": answer}})
        local.recover()
    assert said in local.get("agent", "k").result and len(tokens) == 1


def test_any_call_id_that_a_model_makes_up_can_name_a_step(local):
    ids = ["a > b", "a _ b", "\0", "é" * 2000]

    def respond(messages, info):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("echo", {"n": n}, id) for n, id in enumerate(ids)])
        return ModelResponse([TextPart(json.dumps([part.content for part in messages[-1].parts]))])

    agent = durable_agent(FunctionModel(respond), Tool(lambda n: n, name="echo"))
    assert once(local, agent).run("go") == "[0, 1, 2, 3]"


class Socket:
    pass


def opens_a_socket() -> Socket:
    return Socket()


@pytest.mark.parametrize(
    ("tool", "options", "complaint"),
    [
        (opens_a_socket, {}, "result of tool 'opens_a_socket' cannot be stored"),
        (Tool(lambda: 1, name="f", metadata={"journal": {"once": True}}), {}, "tool 'f'.*once"),
        (Tool(lambda: 1, name="f", metadata={"journal": True}), {}, "must be a dict"),
        (Tool(lambda: 1, name="f"), {"model_step": {"timeout": -1}}, "model_step"),
    ],
)
def test_bad_input_is_refused_when_the_agent_is_built(tool, options, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        durable_agent(scripted(), tool, **options)


def test_a_result_that_turns_out_unstorable_is_not_paid_for_again(local):
    paid = []
    tool = Tool(lambda: paid.append("call") or Socket(), name="f")
    with pytest.raises(Uncertain, match="cannot be stored"):
        once(local, durable_agent(scripted([("f", {})]), tool)).run("go")
    assert paid == ["call"]


def test_tools_that_arrive_with_a_run_are_refused_before_any_call(local):
    paid = []
    agent = durable_agent(scripted(bill=paid.append))

    @local.operation("late", retry=AT_ONCE)
    async def late(intent, _):
        await agent.run("go", toolsets=[FunctionToolset([Tool(lambda: 1, name="f")], id="late")])

    with pytest.raises(Failed, match="FunctionToolset"):
        late.run(None)
    assert paid == []


class TestCombinations(Combinations):
    @pytest.fixture
    def build(self):
        def build(journal, tools, note):
            model = scripted([(each.__name__, {}) for each in tools], bill=note)
            agent = durable_agent(model, *tools)

            async def ask(prompt):
                return (await agent.run(prompt)).output

            return ask

        return build


@pytest.mark.parametrize("result", RESOLVED)
def test_an_operator_gives_what_a_tool_in_doubt_returned(local, result):
    def wire() -> str:
        raise TimeoutError

    tool = Tool(wire, metadata={"journal": {"at_most_once": True}})
    operation = once(local, durable_agent(scripted([("wire", {})]), tool))
    assert resolved_with(local, operation, result).result == f"go {result}"


@pytest.mark.parametrize("result", ["hello", None])
def test_text_given_for_a_request_in_doubt_holds_the_intent(local, result):
    paid = []
    model = scripted(bill=lambda turn: paid.append(turn) or throw(TimeoutError()))
    durability = JournalDurability(model_step={"at_most_once": True})
    operation = once(local, Agent(model, name="clerk", capabilities=[durability]))
    record = resolved_with(local, operation, result)
    assert (record.state, len(paid)) == ("pending", 1) and "does not fit" in record.error
