"""What JSON cannot say of a value is noted beside it, and the whole is still JSON.

    {"$journal": NOTES,
    "id":7,"name":"Ada"}

A value that is no object goes under `"$value"`. The codec writes no other space or line break
outside a string, so no value can be mistaken for notes.
"""

from typing import Any

import msgspec

from journal.model.codec.large import as_json

MARK = '{"$journal": '
_WRAPPED = '"$value":'


def attach(notes: dict[str, Any], text: str) -> str:
    is_object = text.startswith('{"') and not text.startswith('{"$')
    rest = text[1:] if is_object else f"{_WRAPPED}{text}}}"
    return f"{MARK}{msgspec.json.encode(notes).decode()},\n{rest}"


def detach(text: str) -> tuple[dict[str, Any], str]:
    """The notes, and the value's own JSON."""
    if not text.startswith(MARK) or ",\n" not in text:
        return {}, text
    notes, _, rest = text[len(MARK) :].partition(",\n")
    value = rest[len(_WRAPPED) : -1] if rest.startswith(_WRAPPED) else "{" + rest
    return msgspec.json.decode(notes), value


def plain(text: str) -> Any:
    """A stored value as plain JSON, without its notes."""
    text = as_json(text)
    return msgspec.json.decode(detach(text)[1] if text.startswith(MARK) else text)
