"""Pydantic AI inside operations, through the real openai and anthropic clients."""

import asyncio
import dataclasses
import threading
from collections import Counter

import pytest
from frameworks.helpers import texts, twice
from providers.server import Call, Cut, Provider, Refusal
from pydantic import BaseModel
from pydantic_ai import (
    AbstractToolset,
    Agent,
    ModelHTTPError,
    ModelRetry,
    RunContext,
    TextOutput,
    Tool,
    ToolDefinition,
    ToolsetTool,
    UsageLimitExceeded,
    UsageLimits,
)
from pydantic_ai.capabilities import AbstractCapability, ModelFallback
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.exceptions import RunTimedOut
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.output import Choice, Choices
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_core import SchemaValidator, core_schema

from journal import Failed, Journal, RetryPolicy, Uncertain
from journal.integrations.pydantic_ai import JournalDurability, private
from journal.testing import FakeClock

AT_ONCE = RetryPolicy(delay=0)
ONCE = {"journal": {"at_most_once": True}}
every_api = pytest.mark.parametrize("api", [OpenAIChatModel, OpenAIResponsesModel, AnthropicModel])


def clerk(*tools, api=OpenAIChatModel, durability=None, others=(), name="clerk", **options):
    capabilities = [*others, JournalDurability(**durability or {})]
    model = api("m", settings={"max_retries": 0})
    return Agent(model, name=name, tools=tools, capabilities=capabilities, **options)


def asking(journal, agent, retry=AT_ONCE, **options):
    @journal.operation("ask", retry=retry)
    async def ask(intent, prompt):
        return (await agent.run(prompt, **options)).output

    return ask


def calling(*calls):
    return lambda asked: str(asked.results) if asked.round or not asked.tools else list(calls)


@every_api
@pytest.mark.parametrize("status", [400, 401])
def test_a_refused_request_is_not_sent_again(provider, local, api, status):
    provider.script = lambda asked: Refusal(status)
    with pytest.raises(Failed, match=str(status)):
        asking(local, clerk(api=api)).run("hi")
    assert len(provider.requests) == 1


def test_a_refusal_is_final_under_a_steps_own_policy_too(provider, local):
    provider.answer_next(Refusal(500), Refusal(401))
    with pytest.raises(Failed, match="401"):
        asking(local, clerk(durability={"model_step": {"retry": AT_ONCE}})).run("hi")
    assert len(provider.requests) == 2


def test_retry_if_may_have_a_refused_request_sent_again(provider, local):
    provider.answer_next(Refusal(401))
    ask = asking(local, clerk(), RetryPolicy(delay=0, retry_if=lambda error: True))
    assert ask.run("hi") == "answer to hi"


@pytest.mark.parametrize("status", [400, 429])
def test_a_caught_error_is_caught_again_on_a_replay(provider, local, status):
    provider.answer_next(Refusal(status))
    agent = clerk()

    async def run(intent):
        try:
            return (await agent.run("long")).output
        except ModelHTTPError as error:
            return (await agent.run(f"short after {error.status_code}")).output

    assert twice(local, run) == [f"answer to short after {status}"] * 2
    assert len(provider.requests) == 2


@every_api
def test_a_cut_stream_is_asked_for_again_and_followed_once(provider, local, api):
    provider.answer_next(Cut("one two three four five six seven eight nine ten eleven twelve"))
    ask = asking(local, clerk(api=api, durability={"stream": True}))
    assert ask.run("hi", key="k") == "answer to hi"
    assert texts(local, local.get("ask", "k").id) == {"clerk#1 > model 1#1": "answer to hi"}


@pytest.mark.parametrize("is_durable", [True, False])
def test_a_delegates_retry_after_is_waited_for_and_is_no_answer(provider, local, is_durable):
    expert = clerk(name="expert", api=AnthropicModel)
    expert = expert if is_durable else Agent(expert.model)

    async def consult() -> str:
        return (await expert.run("dig")).output

    provider.script = calling(Call("consult"))
    provider.answer_next(Call("consult"), Refusal(429, retry_after=120), "findings")
    with FakeClock() as clock:
        asking(local, clerk(consult), RetryPolicy(attempts=1)).submit("hi", key="k")
        for seconds, requests in [(0, 2), (119, 2), (2, 4)]:
            clock.advance(seconds)
            local.recover()
            assert len(provider.requests) == requests
    assert local.get("ask", "k").result == "['findings']"


@every_api
def test_a_request_that_may_be_sent_once_is_not_repeated_by_the_client(provider, local, api):
    provider.script = lambda asked: Cut()
    durability = JournalDurability(model_step={"at_most_once": True})
    agent = Agent(api("m"), name="clerk", capabilities=[ModelFallback(api("spare")), durability])
    with pytest.raises(Uncertain):
        asking(local, agent).run("hi")
    assert len(provider.requests) == 1


