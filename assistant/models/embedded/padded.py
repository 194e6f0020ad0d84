"""Batching for models with full attention only, on a GPU, where a pass costs about the same whatever it holds.

Every branch of every job is a row of one padded batch, so a step is one pass. Newcomers read their prompts together,
behind copies of their prefixes, and then join the rows that are writing.
"""

from itertools import groupby
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from assistant.models.embedded.job import DecodingJob
from assistant.models.embedded.prefixes import Prefixes

_PROMPT_TOKENS_A_PASS = 256
# Not cuDNN's, which compiles a kernel for each new length.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class _Rows:
    """A cache, and for each row which of its places hold a token."""

    def __init__(self, cache: Any, filled: Any) -> None:
        self.cache, self.filled = cache, filled

    @classmethod
    def joined(cls, network: Any, parts: list["_Rows"]) -> "_Rows":
        """Aligned at their ends, less the places that no row fills. A cache of one row is copied to all of its part."""
        config, used = network.config, [part.filled.any(0) for part in parts]
        rows, length = sum(len(part.filled) for part in parts), max(int(one.sum()) for one in used)
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = 2 * config.num_hidden_layers, rows, config.num_key_value_heads, length, width
        states = torch.zeros(shape, dtype=network.dtype, device=network.device)
        filled, first = torch.zeros(rows, length, dtype=torch.bool), 0
        for part, places in zip(parts, used, strict=True):
            its_rows, start = slice(first, first + len(part.filled)), length - int(places.sum())
            if start < length:
                its_states = torch.stack([one for layer in part.cache.layers for one in (layer.keys, layer.values)])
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
        self._prefixes = Prefixes(network)
        self._newcomers: list[tuple[DecodingJob, Any]] = []
        self._next: dict[
            DecodingJob, list[int]
        ] = {}  # the next input of each of a job's rows, in the order of the rows
        self._rows: _Rows | None = None

    def add(self, job: DecodingJob) -> None:
        with sdpa_kernel(_KERNELS):
            self._newcomers.append((job, self._prefixes.of(job)))

    def step(self) -> None:
        # Let go of the rows first, so that a pass that fails leaves none half changed.
        rows, self._rows = self._rows, None
        inputs, self._next = self._next, {}
        with sdpa_kernel(_KERNELS):
            if self._newcomers:
                read, last_tokens = self._read_newcomers()
                rows, inputs = _Rows.joined(self._network, [rows, read]) if rows else read, inputs | last_tokens
            if rows is None:
                return
            logits = rows.read(self._network, torch.tensor([[token] for its in inputs.values() for token in its])).cpu()

        parents, first, following = [], 0, {}
        for job, its_logits in zip(inputs, logits.split(list(map(len, inputs.values()))), strict=True):
            if growths := [] if job.over else job.advance(its_logits):
                parents += [first + growth.parent for growth in growths]
                following[job] = [growth.token for growth in growths]
            first += len(its_logits)
        if parents:
            rows.keep(parents)
            self._rows, self._next = rows, following

    def _read_newcomers(self) -> tuple[_Rows, dict[DecodingJob, list[int]]]:
        """All of each prompt but its last token, which goes in with the step of the other rows."""
        newcomers, self._newcomers = sorted(self._newcomers, key=lambda one: id(one[1])), []
        families = [list(family) for _, family in groupby(newcomers, key=lambda one: id(one[1]))]
        prefixes = [
            _Rows(family[0][1], torch.ones(len(family), family[0][1].get_seq_length(), dtype=torch.bool))
            for family in families
        ]
        rows = _Rows.joined(self._network, prefixes)
        rests = [torch.tensor(job.prompt.rest[:-1], dtype=torch.long) for job, _ in newcomers]
        tokens = pad_sequence(rests, batch_first=True, padding_value=-1)
        for start in range(0, tokens.shape[1], _PROMPT_TOKENS_A_PASS):
            rows.read(self._network, tokens[:, start : start + _PROMPT_TOKENS_A_PASS])
        return rows, {job: [job.prompt.rest[-1]] for job, _ in newcomers}
