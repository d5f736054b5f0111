"""The judge of generated handlers objects to each type of breach, in logs written by hand."""

import ast
import sys
from pathlib import Path

import pytest
from replay import judge, log, shapes
from replay.log import Entry
from replay.shapes import Emit, Operation, Race, Receive, Send, Step, Timeout, Transact, Try

DECLINED = ["StepError of 2 1"]
KILL = [Entry("kill")]


def enter(visit, part="body"):
    return [Entry("enter", 0, visit, [part, 1])]


def leave(visit, *errors, behind=()):
    return [Entry("leave", 0, visit, None if errors else [0, visit], [*errors], behind=[*behind])]


def step(number, visit, run=1, basis=None, errors=()):
    """The call, the start, the end and the outcome."""
    key, value = str(number), None if errors else [number, run]
    return [
        Entry("call", number, visit, key=key, basis=basis or {}),
        Entry("start", number, visit, key=key),
        Entry("end", number, visit, value, [*errors]),
        Entry("raised" if errors else "got", number, visit, value, [*errors], key),
    ]


def row(state, result=None):
    return [Entry("row", 0, value={"id": 1, "state": state, "result": result})]


def retry(visit, behind=()):
    return leave(visit, "OwnError of 9", behind=behind) + enter(visit + 1)


def rules(body, entries, **options):
    plan = shapes.Plan(Operation(tuple(body), **options))
    return [breach.rule for breach in judge.judge(plan, enter(1) + entries)]


PAYMENT = [Try((Step(),), (Step(),))]  # 2 is the card, and 3 the invoice.
CARD_FAILS = step(2, 1, errors=DECLINED)
INVOICE = step(3, 1, basis={"2": {"errors": DECLINED}})
RACE = [Race(((Step(),), (Step(),))), Step(), Step()]
POSTED = [Entry("post", 1, value="inbox"), Entry("call", 1, 1, key="1")]

# The rule, the handler, and its log.
BREACHES = {
    "another winner": (
        judge.CHANGED,
        RACE,
        step(4, 1, basis={"1": [0]}) + retry(1) + step(5, 2, basis={"1": [1]}),
    ),
    "another winner in the result": (
        judge.CHANGED,
        RACE,
        [
            *step(4, 1, basis={"1": [0]}),
            *retry(1),
            Entry("leave", 0, 2, [0, 2], basis={"1": [1]}),
            *row("done", [0, 2]),
        ],
    ),
    "card and invoice": (judge.JOINED, PAYMENT, CARD_FAILS + INVOICE + retry(1) + step(2, 2, 2)),
    "card and invoice, after a kill": (
        judge.JOINED,
        PAYMENT,
        CARD_FAILS + INVOICE[:2] + KILL + enter(2) + step(2, 2, 2),
    ),
    "another's result": (judge.NOT_ITS_OWN, [Step()], [Entry("got", 1, 1, [2, 1])]),
    "a second success": (judge.TWICE, [Step()], step(1, 1)[:3] + retry(1) + step(1, 2, 2)),
    "a second success that no kill excuses": (
        judge.TWICE,
        [Step()],
        step(1, 1) + KILL + enter(2) + step(1, 2, 2)[:3],
    ),
    "at most once": (
        judge.ONCE,
        [Step(at_most_once=True)],
        step(1, 1)[:2] + KILL + enter(2) + step(1, 2, 2),
    ),
    "overlapping attempts": (judge.BESIDE, [Step()], step(1, 1)[:2] + retry(1)),
    "the same error for ever": (
        judge.NOT_RETRIED,
        PAYMENT,
        [each for visit in (1, 2, 3) for each in leave(visit, *DECLINED) + enter(visit + 1)],
    ),
    "two permits": (judge.LIMIT, [Step(limit="a"), Step(limit="a")], step(1, 1)[:2] + step(2, 1)),
    "a cancelled receive keeps its message": (
        judge.LOST,
        [Receive()],
        [*POSTED, Entry("raised", 1, 1, errors=["CancelledError"]), Entry("unread", value=[])],
    ),
    "two receives get one message": (
        judge.DOUBLED,
        [Receive(), Receive()],
        [*POSTED, Entry("got", 1, 1, 1), Entry("got", 2, 1, 1), Entry("unread", value=[])],
    ),
    "two sends": (judge.WRITES, [Send()], [Entry("outbox", value=[[1, 7], [1, 8]])]),
    "no commit": (judge.WRITES, [Transact()], [*step(1, 1), Entry("books", value=[])]),
    "two emits": (judge.WRITES, [Emit()], [Entry("stream", 0, value=[[1, None, False]] * 2)]),
    "a handler after its undo": (
        judge.UNDO,
        [],
        leave(1, "Rejected no") + enter(2, "undo") + leave(2) + enter(3),
    ),
    "a strange error": (judge.UNEXPLAINED, [Send()], [Entry("raised", 1, 1, errors=["KeyError"])]),
    "attempts left": (judge.UNEXPLAINED, [], leave(1, "OwnError of 9") + row("failed")),
    "still pending": (judge.OPEN, [], row("pending")),
}

ALLOWED = {
    "an error that nothing was built on": (PAYMENT, CARD_FAILS + retry(1) + step(2, 2, 2)),
    "an error that ended the attempt": (
        PAYMENT,
        CARD_FAILS + INVOICE + retry(1, behind=["2"]) + step(2, 2, 2),
    ),
    "a result that a kill cut off": ([Step()], step(1, 1)[:3] + KILL + enter(2) + step(1, 2, 2)),
    "a timer between calls": (
        [Timeout(), Step(), Step()],
        [
            Entry("unrecordable", 1, 1),
            *step(2, 1, basis={"1": "timed out"}),
            *retry(1),
            *step(3, 2, basis={"1": "in time"}),
        ],
    ),
}


@pytest.mark.parametrize("case", BREACHES)
def test_the_judge_objects(case):
    rule, body, entries = BREACHES[case]
    assert rules(body, entries) == [rule]


def test_the_judge_objects_to_an_undo_that_never_ran():
    assert rules([], leave(1, "Rejected no") + row("rejected"), undo=()) == [judge.UNDO]


@pytest.mark.parametrize("case", ALLOWED)
def test_the_judge_allows(case):
    assert rules(*ALLOWED[case]) == []


@pytest.mark.parametrize("module", [judge, log, shapes])
def test_the_judge_shares_no_code_with_the_product(module):
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text())))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert imported - sys.stdlib_module_names <= {"replay", "msgspec"}
