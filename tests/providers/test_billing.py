"""Usage equals the provider's bill, less only the calls that a kill has cut off."""

import itertools
import os
import random
import signal

import openai
import pytest
from providers.server import INPUT_TOKENS, OUTPUT_TOKENS, Refusal
from support import in_child

from journal import Defer, Journal, RetryPolicy, Step, admin
from journal.model import crash_points

AT_ONCE = RetryPolicy(None, delay=0)
A_CALL = INPUT_TOKENS + OUTPUT_TOKENS


def desk(target, after_a_call=lambda: None):
    journal, client = Journal(target), openai.OpenAI(max_retries=0)

    def ask(intent, prompt):
        messages = [{"role": "user", "content": prompt}]
        reply = client.chat.completions.create(model="small", messages=messages)
        intent.spend(reply.model, tokens=reply.usage.total_tokens)
        after_a_call()
        if (text := reply.choices[0].message.content) == "nonsense":
            raise ValueError(text)
        return text

    @journal.operation("expert", retry=AT_ONCE)
    def expert(intent, topic: str) -> str:
        return intent.step("ask", ask, intent, topic)

    @journal.operation("desk", retry=AT_ONCE)
    def desk(intent, _: int) -> str:
        intent.step(Step("plan", retry=AT_ONCE), ask, intent, "plan")
        intent.step("research", lambda: intent.map("experts", expert, ["a", "b"], concurrency=1))
        intent.spend(reports=1)
        if intent.fence == 1:
            raise Defer(0)
        return intent.step("write", ask, intent, "write")

    return journal


@pytest.fixture(autouse=True)
def unreliable(provider):
    chance = random.Random(3)
    provider.script = lambda _: chance.choice(["fine", "fine", "nonsense", Refusal(500)])


def test_through_retries_replays_and_a_fork(provider, target, with_tables):
    with desk(target) as journal:
        original = journal.submit("desk", 0).id
        journal.work(until_idle=True)
        assert len(provider.requests) > len(provider.billed) > 4
        first = len(provider.billed)
        fork = journal.fork(original, from_step="write").id
        journal.work(until_idle=True)
        assert journal.usage(original) == {"tokens": first * A_CALL, "reports": 1}
        assert journal.usage(fork) == {"tokens": (len(provider.billed) - first) * A_CALL}
        [by_model] = admin.usage(journal, by="label", unit="tokens")
        assert (by_model.label, by_model.amount) == ("small", len(provider.billed) * A_CALL)


def test_through_kills(provider, tmp_path):
    def until_killed(target, points):
        cut_off = "0"

        def reach(point):
            nonlocal points, cut_off
            if point == "a call has returned":
                cut_off = "1"
            elif point.startswith("before step"):
                cut_off = "0"
            elif "committing" in point and cut_off == "1":
                cut_off = "01"  # That commit may be the call's, or another thread's.
            if (points := points - 1) < 0:
                (tmp_path / "cut off").write_text(cut_off)
                os.kill(os.getpid(), signal.SIGKILL)

        journal, crash_points.watcher = desk(target, lambda: reach("a call has returned")), reach
        journal.work(until_idle=True, concurrency=1)

    for points in itertools.count(0, int(os.environ.get("JOURNAL_BILLING_STRIDE", "11"))):
        target, before = tmp_path / f"{points}.db", len(provider.billed)
        with Journal(target) as journal:
            intent_id = journal.submit("desk", 0).id
        if (code := in_child(lambda: until_killed(target, points))) != -signal.SIGKILL:  # noqa: B023
            break
        with desk(target) as journal:
            journal.work(until_idle=True)
            usage = journal.usage(intent_id)
        lost = len(provider.billed) - before - usage["tokens"] / A_CALL
        assert lost in map(int, (tmp_path / "cut off").read_text())
        assert usage["reports"] == 1
    assert code == 0
    assert points > 20
