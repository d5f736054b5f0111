"""What one intent has cost, and the budgets that bind it."""

import json
from collections.abc import Mapping

import msgspec

from journal.model.records import Row
from journal.model.usage import as_number, spelled
from journal.store.database import Tx
from journal.store.queries import budgets, usage


class Allowance(msgspec.Struct, frozen=True):
    """One unit of a budget, and how much of it has been spent.

    Attributes:
        intent_id: The intent that has the budget.
        unit: What is counted, such as tokens.
        used: What that intent and its descendants have spent.
        allowed: What they may spend.
    """

    intent_id: int
    unit: str
    used: float
    allowed: float

    @property
    def is_spent(self) -> bool:
        """True if nothing is left."""
        return self.used >= self.allowed

    def __str__(self) -> str:
        return f"{spelled(self.used)} of {spelled(self.allowed)} {self.unit}"


def allowances(tx: Tx, row: Row) -> list[Allowance]:
    """Of the row's own budget and its ancestors', nearest first."""
    allowed = budgets.load(tx, {row.id, *json.loads(row.budgets or "[]")})
    used = usage.totals(tx, list(allowed)) if allowed else {}
    return [
        Allowance(owner, unit, as_number(used.get(owner, {}).get(unit, 0)), as_number(amount))
        for owner in sorted(allowed, reverse=True)
        for unit, amount in sorted(allowed[owner].items())
    ]


def in_words(amounts: Mapping[str, float], *, is_brief: bool = False) -> str:
    """Brief, it leaves out the parts of `tokens`, such as `input_tokens`."""
    has_total = is_brief and "tokens" in amounts
    return ", ".join(
        f"{spelled(amount)} {unit}"
        for unit, amount in amounts.items()
        if not (has_total and unit.endswith("_tokens"))
    )
