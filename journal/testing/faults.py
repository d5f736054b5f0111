"""What can go wrong at a cut point, and how one such cut is named."""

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


class Aim(NamedTuple):
    """A fault, and where to strike: at the cut point with this name, or this place in the run."""

    fault: Fault
    at: str | int


def name_of_trial(strikes: Iterable[str]) -> str:
    return _THEN.join(strikes)


def aims_of_trial(name: str) -> list[Aim]:
    """The reverse of `name_of_trial`."""
    strike = re.compile(f"({'|'.join(_FAULTS)}): (.+)")
    matches = [strike.fullmatch(part) for part in str(name).split(_THEN, 1)]
    if not all(matches):
        raise InvalidInput(
            f"{name!r} does not name a cut; copy one from a failure, as in "
            "\"kill: before step 'charge' ran\""
        )
    return [Aim(match[1], match[2]) for match in matches if match]  # type: ignore[arg-type]


class Injected(OSError):
    """An error that the harness raised."""


class Striker:
    """Follows the cut points of one run, and says which of them is the one aimed at."""

    def __init__(self, aim: Aim | None, where: Callable[[str], object] | None) -> None:
        self._aim, self._where = aim, where
        self._seen: Counter[str] = Counter()
        self._count = 0
        self.fault: Fault | None = None
        """Set once it has struck."""

    def passing(self, label: str) -> tuple[str, bool] | None:
        """The cut point's name and whether to strike there, or None if it does not count."""
        if self.fault is not None or (self._where is not None and not self._where(label)):
            return None
        self._seen[label] += 1
        self._count += 1
        name = printable(label) + (f" (#{self._seen[label]})" if self._seen[label] > 1 else "")
        if self._aim is not None and self._aim.at in (name, self._count):
            self.fault = self._aim.fault
        return name, self.fault is not None

    def error(self) -> Injected:
        code = errno.ENOSPC if self.fault == "full" else errno.EIO
        return Injected(code, f"{os.strerror(code)} (injected)")
