"""What this machine has for running a model. Nothing here imports torch, which takes seconds and may be missing."""

import os
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

Processor = Literal["vnni", "avx2", "apple", "other"]
"""`vnni` is an x86 CPU with instructions for 8-bit products, and `apple` one whose GPU shares its memory."""

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Machine:
    gpu_mib: int
    memory_gb: float
    cores: float
    processor: Processor

    def __str__(self) -> str:
        kind = {"vnni": "x86 with VNNI", "avx2": "x86 without VNNI", "apple": "Apple silicon", "other": "no AVX2"}
        gpu = f"an NVIDIA GPU with {self.gpu_mib:,} MiB" if self.gpu_mib else "no NVIDIA GPU"
        cores = f"{self.cores:g} core{'' if self.cores == 1 else 's'}"
        return f"{cores} ({kind[self.processor]}), {self.memory_gb:.0f} GB of memory and {gpu}"


def this_machine(root: Path = Path("/")) -> Machine:
    """Within a container's limits, which the machine's own figures ignore."""
    memory, cores = psutil.virtual_memory().total, float(psutil.cpu_count(logical=False) or 1)
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    if (limit := _text(root / "sys/fs/cgroup/memory.max")).isdigit():
        memory = min(memory, int(limit))
    quota, _, period = _text(root / "sys/fs/cgroup/cpu.max").partition(" ")
    if quota.isdigit():
        cores = min(cores, int(quota) / int(period))
    return Machine(_largest_gpu_mib(), memory / 1e9, cores, _processor(set(_text(root / "proc/cpuinfo").split())))


def _processor(flags: set[str]) -> Processor:
    if flags:
        return "vnni" if flags & {"avx512_vnni", "avx_vnni"} else "avx2" if "avx2" in flags else "other"
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "apple"
    return "avx2" if platform.machine().lower() in ("x86_64", "amd64") else "other"


def _largest_gpu_mib() -> int:
    command = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        report = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_TIMEOUT_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return 0
    return max((int(size) for size in report.split() if size.isdigit()), default=0)


def _text(path: Path) -> str:
    return path.read_text().strip() if path.is_file() else ""
