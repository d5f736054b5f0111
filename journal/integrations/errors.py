"""What a provider's error means for a model request, whichever client or framework raised it."""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from journal import Defer, Intent, RetryPolicy, Step
from journal.engine.replay.execution import current
from journal.engine.replay.failures import causes_of
from journal.integrations import calls
from journal.model.endings import leaves

_REFUSED = frozenset({400, 401, 403, 404, 413, 422})
_MOST_WAITS = 5
_LONGEST_WAIT_S = 3600.0
_WAIT = "journal_retry_after"


def status_of(error: BaseException) -> int | None:
    """The HTTP status of a provider's error, or of the one that it was raised from."""
    statuses = (getattr(each, "status_code", None) for each in _chain(error))
    return next((status for status in statuses if isinstance(status, int)), None)


def is_refusal(error: BaseException) -> bool:
    """Whether the request was invalid or unauthorised, so that it would be refused again."""
    return all(status_of(each) in _REFUSED for each in leaves(error))


def retry_after(error: BaseException) -> float | None:
    """The seconds that the provider asked for. Of several providers, the one that asked least."""
    waits = (_retry_after(each) for each in leaves(error) if not is_refusal(each))
    return min((wait for wait in waits if wait is not None), default=None)


def make_final(error: Exception) -> None:
    """Have a step's error fail the operation at once, unless it is caught or `retry_if` is set.

    Call it in the scope that made the step, on a replay too.
    """
    scope = current.get()
    if scope is not None and scope.execution.kind.retry.retry_if is None:
        for failure in causes_of(error, scope.home or scope):
            failure.ending = "failed"


async def request(
    intent: Intent,
    label: str,
    options: Mapping[str, Any],
    call: Callable[[], Awaitable[Any]],
    is_providers: Callable[[Exception], bool] = lambda error: True,
    before_each_try: Callable[[], Awaitable[None]] | None = None,
    *,
    is_hook: bool = False,
) -> Any:
    """Make `call`, which returns JSON, a step. Retry-After is a durable wait, a refusal final."""
    to_share, waits = list[float](), 0
    if (policy := options.get("retry")) is not None and policy.retry_if is None:

        def is_worth_it(error: Exception) -> bool:
            return not (is_providers(error) and is_refusal(error))

        own = RetryPolicy(**vars(policy) | {"retry_if": is_worth_it})
        options = {**options, "retry": own}

    async def response_or_wait() -> Any:
        try:
            return await call()
        except Exception as error:
            seconds = retry_after(error) if is_providers(error) else None
            # Only these two say that the request was not served.
            may_repeat = not options.get("at_most_once") or status_of(error) in (429, 529)
            if seconds is None or waits == _MOST_WAITS or not may_repeat:
                raise
            to_share.append(seconds)
            return {_WAIT: seconds, "error": str(error)}

    if is_hook:  # A deploy may add or remove one, so it must look like no other call.
        response_or_wait.__qualname__ = ""

    async def hold_the_limit() -> None:
        if to_share:
            raise Defer(to_share.pop(), limit=limit, why="the model's provider said Retry-After")

    while True:
        if before_each_try is not None:
            await before_each_try()
        try:
            step = calls.step_named(intent.unique_name(label), options)
            outcome = await intent.astep(step, response_or_wait)
        except Exception as error:
            if is_providers(error) and is_refusal(error):
                make_final(error)
            raise
        if not (isinstance(outcome, dict) and _WAIT in outcome):
            return outcome
        name, waits = intent.unique_name(f"{label} retry-after"), waits + 1
        if (limit := next(iter(Step(label, **options).units), None)) is None:
            await intent.asleep(name, outcome[_WAIT])
        else:
            await intent.astep(Step(name, retry=RetryPolicy()), hold_the_limit)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is not None:
            yield error
            error = error.__cause__


def _retry_after(error: BaseException) -> float | None:
    for each in _chain(error):
        if not isinstance(getattr(each, "status_code", None), int):
            continue
        headers = getattr(each, "headers", None) or getattr(
            getattr(each, "response", None), "headers", {}
        )
        lowered = {name.lower(): value for name, value in headers.items()}
        for name, read in _READERS:
            with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
                if not math.isnan(seconds := read(lowered[name])):
                    return min(max(seconds, 0.0), _LONGEST_WAIT_S)
    return None


_READERS: tuple[tuple[str, Callable[[str], float]], ...] = (
    ("retry-after-ms", lambda text: float(text) / 1000),
    ("retry-after", float),
    ("retry-after", lambda text: parsedate_to_datetime(text).timestamp() - time.time()),
)
