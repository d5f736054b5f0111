"""Random operators' actions on trees that a worker is running, which is killed now and then.

The handlers append to a log of their own, and that log is the judge. `JOURNAL_INCIDENTS` sets the
number of seeds, and `JOURNAL_SEED` the first.
"""

import asyncio
import contextlib
import logging
import os
import random
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from support import sql
from worker.tools import running_fork

from journal import Failed, InvalidInput, Journal, Rejected, RetryPolicy, Step, admin
from journal.admin import Filter

FIRST = int(os.environ.get("JOURNAL_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("JOURNAL_INCIDENTS", "1")))
AT_ONCE, IN_THE_BANK = 2, 5
LOG, OUTAGE = Path("effects.log"), Path("outage")
TWICE = RetryPolicy(attempts=2, delay=0)


def note(event, name=""):
    with LOG.open("a") as log:
        log.write(f"{event} {os.getpid()} {name}\n")


def effects():
    return [line.split(" ") for line in LOG.read_text().splitlines()]


def goes_wrong(name, share):
    return OUTAGE.exists() and random.Random(OUTAGE.read_text() + name).random() < share


def register(journal):
    async def check(name):
        if "/" in name and goes_wrong(name.partition("/")[0], 0.4):  # All of one order's items.
            raise ConnectionError
        if goes_wrong(f"check {name}", 0.2):
            raise Rejected("declined") if goes_wrong(name, 0.3) else ConnectionError()

    async def pay(name):
        note("enter", name)
        try:
            await asyncio.sleep(0.015)
            if not goes_wrong(f"lost {name}", 0.1):
                note("pay", name)
                if not goes_wrong(f"reply {name}", 0.1):
                    return
            raise TimeoutError
        finally:
            note("leave", name)

    async def act(name):
        await check(name)
        note("step", name)
        return name

    @journal.operation("charge", retry=TWICE, limit="bank")
    async def charge(intent, name):
        await intent.astep("check", check, name)
        await intent.astep(Step("pay", at_most_once=True), pay, name)

    @journal.operation("item", retry=TWICE)
    async def item(intent, name):
        await intent.astep("reserve", act, f"{name}/reserve")
        await charge.arun(name)

    @journal.operation("sign", retry=TWICE)
    async def sign(intent, _):
        return await intent.areceive(f"sign-{intent.id}", returns=bool)

    async def order(intent, style):
        name = await intent.astep("quote", act, f"order-{intent.id}")
        names = [f"{name}/{number}" for number in range(4)]
        child = item if style % 2 else charge
        await intent.amap("all", child, names, concurrency=AT_ONCE, return_exceptions=style > 3)
        with contextlib.suppress(Failed, Rejected):
            await charge.arun(f"tip-{name}")
        await intent.astep("pack", act, f"pack-{intent.id}")
        if style % 3 == 0:
            await sign.arun(intent.id)
        await intent.astep("ship", act, f"ship-{intent.id}")
        note("shipped", name)

    async def release(intent, _):
        await intent.astep("release", note, "release", f"order-{intent.id}")

    journal.operation("order", retry=TWICE)(order)
    journal.operation("saga", retry=TWICE)(order).undo(release)
    return journal


def work(target, until_idle=False):
    logging.disable()
    register(Journal(target)).work(concurrency=12, poll=0.01, until_idle=until_idle)


@contextlib.contextmanager
def killed_worker(target):
    with running_fork(work, target) as worker:
        yield
        assert worker.is_alive()
    note("killed", worker.pid)


class Operator:
    """Has no handlers, and knows of payments only from the log."""

    def __init__(self, journal, target, chance):
        self.journal, self.target, self.chance = journal, target, chance
        self.alone, self.done = set(), Counter()

    def rows(self):
        """Without the due times: one that waits for a row is rightly woken by its end."""
        columns = "id, state, fence, cancel_requested, interrupt, ending, payload, result, error"
        return {row[0]: row for row in sql(self.target, f"SELECT {columns} FROM journal_intents")}

    def preview(self):
        """Returns what is shown, and the function that confirms it."""
        journal, pick = self.journal, self.chance.choice
        action = pick(
            ["retry"] * 3 + ["resolve"] * 3 + ["cancel", "cancel", "fork", "answer", "erase"]
        )
        state = {"retry": ["failed", "rejected", "cancelled"], "resolve": "uncertain"}.get(action)
        kind = pick(["order", "saga", None, None])
        kind = {"answer": "sign", "fork": kind or "order", "resolve": None}.get(action, kind)
        state = pick(["open", "open", None]) if action == "cancel" else state
        entry = pick(admin.list_intents(journal, state=state, kind=kind, limit=1000) or [None])
        if entry is None:
            return None
        options, is_bulk = {}, action == "erase" or self.chance.random() < 0.3
        where = Filter(kind=entry.kind, state=entry.state)
        if action == "cancel":
            options = {name: pick([False, True]) for name in ("children", "interrupt", "undo")}
        elif action == "fork":
            options, is_bulk = {"from_step": pick([None, "pack", "ship"])}, False
        elif action == "answer":
            options, is_bulk = {"body": pick([True, True, "yes"])}, False
        elif action == "resolve":
            # The preview comes first: what the log says afterwards is true of what it showed.
            shown = admin.preview(journal, entry.id, action)
            options = {"outcome": pick([self.truth(entry.id), self.truth(entry.id), "failed"])}
            return shown, lambda **more: admin.resolve(journal, entry.id, **options, **more)
        if is_bulk:
            act = getattr(admin, action if action == "erase" else f"{action}_all")
            where = Filter(ids=[entry.id]) if action == "erase" else where
            shown = act(journal, where, dry_run=True, **options)
            return shown, lambda **more: act(journal, where, **options, **more)
        reach = {name: options[name] for name in ("children", "interrupt") if name in options}
        shown, act = admin.preview(journal, entry.id, action, **reach), getattr(admin, action)
        return shown, lambda **more: act(journal, entry.id, **options, **more)

    def truth(self, intent_id):
        record = self.journal.get(intent_id)
        if record.kind != "charge":
            return "failed" if "shares with" in (record.error or "") else "retry"
        was_paid = any((e[0], e[2]) == ("pay", record.payload) for e in effects())
        return "done" if was_paid else "retry"

    def confirm(self, shown, act, *, is_quiet):
        reason, before = f"reason {self.chance.random()}", self.rows()
        for row in filter(None, map(self.journal.get, shown.ids)):
            # Giving up what may have been paid, and then retrying it, is the operator's own doing.
            if shown.action == "retry" and row.kind == "charge":
                if self.truth(row.id) == "done":
                    return
                self.alone.add(str(row.payload))
        with contextlib.suppress(InvalidInput):
            act(reason=reason, preview=shown.token)
            self.done[shown.action] += 1
        told = f"SELECT intent_id FROM journal_history WHERE detail LIKE '%{reason}'"
        changed = {each for (each,) in sql(self.target, told)}
        if is_quiet:
            changed |= {each for each, row in self.rows().items() if row != before.get(each)}
        assert changed & before.keys() <= {*shown.ids, *shown.descendants}, shown

    def finish(self):
        """Resolve and answer all that asks for it. True if there was any."""
        entries = admin.list_intents(self.journal, state="open", limit=1000)
        count = 0
        for entry in entries:
            with contextlib.suppress(admin.Refused):
                if entry.state == "uncertain":
                    admin.resolve(self.journal, entry.id, self.truth(entry.id), reason="the end")
                else:
                    admin.answer(self.journal, entry.id, True, reason="the end")
                count += 1
        return count > 0


def judge(alone):
    log, inside = effects(), {}
    killed = {name for event, _, name in log if event == "killed"}
    payments = Counter(name for event, _, name in log if event == "pay")
    assert [name for name, count in payments.items() if count > 1] == []
    runs, released = defaultdict(list), set()
    for event, pid, name in log:
        if event == "step":  # Only a kill, before its result was stored, may repeat a step.
            assert pid not in runs[name] and killed >= set(runs[name]), name
            runs[name].append(pid)
        elif event == "release":
            released.add(name)
        elif event == "shipped":
            assert name not in released
        elif event == "killed":
            inside.clear()
        elif event == "leave":
            del inside[name]
        elif event == "enter":
            inside[name] = None if name in alone or "/" not in name else name.partition("/")[0]
            assert len(inside) <= IN_THE_BANK
            assert max(Counter(filter(None, inside.values())).values(), default=0) <= AT_ONCE
    return len(payments)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_paid_twice_exceeded_changed_unseen_or_left_waiting(journal, target, seed):
    chance = random.Random(seed)
    operator, shown = Operator(journal, target, chance), []
    journal.limit("bank", concurrency=IN_THE_BANK)
    LOG.touch()

    def look():
        with contextlib.suppress(InvalidInput):
            shown.extend(filter(None, [operator.preview()]))

    for turn in range(5):
        OUTAGE.write_text(f"{seed} {turn}")
        for _ in range(3):
            journal.submit(chance.choice(["order", "saga"]), chance.randrange(6))
        look(), look(), look()  # Before these have any children.
        with killed_worker(target):
            for _ in range(14):
                look(), time.sleep(chance.random() * 0.04)
                if shown and chance.random() < 0.7:
                    operator.confirm(*shown.pop(chance.randrange(len(shown))), is_quiet=False)
                if chance.random() < 0.03:
                    admin.prune(journal, older_than=0)
        look(), look()
        while shown:
            operator.confirm(*shown.pop(), is_quiet=True)

    OUTAGE.unlink()
    with register(Journal(target)) as fixed:
        for _ in range(20):
            fixed.work(concurrency=12, poll=0.01, until_idle=True)
            if not operator.finish():
                break
    left = admin.list_intents(journal, state="open", limit=1000)
    # An answer stays undelivered if its intent is cancelled before it has taken it.
    assert [each for each in left if each.kind != "messages.deliver"] == []
    assert admin.doctor(journal).ok
    assert judge(operator.alone) > 0 and operator.done
    print(dict(operator.done))
