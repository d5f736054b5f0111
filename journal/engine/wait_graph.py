"""What a waiting caller is really waiting for, and when that wait could never end.

A row may stand behind others in a subject's queue, or be parked on its children. A caller runs the
rows at the far ends of those edges itself, so that it needs no worker.
"""

from collections.abc import Collection, Iterator

import msgspec

from journal.engine import family
from journal.engine.core import Engine
from journal.engine.eligibility import Decided, assess
from journal.engine.limits import Limits
from journal.engine.scheduler import existing
from journal.model.errors import Unsettled
from journal.model.records import Row
from journal.store.database import WORK, Topic, Tx
from journal.store.queries import intents, limits, maps, subject_queues, waits

MOST_AT_ONCE = 256
"""How many rows one caller runs side by side."""

_UNHANDLED_GRACE_S = 5.0
"""Time for another process, which may have the handler, to take a row that this one cannot run."""
_FIRST_PAGE = 16


class View(msgspec.Struct):
    """The rows at the far ends of a wait."""

    now: float
    has_ended: bool = False
    mine: Decided | None = None
    front: Decided | None = None
    """The row in front of all that `mine` stands behind, or itself."""
    ready: list[Row] = []
    abandoned: list[int] = []
    is_moving: bool = False
    """Something runs or is about to. Otherwise only a time or a message can help."""
    due_in: float | None = None
    width: int = 0
    undefined: Decided | None = None
    """A row that names a limit which is not defined."""
    topics: set[Topic] = set()
    """What could change all this."""
    full_limit: str | None = None
    """The limit that held back the last row which one did."""

    def note_time(self, seconds: float | None) -> None:
        if seconds is not None and (self.due_in is None or seconds < self.due_in):
            self.due_in = max(seconds, 0.001)


class Survey:
    """One look along a wait, past the `busy` rows. Unless `deep`, it stops at a parked row."""

    def __init__(self, engine: Engine, tx: Tx, busy: Collection[int], *, deep: bool) -> None:
        self._engine, self._tx, self._deep = engine, tx, deep
        self._seen, self.view = set(busy), View(tx.now, is_moving=bool(busy))
        self._held_back = 0

    def of(self, topic: str) -> View:
        view, tx = self.view, self._tx
        if topic.startswith(family.MAP_TOPIC):
            view.has_ended = maps.has_ended(tx, *family.map_of(topic))
            view.topics.add(topic)
            branches = [self._members(topic)] if self._deep else []
        else:
            branches = [self._from_row(int(topic.removeprefix(family.ROW_TOPIC)))]
        while branches and len(view.ready) < MOST_AT_ONCE:
            if (row := next(branches[-1], None)) is None:
                branches.pop()
            elif row.id not in self._seen and not row.has_ended:
                self._seen.add(row.id)
                branches.append(self._note(assess(self._engine, tx, row)))
        return view

    def _from_row(self, intent_id: int) -> Iterator[Row]:
        engine, tx, view = self._engine, self._tx, self.view
        row, passed = existing(intents.peek(tx, intent_id), intent_id), {intent_id}
        view.mine = view.front = front = assess(engine, tx, row, asked=True)
        while front.behind is not None and front.behind not in passed:
            passed.add(front.behind)
            ahead = existing(intents.peek(tx, front.behind), front.behind)
            view.front = front = assess(engine, tx, ahead)
        view.has_ended, is_new = row.has_ended, front.row.id not in self._seen
        view.topics |= passed
        self._seen |= passed
        return self._note(front) if is_new and not view.has_ended else iter(())

    def _note(self, decided: Decided) -> Iterator[Row]:
        """Count one open row, and return those that it waits for in turn."""
        engine, tx, view = self._engine, self._tx, self.view
        row, decision = decided.row, decided.decision
        view.topics.add(row.id)
        if decided.behind is not None:
            return iter(intents.load_all(tx, [decided.behind]))
        if row.abandoned and (decided is view.mine or not row.attended):
            view.abandoned.append(row.id)
        elif decision.action != "wait":
            view.ready.append(row)
            if decision.action == "proceed":  # So that no more are started than there is room for.
                shared = Limits(engine, tx)
                for request in shared.to_claim(row, engine.kinds[row.kind].limit):
                    shared.count(request)
        elif decision.cause in ("limit", "deferral", "undefined", "pause", "gate"):
            self._note_held(decided)
        view.note_time(decision.due_in)
        attempt = engine.owner.attempts.get((row.id, row.fence))
        is_parked = decision.cause == "time" and not row.backoff_s
        is_held = decision.cause in ("pause", "deferral", "undefined")
        view.is_moving |= not (is_parked or is_held or (attempt and attempt.is_resting))
        is_branch = self._deep and row.linked and decision.cause == "time"
        topics = (
            [each for each in waits.topics(tx, row.id) if is_row_or_map(each)] if is_branch else []
        )
        view.width += len(topics) != 1
        return (row for topic in topics for row in self._awaited(topic))

    def _note_held(self, decided: Decided) -> None:
        engine, view, row = self._engine, self.view, decided.row
        if decided.decision.cause in ("pause", "gate"):
            view.topics.add(WORK)
        shared = Limits(engine, self._tx)
        if held := shared.obstacle(
            shared.to_claim(row, engine.kinds[row.kind].limit), reserves=True
        ):
            view.topics.add(limits.topic(held.name))
            view.full_limit = held.name
            if held.must_reserve and decided.decision.cause == "limit":
                view.ready.append(row)  # Its claim will fail, and make the reservation.
        if decided.decision.cause == "undefined":
            view.undefined = decided
        else:
            self._held_back += 1

    def _awaited(self, topic: str) -> Iterator[Row]:
        if topic.startswith(family.MAP_TOPIC):
            return self._members(topic)
        return iter(intents.load_all(self._tx, [int(topic.removeprefix(family.ROW_TOPIC))]))

    def _members(self, topic: str) -> Iterator[Row]:
        """A map's children, up to the first that is held back, as those after it are alike."""
        tx, view, where = self._tx, self.view, family.map_of(topic)
        view.topics.add(WORK)  # A child that is parked is not looked at, and may be woken.
        after, page, held_back = 0, _FIRST_PAGE, self._held_back
        while ids := maps.notable(tx, *where, after, page):
            for row in intents.load_all(tx, [each for each in ids if each not in self._seen]):
                yield row
                if self._held_back > held_back:
                    view.width += 1
                    return
            after, page = ids[-1], min(page * 4, MOST_AT_ONCE)
        if (when := maps.next_time(tx, *where)) is not None:
            view.note_time(when - tx.now)
            view.width += 1


