"""Text on its way into a database or a terminal."""

import re
import unicodedata

from journal.model.errors import InvalidInput

MAX_NAME_BYTES = 512
MAX_ERROR_CHARS = 4000

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_ESCAPE = re.compile(r"\\(?:\\|x(\w{2})|u(\w{4})|U(\w{8}))")
_JOINERS = "\u200c\u200d"
_UNITS = (86_400, 86_400, "day"), (3600, 3600, "hour"), (120, 60, "minute")
"""From how many seconds each is used, its length, and its name."""


def check_name(value: str, what: str) -> str:
    """Return a name that both databases can store and index, or refuse it."""
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{what} must be a non-empty string, not {value!r:.80}")
    if _UNSTORABLE.search(value):
        raise InvalidInput(f"{what} {value!r:.80} holds a NUL or a lone surrogate; remove it")
    if len(value.encode()) > MAX_NAME_BYTES:
        raise InvalidInput(f"{what} is longer than {MAX_NAME_BYTES} bytes; use a hash of it")
    return value


def storable(text: str) -> str:
    """Shorten and escape free text, such as an error, so that storing it cannot fail."""
    return _UNSTORABLE.sub(lambda match: ascii(match[0])[1:-1], text[:MAX_ERROR_CHARS])


def printable(text: str) -> str:
    """Spell out the characters with which stored text could drive a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(char if _is_harmless(char) else ascii(char)[1:-1] for char in text)


def quoted(text: str | None) -> str:
    """Like `repr`, but it spells out only what `printable` does."""

    def restore(escape: re.Match[str]) -> str:
        char = chr(int(escape[escape.lastindex], 16)) if escape.lastindex else "\0"
        return char if _is_harmless(char) else escape[0]

    return _ESCAPE.sub(restore, repr(text))


def _is_harmless(char: str) -> bool:
    """Unlike `isprintable`, it allows wide spaces and joiners, which many languages write."""
    return char in _JOINERS or unicodedata.category(char) not in ("Cc", "Cf", "Cs", "Zl", "Zp")


def duration(seconds: float) -> str:
    """A length of time for people, such as "0.25 s", "90 s", "2.5 hours" or "30 days"."""
    for least, length, unit in _UNITS:
        if seconds >= least:
            count = f"{seconds / length:,.1f}".removesuffix(".0")
            return f"{count} {unit}{'' if count == '1' else 's'}"
    return f"{round(seconds, 3):g} s"


def describe(error: BaseException) -> str:
    """One storable line for an exception. It never raises, whatever the exception's class does."""
    name: str = vars(type)["__name__"].__get__(type(error))  # A metaclass may override it.
    try:
        detail = str.__str__(str(error))  # An exact `str`, with none of a subclass's methods.
    except BaseException:
        detail = ""
    return storable(f"{name}: {detail}" if detail else name)
