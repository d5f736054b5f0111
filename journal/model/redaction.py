"""Keeping the fields that an operation names in `redact=` out of what people read.

Hiding a field in a payload is not enough, because error messages and tracebacks quote its value.
So the values are also searched for in free text, in the spellings that Python, JSON and URLs give
them. A very short value is left alone, and a short one is hidden only as a whole word, since they
would match by chance.
"""

import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from journal.model.errors import InvalidInput
from journal.model.text import check_name

HIDDEN = "[redacted]"
ERASED = '{"erased": true}'
"""Stands for an erased payload or result. No stored value equals it: the codec writes no spaces."""

Scrub = Callable[[str], str]

_SHORTEST = 3
_WHOLE_WORD_BELOW = 8
_OPENING = 24
"""A longer value is found by this many of its first characters, since errors quote it in part."""


def check_fields(fields: Iterable[str]) -> tuple[str, ...]:
    """Names such as "card", or paths such as "customer.email". Each matches at any depth."""
    if isinstance(fields, str) or not isinstance(fields, Iterable):
        raise InvalidInput(f'redact takes a list of field names, such as ["card"], not {fields!r}')
    return tuple(sorted({check_name(each, "a field in redact") for each in fields}))


def hide(value: Any, fields: Iterable[str], scrub: Scrub = str) -> Any:
    """A copy of a JSON value, with `HIDDEN` in place of these fields, and other text scrubbed."""
    endings = _endings(fields)

    def copy(node: Any, path: str) -> Any:
        if path.endswith(endings):
            return HIDDEN
        if isinstance(node, dict):
            return {scrub(name): copy(each, f"{path}.{name}") for name, each in node.items()}
        if isinstance(node, list):
            return [copy(each, path) for each in node]
        return scrub(node) if isinstance(node, str) else node

    return copy(value, "") if endings else value


def scrubber(fields: Iterable[str], *stored: str | None) -> Scrub:
    """A function that removes from a text the values which these fields have in `stored` JSON."""
    endings = _endings(fields)
    if not endings:
        return str
    secrets = {secret for text in stored for secret in _values(text, endings)}
    spellings = {each for secret in secrets for each in _spellings(secret)}

    def scrub(text: str) -> str:
        pieces, done = [], 0
        for start, end in sorted(span for each in spellings for span in _mentions(each, text)):
            if start >= done:
                pieces += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    return scrub


def _endings(fields: Iterable[str]) -> tuple[str, ...]:
    return tuple(f".{field}" for field in fields)


def _values(stored: str | None, endings: tuple[str, ...]) -> Iterator[str]:
    try:
        nodes = [(json.loads(stored or "null"), "", False)]
    except (ValueError, RecursionError):
        return
    while nodes:
        node, path, secret = nodes.pop()
        secret = secret or path.endswith(endings)
        if isinstance(node, dict):
            nodes += [(each, f"{path}.{name}", secret) for name, each in node.items()]
        elif isinstance(node, list):
            nodes += [(each, path, secret) for each in node]
        elif secret and type(node) in (str, int, float) and len(text := str(node)) >= _SHORTEST:
            yield text


def _spellings(secret: str) -> set[str]:
    """The value as it is, and as Python, JSON and URLs write it."""
    data = secret.encode(errors="replace")
    quoted = (
        repr(secret),
        json.dumps(secret),
        json.dumps(secret, ensure_ascii=False),
        repr(data)[1:],
    )
    urls = quote(data), quote(data, safe=""), quote_plus(data)
    return {secret, *urls, *(each[1:-1] for each in quoted)}


def _mentions(secret: str, text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := text.find(secret[:_OPENING], end)) >= 0:
        alike = map(operator.eq, secret, text[start : start + len(secret)])
        end = start + sum(itertools.takewhile(bool, alike))
        in_a_word = text[max(start - 1, 0) : start].isalnum() or text[end : end + 1].isalnum()
        if len(secret) >= _WHOLE_WORD_BELOW or not in_a_word:
            yield start, end
