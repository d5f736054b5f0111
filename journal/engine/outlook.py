"""What a waiting caller is really waiting for, and when that wait could never end."""

from collections.abc import Collection

import msgspec

from journal.engine import family, ledger
from journal.engine.attempt import existing
from journal.engine.core import Engine
from journal.engine.flow.gates import gates, needed
from journal.engine.ledger import Decided
from journal.model.errors import Unsettled
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import intents, maps, subject_queues, waits

MOST_AT_ONCE = 256
"""How many rows one caller runs side by side."""

# Time for another process, which may have the handler, to take a row that this one cannot run.
_UNHANDLED_GRACE_S = 5.0


class Outlook(msgspec.Struct):
    """The rows at the far ends of a wait: ahead in line, or awaited by rows that are parked."""

    now: float
    has_ended: bool = False
    mine: Decided | None = None
    front: Decided | None = None
    """The row in front of all that `mine` stands behind, or itself."""
    ready: list[Row] = msgspec.field(default_factory=list)
    resting: list[int] = msgspec.field(default_factory=list)
    is_moving: bool = False
    """Something runs or is about to. Otherwise only a time or a message can help."""
    due_in: float | None = None
    width: int = 0
    undefined: Decided | None = None
    """A row that names a limit which is not defined."""

    def note_time(self, seconds: float | None) -> None:
        if seconds is not None and (self.due_in is None or seconds < self.due_in):
            self.due_in = max(seconds, 0.001)


def survey(engine: Engine, tx: Tx, topic: str, busy: Collection[int], *, deep: bool) -> Outlook:
    """Look along a wait, past the `busy` rows. Unless it is `deep`, stop at a parked row."""
    outlook, seen = Outlook(tx.now), set(busy)
    if topic.startswith(family.MAP_TOPIC):
        outlook.has_ended = maps.first(tx, *family.map_of(topic), held=False) is None
        unseen = _awaited(tx, outlook, topic)
    else:
        intent_id = int(topic.removeprefix(family.ROW_TOPIC))
        row = existing(intents.peek(tx, intent_id), intent_id)
        outlook.mine = outlook.front = front = ledger.assess(engine, tx, row, asked=True)
        outlook.has_ended, passed = row.has_ended, {intent_id}
        while front.behind is not None and front.behind not in passed:
            passed.add(front.behind)
            ahead = existing(intents.peek(tx, front.behind), front.behind)
            outlook.front = front = ledger.assess(engine, tx, ahead)
        is_new = not (outlook.has_ended or front.row.id in seen)
        unseen = _note(engine, tx, outlook, front, deep) if is_new else []
        seen |= passed
    while unseen and len(outlook.ready) < MOST_AT_ONCE:
        if (each := unseen.pop()) not in seen and (found := intents.peek(tx, each)) is not None:
            seen.add(each)
            if not found.has_ended:
                unseen += _note(engine, tx, outlook, ledger.assess(engine, tx, found), deep)
    outlook.is_moving |= bool(busy)
    return outlook


def _note(engine: Engine, tx: Tx, outlook: Outlook, decided: Decided, deep: bool) -> list[int]:
    """Count one open row, and return those that it waits for in turn."""
    row, decision = decided.row, decided.decision
    if decided.behind is not None:
        return [decided.behind]
    if row.abandoned and (decided is outlook.mine or not row.attended):
        outlook.resting.append(row.id)
    elif decision.action != "wait":
        outlook.ready.append(row)
        if decision.action == "proceed":  # So that no more are started than there is room for.
            for name in needed(engine.kinds[row.kind].limit, row.awaited_limit):
                gates(engine, tx).count(name, row.group_name)
    elif decision.cause == "undefined":
        outlook.undefined = decided
    outlook.note_time(decision.due_in)
    is_parked = decision.cause == "time" and not row.backoff_s
    is_held = decision.cause in ("pause", "deferral", "undefined")
    outlook.is_moving |= not (is_parked or is_held)
    topics = waits.topics(tx, row.id) if deep and row.linked and decision.cause == "time" else ()
    awaited = [each for topic in topics for each in _awaited(tx, outlook, topic)]
    outlook.width += not awaited or len(topics) > 1
    return awaited


def _awaited(tx: Tx, outlook: Outlook, topic: str) -> list[int]:
    if topic.startswith(family.ROW_TOPIC):
        return [int(topic.removeprefix(family.ROW_TOPIC))]
    if not topic.startswith(family.MAP_TOPIC):
        return []
    where = family.map_of(topic)
    members = maps.notable(tx, *where, 2 * MOST_AT_ONCE)
    if len(members) < 2 * MOST_AT_ONCE and (when := maps.next_time(tx, *where)) is not None:
        outlook.note_time(when - tx.now)
        outlook.width += 1
    return members[::-1]


def refuse_endless_wait(
    engine: Engine, tx: Tx, outlook: Outlook, caller: Row | None, *, needs_handler: bool
) -> None:
    mine, front = outlook.mine, outlook.front
    if mine is None or front is None or outlook.has_ended:
        return
    if caller is None and (held := outlook.undefined) is not None:
        raise Unsettled(f"{held.row.label} cannot go on: {held.decision.reason}", mine.row.id)
    row = front.row
    if front is not mine and row.state == "uncertain":
        raise stuck(outlook, "settle that one with `journal resolve`")
    since = row.next_attempt_at or row.started_at or 0
    if needs_handler and front.unhandled and tx.now - since > _UNHANDLED_GRACE_S:
        raise stuck(outlook, "recover with the code that handles it")
    if caller is None or (front is mine and row.parent_id == caller.id and row.awaited):
        return
    if row.started_at is not None and _waits_for(tx, row, caller):
        raise stuck(outlook, "that one is waiting for this caller, so neither could go on")


def _waits_for(tx: Tx, holder: Row, caller: Row) -> bool:
    """Whether `holder` cannot end until `caller` does, through nested calls, waits and lines."""
    reached, frontier = {holder.id}, [holder.id]
    while frontier and caller.id not in reached:
        current = frontier.pop()
        children = (each for each, *needs in intents.children(tx, current) if all(needs))
        topics = (each for each in waits.topics(tx, current) if each.startswith(family.ROW_TOPIC))
        awaited = (int(each.removeprefix(family.ROW_TOPIC)) for each in topics)
        for other in (*children, *awaited, subject_queues.blocker(tx, current)):
            if other is not None and other not in reached:
                reached.add(other)
                frontier.append(other)
    return caller.id in reached


def stuck(outlook: Outlook, advice: str) -> Unsettled:
    mine, front = outlook.mine, outlook.front
    assert mine is not None and front is not None
    where = "" if front is mine else f" behind {front.row.label}"
    why = f"{mine.row.label} is still open{where} ({front.decision.reason}); {advice}"
    return Unsettled(why, mine.row.id)
