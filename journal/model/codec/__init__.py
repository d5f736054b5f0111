"""Values to JSON text and back. Nothing returns changed without a word.

To encode is to have msgspec or Pydantic write the JSON, read it back as the declared type, and
compare. If the two differ, a result is stored with notes of its own types, since its effect has
run. A payload is refused, or gets a warning if only its form changes.
"""

import contextlib
import functools
import json
import warnings
from collections.abc import Iterator
from gc import get_referents
from itertools import chain
from operator import length_hint
from typing import Any, Literal, get_args

import msgspec

from journal.model.codec import exact, large, notes, zones
from journal.model.codec.columns import MAX_DEPTH, Columns, TooLarge
from journal.model.codec.comparing import Comparison, same_value
from journal.model.codec.declared import is_union
from journal.model.codec.dropped import check_none_dropped
from journal.model.codec.large import LARGE_BYTES, Large
from journal.model.codec.notes import plain
from journal.model.codec.parts import CLASS_KEY, SCALARS, is_record, parts, put
from journal.model.codec.reading import Reader
from journal.model.codec.writing import BINARY, revive, write
from journal.model.errors import InvalidInput
from journal.model.text import describe

__all__ = ["MAX_BYTES", "MAX_DEPTH", "Codec", "ValueChanged", "plain", "same_value"]

MAX_BYTES = 16 * 1024 * 1024

Role = Literal["input", "result", "step", "hinted step"]
"""An input may be refused. An operation's result may change its form, since others read it as
JSON. A step's may not. Plain JSON must fit the declared type, unless that is only a hint."""

_encode = msgspec.json.Encoder().encode
_parse = msgspec.json.Decoder().decode
_EXACT_SCALARS = frozenset({str, int, bool, type(None)})
_JSON = SCALARS | {dict, list}
_is_dict = dict.__instancecheck__
_MANY = 256
_MUCH_BINARY = MAX_BYTES * 3 // 4
"""As Base64 that fills the default limit, and writing it takes many copies in memory."""
_TOO_DEEP = f"it is circular, or nested deeper than {MAX_DEPTH} levels"

_Stored = tuple[str, Any, list[str]]
"""The text, the value as a replay would read it, and the changes of form."""


class ValueChanged(UserWarning):
    """A value was stored with all its data, but returns as another type."""


