"""Tell the model what is wrong with a draft, and take its next attempt. `verify.repairs` bounds the attempts."""

from dataclasses import replace

from assistant.harness.context import Draft, Examine, QuestionState, revise
from assistant.harness.prompting.replies import write_reply
from assistant.harness.stages.draft import query_in
from assistant.models.protocol import ContextOverflow, Message, Request

_MAY_KEEP = "The query runs, and finding nothing can be the right answer. If it is what the question asks, repeat it."
_REWRITTEN = "The model was told so, and changed its query."


async def repair_with_model(state: QuestionState, request: Request, current: Draft, examine: Examine) -> Draft:
    """Errors go back to the model, and so do the findings of the first draft that runs, which it may keep."""
    settings = state.harness.stages.verify
    first, questioned = current, None
    for _ in range(settings.repairs if settings else 0):
        if current.refusal or not (current.error or (current.findings and questioned is None)):
            break
        questioned = current if current.usable else questioned
        request = _repair_request(state, request, current)
        try:
            (completion,) = await state.complete(request)
        except ContextOverflow:  # the question fitted, so its samples may still answer it
            break
        if (sql := query_in(state, request, completion)) is None or sql == current.sql:
            break
        current = await examine(await revise(state, current, sql))
    if current.error and not current.refusal:  # the first error is the nearest to the question
        return questioned or first
    if questioned is None or current.refusal:
        return current
    settled = [finding.text for finding in questioned.findings if finding not in current.findings]
    return replace(current, remarks=(*settled, _REWRITTEN, *current.remarks)) if settled else current


def _repair_request(state: QuestionState, request: Request, draft: Draft) -> Request:
    """The conversation so far, with the draft and its error or findings. Those were seen with the caller's rights."""
    harness = state.harness
    exchange = (
        Message("assistant", write_reply(draft.sql, harness.stages.draft.reply_format)),
        Message("user", harness.prompt("repair", error=draft.error or _findings_text(draft))),
    )
    state.note("verify", "asking the model to repair it")
    # A draft that the guard could not resolve never met any data, so that turn is still shared between roles.
    salt = state.tools.clearance.fingerprint if draft.verdict.allowed else request.cache_salt
    return replace(request, messages=request.messages + exchange, cache_salt=salt)


def _findings_text(draft: Draft) -> str:
    may_keep = all(finding.kind in ("absent_value", "off_key_join") for finding in draft.findings)
    return " ".join([*(finding.text for finding in draft.findings), *[_MAY_KEEP] * may_keep])