class Forgiving(AbstractCapability):
    async def on_tool_execute_error(self, ctx, **error):
        return "it failed, so try again"


@pytest.mark.parametrize("how", ["the tool's timeout", "a hook"])
def test_an_unknown_outcome_that_becomes_text_is_uncertain(provider, local, how):
    wired = []

    async def wire() -> str:
        wired.append(1)
        if how == "a hook":
            raise ConnectionError("no reply from the bank")
        return await asyncio.Future()

    provider.script = lambda asked: Call("wire") if asked.round < 2 else "done"
    agent = clerk(Tool(wire, timeout=0.05, metadata=ONCE), others=[Forgiving()])
    with pytest.raises(Uncertain, match="wire"):
        asking(local, agent).run("hi")
    assert (len(wired), len(provider.billed)) == (1, 1)


@pytest.mark.parametrize("how", ["run_sync", "run_stream_sync", "asyncio.run"])
def test_plain_handlers_on_a_worker_pay_once(provider, local, how):
    agent, together = clerk(), threading.Barrier(2)

    @local.operation("ask", retry=RetryPolicy(attempts=1))
    def ask(intent, prompt):
        together.wait(30)
        if how == "run_stream_sync":
            with agent.run_stream_sync(prompt) as result:
                return result.get_output()
        return (
            agent.run_sync(prompt) if how == "run_sync" else asyncio.run(agent.run(prompt))
        ).output

    records = [ask.submit(str(n)) for n in range(8)]
    local.work(concurrency=2, until_idle=True)
    answers = [local.result(each.id, timeout=0) for each in records]
    assert answers == [f"answer to {n}" for n in range(8)]
    assert len(provider.requests) == 8


def test_an_overriding_model_is_used_and_recorded(provider, local):
    agent, model = clerk(), TestModel(custom_output_text="first")

    async def run(intent):
        with agent.override(model=model):
            output = (await agent.run("hi")).output
        model.custom_output_text = "second"
        return output

    assert (twice(local, run), provider.requests) == (["first", "first"], [])


@pytest.mark.parametrize("by", ["instructions", "override", "agent", "model"])
def test_tenants_that_swap_positions_keep_their_answers_and_providers(provider, local, by):
    shared = clerk()
    provider.script = lambda asked: asked.system or "public"

    async def one(who):
        if by == "override":
            with shared.override(instructions=who):
                return (await shared.run("Summarise")).output
        if by == "agent":
            return (await clerk(instructions=who).run("Summarise")).output
        url = own.openai_url if who == "ann" else provider.openai_url
        given = who if by == "instructions" else OpenAIChatModel("m", provider=OpenAIProvider(url))
        return (await shared.run("Summarise", **{by: given})).output

    async def run(intent):
        order = ["ann", "bob"] if intent.attempt == 1 else ["bob", "ann"]
        return dict(zip(order, await asyncio.gather(*map(one, order)), strict=True))

    with Provider(lambda asked: "private") as own:
        first, replay = twice(local, run)
    expected = ["private", "public"] if by == "model" else ["ann", "bob"]
    assert first == replay == dict(zip(["ann", "bob"], expected, strict=True))
    assert len(provider.billed + own.billed) == 2


def test_a_run_that_a_deploy_adds_does_not_get_another_prompts_answer(provider, tmp_path):
    agent, answers = clerk(), {}
    for prompts in ["Draft"], ["Is it spam?", "Draft"]:
        with Journal(tmp_path / "j.db") as journal:

            @journal.operation("ticket")
            async def ticket(intent, _, prompts=prompts):
                for prompt in prompts:
                    answers[prompt] = (await agent.run(prompt)).output
                await intent.areceive("approval")

            ticket.submit(None, key="k")
            if len(prompts) == 2:
                journal.messages.send("approval", True)
            journal.recover()
    assert answers == {prompt: f"answer to {prompt}" for prompt in answers}
    assert Counter(asked.prompt for asked in provider.billed)["Draft"] == 1


def test_parallel_delegates_usage_and_changes_to_deps_are_restored(provider, local):
    @dataclasses.dataclass
    class Notes:
        topics: set

    expert = clerk(name="expert")

    async def consult(ctx: RunContext[Notes], topic: str) -> str:
        ctx.deps.topics.add(topic)
        return (await expert.run(topic, usage=ctx.usage)).output

    provider.script = calling(Call("consult", topic="a"), Call("consult", topic="b"))
    agent = clerk(consult)

    async def run(intent):
        usage = (await agent.run("hi", deps=(notes := Notes(set())))).usage
        return usage.requests, usage.tool_calls, usage.total_tokens, notes.topics

    assert twice(local, run) == [(4, 2, 440, {"a", "b"})] * 2