class Codec:
    """Stores values of one declared type; `Any` stands for plain JSON."""

    def __init__(
        self, declared: Any = Any, max_bytes: int = MAX_BYTES, role: Role = "input"
    ) -> None:
        self._declared = Any if declared is object else declared
        self._max_bytes, self._role = max_bytes, role
        try:
            self._reader = Reader(self._declared)
        except Exception as error:
            raise InvalidInput(f"{declared!r} cannot be stored as JSON: {_why(error)}") from error
        self._decode = self._reader.decode
        self._is_plain = self._reader.is_plain
        self._kept_raw = {each for each in (str, bytes) if self._declared in (Any, each)}
        members = (
            get_args(declared)
            if is_union(declared)
            else [type(None) if declared is None else declared]
        )
        self._return_as_they_are = {
            each for each in _EXACT_SCALARS if self._declared is Any or each in members
        }

    @staticmethod
    def by_example(value: Any, max_bytes: int = MAX_BYTES) -> "Codec":
        """A codec for a value whose type nobody declared: its records become plain JSON."""
        return _by_example(max_bytes)

    def encode(self, value: Any, what: str, may_cut: bool | str = False) -> tuple[str, Any]:
        """Return the JSON text, and the value as a replay would read it.

        With `may_cut`, a long text comes as a `Large`, which only `chunks.put` can store. For
        True, pass an earlier version of the value if there is one: that saves work.
        """
        cls = type(value)
        if may_cut and cls in self._kept_raw and LARGE_BYTES <= len(value) <= self._max_bytes:
            with contextlib.suppress(UnicodeEncodeError):
                data = value.encode() if cls is str else value
                if len(data) <= self._max_bytes:
                    return large.cut(data, "str" if cls is str else "bytes", may_cut), value
        if self._is_plain:
            try:
                if cls in self._return_as_they_are:
                    is_short = cls is not str or len(value) < self._max_bytes
                    if is_short and len(data := _encode(value)) <= self._max_bytes:
                        return data.decode(), value
                # Level by level: it has only JSON's own types, and writing it has a bounded cost.
                level, room, depth = [value], self._max_bytes, 0
                while level and depth < MAX_DEPTH and _JSON.issuperset(map(type, level)):
                    room, depth = room - sum(map(length_hint, level), len(level)), depth + 1
                    if len(level) > _MANY and room > 0:
                        keys = chain.from_iterable(filter(_is_dict, level))
                        room -= sum(map(length_hint, keys))
                    if room < 0:
                        break
                    level = get_referents(*level)
                is_safe = not level and len(data := _encode(value)) <= self._max_bytes
                if is_safe and (decoded := self._decode(data)) == value:
                    if may_cut and len(data) >= LARGE_BYTES:
                        return large.cut(data, "json", may_cut), decoded
                    return data.decode(), decoded
            except Exception:
                pass  # The careful way finds the reason.
        try:
            text, decoded, changes = self._encode(value, bool(may_cut))
            for change in changes:
                warnings.warn(f"{change} (in a stored {_name(self._declared)})", ValueChanged, 1)
        except Exception as error:
            raise InvalidInput(f"{what} cannot be stored: {_why(error)}") from error
        if may_cut and len(text) >= LARGE_BYTES:
            return large.cut(text.encode(), "json", may_cut), decoded
        return text, decoded

    def decode(self, text: str, *, whole: bool = False) -> Any:
        """The value of stored text, or a `ValueError`.

        With `whole`, a field that the declared type would drop is an error too.
        """
        try:
            if type(text) is Large:
                return self._decode_large(text, whole)
            if text.startswith(large.REFERENCE):
                raise ValueError("its chunks have not been read")
            if self._is_plain and not text.startswith(notes.MARK):
                return self._decode(text)
            noted, own = notes.detach(text)
            if "types" in noted:
                return exact.read(text, self._reader.mentioned)
            value = self._read(own)
            if whole and self._reader.has_records:
                check_none_dropped(own, value, self._read)
            if noted:
                _apply(noted, Columns(value), self._reader.mentioned)
        except msgspec.DecodeError:
            raise
        except Exception as error:
            raise msgspec.DecodeError(_why(error)) from error
        return value

    def _decode_large(self, stored: Large, whole: bool) -> Any:
        """With as few copies as can be."""
        form, data = stored.reference.form, stored.data
        if form == "bytes" and bytes in self._kept_raw:
            return data
        if form == "str" and str in self._kept_raw:
            return data.decode()
        if form == "json and bytes":
            text, binary = large.text_and_bytes(stored)
            return exact.read(text, self._reader.mentioned, binary)
        if form == "json" and self._is_plain and not data.startswith(notes.MARK.encode()):
            return self._decode(data)
        return self.decode(large.as_json(stored), whole=whole)

    def encode_with_surrogates(self, value: Any, what: str) -> str:
        """Plain JSON in which a lone surrogate stays an escape, which only `json` reads back."""
        try:
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
            Comparison(value, json.loads(text))
        except Exception as error:
            raise InvalidInput(f"{what} cannot be stored: {_why(error)}") from error
        self.encode(json.loads(text.encode(errors="replace")), what)  # Applies the limits.
        return text.encode(errors="backslashreplace").decode()

    def _encode(self, value: Any, may_cut: bool = False) -> _Stored:
        columns = Columns(value, self._max_bytes)
        needs_no_conversion = not self._reader.has_records or type(value) is self._declared
        if may_cut and columns.binary_size >= _MUCH_BINARY and needs_no_conversion:
            with contextlib.suppress(TypeError):  # Only its declared type can write some part.
                return self._with_bytes_apart(value)
        stored = self._by_library(value, columns)
        if stored or self._role == "input":
            return stored or self._as_declared(value)[0]
        try:
            if self._declared is not Any or self._role == "result":
                stored, was_converted = self._as_declared(value)
                if was_converted or not stored[2] or self._role == "result":
                    return stored
        except (RecursionError, TooLarge):
            raise
        except Exception:
            if self._role != "hinted step" and columns.is_json and not self._nearly_fits(value):
                raise
        try:
            return self._exactly(value)
        except Exception:
            if stored is None:
                raise
            return stored

    def _by_library(self, value: Any, columns: Columns) -> _Stored | None:
        """The usual case: msgspec or Pydantic gives back just what it was given."""
        may_do = columns.is_simple and (self._declared is not Any or columns.is_json)
        with contextlib.suppress(Exception):
            if may_do and len(data := self._reader.dump(value)) <= self._max_bytes:
                copy = Columns(decoded := self._read(text := data.decode()), like=columns)
                if copy.is_simple and copy.image == columns.image:
                    copy.mark_unset(unset := columns.unset())
                    return notes.attach({"unset": unset}, text) if unset else text, decoded, []
        return None

    def _as_declared(self, value: Any) -> tuple[_Stored, bool]:
        """Also says whether plain JSON in the value has become a declared type."""
        text, decoded, found = self._closest(value)
        changes = [*filter(None, [found.other_class]), *found.changes]
        if found.built_a_record and not same_value(decoded, self._read(text)):
            if self._role == "input":
                raise ValueError(
                    "a field was left out whose default differs each time that it is read; "
                    "pass the field, or pass a record and not a dict"
                )
            text, decoded, _ = self._encode(decoded)
        elif self._reader.has_records:
            columns = Columns(decoded)
            noted: dict[str, Any] = {"unset": unset} if (unset := columns.unset()) else {}
            if found.attributes:
                positions = columns.positions()
                lost = [[*positions[id(record)], *rest] for record, *rest in found.attributes]
                try:
                    noted["attributes"], more, classes = exact.write(lost, self._max_bytes)
                except TypeError as error:
                    raise TypeError(f"{_no_field(*found.attributes[0])}, and {error}") from None
                _apply(noted, columns, classes)
                changes += more
            text = self._within_limit(notes.attach(noted, text).encode()) if noted else text
        return (text, decoded, changes), found.converted

    def _closest(self, value: Any) -> tuple[str, Any, Comparison]:
        """Try each way to write the value, and keep the first that returns as it went in."""
        errors: list[Exception] = []
        fallback, tried = None, set()
        for way in self._ways():
            try:
                if (data := write(value, *way)) in tried:
                    continue
                tried.add(data)
                found = Comparison(value, decoded := self._read(text := self._within_limit(data)))
                if found.built_a_record:
                    check_none_dropped(text, decoded, self._read)
            except (RecursionError, TooLarge):
                raise
            except Exception as error:
                errors.append(error)
                continue
            if found.other_class is None:
                return text, decoded, found
            errors.append(ValueError(found.other_class))
            # Programs rely on passing a record that only looks like the declared one. Among
            # Pydantic's models or in a union, though, the class is what tells the cases apart.
            if fallback is None and not self._reader.tells_classes_apart:
                fallback = text, decoded, found
        if fallback is None:
            raise next((each for each in errors if type(each) is zones.ZoneLost), errors[0])
        return fallback

    def _ways(self) -> Iterator[tuple[bool, bool, Any]]:
        for with_zones in True, False:
            for with_binary in (False, True) if self._reader.has_pydantic else (False,):
                yield with_zones, with_binary, None
                if self._reader.has_records:
                    yield with_zones, with_binary, self._reader.needs_class_name

    def _exactly(self, value: Any) -> _Stored:
        text, changes, classes = exact.write(value, self._max_bytes)
        return text, exact.read(self._within_limit(text.encode()), classes), changes

    def _with_bytes_apart(self, value: Any) -> _Stored:
        binary: list[bytes] = []
        text, changes, classes = exact.write(value, self._max_bytes, binary)
        if (size := len(text.encode()) + sum(map(len, binary))) > self._max_bytes:
            raise TooLarge(self._max_bytes, size)
        return large.cut_with_bytes(text, binary), exact.read(text, classes, binary), changes

    def _nearly_fits(self, value: Any) -> bool:
        """Whether all that is wrong is what JSON cannot spell: half a character, or a NaN."""
        try:
            mended = json.dumps(value, ensure_ascii=False).encode(errors="replace")
            self._closest(json.loads(mended, parse_constant=lambda _: 0.5))
        except Exception:
            return False
        return True

    def _read(self, text: str) -> Any:
        named = self._reader.has_records and "$" in text and f'"{CLASS_KEY}"' in text
        reader = self._reader_of_class_names if named else self._reader
        if not (reader.has_pydantic and "$" in text and f'"{BINARY}' in text):
            try:
                return reader.decode(text)
            except ValueError:
                # No reader takes a time with a suffix, so one that got through was meant as text.
                if not zones.MARKED.search(text):
                    raise
        return reader.convert(revive(_parse(text)), has_objects=True)

    @functools.cached_property
    def _reader_of_class_names(self) -> Reader:
        return Reader(self._declared, reads_class_names=True)

    def _within_limit(self, data: bytes) -> str:
        if len(data) > self._max_bytes:
            raise TooLarge(self._max_bytes, len(data))
        return data.decode()


