"""Generated Pydantic AI agents do with a journal, through faults and kills, as they do without."""

import uuid

from providers import differential
from pydantic_ai import Agent, RunContext, TextOutput, Tool
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

from journal.integrations.pydantic_ai import JournalDurability


class Customer:
    def __init__(self, name, request):
        self.name, self.request, self.seen = name, request, {}


def build(scene, journal):
    dice, histories = scene.random, {}
    model = dice.choice([OpenAIChatModel, OpenAIResponsesModel, AnthropicModel])
    stream, has_fresh_id, has_sessions, shouts = (dice.random() < 0.5 for _ in range(4))

    def agent(name, *tools, others=(), **options):
        durability = [JournalDurability(stream=stream)] if journal else []
        return Agent(
            model("m", settings={"max_retries": 0}),
            name=name,
            instructions=lambda ctx: ctx.deps.name,
            tools=tools,
            capabilities=[*others, *durability],
            **options,
        )

    def look_up(ctx: RunContext[Customer], key: str) -> str:
        ctx.deps.seen[key] = scene.use(ctx.deps.name, key)
        return ctx.deps.seen[key]

    async def refund(ctx: RunContext[Customer], key: str) -> str:
        return scene.use(ctx.deps.name, key)

    async def consult(ctx: RunContext[Customer], key: str) -> str:
        return (await expert.run(key, deps=ctx.deps, usage=ctx.usage)).output

    def decisions(requests):
        calls = requests.approvals
        return {call.tool_call_id: scene.approves(call.args_as_dict()["key"]) for call in calls}

    def decide(ctx, requests):
        return requests.build_results(approvals=decisions(requests))

    def ask(ctx, requests, token):
        scene.ask(token, {"approvals": decisions(requests)})

    def shout(text: str) -> str:
        return text.upper()

    expert = agent("expert", look_up)
    clerk = agent(
        "clerk",
        *(look_up, consult, Tool(refund, requires_approval=True)),
        others=[HandleDeferredToolCalls(ask if journal else decide)],
        output_type=TextOutput(shout) if shouts else str,
    )

    async def talk(tenant, prompt):
        customer = Customer(tenant, has_fresh_id and uuid.uuid4())
        history = histories.get(tenant) if has_sessions and prompt != "ask 0" else None
        result = await clerk.run(prompt, deps=customer, message_history=history)
        if prompt == "ask 0":
            histories[tenant] = result.all_messages()
        usage = result.usage
        return result.output, customer.seen, usage.requests, usage.tool_calls, usage.total_tokens

    return talk


@differential.every_seed
def test_a_generated_agent_does_the_same_with_a_journal(provider, tmp_path, seed):
    differential.check(provider, tmp_path, seed, build)
