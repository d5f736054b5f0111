"""Times that an offset cannot describe, written with the suffixes of RFC 9557.

`2027-03-27T08:00:00+01:00[Europe/Berlin]` keeps its zone, and `[_fold=1]` marks the second
pass through an hour that the clocks repeat.
"""

import operator
import re
from datetime import datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

_CLOCK = r"(?:\d{4}-\d\d-\d\dT)?\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_OFFSET = r"(?:Z|[+-]\d\d:\d\d(?::[\d.]+)?)?"
_TIME = re.compile(
    rf"(?P<time>{_CLOCK}{_OFFSET})(?:\[(?P<zone>[A-Za-z][\w+./-]*)\])?(?P<fold>\[_fold=1\])?"
)
MARKED = re.compile(r"\d\d:\d\d(?::[\d.]+)?Z?\[[A-Za-z_]|:\d\d[+-]\d\d:\d\d:\d\d|\.\d+[+-][\d:]{8}")


def zone_name(moment: datetime | time) -> str | None:
    return moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None


def fixed_offsets(moments: list[Any]) -> list[timedelta | None]:
    """The offset of all these times, or of each. Empty if there is more to their zones."""
    found = list(map(operator.attrgetter("tzinfo"), moments))
    if any(map(operator.attrgetter("fold"), moments)) or ZoneInfo in map(type, found):
        return []
    found = found[:1] if found.count(found[0]) == len(found) else found
    offsets = [zone and zone.utcoffset(None) for zone in found]
    return offsets if offsets.count(None) == found.count(None) else []


class ZoneLost(ValueError):
    pass


def change(before: datetime | time, after: datetime | time) -> str | None:
    """Says so if a time keeps only its offset. A `ZoneInfo` has a name, and must be kept."""
    if not _has_rules(before) or zone_name(after):
        return None
    if zone_name(before):
        raise ZoneLost(
            f"a time would lose its zone, {zone_name(before)}; convert it to UTC, or keep it in a "
            "field with no serializer of its own, away from text that looks like a time with a zone"
        )
    zone = type(before.tzinfo).__name__
    return f"a time in a {zone} zone comes back with a fixed offset; use ZoneInfo(name)"


def _has_rules(moment: datetime | time) -> bool:
    """Whether its offset depends on the date."""
    return moment.tzinfo is not None and moment.tzinfo.utcoffset(None) is None


def as_text(moment: datetime | time) -> str:
    zone = zone_name(moment)
    return moment.isoformat() + (f"[{zone}]" if zone else "") + "[_fold=1]" * moment.fold


def spell(moment: datetime | time) -> str | None:
    """The text of a time that needs more than RFC 3339, or None."""
    return text if MARKED.search(text := as_text(moment)) else None


def is_marked(text: str) -> bool:
    return bool(_TIME.fullmatch(text) and MARKED.search(text))


def parse(text: str) -> datetime | time:
    if (match := _TIME.fullmatch(text)) is None:
        raise ValueError(f"{text!r:.60} is no time")
    clock, zone, fold = match["time"], match["zone"], bool(match["fold"])
    written = datetime.fromisoformat(clock) if "T" in clock else time.fromisoformat(clock)
    if zone is None:
        return written.replace(fold=int(fold))
    try:
        rules = ZoneInfo(zone)
    except (KeyError, OSError):
        raise ValueError(f"this machine does not know the time zone {zone!r}") from None
    # Other writers leave the fold to the offset. If the zone's rules have changed, neither
    # fold may match, and the time on the wall clock is kept.
    first, second = (written.replace(tzinfo=rules, fold=each) for each in (0, 1))
    offset = written.utcoffset()
    return second if fold or first.utcoffset() != offset == second.utcoffset() else first
