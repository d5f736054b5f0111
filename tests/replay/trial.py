"""One drawn handler, run to its end in forked processes that are killed on the way."""

import contextlib
import faulthandler
import gc
import itertools
import json
import logging
import os
import select
import shutil
import signal
import tempfile
import threading
import time
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import msgspec
from hypothesis import strategies as st
from replay import acting, diary, shapes, ways
from replay.oracle import Breach, Oracle
from support import sql

from journal import Journal
from journal.model import crash_points
from journal.testing import FakeClock

PATIENCE_S = 60
_WAYS = {way.__name__: way for way in ways.WAYS}


class Trial(msgspec.Struct, repr_omit_defaults=True):
    handler: shapes.Operation
    way: str = "run"
    kills: tuple = ()
    """Pairs: the turn of the cut at which a process dies, and the way that the next one takes."""
    fake_clock: bool = False
    """Under it every wait unwinds its handler. Under the real one, short waits linger."""


@st.composite
def trials(draw, way):
    handler = draw(shapes.handlers())
    cut = st.integers(1, 4 + 4 * len(shapes.Plan(handler).places))
    count = draw(st.sampled_from((0, 0, 1, 1, 2, 3)))
    kills = tuple((draw(cut), draw(st.sampled_from([way, way, *_WAYS]))) for _ in range(count))
    return Trial(handler, way, kills, draw(st.sampled_from((True, True, True, False))))


class Verdict(NamedTuple):
    trial: Trial
    breaches: list
    entries: list

    def count(self, what):
        return sum(entry[0] == what for entry in self.entries)

    def __str__(self):
        places = [
            f"  {p.number} {p.name} {p.shape!r:.90}" for p in shapes.Plan(self.trial.handler).places
        ]
        entries = [f"  {at}: {entry}" for at, entry in enumerate(self.entries[:400])]
        return "\n".join([*map(str, self.breaches[:5]), repr(self.trial), *places, *entries])


class Arena:
    """Where trials run: each in a copy of one SQLite file, or in a domain of one server."""

    def __init__(self, postgres_url=None):
        self._url, self._domains = postgres_url, (f"trial {n}" for n in itertools.count())

    def __enter__(self):
        # Flushes prove nothing against a kill, and cost nothing in memory.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        self._directory = Path(tempfile.mkdtemp(prefix="journal-replay-", dir=memory))
        self._template = self._directory / "template.db"
        with Journal(self._url or self._template) as journal:
            journal.recover()
        sql(self._url or self._template, "CREATE TABLE books (domain TEXT, number INT, run INT)")
        self._warm_up()
        return self

    def __exit__(self, *_):
        shutil.rmtree(self._directory)

    def _warm_up(self):
        """Import modules and compile statements here, once, instead of in every child."""
        for way in "run", "recover", "work":
            child = shapes.Operation((shapes.Step(fails=1, limit="a"),), is_async=True)
            body = shapes.Send(), shapes.Receive("parked"), shapes.Map((child,)), shapes.Sleep()
            body += shapes.Emit(), shapes.Transact(), shapes.Operation(), shapes.Raise()
            with self._stage(Trial(shapes.Operation(body), way)) as stage:
                stage.live(way)

    @contextlib.contextmanager
    def _stage(self, trial):
        with tempfile.TemporaryDirectory(dir=self._directory) as name:
            target = self._url or shutil.copy(self._template, name)
            yield Stage(trial, target, next(self._domains), Path(name, "diary"))

    def judge(self, trial, planted=None):
        """`planted` is called first in each process, to break the engine there."""
        with self._stage(trial) as stage:
            taken = [trial.way, *(way for _, way in trial.kills)]
            for way, cut in itertools.zip_longest(taken, (cut for cut, _ in trial.kills)):
                killed, trouble = stage.live_in_child(way, cut, planted)
                if not killed:
                    break
            entries = diary.read(stage.diary_path)
        breaches = Oracle(stage.plan, acting.ATTEMPTS).read(entries)
        if trouble:
            breaches.append(Breach(*trouble[:1], None, len(entries), trouble[1]))
        return Verdict(trial, breaches, entries)


