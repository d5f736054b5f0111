"""A caller that gives up hears of the budget, wherever in the tree the wait is."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import eventually

from journal import Unsettled, admin

WORDS = "a higher budget for intent 1, which has spent its 5 tokens"


def test_when_it_is_a_child_that_waits(journal):
    @journal.operation("ask")
    def ask(intent, _: int):
        intent.step("call", intent.spend, tokens=10)

    @journal.operation("survey")
    def survey(intent, count: int):
        intent.map("asks", ask, range(count), concurrency=1)

    survey.submit(3, key="k", budget={"tokens": 5})
    journal.work(until_idle=True)
    with pytest.raises(Unsettled, match=WORDS):
        survey.run(3, key="k", timeout=0.01)
    with pytest.raises(Unsettled, match=WORDS):
        journal.result(1, timeout=0)


def test_when_the_handler_waits_in_memory(journal):
    @journal.operation("ask", at_most_once=True)
    def ask(intent, _: int):
        for name in "ab":
            intent.step(name, intent.spend, tokens=10)

    ask.submit(0, budget={"tokens": 5})
    with ThreadPoolExecutor(1) as pool:
        pool.submit(journal.work, until_idle=True)
        try:
            eventually(lambda: admin.budgets(journal)[0].waiting)
            with pytest.raises(Unsettled, match=WORDS):
                journal.result(1, timeout=0)
        finally:
            journal.set_budget(1, None)
    journal.result(1, timeout=30)
