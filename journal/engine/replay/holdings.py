"""The places under limits that one attempt holds, and which of them no work is using."""

from collections.abc import Callable, Collection, Iterator

import msgspec

from journal.model.records import Row

Call = object
"""A durable call in flight."""


class Holding(msgspec.Struct, eq=False):
    name: str
    path: str
    step: Call | None = None
    """The step whose work it covers; None for the whole handler."""
    is_held: bool = False
    is_start: bool = True
    """Taking it is a start, and not a return from a wait."""
    is_spare: bool = False
    """It was taken for a step that had waited, which may have its start."""
    is_needed: bool = True
    turn: int = 0

    @property
    def place(self) -> str:
        """New each time it is taken, so that a late release cannot free a later place."""
        return f"{self.path}#{self.turn}"

    def let_go(self) -> str:
        place, self.is_held, self.is_start = self.place, False, False
        self.turn += 1
        return place


def claimed_place(row: Row, name: str) -> Holding:
    """A place that a row's claim takes."""
    is_own, is_awaited = name == row.limit_name, name == row.awaited_limit
    path = f"attempt {row.fence}" if is_own else f"attempt {row.fence}, reserved"
    return Holding(name, path, None, True, False, is_awaited, is_own)


class Holdings(msgspec.Struct):
    """Guarded by its execution's lock."""

    all: list[Holding] = msgspec.field(default_factory=list)
    resting: set[Call] = msgspec.field(default_factory=set)
    """The calls that only wait."""

    def around(self, steps: Collection[Call]) -> list[Holding]:
        """Those that work inside these steps needs."""
        return [each for each in self.all if each.is_needed and each.step in (None, *steps)]

    def reserved(self, name: str) -> Holding | None:
        unneeded = (each for each in self.all if each.is_held and not each.is_needed)
        return next((each for each in unneeded if each.name == name), None)

    def hand_reserved_to(self, heir: Holding) -> bool:
        if heir.is_held or (reserved := self.reserved(heir.name)) is None:
            return False
        self.all.remove(reserved)
        heir.path, heir.turn = reserved.path, reserved.turn
        heir.is_held, heir.is_start = True, False
        return True

    def idle(
        self, leaves: Collection[Call], steps_around: Callable[[Call], Collection[Call]]
    ) -> Iterator[Holding]:
        """Those that are held, though all the innermost calls under them only wait."""
        limits = {each.step: each.name for each in self.all}
        self.resting.intersection_update(leaves)
        waiting: set[Call | None] = set()
        working: dict[Call | None, set[str | None]] = {}
        for call in leaves:
            for step in (None, *steps_around(call)):
                waiting.add(step)
                if call not in self.resting:
                    working.setdefault(step, set()).add(limits.get(call))
        for each in self.all:
            # A step under the same limit has a place of its own.
            is_unused = each.step in waiting and working.get(each.step, set()) <= {each.name}
            if each.is_held and (is_unused or not each.is_needed):
                yield each
