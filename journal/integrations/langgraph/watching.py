"""What happens inside a durable node: its models' tokens, and calls that a replay would confuse.

LangGraph tells a node's interrupts, subgraphs and tasks apart by their order. One inside a step
would be skipped by a replay, and the next would get its answer.
"""

import traceback
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphInterrupt

from journal import InvalidInput, current_intent
from journal.integrations.langgraph import context

_WHY = "since LangGraph finds it again by its position, which a finished step would shift"


class _Watcher(BaseCallbackHandler):
    raise_error = True

    def on_llm_new_token(self, token: Any, *, tags: list[str] | None = None, **more: Any) -> None:
        node, intent = context.running.get(), current_intent()
        text = token if isinstance(token, str) else getattr(more.get("chunk"), "text", "")
        if text and node and intent and TAG_NOSTREAM not in (tags or ()):
            (node.emit or intent.emit)(str(text))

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


_watcher = _Watcher()


def watch(config: RunnableConfig) -> None:
    """The callbacks in a node's config are its own, made for this one run of it."""
    callbacks = config.get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        callbacks.add_handler(_watcher, inherit=True)


def refuse_inside_step(interrupt: GraphInterrupt) -> None:
    for frame, _ in traceback.walk_tb(interrupt.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("langgraph.pregel"):
            return  # From here on it is a subgraph's.
        is_only_carrying = module.startswith(("journal.integrations.", "journal.engine.context"))
        if module.startswith("journal.") and not is_only_carrying:
            raise InvalidInput(
                f"interrupt() cannot be called inside a step, {_WHY}; call it between steps"
            ) from interrupt
