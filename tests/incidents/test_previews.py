"""An action keeps to its preview: the rows that it showed, as it showed them."""

import io
import json
import zlib
from base64 import urlsafe_b64encode

import pytest
from incidents.outages import fail, shop
from incidents.tools import states
from operating import scenes

from journal import InvalidInput, RetryPolicy, admin
from journal.admin import Filter

WHY = "--reason=checked"


def families(journal, parents, size):
    ask = journal.operation("ask")(lambda intent, _: intent.receive(f"ask {intent.id}"))

    @journal.operation("parent")
    def parent(intent, _):
        intent.map("first", ask, range(size))
        intent.map("second", ask, range(size))

    ids = [parent.submit(None).id for _ in range(parents)]
    journal.recover()
    return ids


def test_rows_that_come_to_match_or_match_again_are_left_alone(journal):
    provider = shop(journal, at_most_once=True)
    first, second, third = fail(journal, provider.charge, 3)
    where = Filter(kind="charge")
    shown = admin.resolve_all(journal, where, None, dry_run=True)
    assert [(each.id, each.state) for each in shown.named] == [(n, "uncertain") for n in (1, 2, 3)]

    admin.resolve(journal, second, "retry", reason="someone else")
    admin.resolve(journal, third, "failed", reason="someone else")
    fail(journal, provider.mail, 1), provider.charge.submit(9), journal.recover()
    done = admin.resolve_all(journal, where, "done", result="ok", reason="x", preview=shown.token)
    assert (done.ids, [each.id for each in done.skipped]) == ([first], [second, third])
    assert "was uncertain in the preview, and is failed now" in done.skipped[1].why
    assert (states(journal)[:3], states(journal)[-1]) == (
        ["done", "uncertain", "failed"],
        "uncertain",
    )
    assert not done.ok


def test_a_preview_counts_descendants_and_a_tree_that_has_grown_is_skipped(journal):
    parents = families(journal, 3, 4)
    shown = admin.cancel_all(journal, Filter(kind="parent"), dry_run=True)
    assert (shown.ids, shown.total, len(shown.named)) == (parents, 15, 15)
    assert [(each.kind, each.count) for each in shown.groups] == [("ask", 12), ("parent", 3)]

    finished, *others = (each.id for each in admin.list_intents(journal, parent=parents[0]))
    for each in finished, *(each.id for each in admin.list_intents(journal, parent=parents[1])):
        admin.answer(journal, each, "yes", reason="meanwhile")
    journal.recover()
    done = admin.cancel_all(journal, Filter(), reason="x", preview=shown.token)
    assert (done.ids, done.total) == ([parents[0], parents[2]], 9)
    assert [each.id for each in done.skipped] == [parents[1]]
    assert states(journal).count("cancelled") == 9
    assert set(others) <= set(done.descendants)


def test_an_action_may_not_reach_further_than_its_preview(journal):
    job = journal.operation("job")(lambda intent, _: intent.receive("never"))
    root = journal.operation("root")(lambda intent, _: [job.submit(0).id, intent.receive("no")])
    root.submit(None), journal.recover()
    narrow, wide = (admin.preview(journal, 1, "cancel", children=each) for each in (False, True))
    assert (narrow.total, wide.total) == (1, 2)
    with pytest.raises(admin.Refused, match=r"would take intent 2 .* along"):
        admin.cancel(journal, 1, reason="x", children=True, preview=narrow.token)
    with pytest.raises(admin.Refused, match="was not in the preview"):
        admin.cancel(journal, 2, reason="x", preview=wide.token)
    assert states(journal) == ["pending"] * 2
    admin.cancel(journal, 1, reason="x", preview=wide.token)
    assert states(journal) == ["cancelled", "pending"]


def test_an_answer_is_bound_to_the_question_that_was_shown(journal):
    agent = journal.operation("agent")(lambda i, _: [i.receive("approval") for _ in range(2)])
    agent.submit(None), journal.recover()
    stale = admin.preview(journal, 1, "answer").token
    admin.answer(journal, 1, "read it", reason="someone else", preview=stale)
    for _ in "before and after the agent has asked again", "":
        with pytest.raises(admin.Refused):
            admin.answer(journal, 1, "yes", reason="x", preview=stale)
        journal.recover()
    admin.answer(journal, 1, "no", reason="x", preview=admin.preview(journal, 1, "answer").token)
    journal.recover()
    assert journal.result(1, timeout=0) == ["read it", "no"]


def test_a_row_that_only_fails_again_can_still_be_cancelled(journal):
    tries = []

    @journal.operation("job", retry=RetryPolicy(attempts=None, delay=0))
    def job(intent, _):
        tries.append(admin.preview(journal, 1, "cancel", interrupt=True).token)
        if len(tries) == 3:
            admin.cancel(journal, 1, reason="x", interrupt=True, preview=tries[0])
        raise OSError

    scenes.attempt(job, None)
    assert (states(journal), len(tries)) == (["cancelled"], 3)


def test_an_interrupted_action_says_how_far_it_got_and_its_token_does_the_rest(journal):
    job = journal.operation("job")(lambda intent, _: None)
    journal.operation("fan")(lambda intent, _: [job.submit(n).id for n in range(130)]).run(None)
    shown = admin.cancel_all(journal, Filter(kind="job"), dry_run=True)
    assert (shown.named, len(shown.token) < 100) == ([], True)

    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="100 intents were changed") as stopped:
        admin.cancel_all(journal, Filter(), reason="x", preview=shown.token, progress=stop)
    partial = admin.so_far(stopped.value)
    assert (len(partial.ids), partial.remaining) == (states(journal).count("cancelled"), 30)
    rest = admin.cancel_all(journal, Filter(), reason="x", preview=shown.token)
    assert (len(rest.ids), len(rest.skipped)) == (30, 100)


def test_a_bad_token_changes_nothing(journal):
    journal.submit("job", None, delay=60)
    good = admin.preview(journal, 1, "cancel").token
    packed = urlsafe_b64encode(zlib.compress(b"\x94\xa6cancel\x91\xff\x91\x00\x90")).decode()
    other = admin.preview(journal, 1, "retry").token
    for token in "", "é", good[:-4], good[2:], packed, other, 7:
        with pytest.raises(InvalidInput, match="preview"):
            admin.cancel(journal, 1, reason="x", preview=token)
        with pytest.raises(InvalidInput, match="preview"):
            admin.cancel_all(journal, Filter(kind="job"), reason="x", preview=token)
    with pytest.raises(InvalidInput, match="no action 'delete'"):
        admin.preview(journal, 1, "delete")
    assert states(journal) == ["pending"]


def test_the_command_names_few_rows_and_takes_a_token(cli, journal, target, monkeypatch):
    families(journal, 1, 1)
    assert cli("cancel", target, 1, "--dry-run").out.splitlines() == [
        "would cancel 1 intent, and 1 more in their trees: 2 in all",
        "  intent 1, pending: parent",
        "  intent 2, pending: ask",
    ]
    delayed = journal.submit("parent", None, delay=60).id
    token = json.loads(cli("cancel", target, "--kind=parent", "--dry-run", "--json").out)["token"]
    journal.cancel(delayed), journal.submit("parent", None, delay=60)
    monkeypatch.setattr("sys.stdin", io.StringIO(token + "\n"))
    ran = cli("cancel", target, "--preview", "-", WHY)
    assert (ran.code, "skipped 1\n  intent 3 (parent) was pending" in ran.out) == (1, True)
    assert states(journal) == [*["cancelled"] * 3, "pending"]
