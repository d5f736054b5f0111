"""Each thing that the OpenAI Agents SDK calls, through the real client: recorded, and as usual."""

import asyncio
import itertools
import json
import time
import uuid
from collections import Counter
from dataclasses import dataclass, field

import agents
import httpx2
import mcp.types
import openai
import pytest
from agents import Agent, GuardrailFunctionOutput, RunConfig, RunContextWrapper, Runner
from agents import function_tool as tool
from agents.mcp import MCPServer
from frameworks.helpers import twice
from frameworks.test_openai_agents import run_agent
from providers.server import Call, Cut, Provider, Refusal
from pydantic import BaseModel

from journal import Failed, InvalidInput, Rejected, RetryPolicy, Uncertain
from journal.integrations.callbacks import replayed
from journal.integrations.openai_agents import (
    DurableSession,
    durable,
    tool_step,
    wait_for_approvals,
)
from journal.testing import FakeClock

agents.set_tracing_disabled(True)
QUICK = RetryPolicy(delay=0)
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def client_of(provider, max_retries=0):
    return openai.AsyncOpenAI(base_url=provider.openai_url, api_key="key", max_retries=max_retries)


@pytest.fixture
def model(provider):
    return agents.OpenAIResponsesModel("small", client_of(provider))


def calling(*rounds):
    """A script that makes each round's calls, and then answers with what the tools said."""
    return lambda asked: (
        rounds[asked.round] if asked.round < len(rounds) else " ".join(asked.results) or "nothing"
    )


def answer_twice(journal, agent, **options):
    async def run(intent):
        return (await run_agent(agent, **options)).final_output

    first, replayed = twice(journal, run)
    assert first == replayed
    return first


def asking(journal, agent, retry=QUICK, **options):
    @journal.operation("ask", retry=retry)
    async def ask(intent, prompt):
        return (await run_agent(agent, prompt, **options)).final_output

    return ask


@both_ways
@pytest.mark.parametrize("how", ["provider", "dict", "name", "model", "sub-agent"])
def test_a_prompt_goes_once_to_where_the_run_config_says(local, provider, how, streamed):
    expert = Agent("expert", model="small")
    agent = durable(Agent("clerk", model="small", tools=[expert.as_tool("ask", "Ask.")]))
    with Provider() as private:
        models = agents.OpenAIProvider(openai_client=client_of(private))
        config = {
            "dict": {"model_provider": models},
            "name": RunConfig(model="large", model_provider=models),
            "model": RunConfig(agents.OpenAIChatCompletionsModel("large", client_of(private))),
        }.get(how, RunConfig(model_provider=models))
        if how == "sub-agent":
            private.answer_next(Call("ask", input="secret"))
        assert answer_twice(local, agent, run_config=config, streamed=streamed) == "answer to go"
    name = "large" if how in ("name", "model") else "small"
    assert [asked.model for asked in private.requests] == [name] * (3 if how == "sub-agent" else 1)
    assert not provider.requests


@pytest.mark.parametrize("name", ["gpt-5", "openai/gpt-5", None])
@pytest.mark.parametrize("chosen", [None, "gpt-4.1"])
def test_the_request_is_the_one_that_the_sdk_would_send(local, provider, name, chosen):
    def config():
        models = agents.MultiProvider(openai_client=client_of(provider))
        return RunConfig(model=chosen, model_provider=models, group_id="chat")

    asyncio.run(Runner.run(Agent("clerk", model=name), "go", run_config=config()))
    answer_twice(local, durable(Agent("clerk", model=name)), run_config=config())
    plain, recorded = provider.requests
    assert recorded.body == plain.body


def test_look_alike_runs_keep_their_answers_though_their_model_counts_its_calls(local, provider):
    class Counting(agents.OpenAIResponsesModel):
        async def get_response(self, *args, **kwargs):
            self.calls = getattr(self, "calls", 0) + 1
            return await super().get_response(*args, **kwargs)

    base, names = durable(Agent("c", model=Counting("small", client_of(provider)))), ["ann", "bob"]
    provider.script = lambda asked: asked.system

    async def run(intent):
        names.reverse()
        runs = [Runner.run(base.clone(instructions=name), "go") for name in names]
        return dict(zip(names, [r.final_output for r in await asyncio.gather(*runs)], strict=True))

    assert twice(local, run) == [{"ann": "ann", "bob": "bob"}] * 2
    assert len(provider.requests) == 2


