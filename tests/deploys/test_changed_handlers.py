"""The table in `docs/deploys.md`: a row is left open by one handler, and resumed by another."""

import asyncio
import contextlib

import pytest
from support import sql

from journal import Defer, Journal, Rejected, RetryPolicy, Step, admin, step

effects = []


def pay(name):
    effects.append(name)
    return name


def ship(name):
    return pay(name)


@step
def ask(prompt):
    return pay(prompt)


@step(was="ask")
def query(prompt):
    return pay(prompt)


@step(was="a")
def once_named(name):
    return pay(name)


@pytest.fixture(autouse=True)
def no_effects():
    effects.clear()


def steps(*names, function=pay):
    def body(intent, child):
        for name in names:
            intent.step(name, function, getattr(name, "name", name))

    return body


def both(first, second):
    return lambda intent, child: (first(intent, child), second(intent, child))


def in_scope(body, name="checkout"):
    def scoped(intent, child):
        with intent.scope(name):
            body(intent, child)

    return scoped


def in_step(name, body):
    return lambda intent, child: intent.step(name, lambda: body(intent, child))


def children(*calls):
    return lambda intent, child: [child.run(name, key=key) for name, key in calls]


def mapped(name):
    return lambda intent, child: intent.map(name, child, ["a"])


def asks(*prompts, function=ask):
    def body(intent, child):
        assert [function(each) for each in prompts] == list(prompts)

    return body


def patched(body):
    return lambda intent, child: intent.patched("p") and body(intent, child)


def once(name):
    return Step(name, at_most_once=True)


NEW, OLD, HELD = Step("new", was="old"), Step("old", was="new"), ("pending", [])
CHANGES = {
    "a step is added": (steps("a"), both(steps("b", function=ship), steps("a")), ("done", ["b"])),
    "one with the same function is added after": (steps("a"), steps("a", "b"), ("done", ["b"])),
    "or before": (steps("a"), steps("b", "a"), HELD),
    "under a patch": (steps("a"), both(patched(steps("b")), steps("a")), ("done", [])),
    "that the row is not past": (
        steps("a"),
        both(steps("a"), patched(steps("b"))),
        ("done", ["b"]),
    ),
    "steps are removed and reordered": (steps("a", "b", "c"), steps("c", "a"), ("done", [])),
    "a step is renamed": (steps("old"), steps("new"), HELD),
    "and says so": (steps("old"), steps(NEW), ("done", [])),
    "and is rolled back": (steps(NEW), steps(OLD), ("done", [])),
    "with its function too": (steps(once("a")), steps(once("b"), function=ship), HELD),
    "a lambda's step is renamed": (in_step("x", steps("a")), in_step("y", steps("a")), HELD),
    "a step is moved into a scope": (steps("a"), in_scope(steps("a")), HELD),
    "or into a step": (steps("a"), in_step("x", steps("a")), HELD),
    "or out of one that is removed": (in_step("x", steps("a")), steps("a"), HELD),
    "a step becomes a sleep": (steps("a"), lambda intent, _: intent.sleep("a", 0), ("failed", [])),
    "a map is renamed": (mapped("x"), mapped("y"), HELD),
    "a child is moved": (children(("a", None)), in_scope(children(("a", None))), HELD),
    "a child gets another payload": (children(("a", None)), children(("b", None)), ("failed", [])),
    "a child with a key comes first": (
        children(("a", None)),
        children(("b", "b"), ("a", None)),
        ("done", ["b"]),
    ),
    "@step calls are reordered": (asks("a", "b"), asks("b", "a"), ("done", [])),
    "one is removed": (asks("a", "b"), asks("b"), ("done", [])),
    "one gets other arguments": (asks("a"), asks("b"), HELD),
    "one is added before another": (asks("a"), asks("b", "a"), HELD),
    "its function is renamed": (asks("a", "b"), asks("a", "b", function=query), ("done", [])),
    "a named step becomes one": (steps("a"), asks("a", "b", function=once_named), ("done", ["b"])),
}


