import errno
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from processes.tools import argv, running_in, start, told
from support import eventually, run_python, running_python, sql

from journal import InvalidInput, Journal, Uncertain, system
from journal.processes import StartFailed

STOPS = "SELECT state FROM journal_intents WHERE kind = 'processes.stop' ORDER BY id"


def start_and_let_exit(journal, workdir):
    start(journal, workdir, "exits", ready=None)
    eventually(lambda: journal.processes.get("worker").status == "exited")


def test_a_slow_exit_is_confirmed_after_one_signal(journal, target, workdir):
    process = start(journal, workdir, "slow")
    stopped = journal.processes.stop("worker", timeout=60)
    assert (stopped.pid, stopped.status, stopped.exit_code) == (process.pid, "exited", 0)
    assert told(workdir, "terminated") == [process.pid]
    assert not psutil.pid_exists(process.pid)
    assert journal.processes.get("worker") is None and journal.processes.stop("worker") is None
    assert sql(target, STOPS) == [("done",)]


def test_no_lock_is_held_while_an_exit_is_awaited(journal, target, workdir):
    start(journal, workdir, "lingers")
    with ThreadPoolExecutor() as pool, Journal(target, busy_timeout=5) as other:
        stopping = pool.submit(journal.processes.stop, "worker", timeout=60)
        eventually(lambda: told(workdir, "terminated"))
        assert sql(target, "UPDATE journal_processes SET name = name RETURNING 1") == [(1,)]
        start(other, workdir, name="another")
        start(journal, workdir, name="a third")
        assert not stopping.done()
        (workdir / "go").touch()
        assert stopping.result().exit_code == 0


def test_a_child_that_ignores_sigterm_is_killed_with_time_kept_to_confirm(
    journal, workdir, monkeypatch
):
    process, sent, send = start(journal, workdir, "stubborn"), {}, system.send_signal
    now = [0.0]

    def note(identity, number):
        sent.setdefault(number, now[0])
        if number == signal.SIGTERM:
            send(identity, number)
            return eventually(lambda: told(workdir, "terminated"))
        send(identity, number)
        return eventually(lambda: not running_in(workdir))

    class SimulatedTime:
        def monotonic():
            return now[0]

        def sleep(seconds):
            now[0] += seconds

    monkeypatch.setattr(system, "send_signal", note)
    for module in "processes.stopping", "engine.waits":
        monkeypatch.setattr(f"journal.{module}.time", SimulatedTime)
    assert journal.processes.stop("worker", timeout=9).exit_code == -signal.SIGKILL
    assert sent == {signal.SIGTERM: 0, signal.SIGKILL: pytest.approx(7)}
    assert told(workdir, "terminated") == [process.pid]


@pytest.mark.slow
def test_a_second_stop_sends_no_second_sigterm_and_may_be_more_urgent(journal, workdir):
    process = start(journal, workdir, "stubborn")
    with ThreadPoolExecutor() as pool:
        patient = pool.submit(journal.processes.stop, "worker", timeout=100)
        eventually(lambda: told(workdir, "terminated"))
        assert journal.processes.stop("worker", timeout=1).status == "exited"
        assert patient.result(50).status == "exited"
    assert told(workdir, "terminated") == [process.pid]


@pytest.mark.slow
def test_a_stop_covers_descendants_however_they_have_left_the_tree(journal, workdir, unrelated):
    traits = "with-child", "with-daemon", "with-unmarked-child", "with-unmarked-orphan"
    start(journal, workdir, *traits)
    family = told(workdir, "started") + told(workdir, "descendants")
    assert running_in(workdir) == sorted(family) and len(family) == 5
    journal.processes.stop("worker", timeout=2)
    assert running_in(workdir) == []
    assert sorted(told(workdir, "terminated")) == sorted(family)
    assert unrelated.poll() is None and told(unrelated.directory, "terminated") == []


def test_a_stop_leaves_other_supervised_processes_alone(journal, workdir):
    start(journal, workdir)
    other = start(journal, workdir, name="other")
    journal.processes.stop("worker")
    assert running_in(workdir) == [other.pid]


def test_a_zombie_has_exited(journal, target, workdir):
    process = start(journal, workdir)
    os.kill(process.pid, signal.SIGKILL)
    eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE)
    with Journal(target) as not_its_parent:
        assert not_its_parent.processes.get("worker").status == "exited"
        assert not_its_parent.processes.stop("worker").exit_code is None
    assert psutil.pid_exists(process.pid)
    journal.processes.sweep()
    assert not psutil.pid_exists(process.pid)


@pytest.mark.slow
def test_a_paused_child_is_alive_and_can_be_stopped(journal, workdir):
    os.kill(start(journal, workdir).pid, signal.SIGSTOP)
    assert journal.processes.get("worker").status == "alive"
    journal.processes.stop("worker", timeout=1)
    assert running_in(workdir) == []


def test_a_pid_that_now_belongs_to_another_process_has_exited(journal, target, workdir, unrelated):
    start_and_let_exit(journal, workdir)
    sql(target, f"UPDATE journal_processes SET pid = {unrelated.pid}, start_ticks = '1'")
    assert journal.processes.get("worker").status == "exited"
    assert journal.processes.stop("worker").status == "exited"
    assert unrelated.poll() is None and told(unrelated.directory, "terminated") == []


