"""What recovery makes of rows that real, killed processes left."""

import signal
import time
from dataclasses import dataclass

import pytest
from operating.scenes import die
from support import eventually, in_child, running_python, sql

from journal import Journal, RetryPolicy
from journal.model import clock

NO_WAIT = RetryPolicy(attempts=3, delay=0)


def crash_in(target, payload=None, *, handler=die, key="k", subject=None, **options):
    def crashing():
        operation = Journal(target).operation("op", **{"retry": NO_WAIT} | options)(handler)
        operation.run(payload, key=key, subject=subject)

    assert in_child(crashing) == -signal.SIGKILL


def test_the_first_replay_after_a_crash_is_due_at_once_under_a_higher_fence(use, journal, target):
    slow = RetryPolicy(delay=3600, max_delay=3600)
    crash_in(target, retry=slow)
    use.operation(retry=slow)(lambda intent, payload: [intent.attempt, intent.fence > 1])
    assert str(use.recover()) == "1 done\n  intent 1 (op 'k') done"
    assert journal.get("op", "k").result == [2, True]
    assert sql(target, "SELECT event FROM journal_history") == [("taken over",)]
    assert str(use.recover()) == "no open intents"


def test_later_replays_back_off(use, target):
    slow = RetryPolicy(delay=3600, max_delay=3600)
    crash_in(target, retry=slow)
    crash_in(target, retry=slow)
    use.operation(retry=slow)(lambda intent, payload: None)
    [waiting] = use.recover().waiting
    assert "due in" in waiting.reason


@pytest.mark.usefixtures("with_tables")
def test_an_effect_that_always_kills_its_process_fails_after_its_attempts(target, tmp_path):
    starts = tmp_path / "starts"

    def deadly(intent, payload):
        with starts.open("a") as file:
            file.write(f"{intent.attempt}")
        die()

    def restart():
        journal = Journal(target)
        journal.operation("op", retry=NO_WAIT)(deadly).submit(None, key="k")
        journal.recover()

    assert [in_child(restart) for _ in range(5)] == [-9, -9, -9, 0, 0]
    assert starts.read_text() == "123"
    assert sql(target, "SELECT state, attempt FROM journal_intents") == [("failed", 3)]


@pytest.mark.parametrize("attempts", [1, 2, 5])
@pytest.mark.usefixtures("with_tables")
def test_rows_that_crash_beside_a_deadly_one_still_succeed(target, attempts):
    def restart():
        journal = Journal(target)
        retry = RetryPolicy(attempts=attempts, delay=0)
        job = journal.operation("op", retry=retry)(lambda intent, n: die() if n == 1 else n)
        if journal.get("op", "0") is None:
            job.run_many(range(4), keys="0123")
        journal.recover()

    assert [in_child(restart) for _ in range(attempts + 1)][-1] == 0
    states = sql(target, "SELECT state FROM journal_intents ORDER BY id")
    assert states == [("done",), ("failed",), ("done",), ("done",)]


def test_a_crashed_at_most_once_effect_is_not_repeated(use, target):
    crash_in(target, at_most_once=True)
    calls = []
    use.operation(at_most_once=True)(lambda intent, payload: calls.append(1))
    [stuck] = use.recover().stuck
    assert (stuck.state, calls) == ("uncertain", [])
    before = (
        sql(target, "SELECT * FROM journal_intents"),
        sql(target, "SELECT * FROM journal_history"),
    )
    use.recover()
    after = (
        sql(target, "SELECT * FROM journal_intents"),
        sql(target, "SELECT * FROM journal_history"),
    )
    assert after == before


@pytest.mark.usefixtures("with_tables")
def test_a_probe_that_kills_its_process_is_bounded_too(target):
    def restart():
        journal = Journal(target)
        job = journal.operation("op", retry=RetryPolicy(attempts=1, delay=0))(die)
        job.probe(die)
        job.submit(None, key="k")
        journal.recover()

    assert [in_child(restart) for _ in range(6)][-2:] == [0, 0]
    assert sql(target, "SELECT state FROM journal_intents") == [("uncertain",)]


