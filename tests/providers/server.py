"""A model provider on loopback: OpenAI's Chat Completions and Responses, and Anthropic's Messages.

A script is a function of a `Request`. It answers with text, a `Call` or a list of calls, a
`Refusal`, or a `Cut`. Each request has a thread of its own, so a script may block.
"""

import contextlib
import itertools
import json
import socket
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
APIS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "messages"}


class Call:
    """The model calls a tool."""

    def __init__(self, tool, /, **arguments):
        self.tool, self.arguments = tool, arguments


@dataclass
class Refusal:
    """An HTTP error, which is not billed."""

    status: int
    retry_after: float | str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Cut:
    """A billed answer that stops halfway. The connection drops, or `cleanly` the stream ends."""

    answer: Any = "an answer that was cut off"
    cleanly: bool = False


class Turn(NamedTuple):
    """A part of a conversation, with no id in it. `role` is user, assistant, call or result."""

    role: str
    text: str
    tool: str = ""


@dataclass
class Request:
    api: str
    headers: dict
    body: dict
    system: str
    turns: tuple[Turn, ...]
    at: float = field(default_factory=time.time)

    @property
    def model(self):
        return self.body["model"]

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").split()[-1]

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or ()]

    @property
    def prompt(self):
        """What the user said last."""
        return next((turn.text for turn in reversed(self.turns) if turn.role == "user"), "")

    @property
    def results(self):
        """What tools have returned since the prompt."""
        return [turn.text for turn in self._since_prompt() if turn.role == "result"]

    @property
    def round(self):
        """How many times the model has called tools since the prompt."""
        roles = [turn.role for turn in self._since_prompt()]
        return list(itertools.pairwise(roles)).count(("call", "result"))

    @property
    def gist(self):
        """All that was asked, without the ids that the provider drew. Hashable and sortable."""
        return self.api, self.key, self.model, self.system, self.turns, tuple(self.tools)

    def _since_prompt(self):
        users = [n for n, turn in enumerate(self.turns) if turn.role == "user"]
        return self.turns[max(users, default=-1) + 1 :]


def echo(request):
    return f"answer to {request.prompt}"


