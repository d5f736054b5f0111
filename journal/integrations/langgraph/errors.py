"""Which errors the graph may handle, which end the operation's retries, and which are waits."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import TypeVar

from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.types import RetryPolicy

from journal import (
    Cancelled,
    Closed,
    Defer,
    Intent,
    InvalidInput,
    Rejected,
    StorageError,
    Uncertain,
    Unsettled,
)
from journal.integrations import errors as provider_errors
from journal.integrations.langgraph import storage
from journal.model.errors import misuse

E = TypeVar("E", bound=BaseException)

_SIGNALS = (Uncertain, Defer, Cancelled, Unsettled, StorageError, Closed)
_MOST_WAITS = 5
_RETRY_ON = RetryPolicy().retry_on


class PassedOn(Exception):
    """Carries its cause through a node's own intent, which would act on that as its own signal."""


@contextlib.contextmanager
def passing_on() -> Iterator[None]:
    try:
        yield
    except PassedOn as carrier:
        signal = carrier.__cause__ or carrier
        raise signal from signal.__cause__


def refusal(why: str) -> InvalidInput:
    """It fails the operation at once."""
    return misuse(InvalidInput(why))


def unhandled(error: E) -> E:
    """Make a signal one that no `retry_policy`, `error_handler` or `handle_tool_errors` takes.

    LangGraph lets only a `GraphBubbleUp` pass. The object stays the same, since the journal knows
    by its identity which call it came from.
    """
    if isinstance(error, _SIGNALS) and not isinstance(error, GraphBubbleUp):
        error.__class__ = _bubbling(type(error))  # type: ignore[arg-type]
    return error


@functools.cache
def _bubbling(cls: type) -> type:
    return type(cls.__name__, (cls, GraphBubbleUp), {"__module__": cls.__module__})


def doubt(error: BaseException) -> Uncertain | None:
    """What an error makes of a call that may run only once. None if its outcome is known."""
    is_known = isinstance(error, GraphBubbleUp | Rejected | Defer) or is_invalid_resume(error)
    if is_known or not isinstance(error, Exception):
        return None
    uncertain = Uncertain(f"it may run only once, and raised {error!r}")
    uncertain.__cause__ = error
    return unhandled(uncertain)


@contextlib.contextmanager
def ending_retries() -> Iterator[None]:
    """Surrounds a step. A request that the provider refused would be refused again."""
    try:
        yield
    except Exception as error:
        if provider_errors.is_refusal(error):
            provider_errors.make_final(error)
        unhandled(error)
        raise


def is_wait(error: BaseException) -> bool:
    is_own = isinstance(error, (GraphBubbleUp, *_SIGNALS))
    return not is_own and provider_errors.retry_after(error) is not None


def wait_for(error: BaseException, intent: Intent, node: str) -> BaseException:
    """A `Defer` for as long as the error's Retry-After says, or after five of those, the error.

    The count is read from the intent's timeline. As steps, the waits would be calls that the
    node's next run does not make.
    """
    about = f"of {_MOST_WAITS} that Retry-After asks of {node}"
    found = (re.search(rf"wait (\d) {re.escape(about)}$", e) for e in storage.deferrals(intent))
    waits = max((int(each[1]) for each in found if each), default=0)
    if waits == _MOST_WAITS:
        return error
    wait = Defer(provider_errors.retry_after(error) or 0, why=f"wait {waits + 1} {about}")
    wait.__cause__ = error
    return wait


def sparing(policy: RetryPolicy) -> RetryPolicy:
    """By default LangGraph retries every error of a provider's client, a 400 or 401 too."""
    return policy._replace(retry_on=_is_worth_a_retry) if policy.retry_on is _RETRY_ON else policy


def _is_worth_a_retry(error: Exception) -> bool:
    return not provider_errors.is_refusal(error) and bool(_RETRY_ON(error))  # type: ignore[operator]
