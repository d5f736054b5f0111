"""Judging a diary by the guarantees. It imports nothing of the product, and predicts nothing.

Tasks and threads make each run of a handler differ, so it asks only whether each thing that
happened was allowed, given what had happened before. Where the rules leave a choice, both pass.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from replay import shapes

_SCRIPTED = {"StepError", "OwnError", "Rejected", "Failed", "TimeoutError"}
_NO_OUTCOME = {"Suspended", "CancelledError", "Defer", "Cancelled"}
_ENDINGS = {"Rejected", "Failed", "Cancelled"}
_STEPS = shapes.Step | shapes.Transact
_WAITS = shapes.Sleep | shapes.Receive


class Breach(NamedTuple):
    rule: str
    number: int | None
    entry: int
    """Where in the diary it showed."""
    detail: str = ""


def _types(errors):
    return {line.split()[0] for line in errors}


@dataclass
class StepFailure:
    """The last error that a step gave its handler, and what a replay owes it."""

    errors: list
    visit: int
    owed: str = "either"  # or "the same error", or "a new run"
    caught_at: int | None = None
    pinned: bool = False
    """Its `except` block made a durable call, or a wait followed: no error may forget it."""
    perhaps_pinned: bool = False
    awaits_record_of: int | None = None
    """A step around it that has ended in it. A kill before that is recorded changes nothing."""
    is_last_news: bool = True
    """It is new in this visit, and no call has come to anything that began after it."""
    raised_at: int = 0
    ended_a_task: bool = False


@dataclass
class Visit:
    number: int
    part: str
    left: bool = False
    errors: list = field(default_factory=list)
    calls_behind: list = field(default_factory=list)
    killed: bool = False
    """Its process died before the next visit, so perhaps before its ending was written."""
    unwound: bool = False
    """One of its calls was told to wait, whether or not the handler heard of it."""


class Oracle:
    def __init__(self, plan, attempts):
        self._places, self._attempts = plan.places, attempts
        self.breaches, self._at = [], 0
        self._visits = {}  # The latest of each operation.
        self._last_handler_visit = {}
        self._row_ids = {}
        self._setbacks = Counter()  # Errors and kills since an operation last made progress.
        self._spent_a_policy = set()
        self._running = Counter()
        self._runs = Counter()
        self._endings = defaultdict(list)
        self._unrecorded_success = set()
        self._values, self._child_errors, self._failures = {}, {}, {}
        self._called_at, self._first_called_at, self._interrupted = {}, {}, set()
        self._emitted = defaultdict(list)
        self._may_interrupt = False  # An error may make a task group cancel its tasks.
        self._may_be_cancelled, self._cancelled_at = False, None

    def read(self, entries):
        for self._at, (what, number, visit, *details) in enumerate(entries):
            place = None if number is None else self._places[number]
            getattr(self, f"_on_{what}")(place, visit, *details)
        return self.breaches

    def _breach(self, rule, place, detail=""):
        self.breaches.append(Breach(rule, place and place.number, self._at, str(detail)))

    def _is_over(self, place, visit):
        """Whether the handler, or a step around this call, has already returned or raised."""
        latest = self._visits[place.operation]
        return latest.number != visit or latest.left or not all(map(self._running.get, place.steps))

    def _failures_in(self, operation):
        return [
            (self._places[number], failure)
            for number, failure in self._failures.items()
            if self._places[number].operation == operation
        ]

    # Handlers

    def _on_enter(self, place, visit, part, row_id):
        number, last = place.number, self._visits.get(place.number)
        if self._row_ids.setdefault(number, row_id) != row_id:
            self._breach("G9: one call made two rows", place)
        if busy := [n for n in +self._running if self._places[n].operation == number]:
            self._breach("G10: an attempt began beside a step of the last", place, busy)
        if last is not None:
            self._follow(place, last, part)
        elif part == "undo" and not self._may_give_up(number):
            self._breach("an undo ran with nothing to undo", place)
        self._visits[number] = Visit(visit, part)
        if part == "body":
            self._last_handler_visit[number] = self._visits[number]
        self._check_concurrency(place)

    def _follow(self, place, last, part):
        if not last.left and not last.killed:
            self._breach("G10: two attempts ran at once", place)
        if last.part == "undo" and part == "body":
            self._breach("a handler ran after its undo", place)
        final = not last.errors or (
            _types(last.errors) - _SCRIPTED == set() and ("Rejected" in _types(last.errors))
        )
        if last.left and final and last.part == part and not (last.killed or last.unwound):
            self._breach("G10: it ran again after it had ended", place, last.errors)
        if last.part == "body" and part == "undo":
            self._check_giving_up(
                place, last, "rejected" if "Rejected" in _types(last.errors) else "failed"
            )
        if last.errors:
            self._after_error(place, last)

    def _after_error(self, place, last):
        """What an attempt's error does to the errors of its steps."""
        types = _types(last.errors)
        certain = not last.killed and not last.unwound and types <= _SCRIPTED
        is_own = types == {"OwnError"} and not last.calls_behind
        from_steps = (
            len(last.calls_behind) == len(last.errors)
            and all(isinstance(self._places[n].shape, _STEPS) for n in last.calls_behind)
            and not any(line.startswith("OwnError around") for line in last.errors)
        )
        for step, failure in self._failures_in(place.number):
            if step.number in last.calls_behind:
                self._retry(step, failure, certain)
            elif failure.pinned or failure.owed != "the same error":
                continue
            elif is_own and certain and failure.visit == last.number and not failure.perhaps_pinned:
                failure.owed = "a new run"
            elif failure.ended_a_task and failure.is_last_news:
                failure.owed = "either"  # Its task died of it, and nothing was done about it.
            elif not from_steps and not types <= {"Suspended", "CancelledError"}:
                failure.owed = "either"

    def _retry(self, step, failure, certain):
        has_own_policy = getattr(step.shape, "retry", 0)
        failure.owed = "a new run" if certain and not has_own_policy else "either"
        failure.pinned, failure.perhaps_pinned = False, failure.pinned or failure.perhaps_pinned

    def _check_concurrency(self, place):
        for other in self._places[: place.number]:
            if isinstance(other.shape, shapes.Map):
                members = [
                    p for p in self._places if any(p.shape is m for m in other.shape.members)
                ]
                visits = filter(None, (self._visits.get(member.number) for member in members))
                if sum(not (v.left or v.killed) for v in visits) > other.shape.concurrency:
                    self._breach("a map ran too many at once", other)

    def _on_leave(self, place, visit, errors, calls_behind):
        latest = self._visits[place.number]
        if latest.number != visit:
            return
        latest.left, latest.errors, latest.calls_behind = True, errors, calls_behind
        self._may_interrupt |= place.number == 0 and not errors  # Its worker may now stop.
        self._setbacks[place.number] += bool(_types(errors) - _NO_OUTCOME)
        if _types(errors) & _NO_OUTCOME:
            self._perhaps_pin(place.number)
        if any(map(self._has_spent_policy, calls_behind)):
            self._spent_a_policy.add(place.number)

    def _has_spent_policy(self, number):
        """Whether this step, or one inside it, has failed as often as its own policy allows."""
        return any(
            0 < getattr(each.shape, "retry", 0) <= len(self._endings[each.number])
            for each in self._places
            if number in (each.number, *each.steps)
        )

    def _on_kill(self, *_):
        self._running.clear()
        self._unrecorded_success.clear()
        for visit in self._visits.values():
            visit.killed = True
        for place in self._places:
            self._setbacks[place.number] += 1
        for failure in self._failures.values():
            is_unsure = failure.awaits_record_of is not None or not failure.perhaps_pinned
            if failure.owed == "a new run" and is_unsure:
                failure.owed = "either"

    def _may_give_up(self, number):
        """A step whose own policy is spent ends its operation, unless its error is caught."""
        return self._setbacks[number] >= self._attempts or number in self._spent_a_policy

    def _check_giving_up(self, place, last, state):
        if state == "rejected" and "Rejected" not in _types(last.errors):
            self._breach("it was rejected without a rejection", place)
        if state == "failed" and not self._may_give_up(place.number):
            self._breach("it failed with attempts left since its last progress", place)

    # The insides of steps

    def _on_start(self, place, visit):
        number = place.number
        if self._running[number]:
            self._breach("G10: a step ran beside itself", place)
        if self._visits[place.operation].number != visit:
            self._breach("G10: a step of an earlier attempt began", place)
        if number in self._values or number in self._unrecorded_success:
            self._breach("G10: a step that had succeeded ran again", place)
        if self._was_called_in_vain(place):
            self._breach("a step that was called after a cancellation began", place)
        failure = self._failures.pop(number, None)
        if failure and failure.owed == "the same error":
            self._breach("G9: a step whose error was caught ran again", place)
        self._running[number] += 1
        self._runs[number] += 1
        self._check_limits(place)

    def _check_limits(self, place):
        """Steps with nothing inside are surely at work, and so is all that is around them."""
        holders = defaultdict(set)
        for each in map(self._places.__getitem__, +self._running):
            is_leaf = not getattr(each.shape, "body", ())
            is_late = getattr(each.shape, "how", None) == "hang"
            if is_leaf and not is_late and all(map(self._running.get, each.steps)):
                around = each.operation, *each.steps, each.number
                innermost = {getattr(self._places[n].shape, "limit", None): n for n in around}
                for limit in innermost.keys() - {None}:
                    holders[limit].add(innermost[limit])
        if any(len(each) > 1 for each in holders.values()):
            self._breach("a limit was exceeded", place, dict(holders))

    def _on_end(self, place, visit, run, errors, calls_behind):
        self._running[place.number] -= 1
        self._endings[place.number].append(errors or [place.number, run])
        is_plain = (
            not getattr(place.shape, "body", ()) and getattr(place.shape, "how", "") != "hang"
        )
        if errors == ["CancelledError"] and is_plain and not self._may_interrupt:
            self._breach("G10: a step was interrupted, and nothing had failed", place)
        self._may_interrupt |= bool(_types(errors) & _SCRIPTED)
        if not errors and getattr(place.shape, "how", None) != "hang":
            self._unrecorded_success.add(place.number)
        if not errors or _types(errors) <= {"Suspended", "CancelledError"}:
            return
        for step, failure in self._failures_in(place.operation):
            if step.number in calls_behind:
                self._retry(step, failure, _types(errors) <= _SCRIPTED)
                failure.awaits_record_of = place.number
            elif place.number in step.steps and not failure.pinned:
                failure.owed = "either"

    def _on_cancelling(self, *_):
        self._may_be_cancelled = self._may_interrupt = True

    def _on_cancelled(self, *_):
        self._cancelled_at = self._cancelled_at or self._at

    def _was_called_in_vain(self, place):
        """Whether the root was cancelled before this call, and waits for what makes it."""
        if self._cancelled_at is None or self._called_at[place.number] < self._cancelled_at:
            return False
        while place.operation is not None:
            place = self._places[place.operation]
            if place.shape.submitted or self._visits[place.number].part == "undo":
                return False
        return True

    def _on_reach(self, place, visit):
        self._may_interrupt = True

    def _on_emitted(self, place, visit, run):
        self._emitted[place.number].append((visit, run))

    # What handlers see

    def _on_call(self, place, visit, handling):
        self._called_at[place.number] = self._at
        self._first_called_at.setdefault(place.number, self._at)
        for number in self._failures.keys() & handling:
            self._failures[number].perhaps_pinned = True
        self._note_possible_wait(place)

    def _note_possible_wait(self, place):
        if isinstance(place.shape, _WAITS | shapes.Operation | shapes.Map):
            self._perhaps_pin(place.operation)

    def _perhaps_pin(self, operation):
        for _, failure in self._failures_in(operation):
            failure.perhaps_pinned = True

    def _pin(self, place, visit, handling):
        self._note_possible_wait(place)
        if self._is_over(place, visit):
            return
        for step, failure in self._failures_in(place.operation):
            failure.is_last_news &= self._called_at[place.number] < failure.raised_at
            if failure.awaits_record_of == place.number:
                failure.awaits_record_of = None
            if failure.owed == "the same error" and failure.visit == visit:
                followed = failure.caught_at < self._first_called_at[place.number]
                waited = followed and isinstance(place.shape, _WAITS)
                failure.pinned |= waited or step.number in handling

    def _on_caught(self, place, visit, calls):
        if self._is_over(place, visit):
            return
        for number in self._failures.keys() & calls:
            failure = self._failures[number]
            failure.owed, failure.caught_at = "the same error", self._at
            failure.ended_a_task = self._has_task_between(place, number)
            failure.perhaps_pinned |= bool(getattr(self._places[number].shape, "retry", 0))

    def _has_task_between(self, catcher, number):
        return any(
            self._places[each].shape.by != "threads"
            for each in self._places[number].togethers
            if each >= catcher.number
        )

    def _on_got(self, place, visit, value, handling):
        number = place.number
        if not self._is_its_own(place, value):
            self._breach("G9: a call got an outcome that was not its own", place, value)
        if self._is_news(place):
            # A sibling that finishes late does not undo the error of its own attempt.
            self._setbacks[place.operation] = int(self._visits[place.operation].left)
        if self._values.setdefault(number, value) != value or number in self._child_errors:
            self._breach("G9: a replay saw another outcome", place, value)
        self._pin(place, visit, handling)

    def _is_news(self, place):
        """Whether this success was surely recorded just now, and not on an earlier visit."""
        known = place.number in self._values or place.number in self._interrupted
        return place.number in self._unrecorded_success and not known

    def _is_its_own(self, place, value):
        match place.shape:
            case shapes.Step() | shapes.Transact():
                return value in self._endings[place.number]
            case shapes.Operation():
                return self._returned(place.number) == value
            case shapes.Map(members=members):
                numbers = [p.number for p in self._places if any(p.shape is m for m in members)]
                return len(value) == len(numbers) and all(
                    self._returned(number) == each
                    or (isinstance(each, str) and _types([each]) <= _ENDINGS)
                    for number, each in zip(numbers, value, strict=True)
                )
            case shapes.Receive(comes=comes):
                return value == (None if comes == "too late" else [place.number])
        return True

    def _returned(self, number):
        last = self._last_handler_visit.get(number)
        return [number, last.number] if last and last.left and not last.errors else None

    def _on_raised(self, place, visit, errors, handling):
        number, types = place.number, _types(errors)
        self._may_interrupt |= bool(types & _SCRIPTED)
        latest = self._visits[place.operation]
        if types & _NO_OUTCOME or self._is_over(place, visit):
            self._interrupted.add(number)
            for step, failure in self._failures_in(place.operation):
                if number in step.steps and failure.owed == "a new run":
                    failure.owed = "either"  # No one heard the error that its thread ended in.
            latest.unwound |= latest.number == visit and "Suspended" in types
            self._note_possible_wait(place)
            is_unasked = "Cancelled" in types and not self._may_be_cancelled
            if is_unasked and place.operation == 0 and not self._is_over(place, visit):
                self._breach("a call raised an error that nothing explains", place, errors)
            if number in self._failures and types <= _SCRIPTED:
                self._failures[number].perhaps_pinned = True
            return
        doubts = [line for line in errors if line.startswith("Uncertain")]
        if doubts and all(map(self._blames_spent_undo, doubts)):
            return
        if types - _SCRIPTED:
            self._breach("a call raised an error that nothing explains", place, errors)
            return
        if number in self._values:
            self._breach("G9: a replay saw another outcome", place, errors)
        if isinstance(place.shape, _STEPS):
            self._on_step_error(place, visit, errors)
        elif self._child_errors.setdefault(number, errors) != errors:
            self._breach("G9: a replay saw another outcome", place, errors)
        self._pin(place, visit, handling)

    def _blames_spent_undo(self, text):
        """Kills can use up the attempts of an undo. Its row is then uncertain, as is its parent."""
        chain, blames_undo, _ = text.partition(" is uncertain: its undo failed")
        if not blames_undo:
            return False
        named = int(re.findall(r"intent (\d+) \(", chain)[-1])
        return any(
            row_id == named and self._visits[number].part == "undo" and self._may_give_up(number)
            for number, row_id in self._row_ids.items()
        )

    def _on_step_error(self, place, visit, errors):
        timed_out = getattr(place.shape, "how", None) == "hang" and errors == ["TimeoutError"]
        if errors not in self._endings[place.number] and not timed_out:
            self._breach("G9: a call got an outcome that was not its own", place, errors)
        failure = self._failures.get(place.number)
        if failure is None:
            self._failures[place.number] = StepFailure(errors, visit, raised_at=self._at)
            return
        if failure.owed == "a new run" and not timed_out:
            self._breach("an error that was to be retried was replayed", place, errors)
        if failure.errors != errors:
            self._breach("G9: a replay saw another outcome", place, errors)
        failure.visit, failure.is_last_news = visit, False
        if failure.owed == "a new run":
            failure.owed = "either"

    # What is left at the end

    def _on_ended(self, *_):
        """The way of running it has returned."""
        if busy := [n for n in +self._running if self._places[n].operation == 0]:
            self._breach("G10: the operation ended while a step of it ran", None, busy)

    def _on_row(self, place, _, row_id, state, result, error):
        number, last = place.number, self._last_handler_visit.get(place.number)
        if self._row_ids.setdefault(number, row_id) != row_id:
            self._breach("G9: one call made two rows", place)
        elif state == "done":
            if result != self._returned(number):
                self._breach("G3: the result is not what the handler returned", place, result)
        elif state in ("rejected", "failed"):
            undo = self._visits.get(number)
            if place.shape.undo is None or last is None:
                self._check_giving_up(place, last or Visit(0, "body"), state)
            elif undo.part != "undo" or undo.errors or not undo.left:
                self._breach("it was given up without its undo", place, error)
        elif state == "cancelled":
            is_wanted = number == 0 or place.shape.submitted
            if number in self._values or (is_wanted and not self._may_be_cancelled):
                self._breach("it was cancelled, and no one asked", place, error)
        elif state != "uncertain" or not (
            self._visits[number].part == "undo" or self._blames_spent_undo(error)
        ):
            self._breach("G2: a row was left open", place, f"{state}: {error}")

    def _on_outbox(self, _, __, messages):
        for place in self._places:
            ids = [message_id for message_id, body in messages if body == place.number]
            seen = isinstance(place.shape, shapes.Send) and place.number in self._values
            if len(ids) > 1 or (seen and ids != [self._values[place.number]]):
                self._breach("G10: a message was not sent exactly once", place, ids)

    def _on_unread(self, place, _, bodies):
        if self._values.get(place.number) in bodies:
            self._breach("a message that was received is still to be delivered", place)

    def _on_books(self, _, __, entries):
        for place in self._places:
            mine = [entry for entry in entries if entry[0] == place.number]
            seen = isinstance(place.shape, shapes.Transact) and place.number in self._values
            committed = all(entry in self._endings[place.number] for entry in mine)
            if len(mine) > 1 or not committed or (seen and mine != [self._values[place.number]]):
                self._breach("a transaction's writes were not applied exactly once", place, mine)

    def _on_stream(self, operation, _, events):
        kept = []
        for value, step, reset in events:
            kept = [e for e in kept if e[1] != step] if reset else [*kept, (value, step)]
        values = [value for value, _ in kept]
        for number, emits in self._emitted.items():
            if (place := self._places[number]).operation != operation.number:
                continue
            if place.steps:
                step = place.steps[-1]
                lasts = self._values.get(step) in ([step, run] for _, run in emits)
            else:
                lasts = self._returned(place.operation) in ([place.operation, v] for v, _ in emits)
            if values.count(number) > 1 or (lasts and number not in values):
                self._breach("a stream does not hold an emitted value exactly once", place, events)
