"""The manual's recipe for a provider's SDK with no framework, as it is printed."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from frameworks.helpers import texts
from providers.server import Call, Cut, Refusal

from journal import Failed
from journal.testing import FakeClock

PAGE = Path(__file__).parents[2] / "docs" / "agents.md"


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    section = PAGE.read_text().partition("## Use a provider's SDK alone")[2]
    [code], names = re.findall(r"(?s)```py\n(.*?)```", section), {"__name__": "recipe"}
    with FakeClock() as clock:
        exec(code, names)
        with names["journal"]:
            yield SimpleNamespace(**names, clock=clock)


def test_the_loop_waits_out_a_429_and_pays_again_only_for_a_cut_stream(provider, recipe):
    calls = [Call("weather", city="Oslo"), Call("weather", city="Rome")]
    provider.answer_next(calls, Refusal(429, retry_after=120), Cut("it is going to be very wet"))
    provider.script = lambda asked: " and ".join(asked.results)
    record = recipe.chat.submit("Weather?")
    for seconds, requests in [(0, 2), (119, 2)]:
        recipe.clock.advance(seconds)
        recipe.journal.recover()
        assert len(provider.requests) == requests
    for _ in range(2):
        recipe.clock.advance(2)
        recipe.journal.recover()
    answer = "sunny in Oslo and sunny in Rome"
    assert recipe.journal.result(record.id, timeout=0) == answer
    assert "".join(texts(recipe.journal, record.id).values()) == answer
    assert [asked.round for asked in provider.billed] == [0, 1, 1]


def test_a_refused_request_is_not_repeated(provider, recipe):
    provider.answer_next(Refusal(401))
    with pytest.raises(Failed, match="401"):
        recipe.chat.run("Weather?")
    assert len(provider.requests) == 1
