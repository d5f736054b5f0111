"""What each recovery pass does for tasks. Its cost depends only on how many are open."""

from dataclasses import dataclass
from typing import NamedTuple

from journal.model.records import Row
from journal.model.report import RecoveryReport, finding
from journal.store.database import Tx
from journal.store.queries import intents
from journal.store.queries import tasks as store
from journal.tasks import rules
from journal.tasks.handoffs import PREFIX
from journal.tasks.lifecycle import Lifecycle
from journal.tasks.records import Node

_TASKS_PER_TRANSACTION = 256


class _Survey(NamedTuple):
    needs_repair: list[str]
    unapplied: list[int]
    """Hand-offs that were settled where no `Tasks` was attached."""
    open_intents: list[Row]
    lost: list[str]
    problems: list[str]


@dataclass
class Repair:
    """The entry in `Engine.repairs`, by which a journal's `Lifecycle` is found again."""

    lifecycle: Lifecycle

    def __call__(self, report: RecoveryReport) -> None:
        _repair(self.lifecycle, report)


def _repair(lifecycle: Lifecycle, report: RecoveryReport) -> None:
    engine = lifecycle.engine

    def survey() -> _Survey:
        return engine.database.read(lambda tx: _survey(lifecycle, tx))

    found = survey()
    if found.unapplied:
        engine.write(
            lambda tx: _apply_hand_off_ends(lifecycle, tx, found.unapplied), "the end of hand-offs"
        )
    for first in range(0, len(found.needs_repair), _TASKS_PER_TRANSACTION):
        report.notes += _repair_batch(
            lifecycle, found.needs_repair[first : first + _TASKS_PER_TRANSACTION]
        )
    if found.needs_repair or found.unapplied or found.open_intents:
        ids = engine.database.read(lambda tx: store.open_intents(tx, engine.domain))
        ran = list(lifecycle.run(ids, patient=False).values())
        found = survey()
        _update_report(report, ran, found.open_intents)
    report.interrupted += found.lost
    report.problems += found.problems


def _survey(lifecycle: Lifecycle, tx: Tx) -> _Survey:
    """Dry-run the repair rules without the tasks' data, so that a healthy tree costs no write."""
    domain, tree = lifecycle.engine.domain, lifecycle.tree(tx)
    lifecycle.writer.directory(tx)
    nodes = {values["id"]: Node(**values) for values in store.open_outlines(tx, domain)}
    tree.before.update(nodes)
    problems = []
    for node in nodes.values():
        rules.repair(tree, node.id)
        for child in filter(None, map(tree.get, node.awaiting)):
            if child.status == "quarantined":
                problems.append(
                    f"task {node.id!r} awaits {child.id!r}, which is quarantined ({child.reason}); "
                    "mend its record and adopt again, or abandon it"
                )
    open_ids = store.open_intents(tx, domain)
    rows = [row for each in open_ids if (row := intents.peek(tx, each))]
    for row in rows:
        if row.state == "pending" and row.error and not row.kind.startswith(PREFIX):
            problems.append(f"{row.label} could not change the task files yet: {row.error}")
    return _Survey(
        sorted(task_id for task_id in tree.changed if task_id in nodes),
        sorted(set(store.handoffs(tx, domain)).difference(open_ids)),
        rows,
        sorted(node.id for node in nodes.values() if node.lost),
        problems,
    )


def _apply_hand_off_ends(lifecycle: Lifecycle, tx: Tx, ids: list[int]) -> None:
    for intent_id in ids:
        if (row := intents.peek(tx, intent_id)) is None:
            store.drop_handoff(tx, intent_id)
        elif row.is_settled:
            lifecycle.hand_offs.ended(tx, row)


def _repair_batch(lifecycle: Lifecycle, ids: list[str]) -> list[str]:
    def repair_all(tx: Tx) -> list[str]:
        tree = lifecycle.tree(tx)
        for task_id in ids:
            rules.repair(tree, task_id)
        return lifecycle.commit(tree, "repair").notes

    return lifecycle.engine.write(repair_all, "the repair of tasks")


def _update_report(report: RecoveryReport, ran: list[Row], still_open: list[Row]) -> None:
    """Add the intents that this repair ran or left open, which the report does not list yet."""
    listed = {entry.id for entry in (*report.settled, *report.stuck)}
    ended = [row for row in ran if row.is_settled and row.id not in listed]
    report.settled += map(finding, ended)
    ended_ids, open_ids = {row.id for row in ended}, {row.id for row in still_open}
    report.waiting[:] = [entry for entry in report.waiting if entry.id not in ended_ids]
    for entry in report.waiting:
        open_ids.discard(entry.id)
    for row in still_open:
        if row.id in open_ids and row.id not in listed:
            (report.stuck if row.state == "uncertain" else report.waiting).append(finding(row))
