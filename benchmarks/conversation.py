"""A long conversation on `intent.state`: its size on disk, and the CPU time of a late turn.

    python benchmarks/conversation.py [TURNS]

The text is random words, at the frequencies of a natural language. The last turns of the long
conversation alternate with the tenth turns of short ones, so that both meet the same load.
"""

import itertools
import random
import statistics
import string
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from journal import Intent, Journal, step

SAID_CHARS, REPLY_CHARS = 800, 3200
EARLY, SAMPLES = 10, 15

chance = random.Random(1)
WORDS = [
    "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(20_000)
]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(chars):
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=chars // 3))[:chars]


@dataclass
class Message:
    role: str
    text: str


class Cost(NamedTuple):
    """The milliseconds of CPU time in one turn."""

    get: float
    set: float
    rest: float


class Chat:
    def __init__(self, path):
        self.journal = Journal(path)
        self._turn = self.journal.operation("turn")(self._handle)

    @step
    def reply_to(self, history: list[Message]) -> Message:
        return self._reply

    def _handle(self, intent: Intent, said: Message) -> Message:
        began = time.process_time()
        history = [*intent.state.get("history", [], returns=list[Message]), said]
        self._get_s = time.process_time() - began
        if self._is_named:
            reply = intent.step("reply", self.reply_to, history)
        else:
            reply = self.reply_to(history)
        began = time.process_time()
        intent.state.set("history", [*history, reply])
        del history  # To free the decoded messages belongs to their cost.
        self._set_s = time.process_time() - began
        return reply

    def take_turn(self, subject, is_named=True):
        said, self._reply = Message("user", prose(SAID_CHARS)), Message("agent", prose(REPLY_CHARS))
        self._is_named, began = is_named, time.process_time()
        self._turn.run(said, subject=subject)
        rest_s = time.process_time() - began - self._get_s - self._set_s
        return Cost(self._get_s * 1000, self._set_s * 1000, rest_s * 1000)


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def main(turns=1000):
    with tempfile.TemporaryDirectory() as directory:
        long, short = (Chat(Path(directory, name)) for name in ("long.db", "short.db"))
        samples = {True: [], False: []}
        with long.journal, short.journal:
            for _ in range(turns - 2 * SAMPLES):
                long.take_turn("chat")
            for number in range(2 * SAMPLES):
                is_named = bool(number % 2)
                early = [short.take_turn(str(number), is_named) for _ in range(EARLY)][-1]
                samples[is_named].append((early, long.take_turn("chat", is_named)))
            assert len(long.journal.state("chat")["history"]) == 2 * turns
        size = sum(
            each.stat().st_size for each in Path(directory).glob("long.db*") if each.is_file()
        )
    text = turns * (SAID_CHARS + REPLY_CHARS)
    print(f"{text / 1e6:.1f} MB of text take {size / 1e6:.1f} MB on disk: {size / text:.2f} times")
    for is_named, pairs in samples.items():
        print("with a named step:" if is_named else "with @step, which digests its arguments:")
        early, late = map(median, zip(*pairs, strict=True))
        for turn, cost in (EARLY, early), (turns, late):
            print(
                f"  turn {turn:,}: get {cost.get:.2f}, set {cost.set:.2f}, rest {cost.rest:.2f} ms"
            )
        print(f"  the rest: {late.rest / early.rest:.2f} times")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
