"""Graphs whose models are `langchain-openai`'s and `langchain-anthropic`'s."""

import asyncio
import operator
from typing import Annotated, Any

import anthropic
import openai
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeError
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.runtime import Runtime
from langgraph.types import Command, RetryPolicy, Send, interrupt
from providers import differential
from providers.server import Call, Cut, Refusal

import journal as library
from journal import Failed, current_intent
from journal.integrations.langgraph import JournalSaver, durable
from journal.testing import FakeClock

THREAD = {"configurable": {"thread_id": "1"}}
AT_ONCE = library.RetryPolicy(attempts=3, delay=0)
APIS = ("chat", "responses", "messages")
with_and_without = pytest.mark.parametrize("has_saver", [True, False])


def model_of(api, **options):
    if api == "messages":
        return ChatAnthropic(model="m", max_tokens=100, max_retries=0, **options)
    return ChatOpenAI(
        model="m", max_retries=0, use_responses_api=api == "responses", stream_usage=True, **options
    )


class State(MessagesState):
    notes: Annotated[list, operator.add]


def build(scene, journal):
    """An agent with parallel tools and nodes, a sub-agent, a subgraph and approvals."""
    choose = scene.random.choice
    api, is_streaming, is_blocking = choose(APIS), choose([True, False]), choose([True, False])
    has_saver, uses_sends, is_nested = (choose([True, False]) for _ in range(3))
    wrap = durable if journal else lambda graph: graph

    @tool
    def look_up(key: str, runtime: ToolRuntime[Any]) -> str:
        """Look up."""
        return scene.use(runtime.context["tenant"], key)

    @tool
    def refund(key: str, runtime: ToolRuntime[Any]) -> str:
        """Refund, if a person agrees."""
        if has_saver:
            is_approved = interrupt(key)
        elif intent := current_intent():
            token = f"{runtime.context['tenant']} {key}"
            intent.step("ask", scene.ask, token, scene.approves(key))
            is_approved = intent.receive(token)
        else:
            is_approved = scene.approves(key)
        return scene.use(runtime.context["tenant"], key) if is_approved else "not approved"

    @tool
    def consult(key: str) -> str:
        """Ask the sub-agent."""
        return helper.invoke({"messages": [("user", key)]})["messages"][-1].text

    def agent(tools):
        model = model_of(api, streaming=is_streaming).bind_tools(tools)

        def prompt(state, runtime):
            return [SystemMessage(runtime.context["tenant"]), *state["messages"]]

        def ask(state, runtime: Runtime[Any]):
            return {"messages": [model.invoke(prompt(state, runtime))]}

        async def aask(state, runtime: Runtime[Any]):
            return {"messages": [await model.ainvoke(prompt(state, runtime))]}

        def route(state):
            calls = state["messages"][-1].tool_calls
            return [Send("tools", [call]) for call in calls] if uses_sends else calls and "tools"

        builder = StateGraph(MessagesState).add_node("tools", ToolNode(tools))
        builder.add_node("model", ask if is_blocking or tools == [look_up] else aask)
        builder.add_edge(START, "model").add_edge("tools", "model")
        return builder.add_conditional_edges("model", lambda state: route(state) or END)

    def audit(state, runtime: Runtime[Any]):
        prompt = state["messages"][-1].text
        return {"notes": [scene.use(runtime.context["tenant"], f"{prompt} audit/0/0")]}

    helper, builder = wrap(agent([look_up]).compile()), agent([look_up, refund, consult])
    if is_nested:
        builder = StateGraph(State).add_node("agent", builder.compile()).add_node(audit)
        builder.add_edge(START, "agent").add_edge(START, "audit")
    saver = (JournalSaver(journal) if journal else InMemorySaver()) if has_saver else None
    graph = wrap(builder.compile(saver))

    async def call(input, tenant):
        config, context = {"configurable": {"thread_id": tenant}}, {"tenant": tenant}
        if is_blocking:
            return await asyncio.to_thread(graph.invoke, input, config, context=context)
        return await graph.ainvoke(input, config if has_saver else None, context=context)

    async def approval(tenant, key):
        if (intent := current_intent()) is None:
            return scene.approves(key)
        await intent.astep(f"ask {tenant} {key}", scene.ask, f"{tenant} {key}", scene.approves(key))
        return await intent.areceive(f"{tenant} {key}")

    async def talk(tenant, prompt):
        output = await call({"messages": [("user", prompt)]}, tenant)
        while questions := output.get("__interrupt__"):
            first = min(questions, key=lambda each: each.value)
            answer = Command(resume={first.id: await approval(tenant, first.value)})
            output = await call(answer, tenant)
        said = output["messages"]
        usage = sum(e.usage_metadata["total_tokens"] for e in said if isinstance(e, AIMessage))
        return [[str(each.text) for each in said], output.get("notes"), usage]

    return talk


