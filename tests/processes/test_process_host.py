import os
import signal

import pytest
from processes.tools import argv, running_in, told
from processes.trials import Trials, is_about_processes
from support import eventually, python_command, sql

from journal import InvalidInput, Journal, RetryPolicy, system
from journal.tasks import ProcessHost, Tasks, ThreadHost, TransitionRefused
from journal.testing import crash_test

PROGRAM = """
    import os, sys, time
    from journal import Journal
    from journal.tasks import ProcessHost, Tasks

    def run(task, messages):
        if task.id == "root" and not messages:
            return tasks.delegate_many(task, ["good", "bad"])
        if task.id == "bad":
            raise ValueError("no good")
        while task.id == "patient" and not (os.path.exists("go") or os.path.exists("quit")):
            time.sleep(0.01)
        return [os.getpid(), *sorted(each.outcome for each in messages)]

    with Journal(sys.argv[1]) as journal:
        tasks = Tasks(journal, "../tasks")
        ProcessHost.take_turn(tasks, run)
"""


def hosted(journal, workdir, command, **options):
    host = ProcessHost(command, cwd=workdir, stop_timeout=1, **options)
    return Tasks(journal, workdir.parent / "tasks", host=host, retry=RetryPolicy(delay=0))


def running_task(tasks, workdir, task_id="root"):
    started = len(told(workdir, "started"))
    tasks.create(task_id, start=True)
    return eventually(lambda: told(workdir, "started")[started:])[0]


def completed(tasks, task_id):
    eventually(lambda: tasks.journal.recover().ok and tasks.get(task_id).status == "completed", 90)
    return tasks.get(task_id)


@pytest.mark.slow
def test_each_turn_runs_in_a_process_of_its_own(journal, target, workdir):
    tasks = hosted(journal, workdir, python_command(PROGRAM, target))
    tasks.create("root", start=True)
    pid, *outcomes = completed(tasks, "root").result
    assert outcomes == ["completed", "failed"]
    assert len({os.getpid(), pid, tasks.get("good").result[0]}) == 3
    assert tasks.get("bad").error == "ValueError: no good"


@pytest.mark.slow
def test_interrupting_a_task_stops_its_process_and_resuming_starts_another(journal, workdir):
    tasks = hosted(journal, workdir, argv("with-child"))
    first = running_task(tasks, workdir)
    eventually(lambda: told(workdir, "descendants"))
    tasks.interrupt("root")
    assert running_in(workdir) == [] and first in told(workdir, "terminated")
    tasks.resume("root")
    assert journal.processes.get("task:root:2").pid in running_in(workdir)


def test_deleting_a_task_stops_every_process_of_its_subtree(journal, workdir):
    tasks = hosted(journal, workdir, argv())
    bystander = running_task(tasks, workdir, "other")
    running_task(tasks, workdir)
    tasks.delegate_many(tasks.get("root"), ["a", "b"])
    assert len(running_in(workdir)) == 4
    tasks.delete("root")
    assert running_in(workdir) == [bystander]


def test_a_resume_first_ends_the_process_that_delegated(journal, workdir):
    tasks = hosted(journal, workdir, argv())
    first = running_task(tasks, workdir)
    tasks.complete(tasks.delegate(tasks.get("root"), "child"))
    assert told(workdir, "terminated") == [first] and first not in running_in(workdir)
    assert journal.processes.get("task:root:2").status == "alive"


def test_a_task_whose_process_dies_is_interrupted(journal, workdir):
    tasks = hosted(journal, workdir, argv())
    os.kill(running_task(tasks, workdir), signal.SIGKILL)
    assert eventually(lambda: journal.recover().interrupted) == ["root"]


@pytest.mark.slow
def test_a_task_outlives_its_orchestrator_and_still_reports(target, workdir):
    command = python_command(PROGRAM, target)
    with Journal(target) as first:
        hosted(first, workdir, command).create("patient", start=True)
    [pid] = running_in(workdir)
    with Journal(target) as journal:
        tasks = hosted(journal, workdir, command)
        assert journal.recover().interrupted == []
        (workdir / "go").touch()
        assert completed(tasks, "patient").result == [pid]


def test_a_task_that_must_not_outlive_its_orchestrator_is_stopped_by_recovery(target, workdir):
    with Journal(target) as first:
        running_task(hosted(first, workdir, argv(), survivor="stop"), workdir)
    with Journal(target) as journal:
        hosted(journal, workdir, argv())
        assert journal.recover().interrupted == ["root"]
    assert running_in(workdir) == []


