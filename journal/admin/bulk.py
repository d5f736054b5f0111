"""An operator's say over every intent that a filter matches, by the rules for a single one.

The matches are found first, then changed in small transactions. Whatever stops the work leaves
each intent changed or untouched, so the same call does the rest.
"""

import functools
import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from journal.admin import access
from journal.admin.access import Age, JournalLike
from journal.admin.filters import Filter
from journal.admin.interventions import (
    Cancel,
    Change,
    Refused,
    Resolution,
    Resolve,
    Retry,
    check_reason,
)
from journal.admin.searching import search
from journal.engine.core import Engine
from journal.model.errors import InvalidInput
from journal.model.records import OPEN_STATES, Row
from journal.model.text import describe
from journal.store.database import Database, Tx
from journal.store.format.backup import Progress
from journal.store.operator import contents
from journal.store.queries import intents

_ROWS_A_TRANSACTION = 100


class Tally(msgspec.Struct, frozen=True):
    kind: str
    state: str
    count: int


class Refusal(msgspec.Struct, frozen=True):
    id: int
    why: str


class Bulk(msgspec.Struct, frozen=True):
    """What a bulk action did, or in a dry run would do."""

    action: str
    dry_run: bool
    ids: list[int]
    groups: list[Tally]
    """The same intents, by kind and by the state that they were in."""
    refused: list[Refusal]
    left_open: list[int]
    """Cancelled, and not yet ended: it is running, or needs its undo, its probe or a person."""

    @property
    def ok(self) -> bool:
        return not self.refused and not self.left_open

    @property
    def last_id(self) -> int:
        return max([0, *self.ids, *(each.id for each in self.refused)])


class Needless(Refused):
    """It already is as the action would leave it, so a bulk action passes over it."""


