"""TerminateProcess at every write of a pair of files, a delegation and a completion."""

import pytest
from crashes.file_stories import PairWrite
from crashes.task_stories import Completion, Delegation
from windows.sweeps import kill_everywhere

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]  # Each starts fifty interpreters.


@pytest.mark.parametrize(
    ("story", "telling"),
    [
        (PairWrite, "after replacing 'parent.json'"),
        (Delegation, "after replacing 'history_item.json'"),
        (Completion, "after appending half of the message"),
    ],
)
def test_a_kill_at_every_write_is_recovered(tmp_path, story, telling):
    cuts = kill_everywhere(story, tmp_path)
    print(f"{story.__name__}: {len(cuts)} kills")
    assert f"kill: {telling}" in cuts
    assert sum(name.startswith("kill: after replacing") for name in cuts) == 2