def test_a_program_that_cannot_be_spawned_undoes_the_delegation(journal, workdir):
    tasks = hosted(journal, workdir, ["no-such-program"])
    with pytest.raises(TransitionRefused, match="could not spawn"):
        tasks.delegate(tasks.create("root"), "child")
    assert (tasks.get("root").status, tasks.get("child")) == ("active", None)


@pytest.mark.slow
def test_no_new_turn_begins_until_the_exit_of_the_last_is_proven(journal, workdir, monkeypatch):
    tasks = hosted(journal, workdir, argv())
    first = running_task(tasks, workdir)
    with monkeypatch.context() as patch:
        patch.setattr(system, "send_signal", lambda identity, number: True)
        tasks.interrupt("root")
    tasks.resume("root")
    assert [entry.kind for entry in journal.recover().stuck] == ["processes.stop"]
    assert running_in(workdir) == [first]
    os.kill(first, signal.SIGKILL)
    assert eventually(lambda: journal.recover() and journal.processes.get("task:root:2"))


@pytest.mark.slow
def test_other_tasks_can_run_in_threads(journal, workdir):
    def parent(task, messages):
        if not messages:
            tasks.delegate(task, "child")
        return [each.result for each in messages]

    threads = ThreadHost(parent)
    tasks = hosted(
        journal, workdir, lambda task: argv() if task.parent_id else None, others=threads
    )
    tasks.create("root", start=True)
    assert threads.join(30) and len(running_in(workdir)) == 1
    tasks.complete(tasks.get("child"), 7)
    assert completed(tasks, "root").result == [7]


def test_only_the_machine_of_a_process_stops_it(postgres_url, workdir):
    with Journal(postgres_url, machine="a") as here, Journal(postgres_url, machine="b") as there:
        pid = running_task(hosted(here, workdir, argv()), workdir)
        hosted(there, workdir, argv()).interrupt("root")
        assert running_in(workdir) == [pid]
        eventually(lambda: here.recover().ok and not running_in(workdir))


def test_a_program_whose_turn_is_over_runs_nothing(tmp_path, monkeypatch):
    with Journal(tmp_path / "journal.db") as journal:
        tasks, ran = Tasks(journal, tmp_path / "tasks"), []
        task = tasks.create("root")
        tasks.interrupt("root")
        tasks.resume("root")
        monkeypatch.setenv("JOURNAL_TASK", f'["root", {task.generation}, {task.turn}]')
        ProcessHost.take_turn(tasks, lambda task, _: ran.append(task))
        assert ran == [] and tasks.get("root").status == "active"
        with pytest.raises(InvalidInput, match="ProcessHost has started"):
            ProcessHost.take_turn(tasks, print)


@pytest.mark.parametrize(
    "changed", [{"argv": "true"}, {"survivor": 1}, {"stop_timeout": -1}, {"others": print}]
)
def test_a_host_refuses_bad_arguments_at_once(changed):
    with pytest.raises(InvalidInput):
        ProcessHost(**{"argv": ["true"]} | changed)


@pytest.mark.slow
def test_a_kill_during_a_start_or_an_interrupt_leaves_one_process_or_none(tmp_path, workdir):
    trials = Trials(str(tmp_path))

    def open_tasks(journal, directory):
        return Tasks(journal, directory / "tasks", host=ProcessHost(argv(), cwd=directory))

    def start_and_interrupt(journal, directory):
        tasks = open_tasks(journal, directory)
        tasks.create("root", start=True)
        tasks.interrupt("root")

    def scenario(directory):
        start_and_interrupt(trials.open(directory), directory)

    def recover(directory):
        with trials.open(directory) as journal:
            open_tasks(journal, directory)
            journal.recover()

    def check(directory):
        with trials.open(directory) as journal:
            tasks = open_tasks(journal, directory)
            task = tasks.get("root")
            expected = int(task is not None and task.status == "active")
            eventually(lambda: len(running_in(directory)) == expected)
            if task is not None:
                tasks.delete("root")
            assert running_in(directory) == [] and journal.recover().ok
        assert sql(trials.target(directory), "SELECT name FROM journal_processes") == []

    # Once in this process, so that no fork has to import or compile what it needs.
    with trials.open(workdir) as journal:
        start_and_interrupt(journal, workdir)
    points = crash_test(
        scenario, recover, check, where=lambda it: is_about_processes(it) and "after" in it
    )
    assert "kill: after 'task:root:1' was spawned, before its pid was noted" in points
