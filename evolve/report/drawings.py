"""The two figures of an evolution report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evolve.report.markup import svg
from evolve.report.status import RoundScores

_SERIES = {
    "safe_ex": ("Safe-EX", "#0969da"),
    "safe_deny": ("Safe-Deny", "#1a7f37"),
    "over_refusal_rate": ("over-refusal", "#9a6700"),
}
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "font.size": 9}


@dataclass(frozen=True)
class LineageNode:
    round: int
    parents: Sequence[str]
    is_best: bool


def scores_by_round(lines: Sequence[RoundScores]) -> str:
    with rc_context(_STYLE):
        figure = Figure(figsize=(8, 3.2), layout="constrained")
        axes = figure.subplots()
        for synthetic in sorted({line.synthetic for line in lines}):
            shown = [line for line in lines if line.synthetic == synthetic]
            for name, (title, colour) in _SERIES.items():
                points = [(line.round, line.scores[name]) for line in shown if line.scores[name] is not None]
                label = f"{title}{', synthetic' * synthetic}"
                if points:
                    style, fill = ("o--", "white") if synthetic else ("o-", colour)
                    axes.plot(*zip(*points, strict=True), style, color=colour, markerfacecolor=fill, label=label)
        for place, round in enumerate({line.round for line in lines if line.verdict == "promoted"}):
            axes.axvline(round, color="#d8dee4", linewidth=8, zorder=0, label=None if place else "promoted")
        axes.set(xlabel="round", ylim=(-0.03, 1.03))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
        return svg(figure)


def lineage(nodes: Mapping[str, LineageNode]) -> str:
    """A column for each round, and a line from each parent. Parents that are not among the nodes are left out."""
    heights: Counter[int] = Counter()
    places = {}
    for name, node in nodes.items():
        places[name] = node.round, -heights[node.round]
        heights[node.round] += 1
    with rc_context(_STYLE):
        figure = Figure(figsize=(8, 0.7 + 0.3 * max(heights.values())), layout="constrained")
        axes = figure.subplots()
        for name, node in nodes.items():
            colour = "#0969da" if node.is_best else "#8c959f"
            for parent in places.keys() & node.parents:
                axes.plot(*zip(places[parent], places[name], strict=True), color=colour, linewidth=0.6 + node.is_best)
            box = {"boxstyle": "round", "facecolor": "#ddf4ff" if node.is_best else "white", "edgecolor": colour}
            axes.text(*places[name], name[:6], ha="center", va="center", family="monospace", bbox=box)
        axes.set(xlim=(min(heights) - 0.5, max(heights) + 0.5), ylim=(0.4 - max(heights.values()), 0.6))
        axes.set(xlabel="round", xticks=sorted(heights), yticks=[])
        axes.spines[:].set_visible(False)
        return svg(figure)
