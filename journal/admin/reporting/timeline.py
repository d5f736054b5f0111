"""The timeline's content: a lane for each intent, and one for each process that ran them."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from journal.engine.core import Engine
from journal.engine.redactor import Redactor
from journal.model.records import Liveness
from journal.store.database import Tx
from journal.store.operator import report
from journal.store.operator.report import Event, IntentFacts
from journal.store.queries import intents, owners

MOST_EVENTS = 30
_MOST_PROCESSES = 12

# The history rows that are written as an attempt ends, and how each is drawn.
_ALWAYS_ENDS = {
    "attempt failed": "error",
    "taken over": "crash",
    "stopped": "stopped",
    "undone": "undo",
    "undo failed": "error",
    "rejected": "rejected",
}
# These may instead follow an attempt that has already ended.
_MAY_END = {"uncertain": "uncertain", "undoing": "rejected", "probed": "stopped"}
_MARKS = {"taken over": "takeover", "step finished": "step", "step failed": "step"}


class Bar(NamedTuple):
    start: float
    end: float
    style: str
    """A CSS class."""
    caption: str


class IntentLane(NamedTuple):
    intent: IntentFacts
    bars: list[Bar]
    """Its attempts."""
    steps: list[Bar]
    events: list[Event]
    is_cut: bool
    """Earlier events were left out."""
    depth: int = 0

    @property
    def marks(self) -> list[tuple[str, Event]]:
        """The events that are drawn as points, each with its style."""
        styled = (
            ("operator" if each.event.startswith("operator") else _MARKS.get(each.event), each)
            for each in self.events
        )
        return [(style, each) for style, each in styled if style and each.at is not None]


class ProcessLane(NamedTuple):
    owner: owners.Owner
    state: str
    bar: Bar


def liveness(engine: Engine, tx: Tx, owner_id: int | None) -> Liveness:
    """As an outsider sees it: a `Journal` takes itself for alive even after it has closed."""
    owner = owners.load(tx, owner_id)
    return owners.liveness(engine.database, owner, tx.now, engine.owner.machine)


def intent_lanes(engine: Engine, tx: Tx, stuck: list[int], limit: int) -> list[IntentLane]:
    """The stuck intents and the latest that went wrong; if there are none, simply the latest."""
    ids = stuck + report.troubled(tx, engine.domain, limit)
    chosen = list(dict.fromkeys(ids or report.latest(tx, engine.domain, limit)))[:limit]
    found, redactor = (report.intent(tx, each) for each in sorted(chosen)), Redactor(engine, tx)
    return [_lane(engine, tx, redactor, intent) for intent in found if intent is not None]


def family_lanes(engine: Engine, tx: Tx, root: int, limit: int) -> tuple[list[IntentLane], bool]:
    """An intent and its descendants, each under its parent, and whether some were left out."""
    children: dict[int, list[int]] = {}
    unvisited, room = deque([root]), limit - 1
    while unvisited and room >= 0:  # Nearest first, so that one deep branch hides no other.
        parent = unvisited.popleft()
        found = [each for each in report.children(tx, parent, room + 1) if each != root]
        children[parent] = found[:room]
        unvisited += found
        room -= len(found)
    lanes, stack, redactor = [], [(root, 0)], Redactor(engine, tx)
    while stack:
        intent_id, depth = stack.pop()
        if (intent := report.intent(tx, intent_id)) is not None:
            lanes.append(_lane(engine, tx, redactor, intent)._replace(depth=depth))
        stack += [(child, depth + 1) for child in reversed(children.get(intent_id, ()))]
    return lanes, room < 0


def _lane(engine: Engine, tx: Tx, redactor: Redactor, intent: IntentFacts) -> IntentLane:
    history = report.last_events(tx, intent.id, MOST_EVENTS + 1)
    steps = report.last_steps(tx, intent.id, MOST_EVENTS + 1)
    is_cut = max(len(history), len(steps)) > MOST_EVENTS
    hide = _hider(tx, redactor, intent)
    history, steps = (
        [event._replace(detail=hide(event.detail)) for event in each[-MOST_EVENTS:]]
        for each in (history, steps)
    )
    bars, last = list(_ended_attempts(history)), []

    # An attempt that succeeded, or is still open, has no history row.
    attempt = intent.attempt, intent.owner_id, intent.started_at
    if intent.started_at is not None and intent.state == "running":
        gone = liveness(engine, tx, intent.owner_id) == "exited"
        last = [Event(intent.started_at, "started", "its owner is gone" if gone else "", *attempt)]
        bars.append(_bar(last[0], intent.started_at, tx.now, "crash" if gone else "running"))
    elif intent.state == "done" and not _was_resolved(intent, history):
        last = [Event(intent.settled_at, "done", "", *attempt)]
        if intent.started_at is not None and intent.settled_at is not None:
            bars.append(_bar(last[0], intent.started_at, intent.settled_at, "done"))

    events = [Event(intent.created_at, "recorded"), *steps, *history, *last]
    spans = [
        _span(step.started_at, step.at, "step", f"{step.event}: {step.detail}")
        for step in steps
        if step.started_at is not None and step.at is not None
    ]
    return IntentLane(intent, bars, spans, sorted(events, key=lambda each: each.at or 0), is_cut)


def _hider(tx: Tx, redactor: Redactor, intent: IntentFacts) -> Callable[[str], str]:
    """A payload is loaded only if the journal has something to hide."""
    if not redactor.all_fields or (row := intents.peek(tx, intent.id)) is None:
        return str
    return functools.partial(redactor.text, row)


def _ended_attempts(history: list[Event]) -> Iterator[Bar]:
    drawn = None
    for event in history:
        style = _ALWAYS_ENDS.get(event.event)
        if style is None and event.started_at != drawn:
            style = _MAY_END.get(event.event)
        if style and event.started_at is not None and event.at is not None:
            drawn = event.started_at
            yield _bar(event, event.started_at, event.at, style)


def _was_resolved(intent: IntentFacts, history: list[Event]) -> bool:
    """Whether a person or a probe, and not its last attempt, made it done."""
    if not history or history[-1].started_at != intent.started_at:
        return False
    return history[-1].event in ("probed", "operator resolve: done")


def _bar(event: Event, start: float, end: float, style: str) -> Bar:
    caption = f"attempt {event.attempt}, owner {event.owner_id}: {event.event}. {event.detail}"
    return _span(start, end, style, caption.strip())


def _span(start: float, end: float, style: str, caption: str) -> Bar:
    return Bar(start, max(start, end), style, caption)  # The clock may have been set back.


def process_lanes(engine: Engine, tx: Tx, lanes: Iterable[IntentLane]) -> list[ProcessLane]:
    events = [event for lane in lanes for event in lane.events if event.owner_id is not None]
    # A live owner that drops a row also leaves a takeover, with another reason.
    takeovers = (each for each in events if each.detail.startswith("interrupted: owner"))
    lost = {each.owner_id: each.at for each in takeovers}
    found = []
    for owner_id in sorted({event.owner_id or 0 for event in events})[-_MOST_PROCESSES:]:
        if (owner := owners.load(tx, owner_id)) is None or owner.started_at is None:
            continue
        state: str = liveness(engine, tx, owner_id)
        end = owner.ended_at or tx.now
        if state == "exited":
            state = "lost" if owner_id in lost or owner.ended_at is None else "ended"
            end = min(end, lost.get(owner_id) or end)
        bar = _span(owner.started_at, end, state, f"owner {owner_id}: {state}")
        found.append(ProcessLane(owner, state, bar))
    return found