def test_plain_handlers_on_a_worker_share_a_client_and_pay_once(local, provider, model):
    agent = durable(Agent("clerk", model=model))
    ask = local.operation("ask")(lambda intent, text: Runner.run_sync(agent, text).final_output)
    records = [ask.submit(f"question {n}") for n in range(8)]
    local.work(concurrency=4, until_idle=True)
    answers = [local.result(record.id, timeout=0) for record in records]
    assert answers == [f"answer to question {n}" for n in range(8)] and len(provider.requests) == 8


@both_ways
@pytest.mark.parametrize("status", [400, 401])
def test_a_refused_request_is_not_sent_again(local, provider, model, status, streamed):
    provider.script = lambda asked: Refusal(status)
    with pytest.raises(Failed, match=str(status)):
        asking(local, durable(Agent("clerk", model=model)), streamed=streamed).run("go")
    assert len(provider.requests) == 1


@both_ways
def test_retry_after_is_a_wait_that_spends_no_attempt(local, provider, model, streamed):
    provider.answer_next(Refusal(429, retry_after=600))
    ask = asking(
        local, durable(Agent("c", model=model)), RetryPolicy(attempts=1), streamed=streamed
    )
    with FakeClock() as clock:
        record = ask.submit("go")
        for seconds, requests in (0, 1), (590, 1), (11, 2):
            clock.advance(seconds)
            local.recover()
            assert len(provider.requests) == requests
    assert local.result(record.id, timeout=0) == "answer to go"


@pytest.mark.parametrize("trouble", [Refusal(429), Refusal(500), Cut()], ids=["429", "500", "cut"])
@pytest.mark.parametrize("how", ["as_tool", "streaming", "function"])
def test_a_passing_error_of_a_sub_agent_is_not_its_answer(local, provider, model, how, trouble):
    expert = Agent("expert", model=model)

    @tool
    async def ask(input: str) -> str:
        return (await Runner.run(expert, input)).final_output

    on_stream = replayed(lambda event: None) if how == "streaming" else None
    tools = [ask if how == "function" else expert.as_tool("ask", "Ask.", on_stream=on_stream)]
    provider.script = lambda asked: asked.results[0] if asked.round else "blue"
    provider.answer_next(Call("ask", input="sky?"), trouble)
    assert asking(local, durable(Agent("clerk", model=model, tools=tools))).run("go") == "blue"
    assert len(provider.requests) == 4


def test_a_refusal_of_a_sub_agents_request_is_told_to_the_model_once(local, provider, model):
    tools = [Agent("expert", model=model).as_tool("ask", "Ask.")]
    provider.script = lambda asked: asked.results[0]
    provider.answer_next(Call("ask", input="sky?"), Refusal(400))
    said = answer_twice(local, durable(Agent("clerk", model=model, tools=tools)))
    assert said.startswith("An error occurred") and len(provider.requests) == 3


def test_a_model_call_marked_at_most_once_is_not_repeated_by_the_client(local, provider):
    provider.answer_next(Cut())
    model = agents.OpenAIResponsesModel("small", client_of(provider, max_retries=2))
    agent = durable(Agent("clerk", model=model), model_step={"at_most_once": True})
    with pytest.raises(Uncertain):
        asking(local, agent).run("go")
    assert len(provider.requests) == 1


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("trouble", ["error", "explained", "timeout", "step timeout", "cancelled"])
def test_a_tool_marked_at_most_once_that_fails_is_uncertain(
    local, provider, model, trouble, nested
):
    paid = []

    async def charge() -> str:
        paid.append(1)
        if "timeout" in trouble:
            await asyncio.Future()
        raise asyncio.CancelledError if trouble == "cancelled" else ConnectionError("reply lost")

    options = {
        "timeout": {"timeout": 0.01},
        "explained": {"failure_error_function": lambda *_: "!"},
    }
    mark = tool_step(at_most_once=True, timeout=0.01 if trouble == "step timeout" else None)
    agent = Agent("clerk", model=model, tools=[mark(tool(charge, **options.get(trouble, {})))])
    if nested:
        agent = Agent("boss", model=model, tools=[agent.as_tool("ask", "Ask.")])
    provider.script = lambda asked: (
        Call("ask", input="x") if "ask" in asked.tools else Call("charge")
    )
    with pytest.raises(Uncertain, match="charge"):
        asking(local, durable(agent)).run("go")
    assert paid == [1] and len(provider.requests) == 1 + nested


