"""The system calls that a worker may make. Every other one fails with EPERM.

None of these opens, creates or names anything. So there is no file, socket, process, thread, signal, lock or shared
memory through which a worker could reach the machine, or leave something for another.
"""

import ctypes
import errno
import mmap
from functools import cache
from tempfile import TemporaryFile

from assistant.sandbox.launcher import NoSandbox

_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_MASKED_EQUAL = 7
_ALL = 2**64 - 1
_FUTEX_PRIVATE, _MREMAP_MAY_MOVE = 128, 1


class _Condition(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("test", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def _allowed() -> dict[str, list[tuple[int, int, int]]]:
    """Each call, with its conditions as (argument, mask, value)."""
    return {
        "read": [(0, _ALL, 0)],  # descriptor 0 is the pipe, and there is no other
        "write": [(0, _ALL, 0)],
        # Shared pages, and the page tables of scattered addresses, would escape the limit on memory.
        "mmap": [(0, _ALL, 0), (3, _ALL, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)],
        "mremap": [(3, _ALL, _MREMAP_MAY_MOVE)],
        "munmap": [],
        "brk": [],
        "futex": [(1, _FUTEX_PRIVATE, _FUTEX_PRIVATE)],  # a shared one, on a library's page, could wake another worker
        "clock_gettime": [(0, _ALL & ~7, 0)],  # the fixed clocks: a further id names another process's CPU time
        "gettimeofday": [],
        "exit_group": [],
    }


@cache
def seccomp_filter() -> bytes:
    """The list as a BPF program, which libseccomp compiles for this processor."""
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError:
        raise NoSandbox("libseccomp is missing. Install the package `libseccomp2` or `libseccomp`.") from None
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_REFUSE))
    try:
        for name, wanted in _allowed().items():
            tests = [_Condition(argument, _MASKED_EQUAL, mask, value) for argument, mask, value in wanted]
            conditions = (_Condition * len(tests))(*tests)
            number = library.seccomp_syscall_resolve_name(name.encode())
            if library.seccomp_rule_add_array(context, _ALLOW, number, len(tests), conditions):
                raise NoSandbox(f"libseccomp cannot filter `{name}` on this processor.")
        with TemporaryFile() as file:
            if library.seccomp_export_bpf(context, file.fileno()):
                raise NoSandbox("libseccomp cannot compile the filter. Upgrade it.")
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(context)
