"""When a schedule ticks: a cron line in a time zone, or an interval. Times are epoch seconds."""

import abc
import difflib
import functools
import re
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

from journal.model.errors import InvalidInput
from journal.model.text import check_name

MILLISECOND = 0.001
_SHORTEST_INTERVAL_S = 0.01
_FIELDS = "minute, hour, day of the month, month and day of the week"
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CYCLES = {
    1: (range(24), ""),
    3: (range(1, 13), "jan feb mar apr may jun jul aug sep oct nov dec"),
    4: (range(7), "sun mon tue wed thu fri sat"),
}
"""The values and names of the fields in which a range may wrap around, by position."""
_RANGE = re.compile(r"(\w+)-(\w+)(?:/([1-9]\d?))?", re.ASCII)
_UNITS_MS = {"day": 86_400_000, "hour": 3_600_000, "minute": 60_000}


class Timing(abc.ABC):
    @property
    @abc.abstractmethod
    def words(self) -> str: ...

    @abc.abstractmethod
    def after(self, moment: float) -> float | None:
        """The first tick later than `moment`, if there is one."""

    def latest(self, first: float, until: float) -> float:
        """The last of the ticks from `first` to `until`, by bisection, as there may be many."""
        high = until
        while (tick := self.after(first)) is not None and tick <= high:
            middle = (tick + high) / 2
            later = self.after(middle)
            first, high = (later, high) if later is not None and later <= high else (tick, middle)
        return first


class Interval(Timing):
    """Ticks at the multiples of its length, so that every process and restart agrees on them."""

    def __init__(self, seconds: float) -> None:
        if seconds < _SHORTEST_INTERVAL_S:
            raise InvalidInput(f"every must be at least {_SHORTEST_INTERVAL_S} s, not {seconds:g}")
        self._milliseconds = round(seconds * 1000)

    @property
    def words(self) -> str:
        length = self._milliseconds
        unit = next((unit for unit, size in _UNITS_MS.items() if not length % size), "second")
        count = length / _UNITS_MS.get(unit, 1000)
        return f"Every {unit}" if count == 1 else f"Every {count:,.15g} {unit}s"

    def after(self, moment: float) -> float:
        whole = int(round(moment * 1000, 2))
        return (whole // self._milliseconds + 1) * self._milliseconds / 1000


class Cron(Timing):
    def __init__(self, line: str, zone: str) -> None:
        self._zone_name, self._zone = zone, _zone(zone)
        self._line = _NICKNAMES.get(line.strip().lower(), line)
        if self._line.lstrip().startswith("@"):
            raise InvalidInput(f"cron {line!r} is unknown; there are {', '.join(_NICKNAMES)}")
        if len(fields := self._line.split()) != 5:
            raise InvalidInput(
                f"cron {line!r} has {len(fields)} fields, and takes five: {_FIELDS}; "
                "for seconds, pass every="
            )
        for position, cycle in _CYCLES.items():
            terms = fields[position].split(",")
            fields[position] = ",".join(_expand_wrapping_range(term, *cycle) for term in terms)
        self._line = " ".join(fields)
        try:
            self._from(0)
        except (CronSimError, ValueError) as error:
            if {*re.split("[,-]", fields[2])} <= {"30", "31"} and "day-of-month" in str(error):
                why = "never fires: none of its months has that many days"
                raise InvalidInput(f"cron {line!r} {why}; L stands for the last day") from None
            why = f"{str(error).lower()}; its fields are {_FIELDS}"
            raise InvalidInput(f"cron {line!r} is wrong: {why}") from None

    def _from(self, moment: float) -> CronSim:
        return CronSim(self._line, datetime.fromtimestamp(moment, self._zone))

    @property
    def words(self) -> str:
        return f"{self._from(0).explain()}, {self._zone_name}"

    def after(self, moment: float) -> float | None:
        # In the hour that is repeated when clocks go back, the first answer may lie in the past.
        ticks: Iterator[float] = (each.timestamp() for each in self._from(moment))
        return next((tick for tick in ticks if tick > moment), None)


def _expand_wrapping_range(term: str, values: range, names: str) -> str:
    """A range such as SAT-SUN or 22-2 as a list, since CronSim takes only ranges that rise."""
    if (match := _RANGE.fullmatch(term.lower())) is None:
        return term
    numbers = {spelled: n for n in values for spelled in (str(n), f"{n:02}")}
    numbers |= zip(names.split(), values, strict=False)
    if len(values) == 7:
        numbers["7"] = 7  # Sunday again.
    first, last = numbers.get(match[1]), numbers.get(match[2])
    if first is None or last is None or first <= last:
        return term
    around = [*range(first, values.stop), *range(values.start, last + 1)]
    return ",".join(map(str, around[:: int(match[3] or 1)]))


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else zoneinfo.ZoneInfo(check_name(name, "zone"))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = zoneinfo.available_timezones()
        close = difflib.get_close_matches(name[:80], known, 1, cutoff=0.5) or ["Europe/Berlin"]
        advice = f"use a name such as {close[0]!r}" if known else "install the package tzdata"
        raise InvalidInput(f"the time zone {name!r:.80} is unknown here; {advice}") from None


@functools.lru_cache(maxsize=1024)
def timing_of(cron: str | None, every_s: float | None, zone: str) -> Timing:
    return Interval(every_s or 0) if cron is None else Cron(cron, zone)
