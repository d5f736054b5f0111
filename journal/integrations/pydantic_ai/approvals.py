"""What the question for a wait asks, and the type of its answer.

Pydantic AI tells a waiter only the wait's name. So the capability that waits for approvals is
wrapped, once, to say which calls they are for.
"""

import functools
from contextvars import ContextVar
from typing import Any, TypedDict

from pydantic_ai import DeferredToolRequests
from pydantic_ai.capabilities import HandleDeferredToolCalls

from journal.integrations import calls

_waiting: ContextVar[tuple[str, DeferredToolRequests] | None] = ContextVar(
    "journal_deferred_calls", default=None
)
_record: Any = functools.partial(TypedDict, total=False)  # type: ignore[arg-type, operator, misc]


def question_for(name: str) -> tuple[Any, Any]:
    """An answer that names a call which is not pending does not fit."""
    if (waiting := _waiting.get()) is None or waiting[0] != name:
        return name, Any
    pending = {"approvals": waiting[1].approvals, "calls": waiting[1].calls}
    prompt = {
        category: {
            each.tool_call_id: {"tool": each.tool_name, "arguments": each.args}
            for each in tool_calls
        }
        for category, tool_calls in pending.items()
        if tool_calls
    }
    approvals, results = (prompt.get(category, {}) for category in pending)
    fields = {
        "approvals": _record("Approvals", dict.fromkeys(approvals, bool | dict[str, Any])),
        "calls": _record("Results", dict.fromkeys(results, Any)),
        "metadata": _record("Metadata", dict.fromkeys(approvals | results, dict[str, Any])),
        "answered_by": _record("AnsweredBy", dict.fromkeys(approvals | results, Any)),
    }
    return prompt, _record("Decisions", fields) | None


@functools.cache
def install() -> None:
    original = HandleDeferredToolCalls.handle_deferred_tool_calls

    @functools.wraps(original)
    async def handle(self: Any, ctx: Any, *, requests: DeferredToolRequests) -> Any:
        with calls.setting(_waiting, (self.name, requests)):
            return await original(self, ctx, requests=requests)

    HandleDeferredToolCalls.handle_deferred_tool_calls = handle  # type: ignore[method-assign]
