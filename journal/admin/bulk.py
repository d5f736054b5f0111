"""An operator's action on many intents, by the rules for a single one, and previews of both.

The intents are found first, by a filter or in a preview's token, then changed in small
transactions. Whatever stops the work leaves each intent changed or untouched, so the same call
does the rest.
"""

import functools
import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from journal.admin import access, actions, previews
from journal.admin.access import Age, JournalLike
from journal.admin.filters import Filter
from journal.admin.previews import Shown
from journal.admin.search import search
from journal.engine.actions import Action, Cancel, Resolution, Resolve, Retry
from journal.engine.core import Engine
from journal.engine.kind import BUILT_IN_PREFIXES
from journal.engine.redactor import Redactor
from journal.model.errors import InvalidInput, Refused, check_seconds
from journal.model.records import OPEN_STATES, Row
from journal.model.text import describe
from journal.store.database import Database, Tx
from journal.store.format.backup import Progress
from journal.store.operator import retrying
from journal.store.queries import intents

_ROWS_A_TRANSACTION = 100
_MOST_NAMED = 20


class Tally(msgspec.Struct, frozen=True):
    """How many of the intents in a `Bulk` share a kind and a state.

    Attributes:
        kind: The operation's name.
        state: The state that they were in before the action.
        count: How many there are.
    """

    kind: str
    state: str
    count: int


class Named(msgspec.Struct, frozen=True):
    """One intent that a bulk action changed, or would change.

    Attributes:
        id: The intent's id.
        kind: The operation's name.
        key: Its key, if it has one.
        state: The state that it was in before the action.
    """

    id: int
    kind: str
    key: str | None
    state: str


class Refusal(msgspec.Struct, frozen=True):
    """An intent that a bulk action left as it was.

    Attributes:
        id: The intent's id.
        why: The reason, in words.
        instead: The action to take instead, if there is one.
        instead_id: The intent to take it on, as in `Refused`.
    """

    id: int
    why: str
    instead: str | None = None
    instead_id: int | None = None


class Bulk(msgspec.Struct, frozen=True):
    """What an action on many intents did, or in a dry run would do.

    Attributes:
        action: The action's name.
        dry_run: True if nothing was changed.
        ids: The intents that matched and were changed.
        descendants: The other intents that changed with them. For `resolve`, these include the
            parents that continue.
        groups: All the changed intents, counted by kind and by their earlier state.
        named: All the changed intents one by one, if they are few.
        refused: The intents that the action does not apply to, each with the reason.
        skipped: The intents that were in the preview, and have changed or gone since.
        left_open: The intents that were cancelled and have not ended yet. Each is running, or needs
            its undo, its probe or a person.
        remaining: How many matches it had not reached, if it was interrupted.
        token: Set by a dry run. Pass it as `preview`, and the action changes only what this dry run
            showed.
        state_erased: For `erase`: the subjects that lost values of their state.
        state_left: For `erase`: the subjects of erased intents whose state still has values, which
            other intents wrote.
    """

    action: str
    dry_run: bool
    ids: list[int]
    descendants: list[int]
    groups: list[Tally]
    named: list[Named]
    refused: list[Refusal]
    skipped: list[Refusal]
    left_open: list[int]
    remaining: int = 0
    token: str = ""
    state_erased: list[str] = []
    state_left: list[str] = []

    @property
    def total(self) -> int:
        """How many intents changed, with the descendants."""
        return len(self.ids) + len(self.descendants)

    @property
    def ok(self) -> bool:
        """True if every match was dealt with."""
        return not (self.refused or self.skipped or self.left_open or self.remaining)


class Needless(Refused):
    """The intent already is as the action would leave it, so a bulk action skips it."""


def so_far(error: BaseException) -> Bulk | None:
    """Find out how far an action on many intents had come when an error ended it.

    Args:
        error: What the action raised, which may be `KeyboardInterrupt`.

    Returns:
        What it had committed, or None if it had not begun.
    """
    return getattr(error, "_journal_bulk", None)


