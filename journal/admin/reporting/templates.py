"""The Jinja environment of the console and the report.

Whatever a template prints is text, unless a template built it. The files are in `journal/console`
and are read as data, so the report needs none of the console's web server.
"""

import json
import re
from datetime import UTC, datetime
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from journal.engine.kind import BUILT_IN_PREFIXES
from journal.model.questions import hide_tokens
from journal.model.records import as_datetime
from journal.model.text import duration

_MOST_JSON_CHARS = 20_000

# Controls, direction overrides and invisible fillers. Joiners, direction marks and the other
# spaces are part of ordinary writing, and so are the tag characters that spell a flag.
_DECEPTIVE = re.compile(
    "(\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f)"
    "|[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\uffff"
    "\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """Spell out the characters that could hide or reorder the text around them.

    Questions' tokens are hidden, or a viewer who may not act could answer with one.
    """
    text = hide_tokens(text)
    if text.isprintable():
        return text
    return _DECEPTIVE.sub(lambda match: match[1] or ascii(match[0])[1:-1], text)


def sentence(message: str | None) -> str:
    """The library's messages are clauses. A page shows them with a capital and a full stop."""
    if not message:
        return ""
    return message[0].upper() + message[1:] + "." * (message[-1] not in ".?!…")


def stylesheet() -> Markup:
    return Markup((resources.files("journal") / "console/static/console.css").read_text("utf-8"))


def _finalize(value: object) -> object:
    if value is None:
        return ""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _clip(text: str | None, most: int = 300) -> str | None:
    return text if text is None or len(text) <= most else f"{text[:most]}…"


def _as_json(value: Any, indent: int | None = 2, most: int = _MOST_JSON_CHARS) -> str:
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False, indent=indent).iterencode(value):
        text += piece
        if len(text) > most:
            return f"{text[:most]}…" + "\n\nThe rest is too long to show here." * bool(indent)
    return text


def _timestamp(epoch: float | None) -> str:
    """UTC, to the millisecond, as in 2030-01-31 23:59:59.999."""
    if epoch is None:
        return "unknown"
    return datetime.fromtimestamp(epoch, UTC).isoformat(" ", "milliseconds")[:23]


def _clock(at: datetime) -> str:
    """UTC, with the date unless it is today's."""
    is_today = at.date() == datetime.now(UTC).date()
    return at.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M:%S")


def _elapsed(seconds: float) -> str:
    """A measured time, rounded down to one unit."""
    for unit, size in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit}"
    if seconds >= 10:
        return f"{seconds:.0f} s"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{max(seconds, 0) * 1000:.0f} ms"


def _age(seconds: float) -> str:
    return f"{max(seconds, 0):.0f} s" if seconds < 120 else _elapsed(seconds)


def _relative(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at).total_seconds()
    if abs(seconds) < 1:
        return "now"
    return f"{_age(seconds)} ago" if seconds > 0 else f"in {_age(-seconds)}"


def _awaited(topics: list[str], prefix: str) -> list[str]:
    """The names among topics such as "message:NAME"."""
    return [each.partition(":")[2] for each in topics if each.startswith(f"{prefix}:")]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _split_at_ids(text: str | None) -> list[tuple[str, str]]:
    """Pairs of some text, and the mention of an intent that follows it, such as "intent 17"."""
    pieces = re.split(r"\b((?:intent|child) [1-9][0-9]{0,17})\b(?!\.[0-9]|…)", text or "")
    return list(zip(pieces[::2], [*pieces[1::2], ""], strict=True))


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("journal", "console/templates"),
    autoescape=True,
    finalize=_finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {"built_in": BUILT_IN_PREFIXES}
TEMPLATES.filters |= {
    "age": _age,
    "awaited": _awaited,
    "clip": _clip,
    "clock": _clock,
    "counted": _counted,
    "datetime": as_datetime,
    "duration": duration,
    "elapsed": _elapsed,
    "json": _as_json,
    "number": "{:,}".format,
    "relative": _relative,
    "sentence": sentence,
    "split_at_ids": _split_at_ids,
    "timestamp": _timestamp,
}
