"""Owners, supervised processes and workers, where there are job objects and no signals."""

import json
import os
import sys

import psutil
import pytest
from processes.tools import argv, running_in, start, told
from support import eventually, run_python, running_python, sql

from journal import Journal, system
from journal.processes import StartFailed
from journal.system import when_free
from journal.system.windows import processes


@pytest.fixture
def target(tmp_path):
    return str(tmp_path / "journal.db")


def printed_by(journal, workdir, source, *arguments, **options):
    command = [sys.executable, "-S", "-c", source, *arguments]
    journal.processes.start("worker", command, log=workdir / "log", **options)
    eventually(lambda: journal.processes.get("worker").exit_code == 0)
    return json.loads((workdir / "log").read_bytes())


def test_an_owner_is_left_alone_until_it_is_killed(journal, target):
    source = """
        import sys
        from journal import Journal

        journal = Journal(sys.argv[1])

        @journal.operation("hold")
        def hold(intent, _):
            journal.messages.send("inbox", "hello")
            with journal.messages.claim("inbox"):
                print("holding", flush=True)
                sys.stdin.read()

        hold.run(None, key="k")
    """
    journal.operation("hold")(lambda intent, _: "taken over")
    with running_python(source, target) as owner:
        assert owner.stdout.readline() == "holding\n"
        journal.recover()
        assert journal.get("hold", "k").state == "running"
        with journal.messages.claim("inbox", timeout=0) as message:
            assert message is None
    eventually(lambda: journal.recover() and journal.get("hold", "k").state == "done")
    with journal.messages.claim("inbox", timeout=30) as message:
        assert message.body == "hello"
    assert len(os.listdir(f"{target}-owners")) == 1


def test_a_process_is_known_by_its_start_and_by_a_wait():
    with running_python("import sys; sys.stdin.read(); sys.exit(259)") as child:
        identity = system.identify(child.pid)
        earlier = identity._replace(started=str(int(identity.started) - 1))
        assert not system.send_signal(earlier, system.KILL)
        assert (system.liveness(identity), system.liveness(earlier)) == ("alive", "exited")
        child.communicate()
        # Our handle keeps its pid, and its exit code is the one that means "still active".
        assert (child.returncode, system.liveness(identity)) == (259, "exited")


def test_a_pid_that_may_not_be_opened_is_judged_by_its_start(monkeypatch):
    def refuse(*_):
        raise PermissionError

    identity = system.identify(os.getpid())
    monkeypatch.setattr(processes, "open_process", refuse)
    assert system.liveness(identity) == "unknown"
    assert system.liveness(identity._replace(started="1")) == "exited"


def test_arguments_reach_the_program_as_they_are(journal, workdir):
    words = ["& echo ran", "%PATH%", "*", "", "two words", 'a "b" \\', '\\"', "é☃"]
    source = "import json, sys; print(json.dumps(sys.argv[1:]))"
    assert printed_by(journal, workdir, source, *words) == words


def test_the_environment_is_as_given_with_what_windows_needs(journal, workdir):
    source = "import json, os; print(json.dumps(dict(os.environ)))"
    found = printed_by(journal, workdir, source, env={"Secret": "é"})
    assert found["SECRET"] == "é" and {"SYSTEMROOT", "JOURNAL_PROCESS"} < found.keys()
    assert "PYTEST_CURRENT_TEST" not in found


def test_processes_that_share_a_log_append_to_it(journal, workdir):
    source = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint('line')"
    for name in "ab":
        journal.processes.start(
            name, [sys.executable, "-c", source], cwd=workdir, log=workdir / "log"
        )
    (workdir / "go").touch()
    eventually(lambda: {journal.processes.get(name).exit_code for name in "ab"} == {0})
    assert (workdir / "log").read_text().split() == ["line", "line"]
    when_free(os.unlink, workdir / "log")  # No launcher holds it.


def test_a_program_that_cannot_be_spawned(journal, workdir):
    (workdir / "script.cmd").write_text("echo > ran\n")
    for command, options, cause in [
        (["no-such-program"], {}, "No such file"),
        (["script"], {}, "No such file"),
        ([".\\script"], {}, "batch file"),
        (["script"], {"env": {"Path": str(workdir)}}, "batch file"),
        ([workdir / "script.cmd."], {}, "batch file"),
        (argv(), {"cwd": workdir / "absent"}, "No such file"),
        (argv(), {"log": workdir / "absent" / "log"}, "No such file"),
        (argv("x" * 40_000), {}, "too long"),
    ]:
        with pytest.raises(StartFailed, match=cause) as raised:
            journal.processes.start("worker", command, **{"cwd": workdir} | options)
        assert (raised.value.reason, raised.value.exit_code) == ("could not spawn", None)
        assert journal.processes.get("worker") is None
    assert running_in(workdir) == [] and not (workdir / "ran").exists()


def test_a_stop_covers_descendants_however_they_have_left_the_tree(journal, workdir):
    traits = "stubborn", "with-child", "with-daemon", "with-unmarked-child", "with-unmarked-orphan"
    process = start(journal, workdir, *traits)
    launcher = psutil.Process(process.pid).parent()
    assert len(told(workdir, "descendants")) == 4
    assert journal.processes.stop("worker", timeout=3).exit_code == -9
    assert running_in(workdir) == [] and process.pid in told(workdir, "terminated")
    eventually(lambda: not launcher.is_running())


