import asyncio
import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from processes.tools import argv, running_in, start, told
from support import eventually, running_python, sql

from journal import Failed, InvalidInput, Journal, RetryPolicy
from journal.processes import StartFailed


def failure_of(journal, workdir, *traits, **options):
    with pytest.raises(StartFailed) as raised:
        start(journal, workdir, *traits, **options)
    assert running_in(workdir) == []
    assert journal.processes.get("worker") is None
    assert raised.value.unproven == ()
    return raised.value


def output_of(journal, workdir, command, **options):
    log = workdir / "log"
    journal.processes.start("worker", command, log=log, **options)
    eventually(lambda: journal.processes.get("worker").status == "exited")
    return log.read_bytes()


def test_a_start_returns_the_pid_of_the_program(journal, target, workdir):
    process = start(journal, workdir)
    assert [process.pid] == told(workdir, "started") == running_in(workdir)
    assert (process.status, process.ready, process.exit_code) == ("alive", True, None)
    assert journal.processes.get("worker") == process
    assert sql(target, "SELECT kind, state FROM journal_intents") == [("processes.start", "done")]


def test_a_program_that_cannot_be_spawned(journal, workdir):
    (workdir / "text").write_text("touch ran\n")
    (workdir / "text").chmod(0o755)
    (workdir / "plain").touch()
    for command, options, cause in [
        (["no-such-program"], {}, "No such file"),
        ([workdir / "plain"], {}, "Permission denied"),
        ([workdir / "text"], {}, "Exec format error"),
        (["true"], {"cwd": workdir / "absent"}, "No such file"),
        (["true"], {"log": workdir / "absent" / "log"}, "No such file"),
        (["true", "x" * 5_000_000], {}, "too long"),
    ]:
        with pytest.raises(StartFailed, match=cause) as raised:
            journal.processes.start("worker", command, **{"cwd": workdir} | options)
        assert (raised.value.reason, raised.value.exit_code) == ("could not spawn", None)
        assert journal.processes.get("worker") is None
    assert running_in(workdir) == [] and not (workdir / "ran").exists()


def test_a_child_that_exits_before_it_is_ready(journal, target, workdir):
    failure = failure_of(journal, workdir, "exits", ready=lambda: False)
    assert (failure.reason, failure.exit_code) == ("exited before ready", 3)
    assert failure.rolled_back == ("retired its record",)
    stored = sql(target, f"SELECT state, error FROM journal_intents WHERE id = {failure.intent_id}")
    assert stored == [("rejected", str(failure))]


def test_a_child_that_is_ready_and_exits_at_once(journal, workdir):
    failure = failure_of(journal, workdir, "exits", steady=30)
    assert (failure.reason, failure.exit_code) == ("ready then exited", 3)


@pytest.mark.slow
def test_a_child_that_never_gets_ready_is_stopped_with_its_descendants(journal, workdir):
    def refuses():
        eventually(lambda: told(workdir, "descendants"))
        raise ConnectionRefusedError("not listening")

    failure = failure_of(journal, workdir, "with-child", ready=refuses, timeout=0.1)
    assert failure.reason == "never ready"
    assert isinstance(failure.__cause__, ConnectionRefusedError)
    pids = told(workdir, "started") + told(workdir, "descendants")
    assert {f"stopped pid {pid}" for pid in pids} < {*failure.rolled_back}
    copy = pickle.loads(pickle.dumps(failure))
    assert (copy.reason, copy.rolled_back) == (failure.reason, failure.rolled_back)


def test_a_rollback_that_cannot_be_proven_says_so_and_keeps_the_record(journal, target, workdir):
    def spoil_the_record():
        sql(target, "UPDATE journal_processes SET start_ticks = NULL")

    with pytest.raises(StartFailed, match=r"not proven: .*no start time") as raised:
        start(journal, workdir, ready=spoil_the_record, timeout=0)
    assert raised.value.rolled_back == () and len(raised.value.unproven) == 1
    assert journal.processes.get("worker").status == "unknown"
    assert [entry.kind for entry in journal.recover().stuck] == ["processes.stop"]


def test_arguments_reach_the_program_as_they_are(journal, workdir):
    words = ["$(touch ran)", "; touch ran", "*", "", "two words", "é", os.fsdecode(b"\xff")]
    printed = output_of(journal, workdir, ["printf", "%s\\n", *words], cwd=workdir)
    assert printed.split(b"\n")[:-1] == [os.fsencode(word) for word in words]
    assert journal.processes.get("worker").exit_code == 0


def test_the_environment_is_exactly_as_given_and_is_not_stored(journal, target, workdir):
    printed = output_of(journal, workdir, ["/usr/bin/env"], env={"SECRET": "hunter2"})
    assert [line.split(b"=")[0] for line in printed.split()] == [b"SECRET", b"JOURNAL_PROCESS"]
    for table in "journal_intents", "journal_processes":
        assert "hunter2" not in repr(sql(target, f"SELECT * FROM {table}"))


def test_the_program_inherits_no_descriptor_and_no_ignored_signal(journal):
    process = journal.processes.start("worker", ["sleep", "60"])
    eventually(lambda: psutil.Process(process.pid).num_fds() == 3)
    os.kill(process.pid, signal.SIGPIPE)
    assert eventually(lambda: journal.processes.get("worker").exit_code) == -signal.SIGPIPE


def test_starting_a_running_name_again_returns_the_same_process(journal, workdir):
    first = start(journal, workdir)
    assert start(journal, workdir, ready=lambda: True) == first
    with pytest.raises(StartFailed, match="other arguments"):
        start(journal, workdir, "slow")
    with pytest.raises(StartFailed, match="left running"):
        start(journal, workdir, ready=lambda: False, timeout=0)
    assert running_in(workdir) == [first.pid]


