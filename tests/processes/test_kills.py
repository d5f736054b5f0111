"""A real SIGKILL at every write of a start and of a stop."""

import signal

import pytest
from processes.tools import argv, running_in, start, told
from processes.trials import Trials, is_about_processes
from support import die, eventually, in_child, running_python

from journal.processes import StartFailed
from journal.testing import crash_test

pytestmark = pytest.mark.slow

SPAWNED = "kill: after 'worker' was spawned, before its pid was noted"


@pytest.fixture
def trials(target, with_tables, workdir):
    trials = Trials(target)
    trials.warm_up(workdir)
    return trials


@pytest.mark.parametrize(
    ("survivor", "options"), [("stop", {}), ("adopt", {}), ("adopt", {"ready": None})]
)
def test_a_kill_during_a_start_leaves_no_stray_process(trials, survivor, options):
    survivors = []

    def scenario(directory):
        start(trials.open(directory), directory, survivor=survivor, **options)
        (directory / "returned").touch()

    def check(directory):
        process = trials.check_all_is_accounted_for(directory)
        was_done = trials.states(directory, "start") == ["done"]
        assert was_done or not (directory / "returned").exists()
        if survivor == "adopt":
            assert process is not None or not (was_done or told(directory, "started"))
            assert was_done == bool(process and process.ready)
        survivors.append(process)

    points = crash_test(scenario, trials.recover, check, where=is_about_processes)
    assert SPAWNED in points and "kill: after committing the pid of 'worker'" in points
    assert any(survivors) == (survivor == "adopt")


def test_starting_again_after_a_kill_never_makes_two(trials):
    def start_one(directory):
        with trials.open(directory) as journal:
            start(journal, directory, ready=lambda: told(directory, "started"))

    def check(directory):
        trials.recover(directory)
        assert trials.check_all_is_accounted_for(directory).ready

    assert SPAWNED in crash_test(start_one, start_one, check, where=is_about_processes)


def test_a_kill_during_the_rollback_of_a_start_leaves_nothing(trials):
    def scenario(directory):
        with pytest.raises(StartFailed):
            start(trials.open(directory), directory, ready=bool, timeout=0, survivor="stop")

    def check(directory):
        assert trials.check_all_is_accounted_for(directory) is None

    points = crash_test(scenario, trials.recover, check, where=lambda label: "stop" in label)
    assert len(points) >= 6


@pytest.mark.parametrize("traits", [("slow",), ("stubborn", "with-unmarked-child")])
def test_a_kill_during_a_stop_is_finished_by_recovery(trials, traits):
    def setup(directory):
        with trials.open(directory) as journal:
            start(journal, directory, *traits)

    def scenario(directory):
        trials.open(directory).processes.stop("worker", timeout=0.5)

    def check(directory):
        if states := trials.states(directory, "stop"):
            assert states == ["done"] and running_in(directory) == []
        with trials.open(directory) as journal:
            journal.processes.stop("worker", timeout=0.5)
        assert trials.check_all_is_accounted_for(directory) is None
        terminated = told(directory, "terminated")
        assert len(terminated) == len(set(terminated))

    signals = []

    def where(label):
        """SIGKILL is sent again until the exit is seen. Each repeat leaves the same state."""
        if label in signals:
            return False
        if "SIGKILL" in label:
            signals.append(label)  # In the trial's own process, so the next trial starts afresh.
        return is_about_processes(label)

    points = crash_test(scenario, trials.recover, check, setup=setup, where=where)
    assert "kill: after SIGTERM was sent to 'worker'" in points
    assert "slow" in traits or "kill: after SIGKILL was sent to 'worker'" in points


@pytest.mark.parametrize("target", ["sqlite"], indirect=True)
def test_a_kill_during_recovery_or_an_error_during_a_start_leaves_nothing(trials):
    def scenario(directory):
        start(trials.open(directory), directory, survivor="stop")

    def killed_in_mid_start(directory):
        def die_once_started():
            eventually(lambda: told(directory, "started"))
            die()

        def start_and_die():
            start(trials.open(directory), directory, ready=die_once_started, survivor="stop")

        assert in_child(start_and_die) == -signal.SIGKILL

    def check(directory):
        assert trials.check_all_is_accounted_for(directory) is None

    crash_test(scenario, trials.recover, check, faults=["error", "full"], where=is_about_processes)
    crash_test(
        trials.recover, trials.recover, check, setup=killed_in_mid_start, where=is_about_processes
    )


def test_a_held_child_exits_though_a_fork_of_its_dead_parent_keeps_the_channel(tmp_path, workdir):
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
    with running_python(source, tmp_path / "journal.db", workdir, *argv()) as owner:
        assert owner.stdout.readline() == "spawned\n"
        assert len(running_in(workdir)) == 1
        owner.kill()
        eventually(lambda: not running_in(workdir))
    assert told(workdir, "started") == []
