"""What a step returns comes back equal, in the first run and in a replay, declared or not."""

import collections
import dataclasses
import enum
import json
import os
import sys
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AnyUrl, BaseModel, Field, RootModel, SecretStr
from support import sql

from journal import InvalidInput, RetryPolicy, Step, Uncertain, ValueChanged
from journal.model.codec import Codec

pytestmark = pytest.mark.filterwarnings("error::journal.ValueChanged")
T = TypeVar("T")


class Usage(BaseModel, extra="allow"):
    tier: Literal["free", "paid"] | None = None
    tokens: int = 0
    _trace: str = ""


class Page(BaseModel, Generic[T]):
    items: list[T]


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    left: Any
    right: Any = None


class Box(msgspec.Struct):
    content: Any


class Point(NamedTuple):
    x: Any


class Access(enum.Flag):
    READ = 1
    WRITE = 2


def traced(usage):
    usage._trace = "t-1"
    return usage


def replayed(journal, step, function):
    """What the first run and a replay get from one call of the function."""
    seen, calls = [], []

    @journal.operation("op", retry=RetryPolicy(delay=0))
    def op(intent, _):
        seen.append(intent.step(step, function, calls))
        if len(seen) == 1:
            raise ConnectionError

    op.run(None, key="k")
    assert len(calls) == 1
    return seen


