"""An error as JSON, and back, so that a replay can raise what a step raised the first time.

Pickle would import modules and call constructors that the stored data names, and fails on many
exception classes. Instead the class is looked up among those already loaded, or else its nearest
base that is. An instance is made without calling `__init__`, and is given the stored arguments and
attributes. Each one that could not be stored is there as a `Lost`.
"""

import builtins
import contextlib
import types
from collections.abc import Callable
from typing import Any, NoReturn

import msgspec

from journal.model import credentials, responses
from journal.model.codec import exact
from journal.model.codec.parts import put
from journal.model.endings import message_of
from journal.model.loaded import family, find_class
from journal.model.lost import Lost, Stop
from journal.model.text import storable

_MOST_BYTES = 64 * 1024
_DEEPEST = 5
_SOURCE = "_journal_source"
"""On a `Lost`: what it was made from, since an outer step stores the error again."""
_URLLIB_MAKES = ("fp", "file", "hdrs", "url", "name", "filename")


class _Value(msgspec.Struct, omit_defaults=True):
    """An argument or an attribute. With none of the first three, it is lost."""

    text: str | None = None
    error: "_Stored | None" = None
    exchange: responses.Exchange | None = None
    shown: dict[str, str] = {}
    """How a lost argument reads in the error's `str` and `repr`."""


class _Stored(msgspec.Struct, omit_defaults=True):
    classes: list[tuple[str, str]]
    """The module and name of its class, then of that one's bases."""
    message: str
    arguments: list[_Value] | None = None
    values: dict[str, _Value] = {}
    exchange: responses.Exchange | None = None
    members: list["_Stored"] = []
    cause: "_Stored | None" = None
    context: "_Stored | None" = None
    args: list[Any] | None = None
    """These two are plain JSON, and only in the rows of earlier releases."""
    attributes: dict[str, Any] = {}


def freeze(error: Exception) -> str:
    return msgspec.json.encode(_stored(error, _DEEPEST, credentials.scrubber(error))).decode()


def rebuild(text: str, stop: Callable[[str], object] | None = None) -> Exception:
    """`stop` is called if something that was lost is read. If it returns, the read fails."""
    is_built = False

    def on_read(name: str) -> NoReturn:
        if is_built and stop is not None:
            stop(name)
        raise LookupError(f"{name} was not stored with the error")

    error, is_built = _rebuilt(msgspec.json.decode(text, type=_Stored), on_read), True
    return error


def _stored(error: Exception, depth: int, scrub: Callable[[str], str]) -> _Stored:
    def inner(other: Exception) -> _Stored:
        own = credentials.scrubber(other)
        return _stored(other, max(depth - 1, 0), lambda text: own(scrub(text)))

    def keep(value: Any, is_argument: bool = False) -> _Value:
        with contextlib.suppress(Exception):
            if type(value) is Lost:
                kept: _Value = value._journal_lost[2].get(_SOURCE, _Value())
                return kept
            if isinstance(value, Exception) and depth and value is not error:
                return _Value(error=inner(value))
            if (exchange := responses.capture(value, scrub)) is not None:
                return _Value(exchange=exchange)
            if len(text := exact.write(value, _MOST_BYTES)[0]) <= _MOST_BYTES:
                return _Value(scrub(text))
        with contextlib.suppress(Exception):
            if is_argument:
                shown = {"__str__": str(value), "__repr__": repr(value)}
                return _Value(shown={k: scrub(storable(each)) for k, each in shown.items()})
        return _Value()

    stored = _Stored(_lineage(type(error)), scrub(message_of(error)))
    if isinstance(error, ExceptionGroup):
        stored.message = scrub(message_of(Exception(error.message)))
        stored.members = list(map(inner, error.exceptions if depth else [Exception(str(error))]))
    else:
        stored.arguments = [keep(each, True) for each in BaseException.args.__get__(error)]  # type: ignore[attr-defined]
    found = _attributes(error)
    if responses.is_urllib_error(error):
        with contextlib.suppress(Exception):
            stored.exchange = responses.capture(error, scrub)
            found = {k: v for k, v in found.items() if k not in _URLLIB_MAKES and not callable(v)}
    if type(headers := found.get("headers")) is dict:
        hidden = [name for name in headers if credentials.is_credential(str(name))]
        found["headers"] = headers | dict.fromkeys(hidden, credentials.HIDDEN)
    stored.values = {name: keep(value) for name, value in found.items()}
    if depth and isinstance(error.__cause__, Exception):
        stored.cause = inner(error.__cause__)
    elif depth and isinstance(error.__context__, Exception) and not error.__suppress_context__:
        stored.context = inner(error.__context__)
    return stored