class _ByExample(Codec):
    """Each outermost record is checked against its own class, and the whole is plain JSON."""

    def _encode(self, value: Any, may_cut: bool = False) -> _Stored:
        Columns(value, self._max_bytes)
        changes: list[str] = []

        def as_json(part: Any) -> Any:
            if is_record(part):
                text, _, found = _of_class(type(part), self._max_bytes)._closest(part)
                changes.extend([*filter(None, [found.other_class]), *found.changes])
                for each in found.attributes:
                    if not each[1].startswith("_"):
                        raise ValueError(f"{_no_field(*each)}, and would be lost; make it one")
                return _parse(text)
            if (old := parts(part)) is None:
                return part
            new = {key: as_json(each) for key, each in old.items()}
            if all(new[key] is old[key] for key in old):
                return part
            if isinstance(part, dict):
                return new
            return tuple(new.values()) if isinstance(part, tuple) else list(new.values())

        text, decoded, found = super()._encode(as_json(value))
        return text, decoded, [*dict.fromkeys(changes + found)]


_of_class: Any = functools.lru_cache(maxsize=256)(Codec)
_by_example = functools.lru_cache(maxsize=16)(functools.partial(_ByExample, Any))


def _apply(noted: dict[str, Any], columns: Columns, classes: list[Any]) -> None:
    """Give the records of a value what their JSON does not hold."""
    columns.mark_unset(noted.get("unset", []))
    if "attributes" in noted:
        for path, row, name, value in exact.read(noted["attributes"], classes):
            put(columns.records[path][row], {name: value})


def _no_field(record: Any, name: str, _: Any) -> str:
    return f"{type(record).__name__}.{name} is no field"


def _name(declared: Any) -> str:
    if declared is Any:
        return "value of no declared type"
    return declared.__name__ if isinstance(declared, type) else str(declared)


def _why(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    line = describe(error)
    return line.partition(": ")[2] or line if isinstance(error, ValueError | TypeError) else line
