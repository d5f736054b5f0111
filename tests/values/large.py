"""What the tests of large values share."""

import random

from support import sql

from journal import admin

TABLES = "journal_chunks", "journal_chunk_data", "journal_chunk_holds", "journal_chunk_scopes"


def noise(size, seed=0):
    """Text that compresses to no less than half."""
    return random.Random(seed).randbytes(size // 2).hex()


def stored_bytes(target):
    return sql(target, "SELECT coalesce(sum(length(data)), 0) FROM journal_chunk_data")[0][0]


def assert_no_chunks(target):
    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in TABLES)
    assert sql(target, f"SELECT {counts}") == [(0, 0, 0, 0)]


def diagnosis(journal):
    [check] = [each for each in admin.doctor(journal).checks if each.name == "large values"]
    return check
