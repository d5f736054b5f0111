"""The stories that lose power, and how each is staged so that its own calls stand out."""

import itertools
import os
from typing import NamedTuple

from crashes import conversation_stories as conversations
from crashes import file_stories as files
from crashes import operation_stories as operations
from crashes import task_stories as tasks
from crashes.chunk_stories import SharedChunks
from crashes.story import was_killed

from journal import system
from journal.store.sqlite import database as sqlite
from journal.store.sqlite import file as sqlite_file


class Staged(NamedTuple):
    story: type
    first_use: bool = False
    """Whether the power may also fail while the journal is being created, or closed."""
    killed_at_flush: int | None = None
    """Kill it just before the library's nth fsync: its recovery then sees what is not on disk."""

    def __call__(self, directory):
        story = self.story(directory)
        story.prepare()
        story.note("prepared")
        if not self.first_use:
            _warm_up(story)
        if self.killed_at_flush:
            assert was_killed(story, self._arm)
        story.note("began")
        if self.killed_at_flush:
            story.journal.recover()
        story.act()  # After a kill, its keys are known: it only hears of the outcome.
        story.note("ended")
        if self.first_use:
            story.journal.close()

    def _arm(self, die):
        count, fsync = itertools.count(1), os.fsync
        os.fsync = lambda file: die() if next(count) == self.killed_at_flush else fsync(file)


def _warm_up(story):
    """Make the flushes that a process makes only once, so that they are not the story's."""
    story.journal._engine.start()
    for directory, _, _ in os.walk(story.directory):
        system.make_directories(directory)


class Checkpointed(operations.Plain):
    """The WAL is copied into the database, and is then written over from its start."""

    keys = tuple("abc")

    def prepare(self):
        sqlite_file.WAL_LIMIT_BYTES, sqlite._WAL_GROWTH_PER_RETRY = 16 * 1024, 1
        sqlite._MEASURE_WAL_EVERY_S = 0


STORIES = {
    "plain": Staged(operations.Plain),
    "unflushed_result": Staged(operations.UnflushedResult),
    "unflushed_last_attempt": Staged(operations.UnflushedLastAttempt),
    "submitted": Staged(operations.Submitted),
    "many": Staged(operations.Many),
    "threads": Staged(operations.Threads),
    "asyncio": Staged(operations.Asyncio),
    "steps": Staged(operations.Steps),
    "at_most_once": Staged(operations.AtMostOnce),
    "undone": Staged(operations.Undone),
    "nested": Staged(operations.Nested),
    "turns": Staged(conversations.Turns),
    "answers": Staged(conversations.Answers),
    "checkpointed": Staged(Checkpointed),
    "chunks": Staged(SharedChunks),
    "first_use": Staged(operations.Plain, first_use=True),
    "first_use_killed": Staged(operations.Plain, first_use=True, killed_at_flush=1),
    "pair_write": Staged(files.PairWrite),
    "new_directory": Staged(files.MoveToNewDirectory),
    "delegation": Staged(tasks.Delegation),
    "completion": Staged(tasks.Completion),
    "deletion": Staged(tasks.Deletion),
    "hosted_delegation": Staged(tasks.HostedDelegation),
    "hosted_completion": Staged(tasks.HostedCompletion),
    "delegation_killed": Staged(tasks.Delegation, killed_at_flush=1),
    "completion_killed": Staged(tasks.Completion, killed_at_flush=1),
    "pair_write_killed": Staged(files.PairWrite, killed_at_flush=3),
    **{
        f"new_directory_killed_{n}": Staged(files.MoveToNewDirectory, killed_at_flush=n)
        for n in (1, 2)
    },
}
