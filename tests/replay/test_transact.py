"""A transaction's writes and its step's record commit together, exactly once."""

import asyncio
import contextlib
import itertools

import pytest
import sqlalchemy as sa
from replay.tools import AT_ONCE, Flaky
from support import about_the_work, sql

from journal import Failed, InvalidInput, Journal, RetryPolicy, Step
from journal.testing import crash_test, cut_point

_tables = (f"books_{number}" for number in itertools.count())


class Books:
    """A table of the application's own, in the journal's database."""

    def __init__(self, target):
        self._target, self.table = target, next(_tables)
        sql(target, f"CREATE TABLE {self.table} (entry TEXT)")

    def enter(self, connection, entry):
        connection.execute(sa.text(f"INSERT INTO {self.table} VALUES (:entry)"), {"entry": entry})
        return entry

    @property
    def entries(self):
        return sorted(entry for (entry,) in sql(self._target, f"SELECT entry FROM {self.table}"))


@pytest.fixture
def books(database):
    return Books(database[0])


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_its_writes_are_applied_once_under_a_fault_at_every_cut(
    database, books, is_async, record_property
):
    def entering(connection, entry):
        books.enter(connection, entry)
        cut_point("between two writes")
        return books.enter(connection, entry.upper())

    def plain(intent, who):
        return [intent.transact(name, entering, f"{name} {who}") for name in "ab"]

    async def awaited(intent, who):
        return await asyncio.gather(*(intent.atransact(n, entering, f"{n} {who}") for n in "ab"))

    def transfer(directory):
        with Journal(database[0], f"{database[1]} {directory}") as journal:
            operation = journal.operation("transfer", retry=AT_ONCE)(awaited if is_async else plain)
            assert operation.run("x", key="transfer") == ["A X", "B X"]

    cuts = crash_test(
        transfer,
        transfer,
        lambda _: books.entries == ["A X", "B X", "a x", "b x"],
        setup=lambda _: sql(database[0], f"DELETE FROM {books.table}"),
        faults=["kill", "error"],
        where=about_the_work,
    )
    record_property("cuts", len(cuts))
    for label in "between two writes", "before committing step", "after committing step":
        assert any(name.startswith(f"kill: {label}") for name in cuts)


def test_an_error_rolls_it_back_and_a_replay_does_not_repeat_it(journal, finish, books, effects):
    @journal.operation("pay", retry=AT_ONCE)
    def pay(intent, _):
        def debit(connection):
            return books.enter(connection, "debit"), effects.do("debit", fails=1)

        intent.transact("debit", lambda connection: debit(connection)[0])
        effects.do("end", fails=1)

    record = finish(pay)
    assert (books.entries, effects) == (["debit"], {"debit": 2, "end": 2})
    assert [(step.name, step.result) for step in journal.steps(record.id)] == [("debit", "debit")]


def test_a_statement_that_the_database_refuses_may_be_caught(journal, books, effects):
    @journal.operation("pay", retry=AT_ONCE)
    def pay(intent, _):
        def broken(connection):
            books.enter(connection, effects.do("broken"))
            connection.execute(sa.text("SELECT * FROM nowhere"))

        try:
            intent.transact("broken", broken)
        except sa.exc.DBAPIError:
            intent.transact("fallback", books.enter, "fallback")
        effects.do("end", fails=1)

    pay.run(None)
    assert (books.entries, effects["broken"]) == (["fallback"], 1)


def test_it_may_have_a_policy_of_its_own(journal, books, effects):
    @journal.operation("pay", retry=RetryPolicy(attempts=1))
    def pay(intent, _):
        def debit(connection):
            return effects.do(books.enter(connection, "debit"), fails=2)

        return intent.transact(Step("debit", retry=AT_ONCE), debit)

    assert (pay.run(None), books.entries) == ("debit", ["debit"])


def test_one_whose_caller_is_cancelled_meanwhile_is_not_applied_again(journal, books, effects):
    @journal.operation("pay", retry=AT_ONCE)
    async def pay(intent, _):
        def debit(connection):
            call.get_loop().call_soon_threadsafe(call.cancel)
            return books.enter(connection, "debit")

        call = asyncio.create_task(intent.atransact("debit", debit))
        await asyncio.wait([call])
        effects.do("end", fails=1)

    pay.run(None)
    assert books.entries == ["debit"]


MISUSES = {
    "commits": (lambda connection, intent: connection.commit(), "commits for you"),
    "rolls back": (lambda connection, intent: connection.rollback(), "commits for you"),
    "makes a step": (lambda connection, intent: intent.step("in", int), "cannot call the journal"),
    "sends": (
        lambda connection, intent: intent.journal.messages.send("inbox", 1),
        "cannot call the journal",
    ),
    "returns what cannot be stored": (lambda connection, intent: object(), "result"),
}


@pytest.mark.parametrize("misuse", MISUSES)
def test_misuse_says_why_and_writes_nothing(journal, books, misuse):
    act, words = MISUSES[misuse]

    @journal.operation("pay", retry=AT_ONCE)
    def pay(intent, _):
        intent.transact("debit", lambda on: books.enter(on, "debit") and act(on, intent))

    with pytest.raises(Failed, match=words):
        pay.run(None)
    assert books.entries == []


def test_it_may_submit_work_in_its_own_transaction(journal, books, effects):
    ship = journal.operation("ship")(lambda intent, order: effects.do(order))

    @journal.operation("pay", retry=AT_ONCE)
    def pay(intent, _):
        def order(connection, name):
            ship.submit(books.enter(connection, name), connection=connection)
            if name == "refused":
                raise Flaky

        with contextlib.suppress(Flaky):
            intent.transact("refused", order, "refused")
        intent.transact("taken", order, "taken")
        intent.step("end", effects.do, "end", fails=1)

    pay.run(None)
    journal.recover()
    assert (books.entries, effects.without("end")) == (["taken"], {"taken": 1})


@pytest.mark.parametrize(
    ("name", "function"),
    [("a", asyncio.sleep), (Step("a", timeout=1), str), (Step("a", at_most_once=True), str)],
)
def test_what_a_transaction_cannot_honour_is_refused(journal, name, function):
    @journal.operation("pay")
    def pay(intent, _):
        with pytest.raises(InvalidInput, match="transact"):
            intent.transact(name, function)

    pay.run(None)
