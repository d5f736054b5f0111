"""JSON as a value of a declared type.

msgspec reads all that it can. Where it cannot (Pydantic's classes, a union of records, a record
that names its class), the type is rewritten to hold a stand-in, for which msgspec calls us.
"""

import dataclasses
import functools
import typing
from collections.abc import Callable
from typing import Any

import msgspec

from journal.model.codec import declared as declarations
from journal.model.codec import models
from journal.model.codec.comparing import same_value
from journal.model.codec.declared import has_fields, has_pydantic_json, is_union, mentioned
from journal.model.codec.parts import CLASS_KEY, SCALARS, fields, is_record, is_record_class, parts
from journal.model.loaded import family

Read = Callable[[Any, bool], Any]
"""Takes parsed JSON, and whether it holds times or bytes as objects."""

_PLAIN = (Any, None, Ellipsis, object, list, dict, tuple, *SCALARS)
_WRAPPERS = (typing.Required, typing.NotRequired, typing.Final)
_dump = msgspec.json.Encoder(enc_hook=lambda model: msgspec.Raw(models.dump(model))).encode


class _StandIn(type):
    read: Read

    def __instancecheck__(cls, value: Any) -> bool:
        return True


class _Ambiguous(Exception):
    """Not a `ValueError`, which an enclosing union would take for a member that does not fit."""


