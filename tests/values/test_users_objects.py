"""Whatever the user's own classes and annotations do, the error is one of ours."""

import functools
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any, NoReturn

import pydantic
import pytest

from journal import InvalidInput
from journal.model.annotations import annotation, signature
from journal.model.codec import Codec, same_value
from journal.model.text import describe


def broken(*_):
    raise LookupError("broken")


@dataclass
class Touchy:
    n: int
    __eq__ = __repr__ = __str__ = broken


@dataclass
class Picky:
    n: int
    __post_init__ = broken


class Checked(pydantic.BaseModel):
    n: int

    @pydantic.field_validator("n")
    @classmethod
    def check(cls, n):
        return broken()


class Unlistable(dict):
    items = __iter__ = broken


def test_a_record_needs_no_working_eq_or_repr():
    _, value = Codec(Touchy).encode(Touchy(1), "it")
    assert same_value(value, Touchy(1))
    assert not same_value(value, Touchy(2))


@pytest.mark.parametrize("declared", [Picky, Checked, Picky | Checked])
def test_an_error_in_a_validator_is_one_of_ours(declared):
    with pytest.raises(InvalidInput, match="LookupError: broken"):
        Codec(declared).encode({"n": 1}, "it")
    with pytest.raises(ValueError, match="LookupError: broken"):
        Codec(declared).decode('{"n":1}', whole=True)


def test_an_error_in_a_container_is_one_of_ours():
    with pytest.raises(InvalidInput, match="broken"):
        Codec().encode(Unlistable(a=1), "it")
    assert not same_value(*(type("Odd", (), {"__eq__": broken})() for _ in range(2)))


class Sly(str):
    __bool__ = __len__ = __format__ = __str__ = broken


class Nameless(type):
    __name__ = property(broken)


def leave(_):
    raise SystemExit


@pytest.mark.parametrize(
    ("method", "line"),
    [(broken, "Odd"), (leave, "Odd"), (lambda _: 5, "Odd"), (lambda _: Sly("a\0"), r"Odd: a\x00")],
)
def test_describing_an_error_never_raises(method, line):
    assert describe(Nameless("Odd", (Exception,), {"__str__": method})()) == line


def test_an_annotation_is_resolved_whatever_the_others_name():
    scope = {}
    try:
        exec("def handler(intent: Intent, n: list[int]) -> None: ...", scope)  # Python 3.14.
    except NameError:
        exec("def handler(intent: 'Intent', n: 'list[int]') -> None: ...", scope)
    handler = scope["handler"]
    assert list(signature(handler).parameters) == ["intent", "n"]
    assert annotation(functools.partial(handler, None), "n") == list[int]
    assert annotation(handler, "return") is type(None)
    with pytest.raises(InvalidInput, match="'Intent' is not defined"):
        annotation(handler, "intent")


@pytest.mark.parametrize("text", ["functools.missing", "1 / 0", "not valid ("])
def test_an_annotation_that_raises_is_invalid_input(text):
    def handler(): ...

    handler.__annotations__ = {"return": text}
    with pytest.raises(InvalidInput, match="cannot resolve the annotation"):
        annotation(handler, "return")


def test_a_result_is_what_the_caller_ends_up_with():
    def later() -> Awaitable[int]: ...
    def never() -> NoReturn: ...

    assert [annotation(each, "return") for each in (later, never, len)] == [int, Any, Any]
