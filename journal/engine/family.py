"""What one row's change means for others, inside its transaction: waiters, maps and children."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from journal.engine.core import Engine
from journal.engine.kind import BUILT_IN_PREFIXES
from journal.model import transitions
from journal.model.questions import QUESTION_TOPIC
from journal.model.records import Row
from journal.model.usage import BUDGET_TOPIC
from journal.store.database import Tx
from journal.store.queries import budgets, due, intents, maps, questions, waits

ROW_TOPIC, MAP_TOPIC = "intent:", "map:"


def row_topic(intent_id: int) -> str:
    return f"{ROW_TOPIC}{intent_id}"


def map_topic(parent_id: int, map: str) -> str:
    return f"{MAP_TOPIC}{parent_id}:{map}"


def map_of(topic: str) -> tuple[int, str]:
    _, parent_id, map = topic.split(":", 2)
    return int(parent_id), map


def park(engine: Engine, tx: Tx, row: Row, topics: Sequence[str]) -> bool:
    """Store what a row is blocked on. False, and nothing is stored, if one has come meanwhile."""
    if any(_has_come(engine, tx, topic) for topic in topics):
        return False
    for topic in topics:
        waits.add(tx, row.domain, row.id, topic)
        if topic.startswith(MAP_TOPIC):  # It has asked again, and leaves its children to workers.
            revive(tx, maps.abandoned(tx, *map_of(topic)))
    return True


def _has_come(engine: Engine, tx: Tx, topic: str) -> bool:
    """Whether a wait is over already. If not, it cannot be until this transaction has ended."""
    source, _, name = topic.partition(":")
    if topic.startswith(ROW_TOPIC):
        row = intents.load(tx, int(name))
        if row is None or row.has_ended or row.abandoned:
            return True
        if not row.linked:
            intents.link(tx, row.id)
        return False
    if topic.startswith(MAP_TOPIC):
        tx.lock(topic)
        return maps.has_ended(tx, *map_of(topic))
    if topic.startswith(QUESTION_TOPIC):  # An answer locks the row that is being parked.
        return not questions.is_unanswered(tx, name)
    if topic.startswith(BUDGET_TOPIC):
        tx.lock(topic)
        return not budgets.spent(tx, [int(name)])
    return engine.sources[source].has(tx, name)


def stop_waiting(engine: Engine, tx: Tx, row: Row) -> None:
    """Forget a row's waits. What it was woken for and has not taken goes to another waiter."""
    topics = waits.topics(tx, row.id)
    if topics:
        waits.clear(tx, row.id)
    for topic in (each for each, was_woken in topics.items() if was_woken):
        source, _, name = topic.partition(":")
        if engine.sources[source].has(tx, name):
            wake_one(tx, row.domain, topic, unless_any=True)


def wake_one(tx: Tx, domain: str, topic: str, *, unless_any: bool = False) -> None:
    """Wake one parked row for what only one can have; with `unless_any`, if none is on its way."""
    tx.topics.append(topic)
    if unless_any and waits.first(tx, domain, topic, woken=True) is not None:
        return
    if (waiter_id := waits.first(tx, domain, topic, woken=False)) is not None:
        waits.mark_woken(tx, waiter_id, topic)
        intents.load(tx, waiter_id)  # Waits for a transaction that is parking it again.
        intents.unblock(tx, [waiter_id])


def tell_of_ends(engine: Engine, tx: Tx, rows: Sequence[Row]) -> None:
    """Rows have settled or become uncertain: wake those that wait, and go on in their maps."""
    by_id = {row.id: row for row in rows}
    for intent_id in waits.waiting_among(tx, list(by_id)):
        stop_waiting(engine, tx, by_id[intent_id])
    ended = {row_topic(row.id): row.state == "done" for row in rows}
    if members := maps.members(tx, list(by_id)):
        tx.lock(*(map_topic(each.parent_id, each.map) for each in members))
        ended |= _leave_maps(tx, by_id)
    for topic, waiter_id in waits.waiters(tx, engine.domain, list(ended)):
        _wake_waiter(tx, waiter_id, topic, is_progress=ended[topic])


