"""The commands for usage and budgets."""

from decimal import Decimal
from typing import Annotated

import typer

from journal.admin import spending
from journal.admin.spending import BudgetUse
from journal.cli.common import (
    Db,
    Domain,
    Json,
    find_journal,
    finish,
    open_journal,
    say,
    say_json,
    say_table,
)
from journal.model.errors import InvalidInput
from journal.model.usage import parse_amount, spelled


def usage(
    db: Db,
    by: Annotated[
        str, typer.Option(metavar="FIELDS", help="Any of day, kind, group and label, with commas.")
    ] = "day,kind,group",
    days: Annotated[int | None, typer.Option(help="Only so many days, up to today.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind.")] = None,
    group: Annotated[str | None, typer.Option(help="Only this group.")] = None,
    label: Annotated[str | None, typer.Option(help="Only this label, such as a model.")] = None,
    unit: Annotated[str | None, typer.Option(help="Only this unit.")] = None,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """Total what was spent, by day in UTC, kind, group and unit."""
    fields = [*dict.fromkeys(filter(None, map(str.strip, by.split(","))))]
    journal = find_journal(db, domain)
    found = spending.usage(
        journal, by=fields, days=days, kind=kind, group=group, label=label, unit=unit
    )
    if as_json:
        return say_json(found)
    if not found:
        return say("no usage")
    fields = [*(each for each in fields if each != "unit"), "unit"]
    amounts = [spelled(each.amount) for each in found]
    width = max(map(len, ["AMOUNT", *amounts]))
    rows = (
        (*(getattr(each, name) or "-" for name in fields), amount.rjust(width))
        for each, amount in zip(found, amounts, strict=True)
    )
    say_table((*map(str.upper, fields), "AMOUNT".rjust(width)), rows)


def budget(
    db: Db,
    id: Annotated[int | None, typer.Argument(metavar="[ID]", help="An intent's id.")] = None,
    amounts: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="UNIT=AMOUNT", help="The new total. Other units stay."),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Drop the units not in --set.")] = False,
    reason: Annotated[str, typer.Option(help="Why. It is kept in the timeline.")] = "",
    limit: Annotated[int, typer.Option(help="The most budgets to list.")] = 50,
    domain: Domain = None,
    as_json: Json = False,
) -> None:
    """List budgets, or show or change an intent's. Exits with 1 if intents wait for one."""
    if not (amounts or remove):
        found = spending.budgets(find_journal(db, domain), id, limit=limit)
    elif id is None:
        raise InvalidInput(
            "name the intent whose budget to change, as in: budget DB 17 --set usd=5"
        )
    else:
        changes = dict(map(_unit_and_amount, amounts or ()))
        with open_journal(db, domain) as journal:
            kept = {} if remove else spending.budgets(journal, id)[0].budget
            found = [spending.set_budget(journal, id, {**kept, **changes} or None, reason=reason)]
    if as_json:
        say_json(found if id is None else found[0])
    elif found:
        headings = "ID", "KIND", "KEY", "STATE", "UNIT", "USED", "BUDGET", "WAITING"
        say_table(headings, (row for each in found for row in _rows(each, every_unit=bool(id))))
    else:
        say("no budgets")
    finish(not any(each.waiting for each in found))


def _unit_and_amount(text: str) -> tuple[str, Decimal]:
    unit, has_amount, amount = text.rpartition("=")
    if not has_amount:
        raise InvalidInput(f"--set takes a unit and an amount, as in tokens=1000, not {text!r:.80}")
    return unit, parse_amount(amount)


def _rows(use: BudgetUse, *, every_unit: bool) -> list[tuple[object, ...]]:
    return [
        (
            *(use.id, use.kind, use.key or "-", use.state, unit, spelled(use.used.get(unit, 0))),
            spelled(use.budget[unit]) if unit in use.budget else "-",
            f"{use.waiting:,}",
        )
        for unit in {**use.budget, **(use.used if every_unit else {})} or ["-"]
    ]
