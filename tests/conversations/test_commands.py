"""`journal questions` and `journal answer`, without the application's code."""

import json
from dataclasses import dataclass

import pytest

from journal import admin
from journal.cli import main


@dataclass
class Decision:
    approved: bool
    note: str = ""


def test_list_and_answer(journal, target, capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([arguments[0], target, *arguments[1:]])
        return ended.value.code, "".join(capsys.readouterr())

    @journal.operation("refund", redact=["card"])
    def refund(intent, order) -> bool:
        return intent.ask("refund", f"To {order['card']}?\x1b[2J", returns=Decision).approved

    assert command("questions") == (0, "no open questions\n")
    for _ in range(2):
        refund.submit({"card": "4111111111111111"})
    journal.recover()
    token = journal.questions(1)[0].token
    _, listed = command("questions", "--limit", "1")
    for expected in token, "{approved: boolean, note?: string}", r"To [redacted]?\x1b[2J", "1 more":
        assert expected in listed
    assert json.loads(command("questions", "--intent", "2", "--json")[1])["total"] == 1

    for wrong, why in ("true", "must be a JSON object"), ("yes", "must be JSON"):
        code, said = command("answer", token, wrong)
        assert (code, why in said) == (2, True)
    assert command("answer", token[:-1], "true")[0] == 2
    assert command("answer", token, '{"approved": true}', "--reason", "by phone")[0] == 0
    code, said = command("answer", token, '{"approved": false}')
    assert (code, "already answered" in said) == (2, True)
    journal.recover()
    assert journal.result(1) is True
    assert "refund: by phone" in [each.detail for each in admin.show(journal, 1).timeline]
