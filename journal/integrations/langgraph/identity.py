"""What the rule in `integrations.runs` is told of a graph's run."""

import contextlib
import inspect
import json
from collections.abc import Mapping
from datetime import datetime
from types import FunctionType
from typing import Any
from uuid import UUID

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableBinding, RunnableConfig, ensure_config
from langgraph.pregel import Pregel
from langgraph.types import Command
from pydantic import BaseModel

from journal import Intent
from journal.integrations.calls import digest, label
from journal.integrations.identity import outline
from journal.integrations.langgraph import context, private, storage
from journal.integrations.runs import Run

STEP = "run"
"""The step with which `Run` begins."""
_DEEPEST = 2
_CHANGING = (Pregel, RunnableBinding, BaseLanguageModel)


class GraphRun:
    def __init__(
        self,
        intent: Intent,
        graph: Pregel[Any, Any, Any, Any],
        input: Any,
        config: RunnableConfig,
        run_context: object,
        thread_id: str | None = None,
    ) -> None:
        self.intent, self._graph, self._input, self._thread_id = intent, graph, input, thread_id
        self.is_nested = private.is_task(inherited := ensure_config())
        caller = [context.position_in_graph(inherited)] if self.is_nested else []
        words = [*caller, graph.name] if thread_id is None else ["thread", thread_id]
        self._label = " ".join(map(str, words))
        self._run, data = Run(intent, self._label, is_named=thread_id is not None), _data(input)
        self._prompt = _steady(data)
        self._traits: dict[str, Any] = {
            "input": data,
            "context": run_context,
            "config": _own(config["configurable"]),
            "metadata": _own(config["metadata"]),
            "tags": config["tags"],
        }
        if thread_id is None:
            self._run.made_of(graph, name_of(graph), nodes=_code(graph))

    def begin(self) -> str:
        return self._run.begin(self._prompt, self._earlier_name, **self._traits)

    async def abegin(self) -> str:
        return await self._run.abegin(self._prompt, self._earlier_name, **self._traits)

    def had_no_scope(self) -> bool:
        """Before format 0010, `stream` made its nodes' steps directly in the caller's scope."""
        names = (label(node, step) for node in self._graph.nodes for step in ("1", "1.0"))
        return not self.is_nested and any('["msgpack"' in storage.result_of(n) for n in names)

    def _earlier_name(self) -> str:
        def data(value: object) -> object:
            return [value.type, value.content] if isinstance(value, BaseMessage) else outline(value)

        if self._thread_id is not None:
            return self.intent.unique_name(label(self._label))
        about = digest(json.dumps(self._input, default=data, skipkeys=True))
        return self.intent.unique_name(label(self._label), about=about)


def name_of(graph: Pregel[Any, Any, Any, Any]) -> object:
    """Most graphs have the default name."""
    return graph.name, *graph.nodes


def _data(value: Any) -> Any:
    """LangGraph gives messages random ids, and changes the caller's own to do so."""
    match value:
        case BaseMessage():
            return [value.type, value.content]
        case Command():
            return _data({"resume": value.resume, "update": value.update, "goto": value.goto})
        case BaseModel():
            return _data(dict(value))
        case dict():
            return {name: _data(each) for name, each in value.items()}
        case list() | tuple():
            return [_data(each) for each in value]
    return value


def _steady(data: Any) -> Any:
    """Without the ids and times that a handler may draw afresh. Those count only as traits."""
    match data:
        case dict():
            return {name: _steady(each) for name, each in data.items()}
        case list():
            return [_steady(each) for each in data]
        case str() if 19 <= len(data) <= 36:
            for parse in UUID, datetime.fromisoformat:
                with contextlib.suppress(ValueError):
                    return _steady(parse(data))
    return None if isinstance(data, UUID | datetime) else data


def _own(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The application's, as opposed to LangGraph's."""
    theirs = "__", "langgraph_", "checkpoint_", "journal_"
    return {name: each for name, each in settings.items() if not name.startswith(theirs)}


def _code(node: Any, around: tuple[int, ...] = ()) -> object:
    """Graphs that a factory builds for each tenant differ in what their functions close over.

    A graph among those counts by its code, and a model by its settings, since their other
    attributes change as they are used.
    """
    node = getattr(node, "wrapped", node)
    if isinstance(node, Pregel):
        inside = (*around, id(node))
        nodes = {} if id(node) in around or len(around) > _DEEPEST else node.nodes
        return {name: _code(each.bound, inside) for name, each in nodes.items()}
    if isinstance(node, RunnableBinding):
        return {"bound": _code(node.bound, around), "with": node.kwargs, "config": node.config}
    if isinstance(node, BaseLanguageModel):
        fields = type(node).model_fields
        return {n: v for n, v in node if n in fields and v is not None and not fields[n].exclude}
    if tools := getattr(node, "tools_by_name", None):
        return {name: _code(each, around) for name, each in tools.items()}
    plain, awaited = private.functions_of(node)
    function: Any = plain or awaited or getattr(node, "coroutine", None) or node
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return function
    parts = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is not assigned yet.
            parts.append(cell.cell_contents)
    return {
        n: _code(each, around) if isinstance(each, _CHANGING) else each
        for n, each in enumerate(parts)
    }
