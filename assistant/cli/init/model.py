"""The best model that this machine runs in acceptable time, and what to expect of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url, snapshot_download
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

from assistant.cli.init.machine import Machine, Processor, this_machine
from assistant.config.model import ModelSettings

LARGE = ModelSettings(backend="vllm", name="Qwen/Qwen3.5-9B")
CAPABLE = ModelSettings(name="HuggingFaceTB/SmolLM3-3B")
STARTER = ModelSettings()


@dataclass(frozen=True)
class _Figures:
    """None is not measured."""

    download_gb: float
    memory_gb: float | None
    load_seconds: int | None
    question_seconds: int | None
    percent_right: int | None


# On one core of a 2.6 GHz Xeon with VNNI, and on the demo's questions. docs/results.md has the runs.
_FIGURES = {
    LARGE.name: _Figures(19, memory_gb=None, load_seconds=None, question_seconds=None, percent_right=None),
    CAPABLE.name: _Figures(6.2, memory_gb=4, load_seconds=40, question_seconds=45, percent_right=67),
    STARTER.name: _Figures(0.7, memory_gb=None, load_seconds=None, question_seconds=5, percent_right=60),
}

# 16-bit weights, and room for their cache.
_LARGE_GPU_MIB, _CAPABLE_GPU_MIB = 24_000, 8_000
# The cores and GB of memory for CAPABLE to answer within about a minute. Only the first line is measured. Without
# VNNI 8-bit products take more instructions, and Apple's GPU holds the weights in 16 bits.
_CAPABLE_NEEDS: dict[Processor, tuple[int, int]] = {"vnni": (1, 6), "avx2": (2, 6), "apple": (1, 16)}
_WEIGHTS = "*.safetensors"


def first_model(say: Callable[[str], None], *, may_download: bool = True) -> ModelSettings:
    """Without `may_download`, no large download is planned for rolesql's own process."""
    machine = this_machine()
    say(f"This machine has {machine}.")
    for model in _candidates(machine):
        if _is_downloaded(model.name):
            return model
        if model.backend == "embedded" and not may_download:
            size = _FIGURES[model.name].download_gb
            say(f"It could run {model.name}, a download of {size:g} GB. Without a terminal, that takes --download.")
        elif cause := _why_unavailable(model.name):
            say(f"Cannot download {model.name}: {cause}. Choosing a smaller model.")
        else:
            return model
    return STARTER


def what_to_expect(model: ModelSettings) -> Iterator[str]:
    figures = _FIGURES[model.name]
    if not _is_downloaded(model.name, model.revision):
        yield f"The first question downloads {figures.download_gb:g} GB."
    if figures.memory_gb and figures.load_seconds:
        yield f"On a CPU it needs about {figures.memory_gb:g} GB of memory, and loads in {figures.load_seconds} s."
    if figures.question_seconds:
        yield f"A question takes about {figures.question_seconds} s on one core of a recent Xeon. Yours may differ."
    if figures.percent_right:
        yield f"It gets about {figures.percent_right}% of the demo company's questions right, so check its answers."
    else:
        yield "Its speed and accuracy are not measured. `rolesql eval` scores it on your questions."
    if model == STARTER:
        yield f"It is for trying rolesql. For real use, set `model.name` to {CAPABLE.name} or a larger model."


def _candidates(machine: Machine) -> Iterator[ModelSettings]:
    """Those that it can run, best first."""
    if machine.gpu_mib >= _LARGE_GPU_MIB:
        yield LARGE
    needs = _CAPABLE_NEEDS.get(machine.processor)
    if machine.gpu_mib >= _CAPABLE_GPU_MIB:
        yield CAPABLE
    elif needs and machine.cores >= needs[0] and machine.memory_gb >= needs[1]:
        # By default it would be loaded onto a GPU that is too small.
        yield CAPABLE.model_copy(update={"device": "cpu"}) if machine.gpu_mib else CAPABLE


def _is_downloaded(name: str, revision: str | None = None) -> bool:
    try:
        folder = snapshot_download(name, revision=revision, allow_patterns=_WEIGHTS, local_files_only=True)
    except OSError:
        return False
    return any(Path(folder).glob(_WEIGHTS))


def _why_unavailable(name: str) -> str | None:
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"))
    except OfflineModeIsEnabled:
        return "HF_HUB_OFFLINE is set"
    except HfHubHTTPError as error:
        return f"the hub answered {error.response.status_code}"
    except Exception:  # of the hub client's HTTP library, which differs between its versions
        return "no answer from the hub"
    return None
