"""One question on its way through the stages, and its drafts. Authorization is the only way to make a draft."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from assistant.databases import Rows
from assistant.harness.definition import Harness
from assistant.harness.notes import Example
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.retrieval.search import SearchResult, search
from assistant.harness.schema import Name
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import Question, Step, Usage
from assistant.models.protocol import Completion, Request
from policy import Table, Verdict


@dataclass
class QuestionState:
    harness: Harness
    question: Question
    tools: Toolbox
    on_step: Callable[[Step], None] | None = None
    trace: list[Step] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    was_cut_off: bool = False
    """Whether any reply of the model was."""
    declines: list[str] = field(default_factory=list)
    """The model's whole replies that held no query."""
    _found: SearchResult | None = field(default=None, init=False)

    @cached_property
    def writer(self) -> SchemaWriter:
        draft = self.harness.stages.draft
        return SchemaWriter(
            self.tools.schema, draft.schema_format, draft.lower_case, self.tools.clearance.conceals, draft.list_keys
        )

    def search(self, context: "PromptContext") -> SearchResult:
        """Of the schema and the profile, for the question and the meanings of its terms. The first call blocks."""
        if self._found is None:
            self._found = search(self.tools, self.question, " ".join(meaning for _, meaning in context.glossary))
        return self._found

    def note(self, stage: str, detail: str) -> None:
        self.trace.append(Step(stage, detail))
        if self.on_step:
            self.on_step(self.trace[-1])

    async def complete(self, request: Request) -> tuple[Completion, ...]:
        """A reply that was cut off comes back empty: it may mean something else, or be about to take itself back."""
        reply = await self.tools.model.complete(request)
        self.usage.calls += 1
        self.usage.turns += len(reply.completions)
        self.usage.prompt_tokens += reply.prompt_tokens
        self.usage.cached_tokens += reply.cached_tokens
        self.usage.output_tokens += reply.output_tokens
        self.was_cut_off |= not all(completion.finished for completion in reply.completions)
        return tuple(
            completion if completion.finished else Completion("", finished=False) for completion in reply.completions
        )


@dataclass(frozen=True)
class PromptContext:
    """What the model is shown. It depends on the caller only through hidden names, `recall` and the profile."""

    tables: tuple[Table, ...]
    glossary: tuple[tuple[str, str], ...] = ()
    lessons: tuple[str, ...] = ()
    verified: tuple[Example, ...] = ()
    examples: tuple[Example, ...] = ()
    brief: frozenset[Table] = frozenset()
    """The tables whose descriptions there is no room for."""
    values: tuple[str, ...] = ()
    """Lines that say what columns hold."""
    cache_salt: str | None = None
    """Set when the profile had a say, even if it gave nothing: a hit in a shared cache would tell that of others."""


FindingKind = Literal[
    "unasked_condition",
    "absent_value",
    "off_key_join",
    "repeated_rows",
    "integer_division",
    "not_in_nulls",
    "cut_day",
    "whole_row",
    "meaningless_operand",
]


@dataclass(frozen=True)
class DraftFinding:
    """What may be a mistake in a draft that runs, and may be just what was asked."""

    kind: FindingKind
    text: str
    """For the model and the asker alike. It rests on nothing that the caller may not read."""


@dataclass(frozen=True)
class Draft:
    """A query that was proposed for the question, with the guard's verdict and what the stages have found."""

    sql: str
    verdict: Verdict
    logprobs: tuple[float, ...] = ()
    """Of each token of the reply that it began as, where the model says."""
    refusal: Verdict | None = None
    """Set when this draft, or any earlier form of it, needs something withheld."""
    error: str = ""
    """Why it does not resolve, or does not run."""
    result: Rows | None = None
    doubts: tuple[str, ...] = ()
    """Reasons to give it less weight in the vote."""
    findings: tuple[DraftFinding, ...] = ()
    """They are told to the model and the asker, and change no SQL."""
    remarks: tuple[str, ...] = ()
    """Changes that the asker should be told of."""
    assumptions: tuple[str, ...] = ()
    """What the model said of the reply that it began as."""
    repairs: int = 0
    """How many of its earlier forms had an error or a finding."""

    @property
    def likelihood(self) -> float | None:
        return math.exp(sum(self.logprobs)) if self.logprobs else None

    @property
    def usable(self) -> bool:
        return self.refusal is None and not self.error

    def doubted(self, doubt: str) -> "Draft":
        return replace(self, doubts=(*self.doubts, doubt))


Examine = Callable[[Draft], Awaitable[Draft]]
"""Takes a new draft through the stages that check it. The pipeline lends it to those that make drafts."""


async def authorize(state: QuestionState, sql: str, logprobs: tuple[float, ...] = ()) -> Draft:
    verdict = await state.tools.verdict(sql)
    draft = Draft(sql, verdict, logprobs, error="" if verdict.allowed else verdict.message)
    state.note("authorize", f"{verdict.reason or verdict.outcome}: {sql}")
    if not verdict.withheld:
        # A repair could only drop the attribute, and so answer "my orders" with everybody's.
        return replace(draft, refusal=verdict) if verdict.reason == "attribute_missing" else draft
    name = state.tools.schema.named(verdict.withheld[0])
    return replace(draft, refusal=verdict if verdict.outcome == "denied" or not name else refusal_of(state, name))


async def revise(state: QuestionState, draft: Draft, sql: str) -> Draft:
    """The draft with other SQL. A refusal sticks, so no repair can swap a withheld column for a permitted one."""
    revised = await authorize(state, sql, draft.logprobs)
    revised = replace(
        revised, assumptions=draft.assumptions, repairs=draft.repairs + bool(draft.error or draft.findings)
    )
    return replace(revised, refusal=draft.refusal or revised.refusal)


def refusal_of(state: QuestionState, name: Name) -> Verdict:
    """The guard's own refusal of a withheld name, for when no sound statement stands behind it."""
    return replace(state.tools.check_reading(name), query="", references=[])
