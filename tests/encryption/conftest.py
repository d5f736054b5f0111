import pytest
from operating.conftest import cli, in_own_directory

__all__ = ["cli", "in_own_directory"]


@pytest.fixture(autouse=True)
def no_keys_in_the_environment(monkeypatch):
    monkeypatch.delenv("JOURNAL_ENCRYPTION_KEYS", raising=False)


@pytest.fixture(autouse=True)
def ready_made_target(with_tables):
    """Opening a journal that exists is much quicker than making one."""
