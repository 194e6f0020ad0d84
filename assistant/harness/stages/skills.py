"""Let the harness's skills revise the outcome of the vote. A refusal is final before any of them runs."""

from collections.abc import Sequence
from dataclasses import replace

from assistant.harness.confidence.drafts import AGREEMENT
from assistant.harness.context import Draft, Examine, QuestionState, revise
from assistant.harness.skills.rpc import SkillError, skill_session
from assistant.harness.stages.vote import vote
from assistant.harness.types import Answer
from assistant.sandbox.worker import WorkerError

_NO_QUERY = ("not_read_only", "several_statements")


async def apply_skills(
    state: QuestionState, decided: Answer, drafts: Sequence[Draft | None], examine: Examine
) -> Answer:
    """Raises SkillError."""
    stages = [skill for skill in state.harness.skills.values() if skill.kind == "stage"]
    if not stages or (first := _open_to_revision(decided, [draft for draft in drafts if draft])) is None:
        return decided
    draft = first
    async with skill_session(state) as skills:
        for skill in stages:
            if (sql := await skills.revise(skill, draft)) is None:
                continue
            revised = await revise(state, draft, sql)
            if revised.verdict.reason in _NO_QUERY:
                raise SkillError(skill, WorkerError("returned something other than one read-only query"))
            revised = await examine(revised)
            revised = replace(revised, remarks=(*draft.remarks, *revised.remarks))
            if revised.refusal:
                state.note("skill", f"{skill.name}: its query is refused")
                return vote(state, [revised])
            state.note("skill", f"{skill.name}: {'its query fails' if revised.error else 'revised the query'}")
            draft = draft if revised.error else revised
    if draft is first:
        return decided
    final = vote(state, [draft])
    agreement = {signal: decided.signals.get(signal, 0) for signal in AGREEMENT}  # with the draft that was revised
    return replace(final, blocked_share=decided.blocked_share, signals={**final.signals, **agreement})


def _open_to_revision(decided: Answer, drafts: list[Draft]) -> Draft | None:
    """The draft that won, or the first that failed if none worked and none needed something withheld."""
    if decided.outcome == "answered":
        return next(draft for draft in drafts if draft.usable and draft.verdict is decided.verdict)
    if decided.outcome == "unanswerable" and not any(draft.refusal for draft in drafts):
        return next((draft for draft in drafts if draft.error), None)
    return None
