"""Finding a class by its name among those that the program has loaded. Nothing is imported."""

import sys
from collections.abc import Iterator
from typing import Any

_SCRIPTS = ("__main__", "__mp_main__")


def find_class(module: str, name: str, base: type = object) -> Any:
    """The subclass of `base` with this qualified name, or None."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)  # A module's `__getattr__` may import.
    if isinstance(found, type) and issubclass(found, base):
        return found
    # A function may have defined it, and then the newest is meant.
    alike = [cls for cls in family(base) if cls.__qualname__ == name]
    if same := [cls for cls in alike if cls.__module__ == module]:
        return same[-1]
    # One process runs a file as a script, and another imports it.
    moved = [cls for cls in alike if module in _SCRIPTS or cls.__module__ in _SCRIPTS]
    return moved[-1] if len({cls.__module__ for cls in moved}) == 1 else None


def family(base: type) -> Iterator[type]:
    """A class and all its subclasses, the older of two siblings first."""
    seen, todo = set(), [base]
    while todo:
        if id(cls := todo.pop()) not in seen:
            seen.add(id(cls))
            yield cls
            todo += reversed(type.__subclasses__(cls))
