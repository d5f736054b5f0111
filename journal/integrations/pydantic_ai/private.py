"""Every use of a private name of Pydantic AI. Each has a test that fails if the name moves."""

from contextvars import ContextVar
from typing import Any

from pydantic_ai import UserError, capabilities, output
from pydantic_ai._system_prompt import SystemPromptRunner
from pydantic_ai.capabilities._on_event import collect_on_event_methods
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.durable_exec._capability_operation import get_durable_operation_marker
from pydantic_ai.models import Model
from pydantic_ai.tools import AgentDepsT

PromptRunner = SystemPromptRunner
"""Its `run` calls each function that gives instructions or a system prompt."""

models_of_run: ContextVar[dict[str, Model] | None] = ContextVar("journal_models", default=None)


class WithAnyModel(BaseDurabilityCapability[AgentDepsT]):
    """Steps run in the run's own process, so a model need not be registered beforehand."""

    @property
    def _registered_models(self) -> dict[str, Model]:
        return super()._registered_models | (models_of_run.get() or {})

    def _find_model_id(self, model: Model) -> str | None:
        try:
            return super()._find_model_id(model)
        except UserError:
            if (models := models_of_run.get()) is None:
                raise
            models[name := f"model {len(models)} of the run"] = model
            return name


def instructions_of(agent: Any) -> list[object]:
    return [agent._instructions, agent._system_prompts, agent._system_prompt_functions]


def hooks_in(capability: Any, name: str) -> list[Any]:
    """The functions that a `Hooks` calls for this hook."""
    entries = capability._get(name) if isinstance(capability, capabilities.Hooks) else ()
    return [entry.func for entry in entries]


def listeners_of(capability: Any) -> list[Any]:
    """What it passes the run's events to, other than through `on_event`."""
    if isinstance(capability, capabilities.ProcessEventStream):
        return [capability.handler]
    kind: type = type(capability)
    return [each.func for each in collect_on_event_methods(kind)]


def inline_in(deferred: Any) -> list[Any]:
    """The handler of a `HandleDeferredToolCalls`, unless it asks and waits, which is recorded."""
    return [] if deferred._takes_token(deferred.handler) else [deferred.handler]


def is_durable_operation(method: object) -> bool:
    return get_durable_operation_marker(method) is not None


def has_output_validators(agent: Any) -> bool:
    return bool(agent._output_validators)


def has_actions(output_type: object) -> bool:
    """Whether it is a set of `Choices` that calls a function for the one that is picked."""
    return output._ChoicesActions.of(output_type) is not None
