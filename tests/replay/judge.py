"""Reads the log of a generated handler, and objects to whatever would harm its user.

A judge that restated the engine's rules would share their faults. This one imports nothing of the
product and predicts nothing. It compares the handler with itself.

The main test is about *bases* (see `interpreter`). When an effect starts, or a result is stored,
all in its basis has been built on, and no later effect or result may have a basis that disagrees.
What a handler sees and does nothing with may change, since no one could tell. There is one
exception: an error that ends an attempt is tried again, so it may change, with all that followed.
"""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from replay import shapes

_SCRIPTED = {"StepError", "OwnError", "Rejected", "Failed", "TimeoutError", "Defer"}
_NO_OUTCOME = {"Suspended", "CancelledError"}

CHANGED = "a replay saw something other than what had been built on"
JOINED = "a fallback was joined by what it replaced"
NOT_ITS_OWN = "a call got an outcome that was not its own"
TWICE = "an effect succeeded twice"
ONCE = "at_most_once work started twice"
BESIDE = "a retry ran beside an earlier attempt"
NOT_RETRIED = "an error that ended attempts was never tried again"
LIMIT = "a limit was exceeded"
LOST = "a message was lost"
DOUBLED = "a message was delivered twice"
WRITES = "a send, a transaction or an emit was not stored exactly once"
UNDO = "an undo was left out, or the handler ran after it"
UNEXPLAINED = "an error or an ending has no cause in the handler"
OPEN = "a row never ended"


class Breach(NamedTuple):
    rule: str
    number: int | None
    """The shape's."""
    line: int
    """Where in the log it showed."""
    detail: Any = ""

    def __str__(self):
        return f"line {self.line}, shape {self.number}: {self.rule}: {self.detail}"


def judge(plan, entries):
    """The breaches in a log, earliest first."""
    found = []
    for check in Replays, Effects, Messages, Endings:
        found += check(plan).read(entries)
    return sorted(found, key=lambda breach: breach.line)


def _types(errors):
    return {line.split()[0] for line in errors}


def _number_of(key):
    return int(key.partition(".")[0])


def _is_leaf_step(shape):
    """A step that holds others is run again to replay them, so its start is no effect."""
    return isinstance(shape, shapes.Step) and not shape.body


class Check:
    """Calls `on_WHAT(entry, place)` for each entry."""

    def __init__(self, plan):
        self.plan, self.places, self.line, self._breaches = plan, plan.places, 0, []

    def read(self, entries):
        for self.line, entry in enumerate(entries):
            if method := getattr(self, f"on_{entry.what}", None):
                method(entry, None if entry.number is None else self.places[entry.number])
        return self._breaches

    def breach(self, rule, number, detail=""):
        self._breaches.append(Breach(rule, number, self.line, detail))


class Fact(NamedTuple):
    """Something that a handler saw and built on."""

    value: Any
    earlier: set
    """The keys of what it had seen before."""
    line: int
    visit: int


class Replays(Check):
    """What a handler saw and built on, it sees again."""

    def __init__(self, plan):
        super().__init__(plan)
        self._facts = {}
        self._calls = {}  # By key and visit: the line, and the entry.
        self._only_call = {}  # By number: the same, until there is a second call.
        self._results = {}  # By a step's or a handler's result: the same, for its end.
        self._retried = []  # The line and the keys, for each error that ended an attempt.
        self._left_with = {}  # Those keys, by the operation and the visit that they ended.
        self._excused = set()  # Operations in which something unrecordable happened.

    def _build_on(self, line, entry):
        earlier = set()
        retried_since = {key for at, keys in self._retried if at > line for key in keys}
        # A task that its handler has left behind still goes by what that handler saw.
        retried_since |= self._left_with.get(
            (self.places[entry.number].operation, entry.visit), set()
        )
        for key, value in entry.basis.items():
            if key in retried_since or self.places[_number_of(key)].operation in self._excused:
                return
            fact = self._facts.setdefault(key, Fact(value, set(), line, entry.visit))
            if fact.value != value:
                detail = f"{value} at line {line}, but {fact.value} at line {fact.line}"
                self._facts[key] = Fact(value, earlier, line, entry.visit)
                return self.breach(CHANGED, _number_of(key), detail)
            fact.earlier.update(earlier)
            earlier.add(key)

    def _build_on_result(self, value):
        if ending := self._results.pop(str(value), None):
            self._build_on(*ending)

    def _build_on_only_call(self, number):
        """With a second call, the log does not show which of them had the effect."""
        if call := self._only_call.get(number):
            self._build_on(*call)

    def on_unrecordable(self, entry, place):
        self._excused.add(place.operation)

    def on_call(self, entry, place):
        self._calls[entry.key, entry.visit] = call = self.line, entry
        self._only_call[entry.number] = None if entry.number in self._only_call else call

    def on_start(self, entry, place):
        if not _is_leaf_step(place.shape):
            return
        fact = self._facts.get(entry.key)
        had_failed = fact and isinstance(fact.value, dict) and fact.visit != entry.visit
        if had_failed and place.operation not in self._excused:
            self.breach(JOINED, entry.number, f"it had {fact.value} at line {fact.line}")
        self._build_on(*self._calls[entry.key, entry.visit])

    def on_enter(self, entry, place):
        if entry.visit == 1 and place.parent is not None:
            is_member = isinstance(self.places[place.parent].shape, shapes.Map)
            self._build_on_only_call(place.parent if is_member else place.number)

    def on_got(self, entry, place):
        if isinstance(place.shape, shapes.Send | shapes.Transact):
            self._build_on_only_call(entry.number)
        elif isinstance(place.shape, shapes.Step):
            self._build_on_result(entry.value)

    def on_end(self, entry, place):
        if not entry.errors:
            self._results[str(entry.value)] = self.line, entry
        elif not _types(entry.errors) <= _NO_OUTCOME:
            keys = set(entry.behind)
            self._retried.append((self.line, keys))
            if entry.what == "leave":
                self._left_with[entry.number, entry.visit] = keys
            for key, fact in list(self._facts.items()):
                if key in keys or fact.earlier & keys:
                    del self._facts[key]

    on_leave = on_end

    def on_row(self, entry, place):
        self._build_on_result(entry.value["result"])


