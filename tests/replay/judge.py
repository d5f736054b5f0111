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
    """Calls `on_WHAT(entry, node)` for each entry."""

    def __init__(self, plan):
        self.plan, self.nodes, self.line, self._breaches = plan, plan.nodes, 0, []

    def read(self, entries):
        for self.line, entry in enumerate(entries):
            if method := getattr(self, f"on_{entry.what}", None):
                method(entry, None if entry.number is None else self.nodes[entry.number])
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
            (self.nodes[entry.number].operation, entry.visit), set()
        )
        for key, value in entry.basis.items():
            if key in retried_since or self.nodes[_number_of(key)].operation in self._excused:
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

    def on_unrecordable(self, entry, node):
        self._excused.add(node.operation)

    def on_call(self, entry, node):
        self._calls[entry.key, entry.visit] = call = self.line, entry
        self._only_call[entry.number] = None if entry.number in self._only_call else call

    def on_start(self, entry, node):
        if not _is_leaf_step(node.shape):
            return
        fact = self._facts.get(entry.key)
        had_failed = fact and isinstance(fact.value, dict) and fact.visit != entry.visit
        if had_failed and node.operation not in self._excused:
            self.breach(JOINED, entry.number, f"it had {fact.value} at line {fact.line}")
        self._build_on(*self._calls[entry.key, entry.visit])

    def on_enter(self, entry, node):
        if entry.visit == 1 and node.parent is not None:
            is_member = isinstance(self.nodes[node.parent].shape, shapes.Map)
            self._build_on_only_call(node.parent if is_member else node.number)

    def on_got(self, entry, node):
        if isinstance(node.shape, shapes.Send | shapes.Transact):
            self._build_on_only_call(entry.number)
        elif isinstance(node.shape, shapes.Step):
            self._build_on_result(entry.value)

    def on_end(self, entry, node):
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

    def on_row(self, entry, node):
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

    def on_kill(self, entry, node):
        self._running.clear()
        self._succeeded &= self._values.keys()

    def _begin(self, node, at_most_once):
        self._starts[node.number] += 1
        if self._running[node.number]:
            self.breach(BESIDE, node.number)
        # With `Defer`, a handler says that nothing has happened, and asks to be run again.
        deferrals = sum("Defer 0" in each for each in self._outcomes[node.number])
        if at_most_once and self._starts[node.number] > 1 + deferrals:
            self.breach(ONCE, node.number)
        self._running[node.number] += 1

    def on_enter(self, entry, node):
        part, row_id = entry.value
        if self._rows.setdefault(node.number, row_id) != row_id:
            self.breach(TWICE, node.number, "one call made two rows")
        if part == "body" and node.number in self._values:
            self.breach(TWICE, node.number, "it ran again after its result was used")
        steps = [n for n in +self._running if not isinstance(self.nodes[n].shape, shapes.Operation)]
        if busy := [n for n in steps if self.nodes[n].operation == node.number]:
            self.breach(BESIDE, node.number, f"steps {busy} are still running")
        self._begin(node, node.shape.at_most_once)

    def on_start(self, entry, node):
        if entry.visit != self._starts[node.operation]:
            self.breach(BESIDE, node.number, "it belongs to an earlier visit")
        if node.number in self._succeeded:
            self.breach(TWICE, node.number, "it had succeeded, and ran again")
        self._begin(node, getattr(node.shape, "at_most_once", False))
        self._check_limits(node)

    def _check_limits(self, started):
        """A step with nothing inside is surely at work, under the innermost holder of a limit."""
        holders = defaultdict(set)
        for node in (self.nodes[number] for number in +self._running):
            if _is_leaf_step(node.shape) and all(self._running[n] for n in node.steps):
                around = node.operation, *node.steps, node.number
                innermost = {self.nodes[number].shape.limit: number for number in around}
                for limit in innermost.keys() - {None}:
                    holders[limit].add(innermost[limit])
        if any(len(numbers) > 1 for numbers in holders.values()):
            self.breach(LIMIT, started.number, dict(holders))

    def on_leave(self, entry, node):
        self._running[node.number] -= 1
        self._outcomes[node.number].append(entry.errors or entry.value)

    def on_end(self, entry, node):
        self.on_leave(entry, node)
        # A transaction has not succeeded before its commit, nor a try that has been timed out.
        if isinstance(node.shape, shapes.Step) and not node.shape.timeout and not entry.errors:
            self._succeeded.add(node.number)

    def on_got(self, entry, node):
        number, value = node.number, entry.value
        if isinstance(node.shape, shapes.Receive):
            return
        if self._values.setdefault(number, value) != value:
            self.breach(CHANGED, number, f"{value}, but earlier {self._values[number]}")
        if isinstance(node.shape, shapes.Step | shapes.Transact | shapes.Operation):
            self._succeeded.add(number)
            self._check_outcome(number, value)
        elif isinstance(node.shape, shapes.Map):
            for member, result in zip(node.shape.members, value, strict=True):
                if not isinstance(result, str):
                    self._check_outcome(self.plan.of(member).number, result)

    def on_raised(self, entry, node):
        is_scripted = _types(entry.errors) <= {"StepError", "OwnError", "Rejected"}
        if is_scripted and isinstance(node.shape, shapes.Step | shapes.Transact):
            self._check_outcome(node.number, entry.errors)

    def on_row(self, entry, node):
        if self._rows.setdefault(node.number, entry.value["id"]) != entry.value["id"]:
            self.breach(TWICE, node.number, "one call made two rows")
        if entry.value["state"] == "done":
            self._check_outcome(node.number, entry.value["result"])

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

    def on_post(self, entry, node):
        self._inboxes[entry.number] = entry.value

    def on_unrecordable(self, entry, node):
        self._excused.add(node.operation)

    def on_call(self, entry, node):
        if isinstance(node.shape, shapes.Receive):
            self._receiving.add(node.number)

    def on_raised(self, entry, node):
        self._receiving.discard(node.number)

    def on_got(self, entry, node):
        self._values[node.number] = entry.value
        self._receiving.discard(node.number)
        self._killed_receiving.discard(node.number)
        if isinstance(node.shape, shapes.Receive) and entry.value is not None:
            self._receivers[entry.value].add(node.number)

    def on_kill(self, entry, node):
        """A receive may have recorded its message, in a handler that never gets that far again."""
        self._killed_receiving |= self._receiving
        self._receiving.clear()

    def on_unread(self, entry, node):
        excuses = Counter(self._inboxes.get(number) for number in self._killed_receiving)
        for body, inbox in self._inboxes.items():
            count = len(self._receivers[body]) + entry.value.count(body)
            if count > 1 and self.nodes[body].operation not in self._excused:
                self.breach(DOUBLED, body, f"received by {self._receivers[body]}")
            elif count == 0 and excuses[inbox]:
                excuses[inbox] -= 1
            elif count == 0:
                self.breach(LOST, body, inbox)

    def on_outbox(self, entry, node):
        self._check_stored(shapes.Send, entry.value)

    def on_books(self, entry, node):
        self._check_stored(shapes.Transact, [(row[0], row) for row in entry.value])

    def _check_stored(self, shape_type, pairs):
        for node in self.nodes:
            if isinstance(node.shape, shape_type):
                stored = [value for number, value in pairs if number == node.number]
                was_confirmed = node.number in self._values
                if len(stored) > 1 or (was_confirmed and stored != [self._values[node.number]]):
                    self.breach(WRITES, node.number, stored)

    def on_emitted(self, entry, node):
        self._emitted.add((node.number, entry.visit))

    def on_start(self, entry, node):
        """A step that runs again takes back what it had emitted."""
        self._emitted = {e for e in self._emitted if node.number not in self.nodes[e[0]].steps}

    def on_row(self, entry, node):
        if entry.value["state"] == "done":
            self._values[node.number] = entry.value["result"]

    def on_stream(self, entry, operation):
        kept = []
        for value, step, reset in entry.value:
            kept = [each for each in kept if each[1] != step] if reset else [*kept, (value, step)]
        counts = Counter(value for value, _ in kept)
        owed = set()
        for number, visit in self._emitted:
            node = self.nodes[number]
            if node.operation == operation.number and (
                node.steps[-1] in self._values
                if node.steps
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
        return any(getattr(self.nodes[number].shape, option, None) for number in numbers)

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
        node = self.nodes[number]
        if self._is_cancelled or node.parent is None:
            return self._is_cancelled
        has_timeout = isinstance(node.shape, shapes.Timeout)
        is_child = isinstance(node.shape, shapes.Operation)
        if is_child and self._kills and self._may_fail(node.operation):
            return True
        return node.spawned or has_timeout or self._may_be_cancelled(node.parent)

    def on_kill(self, entry, node):
        self._kills += 1
        self._repeats.clear()

    def on_cancel(self, entry, node):
        self._is_cancelled = True

    def on_unrecordable(self, entry, node):
        self._is_excused = True

    def on_enter(self, entry, node):
        if entry.value[0] == "undo":
            self._undoing.add(node.number)
        elif node.number in self._undoing:
            self.breach(UNDO, node.number)
        self._entered.add(node.number)

    def on_leave(self, entry, node):
        self._left.add((node.number, entry.visit))
        if not entry.errors and node.number in self._undoing:
            self._undone.add(node.number)
        self._once_in_doubt |= node.shape.at_most_once and bool(entry.errors)
        if _types(entry.errors) <= _NO_OUTCOME:
            return
        self._final_errors[node.number].append(entry.errors)
        for error in entry.errors:
            if error.startswith("StepError"):
                source = self.nodes[int(error.split()[2])]
                self._repeats[error] += not self._has("retry", [source.number, *source.steps])
                # The second time may be a replay that the engine then began again.
                if self._repeats[error] == 3:
                    self.breach(NOT_RETRIED, source.number, error)

    def on_raised(self, entry, node):
        types = _types(entry.errors)
        if types - {"Uncertain"} and self._has("at_most_once", self.plan.inside(node.number)):
            self._once_in_doubt = True
        explained = _SCRIPTED | _NO_OUTCOME
        if self._may_be_cancelled(node.operation):
            explained |= {"Cancelled"}
        if self._may_be_uncertain():
            explained |= {"Uncertain"}
        if (node.operation, entry.visit) in self._left:
            explained |= {"InvalidInput"}  # A task that outlived its handler is refused.
        if types - explained and not self._is_excused:
            self.breach(UNEXPLAINED, node.number, entry.errors)

    def on_unsettled(self, entry, node):
        self._unsettled = entry.value

    def on_finished(self, entry, node):
        if self._unsettled and not self._has_diverged:
            self.breach(UNEXPLAINED, 0, self._unsettled)

    def on_row(self, entry, node):
        number, state = node.number, entry.value["state"]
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
        has_work_to_undo = node.shape.undo is not None and number in self._entered
        if has_work_to_undo and state not in ("done", "uncertain") and number not in self._undone:
            self.breach(UNDO, number, entry.value)
