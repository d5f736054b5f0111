"""The usage page, and changing a budget."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from starlette.responses import Response

from journal import admin
from journal.admin.spending import Usage
from journal.console import filters
from journal.console.visit import Visit, route
from journal.model.usage import parse_amount, spelled

_MOST_SERIES, _MOST_DAYS = 5, 366


class Series(NamedTuple):
    name: str | None
    """None for all the others together."""
    total: float
    by_day: defaultdict[str, float]


def _usage(visit: Visit) -> Response:
    journal = visit.journal
    count = min(filters.as_number(visit.query.get("days", "30"), "a number of days"), _MOST_DAYS)
    totals = {each.unit: each.amount for each in admin.usage(journal, by=(), days=count)}
    likely = (visit.query.get("unit"), "usd", "tokens", *totals)
    unit = next((each for each in likely if each in totals), None)
    charts = {
        field: _series(admin.usage(journal, by=("day", field), days=count, unit=unit), field)
        for field in (("kind", "group", "label") if unit else ())
    }
    today, chosen = datetime.now(UTC).date(), visit.query.get("intent")
    return visit.render(
        "usage",
        totals=totals,
        unit=unit,
        charts=charts,
        days=[str(today - timedelta(n)) for n in reversed(range(count))],
        budgets=admin.budgets(journal, filters.as_number(chosen) if chosen else None),
        spelled=spelled,
    )


def _series(found: list[Usage], field: str) -> list[Series]:
    """The largest few, and then the rest as one."""
    totals: defaultdict[str, float] = defaultdict(float)
    for each in found:
        totals[getattr(each, field)] += each.amount
    largest = sorted(totals, key=lambda name: -totals[name])[:_MOST_SERIES]
    days: dict[str | None, defaultdict[str, float]] = {name: defaultdict(int) for name in largest}
    for each in found:
        name = getattr(each, field)
        shown = days.setdefault(name if name in largest else None, defaultdict(int))
        shown[each.day or ""] += each.amount
    return [Series(name, sum(each.values()), each) for name, each in days.items()]


def _budget_form(visit: Visit) -> Response:
    [use] = admin.budgets(visit.journal, visit.intent_id)
    units = [*{**use.budget, **use.used}] or ["tokens"]
    return visit.render("budget", use=use, units=units, spelled=spelled)


def _set_budget(visit: Visit) -> Response:
    typed = zip(visit.query.getlist("unit"), visit.form.getlist("amount"), strict=False)
    budget = {unit: parse_amount(text) for unit, text in typed if text.strip()}
    is_removed = "remove" in visit.form
    admin.set_budget(
        visit.journal, visit.intent_id, None if is_removed else budget, reason=visit.reason
    )
    return visit.go_to("/usage")


ROUTES = [
    route("/usage", _usage),
    route("/usage/budgets/{id:int}", _budget_form, is_dialog=True),
    route("/usage/budgets/{id:int}", _set_budget, "POST"),
]
