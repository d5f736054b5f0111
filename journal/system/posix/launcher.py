"""The program that every supervised process begins as. It runs in an interpreter of its own.

It waits to be told what to become, which its parent says only once this pid is on disk. If the
parent dies first it exits, so the caller's program never runs without a record.
"""

import marshal
import os
import select
import signal
import sys

assert sys.platform != "win32"

GOING = b"!"
"""Sent just before the exec. Then the channel closes, or carries the reason for a failure."""


def main(channel: int, parent: int) -> None:
    # A fork of the parent may hold the channel open, so its end is not the only sign of death.
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    while not poller.poll(100):
        if os.getppid() != parent:
            return
    try:
        with open(channel, "rb", closefd=False) as requests:
            argv, environment = marshal.load(requests)
        os.write(channel, GOING)
    except (EOFError, OSError):
        return
    os.set_inheritable(channel, False)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, environment)
    except OSError as error:
        os.write(channel, os.strerror(error.errno or 0).encode())


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
    sys.exit(127)
