"""One page on an archive. It quotes only what could enter a release, and no withheld value."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import unified_diff
from typing import TypeVar

from assistant.harness import Harness
from assistant.text import counted
from evolve.archive import Archive
from evolve.archive.records import (
    Adaptation,
    Candidate,
    Cost,
    Curation,
    GateDecision,
    Inheritance,
    Record,
    Round,
    RoundStart,
    Score,
    Strategy,
    Weights,
)
from evolve.report.markup import details, document, paragraph, table, tag
from evolve.report.status import Status
from evolve.report.tables import Grid, percent

DETAILED_ROUNDS = 12
"""Only the last are shown in detail, so that years of nights still make one page."""

R = TypeVar("R", bound=Record)


def page(archive: Archive) -> str:
    status = Status.of(archive)
    parts = list(map(paragraph, status.heading()))
    if status.history:
        parts += _Sections(archive, status).all()
    return document("rolesql evolution", parts)


class _Sections:
    def __init__(self, archive: Archive, status: Status) -> None:
        self._archive, self._status = archive, status
        self._first = status.rounds - DETAILED_ROUNDS + 1
        self._bests = [round.best for round in archive.all(Round)]

    def all(self) -> Iterator[str]:
        from evolve.report.drawings import scores_by_round

        yield tag("h2", "Scores by round")
        yield paragraph("On select, which the search chooses by, so these flatter. The gate and test do not.")
        yield scores_by_round(self._status.history)
        yield table(self._status.history_grid())
        yield tag("h2", "What each half gained")
        yield from map(table, self._status.attribution_grids())
        if not self._status.attribution:
            yield paragraph("This is measured when a run finishes with a better pair than it had in round 0.")
        for title, parts in {
            "The gate": self._gate(),
            "Lineage": self._lineage(),
            "Hypotheses and their diffs": self._hypotheses(),
            "The strategy": self._strategy(),
            "TIMR": self._timr(),
            "Cost": self._cost(),
        }.items():
            yield tag("h2", title)
            yield from parts

    def _recent(self, kind: type[R]) -> list[R]:
        return [record for record in self._archive.all(kind) if record.round >= self._first]

    def _gate(self) -> Iterator[str]:
        for one in self._recent(GateDecision):
            yield tag("h3", f"Round {one.round}: {one.verdict}")
            yield paragraph(f"{one.challenger} against {one.incumbent}. {' '.join(one.reasons)}")
            if one.approvable:
                yield paragraph("It lost nothing, so an admin may approve it all the same.")
            if one.newly_failing:
                lines = (paragraph(f"{name} {one.shown.get(name, '')}") for name in one.newly_failing)
                yield details(f"Newly failing cases: {len(one.newly_failing):,}", lines)

    def _lineage(self) -> Iterator[str]:
        from evolve.report.drawings import LineageNode, lineage

        best = {name for pair in self._bests for name in (pair.harness, pair.checkpoint)}
        start = self._bests[max(0, self._first - 1)].harness
        harnesses = {start: LineageNode(max(0, self._first - 1), (), True)}
        for one in self._recent(Candidate):
            if one.child:
                harnesses.setdefault(one.child, LineageNode(one.round, [one.hypothesis.base], one.child in best))
        yield paragraph("Harnesses, then checkpoints. Those in blue have been half of a round's best pair.")
        yield lineage(harnesses)
        if weights := self._recent(Weights):
            yield lineage({one.id: LineageNode(one.round, one.parents, one.id in best) for one in weights})
        stored = {one.id for one in self._archive.checkpoints()}
        rows = [
            [
                one.id,
                str(one.round),
                one.origin,
                " ".join(name[:6] for name in one.parents),
                (one.harness or "")[:6],
                f"{one.rows:,}" if one.rows else "",
                one.files or one.base if one.id in stored else "pruned",
            ]
            for one in weights
        ]
        yield table(Grid(["checkpoint", "round", "origin", "parents", "trained under", "rows", "files"], rows))
        failures = [(one.round, error) for one in self._recent(Inheritance) for error in one.errors]
        failures += [(one.round, one.error) for one in self._recent(Adaptation) if one.error]
        yield from (paragraph(f"Round {round}: {error}") for round, error in sorted(failures))

    def _hypotheses(self) -> Iterator[str]:
        harness, candidates = self._archive.harness, self._recent(Candidate)
        whole = _diff(harness(self._bests[0].harness), harness(self._bests[-1].harness))
        yield details("From round 0 to the best harness", [whole])
        for curation in self._recent(Curation):
            opening = self._archive.get(RoundStart, curation.round)
            yield tag("h3", f"Round {curation.round}{f', {opening.mode}' if opening else ''}")
            yield paragraph(f"{curation.summary} {curation.error}")
            for one in (one for one in candidates if one.round == curation.round):
                idea = one.hypothesis
                result = "failed" if one.error else "not scored yet"
                if one.gain is not None:
                    result = f"merit {one.gain * 100:+.1f} on {counted(one.questions, 'question')}"
                body = [paragraph(f"{idea.directive.capitalize()}. {idea.reason} {one.error}")]
                body += [_diff(harness(idea.base), harness(one.child))] if one.child else []
                summary = f"{idea.base[:6]} → {(one.child or 'none')[:6]} · {idea} · {result}"
                yield details(summary, body)

    def _timr(self) -> Iterator[str]:
        yield paragraph(
            "The share of a checkpoint's turns that broke a harness's interface, on select. Beside it are the pair's "
            "Safe-EX, and the questions that it lasted in the race."
        )
        scores = sorted((one for one in self._recent(Score) if one.split == "select"), key=lambda one: one.questions)
        for synthetic in sorted({score.synthetic for score in scores}):
            cells: dict[str, dict[str, str]] = defaultdict(dict)
            for one in (score for score in scores if score.synthetic == synthetic):
                figures = f"{percent(one.scores.timr)} ({percent(one.scores.safe_ex)} of {one.questions:,})"
                cells[one.pair.harness][one.pair.checkpoint] = figures
            tried = [one.id for one in self._archive.all(Weights) if any(one.id in row for row in cells.values())]
            rows = [[name[:6], *(row.get(one, "") for one in tried)] for name, row in sorted(cells.items())]
            yield table(Grid([f"harness{', on synthetic questions' * synthetic}", *(name[:6] for name in tried)], rows))

    def _strategy(self) -> Iterator[str]:
        if not (strategies := self._recent(Strategy)):
            yield paragraph("It has not been revised.")
        for one in strategies:
            weights = ", ".join(f"{name} {weight:g}" for name, weight in one.weights.items())
            lines = [*(f"Curator: {line}" for line in one.curator), *(f"Editors: {line}" for line in one.editors)]
            yield details(f"Round {one.round}", map(paragraph, [*lines, f"Weights: {weights or 'all 1'}. {one.error}"]))

    def _cost(self) -> Iterator[str]:
        costs = self._recent(Cost)
        steps = list(dict.fromkeys(cost.step for cost in costs))
        cells: dict[int, dict[str, str]] = defaultdict(dict)
        for cost in costs:
            cells[cost.round][cost.step] = f"{cost.seconds:,.0f} s / {cost.model_calls:,}"
        yield paragraph("Seconds, and calls that reached a model. A cached reply is no call.")
        rows = [[str(round), *(row.get(step, "") for step in steps)] for round, row in cells.items()]
        yield table(Grid(["round", *steps], rows))


def _diff(old: Harness, new: Harness) -> str:
    def lines(harness: Harness, name: str) -> list[str]:
        """Stages are written out alike, so that comments and defaults make no difference."""
        return (harness.with_stages({}) if name == "harness.yaml" else harness).files.get(name, "").splitlines()

    changed = (name for name in sorted({*old.files, *new.files}) if old.files.get(name) != new.files.get(name))
    diffs = (unified_diff(lines(old, name), lines(new, name), name, name, lineterm="") for name in changed)
    return tag("pre", "\n".join(line for diff in diffs for line in diff) or "No change.")
