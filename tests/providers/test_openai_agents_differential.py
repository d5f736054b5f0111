"""Generated OpenAI agents do with the journal, through faults, what they do without it."""

import json
import uuid
from dataclasses import dataclass, field

import agents
import openai
from agents import Agent, GuardrailFunctionOutput, RunConfig, RunContextWrapper, Runner
from providers import differential

from journal.integrations.openai_agents import durable, wait_for_approvals

agents.set_tracing_disabled(True)


@dataclass
class Visit:
    tenant: str
    used: list = field(default_factory=list)
    request: uuid.UUID = field(default_factory=uuid.uuid4)


def build(scene, journal):
    draw, client = scene.random, openai.AsyncOpenAI(max_retries=0)
    models = agents.OpenAIProvider(openai_client=client, use_responses=draw.random() < 0.5)
    model_on = draw.choice(["agent", "config", "provider"])
    told_by = draw.choice(["context", "clone"])
    is_streamed, has_session, has_guardrails = (draw.random() < 0.5 for _ in range(3))

    def agent_for(tenant):
        def use(context, key):
            said = scene.use(tenant or context.context.tenant, key)
            context.context.used.append(key)
            return said

        @agents.function_tool(failure_error_function=None)
        async def look_up(context: RunContextWrapper[Visit], key: str) -> str:
            return use(context, key)

        @agents.function_tool(failure_error_function=None, needs_approval=True)
        async def refund(context: RunContextWrapper[Visit], key: str) -> str:
            return use(context, key)

        @dataclass
        class Question:
            key: str

        def screen(context, agent, text):
            trips = scene.dice("trips", context.context.tenant, str(text)[:5]).random() < 0.2
            return GuardrailFunctionOutput(context.context.tenant, trips)

        shared = {
            "instructions": tenant or (lambda context, agent: context.context.tenant),
            "model": models.get_model("small") if model_on == "agent" else "small",
        }
        consult = Agent("expert", tools=[look_up], **shared).as_tool(
            "consult",
            "Ask.",
            parameters=Question,
            input_builder=lambda options: options["params"]["key"],
            failure_error_function=None,
        )
        agent = Agent("clerk", tools=[look_up, refund, consult], **shared)
        if has_guardrails:
            agent.input_guardrails = [agents.InputGuardrail(screen, run_in_parallel=False)]
            agent.output_guardrails = [agents.OutputGuardrail(screen)]
        return durable(agent) if journal else agent

    one_for_all = agent_for(None)

    async def run(agent, input, **options):
        model = models.get_model("large") if model_on == "config" else None
        options["run_config"] = RunConfig(model=model, model_provider=models)
        if not is_streamed:
            return await Runner.run(agent, input, **options)
        result = Runner.run_streamed(agent, input, **options)
        async for _ in result.stream_events():
            pass
        return result

    async def decided(result):
        def answer(item):
            return scene.approves(json.loads(item.arguments)["key"])

        if journal:
            return await wait_for_approvals(result, lambda item, to: scene.ask(to, answer(item)))
        state = result.to_state()
        for item in result.interruptions:
            (state.approve if answer(item) else state.reject)(item)
        return state

    async def talk(tenant, prompt):
        agent, visit = one_for_all if told_by == "context" else agent_for(tenant), Visit(tenant)
        session = Chat(scene.directory / f"{tenant}.json") if has_session else None
        try:
            result = await run(agent, prompt, context=visit, session=session)
            while result.interruptions:
                result = await run(agent, await decided(result), session=session)
        except (
            agents.InputGuardrailTripwireTriggered,
            agents.OutputGuardrailTripwireTriggered,
        ) as tripwire:
            return ["tripped", tripwire.guardrail_result.output.output_info, sorted(visit.used)]
        usage = result.context_wrapper.usage
        return [result.final_output, usage.total_tokens, sorted(visit.used)]

    return talk


class Chat:
    """A session in a file."""

    session_settings = None

    def __init__(self, path):
        self.session_id, self._path = path.stem, path

    async def get_items(self, limit=None):
        items = json.loads(self._path.read_text()) if self._path.exists() else []
        return items[-limit:] if limit else items

    async def add_items(self, items):
        stored = await self.get_items()
        (new := self._path.with_suffix(".new")).write_text(json.dumps(stored + items))
        new.replace(self._path)

    pop_item = clear_session = None


@differential.every_seed
def test_an_agent_does_the_same_with_the_journal(provider, tmp_path, seed):
    differential.check(provider, tmp_path, seed, build)
