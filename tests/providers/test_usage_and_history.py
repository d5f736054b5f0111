"""What agents spend, the history that they keep in `intent.state`, and their questions."""

import asyncio

import agents
import pydantic_ai as ai
import pytest
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from providers.differential import tokens_of
from providers.server import Call, Refusal
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.models.openai import OpenAIChatModel

from journal import Failed, InvalidInput, QuestionClosed, RetryPolicy, admin
from journal.integrations import langgraph, openai_agents
from journal.integrations.pydantic_ai import JournalDurability

agents.set_tracing_disabled(True)
AT_ONCE = RetryPolicy(delay=0)


def pydantic_talk(journal, **options):
    expert = ai.Agent(OpenAIChatModel("small"))

    async def consult() -> str:
        return (await expert.run("why")).output

    durability = JournalDurability(stream=True, **options)
    agent = ai.Agent(OpenAIChatModel("large"), name="a", tools=[consult], capabilities=[durability])
    return agent.run


def openai_talk(journal, **options):
    @agents.function_tool
    async def consult() -> str:
        return (await agents.Runner.run(agents.Agent("b", model="small"), "why")).final_output

    agent = openai_agents.durable(agents.Agent("a", model="large", tools=[consult]), **options)
    return lambda prompt: agents.Runner.run(agent, prompt)


def graph_talk(journal, has_saver=True):
    @tool
    async def consult() -> str:
        """Ask."""
        return (await ChatOpenAI(model="small").ainvoke("why")).text

    async def ask(state):
        model = ChatOpenAI(model="large", streaming=True, stream_usage=True).bind_tools([consult])
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode([consult]))
    builder.add_edge(START, "ask").add_edge("tools", "ask")
    builder.add_conditional_edges("ask", tools_condition)
    graph = langgraph.durable(
        builder.compile(langgraph.JournalSaver(journal) if has_saver else None)
    )
    return lambda prompt: graph.ainvoke({"messages": prompt}, {"configurable": {"thread_id": "1"}})


def graph_talk_with_no_saver(journal):
    return graph_talk(journal, has_saver=False)


def talking(provider, journal, run):
    provider.script = lambda asked: Call("consult") if asked.tools and not asked.round else "so"

    @journal.operation("talk", retry=AT_ONCE)
    async def talk(intent, prompt: str) -> None:
        await run(prompt)
        if intent.attempt == 1 and intent.fence == 1:
            raise OSError("once more")
        await intent.astep("end", asyncio.sleep, 0)

    return talk


every_framework = pytest.mark.parametrize(
    "build", [pydantic_talk, openai_talk, graph_talk, graph_talk_with_no_saver]
)


@every_framework
def test_usage_is_what_was_billed_by_model_and_a_fork_adds_its_own(provider, local, build):
    talking(provider, local, build(local)).run("hi", key="k")
    first = local.get("talk", "k")
    assert local.usage(first.id) == tokens_of(len(provider.billed)) == tokens_of(3)
    by_model = {each.label: each.amount for each in admin.usage(local, by=["label"], unit="tokens")}
    assert by_model == {"large": 220, "small": 110}
    steps = [each.name for each in local.steps(first.id) if "model 2" in each.name] or ["end"]
    fork = local.fork(first.id, from_step=steps[0])
    local.recover()
    assert local.get(fork.id).state == "done"
    assert local.usage(fork.id).get("tokens", 0) == 110 * (len(provider.billed) - 3)
    assert local.usage(first.id) == tokens_of(3)


@every_framework
def test_a_budget_stops_an_agent_until_it_is_raised(provider, local, build):
    talk = talking(provider, local, build(local))
    record = talk.submit("hi", key="k", budget={"tokens": 100})
    local.recover()
    assert len(provider.billed) == 1
    local.set_budget(record.id, {"tokens": 1000})
    talk.run("hi", key="k")
    assert len(provider.billed) == 3


