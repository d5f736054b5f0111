"""A large value, cut into chunks by its content, so that an edit changes few of them.

The list of a value's chunks is cut in the same way, again and again, until one root is left. So a
version of a value costs the chunks that differ and the paths to them, however long the value is.
"""

import bisect
import hashlib
import operator
import sys
from collections.abc import Iterable
from typing import Literal, Self

import msgspec
from pyfastcdc import FastCDC

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LARGE_BYTES = 32 * 1024
IN_MEMORY_BYTES = 2**20
"""A larger result of a step is read only when a replay comes to it, and is not kept."""
REFERENCE = '{"$chunks": '
"""Starts the text that stands for a large value. The codec writes no such space."""

_HUGE_BYTES = 32 * 2**20
_CHUNK_BYTES, _CHUNK_BYTES_IF_HUGE = 2048, 65536
_USUAL_CHILDREN, _MOST_CHILDREN = 16, 64
_UNCOMPRESSED = b"\0"
_end = operator.attrgetter("end")

Form = Literal["json", "str", "bytes", "json and bytes"]
"""A value that is one string, or one `bytes`, is kept as that and not as JSON."""


class Reference(msgspec.Struct, frozen=True):
    form: Form
    size: int
    digest: str
    root: int = 0
    """The id of its top chunk, once it is stored."""

    @property
    def text(self) -> str:
        return f"{REFERENCE}{msgspec.json.encode(self).decode()}}}"

    @classmethod
    def parse(cls, text: str) -> Self:
        return msgspec.json.decode(text[len(REFERENCE) : -1], type=cls)


class Chunk(msgspec.Struct, gc=False):
    """A piece of a value, or a list of chunks."""

    digest: bytes
    start: int
    end: int
    children: "list[Chunk] | None" = None
    compressed: bytes | None = None
    """Set if that was done beforehand. Empty if it gained nothing."""


class Large(str):
    """The text of a reference, together with the content that it stands for."""

    reference: Reference
    data: bytes
    levels: list[list[Chunk]]
    """Its pieces, then their lists, and so on up to the root. Empty in a value that was read."""
    stored_as: str
    """The text of the reference with its root, once a transaction has stored it."""

    @classmethod
    def of(cls, reference: Reference, data: bytes, levels: list[list[Chunk]]) -> Self:
        self = cls(reference.text)
        self.reference, self.data, self.levels = reference, data, levels
        return self

    def once_committed(self) -> str:
        """What to keep of it in memory."""
        return self.stored_as if len(self.data) > IN_MEMORY_BYTES else self

    def stored_form(self, piece: Chunk) -> bytes:
        data = memoryview(self.data)[piece.start : piece.end]
        compressed = _compress(data) if piece.compressed is None else piece.compressed
        return compressed or _UNCOMPRESSED + data


def cut(data: bytes, form: Form, earlier: object = None) -> Large:
    """If `earlier` is a `Large` that begins the same, the work on that part is not done again.

    Most of a usual value is stored already, so only a huge one is compressed here.
    """
    is_huge = len(data) >= _HUGE_BYTES
    kept = _unchanged(earlier, data) if isinstance(earlier, Large) and not is_huge else []
    level = kept.pop(0) if kept else []
    start, size = level[-1].end if level else 0, _CHUNK_BYTES_IF_HUGE if is_huge else _CHUNK_BYTES
    cutter = FastCDC(size, min_size=size // 2, normalized_chunking=2)
    for each in cutter.cut_buf(memoryview(data)[start:]):
        compressed = _compress(each.data) if is_huge else None
        level.append(
            Chunk(digest_of_piece(each.data), start, start + each.length, None, compressed)
        )
        start += each.length
    levels = [level]
    while len(level) > 1:
        above = kept.pop(0) if kept else []
        done = bisect.bisect_right(level, above[-1].end, key=_end) if above else 0
        levels.append(level := above + _grouped(level[done:]))
    return Large.of(Reference(form, len(data), level[0].digest.hex()), data, levels)


def _unchanged(earlier: Large, data: bytes) -> list[list[Chunk]]:
    """For each level, the first chunks that `data` has too. Never the last, whose end is no cut."""
    old, kept, same = memoryview(earlier.data), [], 0
    for level in reversed(earlier.levels):
        count = bisect.bisect_right(level, same, key=_end)
        # A cut also depends on the byte that follows it.
        while count < len(level) - 1 and data.startswith(old[same : level[count].end + 1], same):
            same, count = level[count].end, count + 1
        kept.append(level[:count])
    return kept[::-1]


def cut_with_bytes(text: str, binary: list[bytes]) -> Large:
    return cut(msgspec.msgpack.encode((text, binary)), "json and bytes")


def text_and_bytes(stored: Large) -> tuple[str, list[bytes]]:
    return msgspec.msgpack.decode(stored.data, type=tuple[str, list[bytes]])


def _grouped(chunks: list[Chunk]) -> list[Chunk]:
    groups: list[list[Chunk]] = [[]]
    for chunk in chunks:
        (group := groups[-1]).append(chunk)
        is_boundary = chunk.digest[0] % _USUAL_CHILDREN == 0 and len(group) > 1
        if is_boundary or len(group) == _MOST_CHILDREN:
            groups.append([])
    return [
        Chunk(digest_of_list(c.digest for c in each), each[0].start, each[-1].end, each)
        for each in groups
        if each
    ]


def digest_of_piece(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).digest()


def digest_of_list(digests: Iterable[bytes]) -> bytes:
    """By another function, so that no piece can pass for a list."""
    return hashlib.blake2s(b"".join(digests)).digest()


def _compress(data: memoryview) -> bytes:
    compressed: bytes = zstd.compress(data)
    return compressed if len(compressed) < len(data) else b""


def unpack(stored: bytes) -> bytes:
    """The piece that `Large.stored_form` was given, or a `ValueError`."""
    if stored[:1] == _UNCOMPRESSED:
        return stored[1:]
    try:
        piece: bytes = zstd.ZstdDecompressor().decompress(stored, 4 * _CHUNK_BYTES_IF_HUGE)
    except zstd.ZstdError as error:
        raise ValueError(str(error)) from None
    return piece


def as_json(stored: str) -> str:
    """The JSON of a stored value, large or small."""
    if type(stored) is not Large:
        return stored
    if stored.reference.form == "json":
        return stored.data.decode()
    if stored.reference.form == "json and bytes":
        return text_and_bytes(stored)[0]
    value = stored.data.decode() if stored.reference.form == "str" else stored.data
    return msgspec.json.encode(value).decode()
