"""A large value comes back as it was, is stored once, and goes with the last that needs it."""

import asyncio
import os
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from support import sql
from values.large import assert_no_chunks, diagnosis, noise, stored_bytes

from journal import Defer, Journal, RetryPolicy, Step, StorageError, Uncertain, Unsettled, admin
from journal.admin import Filter

KIB, MIB = 2**10, 2**20
TEXT = noise(40 * KIB)
SEEDS = int(os.environ.get("LARGE_VALUE_SEEDS", "1"))


@dataclass
class Attachment:
    name: str
    content: bytes


class Page(BaseModel):
    text: str
    language: str = "en"


def replaying(journal, make, step="value"):
    """An operation with one step, which is replayed once. Also what it saw, and its calls."""
    seen, calls = [], []

    def call(payload):
        calls.append(payload)
        return make(payload)

    @journal.operation("work", retry=RetryPolicy(delay=0))
    def work(intent, payload):
        seen.append(intent.step(step, call, payload))
        if intent.attempt == 1:
            raise OSError("replay it")

    return work, seen, calls


def test_each_type_of_value_is_replayed_as_it_was(journal):
    values = [
        *(TEXT, "é\0" + TEXT, "\ud800" + TEXT, bytes.fromhex(TEXT * 2), b"\0" * 100 * KIB),
        *([{"text": TEXT}], (TEXT, {1: 2}), Attachment("a", TEXT.encode()), Page(text=TEXT)),
        '{"$chunks": {"form":"str","size":1,"digest":"00","root":1}}',
        {"$chunks": {"form": "str", "size": 1, "digest": "00", "root": 1}},
    ]
    work, seen, calls = replaying(journal, values.__getitem__)
    for number, value in enumerate(values):
        work.run(number)
        assert seen[-2:] == [value, value]
        assert type(seen[-1]) is type(value)
    assert calls == list(range(len(values)))
    assert diagnosis(journal).detail == "all 9 can be read"


def test_small_values_payloads_and_results_stay_json(journal, target):
    echo = journal.operation("echo")(lambda intent, text: intent.step("s", lambda: text[:99]) * 999)
    echo.run(TEXT)
    assert sql(target, "SELECT payload, result FROM journal_intents") == [
        (f'"{TEXT}"', f'"{TEXT[:99] * 999}"')
    ]
    assert sql(target, "SELECT result FROM journal_steps") == [(f'"{TEXT[:99]}"',)]
    assert_no_chunks(target)


def test_readers_see_the_value_and_not_its_reference(journal):
    @journal.operation("work", redact=["password"], retry=RetryPolicy(attempts=1))
    def work(intent, _):
        found = intent.step("find", lambda: {"password": "hunter2hunter2", "text": TEXT})
        raise ValueError(f"refused {found['password']}")

    work.submit(None, key="k")
    journal.recover()
    record = journal.get("work", "k")
    assert journal.steps(record.id)[0].result["text"] == TEXT
    shown = admin.show(journal, record.id)
    assert shown.steps[0].result["text"] == TEXT
    assert "refused" in record.error
    assert "hunter2" not in record.error + repr(shown)


def test_versions_share_chunks_within_a_subject_or_tree_and_never_across(journal, target):
    text = noise(100 * KIB)
    child = journal.operation("child")(lambda intent, n: len(intent.step("s", lambda: text[n:])))
    parent = journal.operation("parent")(lambda _, __: [child.run(n) for n in (0, 1000)])
    child.run(0, subject="a")
    once = stored_bytes(target)
    assert once < 0.6 * len(text)
    child.run(1000, subject="a")
    parent.run(None, subject="a")
    assert stored_bytes(target) < 1.2 * once
    child.run(0, subject="b")
    child.run(0)
    parent.run(None)
    assert 4 * once < stored_bytes(target) < 4.4 * once
    assert len({key for (key,) in sql(target, "SELECT key FROM journal_chunks")}) == len(
        sql(target, "SELECT 1 FROM journal_chunks")
    ), "equal content shows through the keys"


def test_a_fork_outlives_its_original(journal, target):
    calls = []

    @journal.operation("two")
    def two(intent, _):
        text = intent.step("large", lambda: calls.append("large") or TEXT)
        return intent.step("last", lambda: text == TEXT)

    two.run(None, key="k")
    original = journal.get("two", "k").id
    fork = admin.fork(journal, original, from_step="last", reason="r")
    assert admin.erase(journal, Filter(ids=[original]), reason="r", vacuum=False).ids == [original]
    admin.prune(journal, 0)
    journal.recover()
    assert (journal.get(fork.id).result, calls) == (True, ["large"])
    admin.erase(journal, Filter(ids=[fork.id]), reason="r", vacuum=False)
    assert_no_chunks(target)


