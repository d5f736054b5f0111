"""What has been spent, and budgets."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from journal.admin import access
from journal.admin.access import JournalLike
from journal.engine import budgets as binding
from journal.engine.actions import check_reason
from journal.engine.core import Engine
from journal.engine.redactor import Redactor
from journal.model import usage as amounts
from journal.model.errors import InvalidInput
from journal.model.text import check_name
from journal.store.database import Tx
from journal.store.queries import budgets as stored_budgets
from journal.store.queries import intents
from journal.store.queries import usage as stored_usage

FIELDS = ("day", "kind", "group", "label")
_COLUMNS = dict(zip(FIELDS, ("day", "kind", "group_name", "label"), strict=True))
_MOST_DAYS, _MOST_BUDGETS, _MOST_HELD = 36_600, 10_000, 20


class Usage(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One total. A field that it was not asked to be split by is None.

    Attributes:
        day: The day in UTC, as in `2030-01-31`.
        kind: The kind of the intents that reported it.
        group: Their group, or an empty string.
        label: What was given to `spend`, such as a model, or an empty string.
        unit: What the amount is of.
        amount: An `int` if it is whole.
    """

    day: str | None = None
    kind: str | None = None
    group: str | None = None
    label: str | None = None
    unit: str
    amount: float


class BudgetUse(msgspec.Struct, frozen=True):
    """An intent's budget, and how much of it is gone.

    Attributes:
        id: The intent's id.
        kind: Its kind.
        key: Its key, if it has one.
        state: Its state.
        budget: What its tree may spend, by unit. Empty if it has no budget.
        used: What its tree has spent, in any unit.
        is_spent: Whether it has run out in some unit.
        waiting: How many intents wait for it to be raised.
    """

    id: int
    kind: str
    key: str | None
    state: str
    budget: dict[str, float]
    used: dict[str, float]
    is_spent: bool
    waiting: int


def usage(
    journal: JournalLike,
    *,
    by: Iterable[str] = ("day", "kind", "group"),
    days: int | None = None,
    kind: str | None = None,
    group: str | None = None,
    label: str | None = None,
    unit: str | None = None,
) -> list[Usage]:
    """Total what the domain's intents have spent, pruned ones too.

    Args:
        journal: The journal to read.
        by: What to split by, besides the unit: any of `day`, `kind`, `group` and `label`.
        days: Count only this many days, up to today in UTC. By default, all.
        kind: Count only this kind.
        group: Count only this group.
        label: Count only this label.
        unit: Count only this unit.

    Returns:
        The totals, sorted by the fields of `by` and then by unit.

    Raises:
        InvalidInput: `by` names something else, or `days` is less than 1.
    """
    fields = tuple(dict.fromkeys(each for each in ([by] if isinstance(by, str) else by)))
    fields = tuple(each for each in fields if each != "unit")
    if unknown := [each for each in fields if each not in FIELDS]:
        raise InvalidInput(f"usage can be split by {', '.join(FIELDS)}; not by {unknown[0]!r:.80}")
    if days is not None and (type(days) is not int or not 1 <= days <= _MOST_DAYS):
        raise InvalidInput(f"days must be a whole number from 1 to {_MOST_DAYS:,}, not {days!r}")
    chosen = {"kind": kind, "group_name": group, "label": label, "unit": unit}
    given = {
        name: value and check_name(value, name.removesuffix("_name"))
        for name, value in chosen.items()
        if value is not None
    }
    domain = journal._engine.domain
    return access.read(journal, lambda tx: totals(tx, fields, days, domain=domain, **given))


def totals(tx: Tx, by: tuple[str, ...], days: int | None, **given: str) -> list[Usage]:
    since = "" if days is None else stored_usage.day_of(max(tx.now - (days - 1) * 86_400, 0))
    found = stored_usage.by_day(tx, tuple(_COLUMNS[each] for each in by), since, **given)
    return [
        Usage(**dict(zip((*by, "unit"), key, strict=True)), amount=amounts.as_number(found[key]))
        for key in sorted(found)
    ]


def held(tx: Tx, domain: str) -> list[tuple[str, str, int, str]]:
    """What waits for budgets: a kind, the budget, a count and the reason. The largest few."""
    found = sorted(stored_budgets.waiting(tx, domain), key=lambda each: -each[2])
    shown, rest = found[:_MOST_HELD], Counter[str]()
    spent = stored_budgets.spent(tx, [each[0] for each in shown]) if shown else []
    words = {each.intent_id: each.words for each in spent}
    for _, kind, count in found[_MOST_HELD:]:
        rest[kind] += count
    return [
        *(
            (kind, f"budget {id}", count, f"waiting for {words.get(id, 'a higher budget')}")
            for id, kind, count in shown
        ),
        *((kind, "budget", count, "waiting for other budgets") for kind, count in rest.items()),
    ]


def budgets(journal: JournalLike, id: int | None = None, *, limit: int = 50) -> list[BudgetUse]:
    """List budgets with their use: first those that intents wait for, then the newest.

    Args:
        journal: The journal to read.
        id: List only this intent, whether or not it has a budget.
        limit: The most to list.

    Returns:
        Each budget, with how much of it is spent.

    Raises:
        InvalidInput: There is no such intent, or `limit` is out of range.
    """
    if type(limit) is not int or not 1 <= limit <= _MOST_BUDGETS:
        raise InvalidInput(f"limit must be from 1 to {_MOST_BUDGETS:,}, not {limit!r}")
    engine = journal._engine

    def query(tx: Tx) -> list[BudgetUse]:
        waiting = Counter[int]()
        for intent_id, _, count in stored_budgets.waiting(tx, engine.domain):
            waiting[intent_id] += count
        if id is not None:
            return _uses(engine, tx, [access.row_of(engine, tx, id).id], waiting)
        ids = dict.fromkeys([*waiting, *stored_budgets.latest(tx, engine.domain, limit)])
        return _uses(engine, tx, list(ids)[:limit], waiting)

    return access.read(journal, query)


def _uses(engine: Engine, tx: Tx, ids: Sequence[int], waiting: Counter[int]) -> list[BudgetUse]:
    allowed, used = stored_budgets.load(tx, ids), stored_usage.totals(tx, ids)
    redactor, found = Redactor(engine, tx), []
    for row in intents.load_all(tx, ids):
        own = allowed.get(row.id, {}), used.get(row.id, {})
        key = row.key and redactor.text(row, row.key)
        is_spent = amounts.first_spent(row.id, *own) is not None
        budget, spent = map(amounts.as_numbers, own)
        found.append(
            BudgetUse(row.id, row.kind, key, row.state, budget, spent, is_spent, waiting[row.id])
        )
    return found


def set_budget(
    journal: JournalLike, id: int, budget: amounts.Budget | None, *, reason: str
) -> BudgetUse:
    """Replace an intent's budget, as `Journal.set_budget` does, and leave why in its history.

    Args:
        journal: The journal that it is in.
        id: The intent's id.
        budget: The most that its tree may spend in all, by unit. None removes the budget.
        reason: Why, for whoever reads the history.

    Returns:
        The budget and its use afterwards.

    Raises:
        InvalidInput: There is no such intent, or the budget has no unit or a bad amount.
    """
    binding.set_budget(access.for_writing(journal), id, budget, check_reason(reason))
    return budgets(journal, id)[0]
