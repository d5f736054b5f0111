"""A supervised worker. Its input is the settings, then one order a line. It dies when that ends."""

import os
import sys
from typing import BinaryIO

import msgspec

from journal.cli import worker_process
from journal.cli.common import NEEDS_ATTENTION, NOT_DONE
from journal.cli.shutdown import Inbox, Order
from journal.cli.supervisor.child import IDLE
from journal.model.errors import JournalError
from journal.model.text import printable


def _take_input() -> BinaryIO:
    """So that no handler, and no child of one, reads an order."""
    orders = os.fdopen(os.dup(0), "rb", buffering=0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return orders


def _relay(orders: BinaryIO, inbox: Inbox) -> None:
    for line in orders:
        inbox.put(Order[line.decode().strip()])
    os._exit(NEEDS_ATTENTION)


def _serve() -> int:
    orders, inbox = _take_input(), Inbox()
    if not (line := orders.readline()):
        return NEEDS_ATTENTION
    settings = msgspec.json.decode(line, type=worker_process.Settings)
    inbox.report_on(lambda: _relay(orders, inbox))
    journal = worker_process.load(settings)
    # A service manager may signal every process, and then the supervisor's order comes as well.
    with inbox.of_signals(then=Order.STOP):
        ending = worker_process.work(journal, settings, inbox)
    if ending.left_work:
        return NEEDS_ATTENTION
    return IDLE if settings.until_idle and not ending.was_told else 0


try:
    sys.exit(_serve())
except (JournalError, OSError) as error:
    print(f"error: {printable(str(error))}", file=sys.stderr)
    sys.exit(NOT_DONE)
