"""Storing what was spent, and adding it up.

A spend is one insert into a small table of recent ones, which locks no row that others need. Every
`_FOLD_EVERY`th folds them all into running totals. A reader adds the recent ones to those totals.
"""

import functools
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from journal.model.records import Row
from journal.model.usage import ONE, Amounts, Meter, Spend, add_to
from journal.store.database import Tx
from journal.store.queries import steps
from journal.store.schema.core import intents
from journal.store.schema.usage import budgets, days, recent, spends, trees
from journal.store.sql import Statement, among_ids, as_json, assignments, param

_FOLD_EVERY = 128

decode = msgspec.json.Decoder(Amounts).decode


class Heading(NamedTuple):
    """What the totals of a day are kept by, besides the unit."""

    domain: str
    day: str
    kind: str
    group_name: str
    label: str


def replacing_amounts(table: sa.Table) -> Statement:
    return Statement(
        lambda: table.insert().values(assignments(table, table.c.keys())),
        " ON CONFLICT (intent_id) DO UPDATE SET amounts = excluded.amounts",
    )


def _of_intent(*names: str) -> list[sa.Select[Any]]:
    return [
        sa.select(*(table.c[name] for name in names)).where(table.c.intent_id == param("id"))
        for table in (recent, spends)
    ]


def _deleting(table: sa.Table) -> Statement:
    return Statement(lambda: table.delete().where(among_ids(table.c.intent_id, "ids")))


_FORGET = {table: _deleting(table) for table in (spends, trees, budgets)}
_ADD = Statement(lambda: recent.insert().values(assignments(recent, recent.c.keys()[1:])))
_IS_STORED = Statement(
    lambda: sa.union_all(
        *(each.where(each.selected_columns.mark == param("mark")) for each in _of_intent("mark"))
    )
)
_BY_STEP = Statement(lambda: sa.union_all(*_of_intent("step", "amounts")))
_RECENT = Statement(
    lambda: sa.select(*(recent.c[name] for name in ("id", "intent_id", "day", "label", "amounts")))
)
_FACTS = Statement(
    lambda: sa.select(*(intents.c[name] for name in ("id", "domain", "kind", "group_name"))).where(
        among_ids(intents.c.id, "ids")
    )
)
_KEEP = Statement(
    lambda: spends.insert().from_select(
        spends.c.keys(),
        sa.select(*(recent.c[each.name] for each in spends.c)).where(among_ids(recent.c.id, "ids")),
    ),
    " ON CONFLICT DO NOTHING",
)
_CLEAR = Statement(lambda: recent.delete().where(among_ids(recent.c.id, "ids")))
_TREES = Statement(lambda: sa.select(trees).where(among_ids(trees.c.intent_id, "ids")))
_SAVE_TREE = replacing_amounts(trees)
_ADD_TO_DAY = Statement(
    lambda: days.insert().values(assignments(days, days.c.keys())),
    f" ON CONFLICT ({', '.join(days.primary_key.columns.keys())}) DO UPDATE SET"
    f" whole = {days.name}.whole + excluded.whole,"
    f" billionths = {days.name}.billionths + excluded.billionths",
)


@Statement
def _LINEAGE() -> sa.ClauseElement:
    """A parent's id is below its child's, so the walk can stop at `least`."""
    own = sa.select(intents.c.id, intents.c.parent_id).where(among_ids(intents.c.id, "ids"))
    line = own.cte("line", recursive=True)
    # A subquery, since a join may be planned as a scan of the table.
    above = sa.select(intents.c.parent_id).where(intents.c.id == line.c.parent_id)
    parents = sa.select(line.c.parent_id, above.scalar_subquery().correlate(line))
    line = line.union(parents.where(line.c.parent_id >= param("least")))
    return sa.select(line).order_by(line.c.id.desc())


