"""The faults that can be injected at a crash point, and how a trial is named after them.

The public API calls a crash point a *cut point*, and one fault at one such point a *cut*.
"""

import errno
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, get_args

from journal.model import crash_points
from journal.model.errors import InvalidInput
from journal.model.text import printable

Fault = Literal["kill", "error", "full"]

_THEN = "; in recovery, "
_FAULTS = get_args(Fault)


def cut_point(label: str) -> None:
    """Mark a place in your own code for `crash_test` to crash at. Otherwise it does nothing.

    Args:
        label: Names the place, in reports and for `where`.
    """
    crash_points.reached("{}", label)


def check_faults(faults: Iterable[Fault], what: str) -> tuple[Fault, ...]:
    is_one = isinstance(faults, str) or not isinstance(faults, Iterable)
    chosen: tuple[Any, ...] = (faults,) if is_one else tuple(faults)
    for fault in chosen:
        if fault not in _FAULTS:
            raise InvalidInput(f"{what} takes 'kill', 'error' and 'full', not {fault!r}")
    return chosen


class Injection(NamedTuple):
    """A fault, and the crash point to inject it at: by name, or by position in the run."""

    fault: Fault
    at: str | int


def trial_name(faults: Iterable[str]) -> str:
    return _THEN.join(faults)


def parse_trial_name(name: str) -> list[Injection]:
    """The reverse of `trial_name`."""
    pattern = re.compile(f"({'|'.join(_FAULTS)}): (.+)")
    matches = [pattern.fullmatch(part) for part in str(name).split(_THEN, 1)]
    if not all(matches):
        raise InvalidInput(
            f"{name!r} does not name a cut; copy one from a failure, as in "
            "\"kill: before step 'charge' ran\""
        )
    return [Injection(match[1], match[2]) for match in matches if match]  # type: ignore[arg-type]


class Injected(OSError):
    """An error that the harness raised."""


class FaultInjector:
    """Counts the crash points of one run, and says at which of them to inject the fault."""

    def __init__(self, injection: Injection | None, where: Callable[[str], object] | None) -> None:
        self._injection, self._where = injection, where
        self._seen: Counter[str] = Counter()
        self._count = 0
        self.fault: Fault | None = None
        """Set once the fault has been injected."""

    def visit(self, label: str) -> tuple[str, bool] | None:
        """The crash point's name and whether to inject there, or None if it does not count."""
        if self.fault is not None or (self._where is not None and not self._where(label)):
            return None
        self._seen[label] += 1
        self._count += 1
        name = printable(label) + (f" (#{self._seen[label]})" if self._seen[label] > 1 else "")
        if self._injection is not None and self._injection.at in (name, self._count):
            self.fault = self._injection.fault
        return name, self.fault is not None

    def error(self) -> Injected:
        code = errno.ENOSPC if self.fault == "full" else errno.EIO
        return Injected(code, f"{os.strerror(code)} (injected)")