def retry_all(
    journal: JournalLike,
    where: Filter,
    *,
    reason: str = "",
    spread: Age = 0,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Bulk:
    """`retry` every match that is not done. With `spread`, they fall due evenly over that time.

    One that did not fail, such as a cancelled or a delayed one, is refused unless the filter names
    its state or its id.
    """
    seconds = access.seconds(spread, "spread")
    states = (*OPEN_STATES, "failed", "rejected", "cancelled")
    run = Run(journal, where, states, reason, dry_run, progress)
    ranks = {each: rank for rank, each in enumerate(run.ids)}
    named = bool(where.state) or where.ids is not None
    return run.through(_PacedRetry(ranks, seconds / max(len(ranks), 1), named))


def cancel_all(
    journal: JournalLike,
    where: Filter,
    *,
    reason: str = "",
    children: bool = False,
    interrupt: bool = False,
    undo: bool = True,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Bulk:
    """`cancel` every open match."""
    run = Run(journal, where, OPEN_STATES, reason, dry_run, progress)
    run.ids.sort()  # Parents first, or one would go on from its child's cancellation.
    return run.through(Cancel(children, interrupt, undo))


def resolve_all(
    journal: JournalLike,
    where: Filter,
    outcome: Resolution,
    *,
    reason: str = "",
    result: Any = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Bulk:
    """`resolve` every uncertain match in the same way.

    One that stopped at an uncertain child is not made done, unless the filter names it alone.
    """
    change = Resolve(outcome, result)
    run = Run(journal, where, ["uncertain"], reason, dry_run, progress)
    if outcome == "done" and len(where.ids or ()) != 1:
        change = _DoneUnlessHalfWay(outcome, result)
    return run.through(change)


class _DoneUnlessHalfWay(Resolve):
    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        super()._check(engine, tx, row)
        if (child := contents.doubted_child(tx, row.id)) is not None:
            raise Refused(
                f"{row.label} may have stopped half-way, at its uncertain child {child}; once that "
                "is resolved, resolve this one as retry, and it goes on"
            )


class _PacedRetry(Retry):
    def __init__(self, ranks: dict[int, int], gap: float, named: bool) -> None:
        self._ranks, self._gap, self._named = ranks, gap, named

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        super()._check(engine, tx, row)
        backing_off = row.state == "pending" and row.error is not None and row.waiting_on is None
        if not (self._named or row.state == "failed" or backing_off):
            raise Refused(f"{row.label} has not failed; to retry it, name the state {row.state}")

    def _delay(self, row: Row) -> float:
        return self._ranks[row.id] * self._gap


class _Handled(NamedTuple):
    id: int
    group: tuple[str, str] = "", ""
    refusal: str | None = None
    is_open: bool = False


class Run:
    """One bulk action. `usual` are the states that it looks in, unless the filter says which."""

    def __init__(
        self,
        journal: JournalLike,
        where: Filter,
        usual: Collection[str],
        reason: str,
        dry_run: bool,
        progress: Progress | None,
    ) -> None:
        if not isinstance(where, Filter) or where.is_empty:
            raise InvalidInput(
                "say which intents: give an id, or a filter such as a state or a kind"
            )
        self._reason = reason if dry_run else check_reason(reason)
        self._journal, self._dry_run, self._progress = journal, dry_run, progress
        self._where = where if where.state or where.ids else replace(where, state=usual)
        self._states = self._where.states()
        with access.looking(journal) as database:
            domain = journal._engine.domain
            found = list(
                search(database, domain, self._where, oldest_first=True, progress=progress)
            )
        self._applied: set[int] = set()
        self._found_in = {match.id: match.state for match in found}
        # Children first: a parent that a worker takes at once must not find them as they were.
        nested = [match.id for match in reversed(found) if match.parent_id is not None]
        self.ids = nested + [match.id for match in found if match.parent_id is None]

    def through(self, change: Change) -> Bulk:
        handled: list[_Handled] = []
        with access.looking(self._journal) as database:
            for start in range(0, len(self.ids), _ROWS_A_TRANSACTION):
                some = self.ids[start : start + _ROWS_A_TRANSACTION]
                handled += self._transaction(database, change, some)
                if self._progress is not None:
                    self._progress(start + len(some), len(self.ids))
        handled.sort()
        changed = [each for each in handled if each.refusal is None]
        groups = Counter(each.group for each in changed)
        return Bulk(
            change.name,
            self._dry_run,
            [each.id for each in changed],
            [Tally(*group, count) for group, count in groups.most_common()],
            [Refusal(each.id, each.refusal) for each in handled if each.refusal is not None],
            [each.id for each in changed if each.is_open and isinstance(change, Cancel)],
        )

    def _transaction(self, reader: Database, change: Change, ids: Sequence[int]) -> list[_Handled]:
        work = functools.partial(self._handle_all, change, ids)
        if self._dry_run:
            return reader.read(work)
        began = time.monotonic()
        handled = self._journal._engine.write(work, f"an operator's {change.name}")
        if reader.is_local:
            time.sleep(time.monotonic() - began)  # Its one write lock is not handed on fairly.
        return handled

    def _handle_all(self, change: Change, ids: Sequence[int], tx: Tx) -> list[_Handled]:
        rows = (intents.load(tx, each) for each in ids)
        return [each for row in rows if row and (each := self._handle(change, tx, row))]

    def _handle(self, change: Change, tx: Tx, row: Row) -> _Handled | None:
        engine = self._journal._engine
        found_in = self._found_in[row.id]
        if isinstance(change, Cancel) and row.state == "cancelled" != found_in:
            return _Handled(row.id, (row.kind, found_in))  # With its parent.
        if isinstance(change, Cancel) and row.ending == "cancelled" and self._is_below(tx, row):
            return _Handled(row.id, (row.kind, found_in), is_open=True)  # Its undo is due.
        if row.state not in self._states:
            return None  # It has moved on since the search.
        try:
            change.check(engine, tx, row)
        except Needless:
            return None
        except Refused as refusal:
            return _Handled(row.id, refusal=str(refusal))
        except (TypeError, ValueError) as error:  # A result of the wrong type, or a damaged row.
            return _Handled(row.id, refusal=f"{row.label}: {describe(error)}")
        if self._dry_run:
            return _Handled(row.id, (row.kind, row.state))
        self._applied.add(row.id)
        is_open = not change.apply(engine, tx, row, self._reason).is_settled
        return _Handled(row.id, (row.kind, row.state), is_open=is_open)

    def _is_below(self, tx: Tx, row: Row) -> bool:
        """Whether this action has already been applied to one of the row's ancestors."""
        above: Row | None = row
        while above is not None and above.parent_id is not None:
            if above.parent_id in self._applied:
                return True
            above = intents.peek(tx, above.parent_id)
        return False