class Provider:
    """`requests` has all that arrived, and `billed` those that were not refused."""

    def __init__(self, script=echo):
        self.script, self.requests, self.billed = script, [], []
        self._next, self._open, self._lasting, self._errors = deque(), {}, set(), []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.provider, self._server.request_queue_size = self, 128
        self._server.verify_request = self._accept
        self._server.server_bind()
        self._server.server_activate()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = f"{self.url}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    @property
    def environment(self):
        """Variables that point every client here, and turn the SDKs' tracing off."""
        return {
            "OPENAI_BASE_URL": self.openai_url,
            "OPENAI_API_BASE": self.openai_url,
            "OPENAI_API_KEY": "test-key",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_URL": self.url,
            "ANTHROPIC_API_KEY": "test-key",
            "OPENAI_AGENTS_DISABLE_TRACING": "true",
            "LANGSMITH_TRACING": "false",
            "LANGSMITH_TRACING_V2": "false",
            "LANGCHAIN_TRACING_V2": "false",
            "PYDANTIC_AI_NO_BANNER": "1",
        }

    @property
    def connections(self):
        return len(self._open)

    def wait_until_idle(self):
        """After a client was killed: wait until all that it had sent has been dealt with."""
        with socket.create_connection(self._server.server_address) as last:
            last.shutdown(socket.SHUT_WR)
            last.recv(1)
        for has_closed in set(self._open.values()) - self._lasting:
            has_closed.wait(30)

    def forget_connections(self):
        """Have `wait_until_idle` leave out the connections that are open now."""
        self._lasting = set(self._open.values())

    def answer_next(self, *answers):
        """Give these answers to the next requests, and then go back to the script."""
        self._next.extend(answers)

    def _accept(self, connection, address):
        return self._open.setdefault(connection, threading.Event())

    def _answer(self, request):
        self.requests.append(request)
        try:
            answer = self._next.popleft()
        except IndexError:
            answer = self.script(request)
        if not isinstance(answer, Refusal):
            self.billed.append(request)
        return answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # The client was killed, or gave up.
            super().handle()
        self.server.provider._open[self.connection].set()

    def do_POST(self):
        size = int(self.headers["content-length"])
        if len(sent := self.rfile.read(size)) < size:
            raise ConnectionError
        if (api := APIS.get(self.path.partition("?")[0])) is None:
            return self._refuse(Refusal(404))
        body, headers = json.loads(sent), {k.lower(): v for k, v in self.headers.items()}
        try:
            answer = self.server.provider._answer(Request(api, headers, body, *_read(body)))
        except Exception as error:
            self.server.provider._errors.append(error)
            answer = Refusal(400)
        if isinstance(answer, Refusal):
            return self._refuse(answer)
        cut = answer if isinstance(answer, Cut) else None
        answer = cut.answer if cut else answer
        parts = answer if isinstance(answer, list) else [answer]
        text = "".join(part for part in parts if isinstance(part, str))
        whole, events = _WRITERS[api](body, text, [p for p in parts if isinstance(p, Call)])
        if body.get("stream"):
            return self._stream(events, cut)
        return self._send(200, whole, {}, cut)

    def _refuse(self, refusal):
        headers = dict(refusal.headers)
        if refusal.retry_after is not None:
            headers["retry-after"] = refusal.retry_after
        kind = _ERROR_TYPES.get(refusal.status, "api_error")
        error = {"type": kind, "message": f"refused with {refusal.status}"}
        self._send(refusal.status, {"type": "error", "error": error}, headers)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {"x-request-id": _new("req"), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, status, value, headers, cut=None):
        data = json.dumps(value).encode()
        sized = {"content-type": "application/json", "content-length": len(data)}
        self._begin(status, sized | headers)
        self.wfile.write(data[: len(data) // 2] if cut else data)
        self.close_connection |= bool(cut)

    def _stream(self, events, cut):
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events[: len(events) // 2] if cut else events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if cut and not cut.cleanly:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def _read(body):
    """The system prompt and the turns of a request to any of the three APIs."""
    system, turns, tools = [_text(body.get("system") or body.get("instructions"))], [], {}

    def call(call_id, tool, arguments):
        tools[call_id] = tool
        arguments = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
        turns.append(Turn("call", json.dumps(arguments, sort_keys=True), tool))

    def result(call_id, content):
        turns.append(Turn("result", _text(content), tools.get(call_id, "")))

    items = body.get("messages") or body.get("input") or []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        role, content = item.get("role"), item.get("content")
        if item.get("type") == "function_call":
            call(item["call_id"], item["name"], item["arguments"])
        elif item.get("type") == "function_call_output":
            result(item["call_id"], item["output"])
        elif role == "tool":
            result(item["tool_call_id"], content)
        elif role in ("system", "developer"):
            system.append(_text(content))
        elif role:
            blocks = content if isinstance(content, list) else []
            for block in blocks:
                if block["type"] == "tool_result":
                    result(block["tool_use_id"], block.get("content"))
            if text := _text(content):
                turns.append(Turn(role, text))
            for block in blocks:
                if block["type"] == "tool_use":
                    call(block["id"], block["name"], block["input"])
            for made in item.get("tool_calls") or ():
                call(made["id"], made["function"]["name"], made["function"]["arguments"])
    return "\n".join(filter(None, system)), tuple(turns)


def _text(content):
    if isinstance(content, str):
        return content
    return "".join(block.get("text", "") for block in content or ())


def _new(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _pieces(text):
    words = text.split(" ")
    return [f"{word} " for word in words[:-1]] + words[-1:] if text else []


def _chat(body, text, calls):
    made = [
        {
            "id": _new("call"),
            "type": "function",
            "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
        }
        for call in calls
    ]
    head = {"id": _new("chatcmpl"), "created": int(time.time()), "model": body["model"]}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    reason = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": text or None} | (
        {"tool_calls": made} if made else {}
    )
    choice = {"index": 0, "finish_reason": reason, "message": message}

    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return head | {"object": "chat.completion.chunk", "choices": [choice]}

    events = [chunk({"role": "assistant"}), *(chunk({"content": p}) for p in _pieces(text))]
    events += [chunk({"tool_calls": [call | {"index": n}]}) for n, call in enumerate(made)]
    events += [chunk({}, reason), chunk({}) | {"choices": [], "usage": usage}, "[DONE]"]
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, events


def _responses(body, text, calls):
    output = []
    if text or not calls:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": _new("msg"), "role": "assistant"})
        output[0]["content"] = content
    for call in calls:
        output.append({"type": "function_call", "id": _new("fc"), "call_id": _new("call")})
        output[-1] |= {"name": call.tool, "arguments": json.dumps(call.arguments)}
    output = [item | {"status": "completed"} for item in output]
    whole = {
        "id": _new("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "model": body["model"],
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": body.get("tools", []),
        "text": body.get("text", {"format": {"type": "text"}}),
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    events = []

    def add(kind, **fields):
        events.append({"type": f"response.{kind}", "sequence_number": len(events), **fields})

    add("created", response=whole | {"status": "in_progress", "output": [], "usage": None})
    for n, item in enumerate(output):
        at = {"item_id": item["id"], "output_index": n}
        if item["type"] == "message":
            part, at = item["content"][0], at | {"content_index": 0}
            add("output_item.added", output_index=n, item=item | {"content": []})
            add("content_part.added", **at, part=part | {"text": ""})
            for piece in _pieces(text):
                add("output_text.delta", **at, delta=piece, logprobs=[])
            add("output_text.done", **at, text=text, logprobs=[])
            add("content_part.done", **at, part=part)
        else:
            add("output_item.added", output_index=n, item=item | {"arguments": ""})
            add("function_call_arguments.delta", **at, delta=item["arguments"])
            add("function_call_arguments.done", **at, arguments=item["arguments"])
        add("output_item.done", output_index=n, item=item)
    add("completed", response=whole)
    return whole, events


def _messages(body, text, calls):
    content = [{"type": "text", "text": text}] if text or not calls else []
    content += [
        {"type": "tool_use", "id": _new("toolu"), "name": call.tool, "input": call.arguments}
        for call in calls
    ]
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    whole = {"id": _new("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    whole |= {"content": content, "usage": usage, **stop}
    events = [{"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}]
    for n, block in enumerate(content):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(text)]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append({"type": "content_block_start", "index": n, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": n, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": n})
    events.append({"type": "message_delta", "delta": stop, "usage": usage})
    return whole, [*events, {"type": "message_stop"}]


_WRITERS = {"chat": _chat, "responses": _responses, "messages": _messages}
