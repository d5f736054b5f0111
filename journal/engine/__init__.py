"""The engine: record an intent, claim it, run its handler, settle it.

Start at `scheduler.py`, which has the loop, and `lifecycle.py`, which has its three writes.
`replay/` makes a second run of a handler see what the first saw, and `handler/` has the calls that
a handler makes. `docs/design.md` follows one row through all of it.
"""
