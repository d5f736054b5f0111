"""A kill or an I/O error at every write of a transition ends as the failure-phase table says."""

import functools

import pytest
from crashes import task_stories as stories
from crashes.story import recovery_of
from support import about_the_work

pytestmark = pytest.mark.slow

FAULTS = ["kill", "error"]
BETWEEN_THE_FILES = "after replacing 'history_item.json'"


@pytest.fixture
def cut(cut):
    return functools.partial(cut, where=about_the_work)


def assert_cut_at(cuts, *labels):
    assert {f"{fault}: {label}" for fault in FAULTS for label in labels} <= set(cuts)


@pytest.mark.parametrize("story", [stories.Delegation, stories.HostedDelegation])
def test_a_delegation_happens_whole_or_not_at_all(cut, story):
    assert_cut_at(
        cut(story, faults=FAULTS),
        "before committing the transition 'delegate'",
        "after committing the transition 'delegate'",
        BETWEEN_THE_FILES,
        f"{BETWEEN_THE_FILES} (#2)",
    )


def test_a_start_that_is_rejected_leaves_no_orphan(cut):
    cuts = cut(stories.RejectedStart, faults=FAULTS)
    assert_cut_at(cuts, "before committing the outcome of 'tasks.host.start'")


@pytest.mark.parametrize("story", [stories.Completion, stories.HostedCompletion])
def test_a_completion_reaches_the_parent_once(cut, story):
    cuts = cut(story, faults=FAULTS)
    assert_cut_at(cuts, "after appending half of the message", BETWEEN_THE_FILES)


@pytest.mark.parametrize("label", ["after appending half of the message", BETWEEN_THE_FILES])
def test_a_completion_reaches_the_parent_once_when_its_recovery_is_cut_too(cut, label):
    cuts = cut(recovery_of(stories.HostedCompletion, label), faults=FAULTS)
    assert_cut_at(cuts, "before the host's resume of 'parent'")


@pytest.mark.parametrize("story", [stories.Rejection, stories.Refusal])
def test_a_rejected_action_leaves_the_tables_and_the_file(cut, story):
    assert_cut_at(cut(story, faults=FAULTS), BETWEEN_THE_FILES)


def test_a_deleted_task_stays_deleted_and_its_files_go(cut):
    assert_cut_at(cut(stories.Deletion, faults=FAULTS), "before removing 'child'")


def test_an_adoption_keeps_a_backup_of_what_it_changes(cut):
    assert_cut_at(cut(stories.Adoption, faults=FAULTS), BETWEEN_THE_FILES)