def _leave_maps(tx: Tx, rows: dict[int, Row]) -> dict[str, bool]:
    """Let in the next children. Returns the topic of each map that has ended, and if in success."""
    by_map: dict[tuple[int, str], list[maps.Member]] = {}
    for member in maps.members(tx, list(rows)):  # Read under the lock: some may have been let in.
        by_map.setdefault((member.parent_id, member.map), []).append(member)
    maps.remove(tx, list(rows))
    ended = {}
    for where, members in by_map.items():
        if successors := maps.let_in(tx, *where, sum(not each.held for each in members)):
            intents.unblock(tx, successors)
        elif maps.has_ended(tx, *where):
            ended[map_topic(*where)] = rows[members[-1].intent_id].state == "done"
    tx.topics += ended
    return ended


def _wake_waiter(tx: Tx, waiter_id: int, topic: str, *, is_progress: bool) -> None:
    waiter = intents.load(tx, waiter_id)
    waits.drop(tx, waiter_id, topic)
    if waiter is None or waiter.state != "pending" or waiter.abandoned:
        return
    if is_progress and waiter.ending is None:
        waiter = replace(waiter, attempt=0, crashes=0)
    if not waits.awaits_a_row(tx, waiter_id):
        waiter, when = replace(waiter, waiting_for=None, waiting_on=None), tx.now
    elif waiter.woken:
        return
    else:  # More of its children may end soon, and one replay can serve them all.
        waiter, when = replace(waiter, woken=True), round(tx.now + due.GATHERING_S, 3)
    intents.save(tx, replace(waiter, next_attempt_at=min(waiter.next_attempt_at or when, when)))
    tx.topics.append(waiter_id)
    tx.announce()


def descendants(
    tx: Tx, root_id: int, *, submitted: bool = False, only: Callable[[Row], bool] | None = None
) -> list[Row]:
    """The open rows below one that can be stopped, parents first, each locked as it is reached.

    Those that it waits for; with `submitted`, all. `only` chooses among its own children.
    """
    found, parents, seen = [], deque([root_id]), {root_id}
    while parents:
        parent_id = parents.popleft()
        for child_id, awaited, is_open in sorted(intents.children(tx, parent_id)):
            if child_id in seen or not (submitted or (awaited and is_open)):
                continue
            seen.add(child_id)
            if is_open and (row := intents.load(tx, child_id)) is not None and can_stop(row):
                if only is not None and parent_id == root_id and not only(row):
                    continue
                if not submitted and is_shared(tx, row):
                    continue
                found.append(row)
            elif not submitted:
                continue
            parents.append(child_id)
    return found


def can_stop(row: Row) -> bool:
    """A built-in kind or an undo would be left half done."""
    return not (row.has_ended or row.ending or row.kind.startswith(BUILT_IN_PREFIXES))


def is_shared(tx: Tx, row: Row) -> bool:
    """Whether another than its parent waits for it."""
    waiters = waits.waiters(tx, row.domain, [row_topic(row.id)])
    return any(waiter_id != row.parent_id for _, waiter_id in waiters)


def abandon(tx: Tx, rows: Iterable[Row]) -> None:
    """Keep workers from running rows that no one waits for now. A queue must not wait for them."""
    for row in rows:
        member = maps.member(tx, row.id) if row.linked else None
        if not (row.subjects or row.abandoned or (member and member.held)):
            intents.save(tx, transitions.abandoned(row, tx.now))
            tx.topics.append(row.id)


def abandon_children(tx: Tx, parent_id: int, ids: Iterable[int]) -> None:
    """A parent has stopped waiting for these of its children."""
    for row in intents.load_all(tx, list(ids)):
        if row.parent_id == parent_id and row.awaited and can_stop(row) and not is_shared(tx, row):
            abandon(tx, [row, *descendants(tx, row.id)])


def revive(tx: Tx, ids: Sequence[int]) -> None:
    for row in intents.load_all(tx, ids):
        if row.abandoned:
            intents.save(tx, transitions.revived(row, tx.now))
            tx.topics.append(row.id)
            tx.announce()
