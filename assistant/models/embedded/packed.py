"""Batching for models with full attention only, on a CPU, where padding and copying cost as much as real work.

The next tokens of all jobs, prompt or reply, go through the network as one packed row. Only attention tells them apart:
a token attends to its prefix, which is held once however many jobs share it, and to its own job's cache. So jobs
join and leave at any step, and nothing is padded.
"""

from collections.abc import Iterator
from copy import copy
from itertools import groupby
from typing import Any

import torch
from transformers import AttentionInterface, DynamicCache
from transformers.cache_utils import DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from assistant.models.embedded.job import Branch, DecodingJob
from assistant.models.embedded.prefixes import PrefixCache
from assistant.models.embedded.sampling import sample

_PROMPT_TOKENS_A_STEP = 256
# Up to so many tokens, a step waits on memory and not on arithmetic, so speculated tokens come almost free.
_FREE_TOKENS = 6
# Architectures whose attention is the plain kind that `_attend` computes, and that pass keywords down to it.
_MODEL_TYPES = {"granite", "granitemoehybrid", "llama", "mistral", "qwen2", "qwen3", "smollm3"}


class _Sequence:
    """A job's part of the packed row. Its cache holds the prompt after the prefix, then the tokens of all branches."""

    def __init__(self, job: DecodingJob, prefix: Any, cache: Any) -> None:
        self.job = job
        self.prefix = prefix
        self.cache = cache
        self.reading = True
        self.speculated: list[int] = []
        self._read_on()

    def _read_on(self) -> None:
        read = self.cache.get_seq_length()
        self.tokens = list(self.job.prompt.rest[read : read + _PROMPT_TOKENS_A_STEP])
        self.positions = [len(self.job.prompt.prefix) + read + offset for offset in range(len(self.tokens))]
        self.visible = torch.ones(len(self.tokens), read + len(self.tokens), dtype=torch.bool).tril(read)

    @property
    def outputs(self) -> int:
        """How many of this step's tokens, counted from the end, need logits."""
        return int(self.positions[-1] + 1 == len(self.job.prompt)) if self.reading else len(self.tokens)

    def speculate(self, most: int) -> None:
        """Add likely tokens to this step. Each that is right saves a step, and no later token sees the others."""
        self.speculated = [] if self.reading else self.job.speculate(most)
        if count := len(self.speculated):
            self.tokens += self.speculated
            self.positions += range(self.positions[-1] + 1, self.positions[-1] + 1 + count)
            chain = torch.ones(count + 1, count, dtype=torch.bool).tril(-1)
            self.visible = torch.cat([self.visible.expand(count + 1, -1), chain], dim=1)

    def advance(self, logits: Any) -> None:
        if not len(logits):
            self._read_on()
            return
        self.reading = False
        open_branches = len(logits) - len(self.speculated)
        right = 0
        branches = self.job.advance(sample(logits[:open_branches], self.job.draws()))
        while right < len(self.speculated) and branches == [Branch(0, self.speculated[right])]:
            right += 1
            branches = self.job.advance(sample(logits[right : right + 1], self.job.draws()))
        first = len(self.tokens) - len(logits) + right
        ancestors = self.visible[[first + branch.parent for branch in branches]]
        self.visible = torch.cat([ancestors, torch.eye(len(branches), dtype=torch.bool)], dim=1)
        self.tokens = [branch.token for branch in branches]
        self.positions = [self.positions[first] + 1] * len(branches)


