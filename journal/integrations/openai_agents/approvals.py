"""Tool approvals as durable waits."""

import asyncio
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
    ask: Callable[[ToolApprovalItem, str], object] | None = None,
    *,
    timeout: float | None = None,
) -> RunState[Any]:
    """Put a question for each of a run's interruptions, and wait for the answers.

    Args:
        result: A run that has stopped for approvals.
        ask: A step that gets the item and the question's token, and hands that to whoever decides.
            `journal.answer(token, True)` approves, and `False` or a reason rejects. Without it,
            the questions are found in `journal.questions()` and the console.
        timeout: Seconds after which a call that has no answer is rejected.

    Returns:
        The state to run next.

    Raises:
        InvalidInput: Outside an operation.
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
            if ask is not None:
                await calls.awaited(await asyncio.to_thread(ask, item, token))

        prompt = {"tool": item.name, "arguments": item.arguments}
        answer = await calls.ask_and_wait(intent, name, pass_on, timeout, prompt, bool | str | None)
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
