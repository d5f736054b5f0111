"""The codec of a call's result."""

import contextlib
import functools
import operator
import typing
from collections.abc import Callable, Mapping
from typing import Any

from journal.model.annotations import annotation
from journal.model.codec import Codec
from journal.model.codec.declared import is_union
from journal.model.errors import InvalidInput
from journal.model.step import UNDECLARED


def codec_for(
    declared: Any,
    max_bytes: int,
    function: Callable[..., Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
) -> Codec:
    """For the `declared` type, or if there is none, for what `function` says that it returns."""
    is_hint = declared is UNDECLARED and function is not None
    if is_hint:
        try:
            declared = function if type(function) is type else annotation(function, "return")  # type: ignore[arg-type]
        except InvalidInput:  # It may name a type that is imported only for type checkers.
            declared = Any
    streams = is_hint and bool(kwargs) and kwargs.get("stream") is True  # type: ignore[union-attr]
    try:
        hash(declared)
    except TypeError:
        return _codec(declared, max_bytes, is_hint, streams)
    return _cached(declared, max_bytes, is_hint, streams)


def _codec(declared: Any, max_bytes: int, is_hint: bool, streams: bool) -> Codec:
    try:
        return Codec(declared, max_bytes, "hinted step" if is_hint else "step")
    except InvalidInput:
        # A provider's client declares one function for both a response and a stream.
        members = typing.get_args(declared) if is_hint and is_union(declared) else ()
        storable = [each for each in members if _is_storable(each)]
        if storable in ([], [type(None)]):
            raise
    if streams and len(storable) < len(members):
        raise InvalidInput(
            "a stream cannot be a step's result; read it to its end in a function of your own, "
            "and make that the step"
        )
    with contextlib.suppress(InvalidInput):
        return Codec(functools.reduce(operator.or_, storable), max_bytes, "hinted step")
    return Codec(Any, max_bytes, "hinted step")


def _is_storable(declared: Any) -> bool:
    try:
        Codec(declared)
    except InvalidInput:
        return False
    return True


_cached = functools.lru_cache(maxsize=256)(_codec)
