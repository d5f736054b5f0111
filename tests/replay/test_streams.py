"""What readers of a stream end up with, whatever befalls its writer."""

import asyncio
import contextlib
import json
import signal
import threading

import pytest
from replay import ways
from replay.tools import AT_ONCE, Flaky, until
from support import die, eventually, in_child, running_python
from worker.tools import in_background

from journal import InvalidInput, Journal, Rejected, Step
from journal.model import crash_points


def kept(events):
    """What a reader shows in the end."""
    shown = []
    for event in events:
        shown = [e for e in shown if e.step != event.step] if event.reset else [*shown, event]
    return [event.value for event in shown]


def test_a_replay_emits_nothing_again_and_a_rerun_takes_its_values_back(journal, finish, effects):
    @journal.operation("chat", retry=AT_ONCE)
    def chat(intent, _):
        def reply():
            intent.step("think", intent.emit, "thought")
            intent.emit(f"try {effects['reply'] + 1}")
            effects.do("reply", fails=1)

        intent.emit("begin")
        intent.step("reply", reply)
        intent.emit("end")
        effects.do("end", fails=1)

    events = list(journal.follow(finish(chat).id))
    assert [(event.value, event.step, event.reset) for event in events] == [
        ("begin", None, False),
        ("thought", "reply > think", False),
        ("try 1", "reply", False),
        (None, "reply", True),
        ("try 2", "reply", False),
        ("end", None, False),
    ]


@pytest.mark.parametrize("by", ["its own policy", "a loop"])
def test_a_step_that_is_tried_again_in_one_attempt_takes_its_values_back(journal, effects, by):
    @journal.operation("chat", retry=AT_ONCE)
    def chat(intent, _):
        def reply():
            intent.step("think", intent.emit, "thought")
            intent.emit(f"try {effects['reply'] + 1}")
            effects.do("reply", fails=2)

        for _ in range(3):
            with contextlib.suppress(Flaky):
                intent.step("reply" if by == "a loop" else Step("reply", retry=AT_ONCE), reply)
                break
        effects.do("end", fails=1)
        return intent.id

    assert kept(journal.follow(chat.run(None))) == ["thought", "try 3"]


def test_tasks_that_emit_in_another_order_on_a_replay_repeat_nothing(journal, finish, effects):
    @journal.operation("chat", retry=AT_ONCE)
    async def chat(intent, _):
        await asyncio.gather(*map(intent.aemit, "aab" if not effects["end"] else "bcaa"))
        effects.do("end", fails=1)

    assert sorted(kept(journal.follow(finish(chat).id))) == ["a", "a", "b", "c"]


def test_a_reader_resumes_from_any_cursor(journal):
    @journal.operation("count")
    def count(intent, _):
        for number in range(5):
            intent.emit({"number": number})
        raise Rejected("that is all")

    async def read(after):
        return [event async for event in journal.afollow(record.id, after)]

    record = ways.outcome(ways.run, journal, count)
    events = list(journal.follow(record.id))
    assert kept(events) == [{"number": number} for number in range(5)]
    for seen, event in enumerate(events, 1):
        assert list(journal.follow(record.id, after=event.cursor)) == events[seen:]
        assert asyncio.run(read(event.cursor)) == events[seen:]


def test_readers_see_values_as_they_come_and_wait_out_a_parked_writer(journal, effects):
    @journal.operation("chat")
    async def chat(intent, _):
        await intent.aemit("question")
        await until(lambda: effects["question"] == 3)
        await intent.aemit(await intent.areceive("answer"))

    def read():
        return [effects.do(event.value) for event in journal.follow(record.id)]

    record = chat.submit(None)
    readers = [in_background(read) for _ in range(3)]
    journal.recover()
    assert not any(reader.done() for reader in readers)
    journal.messages.send("answer", "answer")
    journal.recover()
    assert [reader.result(30) for reader in readers] == [["question", "answer"]] * 3


