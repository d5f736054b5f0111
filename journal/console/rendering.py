"""The templates' environment. Whatever a template prints is text, unless a template built it."""

import json
from datetime import UTC, datetime
from typing import Any

import jinja2
from markupsafe import Markup

from journal.admin.reporting.html import duration
from journal.engine.kind import BUILT_IN_PREFIXES
from journal.model.paths import UNDO
from journal.model.records import as_datetime
from journal.model.text import printable

_MOST_JSON_CHARS = 20_000


def _visible(value: object) -> object:
    """Spell out the characters that could hide or reorder the text around them."""
    if value is None:
        return ""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return "\n".join(map(printable, value.expandtabs(4).split("\n")))
    return value


def _clip(text: str | None, most: int = 300) -> str | None:
    return text if text is None or len(text) <= most else f"{text[:most]}…"


def _as_json(value: Any, indent: int | None = 2, most: int = _MOST_JSON_CHARS) -> str:
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False, indent=indent).iterencode(value):
        text += piece
        if len(text) > most:
            return f"{text[:most]}…" + "\n\nThe rest is in `journal show --full`." * bool(indent)
    return text


def _span(seconds: float) -> str:
    return f"{max(seconds, 0):.0f} s" if seconds < 120 else duration(seconds)


def _relative(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at).total_seconds()
    if abs(seconds) < 1:
        return "now"
    return f"{_span(seconds)} ago" if seconds > 0 else f"in {_span(-seconds)}"


def _awaited(topics: list[str], sort: str) -> list[str]:
    """The names among topics such as "message:NAME"."""
    return [each.partition(":")[2] for each in topics if each.startswith(f"{sort}:")]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_visible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {"built_in": BUILT_IN_PREFIXES, "undo": UNDO}
TEMPLATES.filters |= {
    "awaited": _awaited,
    "clip": _clip,
    "counted": _counted,
    "datetime": as_datetime,
    "duration": duration,
    "json": _as_json,
    "number": "{:,}".format,
    "relative": _relative,
    "span": _span,
}
