"""The arguments of a `@step` that are not scalars: which count as the same on a replay."""

from collections import OrderedDict
from dataclasses import dataclass

import pytest

from journal import Defer, step


@dataclass
class Point:
    x: int
    y: int = 0


SAME = [
    ({"a": 1, "b": [2]}, OrderedDict(b=(2,), a=1)),
    ({"a": "\ud800", "b": b"x"}, {"b": b"x", "a": "\ud800"}),
    ([2**80, {3, Point}], (2**80, {Point, 3})),
]
DIFFERENT = [
    (Point(1), ["Point", {"x": 1}]),
    ([Point(1, 2)], [Point(2, 1)]),
    ({1: "a"}, {"1": "a"}),
    (["a"], [b"a"]),
    ([1], [1.0]),
    (["\ud800"], ["\ud801"]),
    ([2**80, Point(1)], [2**80, [True, "Point", {"x": 1}]]),
    ([2**80, b"a"], [2**80, [True, "61"]]),
]


@pytest.mark.parametrize("number", range(len(SAME + DIFFERENT)))
def test_a_replay_gets_the_result_only_for_equal_data(local, number):
    values, calls = list((SAME + DIFFERENT)[number]), []

    @step
    def use(value) -> None:
        calls.append(value)

    @local.operation("order")
    def order(intent, _):
        use(values.pop(0))
        if values:
            raise Defer(0)

    order.submit(None)
    local.recover()
    local.recover()
    assert (local.get(1).state, len(calls)) == ("done" if number < len(SAME) else "pending", 1)
