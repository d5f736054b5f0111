"""Runs that overlap in one turn all leave their messages in the history."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from journal.integrations.pydantic_ai import JournalDurability


def test_parallel_runs_lose_no_message(local):
    both_have_started = asyncio.Barrier(2)

    async def echo(messages, _):
        if (said := messages[-1].parts[-1].content) != "first":
            await both_have_started.wait()
        return ModelResponse([TextPart(said.upper())])

    agent = Agent(FunctionModel(echo), name="a", capabilities=[JournalDurability(history=True)])

    @local.operation("turn")
    async def turn(intent, prompts: list[str]) -> None:
        await asyncio.gather(*map(agent.run, prompts))
        if len(prompts) > 1:
            await intent.aask("go on", "?")  # So that both are replayed.

    turn.run(["first"], subject="s")
    waiting = turn.submit(["a", "b"], subject="s")
    local.recover()
    local.answer(local.questions()[0].token, True)
    local.recover()
    local.result(waiting.id)
    said = "".join(
        part["content"] for each in local.state("s")["history"] for part in each["parts"]
    )
    assert said in ("firstFIRSTaAbB", "firstFIRSTbBaA")
