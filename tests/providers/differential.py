"""Generated conversations, held once with no journal and once with it, through faults.

A framework's test gives `build(scene, journal)`, where `journal` is None for the bare run. It
returns `async talk(tenant, prompt)`, which runs an agent and returns JSON: its answer and usage.

- The agent's system prompt is the tenant's name. Its client has `max_retries=0`.
- Its tools each take `key`. `look_up` returns `scene.use(tenant, key)`. So does `refund`, if
  `scene.approves(key)`; with a journal, that answer is given to `scene.ask(token, answer)`.
  `consult` returns the answer of a sub-agent, for the same tenant, whose prompt is `key`.
- `scene.random` is for the framework's own choices, such as the API, sessions and guardrails.

JOURNAL_AGENT_SEEDS sets how many stories are tried.
"""

import asyncio
import contextlib
import json
import math
import multiprocessing
import os
import random
import threading
import time
from collections import Counter

import pytest
from providers.server import INPUT_TOKENS, OUTPUT_TOKENS, Call, Refusal

from journal import Journal, QuestionClosed, RetryPolicy
from journal.testing import FakeClock

WAYS = ("run", "recover", "work", "awork")
TOOLS = ("look_up", "refund", "consult")
every_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("JOURNAL_AGENT_SEEDS", 4))))


class Scene:
    def __init__(self, seed, directory, *, is_durable, tools_fail):
        self.seed, self.directory, self.is_durable = seed, directory, is_durable
        self.random, self._tools_fail = random.Random(f"{seed} framework"), tools_fail
        directory.mkdir()
        (directory / "log").touch()

    def use(self, tenant, key):
        """A tool's effect. With a journal, some fail once before they have any."""
        prompt, round, _ = key.rsplit("/", 2)
        if self._tools_fail and self.fails_once(0.1, tenant, key):
            raise ConnectionError("the tool is down")
        self.note("paid", tenant, prompt, 2 * int(round) + 1, key)
        return f"{key} of {tenant}"

    def approves(self, key):
        return self.dice("approves", key).random() < 0.7

    def ask(self, token, answer):
        self.note("asked", token, answer)

    def dice(self, *about):
        return random.Random(f"{self.seed} {about}")

    def fails_once(self, chance, *about):
        is_due = self.is_durable and self.dice("fails", *about).random() < chance
        if is_due := is_due and list(about) not in self.noted("failed"):
            self.note("failed", *about)
        return is_due

    def note(self, *entry):
        with open(self.directory / "log", "a") as log:
            log.write(json.dumps(entry) + "\n")

    def log(self):
        return [json.loads(line) for line in (self.directory / "log").read_text().split("\n")[:-1]]

    def noted(self, kind):
        return [entry[1:] for entry in self.log() if entry[0] == kind]


def check(provider, directory, seed, build, *, tools=TOOLS, tools_fail=True):
    """Both runs make the same requests, have the same effects and give the same answers."""
    bare = Scene(seed, directory / "bare", is_durable=False, tools_fail=False)
    provider.script = lambda request: _answer(bare, tools, request)
    expected = json.loads(json.dumps(asyncio.run(_conversations(bare, build(bare, None), None))))
    calls = Counter(map(tuple, bare.noted("paid")))

    scene = Scene(seed, directory / "durable", is_durable=True, tools_fail=tools_fail)
    requests = len(provider.billed)
    kills, seen = set(scene.dice("kills").choices(range(requests), k=2)), iter(range(10**6))

    def answer_or_kill(request):
        answer = _answer(scene, tools, request)
        if not isinstance(answer, Refusal) and next(seen) in kills:
            with starting:
                child.kill()
        return answer

    provider.script, starting = answer_or_kill, threading.Lock()
    provider.forget_connections()
    while True:
        child = multiprocessing.get_context("fork").Process(
            target=_run_process, args=(scene, build)
        )
        with starting:
            child.start()
        try:
            child.join(60)
            assert child.exitcode in (0, -9), scene.log()
        finally:
            child.kill()
        if child.exitcode == 0:
            break
        provider.wait_until_idle()
        scene.note("killed")

    assert scene.noted("ended") == [["done", expected]]
    paid = Counter(map(tuple, scene.noted("paid")))
    assert paid.keys() == calls.keys()
    assert paid - calls - _cut_off(scene.log()) == Counter()
    # So the server has billed what it did without a journal, and the calls that were cut off.
    # One of those is counted if its answer had come, and a sibling's commit had taken its usage.
    billed = len(provider.billed) - requests
    assert scene.noted("used") in [[[tokens_of(count)]] for count in range(requests, billed + 1)]


