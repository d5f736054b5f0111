"""Renaming what belongs to one machine, in a journal that was copied to the other type of database.

A SQLite journal serves one machine: it never names it, and it names files relative to itself. On
PostgreSQL paths are absolute, and files, tasks and processes carry their machine's name.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import sqlalchemy as sa

from journal.engine.core import Engine
from journal.files import disk
from journal.files.names import Names
from journal.files.writer import KIND, Plan
from journal.model.errors import InvalidInput
from journal.store.encryption.keyring import STORED_KEYS, Keyring, Writer
from journal.store.encryption.keys import KEYS_VARIABLE
from journal.store.queries.catalog import SUBJECT_CHARS
from journal.store.queries.processes import processes
from journal.store.queries.subject_queues import _indexable
from journal.store.schema.core import file_changes, intents, lines, steps
from journal.store.schema.incidents import subjects as catalog
from journal.store.schema.tasks import task_directories

_PAGE = 500
_LABEL = re.compile(rf"{re.escape(KIND)} [0-9a-f]{{16}}")
_c = intents.c


def is_local(kind: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """By name, since the process that copies has not registered every kind."""
    writes_a_task = sa.and_(kind.like("tasks.%"), kind.not_like("tasks.host.%"))
    return sa.or_(kind.like("files.%"), kind.like("processes.%"), writes_a_task)


class Relocation:
    def __init__(self, source: Engine, target: Engine) -> None:
        self._from, self._to = source.machine, target.machine
        self._old_names, self._new_names = Names(source), Names(target)
        self._labels: dict[str, str] = {}
        keys = source.database.keys or target.database.keys
        self._keyring = Keyring(keys)
        self._writer = Writer()

    def check(self, source: sa.Connection) -> None:
        """Refuse unfinished business of other machines, which SQLite would take for this one's."""
        stored = source.exec_driver_sql(STORED_KEYS.text["sqlite"]).all()
        self._writer = self._keyring.writer_for(self._keyring.learn(stored))
        if lacked := self._keyring.lacked():
            raise InvalidInput(
                f"the journal is encrypted; give key {' and '.join(lacked)} in {KEYS_VARIABLE}"
            )
        if self._from is None:
            return
        machines = sa.union(
            sa.select(_c.machine).where(_c.settled_at.is_(None)), sa.select(processes.c.machine)
        )
        if others := sorted(set(source.scalars(machines)) - {None, self._from}):
            raise InvalidInput(
                f"a SQLite journal serves one machine, here {self._from!r}, and this one has open "
                f"work or processes on {', '.join(map(repr, others))}; finish or stop those "
                "there, or pass --machine"
            )

    def apply(self, target: sa.Connection) -> None:
        ours = processes.c.machine == self._from
        target.execute(processes.update().where(ours).values(machine=self._to))
        self._task_directories(target)
        page = sa.select(_c.id, _c.domain, _c.kind, _c.key, _c.payload, _c.subjects)
        page = page.where(is_local(_c.kind), _c.machine == self._from).order_by(_c.id).limit(_PAGE)
        last = 0
        while rows := target.execute(page.where(_c.id > last)).all():
            changes = _Changes(self._keyring, self._writer)
            for row in rows:
                self._intent(row, changes)
            changes.send(target)
            last = rows[-1].id
        self._calls(target)

    def _calls(self, target: sa.Connection) -> None:
        """A handler's record of a nested write is named after the write's files, as its key is."""
        key = sa.tuple_(steps.c.intent_id, steps.c.name)
        page = sa.select(steps.c.intent_id, steps.c.name).order_by(*key.clauses).limit(_PAGE)
        page = page.where(steps.c.sort == "child", steps.c.name.contains(KIND))
        rename = steps.update().values(name=sa.bindparam("new"))
        rename = rename.where(key == sa.tuple_(sa.bindparam("it"), sa.bindparam("old")))
        last = (0, "")
        while self._labels and (rows := target.execute(page.where(key > last)).all()):
            # A renamed record may come up again on a later page. It then has no old label left.
            renamed = [{"it": it, "old": old, "new": self._relabelled(old)} for it, old in rows]
            target.execute(rename, renamed)
            last = (rows[-1].intent_id, rows[-1].name)

    def _relabelled(self, name: str) -> str:
        return _LABEL.sub(lambda found: self._labels.get(found[0], found[0]), name)

    def _task_directories(self, target: sa.Connection) -> None:
        table = task_directories
        ours, theirs = (table.c.machine == (each or "") for each in (self._from, self._to))
        for row in target.execute(table.select().where(ours)).all():
            domain = table.c.domain == row.domain
            target.execute(table.delete().where(domain, theirs))
            moved = {"machine": self._to or "", "directory": self._name(row.directory)}
            target.execute(table.update().where(domain, ours).values(moved))

    def _intent(self, row: Any, changes: "_Changes") -> None:
        subjects = {each: self._subject(each) for each in json.loads(row.subjects or "[]")}
        for old, new in subjects.items():
            changes.rename(lines.c.subject, row.id, _indexable(old), _indexable(new))
        changes.unfiled += _filed(row, subjects)
        changes.filed += _filed(row, subjects.values())
        key, payload = row.key, row.payload
        if row.kind == KIND:
            key, payload = self._write(row, changes)
        listed = json.dumps(sorted(subjects.values()), ensure_ascii=False) if subjects else None
        changes.intents.append(
            {"it": row.id, "key": key, "payload": payload, "subjects": listed, "machine": self._to}
        )

    def _write(self, row: Any, changes: "_Changes") -> tuple[str | None, str]:
        """Settled writes too: a repeated key, or a parent's replay, must find them again."""
        try:
            old = msgspec.json.decode(str(self._keyring.decrypt(row.payload)), type=Plan)
        except msgspec.DecodeError:  # It was erased.
            return row.key, row.payload
        names = {name: self._name(name) for name in old.write | old.expect}
        for name, renamed in names.items():
            changes.rename(file_changes.c.path, row.id, name, renamed)
            if name in old.expect:  # The step `expect` keeps the name of a file that differs.
                changes.results[row.id, _as_json(name)] = _as_json(renamed)
        new = Plan(
            {names[name]: digest for name, digest in old.write.items()},
            {names[name]: digest for name, digest in old.expect.items()},
        )
        if row.key and _label(old) in row.key:
            self._labels[_label(old)] = _label(new)
        payload = self._writer.encrypt(_as_json(new))
        return row.key and row.key.replace(_label(old), _label(new)), payload

    def _name(self, name: str) -> str:
        return self._new_names.of(self._old_names.path(name))

    def _subject(self, subject: str) -> str:
        if (name := subject.removeprefix(self._old_names.subject(""))) != subject:
            return self._new_names.subject(self._name(name))
        old, new = ("task:" if each is None else f"task:{each}:" for each in (self._from, self._to))
        return new + subject.removeprefix(old) if subject.startswith(old) else subject


