"""A `ToolNode` whose every call is a durable task of its own.

Within one task LangGraph numbers interrupts and subgraphs as they start. Parallel tools start in
no fixed order, and a replay skips those that finished, so each would get another's answer.
"""

import asyncio
import concurrent.futures
import dataclasses
import json
from collections.abc import Callable, Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import get_executor_for_config
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from journal.integrations.langgraph import context, private
from journal.integrations.langgraph.node_runs import NodeRun, with_sibling_nodes


class DurableTools(Runnable[Any, Any]):
    def __init__(self, node: ToolNode, at_most_once: Collection[str]) -> None:
        self.name, self.wrapped, self._at_most_once = node.name, node, at_most_once
        self._key = private.messages_key(node)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        calls, config = self._split(input), get_config()
        if len(calls) == 1:
            return self._call(*calls[0])
        function = self._named(lambda *each: self._call(*each))
        with get_executor_for_config(config) as pool:
            futures = [private.start_task(config, function, each, pool) for each in calls]
            concurrent.futures.wait(futures)
        return self._join(input, [each.exception() or each.result() for each in futures])

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        calls, config = self._split(input), get_config()
        if len(calls) == 1:
            return await self._acall(*calls[0])

        async def function(*each: Any) -> Any:
            return await self._acall(*each)

        futures = [private.start_task(config, self._named(function), each, None) for each in calls]
        return self._join(input, await asyncio.gather(*futures, return_exceptions=True))

    def _named(self, function: Callable[..., Any]) -> Callable[..., Any]:
        function.__name__ = self.get_name()
        return function

    def _split(self, input: Any) -> list[tuple[ToolCall | None, Any]]:
        """Each call, with an input that makes the `ToolNode` run it alone."""
        calls: Sequence[ToolCall] = ()
        if call := private.call_in(input):
            calls = [call]
        elif isinstance(input, list) and input and isinstance(input[-1], dict):
            return [(call, [call]) for call in input]
        else:
            state = (
                input if isinstance(input, dict) else {self._key: getattr(input, self._key, input)}
            )
            messages = state.get(self._key)
            asking = [each for each in messages or () if isinstance(each, AIMessage)]
            calls = asking[-1].tool_calls if asking else ()
        if len(calls) <= 1:
            return [(calls[0] if calls else None, input)]
        return [(call, private.one_call(call, input)) for call in calls]

    def _call(self, call: ToolCall | None, input: Any) -> Any:
        config = get_config()
        run = self._run(call, config)
        try:
            output = run.run(lambda: self.wrapped.invoke(input, config))
        except ParentCommand as command:
            output = _for_this_graph(command, config)
        return self._as_update(call, output) if run.is_resolved else output

    async def _acall(self, call: ToolCall | None, input: Any) -> Any:
        config = get_config()
        run = self._run(call, config)
        try:
            output = await with_sibling_nodes(
                config, lambda: run.arun(lambda: self.wrapped.ainvoke(input, config))
            )
        except ParentCommand as command:
            output = _for_this_graph(command, config)
        return self._as_update(call, output) if run.is_resolved else output

    def _run(self, call: ToolCall | None, config: RunnableConfig) -> NodeRun:
        if call is None or (name := call["name"]) not in self._at_most_once:
            return NodeRun(config, False, call and call["name"])
        tool = self.wrapped.tools_by_name.get(name)
        once = context.OnceTool(call["id"], tool.get_input_schema().__name__ if tool else "")
        return NodeRun(config, True, name, once=once)

    def _as_update(self, call: ToolCall | None, output: Any) -> Any:
        """A person who resolves an uncertain call gives only what the tool returned."""
        if call and not (isinstance(output, dict) and self._key in output):
            text = output if isinstance(output, str | None) else json.dumps(output)
            reply = ToolMessage(text or "done", name=call["name"], tool_call_id=call["id"])
            return {self._key: [reply]}
        return output

    def _join(self, input: Any, outputs: Sequence[Any]) -> Any:
        """What the `ToolNode` would have made of all the calls."""
        errors = [each for each in outputs if isinstance(each, BaseException)]
        for error in errors:
            if not isinstance(error, GraphInterrupt):
                raise error
        if errors:
            raise GraphInterrupt([each for error in errors for each in error.args[0]])
        updates = [u for each in outputs for u in (each if isinstance(each, list) else [each])]
        if any(isinstance(each, Command) for each in updates):
            return _with_sends_joined(updates)
        messages = [message for each in updates for message in each[self._key]]
        is_history = isinstance(input, list) and not isinstance(input[-1], dict)
        return messages if is_history else {self._key: messages}


def _for_this_graph(raised: ParentCommand, config: RunnableConfig) -> list[Command[Any]]:
    """A sub-agent's command to its parent graph, which a task of its own would swallow."""
    if raised.args[0].graph != config["configurable"]["checkpoint_ns"]:
        raise raised
    return [dataclasses.replace(raised.args[0], graph=None)]


def _with_sends_joined(updates: list[Any]) -> list[Any]:
    """Only one command can leave for the parent graph, so parallel hand-offs travel together."""
    sends, others = [], []
    for each in updates:
        leaves = isinstance(each, Command) and each.graph == Command.PARENT
        if leaves and isinstance(each.goto, list) and not any(type(g) is str for g in each.goto):
            sends += each.goto
        else:
            others.append(each)
    return [*others, Command(graph=Command.PARENT, goto=sends)] if sends else others