LEAF = "(SELECT min(id) FROM journal_chunk_data)"
ROOT = "(SELECT max(id) FROM journal_chunks)"
DAMAGE = [
    f"DELETE FROM journal_chunk_data WHERE id = {LEAF}",
    f"DELETE FROM journal_chunks WHERE id = {ROOT}",
    f"UPDATE journal_chunk_data SET data = substr(data, 1, 99) WHERE id = {LEAF}",
    "UPDATE journal_chunk_data SET data = (SELECT data FROM journal_chunk_data ORDER BY id DESC"
    f" LIMIT 1) WHERE id = {LEAF}",
    f"UPDATE journal_chunks SET children = '[' || id || ',' || id || ']' WHERE id = {ROOT}",
    f"UPDATE journal_chunks SET children = '[' WHERE id = {ROOT}",
]


@pytest.mark.parametrize("damage", DAMAGE, ids=range(len(DAMAGE)))
def test_a_damaged_value_holds_its_intent_until_it_is_restored(journal, target, damage):
    calls, caught = [], []

    @journal.operation("work")
    def work(intent, _):
        try:
            text = intent.step("read", lambda: calls.append(1) or TEXT)
        except Exception as error:
            caught.append(error)
        intent.receive("go")
        return text == TEXT

    intent_id = work.submit(None).id
    journal.recover()
    tables = "journal_chunks", "journal_chunk_data"
    for table in tables:
        sql(target, f"CREATE TABLE saved_{table} AS SELECT * FROM {table}")
    sql(target, damage)
    journal.messages.send("go", None)
    journal.recover()
    record = journal.get(intent_id)
    assert (record.state, calls, caught) == ("pending", [1], [])
    assert "step 'read' cannot be read: a large value is damaged" in record.error
    assert "damaged" in admin.show(journal, intent_id).steps[0].result
    assert diagnosis(journal).level == "problem"
    assert f"a value of intent {intent_id} is damaged" in diagnosis(journal).detail

    for table in tables:
        sql(target, f"DELETE FROM {table}")
        sql(target, f"INSERT INTO {table} SELECT * FROM saved_{table}")
    admin.retry(journal, intent_id, reason="restored")
    journal.recover()
    assert (journal.get(intent_id).result, calls) == (True, [1])


def test_doctor_finds_wrong_counts_and_chunks_of_nothing(journal, target):
    work, _, _ = replaying(journal, lambda _: TEXT)
    work.run(None)
    sql(target, f"UPDATE journal_chunks SET uses = 0 WHERE id = {LEAF}")
    assert diagnosis(journal).level == "problem"
    sql(target, f"UPDATE journal_chunks SET uses = 1 WHERE id = {LEAF}")
    sql(target, "DELETE FROM journal_intents")
    assert diagnosis(journal).level == "warning"


def test_encrypted_chunks_are_pruned_without_keys_and_damage_still_holds(target):
    pytest.importorskip("cryptography")
    keys = [os.urandom(32)]
    with Journal(target) as journal:
        replaying(journal, lambda _: TEXT)[0].run(0, subject="a")
    once = stored_bytes(target)
    admin.encrypt(Journal(target, encryption_keys=keys))
    with Journal(target, encryption_keys=keys) as journal:
        work, seen, _ = replaying(journal, lambda _: TEXT)
        work.run(1, subject="a")
        assert (seen, diagnosis(journal).level) == ([TEXT, TEXT], "ok")
        assert stored_bytes(target) < 1.1 * once
        assert "not checked" in diagnosis(Journal(target)).detail
        sql(target, f"UPDATE journal_chunk_data SET data = substr(data, 1, 99) WHERE id = {LEAF}")
        assert diagnosis(journal).level == "problem"
        held = work.submit(2, subject="a")
        journal.recover()
        journal.recover()
        assert (journal.get(held.id).state, seen) == ("pending", [TEXT] * 3)
        assert admin.show(journal, held.id).steps[0].result != TEXT
        journal.cancel(held.id)
    admin.prune(Journal(target), 0)
    assert_no_chunks(target)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_edits_and_erasures_lose_nothing_and_leave_nothing(journal, target, seed):
    draw, versions, kept, latest = random.Random(seed), [noise(150 * KIB, seed)], {}, {}

    @journal.operation("edit")
    def edit(intent, subject):
        assert intent.state.get("text") == latest.get(subject)
        intent.state.set("text", intent.step("version", lambda: versions[-1]))
        return intent.id

    for _ in range(12):
        old = draw.choice(versions)
        start, end = sorted(draw.choices(range(len(old)), k=2))
        new = draw.choice([noise(9000, draw.random()), old[start:end], "x" * 30_000, ""])
        versions.append((old[:start] + new + old[draw.choice([start, end]) :])[: 300 * KIB] or old)
        subject = draw.choice("aab")
        kept[edit.run(subject, subject=subject)] = latest[subject] = versions[-1]
        assert journal.state(subject) == {"text": versions[-1]}
        if draw.random() < 0.3:
            del kept[going := draw.choice(list(kept))]
            erased = admin.erase(journal, Filter(ids=[going]), reason="r", vacuum=False)
            latest |= dict.fromkeys(erased.state_erased)
    assert {each: journal.steps(each)[0].result for each in kept} == kept
    assert diagnosis(journal).level == "ok"
    admin.prune(journal, 0)
    for subject in "ab":
        admin.erase(journal, Filter(subject=subject), reason="r", vacuum=False)
    assert_no_chunks(target)


