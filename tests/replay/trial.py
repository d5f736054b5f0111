"""Runs generated handlers to their ends, in forked processes that are killed on the way.

A handler spends most of its time waiting, so many trials run side by side.
"""

import asyncio
import contextlib
import faulthandler
import gc
import itertools
import json
import logging
import multiprocessing.connection
import os
import shutil
import signal
import tempfile
import threading
import time
import traceback
import warnings
from pathlib import Path
from random import Random
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from replay import generator, log, shapes, ways
from replay.interpreter import OUTBOX, Interpreter, kind_of
from replay.judge import OPEN, UNEXPLAINED, Breach, judge
from support import sql

from journal import InvalidInput, Journal, Unsettled, admin
from journal.model import crash_points
from journal.testing.warm import warm_up

WAYS = {way.__name__: way for way in ways.WAYS}
_PATIENCE_S = 55
_POLL_S = 0.04
_MOST_OPERATOR_RETRIES = 3


class Trial(msgspec.Struct, repr_omit_defaults=True):
    handler: shapes.Operation
    way: str = "run"
    kills: tuple = ()
    """Pairs: how many crash points a process reaches, and the way that the next process takes."""
    uvloop: bool = False
    name: str = ""


def draw(seed, index):
    """The same trial for the same arguments. Half have kills, and a fifth run on uvloop."""
    random, names = Random(f"{seed} {index}"), list(WAYS)
    handler, way = generator.Generator(random).handler(), names[index % len(names)]
    most = 4 + 2 * len(shapes.Plan(handler).nodes)
    kills = tuple(
        (random.randint(1, most), random.choice([way, random.choice(names)]))
        for _ in range(random.choice((0, 0, 0, 1, 1, 2, 3)))
    )
    return Trial(handler, way, kills, index % 5 == 4, f"JOURNAL_SEED={seed} JOURNAL_ONLY={index}")


class Verdict(NamedTuple):
    trial: Trial
    breaches: list
    entries: list

    def count(self, what):
        return sum(entry.what == what for entry in self.entries)

    @property
    def diverged(self):
        """Why each row was held as diverged. That starts no effect, so it is no breach."""
        rows = [entry.value for entry in self.entries if entry.what == "row"]
        return [why for row in rows for why in row.get("diverged", ())]

    def __str__(self):
        nodes = shapes.Plan(self.trial.handler).nodes
        lines = [*map(str, self.breaches[:5]), *self.diverged, "", repr(self.trial), ""]
        lines += [f"{node.number:4} {_outline(node, nodes)}" for node in nodes]
        lines += ["", "line    ms"]
        for line, entry in enumerate(self.entries[:600]):
            lines.append(f"{line:4} {1000 * (entry.at - self.entries[0].at):5.0f} {entry}")
        return "\n".join(lines)


def _outline(node, nodes):
    """One shape without its contents, indented, and with the part of its parent that holds it."""
    shape, fields = node.shape, msgspec.structs.asdict(node.shape)
    bare = replace(shape, **{k: () for k, value in fields.items() if isinstance(value, tuple)})
    if node.parent is None:
        return repr(bare)
    parent, depth, above = nodes[node.parent].shape, 0, node
    while above.parent is not None:
        depth, above = depth + 1, nodes[above.parent]
    parts = {name: getattr(parent, name, None) for name in ("fallback", "after", "undo")}
    parts |= {f"branch {n}": each for n, each in enumerate(getattr(parent, "branches", ()))}
    labels = [f"{name}: " for name, part in parts.items() if any(e is shape for e in part or ())]
    return f"{'  ' * depth}{''.join(labels)}{bare!r} {node.name}"


