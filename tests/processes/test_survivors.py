import pytest
from processes.tools import running_in, start, told
from support import eventually, sql

from journal import Journal
from journal.processes import StartFailed


def survivor_of_closed_journal(target, workdir, survivor):
    with Journal(target) as first:
        return start(first, workdir, survivor=survivor)


def test_recovery_adopts_a_survivor_once(journal, target, workdir):
    process = survivor_of_closed_journal(target, workdir, "adopt")
    [note] = journal.recover().notes
    assert note == f"adopted process 'worker' (pid {process.pid}), whose owner is gone"
    assert journal.recover().notes == []
    assert journal.processes.get("worker") == process


def test_recovery_stops_a_survivor_that_was_to_go_with_its_owner(journal, target, workdir):
    process = survivor_of_closed_journal(target, workdir, "stop")
    report = journal.recover()
    assert [(entry.kind, entry.state) for entry in report.settled] == [("processes.stop", "done")]
    assert running_in(workdir) == [] and told(workdir, "terminated") == [process.pid]


def test_recovery_leaves_the_process_of_a_live_owner(journal, target, workdir):
    process = start(journal, workdir, survivor="stop")
    with Journal(target) as other:
        assert str(other.recover()) == str(journal.recover()) == "no open intents"
    assert running_in(workdir) == [process.pid]


def test_a_new_start_can_adopt_a_survivor_or_replace_it(target, workdir):
    old = survivor_of_closed_journal(target, workdir, "stop")
    with Journal(target) as journal:
        with pytest.raises(StartFailed, match="other arguments"):
            start(journal, workdir, "slow")
        assert start(journal, workdir, ready=None) == old
    with Journal(target) as journal:
        journal.recover()
        assert running_in(workdir) == [old.pid]
        new = start(journal, workdir, "slow", survivor="stop")
    assert running_in(workdir) == [new.pid] != [old.pid]


def test_domains_do_not_see_each_others_processes(journal, target, workdir):
    with Journal(target, domain="other") as other:
        theirs = start(other, workdir, survivor="stop")
    assert journal.processes.get("worker") is None
    start(journal, workdir)
    journal.processes.stop("worker")
    journal.recover()
    assert running_in(workdir) == [theirs.pid]


def copy_record(target, original, count, **changed):
    columns = (
        "domain, name, pid, command, ready, survivor, owner_id, machine, started_at, token, "
        "digest, boot, namespace, start_ticks, descendants"
    )
    values = ", ".join(changed.get(column, column) for column in columns.split(", "))
    sql(
        target,
        f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < {count})"
        f" INSERT INTO journal_processes ({columns})"
        f" SELECT {values} FROM journal_processes, numbers WHERE name = '{original}'",
    )


def start_dead(journal, workdir, name):
    start(journal, workdir, "exits", name=name, ready=None)
    eventually(lambda: journal.processes.get(name).status == "exited")


@pytest.mark.slow
def test_a_sweep_reaches_a_dead_record_behind_thousands_of_others(journal, target, workdir):
    start(journal, workdir, name="alive")
    start_dead(journal, workdir, "zombie")
    copy_record(target, "alive", 1000, name="'alive' || n")
    copy_record(target, "zombie", 1000, name="'domain' || n", domain="'other'")
    copy_record(target, "zombie", 1000, name="'machine' || n", machine="'other'")
    copy_record(target, "zombie", 1000, name="'namespace' || n", namespace="'other'")
    assert journal.processes.sweep(budget=1) == ["zombie"]
    assert sql(target, "SELECT count(*) FROM journal_processes") == [(4001,)]


def test_a_sweep_retires_no_more_than_its_budget(journal, target, workdir):
    start_dead(journal, workdir, "dead")
    copy_record(target, "dead", 4, name="'dead' || n")
    assert [len(journal.processes.sweep(2)) for _ in range(2)] == [2, 2]
    assert journal.recover().notes == ["process 'dead4' has exited; retired its record"]


def test_a_sweep_keeps_a_record_while_a_descendant_lives(journal, workdir):
    start(journal, workdir, "with-daemon", "exits", ready=None)
    eventually(lambda: told(workdir, "descendants"))
    eventually(lambda: journal.processes.get("worker").status == "exited")
    assert journal.processes.sweep() == []
    (workdir / "quit").touch()
    assert eventually(journal.processes.sweep) == ["worker"]
