"""`intent.ask`: one answer, of the right type, in time."""

import asyncio
import contextlib
import enum
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import msgspec
import pytest
from support import eventually

from journal import (
    Failed,
    InvalidInput,
    Journal,
    QuestionClosed,
    RetryPolicy,
    admin,
    step,
)
from journal.testing import FakeClock

AT_ONCE = RetryPolicy(delay=0)


@dataclass
class Refund:
    cents: int
    note: str = ""

    def __post_init__(self):
        if self.cents % 100:
            raise ValueError("whole dollars only")


class Colour(enum.Enum):
    RED = "red"


def asked(journal, returns=bool, **options):
    """Park an intent on a question, and return its id and the token."""

    @journal.operation("ask", retry=AT_ONCE)
    def ask(intent, _):
        return repr(intent.ask("refund", {"cents": 500}, returns=returns, **options))

    record = ask.submit(None, subject="order")
    journal.recover()
    [question] = journal.questions(record.id)
    return record.id, question.token


def finished(journal, intent_id):
    journal.recover()
    return journal.result(intent_id, timeout=0)


def refusal(journal, token, value=True):
    with pytest.raises(QuestionClosed) as raised:
        journal.answer(token, value)
    assert raised.value.reason in str(raised.value)
    return raised.value.reason


@pytest.fixture
def local(tmp_path):
    with FakeClock() as clock, Journal(tmp_path / "journal.db") as journal:
        yield journal, clock


def test_the_first_answer_wins_from_a_journal_without_the_handler(journal, target):
    tokens = []
    intent_id, token = asked(journal, notify=lambda token: tokens.append(token) or threading.Lock())
    with Journal(target) as outsider:
        [question] = outsider.questions()
        assert (question.kind, question.subject, question.name) == ("ask", "order", "refund")
        assert (question.prompt, question.schema) == ({"cents": 500}, {"type": "boolean"})
        outsider.answer(token, False)
        assert refusal(outsider, token) == "answered"
        assert outsider.questions() == []
    assert finished(journal, intent_id) == "False"
    assert refusal(journal, token) == "answered"
    assert tokens == [token]


def test_of_many_answers_at_once_one_is_taken(journal):
    intent_id, token = asked(journal, int)

    def answer(number):
        with contextlib.suppress(QuestionClosed):
            journal.answer(token, number)
            return number

    with ThreadPoolExecutor(6) as pool:
        [winner] = filter(None, pool.map(answer, range(1, 7)))
    assert finished(journal, intent_id) == str(winner)


def test_an_unknown_token_is_refused_and_not_quoted(journal, target):
    _, token = asked(journal)
    wrong = token[:-1] + ("0" if token[-1] != "0" else "1")
    with Journal(target, "elsewhere") as other_domain:
        assert other_domain.questions() == []
        for where, given in (journal, wrong), (journal, 7), (journal, ""), (other_domain, token):
            with pytest.raises(InvalidInput) as raised:
                where.answer(given, True)
            assert token[:20] not in str(raised.value)
    assert len(journal.questions()) == 1


@pytest.mark.parametrize(
    ("returns", "wrong", "right"),
    [
        (bool, ["yes", 1, None], True),
        (Literal["a", "b"], ["c"], "b"),
        (Annotated[int, msgspec.Meta(gt=0)], [0, 1.5, True], 1),
        (date, ["tomorrow"], date(2030, 1, 31)),
        (Colour, ["blue"], Colour.RED),
        (dict[str, int], [{"a": "b"}], {"a": 1}),
        (tuple[int, str], [[1], ["a", 1]], [1, "a"]),
        (Refund | None, [{}, {"cents": 100, "nte": "misspelt"}], Refund(100)),
        (int | None, ["1"], None),
    ],
)
def test_an_answer_of_the_wrong_type_leaves_it_open(local, returns, wrong, right):
    journal, _ = local
    intent_id, token = asked(journal, returns)
    for value in *wrong, object():
        with pytest.raises(InvalidInput):
            journal.answer(token, value)
    journal.answer(token, right)
    assert finished(journal, intent_id) == repr(tuple(right) if type(right) is list else right)


