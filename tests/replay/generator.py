"""Draws handlers at random, and makes smaller ones out of one that has failed.

Every handler is a legal program: what it does depends only on the outcomes of its durable calls,
on their order, and on timers that cancel one or start one. So a replay that differs is the
engine's fault. Whatever else takes time (a thread's end, an emit, a request to cancel) is never
drawn where the order of events matters.
"""

from typing import NamedTuple

from msgspec.structs import replace
from replay.shapes import (
    ALWAYS,
    Cancel,
    Emit,
    Map,
    Operation,
    Race,
    Raise,
    Receive,
    Send,
    Shape,
    Sleep,
    Step,
    Tasks,
    Threads,
    Timeout,
    Transact,
    Try,
)

# The methods of `Generator` that draw a shape, and how likely each is.
LEAVES = {"step": 12, "step_with_option": 3, "raise_": 2, "send": 1, "sleep": 1, "receive": 2}
LEAVES |= {"transact": 1, "emit": 2, "cancel": 0.3}
NESTS = {"nested_step": 3, "try_": 5, "tasks": 3, "threads": 2, "child": 2, "map": 1}
NESTS |= {"timeout": 4, "timeouts": 1.5, "cancelled_receive": 1.5, "race": 3, "hedge": 1.5}
NESTS |= {"ordered": 3}

_TIMES_MS = 0, 0, 10, 20, 40, 60, 90
_TIMEOUTS_MS = 15, 30, 50, 75, 120


class Setting(NamedTuple):
    """What a shape must know of those around it."""

    depth: int = 0
    doomed: bool = False
    """Something catches its errors, so it should often fail."""
    timed: bool = False
    """When it ends may decide what the handler does."""
    undoing: bool = False
    """It must succeed in the end."""