def preview(
    journal: JournalLike, id: int, action: str, *, children: bool = False, interrupt: bool = False
) -> Bulk:
    """Find out what an action would do to one intent, and change nothing.

    Args:
        journal: The journal, which need not be open.
        id: The intent's id.
        action: "retry", "cancel", "resolve", "fork" or "answer".
        children: As in `cancel`.
        interrupt: As in `cancel`.

    Returns:
        What would change, with a `token` to pass to the action.

    Raises:
        Refused: The action would be refused.
    """
    chosen, engine = actions.by_name(action, children, interrupt), journal._engine
    access.read(journal, lambda tx: access.row_of(engine, tx, id))
    found = Run(journal, Filter(ids=[id]), (), "", True, None).through(chosen)
    for refusal in found.refused:
        raise Refused(refusal.why, refusal.instead, refusal.instead_id)
    return found


def retry_all(
    journal: JournalLike,
    where: Filter,
    *,
    reason: str = "",
    spread: Age = 0,
    children: bool = True,
    dry_run: bool = False,
    preview: str | None = None,
    progress: Progress | None = None,
) -> Bulk:
    """Retry every intent that matches and is not done.

    One that did not fail, such as a cancelled or a delayed one, is refused unless the filter names
    its state or its id.

    Args:
        journal: The journal, which need not be open.
        where: Which intents.
        reason: Why, for the intent's timeline.
        spread: They fall due evenly over this time, instead of all at once.
        children: As in `retry`.
        dry_run: Change nothing, and only report what would be done.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        What was changed, and what was refused.
    """
    seconds = check_seconds(spread, "spread")
    states = (*OPEN_STATES, "failed", "rejected", "cancelled")
    run = Run(journal, where, states, reason, dry_run, progress, preview)
    run.ids.sort()  # Parents first, so that their children start under their limits.
    named = preview is not None or bool(where.state) or where.ids is not None
    return run.through(_PacedRetry(children, run.ids, seconds, named))


def cancel_all(
    journal: JournalLike,
    where: Filter,
    *,
    reason: str = "",
    children: bool = False,
    interrupt: bool = False,
    undo: bool = True,
    dry_run: bool = False,
    preview: str | None = None,
    progress: Progress | None = None,
) -> Bulk:
    """Cancel every open intent that matches.

    Args:
        journal: The journal, which need not be open.
        where: Which intents.
        reason: Why, for the intent's timeline.
        children: As in `cancel`.
        interrupt: As in `cancel`.
        undo: As in `cancel`.
        dry_run: Change nothing, and only report what would be done.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        What was changed, and what was refused.
    """
    run = Run(journal, where, OPEN_STATES, reason, dry_run, progress, preview)
    run.ids.sort()  # Parents first, or one would go on from its child's cancellation.
    return run.through(Cancel(children, interrupt, undo))


def resolve_all(
    journal: JournalLike,
    where: Filter,
    outcome: Resolution | None,
    *,
    reason: str = "",
    result: Any = None,
    dry_run: bool = False,
    preview: str | None = None,
    progress: Progress | None = None,
) -> Bulk:
    """Resolve every uncertain intent that matches, in the same way.

    One that had an uncertain child is not made done, unless it is chosen alone.

    Args:
        journal: The journal, which need not be open.
        where: Which intents.
        outcome: As in `resolve`. A dry run may leave it open, as None.
        reason: Why, for the intent's timeline.
        result: With "done", the result to record for each.
        dry_run: Change nothing, and only report what would be done.
        preview: The `token` of a preview or a dry run. The action then keeps to what that showed.
        progress: Called now and then with how much is done, and of how much.

    Returns:
        What was changed, and what was refused.
    """
    action = Resolve(outcome if dry_run else actions.require_outcome(outcome), result)
    run = Run(journal, where, ["uncertain"], reason, dry_run, progress, preview)
    if outcome == "failed":
        run.ids.sort()  # Parents first: one that is to be given up must not go on.
    elif outcome == "done" and len((where.ids or ()) if preview is None else run.ids) != 1:
        action = _DoneUnlessHalfWay(outcome, result, may_skip_steps=False)
    return run.through(action)


