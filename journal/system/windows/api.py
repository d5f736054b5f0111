"""The calls of kernel32 and advapi32 that are used here. One that fails raises `OSError`.

The launcher imports this without the package, so it imports only the standard library.
"""

import ctypes
import sys
from ctypes import POINTER, byref, c_size_t, c_uint64, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, UINT
from typing import Any, Self

assert sys.platform == "win32"

SYNCHRONIZE = 0x100000
QUERY_PROCESS = 0x1000 | SYNCHRONIZE
KILL_ON_JOB_CLOSE, BREAKAWAY_OK = 0x2000, 0x800
KILLED = -9 & 0xFFFFFFFF
"""The exit code of a process that the journal has killed. With its sign, it is that of SIGKILL."""

_INVALID_HANDLE = HANDLE(-1).value
_PROCESS_ID_LIST, _EXTENDED_LIMITS = 3, 9
_MORE_DATA = 234
_DACL, _LARGEST_DESCRIPTOR = 0x4, 0x10100  # An access list has at most 64 KiB.

# Not `windll`, whose functions, and so their argument types, every library shares.
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)


class Handle(int):
    """Closed at the end of a `with` block."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        CloseHandle(self)


def _declare(
    name: str,
    result: type,
    *arguments: type,
    failure: int | None = 0,
    library: ctypes.CDLL = _kernel32,
) -> Any:
    def check(value: int | None, *_: object) -> int:
        if (value or 0) == failure:
            raise ctypes.WinError(ctypes.get_last_error())
        return Handle(value or 0) if result is HANDLE else value or 0

    function: Any = library[name]
    function.restype, function.argtypes, function.errcheck = result, arguments, check
    return function


CloseHandle = _declare("CloseHandle", BOOL, HANDLE)
WaitForSingleObject = _declare("WaitForSingleObject", DWORD, HANDLE, DWORD, failure=0xFFFFFFFF)

CreateFile = _declare(
    "CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE,
    failure=_INVALID_HANDLE,
)  # fmt: skip
FlushFileBuffers = _declare("FlushFileBuffers", BOOL, HANDLE)
MoveFileEx = _declare("MoveFileExW", BOOL, LPCWSTR, LPCWSTR, DWORD)
GetDriveType = _declare("GetDriveTypeW", UINT, LPCWSTR, failure=None)
GetFileSecurity = _declare(
    "GetFileSecurityW", BOOL, LPCWSTR, DWORD, LPVOID, DWORD, POINTER(DWORD), library=_advapi32
)
SetFileSecurity = _declare("SetFileSecurityW", BOOL, LPCWSTR, DWORD, LPVOID, library=_advapi32)

OpenProcess = _declare("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
GetProcessTimes = _declare("GetProcessTimes", BOOL, HANDLE, *[POINTER(c_uint64)] * 4)
TerminateProcess = _declare("TerminateProcess", BOOL, HANDLE, UINT)
ResumeThread = _declare("ResumeThread", DWORD, HANDLE, failure=0xFFFFFFFF)

CreateJobObject = _declare("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
OpenJobObject = _declare("OpenJobObjectW", HANDLE, DWORD, BOOL, LPCWSTR)
AssignProcessToJobObject = _declare("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
IsProcessInJob = _declare("IsProcessInJob", BOOL, HANDLE, HANDLE, POINTER(BOOL))
TerminateJobObject = _declare("TerminateJobObject", BOOL, HANDLE, UINT)
SetInformationJobObject = _declare("SetInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD)
QueryInformationJobObject = _declare(
    "QueryInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD, LPVOID
)

CreateEvent = _declare("CreateEventW", HANDLE, LPVOID, BOOL, BOOL, LPCWSTR)
OpenEvent = _declare("OpenEventW", HANDLE, DWORD, BOOL, LPCWSTR)
SetEvent = _declare("SetEvent", BOOL, HANDLE)
SetConsoleCtrlHandler = _declare("SetConsoleCtrlHandler", BOOL, LPVOID, BOOL)
GenerateConsoleCtrlEvent = _declare("GenerateConsoleCtrlEvent", BOOL, DWORD, DWORD)


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("working_set", c_size_t * 2),
        ("processes", DWORD),
        ("affinity", c_size_t),
        ("classes", DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", c_uint64 * 6), ("memory", c_size_t * 4))


def copy_access_list(source: str, target: str) -> None:
    descriptor = ctypes.create_string_buffer(_LARGEST_DESCRIPTOR)
    GetFileSecurity(source, _DACL, descriptor, sizeof(descriptor), byref(DWORD()))
    SetFileSecurity(target, _DACL, descriptor)


def is_signalled(handle: int, seconds: float = 0) -> bool:
    """Wait for an event, or for a process to have ended for good."""
    return bool(WaitForSingleObject(handle, round(seconds * 1000)) == 0)


def created_at(process: int) -> str:
    """In units of 100 ns since 1601. It is kept as it was, however the clock is set later."""
    times = [c_uint64() for _ in range(4)]
    GetProcessTimes(process, *map(byref, times))
    return str(times[0].value)


def shared_name(what: str, pid: int, started: str | None) -> str:
    """The name of a supervised process's job or event, in every session of this machine."""
    return f"Global\\intent-journal-{what}-{pid}-{started}"


def new_job(limits: int = 0, name: str | None = None) -> Handle:
    job: Handle = CreateJobObject(None, name)
    settings = _ExtendedLimits(_BasicLimits(flags=limits))
    SetInformationJobObject(job, _EXTENDED_LIMITS, byref(settings), sizeof(settings))
    return job


def pids_in(job: int) -> list[int]:
    room = 64
    while True:
        listing = (DWORD * (2 + room * sizeof(c_size_t) // 4))()  # Two counts, then the pids.
        try:
            QueryInformationJobObject(job, _PROCESS_ID_LIST, listing, sizeof(listing), None)
        except OSError as error:
            if error.winerror != _MORE_DATA:
                raise
        else:
            if (listed := listing[1]) < room:
                return list((c_size_t * listed).from_buffer(listing, 8))
        room *= 4


def is_in_job(process: int, job: int) -> bool:
    answer = BOOL()
    IsProcessInJob(process, job, byref(answer))
    return bool(answer)
