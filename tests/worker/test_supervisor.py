"""`journal worker --processes N`, as real processes under real signals."""

import contextlib
import os
import signal
import sqlite3
import subprocess
from pathlib import Path

import psutil
import pytest
from support import eventually, running_python, sql

from journal import Journal, RetryPolicy

pytestmark = pytest.mark.slow

APP = """
import os, subprocess, time
from pathlib import Path
from journal import Journal, RetryPolicy, Step

if Path("broken").exists():
    raise RuntimeError("a bad deploy")

journal = Journal(os.environ["JOURNAL_DB"])
TWICE = RetryPolicy(attempts=2, delay=0.01)

def began(name, pid=None):
    with open(f"{name}.began", "a") as file:
        print(pid or os.getpid(), file=file)

def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.02)

@journal.operation("hold")
def hold(intent, name):
    began(name)
    wait_for("go")

@journal.operation("pay", at_most_once=True)
def pay(intent, name):
    began(name)
    wait_for("go")

@journal.operation("be quick", attempt_timeout=1)
def be_quick(intent, name):
    began(name)
    wait_for("go")

@journal.operation("die once")
def die_once(intent, name):
    began(name)
    if intent.attempt == 1:
        os._exit(0)

@journal.operation("hang", attempt_timeout=0.2, retry=TWICE)
def hang(intent, name):
    began(name)
    if intent.attempt == 1:
        sleeper = subprocess.Popen(["sleep", "600"])
        began("sleeper", sleeper.pid)
        sleeper.wait()

@journal.operation("hang for good", attempt_timeout=0.2, retry=RetryPolicy(attempts=1))
def hang_for_good(intent, name):
    time.sleep(600)

@journal.operation("hang in a step", retry=TWICE)
def hang_in_a_step(intent, name):
    intent.step(Step("call", timeout=0.2), time.sleep, 600 if intent.attempt == 1 else 0)

@journal.operation("hang with the lock", attempt_timeout=0.2, retry=TWICE)
def hang_with_the_lock(intent, name):
    intent.transact("write", lambda _: time.sleep(600 if intent.attempt == 1 else 0))

@journal.operation("parent")
def parent(intent, name):
    return hang.run(name)

@journal.operation("seize")
def seize(intent, name):
    import ctypes
    began("sleeper", subprocess.Popen(["sleep", "600"]).pid)
    began(name)
    ctypes.PyDLL(None).sleep(600)  # Keeps the interpreter's lock, so no other thread runs.

@journal.operation("spawn")
def spawn(intent, name):
    began(name, journal.processes.start("server", ["sleep", "600"]).pid)
"""