RESULTS = {
    "a tuple": (1, ("a", [2])),
    "half a character": {"cut \ud83d": ["\\ud83d é 😀 \udc00\ud83d\ude00"]},
    "numbers": [float("inf"), float("nan"), -0.0, Decimal("1.10"), 1j],
    "keys": {1: "a", "1": "b", (2, 3): None, None: b"\x89PNG"},
    "containers": [{1}, frozenset(), collections.deque([1], 2), collections.Counter("aab")],
    "times": [datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")), date.max],
    "others": [uuid.UUID(int=1), timedelta(1), Path("a"), AnyUrl("https://example.com/")],
    "enums": [Access.READ, Access.READ | Access.WRITE, Access(0)],
    "records": Pair(Box(Point(b"")), RootModel[list[int]]([1])),
    "a generic model": Page[Usage](items=[Usage(tokens=1, more={"a": 1})]),
    "a model that its class would refuse": [Usage.model_construct(tier="new")],
    "a private attribute": traced(Usage()),
    "JSON that looks like notes": {"$journal": {"types": ["tuple", 0]}, "$value": []},
    "a record that looks like notes": collections.OrderedDict({"$value": 1}),
}


@pytest.mark.parametrize("case", RESULTS)
def test_a_result_of_no_declared_type_comes_back_equal(journal, case):
    value = RESULTS[case]
    first, second = replayed(journal, "get", lambda calls: calls.append(1) or value)
    assert repr(first) == repr(second) == repr(value)
    assert case == "numbers" or first == second == value


@pytest.mark.parametrize(
    "value",
    [Usage(), Usage(tier=None), Usage.model_construct(tier="new"), traced(Usage(tokens=0, a=1))],
)
@pytest.mark.parametrize("step", ["get", Step("get", returns=Usage)], ids=["bare", "declared"])
def test_a_model_keeps_which_fields_were_set(journal, step, value):
    for each in replayed(journal, step, lambda calls: calls.append(1) or value):
        assert (each, each.model_fields_set) == (value, value.model_fields_set)


@pytest.mark.parametrize(
    ("hint", "value"),
    [(str, None), (list[int], (1,)), ("Unknown", {"a": 1}), (str | datetime, datetime.max)],
)
def test_a_steps_annotation_is_only_a_hint(journal, hint, value):
    def get(calls):
        return calls.append(1) or value

    get.__annotations__["return"] = hint
    assert replayed(journal, "get", get) == [value, value]


def test_plain_json_must_fit_a_type_that_was_asked_for(journal):
    @journal.operation("op")
    def op(intent, tier) -> int:
        return intent.step(Step("get", returns=Usage), lambda: {"tier": tier, "tokens": "2"}).tokens

    assert op.run("paid") == 2
    with pytest.raises(Uncertain, match=r"Usage\.tier"):
        op.run("other")


def test_an_operations_result_is_kept_too(journal, target):
    @journal.operation("op")
    def op(intent, _) -> tuple[str, Usage]:
        return "cut \ud83d", Usage.model_construct(tier="new")

    assert (
        op.run(None, key="k")
        == op.run(None, key="k")
        == ("cut \ud83d", Usage.model_construct(tier="new"))
    )
    [(text,)] = sql(target, "SELECT result FROM journal_intents")
    assert json.loads(text)["$value"] == ["cut \\ud83d", {"tier": "new", "tokens": 0, "_trace": ""}]


def test_a_result_whose_class_has_gone_holds_the_row(journal, target):
    @journal.operation("op", retry=RetryPolicy(delay=0))
    def op(intent, _):
        try:
            intent.step("get", lambda: Pair(1))
        except Exception:
            return "another branch"
        intent.receive("never")

    op.submit(None, key="k")
    journal.recover()
    sql(target, "UPDATE journal_steps SET result = replace(result, 'Pair', 'Gone')")
    journal.messages.send("never", 1)
    journal.recover()
    row = journal.get("op", "k")
    assert row.state == "pending" and "test_results.Gone" in row.error


class Login(BaseModel):
    password: SecretStr | None = None
    token: str = Field("", exclude=True)


@pytest.mark.parametrize("value", [Login(password="hunter2"), Login(token="hunter2"), [object()]])
def test_a_secret_or_a_live_object_is_not_stored(value):
    with pytest.raises(InvalidInput, match=r"no JSON form|excluded") as raised:
        Codec(role="step").encode(value, "it")
    assert "hunter2" not in str(raised.value)


def test_only_a_subclass_with_no_data_of_its_own_changes_form():
    class Text(str):
        pass

    text = Text("a")
    with pytest.warns(ValueChanged, match="Text comes back as str"):
        assert Codec(role="step").encode([text], "it")[1] == ["a"]
    text.language = "en"
    with pytest.raises(InvalidInput, match="Text has no JSON form"):
        Codec(role="step").encode([text], "it")


def stored_as(module, name, fields='"a":1'):
    tree = json.dumps(["record", [module, name], 0, 0, None, None])
    return f'{{"$journal": {{"types":{tree}}},\n{fields}}}'


@dataclasses.dataclass
class Loud:
    a: int
    b: list[int] = dataclasses.field(default_factory=list)

    def __post_init__(self):
        pytest.fail("it ran")

    __setattr__ = __post_init__


@dataclasses.dataclass
class Drawn:
    a: int
    b: int = dataclasses.field(default_factory=lambda: pytest.fail("it ran"))


def test_stored_text_imports_nothing_and_runs_nothing(tmp_path, monkeypatch):
    (tmp_path / "vendor_types.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("vendor_types", "Thing"), ("pathlib", "Path"), ("json", "loads"):
        with pytest.raises(ValueError, match="no such class is loaded"):
            Codec().decode(stored_as(*name))
    assert "vendor_types" not in sys.modules
    assert vars(Codec().decode(stored_as(__name__, "Loud"))) == {"a": 1, "b": []}
    with pytest.raises(ValueError, match="gained the field 'b'"):
        Codec().decode(stored_as(__name__, "Drawn"))


def test_a_class_that_a_script_stored_is_found_in_the_imported_module():
    assert type(Codec().decode(stored_as("__main__", "Loud"))) is Loud


@pytest.mark.slow
def test_any_mixture_comes_back_equal():
    text = st.text(st.characters(exclude_categories=()), max_size=4)
    times = st.datetimes(timezones=st.sampled_from([None, UTC, ZoneInfo("Australia/Lord_Howe")]))
    leaves = st.one_of(
        *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), text, times),
        *(st.binary(max_size=3), st.decimals(allow_nan=False), st.timedeltas()),
        st.builds(Usage, tokens=st.integers()) | st.builds(Usage, tier=st.none()),
    )
    values = st.recursive(
        leaves,
        lambda inner: st.one_of(
            st.lists(inner, max_size=3),
            st.tuples(inner),
            st.dictionaries(text | st.integers(), inner, max_size=3),
            *(st.builds(cls, inner) for cls in (Pair, Box, Point)),
            st.builds(Page, items=st.lists(inner, max_size=3)),
        ),
        max_leaves=8,
    )

    def fields_set(value):
        inner = getattr(value, "items", None) if isinstance(value, Page) else value
        own = getattr(value, "model_fields_set", None)
        return own, [fields_set(each) for each in inner] if type(inner) is list else None

    cases = int(os.environ.get("JOURNAL_VALUE_CASES", 150))

    @settings(derandomize=True, deadline=None, database=None, max_examples=cases)
    @given(values, st.sampled_from([Any, Page, list[Usage], Pair, Page[Usage] | None]))
    def round_trip(value, declared):
        for role in "hinted step", "input":
            try:
                text, first = Codec(declared, role=role).encode(value, "it")
            except InvalidInput as error:  # This module makes a warning an error.
                was_converted = declared is not Any and "comes back as" in str(error)
                assert role == "input" or (was_converted and "ValueChanged" in str(error))
                continue
            second = Codec(declared).decode(text)
            assert (repr(first), fields_set(first)) == (repr(second), fields_set(second))
            if declared is Any or type(value) is declared:
                assert (first, fields_set(first)) == (value, fields_set(value))

    round_trip()
