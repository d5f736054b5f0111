"""Running statements: private values are encrypted on the way in, and decrypted on the way out."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

import msgspec
import sqlalchemy as sa

from journal.model.errors import StorageError, Unreadable
from journal.model.records import Row
from journal.model.redaction import ERASED
from journal.store.encryption.keys import HEADER_CHARS, KEYS_VARIABLE, Key
from journal.store.encryption.plans import Plan, plan_of
from journal.store.schema.encryption import PLAINTEXT, keys
from journal.store.sql import ENCRYPTED, DialectName, Statement, as_json

STORED_KEYS = Statement(lambda: sa.select(keys.c.id, keys.c.tag, keys.c.state).order_by(keys.c.id))

_HEADER = re.compile(rf"{ENCRYPTED}([0-9a-f]{{8}}):([0-9a-f]{{8}}):")
_QUOTED = re.compile(rf"{_HEADER.pattern}[A-Za-z0-9+/]+=*")
_MARKS: dict[type, Any] = {str: ENCRYPTED, bytes: ENCRYPTED.encode()}
_HOW_TO_GIVE = f"in encryption_keys=, or to a command in {KEYS_VARIABLE}"


class Locked:
    """Stands for an intent's value that cannot be decrypted.

    It can be stored again as it was. Any other use of it raises `Unreadable`.
    """

    def __init__(self, stored: str | bytes, why: str) -> None:
        self.stored, self.why = stored, why

    def _refuse(self, *_: object) -> NoReturn:
        raise Unreadable(self.why)

    __getattr__ = __bool__ = __len__ = __iter__ = __contains__ = __getitem__ = _refuse
    __eq__ = __hash__ = __str__ = __format__ = __add__ = __radd__ = _refuse


class Writer(msgspec.Struct, frozen=True):
    """How values are stored: under a key, or as they are, or with a `refusal`, not at all."""

    key: Key | None = None
    header: bytes = b""
    refusal: str | None = None

    def encrypt(self, value: Any, is_comparable: bool = False) -> Any:
        if type(value) is Locked:
            return value.stored
        if not value or (type(value) is str and value == ERASED):
            return value  # These tell nothing, and SQL looks for them.
        if self.key is not None:
            return self.key.encrypt(self.header, value, is_comparable)
        if self.refusal is not None:
            raise StorageError(f"nothing was recorded: {self.refusal}")
        return value


class Transaction(Protocol):
    @property
    def dialect(self) -> DialectName: ...
    @property
    def memo(self) -> dict[type, Any]: ...
    @property
    def run_sql(self) -> Callable[[str, dict[str, Any]], Any]: ...


class Known(NamedTuple):
    """What a process has read of `journal_keys`."""

    tag: str
    states: dict[str, str]
    readers: dict[str | bytes, tuple[Key, bytes]]
    """Each of its own keys with its header, by that header as text and as bytes."""


class _Rows:
    """The part of a cursor that transactions use."""

    def __init__(self, rows: list[Any]) -> None:
        self._rows, self.rowcount = rows, len(rows)

    def fetchall(self) -> list[Any]:
        return self._rows


class _Plans(dict[Statement, Plan]):
    def __missing__(self, statement: Statement) -> Plan:
        plan = self[statement] = plan_of(statement)
        return plan


_plans = _Plans()


class Keyring:
    """A process's keys for one database. There may be none, for a journal that needs some."""

    def __init__(
        self, own: Sequence[Key], choose_writer: Callable[[Any], Writer] | None = None
    ) -> None:
        self.keys, self.known = own, Known("", {}, {})
        self.writer: Writer | None = None
        """An owner's. Any other process has to choose one in each transaction that needs it."""
        self._choose_writer = choose_writer

    def learn(self, stored: Sequence[Any]) -> Known:
        """Take in the rows of `STORED_KEYS`."""
        known = Known(stored[0][1] if stored else "", {row[0]: row[2] for row in stored}, {})
        for key in self.keys if stored else ():
            header = key.header(known.tag)
            known.readers[header] = known.readers[header.decode()] = key, header
        self.known = known
        return known

    def writer_for(self, known: Known) -> Writer:
        """With the first of its keys that is active."""
        active = [name for name, state in known.states.items() if state == "active"]
        if key := next((each for each in self.keys if each.id in active), None):
            return Writer(key, key.header(known.tag))
        if not known.states:
            return Writer()
        has = f"only {', '.join(key.id for key in self.keys)}" if self.keys else "no key"
        return Writer(
            refusal=f"the journal is encrypted with key {' or '.join(active)}, and this process "
            f"has {has}; give it the journal's key {_HOW_TO_GIVE}"
        )

    def execute(self, tx: Transaction, statement: Statement, params: dict[str, Any]) -> Any:
        plan = _plans[statement]
        if plan.values or plan.objects:
            params = self._encrypted(tx, plan, params)
        cursor = tx.run_sql(statement.text[tx.dialect], params)
        return self._decrypted(tx, plan, cursor) if plan.results else cursor

    def _decrypted(self, tx: Transaction, plan: Plan, cursor: Any) -> _Rows:
        rows, is_fresh = [*map(list, cursor.fetchall())], False
        for position, reading in plan.results:
            is_quoting = reading == "quoted"
            decrypt = self._unquoted if is_quoting else self.decrypt
            for row in rows:
                if (stored := row[position]) is None:
                    continue
                value = self._if_ours(stored) if not is_quoting else None
                if value is None:
                    if not is_fresh and _may_be_encrypted(stored, is_quoting):
                        # The journal may have been encrypted since we last looked.
                        self.learn(tx.run_sql(STORED_KEYS.text[tx.dialect], {}).fetchall())
                        is_fresh = True
                    value = decrypt(stored)
                    if type(value) is Locked and reading == "needed":
                        raise Unreadable(value.why)
                row[position] = value
        return _Rows([*map(tuple, rows)])

    def encrypted(
        self, tx: Transaction, statement: Statement, params: dict[str, Any]
    ) -> dict[str, Any]:
        """The parameters as the database is to get them."""
        plan = _plans[statement]
        return self._encrypted(tx, plan, params) if plan.values or plan.objects else params

    def _encrypted(self, tx: Transaction, plan: Plan, params: dict[str, Any]) -> dict[str, Any]:
        if (writer := self.writer or tx.memo.get(Writer)) is None:
            assert self._choose_writer is not None
            writer = tx.memo[Writer] = self._choose_writer(tx)
        params = params.copy()
        for name, is_comparable in plan.values:
            if (value := params[name]) is not None:
                params[name] = writer.encrypt(value, is_comparable)
        for name, is_comparable in plan.objects:
            entries = msgspec.json.decode(params[name]).items()
            params[name] = as_json({k: writer.encrypt(v, is_comparable) for k, v in entries})
        return params

    def _if_ours(self, stored: Any) -> str | bytes | None:
        reader = self.known.readers.get(stored[:HEADER_CHARS])
        return reader and reader[0].decrypt(reader[1], stored)

    def decrypt(self, stored: Any) -> Any:
        """The value, or else a `Locked`. Plaintext, as an operator's SQL writes it, is itself."""
        known = self.known
        if not (known.states and _may_be_encrypted(stored, False)):
            return stored
        if (value := self._if_ours(stored)) is not None:
            return value
        start = stored[:HEADER_CHARS]
        header = _HEADER.match(start if isinstance(start, str) else start.decode("latin-1"))
        if header is None or header[1] != known.tag:
            if PLAINTEXT in known.states:
                return stored
        elif start not in known.readers:
            lacked = f"a value is encrypted with key {header[2]}, which this process lacks"
            return Locked(stored, f"{lacked}; give it {_HOW_TO_GIVE}")
        return Locked(stored, "an encrypted value is damaged; restore it from a backup")

    def _unquoted(self, words: str) -> str:
        def shown(found: re.Match[str]) -> str:
            value = self.decrypt(found[0]) if found[1] == self.known.tag else found[0]
            return f"[{value.why}]" if type(value) is Locked else str(value)

        return _QUOTED.sub(shown, words)

    def lacked(self) -> list[str]:
        """The ids of the journal's keys that this process does not have."""
        needed = {name for name, state in self.known.states.items() if state != "retired"}
        return sorted(needed - {PLAINTEXT, *(key.id for key in self.keys)})

    def why_it_cannot_run(self, row: Row) -> str | None:
        values: tuple[object, ...] = row.payload, row.error, row.waiting_on
        locked = (each.why for each in values if type(each) is Locked)
        return (self.writer and self.writer.refusal) or next(locked, None)


def _may_be_encrypted(stored: Any, is_quoting: bool) -> bool:
    mark = _MARKS.get(type(stored))
    return mark is not None and (mark in stored if is_quoting else stored.startswith(mark))
