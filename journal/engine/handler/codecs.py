"""The codec of a call's result."""

import functools
from collections.abc import Callable
from typing import Any

from journal.model.annotations import annotation
from journal.model.codec import Codec
from journal.model.step import UNDECLARED

_cached = functools.lru_cache(maxsize=256)(Codec)


def codec_for(declared: Any, max_bytes: int, function: Callable[..., Any] | None = None) -> Codec:
    """For the `declared` type, or if there is none, for what `function` says that it returns."""
    if declared is UNDECLARED and function is not None:
        is_class = type(function) is type
        declared = function if is_class else annotation(function, "return")
    try:
        hash(declared)
    except TypeError:
        return Codec(declared, max_bytes)
    return _cached(declared, max_bytes)
