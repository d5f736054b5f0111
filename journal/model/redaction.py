"""Finding the values of the fields that an operation names in `redact=`, and hiding them.

Hiding a field in a payload is not enough, because error messages and tracebacks quote its value.
So the values are also searched for in free text, in the spellings that Python, JSON and URLs give
them. A very short value is left alone, and a short one is hidden only as a whole word, since they
would match by chance. `engine/redactor.py` decides whose values to search for.
"""

import bisect
import itertools
import json
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from journal.model.codec import notes
from journal.model.errors import InvalidInput
from journal.model.text import check_name

HIDDEN = "[redacted]"
ERASED = '{"erased": true}'
"""Stands for an erased payload or result. No stored value equals it: the codec writes no spaces."""

Scrub = Callable[[str], str]
Span = tuple[int, int]

_SHORTEST = 3
_WHOLE_WORD_BELOW = 8
_OPENING = 12
"""A longer value is found by this many of its first characters, since errors quote it in part."""
_SHORTEST_UNFINISHED = 4
_WORD_CHARACTER = re.compile("[0-9A-Za-z]")  # Chinese and Thai put no space around a number.
_NEEDS_NO_QUOTING = re.compile(r"[\w.~-]*", re.ASCII)


def check_fields(fields: Iterable[str]) -> tuple[str, ...]:
    """Names such as "card", or paths such as "customer.email". Each matches at any depth."""
    if isinstance(fields, str) or not isinstance(fields, Iterable):
        raise InvalidInput(f'redact takes a list of field names, such as ["card"], not {fields!r}')
    return tuple(sorted({check_name(each, "a field in redact") for each in fields}))


def values_of(fields: Iterable[str] | None, stored: Iterable[str | None]) -> Iterator[str]:
    """What these fields hold in some JSON documents. With None, every value in them."""
    endings = ("",) if fields is None else _endings(fields)
    nodes = [(text, "", False, True) for text in stored if text and endings]
    while nodes:
        node: Any
        node, path, is_secret, is_json = nodes.pop()
        if is_json:
            try:
                node = json.loads(notes.detach(node)[1])
            except (ValueError, RecursionError):
                continue
        is_secret = is_secret or path.endswith(endings)
        if isinstance(node, dict):
            nodes += [(each, f"{path}.{name}", is_secret, False) for name, each in node.items()]
        elif isinstance(node, list):
            nodes += [(each, path, is_secret, False) for each in node]
        elif type(node) in (str, int, float):
            if is_secret:
                yield str(node)
            if isinstance(node, str) and node.startswith(("{", "[")):
                nodes.append((node, path, is_secret, True))  # Such as a tool call's arguments.


