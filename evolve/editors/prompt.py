"""A model reads failed traces, and rewrites one prompt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from string import Template

from assistant.errors import SetupError
from assistant.harness import Harness
from evolve.archive.records import Evidence, Idea, RedactedCase
from evolve.editors.base import EditFailed, EditorModelFactory, listed, tagged_reply

_FAILURES, _SUCCESSES = 6, 2
_LONGEST = 4000
_ROUTINE = re.compile(r"(link|draft|authorize|vote)\b.*|verify: runs", re.DOTALL)
_EVERYTHING: tuple[str, ...] = ("malformed", "wrong_columns", "wrong_result", "empty_result", "wrongly_unanswerable")

_TASK = """\
A language model turns questions into SQL. Improve one of its prompts, {part}:

<prompt>
{text}
</prompt>

Here is how it has fared. A ? stands for a value that you may not see.

{traces}

{summary}
{principles}

Work out what the failures have in common, and rewrite the prompt to prevent it without spoiling what went right.
Give rules that hold for any question, and copy no question or query. Keep it short.
Keep {fields} exactly as written: they are filled in later. Use no other dollar sign.
Reply with the whole new prompt between <prompt> and </prompt>."""


@dataclass
class PromptEditor:
    editor_model: EditorModelFactory
    name: str = "prompt"

    def ideas(self, base: Harness, evidence: Evidence) -> Iterator[Idea]:
        stages = base.stages
        prompts = {"act" if stages.act else "system": _EVERYTHING, "question": _EVERYTHING}
        if stages.verify and stages.verify.repairs and not stages.act:
            prompts["repair"] = ("wrongly_unanswerable",)
        if any(case.kind for case in evidence.sightings):
            for name, targets in prompts.items():
                yield Idea(editor=self.name, part=f"prompts/{name}.txt", change="rewrite", targets=targets)

    async def edit(self, base: Harness, idea: Idea, evidence: Evidence, seed: int) -> Harness:
        old = base.files[idea.part]
        fields = Template(old).get_identifiers()
        task = _TASK.format(
            part=idea.part,
            text=old.strip(),
            traces="\n\n".join(map(describe_case, sample_cases(idea, evidence, Random(seed), _FAILURES, _SUCCESSES))),
            summary=evidence.summary,
            principles=listed(evidence.principles),
            fields=", ".join(f"${field}" for field in fields) or "its meaning",
        )
        new = await tagged_reply(self.editor_model, task, "prompt", seed)
        if lost := [field for field in fields if field not in Template(new).get_identifiers()]:
            raise EditFailed(f"The new prompt lacks ${lost[0]}.")
        if len(new) > (longest := max(_LONGEST, len(old))):
            raise EditFailed(f"The new prompt has {len(new):,} characters, and may have {longest:,}.")
        try:
            return Harness({**base.files, idea.part: f"{new}\n"})
        except SetupError as error:
            raise EditFailed(str(error)) from None


def describe_case(case: RedactedCase) -> str:
    """With only the steps that found or changed something. The rest would double its length."""
    lines = [
        f"Question: {case.question}",
        f"Right query: {' '.join(case.gold.split())}",
        f"Its query: {' '.join(case.draft.split()) or 'none'}",
        *(f"  {' '.join(step.split())}" for step in case.trace if not _ROUTINE.fullmatch(step)),
        f"Result: {case.kind or 'right'}",
    ]
    return "\n".join(lines)


def sample_cases(idea: Idea, evidence: Evidence, random: Random, failures: int, successes: int) -> list[RedactedCase]:
    """Failures, those that the idea aims at first, and a few successes."""
    shuffled = random.sample(evidence.sightings, len(evidence.sightings))
    failed = sorted((case for case in shuffled if case.kind), key=lambda case: case.kind not in idea.targets)
    return failed[:failures] + [case for case in shuffled if not case.kind][:successes]
