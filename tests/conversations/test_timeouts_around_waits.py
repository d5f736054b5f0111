"""A handler's own asyncio timers fire, though the wait inside them would be parked."""

import asyncio
import threading

import pytest
from support import eventually

from journal import Journal, Step

SOON = 0.1


@pytest.fixture
def waits(local):
    child = local.operation("child")(lambda intent, _: intent.receive("never"))
    return {
        "receive": lambda intent: intent.areceive("never"),
        "question": lambda intent: intent.aask("sure", "?"),
        "sleep": lambda intent: intent.asleep("long", 86_400),
        "child": lambda intent: child.arun(None),
    }


async def under_timeout(waiting):
    async with asyncio.timeout(SOON):
        await waiting


@pytest.mark.parametrize("wait", ["receive", "question", "sleep", "child"])
def test_a_timeout_fires_and_a_replay_takes_the_same_branch(local, waits, wait):
    gave_up = []

    @local.operation("job")
    async def job(intent, _):
        try:
            await under_timeout(waits[wait](intent))
        except TimeoutError:
            await intent.astep("give up", gave_up.append, wait)
        return await intent.areceive("later")

    intent_id = job.submit(None).id
    eventually(lambda: local.recover() and gave_up and local.get(intent_id).state == "pending")
    local.messages.send("later", "end")
    assert eventually(lambda: local.recover() and local.get(intent_id).result) == "end"
    assert gave_up == [wait]


@pytest.mark.parametrize("where", ["the caller's loop", "a step of a plain handler"])
def test_it_fires_wherever_the_code_runs(local, where):
    async def wait(intent, _=None) -> str:
        try:
            return await asyncio.wait_for(intent.areceive("never"), 3 * SOON)
        except TimeoutError:
            return "gave up"

    if where == "the caller's loop":
        result = asyncio.run(local.operation("job")(wait).arun(None, timeout=30))
    else:
        job = local.operation("job")(lambda intent, _: intent.step("s", wait, intent))
        result = job.run(None, timeout=30)
    assert result == "gave up"


def test_a_wait_under_a_long_timeout_frees_its_slot_and_is_due_after_a_close(tmp_path):
    async def job(intent, _):
        async with asyncio.timeout(86_400):
            return await intent.areceive("go")

    with Journal(tmp_path / "j.db") as journal:
        intent_id = journal.operation("job")(job).submit(None).id
        other = journal.operation("other")(lambda intent, _: None).submit(None).id
        threading.Thread(target=journal.work, kwargs={"concurrency": 1}, daemon=True).start()
        eventually(lambda: journal.get(other).state == "done")
        assert journal.get(intent_id).state == "running"
    with Journal(tmp_path / "j.db") as journal:
        journal.operation("job")(job)
        journal.recover()
        assert (journal.get(intent_id).state, journal.get(intent_id).attempt) == ("running", 1)
        journal.messages.send("go", "came")
        assert eventually(lambda: journal.recover() and journal.get(intent_id).result) == "came"


def test_other_timers_do_not_keep_it_from_being_parked(local):
    async def leave_a_timer():
        asyncio.get_running_loop().call_later(86_400, int)

    @local.operation("job", attempt_timeout=3600)
    async def job(intent, _):
        async with asyncio.timeout(86_400):
            await intent.astep("client", leave_a_timer)
        await intent.astep(Step("tool", timeout=86_400), intent.areceive, "never")

    intent_id = job.submit(None).id
    local.recover()
    assert local.get(intent_id).state == "pending"
