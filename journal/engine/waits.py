"""The only way to wait: for a time, a row, a message or a permit.

A waiter looks, and pauses until one of its topics is woken or it is time to look again. A handler's
durable call does the same. When all its calls wait, the handler is unwound and its row is parked,
holding no thread and no slot.

When to park depends on who waits. If it is the handler's own task, nothing else is likely to
happen, and the row is parked after a moment. If it is a spawned task, a sibling may be at work
between two durable calls, which the engine cannot see. The handler then *rests*: it stays in
memory, without its slot, until it has been quiet for `QUIET_S`. It also rests until the timers
that it has set on its event loop have fired, since they would not outlast its parking.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Self, TypeVar

from journal.engine import loop_timers, notifier
from journal.engine.core import Engine
from journal.engine.loops import SIGNAL_CHECK_S
from journal.engine.replay import permits
from journal.engine.replay.execution import Call, Execution
from journal.engine.runners import Runner
from journal.engine.wakers import Waker
from journal.model import clock
from journal.model.transitions import Blocked, Outcome
from journal.store.database import Topic, Tx

T = TypeVar("T")

QUIET_S = 5.0
_LONGER_QUIET_S = 60.0
"""For a row that was parked too soon once."""
_BRIEF_QUIET_S = 0.05
"""For a handler that cannot rest, or that a test's clock waits for."""
_OWN_LIMIT_QUIET_S = 1.0
"""After this long, a handler gives up a permit that its own spawned calls are waiting for."""
_REST_AFTER_S = 0.005

# The longer a replay would take, the longer it is worth staying.
_LINGER_A_CALL_S, _LONGEST_LINGER_S = 0.001, 5.0
_SHORTEST_POLL_S, _LONGEST_POLL_S = 0.002, 0.1
# In a crowd each polls less often, so that together they cost no more than a few do.
_POLL_A_WAITER_S, _POLL_A_QUEUED_WAITER_S = 0.001, 0.01

_CLOSED_IN_WAIT = Outcome("stopped", "its process closed the journal while it waited in place")


