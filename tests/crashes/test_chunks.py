"""No chunk is lost while something needs it, and none is left once nothing does."""

import pytest
from crashes.chunk_stories import SharedChunks
from crashes.story import about_the_work

pytestmark = pytest.mark.slow


def test_a_kill_or_a_full_disk_at_every_cut_point_leaves_just_the_chunks_in_use(cut):
    cuts = cut(SharedChunks, faults=["kill", "full"], where=about_the_work)
    for what in "a pruned batch", "step 'add'", "the outcome":
        assert any(name.startswith(f"kill: after committing {what}") for name in cuts)