class Generator:
    def __init__(self, random, size=12, leaves=LEAVES, nests=NESTS):
        self._random, self._left, self._leaves, self._nests = random, size, leaves, nests
        self._limits = None, *self._pick((), (), (), ("a",), ("a", "b"))

    def handler(self):
        """An `Operation`. Most end with one or two reasons to replay all that came before."""
        root = self._operation(Setting())
        reasons = [Raise(), Raise(), Raise("defer"), Step(fails=1), Sleep(300), Receive(2000)]
        ending = self._random.sample(reasons, self._pick(0, 1, 1, 1, 2, 2))
        # An effect after the replay shows what the handler saw in it.
        body = (*root.body, *self._pick((), (Step(),), (Step(),)), *ending, Step())
        if root.undo and self._one_in(2):
            body += (Raise("reject"),)
        return replace(root, body=body)

    def _pick(self, *choices):
        """Repeat a choice to make it likelier."""
        return self._random.choice(choices)

    def _one_in(self, count):
        return self._random.randrange(count) == 0

    def _sequence(self, at, least=1, most=2, **changes):
        at = at._replace(depth=at.depth + 1, **changes)
        length = self._random.randint(least, most)
        return tuple(self._one(at) for turn in range(length) if self._left > 0 or turn < least)

    def _branches(self, at, **changes):
        return tuple(self._sequence(at, **changes) for _ in range(self._pick(2, 2, 3)))

    def _one(self, at):
        self._left -= 1
        weights = dict(self._leaves)
        if at.timed:
            weights |= {"emit": 0, "cancel": 0}
        if self._left > 0 and at.depth < 5:
            weights |= {name: weight * 2 / at.depth**2 for name, weight in self._nests.items()}
            weights |= {"threads": 0} if at.timed else {}
        (name,) = self._random.choices(list(weights), list(weights.values()))
        return getattr(self, name)(at)

    def _failures(self, at):
        lasting = 1 if at.undoing else ALWAYS
        if at.doomed:
            return self._pick(0, 0, 1, 1, 1, 2, lasting)
        return self._pick(*[0] * 24, 1, 1, 1, 1, 2, lasting)

    def _operation(self, at, **options):
        at = Setting(at.depth, undoing=at.undoing)
        body = self._sequence(at, most=2 if at.depth else 4)
        undo = self._sequence(at._replace(depth=3), undoing=True) if self._one_in(6) else None
        usual = {
            "is_async": not self._one_in(3),
            "at_most_once": undo is None and self._one_in(25),
            "limit": self._pick(*self._limits),
            "priority": self._pick(None, None, -1, 1),
        }
        return Operation(body, undo, **usual | options)

    # Leaves

    def step(self, at, **options):
        times = _TIMES_MS if at.timed else _TIMES_MS[:3]
        usual = {
            "ms": self._pick(*times),
            "ms_again": self._pick(0, *times),
            "fails": self._failures(at),
            "is_async": not self._one_in(4 if at.timed else 2),
            "limit": self._pick(*self._limits),
        }
        return Step(**usual | options)

    def step_with_option(self, at):
        options = self._pick(
            {"retry": 2, "fails": 1},
            {"retry": 3, "fails": self._failures(at._replace(doomed=True))},
            {"by_hand": 3, "fails": self._pick(1, 2)},
            {"timeout": 30, "ms": 90, "ms_again": 0},
            {"renamed": True},
            {"at_most_once": True, "fails": 0},
            {"rejects": not at.undoing, "fails": 1},
        )
        return self.step(at, **options)

    def raise_(self, at):
        what = self._pick(*["error"] * 5, "defer", "defer", "error" if at.undoing else "reject")
        return Raise(what, self._pick(1, 1, 1, 2))

    def send(self, at):
        return Send()

    def sleep(self, at):
        return Sleep(self._pick(5, 5, 30, 60, 300))

    def receive(self, at):
        if self._one_in(5):
            return Receive(too_late=True)
        # The longest outlasts the time for which a quiet handler is kept in memory.
        return Receive(7000 if self._one_in(30) else self._pick(None, None, 0, 20, 60, 300))

    def transact(self, at):
        return Transact(self._failures(at))

    def emit(self, at):
        return Emit()

    def cancel(self, at):
        return Cancel(self._one_in(2), self._one_in(2))

    # Shapes that hold others

    def nested_step(self, at):
        options = self._pick({}, {}, {}, {"retry": 2}, {"renamed": True})
        return self.step(at, body=self._sequence(at, most=3, timed=False), **options)

    def child(self, at):
        child = self._operation(at, submitted=self._one_in(4))
        if child.undo and at.doomed and not at.undoing:
            return replace(child, body=(*child.body, Raise("reject")))
        return child

    def map(self, at):
        first = replace(self._operation(at), undo=None, priority=None)
        others = range(self._pick(0, 1, 2))
        members = first, *(replace(first, body=self._sequence(at)) for _ in others)
        return Map(members, self._pick(1, 2), self._one_in(2))

    def try_(self, at, body=None):
        body = body or self._sequence(at, doomed=True)
        fallback = self._sequence(at, least=self._pick(0, 1, 1, 1), doomed=False)
        where = self._pick("except", "after", "task")
        return Try(body, fallback, where, self._pick(*["continue"] * 8, "reraise", "wrap"))

    def timeout(self, at):
        body = self._sequence(at, most=3, timed=True)
        if isinstance(body[-1], Try | Timeout | Tasks | Race):
            # Or the timer could fire after the last call has ended, where nothing can record it.
            body += (self.step(at._replace(timed=True)),)
        timeout = Timeout(body, self._pick(*_TIMEOUTS_MS), self._pick("timeout", "wait_for"))
        return timeout if self._one_in(8) and not at.undoing else self.try_(at, (timeout,))

    def timeouts(self, at):
        """Side by side, so that a fast replay puts them out of step."""
        inner = at._replace(depth=at.depth + 1, timed=True)
        branches = [(*self._sequence(inner, 0, 1), self.timeout(inner)) for _ in range(2)]
        return Tasks(tuple(branches), self._pick("gather", "group", "list", "as_completed"))

    def cancelled_receive(self, at):
        """The message comes at about the moment of the cancellation. Another receive may follow."""
        ms = self._pick(15, 30)
        receive = Receive(ms + self._pick(-10, -5, -2, 0, 30))
        if self._one_in(3):
            return Race(((receive,), (Step(ms=ms, is_async=True),)), "cancel and wait")
        timeout = Timeout((receive,), ms, self._pick("timeout", "wait_for"))
        fallback = self._pick((Receive(60),), (self.step(at), Receive(20)), (self.step(at),))
        return Try((timeout,), fallback, self._pick("except", "after"))

    def tasks(self, at):
        by = self._pick("gather", "gather", "group", "group", "collect", "collect and raise")
        branches = self._branches(at, timed=True, doomed=at.doomed or "collect" in by)
        return Tasks(branches, by, self._sequence(at, 0, 1) if by == "collect and raise" else ())

    def ordered(self, at):
        by = self._pick("list", "as_completed", "queue")
        return Tasks(self._branches(at, timed=True), by, self._sequence(at, 0, 2, timed=True))

    def _losers(self):
        return self._pick("cancel", "cancel and wait", "leave")

    def race(self, at):
        return Race(self._branches(at, timed=True), self._losers())

    def hedge(self, at):
        branches = self._sequence(at, timed=True), (self.step(at._replace(timed=True)),)
        return Race(branches, self._losers(), self._pick(15, 30, 50))

    def threads(self, at):
        return Threads(self._branches(at), self._pick("pool", "pool", "copied", "thread"))


def smaller(shape):
    """Legal shapes that are like this one, but lack one part or one option."""
    is_hedge = getattr(shape, "hedge_ms", None) is not None
    for field in shape.__struct_fields__:
        value, default = getattr(shape, field), getattr(type(shape)(), field)
        if field == "branches":
            for at, branch in enumerate(value[:1] if is_hedge else value):
                if len(value) > 2:
                    yield replace(shape, branches=value[:at] + value[at + 1 :])
                for each in filter(None, _shorter(branch)):
                    yield replace(shape, branches=(*value[:at], each, *value[at + 1 :]))
        elif field == "members":
            if len(value) > 1:
                yield replace(shape, members=value[:-1])
        elif isinstance(value, tuple):
            yield from (replace(shape, **{field: each}) for each in _shorter(value))
        elif value != default and field not in ("ms", "by", "is_async"):
            yield replace(shape, **{field: default})


def _shorter(sequence: tuple[Shape, ...]):
    for at in range(len(sequence)):
        yield sequence[:at] + sequence[at + 1 :]
    for at, shape in enumerate(sequence):
        before, after = sequence[:at], sequence[at + 1 :]
        if isinstance(shape, Try | Timeout):
            yield before + shape.body + after
        for branch in getattr(shape, "branches", ()):
            yield before + branch + after
        for each in smaller(shape):
            yield (*before, each, *after)
