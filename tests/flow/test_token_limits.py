"""A token limit, judged by what the provider was sent."""

import json
import urllib.request

import pytest
from providers.server import INPUT_TOKENS, OUTPUT_TOKENS, Provider

from journal import Journal, Step
from journal.model import clock as journal_clock
from journal.testing import FakeClock

A_CALL, RATE, PER = INPUT_TOKENS + OUTPUT_TOKENS, 1000, 60


def tokens_of_a_call(provider):
    asked = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hello"}]})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{provider.openai_url}/chat/completions", asked.encode()) as answer:
        return json.load(answer)["usage"]["total_tokens"]


@pytest.mark.slow
def test_no_window_exceeds_the_limit_when_estimates_are_right(tmp_path):
    arrivals, sizes = [], [1, 4, 1, 1, 9, 2, 1, 3] * 2
    provider = Provider(lambda asked: arrivals.append(journal_clock.now()) or "an answer")
    with FakeClock() as clock, Journal(tmp_path / "j.db") as journal, provider:
        journal.limit("requests", rate=100, per=PER)
        journal.limit("tokens", rate=RATE, per=PER)

        @journal.operation("ask")
        def ask(intent, calls):
            def call():
                for _ in range(calls):
                    intent.spend(tokens=tokens_of_a_call(provider))

            intent.step(Step("call", limit={"requests": calls, "tokens": calls * A_CALL}), call)

        for calls in sizes:
            ask.submit(calls)
        for _ in range(100):
            if not journal.recover().waiting:
                break
            clock.advance(7)
    assert len(provider.billed) == sum(sizes)
    busiest = max(sum(at <= each < at + PER for each in arrivals) for at in arrivals)
    assert busiest * A_CALL == RATE - RATE % A_CALL