def test_racing_starts_of_one_name_make_one_process(target, workdir):
    def start_alone(_):
        with Journal(target) as journal:
            return start(journal, workdir, ready=(workdir / "started").exists).pid

    with ThreadPoolExecutor(6) as pool:
        pids = set(pool.map(start_alone, range(6)))
    assert [*pids] == running_in(workdir) == eventually(lambda: told(workdir, "started"))


def test_starting_the_name_of_an_exited_process_retires_its_record_at_once(journal, workdir):
    old = start(journal, workdir, "exits", ready=None)
    eventually(lambda: journal.processes.get("worker").status == "exited")
    new = start(journal, workdir)
    assert journal.processes.get("worker").pid == new.pid != old.pid
    assert not psutil.pid_exists(old.pid)


def test_a_new_start_first_stops_what_the_last_process_left_behind(journal, workdir):
    journal.processes.start("worker", ["sh", "-c", "sleep 60 & exit"], cwd=workdir)
    eventually(lambda: journal.processes.get("worker").status == "exited")
    assert len(running_in(workdir)) == 1
    assert [start(journal, workdir).pid] == running_in(workdir)


def test_a_retried_operation_finds_its_process_and_starts_no_second(journal, workdir):
    pids = []

    @journal.operation("serve", retry=RetryPolicy(attempts=3, delay=0))
    def serve(intent, payload):
        pids.append(start(journal, workdir, ready=None).pid)
        raise TimeoutError

    with pytest.raises(Failed):
        serve.run(None)
    assert pids == running_in(workdir) * 3


def test_a_start_in_a_step_is_not_repeated_after_its_process_ends(journal, workdir):
    @journal.operation("once", retry=RetryPolicy(delay=0))
    def once(intent, payload):
        process = intent.step(
            "start", journal.processes.start, "worker", argv("exits"), cwd=workdir
        )
        eventually(lambda: not running_in(workdir))
        if intent.fence == 1:
            raise TimeoutError
        return process.pid

    assert [once.run(None)] == told(workdir, "started")


def test_an_interrupted_start_is_finished_by_recovery_in_the_same_process(journal, workdir):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        start(journal, workdir, ready=interrupt, survivor="stop")
    eventually(lambda: journal.recover().ok and journal.processes.get("worker") is None)
    assert running_in(workdir) == []


OWNER = """
    import sys
    from journal import Journal

    def ready():
        print("waiting", flush=True)
        return sys.stdin.readline()

    target, workdir, *argv = sys.argv[1:]
    with Journal(target, lease=0.2) as journal:
        process = journal.processes.start("worker", argv, ready=ready, cwd=workdir, survivor="stop")
        print(process.pid)
"""


@pytest.mark.slow
def test_the_work_of_an_owner_that_is_paused_is_not_taken(journal, target, workdir):
    with running_python(OWNER, target, workdir, *argv()) as owner:
        assert owner.stdout.readline() == "waiting\n"
        owner.send_signal(signal.SIGSTOP)
        if target.startswith("postgresql"):
            lapsed = "SELECT 1 FROM journal_owners WHERE lease_until < now() - interval '0.4 s'"
            eventually(lambda: sql(target, lapsed))
        report = journal.recover()
        assert [entry.state for entry in report.waiting] == ["running"] and not report.notes
        owner.send_signal(signal.SIGCONT)
        print("ready", file=owner.stdin, flush=True)
        printed = owner.stdout.readline()
        assert owner.wait() == 0
    assert [int(printed)] == running_in(workdir)


def test_async_twins_leave_the_loop_free_and_run_the_check_on_it(target, workdir):
    async def main():
        loop, released = asyncio.get_running_loop(), asyncio.Event()

        async def ready():
            assert asyncio.get_running_loop() is loop
            loop.call_soon(released.set)
            return released.is_set() and told(workdir, "started")

        async with Journal(target) as journal:
            processes = journal.processes
            process = await processes.astart("worker", argv(), ready=ready, cwd=workdir)
            assert await processes.aget("worker") == process
            assert await processes.asweep() == []
            assert (await processes.astop("worker")).exit_code == 0
            await processes.aforget("worker")

    asyncio.run(main())
    assert running_in(workdir) == []


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"name": ""}, "non-empty"),
        ({"name": "a\0"}, "NUL"),
        ({"argv": "sleep 5"}, "no shell"),
        ({"argv": []}, "program"),
        ({"argv": ["sleep", 5]}, r"argv\[1\]"),
        ({"argv": ["echo", "a\0"]}, "NUL"),
        ({"argv": ["echo", "\ud800"]}, "Unicode"),
        ({"ready": True}, "function"),
        ({"ready": lambda process: True}, "no arguments"),
        ({"timeout": -1}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"steady": "1"}, "steady"),
        ({"survivor": "keep"}, "survivor"),
        ({"env": {"A": 1}}, "env"),
        ({"env": {"A=B": "C"}}, "env"),
        ({"env": ["A"]}, "env"),
        ({"cwd": 3}, "cwd"),
        ({"log": sys.stdout}, "log"),
        ({"log": ""}, "log"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_recorded(tmp_path, changed, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        Journal(tmp_path / "journal.db").processes.start(
            **{"name": "a", "argv": ["true"]} | changed
        )
    assert list(tmp_path.iterdir()) == []


def test_other_calls_refuse_bad_arguments_too(tmp_path):
    processes = Journal(tmp_path / "journal.db").processes
    for call in (
        lambda: processes.stop("a", timeout=None),
        lambda: processes.stop(7),
        lambda: processes.get(""),
        lambda: processes.forget(None),
        lambda: processes.sweep(0),
    ):
        with pytest.raises(InvalidInput):
            call()
    assert list(tmp_path.iterdir()) == []
