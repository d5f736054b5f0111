"""A support chat that streams its replies, lets you type ahead, and asks before it refunds.

    python chat.py chat.db

Type anything. A message with the word "refund" needs an approval: type /yes or /no, or answer it
with `journal answer` or in the console. Kill the program at any moment, and start it again.
"""

import queue
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from journal import Intent, Journal, QuestionClosed, Record, admin, current_intent, step

CHAT = "chat:1"
LEDGER = Path("refunds.txt")
SECONDS_A_WORD = 0.15

journal = Journal()


@dataclass
class Message:
    role: str
    text: str


def model(history: list[Message]) -> Iterator[str]:
    """Stands in for a language model."""
    for word in f"You said {history[-1].text!r}, after {len(history) // 2} turns.".split():
        time.sleep(SECONDS_A_WORD)
        yield f"{word} "


@step
def reply_to(history: list[Message]) -> str:
    intent, words = current_intent(), []
    for word in model(history):
        words.append(word)
        if intent is not None:
            intent.emit(word)
    return "".join(words)


@step
def refund(reference: str) -> None:
    """Stands in for a payment provider, which ignores a reference that it has seen."""
    with LEDGER.open("a+") as ledger:
        ledger.seek(0)
        if reference not in ledger.read().split():
            print(reference, file=ledger)


@journal.operation("turn")
def turn(intent: Intent, said: str) -> str:
    history = [*intent.state.get("history", [], returns=list[Message]), Message("user", said)]
    reply = reply_to(history)
    if "refund" in said:
        try:
            is_approved = intent.ask(
                "refund",
                f"Refund this customer? They said: {said}",
                returns=bool,
                timeout=timedelta(days=1),
                notify=lambda token: intent.emit({"approve": token}),
            )
        except TimeoutError:
            is_approved = False
        if is_approved:
            refund(intent.token)
        intent.emit(verdict := "Refunded." if is_approved else "No refund.")
        reply += verdict
    intent.state.set("history", [*history, Message("agent", reply)])
    return reply


def say(message_id: str, text: str) -> Record:
    """Once this returns, the message is on disk. To send the same id again changes nothing."""
    return turn.submit(text, key=message_id, subject=CHAT)


class Screen:
    """Prints each turn as it streams."""

    def __init__(self) -> None:
        self.turns: queue.Queue[int] = queue.Queue()
        self.token: str | None = None
        """That of the question which was shown last."""

    def show_turns(self) -> None:
        while True:
            for event in journal.follow(self.turns.get()):
                if event.reset:
                    print("\n(starting again)")
                elif isinstance(event.value, dict):
                    self.token = event.value["approve"]
                    print("\nApprove the refund? /yes or /no", flush=True)
                else:
                    print(event.value, end="", flush=True)
            print(flush=True)
            self.turns.task_done()

    def answer(self, is_approved: bool) -> None:
        if self.token is None:
            return print("Nothing was asked.")
        try:
            journal.answer(self.token, is_approved)
        except QuestionClosed as closed:
            print(f"Too late: {closed.reason}.")


def main(database: str) -> None:
    with journal.open(database):
        for message in journal.state(CHAT).get("history", []):
            print(f"{message['role']}: {message['text']}")
        screen, unfinished = Screen(), admin.list_intents(journal, subject=CHAT, state="open")
        for intent_id in sorted(each.id for each in unfinished):
            screen.turns.put(intent_id)
        threading.Thread(target=journal.work, daemon=True).start()
        threading.Thread(target=screen.show_turns, daemon=True).start()
        for line in map(str.strip, sys.stdin):
            if line in ("/yes", "/no"):
                screen.answer(line == "/yes")
            elif line:
                screen.turns.put(say(uuid.uuid4().hex, line).id)
        screen.turns.join()


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "chat.db")
