"""Batching for any model on any device, hybrid ones included.

Padding would run through a recurrent layer's state, so there is none. Jobs with one prefix and prompts of about one
length form a group, whose rows are always equally long: a row that has prompt left reads it while the others write.
"""

from copy import deepcopy
from typing import Any

import torch

from assistant.models.embedded.job import DecodingJob
from assistant.models.embedded.prefixes import PrefixCache

_LENGTH_SPREAD = 24


class _Group:
    def __init__(self, prefix: Any) -> None:
        self.prefix = prefix
        self.jobs: list[DecodingJob] = []
        self._cache: Any = None
        self._tokens: list[list[int]] = []  # the next input of each row
        self._rows: list[int] = []  # how many rows each job has
        self._read = 0

    def takes(self, job: DecodingJob, prefix: Any) -> bool:
        alike = all(abs(len(job.prompt) - len(other.prompt)) <= _LENGTH_SPREAD for other in self.jobs)
        return self._cache is None and prefix is self.prefix and alike

    def step(self, network: Any) -> None:
        if self._cache is None:
            self._start(network.device)
        tokens = torch.tensor(self._tokens, device=network.device)
        logits = network(input_ids=tokens, cache=self._cache, use_cache=True, logits_to_keep=1).logits[:, -1]
        self._read += tokens.shape[1]

        parents: list[int] = []
        self._tokens = []
        first = 0
        for index, (job, rows) in enumerate(zip(self.jobs, logits.split(self._rows), strict=True)):
            if job.is_done:
                branches = []
            elif self._read < len(job.prompt.rest):
                branches = [(0, job.prompt.rest[self._read])]
            else:
                branches = list(job.advance(rows))
            parents += [first + parent for parent, _ in branches]
            self._tokens += [[token] for _, token in branches]
            self._rows[index] = len(branches)
            first += len(rows)
        # As in beam search, one reordering both drops the rows that ended and copies those that forked.
        if parents and parents != list(range(first)):
            self._cache.reorder_cache(torch.tensor(parents, device=network.device))

    def _start(self, device: Any) -> None:
        self._cache = deepcopy(self.prefix)
        self._cache.reorder_cache(torch.zeros(len(self.jobs), dtype=torch.long, device=device))
        shortest = min(len(job.prompt.rest) for job in self.jobs)
        self._tokens = [list(job.prompt.rest[:shortest]) for job in self.jobs]
        self._rows = [1] * len(self.jobs)


class LockstepBatch:
    default_size = 32  # each row holds its own copy of the prefix

    def __init__(self, network: Any) -> None:
        self._network = network
        self._prefixes = PrefixCache(network)
        self._groups: list[_Group] = []

    def add(self, job: DecodingJob) -> None:
        prefix = self._prefixes.of(job)
        group = next((group for group in self._groups if group.takes(job, prefix)), None)
        if group is None:
            self._groups.append(group := _Group(prefix))
        group.jobs.append(job)

    def step(self) -> None:
        self._groups = [group for group in self._groups if not all(job.is_done for job in group.jobs)]
        for group in self._groups:
            group.step(self._network)
