"""A small company's journal, with a worker and some trouble, shown in the console.

    python docs/examples/console_sample.py [--port N] [--read-only]

The mail provider is down for the first seconds, so "Retry all" heals that group. One charge is
uncertain, and research agents wait for your answer. It all lives in a temporary directory.
"""

import asyncio
import contextlib
import itertools
import logging
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

from journal import Closed, Journal, Rejected, RetryPolicy
from journal.cli import main as command
from journal.tasks import Tasks

TOPICS = "heat pumps", "tidal power", "sodium batteries", "grid storage"
DRAFT = (
    "Costs have fallen in each of the last five years, and most sources expect that to go on. "
    "They disagree on how fast installers can be trained. Two of them report field trials; the "
    "others model demand. The trials are the better evidence, and this summary follows them."
)


class Company:
    def __init__(self, directory):
        self.journal = journal = Journal(directory / "company.db", machine="app-1")
        self.tasks = Tasks(journal, directory / "tasks")
        self.mail_is_down = True
        journal.limit("bank", concurrency=3)
        journal.limit("web", rate=20, per=60)

        @journal.operation("send_receipt", retry=RetryPolicy(attempts=2, delay=0.1))
        async def send_receipt(intent, order):
            await asyncio.sleep(random.uniform(0.01, 0.05))
            if self.mail_is_down:
                raise ConnectionError("the mail provider answered 503 Service Unavailable")
            return {"message": f"msg-{intent.id}"}

        @journal.operation("charge", at_most_once=True, redact=["card"], limit="bank")
        async def charge(intent, order):
            await asyncio.sleep(random.uniform(0.3, 2))
            if order["amount"] == 404:
                raise TimeoutError("the bank did not answer in 30 s")
            if order["amount"] % 23 == 0:
                raise Rejected("the card was declined")
            await send_receipt.asubmit({"order": order["order"]}, key=f"order-{order['order']}")
            return {"charge": f"ch-{intent.id}"}

        @journal.operation("import_prices", retry=RetryPolicy(attempts=1))
        def import_prices(intent, row):
            return float(row["price"])

        @journal.operation("read_source", retry=RetryPolicy(attempts=4, delay=0.5), limit="web")
        async def read_source(intent, source):
            await asyncio.sleep(random.uniform(0.5, 2))
            if intent.attempt == 1 and source.endswith(("2", "5")):
                raise TimeoutError("the site was too slow")
            return f"notes on {source}"

        @journal.operation("research")
        async def research(intent, topic):
            async def plan():
                await asyncio.sleep(1)
                return [f"{topic}, source {number}" for number in range(1, 7)]

            async def write():
                for word in DRAFT.split():
                    await intent.aemit(f"{word} ")
                    await asyncio.sleep(0.15)
                return DRAFT

            intent.set_status("planning")
            sources = await intent.astep("plan", plan)
            intent.log.info("found %d sources on %s", len(sources), topic)
            intent.set_status("reading")
            await intent.amap("read", read_source, sources, concurrency=3)
            intent.set_status("writing the draft")
            draft = await intent.astep("write", write)
            intent.log.info("the draft has %d words", len(draft.split()))
            intent.set_status("waiting for approval")
            verdict = await intent.areceive(f"approval-{intent.id}", timeout=600)
            return {"published": bool(verdict), "words": len(draft.split())}

        @journal.operation("sync_stock")
        async def sync_stock(intent, warehouse):
            await asyncio.sleep(random.uniform(0.5, 3))
            return {"items": random.randint(900, 1000)}

        @journal.operation("newsletter")
        def newsletter(intent, issue):
            return "sent"

        journal.schedule("stock", sync_stock, every=10, payload="north")
        journal.schedule("weekly-news", newsletter, cron="0 9 * * mon", zone="Europe/Lisbon")
        journal.pause(newsletter, why="the new template is not approved yet")
        newsletter.submit("spring sale", key="spring-sale")

        self.send_receipt, self.charge = send_receipt, charge
        self.import_prices, self.research = import_prices, research

    def order(self, number, amount, customer):
        order = {"order": number, "amount": amount, "card": "4242 4242 4242 4242"}
        self.charge.submit(order, key=f"order-{number}", subject=f"customer-{customer}")

    def open_shop(self):
        for number in range(1000, 1140):
            self.send_receipt.submit({"order": number}, key=f"order-{number}")
        for number, price in enumerate(["12.50", "n/a", "8", "n/a", "n/a"]):
            self.import_prices.submit({"price": price}, key=f"row-{number}")
        self.order(1140, amount=404, customer=7)

        release = self.tasks.create("release-2.4")
        notes, checks = self.tasks.delegate_many(release, ["write-notes", "run-checks"])
        self.tasks.complete(notes)
        self.tasks.delegate_many(checks, ["unit-tests", "load-test"])

    def trade(self):
        """New orders and research, until the journal closes."""
        with contextlib.suppress(Closed):
            for beat in itertools.count():
                if beat % 120 == 0:
                    topic = TOPICS[beat // 120 % len(TOPICS)]
                    self.research.submit(topic, key=f"report-{beat // 120 + 1}")
                if beat == 10:
                    self.mail_is_down = False
                self.order(1141 + beat, random.randint(5, 300), random.randint(10, 99))
                time.sleep(random.expovariate(2))


def main():
    logging.getLogger("journal").setLevel(logging.CRITICAL)  # The failures are meant.
    with tempfile.TemporaryDirectory() as directory:
        company = Company(Path(directory))
        with company.journal as journal:
            company.open_shop()
            for job in journal.work, company.trade:
                threading.Thread(target=job, daemon=True).start()
            command(["console", str(Path(directory) / "company.db"), *sys.argv[1:]])


if __name__ == "__main__":
    main()
