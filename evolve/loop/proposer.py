"""Turns a round's hypotheses into candidates, with the editors at work side by side."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from assistant.harness import SKILL_FAULT
from assistant.text import printable
from evolve.archive import Archive, Pair
from evolve.archive.records import Candidate, Evidence, Hypothesis, RoundStart
from evolve.datasets import Case
from evolve.editors import EditFailed, Editor
from evolve.editors.base import log_entry, logging_to
from evolve.editors.library import changed_skills
from evolve.loop.budget import BudgetTracker
from evolve.loop.evaluator import Evaluator
from evolve.scoring import Outcome

_TRIAL_LENGTHS = (1, 4, 16)


@dataclass(frozen=True)
class Proposer:
    editors: Sequence[Editor]
    start: RoundStart
    archive: Archive
    evaluator: Evaluator
    budget_tracker: BudgetTracker
    trial_cases: Sequence[Case]
    """Questions of `learn`, which a new skill meets before the race."""
    slots: asyncio.Semaphore
    seed: int

    async def children(self, hypotheses: Sequence[Hypothesis], evidence: Evidence) -> list[Candidate]:
        """When a budget runs out, the editors at work finish first, so that the next run need not repeat them."""
        edits = (self._child(slot, hypothesis, evidence) for slot, hypothesis in enumerate(hypotheses))
        candidates = []
        for result in await asyncio.gather(*edits, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            candidates.append(result)
        return [await self._tried(candidate) for candidate in candidates]

    def fail_on_skill_error(self, candidate: Candidate, outcomes: Sequence[Outcome]) -> Candidate | None:
        """The candidate as a failed one, in the archive too, if one of its skills broke down on any of these rows."""
        if not (row := next((row for row in outcomes if row.reason == SKILL_FAULT), None)):
            return None
        # Editors read this. A skill chooses how it fails, so the details could carry out what it saw.
        is_open = row.split == "learn" and self.evaluator.is_public
        error = f"A skill broke down on a question of `{row.split}`{f': {row.trace[-1].detail}' * is_open}."
        with logging_to(self.archive.log(candidate.round, candidate.slot)):
            log_entry("Failed", error)
        return self.archive.put(candidate.model_copy(update={"error": error}))

    async def _tried(self, candidate: Candidate) -> Candidate:
        """New code meets a few real questions first, since a skill that hangs takes seconds over each row."""
        harness = self.archive.harness
        if candidate.child and not candidate.error:
            pair = Pair(harness=candidate.child, checkpoint=candidate.checkpoint)
            is_new = changed_skills(harness(candidate.hypothesis.base), harness(candidate.child))
            for length in _TRIAL_LENGTHS if is_new else ():
                outcomes = await self.evaluator.score("learn", pair, self.trial_cases[:length])
                if failed := self.fail_on_skill_error(candidate, outcomes):
                    return failed
        return candidate

    async def _child(self, slot: int, hypothesis: Hypothesis, evidence: Evidence) -> Candidate:
        round = self.start.round
        if made_earlier := self.archive.get(Candidate, f"{round}-{slot}"):
            return made_earlier
        record = partial(
            Candidate, round=round, slot=slot, hypothesis=hypothesis, checkpoint=self.start.current.checkpoint
        )
        async with self.slots:
            self.budget_tracker.check()
            with logging_to(self.archive.log(round, slot)):
                log_entry("Hypothesis", f"{hypothesis}\nOn {hypothesis.base}. {hypothesis.reason}")
                try:
                    child = await self._edited(hypothesis, evidence, self.seed + slot)
                except EditFailed as failure:
                    log_entry("Failed", str(failure))
                    return self.archive.put(record(error=printable(str(failure), keep="\n")))
                log_entry(f"Made {child}", self.archive.diff(hypothesis.base, child))
                return self.archive.put(record(child=child))

    async def _edited(self, hypothesis: Hypothesis, evidence: Evidence, seed: int) -> str:
        editors = {editor.name: editor for editor in self.editors}
        harness = self.archive.harness(hypothesis.base)
        for idea in hypothesis.ideas:
            if idea.editor not in editors:
                raise EditFailed(f"The {idea.editor} editor is no longer set up.")
            harness = await editors[idea.editor].edit(harness, idea, evidence, seed)
        if harness.id == hypothesis.base:
            raise EditFailed("The edit changed nothing.")
        return self.archive.add_harness(harness)
