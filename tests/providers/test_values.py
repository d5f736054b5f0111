"""The providers' own clients as steps: their responses and their errors, run and replayed."""

import anthropic
import httpx
import httpx2
import openai
import pydantic
import pytest
import requests
from providers.server import Call, Refusal
from support import sql

from journal import Failed, RetryPolicy

pytestmark = pytest.mark.filterwarnings("error::journal.ValueChanged")
ASK = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
KEY = "sk-a-key-to-keep"


class Verdict(pydantic.BaseModel):
    score: int


def twice(journal, body):
    """What `body(intent)` comes to in a first run, and in its replay."""
    seen = []

    @journal.operation("op", retry=RetryPolicy(delay=0))
    async def op(intent, _):
        seen.append(await body(intent))
        await intent.astep("later", int)
        if len(seen) == 1:
            raise ConnectionError

    op.run(None, key="k")
    return seen


CALLS = {
    "chat": lambda: (openai.OpenAI().chat.completions.create, ASK),
    "async chat": lambda: (openai.AsyncOpenAI().chat.completions.create, ASK),
    "parsed": lambda: (openai.OpenAI().chat.completions.parse, ASK | {"response_format": Verdict}),
    "responses": lambda: (openai.OpenAI().responses.create, {"model": "m", "input": "hi"}),
    "parsed responses": lambda: (
        openai.OpenAI().responses.parse,
        {"model": "m", "input": "hi", "text_format": Verdict},
    ),
    "messages": lambda: (anthropic.Anthropic().messages.create, ASK | {"max_tokens": 9}),
    "parsed messages": lambda: (
        anthropic.Anthropic().messages.parse,
        ASK | {"max_tokens": 9, "output_format": Verdict},
    ),
}


@pytest.mark.parametrize("api", CALLS)
def test_a_clients_method_is_a_step_as_it_is(local, provider, api):
    provider.script = lambda _: '{"score": 3}' if "parsed" in api else [Call("add", a=2)]
    method, arguments = CALLS[api]()
    originals = []

    async def call():
        response = method(**arguments)
        originals.append(await response if "async" in api else response)
        return originals[0]

    async def body(intent):
        return await intent.astep("llm", method, **arguments), await intent.astep("own", call)

    (first, own), (second, own_again) = twice(local, body)
    assert len(provider.billed) == 2
    for ours, theirs in (first, second), (own, originals[0]), (own_again, originals[0]):
        assert (ours, repr(ours), vars(ours)) == (theirs, repr(theirs), vars(theirs))
        assert ours.to_dict(warnings=False) == theirs.to_dict(warnings=False)
        assert ours._request_id == theirs._request_id


def test_a_stream_is_refused_before_it_is_paid_for(local, provider):
    @local.operation("op", retry=RetryPolicy(attempts=1))
    def op(intent, _):
        intent.step("llm", openai.OpenAI().chat.completions.create, **ASK, stream=True)

    with pytest.raises(Failed, match="read it to its end"):
        op.run(None)
    assert not provider.requests


def posting(library):
    def post(provider):
        url = f"{provider.openai_url}/chat/completions"
        library.post(url, json=ASK, headers={"Authorization": f"Bearer {KEY}"}).raise_for_status()

    return post


FAILING = {
    "openai": lambda _: openai.OpenAI(api_key=KEY, max_retries=0).chat.completions.create(**ASK),
    "anthropic": lambda _: anthropic.Anthropic(api_key=KEY, max_retries=0).messages.create(
        **ASK, max_tokens=9
    ),
    **{library.__name__: posting(library) for library in (httpx, httpx2, requests)},
}


@pytest.mark.parametrize("client", FAILING)
def test_a_replayed_error_has_its_response_and_no_key(local, tmp_path, provider, client):
    provider.answer_next(Refusal(429, retry_after=2))

    async def body(intent):
        try:
            await intent.astep("outer", intent.step, "llm", lambda: FAILING[client](provider))
        except Exception as error:
            response = error.response
            assert response.headers["Retry-After"] == "2"
            with pytest.raises(Exception, match="429"):
                response.raise_for_status()
            return (
                (type(error), str(error), repr(error), getattr(error, "body", None)),
                (type(response), response.status_code, dict(response.headers), response.json()),
                (response.text, response.url, error.request.method, error.request.url),
            )

    first, second = twice(local, body)
    assert first == second and len(provider.requests) == 1
    assert KEY not in repr(sql(tmp_path / "j.db", "SELECT * FROM journal_steps"))
