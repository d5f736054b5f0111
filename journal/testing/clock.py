"""Clocks that pass a wait by jumping over it."""

import contextlib
import mmap
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Self

from journal.model import clock
from journal.model.errors import Duration, InvalidInput, check_seconds

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


class FakeClock(clock.Clock):
    """Inside its `with` block, the time for every SQLite journal of this process.

    It stands still until it is moved. A caller that would wait for an intent to fall due moves it
    there, and goes on at once.

    Args:
        start: The time to begin at, with a time zone. By default, now.
    """

    def __init__(self, start: datetime | None = None) -> None:
        self.waits: list[float] = []
        """The seconds of each wait that was jumped over."""
        self._lock = threading.Lock()
        self._outer: list[clock.Clock] = []
        self._milliseconds = round(clock.now() * 1000)
        if start is not None:
            self.set(start)

    @property
    def now(self) -> datetime:
        """The time that it shows, in UTC."""
        return _EPOCH + self._milliseconds * _MILLISECOND

    def advance(self, seconds: Duration) -> None:
        """Let time pass.

        Args:
            seconds: How much.
        """
        with self._lock:
            self._milliseconds += round(check_seconds(seconds, "seconds") * 1000)

    def set(self, when: datetime) -> None:
        """Jump to a time.

        Args:
            when: The time, which may be an earlier one.

        Raises:
            InvalidInput: It has no time zone.
        """
        if not isinstance(when, datetime) or when.utcoffset() is None:
            raise InvalidInput(f"the clock needs a datetime with a time zone, not {when!r}")
        with self._lock:
            self._milliseconds = round((when - _EPOCH) / _MILLISECOND)

    def time(self) -> float:
        # The middle of the millisecond, which rounding down cannot turn into the one before.
        return (self._milliseconds + 0.5) / 1000

    def skip(self, seconds: float) -> bool:
        self.waits.append(seconds := max(round(seconds, 3), 0.001))
        self.advance(seconds)
        return True

    def __enter__(self) -> Self:
        self._outer.append(clock.source)
        clock.source = self
        return self

    def __exit__(self, *_: object) -> None:
        clock.source = self._outer.pop()


class SharedClock(clock.Clock):
    """The current clock plus every wait jumped over, by this process or by one forked from it."""

    def __init__(self) -> None:
        self._base = clock.source
        self._ahead = memoryview(mmap.mmap(-1, 8)).cast("d")

    def time(self) -> float:
        return self._base.time() + self._ahead[0]

    def skip(self, seconds: float) -> bool:
        self._ahead[0] += seconds
        return True

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        clock.source = self
        try:
            yield
        finally:
            clock.source = self._base
