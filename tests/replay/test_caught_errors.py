"""A caught error is history, and one that ends the attempt is retried."""

import asyncio
import contextlib
import sys
from http import HTTPStatus

import pytest
from replay.tools import AT_ONCE, Flaky, from_outside
from support import in_child

import journal as api
from journal import Defer, Journal, Rejected, RetryPolicy


@pytest.mark.parametrize("depth", ["at the top", "inside a step"])
def test_a_step_that_defers_does_not_bring_back_one_that_was_given_up(
    journal, finish, effects, depth
):
    def ship():
        if effects[effects.do("ship")] == 1:
            raise Defer(0)

    @journal.operation("order", retry=AT_ONCE)
    def order(intent, _):
        def body():
            gift = None
            with contextlib.suppress(Flaky):
                gift = intent.step("gift", effects.do, "gift", fails=1)
            label = intent.step("label", lambda: f"with {gift}")
            intent.step("ship", ship)
            return [gift, label]

        return body() if depth == "at the top" else intent.step("all", body)

    assert (finish(order).result, effects) == ([None, "with None"], {"gift": 1, "ship": 2})


@pytest.mark.parametrize("reason", ["own error", "step error", "defer", "sleep"])
def test_a_fallback_that_ran_is_not_joined_by_what_it_replaced(journal, finish, effects, reason):
    @journal.operation("pay", retry=AT_ONCE)
    def pay(intent, _):
        try:
            paid = intent.step("card", effects.do, "card", fails=1)
        except Flaky:
            paid = intent.step("invoice", effects.do, "invoice")
        effects.do("end", fails=reason == "own error")
        intent.step("ship", effects.do, "ship", fails=reason == "step error")
        if reason == "defer" and effects["end"] == 1:
            raise Defer(0)
        intent.sleep("rest", 0.01 * (reason == "sleep"))
        return paid

    assert finish(pay).result == "invoice"
    assert (effects["card"], effects["invoice"]) == (1, 1)


@pytest.mark.parametrize("how", ["await", "gather", "helpers", "group", "thread", "child", "send"])
def test_any_durable_call_of_an_except_block_keeps_its_error(journal, effects, how):
    @journal.operation("child")
    async def child(intent, _):
        pass

    @journal.operation("pay", retry=AT_ONCE)
    async def pay(intent, _):
        async def invoice():
            await intent.astep("invoice", effects.do, "invoice")

        try:
            paid = await intent.astep("card", effects.do, "card", fails=1)
        except Flaky:
            paid = "otherwise"
            match how:
                case "await":
                    await invoice()
                case "gather":
                    await asyncio.gather(intent.astep("invoice", effects.do, "invoice"))
                case "helpers":
                    await asyncio.gather(invoice())
                case "group":
                    async with asyncio.TaskGroup() as group:
                        group.create_task(invoice())
                case "thread":
                    await asyncio.to_thread(intent.step, "invoice", effects.do, "invoice")
                case "child":
                    await child.arun(None)
                case "send":
                    await journal.messages.asend("billing", "invoice")
        effects.do("end", fails=1)
        return paid

    assert (pay.run(None), effects["card"]) == ("otherwise", 1)


@pytest.mark.parametrize("then_fails", [0, 1])
def test_only_what_was_approved_is_published(journal, finish, effects, then_fails):
    @journal.operation("research", retry=AT_ONCE)
    def research(intent, _):
        found = []
        for source in "abc":
            with contextlib.suppress(Flaky):
                found.append(intent.step(source, effects.do, source, fails=source == "b"))
        journal.messages.send("approvers", found)
        try:
            intent.receive("approval")
        except api.Suspended:
            from_outside(journal.messages.send, "approval", "yes", key="approval")
            raise
        effects.do("end", fails=then_fails)
        return intent.step("publish", lambda: found)

    assert finish(research).result == ["a", "c"]
    assert [message.body for message in journal.messages.undelivered("approvers")] == [["a", "c"]]
    assert effects["b"] == 1