def test_another_journal_finds_and_stops_what_an_exited_process_left(journal, target, workdir):
    start(journal, workdir, "with-unmarked-orphan", "exits", ready=None)
    [orphan] = eventually(lambda: told(workdir, "descendants"))
    eventually(lambda: journal.processes.get("worker").status == "exited")
    with Journal(target) as other:
        assert other.processes.sweep() == []
        other.processes.stop("worker", timeout=3)
    assert running_in(workdir) == [] and told(workdir, "terminated") == [orphan]


def test_a_family_ends_with_its_launcher(journal, workdir):
    psutil.Process(start(journal, workdir, "with-daemon").pid).parent().kill()
    eventually(lambda: journal.processes.sweep() == ["worker"])
    eventually(lambda: not running_in(workdir))


OWNER = """
    import sys
    from journal import Journal
    from journal.model import crash_points

    def pause(label):
        if sys.argv[3] in label:
            print("there", flush=True)
            sys.stdin.read()

    crash_points.watcher = pause
    Journal(sys.argv[1]).processes.start("worker", sys.argv[4:], cwd=sys.argv[2])
"""


@pytest.mark.parametrize(
    ("moment", "runs"),
    [("was spawned", False), ("after committing the pid", False), ("began its program", True)],
)
def test_a_program_outlives_its_owner_only_once_it_is_released(
    journal, target, workdir, moment, runs
):
    with running_python(OWNER, target, workdir, moment, *argv()) as owner:
        assert owner.stdout.readline() == "there\n"
        family = psutil.Process(owner.pid).children(recursive=True)
    states = "SELECT state FROM journal_intents WHERE kind = 'processes.start'"
    eventually(lambda: journal.recover() and sql(target, states) != [("running",)])
    assert sql(target, states) == [("done" if runs else "cancelled",)]
    if runs:
        assert eventually(lambda: told(workdir, "started")) == [journal.processes.get("worker").pid]
        journal.processes.stop("worker")
    eventually(lambda: not any(each.is_running() for each in family))
    assert (
        len(family) >= 2
        and len(told(workdir, "terminated")) == len(told(workdir, "started")) == runs
    )


APP = """
import os, subprocess, sys, time
from journal import Journal, RetryPolicy

journal = Journal("journal.db")

@journal.operation(
    "hang", attempt_timeout=float(os.environ["LIMIT"]), retry=RetryPolicy(attempts=2, delay=0.01)
)
def hang(intent, command):
    if intent.attempt == 1:
        journal.processes.start("kept", command, cwd="../workdir")
        subprocess.run(command)
    return os.getpid()
"""


def supervisor_of(directory, limit, *options):
    (directory / "app.py").write_text(APP)
    with Journal(directory / "journal.db") as journal:
        journal.operation("hang")(lambda intent, command: None).submit(argv(), key="k")
    source = "from journal.cli import main; main()"
    options = "worker", "journal.db", "--app", "app:journal", "--processes", 1, *options
    return running_python(source, *options, cwd=directory, env=os.environ | {"LIMIT": str(limit)})


@pytest.fixture
def site(tmp_path):
    (directory := tmp_path / "site").mkdir()
    yield directory
    (directory / "quit").touch()


def test_workers_and_their_children_end_with_the_supervisor_but_not_what_is_supervised(
    site, workdir
):
    with supervisor_of(site, 600):
        eventually(lambda: told(site, "started") and told(workdir, "started"), 180)
        assert len(running_in(site)) >= 3
    eventually(lambda: not running_in(site))
    assert running_in(workdir) == told(workdir, "started")


def test_a_hung_worker_is_replaced(site, workdir):
    with supervisor_of(site, 2, "--until-idle") as supervisor:
        assert supervisor.wait(240) == 0
    assert sql(site / "journal.db", "SELECT state FROM journal_intents WHERE kind = 'hang'") == [
        ("done",)
    ]
    eventually(lambda: not running_in(site))


@pytest.mark.parametrize("options", [[], ["--processes", "1"]])
def test_ctrl_c_lets_a_worker_finish_its_attempt(journal, target, workdir, options):
    (workdir / "app.py").write_text(
        "import os, time\nfrom journal import Journal\n"
        f"journal = Journal({target!r})\n"
        "@journal.operation('hold')\n"
        "def hold(intent, _):\n"
        "    open('holding', 'w').close()\n"
        "    while not os.path.exists('go'): time.sleep(0.01)\n"
    )
    journal.operation("hold")(lambda intent, _: None).submit(None, key="k")
    command = [sys.executable, "-m", "journal", "worker", target, "--app", "app:journal", *options]
    worker = journal.processes.start(
        "worker", command, cwd=workdir, ready=(workdir / "holding").exists, timeout=180
    )
    assert system.send_signal(system.identify(worker.pid), system.TERMINATE)
    (workdir / "go").touch()
    assert eventually(
        lambda: (code := journal.processes.get("worker").exit_code) is not None and [code]
    ) == [0]
    assert journal.get("hold", "k").state == "done"


@pytest.mark.parametrize("encoding", ["cp437", "cp1252"])
def test_output_survives_a_code_page(journal, target, encoding):
    journal.operation("größe ☃")(lambda intent, _: None).submit("☃", key="☃")
    source = """
        import contextlib, sys
        from journal.cli import main

        for command in ["status"], ["list"], ["show", "1"], ["list", "--json"], ["show", "☃"]:
            with contextlib.suppress(SystemExit):
                main([command[0], sys.argv[1], *command[1:]])
    """
    env = os.environ | {"PYTHONIOENCODING": encoding}
    ended = run_python(source, target, env=env, encoding=encoding)
    assert ended.returncode == 0 and "größe \\u2603" in ended.stdout
    assert "Traceback" not in ended.stderr
