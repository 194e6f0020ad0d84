"""Check a draft against keys, stored values, and the words of the question."""

from dataclasses import replace

from sqlglot import exp

from assistant.harness.context import Draft, DraftFinding, PromptContext, QuestionState, refusal_of, revise
from assistant.harness.repair.conditions import describe_unasked, unasked_conditions
from assistant.harness.repair.edits import edited
from assistant.harness.repair.joins import describe_join, is_key, off_key_joins
from assistant.harness.repair.literals import check_literals
from assistant.harness.repair.mentions import unread_mentions
from assistant.harness.repair.scopes import parse


async def check_evidence(state: QuestionState, context: PromptContext, draft: Draft) -> Draft:
    settings = state.harness.stages.evidence
    if settings is None or not draft.usable:
        return draft
    tree = parse(draft, state.tools.schema)
    unasked = await unasked_conditions(state, context, tree) if tree and settings.conditions else []
    if tree and settings.literals:
        draft = await _literals(state, context, draft, tree, unasked)
    if unasked and draft.usable:
        draft = _with(draft, DraftFinding("unasked_condition", describe_unasked(unasked, state.tools.dialect)))
    if tree and settings.joins and draft.usable:
        draft = await _joins(state, draft, tree)
    if settings.mentions and draft.usable:
        draft = _mentions(state, context, draft)
    for detail in (*draft.remarks, *(finding.text for finding in draft.findings), *draft.doubts):
        state.note("evidence", detail)
    return draft


def _with(draft: Draft, finding: DraftFinding) -> Draft:
    return replace(draft, findings=(*draft.findings, finding)).doubted(finding.kind.replace("_", " "))


async def _literals(
    state: QuestionState, context: PromptContext, draft: Draft, tree: exp.Expr, unasked: list[exp.Expr]
) -> Draft:
    told = "\n".join([*(meaning for _, meaning in context.glossary), *context.values])
    check = await check_literals(state, tree, told, bool(draft.verdict.filtered or draft.verdict.masked), unasked)
    if check.repairs and (sql := edited(draft.verdict.query, tree, state.tools.dialect)):
        draft = replace(await revise(state, draft, sql), remarks=tuple(check.repairs))
    elif check.repairs:
        check.findings.append("A value is not stored as the query spells it.")
    findings = tuple(DraftFinding("absent_value", text) for text in dict.fromkeys(check.findings))
    return replace(draft, doubts=tuple(check.doubts), findings=findings)


async def _joins(state: QuestionState, draft: Draft, tree: exp.Expr) -> Draft:
    schema = state.tools.schema
    for near, far in dict.fromkeys(off_key_joins(tree, schema)):
        if is_key(schema, near) and is_key(schema, far):
            draft = draft.doubted("it joins two different keys")
        elif await state.tools.may_match(near, far):
            continue
        draft = replace(
            draft, findings=(*draft.findings, DraftFinding("off_key_join", describe_join(schema, near, far)))
        )
    return draft


def _mentions(state: QuestionState, context: PromptContext, draft: Draft) -> Draft:
    tools = state.tools
    for mention in unread_mentions(state, context, draft):
        if mention.plain and not any(map(tools.can_read, mention.names)):
            if not mention.needed:  # even a doubt would tip the vote towards a refusal
                continue
            draft = replace(draft, refusal=draft.refusal or refusal_of(state, mention.names[0]))
        draft = draft.doubted(f"the question names {tools.schema.label(mention.names[0])}, which is not read")
    return draft
