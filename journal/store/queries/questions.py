"""The questions that handlers ask. Whoever changes one has locked its intent's row."""

import functools

import sqlalchemy as sa
from msgspec.structs import asdict

from journal.model import paths
from journal.model.questions import QuestionRow
from journal.store.database import Tx
from journal.store.schema.conversations import questions
from journal.store.schema.core import intents, steps
from journal.store.sql import Statement, assignments, param, readable, time_param

ALL = 2**62
_FIELDS = QuestionRow.__struct_fields__
_c, _i, _s = questions.c, intents.c, steps.c


def _select() -> sa.Select[tuple[object, ...]]:
    return sa.select(*readable(questions, _FIELDS))


def _is_open() -> sa.ColumnElement[bool]:
    """It follows from the intent and the call, so no ending needs to close a question."""
    now, is_in_undo = time_param("now"), sa.func.substr(_c.path, 1, len(paths.UNDO)) == paths.UNDO
    handler_waits = sa.and_(
        _i.ending.is_(None),
        ~is_in_undo,
        ~_i.cancel_requested,
        sa.or_(_i.deadline_at.is_(None), _i.deadline_at > now),
    )
    outer = steps.alias("outer_step").c
    inside = outer.name + paths.SEPARATOR
    step_around_has_ended = sa.exists().where(
        outer.intent_id == _c.intent_id,
        sa.func.substr(_c.path, 1, sa.func.length(inside)) == inside,
        sa.or_(outer.state.in_(["done", "caught"]), outer.interrupted),
    )
    return sa.and_(
        _c.state == "asked",
        sa.or_(_c.expires_at.is_(None), _c.expires_at > now),
        _i.id == _c.intent_id,
        _i.domain == param("domain"),
        _i.settled_at.is_(None),
        sa.or_(handler_waits, sa.and_(_i.ending.is_not(None), is_in_undo)),
        _s.intent_id == _c.intent_id,
        _s.name == _c.path,
        _s.state.in_(["begun", "retry"]),
        ~_s.interrupted,
        sa.or_(_c.path == _c.name, ~step_around_has_ended),
    )


def _open(*, of_intent: bool, counted: bool) -> sa.ClauseElement:
    chosen = [_c.intent_id == param("intent_id")] if of_intent else []
    if counted:
        return sa.select(sa.func.count(_c.id)).where(_is_open(), *chosen)
    found = _select().where(_is_open(), *chosen).order_by(_c.asked_at, _c.intent_id, _s.seq)
    return found.limit(param("most")).offset(param("skipped"))


_ADD = Statement(lambda: questions.insert().values(assignments(questions, _FIELDS)))
_SAVE = Statement(
    lambda: (
        questions.update()
        .where(_c.id == param("id"))
        .values(assignments(questions, ("state", "shape", "answered_at", "answer", "problem")))
    )
)
_BY_ID = Statement(lambda: _select().where(_c.id == param("id")))
_OF_CALL = Statement(
    lambda: _select().where(
        _c.intent_id == param("intent_id"), _c.path == param("path"), _c.state != "timed out"
    )
)
_STATE = Statement(lambda: sa.select(_c.state).where(_c.id == param("id")))
_IS_OPEN = Statement(lambda: sa.select(_c.id).where(_c.id == param("id"), _is_open()))
_OPEN = {
    (of_intent, counted): Statement(functools.partial(_open, of_intent=of_intent, counted=counted))
    for of_intent in (False, True)
    for counted in (False, True)
}


def add(tx: Tx, question: QuestionRow) -> None:
    tx.execute(_ADD, asdict(question))


def save(tx: Tx, question: QuestionRow) -> None:
    tx.execute(_SAVE, asdict(question))


def load(tx: Tx, question_id: str) -> QuestionRow | None:
    values = tx.one(_BY_ID, id=question_id)
    return QuestionRow(*values) if values else None


def of_call(tx: Tx, intent_id: int, path: str) -> QuestionRow | None:
    """A call whose timeout an operator has retried has no question until it asks again."""
    values = tx.one(_OF_CALL, intent_id=intent_id, path=path)
    return QuestionRow(*values) if values else None


def is_unanswered(tx: Tx, question_id: str) -> bool:
    return tx.one(_STATE, id=question_id) == ("asked",)


def is_open(tx: Tx, domain: str, question_id: str) -> bool:
    return tx.one(_IS_OPEN, id=question_id, domain=domain, now=tx.now) is not None


def count_open(tx: Tx, domain: str, intent_id: int | None = None) -> int:
    statement = _OPEN[intent_id is not None, True]
    count: int = tx.all(statement, domain=domain, intent_id=intent_id, now=tx.now)[0][0]
    return count


def all_open(
    tx: Tx, domain: str, intent_id: int | None = None, *, most: int = ALL, skipped: int = 0
) -> list[QuestionRow]:
    """Oldest first."""
    statement = _OPEN[intent_id is not None, False]
    named = {"domain": domain, "intent_id": intent_id, "most": most, "skipped": skipped}
    return [QuestionRow(*values) for values in tx.all(statement, now=tx.now, **named)]