def test_a_record_from_an_earlier_boot_has_exited(journal, target, workdir):
    process = start(journal, workdir)
    sql(target, "UPDATE journal_processes SET boot = 'earlier'")
    assert journal.processes.stop("worker").status == "exited"
    assert running_in(workdir) == [process.pid] and told(workdir, "terminated") == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [("start_ticks = NULL", "no start time"), ("namespace = 'other'", "another pid namespace")],
)
def test_an_unverified_process_is_never_signalled(journal, target, workdir, change, cause):
    process = start(journal, workdir)
    sql(target, f"UPDATE journal_processes SET {change}")
    assert journal.processes.get("worker").status == "unknown"
    with pytest.raises(Uncertain, match=cause):
        journal.processes.stop("worker")
    with pytest.raises(StartFailed, match="may be alive"):
        start(journal, workdir)
    assert journal.processes.sweep() == [] and not journal.recover().ok
    assert running_in(workdir) == [process.pid] and told(workdir, "terminated") == []

    journal.processes.forget("worker")
    assert sql(target, STOPS) == [("cancelled",)] and journal.recover().ok
    assert start(journal, workdir).pid != process.pid


def test_a_live_process_cannot_be_forgotten(journal, workdir):
    start(journal, workdir)
    with pytest.raises(InvalidInput, match="stop it instead"):
        journal.processes.forget("worker")


@pytest.mark.slow
def test_an_unconfirmed_exit_is_uncertain_until_it_is_seen(journal, target, workdir, monkeypatch):
    process = start(journal, workdir)
    # Stands in for a process that is stuck in the kernel, which a test cannot make.
    monkeypatch.setattr(system, "send_signal", lambda identity, number: True)
    with pytest.raises(Uncertain, match=f"SIGKILL has not ended pid {process.pid}"):
        journal.processes.stop("worker", timeout=0)
    assert not journal.recover().ok and sql(target, STOPS) == [("uncertain",)]
    assert journal.processes.get("worker").status == "alive"
    (workdir / "quit").touch()
    eventually(lambda: journal.recover().ok)
    assert sql(target, STOPS) == [("done",)] and journal.processes.get("worker") is None


@pytest.mark.slow
def test_a_session_that_cannot_be_proven_ours_is_not_signalled(journal, workdir):
    process = start(journal, workdir, "with-unmarked-orphan")
    os.kill(process.pid, signal.SIGKILL)
    os.waitpid(process.pid, 0)
    [orphan] = told(workdir, "descendants")
    with pytest.raises(Uncertain, match=f"pid {orphan} was not signalled"):
        journal.processes.stop("worker", timeout=0)
    assert running_in(workdir) == [orphan] and told(workdir, "terminated") == []


STOPPER = """
    import sys
    from journal import Journal

    with Journal(sys.argv[1]) as journal:
        print(journal.processes.stop("worker", timeout=100).pid)
"""


@pytest.mark.slow
def test_a_record_that_replaces_the_one_being_stopped_survives(journal, target, workdir):
    old = start(journal, workdir, "lingers")
    with running_python(STOPPER, target) as stopper:
        eventually(lambda: told(workdir, "terminated"))
        stopper.send_signal(signal.SIGSTOP)
        (workdir / "go").touch()
        new = start(journal, workdir)
        stopper.send_signal(signal.SIGCONT)
        assert int(stopper.stdout.read()) == old.pid
    assert journal.processes.get("worker") == new and running_in(workdir) == [new.pid]
    assert set(sql(target, STOPS)) == {("done",)}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has pidfds")
def test_a_signal_goes_through_a_pidfd_or_else_by_verified_pid(journal, workdir, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "not here")

    def only_ask(pid, number, kill=os.kill):
        return refuse() if number else kill(pid, 0)

    # Some builds of Python, conda-forge's among them, have no pidfds, and so only the second way.
    ways = [("kill", only_ask)] if hasattr(os, "pidfd_open") else []
    for call, stand_in in *ways, ("pidfd_open", refuse):
        process = start(journal, workdir)
        with monkeypatch.context() as patch:
            patch.setattr(os, call, stand_in, raising=False)
            assert journal.processes.stop("worker").exit_code == 0
        assert told(workdir, "terminated")[-1] == process.pid


@pytest.mark.slow
def test_the_branches_for_macos_work_on_psutil_alone(tmp_path, workdir):
    """As near as another system can come: the same calls, answered by this kernel."""
    ended = run_python(
        """
        import os, sys, time, types
        from journal import Journal, system

        system.processes.sys = types.SimpleNamespace(platform="other")
        database, workdir, *argv = sys.argv[1:]
        with Journal(database) as journal:
            ready = lambda: os.path.exists(f"{workdir}/descendants")
            journal.processes.start("worker", argv, ready=ready, cwd=workdir)
            print(journal.processes.stop("worker", timeout=2).status)
        """,
        *(tmp_path / "journal.db", workdir, *argv("with-daemon")),
    )
    assert (ended.stdout, ended.stderr) == ("exited\n", "")
    assert running_in(workdir) == []


def test_another_machine_neither_judges_nor_stops_nor_doubles_a_process(postgres_url, workdir):
    with Journal(postgres_url, machine="a") as here, Journal(postgres_url, machine="b") as there:
        process = start(here, workdir, survivor="stop")
        here.close()
        seen = there.processes.get("worker")
        assert (seen.status, seen.machine) == ("unknown", "a")
        with pytest.raises(InvalidInput, match="on machine 'a'"):
            there.processes.stop("worker")
        with pytest.raises(StartFailed, match="on 'a'"):
            start(there, workdir)
        assert there.recover().notes == [] and running_in(workdir) == [process.pid]
    with Journal(postgres_url, machine="a") as again:
        again.recover()
    assert running_in(workdir) == []
