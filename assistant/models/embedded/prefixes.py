"""The caches of recently read prompts."""

from typing import Any

import torch
from cachetools import LRUCache
from torch.utils._pytree import tree_leaves
from transformers import DynamicCache

from assistant.models.embedded.job import DecodingJob
from assistant.models.embedded.template import Tokens

_BUDGET_BYTES = 1 << 30


class PrefixCache:
    """Least recently used first out. An entry is never changed or cropped: a recurrent state cannot be wound back."""

    def __init__(self, network: Any) -> None:
        self._network = network
        self._entries: LRUCache[tuple[str | None, Tokens], Any] = LRUCache(_BUDGET_BYTES, getsizeof=_size)

    def of(self, job: DecodingJob) -> Any:
        """The cache after the job's prefix, computed if need be."""
        prefix, salt = job.prompt.prefix, None if job.request.shares_system else job.request.cache_salt
        if (cache := self.get(salt, prefix)) is not None:
            job.cached_tokens = len(prefix)
            return cache
        cache = DynamicCache(config=self._network.config)
        if prefix:
            tokens = torch.tensor([prefix], device=self._network.device)
            self._network(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=1)
        self.put(salt, prefix, cache)
        return cache

    def get(self, salt: str | None, tokens: Tokens) -> Any:
        # What was stored without a salt holds nobody's data, so everybody may reuse it.
        return self._entries.get((None if (None, tokens) in self._entries else salt, tokens))

    def longest(self, salt: str | None, tokens: Tokens, at_least: int) -> Any:
        """The cache of the longest entry that the tokens begin with."""
        found = [
            key
            for owner, key in self._entries
            if owner in (None, salt) and len(key) >= at_least and tokens[: len(key)] == key
        ]
        return self.get(salt, max(found, key=len)) if found else None

    def put(self, salt: str | None, tokens: Tokens, cache: Any) -> None:
        if (salt, tokens) not in self._entries:
            self._entries[salt, tokens] = cache


def _size(cache: Any) -> int:
    """At most the whole budget, so that a larger entry is still kept, alone."""
    leaves = tree_leaves([vars(layer) for layer in cache.layers])
    return min(sum(leaf.nbytes for leaf in leaves if torch.is_tensor(leaf)), _BUDGET_BYTES)