def is_row_or_map(topic: str) -> bool:
    return topic.startswith((family.ROW_TOPIC, family.MAP_TOPIC))


def refuse_endless_wait(
    engine: Engine, tx: Tx, view: View, caller: Row | None, *, needs_handler: bool
) -> None:
    mine, front = view.mine, view.front
    if mine is None or front is None or view.has_ended:
        return
    if caller is None and (held := view.undefined) is not None:
        raise Unsettled(f"{held.row.label} cannot go on: {held.decision.reason}", mine.row.id)
    row = front.row
    if front is not mine and row.state == "uncertain":
        raise stuck(view, "settle that one with `journal resolve`")
    if caller is None and front.unhandled and (row.id, row.ending) in engine.owner.held:
        raise stuck(view, "it is kept for code that can run it")
    since = row.next_attempt_at or row.started_at or 0
    if needs_handler and front.unhandled and tx.now - since > _UNHANDLED_GRACE_S:
        raise stuck(view, "recover with the code that handles it")
    if caller is None or (front is mine and row.parent_id == caller.id and row.awaited):
        return
    if _waits_for(tx, mine.row, caller):
        raise stuck(view, "that one is waiting for this caller, so neither could go on")


def _waits_for(tx: Tx, holder: Row, caller: Row) -> bool:
    """Whether `holder` cannot end until `caller` does, through nested calls, waits and queues."""
    reached, frontier = {holder.id}, [holder.id]
    while frontier and caller.id not in reached:
        current = frontier.pop()
        children = (each for each, *needs in intents.children(tx, current) if all(needs))
        topics = (each for each in waits.topics(tx, current) if each.startswith(family.ROW_TOPIC))
        awaited = (int(each.removeprefix(family.ROW_TOPIC)) for each in topics)
        for other in (*children, *awaited, *subject_queues.ahead_or_will_be(tx, current)):
            if other not in reached:
                reached.add(other)
                frontier.append(other)
    return caller.id in reached


def stuck(view: View, advice: str) -> Unsettled:
    mine, front = view.mine, view.front
    assert mine is not None and front is not None
    where = "" if front is mine else f" behind {front.row.label}"
    why = f"{mine.row.label} is still open{where} ({front.decision.reason}); {advice}"
    return Unsettled(why, mine.row.id)
