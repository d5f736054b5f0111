"""Values to JSON text and back. Nothing returns changed without a word.

To encode is to write the JSON, read it back as the declared type, and compare. Lost data is
refused. A change of form alone, such as a tuple that returns as a list, gets a warning.
"""

import contextlib
import functools
import json
import marshal
import warnings
from collections.abc import Iterator
from typing import Any

import msgspec

from journal.model.codec import zones
from journal.model.codec.comparing import Comparison, same_value
from journal.model.codec.dropped import check_none_dropped
from journal.model.codec.parts import CLASS_KEY, fields, is_record, parts
from journal.model.codec.reading import Reader
from journal.model.codec.writing import write
from journal.model.errors import InvalidInput
from journal.model.text import describe

__all__ = ["MAX_BYTES", "MAX_DEPTH", "Codec", "ValueChanged", "same_value"]

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100

_encode = msgspec.json.Encoder().encode
_parse = msgspec.json.Decoder().decode
_EXACT_SCALARS = frozenset({str, int, bool, type(None)})
_CONTAINERS = frozenset({dict, list, tuple})
_TOO_DEEP = f"it is circular, or nested deeper than {MAX_DEPTH} levels"


class ValueChanged(UserWarning):
    """A value was stored with all its data, but returns as another type."""


class _TooLarge(ValueError):
    pass


class Codec:
    """Stores values of one declared type; `Any` stands for plain JSON."""

    def __init__(self, declared: Any = Any, max_bytes: int = MAX_BYTES) -> None:
        self._declared = Any if declared is object else declared
        self._max_bytes = max_bytes
        try:
            self._reader = Reader(self._declared)
        except Exception as error:
            raise InvalidInput(f"{declared!r} cannot be stored as JSON: {_why(error)}") from error
        self._decode = self._reader.decode
        self._is_plain = self._reader.is_plain
        self._within_all_limits = min(2 * MAX_DEPTH, max_bytes)
        self._return_as_they_are = _EXACT_SCALARS if self._declared is Any else frozenset()

    @staticmethod
    def by_example(value: Any, max_bytes: int = MAX_BYTES) -> "Codec":
        """A codec for a value whose type nobody declared: its records become plain JSON."""
        return _by_example(max_bytes)

    def encode(self, value: Any, what: str) -> tuple[str, Any]:
        """Return the JSON text, and the value as a replay would read it."""
        if self._is_plain:
            try:
                data = _encode(value)
                if len(data) > self._within_all_limits:
                    self._check_limits(data, value)
                if type(value) in self._return_as_they_are:
                    return data.decode(), value
                decoded = self._decode(data)
                if decoded == value:
                    marshal.dumps(value, 2)  # The quickest proof that it holds no subclass.
                    return data.decode(), decoded
            except Exception:
                pass  # The careful way finds the reason.
        elif type(value) is self._declared and self._reader.is_flat_record:
            with contextlib.suppress(Exception):
                self._check_limits(data := _encode(value))
                if _image(decoded := self._read(text := data.decode())) == _image(value):
                    return text, decoded
        try:
            text, decoded, changes = self._encode_carefully(value)
            for change in changes:
                warnings.warn(f"{change} (in a stored {_name(self._declared)})", ValueChanged, 1)
        except Exception as error:
            raise InvalidInput(f"{what} cannot be stored: {_why(error)}") from error
        return text, decoded

    def decode(self, text: str, *, whole: bool = False) -> Any:
        """The value of stored text, or a `ValueError`.

        With `whole`, a field that the declared type would drop is an error too.
        """
        try:
            value = self._decode(text) if self._is_plain else self._read(text)
            if whole and self._reader.has_records:
                check_none_dropped(text, value, self._read)
        except msgspec.DecodeError:
            raise
        except Exception as error:
            raise msgspec.DecodeError(_why(error)) from error
        return value

    def encode_with_surrogates(self, value: Any, what: str) -> str:
        """Plain JSON in which a lone surrogate stays an escape, which only `json` reads back."""
        try:
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
            Comparison(value, json.loads(text))
        except Exception as error:
            raise InvalidInput(f"{what} cannot be stored: {_why(error)}") from error
        self.encode(json.loads(text.encode(errors="replace")), what)  # Applies the limits.
        return text.encode(errors="backslashreplace").decode()

    def _encode_carefully(self, value: Any) -> tuple[str, Any, list[str]]:
        """Try each way to write the value, and keep the first that returns as it went in."""
        errors: list[Exception] = []
        fallback, tried = None, set()
        for with_zones, names_class in self._ways():
            try:
                data = write(value, with_zones, names_class)
                if data in tried:
                    continue
                tried.add(data)
                self._check_limits(data)
                decoded, found = self._read_back(value, text := data.decode())
            except (RecursionError, _TooLarge):
                raise
            except Exception as error:
                errors.append(error)
                continue
            if found.other_class is None:
                return text, decoded, list(found.changes)
            errors.append(ValueError(found.other_class))
            # Programs rely on passing a record that only looks like the declared one. Among
            # Pydantic's models or in a union, though, the class is what tells the cases apart.
            if fallback is None and not self._reader.tells_classes_apart:
                fallback = text, decoded, [found.other_class, *found.changes]
        if fallback is None:
            raise errors[0]
        return fallback

    def _ways(self) -> Iterator[tuple[bool, Any]]:
        for with_zones in True, False:
            yield with_zones, None
            if self._reader.has_records:
                yield with_zones, self._reader.needs_class_name

    def _read_back(self, value: Any, text: str) -> tuple[Any, Comparison]:
        decoded = self._read(text)
        found = Comparison(value, decoded)
        if found.built_a_record:
            check_none_dropped(text, decoded, self._read)
            if not same_value(decoded, self._read(text)):
                found.note(
                    "a field was left out whose default differs each time that it is read; "
                    "pass the field, or pass a record and not a dict"
                )
        return decoded, found

    def _read(self, text: str) -> Any:
        named = self._reader.has_records and f'"{CLASS_KEY}"' in text
        reader = self._reader_of_class_names if named else self._reader
        try:
            return reader.decode(text)
        except ValueError:
            # No reader takes a time with a suffix, so one that got through was meant as text.
            if not zones.MARKED.search(text):
                raise
        return reader.convert(zones.revive(_parse(text)), has_times=True)

    @functools.cached_property
    def _reader_of_class_names(self) -> Reader:
        return Reader(self._declared, reads_class_names=True)

    def _check_limits(self, data: bytes, plain: Any = None) -> None:
        if len(data) > self._max_bytes:
            raise _TooLarge(
                f"it takes {len(data):,} bytes and the limit is {self._max_bytes:,}; "
                "pass a reference to the data, or raise max_payload"
            )
        if data.count(b"[") + data.count(b"{") > MAX_DEPTH:
            _check_depth(_parse(data) if plain is None else plain)


