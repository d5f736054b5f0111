"""A question that a handler has asked, and its token."""

import hashlib
import re
import secrets
from datetime import datetime
from typing import Any, Literal

import msgspec

from journal.model.errors import JournalError
from journal.model.redaction import HIDDEN

QUESTION_TOPIC = "question:"
TOKEN_PREFIX = "ask_"
_TOKEN = re.compile(f"{TOKEN_PREFIX}[0-9a-f]{{32}}")
_TOKEN_OR_ITS_START = re.compile(f"{TOKEN_PREFIX}[0-9a-f]{{8,32}}")

Closure = Literal["answered", "timed out", "cancelled"]


class QuestionClosed(JournalError):
    """A question takes no answer any more. Nothing was changed. `reason` is an attribute too.

    Args:
        why: The message.
        reason: "answered" if another answer came first, "timed out" if this one is late, or
            "cancelled" if the workflow has ended or has stopped waiting.
    """

    def __init__(self, why: str = "", reason: Closure = "answered") -> None:
        super().__init__(why)
        self.reason = reason


class Question(msgspec.Struct, frozen=True):
    """A question that waits for its answer."""

    token: str
    """What `Journal.answer` takes. Whoever has it can answer."""
    intent_id: int
    """The intent that asks."""
    kind: str
    """That intent's kind."""
    subject: str | None
    """That intent's subject, if it has one."""
    name: str
    """The name that was given to `ask`."""
    prompt: Any
    """The prompt, as plain JSON."""
    schema: dict[str, Any] | None
    """The JSON Schema of the answer's type. None if any answer is taken to the handler."""
    asked_at: datetime
    """When it was first asked."""
    expires_at: datetime | None
    """When it times out, if it does."""
    problem: str | None
    """Why the handler refused the last answer, if it did."""


class QuestionRow(msgspec.Struct):
    """One row of `journal_questions`."""

    id: str
    """A digest of its token, so it may be shown."""
    intent_id: int
    name: str
    path: str
    """That of the durable call which waits for it."""
    notify_step: str
    """The name of the step, inside that call, which hands its token over."""
    state: Literal["asked", "answered", "timed out"]
    """One that is "asked" is open only while its intent and its call still wait."""
    asked_at: float
    expires_at: float | None
    shape: str
    token: str
    prompt: str
    answered_at: float | None = None
    answer: str | None = None
    problem: str | None = None

    @property
    def topic(self) -> str:
        return QUESTION_TOPIC + self.id

    def is_overdue(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_hex(16)


def is_token(text: object) -> bool:
    return isinstance(text, str) and _TOKEN.fullmatch(text) is not None


def id_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()[:32]


def hide_tokens(text: str) -> str:
    """`notify` hands a token on, so it may turn up in any payload, stream or error."""
    return _TOKEN_OR_ITS_START.sub(HIDDEN, text)
