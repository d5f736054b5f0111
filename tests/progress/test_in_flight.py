"""Steps in flight, and how the commands show what an intent is doing."""

import asyncio
import contextlib
import threading

import pytest
from support import eventually, running_python, sql

from journal import Journal, RetryPolicy, Step, admin

HOSTILE = "\x1b[2J\nfake line\u202e"


def running(journal, intent_id):
    return [step.name for step in journal.steps(intent_id) if step.running_s is not None]


@contextlib.contextmanager
def recovering(journal, *events):
    (worker := threading.Thread(target=journal.recover)).start()
    try:
        yield
    finally:
        for event in events:
            event.set()
        worker.join()


def test_running_steps_are_listed_everywhere_until_they_end(journal, target, cli):
    first, second = threading.Event(), threading.Event()

    @journal.operation("agent")
    async def agent(intent, _) -> None:
        await intent.astep("plan", int)
        intent.set_status({"page": 3})
        intent.log.warning("asking")
        await asyncio.gather(
            intent.astep("search", first.wait, 60),
            intent.astep("team", intent.astep, Step("llm", at_most_once=True), second.wait, 60),
        )

    record = agent.submit(None, group="acme")
    with recovering(journal, first, second), Journal(target) as other:
        eventually(lambda: sorted(running(other, record.id)) == ["search", "team", "team > llm"])
        plan, *in_flight = other.steps(record.id)
        assert (plan.name, plan.running_s, len(in_flight)) == ("plan", None, 3)
        assert all(step.running_s > 0.4 and step.finished_at is None for step in in_flight)
        shown, explained = (cli(each, target, record.id).out for each in ("show", "explain"))
        assert [
            line.split()[3:5] for line in shown.splitlines() if line.startswith("team > llm")
        ] == [["step", "running"]]
        assert "in flight         search, for " in explained
        for text in shown, explained:
            assert 'status            {"page": 3}' in text and "WARNING  asking" in text
        [listed] = cli("list", target, "--group=acme", "--json").json
        assert (listed["status"], len(listed["in_flight"])) == ({"page": 3}, 3)
        first.set()
        eventually(lambda: sorted(running(other, record.id)) == ["team", "team > llm"])
    assert running(journal, record.id) == []
    assert sql(target, "SELECT * FROM journal_steps_in_flight") == []


def test_a_step_that_waits_for_its_next_try_is_not_in_flight(journal):
    fail, finish = threading.Event(), threading.Event()

    def flaky():
        fail.wait(60)
        raise OSError("try later")

    @journal.operation("job")
    async def job(intent, _) -> None:
        retried = Step("flaky", retry=RetryPolicy(delay=3600))
        await asyncio.gather(intent.astep(retried, flaky), intent.astep("other", finish.wait, 60))

    record = job.submit(None)
    with recovering(journal, fail, finish):
        eventually(lambda: sorted(running(journal, record.id)) == ["flaky", "other"])
        fail.set()
        eventually(lambda: running(journal, record.id) == ["other"])
    assert running(journal, record.id) == []


HANGS = """
    import sys, time
    from journal import Journal

    journal = Journal(sys.argv[1])
    job = journal.operation("job")(lambda intent, _: intent.step("llm", time.sleep, 60))
    job.run(None, key="k")
"""


@pytest.mark.slow
def test_a_dead_owners_steps_are_not_in_flight(journal, target):
    with running_python(HANGS, target):
        record = eventually(lambda: journal.get("job", "k"))
        eventually(lambda: running(journal, record.id) == ["llm"])
    eventually(lambda: running(journal, record.id) == [])
    assert admin.show(journal, record.id).in_flight == []
    assert journal.get(record.id).state == "running"
    journal.operation("job")(lambda intent, _: None)
    journal.recover()
    assert sql(target, "SELECT * FROM journal_steps_in_flight") == []


