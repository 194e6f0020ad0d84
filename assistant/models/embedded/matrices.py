"""Linear layers for a CPU that computes in float32. Each is laid out once, where `F.linear` would do it every call."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch


def can_halve(device: Any) -> bool:
    """Whether weights can stay in float16 while the arithmetic is in float32, which takes an x86 CPU with AVX2."""
    return bool(device.type == "cpu" and torch.backends.quantized.engine in ("x86", "fbgemm"))


def prepack(network: Any, dtype: Any) -> None:
    """Keep a float32 network's matrices in `dtype`. A lone draft waits on memory, so half the bytes go much faster."""
    if dtype == torch.float32 and not torch.backends.mkldnn.is_available():
        return

    def replace(layer: Any) -> None:
        layer.forward = (_whole if dtype == torch.float32 else _halved)(layer.weight.detach(), layer.bias)
        layer.weight = torch.nn.Parameter(torch.empty(0), requires_grad=False)

    with ThreadPoolExecutor(torch.get_num_threads()) as threads:  # FBGEMM packs on one thread, and slowly
        list(threads.map(replace, [layer for layer in network.modules() if type(layer) is torch.nn.Linear]))


def _whole(weight: Any, bias: Any) -> Callable[[Any], Any]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")


def _halved(weight: Any, bias: Any) -> Callable[[Any], Any]:
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda inputs: torch.ops.quantized.linear_dynamic_fp16(inputs, packed)
