"""The effects' own log, from which limits are judged."""

import contextlib
import threading
import time


class Log:
    """When each piece of work began and ended."""

    def __init__(self, spans=()):
        self.spans = list(spans)
        self.order = []

    @contextlib.contextmanager
    def working(self, name=None):
        began = time.time()
        self.order.append(name)
        try:
            yield
        finally:
            self.spans.append((began, time.time(), name))

    def work(self, name=None, seconds=0.01):
        with self.working(name):
            time.sleep(seconds)
        return name

    def most_at_once(self, name=...):
        spans = [each for each in self.spans if name in (..., each[2])]
        edges = sorted([(began, 1) for began, _, _ in spans] + [(end, -1) for _, end, _ in spans])
        level = most = 0
        for _, change in edges:
            most = max(most, level := level + change)
        return most

    def most_starts_in(self, seconds):
        starts = sorted(began for began, _, _ in self.spans)
        return max(sum(at <= each < at + seconds for each in starts) for at in starts)


class Gate:
    """Holds work in place until the test lets it go."""

    def __init__(self):
        self.inside, self._open = [], threading.Event()

    def __call__(self, name=None):
        self.inside.append(name)
        assert self._open.wait(60)
        return name

    def open(self):
        self._open.set()
