"""The inbox: its forms, and what it keeps from viewers."""

import contextlib
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal

import msgspec
import pytest
from playwright.sync_api import expect

from console.serving import HOSTILE, press, problem
from journal import admin, console

pytestmark = pytest.mark.slow


@dataclass
class Decision:
    approved: bool
    cents: Annotated[int, msgspec.Meta(le=500)]
    method: Literal["card", "credit"] | None
    by: date
    note: str = "none"
    share: float = 1.0
    tags: list[str] = field(default_factory=list)


def test_a_form_made_from_the_type_answers_once(browse, journal):
    @journal.operation("refund")
    def refund(intent, _) -> Decision:
        return intent.ask(HOSTILE, HOSTILE, returns=Decision)

    refund.submit(None)
    journal.recover()
    page = browse(console.app(journal, authorize=lambda request, access: "ada"))
    page.goto("/")
    page.get_by_role("link", name="Questions").click()
    expect(page.locator("#questions")).to_contain_text(HOSTILE)
    press(page, "Answer")
    page.get_by_label("No", exact=True).check()
    page.get_by_label("cents").fill("900")
    page.get_by_label("by").fill("2030-01-31")
    page.get_by_label("share").fill(".5")
    page.get_by_label("tags").fill('["late"]')
    page.get_by_role("button", name="Send").click()
    expect(problem(page)).to_contain_text("at most 500")
    page.get_by_label("cents").fill("400")
    page.get_by_label("Note for the timeline").fill("checked")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#history")).to_contain_text("ada: checked")
    journal.recover()
    assert journal.result(1) == Decision(False, 400, None, date(2030, 1, 31), "none", 0.5, ["late"])


def test_a_form_that_was_left_open_does_not_answer_the_next_question(page, journal):
    @journal.operation("refund")
    def refund(intent, _):
        return [intent.ask(name, "?", returns=bool) for name in ("small", "large")]

    refund.submit(None)
    journal.recover()
    page.goto("/intents/1")
    press(page, "Answer its question")
    page.get_by_label("Yes").check()
    journal.answer(journal.questions()[0].token, False)
    journal.recover()
    page.get_by_role("button", name="Send").click()
    expect(problem(page)).to_contain_text("already answered")
    assert [each.name for each in journal.questions()] == ["large"]


def test_a_viewer_gets_no_token_no_secret_and_no_way_to_answer(browse, journal):
    mail = journal.operation("mail")(lambda intent, link: link)

    @journal.operation("refund", redact=["card"])
    def refund(intent, order):
        def refuse(token):
            raise ConnectionError(f"could not post /answer/{token}")

        def notify(token):
            intent.emit({"link": token})
            mail.run(f"/answer/{token}")
            with contextlib.suppress(ConnectionError):
                intent.step("post", refuse, token)

        intent.ask("refund", f"Refund to {order['card']}?", notify=notify)

    refund.submit({"card": "4111111111111111"})
    journal.recover()
    [question] = journal.questions()
    page = browse(console.app(journal, authorize=lambda request, access: access == "look"))
    page.goto("/questions")
    expect(page.locator("#questions")).to_contain_text("Refund to [redacted]?")
    expect(page.get_by_role("button", name="Answer")).to_have_count(0)
    form = "/questions/" + page.locator("#questions li").get_attribute("id").partition("-")[2]
    paths = "/questions", form, "/intents/1", "/intents/2", "/intents", "/failures"
    responses = [page.request.get(path) for path in paths]
    assert all(each.ok for each in responses)
    for text in *(each.text() for each in responses), admin.report(journal):
        assert question.token[4:16] not in text
        assert "4111111111111111" not in text
    posted = page.request.post(form, form={"answer": "1"}, headers={"Origin": page.address})
    assert (posted.status, journal.questions()) == (403, [question])
    assert not any(question.token in (each.error or "") for each in journal.steps(1))
