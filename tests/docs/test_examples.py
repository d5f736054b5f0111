"""The example that is laid out as a package passes its own tests, and both type checkers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import journal

pytestmark = pytest.mark.slow

ROOT = Path(journal.__file__).parents[1]

TYPED = """
from datetime import timedelta
from typing import assert_type

from journal import Event, Intent, Record, RetryPolicy, step
from shop.jobs import Order, book_courier, journal, ship


class Mailer:
    @step
    def send(self, to: str) -> int:
        return len(to)


@journal.operation("all", retry=RetryPolicy(delay=timedelta(seconds=1)))
async def everything(intent: Intent, order: Order) -> None:
    assert_type(await book_courier(order, "reference"), str)
    assert_type(Mailer().send("ada"), int)
    assert_type(await ship.arun(order, timeout=timedelta(hours=1)), str)
    assert_type(intent.receive("orders", returns=Order), Order)
    assert_type(await intent.areceive("orders", returns=list[Order]), list[Order])
    assert_type(intent.result(1, returns=Order), Order)
    assert_type(await journal.aresult(1, returns=Order), Order)
    assert_type(intent.patched("newer"), bool)
    assert_type(journal.get(1), Record | None)
    assert_type(next(journal.follow(1)), Event)
    assert_type(next(journal.follow(1, heartbeat=timedelta(seconds=5))), Event | None)
    await intent.asleep("nap", timedelta(days=1))
    await book_courier("no order", "reference")  # The only mistake.
"""


# The example uses no type of these, and reading them would be most of mypy's time.
MYPY_INI = """
[mypy]
[mypy-sqlalchemy.*,alembic.*,psycopg.*,rich.*,typer.*,cryptography.*,opentelemetry.*,dns.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


@pytest.fixture
def shop(tmp_path):
    return shutil.copytree(ROOT / "docs" / "examples" / "shop", tmp_path / "shop")


def run(directory, *arguments, **variables):
    command, environment = [sys.executable, "-m", *arguments], os.environ | variables
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def test_the_shop_passes_its_own_tests(shop, target):
    variables = {"SHOP_TEST_DATABASE": str(target), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = run(shop, "pytest", "-q", "-p", "pytest_journal", **variables)
    assert "3 passed" in ran.stdout, ran.stdout


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_follows_values_through_the_journal(shop, checker):
    (shop / "typed.py").write_text(TYPED)
    (shop / "mypy.ini").write_text(MYPY_INI)
    (shop / "pyrightconfig.json").write_text(f'{{"extraPaths": ["{ROOT.as_posix()}"]}}')
    options = (
        ["--strict", "--follow-imports=silent", f"--cache-dir={os.devnull}"]
        if checker == "mypy"
        else ["--pythonpath", sys.executable]
    )
    ran = run(
        shop,
        checker,
        *options,
        "typed.py",
        "shop",
        MYPYPATH=str(ROOT),
        PYRIGHT_PYTHON_IGNORE_WARNINGS="1",
    )
    errors = [line for line in ran.stdout.splitlines() if " error: " in line]
    assert len(errors) == 1, ran.stdout + ran.stderr
    assert f"typed.py:{len(TYPED.splitlines())}:" in errors[0]
