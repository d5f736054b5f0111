"""What a node or a graph returned, as the JSON that an intent or a step records."""

import base64
import dataclasses
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.errors import ParentCommand
from langgraph.types import StateSnapshot

from journal import InvalidInput, StorageError
from journal.integrations.langgraph import updates, values

_VALUE = "langgraph_value"


class Outcome:
    """The first run gets its very own value, and later ones what was stored of it."""

    def __init__(
        self, serde: SerializerProtocol | None, channels: updates.Channels, namespace: str = ""
    ) -> None:
        self._channels = channels
        self._serde, self._namespaces = serde or values.DataOnly(), namespace.split("|")
        self.is_fresh = self.is_resolved = False
        self._value: Any = None

    def record(self, value: object, text: str = "", call: str | None = None) -> dict[str, Any]:
        """`value` may be a `ParentCommand`, by which a subgraph ends the node that called it."""
        self.is_fresh, self._value = True, value
        stored: dict[str, Any] = {k: v for k, v in {"text": text, "call": call}.items() if v}
        value = updates.without_untracked(value, self._channels)
        if isinstance(value, ParentCommand):
            value = value.args[0]
            stored["to_depth"] = len(str(value.graph).split("|"))  # A replay may have other ids.
        encoding, data = values.encode(self._serde, value)
        try:
            values.decode(self._serde, (encoding, data))
        except StorageError as error:
            raise InvalidInput(f"its result could not be read back: {error}") from error
        return stored | {_VALUE: [encoding, base64.b64encode(data).decode()]}

    def record_state(self, state: StateSnapshot) -> dict[str, Any]:
        return self.record(_addressed(state))

    def of(self, stored: Any) -> Any:
        value = self._value if self.is_fresh else self._rebuild(stored)
        if isinstance(value, ParentCommand):
            raise value
        return value

    def _rebuild(self, stored: Any) -> Any:
        if not isinstance(stored, dict) or _VALUE not in stored:
            self.is_resolved = True
            return stored  # A person resolved the intent, and gave this as its result.
        encoding, data = stored[_VALUE]
        value = values.decode(self._serde, (encoding, base64.b64decode(data)))
        if "to_depth" not in stored:
            return value
        graph = "|".join(self._namespaces[: stored["to_depth"]])
        return ParentCommand(dataclasses.replace(value, graph=graph))


def _addressed(state: Any) -> Any:
    """A snapshot whose configs hold only addresses. The caller's own may hold clients and keys."""
    if not isinstance(state, StateSnapshot):
        given = state and state["configurable"].items()
        is_address = "thread_id", "checkpoint_"
        return state and {"configurable": {k: v for k, v in given if k.startswith(is_address)}}
    tasks = tuple(task._replace(state=_addressed(task.state)) for task in state.tasks)
    config, parent = _addressed(state.config), _addressed(state.parent_config)
    return state._replace(config=config, parent_config=parent, tasks=tasks)


def call_of(stored: Any) -> str | None:
    """The operation's call of the graph in which a result was recorded."""
    return stored.get("call") if isinstance(stored, dict) and _VALUE in stored else None


def text_of(stored: Any) -> str:
    """The tokens that were streamed on the way to a recorded result."""
    return stored.get("text", "") if isinstance(stored, dict) and _VALUE in stored else ""