class Arena:
    """Where trials run: each in a copy of one SQLite file, or in a domain of one database."""

    def __init__(self, postgres_url=None):
        self._url, self._domains = postgres_url, (f"trial {n}" for n in itertools.count())
        # A server has only so many connections.
        self._at_once = int(os.environ.get("JOURNAL_AT_ONCE", "6" if postgres_url else "8"))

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
        warm_up("postgresql" if self._url else "sqlite")
        for way in "run", "work":
            child = shapes.Operation((shapes.Step(fails=1, retry=2, limit="a"),), is_async=True)
            body = shapes.Send(), shapes.Receive(0), shapes.Map((child,)), shapes.Sleep()
            body += shapes.Emit(), shapes.Transact(), shapes.Operation(), shapes.Raise("defer")
            with self._stage(Trial(shapes.Operation(body))) as stage:
                stage.run(way)

    @contextlib.contextmanager
    def _stage(self, trial):
        with tempfile.TemporaryDirectory(dir=self._directory) as name:
            target = self._url or shutil.copy(self._template, name)
            yield Stage(trial, target, next(self._domains), Path(name))

    def _processes(self, trial):
        """Yields each process of a trial, to be resumed when that has ended. Then the verdict."""
        with self._stage(trial) as stage:
            taken = [trial.way, *(way for _, way in trial.kills)]
            for way, point in itertools.zip_longest(taken, (point for point, _ in trial.kills)):
                context = multiprocessing.get_context("fork")
                process = context.Process(target=stage.run_in_child, args=(way, point))
                with warnings.catch_warnings(action="ignore"):  # About forking beside threads.
                    process.start()
                try:
                    yield process
                finally:
                    process.kill()
                    process.join()
                if process.exitcode != -signal.SIGKILL or not stage.was_killed():
                    break
            verdict = stage.verdict()
        yield verdict

    def verdicts(self, trials):
        """Runs the trials, and yields each one's `Verdict` as it ends."""
        waiting, running = map(self._processes, trials), {}
        try:
            while True:
                for trial in itertools.islice(waiting, self._at_once - len(running)):
                    running[next(trial).sentinel] = trial
                if not running:
                    return
                for sentinel in multiprocessing.connection.wait(list(running)):
                    trial = running.pop(sentinel)
                    if isinstance(following := next(trial), Verdict):
                        yield following
                    else:
                        running[following.sentinel] = trial
        finally:
            for trial in running.values():
                trial.close()

    def shrink(self, verdict, seconds):
        """The smallest trial found in that time which breaks the same rule."""
        rule, give_up_at = verdict.breaches[0].rule, time.monotonic() + seconds
        while time.monotonic() < give_up_at:
            trial = verdict.trial
            simpler = [replace(trial, kills=trial.kills[:-1])] if trial.kills else []
            simpler += [replace(trial, handler=each) for each in generator.smaller(trial.handler)]
            in_time = itertools.takewhile(lambda _: time.monotonic() < give_up_at, simpler * 2)
            with contextlib.closing(self.verdicts(in_time)) as verdicts:
                same = (each for each in verdicts if each.breaches)
                found = next((each for each in same if each.breaches[0].rule == rule), None)
            if found is None:
                break
            verdict = found
        return verdict


