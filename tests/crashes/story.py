"""A story is some work on a journal, and what must be true once any crash of it is recovered.

The same stories are cut by the harness and by simulated power cuts. Their effects are notes in a
file that stands for the outside world, which forgets nothing.
"""

import contextlib
import json
import os
import signal

from support import about_the_work, connect, in_child

from journal import Journal
from journal.model import crash_points

WORLD = "world.jsonl"
DATABASE = "state/journal.db"

_BOOKKEEPING = {"journal_owners", "journal_receipts", "sqlite_sequence"}


class Story:
    may_stay_open = ()
    """The states, short of settled, that recovery may leave."""

    def __init__(self, directory, target=None):
        self.directory = directory
        self.target = target or str(directory / DATABASE)
        self.journal = Journal(self.target)
        self._connection = None
        self.define()

    def define(self):
        """Register the operations."""

    def prepare(self):
        """Make the state from which the story starts. This is never cut."""

    def act(self):
        raise NotImplementedError

    def verify(self):
        """Assert what is particular to this story, after recovery."""
        raise NotImplementedError

    def query(self, statement):
        """Read from outside, on one connection: opening each costs more than all its queries."""
        self._connection = self._connection or connect(self.target)
        return self._connection.execute(statement).fetchall()

    @contextlib.contextmanager
    def _opened(self):
        with self.journal:
            try:
                yield
            finally:
                if self._connection is not None:
                    self._connection.close()
                    self._connection = None

    def note(self, *event):
        with open(self.directory / WORLD, "a") as world:
            world.write(json.dumps(event) + "\n")

    def notes(self, what):
        path = self.directory / WORLD
        lines = path.read_text().splitlines() if path.exists() else []
        return [event[1:] for event in map(json.loads, lines) if event[0] == what]

    def effect(self, intent, name):
        self.note("effect", name, intent.id, intent.fence)
        return name

    @property
    def effects(self):
        return [name for name, _, _ in self.notes("effect")]

    def told(self, kind, key, state="done"):
        """Note that the caller was told of this outcome, or with None, that there is a row."""
        self.note("told", kind, key, state)

    def state(self, kind, key):
        record = self.journal.get(kind, key)
        return record and record.state

    def assert_nothing_was_forgotten(self):
        """Before recovery can mend it: effects have their claims, and outcomes their rows."""
        for name, intent_id, fence in self.notes("effect"):
            claim = f"SELECT 1 FROM journal_intents WHERE id = {intent_id} AND fence >= {fence}"
            assert self.query(claim), f"{name} started before its attempt was on disk"
        for kind, key, state in self.notes("told"):
            found = self.state(kind, key)
            assert found == (state or found or "recorded"), f"told {state}, and {key} is {found}"

    def perform(self):
        with self._opened():
            self.act()

    def recover(self):
        with self._opened():
            self.assert_nothing_was_forgotten()
            self.journal.recover()

    def check(self):
        with self._opened():
            self.verify()
            self.assert_nothing_was_forgotten()
            left = self.query("SELECT state FROM journal_intents WHERE settled_at IS NULL")
            assert {state for (state,) in left} <= set(self.may_stay_open)
            assert not list(self.directory.rglob("*.tmp")), "a temporary file outlived recovery"
            assert not self.query("SELECT path FROM journal_file_changes")
            self.notice_the_last_owner_leave()
            before = self._everything()
            self.journal.recover()
            assert self._everything() == before, "a second recovery changed something"
            if not self.target.startswith("postgresql://"):
                assert self.query("PRAGMA integrity_check") == [("ok",)]

    def notice_the_last_owner_leave(self):
        """For a story in which the end of the recovering process is itself news to the next."""

    def _everything(self):
        files = {
            path: (path.stat().st_ino, path.read_bytes())
            for path in self.directory.rglob("*")
            if path.is_file() and os.path.dirname(DATABASE) not in path.parts[-3:]
        }
        if self.target.startswith("postgresql://"):
            return files, self.query("SELECT * FROM journal_intents ORDER BY id")
        listed = self.query("SELECT name FROM sqlite_master WHERE type = 'table'")
        tables = sorted({name for (name,) in listed} - _BOOKKEEPING)
        return files, [self.query(f"SELECT * FROM {name}") for name in tables]


def recovery_of(story, label):
    """The story of recovering `story` from a kill at the cut point with this label."""

    def arm(die):
        crash_points.watcher = lambda reached: reached == label and die()

    class Recovery(story):
        def prepare(self):
            super().prepare()
            assert was_killed(story(self.directory, self.target), arm)

        def act(self):
            self.journal.recover()

    return Recovery


def was_killed(story, arm):
    """Perform a story in a child, in which `arm(die)` chooses when to die."""

    def doomed():
        arm(lambda: os.kill(os.getpid(), signal.SIGKILL))
        story.perform()

    code = in_child(doomed)
    assert code in (0, -signal.SIGKILL)
    return code != 0


def once_for_each_state(label):
    """A kill just before a commit leaves what a kill at the cut point before that leaves."""
    return about_the_work(label) and not label.startswith("before committing")