def _image(record: Any) -> bytes:
    """Equal only for records that hold the same values, of the very same built-in types."""
    return marshal.dumps((type(record).__name__, fields(record), getattr(record, "__dict__", 0)), 2)


class _ByExample(Codec):
    """Each outermost record is checked against its own class, and the whole is plain JSON."""

    def _encode_carefully(self, value: Any) -> tuple[str, Any, list[str]]:
        changes: list[str] = []

        def plain(part: Any) -> Any:
            if is_record(part):
                text, _, found = _of_class(type(part), self._max_bytes)._encode_carefully(part)
                changes.extend(found)
                return _parse(text)
            if (old := parts(part)) is None:
                return part
            new = {key: plain(each) for key, each in old.items()}
            if all(new[key] is old[key] for key in old):
                return part
            if isinstance(part, dict):
                return new
            return tuple(new.values()) if isinstance(part, tuple) else list(new.values())

        text, decoded, found = super()._encode_carefully(plain(value))
        return text, decoded, [*dict.fromkeys(changes + found)]


_of_class: Any = functools.lru_cache(maxsize=256)(Codec)
_by_example = functools.lru_cache(maxsize=16)(functools.partial(_ByExample, Any))


def _check_depth(value: Any) -> None:
    level = [value] if type(value) in _CONTAINERS else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in _CONTAINERS
        ]
        if not level:
            return
    raise RecursionError


def _name(declared: Any) -> str:
    if declared is Any:
        return "value of no declared type"
    return declared.__name__ if isinstance(declared, type) else str(declared)


def _why(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    line = describe(error)
    return line.partition(": ")[2] or line if isinstance(error, ValueError | TypeError) else line
