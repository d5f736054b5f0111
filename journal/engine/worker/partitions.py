"""The order in which a worker takes due rows: by priority, then groups in turn, then the oldest.

Pending rows that agree in kind, version, priority and awaited limit form a queue, and each group's
part of that is a partition. A partition's rows lie together in one index and are held back
together, so of those that a pause or a limit holds back, at most the first is read.
"""

import itertools
import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator

from journal.engine.core import Engine
from journal.engine.limits import Limits, Obstacle, WorkerLimits
from journal.model import clock
from journal.model.flow import RENEW_AFTER_S
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import partitions
from journal.store.queries.partitions import Queue

_MOST_ROWS_A_QUERY = 128
# A search that was slow is not begun afresh for a multiple of its time. That bounds the share of
# time spent on very many partitions, or on rows that stand behind others in a queue.
_CHEAP_SEARCH_S, _REST_FACTOR, _LONGEST_REST_S = 0.002, 20, 5.0
# A row may be committed this long after the time that it is due at.
_COMMIT_S = 0.05

# The more groups are over their own rate, the less often each is looked at.
_FEW_GROUPS, _REST_A_GROUP_S, _LONGEST_GROUP_REST_S = 4, 0.004, 3.0

_Groups = OrderedDict[str, float]
"""A queue's groups in the order of their turns, each with the time to read on from."""


