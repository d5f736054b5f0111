"""How often an operation is tried, and how long it waits between tries."""

from dataclasses import dataclass

from journal.model.errors import InvalidInput, check_seconds
from journal.model.imports import late_import

_MOST_ATTEMPTS = 2**31 - 1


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
        with late_import:  # Loaded on the first failure: most starts of a program have none.
            import tenacity

        if not self.delay:
            return 0.0
        state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
        state.attempt_number = max(attempt, 1)
        longest = tenacity.wait_exponential(multiplier=self.delay, max=self.max_delay)(state)
        return tenacity.wait_random(longest / 2, longest)(state) if self.jitter else longest
