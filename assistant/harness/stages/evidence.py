"""Check a draft against keys, stored values, and the words of the question."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlglot import exp

from assistant.harness.context import Draft, DraftFinding, FindingKind, PromptContext, QuestionState, refusal_of, revise
from assistant.harness.repair.conditions import describe_unasked, unasked_conditions
from assistant.harness.repair.days import cut_days, empty_periods
from assistant.harness.repair.division import integer_divisions
from assistant.harness.repair.edits import edited
from assistant.harness.repair.joins import describe_join, is_key, off_key_joins
from assistant.harness.repair.literals import check_literals
from assistant.harness.repair.mentions import unread_mentions
from assistant.harness.repair.misplaced import whole_rows
from assistant.harness.repair.nulls import not_in_nulls
from assistant.harness.repair.operands import meaningless_operands
from assistant.harness.repair.repeats import repeated_rows
from assistant.harness.repair.scopes import parse


async def check_evidence(state: QuestionState, context: PromptContext, draft: Draft) -> Draft:
    settings = state.harness.stages.evidence
    if settings is None or not draft.usable:
        return draft
    if tree := parse(draft, state.tools.schema):
        unasked = await unasked_conditions(state, context, tree) if settings.conditions else []
        if settings.literals:
            draft = await _literals(state, context, draft, tree, unasked)
        if unasked:
            draft = _doubted(draft, "unasked_condition", [describe_unasked(unasked, state.tools.dialect)])
        if settings.joins and draft.usable:
            draft = await _joins(state, draft, tree)
        if draft.usable:
            draft = await _silent_errors(state, draft, tree, unasked)
    if settings.mentions and draft.usable:
        draft = _mentions(state, context, draft)
    for detail in (*draft.remarks, *(finding.text for finding in draft.findings), *draft.doubts):
        state.note("evidence", detail)
    return draft


def _found(draft: Draft, kind: FindingKind, texts: Iterable[str]) -> Draft:
    return replace(draft, findings=(*draft.findings, *(DraftFinding(kind, text) for text in dict.fromkeys(texts))))


def _doubted(draft: Draft, kind: FindingKind, texts: Sequence[str]) -> Draft:
    """For the findings that are far more often a mistake than not, and so cost weight in the vote too."""
    return _found(draft, kind, texts).doubted(kind.replace("_", " ")) if texts else draft


async def _silent_errors(state: QuestionState, draft: Draft, tree: exp.Expr, unasked: list[exp.Expr]) -> Draft:
    tools = state.tools
    draft = _doubted(draft, "integer_division", list(integer_divisions(tree, tools.schema)))
    draft = _doubted(draft, "whole_row", list(whole_rows(tree, tools.schema)))
    draft = _doubted(draft, "meaningless_operand", list(meaningless_operands(tree, tools.schema, state.question.said)))
    draft = _doubted(draft, "not_in_nulls", await not_in_nulls(tools, tree))
    if cut := await cut_days(tools, tree):
        return _doubted(draft, "cut_day", cut)
    return _found(draft, "absent_value", await empty_periods(tools, tree, unasked, _is_partial(draft)))


def _is_partial(draft: Draft) -> bool:
    return bool(draft.verdict.filtered or draft.verdict.masked)


async def _literals(
    state: QuestionState, context: PromptContext, draft: Draft, tree: exp.Expr, unasked: list[exp.Expr]
) -> Draft:
    told = "\n".join([*(meaning for _, meaning in context.glossary), *context.values])
    check = await check_literals(state, tree, told, _is_partial(draft), unasked)
    if check.repairs and (sql := edited(draft.verdict.query, tree, state.tools.dialect)):
        draft = replace(await revise(state, draft, sql), remarks=tuple(check.repairs))
    elif check.repairs:
        check.findings.append("A value is not stored as the query spells it.")
    return _found(replace(draft, doubts=tuple(check.doubts)), "absent_value", check.findings)


async def _joins(state: QuestionState, draft: Draft, tree: exp.Expr) -> Draft:
    schema = state.tools.schema
    for near, far in dict.fromkeys(off_key_joins(tree, schema)):
        if is_key(schema, near) and is_key(schema, far):
            draft = draft.doubted("it joins two different keys")
        elif await state.tools.may_match(near, far):
            continue
        draft = _found(draft, "off_key_join", [describe_join(schema, near, far)])
    return _doubted(draft, "repeated_rows", await repeated_rows(state.tools, tree, state.question.text))


def _mentions(state: QuestionState, context: PromptContext, draft: Draft) -> Draft:
    tools = state.tools
    for mention in unread_mentions(state, context, draft):
        if mention.plain and not any(map(tools.can_read, mention.names)):
            if not mention.needed:  # even a doubt would tip the vote towards a refusal
                continue
            draft = replace(draft, refusal=draft.refusal or refusal_of(state, mention.names[0]))
        draft = draft.doubted(f"the question names {tools.schema.label(mention.names[0])}, which is not read")
    return draft