@contextlib.contextmanager
def deployed(body, target="journal.db", *, finishes=True):
    effects.clear()
    with Journal(target) as journal:
        child = journal.operation("child")(lambda intent, name: pay(name))

        @journal.operation("order", retry=RetryPolicy(delay=0))
        def order(intent, _):
            body(intent, child)
            if not finishes:
                raise Defer(0)

        order.submit(None, key="k")
        yield journal


def resume(journal):
    journal.recover()
    return journal.get("order", "k").state, effects


def deploy(body, target="journal.db", **options):
    with deployed(body, target, **options) as journal:
        return resume(journal)


@pytest.mark.parametrize("change", CHANGES)
def test_an_open_row_does_what_the_page_says_and_the_check_foretells(change):
    before, after, expected = CHANGES[change]
    assert deploy(before, finishes=False)[0] == "pending"
    with deployed(after) as journal:
        foretold = {each.effect for each in admin.check_deploy(journal).findings} - {"unchecked"}
        assert effects == []
        assert resume(journal) == expected
    is_beyond_the_check = change in ("or into a step",)
    troubles = {"pending": {"held"}, "failed": {"fails"}, "done": set()}
    assert foretold == (set() if is_beyond_the_check else troubles[expected[0]])


@pytest.mark.parametrize("change", [name for name, each in CHANGES.items() if each[2] == HELD])
def test_a_held_row_goes_on_after_a_rollback(change):
    before, after, _ = CHANGES[change]
    deploy(before, finishes=False)
    deploy(after)
    assert deploy(before) == ("done", [])


@pytest.mark.usefixtures("with_tables")
def test_a_held_row_spends_no_attempt_and_status_names_both_calls(target):
    deploy(steps("old"), target, finishes=False)
    for _ in range(2):
        assert deploy(steps("new"), target) == HELD
    [stuck] = admin.status(Journal(target)).stuck
    assert "'new' looks like the recorded call 'old'" in stuck.reason
    assert "journal match" in stuck.remedy
    assert sql(target, "SELECT attempt FROM journal_intents") == [(0,)]
    assert deploy(steps(NEW), target) == ("done", [])