def _lineage(error_type: type) -> list[tuple[str, str]]:
    names = [(each.__module__, each.__qualname__) for each in error_type.__mro__]
    return names[: names.index(("builtins", "Exception"))]


def _class_of(lineage: list[tuple[str, str]]) -> type[Exception]:
    """Its class, or the nearest base that is loaded. Of two with one name, the bases decide."""
    named = (find_class(*each, Exception) for each in lineage)
    found: Any = next(filter(None, named), Exception)
    if _lineage(found) != lineage:
        found = [found, *(each for each in family(Exception) if _lineage(each) == lineage)][-1]
    return found  # type: ignore[no-any-return]


def _attributes(error: Exception) -> dict[str, Any]:
    """Those in its dict, and those in slots that are set, as `OSError.errno` is."""
    found = {name: value for name, value in vars(error).items() if type(name) is str}
    for each in (each for each in type(error).__mro__ if each is not BaseExceptionGroup):
        for name, member in vars(each).items():
            # Python itself looks into `AttributeError.obj` when it prints a traceback.
            is_own = not name.startswith("__") and (each, name) != (AttributeError, "obj")
            if type(member) is types.MemberDescriptorType and is_own:
                with contextlib.suppress(AttributeError):
                    if (value := member.__get__(error)) is not None:
                        found[name] = value
    return found


def _rebuilt(stored: _Stored, stop: Stop) -> Exception:
    error_type = _class_of(stored.classes)
    error = _instance(error_type, stored, stop)
    if not stored.members and message_of(error) != stored.message:
        # Its `__str__` needs something that was not stored.
        with contextlib.suppress(Exception):
            overrides = {"__str__": lambda _: stored.message, "__module__": error_type.__module__}
            error = _instance(type(error_type.__name__, (error_type,), overrides), stored, stop)
    for name, other in ("__cause__", stored.cause), ("__context__", stored.context):
        if other is not None:
            object.__setattr__(error, name, _rebuilt(other, stop))
    return error


def _instance(error_type: type[Exception], stored: _Stored, stop: Stop) -> Exception:
    def value_of(value: _Value, name: str) -> Any:
        name = f"{error_type.__name__}.{name}"
        with contextlib.suppress(Exception):
            if value.text is not None:
                return exact.read(value.text)
            if value.error is not None:
                return _rebuilt(value.error, stop)
            if value.exchange is not None:
                restored = responses.restore(value.exchange, name, stop)
                if type(restored) is Lost:
                    restored._journal_lost[2][_SOURCE] = value
                return restored
        return Lost(name, stop, {**value.shown, _SOURCE: value})

    error: Exception
    if issubclass(error_type, ExceptionGroup):
        members = [_rebuilt(each, stop) for each in stored.members] or [Exception()]
        error = ExceptionGroup.__new__(error_type, stored.message, members)
    else:
        error, args = _blank(error_type), [stored.message] if stored.args is None else stored.args
        if stored.arguments is not None:
            args = [value_of(each, f"args[{n}]") for n, each in enumerate(stored.arguments)]
        BaseException.args.__set__(error, tuple(args))  # type: ignore[attr-defined]
    found = stored.attributes | {name: value_of(each, name) for name, each in stored.values.items()}
    for name, value in found.items():
        if name in vars(error_type) or not name.startswith("__") or name == "__notes__":
            with contextlib.suppress(Exception):
                put(error, {name: value})
    if stored.exchange is not None and responses.is_urllib_error(error):
        responses.restore_urllib(error, stored.exchange, error_type.__name__, stop)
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