class Reader:
    def __init__(self, declared: Any, *, reads_class_names: bool = False) -> None:
        self._reads_class_names = reads_class_names
        self._stand_ins: dict[Any, _StandIn] = {}
        self._in_unions: set[Any] = set()
        self._unchecked: list[Any] = []
        self.mentioned = named = mentioned(declared)
        self._adapted = self._adapt(declared)
        self.decode: Callable[[str | bytes], Any]
        self.decode = msgspec.json.Decoder(self._adapted, dec_hook=_hook_of_json).decode
        for each in [] if reads_class_names else [self._adapted, *self._unchecked]:
            declarations.check_storable(each, _StandIn)
        self.has_records = any(map(has_fields, named))
        self.tells_classes_apart = bool(self._in_unions) or any(map(models.is_model, named))
        special = [
            each
            for each in named
            if not (each in _PLAIN or typing.get_origin(each))
            and not (is_union(each) or _is_union_class(each))
        ]
        self.is_plain = not special
        self.has_pydantic = any(map(models.is_pydantic, named))
        self.dump: Callable[[Any], bytes] = _dump
        if _is_all_pydantic(declared) and not reads_class_names:
            adapter = models.adapter_for(declared)
            self.dump = functools.partial(models.dump, adapter=adapter)
            self.decode = functools.partial(models.load, adapter)

    def convert(self, parsed: Any, has_objects: bool) -> Any:
        return _convert(self._adapted, parsed, has_objects)

    def needs_class_name(self, cls: type) -> bool:
        return cls in self._in_unions or cls not in self.mentioned

    def _adapt(self, declared: Any) -> Any:
        """The type as msgspec is to see it."""
        if not any(map(self._is_beyond_msgspec, mentioned(declared))):
            return declared
        origin, arguments = typing.get_origin(declared), typing.get_args(declared)
        if (behind := declarations.stands_for(declared)) is not None:
            return self._stand_in(declared, lambda: self._reader_of(behind))
        if origin is typing.Annotated:
            if any(map(models.is_metadata, arguments[1:])):
                return _stand_in(self._by_pydantic(declared))
            return typing.Annotated[(self._adapt(arguments[0]), *arguments[1:])]
        if is_union(declared):
            members = [each for each in arguments if each is not type(None)]
            adapted = self._adapt(members[0]) if len(members) == 1 else self._choice(members)
            return adapted if len(members) == len(arguments) else typing.Optional[adapted]  # noqa: UP045
        if origin in _WRAPPERS:
            return origin[self._adapt(arguments[0])]
        if origin is not None:
            return origin[tuple(map(self._adapt, arguments))] if arguments else declared
        return self._stand_in(declared, lambda: self._reader_of_class(declared))

    def _is_beyond_msgspec(self, declared: Any) -> bool:
        if models.is_pydantic(declared) or (self._reads_class_names and is_record_class(declared)):
            return True
        if is_union(declared) and any(map(has_fields, mentioned(declared))):
            try:
                msgspec.json.Decoder(declared)
            except TypeError:
                return True
        return False

    def _stand_in(self, declared: Any, make: Callable[[], Read]) -> _StandIn:
        """Known before it is filled in, because a type may hold itself."""
        if declared not in self._stand_ins:
            self._stand_ins[declared] = stand_in = _StandIn("StandIn", (), {})
            stand_in.read = make()
        return self._stand_ins[declared]

    def _reader_of(self, declared: Any) -> Read:
        self._unchecked.append(adapted := self._adapt(declared))
        return functools.partial(_convert, adapted)

    def _reader_of_class(self, cls: type) -> Read:
        read: Read
        if has_pydantic_json(cls):
            read = self._by_pydantic(cls)
        elif dataclasses.is_dataclass(cls) or declarations.is_typed_dict(cls):
            read = self._by_field(cls)
        else:
            self._unchecked.append(cls)
            read = functools.partial(_convert, cls)
        return _heeding_class_name(cls, read) if self._reads_class_names else read

    def _by_pydantic(self, declared: Any) -> Read:
        adapter = models.adapter_for(declared)
        if not self._reads_class_names:
            models.check_storable(adapter)
        return functools.partial(_validate, adapter)

    def _by_field(self, cls: Any) -> Read:
        is_dict = declarations.is_typed_dict(cls)
        required = cls.__required_keys__ if is_dict else _without_default(cls)
        shape = {}
        for name, declared in declarations.field_types(cls).items():
            need: Any = typing.Required if name in required else typing.NotRequired
            if (origin := typing.get_origin(declared)) in _WRAPPERS:
                need, (declared,) = need if origin is typing.Final else origin, declared.__args__
            shape[name] = need[self._adapt(declared)]
        make_typed_dict: Any = typing.TypedDict
        self._unchecked.append(as_dict := make_typed_dict(cls.__name__, shape))

        def read(parsed: Any, has_objects: bool) -> Any:
            if not isinstance(parsed, dict):
                raise ValueError(f"a {cls.__name__} is an object, not a {type(parsed).__name__}")
            # Scalars first: a member of a union then fails on its tag before it reads a subtree.
            scalars = {name: each for name, each in parsed.items() if type(each) in SCALARS}
            found = _convert(as_dict, scalars | parsed, has_objects)
            found = {name: found[name] for name in parsed if name in found}
            return found if is_dict else _build(cls, found)

        return read

    def _choice(self, members: list[Any]) -> _StandIn:
        self._in_unions.update(filter(is_record_class, mentioned(tuple[*members])))  # type: ignore[valid-type]
        return _stand_in(functools.partial(_choose, [self._reader_of(each) for each in members]))


def _is_all_pydantic(declared: Any) -> bool:
    """A model, in nothing but containers that both libraries read alike."""
    origin, arguments = typing.get_origin(declared), typing.get_args(declared)
    if origin is list or (origin is tuple and arguments[1:] == (...,)) or is_union(declared):
        inner = [each for each in arguments if each not in (..., type(None))]
    else:
        inner = list(arguments[1:]) if origin is dict and arguments[:1] == (str,) else []
    return _is_all_pydantic(inner[0]) if len(inner) == 1 else models.is_model(declared)


def _is_union_class(each: Any) -> bool:
    return each is typing.Union or each is type(int | str)


def _stand_in(read: Read) -> _StandIn:
    stand_in = _StandIn("StandIn", (), {})
    stand_in.read = read
    return stand_in


def _validate(adapter: Any, parsed: Any, has_objects: bool) -> Any:
    given = parsed if has_objects else msgspec.json.encode(parsed)
    return models.load(adapter, given, as_objects=has_objects)


def _hook(has_objects: bool, cls: Any, parsed: Any) -> Any:
    if isinstance(cls, _StandIn):
        return cls.read(parsed, has_objects)
    if models.is_pydantic(cls):
        return _validate(models.adapter_of(cls), parsed, has_objects)
    return parsed  # msgspec checks that it is an instance, of `Iterable` for example.


