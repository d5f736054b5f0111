"""State, answers and the chat example, wherever they are cut.

Each is killed after every effect, answer and outcome. Set JOURNAL_EVERY_CUT=1 for every cut
point and every fault.
"""

import runpy
from pathlib import Path

import pytest
from crashes.conversation_stories import Answers, Turns
from crashes.story import Story
from support import EVERY_CUT, running_python

import journal
from journal import Journal

pytestmark = pytest.mark.slow

EXAMPLE = Path(journal.__file__).parents[1] / "docs" / "examples" / "chat.py"
SAID = {"m1": "hello", "m2": "a refund please", "m3": "thanks"}
MOMENTS = (
    "after committing the outcome",
    "after committing an answer",
    "ran, before it was recorded",
)

if EVERY_CUT:
    OPTIONS = {"faults": ["kill", "error", "full"]}
else:
    OPTIONS = {"where": lambda label: any(each in label for each in MOMENTS)}


class Chat(Story):
    """The user types two more messages during the first reply, and approves the refund."""

    def define(self):
        self.chat = chat = runpy.run_path(str(EXAMPLE))["say"].__globals__
        self.client, self.journal = self.journal, chat["journal"].open(self.target)
        chat["LEDGER"], chat["SECONDS_A_WORD"] = self.directory / "refunds", 0
        model = chat["model"]

        def interrupted_model(history):
            for word in model(history):
                yield word
                self.type("m2", "m3")

        chat["model"] = interrupted_model

    def type(self, *ids):
        """As a browser does, it sends a message again until it hears that that has arrived."""
        for each in ids:
            if ["turn", each, None] not in self.notes("told"):
                self.client.submit("turn", SAID[each], key=each, subject="chat:1")
                self.told("turn", each, None)

    def act(self):
        with self.client:
            self.type("m1")
            while self.journal.recover().settled or self.client.questions():
                for question in self.client.questions():
                    self.client.answer(question.token, True)
                    self.note("approved")

    def recover(self):
        with self._opened():
            self.assert_nothing_was_forgotten()
            self.act()

    def verify(self):
        history = self.journal.state("chat:1")["history"]
        assert [each["text"] for each in history[::2]] == list(SAID.values())
        for number, (key, reply) in enumerate(zip(SAID, history[1::2], strict=True)):
            expected = f"You said {SAID[key]!r}, after {number} turns. " + "Refunded." * (
                number == 1
            )
            record, shown = self.journal.get("turn", key), []
            for event in self.journal.follow(record.id):
                shown = (
                    [e for e in shown if e.step != event.step] if event.reset else [*shown, event]
                )
            streamed = "".join(each.value for each in shown if isinstance(each.value, str))
            assert (reply["text"], record.result, streamed) == (expected,) * 3
        assert len(self.notes("approved")) <= 1
        assert len(self.chat["LEDGER"].read_text().split()) == 1


@pytest.mark.parametrize("story", [Turns, Answers])
def test_state_and_answers_survive_a_kill(cut, story):
    cuts = cut(story, **OPTIONS)
    assert any(name.startswith("kill: after committing the outcome") for name in cuts)


def test_the_chat_loses_no_message_and_answers_none_twice(cut):
    cuts = cut(Chat, **OPTIONS)
    for moment in "committing an answer", "step 'refund#1' ran", "step 'reply_to#1' ran":
        assert any(moment in name for name in cuts)


def test_the_chat_goes_on_in_a_terminal_after_a_kill(tmp_path):
    source = f"""
        import runpy
        main = runpy.run_path({str(EXAMPLE)!r})["main"]
        main.__globals__["SECONDS_A_WORD"] = 0
        main("chat.db")
    """

    def type_when_asked(child, text):
        while "Approve the refund?" not in (line := child.stdout.readline()):
            assert line, "the chat has ended"
        print(text, file=child.stdin, flush=True)

    with running_python(source, cwd=tmp_path) as child:
        print("hello", "a refund please", sep="\n", file=child.stdin, flush=True)
        type_when_asked(child, "")
    with running_python(source, cwd=tmp_path) as child:
        type_when_asked(child, "thanks\n/yes\n/no")
        child.stdin.close()
        rest = child.stdout.read()
        assert child.wait() == 0
    assert "Too late: answered." in rest
    with Journal(tmp_path / "chat.db") as reopened:
        texts = [each["text"] for each in reopened.state("chat:1")["history"]]
    assert (texts[::2], texts[3].endswith("Refunded.")) == (list(SAID.values()), True)
