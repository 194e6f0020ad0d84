"""Batching for any model on any device, hybrid ones included: each branch of each job is a row, and a step is one pass.

Padding would run through a recurrent layer's state, so no input is ever padded. Only attention's caches are, at their
start, which lets rows of any length and any prefix join at any step. New jobs whose prompts are about equally long read
them together. A row that then has some prompt left reads it a token a step, while the others write.
"""

from copy import copy, deepcopy
from itertools import groupby, islice
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad
from transformers import cache_utils

from assistant.models.embedded.job import DecodingJob
from assistant.models.embedded.prefixes import PrefixCache
from assistant.models.embedded.sampling import sample
from assistant.models.embedded.template import Tokens

_LENGTH_SPREAD = 24
_PROMPT_TOKENS_A_PASS = 256
# Not cuDNN's, which compiles a kernel for each new length.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# The kinds of cache whose whole state `_joined_layer` knows.
_JOINABLE = {
    cache_utils.DynamicLayer,
    cache_utils.DynamicSlidingWindowLayer,
    cache_utils.LinearAttentionLayer,
    cache_utils.LinearAttentionAndFullAttentionLayer,
    cache_utils.LinearAttentionAndSlidingWindowAttentionLayer,
}


class _Row(NamedTuple):
    job: DecodingJob
    length: int
    """How many tokens it has read."""
    unread: Tokens
    """What is left of its prompt, or else the token that it chose last."""


class _Group:
    """Rows that share a cache, in which they all end at the last place. A job's rows are next to each other."""

    def __init__(self, rows: list[_Row], cache: Any, places: int) -> None:
        self.rows, self.cache, self.places = rows, cache, places

    def step(self, network: Any) -> None:
        """Read as many tokens as every row has, and choose the next for the rows that have no more."""
        count = min(len(row.unread) for row in self.rows)
        for start in range(0, count, _PROMPT_TOKENS_A_PASS):
            logits = self._read(network, min(count - start, _PROMPT_TOKENS_A_PASS))

        running = [(index, row) for index, row in enumerate(self.rows) if not row.job.is_done]
        following = [(index, row) for index, row in running if row.unread]
        if writing := [index for index, row in running if not row.unread]:
            jobs = [(job, list(indices)) for job, indices in groupby(writing, key=lambda index: self.rows[index].job)]
            picks = iter(sample(logits[writing], [draw for job, _ in jobs for draw in job.draws()]))
            for job, indices in jobs:
                for parent, token in job.advance(list(islice(picks, len(indices)))):
                    following.append((indices[parent], self.rows[indices[parent]]._replace(unread=(token,))))
        following.sort(key=lambda entry: entry[0])
        # As in beam search, one reordering both drops the rows that ended and copies those that forked.
        if (parents := [index for index, _ in following]) and parents != list(range(len(self.rows))):
            self.cache.reorder_cache(torch.tensor(parents, device=network.device))
        self.rows = [row for _, row in following]

    def _read(self, network: Any, count: int) -> Any:
        tokens = torch.tensor([row.unread[:count] for row in self.rows], device=network.device)
        starts = torch.tensor([[self.places - row.length] for row in self.rows], device=network.device)
        self.rows = [_Row(row.job, row.length + count, row.unread[count:]) for row in self.rows]
        self.places += count
        positions = torch.arange(self.places, device=network.device) - starts
        return network(
            input_ids=tokens,
            position_ids=positions[:, -count:],
            attention_mask=positions >= 0,
            cache=self.cache,
            use_cache=True,
            logits_to_keep=1,
        ).logits[:, -1]


class PaddedBatch:
    def __init__(self, network: Any) -> None:
        self.default_size = 32 if network.device.type == "cpu" else 64  # each row holds its own copy of the prefix
        self._network = network
        self._prefixes = PrefixCache(network)
        self._new: list[_Group] = []
        self._running: list[_Group] = []

    def add(self, job: DecodingJob) -> None:
        with sdpa_kernel(_KERNELS):
            prefix = self._prefixes.of(job)
        length = len(job.prompt.prefix)
        self._new.append(_Group([_Row(job, length, job.prompt.rest)], prefix, length))

    def step(self) -> None:
        # Let go of the rows first, so that a pass that fails leaves none half changed.
        new, self._new = self._new, []
        running, self._running = self._running, []
        with sdpa_kernel(_KERNELS):
            for alike in _by_length(new):
                running.append(group := _joined(alike))
                group.step(self._network)
            running = [group for group in running if group.rows]
            if len(running) > 1 and all(map(_can_join, running)):
                running = [_joined(running)]
            for group in running:
                group.step(self._network)
        self._running = [group for group in running if group.rows]


def _by_length(new: list[_Group]) -> list[list[_Group]]:
    def unread(group: _Group) -> int:
        return len(group.rows[0].unread)

    batches = [[group] for group in new if not _can_join(group)]
    shortest = None
    for group in sorted(filter(_can_join, new), key=unread):
        if shortest is None or unread(group) > shortest + _LENGTH_SPREAD:
            shortest = unread(group)
            batches.append([])
        batches[-1].append(group)
    return batches


def _can_join(group: _Group) -> bool:
    return group.places > 0 and all(type(layer) in _JOINABLE for layer in group.cache.layers)


def _joined(groups: list[_Group]) -> _Group:
    """With a cache of its own, so that a prefix's is never written to."""
    rows = [row for group in groups for row in group.rows]
    if len(groups) == 1:
        return _Group(rows, deepcopy(groups[0].cache), groups[0].places)
    cache, places = copy(groups[0].cache), max(row.length for row in rows)
    cache.layers = [
        _joined_layer(layers, places) for layers in zip(*(group.cache.layers for group in groups), strict=True)
    ]
    return _Group(rows, cache, places)


def _joined_layer(layers: tuple[Any, ...], places: int) -> Any:
    joined = copy(layers[0])
    if isinstance(joined, cache_utils.DynamicLayer) and joined.is_initialized:
        kept = min(places, max(layer.keys.shape[-2] for layer in layers))  # a window may keep fewer

        def aligned(states: Any) -> Any:
            return pad(states, (0, 0, kept - states.shape[-2], 0))  # cuts, where every row begins with padding

        joined.keys = torch.cat([aligned(layer.keys) for layer in layers])
        joined.values = torch.cat([aligned(layer.values) for layer in layers])
    if isinstance(joined, cache_utils.DynamicSlidingWindowLayer):
        joined.cumulative_length = places
    if isinstance(joined, cache_utils.LinearAttentionLayer):
        joined.conv_states = _stacked([layer.conv_states for layer in layers])
        joined.recurrent_states = _stacked([layer.recurrent_states for layer in layers])
        joined.cumulative_length_linear = torch.full_like(joined.cumulative_length_linear, places)
    return joined


def _stacked(states: list[dict[int, Any]]) -> dict[int, Any]:
    return {key: None if first is None else torch.cat([its[key] for its in states]) for key, first in states[0].items()}
