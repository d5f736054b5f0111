"""A preview as a token: which rows an action showed, and how far each had come.

The token holds all of it, so any process can carry out the action and nothing is stored. Ids are
written as differences and the whole is compressed, so rows that are alike take next to no room.
It grants nothing: it only narrows down what its bearer could do without it.
"""

import base64
import itertools
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import msgspec

from journal.model.errors import InvalidInput, Refused
from journal.model.records import OPEN_STATES, SETTLED_STATES, Row

_STATES = (*OPEN_STATES, *SETTLED_STATES)
_MOST_BYTES = 128 * 2**20


def stamp(row: Row) -> int:
    """Changes with a row's state and with all that it gets done, but not as it only fails again.

    Otherwise a row with a short backoff could never be cancelled. Each claim raises the fence; a
    failed attempt raises the count of attempts with it, and progress or a wait does not.
    """
    runs = (row.fence - row.attempt) * 4 + (row.attempt > 0) * 2 + (row.ending is not None)
    return runs * len(_STATES) + _STATES.index(row.state)


def state_in(stamped: int) -> str:
    return _STATES[stamped % len(_STATES)]


class Shown(NamedTuple):
    action: str
    stamps: dict[int, int]
    """The rows that were chosen, by id."""
    others: set[int]
    """The rows that change with those."""

    def token(self) -> str:
        ids = sorted(self.stamps)
        stamps, others = [self.stamps[each] for each in ids], _gaps(sorted(self.others))
        packed = msgspec.msgpack.encode((self.action, _gaps(ids), stamps, others))
        return base64.urlsafe_b64encode(zlib.compress(packed)).decode().rstrip("=")

    @classmethod
    def parse(cls, token: str) -> Self:
        try:
            unpacker = zlib.decompressobj()
            packed = unpacker.decompress(base64.urlsafe_b64decode(token + "=="), _MOST_BYTES)
            name, gaps, stamps, others = msgspec.msgpack.decode(
                packed, type=tuple[str, list[int], list[int], list[int]]
            )
            by_id = dict(zip(itertools.accumulate(gaps), stamps, strict=True))
            if not unpacker.eof or min(gaps, default=1) < 1 or sum(gaps) >= 2**63:
                raise ValueError("it is cut short, or holds what is no id")
        except (TypeError, ValueError, zlib.error) as error:
            raise InvalidInput("this is not a preview's token; make a new preview") from error
        return cls(name, by_id, set(itertools.accumulate(others)))

    def require_action(self, action: str) -> None:
        if self.action != action:
            raise InvalidInput(f"this preview is for {self.action!r:.40}, not for {action!r}")

    def require_unchanged(self, row: Row) -> None:
        if (then := self.stamps.get(row.id)) is None:
            raise Refused(f"{row.label} was not in the preview")
        if state_in(then) != row.state:
            raise Refused(
                f"{row.label} was {state_in(then)} in the preview, and is {row.state} now"
            )
        if then != stamp(row):
            raise Refused(f"{row.label} has moved on since the preview; look at it again")

    def require_shown(self, row: Row, reach: Iterable[Row]) -> None:
        for other in reach:
            if other.id not in self.others and other.id not in self.stamps:
                raise Refused(
                    f"{row.label} would take {other.label} along, which was not in the preview; "
                    "look at it again"
                )


def _gaps(ascending: Sequence[int]) -> list[int]:
    return [after - before for before, after in itertools.pairwise([0, *ascending])]
