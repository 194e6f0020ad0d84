"""Do not deny a question for an ungranted view, when the caller's own tables give the same."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from assistant.harness.context import Draft, Examine, QuestionState
from assistant.harness.repair.lineage import Lineage, lineage_of
from assistant.harness.schema import Name
from assistant.harness.stages.repair import repair_with_model
from assistant.harness.stages.vote import vote
from assistant.harness.types import Answer
from assistant.models.protocol import Request
from policy import Verdict


async def rewrite_without_views(state: QuestionState, request: Request, draft: Draft, examine: Examine) -> Draft:
    """The model's next attempt if it reads what the view does, and else the draft with its refusal."""
    if (lineage := await _lineage(state, draft)) is None:
        return draft
    label = state.tools.schema.label
    views, tables = (
        ", ".join(sorted(label(Name(table)) for table in part)) for part in (lineage.views, lineage.tables)
    )
    told = replace(draft, refusal=None, error=f"Do not use {views}. Compute the same from the tables {tables}.")
    private = replace(request, cache_salt=state.tools.clearance.fingerprint)  # other roles are not told this
    rewritten = await repair_with_model(state, private, told, examine)
    return rewritten if rewritten.usable and _is_same(state, lineage, rewritten.verdict) else draft


async def vote_without_views(state: QuestionState, drafts: Sequence[Draft | None]) -> Answer:
    """A draft that is refused for a view does not count against an answer that reads what the view does."""
    decided = vote(state, drafts)
    if decided.outcome != "denied" or (answer := decided.fallback) is None:
        return decided
    excused = [
        replace(draft, refusal=None)
        if draft and (lineage := await _lineage(state, draft)) and _is_same(state, lineage, answer)
        else draft
        for draft in drafts
    ]
    return decided if excused == list(drafts) else vote(state, excused)


async def _lineage(state: QuestionState, draft: Draft) -> Lineage | None:
    """None too where an earlier form of the draft was refused, which may have needed something else."""
    schema = state.tools.schema
    if draft.refusal is not draft.verdict or not any(name.table.is_view for name in schema.read_by(draft.verdict)):
        return None
    return await asyncio.to_thread(lineage_of, state.tools, draft.verdict, state.question.said)


def _is_same(state: QuestionState, lineage: Lineage, verdict: Verdict) -> bool:
    return lineage.is_read_by(state.tools.schema.read_by(verdict))
