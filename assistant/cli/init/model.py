"""The best model that this machine can run and download."""

import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

from assistant.config.model import ModelSettings

_ON_GPU = ModelSettings(backend="vllm", name="Qwen/Qwen3.5-9B")
_ON_ANY = ModelSettings(name="Qwen/Qwen3.5-2B")
# It follows notes and writes dates, which the smaller starter was not taught.
_FALLBACK = ModelSettings(name="HuggingFaceTB/SmolLM2-1.7B-Instruct")
# Nine billion 16-bit weights take about 18 GiB, and the server needs room for its cache.
_GPU_MIB = 24_000
_TIMEOUT_SECONDS = 10
_WEIGHTS = "*.safetensors"


def first_model(say: Callable[[str], None]) -> ModelSettings:
    for model in (_ON_GPU, _ON_ANY) if _largest_gpu_mib() >= _GPU_MIB else (_ON_ANY,):
        cause = _why_unavailable(model.name)
        if cause is None:
            return model
        say(f"Cannot download {model.name}: {cause}. Choosing a smaller model.")
    return _FALLBACK


def _largest_gpu_mib() -> int:
    """Asks the driver's own tool, since importing torch takes seconds and it may not be installed."""
    command = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        report = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_TIMEOUT_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return 0
    return max((int(size) for size in report.split() if size.isdigit()), default=0)


def _why_unavailable(name: str) -> str | None:
    with suppress(OSError):
        if any(Path(snapshot_download(name, allow_patterns=_WEIGHTS, local_files_only=True)).glob(_WEIGHTS)):
            return None
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"))
    except OfflineModeIsEnabled:
        return "HF_HUB_OFFLINE is set"
    except HfHubHTTPError as error:
        return f"the hub answered {error.response.status_code}"
    except Exception:  # of the hub client's HTTP library, which differs between its versions
        return "no answer from the hub"
    return None
