"""A round's editors, at work side by side."""

import asyncio
from collections.abc import Sequence
from functools import partial

from assistant.models import Model
from evolve.archive import Pair
from evolve.archive.records import Candidate, Evidence, Hypothesis
from evolve.editors import EditFailed, Editor, MemoryEditor, PromptEditor, StructureEditor
from evolve.editors.advice import Adviser
from evolve.editors.log import logged_in, note
from evolve.rounds.site import Site


class Workshop:
    def __init__(self, site: Site, round: int, current: Pair, seed: int) -> None:
        self._site, self._archive = site, site.archive
        self._round, self._current, self._seed = round, current, seed
        self._loading = asyncio.Lock()
        self._desks = asyncio.Semaphore(site.settings.side_by_side)
        self.editors: list[Editor] = [StructureEditor(), MemoryEditor()]
        if site.adviser:
            self.editors.append(PromptEditor(partial(self._editing_model, site.adviser)))

    async def children(self, hypotheses: Sequence[Hypothesis], evidence: Evidence) -> list[Candidate]:
        """When a budget runs out, the editors at work finish first, so that the next run need not repeat them."""
        edits = (
            self._archive.once(Candidate, f"{self._round}-{slot}", partial(self._child, slot, one, evidence))
            for slot, one in enumerate(hypotheses)
        )
        candidates = []
        for result in await asyncio.gather(*edits, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            candidates.append(result)
        return candidates

    async def _child(self, slot: int, hypothesis: Hypothesis, evidence: Evidence) -> Candidate:
        record = partial(
            Candidate, round=self._round, slot=slot, hypothesis=hypothesis, checkpoint=self._current.checkpoint
        )
        async with self._desks:
            self._site.meter.check()
            with logged_in(self._archive.log(self._round, slot)):
                note("Hypothesis", f"{hypothesis}\nOn {hypothesis.base}. {hypothesis.reason}")
                try:
                    child = await self._edited(hypothesis, evidence, self._seed + slot)
                except EditFailed as failure:
                    note("Failed", str(failure))
                    return record(error=str(failure))
                note(f"Made {child}", self._archive.diff(hypothesis.base, child))
                return record(child=child)

    async def _edited(self, hypothesis: Hypothesis, evidence: Evidence, seed: int) -> str:
        editors = {editor.name: editor for editor in self.editors}
        harness = self._archive.harness(hypothesis.base)
        for idea in hypothesis.ideas:
            if idea.editor not in editors:
                raise EditFailed(f"The {idea.editor} editor is no longer set up.")
            harness = await editors[idea.editor].edit(harness, idea, evidence, seed)
        if harness.id == hypothesis.base:
            raise EditFailed("The edit changed nothing.")
        return self._archive.add_harness(harness)

    async def _editing_model(self, adviser: Adviser) -> Model:
        """The first editor to ask loads it, and the others wait."""
        async with self._loading:
            return await adviser()
