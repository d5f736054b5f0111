"""The flushes of one write are made at the same time, and each must succeed."""

import errno
import os
import stat
import threading

import pytest

from journal import Failed, Journal
from journal.files import flushes
from journal.store import threads


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "journal.db") as opened:
        opened.files.write({tmp_path / "data" / name: "old" for name in "ab"})
        yield opened


def contents(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def on_flush_of_a_file(monkeypatch, action):
    fsync = os.fsync

    def watched(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            action(descriptor)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)


@pytest.mark.parametrize("in_caller", [True, False])
def test_nothing_is_replaced_if_a_flush_fails_on_any_thread(
    journal, tmp_path, monkeypatch, in_caller
):
    both, caller = threading.Barrier(2, timeout=60), threading.get_ident()

    def fail_on_one_thread(_):
        both.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise OSError(errno.EIO, "the disk failed")

    on_flush_of_a_file(monkeypatch, fail_on_one_thread)
    monkeypatch.setattr("journal.RetryPolicy.backoff", lambda *_: 0)
    with pytest.raises(Failed, match="the disk failed"):
        journal.files.write({tmp_path / "data" / name: "new" for name in "ab"})
    assert contents(tmp_path / "data") == {"a": "old", "b": "old"}


@pytest.mark.parametrize("has_threads", [True, False])
def test_each_of_many_files_is_flushed_with_few_open_at_once(
    journal, tmp_path, monkeypatch, has_threads
):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    if not has_threads:
        monkeypatch.setattr(flushes, "_threads", threads.Threads())
        monkeypatch.setattr(threads, "start_daemon", refuse)
    sizes = []
    on_flush_of_a_file(monkeypatch, lambda file: sizes.append((os.fstat(file).st_size, file)))
    journal.files.write({tmp_path / "data" / str(size): "x" * size for size in range(50)})
    assert sorted(size for size, _ in sizes) == list(range(50))
    assert len({descriptor for _, descriptor in sizes}) < 25
