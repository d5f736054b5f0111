"""What the crash tests of processes share."""

from processes.tools import running_in, start, told
from support import eventually, sql

from journal import Journal


def is_about_processes(label):
    return "owner" not in label and "format" not in label


class Trials:
    """On PostgreSQL the trials share a database, each in a domain of its own."""

    def __init__(self, target):
        self._url = target if target.startswith("postgresql") else None

    def target(self, directory):
        return self._url or str(directory / "journal.db")

    def open(self, directory):
        return Journal(self.target(directory), domain=directory.name)

    def warm_up(self, directory):
        """Start and stop a process here, so that no fork has to import or compile what it needs."""
        with self.open(directory) as journal:
            start(journal, directory)
            journal.recover()
            journal.processes.stop("worker")

    def recover(self, directory):
        with self.open(directory) as journal:
            journal.recover()

    def states(self, directory, kind):
        where = f"domain = '{directory.name}' AND kind = 'processes.{kind}'"
        rows = sql(self.target(directory), f"SELECT state FROM journal_intents WHERE {where}")
        return [state for (state,) in rows]

    def check_all_is_accounted_for(self, directory):
        """Returns the process that is left, which it then stops."""
        with self.open(directory) as journal:
            process = journal.processes.get("worker")
            expected = [process.pid] if process else []
            eventually(lambda: running_in(directory) == expected)  # A launcher ends by itself.
            assert str(journal.recover()) == "no open intents"
            journal.processes.stop("worker")
        assert running_in(directory) == []
        assert len(told(directory, "started")) <= 1
        return process
