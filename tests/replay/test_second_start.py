"""A run that begins again within its first attempt reads what it has recorded so far."""

import asyncio
from collections import Counter

from journal import Journal, RetryPolicy, Step


def test_a_finished_call_is_not_repeated_when_a_retried_step_gets_out_of_step(tmp_path):
    ran = Counter()

    async def pay():
        ran["pay"] += 1

    async def checkout(intent):
        ran["checkout"] += 1
        paying = asyncio.ensure_future(intent.astep("pay", pay))
        if ran["checkout"] == 2:  # As a timer would, in a replay that is too fast or too slow.
            await asyncio.sleep(0)
            paying.cancel()
            await asyncio.wait([paying])
        else:
            await paying
        await intent.astep("confirm", int)
        assert ran["checkout"] > 1

    with Journal(tmp_path / "journal.db") as journal:

        @journal.operation("order")
        async def order(intent, _):
            await intent.astep(Step("checkout", retry=RetryPolicy(delay=0)), checkout, intent)

        order.run(None)
    assert ran == {"checkout": 3, "pay": 1}
