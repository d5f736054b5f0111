"""Ways in which state or an answer could silently become something else."""

from dataclasses import dataclass
from typing import Any

import pytest

from journal import InvalidInput, Unsettled, admin


@dataclass
class Old:
    text: str


@dataclass
class New:
    text: str
    cents: int = 0


@pytest.mark.parametrize("text", ["short", "long " * 8000], ids=["small", "large"])
def test_old_code_does_not_drop_a_field_that_new_code_stored(journal, text):
    def turn_with(kind, message, **options):
        @journal.operation(kind)
        def turn(intent, _):
            history = intent.state.get("history", [], returns=list[type(message)])
            intent.state.set("history", [*history, message], **options)

        return turn

    new, old = turn_with("new", New(text, 5)), turn_with("old", Old("b"))
    for subject in "kept", "dropped":
        new.run(None, subject=subject)
    with pytest.raises(Unsettled, match=r"would lose data.*'cents'.*returns="):
        old.run(None, subject="kept")
    assert journal.state("kept") == {"history": [{"text": text, "cents": 5}]}

    turn_with("on purpose", Old("b"), returns=list[Old]).run(None, subject="dropped")
    assert journal.state("dropped") == {"history": [{"text": text}, {"text": "b"}]}
    new.run(None, subject="dropped")
    assert [each.get("cents", 0) for each in journal.state("dropped")["history"]] == [0, 0, 5]


def test_large_bytes_do_not_pass_for_another_type(journal):
    @journal.operation("write")
    def write(intent, _):
        intent.state.set("file", bytes(40_000))

    @journal.operation("read")
    def read(intent, as_list: bool):
        return len(intent.state.get("file", returns=list[Old] if as_list else bytes | None))

    write.run(None, subject="s")
    assert read.run(False, subject="s") == 40_000
    with pytest.raises(Unsettled, match="does not fit"):
        read.run(True, subject="s")


def test_a_fork_keeps_no_child_that_read_an_older_state(journal):
    @journal.operation("load")
    def load(intent, _):
        intent.state.set("loads", intent.state.get("loads", 0) + 1)
        return intent.state.get("words", [])

    @journal.operation("turn")
    def turn(intent, word: str):
        words = load.run(None, subject="chat")
        if intent.step("reply", lambda: word):
            intent.state.set("words", [*words, word])

    for word in "a", "b", "":
        turn.run(word, subject="chat", key=f"turn {word}")
    with pytest.raises(admin.Refused, match="has changed since"):
        journal.fork(journal.get("turn", "turn a").id, from_step="reply")
    latest = journal.fork(journal.get("turn", "turn ").id, from_step="reply")
    journal.recover()
    assert journal.get(latest.id).state == "done"
    assert journal.state("chat") == {"loads": 3, "words": ["a", "b"]}


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_queued_fork_looks_again_at_what_its_kept_child_read(journal, is_overtaken):
    replies = []
    load = journal.operation("load")(lambda intent, _: intent.state.get("words", []))
    save = journal.operation("save")(lambda intent, words: intent.state.set("words", words))

    @journal.operation("turn")
    def turn(intent, _):
        words = load.run(None, subject="chat")
        if intent.step("reply", lambda: replies.append(1) or len(replies) > 1):
            save.run([*words, "fork"], subject="chat")
            intent.receive("go")

    turn.run(None, subject="chat", key="turn")
    if is_overtaken:
        save.submit(["ahead"], subject="chat")
    fork = journal.fork(journal.get("turn", "turn").id, from_step="reply")
    journal.work(until_idle=True)
    journal.messages.send("go", None)
    journal.work(until_idle=True)
    ended = journal.get(fork.id)
    if is_overtaken:
        assert (ended.state, replies, journal.state("chat")) == (
            "failed",
            [1],
            {"words": ["ahead"]},
        )
        assert "'words' of 'chat' has changed" in ended.error
    else:
        assert (ended.state, journal.state("chat")) == ("done", {"words": ["fork"]})


@pytest.mark.parametrize(
    ("declared", "wrong", "right"),
    [(str, b"yes", "yes"), (Any, [b"yes"], ["yes"]), (bytes, 1, b"\xff")],
)
def test_bytes_answer_only_a_question_for_bytes(journal, declared, wrong, right):
    @journal.operation("ask")
    def ask(intent, _) -> bool:
        return intent.ask("what", "?", returns=declared) == right

    waiting = ask.submit(None)
    journal.recover()
    [question] = journal.questions()
    with pytest.raises(InvalidInput, match="stays open"):
        journal.answer(question.token, wrong)
    journal.answer(question.token, right)
    journal.recover()
    assert journal.result(waiting.id) is True


def test_pruning_a_writer_does_not_reveal_what_it_redacted(journal):
    @journal.operation("save", redact=["card"])
    def save(intent, order):
        intent.state.set("order", order)

    @journal.operation("later")
    def later(intent, _):
        pass

    save.run({"card": "4111111111111111"}, subject="s")
    waiting = later.submit(None, subject="s")
    assert admin.prune(journal, 0).intents == 1
    shown = repr(admin.show(journal, waiting.id))
    assert "'order'" in shown
    assert "4111111111111111" not in shown