class Effects(Check):
    """Each effect succeeds once, alone and within its limit, and its caller gets its outcome."""

    def __init__(self, plan):
        super().__init__(plan)
        self._running = Counter()  # Steps and visits, by number.
        self._starts, self._rows = Counter(), {}
        self._outcomes = defaultdict(list)  # What each step or handler really returned or raised.
        self._succeeded = set()  # And no kill can have lost the result.
        self._values = {}

    def on_kill(self, entry, place):
        self._running.clear()
        self._succeeded &= self._values.keys()

    def _begin(self, place, at_most_once):
        self._starts[place.number] += 1
        if self._running[place.number]:
            self.breach(BESIDE, place.number)
        # With `Defer`, a handler says that nothing has happened, and asks to be run again.
        deferrals = sum("Defer 0" in each for each in self._outcomes[place.number])
        if at_most_once and self._starts[place.number] > 1 + deferrals:
            self.breach(ONCE, place.number)
        self._running[place.number] += 1

    def on_enter(self, entry, place):
        part, row_id = entry.value
        if self._rows.setdefault(place.number, row_id) != row_id:
            self.breach(TWICE, place.number, "one call made two rows")
        if part == "body" and place.number in self._values:
            self.breach(TWICE, place.number, "it ran again after its result was used")
        steps = [
            n for n in +self._running if not isinstance(self.places[n].shape, shapes.Operation)
        ]
        if busy := [n for n in steps if self.places[n].operation == place.number]:
            self.breach(BESIDE, place.number, f"steps {busy} are still running")
        self._begin(place, place.shape.at_most_once)

    def on_start(self, entry, place):
        if entry.visit != self._starts[place.operation]:
            self.breach(BESIDE, place.number, "it belongs to an earlier visit")
        if place.number in self._succeeded:
            self.breach(TWICE, place.number, "it had succeeded, and ran again")
        self._begin(place, getattr(place.shape, "at_most_once", False))
        self._check_limits(place)

    def _check_limits(self, started):
        """A step with nothing inside is surely at work, under the innermost holder of a limit."""
        holders = defaultdict(set)
        for place in (self.places[number] for number in +self._running):
            if _is_leaf_step(place.shape) and all(self._running[n] for n in place.steps):
                around = place.operation, *place.steps, place.number
                innermost = {self.places[number].shape.limit: number for number in around}
                for limit in innermost.keys() - {None}:
                    holders[limit].add(innermost[limit])
        if any(len(numbers) > 1 for numbers in holders.values()):
            self.breach(LIMIT, started.number, dict(holders))

    def on_leave(self, entry, place):
        self._running[place.number] -= 1
        self._outcomes[place.number].append(entry.errors or entry.value)

    def on_end(self, entry, place):
        self.on_leave(entry, place)
        # A transaction has not succeeded before its commit, nor a try that has been timed out.
        if isinstance(place.shape, shapes.Step) and not place.shape.timeout and not entry.errors:
            self._succeeded.add(place.number)

    def on_got(self, entry, place):
        number, value = place.number, entry.value
        if isinstance(place.shape, shapes.Receive):
            return
        if self._values.setdefault(number, value) != value:
            self.breach(CHANGED, number, f"{value}, but earlier {self._values[number]}")
        if isinstance(place.shape, shapes.Step | shapes.Transact | shapes.Operation):
            self._succeeded.add(number)
            self._check_outcome(number, value)
        elif isinstance(place.shape, shapes.Map):
            for member, result in zip(place.shape.members, value, strict=True):
                if not isinstance(result, str):
                    self._check_outcome(self.plan.of(member).number, result)

    def on_raised(self, entry, place):
        is_scripted = _types(entry.errors) <= {"StepError", "OwnError", "Rejected"}
        if is_scripted and isinstance(place.shape, shapes.Step | shapes.Transact):
            self._check_outcome(place.number, entry.errors)

    def on_row(self, entry, place):
        if self._rows.setdefault(place.number, entry.value["id"]) != entry.value["id"]:
            self.breach(TWICE, place.number, "one call made two rows")
        if entry.value["state"] == "done":
            self._check_outcome(place.number, entry.value["result"])

    def _check_outcome(self, number, outcome):
        if outcome not in self._outcomes[number]:
            self.breach(NOT_ITS_OWN, number, outcome)


