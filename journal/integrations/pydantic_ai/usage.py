"""Tokens: what the journal is told of them, and what one tool adds to its run's usage."""

import copy
from typing import Any

from pydantic_ai import ModelResponse, RequestUsage, RunContext, RunUsage
from pydantic_ai.capabilities import AbstractCapability

from journal.integrations import calls

_UNUSED = RunUsage()


def report(response: object) -> None:
    if isinstance(response, ModelResponse):
        calls.spend(response.model_name, response.usage.input_tokens, response.usage.output_tokens)


class Reporting(AbstractCapability[Any]):
    """For an agent that is not durable itself, but runs inside a step of one that is."""

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        report(response)
        return response


class Share(RunUsage):
    """Reads and changes `whole`, so that limits see the total, and keeps its own part apart."""

    __slots__ = ("own", "whole")
    own: RunUsage
    whole: RunUsage

    def __init__(self, whole: RunUsage) -> None:
        for name, value in ("whole", whole), ("own", RunUsage()), ("__dict__", vars(whole)):
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(before := getattr(self.whole, name, None), int) and isinstance(value, int):
            setattr(self.own, name, getattr(self.own, name, 0) + value - before)
        setattr(self.whole, name, value)

    def incr(self, incr_usage: RunUsage | RequestUsage) -> None:
        self.own.incr(incr_usage)
        self.whole.incr(incr_usage)

    def __copy__(self) -> RunUsage:
        return copy.copy(self.whole)

    def __deepcopy__(self, memo: dict[int, Any]) -> RunUsage:
        return copy.deepcopy(self.whole, memo)

    @property
    def is_used(self) -> bool:
        return self.own != _UNUSED

    def take_back(self) -> None:
        """Before another try, whose replayed steps add the same again."""
        if self.is_used:
            self.incr(RunUsage() - self.own)