class Wait:
    """Use it in a `with` block. `call` is the durable call that waits, if it is in a handler."""

    def __init__(
        self,
        engine: Engine,
        runner: Runner,
        timeout: float | None = None,
        call: Call | None = None,
        waker: Waker | None = None,
    ) -> None:
        self._owner, self._runner, self.call = engine.owner, runner, call
        self._give_up_at = math.inf if timeout is None else time.monotonic() + timeout
        self.waker = waker or runner.waker()
        self._queue: notifier.Queue | None = None
        self._seen, self._poll, self._look_s = -1, _SHORTEST_POLL_S, 0.0
        self._was_polled = False
        self._timers: loop_timers.Pending | None = None
        """Those that its handler had when it was first due to be parked."""

    def __enter__(self) -> Self:
        self._owner.notifier.subscribe(self.waker, set())
        if self.call is not None:
            self.call.waker = self.waker
        return self

    def __exit__(self, *_: object) -> None:
        self._stand_in(None)
        self._owner.notifier.unsubscribe(self.waker)
        if self.call is not None:
            self.call.set_waiting(False)

    @property
    def left(self) -> float:
        """The seconds before its caller gives up."""
        return self._give_up_at - time.monotonic()

    async def look(self, work: Callable[[Tx], T]) -> T:
        call = self.call

        def with_own_row(tx: Tx) -> T:
            began = time.monotonic()
            if call is not None:
                call.check_row(tx)
            value = work(tx)
            self._look_s = time.monotonic() - began
            return value

        self._seen = self._owner.notifier.count
        self._was_polled = call is not None and call in call.execution.unpolled
        return await self._runner.read(self._owner.database, with_own_row)

    def act(self) -> None:
        """It has found something to do, so the handler is not idle."""
        self._poll = _SHORTEST_POLL_S
        if (call := self.call) is not None:
            with call.execution.lock:
                call.check_wanted()
                call.set_waiting(False)

    def leave_queue(self) -> None:
        self._stand_in(None)

    async def pause(
        self,
        topics: Iterable[Topic],
        due: float | None = None,
        blocked: Blocked | None = None,
        *,
        soon: float = 0.0,
        queue: notifier.Queue | None = None,
        is_busy: bool = False,
        may_skip: bool = True,
    ) -> None:
        """Wait for a topic, or for `due` seconds. With `blocked`, a handler may be unwound instead.

        `soon` is the seconds before anything can come of that. With `queue`, waiters take turns.
        `is_busy` says that the call has work of its own going on meanwhile.
        """
        owner, call, all_topics = self._owner, self.call, set(topics)
        if call is not None:
            all_topics.add(call.execution.row.id)
        is_new = owner.notifier.subscribe(self.waker, all_topics) or queue != self._queue
        is_first = self._stand_in(queue)
        # A commit since the look may have had no one to wake yet.
        has_missed = is_new and is_first and self._seen != owner.notifier.count
        seconds = 0.0 if has_missed else min(self._next_poll(is_first), self.left)
        if is_first and due is not None:
            seconds = min(seconds, due)
        if call is not None and is_busy:
            self.act()
        elif call is not None:
            seconds = min(seconds, await self._wait_in_handler(call, blocked, soon))
            may_skip &= call.blocked is None and not call.execution.busy
        # A test's clock jumps to the due time. It has no say over a server's clock.
        if due and may_skip and is_first and owner.database.is_local and clock.source.skip(due):
            return
        if seconds > 2 * _SHORTEST_POLL_S:
            owner.database.listen_awhile(owner.notifier.on_hint)
        if call is None and not self._runner.is_async:
            seconds = min(seconds, SIGNAL_CHECK_S)
        await self.waker.wait(max(seconds, 0.0))

    def _stand_in(self, queue: notifier.Queue | None) -> bool:
        """Whether it is first in the queue, or in none."""
        if self._queue is not None and self._queue != queue:
            self._owner.notifier.leave(self.waker, self._queue)
        self._queue = queue
        return queue is None or self._owner.notifier.join(self.waker, queue)

    def _next_poll(self, is_first: bool) -> float:
        crowd, poll = len(self._owner.notifier.waiters), self._poll
        self._poll = min(poll * 2, _LONGEST_POLL_S)
        if not is_first:
            return max(_LONGEST_POLL_S, crowd * _POLL_A_QUEUED_WAITER_S)
        if crowd > notifier.FEW and self._queue is None:
            poll = max(poll, crowd * _POLL_A_WAITER_S)
        return max(poll, min(self._look_s * 5, 1.0))

    async def _wait_in_handler(self, call: Call, blocked: Blocked | None, soon: float) -> float:
        """Note that the call waits, and unwind the handler if its time has come.

        Returns the seconds after which to ask again.
        """
        execution, row = call.execution, call.execution.row
        is_late = row.deadline_at is not None and clock.now() >= row.deadline_at
        if self._timers and self._timers.may_fire() and not (is_late or self._owner.closing):
            blocked = None
        with execution.lock:
            call.check_wanted()
            # Past its deadline a row is not started again, so nothing can be repeated.
            call.blocked = None if call.stays and not (is_late and row.ending is None) else blocked
            call.soon = soon
            call.set_waiting(True)
            if self._was_polled:
                execution.unpolled.discard(call)
        if execution.has_permits:
            idle = permits.idle_around(call)
            await permits.release(execution, self._runner, idle)
            if any(each.limit == call.needs_limit for each in idle):
                return 0.0  # It was waiting for this very one.
        if execution.busy:
            return math.inf
        quiet = time.monotonic() - execution.active_at
        if self._owner.closing and call.blocked is None and blocked and not blocked.limit:
            self._stop_for_close(call)
        until_released = await self._release_when_quiet(call, quiet)
        if until_released is not None:
            return until_released
        until_parked = _seconds_until_parked(call, quiet, is_late) if call.blocked else None
        if until_parked == 0:
            if self._has_timers(execution) and not is_late:
                if not self._owner.closing:
                    return 0.0
                execution.attempt.was_cut_short = True  # Whoever replays it sets them again.
            execution.unwind(call)
            until_parked = None
        if until_parked is not None and _is_lingering(call):
            return until_parked
        if quiet < _REST_AFTER_S:
            return _REST_AFTER_S - quiet
        if not execution.unpolled and not execution.attempt.is_resting:
            execution.attempt.scheduler.rest(execution.attempt)
        return math.inf if until_parked is None else until_parked

    def _has_timers(self, execution: Execution) -> bool:
        if execution.timers is None:
            return False
        self._timers = self._timers or loop_timers.Pending(execution)
        return self._timers.may_fire()

    def _stop_for_close(self, call: Call) -> None:
        """A wait in place holds up `close` only for a moment."""
        execution, left = call.execution, self._owner.waits_end_at - time.monotonic()
        if execution.kind.is_built_in or execution.row.attended or left > 0:
            return
        execution.instead = _CLOSED_IN_WAIT
        execution.wake_all()
        raise call.suspended()

    async def _release_when_quiet(self, call: Call, quiet: float) -> float | None:
        """Release the permits that were kept for a sibling's sake, once it must have finished.

        Returns the seconds until then, if the call itself needs one of them.
        """
        execution = call.execution
        if not execution.has_permits:
            return None
        is_needed = permits.is_held_around(call, call.needs_limit)
        left = (_OWN_LIMIT_QUIET_S if is_needed else QUIET_S) - quiet
        if is_needed and left > 0:
            return left
        if not is_needed and any(
            permits.is_held_around(e, e.needs_limit) for e in [*execution.waiting]
        ):
            return _BRIEF_QUIET_S  # To park now would only bring the replay to the same point.
        if is_needed:
            self.act()  # So that no sibling parks the row while the release is on its way.
        if left <= 0:
            await permits.release(execution, self._runner, permits.idle_around(call, is_quiet=True))
        if is_needed:
            with execution.lock:  # Each gets its chance at the permit first.
                execution.active_at = time.monotonic()
                execution.unpolled |= execution.waiting
                execution.wake_all()
        return _REST_AFTER_S if is_needed else None


