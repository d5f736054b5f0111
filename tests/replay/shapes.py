"""Handlers as data: the shapes, where each stands in its handler, and how to draw them."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import msgspec
from hypothesis import strategies as st

ALWAYS = 99
"""A number of failures that no retry outlasts."""
LIMITS = ("a", "b")
"""Each has one place."""


class Shape(msgspec.Struct, repr_omit_defaults=True):
    """Its `repr` is Python, so a failing example can be pasted into a test."""


class Step(Shape):
    """Runs `body`, then fails if this is one of its first `fails` real runs."""

    body: tuple = ()
    fails: int = 0
    how: str = "error"  # or "reject", or "hang" past its timeout
    is_async: bool = False
    slow: bool = False
    retry: int = 0  # the attempts of its own policy
    by_hand: int = 0  # the turns of a retry loop around it
    renamed: bool = False  # after the first visit to its handler, saying what it was
    limit: str | None = None


class Transact(Shape):
    fails: int = 0


class Operation(Shape):
    """The root, or a child that its parent runs, or submits and then awaits."""

    body: tuple = ()
    undo: tuple | None = None
    is_async: bool = False
    submitted: bool = False
    limit: str | None = None
    priority: int | None = None


class Map(Shape):
    members: tuple = ()
    is_async: bool = False
    concurrency: int = 2
    return_exceptions: bool = False


class Send(Shape):
    pass


class Emit(Shape):
    pass


class Cancel(Shape):
    """Someone outside cancels the root, just as the handler gets here."""

    children: bool = False
    interrupt: bool = False


class Sleep(Shape):
    pass


class Receive(Shape):
    """Its message comes "before" the call, "during" it, once it has "parked", or "too late"."""

    comes: str = "before"


class Raise(Shape):
    """The handler's own code raises: an "error" or a "defer" the first `times`, or a "reject"."""

    what: str = "error"
    times: int = 1


class Try(Shape):
    """After `rescue`, its `except` block will "go on", "reraise", or "wrap" the error."""

    body: tuple = ()
    rescue: tuple = ()
    then: str = "go on"


class Together(Shape):
    """Sequences side by side: "gather", "collect" (`return_exceptions`), "group" or "threads"."""

    branches: tuple = ()
    by: str = "gather"


class Place(NamedTuple):
    shape: Shape
    number: int
    operation: int | None
    """The number of the operation whose handler or undo holds it."""
    steps: tuple[int, ...]
    """The steps around it in that operation, outermost first."""
    name: str
    """Unique in its scope and no further, so that names clash wherever the rules allow it."""
    optional: bool
    """Whether a retry may rightly pass it by, so that its position in its scope means nothing."""
    in_line: bool
    """Whether every run of its operation reaches it at the same turn."""
    togethers: tuple[int, ...]
    """Those around it, outermost first."""


class Plan:
    """The place of each shape of a handler."""

    def __init__(self, root):
        self.root, self.places, self._numbers = root, [], {}
        self._names, self._togethers = defaultdict(itertools.count), []
        self._place(root, None, (), None, False, True)

    def of(self, shape):
        return self.places[self._numbers[id(shape)]]

    def _place(self, shape, operation, steps, scope, optional, in_line):
        number = self._numbers[id(shape)] = len(self.places)
        name = (
            f"s{next(self._names[scope])}"
            if isinstance(shape, Step | Transact | Sleep | Map)
            else ""
        )
        around = tuple(self._togethers)
        self.places.append(Place(shape, number, operation, steps, name, optional, in_line, around))

        def place_all(shapes, *where):
            for each in shapes:
                self._place(each, *where)

        match shape:
            case Operation():
                place_all(shape.body, number, (), number, False, True)
                place_all(shape.undo or (), number, (), ("undo", number), False, True)
            case Map():
                place_all(shape.members, operation, steps, scope, False, False)
            case Step():
                place_all(shape.body, operation, (*steps, number), number, False, in_line)
            case Try():
                place_all(shape.body, operation, steps, scope, True, False)
                may_differ = optional or shape.then != "go on"
                place_all(shape.rescue, operation, steps, scope, may_differ, False)
            case Together():
                # Calls in spawned tasks are matched by what they are, so none needs a key.
                self._togethers.append(number)
                place_all(itertools.chain(*shape.branches), operation, steps, scope, False, False)
                self._togethers.pop()


def _among(*choices):
    """Repeat a choice to make it likelier. Examples shrink towards the first."""
    return st.sampled_from(choices)