def test_a_budget_stops_a_node_that_calls_its_model_in_a_loop(provider, local):
    def ask(state):
        return {"messages": [ChatOpenAI(model="m").invoke(str(n)) for n in range(4)]}

    builder = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
    graph = langgraph.durable(builder.compile(langgraph.JournalSaver(local)))

    @local.operation("talk")
    def talk(intent, _) -> int:
        return len(graph.invoke({"messages": []}, {"configurable": {"thread_id": "1"}})["messages"])

    record = talk.submit(None, key="k", budget={"tokens": 200})
    local.work(until_idle=True)
    assert len(provider.billed) == 2
    local.set_budget(record.id, None)
    assert talk.run(None, key="k") == len(provider.billed) == 4


@pytest.mark.parametrize("build", [pydantic_talk, openai_talk])
def test_a_token_limit_is_corrected_by_what_a_call_used(provider, local, build):
    talk = talking(provider, local, build(local, model_step={"limit": {"tokens": 700}}))
    provider.answer_next(Refusal(429, 0))
    local.limit("tokens", rate=1700, per=3600)  # One estimate for the refusal, and one more.
    record = talk.submit("hi")
    local.recover()
    assert local.get(record.id).state == "done"


@pytest.mark.parametrize("framework", ["pydantic-ai", "openai"])
def test_a_conversation_goes_on_from_its_subjects_history(provider, local, framework):
    capabilities = [JournalDurability(history=True)]
    one = ai.Agent(OpenAIChatModel("m"), name="a", instructions="brief", capabilities=capabilities)
    other = openai_agents.durable(agents.Agent("a", model="m"))

    @local.operation("turn", retry=RetryPolicy(attempts=2, delay=0))
    async def turn(intent, said: str) -> None:
        if framework == "openai":
            await agents.Runner.run(other, said, session=openai_agents.StateSession())
        elif said == "streamed":
            async with one.run_stream(said) as streaming:
                await streaming.get_output()
        else:
            await one.run(said)
        if intent.attempt == 1 or said == "fails":
            raise OSError

    with pytest.raises(Failed, match="subject"):
        turn.run("nobody's")
    turn.run("streamed", subject="ann")
    turn.run("other", subject="bob")
    with pytest.raises(Failed):
        turn.run("fails", subject="ann")
    turn.run("last", subject="ann")
    said = [[each.text for each in asked.turns] for asked in provider.billed]
    before = ["streamed", "answer to streamed"]
    assert said == [["streamed"], ["other"], [*before, "fails"], [*before, "last"]]
    assert len(local.state("ann")["history"]) == 4


@pytest.mark.parametrize("framework", ["pydantic-ai", "openai"])
def test_a_late_yes_does_not_reach_the_next_approval(provider, local, framework):
    refunded = []

    def refund(cents: int) -> None:
        refunded.append(cents)

    capabilities = [HandleDeferredToolCalls(lambda ctx, requests, token: None), JournalDurability()]
    tools = [ai.Tool(refund, requires_approval=True)]
    one = ai.Agent(OpenAIChatModel("m"), name="a", tools=tools, capabilities=capabilities)
    tools = [agents.function_tool(refund, needs_approval=True)]
    other = openai_agents.durable(agents.Agent("a", model="m", tools=tools))
    provider.answer_next(Call("refund", cents=5), Call("refund", cents=500))

    @local.operation("talk")
    async def talk(intent, _) -> None:
        if framework == "pydantic-ai":
            await one.run("hi")
            return
        result = await agents.Runner.run(other, "hi")
        while result.interruptions:
            result = await agents.Runner.run(other, await openai_agents.wait_for_approvals(result))

    def answer(question, yes):
        if framework == "openai":
            return yes
        return {"approvals": dict.fromkeys(question.prompt["approvals"], yes)}

    record = talk.submit(None)
    local.recover()
    [first] = local.questions()
    assert "refund" in str(first.prompt) and "cents" in str(first.prompt)
    with pytest.raises(InvalidInput, match="stays open"):
        local.answer(first.token, {"approvals": {"another call": True}})
    assert local.messages.send(first.token, answer(first, True)).state == "done"
    local.recover()
    [second] = local.questions()
    with pytest.raises(QuestionClosed):
        local.answer(first.token, answer(first, True))
    assert local.messages.send(first.token, answer(first, True)).state == "cancelled"
    local.answer(second.token, answer(second, False))
    local.recover()
    assert (local.get(record.id).state, refunded) == ("done", [5])
