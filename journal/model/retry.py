"""How often an operation is tried, and how long it waits between tries."""

import inspect
import logging
import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from journal.model.errors import Duration, InvalidInput, check_seconds

_MOST_ATTEMPTS = 2**31 - 1

# Not the module's own generator: an application may seed that, or rely on its sequence.
_random = random.SystemRandom()


@dataclass(frozen=True, init=False)
class RetryPolicy:
    """How often an operation or a step is tried, with exponential backoff between the tries.

    Args:
        attempts: The most tries, the first included. None never gives up.
        delay: The wait after the first failure. Each later wait is twice as long.
        max_delay: The longest wait.
        jitter: Shorten each wait at random by up to half, so that intents which failed together do
            not return together.
        retry_if: A function of the error. If it returns false, there is no retry.

    Raises:
        InvalidInput: A number is out of range, or `retry_if` is not a plain function.
    """

    attempts: int | None
    delay: float
    max_delay: float
    jitter: bool
    retry_if: Callable[[Exception], object] | None

    def __init__(
        self,
        attempts: int | None = 5,
        delay: Duration = 0.5,
        max_delay: Duration = 60.0,
        jitter: bool = True,
        retry_if: Callable[[Exception], object] | None = None,
    ) -> None:
        if attempts is not None and not (type(attempts) is int and 1 <= attempts <= _MOST_ATTEMPTS):
            raise InvalidInput(f"attempts must be 1 or more, or None for no limit: {attempts!r}")
        is_function = callable(retry_if) and not isinstance(retry_if, type)
        if retry_if is not None and (not is_function or inspect.iscoroutinefunction(retry_if)):
            raise InvalidInput(
                "retry_if takes a plain function of the error, such as "
                f"lambda error: isinstance(error, OSError), not {retry_if!r:.80}"
            )
        vars(self).update(
            attempts=attempts,
            delay=check_seconds(delay, "delay"),
            max_delay=check_seconds(max_delay, "max_delay"),
            jitter=jitter,
            retry_if=retry_if,
        )

    def allows(self, error: BaseException) -> bool:
        """Ask `retry_if` about an error.

        Args:
            error: What was raised. An exception group may be retried if any member may.

        Returns:
            Whether it may be retried.
        """
        if self.retry_if is None or not isinstance(error, Exception):
            return True
        if isinstance(error, ExceptionGroup):
            return any(map(self.allows, error.exceptions))
        try:
            return bool(self.retry_if(error))
        except Exception as fault:
            # With no traceback, which could show what the operation redacts.
            logging.getLogger("journal").error(
                "retry_if raised %s, so it counts as yes", type(fault).__name__
            )
            return True

    def backoff(self, attempt: int) -> float:
        """Work out the wait before a retry.

        Args:
            attempt: The number of the attempt that failed, from 1.

        Returns:
            The seconds to wait.
        """
        try:
            longest = min(math.ldexp(self.delay, max(attempt, 1) - 1), self.max_delay)
        except OverflowError:
            longest = self.max_delay
        return _random.uniform(longest / 2, longest) if self.jitter else longest
