"""What a new worker gives up before it runs a skill. It can take none of it back."""

import ctypes
import os
import resource
import signal
from contextlib import suppress

OUT_OF_MEMORY = 12

_SET_DUMPABLE, _SET_SECCOMP, _SET_NO_NEW_PRIVS = 4, 22, 38
_SECCOMP_FILTER = 2
_INSTRUCTION_BYTES = 8
_DESCRIPTORS = 1024  # far more than the fork server ever holds

_prctl = ctypes.CDLL(None, use_errno=True).prctl
_prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def keep_only(pipe: int) -> None:
    """Make the pipe descriptor 0, and close the others, which lead to the host and to other callers' workers."""
    signal.set_wakeup_fd(-1)
    os.dup2(pipe, 0)
    os.closerange(1, _DESCRIPTORS)


def limit(cpu_seconds: float, memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    # The host may have ignored or blocked the signal, and that is inherited.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def lock(program: bytes) -> None:
    """No core dump, which would put a caller's values on disk, and no system call but the filter's few."""
    compiled = _Program(len(program) // _INSTRUCTION_BYTES, program)
    steps = (
        (_SET_DUMPABLE, 0, 0),
        (_SET_NO_NEW_PRIVS, 1, 0),
        (_SET_SECCOMP, _SECCOMP_FILTER, ctypes.addressof(compiled)),
    )
    for step in steps:
        if _prctl(*step, 0, 0):
            raise OSError(ctypes.get_errno(), "prctl failed")


def locks(program: bytes) -> bool:
    """Whether a child that is locked finds a call refused."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    with suppress(OSError):
        lock(program)
        try:
            os.dup(0)
        except PermissionError:
            os._exit(0)
    os._exit(1)