_LEAVES = ("step",) * 5 + ("raise",) * 2
_LEAVES += ("send", "sleep", "receive", "transact", "emit", "emit", "optioned", "optioned")
_NESTS = ("nested", "nested", "try", "try", "try", "together", "together", "child", "map")
_OPTIONS = {"retry": 2}, {"retry": 3}, {"by_hand": 3}, {"how": "hang"}, {"renamed": True}


@st.composite
def handlers(draw, size=14):
    """An `Operation` of at most about `size` shapes."""
    leaves = _LEAVES + draw(_among((), (), (), (), ("cancel",) * 3))
    limits = _among(None, *draw(_among((), (), (), LIMITS[:1], LIMITS)))
    left = size

    def sequence(depth, least=1, most=3, **mood):
        length = draw(st.integers(least, most))
        return tuple(one(depth, **mood) for turn in range(length) if left > 0 or turn < least)

    def failures(doomed, undoing):
        lasting = 1 if undoing else ALWAYS
        return draw(
            _among(1, 1, 2, 0, lasting) if doomed else _among(*[0] * 8, 1, 1, 1, 2, lasting)
        )

    def step(body, doomed, undoing, **options):
        fails = failures(doomed, undoing)
        if fails and not undoing and not options and draw(_among(*[False] * 7, True)):
            options["how"] = "reject"
        options |= {"is_async": draw(st.booleans()), "slow": draw(st.booleans())}
        return Step(body, fails, limit=draw(limits), **options)

    def operation(depth, most=3, **options):
        body = sequence(depth, most=most)
        undo = sequence(depth + 1, most=2, undoing=True) if draw(_among(0, 0, 0, 1)) else None
        if undo and draw(st.booleans()):
            body += (Raise("reject"),)
        return Operation(
            body, undo, limit=draw(limits), priority=draw(_among(None, -1, 1)), **options
        )

    def one(depth, doomed=False, undoing=False):
        nonlocal left
        left -= 1
        mood = {"doomed": doomed, "undoing": undoing}
        nesting = _NESTS * (2 if depth == 0 else 1) if left > 0 and depth < 4 else ()
        match draw(_among(*leaves, *["step"] * (8 * doomed), *nesting)):
            case "step":
                return step((), **mood)
            case "optioned":
                options = draw(_among(*_OPTIONS))
                shape = step((), True, undoing, **options)
                return msgspec.structs.replace(shape, fails=1) if "how" in options else shape
            case "nested":
                options = draw(_among({}, {}, {}, {"retry": 2}, {"renamed": True}))
                return step(sequence(depth + 1, **mood), False, undoing, **options)
            case "transact":
                return Transact(failures(**mood))
            case "send":
                return Send()
            case "emit":
                return Emit()
            case "cancel":
                return Cancel(draw(st.booleans()), draw(st.booleans()))
            case "sleep":
                return Sleep()
            case "receive":
                return Receive(draw(_among("before", "during", "parked", "too late")))
            case "raise":
                what = draw(_among(*["error"] * 6, "defer", "error" if undoing else "reject"))
                return Raise(what, draw(_among(1, 1, 2)))
            case "try":
                body = sequence(depth + 1, most=2, doomed=True, undoing=undoing)
                rescue = sequence(depth + 1, least=0, most=2, undoing=undoing)
                return Try(body, rescue, draw(_among(*["go on"] * 5, "reraise", "wrap")))
            case "together":
                by = draw(_among("gather", "group", "threads", "collect"))
                count = draw(_among(2, 2, 3))
                return Together(
                    tuple(sequence(depth + 1, most=2, **mood) for _ in range(count)), by
                )
            case "child":
                submitted = draw(_among(False, False, False, True))
                return operation(depth + 1, is_async=draw(st.booleans()), submitted=submitted)
            case "map":
                is_async, count = draw(st.booleans()), draw(st.integers(1, 3))
                alike = {"is_async": is_async, "limit": draw(limits)}
                members = [Operation(sequence(depth + 1, most=2), **alike) for _ in range(count)]
                return Map(tuple(members), is_async, draw(_among(1, 2)), draw(st.booleans()))

    root = operation(0, most=4, is_async=draw(st.booleans()))
    # Most handlers end in a reason to replay all that came before.
    last = draw(_among(None, Raise, Raise, Sleep, lambda: Step(fails=1), lambda: Receive("parked")))
    return root if last is None else msgspec.structs.replace(root, body=(*root.body, last()))
