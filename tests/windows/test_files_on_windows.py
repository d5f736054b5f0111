"""Files that another program holds open, and paths as Windows means them."""

import os
import stat
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import eventually, sql

from journal import Failed, InvalidInput, Journal, Uncertain, admin
from journal.model import crash_points
from journal.system.windows import api, files
from journal.tasks import Tasks

GENERIC_READ, OPEN_EXISTING = 0x80000000, 3
SHARING = {"nothing": 0, "reading": 1, "everything": 7}


def hold(path, sharing="reading"):
    return api.CreateFile(str(path), GENERIC_READ, SHARING[sharing], None, OPEN_EXISTING, 0, None)


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "journal.db") as opened:
        yield opened


@pytest.fixture
def pair(tmp_path):
    paths = tmp_path / "parent.json", tmp_path / "child.json"
    for path in paths:
        path.write_bytes(b"old")
    return paths


@pytest.fixture
def briefly(monkeypatch):
    """Holds a file until the library has been refused it once."""
    held = []

    def let_go(seconds):
        while held:
            api.CloseHandle(held.pop())
        time.sleep(seconds)

    monkeypatch.setattr("tenacity.nap.time", types.SimpleNamespace(sleep=let_go))
    yield lambda *arguments: held.append(hold(*arguments))
    assert not held, "the library was never refused"


def contents(paths):
    return [path.read_bytes() for path in paths]


@pytest.mark.parametrize("sharing", SHARING)
def test_a_file_that_is_held_briefly_is_written_in_one_attempt(journal, pair, briefly, sharing):
    briefly(pair[1], sharing)
    journal.files.write(dict.fromkeys(pair, "new"), key="k")
    assert contents(pair) == [b"new", b"new"]
    assert journal.get("files.write", "k").attempt == 1


def test_a_file_that_is_held_briefly_is_read_and_deleted(journal, pair, briefly):
    briefly(pair[0], "nothing")
    assert journal.files.read(pair) == dict.fromkeys(pair, b"old")
    briefly(pair[0])
    journal.files.write({pair[0]: None})
    assert not pair[0].exists()


def test_a_file_that_is_opened_between_the_renames_is_waited_for(
    journal, pair, briefly, monkeypatch
):
    between = "after replacing 'parent.json'"
    monkeypatch.setattr(
        crash_points, "watcher", lambda label: label == between and briefly(pair[1])
    )
    journal.files.write(dict.fromkeys(pair, "new"))
    assert contents(pair) == [b"new", b"new"]


def test_a_file_that_stays_open_from_between_the_renames_is_never_read_as_half_a_pair(
    journal, pair, monkeypatch
):
    held, between = [], "after replacing 'parent.json'"
    monkeypatch.setattr(files, "_PATIENCE_S", 0.01)
    monkeypatch.setattr(
        crash_points, "watcher", lambda at: at == between and held.append(hold(pair[1]))
    )
    with pytest.raises(Uncertain, match=r"child\.json"):
        journal.files.write(dict.fromkeys(pair, "new"), key="k")
    monkeypatch.setattr(crash_points, "watcher", None)
    with pytest.raises(Uncertain):
        journal.files.read(pair)
    for handle in held:
        api.CloseHandle(handle)
    admin.resolve(journal, journal.get("files.write", "k").id, "retry", reason="it is closed")
    assert journal.files.read(pair) == dict.fromkeys(pair, b"new")


@pytest.mark.parametrize("obstacle", ["held", "read-only"])
def test_a_file_that_cannot_be_replaced_leaves_the_pair_old(journal, pair, monkeypatch, obstacle):
    monkeypatch.setattr(files, "_PATIENCE_S", 0.01)
    with hold(pair[1] if obstacle == "held" else __file__):
        pair[1].chmod(stat.S_IREAD if obstacle == "read-only" else stat.S_IWRITE)
        with pytest.raises(Failed, match=r"child\.json"):
            journal.files.write(dict.fromkeys(pair, "new"))
    assert contents(pair) == [b"old", b"old"] and not list(pair[0].parent.glob("*.tmp"))
    pair[1].chmod(stat.S_IWRITE)
    journal.files.write(dict.fromkeys(pair, "new"))
    assert contents(pair) == [b"new", b"new"]


def test_a_task_whose_files_are_held_briefly_moves_on(journal, tmp_path, briefly):
    tasks = Tasks(journal, tmp_path / "tasks")
    child = tasks.delegate(tasks.create("parent"), "child")
    briefly(tmp_path / "tasks/parent/messages.jsonl")
    tasks.complete(child, "done")
    briefly(tmp_path / "tasks/child/history_item.json")
    tasks.delete("child")
    assert (tmp_path / "tasks/parent/messages.jsonl").read_bytes().count(b"\n") == 1
    assert os.listdir(tmp_path / "tasks") == ["parent"]
    assert sql(tmp_path / "journal.db", "SELECT max(attempt) FROM journal_intents") == [(1,)]


