"""The best model that this machine can run and download."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import httpx

from assistant.config.model import ModelSettings

_ON_GPU = ModelSettings(backend="vllm", name="Qwen/Qwen3.5-9B")
_ON_ANY = ModelSettings(name="Qwen/Qwen3.5-2B")
# It follows notes and writes dates, which the smaller starter was not taught.
_FALLBACK = ModelSettings(name="HuggingFaceTB/SmolLM2-1.7B-Instruct")
# Nine billion 16-bit weights take about 18 GiB, and the server needs room for its cache.
_GPU_MIB = 24_000
_TIMEOUT_SECONDS = 10


def first_model(say: Callable[[str], None]) -> ModelSettings:
    for model in (_ON_GPU, _ON_ANY) if _largest_gpu_mib() >= _GPU_MIB else (_ON_ANY,):
        refusal = _refusal(model.name)
        if refusal is None:
            return model
        say(f"Cannot download {model.name}: {refusal}. Choosing a smaller model.")
    return _FALLBACK


def _largest_gpu_mib() -> int:
    """Asks the driver's own tool, since importing torch takes seconds and it may not be installed."""
    command = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        report = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_TIMEOUT_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return 0
    return max((int(size) for size in report.split() if size.isdigit()), default=0)


def _refusal(name: str) -> str | None:
    """Why the model cannot be had, if so. It follows the hub client's variables, as that may not be installed."""
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "huggingface"
    cache = Path(os.environ.get("HF_HUB_CACHE") or Path(home) / "hub").expanduser()
    if any(cache.glob(f"models--{name.replace('/', '--')}/snapshots/*/*.safetensors")):
        return None
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        return "HF_HUB_OFFLINE is set"
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    try:
        reply = httpx.head(f"{hub}/{name}/resolve/main/config.json", follow_redirects=True, timeout=_TIMEOUT_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL):
        return "no answer from the hub"
    return None if reply.is_success else f"the hub answered {reply.status_code}"
