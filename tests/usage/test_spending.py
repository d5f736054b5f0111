"""What `spend` counts, and what the totals make of it."""

import asyncio
import functools
import math
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal, localcontext

import pytest
from support import eventually, sql

from journal import Defer, Failed, InvalidInput, Journal, RetryPolicy, Step, admin

AT_ONCE = RetryPolicy(delay=0)


def run(journal, operation, payload=0, **options):
    operation.run(payload, key="k", **options)
    return journal.get(operation.kind, "k").id


def test_each_try_counts_and_no_replay_does(journal):
    tries = []

    def call(intent, fails):
        tries.append(None)
        intent.spend(tokens=10)
        if len(tries) in fails:
            raise OSError("billed all the same")

    @journal.operation("job", retry=AT_ONCE)
    def job(intent, _: int):
        intent.spend(credits=1)
        intent.step(Step("a", retry=AT_ONCE), call, intent, {1, 2})
        intent.spend(credits=2)
        intent.step("b", call, intent, {4})
        intent.spend(credits=4)
        if intent.fence < 4:
            raise Defer(0)

    assert journal.usage(run(journal, job)) == {"credits": 7, "tokens": 50}
    assert len(tries) == 5


def test_each_attempt_of_a_handler_with_no_steps_counts(journal):
    @journal.operation("job", retry=RetryPolicy(attempts=3, delay=0))
    def job(intent, _: int):
        intent.spend(tokens=10)
        raise OSError

    with pytest.raises(Failed):
        run(journal, job)
    assert journal.usage(1) == {"tokens": 30}


def test_a_spend_in_an_outer_step_counts_once(journal):
    @journal.operation("job", retry=AT_ONCE)
    def job(intent, _: int):
        def outer():
            intent.spend(before=1)
            intent.spend(after=intent.step("inner", lambda: 5))
            if intent.fence < 3:
                raise Defer(0)
            intent.spend(after=100)

        intent.step("outer", outer)

    assert journal.usage(run(journal, job)) == {"before": 1, "after": 105}


def test_what_follows_a_call_that_is_tried_again_is_new(journal):
    @journal.operation("job", retry=AT_ONCE)
    def job(intent, _: int):
        try:
            cost = intent.step("call", lambda: 100 // (intent.fence > 2))
        except ZeroDivisionError:
            intent.spend(tokens=1)
            raise
        intent.spend(tokens=cost)

    assert journal.usage(run(journal, job)) == {"tokens": 102}


def test_steps_that_time_out_or_are_cancelled_count(journal):
    may_end = threading.Event()

    @journal.operation("job")
    async def job(intent, _: int):
        began = asyncio.Event()

        async def hang():
            intent.spend(cancelled=1)
            began.set()
            await asyncio.Event().wait()

        def late():
            may_end.wait(30)
            intent.spend(late=1)

        task = asyncio.create_task(intent.astep("hang", hang))
        await began.wait()
        task.cancel()
        await asyncio.wait([task])
        with pytest.raises(TimeoutError):
            await intent.astep(Step("late", timeout=0.01), late)
        may_end.set()

    assert journal.usage(run(journal, job)) == {"cancelled": 1, "late": 1}


def test_a_thread_that_outlives_its_handler_still_counts(journal):
    may_end = threading.Event()

    @journal.operation("job")
    def job(intent, _: int):
        report = lambda: may_end.wait(30) and intent.spend(tokens=3)  # noqa: E731
        intent.step("start", threading.Thread(target=report).start)

    intent_id = run(journal, job)
    may_end.set()
    assert eventually(lambda: journal.usage(intent_id)) == {"tokens": 3}


def test_threads_side_by_side_count_once_through_a_replay(journal):
    @journal.operation("job", retry=AT_ONCE)
    def job(intent, _: int):
        def part(n):
            intent.spend(parts=1)
            intent.step(f"call {n}", lambda: intent.spend(tokens=n))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(part, range(4)))
        if intent.fence == 1:
            raise OSError

    assert journal.usage(run(journal, job)) == {"parts": 4, "tokens": 6}


def test_a_callback_on_a_thread_from_outside_counts_for_each_step(journal):
    with ThreadPoolExecutor(1) as pool:
        requests, replies = queue.Queue(), queue.Queue()
        pool.submit(lambda: [replies.put(each()) for each in iter(requests.get, None)])

        @journal.operation("job", retry=AT_ONCE)
        def job(intent, _: int):
            for name in "ab"[: intent.fence]:
                report = functools.partial(intent.spend, tokens=1)
                intent.step(name, lambda: requests.put(report) or replies.get(timeout=30))  # noqa: B023
            if intent.fence == 1:
                raise OSError

        try:
            assert journal.usage(run(journal, job)) == {"tokens": 2}
        finally:
            requests.put(None)


def test_a_fork_counts_only_what_it_runs(journal):
    @journal.operation("job")
    def job(intent, _: int):
        for name, cost in (("a", 1), ("b", 10), ("c", 100)):
            intent.step(name, lambda cost=cost: intent.spend(inside=cost))
            intent.spend(outside=cost)

    original = run(journal, job)
    fork = journal.fork(original, from_step="c").id
    journal.recover()
    assert journal.usage(original) == {"inside": 111, "outside": 111}
    assert journal.usage(fork) == {"inside": 100, "outside": 100}


