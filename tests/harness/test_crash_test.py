"""The harness finds what it should, says so clearly, and never passes for want of trying."""

import asyncio
import errno
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import uuid

import pytest
from harness import shop
from support import in_child, run_python

from journal import InvalidInput, Journal, RetryPolicy
from journal.model import clock, crash_points
from journal.testing import crash_test as plain_crash_test
from journal.testing import cut_point

DOUBLE_CHARGE = "kill: after step 'charge' ran, before it was recorded"


def nothing(directory):
    pass


def two_cut_points(directory):
    cut_point("first")
    (directory / "between").touch()
    cut_point("second")


def failure_of(crash_test, *functions, **options):
    with pytest.raises(AssertionError) as caught:
        crash_test(*functions, **options)
    return str(caught.value)


@pytest.mark.slow
def test_a_double_charge_is_named_with_its_rows_and_a_line_to_rerun_it(crash_test):
    message = failure_of(crash_test, *shop.functions(idempotent=False))
    assert message.startswith(f"Crash test failed at this cut: {DOUBLE_CHARGE}\n")
    assert "charged 2 times" in message
    assert "intent 1 (order 'order-1') done" in message
    assert "taken over in attempt 1" in message
    assert f'JOURNAL_CUT="{DOUBLE_CHARGE}" pytest ' in message
    assert os.path.exists(re.search("kept in (.*)", message)[1] + "/charges")


@pytest.mark.slow
def test_the_fixed_handler_passes_and_leaves_no_files(tmp_path):
    made = plain_crash_test(*shop.functions(idempotent=True), directory=tmp_path)
    for step in "reserve", "charge", "ship":
        assert f"kill: before step '{step}' ran" in made
        assert f"kill: after step '{step}' ran, before it was recorded" in made
        assert f"kill: before committing step '{step}'" in made
        assert f"kill: after committing step '{step}'" in made
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_printed_line_reruns_that_cut_alone_under_pytest(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from journal.testing import cut_point\n"
        "def test_it(crash_test):\n"
        "    def check(directory):\n"
        "        print('checked')\n"
        "        assert (directory / 'made').exists() == (directory / 'whole').exists()\n"
        "    def scenario(directory):\n"
        "        cut_point('harmless')\n"
        "        (directory / 'made').touch()\n"
        "        cut_point('it\\'s \"$HOME\"\\n')\n"
        "        (directory / 'whole').touch()\n"
        "    crash_test(scenario, print, check)\n"
    )

    def output_of(line):
        line = line.replace("pytest ", f"{shlex.quote(sys.executable)} -m pytest -s ", 1)
        ran = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == 1, ran.stdout + ran.stderr
        return ran.stdout

    first = output_of("pytest test_it.py")
    again = output_of(re.search("JOURNAL_CUT=.*", first)[0])
    assert (first.count("checked\n"), again.count("checked\n")) == (3, 1)
    assert 'failed at this cut: kill: it\'s "$HOME"\\n' in again


def test_a_kill_runs_no_clean_up_and_each_function_has_a_process_of_its_own(crash_test):
    seen = []

    def sign(role):
        return lambda directory: (directory / role).write_text(str(os.getpid()))

    def scenario(directory):
        sign("scenario")(directory)
        try:
            cut_point("here")
        finally:
            (directory / "cleaned").touch()

    def check(directory):
        pids = {(directory / role).read_text() for role in ("setup", "scenario", "recover")}
        assert len(pids | {str(os.getpid())}) == 4
        seen.append((directory, (directory / "cleaned").exists()))

    assert crash_test(scenario, sign("recover"), check, setup=sign("setup")) == ["kill: here"]
    assert [cleaned for _, cleaned in seen] == [True, False, True]  # The last seeks a further cut.
    assert len({directory for directory, _ in seen}) == 3


@pytest.mark.parametrize(
    ("fault", "errors"), [("error", [errno.EIO]), ("full", [errno.ENOSPC, errno.ENOSPC])]
)
def test_an_error_strikes_once_and_a_full_disk_stays_full(crash_test, fault, errors):
    def scenario(directory):
        for label in "first", "second":
            try:
                cut_point(label)
            except OSError as error:
                with open(directory / "errors", "a") as file:
                    print(error.errno, file=file)

    def check(directory):
        assert list(map(int, (directory / "errors").read_text().split())) == errors

    assert crash_test(scenario, nothing, check, only=f"{fault}: first") == [f"{fault}: first"]


