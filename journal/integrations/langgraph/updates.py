"""What must be taken out of a node's update before it is recorded, and what must be put in."""

import dataclasses
import operator
import uuid
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.channels import UntrackedValue
from langgraph.errors import ParentCommand
from langgraph.graph import add_messages
from langgraph.types import Command, GraphOutput, Send
from pydantic import BaseModel

from journal.integrations.langgraph import private

Channels = Mapping[str, object]


def without_untracked(value: Any, channels: Channels) -> Any:
    """A copy of an update, a route or a graph's output, less the `UntrackedValue`s in it.

    They hold live resources and secrets, which LangGraph promises never to store.
    """
    untracked = {name for name, each in channels.items() if isinstance(each, UntrackedValue)}

    def strip(value: Any) -> Any:
        match value:
            case ParentCommand():
                return ParentCommand(strip(value.args[0]))
            case Command():
                update = value.update
                if isinstance(update, list | tuple):
                    update = [pair for pair in private.writes(update) if pair[0] not in untracked]
                return dataclasses.replace(value, update=strip(update), goto=strip(value.goto))
            case Send():
                return Send(value.node, strip(value.arg), timeout=value.timeout)
            case GraphOutput():
                return dataclasses.replace(value, value=strip(value.value))
            case dict() if call := private.call_in(value):
                return private.one_call(call, strip(value["state"]))
            case dict():
                return {name: each for name, each in value.items() if name not in untracked}
            case list() | tuple() if type(value) in (list, tuple):
                return type(value)(map(strip, value))
        is_state = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
        if is_state and any(hasattr(value, name) for name in untracked):
            return strip(dict(private.writes(value)))
        return value

    return strip(value) if untracked else value


def with_message_ids(update: Any, channels: Channels, known: Iterable[str] = ()) -> Any:
    """`update`, with an id on each message that the graph's reducer would give a random one.

    With no checkpointer a replay runs the reducers again, and recorded updates refer to messages
    by id. The first messages get the ids that are `known`.
    """
    ids = iter(known)

    def identify(message: BaseMessage) -> BaseMessage:
        wanted = next(ids, None) or message.id or str(uuid.uuid4())
        return message if wanted == message.id else message.model_copy(update={"id": wanted})

    return _map_messages(update, channels, identify)


def message_ids(update: Any, channels: Channels) -> list[str | None]:
    found: list[str | None] = []

    def note(message: BaseMessage) -> BaseMessage:
        found.append(message.id)
        return message

    _map_messages(update, channels, note)
    return found


def _map_messages(
    update: Any, channels: Channels, change: Callable[[BaseMessage], BaseMessage]
) -> Any:
    def changed(name: str, value: Any) -> Any:
        reducer = private.reducer(channels.get(name))
        if reducer in (None, operator.add):
            return value
        converts = getattr(reducer, "func", reducer) is add_messages

        def one(item: Any) -> Any:
            if converts and isinstance(item, str | tuple | list | dict):
                [item] = convert_to_messages([item])
            return change(item) if isinstance(item, BaseMessage) else item

        return [one(item) for item in value] if type(value) is list else one(value)

    match update:
        case Command():
            return dataclasses.replace(
                update, update=_map_messages(update.update, channels, change)
            )
        case list():
            return [_map_messages(each, channels, change) for each in update]
        case dict():
            return {name: changed(name, value) for name, value in update.items()}
        case BaseModel():
            values = {
                name: changed(name, getattr(update, name)) for name in update.model_fields_set
            }
            return update.model_copy(update=values)
    return update
