"""The inbox of open questions. No page holds a token: a form names its question by an id."""

from starlette.responses import Response

from journal.admin import questions
from journal.console import forms
from journal.console.visit import Visit, route
from journal.model.errors import InvalidInput
from journal.model.text import check_name

_PAGE = 50


def _number(visit: Visit, name: str) -> int | None:
    if (given := visit.query.get(name)) is None:
        return None
    if not (given.isdecimal() and len(given) < 18):
        raise InvalidInput(f"{name} must be a whole number")
    return int(given)


def _inbox(visit: Visit) -> Response:
    intent_id, skipped = _number(visit, "intent"), _number(visit, "skip") or 0
    inbox = questions.inbox(visit.journal, intent_id, most=_PAGE, skipped=skipped)
    return visit.render("questions", inbox=inbox, intent_id=intent_id, skipped=skipped)


def _question_id(visit: Visit) -> str:
    return check_name(visit.request.path_params["question"], "a question's id")


def _form(visit: Visit) -> Response:
    question = questions.open_question(visit.journal, question_id := _question_id(visit))
    fields = forms.fields_of(question.schema)
    return visit.render("question", id=question_id, question=question, fields=fields)


def _answer(visit: Visit) -> Response:
    question = questions.open_question(visit.journal, question_id := _question_id(visit))
    value = forms.value_of(forms.fields_of(question.schema), visit.form)
    said = visit.request.state.operator, visit.form.get("reason", "").strip()
    intent_id = questions.answer(
        visit.journal, question_id, value, reason=": ".join(filter(None, said))
    )
    # The intent's page shows what came of it, such as a refusal by the handler's own validation.
    return visit.go_to(f"/intents/{intent_id}")


ROUTES = [
    route("/questions", _inbox),
    route("/questions/{question}", _form, is_dialog=True),
    route("/questions/{question}", _answer, "POST"),
]
