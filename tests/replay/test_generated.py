"""Generated handlers, run in every way and killed at random, break no guarantee.

| Variable | Sets |
|---|---|
| `JOURNAL_HANDLERS` | how many handlers run on each database |
| `JOURNAL_SEED` | which ones |
| `JOURNAL_ONLY` | the number of one handler, to run it alone `JOURNAL_HANDLERS` times (or 16) |
| `JOURNAL_AT_ONCE` | how many run side by side |

With `-s`, each test prints what it ran, and a line for each handler that failed or diverged.
"""

import os
from collections import Counter

import pytest
from msgspec.structs import replace
from replay.trial import Arena, draw

SEED = int(os.environ.get("JOURNAL_SEED", "0"))
HANDLERS = int(os.environ.get("JOURNAL_HANDLERS", "0"))
ONLY = os.environ.get("JOURNAL_ONLY")
SHRINKING_S = 20

pytestmark = pytest.mark.timeout(max(600, HANDLERS))


def drawn(usual_count):
    indexes = [int(ONLY)] * (HANDLERS or 16) if ONLY else range(HANDLERS or usual_count)
    return (draw(SEED, index) for index in indexes)


def check(arena, trials, directory):
    tally, failed = Counter(), []
    for turn, verdict in enumerate(arena.verdicts(trials)):
        tally.update(handlers=1, on_uvloop=verdict.trial.uvloop, calls=verdict.count("call"))
        tally.update(kills=verdict.count("kill"), visits=verdict.count("enter"))
        tally.update(unrecordable=bool(verdict.count("unrecordable")))
        tally.update(diverged=bool(verdict.diverged), failed=bool(verdict.breaches))
        tally.update(held=bool(verdict.count("held")))
        held = ["held for good"] * verdict.count("held")
        if news := verdict.breaches or held or [f"diverged: {why}" for why in verdict.diverged]:
            (report := directory / f"{turn}.txt").write_text(str(verdict))
            print(f"{verdict.trial.name}: {str(news[0]).splitlines()[0]:.200} ({report})")
        if verdict.breaches:
            failed.append(verdict)
    print({name: int(count) for name, count in tally.items()})
    if failed:
        shortest = min(failed, key=lambda verdict: len(verdict.entries))
        summary = f"{len(failed)} of {tally['handlers']} failed. Shrunk from {shortest.trial.name}:"
        pytest.fail(f"{summary}\n{arena.shrink(shortest, SHRINKING_S)}", pytrace=False)
    # To hold a row is right where two timers tie and a kill hides which won, but must stay rare.
    assert tally["held"] <= max(1, tally["handlers"] // 400)


def test_a_few_generated_handlers(tmp_path):
    with Arena() as arena:
        check(arena, (replace(draw(0, index), uvloop=False) for index in range(8)), tmp_path)


@pytest.mark.slow
def test_generated_handlers_on_sqlite(tmp_path):
    with Arena() as arena:
        check(arena, drawn(120), tmp_path)


@pytest.mark.slow
def test_handlers_that_could_go_round_for_ever_end(tmp_path):
    """Three wait for their own permit, and two fail again after a child or a receive."""
    known = (1, 1564), (2, 52), (2, 228), (1, 1164), (2, 1737)
    with Arena() as arena:
        check(arena, (draw(seed, index) for seed, index in known), tmp_path)


def test_generated_handlers_on_postgresql(postgres_server, tmp_path):
    with Arena(postgres_server.new_database()) as arena:
        check(arena, drawn(24), tmp_path)
