"""Writing, replacing and deleting any number of files as one operation."""

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import TypeVar

from journal.engine import extension
from journal.engine.extension import Engine, in_thread, prepare
from journal.files import disk
from journal.files.names import Names, PathLike, names_of
from journal.files.reader import Reader
from journal.files.writer import KIND, Plan, Writer
from journal.model.errors import InvalidInput

Content = bytes | str | None
P = TypeVar("P", bound=PathLike)

_LONGEST_TAG = str(2**63)


class Files:
    """Crash-safe file writes, as `journal.files`. Paths are taken as `open` takes them."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._writer, self._reader = Writer(engine), Reader(engine)

    def write(
        self,
        changes: Mapping[P, Content],
        *,
        expect: Mapping[P, Content] | None = None,
        key: str | None = None,
    ) -> None:
        """Write, replace and delete several files as one: all of them change, or none.

        Args:
            changes: The new content of each path. Text is written as UTF-8, and None deletes.
            expect: What these paths must hold now, with None for "absent".
            key: An idempotency key. A known one writes nothing new.

        Raises:
            Rejected: A path in `expect` holds something else. Nothing was written.
            Failed: The files could not be written. All are as they were.
            Uncertain: Only some were replaced, and the rest cannot be.
            InvalidInput: The contents are larger than `max_payload`, or a path cannot be used.
        """
        engine, names = self._engine, names_of(self._engine)
        contents, expected = _by_name(names, changes), _by_name(names, expect or {})
        if (size := sum(len(each or b"") for each in contents.values())) > engine.max_bytes:
            raise InvalidInput(
                f"the files take {size:,} bytes and the limit is {engine.max_bytes:,}; "
                "write fewer at once, or raise max_payload"
            )
        plan = Plan(_digests(contents), _digests(expected))
        paths = {name: names.path(name) for name in contents | expected}
        _refuse_overlap(paths.values())
        try:
            for path in paths.values():
                _check_path_is_usable(path)
            seen = {name: (disk.stamp(at), disk.digest_of_file(at)) for name, at in paths.items()}
        except OSError as error:
            raise InvalidInput(f"nothing was written: {error}") from error
        if not paths:
            return
        # Inside an operation, other contents make another write, not a conflict with the first.
        label = f"{KIND} {disk.digest(repr(plan).encode())[:16]}"
        subjects = sorted(set(map(names.subject, paths)))
        request = prepare(engine, self._writer.kind, plan, key=key, subjects=subjects, label=label)
        request.attach = lambda tx, row: self._writer.attach(tx, row, plan, contents, seen)
        extension.run(request)

    def read(self, paths: Iterable[P]) -> dict[P, bytes | None]:
        """Read several files, without ever seeing half of a `write`.

        Args:
            paths: The files to read.

        Returns:
            The bytes of each path, or None if it is absent.

        Raises:
            InvalidInput: A path cannot be read.
        """
        if isinstance(paths, str | bytes | os.PathLike):
            raise InvalidInput(f"read takes a list of paths, as in read([{paths!r}])")
        names, wanted = names_of(self._engine), list(paths)
        try:
            contents = self._reader.read(names, [names.of(path) for path in wanted])
        except OSError as error:
            raise InvalidInput(f"cannot read: {error}") from error
        return dict(zip(wanted, contents, strict=True))

    async def awrite(
        self,
        changes: Mapping[P, Content],
        *,
        expect: Mapping[P, Content] | None = None,
        key: str | None = None,
    ) -> None:
        """`write` for asyncio."""
        await in_thread(self.write, changes, expect=expect, key=key)

    async def aread(self, paths: Iterable[P]) -> dict[P, bytes | None]:
        """`read` for asyncio."""
        return await in_thread(self.read, paths)


def _by_name(names: Names, contents: Mapping[P, Content]) -> dict[str, bytes | None]:
    if not isinstance(contents, Mapping):
        raise InvalidInput(
            f"expected a dict from paths to contents, not a {type(contents).__name__}"
        )
    named: dict[str, bytes | None] = {}
    seen: set[str] = set()
    for path, content in contents.items():
        if (subject := names.subject(name := names.of(path))) in seen:
            raise InvalidInput(f"{names.path(name)} is named twice, perhaps through a link")
        seen.add(subject)
        if not isinstance(content, bytes | bytearray | str | None):
            raise InvalidInput(f"the content for {path} must be bytes, text or None")
        try:
            data = content.encode() if isinstance(content, str) else content
        except UnicodeEncodeError as error:
            raise InvalidInput(f"the text for {path} is not valid Unicode; pass bytes") from error
        named[name] = None if data is None else bytes(data)
    return named


def _digests(contents: dict[str, bytes | None]) -> dict[str, str]:
    return {name: disk.digest(content) for name, content in contents.items()}


def _check_path_is_usable(path: str) -> None:
    """Raise if the file system would refuse any name in the path, such as one that is too long.

    It checks a name only when that is looked up in a directory that exists. So the names below a
    missing directory are looked up in the nearest existing one.
    """
    directory, missing = os.path.dirname(path), [os.path.basename(path)]
    while not os.path.lexists(directory) and directory != os.path.dirname(directory):
        directory, name = os.path.split(directory)
        missing.append(name)
    candidates = [os.path.join(directory, name) for name in missing[:-1]]
    for candidate in *candidates, disk.temporary(path, _LONGEST_TAG):
        try:
            os.lstat(candidate)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from error


def _refuse_overlap(paths: Iterable[str]) -> None:
    ordered = sorted({os.path.normcase(path) + os.sep for path in paths})
    for outer, inner in itertools.pairwise(ordered):
        if inner.startswith(outer):
            raise InvalidInput(f"{outer[:-1]} cannot be both a file and a directory")
