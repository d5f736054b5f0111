"""A tree that is over its budget leaves a shared limit to others."""

from journal import Step, admin


def test_a_backlog_that_runs_out_of_budget_uses_none_of_the_rate(journal):
    journal.limit("tokens", rate=100, per=3600)

    @journal.operation("ask")
    def ask(intent, _: int):
        intent.step(Step("call", limit={"tokens": 60}), intent.spend, tokens=60)

    @journal.operation("survey")
    def survey(intent, count: int):
        for n in range(count):
            ask.submit(n)

    root = survey.submit(4).id
    journal.recover()
    journal.set_budget(root, {"tokens": 60})
    journal.limit("tokens", rate=1000, per=3600)
    journal.recover()
    [limit], [budget] = admin.limits(journal), admin.budgets(journal)
    assert (limit.recent_starts, limit.waiting, budget.waiting) == (60, 0, 3)
    journal.set_budget(root, None)
    journal.recover()
    assert admin.limits(journal)[0].recent_starts == journal.usage(root)["tokens"] == 240
