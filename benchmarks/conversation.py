"""A long conversation on `intent.state`: its size on disk, and the CPU time of a late turn.

    python benchmarks/conversation.py [TURNS]

The text is words drawn from a vocabulary at the frequencies of natural language. The last turns of the long
conversation take turns with the tenth turns of short ones, so that both meet the same load.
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

import msgspec

from journal import Intent, Journal, step

SAID_CHARS, REPLY_CHARS = 800, 3200
EARLY, SAMPLES = 10, 21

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


def chat(path):
    journal, replies = Journal(path), []

    @step
    def reply_to(history: list[Message]) -> Message:
        return Message("agent", replies.pop())

    @journal.operation("turn")
    def turn(intent: Intent, said: Message) -> Message:
        history = [*intent.state.get("history", [], returns=list[Message]), said]
        reply = reply_to(history)
        intent.state.set("history", [*history, reply])
        return reply

    def take_turn(subject):
        """Returns its CPU time."""
        said = Message("user", prose(SAID_CHARS))
        replies.append(prose(REPLY_CHARS))
        began = time.process_time()
        turn.run(said, subject=subject)
        return time.process_time() - began

    return journal, take_turn


def json_time(journal, subject):
    """To decode the history and encode it again with msgspec, and nothing else."""
    data = msgspec.json.encode(journal.state(subject)["history"])
    began = time.process_time()
    msgspec.json.encode(msgspec.json.decode(data, type=list[Message]))
    return time.process_time() - began


def main(turns=1000):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "long.db")
        (long, long_turn), (short, short_turn) = chat(path), chat(Path(directory, "short.db"))
        samples = []
        with long, short:
            for _ in range(turns - SAMPLES):
                long_turn("chat")
            for subject in map(str, range(SAMPLES)):
                early = [short_turn(subject) for _ in range(EARLY)][-1]
                late = long_turn("chat")
                samples.append((early, json_time(short, subject), late, json_time(long, "chat")))
            assert len(long.state("chat")["history"]) == 2 * turns
        size = sum(each.stat().st_size for each in path.parent.glob("long.db*") if each.is_file())
    text = turns * (SAID_CHARS + REPLY_CHARS)
    early, early_json, late, late_json = (
        statistics.median(e) * 1000 for e in zip(*samples, strict=True)
    )
    print(
        f"{turns:,} turns, {text / 1e6:.1f} MB of text: {size / 1e6:.1f} MB on disk, {size / text:.2f} times"
    )
    print(f"turn {EARLY}: {early:.2f} ms, of which JSON once each way {early_json:.2f} ms")
    print(f"turn {turns:,}: {late:.2f} ms, of which JSON once each way {late_json:.2f} ms")
    print(f"apart from that, {(late - late_json) / (early - early_json):.2f} times")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