def day_of(seconds: float) -> str:
    return _day(int(seconds // 86_400))


@functools.lru_cache(maxsize=2)
def _day(number: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(number * 86_400))


def store(tx: Tx, row: Row, meter: Meter, *, is_held: bool = True) -> Spend | None:
    """Store what is unsaved, once however often it is called. The row must be locked.

    Returns the last of it. Unless the row `is_held`, what a replay will come to is left to that.
    """
    spend, must_fold = None, False
    for spend, was_sent in meter.send():
        if spend.note and not is_held:
            continue
        if was_sent and tx.one(_IS_STORED, id=meter.payer_id, mark=spend.mark):
            continue
        if spend.note:
            steps.save(tx, [(row, spend.note)])
        params = {
            "intent_id": meter.payer_id,
            "mark": spend.mark,
            "step": spend.step,
            "label": spend.label,
            "amounts": as_json(spend.amounts),
            "day": day_of(tx.now),
        }
        must_fold |= (tx.insert(_ADD, params) or 0) % _FOLD_EVERY == 0
    if must_fold:
        fold(tx)
    return spend


class _Recent(NamedTuple):
    id: int
    intent_id: int
    day: str
    label: str
    amounts: str


def _recent(tx: Tx) -> list[_Recent]:
    return list(map(_Recent._make, tx.all(_RECENT)))


def fold(tx: Tx) -> None:
    """Move the recent spends into the totals."""
    tx.lock("usage")
    if not (found := _recent(tx)):
        return
    totals = _by_tree(tx, found, least=0)
    for intent_id, amounts in tx.all(_TREES, ids=as_json(list(totals))):
        add_to(totals[intent_id], decode(amounts))
    tx.run_each(
        _SAVE_TREE, [{"intent_id": each, "amounts": as_json(totals[each])} for each in totals]
    )
    tx.run_each(
        _ADD_TO_DAY,
        [
            heading._asdict() | {"unit": unit, "whole": amount // ONE, "billionths": amount % ONE}
            for heading, amounts in _by_heading(tx, found).items()
            for unit, amount in amounts.items()
        ],
    )
    tx.run(_KEEP, ids=as_json([each.id for each in found if each.intent_id in totals]))
    tx.run(_CLEAR, ids=as_json([each.id for each in found]))


def forget_steps(tx: Tx, ids: Collection[int]) -> None:
    """For an erasure: the names of steps go, and the totals stay."""
    fold(tx)
    tx.run(_FORGET[spends], ids=as_json(list(ids)))


def drop_of_intents(tx: Tx, ids: Collection[int]) -> None:
    """Call it before they are deleted. The totals by day stay."""
    fold(tx)
    for statement in _FORGET.values():
        tx.run(statement, ids=as_json(list(ids)))


def _by_tree(tx: Tx, found: Sequence[_Recent], least: int) -> dict[int, Amounts]:
    """What these add to each intent from `least` on: to their own, and to those above."""
    totals: defaultdict[int, Amounts] = defaultdict(dict)
    for each in found:
        if each.intent_id >= least:
            add_to(totals[each.intent_id], decode(each.amounts))
    line = tx.all(_LINEAGE, ids=as_json(list(totals)), least=least) if totals else []
    for intent_id, parent_id in line:
        if parent_id is not None:
            add_to(totals[parent_id], totals[intent_id])
    tops = [intent_id for intent_id, parent_id in line if parent_id is None]
    pruned = set(tops) - {values[0] for values in tx.all(_FACTS, ids=as_json(tops))}
    return {each: totals[each] for each, _ in line if each not in pruned}


def _by_heading(tx: Tx, found: Sequence[_Recent]) -> dict[Heading, Amounts]:
    ids = as_json(list({each.intent_id for each in found}))
    facts = {values[0]: values[1:] for values in tx.all(_FACTS, ids=ids)}
    totals: defaultdict[tuple[Any, ...], Amounts] = defaultdict(dict)
    for each in found:
        if each.intent_id in facts:
            add_to(totals[each.day, each.label, *facts[each.intent_id]], decode(each.amounts))
    return {
        Heading(domain, day, kind, group, label): amounts
        for (day, label, domain, kind, group), amounts in totals.items()
    }


def totals(tx: Tx, ids: Collection[int]) -> dict[int, Amounts]:
    """What each of these has spent with its descendants, if anything. It needs one snapshot."""
    found = {each: decode(amounts) for each, amounts in tx.all(_TREES, ids=as_json(list(ids)))}
    more = _by_tree(tx, _recent(tx), min(ids)) if ids else {}
    for intent_id in more.keys() & ids:
        add_to(found.setdefault(intent_id, {}), more[intent_id])
    return found


def by_step(tx: Tx, intent_id: int) -> dict[str, Amounts]:
    """What all the tries of each step have spent, by its path. The handler's own path is empty."""
    found: dict[str, Amounts] = {}
    for step, amounts in tx.all(_BY_STEP, id=intent_id):
        add_to(found.setdefault(step, {}), decode(amounts))
    return found


@functools.cache
def _days(by: tuple[str, ...], given: tuple[str, ...]) -> Statement:
    def build() -> sa.ClauseElement:
        columns = [days.c[name] for name in (*by, "unit")]
        sums = sa.func.sum(days.c.whole), sa.func.sum(days.c.billionths)
        chosen = days.c.day >= param("since"), *(days.c[name] == param(name) for name in given)
        return sa.select(*columns, *sums).where(*chosen).group_by(*columns)

    return Statement(build)


def by_day(tx: Tx, by: tuple[str, ...], since: str, **given: str) -> dict[tuple[str, ...], int]:
    """Billionths from a day on, by these fields of a `Heading` and then by unit."""
    stored = tx.all(_days(by, tuple(given)), since=since, **given)
    found = {tuple(key): int(whole) * ONE + int(part) for *key, whole, part in stored}
    for fields, amount in _recent_by_unit(tx):
        if fields["day"] >= since and given.items() <= fields.items():
            key = tuple(fields[name] for name in (*by, "unit"))
            found[key] = found.get(key, 0) + amount
    return found


def _recent_by_unit(tx: Tx) -> Iterator[tuple[dict[str, str], int]]:
    for heading, amounts in _by_heading(tx, _recent(tx)).items():
        for unit, amount in amounts.items():
            yield heading._asdict() | {"unit": unit}, amount
