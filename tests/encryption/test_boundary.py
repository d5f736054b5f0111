"""With keys, users' data is stored in no readable form, and everything works as before."""

import asyncio
import contextlib
import gc
import importlib
import pkgutil

import pytest
import sqlalchemy as sa
from encryption.tools import (
    NEW,
    OLD,
    SECRET,
    as_text,
    check_all_is_there,
    places_with,
    plant,
)
from sqlalchemy.sql import operators, visitors
from support import connect, sql

import journal.store as store
from journal import InvalidInput, Journal, Rejected, StorageError, admin
from journal.store.encryption.plans import is_private, plan_of
from journal.store.format import drift
from journal.store.schema.core import steps
from journal.store.sql import Statement, Time, param

# Before you add a column here, see that docs/encryption.md tells users that it stays readable.
NAMES = """
    domain kind key subject subjects name group_name limit_name awaited_limit debounce slot
    recipient topic waiting_for path step scope map follows body function notify_step
    field label unit holder thread_id namespace checkpoint_id parent_id run_id task_id task_path
    channel id child_id child_ids root_id folded_id awaiting action_id action_kind delegated_to
    completed_by process handoff origin directory cleanup
"""
THE_JOURNALS_OWN = """
    state status ending event sort outcome level survivor overlap cron zone words day
    amounts children budgets place
    error_group error_type site value_type metadata_type trace needs_format format oldest_code
    copy_state copy_peer copy_token connection machine boot start_ticks descendants tag key_id
    journal_owners.token journal_processes.token
"""


def test_every_column_of_text_or_bytes_is_private_or_known_to_be_readable():
    readable = {*NAMES.split(), *THE_JOURNALS_OWN.split()}
    unclassed = [
        str(column)
        for table in drift.all_tables().sorted_tables
        for column in table.c
        if not isinstance(column.type, sa.Integer | sa.Float | sa.Boolean)
        and not (column.type is Time or is_private(column.type))
        and not readable & {column.name, str(column)}
    ]
    assert unclassed == []


def _misuses(clause):
    for each in visitors.iterate(clause):
        if isinstance(each, sa.BinaryExpression):
            is_allowed = each.operator in (operators.is_, operators.is_not)
            operands = each.left, each.right
            # `may_contain` compares a column with its `replace`, and `erased` is left plain.
            is_allowed |= getattr(each.left, "name", "") == "replace"
            is_allowed |= getattr(each.right, "parameter", "") == "erased"
        elif isinstance(each, sa.FunctionElement):
            name, operands = getattr(each, "name", ""), each.clauses
            is_allowed = name in ("coalesce", "count", "replace", "substr")
        else:
            continue
        if not is_allowed and any(is_private(getattr(it, "type", None)) for it in operands):
            yield str(each.compile(dialect=sa.create_engine("sqlite://").dialect))


@pytest.mark.slow
def test_no_statement_computes_with_a_private_value():
    for module in pkgutil.walk_packages(store.__path__, "journal.store."):
        with contextlib.suppress(ImportError):
            importlib.import_module(module.name)
    gc.unfreeze()
    statements = [each for each in gc.get_objects() if type(each) is Statement]
    gc.freeze()
    plans = [*map(plan_of, statements)]
    assert sum(bool(each.values or each.objects) for each in plans) > 20
    assert [found for each in statements for found in _misuses(each.build())] == []


@pytest.mark.parametrize(
    "update",
    [
        steps.update().values(result=steps.c.result.concat(param("more"))),
        steps.update().values(result=param("text")).where(steps.c.name == param("text")),
        steps.update().values(result=sa.func.lower(param("text"))),
    ],
)
def test_a_statement_that_would_store_plaintext_is_refused(update):
    with pytest.raises(TypeError, match="private"):
        plan_of(Statement(lambda: update))


@pytest.mark.slow
def test_a_planted_secret_is_nowhere_and_commands_show_it_with_the_key(target, cli, monkeypatch):
    with Journal(target, encryption_keys=[OLD]):  # So that the WAL is still there.
        plant(target, [OLD])
        assert places_with(target, SECRET) == []
        assert places_with(target, "nightly")
    stuck = "SELECT kind, key, state, trouble FROM journal_stuck"
    assert sql(target, stuck) == [("raise", "uncertain", "uncertain", "uncertain")]
    [(failed,)] = sql(target, "SELECT id FROM journal_intents WHERE key = 'error'")

    assert "raise" in cli("status", target).out
    refused = cli("show", target, failed)
    assert (refused.code, "JOURNAL_ENCRYPTION_KEYS" in refused.err) == (2, True)
    monkeypatch.setenv("JOURNAL_ENCRYPTION_KEYS", as_text(OLD))
    for command in ["show", failed], ["status"], ["errors"], ["list", "--payload", f".={SECRET}"]:
        shown = cli(command[0], target, *command[1:], "--json").out
        assert (command, SECRET in shown, "enc1:" in shown) == (command, True, False)
    check_all_is_there(target, [OLD])


