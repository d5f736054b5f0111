"""OpenAI Agents SDK agents inside operations, with the real SDK and scripted models."""

import asyncio
import functools
import itertools
import re
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import agents
import httpx2
import openai
import pytest
from agents import Agent, ModelSettings, RunContextWrapper, Runner, function_tool, handoff
from agents.sandbox import SandboxAgent
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from frameworks import old_desk
from frameworks.combinations import Combinations
from frameworks.helpers import RESOLVED, kill_at_every_commit, pay, resolved_with, texts, twice
from openai.types.responses import ResponseTextDeltaEvent
from pydantic import BaseModel
from support import throw

from journal import InvalidInput, Journal, JournalError, Rejected, RetryPolicy, Uncertain
from journal.integrations.openai_agents import (
    DurableSession,
    durable,
    tool_step,
    wait_for_approvals,
)
from journal.testing import FakeClock

agents.set_tracing_disabled(True)
AT_ONCE = RetryPolicy(attempts=2, delay=0)
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def scripted(*turns, bill=lambda turn: None, most_calls=20):
    """Makes each turn's tool calls, then answers with the prompt and all that the tools said."""

    def respond(call):
        prompt = call.input[0]["content"]
        said = [item for item in call.input if item.get("type") == "function_call_output"]
        turn = len({item["call_id"][:2] for item in said})
        mark = bill(f"model {prompt} {turn}")
        if turn < len(turns):
            output = [function_call(*c, call_id=f"c{turn}{n}") for n, c in enumerate(turns[turn])]
        else:
            said.sort(key=lambda item: item["call_id"])
            output = [assistant_message(" ".join([prompt, *(str(s["output"]) for s in said)]))]
        return ModelStep(output, agents.Usage(requests=1, total_tokens=7), response_id=mark)

    return ScriptedModel([ModelStep.respond(respond)] * most_calls)


async def run_agent(agent, input="go", streamed=False, **options):
    if not streamed:
        return await Runner.run(agent, input, **options)
    result = Runner.run_streamed(agent, input, **options)
    async for _ in result.stream_events():
        pass
    return result


def answers(journal, agent, streamed=False, **options):
    async def run(intent):
        return (await run_agent(agent, "go", streamed, **options)).final_output

    return twice(journal, run)


def once(journal, agent, ask=None, streamed=False, timeout=None, retry=AT_ONCE, **options):
    @journal.operation("agent", retry=retry)
    async def operation(intent, prompt):
        result = await run_agent(agent, prompt, streamed, **options)
        while result.interruptions:
            state = await wait_for_approvals(result, ask, timeout=timeout)
            result = await run_agent(agent, state, streamed)
        return result.final_output

    return operation


def shop(directory):
    """Two tools beside a sub-agent that is called three times, a refund to approve, a hand-off."""

    def bill(call):
        return pay(directory, call)

    @function_tool
    def price(item: str) -> str:
        return bill(f"price {item}")

    @function_tool(needs_approval=True)
    async def refund() -> str:
        return bill("refund")

    first = [("price", {"item": item}) for item in "ab"]
    first += [("consult", {"input": topic}) for topic in "xy"]
    turns = first, [("consult", {"input": "z"}), ("refund", {})], [("transfer_to_closer", {})]
    model = functools.partial(scripted, bill=bill, most_calls=4)  # Each is copied, in every fork.
    expert = Agent("expert", model=model())
    return Agent(
        "clerk",
        model=model(*turns),
        tools=[price, expert.as_tool("consult", "Ask."), refund],
        handoffs=[Agent("closer", model=model())],
    )


def test_an_agent_killed_at_every_commit_gives_its_answer_and_repeats_no_finished_call(tmp_path):
    async def without_the_journal(agent):
        result = await Runner.run(agent, "go")
        state = result.to_state()
        state.approve(*result.interruptions)
        return (await Runner.run(agent, state)).final_output

    def plain(directory):
        return asyncio.run(without_the_journal(shop(directory)))

    def build(journal, directory):
        async def ask(item, token):
            (directory / "asked").write_text(token)

        return once(journal, durable(shop(directory)), ask, retry=RetryPolicy())

    def approve(journal, token):
        journal.messages.send(token, True, key=token)

    print(len(kill_at_every_commit(build, approve, plain, tmp_path)), "cuts")


