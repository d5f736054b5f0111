"""The LangChain callbacks of a durable node.

They emit its models' tokens, see its tool's errors before a `ToolNode` does, and refuse an
interrupt, a subgraph or a task inside a step. LangGraph tells those apart by their order. A replay
skips a finished step, so the next such call would get the skipped one's answer.
"""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException
from langgraph.constants import TAG_NOSTREAM
from pydantic import ValidationError

from journal import InvalidInput, current_intent
from journal.integrations.langgraph import context, errors, models, storage

_WHY = "since LangGraph finds it again by its position, which a finished step would shift"


class _NodeCallbacks(BaseCallbackHandler):
    raise_error = True

    def on_llm_new_token(self, token: Any, *, tags: list[str] | None = None, **more: Any) -> None:
        node, intent = context.running.get(), current_intent()
        text = token if isinstance(token, str) else getattr(more.get("chunk"), "text", "")
        if text and node and intent and TAG_NOSTREAM not in (tags or ()):
            call = models.in_progress.get()
            (call.emit if call else node.emit or intent.emit)(str(text))

    def on_chain_start(self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        node = context.running.get()
        if node is None or node.own_intent is None or node.own_intent is not current_intent():
            return
        namespace = (metadata or {}).get("langgraph_checkpoint_ns", node.namespace)
        if namespace != node.namespace and node.own_intent.path:
            raise InvalidInput(
                f"a subgraph or task cannot run inside a step or scope of a node, {_WHY}; call it "
                "from the node itself, and make it durable"
            )

    def on_tool_start(self, *_: Any, **__: Any) -> None:
        if (node := context.running.get()) and node.doubt:  # A `wrap_tool_call` tries it again.
            raise node.doubt

    def on_tool_error(self, error: BaseException, **more: Any) -> None:
        """It comes before a `ToolNode` can turn the error into text for the model."""
        errors.unhandled(error)
        node = context.running.get()
        if node is None or node.once is None or more.get("tool_call_id") != node.once.call_id:
            return
        has_not_run = isinstance(error, ValidationError) and error.title == node.once.schema
        if not (has_not_run or isinstance(error, ToolException)) and (doubt := errors.doubt(error)):
            node.doubt = doubt
            raise doubt


_handler = _NodeCallbacks()


def install(config: RunnableConfig) -> None:
    """Add the handler to a node's config, which LangGraph makes afresh for each run of it."""
    callbacks = config.get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        callbacks.add_handler(_handler, inherit=True)


def refuse_inside_step() -> None:
    if (node := context.running.get()) and storage.innermost_step() is not node.step:
        raise InvalidInput(
            f"interrupt() cannot be called inside a step, {_WHY}; call it between steps"
        )
