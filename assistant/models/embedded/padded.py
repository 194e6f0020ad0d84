"""Batching for models with full attention only, on a GPU, where a pass costs about the same whatever it holds.

Every branch of every job is a row of one padded batch, so a step is one pass. New jobs read their prompts together,
behind copies of their prefixes, and then join the rows that are writing.
"""

from itertools import groupby
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from assistant.models.embedded.job import DecodingJob
from assistant.models.embedded.prefixes import PrefixCache

_PROMPT_TOKENS_A_PASS = 256
# Not cuDNN's, which compiles a kernel for each new length.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class _PaddedRows:
    """A cache, and for each row which of its places hold a token."""

    def __init__(self, cache: Any, filled: Any) -> None:
        self.cache, self.filled = cache, filled

    @classmethod
    def joined(cls, network: Any, parts: list["_PaddedRows"]) -> "_PaddedRows":
        """Aligned at their ends, less the places that no row fills. A cache of one row is copied to all of its part."""
        config, used = network.config, [part.filled.any(0) for part in parts]
        rows, length = sum(len(part.filled) for part in parts), max(int(places.sum()) for places in used)
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = 2 * config.num_hidden_layers, rows, config.num_key_value_heads, length, width
        states = torch.zeros(shape, dtype=network.dtype, device=network.device)
        filled, first = torch.zeros(rows, length, dtype=torch.bool), 0
        for part, places in zip(parts, used, strict=True):
            its_rows, start = slice(first, first + len(part.filled)), length - int(places.sum())
            if start < length:
                its_states = torch.stack(
                    [tensor for layer in part.cache.layers for tensor in (layer.keys, layer.values)]
                )
                states[:, its_rows, :, start:] = its_states[..., places.nonzero()[:, 0].to(network.device), :]
                filled[its_rows, start:] = part.filled[:, places]
            first = its_rows.stop
        return cls(DynamicCache(zip(states[::2], states[1::2], strict=True), config=config), filled)

    def read(self, network: Any, tokens: Any) -> Any:
        """The logits after the last column. A token of -1 is padding."""
        self.filled = torch.cat([self.filled, tokens >= 0], dim=1)
        positions = (self.filled.cumsum(1)[:, -tokens.shape[1] :] - 1).clamp(min=0)
        inputs = {"input_ids": tokens.clamp(min=0), "position_ids": positions, "attention_mask": self.filled}
        on_device = {name: tensor.to(network.device) for name, tensor in inputs.items()}
        return network(**on_device, cache=self.cache, use_cache=True, logits_to_keep=1).logits[:, -1]

    def keep(self, rows: list[int]) -> None:
        """As in beam search, one reordering both drops the rows that ended and copies those that forked."""
        if rows != list(range(len(self.filled))):
            self.filled = self.filled[rows]
            self.cache.reorder_cache(torch.tensor(rows, device=self.cache.layers[0].keys.device))


class PaddedBatch:
    default_size = 64  # each row holds its own copy of the prefix

    def __init__(self, network: Any) -> None:
        self._network = network
        self._prefixes = PrefixCache(network)
        self._pending: list[tuple[DecodingJob, Any]] = []
        self._next: dict[DecodingJob, list[int]] = {}  # the next input of each row, in the rows' order
        self._rows: _PaddedRows | None = None

    def add(self, job: DecodingJob) -> None:
        with sdpa_kernel(_KERNELS):
            self._pending.append((job, self._prefixes.of(job)))

    def step(self) -> None:
        # Let go of the rows first, so that a pass that fails leaves none half changed.
        rows, self._rows = self._rows, None
        inputs, self._next = self._next, {}
        with sdpa_kernel(_KERNELS):
            if self._pending:
                read, last_tokens = self._read_pending()
                rows, inputs = _PaddedRows.joined(self._network, [rows, read]) if rows else read, inputs | last_tokens
            if rows is None:
                return
            logits = rows.read(self._network, torch.tensor([[token] for its in inputs.values() for token in its])).cpu()

        parents, first, following = [], 0, {}
        for job, its_logits in zip(inputs, logits.split(list(map(len, inputs.values()))), strict=True):
            if branches := [] if job.is_done else job.advance(its_logits):
                parents += [first + branch.parent for branch in branches]
                following[job] = [branch.token for branch in branches]
            first += len(its_logits)
        if parents:
            rows.keep(parents)
            self._rows, self._next = rows, following

    def _read_pending(self) -> tuple[_PaddedRows, dict[DecodingJob, list[int]]]:
        """All of each prompt but its last token, which goes in with the step of the other rows."""
        pending, self._pending = sorted(self._pending, key=lambda entry: id(entry[1])), []
        groups = [list(group) for _, group in groupby(pending, key=lambda entry: id(entry[1]))]
        prefixes = [
            _PaddedRows(group[0][1], torch.ones(len(group), group[0][1].get_seq_length(), dtype=torch.bool))
            for group in groups
        ]
        rows = _PaddedRows.joined(self._network, prefixes)
        rests = [torch.tensor(job.prompt.rest[:-1], dtype=torch.long) for job, _ in pending]
        tokens = pad_sequence(rests, batch_first=True, padding_value=-1)
        for start in range(0, tokens.shape[1], _PROMPT_TOKENS_A_PASS):
            rows.read(self._network, tokens[:, start : start + _PROMPT_TOKENS_A_PASS])
        return rows, {job: [job.prompt.rest[-1]] for job, _ in pending}
