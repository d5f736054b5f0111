"""The decision function as a table, and the backoff that feeds it."""

import pytest
from msgspec.structs import replace

from journal import RetryPolicy
from journal.model.decision import decide
from journal.model.records import Row

NOW = 1000.0
DUE = Row(1, "default", "op", None, "pending", "null", 1, 3, False, NOW, next_attempt_at=NOW)
RUNNING = {"state": "running", "attempt": 1, "owner_id": 1}
DOUBTED = {"in_doubt": True, "attempt": 1}
SPENT = {"in_doubt": True, "attempt": 3}
PROBE = {"can_probe": True}

TABLE = [
    ({}, {}, "proceed effect"),
    ({}, {"behind": 7}, "wait"),
    ({"next_attempt_at": NOW + 5, "backoff_s": 5}, {}, "wait"),
    ({"next_attempt_at": NOW + 86_400, "backoff_s": 5}, {}, "proceed effect"),
    ({"next_attempt_at": NOW + 86_400}, {}, "wait"),
    ({"next_attempt_at": NOW + 86_400, "created_at": NOW + 86_400}, {}, "proceed effect"),
    (DOUBTED | {"next_attempt_at": NOW + 86_400}, {}, "proceed effect"),
    ({"max_attempts": None, "attempt": 10**6}, {}, "proceed effect"),
    (RUNNING, {"owner": "alive"}, "wait"),
    (RUNNING, {"owner": "unknown"}, "wait"),
    (RUNNING, {"owner": "exited"}, "take over"),
    (RUNNING | {"deadline_at": 0, "cancel_requested": True}, {"owner": "alive"}, "wait"),
    ({"state": "uncertain"}, {}, "wait"),
    ({"state": "done"}, {}, "refuse done"),
    (DOUBTED, {}, "proceed effect"),
    (DOUBTED | {"at_most_once": True}, {}, "mark uncertain"),
    (DOUBTED | {"at_most_once": True, "cancel_requested": True}, {}, "mark uncertain"),
    (DOUBTED | {"at_most_once": True}, PROBE, "proceed effect"),
    (SPENT, {}, "refuse failed"),
    (SPENT, PROBE, "proceed probe"),
    (SPENT | {"crashes": 6}, PROBE, "mark uncertain"),
    ({"attempt": 3}, PROBE, "refuse failed"),
    ({"deadline_at": NOW}, {"behind": 7}, "refuse failed"),
    ({"cancel_requested": True, "next_attempt_at": NOW + 5}, {}, "refuse cancelled"),
    (SPENT | {"ending": "failed", "deadline_at": 0}, {}, "proceed undo"),
    ({"ending": "rejected", "undo_attempt": 1, "next_attempt_at": NOW + 1}, {}, "wait"),
    ({"ending": "rejected", "undo_attempt": 3}, {}, "mark uncertain"),
]


@pytest.mark.parametrize(("changes", "evidence", "expected"), TABLE)
def test_the_decision_table(changes, evidence, expected):
    decision = decide(replace(DUE, **changes), NOW, **evidence)
    detail = {"proceed": decision.phase, "refuse": decision.state}.get(decision.action, "")
    assert f"{decision.action} {detail}".strip() == expected
    assert decision.reason


def test_backoff_doubles_up_to_its_cap():
    policy = RetryPolicy(attempts=None, delay=0.5, max_delay=3, jitter=False)
    assert [policy.backoff(n) for n in (1, 2, 3, 4, 10**6)] == [0.5, 1, 2, 3, 3]


def test_jitter_spreads_waits_over_the_upper_half():
    waits = {RetryPolicy(delay=1).backoff(3) for _ in range(50)}
    assert len(waits) > 1
    assert 2 <= min(waits) <= max(waits) <= 4