def test_nonsense_and_unknown_kinds_are_reported_and_kept_while_the_rest_recover(
    use, journal, target
):
    @use.operation()
    def double(intent, number: int) -> int:
        return number * 2

    for key in "abcde":
        double.submit(1, key=key)
    sql(target, "UPDATE journal_intents SET payload = '{oops' WHERE key = 'a'")
    sql(target, "UPDATE journal_intents SET kind = 'forgotten' WHERE key = 'b'")
    sql(target, "UPDATE journal_intents SET subjects = '[[' WHERE key = 'c'")
    report = use.recover()
    assert [entry.key for entry in report.settled] == ["d", "e"]
    reasons = {entry.key: entry.reason for entry in report.stuck}
    assert reasons.keys() == {"a", "b", "c"}
    assert "payload cannot be read" in reasons["a"]
    assert "no handler" in reasons["b"]
    assert journal.get("op", "a").payload == "{oops"
    assert not report.ok


@pytest.mark.parametrize(
    "edit",
    ["attempt = 'many'", "payload = CAST(x'ff' AS TEXT)", "version = 'new'", "fence = x'00'"],
)
def test_a_value_of_the_wrong_type_stops_only_its_own_row(tmp_path, edit):
    with Journal(tmp_path / "journal.db") as journal:
        job = journal.operation("op")(lambda intent, payload: None)
        for key in "abc":
            job.submit(None, key=key)
        sql(tmp_path / "journal.db", f"UPDATE journal_intents SET {edit} WHERE key = 'b'")
        report = journal.recover()
    assert [entry.key for entry in report.settled] == ["a", "c"]
    assert [entry.id for entry in report.stuck] == [2]


def test_rows_outlive_an_edited_handler_and_a_renamed_record(use, journal, target):
    @dataclass
    class Old:
        name: str

    @dataclass
    class Renamed:
        name: str
        added: int = 7

    def old_step() -> Old:
        return Old("from the step")

    def old_handler(intent, payload: Old):
        intent.step("kept", old_step)
        die()

    def new_step() -> Renamed:
        raise AssertionError

    crash_in(target, Old("x"), handler=old_handler)

    @use.operation()
    def new_handler(intent, payload: Renamed) -> list[Renamed]:
        return [payload, intent.step("new", Renamed, "y"), intent.step("kept", new_step)]

    assert use.recover().ok
    expected = [Renamed("x"), Renamed("y"), Renamed("from the step")]
    assert use.run(new_handler, Renamed("x"), key="k") == expected


def test_an_older_payload_waits_for_its_upgrade(use, journal, target):
    crash_in(target, "Ada")
    greet = use.operation(version=2)(lambda intent, payload: payload["name"])
    assert "add an upgrade to version 2" in str(use.recover())
    greet.upgrade(lambda payload, version: {"name": f"{payload} v{version}"})
    assert use.recover().ok
    assert journal.get("op", "k").result == "Ada v1"


def test_a_newer_payload_is_kept_for_newer_code(use, target):
    crash_in(target, version=2)
    use.operation()(lambda intent, payload: None)
    [stuck] = use.recover().stuck
    assert "version 2" in stuck.reason


def test_a_parent_and_child_that_crashed_together_each_run_once_more(use, journal, target):
    def crashing():
        doomed = Journal(target)
        child = doomed.operation("child", retry=NO_WAIT)(die)
        doomed.operation("op", retry=NO_WAIT)(lambda *_: child.run(1)).run(None, key="k")

    assert in_child(crashing) == -signal.SIGKILL
    child = use.operation("child")(lambda intent, payload: intent.attempt)
    use.operation()(lambda intent, payload: child.run(1))
    assert [entry.state for entry in use.recover().settled] == ["done", "done"]
    assert journal.get("op", "k").result == 2


