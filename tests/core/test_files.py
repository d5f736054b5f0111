"""`journal.files`. Kills at every write are in `tests/crashes`."""

import asyncio
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import in_child, sql

from journal import Failed, InvalidInput, Journal, Rejected, Uncertain
from journal.model import crash_points


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    for name in "ab":
        (tmp_path / "data" / name).write_text("old")
    return tmp_path / "data"


def contents(directory):
    return {path.name: path.read_text("utf-8") for path in directory.iterdir()}


def crash_half_way(target, data):
    def crashing():
        crash_points.watcher = lambda at: (
            at == "after replacing 'a'" and signal.raise_signal(signal.SIGKILL)
        )
        Journal(target).files.write({data / "a": "new", data / "b": "new"}, key="k")

    assert in_child(crashing) == -signal.SIGKILL
    assert ((data / "a").read_text(), (data / "b").read_text()) == ("new", "old")


def test_one_write_creates_replaces_and_deletes_across_directories(journal, target, data):
    deep = data.parent / "x" / "y" / "c"
    journal.files.write({data / "a": "néw", data / "b": None, deep: b"\0", data / "never": None})
    assert contents(data) == {"a": "néw"}
    assert journal.files.read([deep, data / "b"]) == {deep: b"\0", data / "b": None}
    assert sql(target, "SELECT * FROM journal_file_changes") == []


def test_the_asyncio_twins_write_and_read(journal, data):
    asyncio.run(journal.files.awrite({data / "a": "new"}, expect={data / "a": "old"}))
    assert asyncio.run(journal.files.aread([data / "a"])) == {data / "a": b"new"}


@pytest.mark.parametrize(
    "name", ["a b", "100%41", "q?#", "é日本", "\udcff", "x" * 255, "new\nline"], ids=ascii
)
def test_any_file_name_works(journal, data, name):
    journal.files.write({data / name: "text"})
    assert (data / name).read_text() == "text"


def test_modes_and_symlinks_survive(journal, data):
    (data / "a").chmod(0o751)
    (data / "link").symlink_to("a")
    journal.files.write({data / "link": "new"})
    assert (data / "link").is_symlink()
    assert ((data / "a").read_text(), (data / "a").stat().st_mode & 0o777) == ("new", 0o751)


def test_an_unmet_expectation_writes_nothing(journal, data):
    for expect in ({data / "a": "other"}, {data / "b": None}, {data / "missing": ""}):
        with pytest.raises(Rejected, match="does not hold what was expected"):
            journal.files.write({data / "a": "new"}, expect=expect)
    assert contents(data) == {"a": "old", "b": "old"}


@pytest.mark.slow
def test_racing_compare_and_swap_loses_no_update_and_no_reader_sees_half(journal, data):
    a, b, stop = data / "a", data / "b", threading.Event()
    journal.files.write({a: "0", b: "0"})

    def increment(_):
        while True:
            seen = journal.files.read([a, b])
            try:
                return journal.files.write(dict.fromkeys(seen, str(int(seen[a]) + 1)), expect=seen)
            except Rejected:
                continue

    def watch():
        while not stop.wait(0.001):
            assert len(set(journal.files.read([a, b]).values())) == 1

    with ThreadPoolExecutor(4) as pool:
        watcher = pool.submit(watch)
        try:
            list(pool.map(increment, range(18)))
        finally:
            stop.set()
        watcher.result()
    assert contents(data) == {"a": "18", "b": "18"}


def test_a_read_first_finishes_the_write_that_a_crash_left(journal, target, data):
    crash_half_way(target, data)
    assert journal.files.read([data / "b"]) == {data / "b": b"new"}
    assert contents(data) == {"a": "new", "b": "new"}


def test_a_replay_never_overwrites_a_newer_write(journal, target, data):
    crash_half_way(target, data)
    journal.files.write({data / "b": "newer"}, expect={data / "b": "new"})
    journal.recover()
    assert contents(data) == {"a": "new", "b": "newer"}


