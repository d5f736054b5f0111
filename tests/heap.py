"""Makes forks cheaper, by filling the gaps in this process's heap while a test forks many times.

After a fork, the first write to each page costs a fault, in the child and in the parent. That is
most of a crash test's time. New objects go into the gaps that old ones left, so each dirties
another page. With no gaps, they lie side by side.
"""

import array
import contextlib
import ctypes
import os

_FORKS_BEFORE_FILLING = 8
_BATCH_BYTES = 64 * 1024
_MOST_BATCHES = 200

_API = ctypes.pythonapi
_ALLOCATORS = [
    (_API["PyObject_Malloc"], _API["PyObject_Free"], range(512, 0, -16)),
    (_API["PyMem_RawMalloc"], _API["PyMem_RawFree"], (4000, 2000, 1000, 500, 200, 100, 56, 24)),
]
for _allocate, _free, _ in _ALLOCATORS:
    _allocate.argtypes, _allocate.restype = [ctypes.c_size_t], ctypes.c_void_p
    _free.argtypes, _free.restype = [ctypes.c_void_p], None

_forks, _fillers = {}, []


@contextlib.contextmanager
def filled_for_forks():
    _forks[os.getpid()] = 0
    try:
        yield
    finally:
        _forks.clear()
        while _fillers:
            free, addresses = _fillers.pop()
            for address in addresses:
                free(address)


def _before_fork():
    if (pid := os.getpid()) in _forks:
        _forks[pid] += 1
        if _forks[pid] == _FORKS_BEFORE_FILLING:
            for allocate, free, sizes in _ALLOCATORS:
                _fillers.extend((free, _fill(allocate, size)) for size in sizes)


def _fill(allocate, size):
    """Take blocks of this size until they come from few pages."""
    addresses = array.array("Q")
    for _ in range(_MOST_BATCHES):
        addresses.extend(batch := array.array("Q", map(allocate, [size] * (_BATCH_BYTES // size))))
        if len({address // 4096 for address in batch}) * 4096 <= 1.5 * _BATCH_BYTES:
            break
    return addresses


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
