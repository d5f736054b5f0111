"""The world around a generated handler, which sends its messages from inside no operation."""

import contextvars
import threading
from concurrent.futures import Future

from replay import shapes


def in_outside_thread(function, *arguments):
    """Call it in a thread that is inside no operation, although a handler gives the cue."""
    future = Future()
    thread = contextvars.Context().run(
        threading.Thread, target=fulfil, args=(future, function, *arguments), daemon=True
    )
    contextvars.Context().run(thread.start)
    return future


def fulfil(future, function, *arguments):
    try:
        future.set_result(function(*arguments))
    except BaseException as error:
        future.set_exception(error)


class Postman:
    """Sends one message for each `Receive`. Its body is that shape's number."""

    def __init__(self, journal, plan, log):
        self._journal, self._log, self._letters = journal, log, {}
        self._is_closed = False
        self.nodes = [node for node in plan.nodes if isinstance(node.shape, shapes.Receive)]

    @staticmethod
    def inbox(node):
        """Receives that follow one another share a name, so only their turn tells them apart."""
        is_shared = node.steady and not node.spawned and not node.shape.too_late
        return f"inbox of {node.scope}" if is_shared else f"inbox {node.number}"

    def post_what_is_due(self):
        """Send what is there from the start, and what a killed process did not get round to."""
        for node in self.nodes:
            cue = "got" if node.shape.too_late else "call"
            if node.shape == shapes.Receive() or self._log.count(cue, node.number):
                self.post(node, 0)
        self._wait()

    def post(self, node, ms):
        def send(hurry):
            hurry.wait(ms / 1000)
            self._log.write("post", node.number, value=self.inbox(node))
            self._journal.messages.send(self.inbox(node), node.number, key=f"to {node.number}")

        with self._log.lock:
            if node.number not in self._letters and not self._is_closed:
                hurry = threading.Event()
                self._letters[node.number] = node, hurry, in_outside_thread(send, hurry)

    def hurry(self, operation):
        for node, hurry, _ in list(self._letters.values()):
            if node.operation == operation:
                hurry.set()

    def close(self):
        """A task that outlives its handler may still call `post`, and is ignored."""
        with self._log.lock:
            self._is_closed = True
        self._wait()

    def _wait(self):
        for _, hurry, sent in list(self._letters.values()):
            hurry.set()
            sent.result()