class Stage:
    """The database and the log of one trial, and what each of its processes does."""

    def __init__(self, trial, target, domain, directory):
        self._trial, self._target, self._domain = trial, target, domain
        self._plan = shapes.Plan(trial.handler)
        self._log_path, self._trouble_path = directory / "log", directory / "trouble"
        self._points = itertools.count(1)

    def was_killed(self):
        return [entry.what for entry in log.read(self._log_path)[-1:]] == ["kill"]

    def verdict(self):
        entries = log.read(self._log_path)
        breaches, trouble = judge(self._plan, entries), self._trouble_path.read_text()
        if trouble or not any(entry.what in ("finished", "held") for entry in entries):
            rule = UNEXPLAINED if trouble.startswith("Traceback") else OPEN
            detail = trouble or "its process died, or its handler went round for ever"
            breaches.append(Breach(rule, None, len(entries), detail))
        return Verdict(self._trial, breaches, entries)

    def run_in_child(self, way, fatal_point):
        gc.freeze()  # The parent's garbage is not this process's to finalise.
        logging.disable()
        warnings.simplefilter("ignore")
        ways.POLL_S = _POLL_S  # Many processes poll at once.
        with self._trouble_path.open("w") as trouble:
            # The alarm ends even a process that is deadlocked, after it has shown its threads.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            faulthandler.register(signal.SIGALRM, trouble, chain=True)
            signal.alarm(_PATIENCE_S)
            try:
                if self._trial.uvloop:
                    import uvloop

                    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
                self.run(way, fatal_point, is_child=True)
            except BaseException:
                traceback.print_exc(file=trouble)
                trouble.flush()
            os._exit(0)

    def run(self, way, fatal_point=None, is_child=False):
        with (
            contextlib.closing(log.Log(self._log_path)) as self._log,
            Journal(self._target, self._domain) as journal,
        ):
            interpreter = Interpreter(journal, self._domain, self._plan, self._log)
            interpreter.postman.post_what_is_due()
            if is_child:
                crash_points.watcher = lambda label: self._reach(label, fatal_point)
                self._in_background(self._retry_diverged_rows, journal)
            submits = any(getattr(node.shape, "submitted", False) for node in self._plan.nodes)
            if submits and WAYS[way] in ways.CALLERS:
                self._in_background(journal.work, poll=_POLL_S)
            try:
                WAYS[way](journal, interpreter.operations[kind_of(self._plan.root)], {"root": 0})
            except Unsettled as error:
                self._log.write("unsettled", value=str(error))
            self._finish_the_rest(journal)
            interpreter.postman.close()
            crash_points.watcher = None
            self._log_what_is_left(journal, interpreter.postman)

    def _finish_the_rest(self, journal):
        """Submitted children outlive their parents, and a cancelled child may have an undo."""
        given_up = set()
        while True:
            rows = list(self._rows())
            if not any(row["state"] in ("pending", "running") for _, row in rows):
                return
            # The child of an uncertain parent waits with it for an operator, who gives it up.
            uncertain = {row["id"] for _, row in rows if row["state"] == "uncertain"}
            for number, row in rows:
                is_stranded = row["state"] == "pending" and row["parent"] in uncertain
                if is_stranded and row["id"] not in given_up:
                    given_up.add(row["id"])
                    self._log.write("cancel", number)
                    with contextlib.suppress(InvalidInput):  # It is being undone.
                        journal.cancel(row["id"])
            journal.recover()
            time.sleep(_POLL_S)

    def _in_background(self, function, *arguments, **options):
        def run():
            try:
                function(*arguments, **options)
            except Exception:
                if not self._log.count("finished", None):
                    self._give_up(traceback.format_exc())

        threading.Thread(target=run, daemon=True).start()

    def _give_up(self, why):
        self._trouble_path.write_text(why)
        os._exit(0)

    def _reach(self, label, fatal_point):
        if next(self._points) == fatal_point:
            with self._log.lock:
                self._log.write("kill", value=label)
                os.kill(os.getpid(), signal.SIGKILL)

    def _retry_diverged_rows(self, journal):
        """Be the operator. A row that is held again after each retry ends the trial."""
        last_look_at = time.monotonic() + _PATIENCE_S - 5
        while time.monotonic() < last_look_at:
            time.sleep(1)
            for number, row in self._rows():
                if row["state"] != "pending" or not row["error"]:
                    continue
                events = admin.show(journal, row["id"]).timeline
                if [each.detail for each in events if each.event == "diverged"][-1:] != [
                    row["error"]
                ]:
                    continue
                if self._log.write("retried", number, value=row) > _MOST_OPERATOR_RETRIES:
                    self._log.write("held", number, value=row)
                    self._give_up("")
                with contextlib.suppress(admin.Refused):  # It has moved on meanwhile.
                    admin.retry(journal, row["id"], reason="it diverged")
        for number, row in self._rows():
            reason = admin.show(journal, row["id"]).reason
            self._log.write("row", number, value=row | {"reason": reason})

    def _rows(self):
        rows = sql(
            self._target,
            "SELECT payload, id, parent_id, state, result, error FROM journal_intents"
            f" WHERE domain = '{self._domain}' AND kind <> 'messages.deliver' ORDER BY id",
        )
        for payload, row_id, parent, state, result, error in rows:
            row = {"id": row_id, "parent": parent, "state": state, "error": error}
            yield int(payload), row | {"result": json.loads(result or "null")}

    def _log_what_is_left(self, journal, postman):
        write, undelivered = self._log.write, journal.messages.undelivered
        emits = [node for node in self._plan.nodes if isinstance(node.shape, shapes.Emit)]
        for number, row in self._rows():
            events = admin.show(journal, row["id"]).timeline
            diverged = [each.detail for each in events if each.event == "diverged"]
            write("row", number, value=row | {"diverged": diverged})
            if number in {node.operation for node in emits} and row["state"] != "uncertain":
                events = journal.follow(row["id"])
                write("stream", number, value=[(e.value, e.step, e.reset) for e in events])
        inboxes = set(map(postman.inbox, postman.nodes))
        write("unread", value=[each.body for inbox in inboxes for each in undelivered(inbox)])
        write("outbox", value=[(each.body, each.id) for each in undelivered(OUTBOX)])
        books = f"SELECT number, run FROM books WHERE domain = '{self._domain}'"
        write("books", value=sql(self._target, books))
        write("finished", value=next(self._points) - 1)