@pytest.mark.slow
def test_pruning_beside_writers_of_the_same_chunks_loses_none(journal, target):
    @journal.operation("turn", retry=RetryPolicy(delay=0))
    def turn(intent, number):
        text = f"{TEXT}{number}"
        assert intent.step("text", lambda: text) == text
        if intent.attempt == 1:
            raise OSError("replay it")

    @journal.operation("tree")
    def tree(_, numbers):
        with ThreadPoolExecutor() as pool:
            list(pool.map(turn.run, numbers))

    def write(number):
        for _ in range(8 * SEEDS):
            tree.run([number, 9], subject="chat")

    with ThreadPoolExecutor() as pool, Journal(target) as other:
        writers = [pool.submit(write, number) for number in range(2)]
        while not all(each.done() for each in writers):
            admin.prune(other, 0)
        for each in writers:
            each.result(0)
    assert diagnosis(journal).level == "ok"
    admin.prune(journal, 0)
    assert_no_chunks(target)


@pytest.mark.slow
def test_an_async_handler_reads_a_huge_result_when_it_comes_to_it(journal):
    text, calls = noise(MIB + 2), []

    @journal.operation("work", retry=RetryPolicy(delay=0))
    async def work(intent, _):
        async def make(name):
            calls.append(name)
            return name + text

        found = await asyncio.gather(*(intent.astep(name, make, name) for name in "ab"))
        if intent.attempt == 1:
            raise OSError("replay it")
        return found == ["a" + text, "b" + text]

    assert work.run(None)
    assert calls == ["a", "b"]


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: Attachment("a", data)])
def test_bytes_count_as_bytes_and_take_few_copies(tmp_path, wrap):
    size, path = 32 * MIB, tmp_path / "journal.db"

    def make(more):
        return wrap(random.Random(0).randbytes(size + more))

    with Journal(path, max_payload=size + KIB) as journal:
        value, waits = make(0), [Defer(0)]

        @journal.operation("work")
        def work(intent, more):
            step = Step("file", returns=type(value))
            assert intent.step(step, lambda: make(more) if more else value) == value
            if waits:
                raise waits.pop()

        tracemalloc.start()
        try:
            work.run(0)
            assert tracemalloc.get_traced_memory()[1] < 2.5 * size
        finally:
            tracemalloc.stop()
        with pytest.raises((Uncertain, Unsettled), match="raise max_payload"):
            work.run(2 * KIB)
    assert path.stat().st_size < 1.1 * size


def test_a_damaged_state_holds_the_turn_of_a_journal_that_must_read_it(journal, target):
    def turn(intent, _):
        intent.state.set("text", intent.state.get("text", "") + TEXT)

    journal.operation("turn")(turn).run(None, subject="chat")
    sql(target, DAMAGE[0])
    with Journal(target) as other:
        held = other.operation("turn")(turn).submit(None, subject="chat")
        other.recover()
        assert other.get(held.id).state == "pending"
        assert "a large value is damaged" in other.get(held.id).error
        with pytest.raises(StorageError, match="damaged"):
            other.state("chat")
        other.cancel(held.id)
        assert admin.erase(other, Filter(subject="chat"), reason="r", vacuum=False).ok
    assert_no_chunks(target)