def test_an_injected_error_may_be_passed_on_but_a_bug_in_its_handling_fails(crash_test):
    def passing_it_on(directory):
        try:
            cut_point("here")
        except OSError as error:
            raise RuntimeError("cannot save") from error

    def mishandling_it(directory):
        try:
            cut_point("here")
        except OSError as error:
            print(error.no_such_attribute)

    assert crash_test(passing_it_on, nothing, nothing, faults="error") == ["error: here"]
    assert "AttributeError" in failure_of(
        crash_test, mishandling_it, nothing, nothing, faults="error"
    )


@pytest.mark.slow
def test_every_cut_of_the_scenario_meets_every_cut_of_the_recovery(crash_test):
    def recover(directory):
        cut_point("again")
        cut_point("again")
        (directory / "recovered").touch()

    made = crash_test(
        two_cut_points, recover, lambda d: (d / "recovered").exists(), recovery_faults=["error"]
    )
    endings = ["", "; in recovery, error: again", "; in recovery, error: again (#2)"]
    assert made == [f"kill: {first}{end}" for first in ("first", "second") for end in endings]
    assert crash_test(two_cut_points, recover, nothing, only=made[-1]) == made[-1:]


@pytest.mark.slow
def test_the_backoff_after_a_second_crash_is_skipped(crash_test):
    def opened(directory):
        journal = Journal(directory / "journal.db")
        retry = RetryPolicy(attempts=5, delay=86_400, max_delay=86_400)
        return journal, journal.operation("work", retry=retry)(lambda *_: cut_point("working"))

    attempts = []

    def check(directory):
        with opened(directory)[0] as journal:
            record = journal.get("work", "one")
        assert record.state == "done"
        attempts.append(record.attempt)

    crash_test(
        lambda directory: opened(directory)[1].run(None, key="one"),
        lambda directory: opened(directory)[0].recover(),
        check,
        recovery_faults=["kill"],
        where=lambda label: label == "working",
    )
    # The last two trials seek a further cut point: in the recovery, then in the scenario.
    assert attempts == [1, 2, 3, 2, 1]


@pytest.mark.slow
def test_an_operation_that_fails_for_ever_still_reaches_the_check(crash_test):
    def opened(directory):
        journal = Journal(directory / "journal.db")
        return journal, journal.operation("work", retry=RetryPolicy(None))(lambda *_: 1 / 0)

    def check(directory):
        with opened(directory)[0] as journal:
            assert journal.get("work", "one").attempt == 21

    crash_test(
        lambda directory: opened(directory)[1].submit(None, key="one"),
        lambda directory: opened(directory)[0].recover(),
        check,
        only="kill: after committing the intent of 'work'",
    )


def test_async_functions_are_awaited_even_from_a_running_loop(crash_test):
    async def scenario(directory):
        await asyncio.to_thread(two_cut_points, directory)

    async def check(directory):
        assert (directory / "between").exists()

    async def main():
        return failure_of(crash_test, scenario, nothing, check)

    assert "this cut: kill: first" in asyncio.run(main())


