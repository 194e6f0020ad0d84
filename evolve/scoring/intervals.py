"""Estimates with 95% intervals that count a cluster once, however many rows it has."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]
Estimate = tuple[float, Interval]


def clustered_interval(parts: Sequence[int], wholes: Sequence[int]) -> Interval:
    """Wilson's interval for sum(parts) / sum(wholes), at the sample size that the clusters are worth."""
    total, clusters = sum(wholes), sum(whole > 0 for whole in wholes)
    share = sum(parts) / total
    spread = math.fsum((part - share * whole) ** 2 for part, whole in zip(parts, wholes, strict=True))
    size: float = clusters  # with no spread to go by, a cluster is worth one row
    if clusters > 1 and spread > 1e-9:
        size = min(total, share * (1 - share) * total**2 / spread * (clusters - 1) / clusters)
    return _wilson(share, size)


def clustered_auroc(rows: Collection[tuple[str, float, bool]]) -> Estimate | None:
    """The chance that a right row has a higher score than a wrong one; a tie counts half. None without both kinds.

    A row is its cluster, its score, and whether it is right. The variance is DeLong's, summed within clusters.
    """
    scores = {kind: sorted(score for _, score, right in rows if right == kind) for kind in (True, False)}
    if not all(scores.values()):
        return None

    def pairs_won(score: float, right: bool) -> float:
        others = scores[not right]
        below = (bisect_left(others, score) + bisect_right(others, score)) / 2 / len(others)
        return below if right else 1 - below

    area = math.fsum(pairs_won(score, True) for score in scores[True]) / len(scores[True])
    influence: dict[str, float] = defaultdict(float)
    for cluster, score, right in rows:
        influence[cluster] += (pairs_won(score, right) - area) / len(scores[right])
    spread = math.fsum(value**2 for value in influence.values())
    rarer = min(len({cluster for cluster, _, right in rows if right == kind}) for kind in scores)
    size: float = rarer
    if rarer > 1 and spread > 1e-12:
        # A few clusters of one kind can show too little spread. None is worth more than three tosses of a coin.
        size = min(3 * rarer, area * (1 - area) / spread * (rarer - 1) / rarer)
    return area, _wilson(area, size)


def clustered_median(clusters: Collection[Mapping[int, int]]) -> Estimate | None:
    """Of whole numbers, given as how often each occurs in each cluster. Between two, the higher. None of none.

    The interval is Woodruff's: the values below which half of all could lie.
    """
    wholes = [sum(counts.values()) for counts in clusters]
    if not any(wholes):
        return None
    values = sorted({value for counts in clusters for value in counts})
    median = lowest = highest = 0  # positions among the values
    for value in values[:-1]:
        parts = [sum(count for other, count in counts.items() if other <= value) for counts in clusters]
        low, high = clustered_interval(parts, wholes)
        median += sum(parts) * 2 <= sum(wholes)
        lowest += high < 0.5
        highest += low <= 0.5
    return values[median], (values[lowest], values[highest])


def _wilson(share: float, size: float) -> Interval:
    pull = _Z**2 / size
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side) / (1 + pull) for side in (-half, half))
    return min(share, max(0.0, low)), max(share, min(1.0, high))