def test_a_caught_error_outlasts_another_steps_error(journal, finish, effects):
    @journal.operation("optional", retry=AT_ONCE)
    def optional(intent, _):
        extra = None
        with contextlib.suppress(Flaky):
            extra = intent.step("extra", effects.do, "extra", fails=1)
        return [extra, intent.step("main", effects.do, "main", fails=1)]

    assert finish(optional).result == [None, "main"]
    assert effects == {"extra": 1, "main": 2}


@pytest.mark.parametrize("how", ["itself", "in a group", "as a cause", "after a step"])
def test_an_error_that_ends_the_attempt_is_retried(journal, finish, effects, how):
    @journal.operation("retried", retry=AT_ONCE)
    def retried(intent, _):
        try:
            return intent.step("fetch", effects.do, "fetch", fails=2)
        except Flaky as error:
            if how == "in a group":
                raise ExceptionGroup("all", [ExceptionGroup("some", [error])]) from None
            if how == "as a cause":
                raise RuntimeError("wrapped") from error
            if how == "after a step":
                intent.step("alert", effects.do, "alert")
            raise

    assert (finish(retried).result, effects["fetch"]) == ("fetch", 3)


def test_a_retry_loop_by_hand_is_replayed_turn_by_turn(journal, finish, effects):
    @journal.operation("loop", retry=AT_ONCE)
    def loop(intent, _):
        errors = []
        for _ in range(5):
            try:
                answer = intent.step("fetch", effects.do, "fetch", fails=2)
                break
            except Flaky as error:
                errors.append(str(error))
        intent.step("end", effects.do, "end", fails=1)
        return [*errors, answer]

    assert finish(loop).result == ["fetch failed on run 1", "fetch failed on run 2", "fetch"]
    assert effects["fetch"] == 3


def test_a_retry_loop_by_hand_that_fell_back_is_not_tried_again(journal, finish, effects):
    @journal.operation("pay", retry=AT_ONCE)
    def pay(intent, _):
        with contextlib.suppress(Flaky):
            intent.step("card", effects.do, "card", fails=2)
        try:
            paid = intent.step("card", effects.do, "card", fails=2)
        except Flaky:
            paid = intent.step("invoice", effects.do, "invoice")
        effects.do("the handler's own code", fails=1)
        return paid

    assert finish(pay).result == "invoice"
    assert (effects["card"], effects["invoice"]) == (2, 1)


def test_a_collected_error_outlasts_a_replay_that_fails_before_its_fallback(journal, effects):
    @journal.operation("pay", retry=AT_ONCE)
    async def pay(intent, _):
        card = asyncio.ensure_future(intent.astep("card", effects.do, "card", fails=1))
        await asyncio.wait([card])
        if intent.attempt == 2:
            raise api.StorageError("an outage, which asks for no step to be tried again")
        if card.exception():
            await intent.astep("invoice", effects.do, "invoice")
        await intent.astep("end", effects.do, "end", fails=1)

    pay.run(None)
    assert (effects["card"], effects["invoice"]) == (1, 1)


@pytest.mark.parametrize("first_turn", ["fails", "is cancelled"])
@pytest.mark.parametrize("name", ["fetch", "fetch>", "fetch>2"])
@pytest.mark.slow
def test_a_retry_loop_by_hand_that_succeeded_is_not_paid_again(journal, effects, first_turn, name):
    @journal.operation("loop", retry=AT_ONCE)
    async def loop(intent, _):
        async def fetch():
            effects.do("fetch", fails=first_turn == "fails")
            if effects["fetch"] == 1:
                patience.reschedule(0)
                await asyncio.sleep(3600)
            return effects["fetch"]

        answer = None
        while answer is None:
            with contextlib.suppress(Flaky, TimeoutError):
                async with asyncio.timeout(None) as patience:
                    answer = await intent.astep(name, fetch)
        effects.do("end", fails=1)
        return answer

    assert (loop.run(None), effects["fetch"]) == (2, 2)


class Refusal(Exception):
    made = 0

    def __init__(self, code, *, response):
        super().__init__(f"refused with {code}")
        Refusal.made += 1
        self.code, self.response = code, response


