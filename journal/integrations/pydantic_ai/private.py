"""Every use of a private name of Pydantic AI. Each has a test that fails if the name moves."""

from contextvars import ContextVar
from typing import Any

from pydantic_ai import UserError, output
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.models import Model
from pydantic_ai.tools import AgentDepsT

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


def has_output_validators(agent: Any) -> bool:
    return bool(agent._output_validators)


def has_actions(output_type: object) -> bool:
    """Whether it is a set of `Choices` that calls a function for the one that is picked."""
    return output._ChoicesActions.of(output_type) is not None
