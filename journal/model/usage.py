"""Amounts of usage, kept as whole billionths of a unit, so that sums of money are exact."""

import functools
import os
import re
import threading
from collections.abc import Mapping
from decimal import Context, Decimal
from numbers import Real

import msgspec

from journal.model.errors import InvalidInput
from journal.model.history import CallRecord
from journal.model.text import check_name

Amount = float | Decimal
Budget = Mapping[str, Amount]
Amounts = dict[str, int]
"""Billionths, by unit."""

ONE = 10**9
BUDGET_TOPIC = "budget:"

_MOST_SPENT, _MOST_ALLOWED = 10**12, 10**18
_MOST_UNITS, _LONGEST_NAME_BYTES = 64, 200
_TYPED = re.compile(
    r"([1-9][0-9]{0,2}(,[0-9]{3}){1,6}|[0-9]{1,20}(_[0-9]{3}){0,6})(\.[0-9]{1,20})?"
)
_EXACT = Context(prec=60, traps=[])
"""The application may have lowered the precision of its own."""


class Spend(msgspec.Struct, eq=False):
    """What a step, or a handler outside its steps, has reported under one label."""

    step: str
    label: str
    amounts: Amounts
    mark: int
    """Tells whether it is stored already, after a commit that may or may not have taken place."""
    note: CallRecord | None = None
    """Stored with it, so that a replay does not count it again."""
    was_sent: bool = False


class Meter:
    """What an attempt has spent and not yet stored. Its next write carries that, or its outcome."""

    def __init__(self, payer_id: int) -> None:
        self.payer_id = payer_id
        self.unsaved: list[Spend] = []
        self.counted: dict[str, int] = {}
        """The numbers in its notes, by their names."""
        self._unsent: dict[object, Spend] = {}
        self._lock = threading.Lock()
        self._mark = int.from_bytes(os.urandom(8)) >> 2

    def add(self, step: str, label: str, amounts: Amounts, note: CallRecord | None) -> None:
        with self._lock:
            if (earlier := self._unsent.get(key := (step, label, note and note.name))) is not None:
                add_to(amounts, earlier.amounts)
                self.unsaved.remove(earlier)
            self._mark += 1
            self._unsent[key] = spend = Spend(step, label, amounts, self._mark, note)
            self.unsaved.append(spend)

    def send(self) -> list[tuple[Spend, bool]]:
        """All that is unsaved, each with whether an earlier transaction has had it."""
        with self._lock:
            found = [(each, each.was_sent) for each in self.unsaved]
            for each in self.unsaved:
                each.was_sent = True
            self._unsent.clear()
            return found

    def forget(self, last: Spend) -> None:
        """All up to this one are stored."""
        with self._lock:
            self.unsaved = [each for each in self.unsaved if each.mark > last.mark]


class Spent(msgspec.Struct, frozen=True):
    """A budget that has run out, and in which unit."""

    intent_id: int
    unit: str
    allowed: int

    @property
    def topic(self) -> str:
        return f"{BUDGET_TOPIC}{self.intent_id}"

    @property
    def words(self) -> str:
        amount = in_words({self.unit: self.allowed})
        return f"a higher budget for intent {self.intent_id}, which has spent its {amount}"


def check_spend(amounts: Mapping[str, object]) -> Amounts:
    if not amounts:
        raise InvalidInput("spend needs an amount in some unit, as in spend(tokens=120)")
    return _billionths(amounts, _MOST_SPENT)


def check_budget(budget: object) -> Amounts:
    if not isinstance(budget, Mapping) or not budget:
        raise InvalidInput(
            f'a budget needs an amount in some unit, as in {{"tokens": 1000}}, not {budget!r:.80}'
        )
    for unit in budget:
        check_name(unit, "a budget's unit")
    return _billionths(budget, _MOST_ALLOWED)


def parse_amount(text: str) -> Decimal:
    """What a person has typed. A comma that might be a decimal point is refused."""
    if not _TYPED.fullmatch(digits := text.strip()):
        raise InvalidInput(f"an amount is a number such as 200,000 or 2.50, not {text!r:.80}")
    return Decimal(digits.replace(",", ""))


def check_label(label: str) -> str:
    return _short_name(label if type(label) is str else check_name(label, "a label"), "a label")


@functools.lru_cache(maxsize=1024)
def _short_name(name: str, what: str) -> str:
    if len(check_name(name, what).encode()) > _LONGEST_NAME_BYTES:
        raise InvalidInput(f"{what} may have {_LONGEST_NAME_BYTES} bytes; shorten {name!r:.80}")
    return str.__str__(name)


def _billionths(amounts: Mapping[str, object], most: int) -> Amounts:
    if len(amounts) > _MOST_UNITS:
        raise InvalidInput(f"give at most {_MOST_UNITS} units at once, not {len(amounts):,}")
    found = {}
    for unit, amount in amounts.items():
        if type(amount) is int and 0 <= amount <= most:
            found[_short_name(unit, "a unit")] = amount * ONE
        elif type(amount) is float and 0 <= amount < 1e6:  # Its error is under half a billionth.
            found[_short_name(unit, "a unit")] = round(amount * ONE)
        else:
            found[_short_name(unit, "a unit")] = round(
                _decimal(unit, amount, most).scaleb(9, _EXACT)
            )
    return found


def _decimal(unit: str, amount: object, most: int) -> Decimal:
    """A float counts as the digits that it prints as."""
    number = amount if isinstance(amount, Decimal) else None
    if (
        isinstance(amount, Real)
        and not isinstance(amount, bool)
        and not amount < 0
        and amount <= most
    ):
        number = Decimal(repr(float(amount)))
    if number is None or not number.is_finite() or not 0 <= number <= most:
        is_huge = isinstance(amount, int) and abs(amount) > 10**30
        shown = "one so large" if is_huge else f"{amount!r:.80}"
        raise InvalidInput(f"{unit!r} must be a number from 0 to {most:,}, not {shown}")
    return number


def add_to(total: Amounts, more: Amounts) -> None:
    for unit, amount in more.items():
        total[unit] = total.get(unit, 0) + amount


def first_spent(intent_id: int, allowed: Amounts, used: Amounts) -> Spent | None:
    spent = (unit for unit, amount in allowed.items() if used.get(unit, 0) >= amount)
    return None if (unit := next(spent, None)) is None else Spent(intent_id, unit, allowed[unit])


def as_number(billionths: int) -> float:
    """An `int` if it is whole."""
    return billionths / ONE if billionths % ONE else billionths // ONE


def as_numbers(amounts: Amounts) -> dict[str, float]:
    return {unit: as_number(amounts[unit]) for unit in sorted(amounts)}


def spelled(number: float) -> str:
    """With separators, and never with an exponent."""
    return f"{Decimal(repr(number)):,f}"


def in_words(amounts: Amounts) -> str:
    return ", ".join(f"{spelled(number)} {unit}" for unit, number in as_numbers(amounts).items())