class _Changes:
    """The updates for one page of intents, sent together."""

    def __init__(self, keyring: Keyring, writer: Writer) -> None:
        self._keyring, self._writer = keyring, writer
        self.results: dict[tuple[int, str], str] = {}
        """New results for steps, by their intent and their old result."""
        self.intents: list[dict[str, Any]] = []
        self.unfiled: list[dict[str, Any]] = []
        self.filed: list[dict[str, Any]] = []
        self._renamed: dict[sa.Column[Any], list[dict[str, Any]]] = defaultdict(list)

    def rename(self, column: sa.Column[Any], intent_id: int, old: str, new: str) -> None:
        self._renamed[column].append({"it": intent_id, "old": old, "new": new})

    def send(self, target: sa.Connection) -> None:
        target.execute(intents.update().where(_c.id == sa.bindparam("it")), self.intents)
        for column, values in self._renamed.items():
            update = column.table.update().values({column: sa.bindparam("new")})
            update = update.where(column.table.c.intent_id == sa.bindparam("it"))
            target.execute(update.where(column == sa.bindparam("old")), values)
        theirs = steps.c.intent_id.in_({intent_id for intent_id, _ in self.results})
        recorded = sa.select(*steps.c["intent_id", "name", "result"]).where(theirs)
        for it, name, stored in target.execute(recorded).all():
            if new := self.results.get((it, self._keyring.decrypt(stored))):
                update = steps.update().where(steps.c.intent_id == it, steps.c.name == name)
                target.execute(update.values(result=self._writer.encrypt(new)))
        if self.filed:
            entry = (column == sa.bindparam(column.name) for column in catalog.c)
            target.execute(catalog.delete().where(*entry), self.unfiled)
            target.execute(catalog.insert(), self.filed)


def _filed(row: Any, subjects: Iterable[str]) -> list[dict[str, Any]]:
    """The entries by which a search finds an intent under these subjects."""
    beginnings = {each[:SUBJECT_CHARS] for each in subjects}
    return [{"domain": row.domain, "subject": each, "intent_id": row.id} for each in beginnings]


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _label(plan: Plan) -> str:
    return f"{KIND} {disk.digest(repr(plan).encode())[:16]}"
