"""A round's editors, at work side by side."""

import asyncio
from collections.abc import Sequence
from functools import cache, partial

from assistant.harness import SKILL_FAULT
from assistant.models import Model
from assistant.text import printable
from evolve.archive import Pair
from evolve.archive.records import Candidate, Evidence, Hypothesis, RoundStart
from evolve.editors import EditFailed, Editor, MemoryEditor, PromptEditor, StructureEditor
from evolve.editors.agent import AgentCoder, archive_files
from evolve.editors.base import EditorModelFactory, log_entry, logging_to
from evolve.editors.code import CodeEditor, ModelCoder
from evolve.editors.library import Library, LibraryEditor, changed_skills
from evolve.loop.context import RunContext
from evolve.scoring import Outcome

_TRIAL_LENGTHS = (1, 4, 16)


class Proposer:
    def __init__(self, site: RunContext, opening: RoundStart, earlier: Sequence[Candidate], seed: int) -> None:
        self._site, self._archive = site, site.archive
        self._round, self._current, self._seed = opening.round, opening.current, seed
        self._loading = asyncio.Lock()
        self._desks = asyncio.Semaphore(site.settings.side_by_side)

        library, agent = Library(site.archive, earlier), site.settings.agent
        editor_model = site.editor_model and partial(self._editing_model, site.editor_model)
        editors: list[Editor] = [StructureEditor(), MemoryEditor(), LibraryEditor(library)]
        if editor_model:
            editors.append(PromptEditor(editor_model))
        if agent:
            files = cache(partial(archive_files, site.archive, self._round, earlier, library))
            editors.append(CodeEditor(AgentCoder(agent, files, site.say), library))
        elif editor_model:
            editors.append(CodeEditor(ModelCoder(editor_model), library))
        self.editors = [editor for editor in editors if editor.name in site.roster]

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
        return [await self._tried(candidate) for candidate in candidates]

    def faulted(self, candidate: Candidate, outcomes: Sequence[Outcome]) -> Candidate | None:
        """The candidate as a failed one, in the archive too, if one of its skills broke down on any of these rows."""
        if not (row := next((one for one in outcomes if one.reason == SKILL_FAULT), None)):
            return None
        # Editors read this. A skill chooses how it fails, so the details could carry out what it saw.
        is_open = row.split == "learn" and self._site.plan.dataset.manifest.public
        error = f"A skill broke down on a question of `{row.split}`{f': {row.trace[-1].detail}' * is_open}."
        with logging_to(self._archive.log(self._round, candidate.slot)):
            log_entry("Failed", error)
        return self._archive.put(candidate.model_copy(update={"error": error}))

    async def _tried(self, candidate: Candidate) -> Candidate:
        """New code meets a few real questions first, since a skill that hangs takes seconds over each row."""
        harness = self._archive.harness
        if candidate.child and not candidate.error:
            pair = Pair(harness=candidate.child, checkpoint=candidate.checkpoint)
            cases = self._site.lessons(self._round, self._site.settings.questions.diagnose)
            is_new = changed_skills(harness(candidate.hypothesis.base), harness(candidate.child))
            for length in _TRIAL_LENGTHS if is_new else ():
                if failed := self.faulted(candidate, await self._site.evaluator.score("learn", pair, cases[:length])):
                    return failed
        return candidate

    async def _child(self, slot: int, hypothesis: Hypothesis, evidence: Evidence) -> Candidate:
        record = partial(
            Candidate, round=self._round, slot=slot, hypothesis=hypothesis, checkpoint=self._current.checkpoint
        )
        async with self._desks:
            self._site.budget_tracker.check()
            with logging_to(self._archive.log(self._round, slot)):
                log_entry("Hypothesis", f"{hypothesis}\nOn {hypothesis.base}. {hypothesis.reason}")
                try:
                    child = await self._edited(hypothesis, evidence, self._seed + slot)
                except EditFailed as failure:
                    log_entry("Failed", str(failure))
                    return record(error=printable(str(failure), keep="\n"))
                log_entry(f"Made {child}", self._archive.diff(hypothesis.base, child))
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

    async def _editing_model(self, editor_model: EditorModelFactory) -> Model:
        """The first editor to ask loads it, and the others wait."""
        async with self._loading:
            return await editor_model()