def test_pydantic_types_have_a_schema_too(local):
    pydantic, (journal, _) = pytest.importorskip("pydantic"), local

    class Line(pydantic.BaseModel):
        unit_count: int = pydantic.Field(ge=1, alias="unitCount")

    intent_id, token = asked(journal, list[Line])
    with pytest.raises(InvalidInput, match="at least 1"):
        journal.answer(token, [{"unit_count": 0}])
    journal.answer(token, [Line(unitCount=2)])
    assert finished(journal, intent_id) == "[Line(unit_count=2)]"


def test_what_only_the_type_itself_refuses_opens_it_again(journal):
    intent_id, token = asked(journal, Refund)
    journal.answer(token, {"cents": 150})
    journal.recover()
    [question] = journal.questions()
    assert (question.token, question.problem) == (token, "whole dollars only")
    journal.answer(token, {"cents": 200})
    assert finished(journal, intent_id) == repr(Refund(200))


def test_an_answer_in_time_wins_however_late_it_is_read(local):
    journal, clock = local
    intent_id, token = asked(journal, timeout=60)
    clock.advance(59)
    journal.answer(token, True)
    clock.advance(3600)
    assert finished(journal, intent_id) == "True"


def test_an_uncaught_timeout_fails_at_once_and_a_retry_asks_anew(local):
    (journal, clock), tokens = local, []
    intent_id, token = asked(journal, timeout=60, notify=tokens.append)
    clock.advance(60)
    assert (journal.questions(), refusal(journal, token)) == ([], "timed out")
    with pytest.raises(Failed, match="TimeoutError: no answer to 'refund'"):
        finished(journal, intent_id)
    assert tokens == [token]

    admin.retry(journal, intent_id, reason="someone is there now")
    journal.recover()
    assert refusal(journal, token) == "timed out"
    journal.answer(tokens[1], True)
    assert finished(journal, intent_id) == "True"


def test_a_race_with_the_timeout_has_one_winner_on_every_replay(journal):
    seen, tokens = {}, {}

    @journal.operation("race", retry=AT_ONCE)
    def race(intent, number: int):
        try:
            notify = lambda token: tokens.setdefault(number, token)  # noqa: E731
            outcome = intent.ask("q", "?", timeout=number * number / 500, notify=notify)
        except TimeoutError:
            outcome = "timed out"
        seen.setdefault(number, []).append(outcome)
        intent.step("after", int)
        if len(seen[number]) == 1:
            raise OSError

    with ThreadPoolExecutor(1) as pool:
        for number in range(8):
            running, told = pool.submit(race.run, number), "in time"
            try:
                journal.answer(eventually(lambda n=number: tokens.get(n)), told)
            except QuestionClosed as closed:
                told = closed.reason
            running.result()
            assert seen[number] == [told, told]


def test_a_caught_timeout_frees_the_name_and_its_token_stays_dead(local):
    (journal, clock), tokens = local, []

    @journal.operation("remind")
    def remind(intent, _):
        while True:
            with contextlib.suppress(TimeoutError):
                return intent.ask("approve", "?", timeout=60, notify=tokens.append)

    record = remind.submit(None)
    for _ in range(3):
        clock.advance(60)
        journal.recover()
    assert [refusal(journal, each) for each in tokens[:-1]] == ["timed out"] * 2
    journal.answer(tokens[-1], "third")
    assert finished(journal, record.id) == "third"


def test_cancelling_the_intent_closes_it_and_a_retry_opens_it_again(journal):
    intent_id, token = asked(journal)
    journal.cancel(intent_id)
    assert (journal.questions(), refusal(journal, token)) == ([], "cancelled")
    admin.retry(journal, intent_id, reason="by mistake")
    journal.recover()
    journal.answer(token, True)
    assert finished(journal, intent_id) == "True"


def test_the_loser_of_a_race_between_questions_is_cancelled(journal):
    tokens = {}

    @journal.operation("either")
    async def either(intent, _):
        async def ask(who):
            async def notify(token):
                tokens[who] = token

            return await intent.aask(who, "?", notify=notify)

        tasks = [asyncio.create_task(ask(who)) for who in ("ada", "bo")]
        [first], [other] = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        other.cancel()
        await asyncio.wait([other])
        return first.result(), await intent.astep("look", refusal, journal, tokens["ada"])

    async def main():
        running = asyncio.create_task(either.arun(None))
        await asyncio.to_thread(eventually, lambda: len(tokens) == 2)
        assert len(await journal.aquestions()) == 2
        await journal.aanswer(tokens["bo"], "from bo")
        return await running

    with pytest.warns(UserWarning, match="tuple"):
        assert asyncio.run(main()) == ["from bo", "cancelled"]


