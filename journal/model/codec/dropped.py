"""Finding a field in stored JSON that the declared type ignores."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from journal.model.codec.parts import CLASS_KEY
from journal.model.codec.writing import write

_PROBE = ["?\0?"]
_WRITTEN_PROBE = msgspec.json.encode(_PROBE[0])
_MOST_FIELDS = 100


def check_none_dropped(text: str, value: Any, read: Callable[[str], Any]) -> None:
    """Raise `ValueError` unless `value`, which was read from `text`, took in all its fields.

    A field that is missing when the value is written again may still have been read: under an
    alias, by a validator, or as a default that is left out. Changing it and reading again tells.
    """
    if (written := write(value)) == text.encode():
        return
    stored = msgspec.json.decode(text)
    for holder, key, path in _suspects(stored, msgspec.json.decode(written)):
        original, holder[key] = holder[key], _PROBE
        try:
            probed = write(read(msgspec.json.encode(stored).decode()))
            # A default such as a new UUID makes any two readings differ.
            was_read = _WRITTEN_PROBE in probed or probed != written == write(read(text))
        except Exception:
            was_read = True
        holder[key] = original
        if not was_read:
            raise ValueError(f"the declared type has no field {key!r}, and would drop {path}")


def _suspects(stored: Any, kept: Any) -> Iterator[tuple[Any, Any, str]]:
    """Each field or item that `kept` lacks, once for all the records of one shape."""
    todo, seen = [(stored, kept, "$", 0)], set()
    while todo:
        holder, other, path, depth = todo.pop()
        if isinstance(holder, dict):
            ours, theirs = holder, other if isinstance(other, dict) else {}
            # With no counterpart, so many keys are a mapping's, and too many to try.
            is_mapping = other is None and len(ours) > _MOST_FIELDS
            missing = [] if is_mapping else [k for k in ours if k not in theirs and k != CLASS_KEY]
        elif isinstance(holder, list):
            ours, theirs = dict(enumerate(holder)), {}
            missing = []
            if isinstance(other, list):
                theirs = dict(enumerate(other))
                missing = list(ours)[len(other) :][-1:]
        else:
            continue
        if missing and (shape := (depth, frozenset(ours), frozenset(theirs))) not in seen:
            seen.add(shape)
            yield from ((holder, key, _step(path, key)) for key in missing)
        todo += [
            (each, theirs.get(key), _step(path, key), depth + 1)
            for key, each in ours.items()
            if isinstance(each, dict | list)
        ]


def _step(path: str, key: Any) -> str:
    return f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key:.80}"
