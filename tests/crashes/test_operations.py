"""Each type of operation keeps its promise, wherever it or its recovery is cut."""

import pytest
from crashes import operation_stories as stories
from crashes.story import once_for_each_state
from support import about_the_work

pytestmark = pytest.mark.slow

STORIES = [
    stories.Plain,
    stories.UnflushedResult,
    stories.Submitted,
    stories.Many,
    stories.Threads,
    stories.Asyncio,
    stories.InLine,
    stories.Steps,
    stories.Probed,
    stories.AtMostOnce,
    stories.AtMostOnceProbed,
    stories.Undone,
    stories.GivenUp,
    stories.Nested,
]


@pytest.mark.parametrize("story", STORIES)
def test_a_kill_an_error_or_a_full_disk_at_every_cut_point_is_recovered(cut, story):
    where = None if story is stories.Plain else about_the_work
    cuts = cut(story, faults=["kill", "error", "full"], where=where)
    for fault in "kill", "error", "full":
        assert any(name.startswith(f"{fault}: before committing the intent") for name in cuts)
        assert any(name.startswith(f"{fault}: after committing the outcome") for name in cuts)


@pytest.mark.parametrize(
    "story",
    [
        stories.Plain,
        stories.Many,
        stories.Steps,
        stories.Probed,
        stories.AtMostOnce,
        stories.AtMostOnceProbed,
        stories.Undone,
        stories.GivenUp,
        stories.Nested,
    ],
)
def test_a_second_kill_at_every_cut_point_of_recovery_is_recovered(cut, story):
    cuts = cut(story, recovery_faults=["kill"], where=once_for_each_state)
    assert any("in recovery, kill: after committing" in name for name in cuts)
