"""An answer approves what was asked, and nothing that a step has computed since."""

import itertools

import pytest

from journal import RetryPolicy, admin


@pytest.mark.parametrize(
    ("amounts", "paid"),
    [([100, 100, 100], [100, 100]), ([100, 200], []), ([100, 100, 200], [100])],
    ids=["the same", "changed before the answer is read", "changed on a retry"],
)
def test_a_step_that_asks_pays_only_the_amount_that_was_approved(journal, amounts, paid):
    quotes, payments = itertools.chain(amounts, itertools.repeat(amounts[-1])), []

    def buy(intent):
        if intent.ask("approve", f"Pay {(amount := next(quotes))}?", returns=bool):
            payments.append(amount)
        if len(payments) == 1:
            raise OSError("the reply was lost")

    order = journal.operation("order", retry=RetryPolicy(delay=0))(
        lambda intent, _: intent.step("buy", buy, intent)
    )
    record = order.submit(None)
    journal.recover()
    [question] = journal.questions()
    journal.answer(question.token, True)
    journal.work(until_idle=True, poll=0.02)

    assert (question.prompt, payments) == ("Pay 100?", paid)
    if amounts[-1] == 100:
        assert journal.get(record.id).state == "done"
    else:
        assert "another prompt" in admin.status(journal).stuck[0].reason


def test_a_question_with_a_made_up_name_keeps_that_name_on_a_replay(journal):
    tokens = []

    @journal.operation("approve", retry=RetryPolicy(delay=0))
    def approve(intent, _):
        answer = intent.ask(intent.unique_name("approval"), "Pay?", notify=tokens.append)
        if not replays:
            replays.append(answer)
            raise OSError
        return answer

    replays, record = [], approve.submit(None)
    journal.recover()
    journal.answer(tokens[0], "yes")
    journal.work(until_idle=True)
    assert (journal.get(record.id).result, len(tokens)) == ("yes", 1)