def test_a_usage_limit_stops_a_replay_where_it_stopped_the_run(provider, local):
    expert = clerk(name="expert")

    async def consult(ctx: RunContext) -> str:
        return (await expert.run("dig", usage=ctx.usage)).output

    provider.script = lambda asked: Call("consult") if asked.tools else "findings"
    with pytest.raises(Failed, match=UsageLimitExceeded.__name__):
        asking(local, clerk(consult), usage_limits=UsageLimits(total_tokens_limit=300)).run("hi")
    assert len(provider.billed) == 3


class Payments(AbstractToolset):
    id = None

    def __init__(self):
        self.name, self.calls = "refund", 0

    async def get_tools(self, ctx):
        definition = ToolDefinition(name=self.name, metadata=ONCE)
        anything = SchemaValidator(core_schema.any_schema())
        tool = ToolsetTool(
            toolset=self, tool_def=definition, max_retries=1, args_validator=anything
        )
        return {self.name: tool}

    async def call_tool(self, name, tool_args, ctx, tool):
        self.calls += 1
        if self.calls == 1:
            raise ModelRetry("say how much")
        return "refunded"


@pytest.mark.parametrize("arrives_with", ["the agent", "the run"])
def test_a_toolset_of_ones_own_is_recorded_with_its_list(provider, local, arrives_with):
    payments = Payments()
    provider.script = lambda asked: Call("refund") if asked.round < 2 else asked.results[-1]
    own, late = ([payments], None) if arrives_with == "the agent" else (None, [payments])
    agent = clerk(toolsets=own)

    async def run(intent):
        result = await agent.run("hi", toolsets=late)
        payments.name = "renamed"
        return result.output, [type(part) for each in result.all_messages() for part in each.parts]

    first, replay = twice(local, run)
    assert (first, first[0], payments.calls) == (replay, "refunded", 2)


class Receipt(BaseModel):
    number: int


@pytest.mark.parametrize("kind", ["tool", "text", "choice", "validator"])
def test_code_that_makes_an_output_runs_once(provider, local, kind):
    issued = []

    def issue() -> Receipt:
        issued.append(1)
        return Receipt(number=len(issued))

    def from_text(text: str) -> Receipt:
        if not issued:
            issue()
            raise ModelRetry("again")
        return issue()

    output_type = {
        "tool": issue,
        "text": TextOutput(from_text),
        "choice": Choices({"yes": Choice("Issue it", value=issue)}),
    }.get(kind, str)
    agent = clerk(output_type=output_type)
    if kind == "validator":
        agent.output_validator(from_text)
    arguments = {"response": "yes"} if kind == "choice" else {}
    provider.script = lambda asked: Call(asked.tools[0], **arguments) if asked.tools else "text"

    async def run(intent):
        return (await agent.run("hi")).output

    calls = 1 if kind in ("tool", "choice") else 2
    assert twice(local, run) == [Receipt(number=calls)] * 2
    assert len(issued) == len(provider.billed) == calls


def test_an_output_that_cannot_be_stored_is_refused_before_any_request(provider, local):
    def lock() -> Payments:
        return Payments()

    with pytest.raises(Failed, match="output function 'lock' cannot be stored"):
        asking(local, clerk(), output_type=lock).run("hi")
    assert provider.requests == []


def test_messages_hold_the_type_that_a_tool_returned(provider, local):
    def issue() -> Receipt:
        return Receipt(number=7)

    provider.script, agent = calling(Call("issue")), clerk(issue)

    async def run(intent):
        return (await agent.run("hi")).all_messages()[2].parts[0].content

    assert twice(local, run) == [Receipt(number=7)] * 2


def test_a_runs_timeout_counts_from_its_first_attempt(provider, local):
    provider.answer_next(Refusal(429, retry_after=120))
    with FakeClock(), pytest.raises(Failed, match=RunTimedOut.__name__):
        asking(local, clerk(), timeout=60).run("hi")
    assert len(provider.requests) == 1


def test_a_run_that_ended_in_time_does_not_time_out_on_a_replay(provider, local):
    agent = clerk()

    async def run(intent):
        output = (await agent.run("hi", timeout=60)).output
        await intent.asleep("overnight", 40_000)
        return output

    with FakeClock():
        assert twice(local, run) == ["answer to hi"] * 2


def test_the_private_names_that_the_adapter_uses_still_hold_what_it_reads():
    agent = clerk(instructions="brief", system_prompt="standing")
    agent.system_prompt(lambda: "dynamic")
    assert not private.has_output_validators(agent)
    agent.output_validator(lambda output: output)
    assert private.has_output_validators(agent)
    assert all(private.instructions_of(agent))
    assert private.has_actions(Choices({"yes": Choice("Do it", value=lambda: 1)}))
    assert {"_registered_models", "_find_model_id"} <= vars(BaseDurabilityCapability).keys()