class _DoneUnlessHalfWay(Resolve):
    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        super()._check(engine, tx, row)
        if row.linked and (child := retrying.doubted_child(tx, row.id)) is not None:
            why = f"{row.label} may have stopped half-way, at its child, intent {child}"
            raise Refused(f"{why}; look at it, and resolve it on its own", "resolve", row.id)


class _PacedRetry(Retry):
    def __init__(self, children: bool, ids: Sequence[int], spread: float, named: bool) -> None:
        self._ranks = {each: rank for rank, each in enumerate(ids)}
        self._gap, self._named = spread / max(len(ids), 1), named
        super().__init__(children, self._ranks)

    def _check(self, engine: Engine, tx: Tx, row: Row) -> None:
        super()._check(engine, tx, row)
        backing_off = row.state == "pending" and row.error is not None and row.waiting_on is None
        if not (self._named or row.state == "failed" or backing_off):
            raise Refused(f"{row.label} has not failed; to retry it, name the state {row.state}")

    def _delay(self, row: Row) -> float:
        return self._ranks.get(row.id, 0) * self._gap


def _has_ties(row: Row) -> bool:
    return bool(row.linked or row.subjects or row.kind.startswith(BUILT_IN_PREFIXES))


class _Changed(NamedTuple):
    kind: str
    stamp: int
    """As it was before."""
    is_open: bool
    went_along: bool