@differential.every_seed
def test_a_generated_agent_does_the_same_with_the_journal(provider, tmp_path, seed):
    differential.check(provider, tmp_path, seed, build)


def asking(journal, api, has_saver, *, is_async=False, **options):
    """An operation whose graph pays for something in a step, and then asks a model."""
    model, paid = model_of(api, streaming=True), []

    def ask(state):
        current_intent().step("pay", paid.append, 1)
        return {"messages": [model.invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(ask, **options).add_edge(START, "ask")
    graph = durable(builder.compile(JournalSaver(journal) if has_saver else None))

    def plain(intent, prompt: str) -> str:
        return str(graph.invoke({"messages": prompt}, THREAD)["messages"][-1].text)

    async def awaited(intent, prompt: str) -> str:
        return str((await graph.ainvoke({"messages": prompt}, THREAD))["messages"][-1].text)

    return journal.operation("ask", retry=AT_ONCE)(awaited if is_async else plain), paid


@with_and_without
@pytest.mark.parametrize(("api", "status"), [("chat", 400), ("messages", 401)])
def test_a_refused_request_is_not_sent_again(provider, local, has_saver, api, status):
    provider.script = lambda _: Refusal(status)
    policy = RetryPolicy(initial_interval=0, jitter=False)
    ask, _ = asking(local, api, has_saver, is_async=status == 400, retry_policy=policy)
    with pytest.raises(Failed, match=str(status)):
        ask.run("hi")
    assert len(provider.requests) == 1


@with_and_without
def test_an_error_handler_gets_the_clients_own_error(provider, local, has_saver):
    def apologise(state, error: NodeError):
        is_clients = isinstance(error.error, openai.BadRequestError | anthropic.BadRequestError)
        return {"messages": [("ai", f"sorry: {is_clients}")]}

    provider.answer_next(Refusal(400))
    assert asking(local, "chat", has_saver, error_handler=apologise)[0].run("hi") == "sorry: True"


@with_and_without
@pytest.mark.parametrize("api", ["responses", "messages"])
def test_retry_after_parks_the_operation_for_that_long(provider, local, has_saver, api):
    provider.answer_next(*[Refusal(429, retry_after=30)] * 4)
    ask, paid = asking(local, api, has_saver, is_async=api == "messages")
    with FakeClock() as clock:
        record = ask.submit("hi")
        for requests in range(1, 6):
            for seconds in 28, 3:
                local.recover()
                assert len(provider.requests) == requests
                clock.advance(seconds)
    assert (local.result(record.id, timeout=0), paid) == ("answer to hi", [1])


@with_and_without
def test_a_provider_that_always_says_later_is_given_up_on(provider, local, has_saver):
    provider.script = lambda _: Refusal(429, retry_after=0)
    with pytest.raises(Failed, match="429"):
        asking(local, "chat", has_saver)[0].run("hi")
    assert len(provider.requests) == 5 + AT_ONCE.attempts


@with_and_without
@pytest.mark.parametrize("api", APIS)
def test_followers_end_with_the_answer_after_a_cut_stream(provider, local, has_saver, api):
    provider.answer_next(Cut("one two three four five six seven eight"))
    assert asking(local, api, has_saver)[0].run("hi", key="1") == "answer to hi"
    by_step = {}
    for event in local.follow(local.get("ask", "1").id):
        by_step[event.step] = "" if event.reset else by_step.get(event.step, "") + event.value
    assert "".join(by_step.values()) == "answer to hi"


@pytest.mark.parametrize("api", APIS)
def test_a_models_reply_is_the_same_on_a_replay(provider, local, api):
    provider.answer_next(["let me see", Call("add", a=1)])
    model, seen = model_of(api), []
    builder = StateGraph(MessagesState).add_edge(START, "ask")
    builder.add_node("ask", lambda state: {"messages": [model.invoke(state["messages"])]})

    @local.operation("ask", retry=AT_ONCE)
    def ask(intent, _):
        seen.append(durable(builder.compile()).invoke({"messages": "hi"}))
        if len(seen) == 1:
            raise ConnectionError

    ask.run(None)
    assert (seen[0], len(provider.billed)) == (seen[1], 1)


def test_graphs_that_differ_only_in_their_models_key_keep_their_answers(provider, local):
    provider.script, orders = lambda request: f"for {request.key}", [["ann", "bob"], ["bob", "ann"]]

    async def ask(tenant):
        model = model_of("messages", api_key=tenant)
        builder = StateGraph(MessagesState).add_edge(START, "ask")
        builder.add_node("ask", lambda state: {"messages": [model.invoke(state["messages"])]})
        output = await durable(builder.compile()).ainvoke({"messages": "hi"})
        return output["messages"][-1].content

    @local.operation("ask", retry=AT_ONCE)
    async def both(intent, _):
        answers = await asyncio.gather(*map(ask, orders.pop(0)))
        if orders:
            raise ConnectionError
        return answers

    assert (both.run(None), len(provider.billed)) == (["for bob", "for ann"], 2)
