"""One question on its way through the stages."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from assistant.harness.answers import Question, Step, Usage
from assistant.harness.definition import Harness
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.toolbox import Toolbox
from assistant.models.protocol import Completion, Request


@dataclass
class Inquiry:
    harness: Harness
    question: Question
    tools: Toolbox
    on_step: Callable[[Step], None] | None = None
    trace: list[Step] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    was_cut_off: bool = False
    """Whether any reply of the model was."""

    @cached_property
    def writer(self) -> SchemaWriter:
        draft = self.harness.stages.draft
        return SchemaWriter(self.tools.schema, draft.schema_format, draft.lower_case, self.tools.clearance.conceals)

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
