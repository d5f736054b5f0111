"""Waking those in this process who wait for something that a commit has changed.

Each waiter names its topics, so a commit wakes only those whom it concerns. A wake-up is only a
hint: waiters also poll, which is how they learn of what other processes do.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable

from journal.store.database import Topic

Wake = Callable[[], object]
Queue = tuple[Topic, str]
"""A topic whose waiters take turns, and the group that they belong to."""

FEW = 16
"""Up to this many waiters all look again whenever another process has committed something."""


class Notifier:
    def __init__(self) -> None:
        self.count = 0
        """Rises with each commit that has topics, so a waiter can tell if it has missed one."""
        self.waiters: dict[Wake, set[Topic]] = {}
        self._by_topic: dict[Topic, set[Wake]] = {}
        self._queues: dict[Topic, dict[str, OrderedDict[Wake, None]]] = {}
        self._lock = threading.RLock()

    def wake(self, topics: Iterable[Topic]) -> None:
        self.count += 1
        if not self.waiters:
            return
        woken: set[Wake] = set()
        with self._lock:
            for topic in topics:
                if topic in self._by_topic:
                    woken |= self._by_topic[topic]
                if topic in self._queues:
                    woken.update(next(iter(queue)) for queue in self._queues[topic].values())
        for wake in woken:
            wake()

    def wake_all(self) -> None:
        self.count += 1
        for wake in list(self.waiters):
            wake()

    def on_hint(self) -> None:
        """Another process has committed something. A crowd finds out by polling."""
        if len(self.waiters) <= FEW:
            self.wake_all()
        else:
            self.wake(list(self._queues))

    def subscribe(self, wake: Wake, topics: set[Topic]) -> bool:
        """Replace a waiter's topics. True if any is new."""
        with self._lock:
            before, self.waiters[wake] = self.waiters.get(wake, set()), topics
            for topic in before - topics:
                self._by_topic[topic].discard(wake)
                if not self._by_topic[topic]:
                    del self._by_topic[topic]
            for topic in (added := topics - before):
                self._by_topic.setdefault(topic, set()).add(wake)
            return bool(added)

    def unsubscribe(self, wake: Wake) -> None:
        with self._lock:
            self.subscribe(wake, set())
            del self.waiters[wake]

    def join(self, wake: Wake, queue: Queue) -> bool:
        """Stand in a queue, of which the topic wakes only the first. True if this one is first.

        One free permit would otherwise wake every waiter, and their cost would grow as the square.
        """
        with self._lock:
            members = self._queues.setdefault(queue[0], {}).setdefault(queue[1], OrderedDict())
            members.setdefault(wake)
            return next(iter(members)) is wake

    def leave(self, wake: Wake, queue: Queue) -> None:
        topic, group = queue
        with self._lock:
            members = self._queues[topic][group]
            was_first = next(iter(members)) is wake
            del members[wake]
            successor = next(iter(members), None)
            if successor is None:
                del self._queues[topic][group]
                if not self._queues[topic]:
                    del self._queues[topic]
        if was_first and successor is not None:
            successor()