_hook_of_json = functools.partial(_hook, False)
_hook_of_objects = functools.partial(_hook, True)


def _convert(adapted: Any, parsed: Any, has_objects: bool) -> Any:
    hook = _hook_of_objects if has_objects else _hook_of_json
    return msgspec.convert(parsed, adapted, str_keys=True, dec_hook=hook)


def _without_default(cls: Any) -> set[str]:
    return {
        field.name
        for field in dataclasses.fields(cls)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    }


def _build(cls: Any, found: dict[str, Any]) -> Any:
    """A dataclass from its fields, as msgspec makes one: `__post_init__` runs, `__init__` not."""
    if models.is_pydantic(cls):
        return models.load(models.adapter_of(cls), found, as_objects=True)
    record = object.__new__(cls)
    for field in dataclasses.fields(cls):
        value = found.get(field.name, field.default)
        if value is dataclasses.MISSING and callable(field.default_factory):
            value = field.default_factory()
        object.__setattr__(record, field.name, value)
    if hasattr(record, "__post_init__"):
        record.__post_init__()
    return record


def _heeding_class_name(cls: type, read: Read) -> Read:
    def read_named(parsed: Any, has_objects: bool) -> Any:
        if not isinstance(parsed, dict) or CLASS_KEY not in parsed:
            return read(parsed, has_objects)
        rest = {key: each for key, each in parsed.items() if key != CLASS_KEY}
        named = _subclass(cls, parsed[CLASS_KEY])
        return (
            read(rest, has_objects) if named is cls else _reader(named).convert(rest, has_objects)
        )

    return read_named


def _subclass(base: type, name: Any) -> type:
    """Stored text picks only among the declared class and its subclasses, and imports nothing."""
    found = [cls for cls in family(base) if cls.__name__ == name]
    # `dataclass(slots=True)` makes a second class, and the first lingers until it is collected.
    found = [cls for cls in found if "__slots__" in vars(cls)] or found
    if len(found) != 1:
        how_many = "several" if found else "none"
        raise ValueError(f"among {base.__name__} and its subclasses, {how_many} named {name!r}")
    return found[0]


@functools.lru_cache(maxsize=256)
def _reader(cls: type) -> Reader:
    return Reader(cls, reads_class_names=True)


def _choose(members: list[Read], parsed: Any, has_objects: bool) -> Any:
    """The reading that fits the JSON best. Records that fit equally well are never guessed at."""
    readings, errors = [], []
    for read in members:
        try:
            value = read(parsed, has_objects)
        except ValueError as error:
            errors.append(str(error)[:300])
            continue
        readings.append(value)
    if not readings:
        raise ValueError(f"it fits no member of the union: {'; '.join(errors)}")
    if len(readings) == 1:
        return readings[0]
    if type(parsed) in SCALARS:
        return min(readings, key=lambda value: type(value) is not type(parsed))
    ranks = [(_misfit(parsed, value), not _holds_record(value)) for value in readings]
    best, *tied = [value for value, rank in zip(readings, ranks, strict=True) if rank == min(ranks)]
    rivals = [each for each in tied if type(each) is not type(best) or not same_value(best, each)]
    if rivals and _holds_record(best):
        raise _Ambiguous(
            f"it fits {type(best).__name__} and {type(rivals[0]).__name__} equally well; "
            "give each member of the union a field with a Literal of its own"
        )
    return best


def _holds_record(value: Any) -> bool:
    return is_record(value) or any(map(_holds_record, (parts(value) or {}).values()))


def _misfit(parsed: Any, value: Any) -> int:
    """The number of fields that only one of the two has, at any depth."""
    stored, read = parts(parsed), parts(value)
    if stored is None or read is None:
        return 0
    if (found := fields(value)) is not None and found.keys() == {"root"} != stored.keys():
        return _misfit(parsed, found["root"])
    odd = len((stored.keys() ^ read.keys()) - {CLASS_KEY})
    return odd + sum(_misfit(stored[key], read[key]) for key in stored.keys() & read.keys())
