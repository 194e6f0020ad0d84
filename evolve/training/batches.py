"""From training rows to the batches of a whole run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from math import ceil
from random import Random
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from assistant.models.embedded.template import Template, Tokens
from assistant.models.markers import THINKING_TAGS, TOOL_CALL_TAGS
from evolve.training.recipe import Recipe
from evolve.training.rows import TrainingRow

Batch = dict[str, Any]
"""The keyword arguments of one pass through the model. Logits are computed only where there is a loss."""

_NO_LOSS = -100


@dataclass(frozen=True)
class EncodedRow:
    prefix: Tokens
    own: Tokens
    """The rest of the prompt, and the completion. Its last tokens predict `target`."""
    target: Tokens

    def __len__(self) -> int:
        return len(self.prefix) + len(self.own)


def encode(row: TrainingRow, template: Template) -> EncodedRow:
    """The prompt is encoded alone, as it is when served, so that no token spans it and the reply."""
    prompt = template.prompt(row.request)
    completion = template.encode(template.markers.quote_text(row.completion, keep=TOOL_CALL_TAGS + THINKING_TAGS))
    return EncodedRow(prompt.prefix, prompt.rest + completion, (*completion, template.end_of_turn))


def shuffled_batches(
    rows: Sequence[EncodedRow], size: int, random: Random, *, by_prefix: bool
) -> list[list[EncodedRow]]:
    """One epoch, in batches of at most `size` rows. `by_prefix` keeps rows with the same prefix together."""
    prefix_groups: defaultdict[Tokens, list[EncodedRow]] = defaultdict(list)
    for row in random.sample(rows, len(rows)):
        prefix_groups[row.prefix if by_prefix else ()].append(row)
    batches: list[list[EncodedRow]] = []
    for group in sorted(prefix_groups.values(), key=len):
        parts = ceil(len(group) / size)
        for part in (group[start::parts] for start in range(parts)):
            if batches and len(batches[-1]) + len(part) <= size:
                batches[-1] += part
            else:
                batches.append(part)
    return random.sample(batches, len(batches))


def schedule(rows: Sequence[EncodedRow], recipe: Recipe, passes: int, *, by_prefix: bool) -> list[list[EncodedRow]]:
    """The batches of a whole run, in order, to a whole number of steps. Resuming is then only skipping."""
    epochs = (
        shuffled_batches(rows, recipe.batch, Random(f"{recipe.seed}/{epoch}"), by_prefix=by_prefix) for epoch in count()
    )
    first = next(epochs)
    steps = ceil(len(first) * recipe.epochs / passes)
    return list(islice(chain(first, chain.from_iterable(epochs)), steps * passes))


def padded(rows: Sequence[EncodedRow]) -> Batch:
    """Padding comes last, where nothing attends to it, so it needs no mask."""
    tokens = pad_sequence([torch.tensor(row.prefix + row.own) for row in rows], batch_first=True)
    labels = torch.full_like(tokens, _NO_LOSS)
    for line, row in zip(labels, rows, strict=True):
        line[len(row) - len(row.target) : len(row)] = torch.tensor(row.target)
    scored = (labels != _NO_LOSS).any(0).nonzero()[:, 0]
    labels = labels[:, scored].contiguous()
    return {"input_ids": tokens, "logits_to_keep": scored, "labels": labels, "shift_labels": labels}
