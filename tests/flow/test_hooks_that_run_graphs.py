"""A hook may run a graph, whose nodes are attended operations."""

import pytest

from journal import Defer, RetryPolicy

ONCE = RetryPolicy(attempts=1)


@pytest.mark.parametrize("is_direct", [True, False])
def test_a_failure_below_a_hooks_attended_operation_triggers_no_hook(journal, is_direct):
    pages, heard, is_new = [], [], []

    @journal.operation("page", retry=ONCE)
    def page(intent, _: int):
        pages.append(intent.id)
        raise OSError("the pager is down")

    @journal.operation("node", attended=True)
    def node(intent, _: int):
        page.submit(0)

    def run_graph(intent, _: int):
        node.run(0, key=f"node of {intent.id}")
        if intent.fence == 1:
            raise Defer(0)
        is_new.append(intent.patched("a later change"))

    triage = journal.operation("triage")(run_graph)

    @journal.on_failure
    def hook(intent, record):
        if record.id not in heard:
            heard.append(record.id)
        if len(heard) < 3:
            run_graph(intent, 0) if is_direct else triage.submit(0)

    first = page.submit(0).id
    journal.work(until_idle=True)
    assert (heard, is_new) == ([first], [True])
    assert len(pages) == 2
