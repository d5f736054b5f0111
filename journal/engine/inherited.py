"""How a fork finds the calls that it has kept, though it has another id than its original.

Handlers put `intent.id` into names, keys and payloads, as in `receive(f"refund-{intent.id}")`. So a
name that a fork does not find is looked for again with the id of each intent that it descends
from, among the kept calls that have not come yet. A kept child is taken whatever its payload.
"""

import math
import re
from collections.abc import Iterable

from journal.engine import awaited
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import relatives

_ORIGIN = re.compile(r"from intent (\d+), ")


class Inherited:
    def __init__(self, tx: Tx, row: Row, stored: Iterable[CallRecord]) -> None:
        fork_id = row.id
        # A kept call that ends in the fork gets the fork's fence, but began before it was made.
        kept = (e for e in stored if e.fence < 0 or (e.started_at or math.inf) < row.created_at)
        self._own_id = re.compile(rf"(?<![\d#]){fork_id}(?!\d)")
        self._unused = {each.name: each for each in kept}
        self._origins: list[int] = []
        while (origin := _origin(tx, (self._origins or [fork_id])[-1])) is not None:
            self._origins.append(origin)
        self.children = {
            child for record in self._unused.values() for child in awaited.children_of(record)
        }

    def name_for(self, path: str, *, use: bool = False) -> str:
        """The name under which a call was kept, or else its own. With `use`, the call has come."""
        names = [path, *(self._own_id.sub(str(each), path) for each in self._origins)]
        name = next((each for each in names if each in self._unused), path)
        if use:
            self._unused.pop(name, None)
        return name


def _origin(tx: Tx, intent_id: int) -> int | None:
    found = (_ORIGIN.match(detail) for _, detail in relatives.events(tx, intent_id, "forked"))
    return next((int(each[1]) for each in found if each and int(each[1]) < intent_id), None)
