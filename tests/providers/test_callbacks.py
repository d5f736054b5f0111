"""Hooks, instructions, filters and sessions: each runs once, and a replay has what it did."""

import asyncio
import dataclasses
import itertools
import multiprocessing
import os
import signal
from collections import Counter

import agents
import openai
import pydantic_ai as ai
import pytest
from langchain_core.exceptions import OutputParserException
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from langgraph.types import RetryPolicy as NodeRetries
from providers.server import Call, Refusal
from pydantic import BaseModel
from pydantic_ai import capabilities
from pydantic_ai.models.openai import OpenAIChatModel

from journal import Failed, Journal, RetryPolicy
from journal.integrations import langgraph, openai_agents
from journal.integrations.callbacks import replayed
from journal.integrations.pydantic_ai import JournalDurability

agents.set_tracing_disabled(True)
THREAD = {"configurable": {"thread_id": "1"}}


def with_each_request_failing_once(provider, journal, script, run):
    """So each request is made by a replay, from what the callbacks before it have recorded."""
    answers = itertools.count()
    provider.script = lambda asked: script(asked) if next(answers) % 2 else Refusal(500)
    seen = []

    @journal.operation("talk", retry=RetryPolicy(attempts=20, delay=0))
    async def talk(intent, _):
        seen.append(await run())
        if len(seen) == 1:
            raise OSError("once more")

    talk.run(None)
    assert seen[0] == seen[1]
    return seen[0]


