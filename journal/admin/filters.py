"""Which intents an operator means. A condition that cannot be read is refused, never dropped."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

import msgspec

from journal.admin.access import Age
from journal.model.errors import InvalidInput, check_seconds
from journal.model.records import OPEN_STATES, SETTLED_STATES
from journal.model.text import check_name, storable

STATES = (*OPEN_STATES, *SETTLED_STATES)
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

_AGES = "older_than", "newer_than", "since"
_NUMBERS = "parent", "before_id", "after_id"
_GROUP = re.compile(r"[0-9a-f]{10}|other:.+", re.DOTALL)


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    """Chooses intents. One matches if it meets every condition that is not None.

    Attributes:
        state: A state or several. "open" stands for pending, running and uncertain.
        kind: The operation's name.
        key: The exact key.
        key_like: A pattern for the whole key: `*` is any text, and `?` any one character.
        subject: A subject that it has.
        group: The `group=` that it was recorded with, or has from its parent.
        parent: Its parent's id.
        error: The id of a group from `errors`.
        payload: Values by their path, as in `{"customer.id": 7}`. The path "." is the payload
            itself.
        older_than: The least age.
        newer_than: The greatest age.
        since: It is still open, or ended within this time.
        due: Of the pending intents, only those that could start now, or only those that wait.
        redacted: Compare `payload` with what is shown, so that a redacted value matches nothing.
        ids: Only these intents.
        before_id: Only lower ids, for paging.
        after_id: Only higher ids, for paging.
    """

    state: str | Collection[str] | None = None
    kind: str | None = None
    key: str | None = None
    key_like: str | None = None
    subject: str | None = None
    group: str | None = None
    parent: int | None = None
    error: str | None = None
    payload: Mapping[str, Any] | None = None
    older_than: Age | None = None
    newer_than: Age | None = None
    since: Age | None = None
    due: bool | None = None
    redacted: bool = False
    ids: Collection[int] | None = None
    before_id: int | None = None
    after_id: int | None = None

    def __post_init__(self) -> None:
        self.states()
        for name in "kind", "key", "key_like", "group":
            if (value := getattr(self, name)) is not None:
                check_name(value, name)
        if self.subject is not None and not _is_text(self.subject):
            raise InvalidInput(f"subject must be a non-empty string, not {self.subject!r:.80}")
        if self.error is not None and not (_is_text(self.error) and _GROUP.fullmatch(self.error)):
            raise InvalidInput(f"{self.error!r:.80} is not the id of a failure group")
        for name in _AGES:
            if (value := getattr(self, name)) is not None:
                check_seconds(value, "an age")
        if not isinstance(self.ids, Collection | None):
            raise InvalidInput(f"ids must be a list, not {self.ids!r:.80}")
        given = (value for name in _NUMBERS if (value := getattr(self, name)) is not None)
        for value in *given, *(self.ids or ()):
            if not (type(value) is int and 0 <= value < 2**63):
                raise InvalidInput(f"{value!r:.80} is not an intent's id")
        if not isinstance(self.due, bool | None) or not isinstance(self.redacted, bool):
            raise InvalidInput("due and redacted must be True or False")
        if self.payload is not None:
            _check_fields(self.payload)

    @classmethod
    def parse(cls, **texts: Any) -> Self:
        """From flags or a URL: ages as "10m", ids as digits, and `payload` as ["path=value"]."""
        given = {name: text for name, text in texts.items() if text is not None and text != []}
        if unknown := given.keys() - set(cls.__struct_fields__):
            raise InvalidInput(f"there is no filter {unknown.pop()!r}")
        for name, text in given.items():
            several = [text] if isinstance(text, str) else text
            if name in _AGES:
                given[name] = parse_age(text)
            elif name in _NUMBERS:
                given[name] = _parse_id(text)
            elif name == "ids":
                given[name] = [_parse_id(each) for each in several]
            elif name == "payload":
                given[name] = _parse_fields(several)
        return cls(**given)

    def states(self) -> list[str]:
        """Those that it admits."""
        if not isinstance(self.state, Collection | None):
            raise InvalidInput(f"state must be a state or a list of them, not {self.state!r:.80}")
        named = [self.state] if isinstance(self.state, str) else list(self.state or STATES)
        if unknown := [each for each in named if each not in ("open", *STATES)]:
            raise InvalidInput(f"there is no state {unknown[0]!r}; use open, {', '.join(STATES)}")
        return [
            each for each in STATES if each in named or ("open" in named and each in OPEN_STATES)
        ]

    @property
    def is_empty(self) -> bool:
        """It has no condition, or only the bounds that paging sets."""
        others = set(self.__struct_fields__) - {"state", "before_id", "after_id", "due", "redacted"}
        return not self.state and all(getattr(self, name) is None for name in others)


def parse_age(text: str) -> float:
    """Seconds. A bare number is refused: taking days for seconds would prune everything."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip())
    if match is None:
        raise InvalidInput(f"{text!r} is not an age; write it like 45s, 90m, 12h, 30d or 2w")
    return float(match[1]) * UNIT_SECONDS[match[2]]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and storable(value) == value


def _parse_id(text: str | int) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", str(text)):
        raise InvalidInput(f"{text!r:.80} is not an intent's id")
    return int(text)


def _parse_fields(pairs: Iterable[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for pair in pairs:
        path, equals, value = pair.partition("=")
        if not path or not equals or not value:
            raise InvalidInput(f"write a payload field like customer.id=7, not {pair!r:.80}")
        if fields.setdefault(path, value) != value:
            raise InvalidInput(f"the payload field {path!r} is given twice; search for one value")
    return fields


def _check_fields(fields: Mapping[str, Any]) -> None:
    if not isinstance(fields, Mapping) or not fields or not all(map(_is_text, fields)):
        raise InvalidInput('payload must give values by their path, as in {"customer.id": 7}')
    try:
        json.dumps(list(fields.values()), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"payload must hold plain JSON values: {error}") from None
