"""status, list, show, explain and recover."""

import contextlib
import hashlib
import os
import subprocess
import sys
import threading

import pytest
from operating import scenes
from support import sql

from journal import Journal, RetryPolicy, admin
from journal.tasks import Tasks

LONG_AGO = "'2020-01-01 00:00:00.000'"
LOOKS = (
    *(["status"], ["list"], ["show", 1], ["explain", 1], ["recover", "--dry-run"], ["doctor"]),
    *(["backup", "copy"], ["db current"], ["db history"], ["db check"], ["db upgrade", "--sql"]),
)
CHANGES = (
    *(["recover"], ["retry", 1, "--reason=x"], ["cancel", 1, "--reason=x"], ["db upgrade"]),
    *(["resolve", 1, "--as=done", "--reason=x"], ["prune", "--older-than=1d"]),
)


def on(target, command):
    return [*command[0].split(), str(target), *command[1:]]


@pytest.fixture
def app(target, tmp_path):
    (tmp_path / "shop.py").write_text(
        "from journal import Journal\nfrom operating.scenes import operations\n"
        f"journal = Journal({target!r})\noperations(journal, fixed=True)\n"
    )
    yield "--app=shop:journal"
    sys.modules.pop("shop", None)


def test_status_says_what_is_stuck_why_and_what_to_do(cli, target, ids):
    ran = cli("status", target, "--json")
    assert ran.code == 1
    assert ran.json["counts"] == {
        **dict.fromkeys(("running", "uncertain", "done", "rejected", "failed", "cancelled"), 1),
        "pending": 2,
    }
    stuck = {entry["key"]: entry for entry in ran.json["stuck"]}
    assert stuck.keys() == {"uncertain", "blocked", "running"}
    assert "the line is down" in stuck["uncertain"]["reason"]
    assert stuck["blocked"]["remedy"] == f"resolve intent {ids['uncertain']}"
    assert stuck["running"]["remedy"] == "journal recover"
    said = cli("status", target).out
    assert "(job 'running') running: owner 1 is gone" in said
    for each in said, cli("show", target, ids["running"]).out:
        assert "or journal recover --app\n" in each  # Plain `recover` would lack the handler.


def test_a_slow_intent_with_a_live_owner_is_not_stuck(cli, journal, target):
    @journal.operation("slow")
    def slow(intent, _):
        sql(target, f"UPDATE journal_intents SET started_at = {LONG_AGO}")
        return [sql(target, "SELECT trouble FROM journal_stuck")[0][0], cli("status", target).code]

    assert slow.run(None) == ["slow", 0]


def test_waiting_by_design_is_not_stuck_and_neglect_is(cli, journal, target):
    journal.messages.send("nobody", "hello")
    job = scenes.operations(journal).job
    job.submit("ok", key="neglected")
    sql(target, f"UPDATE journal_intents SET next_attempt_at = {LONG_AGO}")
    job.submit("ok", delay=3 * 86_400 + 3600)
    assert sql(target, "SELECT key, trouble FROM journal_stuck") == [("neglected", "overdue")]
    reasons = sql(target, "SELECT reason FROM journal_open ORDER BY id")
    assert (reasons[0], reasons[2]) == (("waiting for its receiver",), ("due in 3 days",))


def test_status_points_to_other_domains(cli, target, ids):
    ran = cli("status", target, "--domain", "other")
    assert ran.code == 0
    assert "domain default has 4 open" in ran.out
    assert "in the domain 'default'" in cli("show", target, 1, "--domain", "other").err


def test_status_marks_a_count_of_successes_that_is_not_whole(cli, target, ids):
    sql(target, f"UPDATE journal_intents SET id = 20000 WHERE id = {ids['done']}")
    assert "1+ done" in cli("status", target).out


def test_list_filters_by_state_kind_key_and_age(cli, target, ids):
    def keys(*options):
        return [entry["key"] for entry in cli("list", target, "--json", *options).json]

    sql(target, f"UPDATE journal_intents SET created_at = {LONG_AGO} WHERE id IN (1, 7)")
    assert keys() == sorted(ids, key=ids.get, reverse=True)
    assert keys("--state=open") == ["running", "pending", "blocked", "uncertain"]
    assert keys("--state=failed", "--state=done") == ["failed", "done"]
    assert keys("--kind=charge") == ["uncertain"]
    assert keys("--key=rejected") == ["rejected"]
    assert keys("--kind=' OR 1=1 --") == []
    assert keys("--older-than=30d") == ["done", "pending"]
    assert keys("--newer-than=30d", "--limit=2") == ["running", "blocked"]


def test_show_tells_the_whole_story_in_order(cli, target, ids, app):
    cli("retry", target, ids["failed"], "--reason", "the line is back")
    cli("recover", target, app)

    def story(key):
        timeline = cli("show", target, ids[key], "--json").json["timeline"]
        return [each["event"] for each in timeline if each["event"] != "step finished"]

    assert story("failed") == [
        *("recorded", "attempt failed", "attempt failed", "failed"),
        *("operator retry", "started", "done"),
    ]
    assert story("running") == ["recorded", "taken over", "started", "done"]
    assert "step finished" in cli("show", target, ids["failed"]).out