@pytest.mark.slow
def test_cut_points_whose_labels_change_between_runs_are_still_cut(crash_test):
    assert len(crash_test(lambda _: cut_point(uuid.uuid4().hex), nothing, nothing)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("role", ["scenario", "recover"])
@pytest.mark.parametrize("short_runs", [{0}, {2}, {0, 2}], ids=["first", "later", "both"])
def test_a_short_run_does_not_hide_the_last_cut_points(crash_test, tmp_path, role, short_runs):
    (tmp_path / "runs").touch()

    def varying(directory):
        if (directory / "begun").exists():
            return
        (directory / "begun").touch()
        runs = (tmp_path / "runs").read_text()
        (tmp_path / "runs").write_text(runs + ".")
        for label in ["shared"] if len(runs) in short_runs else ["a", "b", "c"]:
            cut_point(label)

    def steady(directory):
        cut_point("here")
        (directory / "begun").touch()

    if role == "scenario":
        made = crash_test(varying, nothing, nothing)
    else:
        made = crash_test(steady, varying, nothing, recovery_faults="kill")[1:]
    assert [name.rpartition(" ")[2] for name in made] == ["a", "b", "c"]


def test_a_scenario_that_grows_with_every_run_still_ends(crash_test, tmp_path):
    def scenario(directory):
        (tmp_path / f"run-{directory.name}").touch()
        for _ in tmp_path.glob("run-*"):
            cut_point("here")

    assert len(crash_test(scenario, nothing, nothing)) == 4


@pytest.mark.slow
def test_a_cut_point_that_moves_between_runs_is_still_cut(crash_test, tmp_path):
    def scenario(directory):
        (tmp_path / f"run-{directory.name}").touch()
        if len(list(tmp_path.glob("run-*"))) == 2:  # The run that is cut at its first place.
            cut_point("seldom")
        cut_point("always")

    assert crash_test(scenario, nothing, nothing) == ["kill: seldom", "kill: always"]


def test_a_process_that_the_scenario_forks_is_not_cut(crash_test):
    def scenario(directory):
        assert in_child(lambda: cut_point("theirs")) == 0
        cut_point("ours")

    assert crash_test(scenario, nothing, nothing) == ["kill: ours"]


def test_a_journal_that_the_test_holds_open_is_unharmed(crash_test, tmp_path):
    with Journal(tmp_path / "journal.db") as journal:
        double = journal.operation("double")(lambda intent, number: 2 * number)
        assert double.run(1) == 2
        source = clock.source
        failure_of(crash_test, two_cut_points, nothing, lambda d: (d / "between").exists())
        assert (clock.source, crash_points.watcher) == (source, None)
        assert double.run(2) == 4
        assert journal.recover().ok


@pytest.mark.parametrize(
    ("functions", "options", "complaint"),
    [
        ((nothing, nothing, nothing), {}, "Nothing was tested: scenario"),
        ((two_cut_points, nothing, nothing), {"where": lambda _: False}, "check `where`"),
        ((two_cut_points, nothing, nothing), {"recovery_faults": "kill"}, "tested: recover"),
        ((two_cut_points, nothing, nothing), {"only": "kill: third"}, "were:\n  first\n  second"),
        ((two_cut_points, nothing, lambda _: False), {}, "check returned False"),
        ((two_cut_points, nothing, lambda _: pytest.fail("no")), {}, "check raised"),
        ((lambda _: 1 / 0, nothing, nothing), {}, "no fault at all\n\nscenario raised"),
        ((two_cut_points, lambda _: 1 / 0, nothing), {}, "ZeroDivisionError"),
        ((two_cut_points, nothing, nothing), {"setup": lambda _: sys.exit()}, "setup raised"),
        ((lambda _: os._exit(0), nothing, nothing), {}, "with exit status 0"),
        ((lambda _: signal.raise_signal(9), nothing, nothing), {}, "with signal 9"),
    ],
)
def test_it_fails_when_it_could_prove_nothing(crash_test, functions, options, complaint):
    assert complaint in failure_of(crash_test, *functions, **options)


def test_a_scenario_that_only_works_once_fails(crash_test, tmp_path):
    def scenario(directory):
        if not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            cut_point("here")

    assert "keeps state" in failure_of(crash_test, scenario, nothing, nothing)


@pytest.mark.slow
def test_a_function_that_hangs_is_killed_and_its_stack_is_shown(crash_test, tmp_path):
    def hanging(directory):
        (tmp_path / "pid").write_text(str(os.getpid()))
        threading.Event().wait()

    message = failure_of(crash_test, hanging, nothing, nothing, timeout=2)
    assert "scenario did not end within 2 s" in message
    assert "in hanging" in message
    with pytest.raises(ChildProcessError):
        os.waitpid(int((tmp_path / "pid").read_text()), os.WNOHANG)


@pytest.mark.parametrize(
    "options",
    [
        {"check": None},
        {"setup": "prepare"},
        {"faults": []},
        {"faults": ["explode"]},
        {"faults": None},
        {"recovery_faults": True},
        {"only": "step 3"},
        {"only": 3},
        {"timeout": 0},
        {"directory": "no/such/place"},
    ],
)
def test_a_bad_argument_is_refused(options):
    with pytest.raises(InvalidInput):
        plain_crash_test(**{"scenario": nothing, "recover": nothing, "check": nothing} | options)


def test_production_code_loads_none_of_this_and_the_harness_needs_no_pytest():
    ran = run_python("""
        import sys, journal
        assert "journal.testing" not in sys.modules
        import journal.testing
        journal.testing.cut_point("{nothing happens}")
        assert "pytest" not in sys.modules
    """)
    assert ran.returncode == 0, ran.stderr
