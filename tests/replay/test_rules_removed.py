"""Take each rule of replay out of the engine in turn, and something notices.

Each has a small handler on which the oracle objects. With `JOURNAL_HANDLERS`, the generator must
also find one by itself, among that many.
"""

import functools
import os
from types import SimpleNamespace

import pytest
from replay import test_paths, test_siblings, ways
from replay.search import Breached, search
from replay.shapes import Emit, Operation, Raise, Send, Sleep, Step, Together, Try
from replay.trial import Arena, Trial

from journal import JournalError
from journal.engine import acting
from journal.engine.handler import streams
from journal.engine.replay import naming
from journal.engine.replay.execution import Execution, current
from journal.engine.replay.history import History
from journal.engine.replay.stream import Stream
from journal.model import endings, raised, replay
from journal.store.queries import intents, steps

HANDLERS = int(os.environ.get("JOURNAL_HANDLERS", "0"))

pytestmark = [pytest.mark.slow, pytest.mark.timeout(max(600, HANDLERS))]

_entries, _join, _pin = steps.entries, replay.join, History.pin


def nothing(*_):
    pass


async def no_wait(*_):
    pass


def without_errors(tx, intent_id):
    return [each for each in _entries(tx, intent_id) if each.state not in ("caught", "pinned")]


def slow(**options):
    return Step(is_async=True, slow=True, **options)


def failing():
    return Step(fails=1)


def fallback(*rescue):
    return Try((failing(),), rescue)


def three_times(make):
    return [each for _ in range(3) for each in make()]


# What is replaced, and with what; the handler that shows it; and words of the oracle's objection.
RULES = {
    "a call is known by its path": (
        (
            replay,
            "join",
            lambda path, name: _join(replay.UNDO * path.startswith(replay.UNDO), name),
        ),
        [Step((Step(),)), Step((Step(),))],
        "not its own",
    ),
    "calls in tasks are matched by what they are": (
        (naming, "strands", SimpleNamespace(this=lambda: current.get().strand)),
        [Together(((Send(),), (Send(),))), Raise()],
        "nothing explains",
    ),
    "a caught error is history": (
        (steps, "entries", without_errors),
        [fallback(), failing()],
        "whose error was caught ran again",
    ),
    "an error that ends the attempt is retried": (
        (History, "forget", nothing),
        [failing()],
        "was to be retried was replayed",
    ),
    "a handler's own error forgets caught ones": (
        (replay, "to_forget", lambda error, failures, _: replay.behind(error, failures)),
        [fallback(), Raise()],
        "was to be retried was replayed",
    ),
    "a call in an except block keeps its error": (
        (Execution, "_pin_handled", nothing),
        [fallback(Step()), Raise()],
        "whose error was caught ran again",
    ),
    "a wait keeps the errors before it": (
        (History, "pin", lambda history, errors=None: errors and _pin(history, errors)),
        [fallback(), Sleep(), Raise()],
        "whose error was caught ran again",
    ),
    "an error is rebuilt as it was": (
        (raised, "rebuild", lambda text: Exception("lost")),
        [fallback(Step()), Raise()],
        "nothing explains",
    ),
    "siblings finish": (
        (acting, "_drain", no_wait),
        [Together(((Step(how="hang", fails=1),), (failing(),)))],
        "G10",
    ),
    "a wait unwinds only when nothing else runs": (
        (Execution, "only_waits", lambda run: [each for each in run.in_flight.copy() if each.wait]),
        [Together(((Sleep(),), (slow(), slow(), slow()), (slow(), slow())), "group")],
        "was interrupted",
    ),
    "groups are seen through": (
        (endings, "leaves", lambda error: [error]),
        [Together(((Raise("reject"),),), "group")],
        "ran again after it had ended",
    ),
    "progress resets the attempt count": (
        (intents, "note_progress", nothing),
        three_times(lambda: [Step(), Raise(times=2)]),
        "failed with attempts left",
    ),
    "a replay emits nothing again": (
        (Stream, "was_emitted", nothing),
        [Emit(), Raise()],
        "exactly once",
    ),
    "a step that runs again takes its values back": (
        (streams, "reset", nothing),
        [Step((Emit(),), fails=1)],
        "exactly once",
    ),
}


@pytest.fixture(scope="module")
def arena():
    with Arena() as arena:
        yield arena


@pytest.mark.parametrize("rule", RULES)
def test_the_oracle_objects_without_the_rule(arena, rule):
    patch, body, words = RULES[rule]
    trial = Trial(Operation(tuple(body), is_async=True), "arecover", fake_clock=True)
    assert not (verdict := arena.judge(trial)).breaches, verdict
    remove = functools.partial(setattr, *patch)
    # Whether a race shows is up to the scheduler.
    verdicts = (arena.judge(trial, remove) for _ in range(50))
    assert any(words in breach.rule for each in verdicts for breach in each.breaches)
    if HANDLERS:
        with pytest.raises(Breached) as found:
            search(arena, [way.__name__ for way in ways.WAYS], HANDLERS, rule, planted=remove)
        print(f"{rule}: handler {found.value.turn}: {found.value.verdict.breaches[0].rule}")


# The generator draws no misuse, and cannot tell a call that began late from one that began in time.
BY_EXAMPLE = {
    "calls in line keep their positions": (
        (naming, "strands", SimpleNamespace(this=nothing)),
        test_paths.test_a_replay_that_makes_another_call_fails_at_once_and_says_why,
    ),
    "misuse ends at once": (
        (JournalError, "_is_misuse", property(nothing, nothing)),
        test_paths.test_a_replay_that_makes_another_call_fails_at_once_and_says_why,
    ),
    "no new call starts after an error": (
        (Execution, "stop_if_unwanted", nothing),
        test_siblings.test_no_new_call_starts_once_the_handler_has_raised,
    ),
    "a step records the winner of its race": (
        (steps, "save", nothing),
        test_siblings.test_a_race_inside_a_step_has_one_winner,
    ),
}


@pytest.mark.parametrize("rule", BY_EXAMPLE)
def test_an_example_fails_without_the_rule(journal, effects, monkeypatch, rule):
    patch, test = BY_EXAMPLE[rule]
    monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError):
        test(journal, functools.partial(ways.outcome, ways.run, journal), effects)
