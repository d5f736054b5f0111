"""Tests through the providers' real clients. Importing those takes seconds, so all are slow."""

import importlib.util
import os
import socket

import pytest
from providers.server import Provider

pytest.register_assert_rewrite("providers.differential")

HAS_CLIENTS = all(importlib.util.find_spec(name) for name in ("openai", "anthropic"))


def pytest_ignore_collect(collection_path, config):
    return not HAS_CLIENTS or "not slow" in config.option.markexpr or None


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def provider(monkeypatch):
    """The provider that every client uses by default. No name but loopback's resolves."""

    def on_loopback(function, host_in):
        def guarded(*arguments, **options):
            host = host_in(*arguments, **options)
            assert host in (None, "127.0.0.1", b"127.0.0.1"), f"a test tried to reach {host!r}"
            return function(*arguments, **options)

        return guarded

    def peer(sock, address):
        return address[0] if isinstance(address, tuple) else None

    lookup = on_loopback(socket.getaddrinfo, lambda host, *rest, **options: host)
    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    monkeypatch.setattr(socket.socket, "connect", on_loopback(socket.socket.connect, peer))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Provider() as serving:
        for name, value in serving.environment.items():
            monkeypatch.setenv(name, value)
        yield serving
