"""The SDK's undocumented names that the adapter uses. A failure here says which one has moved."""

import ast
import asyncio
import inspect
from pathlib import Path

import agents
import openai
import pytest
from agents import Agent, Runner, function_tool
from agents.tool_context import ToolContext

from journal import Failed, RetryPolicy
from journal.integrations.openai_agents import durable, internals


def private_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
            name = node.attr
        else:
            name = node.value if isinstance(node, ast.Constant) else None
        if isinstance(name, str) and name[:1] == "_" and name[1:2].isalpha():
            yield name


def test_the_private_names_are_in_one_file_and_the_sdk_still_has_them():
    own = Path(internals.__file__)
    others = {
        name for path in own.parent.glob("*.py") if path != own for name in private_names(path)
    }
    assert others <= {"_Start"}  # A class of our own.
    source = "".join(path.read_text() for path in Path(agents.__file__).parent.rglob("*.py"))
    names = set(private_names(own))
    assert len(names) > 8
    assert {
        name for name in names if f".{name}" not in source and f'"{name}"' not in source
    } == set()


def test_agents_are_found_behind_tools_and_handoffs():
    agent = Agent("expert")
    assert internals.sub_agent(agent.as_tool("ask", "Ask.")) is agent
    given = dict.fromkeys(["custom_output_extractor", "input_builder", "on_stream"], print)
    cells = internals.callbacks_of_sub_agent(agent.as_tool("ask", "Ask.", **given))
    assert {name: cell.cell_contents for name, cell in cells.items()} == given
    assert internals.target(agents.handoff(agent)) is agent


def test_the_sdks_sessions_keep_their_state_where_it_is_restored():
    client, kept = openai.AsyncOpenAI(), agents.SQLiteSession("chat")
    compacting = agents.OpenAIResponsesCompactionSession("chat", kept, client=client)
    conversation = agents.OpenAIConversationsSession(openai_client=client)
    assert set(internals.SESSION_STATE) <= vars(compacting).keys() | vars(conversation).keys()
    assert inspect.iscoroutinefunction(getattr(compacting, internals.DEFER_COMPACTION))
    kept.close()


@pytest.mark.parametrize("arguments", ["{", "[]", '{"cents": "many"}'])
def test_refused_arguments_are_told_from_a_tools_own_errors(arguments):
    @function_tool(failure_error_function=None)
    def charge(cents: int) -> None: ...

    context = ToolContext(None, tool_name="charge", tool_call_id="1", tool_arguments=arguments)
    with pytest.raises(agents.ModelBehaviorError) as caught:
        asyncio.run(charge.on_invoke_tool(context, arguments))
    assert internals.is_about_arguments(caught.value, "charge")
    assert internals.validates_arguments(charge.on_invoke_tool)


def test_a_run_that_goes_round_the_adapter_is_refused_before_any_call(local, provider):
    agent = durable(Agent("clerk", model="small"))

    @local.operation("ask", retry=RetryPolicy(attempts=1))
    async def ask(intent, prompt):
        return (await Runner.run(agent, prompt)).final_output

    agents.run.set_default_agent_runner(None)
    try:
        with pytest.raises(Failed, match="replaces the SDK's runner"):
            ask.run("go")
        assert not provider.requests
    finally:
        durable(agent)
    assert ask.run("go") == "answer to go"
