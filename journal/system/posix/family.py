"""Which processes descend from a supervised one.

A process belongs if it is the recorded one, was seen to belong before, carries the record's mark
in its environment, is the child of one that belongs, or is in a session that one of them began.
"""

import sys
from collections.abc import Collection

from journal.system.posix import processes
from journal.system.records import MARK, Identity, Members

assert sys.platform != "win32"


class Census:
    """A cached read of the process table. Families whose roots exited before it may share it."""

    def __init__(self) -> None:
        self._tables: list[list[processes.ProcessInfo]] = []

    def members(self, root: Identity, known: Collection[Identity], token: str) -> Members:
        # Twice: a process that forks and exits during one reading can hide its child from it.
        for reading in range(2):
            if reading == len(self._tables):
                self._tables.append(processes.process_table())
            if any(members := _in_table(root, known, token, self._tables[reading])):
                break
        return members


def _in_table(
    root: Identity, known: Collection[Identity], token: str, table: list[processes.ProcessInfo]
) -> Members:
    root_started = float(root.started or 0)
    rest = {
        each.identity.pid: each
        for each in table
        if float(each.identity.started or 0) >= root_started
    }
    pid_is_taken = root.pid in rest
    found = [
        each
        for pid, each in rest.items()
        if each.identity in known or processes.environment_variable(pid, MARK) == token
    ]
    alive = []
    while found:
        alive += [each.identity for each in found if not each.has_exited]
        pids = {rest.pop(each.identity.pid).identity.pid for each in found}
        sessions = pids | ({root.pid} & {each.session for each in found})
        found = [each for each in rest.values() if each.parent in pids or each.session in sessions]
    # With its leader reaped, a session of this number may as well be a later process's.
    doubtful = [
        pid for pid, each in rest.items() if each.session == root.pid and not each.has_exited
    ]
    return Members(alive, [] if pid_is_taken else doubtful)
