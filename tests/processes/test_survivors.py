import pytest
from processes.tools import running_in, start, told
from support import eventually, sql

from journal import Journal
from journal.processes import StartFailed


def survivor_of_closed_journal(target, place, survivor):
    with Journal(target) as first:
        return start(first, place, survivor=survivor)


def test_recovery_adopts_a_survivor_once(journal, target, place):
    process = survivor_of_closed_journal(target, place, "adopt")
    [note] = journal.recover().notes
    assert note == f"adopted process 'worker' (pid {process.pid}), whose owner is gone"
    assert journal.recover().notes == []
    assert journal.processes.get("worker") == process


def test_recovery_stops_a_survivor_that_was_to_go_with_its_owner(journal, target, place):
    process = survivor_of_closed_journal(target, place, "stop")
    report = journal.recover()
    assert [(entry.kind, entry.state) for entry in report.settled] == [("processes.stop", "done")]
    assert running_in(place) == [] and told(place, "terminated") == [process.pid]


def test_recovery_leaves_the_process_of_a_live_owner(journal, target, place):
    process = start(journal, place, survivor="stop")
    with Journal(target) as other:
        assert str(other.recover()) == str(journal.recover()) == "no open intents"
    assert running_in(place) == [process.pid]


def test_a_new_start_can_adopt_a_survivor_or_replace_it(target, place):
    old = survivor_of_closed_journal(target, place, "stop")
    with Journal(target) as journal:
        with pytest.raises(StartFailed, match="other arguments"):
            start(journal, place, "slow")
        assert start(journal, place, ready=None) == old
    with Journal(target) as journal:
        journal.recover()
        assert running_in(place) == [old.pid]
        new = start(journal, place, "slow", survivor="stop")
    assert running_in(place) == [new.pid] != [old.pid]


def test_domains_do_not_see_each_others_processes(journal, target, place):
    with Journal(target, domain="other") as other:
        theirs = start(other, place, survivor="stop")
    assert journal.processes.get("worker") is None
    start(journal, place)
    journal.processes.stop("worker")
    journal.recover()
    assert running_in(place) == [theirs.pid]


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


def start_dead(journal, place, name):
    start(journal, place, "exits", name=name, ready=None)
    eventually(lambda: journal.processes.get(name).status == "exited")


@pytest.mark.slow
def test_a_sweep_reaches_a_dead_record_behind_thousands_of_others(journal, target, place):
    start(journal, place, name="alive")
    start_dead(journal, place, "zombie")
    copy_record(target, "alive", 1000, name="'alive' || n")
    copy_record(target, "zombie", 1000, name="'domain' || n", domain="'other'")
    copy_record(target, "zombie", 1000, name="'machine' || n", machine="'other'")
    copy_record(target, "zombie", 1000, name="'namespace' || n", namespace="'other'")
    assert journal.processes.sweep(budget=1) == ["zombie"]
    assert sql(target, "SELECT count(*) FROM journal_processes") == [(4001,)]


def test_a_sweep_retires_no_more_than_its_budget(journal, target, place):
    start_dead(journal, place, "dead")
    copy_record(target, "dead", 4, name="'dead' || n")
    assert [len(journal.processes.sweep(2)) for _ in range(2)] == [2, 2]
    assert journal.recover().notes == ["process 'dead4' has exited; retired its record"]


def test_a_sweep_keeps_a_record_while_a_descendant_lives(journal, place):
    start(journal, place, "with-daemon", "exits", ready=None)
    eventually(lambda: told(place, "descendants"))
    eventually(lambda: journal.processes.get("worker").status == "exited")
    assert journal.processes.sweep() == []
    (place / "quit").touch()
    assert eventually(journal.processes.sweep) == ["worker"]
