"""A shared limit, how much of it is in use, and whether that leaves room for a request.

A limit counts units, and a plain name asks for one. Its bounds apply to *pools*: one that all work
shares, and one for each group.

If whatever fits could start, small requests would use each unit as it came free, and a large one
would never fit. A queue of all who wait would prevent that, but would stop at any entry that no
process is serving. So a pool has one *reservation*, for the request that has waited longest, and
others must leave its units free. It lapses unless that request keeps asking. All pools rank
requests alike, so the first in rank is behind no reservation, and they cannot deadlock.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from journal.model.decision import Decision, wait
from journal.model.errors import Duration, InvalidInput, check_seconds
from journal.model.text import MAX_NAME_BYTES, check_name, duration

LARGEST = 2**31 - 1
_MOST_LIMITS = 16

RESERVED_S, RENEW_AFTER_S = 5.0, 1.0

Units = Mapping[str, int]
"""What a request takes of each limit, by the limit's name."""


class Limit(NamedTuple):
    name: str
    concurrency: int | None = None
    rate: int | None = None
    per: float = 1.0
    per_group: int | None = None
    rate_per_group: int | None = None
    deferred_until: float | None = None
    deferred_why: str | None = None

    @property
    def lead(self) -> float:
        """How far ahead a start is dated, since its effect begins only after the commit."""
        return min(self.per * 0.05, 1.0)

    def has_rate(self, group: str) -> bool:
        return self.rate is not None or bool(group and self.rate_per_group)

    def refusal(self, units: int, group: str) -> str | None:
        """Why it could never give so many units at once, if it could not."""
        for bound in "concurrency", "rate", *(("per_group", "rate_per_group") if group else ()):
            if units > (most := getattr(self, bound) or LARGEST):
                return (
                    f"it asks for {units:,} units of limit {self.name!r}, which has {bound}="
                    f"{most}; ask for fewer, or raise that with journal.limit()"
                )
        return None


class Request(NamedTuple):
    """What one intent asks of one limit."""

    name: str
    units: int = 1
    group: str = ""
    is_start: bool = True
    """Work that only resumes needs a permit, but does not count against a rate."""
    intent_id: int = 0
    priority: int = 0
    since: float = 0.0
    """When it began to wait."""
    is_for_handler: bool = False
    """It is for the operation's own limit, and comes with a step's requests."""


class Reservation(NamedTuple):
    intent_id: int
    units: int
    priority: int
    since: float
    until: float

    def is_for(self, request: Request) -> bool:
        return (self.intent_id, self.units) == (request.intent_id, request.units)

    def comes_before(self, request: Request) -> bool:
        """Size must not count, or two requests could each come first in a pool of the other."""
        mine, its = ((-e.priority, e.since, e.intent_id) for e in (self, request))
        return not self.is_for(request) and mine < its


class Pause(NamedTuple):
    kind: str
    since: float
    why: str


class Pool(msgspec.Struct):
    """What is in use of a limit: by one group, or under the empty name, by all."""

    limit: Limit
    group: str = ""
    in_use: int = 0
    started: int = 0
    """The units that started in the last `per` seconds."""
    oldest_start: float | None = None
    reservation: Reservation | None = None

    @property
    def concurrency(self) -> int | None:
        return self.limit.per_group if self.group else self.limit.concurrency

    @property
    def rate(self) -> int | None:
        return self.limit.rate_per_group if self.group else self.limit.rate

    def shortage(self, now: float, request: Request, reserved: int = 0) -> Decision | None:
        """Why the request does not fit, if `reserved` more units are to stay free."""
        units, whose = request.units + reserved, f" by group {self.group!r}" if self.group else ""
        if self.concurrency is not None and self.in_use + units > self.concurrency:
            detail, left = f"{self.in_use} of {self.concurrency} in use{whose}", None
        elif request.is_start and self.rate is not None and self.started + units > self.rate:
            detail = f"{self.started} of {self.rate} used in {duration(self.limit.per)}{whose}"
            left = max((self.oldest_start or now) + self.limit.per - now, 0.001)
        else:
            return None
        if request.units > 1:
            detail += f", and it needs {request.units}"
        return wait("limit", f"waiting: limit {self.limit.name}, {detail}", left)

    def precedence(self, now: float, request: Request) -> Decision | None:
        """Why a request that would fit must let another go first."""
        first = self.reservation
        if not (first and first.comes_before(request) and self.shortage(now, request, first.units)):
            return None
        words = f"waiting: limit {self.limit.name}, for its turn after intent {first.intent_id}"
        return wait("limit", words, min(first.until - now, RENEW_AFTER_S))

    def is_reserved_for(self, request: Request) -> bool:
        return self.reservation is not None and self.reservation.is_for(request)

    def is_owed_to(self, now: float, request: Request, *, is_short: bool) -> bool:
        """Whether a request that must wait is to take or renew the reservation.

        While all ask for one unit, none can be starved by its size, and nothing is reserved.
        """
        if (held := self.reservation) is None:
            return is_short and (request.units > 1 or request.is_for_handler)
        if held.is_for(request):
            return held.until - now <= RESERVED_S - RENEW_AFTER_S
        return is_short and (-request.priority, request.since) < (-held.priority, held.since)

    def count(self, now: float, request: Request) -> None:
        self.in_use += request.units
        if request.is_start:
            self.started += request.units
            self.oldest_start = self.oldest_start or now + self.limit.lead


