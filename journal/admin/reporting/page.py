"""One self-contained HTML page for a post-mortem."""

from journal.admin import access
from journal.admin.access import JournalLike
from journal.admin.overview import status
from journal.admin.reporting.chart import Chart
from journal.admin.reporting.tasks import Tree, task_tree
from journal.admin.reporting.templates import TEMPLATES, stylesheet
from journal.admin.reporting.timeline import intent_lanes, process_lanes
from journal.model.errors import InvalidInput
from journal.store.database import Tx

DEFAULT_LIMIT = 100
_HIGHEST_LIMIT = 2000


def report(journal: JournalLike, *, limit: int = DEFAULT_LIMIT) -> str:
    """Make a page that shows what is stuck, a timeline and the task tree.

    Args:
        journal: The journal, which need not be open.
        limit: The most intents in the timeline.

    Returns:
        The HTML. It holds kinds, keys and errors, but no payload or result.
    """
    if type(limit) is not int or not 1 <= limit <= _HIGHEST_LIMIT:
        raise InvalidInput(f"limit must be from 1 to {_HIGHEST_LIMIT:,}, not {limit!r}")
    engine, overview = journal._engine, status(journal)

    def read(tx: Tx) -> tuple[Chart, Tree]:
        lanes = intent_lanes(engine, tx, [entry.id for entry in overview.stuck], limit)
        return Chart(lanes, process_lanes(engine, tx, lanes), tx.now), task_tree(engine, tx, limit)

    chart, tree = access.read(journal, read)
    return TEMPLATES.get_template("report.html").render(
        database=engine.database.path.name if engine.database.path else engine.database.name,
        status=overview,
        chart=chart,
        tree=tree,
        limit=limit,
        stylesheet=stylesheet(),
    )
