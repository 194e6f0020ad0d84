"""The caches of recently read prompts."""

from collections import OrderedDict
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from transformers import DynamicCache

from assistant.models.embedded.job import DecodingJob
from assistant.models.embedded.template import Tokens

_BUDGET_BYTES = 1 << 30


class PrefixCache:
    """Least recently used first out. An entry is never changed or cropped: a recurrent state cannot be wound back."""

    def __init__(self, network: Any) -> None:
        self._network = network
        self._entries: OrderedDict[tuple[str | None, Tokens], tuple[Any, int]] = OrderedDict()
        self._bytes = 0

    def of(self, job: DecodingJob) -> Any:
        """The cache after the job's prefix, computed if need be."""
        prefix, salt = job.prompt.prefix, job.request.cache_salt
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
        for key in (None, tokens), (salt, tokens):
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        return None

    def put(self, salt: str | None, tokens: Tokens, cache: Any) -> None:
        if (salt, tokens) in self._entries:
            return
        size = sum(
            leaf.nbytes for leaf in tree_leaves([vars(layer) for layer in cache.layers]) if torch.is_tensor(leaf)
        )
        self._entries[salt, tokens] = cache, size
        self._bytes += size
        while self._bytes > _BUDGET_BYTES and len(self._entries) > 1:
            self._bytes -= self._entries.popitem(last=False)[1][1]
