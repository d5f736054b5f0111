"""`journal console`, and the sample that `./dev console` opens."""

import contextlib
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from console.serving import fail, states
from journal import admin
from journal.cli import main

SAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "console_sample.py"


@contextlib.contextmanager
def started(*arguments):
    """Yields the address that it prints. Ctrl-C must then end it without a complaint."""
    command, pipe = [sys.executable, *arguments, "--port", "0"], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield next(line for line in process.stdout if line.startswith("http")).strip()
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "state"), [([], "pending"), (["--read-only"], "failed")])
def test_it_serves_loopback_behind_the_token_that_it_prints(journal, target, flags, state):
    fail(journal, "k")
    token = admin.preview(journal, 1, "retry").token
    with started("-m", "journal", "console", target, *flags) as address:
        home = address.partition("/?token=")[0]
        assert home.startswith("http://127.0.0.1:")
        with httpx.Client(base_url=home, headers={"Origin": home}, trust_env=False) as client:
            assert client.get("/").status_code == 401
            overview = client.get(address, follow_redirects=True)
            assert "the provider is down" in overview.text
            client.post(
                f"{overview.url}intents/1/retry", data={"reason": "it is back", "preview": token}
            )
    assert states(target) == [state]


def test_a_missing_journal_or_a_taken_port_is_refused(journal, target, tmp_path, capsys):
    fail(journal, "k")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for path, complaint in (tmp_path / "absent.db", "no such file"), (target, "with --port"):
            with pytest.raises(SystemExit, match="2"):
                main(["console", str(path), "--port", port])
            assert complaint in capsys.readouterr().err
    assert not (tmp_path / "absent.db").exists()


@pytest.mark.slow
def test_the_sample_has_an_outage_to_repair_and_an_agent_to_answer(browser):
    with started(SAMPLE) as address, browser.new_context() as context:
        page = context.new_page()
        page.goto(address)
        expect(page.locator("#attention")).to_contain_text("503 Service Unavailable")
        expect(page.get_by_role("button", name="Resolve")).to_be_visible()
        page.locator("#backlog").get_by_role("link", name="research").click()
        page.get_by_role("link", name="report-1").click()
        expect(page.locator("#stream")).to_contain_text("Costs have fallen")
        expect(page.get_by_role("button", name="Answer")).to_be_visible()