def test_list_and_bulk_actions_choose_by_group(journal, target, cli):
    job = journal.operation("job")(lambda intent, _: None)
    job.run(None, key="a done", group="a")
    for key, group in ("a open", "a"), ("ab open", "ab"), ("none", None):
        job.submit(None, key=key, group=group)
    assert [each.key for each in admin.list_intents(journal, group="a")] == ["a open", "a done"]
    assert cli("cancel", target, "--group=a", "--reason=left", "--yes").code == 0
    assert [each.key for each in admin.list_intents(journal, state="open")] == ["none", "ab open"]
    assert cli("list", target, "--group=").code == 2


def test_users_text_stays_text_in_a_terminal(journal, target, cli):
    @journal.operation("job")
    def job(intent, _) -> None:
        intent.set_status(HOSTILE)
        intent.step(HOSTILE, intent.log.info, HOSTILE)
        intent.state.set(HOSTILE, HOSTILE)

    job.run(None, key="k", group=HOSTILE, subject="s")
    intent_id = journal.get("job", "k").id
    for command in (
        ("show", intent_id),
        ("show", intent_id, "--full"),
        ("explain", intent_id),
        ("list",),
    ):
        out = cli(command[0], target, *command[1:]).out
        assert "fake line" in out
        assert not any(each in out for each in ("\x1b", "\u202e", "\nfake line"))


def test_erase_removes_the_status_and_the_log(journal, target):
    @journal.operation("job")
    def job(intent, _) -> None:
        intent.set_status("ada")
        intent.log.info("ada")

    job.run(None, key="k")
    admin.erase(journal, admin.Filter(key="k"), reason="asked")
    assert journal.get("job", "k").status is None
    assert sql(target, "SELECT * FROM journal_logs") == []


def test_show_has_the_state_and_the_open_questions_but_no_secret(journal, target, cli):
    tokens = []

    def turn(intent, said: dict) -> None:
        intent.state.set("history", [*intent.state.get("history", []), *said.values()])
        if "ask" in said:
            intent.ask("refund", "Refund 20 euros?", returns=bool, notify=tokens.append)

    chat, pay = journal.operation("chat")(turn), journal.operation("pay", redact=["card"])(turn)
    chat.run({"text": "hello " * 10_000}, subject="plain")
    pay.run({"card": "4242-4242"}, subject="secret")
    plain, secret = (chat.submit({"ask": 1}, subject=each).id for each in ("plain", "secret"))
    journal.recover()
    assert admin.show(journal, plain).subject_state == {"history": ["hello " * 10_000]}
    assert admin.show(journal, secret).subject_state == {"history": "[redacted]"}
    out = cli("show", target, plain).out
    assert '["hello hello' in out and "Refund 20 euros?" in out
    assert len(tokens) == 2 and not any(token in out for token in tokens)


def test_show_has_the_usage_of_each_step_and_tree_and_the_budgets_above(journal, target, cli):
    @journal.operation("part")
    def part(intent, tokens: int) -> None:
        intent.step("llm", intent.spend, tokens=tokens, input_tokens=1)

    @journal.operation("whole")
    def whole(intent, _) -> None:
        intent.step("plan", intent.spend, tokens=5, usd=0.25)
        part.run(1200)
        part.run(30)

    whole.run(None, key="k", budget={"tokens": 2000})
    top = admin.show(journal, journal.get("whole", "k").id)
    assert top.usage == {"input_tokens": 2, "tokens": 1235, "usd": 0.25}
    assert top.own_usage == top.steps[0].usage == {"tokens": 5, "usd": 0.25}
    assert [child.usage["tokens"] for child in top.children] == [1200, 30]
    out = cli("show", target, top.children[0].id).out
    assert f"budget            1,235 of 2,000 tokens, with intent {top.intent.id}\n" in out
    assert "usage             1 input_tokens, 1,200 tokens\n" in out
    assert "  1,235 tokens, 0.25 usd" in cli("list", target).out


def test_show_reads_only_the_latest_large_results_unless_asked(journal, target, cli):
    @journal.operation("job")
    def job(intent, _) -> None:
        for letter in "ab":
            intent.step(letter, lambda letter=letter: letter * 700_000)

    job.run(None)
    out = cli("show", target, 1).out
    assert '"[a value of 700,000 bytes]"' in out and '"bbb' in out and '"aaa' not in out
    assert admin.show(journal, 1).steps[0].result == "a" * 700_000