def test_explain_gives_the_decision_and_its_evidence(cli, target, ids, app):
    crashed = cli("explain", target, ids["running"], app, "--json").json
    assert (crashed["decision"]["action"], crashed["then"]["action"]) == ("take over", "proceed")
    assert crashed["evidence"]["owner"]["liveness"] == "exited"
    blocked = cli("explain", target, ids["blocked"], "--json").json
    assert "no handler" in blocked["decision"]["reason"]
    assert f"behind intent {ids['uncertain']}" in blocked["with_handler"]["reason"]


def test_a_dry_run_foretells_what_recovery_runs(cli, target, ids, app):
    plan = cli("recover", target, "--dry-run", app, "--json")
    foretold = {e["key"] for e in plan.json if (e["then"] or e["decision"])["action"] == "proceed"}
    real = cli("recover", target, app, "--json")
    assert foretold == {entry["key"] for entry in real.json["settled"]} == {"pending", "running"}
    assert plan.code == real.code == 1  # The uncertain one is left.


@pytest.mark.usefixtures("with_tables")
def test_recover_without_an_app_finishes_file_writes_and_reports_the_rest(cli, target, tmp_path):
    def crash_between_the_files():
        journal = Journal(target)
        scenes.operations(journal).job.submit("ok", key="theirs")
        scenes.die_at(lambda _: (tmp_path / "a").exists())
        journal.files.write({"a": "new", "b": "new"})

    scenes.killed_in(crash_between_the_files)
    assert not (tmp_path / "b").exists()
    ran = cli("recover", target)
    assert (tmp_path / "b").read_text() == "new"
    assert ran.code == 1
    assert "(job 'theirs') pending: no handler" in ran.out


@pytest.mark.usefixtures("with_tables")
def test_recover_without_an_app_finishes_a_delegation(cli, target, tmp_path):
    def crash_after_the_commit():
        tasks = Tasks(Journal(target), "tasks")
        root = tasks.create("root")
        scenes.die_at(lambda label: label.startswith("after committing"))
        tasks.delegate(root, "child")

    scenes.killed_in(crash_after_the_commit)
    assert not (tmp_path / "tasks/child").exists()
    assert cli("recover", target, "--json").json["interrupted"] == ["child"]
    assert (tmp_path / "tasks/child/history_item.json").exists()


def test_a_row_edited_into_nonsense_is_shown_with_the_rest(cli, target, ids):
    sql(target, "UPDATE journal_intents SET subjects = '{', payload = '}' WHERE key = 'blocked'")
    assert len(cli("list", target, "--json").json) == len(ids)
    assert cli("show", target, ids["blocked"], "--json").json["intent"]["payload"] == "}"
    assert "cannot be read" in cli("explain", target, ids["blocked"]).out


@pytest.mark.slow
def test_reading_changes_nothing(cli, target, ids, tmp_path):
    def files():
        own = (path for path in tmp_path.rglob("*") if path.is_file())
        return {
            path: hashlib.sha256(path.read_bytes()).digest()
            for path in own
            if path.name not in ("copy", "journal.db-shm")
        }

    before = files() if not scenes.is_postgres(target) else scenes.contents(target)
    for command in LOOKS:
        assert cli(*on(target, command)).code in (0, 1), command
    assert before == (files() if not scenes.is_postgres(target) else scenes.contents(target))


@pytest.mark.slow
@pytest.mark.parametrize("with_wal", [False, True])
def test_reading_works_on_a_read_only_copy(cli, tmp_path, with_wal):
    scenes.every_state("journal.db")
    if not with_wal:
        sql("journal.db", "SELECT * FROM journal_version")  # The last to close folds the WAL in.
    scenes.load_stored("warm.db", scenes.HEAD)
    for command in ["status"], ["list"], ["retry", 3, "--reason=x"]:
        cli(*on("warm.db", command))  # Loads the modules, which another user may not get to read.
    with scenes.read_only_copy(tmp_path.glob("journal.db*")) as directory:
        assert (directory / "journal.db-wal").exists() == with_wal

        def look():
            if os.geteuid() == 0:
                os.setuid(65534)
            assert not os.access(directory, os.W_OK)
            assert len(cli("list", directory / "journal.db", "--json").json) == 8
            assert cli("status", directory / "journal.db", "--json").json["stuck_count"] == 3
            assert cli("show", directory / "journal.db", 1).code == 0
            assert cli("explain", directory / "journal.db", 8).code == 0
            assert cli("recover", directory / "journal.db", "--dry-run").code == 1
            assert "read-only" in cli("retry", directory / "journal.db", 3, "--reason=x").err

        assert scenes.start_child(look)() == 0


