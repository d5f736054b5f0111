"""Cleans up this machine's process records: retires the dead, adopts or stops survivors."""

from collections.abc import Iterator

from journal import system
from journal.engine import extension
from journal.engine.extension import Engine
from journal.model.report import RecoveryReport, finding
from journal.processes import family
from journal.processes.children import Children
from journal.processes.starter import Starter, is_gone, subject
from journal.processes.stopping import Stopper
from journal.store.database import Tx
from journal.store.queries import processes, subject_queues
from journal.store.queries.processes import Entry

DEFAULT_BUDGET = 100


class Sweeper:
    def __init__(
        self, engine: Engine, children: Children, starter: Starter, stopper: Stopper
    ) -> None:
        self._engine, self._children = engine, children
        self._starter, self._stopper = starter, stopper

    def repair(self, report: RecoveryReport) -> None:
        engine = self._engine
        if not (entries := self._entries()):
            return
        retired = self._retire_dead(entries, DEFAULT_BUDGET)
        report.notes += [f"process {name!r} has exited; retired its record" for name in retired]
        owners = {entry.owner_id for entry in entries} - {None}
        dead_owners = engine.read(lambda tx: {each for each in owners if is_gone(engine, tx, each)})
        for entry in entries:
            if (
                entry.owner_id in dead_owners
                and entry.name not in retired
                and not engine.owner.closing
            ):
                self._adopt_or_stop(entry, report)

    def sweep(self, budget: int) -> list[str]:
        return self._retire_dead(self._entries(), budget)

    def _entries(self) -> list[Entry]:
        """Read in pages, so that no transaction is long. Also reaps children retired by others."""
        engine = self._engine
        ours = self._children.tokens() - self._starter.launches.copy().keys()
        entries: list[Entry] = []

        def next_page(tx: Tx) -> list[Entry]:
            after = entries[-1].name if entries else ""
            return processes.page(tx, engine.domain, engine.machine, after)

        while page := engine.read(next_page):
            entries += page
        for token in ours - {entry.token for entry in entries}:
            self._children.drop(token)
        return entries

    def _retire_dead(self, entries: list[Entry], budget: int) -> list[str]:
        """Only a retirement spends the budget, so no number of other records can use it up."""
        dead = [entry for _, entry in zip(range(budget), self._dead(entries), strict=False)]
        if not dead:
            return []
        retired = self._engine.write(
            lambda tx: [it for it in dead if processes.retire(tx, it.domain, it.name, it.token)],
            "the retirement of exited processes",
        )
        for entry in retired:
            self._children.drop(entry.token)
        return [entry.name for entry in retired]

    def _dead(self, entries: list[Entry]) -> Iterator[Entry]:
        exited = [each for each in entries if each.liveness(self._engine.machine) == "exited"]
        census = system.Census()  # After the exits were seen, so that it has all their orphans.
        for entry in exited:
            # A start in progress is about to report the exit, and needs its code.
            if entry.token not in self._starter.launches and family.find(entry, census).is_gone:
                yield entry

    def _adopt_or_stop(self, entry: Entry, report: RecoveryReport) -> None:
        engine, stop = self._engine, self._stopper.request(entry)
        label = f"process {entry.name!r} (pid {entry.pid}), whose owner is gone"

        def is_unattended(tx: Tx) -> bool:
            """No start or stop is dealing with it, and none has changed it."""
            if tx.writing:
                subject_queues.lock(tx, entry.domain, [subject(entry.name)])
            return (
                subject_queues.head(tx, entry.domain, subject(entry.name)) is None
                and not processes.open_stops(tx, entry.domain, entry.token)
                and (not tx.writing or processes.reload(tx, entry) == entry)
            )

        def adopt(tx: Tx) -> Entry | None:
            return processes.save(tx, entry._replace(owner_id=None)) if is_unattended(tx) else None

        def record_stop(tx: Tx) -> int | None:
            return extension.record(tx, stop).row.id if is_unattended(tx) else None

        if not engine.read(is_unattended):
            return
        if entry.survivor == "stop":
            if intent_id := engine.write(record_stop, "the intent of 'processes.stop'"):
                row = extension.complete(engine, intent_id).row
                (report.settled if row.is_settled else report.stuck).append(finding(row))
                if row.state == "done":
                    report.notes.append(f"stopped {label}")
        elif entry.liveness(engine.machine) == "alive" and engine.write(adopt, "an adoption"):
            report.notes.append(f"adopted {label}")
