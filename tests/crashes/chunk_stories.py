"""Stories of large values."""

from crashes.story import Story
from values.large import assert_no_chunks, diagnosis, noise

from journal import admin
from journal.admin import Filter

TEXT = noise(33_000)


class SharedChunks(Story):
    """A step and the state share chunks with a turn that is pruned meanwhile."""

    def define(self):
        self.turn = self.journal.operation("turn")(self.handle)

    def handle(self, intent, said):
        before = intent.state.get("text", TEXT)
        text = intent.step(
            "add", lambda: before + (said if said == "a" else self.effect(intent, said))
        )
        assert text == before + said
        intent.state.set("text", text)

    def prepare(self):
        self.turn.run("a", key="a", subject="chat")

    def act(self):
        self.turn.submit("b", key="b", subject="chat")
        self.note("submitted")
        admin.prune(self.journal, 0)
        self.turn.run("b", key="b", subject="chat")
        self.told("turn", "b")

    def verify(self):
        second = self.journal.get("turn", "b")
        assert second or not self.notes("submitted")
        assert self.journal.state("chat") == {"text": TEXT + ("ab" if second else "a")}
        if second:
            assert [each.result for each in self.journal.steps(second.id)] == [TEXT + "ab"]
        assert diagnosis(self.journal).level == "ok"
        admin.erase(self.journal, Filter(subject="chat"), reason="r", vacuum=False)
        assert_no_chunks(self.target)
