"""The parts of the report that the console shows too: a timeline, and the task tree."""

from typing import NamedTuple

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.reporting.chart import Chart
from journal.admin.reporting.tasks import Tree, task_tree
from journal.admin.reporting.timeline import family_lanes
from journal.store.database import Tx
from journal.store.operator import report

_MOST_LANES = 60


class Family(NamedTuple):
    chart: Chart
    """An intent and its descendants on one time axis."""
    is_cut: bool
    last_cursor: int
    """Where the intent's own stream ends."""


def family(journal: JournalLike, id: int) -> Family:
    engine = journal._engine

    def draw(tx: Tx) -> Family:
        lanes, is_cut = family_lanes(engine, tx, access.row_of(engine, tx, id).id, _MOST_LANES)
        return Family(Chart(lanes, [], tx.now), is_cut, report.last_cursor(tx, id))

    return access.look(journal, draw)


def tasks(journal: JournalLike, *, limit: int) -> Tree:
    return access.look(journal, lambda tx: task_tree(journal._engine, tx, limit))
