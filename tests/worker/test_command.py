"""`journal worker`, as a real process under real signals."""

import contextlib
import signal
import sqlite3
import subprocess

import pytest
from support import in_child, run_python, running_python, sql

from journal import Journal
from journal.cli import main

pytestmark = pytest.mark.slow

MAIN = "from journal.cli import main; main()"
APP = """
import multiprocessing, signal, sys, time
from journal import Journal

journal = Journal("j.db")

@journal.operation("wait")
def wait(intent, _):
    print("started", flush=True)
    sys.stdin.readline()

@journal.operation("sleep")
def sleep(intent, _):
    print("started", flush=True)
    time.sleep(3600)

@journal.operation("block")
async def block(intent, _):
    print("started", flush=True)
    time.sleep(3600)

@journal.operation("take signals")
def take_signals(intent, _):
    print("started", flush=True)
    for number in sys.stdin:
        time.sleep(0.3)  # Lets the main thread fall asleep.
        signal.raise_signal(int(number))
    time.sleep(3600)

@journal.operation("pool")
def pool(intent, _):
    for _ in range(20):  # A signal may reach a child before it has run a line.
        with multiprocessing.get_context("fork").Pool(2) as children:
            children.map_async(time.sleep, [3600, 3600])
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[3600])
    child.start()
    child.terminate()
    child.join()
    assert child.exitcode == -signal.SIGTERM

@journal.operation("note")
def note(intent, _):
    pass
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.py").write_text(APP)


def submit(kind):
    with Journal("j.db") as journal:
        journal.operation(kind)(lambda intent, _: None).submit(None)


def rows():
    return sql("j.db", "SELECT state, attempt FROM journal_intents")


@contextlib.contextmanager
def busy_worker(kind, *options):
    submit(kind)
    command = MAIN, "worker", "j.db", "--app", "jobs:journal", *options
    with running_python(*command, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline() == "started\n"
        yield child


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_work_finish(stop):
    with busy_worker("wait") as child:
        child.send_signal(stop)
        assert child.communicate("go\n", timeout=60) == ("", "")
    assert child.returncode == 0
    assert rows() == [("done", 1)]


@pytest.mark.parametrize("kind", ["sleep", "block"])
def test_work_that_outlasts_the_grace_is_reported_and_not_charged(kind):
    with busy_worker(kind, "--grace", "0.1") as child:
        child.terminate()
        output, _ = child.communicate(timeout=60)
    assert child.returncode == 1
    assert f"intent 1 ({kind}) running: still running" in output
    assert rows() == [("running", 0)]


def test_a_second_signal_ends_the_grace():
    with busy_worker("sleep", "--grace", "3600") as child:
        child.terminate()
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 1


@pytest.mark.parametrize(("grace", "signals"), [("0", 1), ("3600", 2)])
def test_a_signal_counts_whichever_thread_it_reaches(grace, signals):
    with busy_worker("take signals", "--grace", grace) as child:
        output, _ = child.communicate(f"{signal.SIGTERM:d}\n" * signals, timeout=20)
    assert child.returncode == 1
    assert "still running" in output


def test_it_leaves_on_time_when_the_database_does_not_answer():
    with busy_worker("sleep", "--grace", "0") as child:
        with contextlib.closing(sqlite3.connect("j.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            child.terminate()
            output, _ = child.communicate(timeout=60)
        assert child.returncode == 1
        assert "did not answer in time" in output


def work_until_idle(*options):
    ended = run_python(MAIN, "worker", "j.db", "--app", "jobs:journal", "--until-idle", *options)
    return ended.returncode, ended.stderr, rows()


def test_until_idle_exits_by_itself():
    submit("note")
    assert work_until_idle() == (0, "", [("done", 1)])


@pytest.mark.parametrize("options", [[], ["--processes", "1"]])
def test_a_handler_can_terminate_the_children_that_it_forks(options, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "ignore::DeprecationWarning")  # A fork among threads.
    submit("pool")
    assert work_until_idle(*options) == (0, "", [("done", 1)])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["j.db", "--app", "jobs:journal", "--limit", "note"], "--limit takes KIND=N"),
        (["j.db", "--app", "jobs:journal", "--limit", "typo=1"], "unknown kind 'typo'"),
        (["typo.db"], "typo.db"),
        (["typo.db", "--processes", "2"], "typo.db"),
        (["j.db", "--app", "jobs:journal", "--processes", "0"], "--processes must be from 1"),
        (["j.db", "--app", "jobs:journal", "--processes", "2", "--poll", "0"], "poll must be"),
        (["j.db", "--app", "jobs:typo", "--processes", "2"], "cannot load --app"),
    ],
)
def test_a_mistake_is_one_line_and_creates_nothing(tmp_path, capfd, arguments, complaint):
    assert in_child(lambda: main(["worker", *arguments])) == 2
    [line] = capfd.readouterr().err.splitlines()
    assert complaint in line
    assert list(tmp_path.glob("*.db")) == []


def test_ctrl_c_stops_work_in_a_program_whichever_thread_it_reaches():
    submit("take signals")
    program = """
import os
from jobs import journal
try:
    journal.work()
except KeyboardInterrupt:
    os._exit(7)
"""
    with running_python(program) as child:
        assert child.stdout.readline() == "started\n"
        child.communicate(f"{signal.SIGINT:d}\n", timeout=20)
    assert child.returncode == 7
