"""Errors on their way out of a run: which must reach the journal, and which are final."""

import functools
from typing import Any

import agents
import openai

from journal import JournalError, Rejected
from journal.integrations import errors

TRIPWIRES = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


class StreamCut(agents.ModelBehaviorError):
    """The model's stream ended before its response did."""


def note_model_failure(error: Exception) -> None:
    """A model may be any provider's, so its errors are known by where they were raised."""
    if not isinstance(error, agents.AgentsException):
        vars(error)["journal_from_model"] = True


def is_for_the_journal(error: BaseException) -> bool:
    """Whether an error must not become a tool's answer, which would be recorded for good."""
    if isinstance(error, JournalError):
        return not isinstance(error, TRIPWIRES)
    if isinstance(error, agents.UserError) and error.__cause__ is not None:
        return is_for_the_journal(error.__cause__)
    may_pass = isinstance(error, openai.APIError | agents.ModelTimeoutError | StreamCut)
    return (may_pass or "journal_from_model" in vars(error)) and not errors.is_refusal(error)


def make_rejection(tripwire: Exception) -> None:
    """A guardrail's verdict is recorded, so another attempt would only trip it again."""
    if not isinstance(tripwire, Rejected):
        kind: type = type(tripwire)
        tripwire.__class__ = _both(kind, Rejected)
        vars(tripwire).update(why=str(tripwire), intent_id=None)


def for_the_handler(error: JournalError) -> JournalError:
    """The same error in a form that the SDK lets through: it wraps all but its own."""
    if isinstance(error, agents.AgentsException):
        return error
    kind: type = type(error)
    passing: JournalError = Exception.__new__(_both(kind, agents.AgentsException), *error.args)
    vars(passing).update(vars(error), run_data=None)
    return passing


@functools.cache
def _both(base: type, other: type) -> Any:
    return type(base.__name__, (base, other), {"__module__": base.__module__})
