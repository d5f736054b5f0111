"""One worker process, from loading the app to its last write."""

import functools
import logging
import math
import time

import msgspec

from journal.admin import access
from journal.app import Journal
from journal.cli.common import find_journal, say
from journal.cli.shutdown import LAST_WRITE_S, Inbox, Order
from journal.model.report import RecoveryReport
from journal.model.text import printable


class Settings(msgspec.Struct, frozen=True):
    db: str
    app: str | None
    domain: str | None
    concurrency: int
    limits: dict[str, int]
    poll: float
    grace: float
    until_idle: bool


class Ending(msgspec.Struct, frozen=True):
    was_told: bool
    """It stopped on an order, and not by itself."""
    left_work: bool


def load(settings: Settings) -> Journal:
    journal = find_journal(settings.db, settings.domain, settings.app)
    if settings.app is None:
        access.for_writing(journal)  # A mistyped path must not become a new journal.
    # To standard error, unless the app has set up logging of its own.
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    return journal


def work(journal: Journal, settings: Settings, inbox: Inbox) -> Ending:
    """Work until an order comes or the worker returns. Then close, and print what is left."""
    inbox.report_on(
        lambda: journal.work(
            concurrency=settings.concurrency,
            limits=settings.limits,
            until_idle=settings.until_idle,
            poll=settings.poll,
        )
    )
    first = inbox.next()
    left = _close(journal, settings.grace, inbox, first if isinstance(first, Order) else Order.STOP)
    say(*left)
    if isinstance(first, BaseException):
        raise first
    return Ending(was_told=isinstance(first, Order), left_work=bool(left))


def _close(journal: Journal, grace: float, inbox: Inbox, order: Order) -> list[object]:
    """What the close left undone. A later order can only shorten the wait."""
    patience = {Order.DRAIN: None, Order.STOP: grace, Order.HURRY: 0.0}
    leave_at = math.inf
    item: object = order
    while not isinstance(item, RecoveryReport):
        if isinstance(item, Order) and item in patience:
            timeout = patience.pop(item)
            inbox.report_on(functools.partial(journal.close, timeout))
            if timeout is not None:
                leave_at = min(leave_at, time.monotonic() + timeout + LAST_WRITE_S)
        if time.monotonic() >= leave_at:
            return ["the database did not answer in time; the next recovery makes up for it"]
        item = inbox.next(leave_at)
    return [*item.problems, *item.waiting]


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))
