"""The inbox of open questions, as an operator sees and answers it."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from journal.admin import access
from journal.admin.access import JournalLike
from journal.engine import questions
from journal.engine.actions import check_reason
from journal.engine.redactor import Redactor
from journal.model.questions import Question, QuestionRow
from journal.model.records import Row
from journal.store.database import Tx
from journal.store.queries import questions as stored


class Inbox(NamedTuple):
    questions: dict[str, Question]
    """By their ids, oldest first. An id is no secret, since only an operator can answer by it."""
    total: int


def inbox(
    journal: JournalLike, intent_id: int | None = None, *, most: int = stored.ALL, skipped: int = 0
) -> Inbox:
    """The open questions, without what their intents redact."""
    engine = journal._engine

    def read(tx: Tx) -> Inbox:
        if intent_id is not None:
            access.row_of(engine, tx, intent_id)
        found = stored.all_open(tx, engine.domain, intent_id, most=most, skipped=skipped)
        redactor = Redactor(engine, tx)
        shown = {
            each.id: _shown(redactor, each, row) for each, row in questions.with_rows(tx, found)
        }
        return Inbox(shown, stored.count_open(tx, engine.domain, intent_id))

    return access.read(journal, read)


def open_question(journal: JournalLike, question_id: str) -> Question:
    """Raises as an answer would, if the question is not open."""
    engine = journal._engine
    return access.read(
        journal,
        lambda tx: _shown(Redactor(engine, tx), *questions.require_open(engine, tx, question_id)),
    )


def answer(journal: JournalLike, question_id: str, value: Any, *, reason: str = "") -> int:
    """`Journal.answer`, with a reason for the timeline. Returns the id of the intent that asked."""
    engine = access.for_writing(journal)
    (text, has_bytes), why = questions.encode(engine, value), check_reason(reason)
    return engine.write(
        lambda tx: questions.store_answer(engine, tx, question_id, text, why, has_bytes),
        "an answer",
    ).id


def _shown(redactor: Redactor, question: QuestionRow, row: Row) -> Question:
    return replace(
        questions.snapshot(question, row),
        name=redactor.text(row, question.name),
        prompt=redactor.stored(row, question.prompt),
        problem=question.problem and redactor.text(row, question.problem),
    )
