"""The real clients accept what the test provider says."""

import anthropic
import openai
import pytest
from providers.server import Call, Cut, Refusal, Turn

HELLO = [{"role": "user", "content": "hello"}]


def chat(client, stream):
    def ask(messages):
        if not stream:
            return client.chat.completions.create(model="m", messages=messages).choices[0].message
        with client.chat.completions.stream(model="m", messages=messages) as events:
            return events.get_final_completion().choices[0].message

    [call] = (said := ask(HELLO)).tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": "5"}
    return ask([*HELLO, said.model_dump(exclude_none=True), result]).content


def responses(client, stream):
    def ask(items):
        if not stream:
            return client.responses.create(model="m", input=items)
        with client.responses.stream(model="m", input=items) as events:
            return events.get_final_response()

    [call] = ask("hello").output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "5"}
    return ask([*HELLO, call.model_dump(exclude_none=True), result]).output_text


def messages(client, stream):
    def ask(messages):
        if not stream:
            return client.messages.create(model="m", max_tokens=9, messages=messages).content
        with client.messages.stream(model="m", max_tokens=9, messages=messages) as events:
            return events.get_final_message().content

    [call] = ask(HELLO)
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "5"}
    said = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return ask([*HELLO, *said])[0].text


APIS = [(chat, openai.OpenAI), (responses, openai.OpenAI), (messages, anthropic.Anthropic)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("converse", "client"), APIS)
def test_a_tool_loop(provider, converse, client, stream):
    provider.script = lambda asked: f"it is {asked.results[0]}" if asked.round else Call("add", a=2)
    with client() as opened:
        assert converse(opened, stream) == "it is 5"
    assert len(provider.billed) == 2
    assert stream or provider.connections == 1
    assert provider.billed[1].turns == (
        Turn("user", "hello"),
        Turn("call", '{"a": 2}', "add"),
        Turn("result", "5", "add"),
    )


@pytest.mark.parametrize(("converse", "client"), APIS)
def test_a_refusal_is_not_billed_and_a_cut_answer_is(provider, converse, client):
    provider.answer_next(Refusal(429, retry_after=7), Cut())
    with client(max_retries=0) as opened:
        with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)) as refused:
            converse(opened, stream=False)
        with pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)):
            converse(opened, stream=False)
    assert refused.value.response.headers["retry-after"] == "7"
    assert (len(provider.requests), len(provider.billed)) == (2, 1)
