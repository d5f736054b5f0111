"""Tool approvals as durable waits."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from agents import RunResult, RunResultStreaming, RunState, ToolApprovalItem

from journal import InvalidInput, current_intent
from journal.integrations import calls
from journal.integrations.openai_agents import old_rows
from journal.integrations.openai_agents.run import Run


async def wait_for_approvals(
    result: RunResult | RunResultStreaming,
    ask: Callable[[ToolApprovalItem, str], object],
    *,
    timeout: float | None = None,
) -> RunState[Any]:
    """Wait for a decision on each of the result's interruptions, and return the state to run next.

    `ask(item, token)` is a step, which passes the token to whoever decides. They send it a message:
    `True` approves, and anything else rejects, a string with that reason. So does the timeout.
    """
    intent = current_intent()
    if intent is None:
        raise InvalidInput("wait_for_approvals waits in the journal: call it inside an operation")
    state = result.to_state()
    run: Run | None = vars(result).get("journal_run")
    about = None
    if run is None or run.is_old:  # With no scope of its run's, each wait is known by its content.
        run, about = None, old_rows.about(intent, result.input, result.context_wrapper.context)

    async def decide(item: ToolApprovalItem, name: str) -> None:
        async def pass_on(token: str) -> None:
            if inspect.isawaitable(asked := await asyncio.to_thread(ask, item, token)):
                await asked

        answer = await calls.ask_and_wait(intent, name, pass_on, timeout)
        if answer is True:
            state.approve(item)
        else:
            state.reject(item, rejection_message=answer if isinstance(answer, str) else None)

    def name_of(item: ToolApprovalItem) -> str:
        label = calls.label("approval", item.name, item.call_id)
        return intent.unique_name(label, about=about and [about, item.arguments])

    async with run.scope() if run else nullcontext():
        await asyncio.gather(*(decide(item, name_of(item)) for item in result.interruptions))
    return state