def test_every_byte_is_kept_and_so_is_the_case_of_a_new_name(journal, tmp_path):
    journal.files.write({tmp_path / "New" / "Größe 100%.bin": bytes(range(256)) + b"\r\n"})
    assert os.listdir(tmp_path / "New") == ["Größe 100%.bin"]
    assert (tmp_path / "new" / "größe 100%.BIN").read_bytes() == bytes(range(256)) + b"\r\n"


def test_all_spellings_of_a_file_are_one_subject(journal, tmp_path):
    path = str(tmp_path / "Sub" / "File.txt")
    spellings = [path.lower(), path.upper(), path.replace("\\", "/"), f"\\\\?\\{path}"]
    for spelling in spellings:
        with pytest.raises(InvalidInput, match="named twice"):
            journal.files.write({path: "a", spelling: "b"})
    for spelling in spellings:
        journal.files.write({spelling: spelling})
        assert journal.files.read([path]) == {path: spelling.encode()}
    stored = sql(tmp_path / "journal.db", "SELECT DISTINCT subjects FROM journal_intents")
    assert stored == [('["file:sub/file.txt"]',)]


def test_a_write_queues_behind_another_spelling_of_a_new_file(journal, tmp_path, monkeypatch):
    staging, go_on = threading.Event(), threading.Event()

    def pause(label):
        if label == "before staging 'New.txt'":
            staging.set()
            go_on.wait(60)

    monkeypatch.setattr(crash_points, "watcher", pause)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(journal.files.write, {tmp_path / "New.txt": "first"})
        assert staging.wait(60)
        second = pool.submit(journal.files.write, {tmp_path / "NEW.TXT": "second"}, key="2")
        eventually(lambda: journal.get("files.write", "2"))
        go_on.set()
        first.result(), second.result()
    assert (tmp_path / "new.txt").read_bytes() == b"second"


@pytest.mark.parametrize(
    "name", ["NUL", "nul.txt", "Nul .json", "a.", "a ", "a./b", "nul/b", "a:stream", "a?", "a\tb"]
)
def test_a_name_that_windows_would_change_is_refused(journal, tmp_path, name):
    path = f"{tmp_path}\\{name}"
    journal.recover()
    before = os.listdir(tmp_path)
    for call in (
        lambda: journal.files.write({path: "text"}),
        lambda: journal.files.read([path]),
        lambda: Journal(path),
        lambda: admin.backup(journal, path),
        lambda: Tasks(journal, tmp_path / "tasks").create(name),
    ):
        with pytest.raises(InvalidInput):
            call()
    assert os.listdir(tmp_path) == before


def test_without_long_paths_one_over_the_limit_leaves_the_pair_old(journal, pair, monkeypatch):
    monkeypatch.setattr(files, "_longest_path", lambda: 259)
    longest = f"{pair[0].parent}\\".ljust(259, "x")
    for path in longest + "x", longest[:-1] + "\N{GRINNING FACE}":
        with pytest.raises(InvalidInput, match="LongPathsEnabled"):
            journal.files.write({pair[0]: "new", path: "new"})
    assert contents(pair) == [b"old", b"old"]
    journal.files.write({longest: "new"})
    assert Path(longest).read_bytes() == b"new"


@pytest.mark.parametrize("name", ["JOURNAL.DB", "Journal.db-WAL", "journal.db-owners\\a"])
def test_the_journals_own_files_are_refused_in_any_spelling(journal, tmp_path, name):
    with pytest.raises(InvalidInput, match="belongs to the journal"):
        journal.files.write({tmp_path / name: "text"})


def test_a_drive_letter_is_no_url_scheme(tmp_path):
    drive, rest = tmp_path.drive, (tmp_path / "a #%b.db").as_posix()[2:]
    for number, target in enumerate(
        [f"{drive}/{rest}", f"{drive}{rest}", f"\\\\?\\{tmp_path}\\a #%b.db"]
    ):
        with Journal(target) as journal:
            journal.messages.send("inbox", number)
            assert len(journal.messages.undelivered("inbox")) == number + 1


@pytest.fixture
def share(tmp_path):
    if not (root := os.environ.get("JOURNAL_TEST_SHARE")):
        pytest.skip("needs a writable network share, named by JOURNAL_TEST_SHARE")
    return Path(root, os.urandom(6).hex())


def test_a_file_on_another_drive_is_written(journal, tmp_path, share):
    paths = tmp_path / "here", share / "there"
    journal.files.write(dict.fromkeys(paths, "new"))
    assert contents(paths) == [b"new", b"new"]


def test_doctor_reports_a_network_share(journal, share):
    def levels(journal):
        journal.recover()
        return {check.name: check.level for check in admin.doctor(journal).checks}

    assert set(levels(journal).values()) == {"ok"}
    with Journal(share / "journal.db") as remote:
        assert levels(remote)["file system"] == "problem"