class _Results(NamedTuple):
    changed: dict[int, _Changed]
    refused: list[Refusal]
    skipped: list[Refusal]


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
        preview: str | None = None,
    ) -> None:
        if not isinstance(where, Filter) or (where.is_empty and preview is None):
            raise InvalidInput(
                "say which intents: give an id, or a filter such as a state or a kind"
            )
        self._reason = reason if dry_run else actions.require_reason(reason)
        self._journal, self._dry_run, self._progress = journal, dry_run, progress
        self._shown = None if preview is None else Shown.parse(preview)
        self._results = _Results({}, [], [])
        where = where if where.state or where.ids else replace(where, state=usual)
        self._states = where.states()
        if self._shown is not None:
            self.ids = sorted(self._shown.stamps, reverse=True)
            return
        with access.reading(journal) as database:
            engine = journal._engine
            found = list(search(database, engine, where, oldest_first=True, progress=progress))
        # Children first: a parent that a worker takes at once must not find them as they were.
        nested = [match.id for match in reversed(found) if match.parent_id is not None]
        self.ids = nested + [match.id for match in found if match.parent_id is None]

    def through(self, action: Action) -> Bulk:
        if self._shown is not None:
            self._shown.require_action(action.name)
        handled = 0
        with access.reading(self._journal) as database:
            try:
                while some := self.ids[handled : handled + _ROWS_A_TRANSACTION]:
                    began = time.monotonic()
                    self._transaction(database, action, some)
                    handled, took = handled + len(some), time.monotonic() - began
                    if self._progress is not None:
                        self._progress(handled, len(self.ids))
                    if database.is_local and not self._dry_run:
                        # SQLite's write lock is not fair, so pause to let other writers take it.
                        time.sleep(took)
            except BaseException as error:
                if not self._dry_run:
                    done = vars(error)["_journal_bulk"] = self._report(action, handled)
                    error.add_note(
                        f"{action.name}: {done.total:,} intents were changed before this, "
                        f"and {done.remaining:,} were not reached"
                    )
                raise
            report = self._report(action, handled)
            if report.total <= _MOST_NAMED:
                report = replace(report, named=database.read(self._named))
        return report

    def _report(self, action: Action, handled: int) -> Bulk:
        changed, refused, skipped = self._results
        ids = sorted(each for each in self.ids if each in changed)
        if isinstance(action, Resolve) and action.outcome == "done":
            # The parents that continue as a result were not resolved themselves.
            ids = [each for each in ids if not changed[each].went_along]
        groups = Counter((each.kind, previews.state_in(each.stamp)) for each in changed.values())
        stamps = {each: changed[each].stamp for each in ids} if self._dry_run else {}
        others = changed.keys() - set(ids)
        return Bulk(
            action.name,
            self._dry_run,
            ids,
            sorted(others),
            [Tally(*group, count) for group, count in groups.most_common()],
            [],
            sorted((e for e in refused if e.id not in changed), key=lambda each: each.id),
            sorted((e for e in skipped if e.id not in changed), key=lambda each: each.id),
            sorted(each for each, change in changed.items() if change.is_open),
            sum(each not in changed for each in self.ids[handled:]),
            Shown(action.name, stamps, others).token() if self._dry_run else "",
        )

    def _named(self, tx: Tx) -> list[Named]:
        redactor, changed = Redactor(self._journal._engine, tx), self._results.changed
        return [
            Named(
                row.id,
                row.kind,
                row.key and redactor.text(row, row.key),
                previews.state_in(changed[row.id].stamp),
            )
            for row in intents.load_all(tx, sorted(changed))
        ]

    def _transaction(self, reader: Database, action: Action, ids: Sequence[int]) -> None:
        work = functools.partial(self._handle_all, action, ids)
        if self._dry_run:
            new = reader.read(work)
        else:
            new = self._journal._engine.write(work, f"an operator's {action.name}")
        self._results.changed.update(new.changed)
        self._results.refused.extend(new.refused)
        self._results.skipped.extend(new.skipped)

    def _handle_all(self, action: Action, ids: Sequence[int], tx: Tx) -> _Results:
        """The transaction may be rolled back and run again, so this returns its own results."""
        engine, new = self._journal._engine, _Results({}, [], [])
        redactor = Redactor(engine, tx)
        # A row with ties to others is read again in its turn: an earlier one may have woken it.
        rows = intents.load_all(tx, ids)
        unchanging = {row.id: row for row in rows if not (tx.writing and _has_ties(row))}
        for intent_id in ids:
            if intent_id in new.changed or intent_id in self._results.changed:
                continue  # It was already changed, together with a relative.
            row = unchanging.get(intent_id) or intents.load(tx, intent_id)
            if row is None or row.domain != engine.domain:
                if self._shown is not None:
                    new.skipped.append(Refusal(intent_id, f"intent {intent_id} is gone"))
            elif self._shown is not None or row.state in self._states:
                self._handle(action, tx, row, new, redactor)
        return new

    def _handle(self, action: Action, tx: Tx, row: Row, new: _Results, redactor: Redactor) -> None:
        engine, shown = self._journal._engine, self._shown
        try:
            failures = new.skipped
            if shown is not None:
                shown.require_unchanged(row)
            failures = new.refused
            action.check(engine, tx, row)
            reach = action.reach(engine, tx, row)
            failures = new.skipped
            if shown is not None:
                shown.require_shown(row, reach)
        except Needless:
            return
        except Refused as error:
            why = redactor.text(row, str(error))
            return failures.append(Refusal(row.id, why, error.instead, error.instead_id))
        except (TypeError, ValueError) as error:  # A result of the wrong type, or a damaged row.
            why = redactor.text(row, f"{row.label}: {describe(error)}")
            return new.refused.append(Refusal(row.id, why))
        before = {each.id: (each.kind, previews.stamp(each)) for each in (row, *reach)}
        still_open: Collection[int] = ()
        if not self._dry_run:
            after = action.apply(engine, tx, row, self._reason, reach)
            if isinstance(action, Cancel):
                rows = after, *intents.load_all(tx, [each.id for each in reach])
                still_open = {each.id for each in rows if not each.is_settled}
        for each, (kind, stamp) in before.items():
            if each not in self._results.changed:
                change = _Changed(kind, stamp, each in still_open, each != row.id)
                new.changed.setdefault(each, change)
        return None
