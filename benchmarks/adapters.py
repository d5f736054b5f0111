"""The CPU time that each framework's adapter adds to a turn, with a scripted model in the process.

    python benchmarks/adapters.py [pydantic-ai] [openai-agents] [langgraph]

Each shape runs at two sizes, ten times apart. With no journal the history is kept in memory, or in
the framework's own store in memory. The contenders take turns, and each one's best time counts.
"""

import asyncio
import gc
import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from journal import Intent, Journal

SHAPES = {  # The rounds of two tool calls in a turn, and the turns that came before it.
    "3 rounds of tools": (3, 0),
    "30 rounds of tools": (30, 0),
    "turn 10 of a chat": (0, 10),
    "turn 100 of a chat": (0, 100),
}
SAMPLES = 5

ids = map(str, itertools.count())


async def search(query: str) -> list[str]:
    """Search."""
    return [f"hit {number} for {query}" for number in range(10)]


async def fetch(page: int) -> str:
    """Fetch."""
    return os.urandom(400).hex()


def script(rounds):
    """What the model answers to each request: the calls of tools, or else a text."""
    while True:
        for number in range(rounds):
            yield (
                [("search", {"query": "q"}, next(ids)), ("fetch", {"page": number}, next(ids))],
                "",
            )
        yield [], os.urandom(1000).hex()


def pydantic_ai(journal, answers, is_chat):
    import pydantic_ai as ai
    from pydantic_ai.models.function import FunctionModel

    from journal.integrations.pydantic_ai import JournalDurability

    async def respond(messages, info):
        calls, text = next(answers)
        return ai.ModelResponse([ai.ToolCallPart(*call) for call in calls] or [ai.TextPart(text)])

    durable, history = [JournalDurability(history=is_chat)] if journal else [], []
    agent = ai.Agent(FunctionModel(respond), name="a", tools=[search, fetch], capabilities=durable)

    async def ask(question):
        result = await agent.run(question, message_history=history or None)
        history[:] = result.all_messages() if is_chat and not journal else []

    return ask


def openai_agents(journal, answers, is_chat):
    import agents
    from agents.testing import assistant_message, function_call

    from journal.integrations.openai_agents import StateSession, durable

    class Model(agents.Model):
        async def get_response(self, *_, **__):
            calls, text = next(answers)
            output = [
                function_call(name, json.dumps(given), call_id=id) for name, given, id in calls
            ]
            said = output or [assistant_message(text, item_id=next(ids))]
            return agents.ModelResponse(said, agents.Usage(requests=1, input_tokens=9), None)

        stream_response = None

    agents.set_tracing_disabled(True)
    agent = agents.Agent("a", model=Model(), tools=list(map(agents.function_tool, [search, fetch])))
    agent = durable(agent) if journal else agent
    session = None if not is_chat else StateSession() if journal else agents.SQLiteSession("chat")
    return lambda question: agents.Runner.run(agent, question, max_turns=100, session=session)


def langgraph(journal, answers, is_chat):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    from journal.integrations.langgraph import JournalSaver, durable

    class Model(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def _generate(self, *_, **__):
            calls, text = next(answers)
            named = [{"name": name, "args": given, "id": id} for name, given, id in calls]
            return ChatResult(
                generations=[ChatGeneration(message=AIMessage(text, tool_calls=named))]
            )

        async def _agenerate(self, *_, **__):
            return self._generate()

    async def respond(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    model, builder = Model(), StateGraph(MessagesState)
    builder.add_node(respond).add_node("tools", ToolNode([search, fetch]))
    builder.add_edge(START, "respond").add_edge("tools", "respond")
    builder.add_conditional_edges("respond", tools_condition)
    graph = builder.compile(JournalSaver(journal) if journal else InMemorySaver())
    graph = durable(graph) if journal else graph

    def ask(question):
        thread = {"configurable": {"thread_id": "chat" if is_chat else next(ids)}}
        return graph.ainvoke({"messages": question}, thread | {"recursion_limit": 100})

    return ask


async def measure(journal, build, rounds, earlier_turns):
    """The milliseconds of a turn with no journal, and with one."""
    bare, durable = (build(each, script(rounds), earlier_turns > 0) for each in (None, journal))

    @journal.operation("ask")
    async def ask(intent: Intent, question: str) -> None:
        await durable(question)

    async def timed(turn):
        began = time.process_time()
        await turn(f"question {next(ids)}")
        return (time.process_time() - began) * 1000

    ways = bare, lambda question: ask.arun(question, subject="chat" if earlier_turns else None)
    for _, way in itertools.product(range(max(earlier_turns - SAMPLES, 1)), ways):
        await timed(way)
    gc.collect()
    times = [[await timed(way) for way in ways] for _ in range(SAMPLES)]
    return tuple(map(min, zip(*times, strict=True)))


def main(*names):
    builds = {"pydantic-ai": pydantic_ai, "openai-agents": openai_agents, "langgraph": langgraph}
    for name, (shape, size) in itertools.product(names or builds, SHAPES.items()):
        with tempfile.TemporaryDirectory() as folder, Journal(Path(folder, "j.db")) as journal:
            bare, ours = asyncio.run(measure(journal, builds[name], *size))
        print(f"{name}, {shape}: {ours - bare:.1f} ms added to {bare:.1f}, {ours / bare:.1f} times")


if __name__ == "__main__":
    main(*sys.argv[1:])
