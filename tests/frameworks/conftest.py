"""Importing a framework takes seconds, so the quick selection does not even collect its tests."""

import pytest

pytest.register_assert_rewrite("frameworks.helpers", "frameworks.combinations")

FRAMEWORKS = ("test_langgraph", "test_openai_agents", "test_pydantic_ai")


def pytest_ignore_collect(collection_path, config):
    is_quick = "not slow" in config.option.markexpr
    return (is_quick and collection_path.name.startswith(FRAMEWORKS)) or None


def pytest_itemcollected(item):
    if item.path.name.startswith(FRAMEWORKS):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "true")
