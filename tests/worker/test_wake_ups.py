"""A commit in one process is noticed in another without a poll, and a poll finds what is not."""

import json
import sys
import threading

import pytest
from support import eventually, running_python, sql
from worker.tools import NEVER, in_background, reaches, working

from journal import Journal
from journal.engine import waits
from journal.system import directory_watch

OTHER_PROCESS = """
    import json, sys
    from unittest import mock
    from journal import Journal

    for target, code in map(json.loads, sys.stdin):
        with Journal(target) as journal:
            exec(code)
        mock.patch.stopall()
        print("done", flush=True)
"""


@pytest.fixture(scope="module")
def elsewhere():
    """Has another process open a journal, run a line of code on it, and close it."""
    with running_python(OTHER_PROCESS) as child:

        def run(target, code):
            print(json.dumps([target, code]), file=child.stdin, flush=True)
            assert child.stdout.readline() == "done\n"

        yield run


@pytest.fixture
def has_listener():
    earlier = set(threading.enumerate())
    return lambda: any(
        each.name == "journal-notifier" for each in {*threading.enumerate()} - earlier
    )


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "journal.db")


@pytest.mark.parametrize("is_notified", [True, False], ids=["notified", "polling the file"])
def test_a_submit_and_a_message_wake_a_worker(
    path, elsewhere, has_listener, monkeypatch, is_notified
):
    if not is_notified:
        monkeypatch.setattr(directory_watch, "_with_inotify", lambda *_: None)
    journal = Journal(path)
    journal.operation("ask")(lambda intent, _: intent.receive("answer"))
    with working(journal, poll=NEVER):
        eventually(has_listener)
        elsewhere(path, "journal.submit('ask', None, key='k')")
        eventually(lambda: sql(path, "SELECT 1 FROM journal_intents WHERE waiting_for > ''"))
        elsewhere(path, "journal.messages.send('answer', 42)")
        assert reaches(journal, "ask", "k", "done").result == 42


@pytest.mark.slow
def test_a_stream_and_a_result_reach_those_who_wait(path, elsewhere, has_listener, monkeypatch):
    pause = waits.Wait.pause

    def without_polling(watch, *arguments, **options):
        watch._poll = NEVER
        return pause(watch, *arguments, **options)

    monkeypatch.setattr(waits.Wait, "pause", without_polling)
    monkeypatch.setattr("journal.store.sqlite.notifier.Notifier.listen.__defaults__", (30,))
    with Journal(path) as journal:
        row = journal.submit("talk", None)
        heard = in_background(lambda: [event.value for event in journal.follow(row.id)])
        result = in_background(lambda: journal.result(row.id))
        eventually(has_listener)
        register = "journal.operation('talk')(lambda intent, _: intent.emit('word') or 7)"
        elsewhere(path, f"{register}; journal.work(until_idle=True)")
        assert (heard.result(30), result.result(30)) == (["word"], 7)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of a touch")
def test_the_first_user_of_a_journal_is_notified_too(path, elsewhere, has_listener, monkeypatch):
    watches, told = [], directory_watch._with_inotify
    monkeypatch.setattr(
        directory_watch, "_with_inotify", lambda *it: watches.append(told(*it)) or watches[-1]
    )
    with Journal(path) as journal:

        def receive():
            with journal.messages.claim("inbox") as message:
                return message.body

        received = in_background(receive)
        eventually(has_listener)
        elsewhere(path, "journal.operation('job')(lambda intent, _: 1).run(None)")
        try:
            assert eventually(lambda: any(watches))
        finally:
            elsewhere(path, "journal.messages.send('inbox', 42)")
        assert received.result(30) == 42


def test_a_poll_finds_what_no_one_announced(path, elsewhere):
    journal = Journal(path)
    journal.operation("job")(lambda intent, _: 1)
    with working(journal):
        elsewhere(path, "mock.patch('os.utime').start(); journal.submit('job', None, key='k')")
        assert reaches(journal, "job", "k", "done")


def test_no_thread_listens_once_no_one_waits(path, has_listener):
    journal = Journal(path)
    with working(journal, poll=NEVER):
        eventually(has_listener)
    assert eventually(lambda: not has_listener())
