"""What stands in a replayed error for a value that could not be stored."""

from collections.abc import Callable
from typing import Any, NoReturn

Stop = Callable[[str], NoReturn]
"""Stops the replay, given the name of what was read."""

_USES = (
    "abs add aenter aiter and await bool bytes call complex contains enter eq float floordiv "
    "fspath ge getitem gt hash index int iter le len lt mod mul ne neg next or radd rmul round "
    "rsub rtruediv setitem sub truediv"
)


class Lost:
    """It has the attributes in `known`. Any other use of it stops the replay.

    An ordinary error would not do, since `getattr` with a default, or an `except` block, would
    send the handler down a branch that its first run did not take.
    """

    def __init__(self, name: str, stop: Stop, known: dict[str, Any] | None = None) -> None:
        self._journal_lost = name, stop, known or {}

    def __getattribute__(self, attribute: str) -> Any:
        name, stop, known = state = object.__getattribute__(self, "_journal_lost")
        if attribute == "_journal_lost":
            return state
        return known[attribute] if attribute in known else stop(f"{name}.{attribute}")

    def __str__(self) -> str:
        return self.__str__  # type: ignore[return-value]

    def __repr__(self) -> str:
        return self.__repr__  # type: ignore[return-value]


def _use(lost: Lost, *_: Any, **__: Any) -> NoReturn:
    name, stop, _known = lost._journal_lost
    stop(name)


for _each in _USES.split():
    setattr(Lost, f"__{_each}__", _use)