def test_text_that_looks_like_a_ciphertext_stays_the_text_it_is(target):
    with Journal(target, encryption_keys=[OLD]) as journal:

        @journal.operation("refuse")
        def refuse(intent, why):
            raise Rejected(why)

        journal.submit("other", SECRET)
        [(real,)] = sql(target, "SELECT payload FROM journal_intents")
        for text in real, real[:-8], "enc1:":
            with pytest.raises(Rejected):
                refuse.run(text, key=text)
            found = journal.get("refuse", text)
            assert (found.key, found.payload, found.error) == (text, text, text)
            assert SECRET not in str(admin.show(journal, found.id))


def test_equal_and_short_values_cannot_be_told_apart(tmp_path):
    with Journal(path := tmp_path / "journal.db", encryption_keys=[OLD]) as journal:
        for value in True, True, False, None:
            journal.submit("job", value)
    stored = [each for (each,) in sql(path, "SELECT payload FROM journal_intents")]
    assert (len({*stored}), len({*map(len, stored)})) == (4, 1)


def test_rows_that_share_a_statement_are_each_encrypted(target):
    with Journal(target, encryption_keys=[OLD]) as journal:

        @journal.operation("double")
        async def double(intent, text):
            return await intent.astep("twice", lambda: text * 2)

        async def many():
            return await asyncio.gather(*(double.arun(f"{SECRET}{n}") for n in range(20)))

        assert asyncio.run(many()) == [f"{SECRET}{n}" * 2 for n in range(20)]
        assert double.run_many([SECRET] * 20) == [SECRET * 2] * 20
    for table in "journal_intents", "journal_steps":
        assert SECRET not in str(sql(target, f"SELECT * FROM {table}"))


def submit_in_a_transaction(journal, target, payload, end="COMMIT"):
    with contextlib.closing(connect(target)) as connection:
        connection.execute("BEGIN")
        record = journal.submit("job", payload, connection=connection)
        connection.execute(end)
    return record.id


def test_a_process_that_only_submits_in_its_own_transactions_encrypts_or_is_refused(target):
    web, keyless = Journal(target, encryption_keys=[OLD]), Journal(target)
    with contextlib.closing(web), contextlib.closing(keyless):
        assert keyless.get("job", "none") is None
        submit_in_a_transaction(web, target, SECRET, end="ROLLBACK")
        first = submit_in_a_transaction(web, target, SECRET)
        with pytest.raises(StorageError, match="has no key"):
            submit_in_a_transaction(keyless, target, SECRET)

        admin.encrypt(Journal(target, encryption_keys=[NEW, OLD]))
        with pytest.raises(StorageError, match="nothing was recorded"):
            submit_in_a_transaction(web, target, SECRET)
    [(stored,)] = sql(target, "SELECT payload FROM journal_intents")
    with Journal(target, encryption_keys=[NEW]) as journal:
        assert (SECRET in stored, journal.get(first).payload) == (False, SECRET)


def test_redaction_and_erasure_find_what_is_encrypted(target):
    with Journal(target, encryption_keys=[OLD]) as journal:
        look_up = journal.operation("look up", redact=["card"])(lambda intent, _: {"card": SECRET})
        journal.operation("pay")(lambda intent, _: look_up.run(None)["card"]).run({"user": 7})
        assert admin.show(journal, 1).intent.result == "[redacted]"
        admin.erase(journal, admin.Filter(payload={"user": 7}), reason="asked to")
        assert [journal.get(n).result for n in (1, 2)] == [{"erased": True}] * 2


@pytest.mark.parametrize("keys", [[], OLD, [OLD[1:]], [SECRET], [as_text(OLD * 2)], [None], 7])
def test_keys_of_the_wrong_form_are_refused_and_not_quoted(keys):
    with pytest.raises(InvalidInput, match="encryption_keys") as refusal:
        Journal(encryption_keys=keys)
    assert SECRET not in str(refusal.value) and "\\x01" not in str(refusal.value)


@pytest.mark.slow
def test_an_encrypted_journal_moves_to_the_other_database(postgres_url, tmp_path, cli, monkeypatch):
    plant(path := str(tmp_path / "journal.db"), [OLD])
    assert "JOURNAL_ENCRYPTION_KEYS" in cli("db", "copy", path, postgres_url).err
    monkeypatch.setenv("JOURNAL_ENCRYPTION_KEYS", as_text(OLD))
    assert cli("db", "copy", path, postgres_url).code == 0
    check_all_is_there(postgres_url, [OLD])
    assert places_with(postgres_url, SECRET) == []