class Stage:
    def __init__(self, trial, target, domain, diary_path):
        self.plan, self.diary_path = shapes.Plan(trial.handler), diary_path
        self._target, self._domain = target, domain
        self._fake_clock = trial.fake_clock and not target.startswith("postgresql")

    def live_in_child(self, way, cut, planted):
        """Whether it died at its cut, and what else went wrong."""
        ended, held_open = os.pipe()
        with tempfile.TemporaryFile("w+") as complaints, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About forking beside threads.
            if (pid := os.fork()) == 0:
                self._be_child(way, cut, planted, complaints)
            os.close(held_open)
            try:
                select.select([ended], [], [], PATIENCE_S + 5)
            finally:
                os.close(ended)
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            complaints.seek(0)
            complaint = complaints.read()
        if complaint:
            hung = complaint.startswith("Timeout")
            return False, ("it never ended" if hung else "the journal raised", complaint)
        last = diary.read(self.diary_path)[-1][0]
        return last == "kill", None if last in ("kill", "books") else (
            "it died or went round for ever",
            "",
        )

    def _be_child(self, way, cut, planted, complaints):
        try:
            gc.freeze()  # The parent's garbage is not this process's to finalise.
            logging.disable()
            threading.Timer(PATIENCE_S, _give_up, [complaints]).start()
            if planted:
                planted()
            self.live(way, cut)
        except BaseException:
            traceback.print_exc(file=complaints)
            complaints.flush()
        finally:
            os._exit(0)

    def live(self, way, cut=None):
        with contextlib.ExitStack() as stack:
            notes = stack.enter_context(contextlib.closing(diary.Diary(self.diary_path)))
            if cut is not None:
                _die_at(cut, notes)
            if self._fake_clock:
                _keep_moving(stack.enter_context(FakeClock()))
            journal = stack.enter_context(Journal(self._target, self._domain))
            actor = acting.Actor(journal, self._domain, self.plan, notes)
            stack.callback(actor.close)
            actor.post_what_is_owed()
            if _WAYS[way] in ways.CALLERS and self._submits():
                options = {"poll": ways.POLL_S}
                threading.Thread(target=journal.work, kwargs=options, daemon=True).start()
            _WAYS[way](journal, actor.operations[acting.kind_of(self.plan.root)], {"root": 0})
            notes.note("ended")
            self._finish_the_rest(journal)
            actor.finish_posting()
            crash_points.watcher = None
            self._note_what_is_left(journal, notes)

    def _submits(self):
        return any(getattr(place.shape, "submitted", False) for place in self.plan.places)

    def _rows(self):
        return sql(
            self._target,
            "SELECT payload, id, state, result, error FROM journal_intents"
            f" WHERE domain = '{self._domain}' AND kind <> 'messages.deliver' ORDER BY id",
        )

    def _finish_the_rest(self, journal):
        """Submitted children outlive their parents, and a kill may leave a child to cancel."""
        self.rows = self._rows()
        while any(state in ("pending", "running") for _, _, state, *_ in self.rows):
            journal.recover()
            time.sleep(ways.POLL_S)
            self.rows = self._rows()

    def _note_what_is_left(self, journal, notes):
        places, undelivered = self.plan.places, journal.messages.undelivered
        streaming = {place.operation for place in places if isinstance(place.shape, shapes.Emit)}
        for payload, row_id, state, result, error in self.rows:
            number = int(payload)
            notes.note("row", number, None, row_id, state, json.loads(result or "null"), error)
            if number in streaming and state != "uncertain":
                events = [(each.value, each.step, each.reset) for each in journal.follow(row_id)]
                notes.note("stream", number, None, events)
        for place in places:
            if isinstance(place.shape, shapes.Receive):
                bodies = [message.body for message in undelivered(acting.inbox_of(place))]
                notes.note("unread", place.number, None, bodies)
        notes.note("outbox", None, None, [(m.id, m.body) for m in undelivered(acting.OUTBOX)])
        books = f"SELECT number, run FROM books WHERE domain = '{self._domain}'"
        notes.note("books", None, None, sql(self._target, books))


def _give_up(complaints):
    print("Timeout", file=complaints, flush=True)
    faulthandler.dump_traceback(complaints)
    os._exit(0)


def _die_at(cut, notes):
    turns = itertools.count(1)

    def watcher(label):
        if next(turns) == cut:
            with notes.lock:
                notes.note("kill", None, None, label)
                os.kill(os.getpid(), signal.SIGKILL)

    crash_points.watcher = watcher


def _keep_moving(clock):
    """A fake clock stands still unless a caller waits, and `recover` never does."""

    def tick():
        while True:
            time.sleep(ways.POLL_S)
            clock.advance(0.25)

    threading.Thread(target=tick, daemon=True).start()