class Secrets:
    """Some fields and their values. The time to search a text does not grow with their number."""

    def __init__(self, fields: Iterable[str] = (), values: Iterable[str] = ()) -> None:
        self._endings = _endings(fields)
        distinct = {each for each in values if len(each) >= _SHORTEST}
        self._sorted = sorted({each for value in distinct for each in _spellings(value)})
        self.longest = max(map(len, self._sorted), default=0)
        self._openings = {each[:_OPENING] for each in self._sorted}
        self._lengths = sorted(set(map(len, self._openings)), reverse=True)
        classes = ("".join({each[n] for each in self._openings}) for n in range(_SHORTEST))
        could_begin = "".join(f"[{re.escape(each)}]" if each else "(?!)" for each in classes)
        self._could_begin = re.compile(f"(?={could_begin})")

    def __bool__(self) -> bool:
        return bool(self._endings or self._sorted)

    def scrub(self, text: str) -> str:
        """Free text, with `HIDDEN` in place of each value."""
        return _cut(text, self._find(text)) if self._sorted else text

    def hide(self, value: Any, path: str = "") -> Any:
        """A copy of a JSON value, with `HIDDEN` in place of the fields and of their copies."""
        if not self:
            return value
        if path.endswith(self._endings):
            return HIDDEN
        if isinstance(value, dict):
            return {self.scrub(n): self.hide(each, f"{path}.{n}") for n, each in value.items()}
        if isinstance(value, list):
            return [self.hide(each, path) for each in value]
        if type(value) in (int, float):
            return HIDDEN if self.scrub(str(value)) == HIDDEN else value
        return self.scrub(value) if isinstance(value, str) else value

    def hide_in_stream(self, events: Sequence[tuple[str, Any]], *, is_open: bool) -> list[Any]:
        """`hide` for the values of a stream, each beside its step. A secret may span several.

        A reader joins the texts that stand at the same place in successive values, of one step or
        of all. So those are joined and searched. The value in which a secret begins gets `HIDDEN`,
        and the others lose their part of it. In an open stream, the rest may be yet to come.
        """
        if not self:
            return [value for _, value in events]
        boxes = [[value] for _, value in events]
        places: list[tuple[Any, Any]] = []
        runs = defaultdict[Hashable, list[int]](list)
        for (step, _), box in zip(events, boxes, strict=True):
            for path, holder, key in _texts_in(box):
                runs[path, step].append(len(places))
                runs[path, None].append(len(places))
                places.append((holder, key))
        texts = [holder[key] for holder, key in places]
        spans = defaultdict[int, list[Span]](list)
        for run in runs.values():
            joined = "".join(texts[n] for n in run)
            starts = [0, *itertools.accumulate(len(texts[n]) for n in run)]
            for start, end in *self._find(joined), *self._unfinished(joined if is_open else ""):
                for at in range(bisect.bisect(starts, start) - 1, bisect.bisect_left(starts, end)):
                    spans[run[at]].append((start - starts[at], end - starts[at]))
        for n, found in spans.items():
            holder, key = places[n]
            holder[key] = _cut(texts[n], found)
        return [self.hide(value) for [value] in boxes]

    def _find(self, text: str) -> Iterator[Span]:
        for match in self._could_begin.finditer(text):
            start = match.start()
            for length in self._lengths:
                end = start + length
                if end > len(text) or text[start:end] not in self._openings:
                    continue
                if length == _OPENING:
                    end = start + self._alike(text[start : start + self.longest])
                neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
                if length >= _WHOLE_WORD_BELOW or not _WORD_CHARACTER.search(neighbours):
                    yield start, end
                    break

    def _unfinished(self, text: str) -> Iterator[Span]:
        """The end of a text, if a secret begins so."""
        for start in range(max(len(text) - _OPENING, 0), len(text) - _SHORTEST_UNFINISHED + 1):
            if self._alike(text[start:]) == len(text) - start:
                yield start, len(text)

    def _alike(self, text: str) -> int:
        """The most characters with which both the text and a secret begin."""
        at = bisect.bisect(self._sorted, text)
        nearest = self._sorted[max(at - 1, 0) : at + 1]
        alike = (itertools.takewhile(bool, map(operator.eq, text, each)) for each in nearest)
        return max(map(sum, alike), default=0)


def _endings(fields: Iterable[str]) -> tuple[str, ...]:
    return tuple(f".{field}" for field in fields)


def _spellings(secret: str) -> set[str]:
    """The value as it is, and as Python, JSON and URLs write it."""
    if _NEEDS_NO_QUOTING.fullmatch(secret):
        return {secret}
    data = secret.encode(errors="replace")
    quoted = (
        repr(secret),
        repr(f'"{secret}')[1:],  # Beside a double quote, a single one is escaped.
        json.dumps(secret),
        json.dumps(secret, ensure_ascii=False),
        repr(data)[1:],
    )
    urls = quote(data), quote(data, safe=""), quote_plus(data)
    return {secret, *urls, *(each[1:-1] for each in quoted)}


def _cut(text: str, spans: Iterable[Span]) -> str:
    """Replace each span with `HIDDEN`. One that began before the text has been replaced there."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _texts_in(box: list[Any]) -> Iterator[tuple[str, Any, Any]]:
    """For each string in a JSON value: its path, the list or dict that holds it, and its key."""
    holders: list[tuple[str, Any]] = [("", box)]
    for path, holder in holders:  # It grows meanwhile.
        for key, each in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if isinstance(each, str):
                yield f"{path}.{key}", holder, key
            elif isinstance(each, dict | list):
                holders.append((f"{path}.{key}", each))


def scrubber(fields: Iterable[str], *stored: str | None) -> Scrub:
    """A function that removes from a text the values which these fields have in `stored` JSON."""
    return Secrets((), values_of(fields, stored)).scrub if fields else str
