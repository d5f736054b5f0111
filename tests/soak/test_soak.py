"""A short soak passes, and the checker notices both doctored evidence and a broken engine."""

import ast
import copy
import json
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import run_python

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
CHECKER = Path(__file__).with_name("checker.py")
checker = SimpleNamespace(**runpy.run_path(str(CHECKER)))


def soak(*options, planted=""):
    program = f"{planted}\nimport runpy\nrunpy.run_module('tests.soak', run_name='__main__')"
    return run_python(program, *options, cwd=ROOT)


@pytest.fixture(scope="module")
def clean_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("soak") / "evidence"
    return directory, soak("--kills", 100, "--seed", 1, "--keep", directory)


@pytest.fixture(scope="module")
def clean_evidence(clean_run):
    directory, _ = clean_run
    return checker.gather(str(directory / "journal.db"), directory)


def test_a_short_soak_on_sqlite_finds_no_breach(clean_run, clean_evidence):
    _, run = clean_run
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(run.stdout.split()[0]) >= 100
    assert {"kill", "pause", "error"} <= {record[1] for record in clean_evidence.records}
    assert checker.check(clean_evidence) == []


def test_a_short_soak_on_postgresql_finds_no_breach(postgres_binaries):
    run = soak("--kills", 20, "--seed", 2, "--postgres")
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(run.stdout.split()[0]) >= 20


def test_the_checker_imports_only_the_standard_library_and_the_driver():
    nodes = list(ast.walk(ast.parse(CHECKER.read_text())))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"psycopg"}


def row_of(evidence, kind, state="done"):
    return next(row for row in evidence.rows if (row.kind, row.state) == (kind, state))


def edit_row(kind, was="done", **changes):
    def edit(evidence):
        row = row_of(evidence, kind, was)
        evidence.rows[evidence.rows.index(row)] = row._replace(**changes)

    return edit


def repeat_effect(kind, times=1):
    def repeat(evidence):
        first = evidence.effects()[row_of(evidence, kind).key][0]
        evidence.records += [evidence.records[first.at]] * times

    return repeat


def repeat_first(event):
    return lambda evidence: evidence.records.append(
        next(record for record in evidence.records if record[1] == event)
    )


def forget(word):
    def drop(evidence):
        evidence.records[:] = [record for record in evidence.records if word not in record]

    return drop


def add(*record):
    return lambda evidence: evidence.records.append([1, *record])


def double_the_notices(evidence):
    for name in evidence.files:
        evidence.files[name] *= 1 + name.endswith("messages.jsonl")


def add_an_orphan(evidence):
    orphan = {"id": "x-child", "status": "active", "parentTaskId": "x"}
    evidence.files["tasks/x-child/history_item.json"] = json.dumps(orphan)


FORGERIES = {
    "G1: .* without its attempt": lambda evidence: evidence.rows.remove(row_of(evidence, "probed")),
    "G2: .* is left running": edit_row("plain", state="running"),
    "G2: .* is left uncertain": edit_row("files.write", state="uncertain"),
    "G3: .* returned": add("returned", "plain-0-never", "did it"),
    "G3: .* and is lost": add("recorded", "message-never"),
    "G3: .* without its effect": forget("main"),
    "G4: .* past its budget": repeat_effect("plain", times=4),
    "G4: .* attempts left": edit_row("poison", "failed", attempt=1),
    "G5: .* alive and well": forget("fault"),
    "G7: ": repeat_effect("ordered"),
    "at most once: ": repeat_effect("probed"),
    "probe: ": edit_row("probed", state="failed"),
    "steps: .* again": repeat_effect("stepped"),
    "undo: .* not undone": forget("undo"),
    "files: .* half a write": add("read", 0, 1, 2),
    "files: .* holds": lambda evidence: evidence.files.update({"files/left/0": "9999"}),
    "files: .* left behind": lambda evidence: evidence.files.update({"files/left/.tmp": ""}),
    "messages: .* arrived after": repeat_first("handled"),
    "messages: .* is lost": forget("handled"),
    "tasks: .* 2 completion messages": double_the_notices,
    "tasks: .* orphan": add_an_orphan,
    "errors: ": add("bug", "exit code 1"),
}


@pytest.mark.parametrize("breach", FORGERIES)
def test_the_checker_finds_a_breach_planted_in_the_evidence(clean_evidence, breach):
    evidence = copy.deepcopy(clean_evidence)
    FORGERIES[breach](evidence)
    assert any(re.match(breach, each) for each in checker.check(evidence))


def test_the_checker_finds_a_second_recovery_that_changes_something(clean_evidence):
    before = copy.deepcopy(clean_evidence)
    before.rows.pop()
    assert checker.check(clean_evidence, before) == ["G2: a second recovery changed something"]


ENDLESS_RECOVERIES = {
    "rows that wait for ever": "dataclasses.replace(real(journal), waiting=['a row'])",
    "a call that blocks": "real(journal) if os.getpid() == driver else time.sleep(3600)",
}


@pytest.mark.parametrize("how", ENDLESS_RECOVERIES)
def test_a_journal_that_never_heals_is_a_breach_and_not_a_hang(tmp_path, how):
    planted = (
        "import dataclasses, os, time; from journal import Journal; "
        "real, driver = Journal.recover, os.getpid(); "
        f"Journal.recover = lambda journal: {ENDLESS_RECOVERIES[how]}"
    )
    directory = tmp_path / "evidence"
    run = soak("--kills", 1, "--healing", 1, "--keep", directory, planted=planted)
    assert run.returncode == 1, run.stdout + run.stderr
    breaches = checker.check(checker.gather(str(directory / "journal.db"), directory))
    assert "errors: not healed after 1 s" in breaches


# What to replace, and with what. `real` is the original, so a name that has moved fails at once.
BUGS = {
    "G5": ("journal.store.queries.owners.liveness", "lambda *_: 'exited'"),
    "G7": ("journal.store.queries.subject_queues.blocker", "lambda *_: None"),
    "at most once": (
        "journal.Journal.operation",
        "lambda *given, at_most_once=False, **rest: real(*given, **rest)",
    ),
    "probe": ("journal.Operation.probe", "lambda self, _: real(self, lambda *_: False)"),
    "messages": (
        "journal.engine.replay.naming.name_child",
        "lambda scope, kind, label, *rest: "
        "real(scope, kind, os.urandom(8).hex() if 'inbox' in label else label, *rest)",
    ),
}


def planting(name, replacement):
    return (
        f"import os, pkgutil; from unittest import mock; real = pkgutil.resolve_name({name!r}); "
        f"mock.patch({name!r}, {replacement}).start()"
    )


@pytest.mark.parametrize("bug", BUGS)
def test_the_soak_finds_a_bug_planted_in_the_engine(tmp_path, bug):
    """A run meets the rarest bug half of the time; thirty misses in a row cannot be bad luck."""
    expected = "at most once" if bug == "probe" else bug
    for seed in range(30):
        directory = tmp_path / str(seed)
        # A bug can leave rows that never end, so the soak must not wait long for them.
        options = "--kills", 15, "--healing", 10, "--seed", seed, "--keep", directory
        run = soak(*options, planted=planting(*BUGS[bug]))
        assert directory.exists(), run.stderr
        breaches = checker.check(checker.gather(str(directory / "journal.db"), directory))
        if any(each.startswith(expected) for each in breaches):
            assert run.returncode == 1
            return
    pytest.fail(f"thirty soaks missed it:\n{run.stdout}{run.stderr}")