ANSWERS = {
    "a renamed step": (steps("old"), steps("new"), ["same"], []),
    "an added one": (steps("a"), steps("b", "a"), ["new"], ["b"]),
    "two added ones": (steps("a"), steps("b", "c", "a"), ["new", "new"], ["b", "c"]),
    "a removed one": (steps("a"), steps("b", "c"), ["removed"], ["b", "c"]),
    "the second of two": (steps("a", "b"), steps("c", "a"), ["new", "same"], []),
    "a renamed scope": (in_scope(steps("a", "b")), in_scope(steps("a", "b"), "x"), ["same"], []),
    "a moved child": (children(("a", None)), in_scope(children(("a", None))), ["same"], []),
    "a renamed map": (mapped("x"), mapped("y"), ["same"], []),
    "other arguments": (asks("a"), lambda *_: ask("b"), ["same"], []),
    "an added call": (asks("a"), asks("b", "a"), ["new"], ["b"]),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_an_operator_says_which_it_is(case):
    before, after, answers, expected = ANSWERS[case]
    deploy(before, finishes=False)
    with deployed(after) as journal:
        for answer in answers:
            assert resume(journal)[0] == "pending"
            admin.match(Journal("journal.db"), 1, answer, reason="I looked")
        assert resume(journal) == ("done", expected)
        with pytest.raises(admin.Refused, match="is not held for"):
            admin.match(journal, 1, "new", reason="again")


@pytest.mark.usefixtures("with_tables")
def test_an_answer_holds_only_for_the_arguments_that_it_was_given_for(target):
    deploy(asks("a"), target, finishes=False)
    deploy(asks("b"), target)
    admin.match(Journal(target), 1, "same", reason="a typo was mended")
    assert deploy(asks("c"), target) == HELD


def test_a_released_row_may_fail_and_is_retried_by_the_process_that_held_it():
    def fails_once(intent, child):
        steps("new")(intent, child)
        assert intent.attempt > 1

    deploy(steps("old"), finishes=False)
    with deployed(fails_once) as journal:
        resume(journal)
        admin.match(journal, 1, "same", reason="renamed")
        resume(journal)
        assert resume(journal) == ("done", [])


def test_a_skipped_call_is_remembered_until_its_lookalike_comes():
    deploy(steps("old"), finishes=False)
    assert deploy(steps("b", function=ship), finishes=False) == ("pending", ["b"])
    assert deploy(both(steps("b", function=ship), steps("new"))) == HELD


def test_a_patch_keeps_its_answer():
    answers = []

    def new(intent, child):
        answers.append(intent.patched("first"))
        steps("a")(intent, child)
        answers.append(intent.patched("second"))
        steps("b")(intent, child)

    deploy(steps("a"), finishes=False)
    deploy(new, finishes=False)
    deploy(new)
    assert answers == [False, True] * 2


def apology(name, is_down):
    def charge():
        if is_down:
            raise ConnectionError("declined")

    def raising(intent, child):
        try:
            intent.step("charge", charge)
        except ConnectionError as error:
            intent.step(name, pay, "sorry")
            raise Defer(0) from error
        intent.step("receipt", pay, "thanks")

    return raising


def test_a_branch_that_an_error_led_to_is_not_missed_once_that_call_succeeds():
    assert deploy(apology("sorry", is_down=True)) == ("pending", ["sorry"])
    assert deploy(apology("sorry", is_down=False)) == ("done", ["thanks"])


def test_but_it_is_when_the_same_error_comes_again():
    deploy(apology("sorry", is_down=True))
    assert deploy(apology("apologise", is_down=True)) == HELD


def test_a_step_that_finds_its_work_done_need_not_make_its_calls_again():
    def unfinished(intent, child):
        steps("a")(intent, child)
        raise Defer(0)

    deploy(in_step("x", unfinished))
    assert deploy(both(in_step("x", steps()), steps("b"))) == ("done", ["b"])


def test_a_name_given_for_one_value_is_not_given_for_another():
    def runs(*prompts):
        def body(intent, child):
            for prompt in prompts:
                with intent.scope(intent.unique_name("run", about=prompt)):
                    assert intent.step("model", pay, prompt) == prompt

        return body

    deploy(runs("a", "b"), finishes=False)
    assert deploy(runs("c", "a", "b")) == HELD
    assert deploy(runs("b", "a", "c")) == ("done", ["c"])


def test_a_handler_can_hold_its_own_row():
    async def doubtful(intent, _):
        with contextlib.suppress(BaseException):
            await asyncio.gather(asyncio.to_thread(intent.hold, "ask accounts"))

    with Journal("journal.db") as journal:
        journal.operation("order")(doubtful).submit(None, key="k")
        assert resume(journal) == HELD
        assert "ask accounts" in admin.status(journal).stuck[0].reason


def test_a_renamed_step_in_an_undo_is_held_shown_and_released():
    def undone(name, *, finishes):
        journal = Journal("journal.db")

        @journal.operation("order")
        def order(intent, _):
            raise Rejected("out of stock")

        @order.undo
        def refund(intent, _):
            intent.step(name, pay, "refund")
            if not finishes:
                raise Defer(0)

        order.submit(None, key="k")
        return journal

    with undone("old", finishes=False) as journal:
        assert resume(journal) == ("pending", ["refund"])
    with undone("new", finishes=True) as journal:
        assert resume(journal) == ("pending", ["refund"])
        assert "looks like the recorded call 'undo/old'" in admin.status(journal).stuck[0].reason
        admin.match(journal, 1, "same", reason="renamed")
        assert resume(journal) == ("rejected", ["refund"])
        assert journal.get(1).error == "out of stock"