def pydantic_agent(ran, *durability):
    hooks, other = capabilities.Hooks(), OpenAIChatModel("other", settings={"max_retries": 0})

    def look_up(key: str) -> str:
        return f"found {key}"

    def unused() -> None: ...

    @hooks.on.before_model_request
    def choose(ctx, request):
        ran["choose"] += 1
        ctx.deps.append("chose")
        request.model = other
        return request

    @hooks.on.after_run
    async def sign(ctx, *, result):
        ran["sign"] += 1
        return dataclasses.replace(result, output=f"{result.output}, signed")

    class Redact(capabilities.AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            ran["redact"] += 1
            args["key"] = "***"
            return args

        async def on_model_request_error(self, ctx, *, request_context, error):
            raise error

    def summarise(messages):
        ran["summarise"] += 1
        first = ai.ModelRequest([ai.UserPromptPart(f"summary {ran['summarise']}")])
        return [first, *messages]

    async def hide(ctx, tool):
        ran["hide"] += 1

    def allow(ctx, tool):
        ran["allow"] += 1
        return True

    def instruct():
        ran["instruct"] += 1
        return f"instructions {ran['instruct']}"

    agent = ai.Agent(
        OpenAIChatModel("m"),
        name="clerk",
        instructions=instruct,
        tools=[ai.Tool(unused, prepare=hide)],
        toolsets=[ai.FunctionToolset([look_up], id="own").filtered(allow)],
        capabilities=[hooks, Redact(), capabilities.ProcessHistory(summarise), *durability],
    )

    async def run():
        return (await agent.run("go", deps=(notes := []))).output, notes

    return run


def openai_agent(ran, durable=lambda agent: agent, streamed=False):
    models = agents.OpenAIProvider(openai_client=openai.AsyncOpenAI(max_retries=0))

    class Count(agents.RunHooks):
        tools = 0

        async def on_llm_start(self, context, agent, system_prompt, input_items):
            ran["llm"] += 1
            context.context.append(agent.name)

        async def on_tool_end(self, context, agent, tool, result):
            self.tools += 1

        async def on_handoff(self, context, from_agent, to_agent):
            ran["handoff"] += 1

    class Own(agents.AgentHooks):
        async def on_end(self, context, agent, output):
            ran["end"] += 1

    def instruct(context, agent):
        ran["instruct"] += 1
        return f"instructions {ran['instruct']}"

    def trim(data):
        ran["trim"] += 1
        data.model_data.instructions += f", trimmed {ran['trim']}"
        return data.model_data

    def forget(data):
        ran["forget"] += 1
        return data.clone(input_history="over to you", pre_handoff_items=(), new_items=())

    async def extract(result):
        ran["extract"] += 1
        return f"extracted {ran['extract']}"

    async def route(context, arguments):
        ran["route"] += 1
        return last

    last = agents.Agent("last", model="m", instructions=instruct, hooks=Own())
    expert = agents.Agent("expert", model="m", instructions="expert")
    schema = {"type": "object", "properties": {}}
    by_hand = agents.Handoff("onward", "Go on.", schema, route, "last", input_filter=forget)
    tools = [expert.as_tool("look_up", "Ask.", custom_output_extractor=extract)]
    agent = durable(agents.Agent("clerk", instructions=instruct, model="m", tools=tools))
    agent.handoffs = [by_hand]
    config = agents.RunConfig(model_provider=models, call_model_input_filter=trim)

    async def run():
        options = {"context": (notes := []), "hooks": (hooks := Count()), "run_config": config}
        if streamed:
            result = agents.Runner.run_streamed(agent, "go", **options)
            async for _ in result.stream_events():
                pass
        else:
            result = await agents.Runner.run(agent, "go", **options)
        return result.final_output, notes, hooks.tools

    return run


def script(asked):
    if "onward" in asked.tools:
        return Call("onward") if asked.round else Call("look_up", input="it")
    return Call("look_up", key="it") if asked.tools and not asked.round else str(asked.results)


@pytest.mark.parametrize(
    ("build", "durable"),
    [
        (pydantic_agent, [JournalDurability()]),
        (openai_agent, [openai_agents.durable]),
        (openai_agent, [openai_agents.durable, True]),
    ],
    ids=["pydantic-ai", "openai", "openai streamed"],
)
def test_each_callback_runs_as_often_as_with_no_journal(provider, local, build, durable):
    provider.script, bare, ran = script, Counter(), Counter()
    expected = asyncio.run(build(bare)())
    requests, provider.billed = [each.gist for each in provider.billed], []
    answer = with_each_request_failing_once(provider, local, script, build(ran, *durable))
    assert (answer, ran) == (expected, bare)
    assert [each.gist for each in provider.billed] == requests
    assert len(bare) >= 6


def test_a_hook_that_cannot_be_recorded_is_refused_until_it_is_marked(provider, local):
    hooks = capabilities.Hooks()

    @hooks.on.model_request
    async def timed(ctx, *, request_context, handler):
        return await handler(request_context)

    def watch(event): ...

    one = ai.Agent(OpenAIChatModel("m"), name="clerk", capabilities=[hooks, JournalDurability()])
    tool = agents.Agent("expert").as_tool("ask", "Ask.", on_stream=watch)
    other = openai_agents.durable(agents.Agent("desk", model="m", tools=[tool]))

    @local.operation("talk")
    async def talk(intent, name: str) -> str:
        if name == "timed":
            return (await one.run("hi")).output
        return (await agents.Runner.run(other, "hi")).final_output

    for billed, function in enumerate([timed, watch]):
        with pytest.raises(Failed, match=f"{function.__name__} cannot be recorded"):
            talk.run(function.__name__)
        assert len(provider.billed) == billed
        replayed(function)
        assert talk.run(function.__name__) == "answer to hi"


@pytest.mark.parametrize("is_written", [False, True], ids=["before a write", "after a write"])
@pytest.mark.parametrize("write", [1, 2])
def test_a_kill_neither_repeats_nor_loses_a_sessions_write(provider, tmp_path, write, is_written):
    def talk(kill_at):
        writes = itertools.count(1)

        class Dying(agents.SQLiteSession):
            async def add_items(self, items):
                dies = next(writes) == kill_at
                if is_written or not dies:
                    await super().add_items(items)
                if dies:
                    os.kill(os.getpid(), signal.SIGKILL)

        agent = openai_agents.durable(agents.Agent("desk", model="m"))
        with Journal(tmp_path / "j.db") as journal:

            @journal.operation("talk")
            async def talk(intent, _) -> list[str]:
                session = Dying("ann", tmp_path / "chat.db")
                await agents.Runner.run(agent, "yes", session=session)
                return [item["role"] for item in await session.get_items()]

            return talk.run(None, key="it")

    earlier = agents.SQLiteSession("ann", tmp_path / "chat.db")
    asyncio.run(earlier.add_items([{"content": "yes", "role": "user"}]))
    earlier.close()
    child = multiprocessing.get_context("fork").Process(target=talk, args=(write,))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert talk(None) == ["user", "user", "assistant"]
    assert len(provider.billed) == 1


class Verdict(BaseModel):
    is_fine: bool


def graph_of(journal, node, has_saver=True, **options):
    builder = StateGraph(MessagesState).add_node("ask", node, **options).add_edge(START, "ask")
    return langgraph.durable(
        builder.compile(langgraph.JournalSaver(journal) if has_saver else None)
    )


@pytest.mark.parametrize("is_async", [False, True])
def test_a_node_that_is_interrupted_asks_no_model_again(provider, local, is_async):
    model = ChatOpenAI(model="m", max_retries=0, stream_usage=True)
    judge = model.with_structured_output(Verdict)
    provider.script = lambda asked: '{"is_fine": true}' if asked.prompt == "c" else "one two"

    def plain(state):
        said = [model.invoke("a").text, *(each.text for each in model.stream("b"))]
        return {"messages": f"{said} {judge.invoke('c')!r} {interrupt('?')}"}

    async def awaited(state):
        said = [(await model.ainvoke("a")).text, *[each.text async for each in model.astream("b")]]
        return {"messages": f"{said} {await judge.ainvoke('c')!r} {interrupt('?')}"}

    graph = graph_of(local, awaited if is_async else plain)
    for input in {"messages": []}, Command(resume="ok"):
        output = (
            asyncio.run(graph.ainvoke(input, THREAD)) if is_async else graph.invoke(input, THREAD)
        )
    assert "'one two', '', 'one ', 'two'" in output["messages"][-1].text
    assert output["messages"][-1].text.endswith("Verdict(is_fine=True) ok")
    assert [each.prompt for each in provider.billed] == ["a", "b", "c"]


@pytest.mark.parametrize("has_saver", [True, False])
def test_a_nodes_retry_keeps_its_answers_unless_it_rejected_one(provider, local, has_saver):
    model = ChatOpenAI(model="m", max_retries=0)
    provider.answer_next("bad", "good", Refusal(500), "second")

    def ask(state):
        if (first := model.invoke("a").text) == "bad":
            raise OutputParserException("try again")
        return {"messages": f"{first} {model.invoke('b').text}"}

    policy = NodeRetries(initial_interval=0, jitter=False, retry_on=Exception)
    graph = graph_of(local, ask, has_saver, retry_policy=policy)

    @local.operation("talk", retry=RetryPolicy(attempts=1))
    def talk(intent, _) -> str:
        return str(graph.invoke({"messages": []}, THREAD)["messages"][-1].text)

    assert talk.run(None, key="k") == "good second"
    assert local.usage(local.get("talk", "k").id)["tokens"] == 110 * len(provider.billed) == 330
