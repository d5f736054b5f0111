"""The order of events in one body: a handler's, or that of a step which makes durable calls.

The problem. A replay has every recorded result at once. Handed out as they are asked for, they
would give a race another winner, and a timeout nothing to time out.

The solution, which is also Temporal's, is to record the order and follow it. There are two kinds
of event: a call began, and a call's outcome was handed over. Both are numbered, and the numbers go
into the call's own record. A replay hands over an outcome only when every earlier event has
happened again, and starts new work only when all have.

A result is numbered before it is written, and handed over only afterwards. Other things can happen
in between, and must come first in the order. So such numbers are reserved `_GAP` apart, and an
event that happens at once takes the next number after the last event that really happened.

Nothing here waits or does I/O. `handler/calls.py` asks how long to wait, under the execution's
lock, and does the waiting.
"""

import heapq
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Collection
from typing import NamedTuple

import msgspec

from journal.engine.context import Task
from journal.engine.replay.changes import Changes, depend_on
from journal.model.history import CallRecord

GRACE_S = 1.0
"""How long a replay waits for an event, beyond the time that the first run took to get there."""

_GAP = 1 << 20
_PROMPT_S = 0.01
"""A call that begins this soon after an event of its own task is a reaction to that event."""
_SLICE_S = 0.05
"""Patience is spent in slices, so that time in which the process could not run does not count."""
_BLOCKED_LOOP_S = 2.0
# There is no telling when a thread has reacted to an outcome, so the next one waits a moment.
_THREAD_S, _REPLAYED_THREAD_S = 0.003, 0.025

_serials = itertools.count()


class _Event(NamedTuple):
    number: int
    is_end: bool
    record: CallRecord


class Ticket(msgspec.Struct, eq=False):
    """A call's place in the queue of those that wait for their turn."""

    record: CallRecord
    number: float
    """Infinite if it has none yet, and so comes after all that have."""
    task: Task
    is_gate: bool = False
    """It waits to start new work, not to hand over an outcome."""
    was_cancelled: bool = False
    wake: Callable[[], object] | None = None
    is_void: bool = False