def replayed(journal, error):
    """The error as the first run saw it, and as its replay did."""
    seen = []

    def fail():
        raise error

    @journal.operation("catches", retry=AT_ONCE)
    def catches(intent, _):
        try:
            intent.step("fail", fail)
        except Exception as caught:
            seen.append(caught)
            intent.step("fallback", int)
        if len(seen) == 1:
            raise Flaky

    catches.run(None)
    return seen


def test_an_error_is_rebuilt_without_its_constructor(journal):
    error = Refusal(429, response=object())
    made = Refusal.made
    first, second = replayed(journal, error)
    assert first is error
    assert (type(second), second.args, second.code) == (Refusal, ("refused with 429",), 429)
    assert Refusal.made == made


@pytest.mark.parametrize(
    "error",
    [
        KeyError("name"),
        FileNotFoundError(2, "No such file", "a.txt"),
        TimeoutError(),
        ValueError("nul \0 and a lone \ud800"),
        Rejected("no"),
        ExceptionGroup("two", [KeyError("a"), ExceptionGroup("one", [Flaky("b")])]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_replayed_error_takes_the_same_except_clause(journal, error):
    def shape(each):
        return (
            type(each),
            getattr(each, "errno", None),
            [*map(shape, getattr(each, "exceptions", ()))],
        )

    _, second = replayed(journal, error)
    assert second is not error
    assert shape(second) == shape(error)
    if not isinstance(error, ValueError):
        assert str(second) == str(error)


@pytest.mark.filterwarnings("error")
def test_an_error_keeps_its_arguments_and_attributes(journal):
    error = Flaky(("a", 1))
    vars(error).update(status=HTTPStatus.GONE, body=b"raw", wait=float("inf"))
    _, second = replayed(journal, error)
    assert (second.args, repr(vars(second))) == (error.args, repr(vars(error)))


def test_an_error_keeps_its_words_when_what_they_are_made_of_is_lost(journal):
    first, second = replayed(journal, UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad byte"))
    assert isinstance(second, UnicodeDecodeError)
    assert (str(second), second.reason) == (str(first), "bad byte")


def test_an_error_of_a_local_class_takes_the_same_except_clause(journal):
    class Local(Flaky):
        pass

    _, second = replayed(journal, Local("here"))
    assert isinstance(second, Local)


@pytest.mark.slow
def test_a_stored_error_imports_nothing(database, tmp_path, monkeypatch):
    (tmp_path / "vendor_errors.py").write_text("class Declined(LookupError): pass")
    monkeypatch.syspath_prepend(tmp_path)

    def register(journal):
        def charge():
            import vendor_errors

            raise vendor_errors.Declined("no funds")

        @journal.operation("pay")
        def pay(intent, _):
            try:
                intent.step("charge", charge)
            except LookupError as error:
                return [str(error), intent.receive("go")]

        return pay

    def park():
        with Journal(*database) as journal:
            register(journal).submit(None, key="pay")
            journal.recover()

    assert in_child(park) == 0
    with Journal(*database) as journal:
        journal.messages.send("go", "on")
        assert register(journal).run(None, key="pay") == ["no funds", "on"]
    assert "vendor_errors" not in sys.modules


def test_a_steps_own_policy_retries_it_and_its_last_error_is_history(journal, finish, effects):
    @journal.operation("own", retry=AT_ONCE)
    def own(intent, _):
        policy = RetryPolicy(attempts=3, delay=0)
        good = intent.step(api.Step("good", retry=policy), effects.do, "good", fails=2)
        try:
            bad = intent.step(api.Step("bad", retry=policy), effects.do, "bad", fails=3)
        except Flaky as error:
            bad = str(error)
        effects.do("end", fails=1)
        return [good, bad]

    assert finish(own).result == ["good", "bad failed on run 3"]
    assert effects == {"good": 3, "bad": 3, "end": 2}


def test_a_caught_timeout_is_history(journal, finish, effects):
    @journal.operation("impatient", retry=AT_ONCE)
    async def impatient(intent, _):
        try:
            answer = await intent.astep(api.Step("slow", timeout=0.05), effects.slowly, "slow", 60)
        except TimeoutError:
            answer = await intent.astep("fallback", effects.do, "fallback")
        effects.do("end", fails=1)
        return answer

    assert finish(impatient).result == "fallback"
    assert effects["slow"] <= 1
