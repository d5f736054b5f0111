"""The child's side of `shim.c`."""

import contextlib
import ctypes

_Hook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)


@contextlib.contextmanager
def intercepting(decide):
    """Call `decide("write" | "flush" | "checkpoint" | "unmap")`, which may return an errno."""
    hook = _Hook(lambda call: decide(call.decode()) or 0)
    slot = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "shim_hook")
    slot.value = ctypes.cast(hook, ctypes.c_void_p).value
    try:
        yield
    finally:
        slot.value = None


def size_of_write():
    """In `decide`: how many bytes the write has."""
    return ctypes.c_size_t.in_dll(ctypes.CDLL(None), "shim_size").value


class Fault:
    """Fails the `first`-th call of one type, and all later ones if it is `lasting`."""

    def __init__(self, call, errno, first=1, lasting=False):
        self._call, self._errno, self._first, self._lasting = call, errno, first, lasting
        self._count = 0

    @property
    def struck(self):
        return self._count >= self._first

    def __call__(self, call):
        if call == self._call:
            self._count += 1
            if self._count == self._first or (self._lasting and self.struck):
                return self._errno
