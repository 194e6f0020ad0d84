"""Giving memory back between one model and the next."""

import ctypes
import gc
import platform


def free_memory() -> None:
    """glibc keeps what one thread has freed, and the next model is loaded by another."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
