"""An operator says that an `at_most_once` step happened, and its workflow goes on."""

import asyncio

import pytest

from journal import InvalidInput, Step, Uncertain, admin
from journal.admin import Filter, Refused


@pytest.fixture
def effects():
    return []


@pytest.fixture
def order(journal, effects):
    async def pay(name):
        effects.append(name)
        await asyncio.sleep(0)
        raise TimeoutError("the bank did not answer")

    @journal.operation("order")
    async def order(intent, names):
        paying = (intent.astep(Step(n, at_most_once=True, returns=str), pay, n) for n in names)
        ended = await asyncio.gather(*paying, return_exceptions=True)
        if errors := [each for each in ended if isinstance(each, Exception)]:
            raise ExceptionGroup("not paid", errors)
        await intent.astep("ship", effects.append, "ship")
        return ended

    return order


def leave_uncertain(operation, *names):
    with pytest.raises(Uncertain):
        operation.run(list(names))


def happened(journal, intent_id, step, result):
    return admin.resolve(journal, intent_id, "done", step=step, result=result, reason="seen").state


def test_the_later_steps_run_and_so_does_the_parent(journal, order, effects):
    leave_uncertain(journal.operation("parent")(lambda _, names: order.run(names)), "card")
    assert happened(journal, 2, "card", "ch_81") == "pending"
    journal.recover()
    assert (journal.get(1).result, effects) == (["ch_81"], ["card", "ship"])


def test_it_waits_until_no_other_step_is_in_doubt(journal, order, effects):
    leave_uncertain(order, "card", "voucher")
    assert happened(journal, 1, "voucher", "v_2") == "uncertain"
    journal.recover()
    assert happened(journal, 1, "card", "ch_81") == "pending"
    journal.recover()
    assert (journal.get(1).result, effects) == (["ch_81", "v_2"], ["card", "voucher", "ship"])


def test_a_result_of_the_wrong_type_can_be_corrected(journal, order, effects):
    leave_uncertain(order, "card")
    happened(journal, 1, "card", 81)
    journal.recover()
    assert "does not fit" in journal.get(1).error
    happened(journal, 1, "card", "ch_81")
    journal.recover()
    assert (journal.get(1).result, effects) == (["ch_81"], ["card", "ship"])


def test_only_a_step_in_doubt_is_resolved_and_only_as_done(journal, order):
    leave_uncertain(order, "card")
    with pytest.raises(Refused, match="no step 'ship' that is in doubt"):
        happened(journal, 1, "ship", None)
    with pytest.raises(InvalidInput, match="only as done"):
        admin.resolve(journal, 1, "retry", step="card", reason="seen")
    assert journal.get(1).state == "uncertain"


def test_commands_do_not_skip_the_later_steps_unasked(journal, order, effects, cli, target):
    leave_uncertain(order, "card")
    leave_uncertain(order, "card")
    bulk = admin.resolve_all(journal, Filter(kind="order"), "done", reason="seen")
    assert (bulk.total, len(bulk.refused)) == (0, 2)

    def resolve(*arguments):
        return cli("resolve", target, *arguments, "--as", "done", "--reason", "seen")

    assert "name it with --step" in resolve(1).err
    resolve(1, "--step", "card", "--result", '"ch_81"')
    resolve(2, "--yes")
    journal.recover()
    assert [journal.get(each).result for each in (1, 2)] == [["ch_81"], None]
    assert effects == ["card", "card", "ship"]