def test_the_model_may_correct_the_arguments_of_a_tool_marked_at_most_once(local, provider, model):
    @tool_step(at_most_once=True)
    @tool
    def charge(cents: int) -> str:
        return f"charged {cents}"

    provider.script = calling(Call("charge", cents="many"), Call("charge", cents=5))
    assert answer_twice(local, durable(Agent("c", model=model, tools=[charge]))).endswith("ged 5")


@pytest.mark.parametrize(("failures", "said"), [(2, "found"), (9, "down")])
def test_a_tools_retries_come_before_the_model_hears_of_an_error(
    local, provider, model, failures, said
):
    tries = itertools.count(1)

    @tool_step(retry=RetryPolicy(attempts=3, delay=0))
    @tool(failure_error_function=lambda context, error: str(error))
    def look() -> str:
        if next(tries) <= failures:
            raise ConnectionError("down")
        return "found"

    provider.script = calling(Call("look"))
    assert answer_twice(local, durable(Agent("c", model=model, tools=[look]))) == said
    assert next(tries) == 4


class Finding(BaseModel):
    reason: str


def guarded(where, model, checks, wiped):
    """An agent whose guardrail trips only the first time that it is asked."""

    def check(*arguments):
        checks.append(1)
        trips, finding = len(checks) == 1, Finding(reason="rude")
        if not where.startswith("tool"):
            return GuardrailFunctionOutput(finding, trips)
        verdict = agents.ToolGuardrailFunctionOutput
        return (verdict.raise_exception if trips else verdict.allow)(finding)

    wipe = tool(lambda: wiped.append(1), name_override="wipe")
    agent, config = Agent("clerk", model=model, tools=[wipe]), RunConfig()
    owner, name, guardrail = {
        "input": (agent, "input_guardrails", agents.InputGuardrail(check, run_in_parallel=False)),
        "parallel": (agent, "input_guardrails", agents.InputGuardrail(check)),
        "config": (config, "input_guardrails", agents.InputGuardrail(check, None, False)),
        "output": (agent, "output_guardrails", agents.OutputGuardrail(check)),
        "tool input": (wipe, "tool_input_guardrails", agents.ToolInputGuardrail(check)),
        "tool output": (wipe, "tool_output_guardrails", agents.ToolOutputGuardrail(check)),
    }[where]
    setattr(owner, name, [guardrail])
    return durable(agent), config


GUARDS = ["input", "parallel", "config", "output", "tool input", "tool output"]


@both_ways
@pytest.mark.parametrize("where", GUARDS)
def test_a_tripped_guardrail_rejects_the_operation(local, provider, model, where, streamed):
    checks, wiped = [], []
    agent, config = guarded(where, model, checks, wiped)
    provider.script = calling(Call("wipe"))
    with pytest.raises(Rejected, match="tripwire"):
        asking(local, agent, run_config=config, streamed=streamed).run("go", key="k")
    assert (checks, local.get("ask", "k").attempt) == ([1], 1)
    assert where == "parallel" or len(wiped) == where.endswith("output")


@pytest.mark.parametrize("where", GUARDS)
def test_a_caught_tripwire_trips_again_with_its_finding(local, provider, model, where):
    checks = []
    agent, config = guarded(where, model, checks, [])
    provider.script = calling(Call("wipe"))

    async def run(intent):
        with pytest.raises(agents.AgentsException) as caught:
            await Runner.run(agent, "go", run_config=config)
        return getattr(caught.value, "guardrail_result", caught.value).output.output_info

    assert twice(local, run) == [Finding(reason="rude")] * 2 and checks == [1]


def test_a_sub_agents_tripwire_is_told_to_the_model_as_usual(local, provider, model):
    expert, _ = guarded("input", model, [], [])
    provider.script = calling(Call("ask", input="x"))
    agent = durable(Agent("boss", model=model, tools=[expert.as_tool("ask", "Ask.")]))
    assert answer_twice(local, agent).startswith("An error occurred")


@dataclass
class Desk:
    notes: list = field(default_factory=list)
    request: uuid.UUID = field(default_factory=uuid.uuid4)