class Messages(Check):
    """Each message, sent or received, each transaction and each emitted value counts once."""

    def __init__(self, plan):
        super().__init__(plan)
        self._inboxes, self._receivers = {}, defaultdict(set)  # By a message's body.
        self._receiving, self._killed_receiving = set(), set()
        self._values, self._emitted, self._excused = {}, set(), set()

    def on_post(self, entry, place):
        self._inboxes[entry.number] = entry.value

    def on_unrecordable(self, entry, place):
        self._excused.add(place.operation)

    def on_call(self, entry, place):
        if isinstance(place.shape, shapes.Receive):
            self._receiving.add(place.number)

    def on_raised(self, entry, place):
        self._receiving.discard(place.number)

    def on_got(self, entry, place):
        self._values[place.number] = entry.value
        self._receiving.discard(place.number)
        self._killed_receiving.discard(place.number)
        if isinstance(place.shape, shapes.Receive) and entry.value is not None:
            self._receivers[entry.value].add(place.number)

    def on_kill(self, entry, place):
        """A receive may have recorded its message, in a handler that never gets that far again."""
        self._killed_receiving |= self._receiving
        self._receiving.clear()

    def on_unread(self, entry, place):
        excuses = Counter(self._inboxes.get(number) for number in self._killed_receiving)
        for body, inbox in self._inboxes.items():
            count = len(self._receivers[body]) + entry.value.count(body)
            if count > 1 and self.places[body].operation not in self._excused:
                self.breach(DOUBLED, body, f"received by {self._receivers[body]}")
            elif count == 0 and excuses[inbox]:
                excuses[inbox] -= 1
            elif count == 0:
                self.breach(LOST, body, inbox)

    def on_outbox(self, entry, place):
        self._check_stored(shapes.Send, entry.value)

    def on_books(self, entry, place):
        self._check_stored(shapes.Transact, [(row[0], row) for row in entry.value])

    def _check_stored(self, shape_type, pairs):
        for place in self.places:
            if isinstance(place.shape, shape_type):
                stored = [value for number, value in pairs if number == place.number]
                was_confirmed = place.number in self._values
                if len(stored) > 1 or (was_confirmed and stored != [self._values[place.number]]):
                    self.breach(WRITES, place.number, stored)

    def on_emitted(self, entry, place):
        self._emitted.add((place.number, entry.visit))

    def on_start(self, entry, place):
        """A step that runs again takes back what it had emitted."""
        self._emitted = {e for e in self._emitted if place.number not in self.places[e[0]].steps}

    def on_row(self, entry, place):
        if entry.value["state"] == "done":
            self._values[place.number] = entry.value["result"]

    def on_stream(self, entry, operation):
        kept = []
        for value, step, reset in entry.value:
            kept = [each for each in kept if each[1] != step] if reset else [*kept, (value, step)]
        counts = Counter(value for value, _ in kept)
        owed = set()
        for number, visit in self._emitted:
            place = self.places[number]
            if place.operation == operation.number and (
                place.steps[-1] in self._values
                if place.steps
                else self._values.get(operation.number) == [operation.number, visit]
            ):
                owed.add(number)
        for number in owed | counts.keys():
            if counts[number] != 1:
                self.breach(WRITES, number, entry.value)


