"""A network's matrices in 8 bits, for an x86 CPU: a quarter of the memory to read, and integer arithmetic.

Each row of weights and each token's inputs has a scale of its own, so a reply does not depend on the rest of the batch.
A few inputs are far larger than the others, and would leave those no precision. So both sides are first multiplied by
one orthogonal matrix, which spreads them out and leaves the product as it was (QuaRot: Ashkboos et al., 2024).
"""

import ctypes
import math
import mmap
import sys
from functools import cache
from typing import Any

import torch

_BLOCK = 64  # inputs that are mixed with each other
_WEIGHTS_AT_ONCE = 1 << 17  # so that no large matrix is ever whole in float32
_INPUTS_AT_ONCE = 1 << 16  # for each thread, so that they stay in its cache while they are rounded
_LARGEST_WEIGHT = 127
# Without VNNI, two products are added in 16 bits, which holds them only if the inputs have 7.
_LARGEST_INPUT = 127 if torch.cpu._is_vnni_supported() else 63
_ZERO = _LARGEST_INPUT + 1  # oneDNN's fast kernels take unsigned inputs
_MADV_PAGEOUT = 21


class Int8Linear:
    def __init__(self, weight: Any, bias: Any) -> None:
        self._rotation = _hadamard(math.gcd(weight.shape[1], _BLOCK))
        self._bias = bias
        self._scales = torch.empty(len(weight))
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        # Outside the heap, where it would leave a hole as large as itself before each packed matrix.
        rounded = torch.frombuffer(mmap.mmap(-1, weight.numel()), dtype=torch.int8).view(weight.shape)
        count = math.ceil(_WEIGHTS_AT_ONCE / weight.shape[1])
        for start in range(0, len(weight), count):
            rows = slice(start, start + count)
            scaled, scales = self._scaled(weight[rows].float(), _LARGEST_WEIGHT)
            rounded[rows], self._scales[rows] = scaled.round_(), scales[:, 0]
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, None)
        _page_out(weight)

    def __call__(self, inputs: Any) -> Any:
        return self.times(inputs.reshape(-1, inputs.shape[-1])).view(*inputs.shape[:-1], -1)

    def times(self, rows: Any) -> Any:
        rounded, scales = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows), 1)
        count = math.ceil(_INPUTS_AT_ONCE * torch.get_num_threads() / rows.shape[1])
        for start in range(0, len(rows), count):
            part = slice(start, start + count)
            scaled, scales[part] = self._scaled(rows[part], _LARGEST_INPUT)
            rounded[part] = scaled.add_(_ZERO + 0.5)
        outputs = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, _ZERO, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scales)
        return outputs if self._bias is None else outputs.add_(self._bias)

    def _scaled(self, rows: Any, largest: int) -> tuple[Any, Any]:
        """The rows, rotated and brought within `largest`, and what each was divided by."""
        rotated = (rows.reshape(-1, len(self._rotation)) @ self._rotation).view(rows.shape)
        scales = rotated.abs().amax(1, keepdim=True).clamp_(min=1e-20).div_(largest)
        return rotated.div_(scales), scales


def _page_out(weight: Any) -> None:
    """The pages that were read from a model's file would count as ours for as long as any of its tensors is in use."""
    if sys.platform == "linux":
        start = weight.data_ptr() - weight.data_ptr() % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(weight.nbytes), _MADV_PAGEOUT)


@cache
def _hadamard(size: int) -> Any:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