@both_ways
def test_a_replay_calls_nothing_in_any_agent_that_the_first_reaches(journal, streamed):
    paid = []

    @function_tool
    def look_up() -> dict:
        paid.append("look_up")
        return {"sky": "blue", "city": "Oslo"}

    expert = Agent("expert", model=scripted([("look_up", {})], bill=paid.append), tools=[look_up])
    closer = Agent("closer", model=scripted(bill=paid.append))
    turns = [("ask", {"input": "sky?"})], [("transfer_to_closer", {})]
    tools = [expert.as_tool("ask", "Ask.")]
    clerk = durable(Agent("clerk", model=scripted(*turns, bill=paid.append), tools=tools))
    clerk.handoffs.append(handoff(closer))
    closer.handoffs.append(clerk)

    async def run(intent):
        result = await run_agent(clerk, "go", streamed)
        assert result.last_agent is closer
        return result.final_output, result.context_wrapper.usage.requests, result.to_input_list()

    first, replay = twice(journal, run)
    assert first == replay and first[1] == 5 and len(paid) == 6
    assert first[0] == """go sky? {'sky': 'blue', 'city': 'Oslo'} {"assistant": "closer"}"""


def test_outside_an_operation_the_agent_and_its_clones_run_as_usual(local):
    paid = []
    model = scripted(bill=paid.append)
    agent = Agent("clerk", model=model)
    assert durable(agent) is agent and durable(agent).model is model
    assert asyncio.run(Runner.run(agent, "go")).final_output == "go"
    assert answers(local, agent.clone(name="twin")) == ["go", "go"] and len(paid) == 2


@dataclass
class Customer:
    name: str
    notes: list = field(default_factory=list)
    lock: object = field(default_factory=threading.Lock)
    request: object = field(default_factory=itertools.count().__next__, repr=False)


@both_ways
@pytest.mark.parametrize("prompts", ["ab", "aa"])
def test_concurrent_runs_are_kept_apart_in_any_order(local, prompts, streamed):
    paid = []

    @function_tool
    async def whoami(ctx: RunContextWrapper[Customer]) -> str:
        ctx.context.notes.append("a later run is still the same one")
        return ctx.context.name

    model = scripted([("whoami", {})], bill=paid.append)
    agent = durable(Agent("clerk", model=model, tools=[whoami]))

    async def run(intent):
        async def serve(prompt, customer):
            result = await run_agent(agent, prompt, streamed, context=customer)
            return customer.name, result.final_output

        jobs = list(zip(prompts, [Customer("ann"), Customer("bob")], strict=True))
        order = jobs if intent.attempt == 1 else jobs[::-1]
        said = await asyncio.gather(*itertools.starmap(serve, order))
        return set(said + await asyncio.gather(*itertools.starmap(serve, order)))

    expected = {("ann", "a ann"), ("bob", f"{prompts[1]} bob")}
    assert twice(local, run) == [expected, expected]
    assert len(paid) == 8


def test_a_failing_tool_does_not_cut_its_sibling_short(local):
    paid, failed = Counter(), threading.Event()

    @function_tool
    async def slow() -> str:
        paid["slow"] += 1
        await asyncio.to_thread(failed.wait, 30)
        await asyncio.sleep(0.1)
        return "slow"

    @function_tool(failure_error_function=None)
    async def flaky() -> str:
        paid["flaky"] += 1
        if not failed.is_set():
            failed.set()
            raise ConnectionError("down")
        return "flaky"

    agent = Agent("clerk", model=scripted([("slow", {}), ("flaky", {})]), tools=[slow, flaky])
    assert once(local, durable(agent)).run("go") == "go slow flaky"
    assert paid == {"slow": 1, "flaky": 2}


