"""What is kept of a failed attempt: where it was raised, and its traceback with its causes."""

import hashlib
import traceback
from types import TracebackType
from typing import NamedTuple

from journal.model import credentials
from journal.model.redaction import Scrub
from journal.model.text import MAX_ERROR_CHARS, describe, storable

MAX_CHARS = 16_000
MAX_FRAMES = 40
"""Each exception in a chain keeps this many of its innermost frames."""

_MAX_LABEL_CHARS = 200
_GAP = "\n[...]\n"


class Trace(NamedTuple):
    message: str
    error_type: str
    site: str = ""
    """Module, line and function, which are the same on every machine."""
    text: str = ""

    def group(self, kind: str) -> str:
        """A short name, shared by the failures of one kind, error type and raise site."""
        cause = "\n".join((kind, self.error_type, self.site))
        return hashlib.sha256(cause.encode()).hexdigest()[:10]


def capture(error: BaseException, scrub: Scrub = str) -> Trace:
    """Never raises, whatever the exception's own code does. Reads no local variable."""
    hide_fields, hide_credentials = scrub, credentials.scrubber(error)
    scrub = lambda text: hide_fields(hide_credentials(text))  # noqa: E731
    message, leaf = storable(scrub(describe(error))), error
    try:
        while isinstance(leaf, BaseExceptionGroup):
            leaf = leaf.exceptions[0]
        site = _site(error.__traceback__, leaf.__traceback__)
        text = _format(error, scrub)
    except Exception as trouble:
        site, text = "", f"(its traceback could not be read: {type(trouble).__name__})\n{message}"
    module, name = type(leaf).__module__, type(leaf).__qualname__
    error_type = name if module in ("builtins", "journal.model.errors") else f"{module}.{name}"
    return Trace(message, _label(error_type), _label(site), text)


def _label(text: str) -> str:
    return storable(text[:_MAX_LABEL_CHARS])


def _is_ours(module: object) -> bool:
    return isinstance(module, str) and module.startswith("journal.")


def _is_asyncio(module: object) -> bool:
    return isinstance(module, str) and module.startswith("asyncio.")


def _site(*tails: TracebackType | None) -> str:
    """The innermost frame that is neither the journal's nor asyncio's, unless all are."""
    frames = [
        (frame.f_globals.get("__name__"), line, frame.f_code.co_name)
        for tail in tails
        for frame, line in traceback.walk_tb(tail)
    ]
    theirs = [each for each in frames if not (_is_ours(each[0]) or _is_asyncio(each[0]))] or frames
    return "{}:{} in {}".format(*theirs[-1]) if theirs else ""


def _format(error: BaseException, scrub: Scrub) -> str:
    tail = error.__traceback__
    while tail and tail.tb_next and _is_ours(tail.tb_frame.f_globals.get("__name__")):
        tail = tail.tb_next
    parts = traceback.TracebackException(type(error), error, tail, limit=-MAX_FRAMES, compact=True)
    clipped = (_clip(scrub(part[: 2 * MAX_CHARS])) for part in parts.format())
    text = "".join(clipped).rstrip("\n")
    if len(text) > MAX_CHARS:  # The first cause and the last error say the most.
        half = (MAX_CHARS - len(_GAP)) // 2
        return text[:half] + _GAP + text[-half:]
    return text


def _clip(part: str) -> str:
    return storable(part) + (_GAP if len(part) > MAX_ERROR_CHARS else "")
