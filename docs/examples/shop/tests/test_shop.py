"""The shop's own tests. Run `pytest` in the directory above."""

import asyncio
import os
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from shop.app import create_app
from shop.jobs import Order, book_courier, journal
from shop.settings import Settings

ORDER, KEY = {"item": "kettle", "count": 2}, {"Idempotency-Key": "order-17"}


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return os.environ.get("SHOP_TEST_DATABASE", "journal.db")


def test_an_order_is_shipped_once_though_it_is_repeated_and_the_app_restarts(database):
    with TestClient(create_app(Settings(database, has_worker=False))) as client:
        orders = ORDER, ORDER, ORDER | {"count": 3}
        answers = [client.post("/orders", json=each, headers=KEY).status_code for each in orders]
        assert answers == [202, 202, 409]

    with TestClient(create_app(Settings(database))) as client:
        parcel = journal.result(journal.get("ship", "order-17").id, timeout=30)
        assert client.get("/orders/order-17").json() == {"state": "done", "parcel": parcel}
    assert [label.read_text() for label in Path("labels").iterdir()] == ["2 x kettle\n"]


def test_the_app_takes_its_database_from_the_environment_and_can_start_again(database, monkeypatch):
    monkeypatch.setenv("SHOP_DATABASE", database)
    app = create_app()
    with TestClient(app):
        pass
    with TestClient(app) as client:
        assert client.get("/orders/unknown").status_code == 404


def test_a_step_is_a_plain_function_outside_an_operation():
    assert asyncio.run(book_courier(Order("cup", 1), "abc")) == "parcel-abc"
