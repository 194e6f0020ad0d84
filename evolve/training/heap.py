"""Keeps freed memory from one step to the next, up to a limit."""

import ctypes
import platform
from typing import Any

import psutil
from transformers import TrainerCallback

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LIBRARIES = 2**30  # bytes that no estimate counts


class HeapCallback(TrainerCallback):  # type: ignore[misc]
    """glibc hands large blocks back to the kernel at once, and each step would then fault them in again.

    Kept without a limit, blocks of ever new sizes fragment the heap, which grows to twice what a step needs.
    """

    def __init__(self, needed_bytes: float) -> None:
        self._limit = needed_bytes + _LIBRARIES
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        if self._libc:
            for parameter in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
                self._libc.mallopt(parameter, 2**31 - 1)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        if self._libc and psutil.Process().memory_info().rss > self._limit:
            self._libc.malloc_trim(0)
