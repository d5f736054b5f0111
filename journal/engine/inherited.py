"""How a fork finds the calls that it has kept, though it has another id than its original.

Handlers put `intent.id` into names, keys and payloads, as in `receive(f"refund-{intent.id}")`. So a
name that a fork does not find is looked for again with the id of each intent that it descends
from, among the kept calls that have not come yet. A kept child is taken whatever its payload.
"""

import math
import re
from collections.abc import Iterable, Iterator

from journal.engine import awaited
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import intents, relatives

_ORIGIN = re.compile(r"from intent (\d+), ")
_BY_PAYLOAD = re.compile(r"(.*@)[0-9a-f]{20}#\d+>child", re.DOTALL)
"""The path of a child that a spawned task has called."""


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
        self._rows = {row.id: row for row in intents.load_all(tx, self._called())}

    def _called(self) -> list[int]:
        calls = (each for each in self._unused.values() if each.sort == "child")
        return [child for record in calls for child in awaited.children_of(record)]

    def name_for(self, path: str, *, use: bool = False) -> str:
        """The name under which a call was kept, or else its own. With `use`, the call has come."""
        name = next((each for each in self._spellings(path) if each in self._unused), path)
        if use:
            self._unused.pop(name, None)
        return name

    def child_for(self, path: str, payload: str) -> tuple[str, Row] | None:
        """The path and the row of the kept child that a call stands for."""
        if (found := _BY_PAYLOAD.fullmatch(path)) is None:
            record = self._unused.get(self.name_for(path))
            return next(self._with_rows([record] if record else []), None)
        stems, payloads = tuple(self._spellings(found[1])), self._spellings(payload)
        alike = [each for name, each in self._unused.items() if name.startswith(stems)]
        return next((each for each in self._with_rows(alike) if each[1].payload in payloads), None)

    def _with_rows(self, records: list[CallRecord]) -> Iterator[tuple[str, Row]]:
        for record in records:
            ids = awaited.children_of(record)
            yield from ((record.name, self._rows[each]) for each in ids if each in self._rows)

    def _spellings(self, text: str) -> list[str]:
        return [text, *(self._own_id.sub(str(each), text) for each in self._origins)]


def _origin(tx: Tx, intent_id: int) -> int | None:
    found = (_ORIGIN.match(detail) for _, detail in relatives.events(tx, intent_id, "forked"))
    return next((int(each[1]) for each in found if each and int(each[1]) < intent_id), None)
