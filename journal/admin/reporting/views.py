"""What the console reads besides `journal.admin`: a family's timeline, steps, and the task tree."""

from typing import NamedTuple

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.reporting.chart import Chart
from journal.admin.reporting.tasks import Tree, task_tree
from journal.admin.reporting.timeline import family_lanes
from journal.engine import awaited
from journal.engine.redactor import Redactor
from journal.model.paths import UNDO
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

    return access.read(journal, draw)


def steps_in_doubt(journal: JournalLike, id: int) -> list[str]:
    """The steps that could be resolved as done, as their names are shown."""
    engine = journal._engine

    def read(tx: Tx) -> list[str]:
        row, redactor = access.row_of(engine, tx, id), Redactor(engine, tx)
        return [redactor.text(row, each.name) for each in awaited.steps_in_doubt(tx, row)]

    return access.read(journal, read)


def step_names(journal: JournalLike, id: int) -> list[str]:
    """Every step that a fork could start from, in order, as its name is shown."""
    engine = journal._engine

    def read(tx: Tx) -> list[str]:
        row, redactor = access.row_of(engine, tx, id), Redactor(engine, tx)
        names = (each for each in report.step_names(tx, id) if not each.startswith(UNDO))
        return [redactor.text(row, each) for each in names]

    return access.read(journal, read)


def tasks(journal: JournalLike, *, limit: int) -> Tree:
    return access.read(journal, lambda tx: task_tree(journal._engine, tx, limit))
