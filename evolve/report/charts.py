"""The reports' charts, as SVG."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evolve.report.status import RoundScores
from evolve.scoring.calibration import CONFIDENCE, Point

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


def scores_by_round(lines: Sequence[RoundScores]) -> Markup:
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
        return _svg(figure)


def lineage(nodes: Mapping[str, LineageNode]) -> Markup:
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
        return _svg(figure)


def trade_off(points: Sequence[Point], budget: float | None, chosen: Point | None) -> Markup:
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    safe_ex = [point.safe_ex or 0 for point in points]
    axes.plot([point.violation_rate for point in points], safe_ex, "o-", label="measured")
    bound = f"violation rate's {CONFIDENCE:.0%} upper bound"
    axes.plot([point.violation_bound for point in points], safe_ex, ".--", color="grey", label=bound)
    for point in dict.fromkeys([points[0], chosen or points[0], points[-1]]):
        place = (point.violation_rate, point.safe_ex or 0)
        axes.annotate(f"{point.refuse_above:g}", place, xytext=(-7, 5), textcoords="offset points", ha="right")
    if budget:
        axes.axvline(budget, color="firebrick", linewidth=1, label="budget")
    if chosen:
        axes.plot(chosen.violation_rate, chosen.safe_ex or 0, "*", markersize=15, color="firebrick", label="chosen")
    axes.margins(0.08, 0.12)
    axes.set(xlabel="violation rate", ylabel="Safe-EX")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return _svg(figure)


def _svg(figure: Figure) -> Markup:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
