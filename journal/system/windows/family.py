"""Which processes descend from a supervised one: those in its job, which none of them can leave."""

import sys
from collections.abc import Collection

from journal.system.records import Identity, Members
from journal.system.windows import api, processes

assert sys.platform == "win32"

_QUERY_JOB, _QUERY_INFORMATION = 0x4, 0x400


class Census:
    def members(self, root: Identity, known: Collection[Identity], token: str) -> Members:
        try:
            job = api.OpenJobObject(
                _QUERY_JOB, False, api.shared_name("job", root.pid, root.started)
            )
        except FileNotFoundError:
            return Members([], [])  # Its launcher has exited, which ends whatever was left.
        except OSError:
            return Members([], [root.pid])
        members, asked = Members([], []), set[int]()
        with job:
            # A member may start another and exit between the listing and the look at it.
            while not any(members) and (pids := set(api.pids_in(job)) - asked):
                asked |= pids
                for pid in pids:
                    _add_if_alive(pid, job, members)
        return members


def _add_if_alive(pid: int, job: int, members: Members) -> None:
    try:
        with processes.open_process(pid, _QUERY_INFORMATION) as process:
            if api.is_in_job(process, job) and not api.is_signalled(process):
                members.alive.append(processes.identity_of(pid, process))
    except ProcessLookupError:
        pass
    except OSError:
        members.unverified.append(pid)
