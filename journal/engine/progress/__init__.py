"""What a handler is doing now: its status, its log and its steps in flight.

Setting a status or logging a line only changes memory, in the attempt's `Progress`. Three writes
take it from there, and none of them is an extra flush:

- The handler's next record. A replay is silent up to that record, so nothing before it may be lost.
- The settlement of the attempt.
- A publication by the heartbeat, unflushed, four times a second while there is news. This is also
  the only one that looks for steps in flight, so a step that ends quickly is never written as one.
"""
