"""Backups that are killed or lack a privilege, and sequences that a hand copy left behind."""

import os
import secrets
from pathlib import Path

import pytest
import sqlalchemy as sa
from operating import scenes
from support import sql

from journal import Journal, StorageError, admin
from journal.model import crash_points


def test_the_next_backup_removes_what_a_killed_one_left_and_spares_a_running_one(
    target, monkeypatch
):
    def killed():
        scenes.die_at("before naming the backup".__eq__)
        admin.backup(Journal(target), "backups/killed")

    def meanwhile(_):
        monkeypatch.setattr(crash_points, "watcher", None)
        admin.backup(Journal(target), "backups/second")

    scenes.load_stored(target, scenes.HEAD)
    os.mkdir("backups")
    Path("backups/mine.partial").touch()
    scenes.killed_in(killed)
    assert len(os.listdir("backups")) == 2
    monkeypatch.setattr(crash_points, "watcher", meanwhile)
    admin.backup(Journal(target), "backups/first")
    assert sorted(os.listdir("backups")) == ["first", "mine.partial", "second"]


def test_a_role_that_cannot_read_the_sequences_gets_no_backup(cli, postgres_url):
    scenes.load_stored(postgres_url, scenes.HEAD)
    role = f"reader_{secrets.token_hex(4)}"
    sql(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD 'word'")
    sql(postgres_url, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    url = sa.make_url(postgres_url).set(username=role, password="word").render_as_string(False)
    assert "tables and sequences" in cli("backup", url, "copy").err
    assert os.listdir() == []
    assert "permission denied" not in cli("doctor", url).out
    sql(postgres_url, f"GRANT SELECT ON ALL SEQUENCES IN SCHEMA public TO {role}")
    assert cli("backup", url, "copy").code == 0
    assert "setval(pg_get_serial_sequence('journal_intents', 'id'), " in Path("copy").read_text()


def test_a_stale_sequence_is_an_error_and_doctor_gives_the_cure(postgres_url):
    def problem():
        checks = admin.doctor(journal).checks
        return next((c.detail for c in checks if (c.name, c.level) == ("sequences", "problem")), "")

    with Journal(postgres_url) as journal:
        job = scenes.operations(journal).job
        job.run("ok")
        assert problem() == ""
        for call in job.submit, job.run:
            sql(postgres_url, "ALTER SEQUENCE journal_intents_id_seq RESTART")
            found = problem()
            with pytest.raises(StorageError, match="journal_intents_pkey"):
                call("ok", key="new")
        sql(postgres_url, found.partition("; run ")[2])
        assert problem() == ""
        assert job.run("ok", key="new") == "ran"
