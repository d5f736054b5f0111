"""The shop's operations. Importing them needs no database."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from journal import Intent, Journal, step

journal = Journal()


@dataclass
class Order:
    item: str
    count: int


@step(timeout=timedelta(seconds=30))
async def book_courier(order: Order, reference: str) -> str:
    """Stands for a paid call. `reference` lets the courier see that a request is a repeat."""
    return f"parcel-{reference[:8]}"


@journal.operation("ship")
async def ship(intent: Intent, order: Order) -> str:
    parcel = await book_courier(order, intent.token)
    await journal.files.awrite({Path("labels", f"{parcel}.txt"): f"{order.count} x {order.item}\n"})
    return parcel
