"""From a checkpoint to a network that is ready to run."""

import os
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM
from transformers.utils.logging import disable_progress_bar

from assistant.checkpoint import Checkpoint
from assistant.config.model import ModelSettings
from assistant.errors import SetupError
from assistant.models.embedded.hub_kernels import forbid_hub_kernels
from assistant.models.embedded.matrices import can_prepack, is_x86, prepack

forbid_hub_kernels()  # before anything imports peft, and with it bitsandbytes

_LARGE_BYTES = 2e9  # of stored weights. A smaller model is quick enough, and loses more by rounding.


def load_network(folder: Path, checkpoint: Checkpoint, settings: ModelSettings) -> tuple[Any, Any]:
    """The network, and the dtype of its matrices, which on a CPU may be narrower than that of its arithmetic."""
    try:
        device = torch.device(settings.device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        dtype = getattr(torch, settings.dtype) if settings.dtype else _serving_dtype(device, folder)
        if dtype == torch.int8 and not is_x86(device):
            raise SetupError("`model.dtype: int8` is for an x86 CPU. Remove it, or set `model.device: cpu` on one.")
        packs = can_prepack(device, dtype)
        # Weights that are left as they were stored are mapped from their files, and take no memory yet.
        # An adapter is merged in float32, unless 8 bits would lose what that keeps.
        loaded = dtype if not packs else torch.float32 if checkpoint.adapter and dtype != torch.int8 else "auto"
        network = load_base(folder, checkpoint, dtype=loaded).to(device).eval()
    except (RuntimeError, AssertionError) as error:
        raise _unloadable(checkpoint, error) from None
    if checkpoint.adapter:
        network = _merge_adapter(network, checkpoint)
    if packs:
        prepack(network, dtype)
    return network, dtype


def load_base(folder: Path, checkpoint: Checkpoint, **options: Any) -> Any:
    if not sys.stderr.isatty():
        disable_progress_bar()  # it would garble a log
    # A config.json may name a kernel on the hub as its attention. None leaves the choice to transformers.
    options |= {"trust_remote_code": False, "use_kernels": False, "attn_implementation": None}
    try:
        network, report = AutoModelForCausalLM.from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **options
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise _unloadable(checkpoint, error) from None
    if missing := sorted(report["missing_keys"]):
        raise SetupError(
            f"{checkpoint.base} lacks {len(missing)} weights, such as {missing[0]}. Save or fetch it again."
        )
    return network


def load_adapter(network: Any, checkpoint: Checkpoint, **options: Any) -> Any:
    from peft import PeftModel  # slow to import, and a plain model does without

    try:
        folder = os.fspath(checkpoint.adapter or "")
        return PeftModel.from_pretrained(network, folder, strict_adapter_check="error", **options)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise SetupError(
            f"The adapter {checkpoint.adapter} does not fit: {_first_line(error)} "
            f"Check that it was trained on {checkpoint.base}."
        ) from None


def fitting_dtype(device: Any) -> Any:
    if device.type == "cpu":
        # Without hardware for it, bfloat16 is emulated, at a third of the speed.
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return torch.bfloat16 if native else torch.float32
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.float16
    return torch.bfloat16


def _serving_dtype(device: Any, folder: Path) -> Any:
    dtype = fitting_dtype(device)
    if not is_x86(device):
        return dtype
    if sum(file.stat().st_size for file in folder.glob("*.safetensors")) > _LARGE_BYTES:
        return torch.int8
    return torch.float16 if dtype == torch.float32 else dtype


def _merge_adapter(network: Any, checkpoint: Checkpoint) -> Any:
    before = _probe(network)
    # PEFT would otherwise read it onto the first GPU, wherever the network is.
    network = load_adapter(network, checkpoint, torch_device="cpu").merge_and_unload()
    after = _probe(network)
    if torch.equal(before, after) or not after.isfinite().all():
        raise SetupError(
            f"The adapter {checkpoint.adapter} loaded, but had no sound effect on the model. "
            f"Check that it was trained on {checkpoint.base}."
        )
    return network


def _probe(network: Any) -> Any:
    with torch.no_grad():
        tokens = torch.arange(8, device=network.device)[None]
        return network(input_ids=tokens, use_cache=False).logits.float().log_softmax(-1)


def _unloadable(checkpoint: Checkpoint, error: Exception) -> SetupError:
    return SetupError(f"Cannot load {checkpoint.base}: {_first_line(error)} Check `model` in rolesql.yaml.")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".:") + "."
