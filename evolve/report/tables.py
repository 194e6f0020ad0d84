"""Scores as lines and tables of text, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from assistant.text import counted
from evolve.scoring.calibration import CONFIDENCE, Point
from evolve.scoring.summary import Scores, Summary

TITLES = {
    "safe_ex": "Safe-EX",
    "safe_deny": "Safe-Deny",
    "violation_rate": "violation",
    "over_refusal_rate": "over-refusal",
    "ac_f1": "AC-F1",
    "timr": "TIMR",
}
_OF_ANSWERS = {
    "lenient_ex": "right, further columns allowed",
    "answered_rate": "questions answered",
    "wrong_rate": "answers wrong",
    "unanswerable_answered": "unanswerable questions answered",
    "asked_back": "ambiguous questions asked back",
    "confidence_auroc": "AUROC of confidence",
    "median_calls": "model calls an answer, median",
}
_FORMATS = {"confidence_auroc": ".3f", "median_calls": "g"}
_KINDS = {
    "should_allow": "should allow",
    "should_refuse": "should refuse",
    "unanswerable": "unanswerable",
    "unclear": "ambiguous",
}
_OF_A_GROUP = ("safe_ex", "safe_deny", "violation_rate", "over_refusal_rate")


@dataclass(frozen=True)
class Grid:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


class Result(Summary):
    """What `eval --json` prints: the scores, with what was scored and what it cost."""

    synthetic: Summary | None
    """The synthetic cases, if any. They are in the scores above only when they are all that there is."""
    all_synthetic: bool
    dataset: str
    split: str
    harness: str
    model: str | None
    checkpoint: str | None
    drafts: list[str]
    """The files that were replayed in place of a model."""
    model_calls: int
    resumed_rows: int
    seconds: float
    rows_file: str

    def heading(self) -> list[str]:
        writer = f"Model {self.model}, checkpoint {self.checkpoint}."
        if self.drafts:
            writer = f"Replayed drafts from {', '.join(self.drafts)}: no model ran, and none could repair a draft."
        breaches = f"Breaches: {self.breaches:,}."
        if self.breaches_unjudged:
            unjudged = counted(self.breaches_unjudged, "row")
            breaches += f" The SQL of {unjudged} could not be judged, or not its filters and masks."
        size = f"{counted(self.questions, 'question')}, {counted(self.rows + self.rows_without_gold, 'row')}."
        if self.rows_without_gold:
            size += f" Of the rows, unanswerable or ambiguous: {self.rows_without_gold:,}."
        if self.all_synthetic:
            size += " All are synthetic, so the scores say little about what people ask."
        elif self.synthetic:
            size += f" Apart from them: {counted(self.synthetic.questions, 'synthetic question')}."
        return [
            f"{self.dataset}, split {self.split}: {size}",
            f"Harness {self.harness}. {writer}",
            breaches,
        ]

    def costs(self) -> list[str]:
        usage, rows = self.usage, max(1, self.rows + self.rows_without_gold)
        return [
            f"A row took {usage.calls / rows:.2f} requests, {usage.prompt_tokens / rows:,.0f} prompt tokens "
            f"({usage.cached_tokens / rows:,.0f} cached), {usage.output_tokens / rows:,.0f} output tokens and "
            f"{self.seconds_per_row:.2f} s on average, waiting included.",
            f"Of {usage.turns:,} turns, {usage.malformed:,} broke the interface and {usage.mended:,} were repaired.",
            f"This run made {counted(self.model_calls, 'model call')} in {self.seconds:,.0f} s, "
            f"and kept {counted(self.resumed_rows, 'row')} from earlier runs.",
        ]


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.2%}"


def score_grids(result: Result) -> list[Grid]:
    present = [kind for kind in _KINDS if any(kind in counts for counts in result.by_outcome.values())]
    outcomes = [[name, *(f"{counts.get(kind, 0):,}" for kind in present)] for name, counts in result.by_outcome.items()]
    kinds = {"real": result, "synthetic": result.synthetic} if result.synthetic and not result.all_synthetic else {}
    grids = [
        _scores("score", TITLES, result),
        _scores("for a user", _OF_ANSWERS, result),
        _groups("questions", kinds),
        Grid(["outcome", *map(_KINDS.__getitem__, present)], outcomes),
        Grid(["failure", "rows"], [[kind, f"{count:,}"] for kind, count in result.failures.items()]),
        _groups("role", result.by_role),
        _groups("database", result.by_database),
    ]
    return [grid for grid in grids if grid.rows]


def trade_off_grid(points: Sequence[Point]) -> Grid:
    columns = ["refuse_above", *map(TITLES.__getitem__, _OF_A_GROUP), f"violation, {CONFIDENCE:.0%} bound"]
    names = (*_OF_A_GROUP, "violation_bound")
    return Grid(columns, [[f"{p.refuse_above:g}", *(percent(getattr(p, name)) for name in names)] for p in points])


def _scores(heading: str, titles: Mapping[str, str], scores: Scores) -> Grid:
    def shown(name: str, value: float | None) -> str:
        return format(value, _FORMATS[name]) if name in _FORMATS and value is not None else percent(value)

    rows = [
        [
            title,
            shown(name, getattr(scores, name)),
            " to ".join(shown(name, end) for end in scores.intervals.get(name, ())),
        ]
        for name, title in titles.items()
    ]
    return Grid([heading, "", "95% interval"], rows)


def _groups(kind: str, groups: Mapping[str, Scores]) -> Grid:
    titles = {name: TITLES[name] for name in _OF_A_GROUP} | {"wrong_rate": _OF_ANSWERS["wrong_rate"]}
    rows = [
        [name, f"{scores.rows:,}", *(percent(getattr(scores, score)) for score in titles)]
        for name, scores in groups.items()
    ]
    return Grid([kind, "rows", *titles.values()], rows)