def behind_a_sub_agent(tool):
    expert = Agent("expert", model=scripted([(tool.name, {})]), tools=[tool])
    model = scripted([("ask", {"input": "sub"})])
    return durable(Agent("clerk", model=model, tools=[expert.as_tool("ask", "Ask.")]))


def test_a_tool_marked_at_most_once_is_not_run_again_after_an_interruption(local):
    paid, started = [], asyncio.Event()

    @tool_step(at_most_once=True)
    @function_tool
    async def wire() -> str:
        paid.append("wire")
        started.set()
        return await asyncio.Future()

    operation = once(local, behind_a_sub_agent(wire))

    async def interrupt():
        running = asyncio.create_task(operation.arun("go", key="k"))
        await started.wait()
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(interrupt())
    with pytest.raises(Uncertain, match="wire"):
        operation.run("go", key="k")
    assert paid == ["wire"]


@both_ways
def test_the_journals_errors_reach_the_journal_and_not_the_model(local, streamed):
    @function_tool
    def refuse() -> str:
        raise Rejected("no such account")

    with pytest.raises(Rejected, match="no such account"):
        once(local, behind_a_sub_agent(refuse), streamed=streamed).run("go")


class Forecast(BaseModel):
    sky: str


def typed() -> Forecast:
    return Forecast(sky="blue")


def broken() -> Forecast:
    raise ConnectionError("down")


async def hangs() -> str:
    return await asyncio.Future()


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (typed, {}),
        (typed, {"output_type": Forecast}),
        (broken, {}),
        (broken, {"output_type": Forecast}),
        (hangs, {"timeout": 0.01}),
        (lambda: Forecast(sky="blue"), {}),
        (lambda: {1: (2, float("inf")), 3: range(4)}, {}),
        (lambda: None, {}),
        (lambda: [agents.ToolOutputText(text="a"), agents.ToolOutputImage(file_id="b")], {}),
    ],
)
def test_the_model_gets_a_tools_output_as_it_does_without_the_journal(local, function, options):
    def build():
        tool = function_tool(function, name_override="f", **options)
        return Agent("clerk", model=scripted([("f", {})]), tools=[tool])

    plain = asyncio.run(Runner.run(build(), "go"))
    agent = durable(build())

    async def run(intent):
        return (await Runner.run(agent, "go")).to_input_list()

    assert twice(local, run) == [plain.to_input_list()] * 2
    assert len(local.steps(local.get("twice", "it").id)) == 4


def test_a_declared_result_keeps_its_type(local):
    agent = Agent("clerk", model=scripted([("typed", {})]), tools=[function_tool(typed)])
    agent.tool_use_behavior, agent.output_type = "stop_on_first_tool", Forecast
    assert answers(local, durable(agent)) == [Forecast(sky="blue")] * 2


def test_a_tool_made_by_hand_is_recorded(local):
    paid = []

    async def invoke(context: RunContextWrapper, arguments):
        paid.append(arguments)
        return "made"

    tool = agents.FunctionTool("f", "", {"type": "object", "properties": {}}, invoke)
    agent = durable(Agent("clerk", model=scripted([("f", {})]), tools=[tool]))
    assert answers(local, agent) == ["go made"] * 2 and paid == ["{}"]


def test_a_tool_that_was_disabled_after_the_model_chose_it_does_not_run(local):
    paid = []
    tool = function_tool(lambda: paid.append("ran"), name_override="f")
    tool.is_enabled = lambda context, agent: not paid
    agent = durable(Agent("clerk", model=scripted([("f", {})], bill=paid.append), tools=[tool]))
    with pytest.raises(JournalError, match="disabled"):
        once(local, agent, retry=RetryPolicy(attempts=1)).run("go")
    assert paid == ["model go 0"]


