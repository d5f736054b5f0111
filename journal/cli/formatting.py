"""Values as the commands spell them."""

from datetime import datetime

_MOST_CHARS = 200
_COMMANDS = {
    "interrupt": "cancel DB {} --interrupt",
    "cancel children": "cancel DB {} --children",
    "interrupt children": "cancel DB {} --children --interrupt",
    "resolve": "resolve DB {} --as done|retry|failed",
    "answer": "answer DB {} BODY",
}


def plain(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:%Y-%m-%d %H:%M:%S.%f}"[:-3] if isinstance(value, datetime) else value


def shortened(text: str) -> str:
    return text if len(text) <= _MOST_CHARS else f"{text[:_MOST_CHARS]}..."


def with_command(refusal: str, instead: str | None, intent_id: int | None) -> str:
    """A refusal, and the command for the action that would work."""
    if instead is None:
        return refusal
    return f"{refusal} (journal {_COMMANDS.get(instead, instead + ' DB {}').format(intent_id)})"


def counted(intents: int) -> str:
    return "1 intent" if intents == 1 else f"{intents:,} intents"