def _is_lingering(call: Call) -> bool:
    """Whether the handler's own task waits, with no sign of any other at work."""
    execution = call.execution
    if not call.is_direct or execution.row.id in execution.owner.stay_longer:
        return False
    with execution.lock:
        waiting = {scope.task for each in execution.waiting for scope in each.scope.around()}
        return not execution.tasks - waiting - {each.task for each in execution.waiting}


def _seconds_until_parked(call: Call, quiet: float, is_late: bool) -> float:
    """0 if the handler is to be unwound now."""
    execution, owner = call.execution, call.execution.owner
    if is_late:
        allowance = 0.0
    elif _is_lingering(call):
        allowance = _linger(call)
        allowance = (
            0.0 if allowance - quiet <= min(e.soon for e in [*execution.waiting]) else allowance
        )
        allowance = max(allowance, _BRIEF_QUIET_S if execution.has_threads else 0.0)
    elif owner.closing and all(each.blocked for each in [*execution.waiting]):
        execution.attempt.was_cut_short, allowance = True, 0.0
    else:
        allowance = _quiet_time(execution)
    if quiet < allowance or (execution.unpolled and not (is_late or owner.closing)):
        return max(allowance - quiet, _REST_AFTER_S)
    return 0.0


def _linger(call: Call) -> float:
    execution = call.execution
    seconds = execution.attempt.scheduler.linger()
    if not seconds or execution.owner.closing or not clock.is_real():
        return 0.0
    seconds += execution.calls_made * _LINGER_A_CALL_S
    return min(seconds, _LONGEST_LINGER_S, *_share_of_timeouts(execution, 0.1))


def _quiet_time(execution: Execution) -> float:
    stays_longer = execution.row.id in execution.owner.stay_longer
    if not (execution.attempt.can_rest and clock.is_real()):
        return _OWN_LIMIT_QUIET_S if stays_longer else _BRIEF_QUIET_S
    seconds = _LONGER_QUIET_S if stays_longer else QUIET_S
    return min([seconds, *_share_of_timeouts(execution, 0.5)])


def _share_of_timeouts(execution: Execution | None, share: float) -> Iterator[float]:
    """Time spent parked does not count against `attempt_timeout`, but time spent here does. So a
    wait may use only this share of it, and of each ancestor's."""
    active_at = execution.active_at if execution else 0.0
    while execution is not None and execution.due_by < math.inf:
        if timeout := execution.kind.attempt_timeout:
            yield execution.due_by - (1 - share) * timeout - active_at
        execution = execution.attempt.outer


def looks(seconds: float) -> Iterator[None]:
    """To watch what sends no news, such as a process. Yields at once, and last after `seconds`."""
    end, poll = time.monotonic() + seconds, _SHORTEST_POLL_S
    while time.monotonic() < end:
        yield
        time.sleep(max(min(poll, end - time.monotonic()), 0))
        poll = min(poll * 2, _LONGEST_POLL_S)
    yield
