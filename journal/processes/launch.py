"""The arguments of a start, checked before anything is recorded."""

import hashlib
import os
import shlex
from collections.abc import Callable, Mapping, Sequence

import msgspec

from journal.model.errors import InvalidInput
from journal.model.text import storable
from journal.processes.records import StartFailed
from journal.store.queries.processes import Entry

PathLike = str | os.PathLike[str]


class Launch(msgspec.Struct):
    """What only the caller of a start has. It is never stored, so no one else can spawn."""

    argv: list[str]
    env: dict[str, str]
    cwd: str | None
    log: str | None
    ready: Callable[[], object] | None
    steady: float
    entry: Entry | None = None
    """The record of its process, once there is one."""
    failure: StartFailed | None = None

    @property
    def command(self) -> str:
        return storable(shlex.join(self.argv))

    @property
    def digest(self) -> str:
        return hashlib.sha256(os.fsencode("\0".join(self.argv))).hexdigest()


def checked_argv(argv: Sequence[PathLike]) -> list[str]:
    if isinstance(argv, str | bytes) or not isinstance(argv, Sequence):
        raise InvalidInput(
            f"argv must be a list, as in ['sleep', '5'], since no shell is used: {argv!r:.80}"
        )
    words = [checked_text(word, f"argv[{index}]") for index, word in enumerate(argv)]
    if not words or not words[0]:
        raise InvalidInput("argv must begin with the program to run")
    return words


def checked_env(env: Mapping[str, str] | None) -> dict[str, str]:
    if env is None:
        return dict(os.environ)
    if not isinstance(env, Mapping):
        raise InvalidInput(f"env must be a dict of strings, not a {type(env).__name__}")
    checked = {
        checked_text(name, "a name in env"): checked_text(value, f"env[{name!r}]")
        for name, value in env.items()
    }
    if any(not name or "=" in name for name in checked):
        raise InvalidInput("a name in env is empty or holds '='; rename it")
    return checked


def checked_path(path: PathLike | None, what: str) -> str | None:
    text = None if path is None else checked_text(path, what)
    if text == "":
        raise InvalidInput(f"{what} is empty; give a path, or None")
    return text


def checked_text(value: PathLike, what: str) -> str:
    """Text that the system can be given. The error does not quote it, as it may be a secret."""
    try:
        data = os.fsencode(value)
    except TypeError:
        raise InvalidInput(f"{what} must be text or a path, not {type(value).__name__}") from None
    except UnicodeEncodeError:
        raise InvalidInput(f"{what} is not valid Unicode; remove its lone surrogates") from None
    if b"\0" in data:
        raise InvalidInput(f"{what} holds a NUL; remove it")
    return os.fsdecode(data)
