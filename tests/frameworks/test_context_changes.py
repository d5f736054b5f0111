"""What calls side by side appended to a context is put back, in any order of replay."""

import itertools

import pytest

from journal.integrations.changes import Watch


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_no_item_is_lost_or_doubled(local, order):
    @local.operation("run")
    def run(intent, _):
        first, replayed, records = {"used": ["given"]}, {"used": ["given"]}, []
        watches = [Watch(intent, first, f"call {number}") for number in range(3)]
        watches[0].start()
        for number, watch in enumerate(watches):
            watch.start()
            first["used"].append(number)
            if number:
                records.append(watch.stop())
        records.append(watches[0].stop())  # It ran beside both, so its record has theirs too.
        for number in order:
            Watch(intent, replayed, f"call {number}").restore(records[number])
        return replayed["used"]

    assert run.run(None) == ["given", 0, 1, 2]
