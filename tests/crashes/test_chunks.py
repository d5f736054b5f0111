"""No chunk is lost while something needs it, and none is left once nothing does."""

import pytest
from crashes.chunk_stories import SharedChunks
from crashes.story import once_for_each_state

pytestmark = pytest.mark.slow


def test_a_kill_at_every_cut_point_leaves_just_the_chunks_in_use(cut):
    cuts = cut(SharedChunks, faults=["kill"], where=once_for_each_state)
    for what in "a pruned batch", "step 'add'", "the outcome":
        assert any(name.startswith(f"kill: after committing {what}") for name in cuts)
