"""A shared limit, how much of it is in use, and whether that leaves room for one more."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from journal.model.decision import Decision, wait
from journal.model.errors import InvalidInput, check_seconds
from journal.model.text import check_name, duration

_LARGEST = 2**31 - 1


class Limit(NamedTuple):
    name: str
    concurrency: int | None = None
    rate: int | None = None
    per: float = 1.0
    per_group: int | None = None
    deferred_until: float | None = None
    deferred_why: str | None = None

    @property
    def lead(self) -> float:
        """How far ahead a start is dated, since its effect begins only after the commit."""
        return min(self.per * 0.05, 1.0)


class Pause(NamedTuple):
    kind: str
    since: float
    why: str


class Usage(msgspec.Struct):
    limit: Limit
    groups: Counter[str] = msgspec.field(default_factory=Counter)
    """The permits in use, by group. Work with no group is under the empty name."""
    starts: int = 0
    """How many started in the last `per` seconds."""
    oldest_start: float | None = None

    @property
    def in_use(self) -> int:
        return self.groups.total()

    def held_back(self, now: float, group: str = "", *, is_start: bool = True) -> Decision | None:
        """Why there is no room. Work that only resumes needs a permit, but is not a start."""
        limit = self.limit
        if is_start and limit.deferred_until is not None and limit.deferred_until > now:
            left = limit.deferred_until - now
            why = f" ({limit.deferred_why})" if limit.deferred_why else ""
            return wait(
                "deferral", self._words(f"deferred for {duration(round(left, 1))}{why}"), left
            )
        if limit.concurrency is not None and self.in_use >= limit.concurrency:
            return wait("limit", self._words(f"{self.in_use} of {limit.concurrency} in use"))
        if group and limit.per_group is not None and self.groups[group] >= limit.per_group:
            share = f"{self.groups[group]} of {limit.per_group} in use by group {group!r}"
            return wait("limit", self._words(share))
        if is_start and limit.rate is not None and self.starts >= limit.rate:
            left = max((self.oldest_start or now) + limit.per - now, 0.001)
            spent = f"{self.starts} of {limit.rate} starts in {duration(limit.per)}"
            return wait("limit", self._words(spent), left)
        return None

    def count(self, now: float, group: str, *, is_start: bool = True) -> None:
        self.groups[group] += 1
        if is_start:
            self.starts += 1
            self.oldest_start = self.oldest_start or now + self.limit.lead

    def _words(self, detail: str) -> str:
        return f"waiting: limit {self.limit.name}, {detail}"


def paused(pause: Pause) -> Decision:
    return wait("pause", f"paused: {pause.why}" if pause.why else "paused")


def undefined(name: str) -> Decision:
    return wait("undefined", f"limit {name!r} is not defined; define it with journal.limit()")


def check_limit(limit: Limit) -> Limit:
    check_name(limit.name, "a limit's name")
    for name in "concurrency", "rate", "per_group":
        value = getattr(limit, name)
        if value is not None and (type(value) is not int or not 1 <= value <= _LARGEST):
            advice = {"rate": "; for a slower one, raise per"}.get(name, "") if value else ""
            advice = advice or ("; to stop work, use pause()" if value == 0 else "")
            raise InvalidInput(f"{name} must be a whole number from 1, not {value!r:.80}{advice}")
    if check_seconds(limit.per, "per") < 0.01:
        raise InvalidInput(f"per must be at least 0.01 seconds, not {limit.per!r}")
    return limit


def check_priority(priority: int) -> int:
    if type(priority) is not int or abs(priority) > _LARGEST:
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