def deferral(limit: Limit, now: float) -> Decision | None:
    if (left := (limit.deferred_until or 0) - now) <= 0:
        return None
    why = f" ({limit.deferred_why})" if limit.deferred_why else ""
    words = f"waiting: limit {limit.name}, deferred for {duration(round(left, 1))}{why}"
    return wait("deferral", words, left)


def paused(pause: Pause) -> Decision:
    return wait("pause", f"paused: {pause.why}" if pause.why else "paused")


def undefined(name: str) -> Decision:
    return wait("undefined", f"limit {name!r} is not defined; define it with journal.limit()")


def check_limit(name: str, per: Duration, **bounds: int | None) -> Limit:
    check_name(name, "a limit's name")
    for bound, value in bounds.items():
        if value is not None and (type(value) is not int or not 1 <= value <= LARGEST):
            advice = "; for a slower one, raise per" if value and "rate" in bound else ""
            advice = advice or ("; to stop work, use pause()" if value == 0 else "")
            raise InvalidInput(f"{bound} must be a whole number from 1, not {value!r:.80}{advice}")
    if (seconds := check_seconds(per, "per")) < 0.01:
        raise InvalidInput(f"per must be at least 0.01 seconds, not {per!r}")
    return Limit(name, per=seconds)._replace(**bounds)  # type: ignore[arg-type]


def check_units(limit: str | Units) -> Units:
    """A step's `limit`, as the units that it takes of each, in the order of their names."""
    if not isinstance(limit, Mapping):
        return {check_name(limit, "limit"): 1}
    if not 1 <= len(limit) <= _MOST_LIMITS:
        raise InvalidInput(f"limit must name from 1 to {_MOST_LIMITS} limits, not {len(limit):,}")
    for name, units in limit.items():
        check_name(name, "a limit's name")
        if type(units) is not int or not 1 <= units <= LARGEST:
            raise InvalidInput(
                f"the units of limit {name!r} must be a whole number from 1 to {LARGEST:,}, not "
                f"{units!r:.80}; round an estimate up, or count in a smaller unit"
            )
    return dict(sorted(limit.items()))


def label(units: Units) -> str:
    """What rows that wait for the same limits have in common. For one limit, it is its name."""
    return ", ".join(units).encode()[:MAX_NAME_BYTES].decode(errors="ignore")


def check_priority(priority: int) -> int:
    if type(priority) is not int or abs(priority) > LARGEST:
        raise InvalidInput(f"priority must be a whole number that fits 32 bits: {priority!r:.80}")
    return priority


def in_turn(rows: Sequence[tuple[int, int, str, str | None]]) -> list[int]:
    """Order ids, given with priority, group and subjects: highest first, and groups in turn."""
    turns = Counter[tuple[int, str]]()
    keyed, queues = [], defaultdict[str, deque[int]](deque)
    for intent_id, priority, group, subjects in rows:
        turns[priority, group] += 1
        keyed.append((-priority, turns[priority, group], intent_id, subjects))
        if subjects:
            queues[subjects].append(intent_id)
    # A subject's queue keeps its own order, in the positions that its rows have won.
    return [queues[name].popleft() if name else each for _, _, each, name in sorted(keyed)]
