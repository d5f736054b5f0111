"""SIGKILL leaves the page cache intact. These tests take it away."""

import contextlib
import functools
import shutil
from collections import Counter

import pytest
from crashes.story import DATABASE
from power_loss.recording import Breach, Recording
from power_loss.stories import STORIES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, on Linux"),
]


@pytest.fixture(scope="module")
def recording_of(tmp_path_factory):
    @functools.cache
    def record(name, *sabotage):
        return Recording(name, tmp_path_factory.mktemp(name), sabotage)

    return record


@pytest.mark.parametrize("name", STORIES)
def test_every_state_that_a_power_cut_leaves_is_recovered(recording_of, record_property, name):
    recording = recording_of(name)
    recording.cut_power_everywhere()
    assert len(recording.recovered) > len(recording.flushes) > 0
    record_property("states", len(recording.recovered))


WAL = f"{DATABASE}-wal"

# For each story, the flushes that it could do without.
SPARE = {
    "plain": [],
    "unflushed_result": [],
    "unflushed_last_attempt": [],
    "steps": [],
    "at_most_once": [],
    "undone": [WAL],  # The rejection, which the undo's claim would carry to the disk.
    "pair_write": [],
    "new_directory": [],
    "delegation": [],
    "completion": [],
    "deletion": [WAL],  # The claim of a removal that is safe to repeat.
}


@pytest.mark.parametrize("name", SPARE)
def test_taking_out_any_one_needed_flush_is_caught(recording_of, record_property, name):
    recording, unnoticed = recording_of(name), Counter()
    recording.cut_power_everywhere()
    for position in recording.flushes:
        with contextlib.suppress(Breach):
            recording.cut_power_everywhere(without=position)
            unnoticed[recording.events[position].path] += 1
    assert unnoticed <= Counter(SPARE[name]), "a flush is wasted, or the story asks too little"
    assert len(recording.flushes) >= unnoticed.total() + 2
    record_property("needed flushes", len(recording.flushes) - unnoticed.total())
    record_property("spare flushes", unnoticed.total())


@pytest.mark.parametrize("sabotage", ["without_file_flushes", "without_commit_flushes"])
def test_a_program_that_really_skips_its_flushes_is_caught(recording_of, sabotage):
    recording = recording_of("pair_write", sabotage)
    assert len(recording.flushes) < len(recording_of("pair_write").flushes)
    with pytest.raises(Breach):
        recording.cut_power_everywhere()


def test_an_unflushed_result_halves_the_flushes(recording_of):
    assert len(recording_of("plain").flushes) == 2
    assert len(recording_of("unflushed_result").flushes) == 2  # For its two operations.


def test_the_checkpointed_story_does_write_over_its_wal(recording_of):
    recording = recording_of("checkpointed")
    events = recording.events[recording.position_of("began") :]
    assert ("flush", DATABASE, ()) in events
    assert any(event.path == WAL and event.details[:1] == (0,) for event in events)
