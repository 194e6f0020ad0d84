"""From a checkpoint to a model that can be trained, and back."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, BitsAndBytesConfig

from assistant.checkpoint import ADAPTER_WEIGHTS, Checkpoint
from assistant.errors import SetupError
from assistant.models.download import download_config
from assistant.models.embedded.matrices import is_x86
from assistant.models.embedded.template import Template
from assistant.models.embedded.weights import load_adapter, load_base
from evolve.training.frozen import round_frozen_matrices
from evolve.training.recipe import Recipe


def read_config(start: Checkpoint) -> Any:
    try:
        return AutoConfig.from_pretrained(download_config(start.base, start.revision), trust_remote_code=False)
    except (OSError, ValueError):
        raise SetupError(f"{start.base} holds no config.json of a model that transformers knows.") from None


def trainable(folder: Path, start: Checkpoint, recipe: Recipe, arguments: Any) -> Any:
    """Whatever is trained is kept in float32, since bfloat16 would round small updates away."""
    import peft  # only once hub kernels are forbidden

    dtype = torch.bfloat16 if arguments.bf16 and recipe.method != "full" else torch.float32
    options: dict[str, Any] = {}
    if recipe.method == "qlora":
        options["device_map"] = {"": arguments.device}
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
        )
    model = load_base(folder, start, dtype=dtype, **options)
    if start.adapter:
        model = load_adapter(model, start, is_trainable=True)
    if recipe.method == "full":
        return (model.merge_and_unload() if start.adapter else model).requires_grad_(True)
    if not start.adapter:
        # With alpha equal to the rank, an adapter's product is its change to the weights.
        lora = peft.LoraConfig(
            r=recipe.rank, lora_alpha=recipe.rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        model = peft.get_peft_model(model, lora)
        # By their last names, which fit the model under whatever prefix a server gives it.
        model.peft_config["default"].target_modules = {name.rpartition(".")[2] for name in model.targeted_module_names}
    for module in model.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.cast_input_dtype_enabled = False  # autocast would only cast them back
        elif hasattr(module, "support_avx512bf16_for_cpu"):
            # Or measuring the held-out loss would repack a 4-bit weight for inference, and cut off its gradient.
            module.support_avx512bf16_for_cpu = False
    if _rounds_frozen(recipe, arguments):
        round_frozen_matrices(model)
    return model


def _rounds_frozen(recipe: Recipe, arguments: Any) -> bool:
    """Unless asked for, only where 8 bits are much faster than the widest type that the CPU has instructions for."""
    if recipe.dtype == "int8" and not is_x86(arguments.device):
        raise SetupError("`dtype: int8` is for an x86 CPU. Remove it from the recipe.")
    gains = recipe.method == "lora" and is_x86(arguments.device) and torch.cpu._is_vnni_supported()
    return recipe.dtype == "int8" if recipe.dtype else bool(gains and not arguments.bf16)


def finish_adapter(weights: Path, model: Any, base: Checkpoint) -> None:
    """Rewrite what the trainer saved: in bfloat16, and naming its base as the user does, not by a cache's path."""
    tensors = {
        name: tensor.to(torch.bfloat16, copy=True) for name, tensor in load_file(weights / ADAPTER_WEIGHTS).items()
    }
    for file in weights.iterdir():
        file.unlink()
    save_file(tensors, weights / ADAPTER_WEIGHTS, {"format": "pt"})
    config = model.peft_config["default"]
    config.base_model_name_or_path, config.revision, config.inference_mode = base.base, base.revision, True
    if isinstance(config.target_modules, set):
        config.target_modules = sorted(config.target_modules)  # the file is part of the checkpoint's id
    config.save_pretrained(weights)


def finish_model(weights: Path, template: Template) -> None:
    """Make what the trainer saved a model that serves: with its tokenizer and its cache, and with no pickle."""
    template.tokenizer.save_pretrained(weights)
    (weights / "training_args.bin").unlink()
    config = weights / "config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"use_cache": True}, indent=2) + "\n")
