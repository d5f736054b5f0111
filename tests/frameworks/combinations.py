"""What must hold in every framework when an agent meets the rest of the journal."""

import asyncio
from collections import Counter

import pytest

from journal import Cancelled, Defer, Rejected, RetryPolicy, current_intent
from journal.testing import FakeClock

ONCE = RetryPolicy(attempts=1)


class Combinations:
    """Subclasses give the fixture `build(journal, tools, note)`.

    It returns `async ask(prompt)`, whose model calls `note`, then all of `tools` at once, then
    `note` again, and answers with what the tools said.
    """

    @pytest.fixture
    def paid(self):
        return Counter()

    @pytest.fixture
    def agent_with(self, build, local, paid):
        async def plain() -> str:
            """Runs beside the tool under test."""
            paid["plain"] += 1
            return "plain"

        def operation(tool, retry=ONCE, **options):
            tool.__doc__ = "Under test."
            ask = build(local, [tool, plain], lambda _: paid.update(["model"]))

            @local.operation("agent", retry=retry, **options)
            async def handler(intent, prompt):
                return await ask(prompt)

            return handler

        return operation

    def test_a_tool_may_run_children_on_a_worker_with_one_slot(self, local, agent_with, paid):
        double = local.operation("double")(lambda intent, n: paid.update([n]) or 2 * n)

        async def fan_out() -> str:
            doubled = await current_intent().amap("all", double, [1, 2])
            return f"sum={sum(doubled) + await double.arun(3)}"

        record = agent_with(fan_out).submit("go")
        local.work(concurrency=1, until_idle=True)
        assert "sum=12" in local.result(record.id, timeout=0)
        assert paid == {"model": 2, "plain": 1, 1: 1, 2: 1, 3: 1}

    def test_a_tool_may_wait(self, local, agent_with, paid):
        async def wait() -> str:
            await current_intent().astep("before", paid.update, ["before"])
            return await current_intent().areceive("news")

        record = agent_with(wait).submit("go", key="k")
        with FakeClock():  # Under a test's clock, the wait of a spawned task is parked at once.
            local.recover()
        assert local.get("agent", "k").state == "pending"
        local.messages.send("news", "rain")
        local.recover()
        assert "rain" in local.result(record.id, timeout=0)
        assert paid == {"model": 2, "plain": 1, "before": 1}

    def test_a_tool_may_defer(self, local, agent_with, paid):
        async def busy() -> str:
            paid["busy"] += 1
            if paid["busy"] == 1:
                raise Defer(60)
            return "free"

        with FakeClock() as clock:
            record = agent_with(busy).submit("go")
            local.recover()
            assert paid["busy"] == 1
            clock.advance(61)
            local.recover()
        assert "free" in local.result(record.id, timeout=0)
        assert paid == {"model": 2, "plain": 1, "busy": 2}

    def test_a_tool_may_reject(self, agent_with, paid):
        async def refuse() -> str:
            raise Rejected("no such account")

        with pytest.raises(Rejected, match="no such account"):
            agent_with(refuse, RetryPolicy(delay=0)).run("go")
        assert paid["model"] == 1

    @pytest.mark.parametrize("interrupt", [False, True])
    def test_a_cancelled_agent_makes_no_further_call(self, local, agent_with, paid, interrupt):
        async def cancel() -> str:
            await local.acancel(local.get("agent", "k").id, interrupt=interrupt)
            return await asyncio.Future() if interrupt else "cancelled"

        with pytest.raises(Cancelled):
            agent_with(cancel).run("go", key="k")
        assert paid["model"] == 1

    def test_a_hung_tool_ends_with_its_attempt(self, agent_with, paid):
        async def hang() -> str:
            paid["hang"] += 1
            return await asyncio.Future() if paid["hang"] == 1 else "back"

        retry = RetryPolicy(attempts=20, delay=0)
        assert "back" in agent_with(hang, retry, attempt_timeout=1.5).run("go")
        assert paid["hang"] >= 2

    def test_a_blocking_tool_has_steps(self, agent_with, paid):
        def blocking() -> str:
            return current_intent().step("inner", lambda: "from a thread")

        assert "from a thread" in agent_with(blocking).run("go")

    def test_many_operations_share_one_agent(self, local, agent_with, paid):
        async def whose() -> str:
            return await current_intent().astep("id", lambda: current_intent().token)

        agent = agent_with(whose)
        records = [agent.submit(f"go{number}") for number in range(8)]
        local.work(until_idle=True)
        assert len({local.result(each.id, timeout=0).partition(" ")[2] for each in records}) == 8
        assert paid == {"model": 16, "plain": 8}

    def test_a_fork_pays_only_for_what_it_did_not_keep(self, local, agent_with, paid):
        async def other() -> str:
            return "other"

        answer = agent_with(other).run("go", key="k")
        original = local.get("agent", "k").id
        fork = local.fork(original, from_step=local.steps(original)[-1].name)
        local.recover()
        assert (local.result(fork.id, timeout=0), paid) == (answer, {"model": 3, "plain": 1})
