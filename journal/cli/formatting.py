"""Values as the commands spell them."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import compress

from journal.cli.common import say_table
from journal.engine.kind import BUILT_IN_PREFIXES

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


def shortened(text: str, most: int = _MOST_CHARS) -> str:
    return text if len(text) <= most else f"{text[:most]}..."


def as_text(value: object) -> str:
    """A text as it is, and any other JSON value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def say_columns(
    headings: Sequence[str], rows: Sequence[Sequence[object]], optional: Collection[str]
) -> None:
    """`say_table`, without those of the `optional` columns that are empty."""
    is_shown = [
        heading not in optional or any(row[n] for row in rows) for n, heading in enumerate(headings)
    ]
    say_table(list(compress(headings, is_shown)), (list(compress(row, is_shown)) for row in rows))


def with_command(refusal: str, instead: str | None, intent_id: int | None) -> str:
    """A refusal, and the command for the action that would work."""
    if instead is None:
        return refusal
    return f"{refusal} (journal {_COMMANDS.get(instead, instead + ' DB {}').format(intent_id)})"


def counted(intents: int) -> str:
    return "1 intent" if intents == 1 else f"{intents:,} intents"


def next_step(remedy: str | None, kind: str) -> str | None:
    """A stuck intent's remedy. Without `--app`, a recovery can only finish the built-in kinds."""
    if remedy == "journal recover" and not kind.startswith(BUILT_IN_PREFIXES):
        return "start a worker that has its handler, or journal recover --app"
    return remedy
