"""The time of day, behind one seam that a test can replace."""

import time
from collections.abc import Callable


class Clock:
    """The system's clock."""

    time: Callable[[], float] = time.time

    def skip(self, seconds: float) -> bool:
        """Pass `seconds` without waiting, if this clock can. The real one cannot."""
        return False


source = Clock()


def now() -> float:
    """Seconds since the epoch, in whole milliseconds so that a stored time reads back equal."""
    return source.time() * 1000 // 1 / 1000


def is_real() -> bool:
    return type(source) is Clock
