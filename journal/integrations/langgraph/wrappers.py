"""`durable`: what it does with a function, a runnable, a `ToolNode` and a whole graph."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar, cast, overload

from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.pregel import Pregel

from journal import InvalidInput, current_intent
from journal.integrations import runs
from journal.integrations.calls import label, setting
from journal.integrations.langgraph import context, errors, graphs, identity, models, private
from journal.integrations.langgraph.cache import RecordedCache
from journal.integrations.langgraph.node_runs import (
    MARK,
    NodeRun,
    durable_function,
    with_sibling_nodes,
)
from journal.integrations.langgraph.tools import DurableTools

G = TypeVar("G", bound=graphs.Graph)
F = TypeVar("F", bound=Callable[..., Any])
Marks = bool | Collection[str]


@overload
def durable(node: G, *, at_most_once: Marks = False) -> G: ...
@overload
def durable(node: Runnable[Any, Any], *, at_most_once: Marks = False) -> Runnable[Any, Any]: ...
@overload
def durable(node: F, *, at_most_once: Marks = False) -> F: ...
def durable(node: Any, *, at_most_once: Marks = False) -> Any:
    """Make a graph or a node durable.

    A durable node that has finished never runs again. Until then its chat models' answers and its
    steps are kept across interrupts, retries and crashes.

    Args:
        node: A node's function or runnable; a `ToolNode`, each of whose calls is then such a node;
            or a compiled graph, each of whose nodes is, and which an operation may then invoke.
        at_most_once: True, or the names of some tools or nodes. One of those that is cut off
            raises `Uncertain` instead of running again.

    Returns:
        A durable one of the same type. The original is not changed.

    Raises:
        InvalidInput: If it is no node, or has a checkpointer other than `JournalSaver`.
    """
    _check(node)
    models.install()
    names = set(_names_in(node))
    if isinstance(at_most_once, bool):
        marked = names if at_most_once else set()
    else:
        marked = {at_most_once} if isinstance(at_most_once, str) else set(at_most_once)
        if unknown := marked - names:
            raise InvalidInput(
                f"at_most_once names {sorted(unknown)}, but can name only {sorted(names)} here; "
                "mark any other node or tool with True, or where it is made durable"
            )
    if isinstance(node, Pregel):
        runs.declare(graph := _graph(node, marked), identity.name_of(graph))
        return graph
    if isinstance(node, ToolNode):
        return DurableTools(node, marked)
    if isinstance(node, Runnable):
        return _DurableRunnable(node, at_most_once is True)
    return durable_function(node, at_most_once is True)


def _check(node: object) -> None:
    if isinstance(node, BaseTool | BaseLanguageModel):
        raise InvalidInput(
            f"{type(node).__name__} is not a node; make durable the graph, or the ToolNode or node "
            "that calls it"
        )
    if inspect.isgeneratorfunction(node) or inspect.isasyncgenfunction(node):
        raise InvalidInput("a generator has no result to record; return the node's update instead")
    if not (isinstance(node, Runnable) or callable(node)):
        raise InvalidInput(
            "durable takes a function, a runnable, a ToolNode or a compiled graph, not "
            f"{type(node).__name__}"
        )


def _plain_nodes(graph: graphs.Graph) -> dict[str, Runnable[Any, Any]]:
    """Those that are not durable yet. An `@entrypoint` has no nodes, only tasks."""

    def is_durable(node: object) -> bool:
        is_marked = any(hasattr(each, MARK) for each in private.functions_of(node))
        return is_marked or isinstance(node, DurableTools | _DurableRunnable)

    nodes = graph.nodes if isinstance(graph, CompiledStateGraph) else {}
    return {n: each.bound for n, each in nodes.items() if n != START and not is_durable(each.bound)}


def _names_in(node: object) -> Iterator[str]:
    if isinstance(node, ToolNode):
        yield from node.tools_by_name
    elif isinstance(node, Pregel):
        for name, each in _plain_nodes(node).items():
            yield from _names_in(each) if isinstance(each, ToolNode | Pregel) else [name]


def _graph(graph: G, marked: Collection[str]) -> G:
    context.journal_saver(graph.checkpointer)
    nodes = dict(graph.nodes)
    for name, node in _plain_nodes(graph).items():
        if isinstance(node, Pregel):
            inner = _graph(node, marked)
            # One that saves no checkpoints keeps its nodes' steps in the intent of this node.
            bound = _DurableRunnable(inner, False) if node.checkpointer is False else inner
            nodes[name] = nodes[name].copy({"bound": bound, "subgraphs": None})
        elif isinstance(node, ToolNode):
            nodes[name] = nodes[name].copy({"bound": DurableTools(node, marked)})
        else:
            nodes[name] = nodes[name].copy({"bound": _DurableRunnable(node, name in marked)})
    for name, each in nodes.items():
        policies = each.retry_policy and tuple(map(errors.sparing, each.retry_policy))
        writers = [
            private.with_router(writer, lambda path, number=number: _edge(path, number))  # type: ignore[misc]
            for number, writer in enumerate(each.writers)
        ]
        changes: dict[str, Any] = {"writers": writers, "retry_policy": policies}
        if not isinstance(graph, CompiledStateGraph) and not isinstance(each.bound, _Unsaved):
            changes["bound"] = _Unsaved(each.bound)
        nodes[name] = each.copy(changes)
    policies = tuple(map(errors.sparing, graph.retry_policy))
    cache = graph.cache
    cache = cache if cache is None or isinstance(cache, RecordedCache) else RecordedCache(cache)
    copy = graph.copy({"nodes": nodes, "retry_policy": policies, "cache": cache})
    copy.__class__ = cast(type[G], graphs.durable_class(type(graph)))
    return copy


def _edge(path: Runnable[Any, Any], number: int) -> Runnable[Any, Any]:
    if isinstance(path, _Unsaved) or private.functions_of(path)[0] is tools_condition:
        return path
    return _Unsaved(path, edge=f"{path.get_name()} {number}")


class _DurableRunnable(Runnable[Any, Any]):
    def __init__(self, node: Runnable[Any, Any], at_most_once: bool) -> None:
        self.name, self.wrapped, self._at_most_once = node.get_name(), node, at_most_once

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        run = NodeRun(config or {}, self._at_most_once)
        return run.run(lambda: self.wrapped.invoke(input, config, **options))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        run = NodeRun(config or {}, self._at_most_once)
        return await with_sibling_nodes(
            config or {}, lambda: run.arun(lambda: self.wrapped.ainvoke(input, config, **options))
        )


class _Unsaved(Runnable[Any, Any]):
    """A conditional edge or an `@entrypoint`. It is a step where no checkpoint saves its result."""

    def __init__(self, wrapped: Runnable[Any, Any], edge: str | None = None) -> None:
        self.name, self.wrapped, self._edge = wrapped.get_name(), wrapped, edge

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        def call() -> Any:
            return self.wrapped.invoke(input, config, **options)

        if config is None or not private.is_task(config):  # `update_state` runs edges too.
            return call()
        if context.records_all.get():
            return NodeRun(config, edge=self._edge).run(call)
        with self._scope(config):
            return call()

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        async def call() -> Any:
            return await self.wrapped.ainvoke(input, config, **options)

        if config is None or not private.is_task(config):
            return await call()
        if context.records_all.get():
            run = NodeRun(config, edge=self._edge)
            return await with_sibling_nodes(config, lambda: run.arun(call))
        with self._scope(config):
            return await (with_sibling_nodes(config, call) if self._edge else call())

    @contextlib.contextmanager
    def _scope(self, config: RunnableConfig) -> Iterator[None]:
        """Each time the graph passes an edge, the steps that it makes are new ones."""
        intent, node, call = current_intent(), context.running.get(), context.invocation.get()
        with contextlib.ExitStack() as stack:
            if (
                intent
                and self._edge
                and (node or (call and call.call))
                and context.saver_of(config)
            ):
                task = config["configurable"]["checkpoint_ns"].rpartition(":")[2]
                stack.enter_context(intent.scope(label(self._edge, task)))
                inside = node and dataclasses.replace(node, own_intent=None)
                stack.enter_context(setting(context.running, inside))
            stack.enter_context(errors.ending_retries())
            yield
