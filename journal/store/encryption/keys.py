"""Keys, and the stored form of a value.

A value is stored as the header `enc1:<journal's tag>:<key's id>:`, a nonce of 12 bytes, and its
AES-256-GCM ciphertext, which also authenticates the header. In a text column the part after the
header is in base64. The tag is drawn when the journal is first encrypted, so nothing that a user
stored before then can pass for a ciphertext.
"""

import binascii
import hmac
import os
from collections.abc import Sequence
from typing import Any

from journal import system
from journal.model.errors import InvalidInput
from journal.store.sql import ENCRYPTED

KEYS_VARIABLE = "JOURNAL_ENCRYPTION_KEYS"
HEADER_CHARS = len(ENCRYPTED) + 18

_KEY_BYTES, _NONCE_BYTES, _PADDED_TO = 32, 12, 16
_PAD = b"\xff"  # Never part of UTF-8. Unpadded, `true` could be told from `false` by its length.


class Key:
    """A user's key. Its `id` may be shown: it tells nothing of the key."""

    def __init__(self, secret: bytes) -> None:
        try:
            with system.no_fork:
                from cryptography.exceptions import InvalidTag
                from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        except ImportError as error:
            raise InvalidInput(
                f"encryption_keys needs the 'encryption' extra of intent-journal: {error}"
            ) from error
        name, for_values, self._for_nonces = (
            hmac.digest(secret, b"intent-journal " + use, "sha256")
            for use in (b"id", b"values", b"nonces")
        )
        self.id = name[:4].hex()
        self._cipher, self._mismatch = AESGCM(for_values), InvalidTag

    def __repr__(self) -> str:
        return f"<key {self.id}>"

    def header(self, tag: str) -> bytes:
        return f"{ENCRYPTED}{tag}:{self.id}:".encode()

    def encrypt(self, header: bytes, value: str | bytes, is_comparable: bool) -> str | bytes:
        """If `is_comparable`, equal values give equal ciphertexts."""
        if is_text := isinstance(value, str):
            value = value.encode()
            value += _PAD * (-len(value) % _PADDED_TO)
        if is_comparable:
            nonce = hmac.digest(self._for_nonces, header + value, "sha256")[:_NONCE_BYTES]
        else:
            nonce = os.urandom(_NONCE_BYTES)
        body = nonce + self._cipher.encrypt(nonce, value, header)
        if is_text:
            return (header + binascii.b2a_base64(body, newline=False)).decode("ascii")
        return header + body

    def decrypt(self, header: bytes, stored: str | bytes) -> str | bytes | None:
        """None if it is damaged."""
        try:
            if is_text := isinstance(stored, str):
                body = memoryview(binascii.a2b_base64(stored[HEADER_CHARS:]))
            else:
                body = memoryview(stored)[HEADER_CHARS:]
            value = self._cipher.decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], header)
            return value.rstrip(_PAD).decode() if is_text else value
        except (ValueError, self._mismatch):
            return None


def parse(given: Any, what: str = "encryption_keys") -> tuple[Key, ...]:
    """The keys that a user gave, or an error that quotes none of them."""
    if given is None:
        return ()
    if isinstance(given, str | bytes) or not isinstance(given, Sequence) or not given:
        raise InvalidInput(
            f"{what} must be a list of one or more keys, the one to write with first; "
            "leave it out for a journal that is not encrypted"
        )
    return tuple(Key(_secret(each, f"key {n} of {what}")) for n, each in enumerate(given, 1))


def _secret(given: object, what: str) -> bytes:
    if isinstance(given, str):
        try:
            usual = given.strip().replace("-", "+").replace("_", "/")
            given = binascii.a2b_base64(usual.rstrip("=") + "=", strict_mode=True)
        except ValueError:
            given = None
    if not isinstance(given, bytes | bytearray) or len(given) != _KEY_BYTES:
        raise InvalidInput(
            f"{what} must be {_KEY_BYTES} random bytes, or those in base64, "
            "as `openssl rand -base64 32` prints them"
        )
    return bytes(given)


def from_environment() -> list[str] | None:
    """The keys for a command."""
    if not (text := os.environ.get(KEYS_VARIABLE, "").strip()):
        return None
    parse(given := text.split(","), KEYS_VARIABLE)
    return given
