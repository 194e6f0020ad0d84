"""Rows that begin alike go behind one copy of their beginning, which is mostly the schema.

Each row attends to that prefix and to itself, at the positions that it would have alone, so the loss and the gradients
are those of the rows unpacked. That holds only where attention is all that mixes tokens.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, DynamicCache
from transformers.cache_utils import DynamicLayer

from assistant.models.embedded.template import Tokens
from evolve.training.batches import Batch, EncodedRow

_ATTENTION = "rolesql_shared_prefix"
# Their attention takes nothing but a scale: no window, cap, sink or bias.
_MODEL_TYPES = {"granite", "granitemoehybrid", "llama", "mistral", "qwen2", "qwen3"}


def can_pack(config: Any) -> bool:
    layers = DynamicCache(config=config).layers
    return config.model_type in _MODEL_TYPES and all(type(layer) is DynamicLayer for layer in layers)


def enable_packing(model: Any) -> None:
    AttentionInterface.register(_ATTENTION, _attend)
    model.set_attn_implementation(_ATTENTION)


def packed(rows: Sequence[EncodedRow]) -> Batch:
    prefix_groups: defaultdict[Tokens, list[EncodedRow]] = defaultdict(list)
    for row in rows:
        prefix_groups[row.prefix].append(row)
    tokens: list[int] = []
    positions: list[int] = []
    scored: list[int] = []
    for prefix, group in prefix_groups.items():
        tokens += prefix
        positions += range(len(prefix))
        for row in group:
            tokens += row.own
            positions += range(len(prefix), len(row))
            scored += range(len(tokens) - len(row.target), len(tokens))
    labels = torch.tensor([[token for group in prefix_groups.values() for row in group for token in row.target]])
    return {
        "input_ids": torch.tensor([tokens]),
        "position_ids": torch.tensor([positions]),
        "logits_to_keep": torch.tensor(scored),
        "labels": labels,
        "shift_labels": labels,
        "prefix_groups": [[len(prefix), *(len(row.own) for row in group)] for prefix, group in prefix_groups.items()],
    }


def _attend(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    *,
    scaling: float,
    prefix_groups: list[list[int]],
    **_: Any,
) -> tuple[Any, None]:
    """Row by row, where one mask over the whole pack would compute three scores to throw two away."""
    attend = _attend_on_cpu if query.device.type == "cpu" else _attend_fused
    lengths = [length for group in prefix_groups for length in group]
    parts = zip(*(states.to(value.dtype).split(lengths, dim=2) for states in (query, key, value)), strict=True)
    outputs = []
    for group in prefix_groups:
        queries, prefix_keys, prefix_values = next(parts)
        outputs.append(attend(queries, prefix_keys, prefix_values, scaling))
        for _row in group[1:]:
            queries, keys, values = next(parts)
            keys, values = torch.cat([prefix_keys, keys], dim=2), torch.cat([prefix_values, values], dim=2)
            outputs.append(attend(queries, keys, values, scaling))
    return torch.cat([output.transpose(1, 2) for output in outputs], dim=1), None


def _attend_fused(query: Any, key: Any, value: Any, scale: float) -> Any:
    asking, known = query.shape[2], key.shape[2]
    visible = torch.ones(asking, known, dtype=torch.bool, device=query.device).tril(known - asking)
    # Given a mask, the fused kernels want as many key heads as query heads.
    key, value = (states.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for states in (key, value))
    return scaled_dot_product_attention(query, key, value, attn_mask=visible, scale=scale)


def _attend_on_cpu(query: Any, key: Any, value: Any, scale: float) -> Any:
    """Plain products, which a CPU does in bfloat16 at twice the speed of torch's fused kernel."""
    (_, heads, asking, width), (_, key_heads, known, _) = query.shape, key.shape
    future = query.new_full((asking, known), -torch.inf).triu(known - asking + 1).repeat(heads // key_heads, 1)
    scores = torch.baddbmm(future, query.reshape(key_heads, len(future), width), key.squeeze(0).mT, alpha=scale)
    return (scores.softmax(-1) @ value.squeeze(0)).view(query.shape)