HOLDER = """
    import sys
    from journal import Journal

    def hold(intent, payload):
        print("running", flush=True)
        return input()

    print(Journal(sys.argv[1], lease=0.2).operation("op")(hold).run(None, key="k"), flush=True)
"""


@pytest.mark.slow
def test_a_stopped_owner_is_not_robbed_whatever_the_clock_says(journal, target, monkeypatch):
    journal.operation("op")(lambda intent, payload: "stolen")
    with running_python(HOLDER, target) as owner:
        assert owner.stdout.readline() == "running\n"
        owner.send_signal(signal.SIGSTOP)
        if target.startswith("postgresql"):  # Only there does an owner have a lease.
            eventually(
                lambda: sql(target, "SELECT 1 FROM journal_owners WHERE lease_until < now()")
            )
        for jump in (0, 86_400, -86_400):
            monkeypatch.setattr(clock.source, "time", lambda jump=jump: time.time() + jump)
            assert ["is alive" in entry.reason for entry in journal.recover().waiting] == [True]
        owner.send_signal(signal.SIGCONT)
        assert owner.communicate("mine\n")[0] == "mine\n"


@pytest.mark.slow
def test_one_pass_takes_from_dead_owners_and_not_from_a_live_one_between_them(journal, target):
    journal.operation("op")(lambda intent, payload: "taken")
    crash_in(target, key="before")
    with running_python(HOLDER, target) as owner:
        assert owner.stdout.readline() == "running\n"
        crash_in(target, key="after")
        assert [entry.key for entry in journal.recover().settled] == ["before", "after"]
        assert owner.communicate("mine\n")[0] == "mine\n"


def test_a_live_owner_is_not_robbed_when_its_lock_file_is_deleted(tmp_path):
    path = tmp_path / "journal.db"
    with running_python(HOLDER, path) as owner, Journal(path) as journal:
        assert owner.stdout.readline() == "running\n"
        journal.operation("op")(lambda intent, payload: "taken")
        for lock in (tmp_path / "journal.db-owners").iterdir():
            lock.unlink()
        assert len(journal.recover().waiting) == 1
        owner.kill()  # Left unreaped: a zombie has exited.
        eventually(lambda: journal.recover().settled)


def test_an_owner_from_another_container_is_known_dead_by_its_lock(tmp_path):
    path = tmp_path / "journal.db"
    crash_in(path)
    sql(path, "UPDATE journal_owners SET machine = 'other', namespace = 'pid:[1]', pid = 1")
    with Journal(path) as journal:
        journal.operation("op")(lambda intent, payload: None)
        assert len(journal.recover().settled) == 1
    assert list((tmp_path / "journal.db-owners").iterdir()) == []


@pytest.mark.parametrize("jump", [86_400, -86_400])
def test_after_a_clock_jump_no_retry_waits_longer_than_its_cap(tmp_path, monkeypatch, jump):
    with Journal(tmp_path / "journal.db") as journal:

        @journal.operation("op", retry=RetryPolicy(delay=60, max_delay=60))
        def flaky(intent, payload):
            assert intent.attempt > 1

        flaky.submit(None)
        assert len(journal.recover().waiting) == 1
        monkeypatch.setattr(clock.source, "time", lambda: time.time() + jump)
        assert len(journal.recover().settled) == 1


def test_a_write_under_an_older_fence_is_refused(use, journal, target):
    runs = []

    @use.operation()
    def robbed(intent, payload):
        runs.append(intent.fence)
        if len(runs) < 3:
            sql(target, "UPDATE journal_intents SET fence = fence + 1")
            if len(runs) == 1:
                intent.step("stale", str)
        return len(runs)

    assert use.run(robbed, key="k") == journal.get("op", "k").result == 3
    assert sql(target, "SELECT * FROM journal_steps") == []
