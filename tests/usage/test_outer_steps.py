"""A step that makes durable calls and also pays for itself."""

import pytest

from journal import Failed, RetryPolicy, Step, admin

THRICE = RetryPolicy(attempts=3, delay=0)


@pytest.fixture(params=["the step", "the operation"])
def answer(request):
    """The paying step, under a retry of its own or under its operation's."""
    return Step("answer", retry=THRICE if request.param == "the step" else None)


def test_each_try_counts_what_it_pays_around_its_inner_steps(journal, answer):
    billed = []

    @journal.operation("job", retry=THRICE)
    def job(intent, _: int):
        def pay(tokens):
            billed.append(tokens)
            intent.spend(tokens=tokens)

        def search_and_ask():
            pay(1)
            intent.step("search", pay, 10)
            pay(100)
            raise ValueError("the reply is not JSON")

        intent.step(answer, search_and_ask)

    with pytest.raises(Failed):
        job.run(0)
    assert journal.usage(1) == {"tokens": sum(billed)} == {"tokens": 313}


def test_its_tries_stop_at_the_budget(journal, answer):
    billed = []

    @journal.operation("job", retry=THRICE)
    def job(intent, _: int):
        def search_and_ask():
            intent.step("search", list)
            billed.append(10)
            intent.spend(tokens=10)
            raise ValueError("the reply is not JSON")

        intent.step(answer, search_and_ask)

    record = job.submit(0, budget={"tokens": 15})
    journal.work(until_idle=True)
    assert (journal.get(record.id).state, billed) == ("pending", [10, 10])


def test_what_it_reports_between_inner_steps_is_replayed_by_every_try(journal, answer):
    tries = []

    def flaky():
        tries.append(None)
        if len(tries) < 3:
            raise OSError
        return 10

    @journal.operation("job", retry=THRICE)
    def job(intent, _: int):
        def both():
            intent.spend(tokens=intent.step("first", lambda: 1))
            intent.log.info("halfway")
            intent.spend(tokens=intent.step("second", flaky))

        intent.step(answer, both)

    job.run(0)
    assert journal.usage(1) == {"tokens": 11}
    assert [line.message for line in admin.show(journal, 1).log] == ["halfway"]