def test_an_edit_between_the_crash_and_the_recovery_is_not_overwritten(journal, target, data):
    crash_half_way(target, data)
    (data / "b").write_text("mine")
    [stuck] = journal.recover().stuck
    assert stuck.state == "uncertain"
    assert str(data / "b") in stuck.reason
    assert contents(data) == {"a": "new", "b": "mine"}
    assert len(sql(target, "SELECT * FROM journal_file_changes")) == 2
    with pytest.raises(Uncertain):
        journal.files.read([data / "a"])


def test_a_half_applied_write_cannot_be_cancelled(journal, target, data):
    crash_half_way(target, data)
    with pytest.raises(InvalidInput, match="half-way"):
        journal.cancel(journal.get("files.write", "k").id)


@pytest.mark.parametrize("database", ["journal.db", "state/journal.db"])
@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_recovery_acts_only_on_the_directory_that_was_moved_or_copied_to(
    tmp_path_factory, data, relocate, database
):
    crash_half_way(data.parent / database, data)
    before = contents(data)
    new_place = tmp_path_factory.mktemp("elsewhere") / "project"
    relocate(data.parent, new_place)
    with Journal(new_place / database) as journal:
        assert journal.recover().ok
    assert contents(new_place / "data") == {"a": "new", "b": "new"}
    assert not data.exists() if relocate is shutil.move else contents(data) == before


@pytest.mark.parametrize(
    ("broken", "error", "a"), [("staging", Failed, "old"), ("replacing", Uncertain, "new")]
)
def test_a_write_that_gives_up_is_failed_only_if_it_changed_nothing(
    journal, data, monkeypatch, broken, error, a
):
    def refuse(label):
        if label == f"before {broken} 'b'":
            raise PermissionError("b is locked")

    monkeypatch.setattr(crash_points, "watcher", refuse)
    with pytest.raises(error, match="b is locked"):
        journal.files.write({data / "a": "new", data / "b": "new"})
    assert contents(data) == {"a": a, "b": "old"}


def test_bad_changes_are_refused_before_any_row(journal, target, data):
    os.mkfifo(data / "pipe")
    (data / "link").symlink_to("a")
    (data / "loop").symlink_to("loop")
    for changes in (
        {data: "a directory"},
        {data / "pipe": "not a file"},
        {data / "loop": "never ends"},
        {data / "a" / "below": "under a file"},
        {data / "c": "", data / "c" / "d": ""},
        {data / "a": "1", data / "link": "2"},
        {data / "a": 7},
        {data / "a": "\udcff"},
        {data / "a": bytes(16 * 1024 * 1024 + 1)},
        {"": "no name"},
        {"a\0b": "a NUL"},
        {3: "a number"},
        [data / "a"],
    ):
        with pytest.raises(InvalidInput):
            journal.files.write(changes)
    assert sql(target, "SELECT * FROM journal_intents") == []


@pytest.mark.parametrize(
    "name",
    ["a" * 256, "new/" + "a" * 256, "new/" + "日" * 256, "new/er/" + "a" * 256 + "/b"],
    ids=len,
)
def test_a_name_too_long_for_the_disk_is_refused_in_a_new_directory_too(journal, data, name):
    complaint = "nothing was written" if os.name == "posix" else "a name in it is too long"
    with pytest.raises(InvalidInput, match=complaint):
        journal.files.write({data / "a": "new", data / name: "text"})
    assert contents(data) == {"a": "old", "b": "old"}
    journal.files.write({data / "a": "new", data / "new" / "a" / ("x" * 255): "text"})
    assert journal.files.read([data / "a"]) == {data / "a": b"new"}


def test_a_path_that_leaves_no_room_for_its_temporary_file_is_refused(journal, data):
    room = os.pathconf(data, "PC_PATH_MAX") - len(os.fsencode(data.resolve())) - 10
    path = data.joinpath(*["d" * 9] * (room // 10), "f")
    with pytest.raises(InvalidInput, match="nothing was written"):
        journal.files.write({data / "a": "new", path: "text"})
    assert contents(data) == {"a": "old", "b": "old"}
