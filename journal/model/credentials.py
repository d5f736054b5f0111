"""Keeping an HTTP request's credentials out of what is stored of its error."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from journal.model.lost import Lost
from journal.model.questions import hide_tokens

HIDDEN = "[redacted]"

_NAME = r"(?:auth|authorization|cookie|credentials?|key|password|secret|sig|signature|token)"
_HEADER = re.compile(rf"{_NAME}$", re.IGNORECASE)
_IN_URL = re.compile(
    rf"(://[^\s/:@'\"]{{0,256}}:)[^\s/@'\"]+(?=@)|([?&][\w.-]{{0,64}}{_NAME}=)[^\s&#'\"\\]+",
    re.IGNORECASE,
)
_SHORTEST = 8
"""A shorter one is a stand-in such as "none", and may well be a word of the message too."""


def is_credential(header: str) -> bool:
    # These name a request or a page, and a handler may need them.
    is_harmless = any(word in header.lower() for word in ("idempotency", "page", "continuation"))
    return bool(_HEADER.search(header)) and not is_harmless


def scrubber(error: BaseException) -> Callable[[str], str]:
    """Hides questions' tokens, and credentials in URLs and in the headers that servers echo."""
    secrets: list[str] = []
    with contextlib.suppress(Exception):
        request: Any = vars(error).get("response")
        if request is not None and type(request) is not Lost:
            request = request.request
        if request is not None and type(request) is not Lost:
            values = [value for name, value in request.headers.items() if is_credential(name)]
            secrets = [v for each in values if len(v := each.split(" ", 1)[-1]) >= _SHORTEST]

    def scrub(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        text = hide_tokens(text)
        return _IN_URL.sub(rf"\1\2{HIDDEN}", text) if "=" in text or "@" in text else text

    return scrub
