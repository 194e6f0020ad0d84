"""How much memory a run needs on one device, estimated before any weight is loaded."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import AutoModelForCausalLM

from assistant.errors import SetupError
from evolve.training.recipe import Recipe

_GIB = 2**30
_FOUR_BITS = 0.52  # bytes a weight, with its share of the scales
# A float32 weight, its gradient, and Adam's two moments: in float32, or in 8 bits.
_TRAINED_BYTES = {"lora": 16, "qlora": 10, "full": 16}
_LOGIT_BYTES = 14  # in 16 bits, then in 32: a copy, its log-softmax and its gradient
_SLACK = 1.15  # for the allocator, and for kernels' workspaces
_USABLE = 0.9  # of a device's memory, since a driver or a system holds some


@dataclass(frozen=True)
class PassSize:
    """The size of a run's largest pass through the model."""

    tokens: int = 0
    scored: int = 0
    longest: int = 0


def needed_bytes(config: Any, recipe: Recipe, largest: PassSize, *, processes: int, on_cpu: bool, bf16: bool) -> float:
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, trust_remote_code=False, attn_implementation=None)
    head = model.get_output_embeddings()
    linears = [module for module in model.modules() if isinstance(module, torch.nn.Linear) and module is not head]
    every, linear = model.num_parameters(), sum(module.weight.numel() for module in linears)
    widths = sum(module.in_features + module.out_features for module in linears)
    size = 2 if bf16 else 4

    frozen = {"lora": every * size, "qlora": linear * _FOUR_BITS + (every - linear) * size, "full": 0}[recipe.method]
    trained = every if recipe.method == "full" else widths * recipe.rank
    weights = (frozen + trained * (_TRAINED_BYTES[recipe.method] + 2 * bf16)) / (processes if recipe.shard else 1)

    shape = config.get_text_config()
    layers = shape.num_hidden_layers
    # A layer keeps about one number for each that enters or leaves a matrix, and on a CPU its attention scores too.
    layer = size * (widths / layers + (shape.num_attention_heads * largest.longest if on_cpu else 0))
    kept = layers * shape.hidden_size * 4 + 2 * layer if recipe.recompute else layers * layer
    return float(_SLACK * (weights + largest.tokens * kept + largest.scored * shape.vocab_size * _LOGIT_BYTES))


def fit_to_device(config: Any, recipe: Recipe, largest: Callable[[Recipe], PassSize], arguments: Any) -> Recipe:
    """The recipe, made to recompute and then to take a step's rows in more passes, as far as this device needs.

    It goes by the device's size and not by what is free, so that a resumed run decides alike. Several processes might
    not agree, and keep the recipe as it is.
    """
    if arguments.world_size > 1:
        return recipe
    room = min(_USABLE * _memory(arguments.device)[1], _cap(recipe, arguments.device))
    while _needed(config, recipe, largest(recipe), arguments) > room:
        if not recipe.recompute:
            recipe = recipe.overridden(recompute=True)
        elif recipe.batch % 2 == 0:
            recipe = recipe.overridden(batch=recipe.batch // 2, passes=2 * (recipe.passes or 1))
        else:
            break
    return recipe


def fit_to_free_memory(config: Any, recipe: Recipe, largest: PassSize, arguments: Any) -> Recipe:
    """The recipe, made to recompute if other programs leave too little. That changes no result."""
    is_short = _needed(config, recipe, largest, arguments) > _memory(arguments.device)[0]
    return recipe.overridden(recompute=True) if is_short and arguments.world_size == 1 else recipe


def check_memory(config: Any, recipe: Recipe, largest: PassSize, arguments: Any) -> float:
    """Returns the bytes that the run needs."""
    device = arguments.device
    need, free = _needed(config, recipe, largest, arguments), min(_memory(device)[0], _cap(recipe, device))
    if need <= free:
        return need
    ways = {
        "set `recompute: true`": largest.tokens and not recipe.recompute,
        "lower `batch` and raise `passes`": largest.tokens and recipe.batch > 1,
        "lower `max_tokens`": largest.tokens,
        "use method lora": recipe.method == "full",
        "use method qlora": recipe.method != "qlora",
        "set `shard: true` on several GPUs": recipe.method != "qlora" and not recipe.shard and device.type != "cpu",
        "stop what else uses the memory": True,
    }
    raise SetupError(
        f"This run needs about {need / _GIB:.1f} GiB on {device.type}, where {free / _GIB:.1f} GiB are free. "
        f"You can {', '.join(way for way, helps in ways.items() if helps)}, or train a smaller model."
    )


def _needed(config: Any, recipe: Recipe, largest: PassSize, arguments: Any) -> float:
    on_cpu = arguments.device.type == "cpu"
    return needed_bytes(config, recipe, largest, processes=arguments.world_size, on_cpu=on_cpu, bf16=arguments.bf16)


def _cap(recipe: Recipe, device: Any) -> float:
    return recipe.cpu_gib * _GIB if recipe.cpu_gib and device.type == "cpu" else math.inf


def _memory(device: Any) -> tuple[float, float]:
    """This process's share of the device's bytes: those that are free, and all."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info(device)
        return free, total
    machine = psutil.virtual_memory()
    free, total = machine.available, machine.total
    limit = Path("/sys/fs/cgroup/memory.max")  # a container's, which the machine's figure ignores
    if limit.is_file() and (text := limit.read_text().strip()).isdigit():
        free, total = min(free, int(text) - psutil.Process().memory_info().rss), min(total, int(text))
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return free / processes, total / processes