def test_streamed_text_reaches_follow_once_and_a_broken_stream_is_reset(local):
    words = [f"word{n} " for n in range(6000)]

    async def stream(call, fails=False):
        position = {"item_id": "m", "content_index": 0, "output_index": 0, "logprobs": []}
        for number, word in enumerate(words[:3] if fails else words):
            kind = "response.output_text.delta"
            yield ResponseTextDeltaEvent(type=kind, delta=word, sequence_number=number, **position)
        if not fails:
            whole = ScriptedModel([[assistant_message("".join(words))]])
            nothing = dict.fromkeys(["previous_response_id", "conversation_id", "prompt"])
            arguments = None, "", call.model_settings, [], None, [], call.tracing
            yield [event async for event in whole.stream_response(*arguments, **nothing)][-1]

    steps = [ModelStep.stream(lambda call: stream(call, True)), ModelStep.stream(stream)]
    agent, seen = durable(Agent("clerk", model=ScriptedModel(steps))), []

    @local.operation("talk", retry=RetryPolicy(delay=0))
    async def talk(intent, _):
        result = Runner.run_streamed(agent, "go")
        raw = [e.data async for e in result.stream_events() if e.type == "raw_response_event"]
        seen.append("".join(getattr(event, "delta", "") for event in raw))
        if len(seen) == 1:
            raise ConnectionError("once more")
        return result.final_output

    assert [talk.run(None, key="k")] * 2 == seen == ["".join(words)] * 2
    assert list(texts(local, local.get("talk", "k").id).values()) == seen[:1]


@both_ways
@pytest.mark.parametrize("trouble", ["error", "timeout"])
def test_a_replay_skips_the_tries_that_the_sdk_repeated(local, trouble, streamed):
    response = httpx2.Response(429, request=httpx2.Request("POST", "http://scripted.invalid"))
    first = {
        "error": openai.RateLimitError("slow down", response=response, body=None),
        "timeout": ModelStep.respond(lambda call: asyncio.Future()),
    }
    model = ScriptedModel([first[trouble], [assistant_message("second")], [assistant_message("x")]])

    def policy(context):
        return trouble == "timeout" or context.error.response.status_code == 429

    retry = agents.ModelRetrySettings(max_retries=1, backoff={"initial_delay": 0}, policy=policy)
    settings = ModelSettings(retry=retry, timeout=1 if trouble == "timeout" else None)
    agent = durable(Agent("clerk", model=model, model_settings=settings))
    assert answers(local, agent, streamed) == ["second"] * 2 and len(model.calls) == 2


def test_a_named_model_comes_from_the_provider_with_its_default_settings(local):
    model = scripted()

    class Provider(agents.ModelProvider):
        def get_model(self, name):
            assert name == "gpt-5"
            return model

    config = agents.RunConfig(model_provider=Provider())
    asyncio.run(Runner.run(Agent("clerk", model="gpt-5"), "go", run_config=config))
    agent = durable(Agent("clerk", model="gpt-5"), model_provider=Provider())
    assert answers(local, agent) == ["go"] * 2
    plain, recorded = model.calls
    assert recorded.model_settings == plain.model_settings != ModelSettings()


@both_ways
@pytest.mark.parametrize(
    ("answer", "said"), [(True, "refunded"), ("too much", "too much"), (None, "not approved")]
)
def test_a_sub_agents_approval_parks_the_operation(local, answer, said, streamed):
    asked = []
    refund = function_tool(lambda: "refunded", name_override="refund", needs_approval=True)
    with FakeClock() as clock:
        agent = behind_a_sub_agent(refund)
        once(local, agent, lambda *both: asked.append(both), streamed, 86_400).submit("go", key="k")
        local.recover()
        assert local.get("agent", "k").state == "pending"
        if answer is None:
            clock.advance(86_401)
        else:
            local.messages.send(asked[0][1], answer)
        local.recover()
    assert said in local.get("agent", "k").result
    assert [item.name for item, _ in asked] == ["refund"]


def test_approvals_are_asked_together_and_a_policy_still_sees_only_validated_arguments(local):
    tokens = {}

    async def is_large(context, arguments, call_id):
        return arguments["amount"] == 1000

    @function_tool(needs_approval=is_large)
    def refund(amount: int) -> int:
        return amount

    model = scripted([("refund", {"amount": amount}) for amount in (5, 1000, "1000")])
    agent = durable(Agent("clerk", model=model, tools=[refund]))
    once(local, agent, lambda item, token: tokens.update({item.call_id: token})).submit(
        "go", key="k"
    )
    local.recover()
    assert tokens.keys() == {"c01", "c02"}
    for call, answer in [("c02", "no"), ("c01", True)]:
        local.messages.send(tokens[call], answer)
        local.recover()
    assert local.get("agent", "k").result == "go 5 1000 no"


