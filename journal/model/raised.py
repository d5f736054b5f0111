"""An error as JSON, and back, so that a replay can raise what a step raised the first time.

Pickle would import modules and call constructors that the stored data names, and fails on many
exception classes. Instead the class is looked up among those already loaded, or else its nearest
base that is. An instance is made without calling `__init__`, and is given the stored arguments and
those attributes that JSON can hold.
"""

import builtins
import contextlib
import json
import sys
from typing import Any

import msgspec

from journal.model.endings import message_of

_MOST_BYTES = 64 * 1024
_DEEPEST = 5


class _Stored(msgspec.Struct, omit_defaults=True):
    classes: list[tuple[str, str]]
    """The module and name of its class, then of that one's bases."""
    message: str
    args: list[Any] | None = None
    attributes: dict[str, Any] = {}
    members: list["_Stored"] = []
    cause: "_Stored | None" = None


def freeze(error: Exception) -> str:
    return msgspec.json.encode(_stored(error, _DEEPEST)).decode()


def rebuild(text: str) -> Exception:
    return _rebuilt(msgspec.json.decode(text, type=_Stored))


def _stored(error: Exception, depth: int) -> _Stored:
    classes = [(each.__module__, each.__qualname__) for each in type(error).__mro__]
    stored = _Stored(classes[: classes.index(("builtins", "Exception"))], message_of(error))
    if isinstance(error, ExceptionGroup):
        stored.message = message_of(Exception(error.message))
        members = error.exceptions if depth else [Exception(message_of(error))]
        stored.members = [_stored(each, max(depth - 1, 0)) for each in members]
    elif _is_plain(args := list(BaseException.args.__get__(error))):  # type: ignore[attr-defined]
        stored.args = args
    for name in _attribute_names(error):
        with contextlib.suppress(Exception):
            if _is_plain(value := getattr(error, name)):
                stored.attributes[name] = value
    if depth and isinstance(error.__cause__, Exception):
        stored.cause = _stored(error.__cause__, depth - 1)
    return stored


def _attribute_names(error: Exception) -> list[str]:
    """Those in its dict, and those in slots that are set, as `OSError.errno` is."""
    slots = [
        name
        for each in type(error).__mro__
        for name, member in vars(each).items()
        if type(member).__name__ == "member_descriptor" and not name.startswith("__")
    ]
    return [*vars(error), *(name for name in slots if getattr(error, name, None) is not None)]


def _is_plain(value: Any) -> bool:
    """Whether JSON can hold it. A tuple counts, though it comes back as a list."""
    try:
        json.dumps(value, allow_nan=False)  # It refuses what msgspec would turn into text.
        data = msgspec.json.encode(value)
        msgspec.json.decode(data)
    except Exception:
        return False
    return len(data) <= _MOST_BYTES


def _rebuilt(stored: _Stored) -> Exception:
    error_type = next(filter(None, (_imported(*each) for each in stored.classes)), Exception)
    error = _instance(error_type, stored)
    if not stored.members and message_of(error) != stored.message:
        # Its `__str__` needs something that was not stored.
        with contextlib.suppress(Exception):
            overrides = {"__str__": lambda _: stored.message, "__module__": error_type.__module__}
            error = _instance(type(error_type.__name__, (error_type,), overrides), stored)
    if stored.cause is not None:
        object.__setattr__(error, "__cause__", _rebuilt(stored.cause))
    return error


def _instance(error_type: type[Exception], stored: _Stored) -> Exception:
    error: Exception
    if issubclass(error_type, ExceptionGroup):
        members = [_rebuilt(each) for each in stored.members] or [Exception()]
        error = ExceptionGroup.__new__(error_type, stored.message, members)
    else:
        error = _blank(error_type)
        args = [stored.message] if stored.args is None else stored.args
        BaseException.args.__set__(error, tuple(args))  # type: ignore[attr-defined]
    for name, value in stored.attributes.items():
        if name in vars(error_type) or not name.startswith("__") or name == "__notes__":
            with contextlib.suppress(Exception):
                object.__setattr__(error, name, value)
    return error


def _blank(error_type: type[Exception]) -> Exception:
    """An instance of the type, or of its nearest base that can be made without running its code."""
    for base in error_type.__mro__:
        for maker in base.__mro__:
            if getattr(builtins, maker.__name__, None) is maker and issubclass(maker, Exception):
                with contextlib.suppress(TypeError):
                    blank: Exception = maker.__new__(base)
                    return blank
    return Exception()


def _imported(module: str, name: str) -> type[Exception] | None:
    found: Any = sys.modules.get(module)
    if "<locals>" in name:
        return _local(module, name)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)  # A module's `__getattr__` may import.
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def _local(module: str, name: str) -> type[Exception] | None:
    """The newest class of this name that a function has defined."""
    found, unseen = None, [Exception]
    while unseen:
        error_type = unseen.pop()
        if (error_type.__module__, error_type.__qualname__) == (module, name):
            found = error_type
        unseen += reversed(type.__subclasses__(error_type))
    return found
