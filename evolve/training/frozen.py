"""LoRA on an x86 CPU, with the frozen matrices in 8 bits on the way forward and on the way back.

Only the adapter needs a gradient of its own. A frozen matrix just passes one on, which is a product with its transpose.
"""

from functools import partial
from typing import Any

import torch

from assistant.models.embedded.int8 import Int8Linear


class _FrozenProduct(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, rows: Any, matrix: Int8Linear, transposed: Int8Linear) -> Any:
        context.transposed = transposed
        return matrix.times(rows)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None, None]:
        return context.transposed.times(gradient), None, None


def round_frozen_matrices(model: Any) -> None:
    """Their weights in float32 are let go, so the model can then be trained and its adapter saved, but not merged."""
    from peft.tuners.lora import Linear as LoraLinear

    adapted = {layer.base_layer: layer for layer in model.modules() if type(layer) is LoraLinear and _is_plain(layer)}
    for layer in list(model.modules()):
        if type(layer) is torch.nn.Linear and not layer.weight.requires_grad:
            weight, bias = layer.weight.detach(), None if layer.bias is None else layer.bias.detach()
            matrices = Int8Linear(weight, bias), Int8Linear(weight.T, None)
            adapted.get(layer, layer).forward = partial(_forward, matrices, adapted.get(layer))
            layer.weight = torch.nn.Parameter(torch.empty(0), requires_grad=False)


def _is_plain(lora: Any) -> bool:
    has_dropout = not isinstance(lora.lora_dropout["default"], torch.nn.Identity)
    return not (has_dropout or lora.lora_variant or lora.lora_bias["default"])


def _forward(matrices: tuple[Int8Linear, Int8Linear], lora: Any, inputs: Any) -> Any:
    rows = inputs.flatten(0, -2)
    outputs = _FrozenProduct.apply(rows, *matrices)
    if lora is not None:  # in place, where PEFT would make two more copies of the outputs
        narrow = lora.lora_A["default"](rows) * lora.scaling["default"]
        outputs = outputs.addmm_(narrow, lora.lora_B["default"].weight.T)
    return outputs.unflatten(0, inputs.shape[:-1])