def test_a_replay_gets_the_first_answers_of_policies_and_handoffs(local, provider, model):
    asked, paid = Counter(), []

    def on_handoff(context):
        asked["handoff"] += 1
        context.context.notes.append("passed on")

    async def needs_approval(context, arguments, call_id):
        return bool(paid)

    @tool(is_enabled=lambda context, agent: not paid, needs_approval=needs_approval)
    def refund() -> str:
        paid.append(1)
        return "refunded"

    closer = Agent("closer", model=model)
    onward = agents.handoff(closer, on_handoff=on_handoff, is_enabled=lambda *_: not asked)
    agent = durable(Agent("clerk", model=model, tools=[refund], handoffs=[onward]))
    provider.script = calling(Call("refund"), Call("transfer_to_closer"))

    async def run(intent):
        result = await Runner.run(agent, "go", context=(desk := Desk()))
        return result.last_agent is closer, desk.notes

    assert twice(local, run) == [(True, ["passed on"])] * 2
    assert (paid, asked, len(provider.requests)) == ([1], {"handoff": 1}, 3)


def test_a_plain_agent_that_hands_off_to_a_durable_one_is_recorded_too(local, provider, model):
    agent = Agent("clerk", model=model, handoffs=[durable(Agent("closer", model=model))])
    provider.script = calling(Call("transfer_to_closer"))
    assert "closer" in answer_twice(local, agent) and len(provider.requests) == 2


def test_a_handoff_to_what_cannot_be_recorded_is_refused_before_any_call(local, provider, model):
    agent = durable(Agent("clerk", model=model))
    shell = Agent("shell", tools=[agents.LocalShellTool(lambda request: "")])
    agent.handoffs.append(agents.handoff(shell))
    with pytest.raises((InvalidInput, Failed), match="LocalShellTool"):
        asking(local, agent).run("go")
    assert not provider.requests


class Shop(MCPServer):
    """Offers `buy` until something has been bought."""

    name, lists, bought = "shop", 0, 0

    async def list_tools(self, run_context=None, agent=None):
        self.lists += 1
        return [] if self.bought else [mcp.types.Tool(name="buy", inputSchema={"type": "object"})]

    async def call_tool(self, tool_name, arguments, meta=None):
        self.bought += 1
        return mcp.types.CallToolResult(content=[mcp.types.TextContent(type="text", text="ok")])

    connect = cleanup = list_prompts = get_prompt = None


def test_a_replay_sees_the_tools_that_an_mcp_server_listed(local, provider, model):
    shop, provider.script = Shop(), calling(Call("buy"))
    assert answer_twice(local, durable(Agent("clerk", model=model, mcp_servers=[shop]))) == "ok"
    assert (shop.lists, shop.bought) == (2, 1)
    assert [asked.tools for asked in provider.requests] == [["buy"], []]


@both_ways
def test_what_a_tool_adds_to_the_context_and_usage_outlasts_a_wait(
    local, provider, model, streamed
):
    tokens, helper = [], Agent("helper", model=model)

    @tool
    async def note(context: RunContextWrapper[Desk], text: str) -> str:
        context.context.notes.append(Finding(reason=text))
        return (await Runner.run(helper, "help", context=context)).final_output

    @tool(needs_approval=True)
    def file(context: RunContextWrapper[Desk]) -> str:
        return "+".join(sorted(each.reason for each in context.context.notes))

    script = calling([Call("note", text="a"), Call("note", text="b")], Call("file"))
    provider.script = lambda asked: script(asked) if asked.tools else "helped"
    agent = durable(Agent("clerk", model=model, tools=[note, file]))

    @local.operation("desk")
    async def desk(intent, _):
        result = await run_agent(agent, "go", streamed, context=Desk())
        state = await wait_for_approvals(result, lambda item, token: tokens.append(token))
        result = await run_agent(agent, state, streamed)
        usage = result.context_wrapper.usage
        return [result.final_output, usage.total_tokens, len(usage.request_usage_entries)]

    record = desk.submit(None)
    with FakeClock():
        local.recover()
        local.messages.send(tokens.pop(), True)
        local.recover()
    assert local.result(record.id, timeout=0) == ["helped helped a+b", 550, 5]
    assert len(provider.requests) == 5


