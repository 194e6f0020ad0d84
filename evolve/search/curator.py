"""Turns the evidence and the history into hypotheses, each with a base of its own."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from assistant.harness import Harness
from assistant.harness.skills.skill import FOLDER
from assistant.text import counted
from evolve.archive.records import Curation, Evidence, Hypothesis, Idea, Strategy
from evolve.editors import EditFailed, Editor
from evolve.editors.base import EditorModelFactory, listed, tagged_reply
from evolve.editors.prompt import describe_case
from evolve.search.history import History
from evolve.search.strategy import INITIAL_STRATEGY

_WEIGHTS = {"exploit": 4, "explore": 1, "retest": 0.5, "avoid": 0.01}
_ADVISED = 4
_LATER = 0.85  # what is left of an idea's weight for each that its editor puts before it
_SAME_PART = 0.25
_LEAST_DRAW = 0.5
_MOST_COMBINED = 3

_TASK = """\
A language model turns questions into SQL inside a harness, and we are choosing what to change in the harness.

{summary}

{traces}

These changes can be tried:
{menu}

Choose by these principles:
{principles}

Between <advice> and </advice>, say in three sentences at most what causes the failures.
End with a line such as "Try: 2, 5, 7" that names up to {most} changes."""


@dataclass(frozen=True)
class Curator:
    history: History
    editors: Sequence[Editor]
    editor_model: EditorModelFactory | None
    seed: int
    strategy: Strategy = INITIAL_STRATEGY

    async def curate(self, count: int) -> Curation:
        """Half of the hypotheses build on the current harness, and half on others from the archive."""
        history, evidence, random = self.history, self.history.evidence, Random(self.seed)
        current = history.archive.harness(history.current.harness)
        everything = self._options(current)
        options = {current.id: self._untried(current, everything)}
        summary, error = _summary(evidence), ""
        advised: set[Idea] = set()
        if self.editor_model:
            try:
                summary, advised = await self._advice(self.editor_model, summary, list(options[current.id]), count)
            except EditFailed as failure:
                error = str(failure)

        chosen = self._combined(current, everything)
        others = history.bases()
        parts: Counter[str] = Counter()
        while len(chosen) < count:
            base = current.id
            if others and (len(chosen) % 2 or not options[base]):
                [base] = random.choices(list(others), list(others.values()))
            if base not in options:
                harness = history.archive.harness(base)
                options[base] = self._untried(harness, self._options(harness))
            if left := options[base]:
                hypothesis = _drawn(left, parts, advised, random)
                chosen.append(hypothesis)
                parts[hypothesis.ideas[0].part] += 1
                del left[hypothesis]
            elif others.pop(base, None) is None:
                break
        return Curation(
            round=evidence.round,
            summary=summary,
            hypotheses=tuple(chosen),
            error=error,
            principles=self.strategy.editors,
        )

    def _options(self, base: Harness) -> dict[Hypothesis, float]:
        evidence, options = self.history.evidence, {}
        for editor in self.editors:
            for place, idea in enumerate(editor.ideas(base, evidence)):
                directive, record = self.history.directive(idea, base)
                if directive == "avoid" and idea.part == FOLDER:  # the next new skill is another skill
                    directive = "retest"
                share = self.history.share(idea)
                reason = f"It aims at {share:.0%} of the failures. {record}"
                hypothesis = Hypothesis(base=base.id, ideas=(idea,), directive=directive, reason=reason)
                options[hypothesis] = (share + 0.01) * _WEIGHTS[directive] * self.strategy.weight(idea) * _LATER**place
        return options

    def _untried(self, base: Harness, options: dict[Hypothesis, float]) -> dict[Hypothesis, float]:
        return {option: weight for option, weight in options.items() if not self.history.is_known(option.ideas, base)}

    def _combined(self, current: Harness, options: dict[Hypothesis, float]) -> list[Hypothesis]:
        """Only one child wins a round, so the gains of its siblings are tried together in the next."""
        lightest_first = sorted(options, key=options.__getitem__)
        proven = [hypothesis.ideas[0] for hypothesis in lightest_first if hypothesis.directive == "exploit"]
        ideas = tuple({idea.part: idea for idea in proven}.values())[-_MOST_COMBINED:]
        if len(ideas) < 2 or self.history.is_known(ideas, current):
            return []
        return [Hypothesis(base=current.id, ideas=ideas, directive="exploit", reason="Each of these has gained alone.")]

    async def _advice(
        self, editor_model: EditorModelFactory, summary: str, menu: Sequence[Hypothesis], count: int
    ) -> tuple[str, set[Idea]]:
        task = _TASK.format(
            summary=summary,
            traces="\n\n".join([describe_case(case) for case in self.history.evidence.sightings if case.kind][:6]),
            menu="\n".join(f"{number}. {hypothesis}. {hypothesis.reason}" for number, hypothesis in enumerate(menu, 1)),
            principles=listed(self.strategy.curator),
            most=count,
        )
        causes, found, choices = (await tagged_reply(editor_model, task, "advice", self.seed)).rpartition("Try:")
        numbers = re.findall(r"\d+", choices)[:count] if found else []
        advised = {hypothesis.ideas[0] for number, hypothesis in enumerate(menu, 1) if str(number) in numbers}
        if not advised:
            raise EditFailed("The editing model's advice names no change to try.")
        return f"{summary} {causes.strip()[:1000]}", advised


def _drawn(options: dict[Hypothesis, float], parts: Counter[str], advised: set[Idea], random: Random) -> Hypothesis:
    """By weight and by chance. Advice counts for an idea, and each earlier choice of its part against it."""

    def draw(hypothesis: Hypothesis) -> float:
        idea = hypothesis.ideas[0]
        weight = options[hypothesis] * _SAME_PART ** parts[idea.part] * random.uniform(_LEAST_DRAW, 1)
        return weight * (_ADVISED if idea in advised else 1)

    return max(options, key=draw)


def _summary(evidence: Evidence) -> str:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(evidence.failures).most_common())
    return f"Failures in {counted(evidence.rows, 'row')}: {kinds or 'none'}. TIMR is {evidence.timr:.1%}."