def test_a_question_is_cancelled_with_the_step_around_it(journal):
    tokens = []

    @journal.operation("agent")
    async def agent(intent, _):
        async def tool():
            return await intent.aask("q", "?", notify=tokens.append)

        task = asyncio.create_task(intent.astep("tool", tool))
        await asyncio.to_thread(eventually, lambda: tokens)
        assert len(await journal.aquestions()) == 1
        task.cancel()
        await asyncio.wait([task])
        return await intent.astep("look", refusal, journal, tokens[0])

    assert agent.run(None) == "cancelled"


def test_an_undo_may_ask_and_closes_the_handlers_question(journal):
    @journal.operation("book")
    def book(intent, _):
        intent.ask("go", "Book it?")

    book.undo(lambda intent, _: intent.ask("go", "Refund it?"))
    record = book.submit(None)
    journal.recover()
    [first] = journal.questions()
    journal.cancel(record.id)
    journal.recover()
    [second] = journal.questions()
    assert (refusal(journal, first.token), second.prompt) == ("cancelled", "Refund it?")
    journal.answer(second.token, True)
    journal.recover()
    assert journal.get(record.id).state == "cancelled"


def test_notify_is_tried_again_with_the_same_token(journal):
    tokens = []

    @step
    def page(token):
        tokens.append(token)
        if len(tokens) < 3:
            raise ConnectionError

    @journal.operation("ask", retry=AT_ONCE)
    def ask(intent, _):
        return intent.step("tool", lambda: intent.ask("q", "?", notify=page))

    record = ask.submit(None)
    for _ in range(3):
        journal.recover()
    [question] = journal.questions()
    journal.answer(question.token, "yes")
    assert (finished(journal, record.id), tokens) == ("yes", [question.token] * 3)


def test_a_caught_error_of_notify_closes_the_question_and_is_replayed(journal):
    tokens = []

    @journal.operation("ask", retry=AT_ONCE)
    async def ask(intent, _):
        async def fail(token):
            tokens.append(token)
            raise ConnectionError

        with contextlib.suppress(ConnectionError):
            await intent.aask("pager", "?", notify=lambda token: fail(token))
        return await intent.aask("inbox", "?")

    record = ask.submit(None)
    journal.recover()
    [question] = journal.questions()
    assert refusal(journal, tokens[0]) == "cancelled"
    journal.answer(question.token, 1)
    assert (finished(journal, record.id), len(tokens)) == (1, 1)


def test_a_fork_puts_its_own_question(journal):
    tokens = []

    @journal.operation("ask")
    def ask(intent, _):
        return [intent.ask(name, "?", notify=tokens.append) for name in ("first", "second")]

    original = ask.submit(None)
    journal.recover()
    journal.answer(tokens[0], "kept")
    journal.recover()
    fork = journal.fork(original.id, from_step="second")
    journal.recover()
    assert [each.token for each in journal.questions()] == tokens[1:]
    journal.answer(tokens[2], "fork")
    assert finished(journal, fork.id) == ["kept", "fork"]
    assert [each.intent_id for each in journal.questions()] == [original.id]


def test_an_answer_that_comes_as_the_intent_parks_is_not_missed(journal):
    @journal.operation("ask")
    def ask(intent, _):
        try:
            return intent.ask("q", "?")
        finally:
            for question in journal.questions():
                journal.answer(question.token, "just in time")

    record = ask.submit(None)
    journal.recover()
    assert finished(journal, record.id) == "just in time"


@pytest.mark.parametrize(
    "options", [{"name": ""}, {"prompt": object()}, {"timeout": -1}, {"notify": "ada"}]
)
def test_bad_arguments_ask_nothing(local, options):
    journal, _ = local

    @journal.operation("ask")
    def ask(intent, _):
        with pytest.raises(InvalidInput):
            intent.ask(**{"name": "q", "prompt": "?"} | options)
        return journal.questions()

    assert ask.run(None) == []
