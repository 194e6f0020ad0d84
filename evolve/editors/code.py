"""Writes and revises skills: a coder edits a copy of the base, and is told what the smoke check finds."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Protocol

from assistant.harness import Harness
from assistant.harness.retrieval.bm25 import words
from assistant.harness.skills import GUIDE
from assistant.harness.skills.skill import FOLDER, path_of
from assistant.models import Message
from evolve.archive.records import Evidence, Idea
from evolve.editors.base import EditFailed, EditorModelFactory, listed, log_entry, reply_to
from evolve.editors.library import Library, failure_text, skill_name
from evolve.editors.prompt import describe_case, sample_cases
from evolve.editors.smoke import smoke_checked

ATTEMPTS = 3
_KINDS, _FAILURES, _SUCCESSES, _SKILLS_SHOWN, _LONGEST_PROBLEM = 2, 4, 1, 3, 2000
# A skill sees no question that was refused, and none without a draft.
_REPAIRABLE = ("wrong_columns", "wrong_result", "empty_result", "wrongly_unanswerable", "query_fails", "not_refused")

_TASK = """\
A language model turns questions into SQL, and skills in Python repair its drafts.

{guide}

Here is how it has fared. A ? stands for a value that you may not see.

{traces}

{summary}
{principles}
{library}
{aim} It must hold for any database, so copy no question, query or name into its code."""
_LIBRARY = "\nThese skills exist already. `from skills import NAME` reuses one:\n{skills}\n"
_WRITE = "Write a new skill that repairs one common cause of the {kind} failures."
_REVISE = "Revise {part}, so that it repairs more of these failures and spoils nothing that was right."
_CODE_BLOCK = re.compile(r"```(?:python|py)?[ \t]*\n(.*?)```", re.DOTALL | re.IGNORECASE)


class RetryableEditError(EditFailed):
    """What a coder gave back cannot be checked, but it may do better once it is told."""


@dataclass(frozen=True)
class CodingJob:
    idea: Idea
    task: str
    files: Mapping[str, str]
    """The copy of the base, as the last attempt left it."""
    seed: int
    problem: str = ""
    """What was wrong with the last attempt."""
    written: str = ""
    """The skill's file that the last attempt added or changed."""


class Coder(Protocol):
    async def attempt(self, job: CodingJob) -> Mapping[str, str]:
        """The harness's files after one go at the job. Nothing in them is trusted. Raises EditFailed."""


@dataclass
class CodeEditor:
    coder: Coder
    library: Library
    name: str = "code"

    def ideas(self, base: Harness, evidence: Evidence) -> Iterator[Idea]:
        seen = Counter(case.kind for case in evidence.sightings if case.kind and case.kind in _REPAIRABLE)
        for kind, _ in seen.most_common(_KINDS):
            yield Idea(editor=self.name, part=FOLDER, change=f"write one against {kind}", targets=(kind,))
        for skill in base.find_skills(failure_text(evidence, _REPAIRABLE)):
            entries = self.library.entries.get(skill.name)
            aims = entries.targets if entries else _REPAIRABLE
            yield Idea(editor=self.name, part=path_of(skill.name), change="revise", targets=aims)

    async def edit(self, base: Harness, idea: Idea, evidence: Evidence, seed: int) -> Harness:
        job = CodingJob(idea, self._task(base, idea, evidence, seed), base.files, seed)
        for attempt in range(1, ATTEMPTS + 1):
            try:
                files = await self.coder.attempt(job)
            except RetryableEditError as failure:
                problem = str(failure)
            else:
                written = (name for name in files if name.startswith(FOLDER) and files[name] != base.files.get(name))
                job = replace(job, files=files, written=next(written, ""))
                try:
                    return await smoke_checked({**self._borrowed(files), **files}, base)
                except EditFailed as failure:
                    problem = str(failure)
            job = replace(job, problem=problem[:_LONGEST_PROBLEM], seed=job.seed + 1000)
            log_entry(f"Smoke check {attempt} of {ATTEMPTS} failed", job.problem)
        raise EditFailed(f"After {ATTEMPTS} attempts: {job.problem}")

    def _task(self, base: Harness, idea: Idea, evidence: Evidence, seed: int) -> str:
        wanted = failure_text(evidence, idea.targets)
        near = [*base.find_skills(wanted), *(entry.skill for entry in self.library.find(wanted) if entry.gain >= 0)]
        skills = listed([*dict.fromkeys(f"{skill.name}: {skill.description}" for skill in near)][:_SKILLS_SHOWN])
        return _TASK.format(
            guide=GUIDE.strip(),
            traces="\n\n".join(map(describe_case, sample_cases(idea, evidence, Random(seed), _FAILURES, _SUCCESSES))),
            summary=evidence.summary,
            principles=listed(evidence.principles),
            library=skills and _LIBRARY.format(skills=skills),
            aim=_REVISE.format(part=idea.part) if skill_name(idea) else _WRITE.format(kind=idea.targets[0]),
        )

    def _borrowed(self, files: Mapping[str, str]) -> dict[str, str]:
        """The library's skills that these files import and lack."""
        lines = re.findall(r"^from skills import (\([^)]*\)|.*)", "\n".join(files.values()), re.MULTILINE)
        names = {*re.findall(r"\w+", " ".join(lines))} & self.library.entries.keys()
        lacking = sorted(name for name in names if path_of(name) not in files)
        return {file: text for name in lacking for file, text in self.library.files(name).items()}


@dataclass
class ModelCoder:
    """The editing model, which writes one whole skill in each reply."""

    editor_model: EditorModelFactory

    async def attempt(self, job: CodingJob) -> Mapping[str, str]:
        part, task = job.idea.part, job.task
        if skill_name(job.idea) and not job.written:
            task += f"\n\n```python\n{job.files.get(part, '')}```"
        messages = [Message("user", f"{task}\n\nReply with the whole file in one ```python block.")]
        if job.problem:
            last = f"```python\n{job.files[job.written]}```" if job.written else "..."
            retry = f"That failed: {job.problem}\nReply with the whole corrected file in one ```python block."
            messages += [Message("assistant", last), Message("user", retry)]
        if not (blocks := _CODE_BLOCK.findall(await reply_to(self.editor_model, messages, job.seed))):
            raise RetryableEditError("The reply has no finished ```python block.")
        source, files = max(blocks, key=len), dict(job.files)
        if not skill_name(job.idea):
            files.pop(job.written, None)
            part = _new_file(source, files)
        return {**files, part: source}


def _new_file(source: str, files: Mapping[str, str]) -> str:
    """Named by the first words of its description.

    >>> _new_file('\"\"\"Count the distinct values.\"\"\"', {}), _new_file("", {"skills/skill.py": ""})
    ('skills/count_distinct_values.py', 'skills/skill_2.py')
    """
    first = re.findall(r"[a-z]+", source.lstrip().partition("\n")[0].lower())
    stem = "_".join([word for word in first if words(word)][:3])[:40] or "skill"
    names = (path_of(f"{stem}_{number}" if number > 1 else stem) for number in range(1, len(files) + 2))
    return next(name for name in names if name not in files)