class ByTenant:
    session_id, session_settings = "support", None

    def __init__(self):
        self.stored = {"acme": [], "other": []}

    async def get_items(self, limit=None, *, wrapper=None):
        return list(self.stored[wrapper.context])

    async def add_items(self, items, *, wrapper=None):
        self.stored[wrapper.context] += items

    async def pop_item(self, *, wrapper=None):
        return self.stored[wrapper.context].pop()

    async def clear_session(self, *, wrapper=None):
        self.stored[wrapper.context].clear()


@both_ways
@pytest.mark.parametrize("wrap", [lambda session: session, DurableSession], ids=["bare", "wrapped"])
def test_a_session_gets_each_message_once_under_its_tenant(local, provider, model, wrap, streamed):
    agent, session = durable(Agent("clerk", model=model)), ByTenant()

    async def run(intent):
        for tenant in "acme", "other", "acme":
            await run_agent(agent, tenant, streamed, context=tenant, session=wrap(session))

    twice(local, run)
    assert [len(asked.turns) for asked in provider.requests] == [1, 1, 3]
    assert [len(items) for items in session.stored.values()] == [4, 2]


def test_a_sessions_own_limit_cuts_its_history_as_usual(local, provider, model):
    history = [
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "orphan"},
        {"role": "assistant", "content": "kept"},
    ]

    async def ask(agent):
        session = agents.SQLiteSession("chat", session_settings=agents.SessionSettings(limit=2))
        await session.add_items(history)
        await Runner.run(agent, "go", session=session)
        session.close()

    asyncio.run(ask(Agent("c", model=agents.OpenAIResponsesModel("small", client_of(provider)))))
    agent = durable(Agent("c", model=model))
    twice(local, lambda intent: ask(agent))
    plain, recorded = provider.requests
    assert recorded.turns == plain.turns


@pytest.fixture
def store():
    """A client for OpenAI's conversations and compaction, and what it has sent."""
    sent = []

    def answer(request):
        sent.append(f"{request.method} {request.url.path}")
        summary = {"type": "message", "role": "assistant", "content": "summary"}
        usage = {"input_tokens": 7, "output_tokens": 0, "total_tokens": 7}
        body = {"id": f"conv{len(sent)}", "data": [], "output": [summary], "usage": usage}
        return httpx2.Response(200, json=body | {"has_more": False, "created_at": time.time()})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    return openai.AsyncOpenAI(base_url="http://127.0.0.1", api_key="key", http_client=http), sent


@pytest.mark.parametrize("kind", ["conversation", "compaction"])
def test_the_sdks_sessions_go_on_after_a_replay_as_they_would_have(local, provider, store, kind):
    client, sent = store
    provider.script = calling(Call("look"))
    look = tool(lambda: "seen", name_override="look")

    async def chat(agent, kept, between):
        session = agents.OpenAIConversationsSession(openai_client=client)
        if kind == "compaction":
            session = agents.OpenAIResponsesCompactionSession(
                "chat", kept, client=client, should_trigger_compaction=lambda context: True
            )
        first = await Runner.run(agent, "one", session=session)
        between()
        second = await Runner.run(agent, "two", session=session)
        used = [result.context_wrapper.usage.total_tokens for result in (first, second)]
        writes = [each for each in sent if each.startswith("POST")]
        return [used, json.dumps(await kept.get_items()), writes, session.session_id]

    def build():
        model = agents.OpenAIResponsesModel("small", client_of(provider))
        return Agent("clerk", model=model, tools=[look]), agents.SQLiteSession("chat")

    agent, kept = build()
    plain = asyncio.run(chat(agent, kept, lambda: None))
    asked = [request.turns for request in provider.requests]
    assert len(sent) >= 2
    reads = len(sent) - len(plain[2])
    for each in sent, provider.requests:
        each.clear()
    kept.close()
    agent, kept = build()
    durable(agent)

    @local.operation("chat", retry=QUICK)
    async def operation(intent, _):
        return await chat(agent, kept, lambda: 1 / (intent.attempt - 1))

    assert operation.run(None) == plain
    appends = sum(each.endswith("/items") for each in plain[2])
    assert len(sent) - len(plain[2]) == reads + appends  # It looks once before each.
    assert [request.turns for request in provider.requests] == asked
    kept.close()
