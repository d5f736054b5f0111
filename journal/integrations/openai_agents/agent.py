"""Gives an agent a subclass that hands the SDK recording models and tools."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from agents import Agent, Model, RunContextWrapper, Tool
from agents.sandbox import SandboxAgent

from journal import InvalidInput, current_intent
from journal.integrations import runs
from journal.integrations.openai_agents import decisions, internals, old_rows, tools
from journal.integrations.openai_agents.hooks import RecordedHooks, recorded
from journal.integrations.openai_agents.model import RecordedModel, recorded_model
from journal.integrations.openai_agents.run import Settings, current_run


class DurableAgent(Agent[Any]):
    journal_settings: ClassVar[Settings]

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        """The SDK calls this at the start of each turn, before it looks at the model."""
        if (run := current_run()) is None:
            return await super().get_all_tools(run_context)
        adopt(self, self.journal_settings)  # Tools and hand-offs may have been added since.
        run.name = run.name or old_rows.run_name(run.intent, self.name, run_context)
        run.settings, run.turn, run.tries = self.journal_settings, run.turn + 1, 0
        return [tools.recorded(tool, run) for tool in await super().get_all_tools(run_context)]

    async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str | None:
        if current_run() is None and current_intent() is not None:
            raise InvalidInput(
                f"agent {self.name!r} is durable, but this run is not: start it with Runner, on a"
                " durable agent, and call durable() after anything that replaces the SDK's runner"
            )
        return await super().get_system_prompt(run_context)

    @property
    def model(self) -> str | Model | None:
        model: str | Model | None = self.__dict__["model"]
        return model if current_run() is None else recorded_model(model)

    @model.setter
    def model(self, model: Any) -> None:
        self.__dict__["model"] = model.original if type(model) is RecordedModel else model

    @property
    def hooks(self) -> Any:
        return self.__dict__["hooks"] if current_run() is None else recorded(self.__dict__["hooks"])

    @hooks.setter
    def hooks(self, given: Any) -> None:
        self.__dict__["hooks"] = given.original if type(given) is RecordedHooks else given


def reachable(root: Agent[Any], *, through_tools: bool) -> list[Agent[Any]]:
    found, waiting = {}, [root]
    while waiting:
        if id(agent := waiting.pop()) not in found:
            found[id(agent)] = agent
            waiting += filter(None, map(internals.target, agent.handoffs))
            waiting += filter(None, map(internals.sub_agent, agent.tools if through_tools else ()))
    return list(found.values())


def adopt(root: Agent[Any], settings: Settings) -> None:
    """Make every agent that can be reached from `root` durable, or refuse them all."""
    found = reachable(root, through_tools=True)
    for agent in found:
        if isinstance(agent, SandboxAgent):
            raise InvalidInput(
                f"agent {agent.name!r} cannot be made durable: a replay cannot bring back its"
                " sandbox. Run it as a whole inside one step"
            )
        for tool in agent.tools:
            tools.check(tool, agent.name)
    for agent in found:
        if not isinstance(agent, DurableAgent):
            subclass(agent, settings)
            runs.declare(agent, agent.name)
        decisions.record_agent(agent)
        for tool in agent.tools:
            decisions.record_tool(tool)
        for server in agent.mcp_servers:
            decisions.record_server(server)
        for handoff in agent.handoffs:
            if not isinstance(handoff, Agent) and type(handoff.on_invoke_handoff) is not _Onward:
                decisions.record_handoff(handoff)
                handoff.on_invoke_handoff = _Onward(handoff.on_invoke_handoff, settings)


def subclass(agent: Agent[Any], settings: Settings) -> None:
    # In place, because hand-offs and agent tools hold the agent itself; and by class, so that
    # its clones are durable too.
    base = type(agent)
    bases = (base,) if isinstance(agent, DurableAgent) else (DurableAgent, base)
    agent.__class__ = type(base.__name__, bases, {"journal_settings": settings})


@dataclass(frozen=True)
class _Onward:
    """A `Handoff` that was made by hand names its target only when it is taken."""

    invoke: Callable[[RunContextWrapper[Any], str], Awaitable[Any]]
    settings: Settings

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Any:
        target = await self.invoke(context, arguments)
        if current_run() is not None:
            adopt(target, self.settings)
        return target
