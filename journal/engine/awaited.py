"""What a row's next replay will wait for, read from its history without running its handler.

An operator's action must agree with that replay. A child that it will ask for has to be reopened
with it. One behind a recorded outcome, such as a timeout that the handler caught, must not be.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from journal.engine import family
from journal.model import paths
from journal.model.history import CallRecord
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import intents, maps, relatives, steps

_STOPPED_AT = re.compile(r"intent (\d+) \(.*?\) is uncertain: ", re.DOTALL)


class Awaited(NamedTuple):
    row: Row
    is_cause: bool
    """The last attempt ended in its error, or in that of another in the same map or batch."""


class Map(NamedTuple):
    path: str
    ids: list[int]
    at_once: int


def read_map(record: CallRecord) -> Map:
    """Formats before 0010 did not keep a map's concurrency. One at a time is within any."""
    _, ids, *rest = json.loads(record.result)
    return Map(record.name, ids, rest[0] if rest and rest[0] else 1)


def is_map(record: CallRecord) -> bool:
    return record.sort == "map" and record.state == "done"


def children_of(record: CallRecord) -> list[int]:
    if is_map(record):
        return read_map(record).ids
    is_reference = record.sort == "child" and record.state == "done" and record.result != "null"
    return [int(record.result)] if is_reference else []


def is_undecided(record: CallRecord, records: Mapping[str, CallRecord]) -> bool:
    """Whether a replay will reach this call and find no outcome for it."""
    if record.ended or record.interrupted or record.state == "caught":
        return False
    around = filter(None, map(records.get, paths.surrounding(record.name)))
    return not any(each.interrupted or each.state in ("done", "caught") for each in around)


def unsuccessful(tx: Tx, row: Row) -> list[Awaited]:
    """The intents that the replay will ask for and that are not done, in the order of their ids."""
    others = intents.load_all(tx, relatives.unsuccessful(tx, row.id))
    if not others:
        return []
    calls, found = _Calls(row, steps.records(tx, row.id)), []
    for other in others:
        if (call := calls.asking_for(other)) is not None:
            found.append((other, *call))
    blamed = {batch for _, batch, is_cause in found if is_cause}
    return [
        Awaited(other, is_cause or (batch in blamed and other.state == "failed"))
        for other, batch, is_cause in found
    ]


class _Calls:
    """Finds the call that stands for another intent. One that raised has lost that one's id."""

    def __init__(self, row: Row, stored: list[CallRecord]) -> None:
        self._row, self._records = row, {each.name: each for each in stored}
        self._members: dict[int, tuple[CallRecord, int]] = {}
        self._by_id: dict[int, list[CallRecord]] = {}
        self._by_label: dict[str, list[CallRecord]] = {}
        for record in stored:
            if is_map(record):
                self._members |= {each: (record, n) for n, each in enumerate(read_map(record).ids)}
            elif record.sort == "child" and record.state == "done":
                for child_id in children_of(record):
                    self._by_id.setdefault(child_id, []).append(record)
            elif record.sort in ("child", "result"):
                last = record.name.removeprefix(paths.UNDO).rpartition(paths.SEPARATOR)[2]
                self._by_label.setdefault(last.rpartition("#")[0], []).append(record)

    def asking_for(self, other: Row) -> tuple[str, bool] | None:
        """The batch that it is awaited in, and whether it is a cause. None if no call will ask."""
        row, records = self._row, self._records
        if other.id in self._members:
            record, number = self._members[other.id]
            error = records.get(f"{record.name}>[{number}]")
            if not self._will_ask(record) or (error and error.state == "caught"):
                return None
            return record.name, error is not None and error.state == "retry"
        is_own = other.parent_id == row.id and other.awaited
        path = (other.key or "").removeprefix(f"intent:{row.id}/").lstrip("/") + paths.CHILD
        calls = [
            *([records[path]] if is_own and path in records else ()),
            *(self._by_id.get(other.id, ()) if is_own else ()),
            *self._by_label.get(paths.join("", f"{other.kind} {other.key}"), ()),
            *self._by_label.get(f"result {other.id}", ()),
        ]
        open_calls = list(filter(self._will_ask, calls))
        if not open_calls and (calls or not is_own):
            return None
        if any(each.began for each in open_calls):
            return str(other.id), any(each.state == "retry" for each in open_calls)
        # `run_many` and older formats keep no record of a child's error, but the row quotes it.
        is_same_no = row.state == other.state == "rejected" and row.error == other.error
        batch = "" if any(each.began == 0 for each in open_calls) else str(other.id)
        return batch, is_same_no or f"intent {other.id} (" in (row.error or "")

    def _will_ask(self, record: CallRecord) -> bool:
        is_current = record.name.startswith(paths.UNDO) == (self._row.ending is not None)
        return is_current and is_undecided(record, self._records)


def stopped_at(tx: Tx, row: Row) -> int | None:
    """The intent whose doubt is this uncertain row's only one, so that a replay could go on.

    None if a replay might repeat something of the row's own that may have happened.
    """
    blamed = _STOPPED_AT.match(row.error or "") if row.state == "uncertain" else None
    if blamed is None or row.at_most_once or row.in_doubt:
        return None
    records = steps.records(tx, row.id)
    failed = [each for each in records if each.state == "retry"]
    waits = [each for each in failed if each.sort in ("child", "result")]
    around = {
        path for each in waits if each.began is not None for path in paths.surrounding(each.name)
    }
    if any(each.sort == "step" and each.name not in around for each in failed):
        return None
    return int(blamed[1]) if waits or any(each.sort == "children" for each in records) else None


def steps_in_doubt(tx: Tx, row: Row) -> list[CallRecord]:
    """An uncertain row's `at_most_once` steps that have no result, but may have happened."""
    if row.state != "uncertain" or row.at_most_once:
        return []
    records = {each.name: each for each in steps.records(tx, row.id)}
    return [
        each
        for each in records.values()
        if each.sort == "step"
        and (each.state == "started" or (each.once and each.state == "retry" and each.error))
        and is_undecided(each, records)
    ]


def held_up_by(tx: Tx, row: Row) -> Iterator[Row]:
    """The rows that are uncertain only because this one is, directly or not, nearest first."""
    reached = [row]
    for current in reached:  # It grows meanwhile.
        for waiter in intents.load_all(tx, relatives.possible_waiters(tx, current)):
            if stopped_at(tx, waiter) == current.id and all(e.id != waiter.id for e in reached):
                reached.append(waiter)
                yield waiter


class Maps:
    """Puts reopened children back in their maps. A map's record never changes, so it is kept."""

    def __init__(self) -> None:
        self._of: dict[int, Map] = {}

    def rejoin(self, tx: Tx, row: Row) -> Row:
        """Returns the row as it must be saved: due, or held back until it is its turn."""
        if not row.awaited or row.key is not None or row.parent_id is None:
            return row
        if row.id not in self._of:
            for found in map(read_map, filter(is_map, steps.records(tx, row.parent_id))):
                self._of |= dict.fromkeys(found.ids, found)
        if (found_in := self._of.get(row.id)) is None:
            return row
        where = row.parent_id, paths.digest(found_in.path)
        tx.lock(family.map_topic(*where))
        is_held = found_in.at_once < len(found_in.ids) and maps.is_full(
            tx, *where, found_in.at_once
        )
        maps.add(tx, [maps.Member(row.id, *where, is_held)])
        if not is_held:
            return row
        turn = f"its turn in map {found_in.path!r}"
        return replace(row, next_attempt_at=None, backoff_s=0.0, waiting_on=turn, abandoned=False)
