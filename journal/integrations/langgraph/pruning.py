"""Which of a thread's checkpoints its latest state does not need."""

from collections.abc import Callable, Mapping
from typing import Any

from journal.store.queries.checkpoints import Address, Heading


def superseded(
    newest_first: list[Heading], metadata_of: Callable[[Heading], Mapping[str, Any]]
) -> list[Address]:
    """All but the newest of each namespace, and the ancestors from which that one is rebuilt.

    A `DeltaChannel` is stored as the writes since its last snapshot. A checkpoint's metadata names
    each channel that has no snapshot in it.
    """

    def unsnapshotted(heading: Heading) -> set[str]:
        return set(metadata_of(heading).get("counters_since_delta_snapshot") or ())

    unneeded = {heading.address: heading for heading in newest_first}
    for latest in {each.address.namespace: each for each in reversed(newest_first)}.values():
        kept, channels = unneeded.pop(latest.address), unsnapshotted(latest)
        while channels and kept.parent_id:
            parent = unneeded.pop(kept.address._replace(checkpoint_id=kept.parent_id), None)
            if parent is None:
                break
            kept = parent
            channels &= unsnapshotted(kept)
    return list(unneeded)
