"""Handlers as data. `generator` draws them, and `interpreter` runs them.

A shape's `repr` is Python, so a failing handler can be pasted into a test. Times are milliseconds.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple

import msgspec

ALWAYS = 99
"""A number of failures that no retry outlasts."""
ATTEMPTS = 4
"""The attempts of every operation."""


class Shape(msgspec.Struct, repr_omit_defaults=True):
    pass


# Durable calls


class Step(Shape):
    """Runs `body`, takes its time, and fails if this is one of its first `fails` real runs.

    Each run returns or raises something else, and later runs take `ms_again`. So a replay that
    wrongly runs it again gets another outcome, at another time.
    """

    body: tuple = ()
    ms: int = 0
    ms_again: int = 0
    fails: int = 0
    rejects: bool = False  # its failures are `Rejected`
    is_async: bool = False
    timeout: int | None = None
    retry: int = 0  # the attempts of its own policy
    by_hand: int = 1  # the turns of a retry loop around it
    renamed: bool = False  # after the first visit to its handler, saying what it was
    at_most_once: bool = False
    limit: str | None = None


class Transact(Shape):
    fails: int = 0


class Operation(Shape):
    """The root, or a child that its parent runs, or submits and then awaits."""

    body: tuple = ()
    undo: tuple | None = None
    is_async: bool = False
    submitted: bool = False
    at_most_once: bool = False
    limit: str | None = None
    priority: int | None = None


class Map(Shape):
    members: tuple = ()
    concurrency: int = 2
    return_exceptions: bool = False


class Send(Shape):
    pass


class Sleep(Shape):
    ms: int = 5


class Receive(Shape):
    """Its message is sent `ms` after the call, or as soon as the handler has parked.

    With no `ms` it is there from the start. With `too_late`, the receive's own timeout comes first.
    """

    ms: int | None = None
    too_late: bool = False


# The handler's own code


class Emit(Shape):
    pass


class Cancel(Shape):
    """Someone outside cancels the root, just as the handler first gets here."""

    children: bool = False
    interrupt: bool = False


class Raise(Shape):
    """Raises an "error" or a "defer" the first `times`, or always a "reject"."""

    what: str = "error"
    times: int = 1


class Try(Shape):
    """If `body` fails, runs `fallback`: in the "except" block, "after" it, or in another "task".

    It will then "continue", "reraise" the error, or "wrap" it in one that nothing catches.
    """

    body: tuple = ()
    fallback: tuple = ()
    where: str = "except"
    then: str = "continue"


class Timeout(Shape):
    """`asyncio.timeout` or `asyncio.wait_for` around `body`."""

    body: tuple = ()
    ms: int = 30
    by: str = "timeout"


class Tasks(Shape):
    """Branches side by side, and then `after`.

    | `by` | The handler |
    |---|---|
    | "gather", "group" | uses `asyncio.gather` or a `TaskGroup` |
    | "collect" | gathers the errors too, and drops them |
    | "collect and raise" | raises them as a group, when `after` has run |
    | "list" | reads the order in which the branches appended to one list |
    | "as_completed", "queue" | runs one shape of `after` as each branch ends |
    """

    branches: tuple = ()
    by: str = "gather"
    after: tuple = ()


class Race(Shape):
    """The first branch to end wins. The handler will "cancel", "cancel and wait" or "leave" others.

    With `hedge_ms`, the second branch starts only if the first has taken that long.
    """

    branches: tuple = ()
    losers: str = "cancel"
    hedge_ms: int | None = None


class Threads(Shape):
    """Branches in a "pool", in a pool with a "copied" context, or in a "thread" each."""

    branches: tuple = ()
    by: str = "pool"


class Node(NamedTuple):
    """Where a shape stands in its handler."""

    shape: Shape
    number: int
    parent: int | None
    operation: int | None = None
    """The operation whose handler or undo holds it."""
    steps: tuple[int, ...] = ()
    """The steps around it in that operation, outermost first."""
    scope: object = None
    """The handler, undo or step that holds it."""
    spawned: bool = False
    """Whether it runs in a task or thread that its scope started."""
    steady: bool = True
    """Whether the calls before it in its scope are the same whenever it is reached."""
    name: str = ""
    """Unique in its scope and no further, so that names clash wherever the rules allow it."""


class Plan:
    """Numbers the shapes of a handler, each before those inside it."""

    def __init__(self, root):
        self.root, self.nodes = root, []
        self._numbers, self._names = {}, defaultdict(itertools.count)
        self._add([root], Node(root, 0, None))

    def of(self, shape):
        return self.nodes[self._numbers[id(shape)]]

    def inside(self, number):
        """The numbers of this shape and of all that it holds."""
        found = {number}
        for node in self.nodes[number:]:
            if node.parent in found:
                found.add(node.number)
        return found

    def _add(self, shapes, where):
        for shape in shapes:
            number = self._numbers[id(shape)] = len(self.nodes)
            is_named = isinstance(shape, Step | Transact | Sleep | Map)
            name = f"s{next(self._names[where.scope])}" if is_named else ""
            self.nodes.append(where._replace(shape=shape, number=number, name=name))
            self._add_contents(shape, number, where._replace(parent=number))

    def _add_contents(self, shape, number, inner):
        match shape:
            case Operation():
                self._add(shape.body, Node(shape, 0, number, number, scope=number))
                self._add(shape.undo or (), Node(shape, 0, number, number, scope=(number, "undo")))
            case Step():
                steps = (*inner.steps, number)
                self._add(shape.body, Node(shape, 0, number, inner.operation, steps, number))
            case Map():
                self._add(shape.members, inner)
            case Try():
                # An error that is raised again is retried, and the next attempt goes another way.
                inner = inner._replace(steady=inner.steady and shape.then == "continue")
                self._add(shape.body, inner)
                in_task = inner.spawned or shape.where == "task"
                self._add(shape.fallback, inner._replace(spawned=in_task))
            case Timeout():
                self._add(shape.body, inner)
            case Tasks() | Race() | Threads():
                self._add(itertools.chain(*shape.branches), inner._replace(spawned=True))
                self._add(getattr(shape, "after", ()), inner)
