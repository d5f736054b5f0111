"""Pruning and erasing keep every result that an open intent has seen."""

import pytest
from replay.replaying import PATIENCE_S

from journal import admin

LOOKS = {
    "keyed run": lambda intent, embed, id: embed.run("doc", key="doc"),
    "run_many": lambda intent, embed, id: embed.run_many(["doc"], keys=["doc"])[0],
    "intent.result": lambda intent, embed, id: intent.result(id),
    "journal.result": lambda intent, embed, id: intent.journal.result(id, timeout=PATIENCE_S),
    "keyed submit": lambda intent, embed, id: embed.submit("doc", key="doc").result,
}
REMOVALS = {
    "prune": lambda journal: admin.prune(journal, older_than=0),
    "erase": lambda journal: admin.erase(
        journal, admin.Filter(kind="embed"), reason="requested", vacuum=False
    ),
}


@pytest.mark.parametrize("remove", REMOVALS)
@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("where", ["in the handler", "in an unfinished step"])
def test_a_shared_result_stays_until_the_intent_that_saw_it_has_ended(
    journal, effects, look, remove, where
):
    @journal.operation("embed")
    def embed(intent, doc):
        return f"{effects.do('vector')} {effects['vector']}"

    @journal.operation("agent")
    def agent(intent, id):
        def review():
            vector = LOOKS[look](intent, embed, id)
            intent.receive("approval")
            return vector

        return review() if where == "in the handler" else intent.step("review", review)

    journal.operation("first")(lambda intent, _: embed.run("doc", key="doc")).run(None)
    waiting = agent.submit(journal.get("embed", "doc").id)
    journal.recover()
    REMOVALS[remove](journal)
    journal.messages.send("approval", None)
    journal.recover()
    assert (journal.result(waiting.id, timeout=0), effects) == ("vector 1", {"vector": 1})

    REMOVALS[remove](journal)
    left = journal.get("embed", "doc")
    assert left is None if remove == "prune" else left.result == {"erased": True}