on_sqlite = pytest.mark.parametrize("target", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def project(tmp_path, target, with_tables, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JOURNAL_DB", target)
    Path("jobs.py").write_text(APP)


def submit(kind, name=None, attempts=2, **options):
    with Journal(os.environ["JOURNAL_DB"]) as journal:
        retry = RetryPolicy(attempts=attempts)
        journal.submit(kind, name or kind, key=name or kind, retry=retry, **options)


def row(key):
    query = f"SELECT state, attempt, crashes FROM journal_intents WHERE key = '{key}'"
    return sql(os.environ["JOURNAL_DB"], query)[0]


def began(name, times=1):
    """The pids in which it has begun, once there are that many."""
    path = Path(f"{name}.began")
    eventually(lambda: path.exists() and path.read_text().count("\n") >= times, 60)
    return [int(line) for line in path.read_text().splitlines()]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def supervisor(processes, *options):
    command = "worker", "--app", "jobs:journal", "--poll", "0.05", "--processes", processes
    main = "from journal.cli import main; main()"
    with (
        open("log", "w") as log,
        running_python(main, *command, *options, stdout=log, stderr=subprocess.STDOUT) as child,
    ):
        yield child


def log():
    return Path("log").read_text()


def test_each_worker_takes_its_share_and_one_that_dies_is_replaced(target):
    submit("hold", "a")
    submit("hold", "b")
    with supervisor(2, "--concurrency", 1) as running:
        [first], [second] = began("a"), began("b")
        assert {each.pid for each in psutil.Process(running.pid).children()} == {first, second}
        os.kill(first, signal.SIGKILL)
        assert began("a", 2)[1] not in (first, second)
        running.terminate()
        Path("go").touch()
        assert running.wait(60) == 0
    assert (row("a"), row("b")) == (("done", 2, 1), ("done", 1, 0))
    assert f"worker {first} was ended by signal 9, and is replaced" in log()


def test_a_hung_attempt_is_ended_and_its_neighbour_is_not_charged(target):
    submit("hold", attempts=1)
    submit("hang")
    with supervisor(1, "--grace", 0):
        [sleeper], [first, second] = began("sleeper"), began("hang", 2)
        assert is_gone(first) and is_gone(sleeper)
        assert began("hold", 2) == [first, second]
        Path("go").touch()
        eventually(lambda: row("hold") == ("done", 1, 0) and row("hang") == ("done", 2, 0))
    assert f"worker {first} is replaced: intent 2 is overdue in it" in log()


@on_sqlite
def test_its_neighbours_finish_first_while_a_replacement_takes_new_work(target):
    submit("pay", at_most_once=True)
    submit("hang")
    with supervisor(1, "--grace", 600):
        [first] = began("pay")
        eventually(lambda: len(sql(target, "SELECT id FROM journal_workers")) == 2, 60)
        submit("hold")
        assert began("hold") != [first]
        assert began("hang") == [first]
        Path("go").touch()
        eventually(lambda: row("hang") == ("done", 2, 0))
        assert (row("pay"), began("pay")) == (("done", 1, 0), [first])


@on_sqlite
def test_until_idle_outlasts_every_type_of_hang_and_death(target):
    kinds = "parent", "hang in a step", "die once"
    submit("hang for good", attempts=1)
    for kind in kinds:
        submit(kind)
    with supervisor(4, "--concurrency", 1, "--until-idle", "--grace", 600) as running:
        assert running.wait(120) == 0, log()
    assert [row(kind)[0] for kind in kinds] == ["done"] * 3
    charged = "SELECT kind FROM journal_timeline WHERE event = 'attempt failed' ORDER BY kind"
    assert sql(target, charged) == [("hang",), ("hang for good",), ("hang in a step",)]
    [(error,)] = sql(target, "SELECT error FROM journal_intents WHERE state = 'failed'")
    assert "TimeoutError: its attempt was overdue" in error


@on_sqlite
def test_an_attempt_that_hangs_with_the_write_lock_is_ended_too(target):
    submit("hang with the lock")
    with supervisor(1, "--until-idle", "--grace", 0) as running:
        assert running.wait(120) == 0, log()
    assert row("hang with the lock")[0] == "done"


@on_sqlite
def test_a_worker_that_is_only_kept_from_recording_an_ending_is_spared(target):
    submit("be quick")
    with supervisor(1, "--until-idle", "--grace", 600) as running:
        began("be quick")
        with contextlib.closing(sqlite3.connect(target, 60, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            Path("go").touch()
            eventually(lambda: "is overdue" in log())
            with pytest.raises(subprocess.TimeoutExpired):
                running.wait(4)
        assert running.wait(60) == 0
    assert (row("be quick"), len(began("be quick"))) == (("done", 1, 0), 1)


@on_sqlite
def test_nothing_outlives_a_killed_supervisor_but_a_recorded_process(target):
    submit("spawn")
    with Journal(target) as journal, supervisor(2) as running:
        try:
            [server] = began("spawn")
            submit("seize")
            began("seize")
            doomed = [each.pid for each in psutil.Process(running.pid).children()]
            assert len(doomed) == 2
            running.kill()
            eventually(lambda: all(map(is_gone, doomed + began("sleeper"))))
            assert not is_gone(server)
        finally:
            journal.processes.stop("server")


@on_sqlite
def test_a_signal_to_every_process_counts_once_and_a_second_ends_the_grace(target):
    submit("hold")
    with supervisor(1, "--grace", 600) as running:
        [worker] = began("hold")
        running.terminate()
        os.kill(worker, signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            running.wait(1)
        running.send_signal(signal.SIGINT)
        assert running.wait(60) == 1
    assert "intent 1 (hold 'hold') running: still running" in log()
    assert row("hold") == ("running", 0, 0)


@on_sqlite
def test_a_worker_that_cannot_hear_the_order_to_stop_is_killed(target):
    submit("seize")
    with supervisor(1, "--grace", 0) as running:
        [worker] = began("seize")
        running.terminate()
        assert running.wait(60) == 1
    assert is_gone(worker)
    assert f"worker {worker} did not stop in time" in log()


@on_sqlite
def test_it_gives_up_only_when_no_worker_can_run(target):
    submit("hold", "a")
    submit("hold", "b")
    with supervisor(2, "--concurrency", 1) as running:
        [first], [second] = began("a"), began("b")
        Path("broken").touch()
        os.kill(first, signal.SIGKILL)
        eventually(lambda: log().count("exited with code 2") >= 2, 60)
        assert not is_gone(second)
        os.kill(second, signal.SIGKILL)
        assert running.wait(60) == 2
    assert "a bad deploy" in log()
    assert log().endswith("error: no worker can run; see their errors above\n")
