"""Stories of state and answers."""

import random

from crashes.story import Story

from journal import QuestionClosed, admin


class Turns(Story):
    """The history grows past the size at which it is stored in chunks, and is then deleted."""

    texts = ("short", random.Random(1).randbytes(17_000).hex(), "one more", "")

    def define(self):
        @self.journal.operation("turn")
        def turn(intent, number: int):
            history = intent.state.get("history", [])
            self.effect(intent, f"{number} after {len(history)}")
            intent.state.set("turns", intent.state.get("turns", 0) + 1)
            if text := self.texts[number]:
                intent.state.set("history", [*history, text])
            else:
                intent.state.delete("history")

        self.turn = turn

    def act(self):
        for number in range(len(self.texts)):
            self.turn.run(number, key=str(number), subject="chat")
            self.told("turn", str(number))

    def assert_nothing_was_forgotten(self):
        """Before recovery too, the state is that of the turns which are done."""
        super().assert_nothing_was_forgotten()
        done = sum(self.state("turn", str(each)) == "done" for each in range(len(self.texts)))
        expected = {"turns": done} if done else {}
        if 0 < done < len(self.texts):
            expected["history"] = list(self.texts[:done])
        assert self.journal.state("chat") == expected
        assert bool(self.query("SELECT id FROM journal_chunks")) == (done in (2, 3))

    def verify(self):
        assert set(self.effects) <= {f"{each} after {each}" for each in range(len(self.texts))}
        assert not self.query("SELECT id FROM journal_intents WHERE state <> 'done'")


class Answers(Story):
    """A "yes" that was accepted stands. Otherwise recovery says "no"."""

    def define(self):
        @self.journal.operation("approve")
        def approve(intent, _):
            answer = intent.ask("q", "?", notify=lambda token: self.note("token", token))
            intent.state.set("answer", intent.step("act", self.effect, intent, answer))

        self.approve = approve

    def act(self):
        self.approve.submit(None, key="a", subject="chat")
        self.journal.recover()
        for question in self.journal.questions():
            self.journal.answer(question.token, "yes")
            self.note("accepted")
        self.journal.recover()

    def recover(self):
        super().recover()
        with self._opened():
            for question in self.journal.questions():
                self.journal.answer(question.token, "no")
                self.note("accepted instead")
            self.journal.recover()

    def verify(self):
        if self.state("approve", "a") is None:
            assert not self.notes("token")
            return
        tokens = {token for (token,) in self.notes("token")}
        assert len(tokens) <= 1
        for token in tokens:
            try:
                self.journal.answer(token, "late")
            except QuestionClosed as closed:
                assert closed.reason == "answered"
        assert len(self.notes("accepted") + self.notes("accepted instead")) <= 1
        answer = "no" if self.notes("accepted instead") else "yes"
        assert (set(self.effects), self.journal.state("chat")) == ({answer}, {"answer": answer})
        assert self.journal.questions() == []
        assert [each.event for each in admin.show(self.journal, 1).timeline].count("answered") == 1
