"""Listing and answering questions, from outside the handler that asked.

An answer, a timeout, a cancellation and the parking of the row all lock the intent's row first.
So each question has one outcome, and no answer is stored without waking whoever waits for it.
"""

import json
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from journal.engine.core import Engine
from journal.model import shapes
from journal.model.codec import Codec
from journal.model.errors import InvalidInput
from journal.model.questions import Question, QuestionClosed, QuestionRow, id_of, is_token
from journal.model.records import Row, as_datetime, plain
from journal.store.database import Tx
from journal.store.queries import intents, questions, subject_queues, waits


def snapshot(question: QuestionRow, row: Row) -> Question:
    return Question(
        question.token,
        row.id,
        row.kind,
        next(iter(subject_queues.subjects_of(row)), None),
        question.name,
        plain(question.prompt),
        json.loads(question.shape),
        datetime.fromtimestamp(question.asked_at, UTC),
        as_datetime(question.expires_at),
        question.problem,
    )


def with_rows(tx: Tx, found: list[QuestionRow]) -> list[tuple[QuestionRow, Row]]:
    rows = {row.id: row for row in intents.load_all(tx, [each.intent_id for each in found])}
    return [(each, rows[each.intent_id]) for each in found]


def listing(engine: Engine, intent_id: int | None) -> list[Question]:
    found = engine.read(lambda tx: with_rows(tx, questions.all_open(tx, engine.domain, intent_id)))
    return [snapshot(*each) for each in found]


def check_token(token: str) -> str:
    """Returns the id of its question. The error does not quote it: it may be nearly right."""
    if not is_token(token):
        raise InvalidInput("that is no question's token, which is ask_ and 32 hex digits")
    return id_of(token)


def encode(engine: Engine, value: Any) -> tuple[str, bool]:
    """The answer as plain JSON, and whether it had bytes. Only the handler knows its type."""
    try:
        return Codec.by_example(value, engine.max_bytes).encode(value, "the answer")[0], False
    except InvalidInput as error:
        try:  # A date, a decimal or an enum, which the declared type turns back into one.
            spelled = msgspec.to_builtins(value, str_keys=True)
        except (TypeError, ValueError, RecursionError):
            raise error from None
    text, _ = Codec.by_example(spelled, engine.max_bytes).encode(spelled, "the answer")
    binary = bytes, bytearray, memoryview
    return text, spelled != msgspec.to_builtins(value, str_keys=True, builtin_types=binary)


def answer(engine: Engine, token: str, value: Any) -> None:
    question_id, (text, has_bytes) = check_token(token), encode(engine, value)
    engine.write(lambda tx: store_answer(engine, tx, question_id, text, "", has_bytes), "an answer")


def require_open(engine: Engine, tx: Tx, question_id: str) -> tuple[QuestionRow, Row]:
    """A question and its intent, which a writing transaction locks."""
    question = questions.load(tx, question_id)
    row = intents.load(tx, question.intent_id) if question else None
    question = questions.load(tx, question_id) if tx.writing else question  # Now under the lock.
    if question is None or row is None or row.domain != engine.domain:
        raise InvalidInput(
            f"there is no such question in the domain {engine.domain!r}; check the token. "
            "A question is gone once its intent has been pruned or erased"
        )
    if questions.is_open(tx, engine.domain, question_id):
        return question, row
    what = f"the question of {row.label}"
    if question.state == "answered":
        raise QuestionClosed(f"{what} is already answered, and that answer stands", "answered")
    if question.state == "timed out" or question.is_overdue(row.settled_at or tx.now):
        raise QuestionClosed(f"{what} has timed out, so this answer is too late", "timed out")
    why = f"is {row.state}" if row.is_settled else "no longer waits for it"
    raise QuestionClosed(f"{what} was cancelled: the intent {why}", "cancelled")


def store_answer(
    engine: Engine, tx: Tx, question_id: str, text: str, reason: str = "", has_bytes: bool = False
) -> Row:
    """Returns the intent that asked, as it was before."""
    question, row = require_open(engine, tx, question_id)
    why = shapes.misfit(question.shape, plain(text), is_closed=True)
    if has_bytes and '"contentEncoding": "base64"' not in question.shape:
        why = "it holds bytes; decode them first"  # Their Base64 would pass for the text.
    if why is not None:
        raise InvalidInput(f"the answer does not fit the question, which stays open: {why}")
    questions.save(tx, replace(question, state="answered", answer=text, answered_at=tx.now))
    intents.add_event(
        tx, row, "answered", f"{question.name}: {reason}" if reason else question.name
    )
    if question.topic in waits.topics(tx, row.id):
        waits.drop(tx, row.id, question.topic)
        intents.unblock(tx, [row.id])
    tx.topics.append(question.topic)
    tx.announce_progress()
    return row