class Order:
    def __init__(
        self,
        path: str,
        records: dict[str, CallRecord],
        unsaved: dict[str, CallRecord],
        fence: int,
        paced: Collection[int],
        is_async: bool,
        changes: Changes | None,
    ) -> None:
        """`records` are the body's own, and `unsaved` gets those whose numbers change.

        Outcomes from the attempts whose fences are `paced` come no sooner than they did then.
        """
        self.path, self._records, self._unsaved = path, records, unsaved
        self._fence, self._paced, self._is_async = fence, paced, is_async
        self._changes = changes
        ordered = [each for each in records.values() if each.began]
        events = [_Event(each.began or 0, False, each) for each in ordered]
        events += [_Event(each.ended, True, each) for each in ordered if each.ended]
        self.expected = deque(sorted(events, key=lambda event: event.number))
        """The recorded events that have not happened again. It may start with some that have."""
        self._position = self._reserved = self.expected[-1].number if events else 0
        self.last_began = max((each.began or 0 for each in ordered), default=0)
        self.fences = {each.fence for each in ordered}
        self.can_pace = any(each.ended and each.fence not in paced for each in ordered)
        """Whether the replay could still be made more like the first run."""
        self._arrived: set[str] = set()
        self._passed: set[str] = set()
        self._queue: list[tuple[float, float, int, Ticket]] = []
        self._own_ticket: Ticket | None = None

        self.has_spawned = any(each.spawned for each in ordered)
        self.has_skipped = False
        self.out_of_step: CallRecord | None = None
        """The call at which a fast replay may have left the first run's way because of a timer."""
        self.events = self.quiet_since = 0
        """How many events there have been, and how many when the handler last had time to react."""
        self.started = self._event_at = self._checked_at = self.handed_at = time.monotonic()
        self._stalled, self._grace = 0.0, GRACE_S
        self._follows: str | None = None
        self._last_outcome: tuple[Task, CallRecord] | None = None
        self.last_handed: CallRecord | None = None
        self._held_until = 0.0
        self._causes: list[tuple[CallRecord, str | None, str | None]] = []
        """Each call of this run, with the outcomes that it is known to have come from."""

    def begin(
        self, record: CallRecord, task: Task, follows: str | None, spawned: bool, is_alone: bool
    ) -> None:
        """A call has begun. `follows` is the call whose outcome its task last got."""
        now = time.monotonic()
        prompt = now - self._event_at < _PROMPT_S and (is_alone or follows == self._follows)
        self._causes.append((record, follows, self._follows if prompt else None))
        if record.began and record.name in self._records:
            self._arrived.add(record.name)
            if not record.ended:
                record.began_s = now - self.started
            self._wake_head()
        else:
            if self.expected and not prompt:
                self._suspect_timer()
            record.began = self.last_began = self._position = self._position + 1
            record.body, record.ended, record.began_s = self.path, 0, now - self.started
            record.prompt, record.spawned = prompt, spawned
            self._records[record.name] = self._unsaved[record.name] = record
        if (last := self._last_outcome) and (last[0] == task or last[1].name == follows):
            self._held_until, self._last_outcome = 0.0, None  # Its thread has reacted.
        self.has_spawned |= spawned
        self.events += 1
        self._event_at, self._stalled, self._follows = now, 0.0, follows

    def note_thread_left(self, thread: int) -> None:
        """It has done all that it will about its last outcome, but for passing on its result."""
        if self._last_outcome and self._last_outcome[0] == thread:
            self._held_until, self._last_outcome = time.monotonic() + _THREAD_S, None
            self._wake_head()

    def _suspect_timer(self) -> None:
        """A call that the first run did not make, out of the blue, while an outcome is held."""
        if (head := self._head()) and head.record.ended == head.number:
            self.out_of_step = self.out_of_step or (head.record if self.can_pace else None)

    @property
    def is_replaying(self) -> bool:
        return self._next_expected() is not None

    @property
    def has_queue(self) -> bool:
        return self._head() is not None

    def reserve(self, record: CallRecord, task: Task) -> Ticket:
        """Number an outcome that is about to be written."""
        if self._arrived:
            self._passed.add(record.name)
        record.ended = self._reserved = max(self._reserved, self._position) + _GAP
        record.ended_s, record.fence = time.monotonic() - self.started, self._fence
        heapq.heappush(
            self._queue, (record.ended, 0.0, 0, ticket := Ticket(record, record.ended, task))
        )
        return ticket

    def enqueue(self, record: CallRecord, task: Task, *, is_own: bool, since: float) -> Ticket:
        """Queue an outcome that needs no write, or with an infinite `since`, new work.

        Among outcomes that have no number, the one that has been ready `since` longest is first.
        """
        if (is_gate := since == math.inf) and record.ended:
            self.unorder_end(record)
        ticket = Ticket(record, record.ended or math.inf, task, is_gate)
        heapq.heappush(self._queue, (ticket.number, since, next(_serials), ticket))
        if is_own:
            self._own_ticket = ticket
            self._wake_head()
        return ticket

    def seconds_to_wait(self, ticket: Ticket) -> float:
        """0 if it is this ticket's turn. Otherwise it is woken sooner, if its turn comes sooner."""
        now, record = time.monotonic(), ticket.record
        if (head := self._head()) is not ticket:
            is_on_loop = head is not None and not isinstance(head.task, int)
            is_stuck = now - max(self._checked_at, self._event_at) > _BLOCKED_LOOP_S
            # A thread must not wait for a loop that a handler has blocked to wait for the thread.
            return 0.0 if is_on_loop and is_stuck and isinstance(ticket.task, int) else GRACE_S
        self._stalled += min(now - max(self._checked_at, self._event_at), 2 * _SLICE_S)
        self._checked_at = now
        while (event := self._next_expected()) is not None and event.number < ticket.number:
            if event.is_end or not self._gives_up_on(event.record):
                return _SLICE_S
        if ticket.is_gate:
            return 0.0
        if record.interrupted:
            is_overdue = self._stalled >= record.ended_s + GRACE_S
            return 0.0 if ticket.was_cancelled or is_overdue else _SLICE_S
        return min(max(self._earliest(ticket) - now, 0.0), _SLICE_S)

    def _gives_up_on(self, record: CallRecord) -> bool:
        """Skip a call that has not come, unless it still may. The record then says so for good."""
        own = self._own_ticket
        # A task that waits here cannot make the call, so there is no use in waiting for it.
        is_behind_own = own is not None and not own.is_void and not record.spawned
        if not is_behind_own and self._stalled < self._patience(record):
            return False
        # The call before it ended another way this time, as when it is tried again.
        is_explained = is_behind_own and own and own.record.name in self._arrived and own.is_gate
        if not is_explained and self._timer_may_have_led_to(record):
            self.out_of_step = self.out_of_step or record
            return False
        is_later = is_explained and own and 0 < (own.record.began or 0) < (record.began or 0)
        if is_later and record.given is None:  # That call came to an end which left no record.
            depend_on(None, record)
        self._passed.add(record.name)
        self._arrived.add(record.name)
        record.began = record.ended = 0
        self._unsaved[record.name] = record
        if self._changes is not None:
            self._changes.note_skipped(record)
        self.has_skipped, self._grace = True, self._grace if is_behind_own else _SLICE_S
        return True

    def _patience(self, record: CallRecord) -> float:
        # No timer that led to it can have been longer than the body had run by then.
        return self._grace + (min(record.began_s, GRACE_S) if record.prompt else record.began_s)

    def _timer_may_have_led_to(self, record: CallRecord) -> bool:
        """A prompt call is suspected too where a slow replay costs little."""
        has_timers = self._is_async or self.has_spawned
        return has_timers and (not record.prompt or record.began_s <= GRACE_S) and self.can_pace

    def finish(self) -> None:
        """The body has returned. Note a call that only a timer may have kept it from making."""
        missing = (e.record for e in self.expected if e.record.name not in self._arrived)
        if (record := next(missing, None)) and self._timer_may_have_led_to(record):
            self.out_of_step = self.out_of_step or record

    def _earliest(self, ticket: Ticket) -> float:
        """When an outcome whose turn has come may be handed over, on the monotonic clock."""
        record, earliest = ticket.record, self._held_until
        if not self.is_recorded(record):
            return earliest
        if self._last_outcome and isinstance(task := self._last_outcome[0], int):
            gap = record.ended_s - self._last_outcome[1].ended_s
            if task != ticket.task:
                earliest = max(earliest, self.handed_at + min(gap, _REPLAYED_THREAD_S))
        if record.fence in self._paced:
            # `ended_s` is from before the write. The reaction to it tells when it was handed over.
            at, after = record.ended_s, self.expected[1] if len(self.expected) > 1 else None
            if after and not after.is_end and after.record.prompt:
                at = max(
                    at, after.record.began_s - 0.001 if after.record.fence == record.fence else 0
                )
            earliest = max(earliest, self.started + at)
        return earliest

    def hand_over(self, record: CallRecord, ticket: Ticket | None, task: Task) -> None:
        """The call's task gets its outcome now."""
        now, queue = time.monotonic(), self._queue
        if ticket is not None:
            ticket.is_void = True
            while queue and queue[0][3].is_void:
                heapq.heappop(queue)
        if not record.ended:
            self._number_now(record, now)
        elif record.ended > self._position:  # It was reserved in this run.
            if queue and queue[0][0] < record.ended:
                self._number_now(record, now)
            self._position = record.ended
        if self._arrived:
            self._passed.add(record.name)
        if self.has_spawned and isinstance(task, int):
            self._held_until = now + _THREAD_S
        self.events += 1
        self._event_at = self.handed_at = now
        self.last_handed = record
        self._stalled, self._follows, self._last_outcome = 0.0, record.name, (task, record)
        if queue:
            self._wake_head()

    def interrupt(self, record: CallRecord) -> None:
        """The call's task has been cancelled, for the first time."""
        record.interrupted = True
        self._passed.add(record.name)
        self._number_now(record, time.monotonic())

    def _number_now(self, record: CallRecord, now: float) -> None:
        record.ended = self._position = self._position + 1
        record.ended_s, record.fence = now - self.started, self._fence
        self._unsaved[record.name] = record

    def is_recorded(self, record: CallRecord) -> bool:
        """Whether its outcome is from an earlier run, and is still to be handed over in this."""
        return record.ended > 0 and record.name in self._arrived and record.name not in self._passed

    def is_built_on(self, record: CallRecord) -> bool:
        """Whether the handler is known to have got this outcome, and to have gone on from it."""
        return record.ended < self.last_began

    def unorder_end(self, record: CallRecord) -> None:
        """The recorded outcome no longer stands, so the next one gets a new number."""
        self.take_back(record, None)
        record.ended, record.interrupted = 0, False
        self._passed.add(record.name)
        self._unsaved[record.name] = record

    def unorder_sequels(self, names: set[str]) -> None:
        """These calls will be tried again, which is new work. What came of their outcomes cannot
        happen again before that, so the next replay must not wait for it."""
        for record, *causes in self._causes:
            if not names.isdisjoint(causes):
                names.add(record.name)
                record.began = record.ended = 0
                self._unsaved[record.name] = record

    def take_back(self, record: CallRecord, error: CallRecord | None) -> None:
        """Note on the calls that began after this outcome that they may have depended on it."""
        if record.ended and self.is_built_on(record):
            for later in self._records.values():
                if later.function is not None and (later.began or 0) > record.ended:
                    depend_on(error, later)
                    self._unsaved[later.name] = later

    def withdraw(self, record: CallRecord, ticket: Ticket | None) -> None:
        """The call no longer waits for this turn."""
        if ticket is not None:
            ticket.is_void = True
        self._passed.add(record.name)
        self._wake_head()

    def _next_expected(self) -> _Event | None:
        while self.expected:
            event = self.expected[0]
            if event.record.name not in (self._passed if event.is_end else self._arrived):
                return event
            self.expected.popleft()
        return None

    def _head(self) -> Ticket | None:
        queue = self._queue
        while queue and queue[0][3].is_void:
            heapq.heappop(queue)
        return queue[0][3] if queue else None

    def _wake_head(self) -> None:
        if (head := self._head()) is not None and head.wake is not None:
            head.wake()
