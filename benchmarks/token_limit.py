"""How much of a token limit a backlog uses, by the log of the tests' provider.

    python benchmarks/token_limit.py [--database URL] [--per SECONDS] [--windows N]

Four worker processes share a limit. Each step makes one to four calls. Exits with 1 if right
estimates let any window exceed the limit, or use less than 90% of it.
"""

import argparse
import bisect
import json
import multiprocessing
import random
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from providers.server import INPUT_TOKENS, OUTPUT_TOKENS, Provider

from journal import Journal, Step

A_CALL = INPUT_TOKENS + OUTPUT_TOKENS
CALLS_A_WINDOW, WORKERS = 100, 4
RATE = CALLS_A_WINDOW * A_CALL


def work(target, domain, url):
    journal, opener = Journal(target, domain), urllib.request.build_opener(NO_PROXY)
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hello"}]}).encode()

    @journal.operation("ask")
    def ask(intent, payload):
        calls, estimate = payload

        def call():
            for _ in range(calls):
                with opener.open(f"{url}/chat/completions", body) as answer:
                    intent.spend(tokens=json.load(answer)["usage"]["total_tokens"])

        intent.step(Step("call", limit={"requests": calls, "tokens": estimate}), call)

    with journal:
        journal.work(until_idle=True)


NO_PROXY = urllib.request.ProxyHandler({})


def measure(target, per, windows, margin):
    """The share of the limit in the busiest window, and on average once the first has passed."""
    domain, draw = f"run {time.time()}", random.Random(1)
    sizes = [draw.choice([1, 1, 2, 4]) for _ in range(CALLS_A_WINDOW * (windows + 2) // 2)]
    with Provider() as provider, Journal(target, domain) as journal:
        journal.limit("requests", rate=2 * CALLS_A_WINDOW, per=per)
        journal.limit("tokens", rate=RATE, per=per)
        for calls in sizes:
            journal.submit("ask", [calls, round(calls * A_CALL * margin)])
        process = multiprocessing.get_context("spawn").Process
        arguments = target, domain, provider.openai_url
        workers = [process(target=work, args=arguments) for _ in range(WORKERS)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        times = sorted(each.at for each in provider.billed)
    assert len(times) == sum(sizes), "not every call was made exactly once"
    busiest = max(bisect.bisect_left(times, at + per) - n for n, at in enumerate(times))
    # Calls come in bursts, so each is compared with the one a whole number of windows' worth later.
    spans = [b - a for a, b in zip(times, times[windows * CALLS_A_WINDOW :], strict=False)]
    return busiest / CALLS_A_WINDOW, windows * per / (sum(spans) / len(spans))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", help="a PostgreSQL URL; by default, a temporary SQLite file")
    parser.add_argument("--per", type=float, default=5.0)
    parser.add_argument("--windows", type=int, default=5)
    options, is_met = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as directory:
        target = options.database or f"{directory}/journal.db"
        for words, margin in ("right", 1), ("twice too high", 2):
            busiest, used = measure(target, options.per, options.windows, margin)
            print(f"estimates {words}: busiest window {busiest:.0%}, used {used:.1%}")
            is_met &= margin != 1 or (busiest <= 1 and used >= 0.9)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