def tokens_of(requests):
    used = {"input_tokens": requests * INPUT_TOKENS, "output_tokens": requests * OUTPUT_TOKENS}
    return {"tokens": sum(used.values()), **used}


def _cut_off(log):
    """The calls that a kill may have cut off: nothing had come of them in their conversation."""
    cut, since_start, reached = Counter(), [], Counter()
    for kind, *entry in log:
        if kind in ("paid", "answered"):
            conversation, stage = tuple(entry[:2]), entry[2] if kind == "paid" else math.inf
            reached[conversation] = max(reached[conversation], stage)
            since_start += [tuple(entry)] if kind == "paid" else []
        elif kind == "killed":
            cut.update(call for call in since_start if call[2] == reached[call[:2]])
            since_start = []
    return cut


def _answer(scene, tools, request):
    tenant, prompt, round = request.system, request.prompt, request.round
    for status, retry_after in (500, None), (429, 30):
        if scene.fails_once(0.08, tenant, prompt, round, status):
            return Refusal(status, retry_after)
    scene.note("paid", tenant, prompt, 2 * round, json.dumps(request.gist))
    is_sub_agent = "/" in prompt
    if round >= scene.dice("rounds", prompt).choice([0, 1] if is_sub_agent else [1, 1, 2]):
        return f"{prompt} for {tenant}, after {len(request.turns)} turns: {request.results}"
    dice = scene.dice("calls", prompt, round)
    chosen = dice.choices(["look_up"] if is_sub_agent else tools, k=dice.randint(1, 3))
    return [Call(tool, key=f"{prompt}/{round}/{n}") for n, tool in enumerate(chosen)]


async def _conversations(scene, talk, intent):
    async def one(tenant, prompt):
        if intent is not None:  # A wait that is not recorded, so that tasks change their order.
            await asyncio.sleep(scene.dice(tenant, prompt, intent.fence).random() / 50)
        answer = await talk(tenant, prompt)
        scene.note("answered", tenant, prompt)
        return answer

    dice, answers = scene.dice("story"), []
    for number in range(dice.randint(1, 2)):
        tenants, prompt = dice.sample(["ann", "bob", "cy"], dice.randint(1, 3)), f"ask {number}"
        if dice.random() < 0.7:
            answers += await asyncio.gather(*(one(tenant, prompt) for tenant in tenants))
        else:
            answers += [await one(tenant, prompt) for tenant in tenants]
        if intent is not None and scene.dice("sleeps", number).random() < 0.5:
            await intent.asleep(f"pause {number}", 600)
        if scene.fails_once(0.6, "handler", number):
            raise OSError("the handler fails")
    return answers


def _run_process(scene, build):
    """One life of the process, which goes on until the row has ended or it is killed."""
    way = WAYS[scene.seed % len(WAYS)]
    with FakeClock() as clock, Journal(scene.directory / "journal.db") as journal:
        talk = build(scene, journal)

        @journal.operation("story", retry=RetryPolicy(attempts=50, delay=0))
        async def story(intent, _: None) -> list:
            return await _conversations(scene, talk, intent)

        answered = set()

        def answer_questions():
            for token, answer in scene.noted("asked"):
                if token in answered:
                    continue
                answered.add(token)
                if token.startswith("ask_"):
                    with contextlib.suppress(QuestionClosed):  # An earlier process has answered.
                        journal.answer(token, answer)
                else:  # A graph's interrupt, which the handler passes on.
                    journal.messages.send(token, answer, key=token)

        def keep_answering():
            while not has_ended.wait(0.05):
                answer_questions()

        record, has_ended, loop = story.submit(None, key="it"), threading.Event(), asyncio.Runner()
        if way == "run":
            (answering := threading.Thread(target=keep_answering, daemon=True)).start()
            story.run(None, key="it")
            has_ended.set()
            answering.join()
        give_up_at = time.monotonic() + 45
        while (record := journal.get("story", "it")).state in ("pending", "running"):
            assert time.monotonic() < give_up_at, record
            answer_questions()
            clock.advance(601)
            if way == "recover":
                journal.recover()
            elif way == "work":
                journal.work(until_idle=True)
            else:
                loop.run(journal.awork(until_idle=True))
        scene.note("used", journal.usage(record.id))
        scene.note("ended", record.state, record.result or record.error)
