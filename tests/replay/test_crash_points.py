"""Handlers that make every type of call, killed at each of their crash points in turn."""

import pytest
from replay.shapes import (
    Cancel,
    Emit,
    Map,
    Operation,
    Race,
    Raise,
    Receive,
    Send,
    Sleep,
    Step,
    Tasks,
    Timeout,
    Transact,
    Try,
)
from replay.trial import Arena, Trial

pytestmark = pytest.mark.slow


def child(*body, **options):
    return Operation(body or (Step(),), **options)


def slow_at_first():
    return Step(ms=200, is_async=True)


# The way that is killed, the way that goes on, and the handler.
STORIES = {
    "steps": (
        "run",
        "awork",
        Step((Step(renamed=True), Emit(), Transact(fails=1)), retry=2),
        Try((Step(ms=90, timeout=30, is_async=True),), (Send(),)),
        Emit(),
        Raise(),
    ),
    "waits": ("arecover", "run", Tasks(((Sleep(),), (Receive(60), Step()))), Raise()),
    "races": (
        "arun",
        "work",
        Try((Timeout((slow_at_first(),)),), (Step(),), where="after"),
        Race(((slow_at_first(),), (Step(ms_again=60, is_async=True),))),
        Step(),
        Raise(),
    ),
    "children": (
        "work",
        "recover",
        Map((child(), child(Raise("reject"))), concurrency=1, return_exceptions=True),
        child(submitted=True),
    ),
    "limits": (
        "awork",
        "run",
        Tasks(((child(limit="a", priority=1),), (Step((Sleep(),), limit="a"),))),
    ),
    "cancel": ("awork", "arun", Map((child(Cancel(), Step()), child()), concurrency=1), Step()),
}


@pytest.fixture(scope="module", params=["sqlite", pytest.param("pg", marks=pytest.mark.postgres)])
def arena(request):
    server = request.param == "pg" and request.getfixturevalue("postgres_server")
    with Arena(server.new_database() if server else None) as arena:
        yield arena


@pytest.mark.parametrize("story", STORIES)
def test_a_kill_at_every_cut_breaks_no_guarantee(arena, story, record_property):
    first, second, *body = STORIES[story]
    handler = Operation(tuple(body), is_async=story in ("waits", "races"))
    (whole,) = arena.verdicts([Trial(handler, first)])
    assert not whole.breaches, str(whole)
    (points,) = (entry.value for entry in whole.entries if entry.what == "finished")
    trials = [Trial(handler, first, ((point, second),)) for point in range(1, points + 1)]
    kills = 0
    for verdict in arena.verdicts(trials):
        assert not verdict.breaches, str(verdict)
        kills += verdict.count("kill")
    record_property("cuts", kills)
    assert kills > 10