@pytest.mark.parametrize("command", [*LOOKS, *CHANGES], ids=str)
def test_a_wrong_path_gives_one_line_and_creates_nothing(cli, tmp_path, command):
    (tmp_path / "notes.txt").write_text("not a database, " * 100)
    (tmp_path / "empty.db").touch()
    (tmp_path / "folder").mkdir()
    for name in "jurnal.db", "no/such/journal.db", "notes.txt", "empty.db", "folder":
        ran = cli(*on(name, command))
        assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
        assert os.path.normpath(name) in ran.err
    assert sorted(os.listdir(tmp_path)) == ["empty.db", "folder", "notes.txt"]
    assert (tmp_path / "empty.db").stat().st_size == 0


def test_a_wrong_url_gives_one_line_without_its_password(cli, postgres_url):
    empty = postgres_url.replace("journal@", "journal:hunter2@")
    for url in empty, empty + "_mistyped":
        for command in *LOOKS, *CHANGES:
            ran = cli(*on(url, command))
            assert (ran.code, ran.err.count("\n")) == (2, 1)
            assert "hunter2" not in ran.err
    assert scenes.contents(postgres_url) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["list", "--state=stuk"], "use open, pending"),
        (["list", "--limit=0"], "limit must be"),
        (["prune", "--older-than=30"], "like 45s"),
        (["show", 10**30], "there is no intent"),
        (["recover", "--app=shop"], "module:name"),
        (["recover", "--app=absent:journal"], "No module named 'absent'"),
        (["recover", "--app=os:sep"], "name a Journal"),
        (["resolve", 5, "--as=done", "--reason=x", "--result=abc"], "must be JSON"),
        (["resolve", 5, "--as=maybe", "--reason=x"], "done, retry or failed"),
        (["retry", 3, "--reason= "], "give a reason"),
    ],
)
def test_a_bad_argument_names_the_way_out(cli, arguments, hint):
    scenes.load_stored("journal.db", scenes.HEAD)
    ran = cli(*on("journal.db", arguments))
    assert (ran.code, ran.err.count("\n")) == (2, 1)
    assert hint in ran.err


@pytest.mark.slow
def test_an_app_on_another_database_is_refused(cli, target, ids, app):
    scenes.load_stored("other.db", scenes.HEAD)
    assert "name the same database" in cli("recover", "other.db", app).err
    assert scenes.states(target)["pending"] == "pending"


def test_the_variable_stands_for_the_database_and_an_argument_beats_it(cli, monkeypatch):
    name = "a b%41?#é.db" if os.name == "posix" else "a b%41#é.db"
    scenes.every_state(name)
    monkeypatch.setenv("JOURNAL_DB", name)
    assert cli("status").code == 1
    assert cli("db", "current").code == 0
    assert cli("show", "--domain", "default", 3, "--json").json["intent"]["key"] == "failed"
    assert cli("backup", "copy.db").code == 0
    assert "absent.db is not a journal" in cli("show", "absent.db", 3).err


def test_markup_and_escapes_show_as_text(cli, journal, target):
    text = "<b>[bold red]x[/]\x1b]0;title\x07\x9b2J\n\u202e"

    @journal.operation(text, retry=RetryPolicy(attempts=1), at_most_once=True)
    def noisy(intent, payload):
        raise ValueError(payload)

    scenes.attempt(noisy, text, key=text, subject=text)
    shown = ["status"], ["list"], ["show", 1], ["explain", 1], ["recover", "--dry-run"], ["recover"]
    for command in shown:
        out = cli(*on(target, command)).out
        assert r"<b>[bold red]x[/]\x1b]0;title\x07\x9b2J\n\u202e" in out
        assert (out + cli(*on(target, command), "--json").out).replace("\n", "").isprintable()
    assert cli("show", target, 1, "--json").json["intent"]["payload"] == text


def in_terminal(*arguments, **environment):
    main, replica = os.openpty()
    chunks = []

    def drain():
        with contextlib.suppress(OSError), open(main, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                chunks.append(chunk)

    reader = threading.Thread(target=drain)
    reader.start()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
    command = [sys.executable, "-m", "journal", *arguments]
    subprocess.run(
        command, stdout=replica, stderr=replica, env=environment, timeout=120, check=True
    )
    os.close(replica)
    reader.join()
    return b"".join(chunks).decode()


@pytest.mark.slow
def test_a_terminal_gets_styles_and_progress_unless_no_color_is_set():
    scenes.load_stored("journal.db", scenes.HEAD)
    assert "\x1b[1mID" in in_terminal("list", "journal.db")
    assert "\x1b" not in in_terminal("list", "journal.db", NO_COLOR="1")
    assert "100%" in in_terminal("backup", "journal.db", "copy.db")


def test_the_library_reads_without_opening_the_journal(target, ids):
    journal = Journal(target)
    assert admin.status(journal).stuck_count == 3
    assert [entry.key for entry in admin.list_intents(journal, state="failed")] == ["failed"]
    assert admin.show(journal, ids["done"]).intent.result == "ran"
    assert admin.explain(journal, ids["pending"]).with_handler.action == "proceed"
    assert sql(target, "SELECT count(*) FROM journal_owners") == [(1,)]
