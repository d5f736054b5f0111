"""A graph's values, stored so that they are read without importing or calling whatever it names.

By default LangGraph imports any module that stored data names, and calls any function in it. In
its strict mode it returns the application's objects as plain dicts. Here a data class that the
program has already imported comes back as itself, and anything else is an error.
"""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.event_hooks import SerdeEvent, register_serde_event_listener
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from journal import InvalidInput, StorageError
from journal.integrations.langgraph import typed_msgpack

Encoded = tuple[str, bytes]

_TYPED = "typed-msgpack"
_blocked: ContextVar[list[str] | None] = ContextVar("blocked", default=None)


def _note_blocked(event: SerdeEvent) -> None:
    if event["kind"].endswith("blocked") and (names := _blocked.get()) is not None:
        names.append(f"{event['module']}.{event['name']}")


register_serde_event_listener(_note_blocked)


def _data_classes_in(packed: bytes) -> list[tuple[str, str]]:
    named: set[tuple[str, str]] = set()

    def look_into(code: int, data: bytes) -> None:
        match ormsgpack.unpackb(data, ext_hook=look_into, option=ormsgpack.OPT_NON_STR_KEYS):
            case [str(module), str(name), _, *_]:
                named.add((module, name))

    look_into(0, packed)
    return [each for each in named if typed_msgpack.is_data_class(typed_msgpack.imported(*each))]


class DataOnly(JsonPlusSerializer):
    def __init__(self, allowed: Iterable[tuple[str, ...]] | None = None) -> None:
        """Under `LANGGRAPH_STRICT_MSGPACK`, only the types in the graph's schema are `allowed`."""
        super().__init__(allowed_msgpack_modules=None)
        self._allowed = None if allowed is None else list(allowed)

    def dumps_typed(self, obj: Any) -> Encoded:
        dump = super().dumps_typed
        if obj is None or isinstance(obj, bytes | bytearray):
            return dump(obj)
        return _TYPED, typed_msgpack.pack(obj, lambda other: dump(other)[1])

    def loads_typed(self, data: Encoded) -> Any:
        if data[0] == _TYPED:
            return typed_msgpack.unpack(data[1], self._load, self._allows)
        if data[0] == "msgpack":
            return self._load(data[1])
        if data[0] not in ("null", "bytes", "bytearray"):
            raise ValueError(f"its encoding is {data[0]!r:.40}; pass the serde= that wrote it")
        return super().loads_typed(data)

    def _allows(self, cls: type) -> bool:
        is_frameworks = cls.__module__.partition(".")[0] in ("langchain_core", "langgraph")
        name = cls.__module__, cls.__name__
        return self._allowed is None or is_frameworks or name in self._allowed

    def _load(self, packed: bytes) -> Any:
        allowed = _data_classes_in(packed) if self._allowed is None else self._allowed
        return JsonPlusSerializer(allowed_msgpack_modules=allowed).loads_typed(("msgpack", packed))

    def with_msgpack_allowlist(
        self, extra_allowlist: Iterable[tuple[str, ...] | type]
    ) -> JsonPlusSerializer:
        return DataOnly(
            (each.__module__, each.__name__) if isinstance(each, type) else each
            for each in extra_allowlist
        )


def encode(serde: SerializerProtocol, value: object) -> Encoded:
    try:
        encoded = serde.dumps_typed(value)
    except TypeError as error:
        raise InvalidInput(
            f"the graph's state cannot be stored ({error}); keep only data in it, and pass "
            "clients and connections as the graph's context"
        ) from error
    if encoded[0].startswith("pickle"):
        raise InvalidInput(
            "the graph's state could only be pickled, and a journal unpickles nothing; keep only "
            "data in it, and turn pickle_fallback off to see which value is at fault"
        )
    return encoded


def decode(serde: SerializerProtocol, encoded: Encoded) -> Any:
    blocked: list[str] = []
    reset_token = _blocked.set(blocked)
    try:
        if encoded[0].startswith("pickle"):
            raise ValueError("it is a pickle, and a journal unpickles nothing")
        value = serde.loads_typed(encoded)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise StorageError(f"a stored value of the graph cannot be read: {error}") from error
    finally:
        _blocked.reset(reset_token)
    if blocked:
        raise StorageError(
            f"a stored value of the graph names {blocked[0]!r:.200}, which is not a data class "
            "that this process has imported and allows; define it at the top level of a module, "
            "and import that first"
        )
    return value
