"""A real SIGKILL at every write of a start and of a stop."""

import os
import signal

import pytest
from processes.story import Story, is_ours
from processes.tools import argv, running_in, start, told
from support import eventually, running_python

from journal.processes import StartFailed
from journal.testing import crash_test

pytestmark = pytest.mark.slow

SPAWNED = "kill: after 'worker' was spawned, before its pid was noted"


@pytest.fixture
def story(target):
    return Story(target)


@pytest.mark.parametrize(
    ("survivor", "options"), [("stop", {}), ("adopt", {}), ("adopt", {"ready": None})]
)
def test_a_kill_during_a_start_leaves_no_stray_process(story, survivor, options):
    survivors = []

    def scenario(directory):
        start(story.open(directory), directory, survivor=survivor, **options)
        (directory / "returned").touch()

    def check(directory):
        process = story.check_all_is_accounted_for(directory)
        was_done = story.states(directory, "start") == ["done"]
        assert was_done or not (directory / "returned").exists()
        if survivor == "adopt":
            assert process is not None or not (was_done or told(directory, "started"))
            assert was_done == bool(process and process.ready)
        survivors.append(process)

    cuts = crash_test(scenario, story.recover, check, where=is_ours)
    assert SPAWNED in cuts and "kill: after committing the pid of 'worker'" in cuts
    assert any(survivors) == (survivor == "adopt")


def test_starting_again_after_a_kill_never_makes_two(story):
    def start_one(directory):
        with story.open(directory) as journal:
            start(journal, directory, ready=lambda: told(directory, "started"))

    def check(directory):
        story.recover(directory)
        assert story.check_all_is_accounted_for(directory).ready

    assert SPAWNED in crash_test(start_one, start_one, check, where=is_ours)


def test_a_kill_during_the_rollback_of_a_start_leaves_nothing(story):
    def scenario(directory):
        with pytest.raises(StartFailed):
            start(story.open(directory), directory, ready=bool, timeout=0, survivor="stop")

    def check(directory):
        assert story.check_all_is_accounted_for(directory) is None

    cuts = crash_test(scenario, story.recover, check, where=lambda label: "stop" in label)
    assert len(cuts) >= 6


@pytest.mark.parametrize("traits", [("slow",), ("stubborn", "with-unmarked-child")])
def test_a_kill_during_a_stop_is_finished_by_recovery(story, traits):
    def setup(directory):
        with story.open(directory) as journal:
            start(journal, directory, *traits)

    def scenario(directory):
        story.open(directory).processes.stop("worker", timeout=0.5)

    def check(directory):
        if states := story.states(directory, "stop"):
            assert states == ["done"] and running_in(directory) == []
        with story.open(directory) as journal:
            journal.processes.stop("worker", timeout=0.5)
        assert story.check_all_is_accounted_for(directory) is None
        terminated = told(directory, "terminated")
        assert len(terminated) == len(set(terminated))

    cuts = crash_test(scenario, story.recover, check, setup=setup, where=is_ours)
    assert "kill: after SIGTERM was sent to 'worker'" in cuts
    assert "slow" in traits or "kill: after SIGKILL was sent to 'worker'" in cuts


def test_a_kill_during_recovery_or_an_error_during_a_start_leaves_nothing(tmp_path):
    story = Story(str(tmp_path))

    def scenario(directory):
        start(story.open(directory), directory, survivor="stop")

    def killed_in_mid_start(directory):
        def die():
            eventually(lambda: told(directory, "started"))
            os.kill(os.getpid(), signal.SIGKILL)

        if not (pid := os.fork()):
            try:
                start(story.open(directory), directory, ready=die, survivor="stop")
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL

    def check(directory):
        assert story.check_all_is_accounted_for(directory) is None

    crash_test(scenario, story.recover, check, faults=["error", "full"], where=is_ours)
    crash_test(story.recover, story.recover, check, setup=killed_in_mid_start, where=is_ours)


def test_a_held_child_exits_though_a_fork_of_its_dead_parent_keeps_the_channel(tmp_path, place):
    source = """
        import os, sys
        from journal import Journal
        from journal.model import crash_points

        def fork_and_wait(label):
            if "was spawned" in label:
                if os.fork():
                    print("spawned", flush=True)
                sys.stdin.read()
                os._exit(0)

        crash_points.watcher = fork_and_wait
        Journal(sys.argv[1]).processes.start("worker", sys.argv[3:], cwd=sys.argv[2])
    """
    with running_python(source, tmp_path / "journal.db", place, *argv()) as owner:
        assert owner.stdout.readline() == "spawned\n"
        assert len(running_in(place)) == 1
        owner.kill()
        eventually(lambda: not running_in(place))
    assert told(place, "started") == []
