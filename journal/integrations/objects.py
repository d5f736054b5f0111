"""Which of the user's objects, such as those in a run's context, are data, and what they hold."""

import dataclasses
import sys
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import msgspec

from journal.model.codec import Codec
from journal.model.codec.models import per_class

_STEP_RESULTS = Codec(role="step")
_NOT_DATA = ("close", "aclose", "__enter__", "__aenter__", "__call__", "get_secret_value")
_DATABASE_ROW = ("__mapper__", "refresh_from_db")


def stored_copy(value: object) -> Any:
    """The value as a step would return it, now. Raises `InvalidInput` if a step could not."""
    return _STEP_RESULTS.encode(value, "it")[1]


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_installed(kind: type) -> bool:
    source = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return "site-packages" in source or "dist-packages" in source


def attributes(value: object, own_package: str = "") -> dict[str, Any] | None:
    """An object's state, or None for what is no data: a client, a lock, a function, a secret.

    Of an installed library's objects only records count, as the others may hold credentials.
    `own_package` is the application's, which may be installed too.
    """
    if not _is_data(cls := type(value), own_package):
        return None
    found = dict(getattr(value, "__dict__", ()))
    for name, slot in () if cls is SimpleNamespace else slots(cls):
        if hasattr(value, name):
            found[name] = slot.__get__(value)
    found.pop("__orig_class__", None)
    return found if found or hasattr(value, "__dict__") else None


@per_class
def _is_data(cls: Any, own_package: str) -> bool:
    packages = {package_of(base) for base in cls.__mro__[:-1]}
    if cls is object or (packages - {"typing", "abc"}) & sys.stdlib_module_names:
        return cls is SimpleNamespace
    if any(name in vars(base) for base in cls.__mro__ for name in _NOT_DATA + _DATABASE_ROW):
        return False
    return is_record(cls) or package_of(cls) == own_package or not is_installed(cls)


def is_record(cls: type) -> bool:
    is_model = issubclass(cls, msgspec.Struct) or hasattr(cls, "model_fields")
    return is_model or dataclasses.is_dataclass(cls)


@per_class
def slots(cls: Any) -> list[tuple[str, Any]]:
    members = (member for base in cls.__mro__ for member in vars(base).items())
    return [(name, slot) for name, slot in members if isinstance(slot, MemberDescriptorType)]


@per_class
def hidden(cls: Any) -> set[str]:
    """The fields with `repr=False`, which is how tokens and caches are marked."""
    if dataclasses.is_dataclass(cls):
        return {field.name for field in dataclasses.fields(cls) if not field.repr}
    fields = getattr(cls, "model_fields", None)
    return {name for name, field in fields.items() if not field.repr} if fields else set()


def set_attribute(target: object, name: str, value: object) -> None:
    """Go round validators and setters: the value has been through them once."""
    if isinstance(target, msgspec.Struct):
        msgspec.structs.force_setattr(target, name, value)
    else:
        object.__setattr__(target, name, value)