@both_ways
def test_a_durable_session_gets_each_message_once(local, streamed):
    paid, session = [], agents.SQLiteSession("chat")
    agent = durable(Agent("clerk", model=scripted(bill=paid.append)))

    async def run(intent):
        for prompt in "ab":
            await run_agent(agent, prompt, streamed, session=DurableSession(session))
        return [item["role"] for item in await session.get_items()]

    assert twice(local, run) == [["user", "assistant"] * 2] * 2 and len(paid) == 2
    session.close()


def with_a_shell():
    return Agent("expert", tools=[agents.LocalShellTool(lambda request: "")])


@pytest.mark.parametrize(
    ("attempt", "complaint"),
    [
        (lambda: durable("clerk"), "takes an agents.Agent"),
        (lambda: durable(Agent("a", handoffs=[with_a_shell()])), "'expert'.*LocalShellTool"),
        (lambda: durable(Agent("a", tools=[with_a_shell().as_tool("b", "")])), "LocalShellTool"),
        (lambda: durable(SandboxAgent("a")), "sandbox"),
        (lambda: durable(Agent("a"), model_step={"limits": "llm"}), "model_step.*limits"),
        (lambda: durable(Agent("a"), model_provider="openai"), "must be a ModelProvider"),
        (lambda: tool_step(at_most_once=True)(typed), "above @function_tool"),
        (lambda: tool_step(timeout=1)(Agent("a").as_tool("b", "")), "mark its tools"),
        (lambda: asyncio.run(wait_for_approvals(None, print)), "inside an operation"),
    ],
)
def test_bad_input_is_refused_before_any_call(attempt, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        attempt()


@pytest.mark.parametrize("replays", [1, 2])
def test_a_row_that_the_release_of_format_0009_left_open_pays_for_nothing_again(tmp_path, replays):
    script = Path(old_desk.__file__).with_suffix(".sql").read_text()
    with closing(sqlite3.connect(tmp_path / "j.db")) as connection:
        connection.executescript(script)
    paid, asked = [], []
    with Journal(tmp_path / "j.db") as journal, FakeClock() as clock:
        old_desk.register(journal, paid, asked, fails=replays - 1)
        journal.messages.send(re.search(r"answer-\w+", script)[0], True)
        for _ in range(replays):
            journal.recover()
            clock.advance(60)
        assert journal.get("desk", "k").result == "yes refunded"
    assert (paid, asked) == (["refund", "clerk 2"], [])


class TestCombinations(Combinations):
    @pytest.fixture(params=["whole", "streamed"])
    def build(self, request):
        def build(journal, tools, note):
            model = scripted([(each.__name__, {}) for each in tools], bill=note)
            agent = durable(Agent("clerk", model=model, tools=list(map(function_tool, tools))))

            async def ask(prompt):
                return (await run_agent(agent, prompt, request.param == "streamed")).final_output

            return ask

        return build


@pytest.mark.parametrize("result", RESOLVED)
def test_an_operator_gives_what_a_tool_in_doubt_returned(local, result):
    @tool_step(at_most_once=True)
    @function_tool
    def wire() -> str:
        raise TimeoutError

    agent = durable(Agent("clerk", model=scripted([("wire", {})]), tools=[wire]))
    assert resolved_with(local, once(local, agent), result).result == f"go {result}"


@pytest.mark.parametrize("result", ["hello", None])
def test_text_given_for_a_request_in_doubt_holds_the_intent(local, result):
    paid = []
    model = scripted(bill=lambda turn: paid.append(turn) or throw(TimeoutError()))
    agent = durable(Agent("clerk", model=model), model_step={"at_most_once": True})
    record = resolved_with(local, once(local, agent), result)
    assert (record.state, len(paid)) == ("pending", 1) and "does not fit" in record.error
