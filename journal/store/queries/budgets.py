"""Budgets, and the rows that they bind.

An intent's column `budgets` lists the intents whose budgets bind it, so one that has none never
looks here. A budget that is removed stays in those lists.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from journal.model.usage import BUDGET_TOPIC, Amounts, Spent, add_to, first_spent
from journal.store.database import Tx
from journal.store.queries.usage import decode, replacing_amounts
from journal.store.schema.core import intents, steps, waits
from journal.store.schema.usage import budgets, recent, trees
from journal.store.sql import Statement, among_ids, as_json, param

_c = intents.c
_decode_many = msgspec.json.Decoder(list[Amounts]).decode


def _of_intent(column: sa.Column[Any], intent_id: sa.Column[Any]) -> sa.ScalarSelect[Any]:
    return sa.select(column).where(_c.id == intent_id).scalar_subquery()


_SAVE = replacing_amounts(budgets)
_REMOVE = Statement(lambda: budgets.delete().where(budgets.c.intent_id == param("id")))
_OF = Statement(lambda: sa.select(budgets).where(among_ids(budgets.c.intent_id, "ids")))
_LATEST = Statement(
    lambda: (
        sa.select(budgets.c.intent_id)
        .where(_of_intent(_c.domain, budgets.c.intent_id) == param("domain"))
        .order_by(budgets.c.intent_id.desc())
        .limit(param("most"))
    )
)
_BIND = Statement(
    lambda: intents.update().where(among_ids(_c.id, "ids")).values(budgets=param("budgets"))
)
_CHILDREN = Statement(
    lambda: (
        sa.select(_c.id, _c.parent_id, _c.kind, _c.awaited, _c.ending, _c.budgets)
        .where(among_ids(_c.parent_id, "ids"))
        .order_by(_c.id)
        .with_for_update()
    )
)
_SOME_CALL = Statement(
    lambda: (
        sa.select(steps.c.name)
        .where(steps.c.intent_id == param("id"), steps.c.sort != "note")
        .limit(1)
    )
)


@Statement
def _WAITING() -> sa.ClauseElement:
    # A range of the index. Ids are digits, which every collation sorts before a letter.
    on_a_budget = waits.c.topic > f"{BUDGET_TOPIC}0", waits.c.topic < f"{BUDGET_TOPIC}a"
    kind = _of_intent(_c.kind, waits.c.intent_id).label("kind")
    each = sa.select(waits.c.topic, kind).where(waits.c.domain == param("domain"), *on_a_budget)
    found = each.subquery()
    return sa.select(found, sa.func.count()).group_by(*found.c)


@Statement
def _USE() -> sa.ClauseElement:
    """One statement, so that it sees a spend once even while another transaction folds it."""
    total = sa.select(trees.c.amounts).where(trees.c.intent_id == budgets.c.intent_id)
    stored = sa.select(budgets, total.scalar_subquery()).where(
        among_ids(budgets.c.intent_id, "ids")
    )
    comma: Any = sa.literal_column("','")  # SQLAlchemy 2.0 would make a parameter of a string.
    listed = sa.func.aggregate_strings(recent.c.amounts, comma)
    lately = sa.select(sa.null(), _of_intent(_c.budgets, recent.c.intent_id), listed)
    lately = lately.where(recent.c.intent_id >= param("least")).group_by(recent.c.intent_id)
    return sa.union_all(stored, lately)


def save(tx: Tx, intent_id: int, amounts: Amounts | None) -> None:
    if amounts is None:
        tx.run(_REMOVE, id=intent_id)
    else:
        tx.run(_SAVE, intent_id=intent_id, amounts=as_json(amounts))


def load(tx: Tx, ids: Collection[int]) -> dict[int, Amounts]:
    """The budgets that these intents have of their own."""
    return {each: decode(amounts) for each, amounts in tx.all(_OF, ids=as_json(list(ids)))}


def latest(tx: Tx, domain: str, most: int) -> list[int]:
    return [each for (each,) in tx.all(_LATEST, domain=domain, most=most)]


def spent(tx: Tx, ids: Sequence[int]) -> list[Spent]:
    """Those of these intents' budgets that have run out, outermost first."""
    found = tx.all(_USE, ids=as_json(ids), least=min(ids))
    lately = defaultdict[str, list[str]](list)
    for intent_id, bound_by, text in found:
        if bound_by and not intent_id:
            lately[bound_by].append(text)
    more = [(set(json.loads(k)), _decode_many(f"[{','.join(v)}]")) for k, v in lately.items()]
    run_out = []
    for intent_id, budget, total in sorted(values for values in found if values[0]):
        allowed, used = decode(budget), decode(total or "{}")
        for spends in (each for bound_by, each in more if intent_id in bound_by):
            add_to(used, {unit: sum(each.get(unit, 0) for each in spends) for unit in allowed})
        run_out.append(first_spent(intent_id, allowed, used))
    return [*filter(None, run_out)]


def bind(tx: Tx, ids: Sequence[int], bound_by: str | None, intent_id: int) -> str:
    """Add an intent's budget to those of rows that have the same ones. Returns their new list."""
    rebind(tx, ids, text := joined(bound_by, intent_id))
    return text


def joined(bound_by: str | None, intent_id: int) -> str:
    return as_json(sorted({*json.loads(bound_by or "[]"), intent_id}))


def rebind(tx: Tx, ids: Sequence[int], bound_by: str | None) -> None:
    tx.run(_BIND, ids=as_json(ids), budgets=bound_by)


def children(tx: Tx, ids: Collection[int]) -> list[tuple[Any, ...]]:
    """Each one's id, parent, kind, whether it is awaited, ending and budgets. They are locked."""
    return tx.all(_CHILDREN, ids=as_json(list(ids)))


def has_calls(tx: Tx, intent_id: int) -> bool:
    return tx.one(_SOME_CALL, id=intent_id) is not None


def waiting(tx: Tx, domain: str) -> list[tuple[int, str, int]]:
    """For each budget that rows wait for: its intent, their kind, and how many they are."""
    return sorted(
        (int(topic.removeprefix(BUDGET_TOPIC)), kind, count)
        for topic, kind, count in tx.all(_WAITING, domain=domain)
    )
