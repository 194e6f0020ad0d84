"""The path of a question: link, draft, authorize, evidence, verify and repair, vote, skills."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from assistant.harness.context import Draft, Inquiry, authorize, revise
from assistant.harness.definition import Harness
from assistant.harness.retrieval.recall import Recalled, recall
from assistant.harness.skills.rpc import SkillFault
from assistant.harness.stages.act import act
from assistant.harness.stages.draft import draft, first_request, query_in, samples_request
from assistant.harness.stages.evidence import evidence
from assistant.harness.stages.link import Context, link
from assistant.harness.stages.skills import apply_skills
from assistant.harness.stages.verify import check_strictly, probe, repair_request, resolve
from assistant.harness.stages.vote import hold_back, is_confident, vote
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import SKILL_FAULT, Answer, Question, Step
from assistant.models.protocol import ContextOverflow, Request

_REWRITTEN = "The model was told so, and changed its query."


async def answer(
    harness: Harness, question: Question, tools: Toolbox, on_step: Callable[[Step], None] | None = None
) -> Answer:
    """Serving and scoring both call this. An answer's SQL has been allowed by the guard, whatever the harness."""
    inquiry = Inquiry(harness, question, tools, on_step)
    recalled = await recall(inquiry)
    context = link(inquiry, recalled)
    try:
        decided = hold_back(inquiry, await _decide(inquiry, context, recalled))
    except SkillFault as fault:
        # Not the answer without the skill: that was never scored, and the skill may be there to refuse it.
        inquiry.note("skill", str(fault))
        decided = Answer(
            "unanswerable", SKILL_FAULT, "A skill failed on this question. Try other words, or tell an admin."
        )
    used = _verified_source(inquiry, context, decided)
    return replace(decided, verified=used, trace=tuple(inquiry.trace), usage=inquiry.usage)


async def _decide(inquiry: Inquiry, context: Context, recalled: Recalled) -> Answer:
    if refusal := recalled.refusal:
        return Answer("denied", refusal.reason, refusal.message, refusal, blocked_share=1.0)
    if recalled.known:  # a person has already answered this very question
        return vote(inquiry, [authorize(inquiry, recalled.known.sql)])
    if settings := inquiry.harness.stages.act:
        acted = await act(inquiry, context, settings)
        drafts = [acted and await _examine(inquiry, context, acted)]
    else:
        drafts = await _drafts(inquiry, context)
    return await apply_skills(inquiry, vote(inquiry, drafts), drafts, partial(_examine, inquiry, context))


async def _drafts(inquiry: Inquiry, context: Context) -> list[Draft | None]:
    stages = inquiry.harness.stages
    request = first_request(inquiry, context)
    (first,) = await draft(inquiry, request)
    examined: dict[str, Draft] = {}

    async def examine(one: Draft) -> Draft:
        if one.sql not in examined:
            examined[one.sql] = await _examine(inquiry, context, one)
        return examined[one.sql]

    first = first and await _repaired(inquiry, context, request, await examine(first))
    if stages.draft.samples == 1 or (stages.vote and is_confident(stages.vote, first)):
        return [first]
    samples = await draft(inquiry, samples_request(inquiry, request))
    return [first, *[one and await examine(one) for one in samples]]


async def _examine(inquiry: Inquiry, context: Context, one: Draft) -> Draft:
    one = check_strictly(inquiry, resolve(inquiry, context, one))
    one = await evidence(inquiry, context, one)
    return await probe(inquiry, one)


async def _repaired(inquiry: Inquiry, context: Context, request: Request, current: Draft) -> Draft:
    """Errors go back to the model, and so do the findings of the first draft that runs, which it may keep."""
    settings = inquiry.harness.stages.verify
    questioned: Draft | None = None
    for _ in range(settings.repairs if settings else 0):
        if current.refusal or not (current.error or (current.findings and questioned is None)):
            break
        questioned = current if current.usable else questioned
        request = repair_request(inquiry, request, current)
        try:
            (completion,) = await inquiry.complete(request)
        except ContextOverflow:  # the question fitted, so its samples may still answer it
            break
        if (sql := query_in(inquiry, request, completion)) is None or sql == current.sql:
            break
        current = await _examine(inquiry, context, revise(inquiry, current, sql))
    if questioned is None or current.refusal:
        return current
    if current.error:
        return questioned
    settled = [finding for finding in questioned.findings if finding not in current.findings]
    return replace(current, remarks=(*settled, _REWRITTEN, *current.remarks)) if settled else current


def _verified_source(inquiry: Inquiry, context: Context, decided: Answer) -> str | None:
    if decided.outcome != "answered" or decided.verdict is None:
        return None
    query = decided.verdict.query
    return next((one.question for one in context.verified if inquiry.tools.check(one.sql).query == query), None)
