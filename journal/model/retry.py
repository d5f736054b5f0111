"""How often an operation is tried, and how long it waits between tries."""

import math
import random
from dataclasses import dataclass

from journal.model.errors import InvalidInput, check_seconds

_MOST_ATTEMPTS = 2**31 - 1

# Not the module's own generator: an application may seed that, or rely on its sequence.
_random = random.SystemRandom()


@dataclass(frozen=True)
class RetryPolicy:
    """Up to `attempts` starts (None: no limit), with waits that double from `delay`.

    No wait is longer than `max_delay`. With `jitter`, each is drawn from the upper half of its
    range, so that rows which failed together do not return together.
    """

    attempts: int | None = 5
    delay: float = 0.5
    max_delay: float = 60.0
    jitter: bool = True

    def __post_init__(self) -> None:
        attempts = self.attempts
        if attempts is not None and not (type(attempts) is int and 1 <= attempts <= _MOST_ATTEMPTS):
            raise InvalidInput(f"attempts must be 1 or more, or None for no limit: {attempts!r}")
        check_seconds(self.delay, "delay")
        check_seconds(self.max_delay, "max_delay")

    def backoff(self, attempt: int) -> float:
        """The seconds to wait after attempt number `attempt` fails."""
        try:
            longest = min(math.ldexp(self.delay, max(attempt, 1) - 1), self.max_delay)
        except OverflowError:
            longest = self.max_delay
        return _random.uniform(longest / 2, longest) if self.jitter else longest