def test_a_tree_holds_children_of_every_sort_and_a_shared_one_once(journal):
    @journal.operation("leaf")
    def leaf(intent, n: int):
        intent.step("call", lambda: intent.spend(tokens=n))

    @journal.operation("branch")
    def branch(intent, _: int):
        leaf.run(1, key="shared")
        leaf.submit(10)
        intent.map("many", leaf, [100, 100])

    @journal.operation("root")
    def root(intent, _: int):
        branch.run(0, key="first")
        branch.run(0, key="second")

    top = run(journal, root)
    journal.recover()
    assert journal.usage(journal.get("branch", "first").id) == {"tokens": 211}
    assert journal.usage(journal.get("branch", "second").id) == {"tokens": 210}
    assert asyncio.run(journal.ausage(top)) == {"tokens": 421}


def test_an_attended_operation_counts_for_its_caller(journal):
    @journal.operation("node", attended=True)
    def node(intent, tokens: int):
        intent.step("call", lambda: intent.spend(tokens=tokens))

    @journal.operation("graph")
    def graph(intent, _: int):
        intent.step("first", node.run, 1, key="plain")
        intent.step("second", node.run, 10, key="bound", budget={"tokens": 100})

    assert journal.usage(run(journal, graph)) == {"tokens": 11}
    assert journal.usage(journal.get("node", "bound").id) == {"tokens": 10}


def test_money_adds_up_exactly_in_every_total(journal, target):
    @journal.operation("leaf")
    def leaf(intent, count: int):
        def call(model):
            with localcontext(prec=2):
                intent.spend(model, usd=0.1, bytes=10**12)
                intent.spend(model, eur=Decimal("1.000000001"))

        for n in range(count):
            intent.step(f"call {n}", call, f"model {n % 2}")

    @journal.operation("root")
    def root(intent, _: int):
        for count in (64, 66, 3):  # More than are kept apart from the running totals.
            leaf.run(count)

    expected = {"usd": 13.3, "eur": 133.000000133, "bytes": 133 * 10**12}
    assert journal.usage(run(journal, root, group="acme")) == expected
    assert {each.unit: each.amount for each in admin.usage(journal)} == expected
    by_label = admin.usage(journal, by=["group", "label"], kind="leaf", unit="usd", days=2)
    expected_by_label = [("acme", "model 0", 6.7), ("acme", "model 1", 6.6)]
    assert [(each.group, each.label, each.amount) for each in by_label] == expected_by_label
    columns = "group_name, label, sum(amount) FROM journal_usage WHERE unit = 'usd'"
    in_sql = sql(target, f"SELECT {columns} GROUP BY group_name, label ORDER BY label")
    assert [(group, label, float(usd)) for group, label, usd in in_sql] == expected_by_label
    assert admin.usage(Journal(target, domain="other")) == []


@pytest.mark.parametrize(
    "amounts",
    [
        {},
        {"tokens": -1},
        {"tokens": math.nan},
        {"tokens": math.inf},
        {"tokens": Decimal("sNaN")},
        {"tokens": 10**5000},
        {"tokens": -(10**5000)},
        {"tokens": None},
        {"tokens": "1"},
        {"tokens": True},
        {"": 1},
        {"a\0": 1},
        {"a" * 201: 1},
        {"tokens": 1, "label": 5},
    ],
    ids=lambda _: "",
)
def test_a_bad_amount_is_refused_and_not_paid_for_again(tmp_path, amounts):
    with Journal(tmp_path / "journal.db") as journal:

        @journal.operation("job", retry=AT_ONCE)
        def job(intent, _: int):
            def call():
                intent.spend(calls=1)
                intent.spend(**amounts)

            intent.step(Step("call", retry=AT_ONCE), call)

        with pytest.raises(Failed) as raised:
            run(journal, job)
        assert isinstance(raised.value.__cause__, InvalidInput)
        assert journal.usage(1) == {"calls": 1}


def test_checking_a_deploy_counts_nothing(journal):
    @journal.operation("job")
    def job(intent, _: int):
        intent.step("a", lambda: intent.spend(tokens=1))
        intent.spend(tokens=10)
        for _ in range(is_deployed):
            intent.spend(tokens=100)
        intent.sleep("long", 3600)

    is_deployed, intent_id = False, job.submit(0).id
    journal.recover()
    is_deployed = True
    admin.check_deploy(journal)
    assert journal.usage(intent_id) == {"tokens": 11}


def test_erasing_keeps_the_totals_and_no_name_of_a_step(journal, target):
    @journal.operation("job")
    def job(intent, _: int):
        intent.step("mail ann@example.com", lambda: intent.spend(tokens=1))

    intent_id = run(journal, job)
    admin.erase(journal, admin.Filter(ids=[intent_id]), reason="asked for")
    assert journal.usage(intent_id) == {"tokens": 1}
    for table in ("recent", "steps"):
        assert sql(target, f"SELECT step FROM journal_usage_{table}") == []