def test_values_share_commits(journal, monkeypatch):
    """However slow a commit is, all that was emitted meanwhile goes into the next."""
    commits, all_emitted = [], threading.Event()

    def slow_disk(label):
        if label.startswith("before committing what 'chat' emitted"):
            commits.append(all_emitted.wait(30))

    @journal.operation("chat")
    def chat(intent, _):
        for number in range(1500):
            intent.emit(number)
        all_emitted.set()
        return intent.id

    monkeypatch.setattr(crash_points, "watcher", slow_disk)
    assert kept(journal.follow(chat.run(None))) == list(range(1500))
    assert commits in ([True], [True, True])


READER = """
    import json, sys
    from journal import Journal

    target, domain, intent_id = sys.argv[1:]
    cursor, shown, is_over = 0, [], False
    while not is_over:  # It disconnects after every third event.
        with Journal(target, domain) as journal:
            for event in journal.follow(int(intent_id), after=cursor):
                cursor = event.cursor
                if event.reset:
                    shown = [each for each in shown if each.step != event.step]
                else:
                    shown.append(event)
                print(json.dumps("".join(each.value for each in shown)), flush=True)
                if cursor % 3 == 0:
                    break
            else:
                is_over = True
"""


@pytest.mark.slow
def test_a_reader_elsewhere_ends_with_the_final_text_across_a_retry_and_a_kill(database, tmp_path):
    replies = {1: "a wrong start", 2: "another one", 3: "the final text"}

    def write():
        with Journal(*database) as journal:

            def reply(intent):
                text = replies[turn := len(list(tmp_path.glob("turn *"))) + 1]
                (tmp_path / f"turn {turn}").touch()
                for token in text:
                    intent.emit(token)
                eventually((tmp_path / f"Reply: {text}").exists)
                if turn == 1:
                    raise Flaky
                return die() if turn == 2 else text

            @journal.operation("chat", retry=AT_ONCE)
            def chat(intent, _):
                intent.emit("Reply: ")
                intent.step("reply", reply, intent)
                intent.emit(".")

            chat.run(None, key="chat")

    def watch(reader):
        for line in reader.stdout:
            (tmp_path / f"{(shown := json.loads(line))}").touch()
        return shown

    with Journal(*database) as journal:
        record = journal.submit("chat", None, key="chat")
    with running_python(READER, *database, record.id) as reader:
        shown = in_background(lambda: watch(reader))
        assert [in_child(write), in_child(write)] == [-signal.SIGKILL, 0]
        assert (shown.result(60), reader.wait(60)) == ("Reply: the final text.", 0)


@pytest.mark.parametrize("value", ["x" * 2000, object(), float("nan")], ids=["big", "odd", "nan"])
def test_a_value_that_cannot_be_stored_is_refused_and_the_stream_goes_on(database, value):
    with Journal(*database, max_payload=1000) as journal:

        @journal.operation("chat", retry=AT_ONCE)
        def chat(intent, _):
            intent.emit("before")
            with pytest.raises(InvalidInput, match="the emitted value"):
                intent.emit(value)
            intent.emit("after")
            return intent.id

        assert kept(journal.follow(chat.run(None))) == ["before", "after"]


def test_a_stream_takes_nothing_once_its_handler_has_ended(journal):
    leaked = []
    journal.operation("leaks")(lambda intent, _: leaked.append(intent)).run(None)
    with pytest.raises(InvalidInput, match="has ended"):
        leaked[0].emit("late")
    assert list(journal.follow(leaked[0].id)) == []


@pytest.mark.parametrize("after", [-1, "3", 1.5, None, 2**63])
def test_a_cursor_that_is_none_is_refused(journal, after):
    with pytest.raises(InvalidInput, match="cursor"):
        journal.follow(journal.submit("chat", None).id, after=after)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_step_whose_result_is_kept_keeps_the_values_whose_write_failed(
    tmp_path, monkeypatch, moment
):
    runs, failures = [], [OSError("the disk has a hiccup")]

    def fail_once(label):
        if label == f"{moment} committing what 'chat' emitted" and failures:
            raise failures.pop()

    with Journal(tmp_path / "journal.db") as journal:

        @journal.operation("chat", retry=AT_ONCE)
        def chat(intent, _):
            intent.step("reply", lambda: runs.append(intent.emit("word")))

        monkeypatch.setattr(crash_points, "watcher", fail_once)
        chat.run(None)
        assert (kept(journal.follow(1)), len(runs), failures) == (["word"], 1, [])
