"""The filters in an address, which the list and the bulk actions read alike."""

from msgspec.structs import replace

from journal import admin
from journal.console.visit import Visit
from journal.model.errors import InvalidInput

_SINGLE = ("kind", "key", "key_like", "subject", "group", "parent", "error", "since", "older_than")
_REPEATABLE = ("state", "payload")
_EXACT = ("kind", "key", "subject", "group")
_PARTS_OF_PENDING = {"due", "waiting"}

Pairs = list[tuple[str, str]]


def given(visit: Visit, *others: str) -> Pairs:
    """The filters that are filled in. A misspelt one is refused: without it, more would match."""
    known, query = (*_REPEATABLE, *_SINGLE), visit.query
    for name in query:
        if name not in (*known, *others):
            raise InvalidInput(f"there is no filter {name!r:.80}; use {', '.join(known)}")
        if name in _SINGLE and len(query.getlist(name)) > 1:
            raise InvalidInput(f"the filter {name} is given twice; keep one")
    pairs = [(name, value) for name, value in query.multi_items() if name in known]
    return [(name, text) for name, value in pairs if (text := trimmed(visit, name, value))]


def trimmed(visit: Visit, name: str, value: str) -> str:
    """Without the spaces that pasting leaves around it, unless an intent really has them."""
    if name in _EXACT and value != value.strip():
        exact = admin.Filter.parse(**{name: value})
        if admin.list_intents(visit.journal, exact, limit=1):
            return value
    return value.strip()


def parse(pairs: Pairs) -> admin.Filter:
    """A payload is compared as it is shown, so that no one can test guesses of a redacted value."""
    single = {name: value for name, value in pairs if name in _SINGLE}
    states, fields = ([value for name, value in pairs if name == each] for each in _REPEATABLE)
    pending = {*_PARTS_OF_PENDING, "pending", "open"}.intersection(states)
    due = "due" in pending if len(pending) == 1 and pending < _PARTS_OF_PENDING else None
    states = ["pending" if each in _PARTS_OF_PENDING else each for each in states]
    where = admin.Filter.parse(**single, state=states, payload=fields)
    return replace(where, due=due, redacted=True)


def as_number(text: str, what: str = "an intent's id") -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise InvalidInput(f"{text!r:.80} is not {what}")
    return int(text)
