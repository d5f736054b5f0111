"""An agent that waits for an approval. The release of format 0009 wrote old_desk.sql with this."""

import itertools
from dataclasses import dataclass

import agents
from agents import Agent, GuardrailFunctionOutput, Runner, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from journal.integrations.openai_agents import DurableSession, durable, wait_for_approvals


@dataclass
class Customer:
    name: str


def register(journal, paid, tokens, fails=0):
    def respond(call):
        said = [item["output"] for item in call.input if "output" in item]
        paid.append(f"{call.system_instructions} {len(said)}")
        if call.system_instructions == "clerk" and len(said) < 2:
            tool = [("ask", {"input": "may we?"}), ("refund", {})][len(said)]
            return [function_call(*tool, call_id=f"call{len(said)}")]
        return [assistant_message(" ".join(said) or "yes")]

    @function_tool(needs_approval=True, is_enabled=lambda context, agent: True)
    def refund() -> str:
        paid.append("refund")
        return "refunded"

    model = ScriptedModel([ModelStep.respond(respond)] * 9)
    ask = Agent("expert", instructions="expert", model=model).as_tool("ask", "Ask.")
    screen = agents.InputGuardrail(lambda *_: GuardrailFunctionOutput(None, False))
    clerk = Agent("clerk", instructions="clerk", model=model, tools=[ask, refund])
    clerk = durable(clerk.clone(input_guardrails=[screen]))

    ends = itertools.count()

    @journal.operation("desk")
    async def desk(intent, prompt: str) -> str:
        session = DurableSession(kept := agents.SQLiteSession("ann"))
        try:
            result = await Runner.run(clerk, prompt, context=Customer("ann"), session=session)
            state = await wait_for_approvals(result, lambda item, token: tokens.append(token))
            result = await Runner.run(clerk, state, session=session)
        finally:
            kept.close()
        if next(ends) < fails:
            raise ConnectionError("once more")
        return result.final_output

    return desk
