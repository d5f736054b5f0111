"""The order in which a worker takes due rows: by priority, then groups in turn, then the oldest.

Rows that a pause or a limit holds back are skipped by the lane, and never read.
"""

import itertools
import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator

from journal.engine.core import Engine
from journal.engine.flow.gates import Gates, gates, needed
from journal.model.decision import Decision
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import partitions
from journal.store.queries.partitions import Track

_MOST_ROWS_A_QUERY = 128
# A search that was slow is not begun afresh for a multiple of its time. That bounds the share of
# time spent on very many lanes, or on rows that stand behind others in a line.
_CHEAP_SEARCH_S, _REST_FACTOR, _LONGEST_REST_S = 0.002, 20, 5.0
# A row may be committed this long after the time that it is due at.
_COMMIT_S = 0.05

_Groups = OrderedDict[str, float]
"""A track's groups in the order of their turns, each with the time to read on from."""


class Lanes:
    def __init__(self, engine: Engine, warn: Callable[[str], None]) -> None:
        self._engine, self._warn = engine, warn
        self._tracks: dict[int, dict[Track, _Groups]] = {}
        """By priority, highest first."""
        self._served: dict[str, int] = {}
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

    def rows(
        self, tx: Tx, wanted: Callable[[], int], has_room: Callable[[str], bool], skipped: set[int]
    ) -> Iterator[Row]:
        """Due rows in order, while more are `wanted`. Add each to `skipped` before the next."""
        self._list(tx)
        self.room_in = self.deferral_ends_in = None
        open_gates = gates(self._engine, tx)
        for tracks in self._tracks.values():
            waiting, read = dict(tracks), dict[tuple[Track, str], deque[Row]]()
            while waiting:
                if not (count := wanted()):
                    return
                if (lane := self._next_lane(open_gates, waiting, has_room)) is None:
                    break
                track, group = lane
                groups = waiting[track]
                if not (rows := read.get(lane)):
                    most = min(math.ceil(count / len(groups)), _MOST_ROWS_A_QUERY)
                    rows = read[lane] = self._read(tx, track, group, skipped, most)
                    if not rows:
                        del groups[group]
                        continue
                row = rows.popleft()
                groups[group] = (rows[0] if rows else row).next_attempt_at or 0.0
                if tx.writing:
                    groups.move_to_end(group)
                    self._served[group] = next(self._turns)
                yield row

    def _next_lane(
        self, open_gates: Gates, tracks: dict[Track, _Groups], has_room: Callable[[str], bool]
    ) -> tuple[Track, str] | None:
        """The lane whose turn it is. Tracks that cannot go are taken out of `tracks`."""
        best: tuple[tuple[int, float], Track, str] | None = None
        for track, groups in list(tracks.items()):
            group = self._first_free(open_gates, track, groups) if has_room(track.kind) else None
            if group is None:
                del tracks[track]
            elif best is None or (self._served[group], groups[group]) < best[0]:
                best = (self._served[group], groups[group]), track, group
        return None if best is None else best[1:]

    def _first_free(self, open_gates: Gates, track: Track, groups: _Groups) -> str | None:
        names = needed(self._engine.kinds[track.kind].limit, track.awaited_limit)
        if not groups or self._is_held(open_gates.held_back(track.kind, names)):
            return None
        for group in groups:
            if not (group and names and self._is_held(open_gates.held_back("", names, group))):
                return group
        return None

    def _is_held(self, decision: Decision | None) -> bool:
        if decision is None:
            return False
        seconds = decision.due_in or math.inf
        if decision.cause == "limit":
            self.room_in = min(self.room_in or math.inf, seconds)
        elif decision.cause == "deferral":
            self.deferral_ends_in = min(self.deferral_ends_in or math.inf, seconds)
        elif decision.cause == "undefined":
            self._warn(f"intents are held back: {decision.reason}")
        return True

    def _read(
        self, tx: Tx, track: Track, group: str, skipped: Collection[int], most: int
    ) -> deque[Row]:
        engine, began = self._engine, time.monotonic()
        head = track, group, self._tracks[track.priority][track][group]
        rows = partitions.runnable(tx, engine.domain, engine.machine, head, skipped, most)
        if not rows or (rows[0].next_attempt_at or 0.0) > head[2] + 0.002:
            self._spent += time.monotonic() - began  # It has read past rows that cannot run.
        return deque(rows)

    def _list(self, tx: Tx) -> None:
        """Find the lanes with due rows: all of them, or during a rest those with new rows."""
        began, is_afresh = time.monotonic(), self.rest_left() is None
        since = None if is_afresh else min(self._looked_at, tx.now) - _COMMIT_S
        self._looked_at, found = tx.now, dict[Track, dict[str, float]]()
        for track, group, at in partitions.heads(tx, self._engine.domain, since):
            kind = self._engine.kinds.get(track.kind)
            if kind is not None and not kind.passive and track.version <= kind.version:
                found.setdefault(track, {})[group] = at
        known = {track: groups for each in self._tracks.values() for track, groups in each.items()}
        if is_afresh:
            present = {group for heads in found.values() for group in heads}
            self._served = {each: turn for each, turn in self._served.items() if each in present}
            known = {
                track: OrderedDict((each, math.inf) for each in known[track] if each in heads)
                for track, heads in found.items()
                if track in known
            }
        for track, heads in found.items():
            groups = known.setdefault(track, OrderedDict())
            for group, at in sorted(heads.items(), key=lambda head: head[1]):
                groups[group] = min(at, groups.get(group, at))
                if group not in self._served:
                    self._served[group] = next(self._turns)
        self._tracks = {}
        for track in sorted(known, key=lambda each: -each.priority):
            self._tracks.setdefault(track.priority, {})[track] = known[track]
        if is_afresh:
            self._listed_at = time.monotonic()
            self._spent = self._listed_at - began
