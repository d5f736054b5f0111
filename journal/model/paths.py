"""The path by which a durable call is known: the steps and scopes around it, then its name.

A `>` in a name is doubled, so a single one always belongs to the path itself.
"""

import hashlib
import re
from collections.abc import Iterator

SEPARATOR = " > "
UNDO = "undo/"
"""The path at which an undo starts. The handler's own is empty."""
CHILD = ">child"
"""Ends the path of a nested operation or a send, so that no step can have the same."""
ABOUT, HELD, PATCH = ">about", ">held", ">patch"
"""Each ends the name of a note: what a name was given for, why a call was held, or a patch."""
PROMPT = ">prompt"
"""Ends the name of the note that holds the digest of a question's prompt."""
KEPT_STATE = ">kept state"
"""The note that holds the versions of the values on which a fork's kept children rest."""
_STATE = ">state"
"""Ends the name of the note that holds the version at which a state's value was first found."""

# PostgreSQL indexes a value of up to about 2,700 bytes.
_LONGEST_PATH_BYTES, _KEPT_CHARS = 2000, 150
_LATER_USE = re.compile(r"(.*[^>](?:>>)*)>\d+", re.DOTALL)


def join(path: str, name: str) -> str:
    """The path of `name` inside `path`. No two different nestings give the same one."""
    part = name.replace(">", ">>")
    if not path:
        return f">{part}" if part.startswith(UNDO) else part
    whole = path + part if path == UNDO else path + SEPARATOR + part
    if len(whole) * 4 > _LONGEST_PATH_BYTES and len(whole.encode()) > _LONGEST_PATH_BYTES:
        return f"{path[:_KEPT_CHARS]}…{digest(path)}{SEPARATOR}{part}"
    return whole


def again(path: str, use: int) -> str:
    """The path of a name's next use, after the earlier ones failed."""
    return path if use == 1 else f"{path}>{use}"


def first_use(path: str) -> str | None:
    """The reverse of `again`. None if this is no later use."""
    found = _LATER_USE.fullmatch(path) if ">" in path and path[-1].isdigit() else None
    return found[1] if found else None


def use_before(path: str) -> str | None:
    """The path of the failed use that this one follows."""
    first = first_use(path)
    return first and again(first, int(path.rpartition(">")[2]) - 1)


def surrounding(path: str) -> Iterator[str]:
    """The paths of the steps and scopes around a call."""
    end = 0
    while (end := path.find(SEPARATOR, end + 1)) > 0:
        yield path[:end]


def is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith(outer + SEPARATOR)


def state_note(name: str) -> str:
    return f">{name.replace('>', '>>')}{_STATE}"


def state_name(note: str) -> str:
    """The reverse of `state_note`. Empty for any other note."""
    return note[1:].removesuffix(_STATE).replace(">>", ">") if note.endswith(_STATE) else ""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:20]
