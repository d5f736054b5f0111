"""Which of the user's objects, such as those in a run's context, are data, and what they hold."""

import dataclasses
import sys
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import msgspec

from journal.model.codec import Codec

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
    kind = type(value)
    if kind is SimpleNamespace:
        return dict(vars(value))
    packages = {package_of(base) for base in kind.__mro__[:-1]}
    if kind is object or (packages - {"typing", "abc"}) & sys.stdlib_module_names:
        return None
    if any(name in vars(base) for base in kind.__mro__ for name in _NOT_DATA + _DATABASE_ROW):
        return None
    is_record = isinstance(value, msgspec.Struct) or hasattr(kind, "model_fields")
    is_own = is_record or dataclasses.is_dataclass(kind) or package_of(kind) == own_package
    if not is_own and is_installed(kind):
        return None
    found = dict(getattr(value, "__dict__", ()))
    for base in kind.__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType) and hasattr(value, name):
                found[name] = slot.__get__(value)
    found.pop("__orig_class__", None)
    return found if found or hasattr(value, "__dict__") else None


def hidden(value: object) -> set[str]:
    """The fields with `repr=False`, which is how tokens and caches are marked."""
    if dataclasses.is_dataclass(value):
        return {field.name for field in dataclasses.fields(value) if not field.repr}
    fields = getattr(type(value), "model_fields", None)
    return {name for name, field in fields.items() if not field.repr} if fields else set()


def set_attribute(target: object, name: str, value: object) -> None:
    """Go round validators and setters: the value has been through them once."""
    if isinstance(target, msgspec.Struct):
        msgspec.structs.force_setattr(target, name, value)
    else:
        object.__setattr__(target, name, value)
