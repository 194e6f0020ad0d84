"""The path of a question: link, draft, authorize, evidence, verify and repair, vote, skills."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from assistant.harness.context import Draft, QuestionState, authorize, revise
from assistant.harness.definition import Harness
from assistant.harness.retrieval.recall import RecalledNotes, recall
from assistant.harness.skills.rpc import SkillError
from assistant.harness.stages.act import act
from assistant.harness.stages.draft import first_request, query_in, samples_request, write_drafts
from assistant.harness.stages.evidence import check_evidence
from assistant.harness.stages.link import PromptContext, link
from assistant.harness.stages.skills import apply_skills
from assistant.harness.stages.verify import check_sqlite_strictly, probe, repair_by_rule, repair_request
from assistant.harness.stages.vote import abstain_if_unsure, is_confident, vote
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import SKILL_FAULT, Answer, Question, Step
from assistant.models.protocol import ContextOverflow, Request

_REWRITTEN = "The model was told so, and changed its query."


async def answer(
    harness: Harness, question: Question, tools: Toolbox, on_step: Callable[[Step], None] | None = None
) -> Answer:
    """Serving and scoring both call this. An answer's SQL has been allowed by the guard, whatever the harness."""
    state = QuestionState(harness, question, tools, on_step)
    recalled = await recall(state)
    context = link(state, recalled)
    try:
        decided = abstain_if_unsure(state, await _decide(state, context, recalled))
    except SkillError as error:
        # Not the answer without the skill: that was never scored, and the skill may be there to refuse it.
        state.note("skill", str(error))
        decided = Answer(
            "unanswerable", SKILL_FAULT, "A skill failed on this question. Try other words, or tell an admin."
        )
    used = _verified_source(state, context, decided)
    return replace(decided, verified=used, trace=tuple(state.trace), usage=state.usage)


async def _decide(state: QuestionState, context: PromptContext, recalled: RecalledNotes) -> Answer:
    if refusal := recalled.refusal:
        return Answer("denied", refusal.reason, refusal.message, refusal, blocked_share=1.0)
    if recalled.known:  # a person has already answered this very question
        return vote(state, [authorize(state, recalled.known.sql)])
    if settings := state.harness.stages.act:
        acted = await act(state, context, settings)
        drafts = [acted and await _examine(state, context, acted)]
    else:
        drafts = await _drafts(state, context)
    return await apply_skills(state, vote(state, drafts), drafts, partial(_examine, state, context))


async def _drafts(state: QuestionState, context: PromptContext) -> list[Draft | None]:
    stages = state.harness.stages
    request = first_request(state, context)
    (first,) = await write_drafts(state, request)
    examined: dict[str, Draft] = {}

    async def examine(one: Draft) -> Draft:
        if one.sql not in examined:
            examined[one.sql] = await _examine(state, context, one)
        return examined[one.sql]

    first = first and await _repaired(state, context, request, await examine(first))
    if stages.draft.samples == 1 or (stages.vote and is_confident(stages.vote, first)):
        return [first]
    samples = await write_drafts(state, samples_request(state, request))
    return [first, *[one and await examine(one) for one in samples]]


async def _examine(state: QuestionState, context: PromptContext, one: Draft) -> Draft:
    one = check_sqlite_strictly(state, repair_by_rule(state, context, one))
    one = await check_evidence(state, context, one)
    return await probe(state, one)


async def _repaired(state: QuestionState, context: PromptContext, request: Request, current: Draft) -> Draft:
    """Errors go back to the model, and so do the findings of the first draft that runs, which it may keep."""
    settings = state.harness.stages.verify
    questioned: Draft | None = None
    for _ in range(settings.repairs if settings else 0):
        if current.refusal or not (current.error or (current.findings and questioned is None)):
            break
        questioned = current if current.usable else questioned
        request = repair_request(state, request, current)
        try:
            (completion,) = await state.complete(request)
        except ContextOverflow:  # the question fitted, so its samples may still answer it
            break
        if (sql := query_in(state, request, completion)) is None or sql == current.sql:
            break
        current = await _examine(state, context, revise(state, current, sql))
    if questioned is None or current.refusal:
        return current
    if current.error:
        return questioned
    settled = [finding for finding in questioned.findings if finding not in current.findings]
    return replace(current, remarks=(*settled, _REWRITTEN, *current.remarks)) if settled else current


def _verified_source(state: QuestionState, context: PromptContext, decided: Answer) -> str | None:
    if decided.outcome != "answered" or decided.verdict is None:
        return None
    query = decided.verdict.query
    return next((one.question for one in context.verified if state.tools.check(one.sql).query == query), None)