class PackedBatch:
    default_size = 256

    @staticmethod
    def suits(network: Any) -> bool:
        return network.config.model_type in _MODEL_TYPES and all(
            type(layer) is DynamicLayer for layer in DynamicCache(config=network.config).layers
        )

    def __init__(self, network: Any) -> None:
        AttentionInterface.register("rolesql_packed", _attend)
        network.set_attn_implementation("rolesql_packed")
        self._network = network
        self._prefixes = PrefixCache(network)
        self._sequences: list[_Sequence] = []

    def add(self, job: DecodingJob) -> None:
        prefix = self._prefixes.of(job)
        # A request for more samples, or for a repair, begins with the prompt of the draft before it.
        if read := self._prefixes.longest(job.request.cache_salt, _key(job), len(job.prompt.prefix) + 1):
            job.cached_tokens += read.get_seq_length()
        cache = _view(read) if read else DynamicCache(config=self._network.config)
        self._sequences.append(_Sequence(job, prefix, cache))

    def step(self) -> None:
        self._sequences = [sequence for sequence in self._sequences if not sequence.job.is_done]
        sequences = sorted(_next_in_turn(self._sequences), key=lambda sequence: id(sequence.prefix))
        if not sequences:
            return
        tokens: list[int] = []
        wanted: list[int] = []
        spare = _FREE_TOKENS - sum(len(sequence.tokens) for sequence in sequences)
        for sequence in sequences:
            sequence.speculate(spare // len(sequences))
            tokens += sequence.tokens
            wanted += range(len(tokens) - sequence.outputs, len(tokens))
        logits = self._network(
            input_ids=torch.tensor([tokens]),
            position_ids=torch.tensor([[position for sequence in sequences for position in sequence.positions]]),
            use_cache=False,
            logits_to_keep=torch.tensor(wanted or [0]),
            layout=_StepLayout(sequences, self._network),
        ).logits[0, : len(wanted)]
        for sequence, rows in zip(sequences, logits.split([sequence.outputs for sequence in sequences]), strict=True):
            if sequence.reading and len(rows):
                read = _view(sequence.cache)
                read.crop(-1)  # the last token is read again, for its logits
                self._prefixes.put(sequence.job.request.cache_salt, _key(sequence.job), read)
            sequence.advance(rows)


def _next_in_turn(sequences: list[_Sequence]) -> Iterator[_Sequence]:
    """All that are writing, and the first of those that read. A longer row is no faster, and takes more memory."""
    room = _PROMPT_TOKENS_A_STEP
    for sequence in sequences:
        if not sequence.reading:
            yield sequence
        elif room > 0:
            room -= len(sequence.tokens)
            yield sequence


def _key(job: DecodingJob) -> tuple[int, ...]:
    """Names the cache of what follows a prefix. No token is -1, so no prefix has this name."""
    return (*job.prompt.prefix, -1, *job.prompt.rest[:-1])


def _view(cache: Any) -> Any:
    """A cache of its own over the same tensors, which growing and cropping replace and never write to."""
    view = copy(cache)
    view.layers = [copy(layer) for layer in cache.layers]
    return view


class _StepLayout:
    """What every layer needs to know of one step. Queries that share a key head are laid out as further tokens."""

    def __init__(self, sequences: list[_Sequence], network: Any) -> None:
        group = network.config.num_attention_heads // network.config.num_key_value_heads
        self.caches = [sequence.cache for sequence in sequences]
        self.tokens = [len(sequence.tokens) for sequence in sequences]
        self.queries = [count * group for count in self.tokens]
        self.masks = [
            torch.where(sequence.visible, 0.0, -torch.inf).to(network.dtype).repeat_interleave(group, 0)
            for sequence in sequences
        ]
        runs = [list(run) for _, run in groupby(sequences, key=lambda sequence: id(sequence.prefix))]
        self.prefixes = [run[0].prefix for run in runs]
        self.queries_by_prefix = [sum(len(sequence.tokens) for sequence in run) * group for run in runs]


def _attend(
    module: Any, query: Any, key: Any, value: Any, mask: Any, *, scaling: float, layout: Any = None, **rest: Any
) -> tuple[Any, None]:
    if layout is None:  # a prefix, read alone
        return sdpa_attention_forward(module, query, key, value, mask, scaling=scaling, **rest)[0], None
    # The kernel behind `scaled_dot_product_attention`. Called directly, it also returns each softmax's log-sum.
    kernel = torch._scaled_dot_product_flash_attention_for_cpu
    layer, key_heads, (_, heads, length, width) = module.layer_idx, key.shape[1], query.shape
    query = query.unflatten(1, (key_heads, -1)).transpose(2, 3).reshape(1, key_heads, -1, width)

    pieces = query.split(layout.queries, 2), key.split(layout.tokens, 2), value.split(layout.tokens, 2)
    own, own_sum = _joined(
        kernel(queries, *cache.layers[layer].update(keys, values), attn_mask=visible, scale=scaling)
        for queries, keys, values, cache, visible in zip(*pieces, layout.caches, layout.masks, strict=True)
    )
    shared, shared_sum = _joined(
        kernel(queries, prefix.layers[layer].keys, prefix.layers[layer].values, scale=scaling)
        if prefix.get_seq_length()
        else (queries, torch.full(queries.shape[:-1], -torch.inf))
        for queries, prefix in zip(query.split(layout.queries_by_prefix, 2), layout.prefixes, strict=True)
    )
    # Weighting two softmaxes by their sums gives the one softmax over both.
    output = torch.lerp(own, shared, (shared_sum - own_sum).sigmoid()[..., None].to(own.dtype))
    return output.unflatten(2, (length, -1)).transpose(1, 2).reshape(1, length, heads, width), None


def _joined(results: Any) -> tuple[Any, Any]:
    outputs, sums = zip(*results, strict=True)
    return torch.cat(outputs, 2), torch.cat(sums, 2)