class Endings(Check):
    """Every row ends, and every error and ending has a cause in the handler or in a kill."""

    def __init__(self, plan):
        super().__init__(plan)
        self._kills, self._is_cancelled, self._is_excused = 0, False, False
        self._final_errors = defaultdict(list)  # By operation: the errors of each visit.
        self._repeats = Counter()
        self._entered, self._undoing, self._undone = set(), set(), set()
        self._once_in_doubt = False
        self._left, self._unsettled, self._has_diverged = set(), None, False

    def _has(self, option, numbers):
        return any(getattr(self.places[number].shape, option, None) for number in numbers)

    def _may_be_uncertain(self):
        """`at_most_once` work was cut short, or an undo can have run out of attempts."""
        if self._once_in_doubt or (self._kills and self._has("at_most_once", self.plan.inside(0))):
            return True
        return any(self._may_fail(number) for number in self._undoing)

    def _may_fail(self, number):
        """A step whose own policy is spent fails its operation at once, and so does a child."""
        errors, inside = self._final_errors[number], self.plan.inside(number)
        is_spent = len(errors) + self._kills >= shapes.ATTEMPTS
        at_once = self._has("retry", inside) or self._has("at_most_once", inside)
        return is_spent or any(at_once or "Failed" in each for each in errors)

    def _may_be_cancelled(self, number):
        """Cancelling a call cancels its children. So does the end of the attempt that made it,
        and a parent that is given up on while a kill has left its child open."""
        place = self.places[number]
        if self._is_cancelled or place.parent is None:
            return self._is_cancelled
        has_timeout = isinstance(place.shape, shapes.Timeout)
        is_child = isinstance(place.shape, shapes.Operation)
        if is_child and self._kills and self._may_fail(place.operation):
            return True
        return place.spawned or has_timeout or self._may_be_cancelled(place.parent)

    def on_kill(self, entry, place):
        self._kills += 1
        self._repeats.clear()

    def on_cancel(self, entry, place):
        self._is_cancelled = True

    def on_unrecordable(self, entry, place):
        self._is_excused = True

    def on_enter(self, entry, place):
        if entry.value[0] == "undo":
            self._undoing.add(place.number)
        elif place.number in self._undoing:
            self.breach(UNDO, place.number)
        self._entered.add(place.number)

    def on_leave(self, entry, place):
        self._left.add((place.number, entry.visit))
        if not entry.errors and place.number in self._undoing:
            self._undone.add(place.number)
        self._once_in_doubt |= place.shape.at_most_once and bool(entry.errors)
        if _types(entry.errors) <= _NO_OUTCOME:
            return
        self._final_errors[place.number].append(entry.errors)
        for error in entry.errors:
            if error.startswith("StepError"):
                source = self.places[int(error.split()[2])]
                self._repeats[error] += not self._has("retry", [source.number, *source.steps])
                # The second time may be a replay that the engine then began again.
                if self._repeats[error] == 3:
                    self.breach(NOT_RETRIED, source.number, error)

    def on_raised(self, entry, place):
        types = _types(entry.errors)
        if types - {"Uncertain"} and self._has("at_most_once", self.plan.inside(place.number)):
            self._once_in_doubt = True
        explained = _SCRIPTED | _NO_OUTCOME
        if self._may_be_cancelled(place.operation):
            explained |= {"Cancelled"}
        if self._may_be_uncertain():
            explained |= {"Uncertain"}
        if (place.operation, entry.visit) in self._left:
            explained |= {"InvalidInput"}  # A task that outlived its handler is refused.
        if types - explained and not self._is_excused:
            self.breach(UNEXPLAINED, place.number, entry.errors)

    def on_unsettled(self, entry, place):
        self._unsettled = entry.value

    def on_finished(self, entry, place):
        if self._unsettled and not self._has_diverged:
            self.breach(UNEXPLAINED, 0, self._unsettled)

    def on_row(self, entry, place):
        number, state = place.number, entry.value["state"]
        self._has_diverged |= bool(entry.value.get("diverged"))
        if state in ("pending", "running"):
            return self.breach(OPEN, number, entry.value)
        is_explained = {
            "done": True,
            "rejected": any("Rejected" in _types(each) for each in self._final_errors[number]),
            "failed": self._may_fail(number),
            "cancelled": self._may_be_cancelled(number),
            "uncertain": self._may_be_uncertain(),
        }[state]
        if not is_explained and not self._is_excused:
            self.breach(UNEXPLAINED, number, entry.value)
        has_work_to_undo = place.shape.undo is not None and number in self._entered
        if has_work_to_undo and state not in ("done", "uncertain") and number not in self._undone:
            self.breach(UNDO, number, entry.value)