class Partitions:
    def __init__(self, engine: Engine, warn: Callable[[str], None]) -> None:
        self._engine, self._warn = engine, warn
        self._queues: dict[int, dict[Queue, _Groups]] = {}
        """By priority, highest first."""
        self._served: dict[str, int] = {}
        self._names: dict[Queue, list[str]] = {}
        """The limits of each queue, once this search has read one of its rows."""
        self._resting: dict[tuple[Queue, str], float] = {}
        """Partitions that are over their group's rate, and when to read each again."""
        self._over_rate: set[tuple[Queue, str]] = set()
        """Those that have been so since they last had a turn."""
        self._turns = itertools.count()
        self._listed_at = self._spent = self._looked_at = 0.0
        self.room_in: float | None = None
        """If the last search met a full limit: the seconds until it has room, or infinity."""
        self.deferral_ends_in: float | None = None

    def rest_left(self) -> float | None:
        """How long until a search starts afresh; None if the next one does."""
        rest = min(self._spent * _REST_FACTOR, _LONGEST_REST_S)
        left = self._listed_at + rest - time.monotonic()
        return left if left > 0 and self._spent > _CHEAP_SEARCH_S else None

    def start_afresh(self) -> None:
        self._spent = 0.0

    def pages(
        self, tx: Tx, wanted: Callable[[], int], own: WorkerLimits, skipped: set[int]
    ) -> Iterator[list[Row]]:
        """Due rows in order, each once, while more are `wanted`.

        Where partitions take turns, or a limit may fill, they come one at a time.
        """
        if not wanted():
            return
        self._list(tx)
        self.room_in = self.deferral_ends_in = None
        limits, held = Limits(self._engine, tx), set[tuple[Queue, str]]()
        self._names.clear()
        self._resting = {each: at for each, at in self._resting.items() if at > tx.now}
        if self._resting:
            held.update(self._resting)
            self.room_in = min(self._resting.values()) - tx.now
        for queues in self._queues.values():
            waiting, read = dict(queues), dict[tuple[Queue, str], deque[Row]]()
            while waiting:
                if not (count := wanted()):
                    return
                if (partition := self._next_partition(limits, waiting, held, own)) is None:
                    break
                queue, group = partition
                groups = waiting[queue]
                if not (rows := read.get(partition)):
                    most = min(math.ceil(count / len(groups)), _MOST_ROWS_A_QUERY)
                    rows = read[partition] = self._read(tx, queue, group, skipped, most)
                    if not rows:
                        del groups[group]
                        continue
                is_limited = queue.awaited_limit or self._engine.kinds[queue.kind].limit
                if is_limited and (obstacle := self._obstacle(limits, queue, rows[0])):
                    if obstacle.must_reserve:
                        yield [rows[0]]  # So that the search is made again, by a writer.
                    held.add(partition)
                    if obstacle.stops_others:
                        del waiting[queue]
                    elif obstacle.is_groups_own:
                        groups.move_to_end(group)
                        self._rest(tx, partition, obstacle)
                    continue
                is_alone = len(waiting) == len(groups) == 1 and queue.kind not in own.by_kind
                size = min(len(rows), count) if is_alone and not is_limited else 1
                page = [rows.popleft() for _ in range(size)]
                groups[group] = (rows[0] if rows else page[-1]).next_attempt_at or 0.0
                if tx.writing:
                    groups.move_to_end(group)
                    self._over_rate.discard(partition)
                    self._served[group] = next(self._turns)
                skipped.update([row.id for row in page])
                yield page

    def _next_partition(
        self,
        limits: Limits,
        queues: dict[Queue, _Groups],
        held: set[tuple[Queue, str]],
        own: WorkerLimits,
    ) -> tuple[Queue, str] | None:
        """The partition whose turn it is. Queues that cannot go are taken out of `queues`."""
        best: tuple[tuple[int, float], Queue, str] | None = None
        for queue, groups in list(queues.items()):
            may_go = own.has_room(queue.kind) and not limits.pause(queue.kind)
            others = (each for each in groups if (queue, each) not in held) if may_go else ()
            group = next((each for each in others if not self._is_full(limits, queue, each)), None)
            if group is None:
                del queues[queue]
            elif best is None or (self._served[group], groups[group]) < best[0]:
                best = (self._served[group], groups[group]), queue, group
        return None if best is None else best[1:]

    def _obstacle(self, limits: Limits, queue: Queue, row: Row) -> Obstacle | None:
        """What holds back a partition's first row. The rest wait behind it, whatever their size."""
        requests = limits.to_claim(row, self._engine.kinds[queue.kind].limit)
        self._names[queue] = [each.name for each in requests]
        if (found := limits.obstacle(requests, reserves=True)) is None:
            return None
        decision, seconds = found.decision, found.decision.due_in or math.inf
        if decision.cause == "limit":
            if clock.is_real() and any(each.units > 1 for each in requests):
                seconds = min(seconds, RENEW_AFTER_S)
            self.room_in = min(self.room_in or math.inf, seconds)
        elif decision.cause == "deferral":
            self.deferral_ends_in = min(self.deferral_ends_in or math.inf, seconds)
        else:
            self._warn(f"intents are held back: {decision.reason}")
        return found

    def _rest(self, tx: Tx, partition: tuple[Queue, str], obstacle: Obstacle) -> None:
        """Only a corrected estimate or a new bound could give it room before its time."""
        if (seconds := obstacle.decision.due_in) and not obstacle.must_reserve:
            self._over_rate.add(partition)
            crowd = len(self._over_rate) - _FEW_GROUPS
            seconds = min(seconds, crowd * _REST_A_GROUP_S, _LONGEST_GROUP_REST_S)
            self._resting[partition] = tx.now + seconds

    def _is_full(self, limits: Limits, queue: Queue, group: str) -> bool:
        """Whether a group holds all that it may of a limit, so that its rows need not be read."""
        if not any(limits.is_full_for(name, group) for name in self._names.get(queue, ())):
            return False
        self.room_in = self.room_in or math.inf
        return True

    def _read(
        self, tx: Tx, queue: Queue, group: str, skipped: Collection[int], most: int
    ) -> deque[Row]:
        engine, began = self._engine, time.monotonic()
        head = queue, group, self._queues[queue.priority][queue][group]
        rows = partitions.runnable(tx, engine.domain, engine.machine, head, skipped, most)
        if not rows or (rows[0].next_attempt_at or 0.0) > head[2] + 0.002:
            self._spent += time.monotonic() - began  # It has read past rows that cannot run.
        return deque(rows)

    def _list(self, tx: Tx) -> None:
        """Find the partitions with due rows: all of them, or during a rest those with new rows."""
        began, is_afresh = time.monotonic(), self.rest_left() is None
        since = None if is_afresh else min(self._looked_at, tx.now) - _COMMIT_S
        self._looked_at, found = tx.now, dict[Queue, dict[str, float]]()
        for queue, group, at in partitions.heads(tx, self._engine.domain, since):
            kind = self._engine.kinds.get(queue.kind)
            if kind is not None and not kind.passive and queue.version <= kind.version:
                found.setdefault(queue, {})[group] = at
        known = {queue: groups for each in self._queues.values() for queue, groups in each.items()}
        if is_afresh:
            present = {group for heads in found.values() for group in heads}
            self._served = {each: turn for each, turn in self._served.items() if each in present}
            self._over_rate = {(q, each) for q, each in self._over_rate if each in found.get(q, ())}
            known = {
                queue: OrderedDict((each, math.inf) for each in known[queue] if each in heads)
                for queue, heads in found.items()
                if queue in known
            }
        for queue, heads in found.items():
            groups = known.setdefault(queue, OrderedDict())
            for group, at in sorted(heads.items(), key=lambda head: head[1]):
                groups[group] = min(at, groups.get(group, at))
                if group not in self._served:
                    self._served[group] = next(self._turns)
        self._queues = {}
        for queue in sorted(known, key=lambda each: -each.priority):
            self._queues.setdefault(queue.priority, {})[queue] = known[queue]
        if is_afresh:
            self._listed_at = time.monotonic()
            self._spent = self._listed_at - began
