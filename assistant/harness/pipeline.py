"""The path of a question through the harness. A new stage is a file in `stages/`, and a line here."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from assistant.harness.context import Draft, Examine, PromptContext, QuestionState, authorize
from assistant.harness.definition import Harness
from assistant.harness.retrieval.corrections import UNPASSED
from assistant.harness.retrieval.recall import recall
from assistant.harness.skills.rpc import SkillError
from assistant.harness.stages.act import act
from assistant.harness.stages.confidence import as_certain, estimate_confidence
from assistant.harness.stages.draft import first_request, write_drafts
from assistant.harness.stages.evidence import check_evidence
from assistant.harness.stages.link import link
from assistant.harness.stages.repair import repair_with_model
from assistant.harness.stages.skills import apply_skills
from assistant.harness.stages.verify import check_sqlite_strictly, probe, repair_by_rule
from assistant.harness.stages.views import rewrite_without_views, vote_without_views
from assistant.harness.stages.vote import needs_samples, vote
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import SKILL_FAULT, Answer, Question, Step

_SKILL_FAILED = "A skill failed on this question. Try other words, or tell an admin."


async def answer(
    harness: Harness, question: Question, tools: Toolbox, on_step: Callable[[Step], None] | None = None
) -> Answer:
    """Serving and scoring both call this. An answer's SQL has been allowed by the guard, whatever the harness."""
    state = QuestionState(harness, question, tools, on_step)
    recalled = await recall(state)
    context = await link(state, recalled)
    if refusal := recalled.refusal:
        decided = Answer("denied", refusal.reason, refusal.message, refusal, blocked_share=1.0)
    elif recalled.known:  # a person has already answered this very question
        known = replace(await authorize(state, recalled.known.sql), remarks=recalled.remarks)
        decided = as_certain(vote(state, [known]))
    else:
        decided = await estimate_confidence(state, context, await _ask_model(state, context))
    verified = _verified_source(context, decided)
    return replace(decided, verified=verified, trace=tuple(state.trace), usage=state.usage)


async def _ask_model(state: QuestionState, context: PromptContext) -> Answer:
    examine = partial(_examine, state, context)
    try:
        if settings := state.harness.stages.act:
            acted = await act(state, context, settings)
            drafts = [acted and await examine(acted)]
        else:
            drafts = await _draft_and_sample(state, context, examine)
        decided = await vote_without_views(state, drafts)
        return await apply_skills(state, decided, drafts, examine)
    except SkillError as error:
        # Not the answer without the skill: that was never scored, and the skill may be there to refuse it.
        state.note("skill", str(error))
        return Answer("unanswerable", SKILL_FAULT, _SKILL_FAILED)


async def _draft_and_sample(state: QuestionState, context: PromptContext, examine: Examine) -> list[Draft | None]:
    """One greedy draft, repaired if need be; then samples, unless the model is confident of it."""
    request = first_request(state, context)
    examined: dict[str, Draft] = {}  # samples often repeat each other's SQL
    (first,) = await write_drafts(state, request)
    if first:
        examined[first.sql] = await examine(first)
        first = await repair_with_model(state, request, examined[first.sql], examine)
        first = await rewrite_without_views(state, request, first, examine)
    if not needs_samples(state, first):
        return [first]
    settings = state.harness.stages.draft
    samples = await write_drafts(state, replace(request, n=settings.samples - 1, temperature=settings.temperature))
    for sample in samples:
        if sample and sample.sql not in examined:
            examined[sample.sql] = await examine(sample)
    return [first, *(sample and examined[sample.sql] for sample in samples)]


async def _examine(state: QuestionState, context: PromptContext, draft: Draft) -> Draft:
    """The checks that each draft passes after the guard's, whoever wrote it."""
    draft = await repair_by_rule(state, context, draft)
    draft = await check_sqlite_strictly(state, draft)
    draft = await check_evidence(state, context, draft)
    return await probe(state, draft)


def _verified_source(context: PromptContext, decided: Answer) -> str | None:
    if decided.outcome != "answered" or decided.verdict is None:
        return None
    for example in context.verified:
        if example.question != UNPASSED and example.sql == decided.verdict.query:
            return example.question
    return None
