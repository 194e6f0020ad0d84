"""Choosing the next tokens where the logits are, so that a GPU sends back a few numbers and not a row for each."""

from typing import Any, NamedTuple

import numpy as np
import torch


class Draw(NamedTuple):
    """How to choose from one row of logits."""

    allowed: bytes | None
    """A bit for each token, from a grammar."""
    temperature: float
    randoms: list[float]
    """One for each sample that shares the row."""


class Pick(NamedTuple):
    token: int
    logprob: float


def sample(logits: Any, draws: list[Draw]) -> list[list[Pick]]:
    """For each row, what each of its samples picks."""
    logits = logits.cpu() if logits.is_mps else logits  # it has no float64
    logprobs = logits.float().log_softmax(-1)
    scores = _allowed_only(logprobs, draws)
    most = max(len(draw.randoms) for draw in draws)
    best, tokens = scores.max(-1, keepdim=True)
    tokens = tokens.repeat(1, most)
    if rows := [row for row, draw in enumerate(draws) if draw.temperature]:
        weights = scores[rows].double()
        temperatures = weights.new_tensor([[draws[row].temperature] for row in rows])
        randoms = weights.new_tensor([(draws[row].randoms * most)[:most] for row in rows])
        cumulative = weights.sub_(best[rows]).div_(temperatures).exp_().cumsum_(-1)
        # Logits that are not numbers would give a place past the end, and on a GPU that ends the process's work there.
        tokens[rows] = torch.searchsorted(cumulative, randoms * cumulative[:, -1:]).clamp_(max=logits.shape[1] - 1)
    chosen = zip(draws, tokens.tolist(), logprobs.gather(1, tokens).tolist(), strict=True)
    return [list(map(Pick, row[: len(draw.randoms)], values)) for draw, row, values in chosen]


def _allowed_only(logprobs: Any, draws: list[Draw]) -> Any:
    if not any(draw.allowed for draw in draws):
        return logprobs
    size = logprobs.shape[1]
    width = -(-size // 8)
    packed = np.frombuffer(b"".join((draw.allowed or b"\xff" * width)[:width] for draw in draws), np.uint8)
    bits = np.unpackbits(packed.reshape(len(draws), width), axis=1, count=size, bitorder="little")
    return logprobs.where(torch.from_numpy(bits.view(bool)).to(logprobs.device), -torch.inf)
