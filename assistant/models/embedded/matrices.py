"""Linear layers for a CPU that computes in float32. Each is laid out once, where `F.linear` would do it every call."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from assistant.models.embedded.int8 import Int8Linear


def is_x86(device: Any) -> bool:
    """With AVX2, so that weights can stay in float16 or int8 while the rest is in float32."""
    return bool(device.type == "cpu" and torch.backends.quantized.engine in ("x86", "fbgemm"))


def can_prepack(device: Any, dtype: Any) -> bool:
    if dtype == torch.float32:
        return bool(device.type == "cpu" and torch.backends.mkldnn.is_available())
    return dtype in (torch.float16, torch.int8) and is_x86(device)


def prepack(network: Any, dtype: Any) -> None:
    """Keep the matrices in `dtype`, and the rest in float32. A lone draft waits on memory, so fewer bytes go faster."""
    linear: Any = {torch.float32: _whole, torch.float16: _halved, torch.int8: Int8Linear}[dtype]

    def replace(layer: Any) -> None:
        if type(layer) is torch.nn.Embedding:
            layer.forward = _looked_up(layer.weight.detach())
        else:
            layer.forward = linear(layer.weight.detach(), None if layer.bias is None else layer.bias.detach().float())
        layer.weight = torch.nn.Parameter(torch.empty(0), requires_grad=False)

    layers = [layer for layer in network.modules() if type(layer) in (torch.nn.Linear, torch.nn.Embedding)]
    layers.sort(key=lambda layer: -layer.weight.numel())  # the largest while there is still room
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:  # FBGEMM packs on one thread, and slowly
        list(threads.map(replace, layers))
    network.float()


def _looked_up(table: Any) -> Callable[[Any], Any]:
    return lambda tokens: table[tokens].float()


def _whole(weight: Any, bias: Any) -> Callable[[Any], Any]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.float(), 64)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")


def _halved(weight: Any, bias: Any) -> Callable[[Any], Any]:
    packed = torch.ops.quantized.linear_prepack_fp16(weight.float(), bias)
    return lambda inputs: torch.ops.quantized.linear_dynamic_fp16(inputs, packed)
