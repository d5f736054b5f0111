"""A rewritten file grants no more access than it did."""

import os
import struct
import sys

import pytest

from journal import Journal

ACCESS, DEFAULT, NOBODY = "system.posix_acl_access", "system.posix_acl_default", 0xFFFFFFFF
# user::rw-, user:12345:rw-, group::---, mask::rw-, other::---
ENTRIES = (1, 6, NOBODY), (2, 6, 12345), (4, 0, NOBODY), (16, 6, NOBODY), (32, 0, NOBODY)
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *each) for each in ENTRIES)


def access_to(path):
    has_acl = sys.platform == "linux" and ACCESS in os.listxattr(path)
    return path.stat().st_mode & 0o7777, os.getxattr(path, ACCESS) if has_acl else None


def set_acl(path, name):
    try:
        os.setxattr(path, name, ACL)
    except (AttributeError, OSError):
        pytest.skip("this file system has no POSIX ACLs")


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "files").mkdir()
    (path := tmp_path / "files" / "secret").write_text("old")
    path.chmod(0o640)
    return path


def rewrite(path):
    with Journal(path.parents[1] / "journal.db") as journal:
        journal.files.write({path: "new"})
    assert path.read_text() == "new"


def test_a_file_keeps_its_acl(secret):
    set_acl(secret, ACCESS)
    rewrite(secret)
    assert access_to(secret) == (0o660, ACL)


def test_a_file_does_not_gain_the_acl_that_its_directory_hands_down(secret):
    set_acl(secret.parent, DEFAULT)
    rewrite(secret)
    assert access_to(secret) == (0o640, None)


@pytest.mark.parametrize(
    ("mode", "has_acl", "expected"),
    [(0o6750, False, 0o700), (0o664, False, 0o644), (0o604, False, 0o600), (0o660, True, 0o600)],
)
def test_another_group_does_not_get_the_rights_of_one_that_cannot_be_kept(
    secret, monkeypatch, mode, has_acl, expected
):
    secret.chmod(mode)
    if has_acl:
        set_acl(secret, ACCESS)
    fstat = os.fstat

    def with_another_owner(descriptor):  # Only root could make the old file another user's.
        found = fstat(descriptor)
        return os.stat_result((*found[:4], found.st_uid + 1, found.st_gid + 1, *found[6:]))

    monkeypatch.setattr(os, "fstat", with_another_owner)
    rewrite(secret)
    assert access_to(secret) == (expected, None)
